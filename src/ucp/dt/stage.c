#include <ucp/dt/stage.h>

#include <stdlib.h>

/* Data goes in about this many chunks, so that copies overlap, unless they would be too small. */
#define CHUNKS    4
#define MIN_CHUNK (64 * UCS_KBYTE)

struct ucp_dt_stage {
    ucp_dt_iter_t gpu; /* the user's addresses, as far as copies have been started */
    uct_gpu_bounce_t *in_hand;
    uct_gpu_bounce_t *other; /* NULL if one chunk is all */
    size_t chunk;
    size_t start; /* the packed offsets that in_hand covers */
    size_t end;
};

/* Starts to copy the user's next bytes, if there are any. */
static void start_copies(ucp_dt_iter_t *iter, uct_gpu_bounce_t *bounce, size_t length)
{
    ucp_dt_iter_t *gpu = &iter->stage->gpu;
    size_t size;
    void *span;

    for (size_t done = 0;
         done < length && iter->status == UCS_OK && (span = ucp_dt_iter_span(gpu, &size));
         done += size) {
        size = ucs_min(size, length - done);
        iter->status = iter->direction == UCP_DT_PACK
                           ? bounce->ops->copy(bounce, bounce->data + done, span, size)
                           : bounce->ops->copy(bounce, span, bounce->data + done, size);
        ucp_dt_iter_skip(gpu, size);
    }
}

static void await_copies(ucp_dt_iter_t *iter, uct_gpu_bounce_t *bounce)
{
    ucs_status_t status = bounce->ops->wait(bounce);

    iter->status = iter->status == UCS_OK ? status : iter->status;
}

/* An IOV may begin with entries in host memory. */
static const void *find_gpu_address(ucp_dt_iter_t gpu)
{
    size_t size;
    const void *span = ucp_dt_iter_span(&gpu, &size);

    while (size < ucp_dt_iter_left(&gpu) && uct_gpu_query(span).type == UCS_MEMORY_TYPE_HOST) {
        ucp_dt_iter_skip(&gpu, size);
        span = ucp_dt_iter_span(&gpu, &size);
    }
    return span;
}

static void begin(ucp_dt_iter_t *iter)
{
    ucp_dt_stage_t *stage = calloc(1, sizeof(*stage));
    size_t chunk = ucs_align_up_pow2(iter->length / CHUNKS, (size_t)MIN_CHUNK);

    if ((iter->stage = stage) == NULL) {
        iter->status = UCS_ERR_NO_MEMORY;
        return;
    }
    ucp_dt_iter_init_bytes(&stage->gpu, iter->buffer, iter->length);
    stage->gpu.type = iter->type & UCP_DATATYPE_CLASS_MASK;
    stage->chunk = ucs_min(ucs_max(chunk, (size_t)MIN_CHUNK), UCT_GPU_BOUNCE_SIZE);

    const void *address = find_gpu_address(stage->gpu);
    if ((stage->in_hand = uct_gpu_ops()->bounce_get(address)) == NULL ||
        (iter->length > stage->chunk && !(stage->other = uct_gpu_ops()->bounce_get(address)))) {
        iter->status = UCS_ERR_NO_MEMORY;
    } else if (iter->direction == UCP_DT_PACK) {
        start_copies(iter, stage->in_hand, stage->chunk);
        start_copies(iter, stage->other, stage->chunk);
        await_copies(iter, stage->in_hand);
    }
    stage->end = ucs_min(stage->chunk, iter->length);
}

/* Hands the used buffer to the GPU, to fill or to empty, and takes the other. */
static void turn(ucp_dt_iter_t *iter)
{
    ucp_dt_stage_t *stage = iter->stage;
    uct_gpu_bounce_t *used = stage->in_hand;

    start_copies(iter, used, stage->chunk);
    stage->in_hand = stage->other;
    stage->other = used;
    await_copies(iter, stage->in_hand);
    stage->start = stage->end;
    stage->end += ucs_min(stage->chunk, iter->length - stage->end);
}

void *ucp_dt_stage_span(ucp_dt_iter_t *iter, size_t *length_p)
{
    if (iter->status == UCS_OK && iter->stage == NULL) {
        begin(iter);
    } else if (iter->status == UCS_OK && iter->offset == iter->stage->end) {
        turn(iter);
    }
    if (iter->status != UCS_OK) {
        return NULL;
    }
    *length_p = iter->stage->end - iter->offset;
    return iter->stage->in_hand->data + (iter->offset - iter->stage->start);
}

static void give_back(ucp_dt_iter_t *iter, uct_gpu_bounce_t *bounce)
{
    if (bounce != NULL) {
        await_copies(iter, bounce);
        bounce->ops->bounce_put(bounce);
    }
}

void ucp_dt_stage_finish(ucp_dt_iter_t *iter)
{
    ucp_dt_stage_t *stage = iter->stage;

    if (stage == NULL) {
        return;
    }
    if (iter->direction == UCP_DT_UNPACK) {
        start_copies(iter, stage->in_hand, iter->offset - stage->start);
    }
    give_back(iter, stage->other);
    give_back(iter, stage->in_hand);
    free(stage);
    iter->stage = NULL;
}
