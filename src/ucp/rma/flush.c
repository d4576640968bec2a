/* Flush and fence. A flush takes its turn in the send queue, then waits for what went before it. */
#include <ucp/rma/rma.h>

int ucp_flush_writes_are_served(ucp_peer_t *peer, uint64_t count)
{
    const ucp_board_t *board = peer->link ? peer->link->board_out : NULL;

    if (peer->acked.served < count && board != NULL) {
        peer->acked.served = atomic_load(&board->served);
        peer->acked.refusal = atomic_load_explicit(&board->refusal, memory_order_relaxed);
    }
    return peer->acked.served >= count;
}

static int has_new_refusal(const ucp_peer_t *peer)
{
    return peer->acked.refusal > peer->refusal_reported;
}

/* Whether all that was issued to the peer has had its effect. */
static UCS_F_ALWAYS_INLINE int is_settled(ucp_peer_t *peer)
{
    return ucs_list_is_empty(&peer->queue) && ucs_list_is_empty(&peer->reads) &&
           !peer->is_staging &&
           (peer->acked.served == peer->writes_sent ||
            ucp_flush_writes_are_served(peer, peer->writes_sent));
}

static UCS_F_ALWAYS_INLINE int needs_no_flush(ucp_peer_t *peer)
{
    return is_settled(peer) && peer->deferred == 0 && ucs_list_is_empty(&peer->flushes) &&
           !has_new_refusal(peer);
}

static int is_done(ucp_peer_t *peer, const ucp_flush_state_t *flush)
{
    ucp_board_t *board = peer->link->board_out;

    if (peer->drains < flush->drains ||
        (!ucs_list_is_empty(&peer->reads) &&
         ucs_list_head(&peer->reads, ucp_request_t, link)->send.read_number <= flush->reads)) {
        return 0;
    }
    if (!ucp_flush_writes_are_served(peer, flush->writes) && board != NULL) {
        atomic_store(&board->wants_ack, 1);
    }
    return ucp_flush_writes_are_served(peer, flush->writes);
}

/* A refused write is reported once, by the first flush that learns of it. */
static ucs_status_t take_refusal(ucp_peer_t *peer)
{
    if (!has_new_refusal(peer)) {
        return UCS_OK;
    }
    peer->refusal_reported = peer->acked.refusal;

    ucs_status_t status = ucp_wire_status((int8_t)peer->acked.refusal);
    ucs_error("worker %016lx refused a put or an atomic: %s; is its memory still mapped?", peer->id,
              ucs_status_string(status));
    return status;
}

void ucp_flush_complete_ready(ucp_peer_t *peer)
{
    while (peer->link != NULL && !ucs_list_is_empty(&peer->flushes)) {
        ucp_request_t *req = ucs_list_head(&peer->flushes, ucp_request_t, link);

        if (!is_done(peer, &req->flush)) {
            return;
        }
        ucp_peer_end_request(req, take_refusal(peer));
    }
}

void ucp_flush_on_ack(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_ack_t *ack = message->header;

    if (ack->served > peer->acked.served) {
        peer->acked = *ack;
    }
    ucp_flush_check(peer);
}

static void await_link(ucp_peer_t *peer, ucp_request_t *req)
{
    int is_first = ucs_list_is_empty(&peer->flushes);

    if ((req->flags & UCP_REQUEST_CLOSES) && peer->link->ops->device != NULL) {
        ucp_device_await_sends(peer);
    }
    if (peer->unconfirmed != NULL) {
        ucp_device_confirm(peer);
    }
    req->flush.writes = peer->writes_sent;
    req->flush.reads = peer->reads_sent;
    req->flush.drains = peer->drains + peer->is_staging;
    ucs_list_add_tail(&peer->flushes, &req->link);
    if (is_first && is_done(peer, &req->flush)) {
        ucp_peer_end_request(req, take_refusal(peer));
    }
}

void ucp_flush_await(ucp_peer_t *peer, ucp_request_t *req)
{
    req->flush.deferred = req->ep != NULL ? req->ep->deferred : peer->deferred;
    if (ucs_unlikely(req->flush.deferred > 0)) {
        req->flush.deferrals = peer->deferrals;
        ucs_list_add_tail(&peer->held_flushes, &req->link);
    } else {
        await_link(peer, req);
    }
}

void ucp_flush_defer(ucp_peer_t *peer, ucp_request_t *send)
{
    if (send->flags & UCP_REQUEST_DEFERRED) {
        return;
    }
    send->flags |= UCP_REQUEST_DEFERRED;
    send->send.deferral_number = ++peer->deferrals;
    peer->deferred++;
    if (send->ep != NULL) {
        send->ep->deferred++;
    }
    ucp_peer_unsettle(peer);
}

void ucp_flush_discount(ucp_peer_t *peer, const ucp_request_t *send)
{
    ucp_request_t *req;

    peer->deferred--;
    if (send->ep != NULL) {
        send->ep->deferred--;
    }
    ucs_list_for_each(req, &peer->held_flushes, link) {
        req->flush.deferred -= send->send.deferral_number <= req->flush.deferrals &&
                               (req->ep == NULL || req->ep == send->ep);
    }
}

static ucp_request_t *find_released(ucp_peer_t *peer)
{
    ucp_request_t *req;

    ucs_list_for_each(req, &peer->held_flushes, link) {
        if (req->flush.deferred == 0) {
            return req;
        }
    }
    return NULL;
}

/* Callbacks may change the list, so it is searched afresh for each. */
void ucp_flush_release_held(ucp_peer_t *peer)
{
    for (ucp_request_t *req; peer->link != NULL && (req = find_released(peer)) != NULL;) {
        ucs_list_del(&req->link);
        await_link(peer, req);
    }
}

void ucp_flush_start(ucp_peer_t *peer, ucp_request_t *req, ucp_ep_t *ep, ucp_request_t *parent)
{
    ucp_send_bind(req, ep);
    req->flush.parent = parent;
    ucp_send_start(peer, req, UCP_KIND_FLUSH);
}

static void end_child(ucp_request_t *parent, ucs_status_t status)
{
    parent->flush.status = parent->flush.status == UCS_OK ? status : parent->flush.status;
    if (--parent->flush.children == 0) {
        ucp_request_complete(parent, parent->flush.status);
    }
}

void ucp_flush_end(ucp_request_t *req, ucs_status_t status)
{
    ucp_request_t *parent = req->flush.parent;

    if (req->flags & UCP_REQUEST_CLOSES) {
        ucp_ep_release(req->ep);
    }
    ucp_request_complete(req, status);
    if (parent != NULL) {
        end_child(parent, status);
    }
}

static UCS_F_NOINLINE ucs_status_ptr_t flush_ep(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    /* Without error handling, a peer that left after taking everything is a normal end. */
    if (ep->status != UCS_OK || ep->peer->status != UCS_OK) {
        return ep->err_mode == UCP_ERR_HANDLING_MODE_NONE && !ep->peer->has_lost_data &&
                       ep->peer->lane != NULL
                   ? ucp_request_needless(ep->worker, param)
                   : UCS_STATUS_PTR(ep->status != UCS_OK ? ep->status : ep->peer->status);
    }

    ucp_request_t *req = ucp_request_new(ep->worker, param, UCP_REQUEST_SEND);
    if (req == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    ucp_flush_start(ep->peer, req, ep, NULL);
    return ucp_request_result(req, param);
}

/* Stores to mapped memory must also be visible before any later load; hence a full fence. */
static UCS_F_ALWAYS_INLINE void flush_stores(void)
{
    atomic_thread_fence(memory_order_seq_cst);
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;

    flush_stores();
    ucp_worker_lock(worker);
    return ucp_worker_leave(worker, ep->status == UCS_OK && ep->peer->link != NULL &&
                                            needs_no_flush(ep->peer)
                                        ? ucp_request_needless(worker, param)
                                        : flush_ep(ep, param));
}

static UCS_F_NOINLINE ucs_status_ptr_t flush_worker(ucp_worker_t *worker,
                                                    const ucp_request_param_t *param)
{
    ucp_request_t *parent = ucp_request_new(worker, param, UCP_REQUEST_SEND), *child;
    ucp_peer_t *peer, *next;

    if (parent == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    parent->flush = (ucp_flush_state_t){.children = 1};

    ucs_list_for_each_safe(peer, next, &worker->unsettled, in_unsettled) {
        if (peer->status != UCS_OK || needs_no_flush(peer)) {
            /* What a dead peer never served is reported once. */
            if (peer->has_lost_data) {
                parent->flush.status = peer->status;
            }
            ucs_list_del_init(&peer->in_unsettled);
        } else if ((child = ucp_request_new(worker, NULL, UCP_REQUEST_SEND)) != NULL) {
            parent->flush.children++;
            ucp_flush_start(peer, child, NULL, parent);
        } else {
            parent->flush.status = UCS_ERR_NO_MEMORY;
        }
    }
    end_child(parent, UCS_OK);
    return ucp_request_result(parent, param);
}

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param)
{
    flush_stores();
    ucp_worker_lock(worker);
    return ucp_worker_leave(worker, ucs_list_is_empty(&worker->unsettled)
                                        ? ucp_request_needless(worker, param)
                                        : flush_worker(worker, param));
}

int ucp_rma_pass_fence(ucp_peer_t *peer)
{
    if (peer->unconfirmed != NULL) {
        ucp_device_confirm(peer);
    }
    if (peer->status == UCS_OK && is_settled(peer)) {
        peer->is_fenced = 0;
    }
    return !peer->is_fenced;
}

/*
 * Messages keep their order, so a fence stops later accesses from bypassing them. A get's target
 * reads only as it replies, so it is told too.
 */
ucs_status_t ucp_worker_fence(ucp_worker_h worker)
{
    ucp_peer_t *peer, *next;

    atomic_thread_fence(memory_order_acq_rel);
    ucp_worker_lock(worker);
    ucs_list_for_each_safe(peer, next, &worker->unsettled, in_unsettled) {
        if (!is_settled(peer)) {
            peer->is_fenced |=
                peer->link == NULL || peer->link->ops->device == NULL || !ucp_device_fence(peer);
            if (peer->has_sent_gets) {
                ucp_send_control(peer, UCP_KIND_FENCE, "", NULL, 0);
            }
        } else if (peer->status == UCS_OK && needs_no_flush(peer)) {
            ucs_list_del_init(&peer->in_unsettled);
        }
        peer->has_sent_gets = 0;
    }
    ucp_worker_unlock(worker);
    return UCS_OK;
}
