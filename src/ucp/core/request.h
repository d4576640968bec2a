/*
 * A request lies just before the pointer that the user sees. Its callback is attached only when the
 * call that made it returns, so one that completes within that call runs none unless asked to.
 */
#ifndef UCP_CORE_REQUEST_H
#define UCP_CORE_REQUEST_H

#include <ucp/core/worker.h>
#include <ucp/dt/iter.h>
#include <ucp/proto/wire.h>

enum {
    UCP_REQUEST_RELEASED = UCS_BIT(0),   /* goes back to the pool on completion */
    UCP_REQUEST_EXTERNAL = UCS_BIT(1),   /* the user's memory */
    UCP_REQUEST_POSTED = UCS_BIT(2),     /* a receive that can still be cancelled */
    UCP_REQUEST_STARTED = UCS_BIT(3),    /* its first record is sent */
    UCP_REQUEST_AWAITS = UCS_BIT(4),     /* once sent, it waits for the peer */
    UCP_REQUEST_EAGER = UCS_BIT(5),      /* never an offer */
    UCP_REQUEST_RENDEZVOUS = UCS_BIT(6), /* always an offer; once started, is one */
    UCP_REQUEST_OWNS_COPY = UCS_BIT(7),  /* frees send.copy when it ends */
    UCP_REQUEST_GUARDED = UCS_BIT(8),    /* reads memory under send.guard, which may be unmapped */
    UCP_REQUEST_TAKEOVER = UCS_BIT(9),   /* a get that we can do without its target */
    UCP_REQUEST_CLOSES = UCS_BIT(10),    /* a flush after which its endpoint goes */
    UCP_REQUEST_FENCED = UCS_BIT(11),    /* the peer's fence has seen the queue up to here */

    /* A posted receive, on a worker that offloads tags. */
    UCP_REQUEST_OFFLOADED = UCS_BIT(12),
    UCP_REQUEST_UNFIT = UCS_BIT(13),     /* no later one can push it to a device */
    UCP_REQUEST_HOLDS_ALL = UCS_BIT(14), /* in software, and keeps all later ones there */

    /* A hold made it wait outside the queue, so flushes count it until it ends. */
    UCP_REQUEST_DEFERRED = UCS_BIT(15)
};

/* Which callback it takes. */
typedef enum {
    UCP_REQUEST_SEND,
    UCP_REQUEST_TAG_RECV,
    UCP_REQUEST_AM_RECV,
    UCP_REQUEST_STREAM_RECV
} ucp_request_type_t;

typedef struct ucp_send_state {
    ucp_header_t header;
    union {
        const void *user_header;
        void *copy;
        uint64_t guard;
        uint64_t read_number;
        uint64_t deferral_number;
    };
} ucp_send_state_t;

/* What a flush waits for: the peer's counters as they stood when it reached the queue's head. */
typedef struct ucp_flush_state {
    uint64_t writes;
    uint64_t reads;
    uint64_t drains;
    uint64_t deferrals;
    ucp_request_t *parent; /* a worker's flush */
    union {
        size_t children; /* of a parent */
        size_t deferred; /* sends before it that have yet to end */
    };
    ucs_status_t status;
} ucp_flush_state_t;

struct ucp_request {
    ucs_status_t status; /* atomic, since it is read without the lock */
    uint8_t type;
    uint8_t kind; /* ucp_kind_t, while it is with a peer */
    uint16_t flags;
    ucp_worker_t *worker;
    __typeof__(((ucp_request_param_t *)0)->cb) cb;
    void *user_data;
    union {
        ucp_tag_recv_info_t info; /* receives of other kinds use its length */
        ucs_list_link_t in_ep;
    };
    ucp_dt_iter_t iter;

    ucs_list_link_t link; /* in a list of its peer, or of its stream */
    ucp_ep_t *ep;         /* whose forced close ends it; NULL if there is none */
    uint64_t id;          /* while it is with a peer */
    union {
        ucp_peer_t *peer;
        struct ucp_offload_slot *slot; /* while it is offloaded */
    };

    union {
        ucp_tag_posted_t posted;
        ucp_send_state_t send;
        size_t stream_unit; /* it may end at any multiple of this */
        ucp_flush_state_t flush;
    };
};

static UCS_F_ALWAYS_INLINE ucp_request_t *ucp_request_of(void *handle)
{
    return (ucp_request_t *)handle - 1;
}

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_request_status(const ucp_request_t *req)
{
    /* Pairs with the store in ucp_request_complete(). */
    return __atomic_load_n(&req->status, __ATOMIC_ACQUIRE);
}

/* With no param, it is the library's own and frees itself. NULL if there is no memory. */
static UCS_F_ALWAYS_INLINE ucp_request_t *
ucp_request_new(ucp_worker_t *worker, const ucp_request_param_t *param, ucp_request_type_t type)
{
    ucp_request_t *req;

    if (param != NULL && (param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST)) {
        req = ucp_request_of(param->request);
        req->flags = UCP_REQUEST_EXTERNAL;
    } else if (ucs_likely((req = ucs_mpool_get_inline(&worker->requests)) != NULL)) {
        req->flags = param ? 0 : UCP_REQUEST_RELEASED;
    } else {
        return NULL;
    }
    req->status = UCS_INPROGRESS;
    req->type = type;
    req->worker = worker;
    req->cb.send = NULL;
    ucp_dt_iter_init_bytes(&req->iter, NULL, 0);
    return req;
}

/* Callbacks of the older calls lack the last argument, which they ignore. */
static UCS_F_ALWAYS_INLINE void ucp_request_call(ucp_request_t *req, ucp_request_type_t type,
                                                 __typeof__(req->cb) cb, ucs_status_t status,
                                                 void *user_data)
{
    if (type == UCP_REQUEST_TAG_RECV) {
        cb.recv(req + 1, status, &req->info, user_data);
    } else if (type == UCP_REQUEST_SEND) {
        cb.send(req + 1, status, user_data);
    } else {
        cb.recv_am(req + 1, status, req->info.length, user_data);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_request_complete(ucp_request_t *req, ucs_status_t status)
{
    /* Read first, since the user may free or reuse it as soon as the status shows. */
    __typeof__(req->cb) cb = req->cb;
    ucp_request_type_t type = req->type;
    void *user_data = cb.send ? req->user_data : NULL;
    unsigned flags = req->flags;

    status = ucp_dt_iter_finish(&req->iter, status);
    __atomic_store_n(&req->status, status, __ATOMIC_RELEASE);
    if (cb.send != NULL) {
        ucp_request_call(req, type, cb, status, user_data);
    }
    if (flags & UCP_REQUEST_RELEASED) {
        ucs_mpool_put_inline(req);
    }
}

/* How a receive of req->info.length bytes ends, if nothing else went wrong. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_request_received(const ucp_request_t *req)
{
    return ucs_unlikely(req->info.length > req->iter.length) ? UCS_ERR_MESSAGE_TRUNCATED
                                                             : req->iter.status;
}

static UCS_F_ALWAYS_INLINE void *ucp_param_user_data(const ucp_request_param_t *param)
{
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_USER_DATA ? param->user_data : NULL;
}

/* Hands a request that is still in progress to the user. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_request_hand_out(ucp_request_t *req,
                                                                 const ucp_request_param_t *param)
{
    if (param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) {
        req->cb = param->cb;
        req->user_data = ucp_param_user_data(param);
    }
    return req + 1;
}

/* Ends a call that could not start, even if the user wanted a request back. */
ucs_status_ptr_t ucp_request_abandon(ucp_request_t *req, ucs_status_t status);

/* Leaves a request that completed within its call for progress to report. */
void ucp_request_postpone(ucp_request_t *req);

/* What a call returns for its request, complete or not. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_request_result(ucp_request_t *req,
                                                               const ucp_request_param_t *param)
{
    ucs_status_t status = req->status;

    if (status == UCS_INPROGRESS) {
        return ucp_request_hand_out(req, param);
    }
    if (!(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL)) {
        if (!(req->flags & UCP_REQUEST_EXTERNAL)) {
            ucs_mpool_put_inline(req);
        }
        return UCS_STATUS_PTR(status);
    }
    if ((param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) && param->cb.send != NULL) {
        ucp_request_call(req, req->type, param->cb, status, ucp_param_user_data(param));
    }
    return req + 1;
}

ucs_status_ptr_t ucp_request_completed(ucp_worker_t *worker, const ucp_request_param_t *param);

/* What a call returns for a send, put, get, atomic or flush that succeeded with no request. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t ucp_request_needless(ucp_worker_t *worker,
                                                                 const ucp_request_param_t *param)
{
    return ucs_unlikely(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
               ? ucp_request_completed(worker, param)
               : NULL;
}

/* No, also for a hint that a request would refuse. */
static UCS_F_ALWAYS_INLINE int ucp_is_host_buffer(const ucp_worker_t *worker, const void *buffer,
                                                  const ucp_request_param_t *param)
{
    return ucs_likely(ucp_param_is_host(param)) ||
           (ucp_param_memory_type(param) == UCS_MEMORY_TYPE_UNKNOWN &&
            ucp_memory_type_of(worker->context, UCS_MEMORY_TYPE_UNKNOWN, buffer) ==
                UCS_MEMORY_TYPE_HOST);
}

/* Makes a request with an iterator over the user's data, or returns an error pointer. */
static UCS_F_ALWAYS_INLINE ucp_request_t *
ucp_request_over(ucp_worker_t *worker, const ucp_request_param_t *param, ucp_request_type_t type,
                 const void *buffer, size_t count, ucp_dt_direction_t direction)
{
    ucp_request_t *req = ucp_request_new(worker, param, type);

    if (ucs_unlikely(req == NULL)) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    ucs_status_t status =
        ucp_dt_iter_init(&req->iter, buffer, count, ucp_param_datatype(param), direction);
    if (ucs_unlikely(!ucp_param_is_host(param)) && status == UCS_OK) {
        status = ucp_dt_iter_detect(&req->iter, worker->context, ucp_param_memory_type(param),
                                    direction);
    }
    return ucs_likely(status == UCS_OK) ? req : ucp_request_abandon(req, status);
}

/* The same for a message, whose direction follows from the type. */
static UCS_F_ALWAYS_INLINE ucp_request_t *ucp_request_for(ucp_worker_t *worker,
                                                          const ucp_request_param_t *param,
                                                          ucp_request_type_t type,
                                                          const void *buffer, size_t count)
{
    return ucp_request_over(worker, param, type, buffer, count,
                            type == UCP_REQUEST_SEND ? UCP_DT_PACK : UCP_DT_UNPACK);
}

ucs_status_t ucp_request_pool_init(ucp_worker_t *worker);

#endif
