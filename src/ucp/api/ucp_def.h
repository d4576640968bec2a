/* UCP's handles and callbacks, and the types that ucp.h and ucp_compat.h share. */
#ifndef UCP_DEF_H_
#define UCP_DEF_H_

#include <stddef.h>
#include <stdint.h>
#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>

/* The size of an object's name, counting its terminator. */
#define UCP_ENTITY_NAME_MAX 32

#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID        NULL

/*
 * Handles
 */

/* Settings for a context that is yet to be made. */
typedef struct ucp_config ucp_config_t;

/* An instance of the library: its devices, settings and mapped memory. */
typedef struct ucp_context *ucp_context_h;

/* Queues that are progressed together. Tag matching and endpoints belong to one worker. */
typedef struct ucp_worker *ucp_worker_h;

/* Bytes that let a peer reach a worker. Copy them to it by any means. */
typedef struct ucp_address ucp_address_t;

/* A connection from one worker to another. */
typedef struct ucp_ep *ucp_ep_h;

/* A socket address that accepts clients, and a client that awaits its answer. */
typedef struct ucp_listener *ucp_listener_h;
typedef struct ucp_conn_request *ucp_conn_request_h;

/* A mapped region, and a peer's permission to access one. */
typedef struct ucp_mem *ucp_mem_h;
typedef struct ucp_rkey *ucp_rkey_h;

/* A message that a probe has found. */
typedef struct ucp_recv_desc *ucp_tag_message_h;

/* For communication from GPU kernels, which Tern does not offer. */
typedef struct ucp_device_local_mem_list *ucp_device_local_mem_list_h;
typedef struct ucp_device_remote_mem_list *ucp_device_remote_mem_list_h;

typedef uint64_t ucp_tag_t;
typedef struct ucp_tag_recv_info ucp_tag_recv_info_t;
typedef struct ucp_am_recv_param ucp_am_recv_param_t;

/* A buffer's layout: a class from enum ucp_dt_type in the low bits, and its argument above. */
typedef uint64_t ucp_datatype_t;

/*
 * Callbacks
 */

/* Set up and tear down the user's area of a pooled request: once in its life, not at each use. */
typedef void (*ucp_request_init_callback_t)(void *request);
typedef void (*ucp_request_cleanup_callback_t)(void *request);

/* An operation has ended, and its buffer is the caller's again. */
typedef void (*ucp_send_callback_t)(void *request, ucs_status_t status);
typedef void (*ucp_send_nbx_callback_t)(void *request, ucs_status_t status, void *user_data);

/* A tag receive has ended. On truncation, the info still has the sender's tag and full length. */
typedef void (*ucp_tag_recv_callback_t)(void *request, ucs_status_t status,
                                        ucp_tag_recv_info_t *info);
typedef void (*ucp_tag_recv_nbx_callback_t)(void *request, ucs_status_t status,
                                            const ucp_tag_recv_info_t *tag_info, void *user_data);

/* A receive has ended with `length` bytes in its buffer. */
typedef void (*ucp_stream_recv_callback_t)(void *request, ucs_status_t status, size_t length);
typedef void (*ucp_stream_recv_nbx_callback_t)(void *request, ucs_status_t status, size_t length,
                                               void *user_data);
typedef void (*ucp_am_recv_data_nbx_callback_t)(void *request, ucs_status_t status, size_t length,
                                                void *user_data);

/* Handles an active message; `header` lasts for the call. Return UCS_OK to be done with `data`.
 * If param->recv_attr has the DATA or RNDV flag, UCS_INPROGRESS keeps it for a later
 * ucp_am_recv_data_nbx or ucp_am_data_release. Rendezvous data that is neither received nor kept
 * is dropped, and the handler's status goes to the sender. */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void *arg, const void *header, size_t header_length,
                                               void *data, size_t length,
                                               const ucp_am_recv_param_t *param);

/* The older handler. With UCP_CB_PARAM_FLAG_DATA in `flags`, returning UCS_INPROGRESS keeps
 * `data` until ucp_am_data_release. `reply_ep` is NULL unless the sender asked for one. */
typedef ucs_status_t (*ucp_am_callback_t)(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                          unsigned flags);

/* An endpoint has failed for good. The user must still close it. */
typedef void (*ucp_err_handler_cb_t)(void *arg, ucp_ep_h ep, ucs_status_t status);

typedef struct ucp_err_handler {
    ucp_err_handler_cb_t cb;
    void *arg;
} ucp_err_handler_t;

/* A client wants to connect. Answer, now or later, with ucp_ep_create or ucp_listener_reject. */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void *arg);

typedef struct ucp_listener_conn_handler {
    ucp_listener_conn_callback_t cb;
    void *arg;
} ucp_listener_conn_handler_t;

/* A client was accepted without asking. The user owns `ep`. */
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void *arg);

/*
 * Endpoints
 */

/* What the user needs when a peer is lost. */
typedef enum {
    UCP_ERR_HANDLING_MODE_NONE,    /* no promise */
    UCP_ERR_HANDLING_MODE_PEER,    /* every request ends, and the handler runs */
    UCP_ERR_HANDLING_MODE_FAILOVER /* as PEER, once no other path is left */
} ucp_err_handling_mode_t;

/* The peer is given by exactly one of address, sockaddr and conn_request. */
typedef struct ucp_ep_params {
    uint64_t field_mask; /* enum ucp_ep_params_field */
    const ucp_address_t *address;
    ucp_err_handling_mode_t err_mode;
    ucp_err_handler_t err_handler;
    void *user_data;          /* for stream polls and ucp_ep_query; replaces err_handler.arg */
    unsigned flags;           /* enum ucp_ep_params_flags_field */
    ucs_sock_addr_t sockaddr; /* a listener; needs the CLIENT_SERVER flag */
    ucp_conn_request_h conn_request; /* used up by the call */
    const char *name;
    ucs_sock_addr_t local_sockaddr; /* the source address, when sockaddr is set */
} ucp_ep_params_t;

/* The library owns both strings. */
typedef struct {
    const char *transport_name;
    const char *device_name;
} ucp_transport_entry_t;

typedef struct {
    ucp_transport_entry_t *entries; /* the caller's array */
    unsigned num_entries;           /* in: its capacity; out: how many were filled */
    size_t entry_size;              /* sizeof(ucp_transport_entry_t), as the caller knows it */
} ucp_transports_t;

/*
 * Memory and wake-up
 */

enum ucp_mem_attr_field {
    UCP_MEM_ATTR_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ATTR_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(2)
};

typedef struct ucp_mem_attr {
    uint64_t field_mask;
    void *address;
    size_t length;
    ucs_memory_type_t mem_type;
} ucp_mem_attr_t;

/* What wakes a sleeping worker. */
typedef enum ucp_wakeup_event_types {
    UCP_WAKEUP_RMA = UCS_BIT(0),
    UCP_WAKEUP_AMO = UCS_BIT(1),
    UCP_WAKEUP_TAG_SEND = UCS_BIT(2),
    UCP_WAKEUP_TAG_RECV = UCS_BIT(3),
    UCP_WAKEUP_TX = UCS_BIT(10),  /* any outgoing operation ends */
    UCP_WAKEUP_RX = UCS_BIT(11),  /* anything arrives */
    UCP_WAKEUP_EDGE = UCS_BIT(16) /* only what is new since arming */
} ucp_wakeup_event_t;

#endif
