/* Tagged messages meet their receives, whichever comes first. */
#include <ucp/tag/tag.h>

#include <ucp/proto/backlog.h>
#include <ucp/proto/rendezvous.h>
#include <ucp/tag/offload.h>

/* The receive has all the data that it will get. */
static UCS_F_ALWAYS_INLINE void finish(ucp_peer_t *peer, ucp_request_t *req, uint64_t sync)
{
    if (ucs_unlikely(sync != UCP_ID_NONE)) {
        ucp_rendezvous_answer(peer, req, sync);
    } else {
        ucp_request_complete(req, ucp_request_received(req));
    }
}

static void finish_request(ucp_peer_t *peer, void *req, ucs_status_t status)
{
    if (status == UCS_OK) {
        finish(peer, req, peer->inflow.token);
    } else {
        ucp_request_complete(req, status);
    }
    peer->is_sated = peer->worker->posted.length == 0;
}

static void finish_desc(ucp_peer_t *peer UCS_V_UNUSED, void *target, ucs_status_t status)
{
    ucp_desc_t *desc = target;

    desc->flags &= ~UCP_DESC_FILLING;
    desc->status = status;
}

static const ucp_sink_t request_sink = {.finish = finish_request};
static const ucp_sink_t desc_sink = {.finish = finish_desc};

static ucp_request_t *take_receive(ucp_worker_t *worker, const ucp_lane_t *lane, ucp_tag_t tag,
                                   size_t length)
{
    ucp_tag_posted_t *posted;

    while ((posted = ucp_tag_posted_find(&worker->posted, tag)) != NULL) {
        ucp_request_t *req = ucs_container_of(posted, ucp_request_t, posted);

        if (ucs_likely(worker->offload == NULL) || ucp_offload_reclaim(req, lane)) {
            ucp_tag_match(&worker->posted, req, tag, length);
            return req;
        }
    }
    return NULL;
}

static void keep_unexpected(ucp_peer_t *peer, const ucp_message_t *message, ucp_tag_t tag,
                            uint64_t sync)
{
    ucp_desc_t *desc =
        ucp_backlog_add(peer, NULL, message->offer ? sizeof(ucp_offer_t) : message->length);

    if (ucs_unlikely(desc == NULL)) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
        return;
    }
    desc->length = message->length;
    desc->sync = sync;
    desc->is_removed = 0;
    if (message->form != UCP_FORM_WHOLE || sync != UCP_ID_NONE) {
        desc->peer = ucp_peer_hold(peer);
    }

    if (message->form == UCP_FORM_WHOLE) {
        ucs_copy(desc + 1, message->data, message->size);
    } else if (message->offer != NULL) {
        desc->flags = UCP_DESC_OFFER;
        *(ucp_offer_t *)(desc + 1) = *message->offer;
    } else {
        desc->flags = UCP_DESC_FILLING;
        ucp_inflow_to_memory(&peer->inflow, &desc_sink, desc, desc + 1);
    }
    desc->arrived.tag = tag;
    ucp_tag_arrived_add(&peer->worker->unexpected, &desc->arrived);
}

static UCS_F_ALWAYS_INLINE void deliver(ucp_peer_t *peer, const ucp_message_t *message,
                                        ucp_request_t *req, uint64_t sync)
{
    peer->inflow.token = sync;
    if (message->offer != NULL) {
        ucp_rendezvous_accept(peer, message->offer, req);
    } else if (message->form == UCP_FORM_LONG) {
        ucp_inflow_direct(&peer->inflow, &request_sink, req, &req->iter);
    } else {
        ucp_dt_iter_unpack(&req->iter, message->data, message->size);
        finish(peer, req, sync);
    }
}

void ucp_tag_deliver(ucp_peer_t *peer, const ucp_message_t *message, ucp_request_t *req)
{
    deliver(peer, message, req, UCP_ID_NONE);
}

void ucp_tag_on_message(ucp_peer_t *peer, const ucp_message_t *message)
{
    const uint64_t *header = message->header;
    uint64_t sync = message->kind == UCP_KIND_SYNC ? header[1] : UCP_ID_NONE;

    if (ucs_unlikely(peer->worker->offload != NULL)) {
        ucp_offload_note_message(peer->lane, header[0], message->length);
    }

    ucp_request_t *req = peer->worker->posted.length > 0
                             ? take_receive(peer->worker, peer->lane, header[0], message->length)
                             : NULL;
    if (req == NULL) {
        peer->inflow.token = sync;
        keep_unexpected(peer, message, header[0], sync);
    } else {
        deliver(peer, message, req, sync);
    }
    /* After an unexpected one, the receives that wait are more likely for other peers. */
    peer->is_sated =
        message->form != UCP_FORM_LONG && (req != NULL) == (peer->worker->posted.length == 0);
}

/* The message is in no list. */
static UCS_F_ALWAYS_INLINE void consume(ucp_request_t *req, ucp_desc_t *desc)
{
    req->info = (ucp_tag_recv_info_t){desc->arrived.tag, desc->length};
    if (ucs_likely(desc->flags == 0 && desc->status == UCS_OK)) {
        ucp_dt_iter_unpack(&req->iter, desc + 1, desc->length);
        finish(desc->peer, req, desc->sync);
    } else if (desc->flags & UCP_DESC_OFFER) {
        ucp_rendezvous_accept(desc->peer, (const ucp_offer_t *)(desc + 1), req);
    } else if (desc->flags & UCP_DESC_FILLING) {
        ucp_inflow_redirect(&desc->peer->inflow, &request_sink, req);
    } else {
        ucp_request_complete(req, desc->status);
    }
    ucp_desc_free(desc);
}

static UCS_F_ALWAYS_INLINE ucs_status_ptr_t receive_message(ucp_request_t *req, ucp_desc_t *desc,
                                                            const ucp_request_param_t *param)
{
    consume(req, desc);
    if (req->status != UCS_INPROGRESS && (param->op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO)) {
        *param->recv_info.tag_info = req->info;
    }
    return ucp_request_result(req, param);
}

static UCS_F_ALWAYS_INLINE ucp_desc_t *find_message(ucp_worker_t *worker, ucp_tag_t tag,
                                                    ucp_tag_t mask)
{
    /* The link is the descriptor's first field, so NULL stays NULL. */
    return (ucp_desc_t *)ucp_tag_arrived_find(&worker->unexpected, tag, mask);
}

/*
 * An MPICH with shared memory of its own posts a receive from MPI_ANY_SOURCE there too, and links
 * the two only after our call returns: a callback inside the call leaves it waiting for ever. We
 * know that receive by its mask, which has all of the context (bits 48-63) and the protocol bit 31,
 * but none of the rank (32-47).
 */
static int must_be_late(ucp_tag_t mask, const ucp_request_param_t *param)
{
    const uint32_t attrs =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;

    return (mask & 0xffffffff80000000) == 0xffff000080000000 &&
           (param->op_attr_mask & ~UCP_OP_ATTR_FIELD_DATATYPE) == attrs;
}

void ucp_tag_match_late(ucp_worker_t *worker)
{
    ucp_request_t *req;

    /* Its callback may post another. */
    while ((req = worker->late_receive) != NULL) {
        ucp_desc_t *desc = find_message(worker, req->posted.tag, req->posted.mask);

        worker->late_receive = NULL;
        req->flags &= ~UCP_REQUEST_POSTED;
        ucp_tag_arrived_remove(&worker->unexpected, &desc->arrived);
        consume(req, desc);
    }
}

/* For a new receive or probe, which must come after a late one. */
static UCS_F_ALWAYS_INLINE ucp_desc_t *next_message(ucp_worker_t *worker, ucp_tag_t tag,
                                                    ucp_tag_t mask)
{
    if (ucs_unlikely(worker->late_receive != NULL)) {
        ucp_tag_match_late(worker);
    }
    return find_message(worker, tag, mask);
}

static UCS_F_ALWAYS_INLINE ucs_status_ptr_t receive_unexpected(ucp_request_t *req, ucp_desc_t *desc,
                                                               const ucp_request_param_t *param)
{
    if ((param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) &&
        (desc == NULL || desc->flags != 0 || desc->sync != UCP_ID_NONE)) {
        return ucp_request_abandon(req, UCS_ERR_NO_RESOURCE);
    }
    if (ucs_unlikely(must_be_late(req->posted.mask, param))) {
        req->flags |= UCP_REQUEST_POSTED;
        req->worker->late_receive = req;
        ucp_worker_want_chores(req->worker);
        return ucp_request_hand_out(req, param);
    }
    ucp_tag_arrived_remove(&req->worker->unexpected, &desc->arrived);
    return receive_message(req, desc, param);
}

static UCS_F_ALWAYS_INLINE ucs_status_ptr_t post(ucp_request_t *req,
                                                 const ucp_request_param_t *param)
{
    req->flags |= UCP_REQUEST_POSTED;
    ucp_tag_posted_append(&req->worker->posted, &req->posted);
    return ucp_request_hand_out(req, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t receive_any(ucp_worker_t *worker, void *buffer, size_t count,
                                                   ucp_tag_t tag, ucp_tag_t mask,
                                                   const ucp_request_param_t *param)
{
    if (ucs_unlikely(!(worker->features & UCP_FEATURE_TAG))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_TAG));
    }

    ucp_worker_lock(worker);
    ucp_request_t *req = ucp_request_for(worker, param, UCP_REQUEST_TAG_RECV, buffer, count);
    if (ucs_unlikely(UCS_PTR_IS_ERR(req))) {
        return ucp_worker_leave(worker, req);
    }

    req->posted.tag = tag;
    req->posted.mask = mask;

    ucp_desc_t *desc = next_message(worker, tag, mask);
    if (desc != NULL || ucs_unlikely(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        return ucp_worker_leave(worker, receive_unexpected(req, desc, param));
    }

    int needs_index = ucp_tag_posted_needs_index(&worker->posted);
    ucs_status_ptr_t result = post(req, param);
    if (needs_index) {
        ucp_tag_posted_index(&worker->posted, &req->posted);
    }
    if (ucs_unlikely(worker->offload != NULL)) {
        ucp_offload_consider(req);
    }
    return ucp_worker_leave(worker, result);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t mask, const ucp_request_param_t *param)
{
    ucp_datatype_t datatype = ucp_param_datatype(param);

    if (ucs_unlikely(!(worker->unlocked_features & UCP_FEATURE_TAG) ||
                     worker->unexpected.length > 0 || ucp_tag_posted_needs_index(&worker->posted) ||
                     !ucp_dt_is_plain(datatype, buffer, count) || !ucp_param_is_host(param) ||
                     (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) ||
                     (worker->requests.freelist == NULL &&
                      !(param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST)))) {
        return receive_any(worker, buffer, count, tag, mask, param);
    }

    ucp_request_t *req = ucp_request_new(worker, param, UCP_REQUEST_TAG_RECV);
    ucp_dt_iter_init_bytes(&req->iter, buffer, count * ucp_dt_element_size(datatype));
    req->posted.tag = tag;
    req->posted.mask = mask;
    return post(req, param);
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask, int remove,
                                   ucp_tag_recv_info_t *info)
{
    if (ucs_unlikely(!(worker->features & UCP_FEATURE_TAG))) {
        ucp_refuse_feature(UCP_FEATURE_TAG);
        return NULL;
    }

    ucp_worker_lock(worker);
    ucp_desc_t *desc = next_message(worker, tag, mask);
    if (desc != NULL) {
        *info = (ucp_tag_recv_info_t){desc->arrived.tag, desc->length};
        if (remove) {
            ucp_tag_arrived_remove(&worker->unexpected, &desc->arrived);
            ucs_list_add_tail(&worker->held_descs, &desc->link);
            desc->is_removed = 1;
        }
    }
    return ucp_worker_leave(worker, desc);
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h desc, const ucp_request_param_t *param)
{
    if (desc == NULL || !desc->is_removed) {
        return ucp_refuse_ptr("ucp_tag_msg_recv needs a message that a probe has removed");
    }

    ucp_worker_lock(worker);
    ucp_request_t *req = ucp_request_for(worker, param, UCP_REQUEST_TAG_RECV, buffer, count);
    if (UCS_PTR_IS_ERR(req)) {
        return ucp_worker_leave(worker, req);
    }
    ucs_list_del(&desc->link);
    return ucp_worker_leave(worker, receive_message(req, desc, param));
}

void ucp_tag_cancel(ucp_request_t *req)
{
    ucp_worker_t *worker = req->worker;

    if (req == worker->late_receive) {
        worker->late_receive = NULL;
    } else if (worker->offload == NULL || ucp_offload_reclaim(req, NULL)) {
        ucp_tag_posted_remove(&worker->posted, &req->posted);
    } else {
        return;
    }
    req->info = (ucp_tag_recv_info_t){req->posted.tag, 0};
    ucp_request_complete(req, UCS_ERR_CANCELED);
}

void ucp_tag_cleanup(ucp_worker_t *worker)
{
    ucp_request_t *req;
    ucp_desc_t *desc;

    if (worker->offload != NULL) {
        ucp_offload_drop_slots(worker);
    }

    if (worker->late_receive != NULL) {
        worker->late_receive->cb.send = NULL;
        ucp_request_abandon(worker->late_receive, UCS_ERR_CANCELED);
    }
    while (worker->posted.length > 0) {
        ucp_tag_t tag = ucs_list_head(&worker->posted.list, ucp_tag_posted_t, link)->tag;

        req = take_receive(worker, NULL, tag, 0);
        req->cb.send = NULL;
        ucp_request_abandon(req, UCS_ERR_CANCELED);
    }
    while ((desc = find_message(worker, 0, 0)) != NULL) {
        ucp_tag_arrived_remove(&worker->unexpected, &desc->arrived);
        ucp_desc_free(desc);
    }
}
