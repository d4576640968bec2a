#include <ucp/proto/send.h>

static UCS_F_NOINLINE ucs_status_ptr_t send_by_request(ucp_ep_t *ep, const void *buffer,
                                                       size_t count, ucp_tag_t tag, ucp_kind_t kind,
                                                       const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_for(ep->worker, param, UCP_REQUEST_SEND, buffer, count);

    if (UCS_PTR_IS_ERR(req)) {
        return req;
    }
    req->flags |= kind == UCP_KIND_SYNC ? UCP_REQUEST_AWAITS : 0;
    req->send.header.tag.tag = tag;
    return ucp_send_request(ep, req, kind, param);
}

static UCS_F_ALWAYS_INLINE ucs_status_ptr_t send_tagged(ucp_ep_t *ep, const void *buffer,
                                                        size_t count, ucp_tag_t tag,
                                                        ucp_kind_t kind,
                                                        const ucp_request_param_t *param)
{
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result = UCP_SEND_DECLINED;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_TAG))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_TAG));
    }
    ucp_worker_lock(worker);
    if (kind == UCP_KIND_TAG) {
        result = ucp_send_direct(ep, kind, &tag, sizeof(tag), buffer, count, param);
    }
    if (ucs_unlikely(result == UCP_SEND_DECLINED)) {
        result = send_by_request(ep, buffer, count, tag, kind, param);
    }
    return ucp_worker_leave(worker, result);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    return send_tagged(ep, buffer, count, tag, UCP_KIND_TAG, param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param)
{
    return send_tagged(ep, buffer, count, tag, UCP_KIND_SYNC, param);
}
