/*
 * UCP: tag messages, active messages, streams and remote memory access, over whichever transports
 * suit each peer.
 *
 * A struct with a field_mask is read, or filled, only where the mask has a bit, so programs built
 * against a shorter version of it keep working. The bits are in the enum just before it.
 *
 * Operations advance, and callbacks run, only inside calls on their worker, chiefly
 * ucp_worker_progress. A callback may start operations, but must not call progress.
 */
#ifndef UCP_H_
#define UCP_H_

#include <stdio.h>
#include <sys/types.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/thread_mode.h>

BEGIN_C_DECLS

/*
 * Library and settings
 */

/* The version of the UCX API that the loaded library provides. */
void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number);
const char *ucp_get_version_string(void);

enum ucp_lib_attr_field {
    UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = UCS_BIT(0)
};

typedef struct ucp_lib_attr {
    uint64_t field_mask;
    ucs_thread_mode_t max_thread_level;
} ucp_lib_attr_t;

/* Needs no context. */
ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr);

/* Reads the UCX_* settings. Given a prefix P, the variable P_UCX_X wins over UCX_X. `filename`
 * adds a file of settings, if it exists. Either may be NULL. */
ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p);

/* Overrides one setting, named without its UCX_ prefix. */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);

/* Lists the settings, in a form that can be read back. */
void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags);

/* Contexts made from `config` do not need it any more. */
void ucp_config_release(ucp_config_t *config);

/*
 * Contexts
 */

/* The families of calls that a context will use. */
enum ucp_feature {
    UCP_FEATURE_TAG = UCS_BIT(0),
    UCP_FEATURE_RMA = UCS_BIT(1),
    UCP_FEATURE_AMO32 = UCS_BIT(2),
    UCP_FEATURE_AMO64 = UCS_BIT(3),
    UCP_FEATURE_WAKEUP = UCS_BIT(4),
    UCP_FEATURE_STREAM = UCS_BIT(5),
    UCP_FEATURE_AM = UCS_BIT(6),
    UCP_FEATURE_EXPORTED_MEMH = UCS_BIT(7), /* memory handles shared between processes */
    UCP_FEATURE_DEVICE = UCS_BIT(8)         /* communication from GPU kernels */
};

enum ucp_params_field {
    UCP_PARAM_FIELD_FEATURES = UCS_BIT(0),
    UCP_PARAM_FIELD_REQUEST_SIZE = UCS_BIT(1),
    UCP_PARAM_FIELD_REQUEST_INIT = UCS_BIT(2),
    UCP_PARAM_FIELD_REQUEST_CLEANUP = UCS_BIT(3),
    UCP_PARAM_FIELD_TAG_SENDER_MASK = UCS_BIT(4),
    UCP_PARAM_FIELD_MT_WORKERS_SHARED = UCS_BIT(5),
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = UCS_BIT(6),
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = UCS_BIT(7),
    UCP_PARAM_FIELD_NAME = UCS_BIT(8),
    UCP_PARAM_FIELD_NODE_LOCAL_ID = UCS_BIT(9)
};

typedef struct ucp_params {
    uint64_t field_mask;
    uint64_t features;   /* enum ucp_feature; required */
    size_t request_size; /* bytes for the user at each request pointer */
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    uint64_t tag_sender_mask; /* the bits of a tag that identify its sender */
    int mt_workers_shared;    /* nonzero if workers on several threads share the context */
    size_t estimated_num_eps; /* a hint */
    size_t estimated_num_ppn; /* a hint: processes on each host */
    const char *name;
    size_t node_local_id; /* a hint: this one's index among them */
} ucp_params_t;

/* What ucp_init calls, with the version that the program was built for. */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p);

/* Opens the devices and makes a context. A NULL `config` means the settings of the environment. */
static inline ucs_status_t ucp_init(const ucp_params_t *params, const ucp_config_t *config,
                                    ucp_context_h *context_p)
{
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

/* Destroys a context, once its workers are destroyed and its memory is unmapped. */
void ucp_cleanup(ucp_context_h context);

enum ucp_context_attr_field {
    UCP_ATTR_FIELD_REQUEST_SIZE = UCS_BIT(0),
    UCP_ATTR_FIELD_THREAD_MODE = UCS_BIT(1),
    UCP_ATTR_FIELD_MEMORY_TYPES = UCS_BIT(2),
    UCP_ATTR_FIELD_NAME = UCS_BIT(3),
    UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = UCS_BIT(4)
};

typedef struct ucp_context_attr {
    uint64_t field_mask;
    size_t request_size; /* the bytes that must precede a request in the caller's memory */
    ucs_thread_mode_t thread_mode;
    uint64_t memory_types; /* a bit for each usable ucs_memory_type_t */
    char name[UCP_ENTITY_NAME_MAX];
    size_t device_counter_size;
} ucp_context_attr_t;

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr);

/* Lists memory domains and transports. Open MPI parses the resource lines. */
void ucp_context_print_info(ucp_context_h context, FILE *stream);

/*
 * Workers
 */

typedef enum {
    UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = UCS_BIT(0) /* always so */
} ucp_worker_flags_t;

enum ucp_worker_params_field {
    UCP_WORKER_PARAM_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_PARAM_FIELD_CPU_MASK = UCS_BIT(1),
    UCP_WORKER_PARAM_FIELD_EVENTS = UCS_BIT(2),
    UCP_WORKER_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_WORKER_PARAM_FIELD_EVENT_FD = UCS_BIT(4),
    UCP_WORKER_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_WORKER_PARAM_FIELD_NAME = UCS_BIT(6),
    UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(7),
    UCP_WORKER_PARAM_FIELD_CLIENT_ID = UCS_BIT(8)
};

typedef struct ucp_worker_params {
    uint64_t field_mask;
    ucs_thread_mode_t thread_mode; /* SINGLE by default */
    ucs_cpu_set_t cpu_mask;        /* where the worker will run; a hint for placing its memory */
    unsigned events;               /* ucp_wakeup_event_t; only EDGE changes anything */
    void *user_data;               /* the epoll data that goes with event_fd */
    int event_fd;   /* the caller's epoll set, to use instead of ucp_worker_get_efd */
    uint64_t flags; /* ucp_worker_flags_t */
    const char *name;
    size_t am_alignment; /* of the data given to active message handlers; a power of two */
    uint64_t client_id;  /* sent to listeners by endpoints with the SEND_CLIENT_ID flag */
} ucp_worker_params_t;

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p);

/* Also destroys the endpoints and listeners that are left, without flushing. */
void ucp_worker_destroy(ucp_worker_h worker);

/* Does the work that is ready, without blocking. Returns nonzero if there was any. */
unsigned ucp_worker_progress(ucp_worker_h worker);

typedef enum {
    /* leave out what works only within a host */
    UCP_WORKER_ADDRESS_FLAG_NET_ONLY = UCS_BIT(0)
} ucp_worker_address_flags_t;

enum ucp_worker_attr_field {
    UCP_WORKER_ATTR_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_ATTR_FIELD_ADDRESS = UCS_BIT(1),
    UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = UCS_BIT(2),
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = UCS_BIT(3),
    UCP_WORKER_ATTR_FIELD_NAME = UCS_BIT(4),
    UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = UCS_BIT(5)
};

typedef struct ucp_worker_attr {
    uint64_t field_mask;
    ucs_thread_mode_t thread_mode;
    uint32_t address_flags; /* in: ucp_worker_address_flags_t */
    ucp_address_t *address; /* free it with ucp_worker_release_address */
    size_t address_length;
    size_t max_am_header; /* the longest header for ucp_am_send_nbx */
    char name[UCP_ENTITY_NAME_MAX];
    size_t max_debug_string; /* the room that ucp_request_query may need */
} ucp_worker_attr_t;

ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr);
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address);
void ucp_worker_print_info(ucp_worker_h worker, FILE *stream);

enum ucp_worker_address_attr_field {
    UCP_WORKER_ADDRESS_ATTR_FIELD_UID = UCS_BIT(0)
};

typedef struct ucp_worker_address_attr {
    uint64_t field_mask;
    uint64_t worker_uid;
} ucp_worker_address_attr_t;

/* Tells which worker an address, local or remote, belongs to. */
ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr);

/*
 * Wake-up
 *
 * Needs UCP_FEATURE_WAKEUP. To sleep: progress until that returns 0, arm, and poll the descriptor
 * only if arming returned UCS_OK.
 */

/* A descriptor that becomes readable when an armed worker has work. Do not read or close it. */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd);

/* Asks for a wake-up at the next event. UCS_ERR_BUSY means that one is here already: progress,
 * and arm again. */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/* Arms and sleeps. It may return with nothing to do. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/* Pauses while waiting for a peer to write `address`. It may return early, so call it in a loop. */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address);

/* Ends the current or next sleep. Any thread may call it, in any thread mode. */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

/*
 * Datatypes
 */

enum ucp_dt_type {
    UCP_DATATYPE_CONTIG = 0,
    UCP_DATATYPE_STRIDED = 1, /* reserved */
    UCP_DATATYPE_IOV = 2,
    UCP_DATATYPE_SGL = 4, /* refused */
    UCP_DATATYPE_GENERIC = 7,
    UCP_DATATYPE_SHIFT = 3, /* the width of the class */
    UCP_DATATYPE_CLASS_MASK = UCS_MASK(UCP_DATATYPE_SHIFT)
};

/* `count` elements of `size` bytes each, back to back. */
#define ucp_dt_make_contig(size)                                                                   \
    (UCP_DATATYPE_CONTIG | ((ucp_datatype_t)(size) << UCP_DATATYPE_SHIFT))

/* An array of `count` ucp_dt_iov_t, which must last until the operation ends. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)

/* A ucp_dt_local_sgl_t or ucp_dt_remote_sgl_t, whose arrays have `count` entries. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

typedef struct ucp_dt_iov {
    void *buffer;
    size_t length;
} ucp_dt_iov_t;

enum ucp_dt_local_sgl_field {
    UCP_DT_LOCAL_SGL_FIELD_BUFFERS = UCS_BIT(0),
    UCP_DT_LOCAL_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_LOCAL_SGL_FIELD_MEMHS = UCS_BIT(2),
    UCP_DT_LOCAL_SGL_FIELD_COUNTS = UCS_BIT(3),
    UCP_DT_LOCAL_SGL_FIELD_STRIDES = UCS_BIT(4)
};

/* The local pieces of a scattered remote access. */
typedef struct {
    uint64_t field_mask;
    void *const *buffers;
    const size_t *lengths;
    ucp_mem_h const *memhs;
    const size_t *counts;
    const size_t *strides;
} ucp_dt_local_sgl_t;

enum ucp_dt_remote_sgl_field {
    UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = UCS_BIT(0),
    UCP_DT_REMOTE_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_REMOTE_SGL_FIELD_RKEYS = UCS_BIT(2)
};

/* Their remote counterparts, equal in number and in length. */
typedef struct {
    uint64_t field_mask;
    const uint64_t *remote_addrs;
    const size_t *lengths;
    ucp_rkey_h const *rkeys;
} ucp_dt_remote_sgl_t;

/* The user's own serialiser. Each start returns a state for the other calls, and is paired with
 * one finish. Offsets count packed bytes. */
typedef struct ucp_generic_dt_ops {
    void *(*start_pack)(void *context, const void *buffer, size_t count);
    void *(*start_unpack)(void *context, void *buffer, size_t count);
    size_t (*packed_size)(void *state);
    /* Returns the bytes written, at most max_length. */
    size_t (*pack)(void *state, size_t offset, void *dest, size_t max_length);
    /* An error becomes the status of the receive. */
    ucs_status_t (*unpack)(void *state, size_t offset, const void *src, size_t length);
    void (*finish)(void *state);
} ucp_generic_dt_ops_t;

/* Copies `ops`. `context` goes to each start call. */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p);

/* No operation may still be using the datatype. */
void ucp_dt_destroy(ucp_datatype_t datatype);

enum ucp_datatype_attr_field {
    UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = UCS_BIT(0),
    UCP_DATATYPE_ATTR_FIELD_BUFFER = UCS_BIT(1),
    UCP_DATATYPE_ATTR_FIELD_COUNT = UCS_BIT(2)
};

typedef struct ucp_datatype_attr {
    uint64_t field_mask;
    size_t packed_size; /* out: bytes */
    const void *buffer; /* in: required for IOV and generic datatypes */
    size_t count;       /* in: 1 by default */
} ucp_datatype_attr_t;

/* Measures `count` elements. A generic datatype is asked afresh each time, since its size may
 * depend on the contents. */
ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr);

/*
 * Requests
 *
 * A call that returns ucs_status_ptr_t gives NULL if it is already done, an error pointer if it
 * failed, or else a request. Only a request gets a callback. It ends exactly once, and until then
 * its buffers belong to the library. Give it to ucp_request_free, unless its memory is your own.
 */

/* FIELD bits select the fields of ucp_request_param_t. FLAG bits change the operation. */
typedef enum {
    UCP_OP_ATTR_FIELD_REQUEST = UCS_BIT(0),
    UCP_OP_ATTR_FIELD_CALLBACK = UCS_BIT(1),
    UCP_OP_ATTR_FIELD_USER_DATA = UCS_BIT(2),
    UCP_OP_ATTR_FIELD_DATATYPE = UCS_BIT(3),
    UCP_OP_ATTR_FIELD_FLAGS = UCS_BIT(4),
    UCP_OP_ATTR_FIELD_REPLY_BUFFER = UCS_BIT(5),
    UCP_OP_ATTR_FIELD_MEMORY_TYPE = UCS_BIT(6),
    UCP_OP_ATTR_FIELD_RECV_INFO = UCS_BIT(7),
    UCP_OP_ATTR_FIELD_MEMH = UCS_BIT(8),
    UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = UCS_BIT(9),
    UCP_OP_ATTR_FIELD_REMOTE = UCS_BIT(10),
    UCP_OP_ATTR_FIELD_REMOTE_COUNT = UCS_BIT(11),
    /* Never return NULL. The callback may then run inside the call. */
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL = UCS_BIT(16),
    UCP_OP_ATTR_FLAG_FAST_CMPL = UCS_BIT(17), /* a hint: free the buffer soon */
    /* Finish inside the call, or fail with UCS_ERR_NO_RESOURCE. A flush, a close, and the receive
     * of a probed or an active message may still return a request. */
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = UCS_BIT(18),
    UCP_OP_ATTR_FLAG_MULTI_SEND = UCS_BIT(19) /* a hint: more operations follow */
} ucp_op_attr_t;

typedef struct {
    uint32_t op_attr_mask; /* ucp_op_attr_t */
    uint32_t flags;        /* each call names its own */
    void *request; /* the caller's memory, just past ucp_context_attr_t.request_size bytes */
    union {
        ucp_send_nbx_callback_t send; /* for all but receives */
        ucp_tag_recv_nbx_callback_t recv;
        ucp_stream_recv_nbx_callback_t recv_stream;
        ucp_am_recv_data_nbx_callback_t recv_am;
    } cb;
    ucp_datatype_t datatype;       /* bytes by default */
    void *user_data;               /* for the callback */
    void *reply_buffer;            /* an atomic's result */
    ucs_memory_type_t memory_type; /* of the buffer; detected by default */
    union {
        size_t *length;
        ucp_tag_recv_info_t *tag_info;
    } recv_info;                    /* filled if a receive is done at once */
    ucp_mem_h memh;                 /* a mapping that covers the buffer */
    ucp_datatype_t remote_datatype; /* with the next two, the far side of an SGL access */
    const void *remote;
    size_t remote_count;
} ucp_request_param_t;

/* UCS_INPROGRESS, or how the request ended. It makes no progress. */
ucs_status_t ucp_request_check_status(void *request);

/* Ends a tag receive that has not matched, or a stream receive, with UCS_ERR_CANCELED, running its
 * callback before this returns. Stream bytes that it has stay in its buffer. Other requests run
 * their course. Either way the request must still be freed. */
void ucp_request_cancel(ucp_worker_h worker, void *request);

/* Gives a request back. If it is in flight, the operation goes on, but without its callback. */
void ucp_request_free(void *request);

typedef enum {
    UCP_REQUEST_ATTR_FIELD_INFO_STRING = UCS_BIT(0),
    UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = UCS_BIT(1),
    UCP_REQUEST_ATTR_FIELD_STATUS = UCS_BIT(2),
    UCP_REQUEST_ATTR_FIELD_MEM_TYPE = UCS_BIT(3)
} ucp_req_attr_field;

typedef struct {
    uint64_t field_mask;
    char *debug_string; /* the caller's buffer, for a description */
    size_t debug_string_size;
    ucs_status_t status;
    ucs_memory_type_t mem_type;
} ucp_request_attr_t;

ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr);

/*
 * Endpoints
 */

/* The bits for ucp_ep_params_t, which is in ucp_def.h. */
enum ucp_ep_params_field {
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = UCS_BIT(0),
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = UCS_BIT(1),
    UCP_EP_PARAM_FIELD_ERR_HANDLER = UCS_BIT(2),
    UCP_EP_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_EP_PARAM_FIELD_SOCK_ADDR = UCS_BIT(4),
    UCP_EP_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_EP_PARAM_FIELD_CONN_REQUEST = UCS_BIT(6),
    UCP_EP_PARAM_FIELD_NAME = UCS_BIT(7),
    UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = UCS_BIT(8)
};

enum ucp_ep_params_flags_field {
    UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = UCS_BIT(0), /* connect to a listener */
    UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = UCS_BIT(1),   /* two endpoints of one worker pair up */
    UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = UCS_BIT(2) /* see ucp_worker_params_t */
};

/* Starts to connect, without waiting. The endpoint takes operations at once and keeps their
 * order. A later failure goes to its error handler. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p);

typedef enum {
    /* cancel outstanding operations instead of flushing */
    UCP_EP_CLOSE_FLAG_FORCE = UCS_BIT(0)
} ucp_ep_close_flags_t;

/* Flushes and destroys an endpoint, which is unusable from this call on. param->flags is of
 * ucp_ep_close_flags_t. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

enum ucp_ep_attr_field {
    UCP_EP_ATTR_FIELD_NAME = UCS_BIT(0),
    UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = UCS_BIT(1),
    UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = UCS_BIT(2),
    UCP_EP_ATTR_FIELD_TRANSPORTS = UCS_BIT(3),
    UCP_EP_ATTR_FIELD_USER_DATA = UCS_BIT(4)
};

typedef struct ucp_ep_attr {
    uint64_t field_mask;
    char name[UCP_ENTITY_NAME_MAX];
    /* both only for a connection through a listener */
    struct sockaddr_storage local_sockaddr;
    struct sockaddr_storage remote_sockaddr;
    ucp_transports_t transports;
    void *user_data;
} ucp_ep_attr_t;

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr);
void ucp_ep_print_info(ucp_ep_h ep, FILE *stream);

typedef enum ucp_ep_perf_param_field {
    UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = UCS_BIT(0)
} ucp_ep_perf_param_field_t;

typedef struct {
    uint64_t field_mask;
    size_t message_size;
} ucp_ep_evaluate_perf_param_t;

typedef enum ucp_ep_perf_attr_field {
    UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = UCS_BIT(0)
} ucp_ep_perf_attr_field_t;

typedef struct {
    uint64_t field_mask;
    double estimated_time; /* seconds */
} ucp_ep_evaluate_perf_attr_t;

/* Estimates how long one message would take. Nothing is sent. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr);

/*
 * Listeners
 */

enum ucp_listener_params_field {
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = UCS_BIT(0),
    UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = UCS_BIT(1),
    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = UCS_BIT(2)
};

/* Set sockaddr and one of the two handlers. */
typedef struct ucp_listener_params {
    uint64_t field_mask;
    ucs_sock_addr_t sockaddr; /* port 0 picks a free one */
    ucp_listener_accept_handler_t accept_handler;
    ucp_listener_conn_handler_t conn_handler;
} ucp_listener_params_t;

/* UCS_ERR_BUSY means that the address is taken. */
ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p);

/* Stops listening, and rejects and frees unanswered requests. Accepted endpoints stay up. */
void ucp_listener_destroy(ucp_listener_h listener);

enum ucp_listener_attr_field {
    UCP_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0)
};

typedef struct ucp_listener_attr {
    uint64_t field_mask;
    struct sockaddr_storage sockaddr;
} ucp_listener_attr_t;

/* Gives the bound address, with its real port. */
ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr);

enum ucp_conn_request_attr_field {
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = UCS_BIT(0),
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = UCS_BIT(1)
};

typedef struct ucp_conn_request_attr {
    uint64_t field_mask;
    struct sockaddr_storage client_address;
    uint64_t client_id;
} ucp_conn_request_attr_t;

/* Tells who is asking, before the request is answered. */
ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr);

/* Uses up the request. The client's endpoint fails with UCS_ERR_REJECTED. */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

/*
 * Tag messages
 *
 * A receive matches a message if their tags agree on the bits of tag_mask. Receives match in the
 * order posted, and one endpoint's messages in the order sent.
 */

struct ucp_tag_recv_info {
    ucp_tag_t sender_tag;
    size_t length; /* bytes */
};

/* Ends when the buffer may be reused, which may be before a receive matches. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param);

/* Ends only after a receive has matched. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param);

/* Receives from any peer. A message longer than the buffer gives UCS_ERR_MESSAGE_TRUNCATED. */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param);

/* As ucp_request_check_status, filling `info` once the receive has ended. */
ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info);

/* Finds the oldest unmatched message that fits, or NULL, without making progress. With `remove`,
 * no receive can match it any more, and it must go to ucp_tag_msg_recv_nbx. */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info);

/* Receives a message that a probe removed. */
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param);

/*
 * Active messages
 */

enum ucp_am_cb_flags {
    UCP_AM_FLAG_WHOLE_MSG = UCS_BIT(0),      /* one call for each message, never fragments */
    UCP_AM_FLAG_PERSISTENT_DATA = UCS_BIT(1) /* eager data can always be kept */
};

enum ucp_am_handler_param_field {
    UCP_AM_HANDLER_PARAM_FIELD_ID = UCS_BIT(0),
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS = UCS_BIT(1),
    UCP_AM_HANDLER_PARAM_FIELD_CB = UCS_BIT(2),
    UCP_AM_HANDLER_PARAM_FIELD_ARG = UCS_BIT(3)
};

typedef struct ucp_am_handler_param {
    uint64_t field_mask;
    unsigned id;               /* at most UINT16_MAX */
    uint32_t flags;            /* enum ucp_am_cb_flags */
    ucp_am_recv_callback_t cb; /* NULL removes the handler */
    void *arg;
} ucp_am_handler_param_t;

/* Sets or replaces the handler of one id. */
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param);

enum ucp_send_am_flags {
    UCP_AM_SEND_FLAG_REPLY = UCS_BIT(0),       /* give the handler an endpoint back to us */
    UCP_AM_SEND_FLAG_EAGER = UCS_BIT(1),       /* whatever the size */
    UCP_AM_SEND_FLAG_RNDV = UCS_BIT(2),        /* whatever the size */
    UCP_AM_SEND_FLAG_COPY_HEADER = UCS_BIT(3), /* the header is free once the call returns */
    UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY
};

/* Runs the peer's handler for `id`. The header always travels with the first packet; large data
 * may wait for the handler to ask for it. param->flags is of enum ucp_send_am_flags. */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count,
                                 const ucp_request_param_t *param);

typedef enum {
    UCP_AM_RECV_ATTR_FIELD_REPLY_EP = UCS_BIT(0),
    UCP_AM_RECV_ATTR_FLAG_DATA = UCS_BIT(16), /* `data` is the payload, and may be kept */
    /* `data` only stands for a payload still at the sender */
    UCP_AM_RECV_ATTR_FLAG_RNDV = UCS_BIT(17)
} ucp_am_recv_attr_t;

struct ucp_am_recv_param {
    uint64_t recv_attr; /* ucp_am_recv_attr_t */
    ucp_ep_h reply_ep;
};

/* For ucp_am_callback_t. */
enum ucp_cb_param_flags {
    UCP_CB_PARAM_FLAG_DATA = UCS_BIT(0)
};

/* Moves a handler's DATA or RNDV payload into `buffer`, from the handler or after it.
 * `data_desc` is used up, even on failure. */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param);

/* Gives back what a handler kept. */
void ucp_am_data_release(ucp_worker_h worker, void *data);

/*
 * Streams
 *
 * Each endpoint carries ordered bytes in both directions, with no message boundaries.
 */

/* Ends when the buffer may be reused. */
ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param);

typedef enum {
    UCP_STREAM_RECV_FLAG_WAITALL = UCS_BIT(0) /* end only when the buffer is full */
} ucp_stream_recv_flags_t;

/* Ends as soon as it has some whole elements. `*length`, in bytes, is set only if the result is
 * NULL. param->flags is of ucp_stream_recv_flags_t. */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param);

/* As ucp_request_check_status, giving the bytes received once the receive has ended. */
ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p);

/* Borrow the next piece of received data, or get NULL if there is none; and give it back. */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length);
void ucp_stream_data_release(ucp_ep_h ep, void *data);

typedef struct ucp_stream_poll_ep {
    ucp_ep_h ep;
    void *user_data; /* from ucp_ep_params_t */
    unsigned flags;  /* reserved */
    uint8_t reserved[16];
} ucp_stream_poll_ep_t;

/* Lists endpoints that have unread data, each once until more comes or some is read. Returns how
 * many, or a negative status. `flags` is 0. */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags);

/*
 * Memory
 */

/* Flags of a mapping. */
enum {
    UCP_MEM_MAP_NONBLOCK = UCS_BIT(0), /* pages may be populated later */
    UCP_MEM_MAP_ALLOCATE = UCS_BIT(1), /* the library provides the memory */
    UCP_MEM_MAP_FIXED = UCS_BIT(2),    /* with ALLOCATE: exactly at `address`, a page boundary */
    UCP_MEM_MAP_SYMMETRIC_RKEY = UCS_BIT(3), /* a hint: let peers' keys compare equal */
    UCP_MEM_MAP_LOCK = UCS_BIT(4)            /* a hint, which host memory ignores */
};

/* Rights to a mapping. */
enum {
    UCP_MEM_MAP_PROT_LOCAL_READ = UCS_BIT(0),
    UCP_MEM_MAP_PROT_LOCAL_WRITE = UCS_BIT(1),
    UCP_MEM_MAP_PROT_REMOTE_READ = UCS_BIT(8),
    UCP_MEM_MAP_PROT_REMOTE_WRITE = UCS_BIT(9)
};

enum ucp_mem_map_params_field {
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_MAP_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_MAP_PARAM_FIELD_FLAGS = UCS_BIT(2),
    UCP_MEM_MAP_PARAM_FIELD_PROT = UCS_BIT(3),
    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = UCS_BIT(4),
    UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = UCS_BIT(5)
};

typedef struct ucp_mem_map_params {
    uint64_t field_mask;
    void *address;
    size_t length;  /* required; may be 0 */
    unsigned flags; /* UCP_MEM_MAP_* */
    unsigned prot;  /* UCP_MEM_MAP_PROT_*; all by default */
    ucs_memory_type_t memory_type;
    const void *exported_memh_buffer; /* a handle that another process exported */
} ucp_mem_map_params_t;

/* Registers the caller's memory, or allocates some, for remote access and zero-copy transfers. */
ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p);

/* Ends a mapping, and frees memory that the library allocated. Its keys must not be used again:
 * only an access that goes as a message is sure to be refused. */
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

/* Gives the region's bounds, which is how to find allocated memory. */
ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t *attr);

/* Describes a trial allocation. `mem_spec` is a size with an optional type, as in "4m,cuda". */
void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream);

typedef enum ucp_mem_advice {
    UCP_MADV_NORMAL = 0,
    UCP_MADV_WILLNEED
} ucp_mem_advice_t;

enum ucp_mem_advise_params_field {
    UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = UCS_BIT(2)
};

/* All fields are required. */
typedef struct ucp_mem_advise_params {
    uint64_t field_mask;
    void *address;
    size_t length;
    ucp_mem_advice_t advice;
} ucp_mem_advise_params_t;

/* A hint about a part of a mapping. It never changes the contents. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params);

enum ucp_memh_pack_flags {
    /* pack for ucp_mem_map elsewhere, instead of as a key */
    UCP_MEMH_PACK_FLAG_EXPORT = UCS_BIT(0)
};

enum ucp_memh_pack_params_field {
    UCP_MEMH_PACK_PARAM_FIELD_FLAGS = UCS_BIT(0)
};

typedef struct ucp_memh_pack_params {
    uint64_t field_mask;
    uint64_t flags;
} ucp_memh_pack_params_t;

typedef struct ucp_memh_buffer_release_params {
    uint64_t field_mask;
} ucp_memh_buffer_release_params_t;

/* Allocate and free a packed key. Whoever has a copy may access the region. */
ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p);
void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params);

/* Makes a key for use on `ep` from bytes that its peer packed. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p);

/* Call it after the key's operations have ended, and before its worker is destroyed. */
void ucp_rkey_destroy(ucp_rkey_h rkey);

/* Translates `raddr` to a local pointer, valid while the key lives. It fails unless the region
 * can be mapped into this process. */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p);

typedef struct ucp_rkey_compare_params {
    uint64_t field_mask;
} ucp_rkey_compare_params_t;

/* Orders two keys of one worker: `*result` is as from memcmp. Equal keys are interchangeable. */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result);

/*
 * Remote memory access
 *
 * Operations may take effect in any order, unless a fence or a flush separates them.
 */

/* Ends when the buffer may be reused. Only a flush shows that the data has landed. */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

/* Ends when the data is in the buffer. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

typedef enum {
    UCP_ATOMIC_OP_ADD,
    UCP_ATOMIC_OP_SWAP,
    UCP_ATOMIC_OP_CSWAP,
    UCP_ATOMIC_OP_AND,
    UCP_ATOMIC_OP_OR,
    UCP_ATOMIC_OP_XOR,
    UCP_ATOMIC_OP_LAST
} ucp_atomic_op_t;

/* Applies the operand in `buffer` to an aligned remote word. `count` is 1, and param->datatype
 * is contiguous, of 4 or 8 bytes. The old value goes to param->reply_buffer, which only the
 * swaps require. CSWAP compares with the operand, and takes the new value from reply_buffer. */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param);

/* On each endpoint, earlier remote accesses take effect before later ones. */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/* End when the remote accesses issued so far, on one endpoint or on all, are done at both ends. */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param);
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param);

END_C_DECLS

#endif
