/* Receive queues, shared or a QP's own: how they are created, and how WQEs are taken from them. */
#include "queue.h"

uint64_t srq_buffer_size(const void *wq)
{
    return 1ULL << (get(wq, ifc_wq_log_wq_sz) + get(wq, ifc_wq_log_wq_stride));
}

/* The field is signed, and counts from 2^9. */
static unsigned packets_per_wqe(const void *wq)
{
    return get(wq, ifc_wq_wq_type) & UCT_MLX5_WQ_TYPE_STRIDING
               ? 1U << ((get(wq, ifc_wq_log_wqe_num_of_strides) ^ 8) + 1)
               : 0;
}

static int check_srq(struct context *context, const void *xrqc)
{
    const void *wq = at(xrqc, ifc_xrqc_wq),
               *list = at(xrqc, ifc_xrqc_tag_matching_topology_context);
    uint64_t stride = 1ULL << get(wq, ifc_wq_log_wq_stride);

    if (get(wq, ifc_wq_wq_type) > (UCT_MLX5_WQ_TYPE_CYCLIC | UCT_MLX5_WQ_TYPE_STRIDING) ||
        get(wq, ifc_wq_log_wq_sz) > LOG_MAX_QUEUE || stride > MAX_RECEIVE_WQE ||
        stride < UCT_MLX5_SEG_SIZE * (1 + MAX(packets_per_wqe(wq), 1))) {
        return refuse(context, RULE_FIELD,
                      "a shared queue has up to 2^%d WQEs of up to %d bytes, each with room for a "
                      "header and its data segments",
                      LOG_MAX_QUEUE, MAX_RECEIVE_WQE);
    }
    if (get(xrqc, ifc_xrqc_topology) > (fabric.no_tag_matching ? 0 : 1)) {
        return refuse(context, RULE_FIELD, "the device cannot match tags");
    }
    if (get(list, ifc_tag_matching_topology_context_log_matching_list_sz) > LOG_MAX_TAGS) {
        return refuse(context, RULE_FIELD, "a tag list has at most 2^%d entries", LOG_MAX_TAGS);
    }
    return 0;
}

int srq_create(struct context *context, const void *xrqc, const struct placement *place,
               struct srq **created)
{
    const void *wq = at(xrqc, ifc_xrqc_wq),
               *list = at(xrqc, ifc_xrqc_tag_matching_topology_context);
    bool matching = get(xrqc, ifc_xrqc_topology) == UCT_MLX5_TOPOLOGY_TAG_MATCHING;
    struct object *pd = object_find(context, KIND_PD, get(wq, ifc_wq_pd));
    struct cq *cq = matching ? object_find(context, KIND_CQ, get(xrqc, ifc_xrqc_cqn)) : NULL;

    if (pd == NULL || (matching && cq == NULL) || check_srq(context, xrqc) != 0) {
        return EINVAL;
    }

    struct srq *srq = object_create(context, KIND_SRQ, sizeof(*srq));
    object_use(&srq->object, pd);
    object_use(&srq->object, cq);
    object_use(&srq->object, place->buffer_umem);
    object_use(&srq->object, place->record_umem);
    memcpy(srq->xrqc, xrqc, sizeof(srq->xrqc));
    srq->queue =
        (struct receive_queue){.context = context,
                               .place = *place,
                               .pd = pd->number,
                               .size = 1U << get(wq, ifc_wq_log_wq_sz),
                               .stride = 1U << get(wq, ifc_wq_log_wq_stride),
                               .header = sizeof(struct mlx5_wqe_srq_next_seg),
                               .packets = packets_per_wqe(wq),
                               .linked = !(get(wq, ifc_wq_wq_type) & UCT_MLX5_WQ_TYPE_CYCLIC)};
    srq->limit = get(wq, ifc_wq_lwm);
    srq->tag_cq = cq;
    srq->tag_count = 1U << get(list, ifc_tag_matching_topology_context_log_matching_list_sz);
    srq->next_tag = get(list, ifc_tag_matching_topology_context_append_next_index) % srq->tag_count;
    TAILQ_INIT(&srq->tag_list);
    trace_layout(&srq->object, "create", "wq", wq);
    if (matching) {
        trace_layout(&srq->object, "create", "xrqc", xrqc);
        trace_layout(&srq->object, "create", "tag_matching_topology_context", list);
    }
    *created = srq;
    return 0;
}

/* Receives have a record and no doorbell. Returns how many are waiting. */
static uint16_t read_posted(struct receive_queue *queue)
{
    __be32 record;

    if (memory_read(queue->context, queue->place.record, &record, sizeof(record))) {
        uint16_t waiting = be32toh(record) - queue->consumed;

        if (waiting > queue->size && (uint16_t)be32toh(record) != queue->posted) {
            refuse(queue->context, RULE_RQ_OVERRUN, "%u receives are posted to a queue of %u",
                   waiting, queue->size);
        }
        queue->posted = be32toh(record);
    }
    return queue->posted - queue->consumed;
}

void srq_check_limit(struct srq *srq)
{
    if (srq->limit > 0 && read_posted(&srq->queue) < srq->limit) {
        srq->limit = 0;
        event_raise(&srq->object, UCT_MLX5_EVENT_SRQ_LIMIT);
    }
}

/* A queue that was overrun gives nothing until its record makes sense again. */
bool receive_queue_peek(struct receive_queue *queue, struct receive_wqe *wqe)
{
    uint16_t waiting = queue->posted - queue->consumed;
    union {
        struct mlx5_wqe_srq_next_seg header;
        uint8_t bytes[MAX_RECEIVE_WQE];
    } raw;

    if (queue->size > 0 && (waiting == 0 || waiting > queue->size)) {
        waiting = read_posted(queue);
    }
    if (waiting == 0 || waiting > queue->size) {
        return false;
    }
    wqe->counter = queue->linked ? queue->head % queue->size : queue->consumed;
    if (!memory_read(queue->context,
                     queue->place.buffer + (uint64_t)(wqe->counter % queue->size) * queue->stride,
                     &raw, queue->stride)) {
        return false;
    }
    wqe->next = be16toh(raw.header.next_wqe_index);
    wqe->packet = queue->packet;
    wqe->count = queue->packets ? 1 : (queue->stride - queue->header) / UCT_MLX5_SEG_SIZE;
    memcpy(wqe->segments, raw.bytes + queue->header + queue->packet * UCT_MLX5_SEG_SIZE,
           wqe->count * UCT_MLX5_SEG_SIZE);
    return true;
}

void receive_queue_pop(struct receive_queue *queue, const struct receive_wqe *wqe)
{
    if (++queue->packet >= queue->packets) {
        queue->packet = 0;
        queue->head = wqe->next;
        queue->consumed++;
    }
}
