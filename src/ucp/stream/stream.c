/*
 * Byte streams. They never go as offers, since a sender may wait for its send before the other side
 * posts anything. An endpoint has waiting receives or waiting data, never both.
 */
#include <ucp/stream/stream.h>

#include <ucp/proto/backlog.h>
#include <ucp/proto/send.h>

#define WAIT_FOR_ALL SIZE_MAX

static ucp_request_t *first_receive(ucp_ep_t *ep)
{
    return ucs_list_is_empty(&ep->stream.receives)
               ? NULL
               : ucs_list_head(&ep->stream.receives, ucp_request_t, link);
}

static int is_satisfied(const ucp_request_t *req)
{
    return ucp_dt_iter_left(&req->iter) == 0 ||
           (req->iter.offset > 0 && req->stream_unit != WAIT_FOR_ALL &&
            req->iter.offset % req->stream_unit == 0);
}

static void complete(ucp_request_t *req, ucs_status_t status)
{
    ucs_list_del(&req->link);
    req->info.length = req->iter.offset;
    ucp_request_complete(req, status == UCS_OK ? req->iter.status : status);
}

void ucp_stream_cancel(ucp_request_t *req, ucs_status_t status)
{
    complete(req, req->iter.offset > 0 && is_satisfied(req) ? UCS_OK : status);
}

void ucp_stream_end_receives(ucp_ep_t *ep, ucs_status_t status)
{
    for (ucp_request_t *req; (req = first_receive(ep)) != NULL;) {
        ucp_stream_cancel(req, status);
    }
}

void ucp_stream_note_ready(ucp_ep_t *ep)
{
    if (ucs_list_is_empty(&ep->stream.data) || (ep->flags & UCP_EP_CLOSING)) {
        ucs_list_del_init(&ep->stream.in_ready);
        if (ucs_unlikely(ep->holds_stream)) {
            ucp_backlog_release_stream(ep);
        }
    } else if (ep->flags & UCP_EP_USER) {
        ucp_list_join_once(&ep->worker->ready_streams, &ep->stream.in_ready);
    }
}

void ucp_stream_discard(ucp_ep_t *ep)
{
    ucp_desc_free_all(&ep->stream.data);
    ucp_stream_note_ready(ep);
}

static void keep(ucp_peer_t *peer, ucp_ep_t *ep, const void *data, size_t length)
{
    ucp_desc_t *desc = ucp_backlog_add(peer, ep, length);

    if (desc == NULL) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
        return;
    }
    ucs_copy(desc + 1, data, length);
    desc->consumed = 0;
    ucs_list_add_tail(&ep->stream.data, &desc->link);
    ucp_stream_note_ready(ep);
}

/* The caller holds the endpoint. A receive with room waits for the rest of a long message. */
static void deliver(ucp_peer_t *peer, ucp_ep_t *ep, const char *data, size_t length)
{
    for (ucp_request_t *req; length > 0 && (req = first_receive(ep)) != NULL;) {
        size_t taken = ucp_dt_iter_unpack(&req->iter, data, length);

        data += taken;
        length -= taken;
        if (ucp_dt_iter_left(&req->iter) == 0 ||
            (peer->inflow.remaining == 0 && is_satisfied(req))) {
            complete(req, UCS_OK);
            peer->is_sated = ucs_list_is_empty(&ep->stream.receives);
        }
    }
    if (length > 0 && ep->status == UCS_OK) {
        keep(peer, ep, data, length);
    }
}

static ucp_dt_iter_t *destination(ucp_peer_t *peer)
{
    ucp_request_t *req = first_receive(peer->inflow.target);

    return req ? &req->iter : NULL;
}

static void consume(ucp_peer_t *peer, const void *data, size_t length)
{
    deliver(peer, peer->inflow.target, data, length);
}

static void finish(ucp_peer_t *peer UCS_V_UNUSED, void *ep, ucs_status_t status)
{
    /* Its sender was closed by force, so the stream has a hole. */
    if (status != UCS_OK) {
        ucp_ep_fail(ep, status);
    }
    ucp_ep_put(ep);
}

static const ucp_sink_t sink = {destination, consume, finish};

int ucp_stream_is_arriving(const ucp_peer_t *peer)
{
    return peer->inflow.sink == &sink;
}

void ucp_stream_on_message(ucp_peer_t *peer, const ucp_message_t *message)
{
    uint64_t connection = *(const uint64_t *)message->header;
    ucp_ep_t *ep = ucp_ep_find(peer, connection);

    if (ucs_unlikely(ep == NULL)) {
        /* Data waits for an endpoint that is yet to be made, but not for one that was closed. */
        if (connection < peer->next_connection || (connection & UCP_CONNECTION_DIALLED)) {
            return;
        }
        if ((ep = ucp_ep_new(peer, connection)) == NULL) {
            ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
            return;
        }
    }

    ucp_ep_hold(ep);
    if (message->form == UCP_FORM_LONG) {
        ucp_inflow_direct(&peer->inflow, &sink, ep, NULL);
    } else {
        deliver(peer, ep, message->data, message->size);
        ucp_ep_put(ep);
    }
}

static UCS_F_NOINLINE ucs_status_ptr_t send_by_request(ucp_ep_t *ep, const void *buffer,
                                                       size_t count,
                                                       const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_for(ep->worker, param, UCP_REQUEST_SEND, buffer, count);

    if (UCS_PTR_IS_ERR(req)) {
        return req;
    }
    req->send.header.word = ep->remote_connection;
    return ucp_send_request(ep, req, UCP_KIND_STREAM, param);
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_STREAM))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_STREAM));
    }
    ucp_worker_lock(worker);
    ucs_status_ptr_t result =
        ucs_unlikely(ep->is_stream_held)
            ? UCP_SEND_DECLINED
            : ucp_send_direct(ep, UCP_KIND_STREAM, &ep->remote_connection,
                              sizeof(ep->remote_connection), buffer, count, param);
    if (ucs_unlikely(result == UCP_SEND_DECLINED)) {
        result = send_by_request(ep, buffer, count, param);
    }
    return ucp_worker_leave(worker, result);
}

/* How much a receive can have from waiting data and end there; 0 if it must wait for more. */
static size_t takeable(const ucp_ep_t *ep, const ucp_request_t *req)
{
    const ucp_desc_t *desc;
    size_t total = 0;

    ucs_list_for_each(desc, &ep->stream.data, link) {
        total += desc->length - desc->consumed;
        if (total >= req->iter.length) {
            return req->iter.length;
        }
    }
    return req->stream_unit == WAIT_FOR_ALL ? 0 : total - total % req->stream_unit;
}

static void take_waiting(ucp_ep_t *ep, ucp_request_t *req, size_t limit)
{
    while (req->iter.offset < limit && !ucs_list_is_empty(&ep->stream.data)) {
        ucp_desc_t *desc = ucs_list_head(&ep->stream.data, ucp_desc_t, link);

        desc->consumed +=
            // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that was freed has left the list
            ucp_dt_iter_unpack(&req->iter, (char *)(desc + 1) + desc->consumed,
                               ucs_min(desc->length - desc->consumed, limit - req->iter.offset));
        if (desc->consumed == desc->length) {
            ucs_list_del(&desc->link);
            ucp_desc_free(desc);
        }
    }
    ucp_stream_note_ready(ep);
}

static ucs_status_ptr_t receive(ucp_ep_t *ep, void *buffer, size_t count, size_t *length_p,
                                const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_for(ep->worker, param, UCP_REQUEST_STREAM_RECV, buffer, count);
    ucp_datatype_t datatype = ucp_param_datatype(param);

    if (UCS_PTR_IS_ERR(req)) {
        return req;
    }
    req->stream_unit = ucp_dt_is_contig(datatype) ? ucs_max(ucp_dt_element_size(datatype), 1ul) : 1;
    if ((param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS) &&
        (param->flags & UCP_STREAM_RECV_FLAG_WAITALL)) {
        req->stream_unit = WAIT_FOR_ALL;
    }

    size_t ready = takeable(ep, req);
    int is_immediate = ready > 0 || req->iter.length == 0;
    if (!is_immediate && ep->status != UCS_OK) {
        return ucp_request_abandon(req, ep->status);
    }
    if (!is_immediate && (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        return ucp_request_abandon(req, UCS_ERR_NO_RESOURCE);
    }

    take_waiting(ep, req, is_immediate ? ready : req->iter.length);
    ucs_list_add_tail(&ep->stream.receives, &req->link);
    if (is_immediate) {
        *length_p = ready;
        complete(req, UCS_OK);
    } else {
        req->flags |= UCP_REQUEST_POSTED;
    }
    return ucp_request_result(req, param);
}

ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length_p,
                                     const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_STREAM))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_STREAM));
    }
    ucp_worker_lock(worker);
    return ucp_worker_leave(worker, receive(ep, buffer, count, length_p, param));
}

ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length_p)
{
    ucp_worker_t *worker = ep->worker;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_STREAM))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_STREAM));
    }
    ucp_worker_lock(worker);
    if (ucs_list_is_empty(&ep->stream.data)) {
        return ucp_worker_leave(worker, UCS_STATUS_PTR(ep->status));
    }

    ucp_desc_t *desc = ucs_list_extract_head(&ep->stream.data, ucp_desc_t, link);
    *length_p = desc->length - desc->consumed;
    if (desc->consumed > 0) {
        memmove(desc + 1, (char *)(desc + 1) + desc->consumed, *length_p);
    }
    ucs_list_add_tail(&worker->held_descs, &desc->link);
    ucp_stream_note_ready(ep);
    return ucp_worker_leave(worker, desc + 1);
}

void ucp_stream_data_release(ucp_ep_h ep, void *data)
{
    ucp_desc_t *desc = (ucp_desc_t *)data - 1;

    ucp_worker_lock(ep->worker);
    ucs_list_del(&desc->link);
    ucp_desc_free(desc);
    ucp_worker_unlock(ep->worker);
}

ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags UCS_V_UNUSED)
{
    size_t count = 0;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return ucp_refuse_feature(UCP_FEATURE_STREAM);
    }
    ucp_worker_lock(worker);
    for (; count < max_eps && !ucs_list_is_empty(&worker->ready_streams); count++) {
        ucp_ep_t *ep = ucs_list_head(&worker->ready_streams, ucp_ep_t, stream.in_ready);

        ucs_list_del_init(&ep->stream.in_ready);
        poll_eps[count] = (ucp_stream_poll_ep_t){.ep = ep, .user_data = ep->user_data};
    }
    ucp_worker_unlock(worker);
    return (ssize_t)count;
}
