/* UCT's limits, handles and callbacks. */
#ifndef UCT_DEF_H_
#define UCT_DEF_H_

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <ucs/config/types.h>
#include <ucs/type/status.h>

/* Sizes of names, counting the terminator. */
#define UCT_COMPONENT_NAME_MAX 16
#define UCT_MD_NAME_MAX        16
#define UCT_TL_NAME_MAX        10
#define UCT_DEVICE_NAME_MAX    32
#define UCT_MD_GLOBAL_ID_MAX   256

/* The transport's share of objects that the user allocates. */
#define UCT_PENDING_REQ_PRIV_LEN 40
#define UCT_TAG_PRIV_LEN         32

/* Active message ids are below UCT_AM_ID_MAX. */
#define UCT_AM_ID_BITS 5
#define UCT_AM_ID_MAX  UCS_BIT(UCT_AM_ID_BITS)

#define UCT_MEM_HANDLE_NULL   NULL
#define UCT_INVALID_RKEY      UINTPTR_MAX
#define UCT_DMABUF_FD_INVALID (-1)

#define UCT_INLINE_API static UCS_F_ALWAYS_INLINE

/*
 * Handles
 */

/* A family of transports, such as TCP or InfiniBand. */
typedef struct uct_component *uct_component_h;

/* A memory domain: the scope of a registration, usually one device. */
typedef struct uct_md uct_md_t;
typedef struct uct_md *uct_md_h;
typedef struct uct_md_ops uct_md_ops_t;
typedef struct uct_md_config uct_md_config_t;
typedef struct uct_md_attr uct_md_attr_t;

/* A registered region, and an unpacked key to a peer's. */
typedef void *uct_mem_h;
typedef uintptr_t uct_rkey_t;
typedef void *uct_rkey_ctx_h;

/* Interfaces and callbacks that are progressed together. */
typedef struct uct_worker *uct_worker_h;
typedef int uct_worker_cb_id_t;

/* One transport on one device, for one worker. */
typedef struct uct_iface *uct_iface_h;
typedef struct uct_iface_config uct_iface_config_t;
typedef struct uct_iface_params uct_iface_params_t;
typedef struct uct_iface_attr uct_iface_attr_t;

/* A way to send from an interface to one peer. */
typedef struct uct_ep *uct_ep_h;
typedef struct uct_ep_params uct_ep_params_t;
typedef struct uct_ep_connect_params uct_ep_connect_params_t;
typedef struct uct_ep_attr uct_ep_attr_t;

/* Opaque bytes, whose lengths are in uct_iface_attr_t. */
typedef struct uct_device_addr uct_device_addr_t;
typedef struct uct_iface_addr uct_iface_addr_t;
typedef struct uct_ep_addr uct_ep_addr_t;

/* A connection manager, which connects by socket address, and its listeners. */
typedef struct uct_cm uct_cm_t;
typedef uct_cm_t *uct_cm_h;
typedef struct uct_cm_config uct_cm_config_t;
typedef struct uct_cm_attr uct_cm_attr_t;
typedef struct uct_listener *uct_listener_h;
typedef struct uct_listener_params uct_listener_params_t;
typedef struct uct_listener_attr uct_listener_attr_t;
typedef void *uct_conn_request_h;

typedef struct uct_completion uct_completion_t;
typedef struct uct_pending_req uct_pending_req_t;
typedef struct uct_tag_context uct_tag_context_t;
typedef uint64_t uct_tag_t;

/* For communication from GPU kernels, which Tern does not offer. */
typedef struct uct_device_ep *uct_device_ep_h;
typedef union uct_device_mem_elem uct_device_mem_elem_t;
typedef struct uct_device_local_mem_elem uct_device_local_mem_elem_t;
typedef struct uct_device_remote_tl_elem uct_device_remote_tl_elem_t;
typedef struct uct_device_remote_mem_elem uct_device_remote_mem_elem_t;

/*
 * Sending
 */

/* `count` adjacent blocks of `length` bytes; `stride` is unused. Usually count is 1. */
typedef struct uct_iov {
    void *buffer;
    size_t length;
    uct_mem_h memh; /* needed if the domain has UCT_MD_FLAG_NEED_MEMH */
    size_t stride;
    unsigned count;
} uct_iov_t;

/* Writes a payload of at most max_bcopy bytes, and returns its length. */
typedef size_t (*uct_pack_callback_t)(void *dest, void *arg);

/* Takes fetched data, which lasts only for the call. */
typedef void (*uct_unpack_callback_t)(void *arg, const void *data, size_t length);

/* The count has reached 0. The outcome is in self->status. */
typedef void (*uct_completion_callback_t)(uct_completion_t *self);

/* Retries a queued send. UCS_OK takes it off the queue, UCS_INPROGRESS asks for another turn,
 * and UCS_ERR_NO_RESOURCE waits for room. */
typedef ucs_status_t (*uct_pending_callback_t)(uct_pending_req_t *self);

/* Takes back a queued send that will not be retried. */
typedef void (*uct_pending_purge_callback_t)(uct_pending_req_t *self, void *arg);

/* An endpoint has failed, and is good only for purging and destroying. UCS_OK says that the user
 * has dealt with it. */
typedef ucs_status_t (*uct_error_handler_t)(void *arg, uct_ep_h ep, ucs_status_t status);

/* An armed interface has work. It may be called on any thread. */
typedef void (*uct_async_event_cb_t)(void *arg, unsigned flags);

/*
 * Receiving
 */

enum uct_cb_param_flags {
    UCT_CB_PARAM_FLAG_DESC = UCS_BIT(0),  /* the data may be kept */
    UCT_CB_PARAM_FLAG_FIRST = UCS_BIT(1), /* the first fragment of a tag message */
    UCT_CB_PARAM_FLAG_MORE = UCS_BIT(2)   /* not its last */
};

/* Handles an active message. Return UCS_OK to be done with `data`. Given the DESC flag,
 * UCS_INPROGRESS keeps it, and rx_headroom bytes before it, until uct_iface_release_desc. */
typedef ucs_status_t (*uct_am_callback_t)(void *arg, void *data, size_t length, unsigned flags);

enum uct_am_trace_type {
    UCT_AM_TRACE_TYPE_SEND,
    UCT_AM_TRACE_TYPE_RECV,
    UCT_AM_TRACE_TYPE_SEND_DROP,
    UCT_AM_TRACE_TYPE_RECV_DROP,
    UCT_AM_TRACE_TYPE_LAST
};

typedef enum uct_am_trace_type uct_am_trace_type_t;

/* Describes a message for the log, in at most `max` bytes of `buffer`. */
typedef void (*uct_am_tracer_t)(void *arg, uct_am_trace_type_t type, uint8_t id, const void *data,
                                size_t length, char *buffer, size_t max);

/* A fragment of an eager tag message matched no posted receive. Returns as uct_am_callback_t
 * does. What it stores in `*context` comes back with the message's later fragments. */
typedef ucs_status_t (*uct_tag_unexp_eager_cb_t)(void *arg, void *data, size_t length,
                                                 unsigned flags, uct_tag_t stag, uint64_t imm,
                                                 void **context);

/* A rendezvous offer matched no posted receive. The payload can be fetched with the address and
 * the packed key. */
typedef ucs_status_t (*uct_tag_unexp_rndv_cb_t)(void *arg, unsigned flags, uint64_t stag,
                                                const void *header, unsigned header_length,
                                                uint64_t remote_addr, size_t length,
                                                const void *rkey_buf);

/*
 * Connecting by socket address
 *
 * These callbacks may run on the service thread. Their arguments last only for the call.
 */

enum uct_cm_remote_data_field {
    UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR = UCS_BIT(0),
    UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR_LENGTH = UCS_BIT(1),
    UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA = UCS_BIT(2),
    UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA_LENGTH = UCS_BIT(3)
};

/* What the other side sent while connecting. */
typedef struct uct_cm_remote_data {
    uint64_t field_mask;
    const uct_device_addr_t *dev_addr;
    size_t dev_addr_length;
    const void *conn_priv_data;
    size_t conn_priv_data_length;
} uct_cm_remote_data_t;

enum uct_cm_ep_resolve_args_field {
    UCT_CM_EP_RESOLVE_ARGS_FIELD_DEV_NAME = UCS_BIT(0),
    UCT_CM_EP_RESOLVE_ARGS_FIELD_STATUS = UCS_BIT(1)
};

typedef struct uct_cm_ep_resolve_args {
    uint64_t field_mask;
    char dev_name[UCT_DEVICE_NAME_MAX];
    ucs_status_t status;
} uct_cm_ep_resolve_args_t;

/* Client: the local device is known, so uct_ep_connect may be called. An error ends the attempt. */
typedef ucs_status_t (*uct_cm_ep_resolve_callback_t)(void *user_data,
                                                     const uct_cm_ep_resolve_args_t *resolve_args);

enum uct_cm_ep_priv_data_pack_args_field {
    UCT_CM_EP_PRIV_DATA_PACK_ARGS_FIELD_DEVICE_NAME = UCS_BIT(0)
};

typedef struct uct_cm_ep_priv_data_pack_args {
    uint64_t field_mask;
    char dev_name[UCT_DEVICE_NAME_MAX];
} uct_cm_ep_priv_data_pack_args_t;

/* Writes at most max_conn_priv bytes for the other side. Returns their length, or an error. */
typedef ssize_t (*uct_cm_ep_priv_data_pack_callback_t)(
    void *arg, const uct_cm_ep_priv_data_pack_args_t *pack_args, void *priv_data);

enum uct_cm_listener_conn_request_args_field {
    UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_DEV_NAME = UCS_BIT(0),
    UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CONN_REQUEST = UCS_BIT(1),
    UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_REMOTE_DATA = UCS_BIT(2),
    UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CLIENT_ADDR = UCS_BIT(3)
};

typedef struct uct_cm_listener_conn_request_args {
    uint64_t field_mask;
    char dev_name[UCT_DEVICE_NAME_MAX];
    uct_conn_request_h conn_request;
    const uct_cm_remote_data_t *remote_data;
    ucs_sock_addr_t client_address;
} uct_cm_listener_conn_request_args_t;

/* Server: a client is asking. Answer with uct_ep_create or uct_listener_reject. */
typedef void (*uct_cm_listener_conn_request_callback_t)(
    uct_listener_h listener, void *arg, const uct_cm_listener_conn_request_args_t *conn_req_args);

enum uct_cm_ep_client_connect_args_field {
    UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_REMOTE_DATA = UCS_BIT(0),
    UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_STATUS = UCS_BIT(1)
};

typedef struct uct_cm_ep_client_connect_args {
    uint64_t field_mask;
    const uct_cm_remote_data_t *remote_data;
    ucs_status_t status;
} uct_cm_ep_client_connect_args_t;

/* Client: the server has answered, or the attempt has failed. */
typedef void (*uct_cm_ep_client_connect_callback_t)(
    uct_ep_h ep, void *arg, const uct_cm_ep_client_connect_args_t *connect_args);

enum uct_cm_ep_server_conn_notify_args_field {
    UCT_CM_EP_SERVER_CONN_NOTIFY_ARGS_FIELD_STATUS = UCS_BIT(0)
};

typedef struct uct_cm_ep_server_conn_notify_args {
    uint64_t field_mask;
    ucs_status_t status;
} uct_cm_ep_server_conn_notify_args_t;

/* Server: the client has called uct_cm_client_ep_conn_notify, or has failed. */
typedef void (*uct_cm_ep_server_conn_notify_callback_t)(
    uct_ep_h ep, void *arg, const uct_cm_ep_server_conn_notify_args_t *connect_args);

/* The other side has disconnected. Call uct_ep_disconnect, if you have not yet. */
typedef void (*uct_ep_disconnect_cb_t)(uct_ep_h ep, void *arg);

/* The older request callback, for an interface that listens. Answer with uct_iface_accept or
 * uct_iface_reject. */
typedef void (*uct_sockaddr_conn_request_callback_t)(uct_iface_h iface, void *arg,
                                                     uct_conn_request_h conn_request,
                                                     const void *conn_priv_data, size_t length);

#endif
