#include <ucp/proto/send.h>
#include <ucp/tag/offload.h>

/* As ucp_send_direct(). */
static ucs_status_ptr_t send_to_device(ucp_ep_t *ep, const void *buffer, size_t count,
                                       ucp_tag_t tag, const ucp_request_param_t *param)
{
    ucp_dt_iter_t data;

    ucp_dt_iter_init_bytes(&data, buffer, count * ucp_dt_element_size(ucp_param_datatype(param)));
    if (!ucp_send_may_go_direct(ep, buffer, count, param) ||
        ucp_offload_send_eager(ep->peer, tag, &data) != UCS_OK) {
        return UCP_SEND_DECLINED;
    }
    ucp_lane_count(ep->peer->lane, UCP_PROTOCOL_EAGER, data.length);
    return ucp_request_needless(ep->worker, param);
}

/* For a short message of any datatype with nothing before it, which need not join the peer. */
static int pack_directly(ucp_ep_t *ep, ucp_request_t *req, ucp_tag_t tag)
{
    ucp_peer_t *peer = ep->peer;
    size_t length = req->iter.length;
    ucp_tag_t *room;

    if (length >= peer->direct_below || ep->status != UCS_OK || !peer->link->ops->never_stages ||
        (room = peer->link->ops->reserve(peer->link, sizeof(tag) + length)) == NULL) {
        return 0;
    }
    *room = tag;
    if (ucp_dt_iter_pack_all(&req->iter, room + 1) == UCS_OK) {
        peer->link->ops->commit(peer->link, UCP_KIND_TAG, sizeof(tag) + length);
        ucp_lane_count(peer->lane, UCP_PROTOCOL_EAGER, length);
    } else {
        peer->link->ops->commit(peer->link, UCP_ID_PIECE, 0);
    }
    ucp_request_complete(req, req->iter.status);
    return 1;
}

static UCS_F_NOINLINE ucs_status_ptr_t send_by_request(ucp_ep_t *ep, const void *buffer,
                                                       size_t count, ucp_tag_t tag, ucp_kind_t kind,
                                                       const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_for(ep->worker, param, UCP_REQUEST_SEND, buffer, count);

    if (UCS_PTR_IS_ERR(req)) {
        return req;
    }
    if (kind == UCP_KIND_TAG && req->iter.type != UCP_DATATYPE_CONTIG &&
        pack_directly(ep, req, tag)) {
        return ucp_request_result(req, param);
    }
    req->flags |= kind == UCP_KIND_SYNC ? UCP_REQUEST_AWAITS : 0;
    req->send.header.tag.tag = tag;
    return ucp_send_request(ep, req, kind, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t send_tagged(ucp_ep_t *ep, const void *buffer, size_t count,
                                                   ucp_tag_t tag, ucp_kind_t kind,
                                                   const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result = UCP_SEND_DECLINED;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_TAG))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_TAG));
    }
    ucp_worker_lock(worker);
    if (kind == UCP_KIND_TAG) {
        result = ucs_unlikely(ucp_offload_reaches(ep->peer))
                     ? send_to_device(ep, buffer, count, tag, param)
                     : ucp_send_direct(ep, kind, &tag, sizeof(tag), buffer, count, param);
    }
    if (ucs_unlikely(result == UCP_SEND_DECLINED)) {
        result = send_by_request(ep, buffer, count, tag, kind, param);
    }
    return ucp_worker_leave(worker, result);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    const uint32_t unusual = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    ucp_datatype_t datatype = ucp_param_datatype(param);
    size_t length = count * ucp_dt_element_size(datatype);
    uct_link_t *link = ep->peer->link;

    if (ucs_unlikely(!(ep->worker->unlocked_features & UCP_FEATURE_TAG) ||
                     (param->op_attr_mask & unusual) || !ucp_dt_is_contig(datatype) ||
                     buffer == NULL || length >= ep->peer->direct_below || ep->status != UCS_OK ||
                     !ucp_param_is_host(param))) {
        return send_tagged(ep, buffer, count, tag, UCP_KIND_TAG, param);
    }

    /* The link is given its address, so it lies in memory, and no register need be saved. */
    struct {
        ucp_tag_t tag;
        ucp_ep_t *ep;
        const void *buffer;
        size_t count, length;
        const ucp_request_param_t *param;
    } call = {tag, ep, buffer, count, length, param};
    ucs_status_t status = link->ops->send(link, UCP_KIND_TAG, &call, sizeof(tag), buffer, length);

    if (ucs_unlikely(status == UCS_ERR_NO_RESOURCE)) {
        return send_tagged(call.ep, call.buffer, call.count, call.tag, UCP_KIND_TAG, call.param);
    }
    ucp_lane_count(call.ep->peer->lane, UCP_PROTOCOL_EAGER, call.length);
    return ucs_likely(status == UCS_OK) ? NULL : ucp_send_staged(call.ep, call.param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param)
{
    return send_tagged(ep, buffer, count, tag, UCP_KIND_SYNC, param);
}
