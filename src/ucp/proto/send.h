/* The one send loop. Messages to a peer leave in the order of their calls. */
#ifndef UCP_PROTO_SEND_H
#define UCP_PROTO_SEND_H

#include <ucp/core/ep.h>

#define UCP_MAX_WHOLE_AM (32 * UCS_KBYTE + UCP_AM_SHORT_USER_HEADER) /* with the user's header */

/* Sends req->send.header and the data of req->iter, now or when the link has room. */
void ucp_send_start(ucp_peer_t *peer, ucp_request_t *req, ucp_kind_t kind);

/* Readies a request to be with a peer. ep may be NULL. */
static inline void ucp_send_bind(ucp_request_t *req, ucp_ep_t *ep)
{
    req->ep = ep;
    req->id = UCP_ID_NONE;
    if (ep != NULL) {
        ucs_list_add_tail(&ep->requests, &req->in_ep);
    }
}

/* Gives it an id by which the peer can answer. Returns 0 if there is no memory. */
int ucp_send_name(ucp_request_t *req);

/* The request that waits for this peer under an id, or NULL. */
ucp_request_t *ucp_send_find(ucp_peer_t *peer, uint64_t id);

/* Ends it, if there is one. */
void ucp_send_end(ucp_peer_t *peer, uint64_t id, ucs_status_t status);

/* Starts a user's request on an endpoint, and gives the call's result. */
ucs_status_ptr_t ucp_send_request(ucp_ep_t *ep, ucp_request_t *req, ucp_kind_t kind,
                                  const ucp_request_param_t *param);

static inline void ucp_send_note_staged(ucp_peer_t *peer)
{
    peer->is_staging = 1;
    ucp_peer_unsettle(peer);
}

/* Sends a whole message if nothing waits before it and the link takes it. Returns whether. */
static UCS_F_ALWAYS_INLINE int ucp_send_at_once(ucp_peer_t *peer, unsigned id, const void *header,
                                                const void *data, size_t length)
{
    if (peer->link == NULL || !ucs_list_is_empty(&peer->queue)) {
        return 0;
    }

    ucs_status_t status = peer->link->ops->send(peer->link, id, header,
                                                ucp_header_size(id & UCP_KIND_MASK), data, length);
    if (status == UCS_INPROGRESS) {
        ucp_send_note_staged(peer);
    }
    return status != UCS_ERR_NO_RESOURCE;
}

/* Sends a message of the library's own, with up to 8 bytes of data. `id` may have link flags. */
void ucp_send_control(ucp_peer_t *peer, unsigned id, const void *header, const void *data,
                      size_t length);

static inline void ucp_send_answer(ucp_peer_t *peer, uint64_t request, ucs_status_t status)
{
    ucp_send_control(peer, UCP_KIND_ANSWER, &(ucp_answer_t){request, status}, NULL, 0);
}

/* Sends what the link will take of the queue. */
void ucp_send_resume(ucp_peer_t *peer);
/* The same, after putting what was held back at the front. */
void ucp_send_retry_held(ucp_peer_t *peer);
void ucp_send_resume_resting(ucp_worker_t *worker);
void ucp_send_on_writable(uct_link_t *link);

/* The result of a call whose message the link has staged. */
ucs_status_ptr_t ucp_send_staged(ucp_ep_t *ep, const ucp_request_param_t *param);

/* What ucp_send_direct() returns when the message needs a request. */
#define UCP_SEND_DECLINED UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE)

/* Whether a message is short and plain, with nothing before it. */
static UCS_F_ALWAYS_INLINE int ucp_send_may_go_direct(const ucp_ep_t *ep, const void *buffer,
                                                      size_t count,
                                                      const ucp_request_param_t *param)
{
    ucp_datatype_t datatype = ucp_param_datatype(param);

    return ucp_dt_is_plain(datatype, buffer, count) &&
           count * ucp_dt_element_size(datatype) < ep->peer->direct_below && ep->status == UCS_OK &&
           ucp_is_host_buffer(ep->worker, buffer, param);
}

/* The fast path for such a message, which needs no request. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_send_direct(ucp_ep_t *ep, ucp_kind_t kind,
                                                            const void *header,
                                                            size_t header_length,
                                                            const void *buffer, size_t count,
                                                            const ucp_request_param_t *param)
{
    size_t length = count * ucp_dt_element_size(ucp_param_datatype(param));
    unsigned now = param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL ? UCT_LINK_NOW : 0;
    ucp_peer_t *peer = ep->peer;

    if (ucs_unlikely(!ucp_send_may_go_direct(ep, buffer, count, param))) {
        return UCP_SEND_DECLINED;
    }

    ucs_status_t status =
        peer->link->ops->send(peer->link, kind | now, header, header_length, buffer, length);
    if (ucs_unlikely(status == UCS_ERR_NO_RESOURCE)) {
        return UCP_SEND_DECLINED;
    }
    ucp_lane_count(peer->lane, UCP_PROTOCOL_EAGER, length);
    return ucs_likely(status == UCS_OK) ? ucp_request_needless(ep->worker, param)
                                        : ucp_send_staged(ep, param);
}

#endif
