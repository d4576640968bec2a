#include <uct/ib/iface.h>

#include <errno.h>
#include <stdlib.h>

#define BOUNCES_IN_CHUNK 32

typedef struct uct_ib_chunk {
    uct_ib_buffer_t memory;
    struct uct_ib_chunk *next;
} chunk_t;

int uct_ib_bounces_grow(uct_ib_bounces_t *bounces, uct_ib_device_t *device)
{
    chunk_t *chunk = malloc(sizeof(*chunk));

    if (chunk == NULL || !uct_ib_buffer_alloc(device, BOUNCES_IN_CHUNK * sizeof(uct_ib_bounce_t), 0,
                                              &chunk->memory)) {
        free(chunk);
        return 0;
    }
    chunk->next = bounces->chunks;
    bounces->chunks = chunk;
    for (unsigned i = 0; i < BOUNCES_IN_CHUNK; i++) {
        uct_ib_bounce_t *bounce = (uct_ib_bounce_t *)chunk->memory.data + i;

        bounce->key = chunk->memory.mr->lkey;
        uct_ib_bounce_put(bounces, bounce);
    }
    return 1;
}

void uct_ib_bounces_cleanup(uct_ib_bounces_t *bounces)
{
    for (chunk_t *chunk = bounces->chunks, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        uct_ib_buffer_free(&chunk->memory);
        free(chunk);
    }
}

int uct_ib_queue_list(uct_ib_iface_t *iface, uct_ib_queue_t *queue)
{
    HASH_ADD_BYHASHVALUE(hh, iface->queues, qpn, sizeof(queue->qpn), queue->qpn, queue);
    errno = ENOMEM;
    return queue->hh.tbl != NULL;
}

uct_ib_queue_t *uct_ib_queue_find(uct_ib_iface_t *iface, uint32_t qpn)
{
    uct_ib_queue_t *queue;

    HASH_FIND_BYHASHVALUE(hh, iface->queues, &qpn, sizeof(qpn), qpn, queue);
    return queue;
}

static void retire_signal(uct_ib_iface_t *iface, uct_ib_queue_t *queue, ucs_status_t status)
{
    uct_ib_signal_t signal = queue->signals[queue->signals_taken++ % UCT_IB_QUEUE_LENGTH];

    iface->outstanding -= signal.number - queue->completed;
    queue->completed = signal.number;
    if (signal.op != NULL && signal.op->opcode == UCT_DEVICE_ATOMIC &&
        signal.op->length == sizeof(uint32_t)) {
        /* Only an answer of 8 bytes comes in the host's byte order. */
        uint32_t *answer = (void *)signal.bounce;

        *answer = be32toh(*answer);
    }
    if (signal.op != NULL) {
        signal.op->done(signal.op, status, signal.bounce);
    }
    if (signal.bounce != NULL) {
        uct_ib_bounce_put(&iface->bounces, signal.bounce);
    }
}

static void feed_starved(uct_ib_iface_t *iface)
{
    while (!ucs_list_is_empty(&iface->starved)) {
        uct_ib_link_t *link = ucs_list_head(&iface->starved, uct_ib_link_t, in_starved);

        ucs_list_del_init(&link->in_starved);
        uct_ib_link_make_due(link);
    }
}

void uct_ib_queue_complete(uct_ib_iface_t *iface, uct_ib_queue_t *queue)
{
    uct_ib_link_t *link = queue->link;

    /* First, since the callback may see the queue idle and give it to another link. */
    if (uct_ib_link_is_waiting(link) || uct_ib_iface_has_waiting(iface)) {
        uct_ib_link_make_due(link);
    }
    retire_signal(iface, queue, UCS_OK);
    feed_starved(iface);
}

void uct_ib_queue_fail(uct_ib_queue_t *queue, uint16_t position, enum ibv_wc_status status,
                       unsigned vendor_code)
{
    int is_work = queue->completed < queue->worked &&
                  (queue->worked == queue->posted || (int16_t)(position - queue->own_from) < 0);
    char cause[256];

    if (status == IBV_WC_RETRY_EXC_ERR) {
        uct_ib_link_break(queue->link, UCS_ERR_ENDPOINT_TIMEOUT,
                          is_work ? "it stopped answering; check that it still runs and that both "
                                    "ports are up, or raise UCX_RC_TIMEOUT"
                                  : NULL);
    } else if (status == IBV_WC_REM_ACCESS_ERR) {
        uct_ib_link_break(queue->link, UCS_ERR_INVALID_ADDR,
                          "its device refused an access; is its memory still mapped?");
    } else if (status == IBV_WC_WR_FLUSH_ERR) {
        uct_ib_link_break(queue->link, UCS_ERR_CONNECTION_RESET, NULL);
    } else {
        snprintf(cause, sizeof(cause), "%s (vendor code 0x%x); see dmesg at both ends",
                 ibv_wc_status_str(status), vendor_code);
        uct_ib_link_break(queue->link, UCS_ERR_IO_ERROR, cause);
    }
}

void uct_ib_queue_free(uct_ib_iface_t *iface, uct_ib_queue_t *queue, ucs_status_t status)
{
    if (queue->hh.tbl != NULL) {
        HASH_DEL(iface->queues, queue);
    }
    while (queue->signals_taken != queue->signals_added) {
        retire_signal(iface, queue, status);
    }
    iface->outstanding -= queue->posted - queue->completed;
    feed_starved(iface);
    free(queue);
}
