#include <ucp/core/request.h>

#include <ucp/stream/stream.h>
#include <ucp/tag/tag.h>

#include <stdlib.h>

static ucp_context_t *context_of(ucs_mpool_t *pool)
{
    return ucs_container_of(pool, ucp_worker_t, requests)->context;
}

static void init_user_area(ucs_mpool_t *pool, void *req, void *chunk UCS_V_UNUSED)
{
    if (context_of(pool)->request_init != NULL) {
        context_of(pool)->request_init((ucp_request_t *)req + 1);
    }
}

static void clean_user_area(ucs_mpool_t *pool, void *req)
{
    if (context_of(pool)->request_cleanup != NULL) {
        context_of(pool)->request_cleanup((ucp_request_t *)req + 1);
    }
}

ucs_status_t ucp_request_pool_init(ucp_worker_t *worker)
{
    static const ucs_mpool_ops_t ops = {.obj_init = init_user_area, .obj_cleanup = clean_user_area};
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size = sizeof(ucp_request_t) + worker->context->request_size;
    params.align_offset = sizeof(ucp_request_t);
    params.ops = &ops;
    params.name = "requests";
    return ucs_mpool_init(&params, &worker->requests);
}

ucs_status_ptr_t ucp_request_abandon(ucp_request_t *req, ucs_status_t status)
{
    if (req->flags & UCP_REQUEST_OWNS_COPY) {
        free(req->send.copy);
    }
    req->flags |= req->flags & UCP_REQUEST_EXTERNAL ? 0 : UCP_REQUEST_RELEASED;
    ucp_request_complete(req, status);
    return UCS_STATUS_PTR(status);
}

void ucp_request_postpone(ucp_request_t *req)
{
    req->iter.status = req->status;
    req->status = UCS_INPROGRESS;
    ucs_list_add_tail(&req->worker->postponed, &req->link);
    ucp_worker_want_chores(req->worker);
}

ucs_status_ptr_t ucp_request_completed(ucp_worker_t *worker, const ucp_request_param_t *param)
{
    ucp_request_t *req = ucp_request_new(worker, param, UCP_REQUEST_SEND);

    if (req == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    req->status = UCS_OK;
    return ucp_request_result(req, param);
}

ucs_status_t ucp_request_check_status(void *request)
{
    return ucp_request_status(ucp_request_of(request));
}

int ucp_request_is_completed(void *request)
{
    return ucp_request_check_status(request) != UCS_INPROGRESS;
}

ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info)
{
    const ucp_request_t *req = ucp_request_of(request);
    ucs_status_t status = ucp_request_status(req);

    if (status != UCS_INPROGRESS && req->type == UCP_REQUEST_TAG_RECV && info != NULL) {
        *info = req->info;
    }
    return status;
}

ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info)
{
    return ucp_request_test(request, info);
}

ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p)
{
    ucs_status_t status = ucp_request_check_status(request);

    if (status != UCS_INPROGRESS) {
        *length_p = ucp_request_of(request)->info.length;
    }
    return status;
}

ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr)
{
    static const char *const names[] = {[UCP_REQUEST_SEND] = "send",
                                        [UCP_REQUEST_TAG_RECV] = "tag receive",
                                        [UCP_REQUEST_AM_RECV] = "active message receive",
                                        [UCP_REQUEST_STREAM_RECV] = "stream receive"};
    ucp_request_t *req = ucp_request_of(request);
    ucs_status_t status = ucp_request_status(req);

    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING) {
        if (!(attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)) {
            return ucp_refuse("a request's description needs the size of its buffer too");
        }
        ucp_worker_lock(req->worker);
        snprintf(attr->debug_string, attr->debug_string_size, "%s, %zu of %zu bytes, %s",
                 names[req->type], req->iter.offset, req->iter.length, ucs_status_string(status));
        ucp_worker_unlock(req->worker);
    }
    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_STATUS) {
        attr->status = status;
    }
    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = ucp_dt_iter_memory_type(&req->iter);
    }
    return UCS_OK;
}

static UCS_F_NOINLINE void release_any(ucp_request_t *req, int keeps_callback)
{
    ucp_worker_t *worker = req->worker;

    ucp_worker_lock(worker);
    if (ucs_unlikely(req->status == UCS_INPROGRESS)) {
        req->flags |= req->flags & UCP_REQUEST_EXTERNAL ? 0 : UCP_REQUEST_RELEASED;
        req->cb.send = keeps_callback ? req->cb.send : NULL;
    } else if (ucs_likely(!(req->flags & (UCP_REQUEST_EXTERNAL | UCP_REQUEST_RELEASED)))) {
        ucs_mpool_put_inline(req);
    }
    ucp_worker_unlock(worker);
}

static UCS_F_ALWAYS_INLINE void release(ucp_request_t *req, int keeps_callback)
{
    if (ucs_unlikely(req->worker->is_shared || req->status == UCS_INPROGRESS ||
                     (req->flags & (UCP_REQUEST_EXTERNAL | UCP_REQUEST_RELEASED)))) {
        release_any(req, keeps_callback);
    } else {
        ucs_mpool_put_inline(req);
    }
}

void ucp_request_free(void *request)
{
    release(ucp_request_of(request), 0);
}

void ucp_request_release(void *request)
{
    release(ucp_request_of(request), 1);
}

/* UCX's contract for this call is to return NULL; callers allocate their own. */
void *ucp_request_alloc(ucp_worker_h worker UCS_V_UNUSED)
{
    return NULL;
}

void ucp_request_cancel(ucp_worker_h worker, void *request)
{
    ucp_request_t *req = ucp_request_of(request);

    ucp_worker_lock(worker);
    if (req->status == UCS_INPROGRESS && (req->flags & UCP_REQUEST_POSTED)) {
        if (req->type == UCP_REQUEST_TAG_RECV) {
            ucp_tag_cancel(req);
        } else {
            ucp_stream_cancel(req, UCS_ERR_CANCELED);
        }
    }
    ucp_worker_unlock(worker);
}
