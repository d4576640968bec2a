/* The owner's side: each access that arrives as a message is checked against its key. */
#include <ucp/rma/rma.h>

#include <ucs/sys/atomic.h>

#include <stdlib.h>

static ucs_status_t check(ucp_peer_t *peer, const ucp_rma_header_t *header, size_t length,
                          unsigned rights, ucs_memory_type_t *type_p)
{
    return ucp_memory_check(peer->worker->context, header->key, header->address, length, rights,
                            type_p);
}

static void count_write(ucp_peer_t *peer, ucs_status_t status)
{
    peer->serving.served++;
    if (ucs_unlikely(status != UCS_OK)) {
        peer->serving.refusal = peer->serving.served << 8 | (uint8_t)status;
    }
    ucp_list_join_once(&peer->worker->owed_acks, &peer->in_owed_acks);
    ucp_worker_want_chores(peer->worker);
}

/* The memory may be unmapped between two parts of a long put. */
static int is_still_mapped(const ucp_peer_t *peer)
{
    return ucp_ids_find(&peer->worker->context->memory_keys, peer->inflow.token) != NULL;
}

/* A transport that wrote straight to it could not hold the guard. */
static ucp_dt_iter_t *put_destination(ucp_peer_t *peer)
{
    return !peer->worker->guards_memory && is_still_mapped(peer) ? &peer->inflow.memory : NULL;
}

static void consume_put(ucp_peer_t *peer, const void *data, size_t length)
{
    ucp_memory_enter(peer->worker);
    if (is_still_mapped(peer)) {
        ucp_dt_iter_unpack(&peer->inflow.memory, data, length);
    }
    ucp_memory_leave(peer->worker);
}

/* A put that its own sender cut off is no fault of the others. */
static void finish_put(ucp_peer_t *peer, void *target UCS_V_UNUSED, ucs_status_t status)
{
    ucp_dt_iter_t *iter = &peer->inflow.memory;

    /* What is still staged for a GPU is then dropped. */
    ucp_memory_enter(peer->worker);
    if (ucp_dt_iter_left(iter) > 0 || ((iter->type & UCP_DT_ON_GPU) && !is_still_mapped(peer))) {
        iter->status = UCS_ERR_INVALID_ADDR;
    }
    ucs_status_t outcome = ucp_dt_iter_finish(iter, iter->status);
    ucp_memory_leave(peer->worker);
    count_write(peer, status == UCS_OK ? outcome : UCS_OK);
}

static const ucp_sink_t put_sink = {put_destination, consume_put, finish_put};

void ucp_rma_on_put(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_rma_header_t *header = message->header;
    ucs_memory_type_t type;

    ucp_memory_enter(peer->worker);
    ucs_status_t status =
        check(peer, header, message->length, UCP_MEM_MAP_PROT_REMOTE_WRITE, &type);
    if (status == UCS_OK && message->form == UCP_FORM_LONG) {
        peer->inflow.token = header->key;
        ucp_inflow_to_memory(&peer->inflow, &put_sink, NULL, (void *)header->address);
        ucp_dt_iter_set_memory_type(&peer->inflow.memory, type, UCP_DT_UNPACK);
    } else {
        count_write(
            peer,
            status ?: ucp_dt_write((void *)header->address, type, message->data, message->size));
    }
    ucp_memory_leave(peer->worker);
}

/* An empty one only asks for an answer. */
void ucp_rma_on_get(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_rma_header_t *header = message->header;
    const void *source = (const void *)header->address;
    ucs_memory_type_t type;

    if (header->length == 0) {
        ucp_send_answer(peer, header->request, UCS_OK);
        return;
    }
    ucp_memory_enter(peer->worker);
    ucs_status_t status = check(peer, header, header->length, UCP_MEM_MAP_PROT_REMOTE_READ, &type);
    int is_sent = status == UCS_OK && type == UCS_MEMORY_TYPE_HOST &&
                  header->length <= peer->lane->limits.whole &&
                  ucp_send_at_once(peer, UCP_KIND_DATA, &header->request, source, header->length);
    ucp_memory_leave(peer->worker);
    if (is_sent) {
        return;
    }

    ucp_request_t *req =
        status == UCS_OK ? ucp_request_new(peer->worker, NULL, UCP_REQUEST_SEND) : NULL;
    if (req == NULL) {
        ucp_send_answer(peer, header->request, status == UCS_OK ? UCS_ERR_NO_MEMORY : status);
        return;
    }
    ucp_send_bind(req, NULL);
    ucp_dt_iter_init_bytes(&req->iter, source, header->length);
    ucp_dt_iter_set_memory_type(&req->iter, type, UCP_DT_PACK);
    req->flags |= UCP_REQUEST_GUARDED;
    req->send.guard = header->key;
    req->send.header.word = header->request;
    ucp_send_start(peer, req, UCP_KIND_DATA);
}

static void copy_waiting_replies(ucp_peer_t *peer)
{
    for (ucs_list_link_t *link = peer->queue.prev; link != &peer->queue; link = link->prev) {
        ucp_request_t *req = ucs_container_of(link, ucp_request_t, link);
        size_t left = ucp_dt_iter_left(&req->iter);

        if (req->flags & UCP_REQUEST_FENCED) {
            return;
        }
        req->flags |= UCP_REQUEST_FENCED;
        if (!(req->flags & UCP_REQUEST_GUARDED) ||
            ucp_ids_find(&peer->worker->context->memory_keys, req->send.guard) == NULL) {
            continue;
        }

        void *copy = malloc(left);
        if (copy == NULL) {
            ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
            return;
        }
        ucp_dt_iter_pack(&req->iter, copy, left);
        if (ucp_dt_iter_finish(&req->iter, UCS_OK) != UCS_OK) {
            /* Its turn in the queue will report the failure. */
            req->iter.offset = req->iter.length - left;
            free(copy);
            continue;
        }
        ucp_dt_iter_init_bytes(&req->iter, copy, left);
        req->send.copy = copy;
        req->flags ^= UCP_REQUEST_GUARDED | UCP_REQUEST_OWNS_COPY;
    }
}

/* Writes may follow, so replies that still wait for room must read their memory now. */
void ucp_rma_on_fence(ucp_peer_t *peer, const ucp_message_t *message UCS_V_UNUSED)
{
    ucp_memory_enter(peer->worker);
    copy_waiting_replies(peer);
    ucp_memory_leave(peer->worker);
}

/* Atomic against this process's other workers, but not against the GPU's kernels. */
static ucs_status_t apply_on_gpu(const ucp_rma_header_t *header, ucs_memory_type_t type,
                                 uint64_t *old_p)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void *address = (void *)header->address;
    uint64_t word = 0;

    pthread_mutex_lock(&lock);
    ucs_status_t status = ucp_dt_copy_gpu(address, type, &word, header->size, UCP_DT_PACK);
    if (status == UCS_OK) {
        *old_p = ucs_atomic_apply(header->op, &word, header->size, header->value, header->expected);
        status = ucp_dt_copy_gpu(address, type, &word, header->size, UCP_DT_UNPACK);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ucp_rma_on_atomic(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_rma_header_t *header = message->header;
    int fetches = header->request != UCP_ID_NONE;
    size_t size = header->size == sizeof(uint32_t) ? sizeof(uint32_t) : sizeof(uint64_t);
    ucs_memory_type_t type;

    ucp_memory_enter(peer->worker);
    ucs_status_t status =
        header->size != size || header->address % size != 0 || header->op >= UCS_ATOMIC_LAST
            ? UCS_ERR_INVALID_PARAM
            : check(peer, header, size,
                    UCP_MEM_MAP_PROT_REMOTE_WRITE | (fetches ? UCP_MEM_MAP_PROT_REMOTE_READ : 0),
                    &type);
    uint64_t old = 0;

    if (status == UCS_OK && ucs_likely(type == UCS_MEMORY_TYPE_HOST)) {
        old = ucs_atomic_apply(header->op, (void *)header->address, size, header->value,
                               header->expected);
    } else if (status == UCS_OK) {
        status = apply_on_gpu(header, type, &old);
    }
    ucp_memory_leave(peer->worker);
    if (!fetches) {
        count_write(peer, status);
    } else if (status == UCS_OK) {
        ucs_word_store(&old, size, old);
        ucp_send_control(peer, UCP_KIND_DATA, &header->request, &old, size);
    } else {
        ucp_send_answer(peer, header->request, status);
    }
}

/* On a board the count costs a store, and a message goes only to an initiator that waits for it. */
static void acknowledge(ucp_peer_t *peer)
{
    ucp_board_t *board = peer->link->board_in;

    if (board != NULL) {
        atomic_store_explicit(&board->refusal, peer->serving.refusal, memory_order_relaxed);
        /* Pairs with the store of wants_ack, and the load after it, in is_done(). */
        atomic_store(&board->served, peer->serving.served);
        if (!atomic_load(&board->wants_ack)) {
            return;
        }
        atomic_store(&board->wants_ack, 0);
    }
    ucp_send_control(peer, UCP_KIND_ACK | UCT_LINK_MORE, &peer->serving, NULL, 0);
}

void ucp_rma_send_acks(ucp_worker_t *worker)
{
    while (!ucs_list_is_empty(&worker->owed_acks)) {
        ucp_peer_t *peer = ucs_list_head(&worker->owed_acks, ucp_peer_t, in_owed_acks);

        ucs_list_del_init(&peer->in_owed_acks);
        if (peer->link != NULL) {
            acknowledge(peer);
        }
    }
}
