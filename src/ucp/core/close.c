/* Closing an endpoint. Its link stays, for other endpoints and for what the peer may still send. */
#include <ucp/proto/send.h>

#include <ucp/rma/rma.h>
#include <ucp/stream/stream.h>
#include <ucp/wireup/wireup.h>

static void send_close(ucp_peer_t *peer, uint64_t connection)
{
    ucp_send_control(peer, UCP_KIND_CLOSE, &(ucp_close_t){connection}, NULL, 0);
}

void ucp_ep_on_close(ucp_peer_t *peer, const ucp_message_t *message)
{
    ucp_ep_t *ep = ucp_ep_find(peer, ((const ucp_close_t *)message->header)->connection);

    /* The link outlasts both ends, so a close that is flushing can still finish. */
    if (ep != NULL && !(ep->flags & UCP_EP_CLOSING) &&
        (ep->dial != NULL || ep->err_mode != UCP_ERR_HANDLING_MODE_NONE)) {
        ucp_ep_fail(ep, UCS_ERR_CONNECTION_RESET);
    }
}

void ucp_ep_release(ucp_ep_t *ep)
{
    ep->flags |= UCP_EP_CLOSING;
    ep->status = ep->status == UCS_OK ? UCS_ERR_CANCELED : ep->status;
    ucp_ep_unlist(ep);
    ucp_dial_hang_up(ep);
    ucp_peer_disown(ep->peer, ep, UCS_INPROGRESS);
    ucp_stream_end_receives(ep, UCS_ERR_CANCELED);
    ucp_stream_discard(ep);
    ucs_list_del_init(&ep->in_peer);

    /* A client that never connected had this peer to itself. */
    if (ep->peer->lane == NULL) {
        ucp_peer_fail(ep->peer, UCS_ERR_CANCELED, NULL);
    }
    ucp_ep_put(ep);
}

static void close_now(ucp_ep_t *ep)
{
    int tells_peer =
        ep->status == UCS_OK && (ep->dial != NULL || ep->err_mode != UCP_ERR_HANDLING_MODE_NONE);

    ucp_ep_fail(ep, UCS_ERR_CANCELED);
    if (tells_peer && ep->peer->link != NULL) {
        send_close(ep->peer, ep->remote_connection);
    }
    ucp_ep_release(ep);
}

static ucs_status_ptr_t close_after_flush(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_new(ep->worker, param, UCP_REQUEST_SEND);

    if (req == NULL) {
        close_now(ep);
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    if (ep->dial != NULL) {
        send_close(ep->peer, ep->remote_connection);
    }
    req->flags |= UCP_REQUEST_CLOSES;
    ucp_flush_start(ep->peer, req, ep, NULL);
    return ucp_request_result(req, param);
}

static ucs_status_ptr_t close_ep(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    unsigned flags = param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS ? param->flags : 0;
    ucp_worker_t *worker = ep->worker;
    ucp_peer_t *peer = ep->peer;

    if (ep->flags & UCP_EP_CLOSING) {
        return ucp_refuse_ptr("endpoint %p is already being closed", ep);
    }
    ep->flags |= UCP_EP_CLOSING;
    ucp_stream_note_ready(ep);
    if (flags & UCP_EP_CLOSE_FLAG_FORCE) {
        ucp_peer_hold(peer);
        close_now(ep);
        ucs_status_ptr_t result = ucp_device_drain(peer, param);
        ucp_peer_put(peer);
        return result;
    }

    if (ep->is_stream_held) {
        ep->is_stream_held = 0; /* its data must go before its end */
        ucp_send_retry_held(peer);
    }
    if (ep->status != UCS_OK || (peer->link == NULL && ucs_list_is_empty(&peer->queue))) {
        ucs_status_t status = peer->has_lost_data ? ep->status : UCS_OK;

        close_now(ep);
        return status == UCS_OK ? ucp_request_needless(worker, param) : UCS_STATUS_PTR(status);
    }
    return close_after_flush(ep, param);
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;

    ucp_worker_lock(worker);
    return ucp_worker_leave(worker, close_ep(ep, param));
}
