#include <ucp/am/am.h>

#include <ucp/proto/send.h>

#include <stdlib.h>

typedef struct {
    ucp_kind_t kind;
    unsigned flags;
    ucp_am_header_t header;
    const void *user_header;
} envelope_t;

static UCS_F_ALWAYS_INLINE ucs_status_ptr_t send_with_header(ucp_ep_t *ep,
                                                             const envelope_t *envelope,
                                                             const void *buffer, size_t count,
                                                             const ucp_request_param_t *param)
{
    uint64_t head[(sizeof(ucp_am_header_t) + UCP_AM_SHORT_USER_HEADER) / sizeof(uint64_t)];
    size_t user_at = envelope->kind == UCP_KIND_AM ? ucp_header_size(UCP_KIND_AM)
                                                   : ucp_header_size(UCP_KIND_AM_REPLY);
    size_t user_length = envelope->header.user_length;
    size_t size = user_at + ucs_align_up_pow2(user_length, sizeof(uint64_t));

    if (user_length > UCP_AM_SHORT_USER_HEADER) {
        return UCP_SEND_DECLINED;
    }
    head[size / sizeof(uint64_t) - 1] = 0;
    ucs_copy_ends((char *)head, (const char *)&envelope->header, user_at, sizeof(uint64_t));

    ucs_copy((char *)head + user_at, envelope->user_header, user_length);
    return ucp_send_direct(ep, envelope->kind, head, size, buffer, count, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t send_by_request(ucp_ep_t *ep, const envelope_t *envelope,
                                                       const void *buffer, size_t count,
                                                       const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_for(ep->worker, param, UCP_REQUEST_SEND, buffer, count);
    size_t user_length = envelope->header.user_length;

    if (UCS_PTR_IS_ERR(req)) {
        return req;
    }
    req->flags |= (envelope->flags & UCP_AM_SEND_FLAG_EAGER ? UCP_REQUEST_EAGER : 0) |
                  (envelope->flags & UCP_AM_SEND_FLAG_RNDV ? UCP_REQUEST_RENDEZVOUS : 0);
    req->send.header.am = envelope->header;
    req->send.user_header = envelope->user_header;
    if ((envelope->flags & UCP_AM_SEND_FLAG_COPY_HEADER) && user_length > 0) {
        if ((req->send.copy = malloc(user_length)) == NULL) {
            return ucp_request_abandon(req, UCS_ERR_NO_MEMORY);
        }
        memcpy(req->send.copy, envelope->user_header, user_length);
        req->flags |= UCP_REQUEST_OWNS_COPY;
    }
    return ucp_send_request(ep, req, envelope->kind, param);
}

static UCS_F_NOINLINE ucs_status_t explain_refusal(const ucp_worker_t *worker, unsigned id,
                                                   size_t header_length)
{
    if (!(worker->features & UCP_FEATURE_AM)) {
        return ucp_refuse_feature(UCP_FEATURE_AM);
    }
    if (id > UCP_AM_MAX_ID || header_length > UCP_AM_MAX_USER_HEADER) {
        return ucp_refuse("an active message has an id up to %u and a header up to %lu bytes, not "
                          "%u and %zu",
                          UCP_AM_MAX_ID, UCP_AM_MAX_USER_HEADER, id, header_length);
    }
    return ucp_refuse("an active message cannot be both eager and rendezvous");
}

static UCS_F_NOINLINE ucs_status_ptr_t send_any(ucp_ep_t *ep, unsigned id, const void *header,
                                                size_t header_length, const void *buffer,
                                                size_t count, const ucp_request_param_t *param)
{
    unsigned flags = param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS ? param->flags : 0;
    unsigned both = UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV;
    envelope_t envelope = {flags & UCP_AM_SEND_FLAG_REPLY ? UCP_KIND_AM_REPLY : UCP_KIND_AM,
                           flags,
                           {id, header_length, ep->remote_connection},
                           header};
    ucs_status_ptr_t result = UCP_SEND_DECLINED;
    ucp_worker_t *worker = ep->worker;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_AM) || id > UCP_AM_MAX_ID ||
                     header_length > UCP_AM_MAX_USER_HEADER || (flags & both) == both)) {
        return UCS_STATUS_PTR(explain_refusal(worker, id, header_length));
    }

    ucp_worker_lock(worker);
    if (ucs_likely(!(flags & UCP_AM_SEND_FLAG_RNDV))) {
        result = send_with_header(ep, &envelope, buffer, count, param);
    }
    if (ucs_unlikely(result == UCP_SEND_DECLINED)) {
        result = send_by_request(ep, &envelope, buffer, count, param);
    }
    return ucp_worker_leave(worker, result);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    unsigned flags = param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS ? param->flags : 0;
    ucp_am_header_t plain = {.id = id};
    ucs_status_ptr_t result;

    if (header_length > 0 || (flags & (UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_RNDV)) ||
        ucs_unlikely(id > UCP_AM_MAX_ID || !(ep->worker->unlocked_features & UCP_FEATURE_AM))) {
        return send_any(ep, id, header, header_length, buffer, count, param);
    }
    result = ucp_send_direct(ep, UCP_KIND_AM, &plain, ucp_header_size(UCP_KIND_AM), buffer, count,
                             param);
    return ucs_likely(result != UCP_SEND_DECLINED)
               ? result
               : send_any(ep, plain.id, NULL, 0, buffer, count, param);
}
