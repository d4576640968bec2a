/*
 * UCT: each transport's own operations, with nothing emulated. An interface says what it can do
 * in uct_iface_attr_t, and the caller keeps within that.
 *
 * A struct with a field_mask is read, or filled, only where the mask has a bit. The bits are in the
 * enum just before it.
 *
 * Data moves in three ways. `short` takes it from the arguments, and `bcopy` has a callback write
 * it into the transport's buffer; both are done with it on return. `zcopy` uses the caller's
 * memory until the operation completes.
 *
 * An operation returns UCS_OK (bcopy: a length) if it is done, UCS_INPROGRESS if its completion
 * will be updated later, UCS_ERR_NO_RESOURCE if it should be retried after progress, or an error.
 */
#ifndef UCT_H_
#define UCT_H_

#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <ucs/async/async_fwd.h>
#include <ucs/datastruct/callbackq.h>
#include <ucs/datastruct/callbackq_compat.h>
#include <ucs/datastruct/linear_func.h>
#include <ucs/memory/memory_type.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/time/time_def.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>
#include <ucs/type/thread_mode.h>
#include <uct/api/tl.h>
#include <uct/api/uct_def.h>
#include <uct/api/version.h>

BEGIN_C_DECLS

/*
 * Components
 */

/* Allocate and free the list of components. The handles outlive the list. */
ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *num_components_p);
void uct_release_component_list(uct_component_h *components);

typedef struct uct_md_resource_desc {
    char md_name[UCT_MD_NAME_MAX];
} uct_md_resource_desc_t;

enum {
    UCT_COMPONENT_FLAG_CM = UCS_BIT(0),      /* uct_cm_open works */
    UCT_COMPONENT_FLAG_RKEY_PTR = UCS_BIT(1) /* uct_rkey_ptr works */
};

enum uct_component_attr_field {
    UCT_COMPONENT_ATTR_FIELD_NAME = UCS_BIT(0),
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT = UCS_BIT(1),
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES = UCS_BIT(2),
    UCT_COMPONENT_ATTR_FIELD_FLAGS = UCS_BIT(3)
};

typedef struct uct_component_attr {
    uint64_t field_mask;
    char name[UCT_COMPONENT_NAME_MAX];
    unsigned md_resource_count;
    uct_md_resource_desc_t *md_resources; /* the caller's array; ask for the count first */
    uint64_t flags;                       /* UCT_COMPONENT_FLAG_* */
} uct_component_attr_t;

/* Names a component, and the memory domains that it can open on this host. */
ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *component_attr);

/*
 * Settings
 *
 * The readers take `env_prefix` and `filename` as ucp_config_read does.
 */

/* Read the settings for uct_md_open, uct_iface_open and uct_cm_open. */
ucs_status_t uct_md_config_read(uct_component_h component, const char *env_prefix,
                                const char *filename, uct_md_config_t **config_p);
ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *tl_name, const char *env_prefix,
                                      const char *filename, uct_iface_config_t **config_p);
ucs_status_t uct_cm_config_read(uct_component_h component, const char *env_prefix,
                                const char *filename, uct_cm_config_t **config_p);

/* Get or override one setting as text, named without its prefixes. UCS_ERR_NO_ELEM if unknown. */
ucs_status_t uct_config_get(void *config, const char *name, char *value, size_t max);
ucs_status_t uct_config_modify(void *config, const char *name, const char *value);

/* Frees what any of the readers returned. Objects opened with it do not need it any more. */
void uct_config_release(void *config);

/*
 * Memory domains
 */

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p);

/* Close its interfaces and deregister its memory first. */
void uct_md_close(uct_md_h md);

/* What a memory domain can do, and what it needs. */
enum {
    UCT_MD_FLAG_ALLOC = UCS_BIT(0),
    UCT_MD_FLAG_REG = UCS_BIT(1),
    UCT_MD_FLAG_NEED_MEMH = UCS_BIT(2), /* zcopy buffers must be registered */
    UCT_MD_FLAG_NEED_RKEY = UCS_BIT(3), /* remote access takes a key */
    UCT_MD_FLAG_ADVISE = UCS_BIT(4),
    UCT_MD_FLAG_FIXED = UCS_BIT(5), /* can allocate at a given address */
    UCT_MD_FLAG_RKEY_PTR = UCS_BIT(6),
    UCT_MD_FLAG_SOCKADDR = UCS_BIT(7),
    UCT_MD_FLAG_INVALIDATE = UCS_BIT(8), /* can revoke keys that peers hold */
    UCT_MD_FLAG_EXPORTED_MKEY = UCS_BIT(9),
    UCT_MD_FLAG_REG_DMABUF = UCS_BIT(10),
    UCT_MD_FLAG_LAST = UCS_BIT(11)
};

struct uct_md_attr {
    struct {
        uint64_t max_alloc;
        size_t max_reg;
        uint64_t flags; /* UCT_MD_FLAG_* */
        /* this and the next three have a bit for each ucs_memory_type_t */
        uint64_t reg_mem_types;
        uint64_t detect_mem_types;
        uint64_t alloc_mem_types;
        uint64_t access_mem_types;
    } cap;
    ucs_linear_func_t reg_cost; /* seconds, as a function of bytes */
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;  /* the room for uct_md_mkey_pack */
    ucs_cpu_set_t local_cpus; /* those near the device */
};

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *md_attr);

typedef enum {
    UCT_DEVICE_TYPE_NET,  /* reaches other hosts */
    UCT_DEVICE_TYPE_SHM,  /* reaches this host */
    UCT_DEVICE_TYPE_ACC,  /* an accelerator */
    UCT_DEVICE_TYPE_SELF, /* reaches this process */
    UCT_DEVICE_TYPE_LAST
} uct_device_type_t;

extern const char *uct_device_type_names[];

/* A transport and device on which an interface can be opened. */
typedef struct uct_tl_resource_desc {
    char tl_name[UCT_TL_NAME_MAX];
    char dev_name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t dev_type;
    ucs_sys_device_t sys_device;
} uct_tl_resource_desc_t;

#define UCT_TL_RESOURCE_DESC_FMT       "%s/%s"
#define UCT_TL_RESOURCE_DESC_ARG(desc) (desc)->tl_name, (desc)->dev_name

/* Allocate and free the list of a domain's resources. */
ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p,
                                       unsigned *num_resources_p);
void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources);

/*
 * Memory
 */

enum uct_md_mem_flags {
    UCT_MD_MEM_FLAG_NONBLOCK = UCS_BIT(0),    /* pages may be populated later */
    UCT_MD_MEM_FLAG_FIXED = UCS_BIT(1),       /* allocate exactly at the given address */
    UCT_MD_MEM_FLAG_LOCK = UCS_BIT(2),        /* populate and pin the pages now */
    UCT_MD_MEM_FLAG_HIDE_ERRORS = UCS_BIT(3), /* fail without a message */
    UCT_MD_MEM_ACCESS_REMOTE_PUT = UCS_BIT(5),
    UCT_MD_MEM_ACCESS_REMOTE_GET = UCS_BIT(6),
    UCT_MD_MEM_ACCESS_REMOTE_ATOMIC = UCS_BIT(7),
    UCT_MD_MEM_ACCESS_LOCAL_READ = UCS_BIT(8),
    UCT_MD_MEM_ACCESS_LOCAL_WRITE = UCS_BIT(9),
    UCT_MD_MEM_SYMMETRIC_RKEY = UCS_BIT(10), /* a hint: let peers' keys be equal */
    UCT_MD_MEM_GVA = UCS_BIT(11),            /* one registration for the whole address space */
    UCT_MD_MEM_ACCESS_ALL = (UCT_MD_MEM_ACCESS_REMOTE_PUT | UCT_MD_MEM_ACCESS_REMOTE_GET |
                             UCT_MD_MEM_ACCESS_REMOTE_ATOMIC | UCT_MD_MEM_ACCESS_LOCAL_READ |
                             UCT_MD_MEM_ACCESS_LOCAL_WRITE),
    UCT_MD_MEM_ACCESS_RMA = (UCT_MD_MEM_ACCESS_REMOTE_PUT | UCT_MD_MEM_ACCESS_REMOTE_GET |
                             UCT_MD_MEM_ACCESS_LOCAL_READ | UCT_MD_MEM_ACCESS_LOCAL_WRITE)
};

/* Registers a range for zcopy and remote access. `flags` is of enum uct_md_mem_flags, and
 * includes the rights. */
ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags,
                            uct_mem_h *memh_p);

/* Frees the handle. No operation may use it, or its keys, any more. */
ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh);

typedef enum {
    UCT_MADV_NORMAL = 0,
    UCT_MADV_WILLNEED
} uct_mem_advice_t;

/* A hint about a part of a registered range. */
ucs_status_t uct_md_mem_advise(uct_md_h md, uct_mem_h memh, void *addr, size_t length,
                               uct_mem_advice_t advice);

typedef enum uct_md_mem_attr_field {
    UCT_MD_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(0),
    UCT_MD_MEM_ATTR_FIELD_SYS_DEV = UCS_BIT(1),
    UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS = UCS_BIT(2),
    UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH = UCS_BIT(3),
    UCT_MD_MEM_ATTR_FIELD_DMABUF_FD = UCS_BIT(4),
    UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET = UCS_BIT(5)
} uct_md_mem_attr_field_t;

typedef struct uct_md_mem_attr {
    uint64_t field_mask;
    ucs_memory_type_t mem_type;
    ucs_sys_device_t sys_dev;
    void *base_address; /* of the whole allocation */
    size_t alloc_length;
    int dmabuf_fd; /* the caller closes it; UCT_DMABUF_FD_INVALID if there is none */
    size_t dmabuf_offset;
} uct_md_mem_attr_t;

/* Tell what memory a range is. They fail if the domain does not recognise it. */
ucs_status_t uct_md_mem_query(uct_md_h md, const void *address, size_t length,
                              uct_md_mem_attr_t *mem_attr);
ucs_status_t uct_md_detect_memory_type(uct_md_h md, const void *addr, size_t length,
                                       ucs_memory_type_t *mem_type_p);

typedef enum {
    UCT_ALLOC_METHOD_THP, /* transparent huge pages */
    UCT_ALLOC_METHOD_MD,  /* a memory domain's own allocator */
    UCT_ALLOC_METHOD_HEAP,
    UCT_ALLOC_METHOD_MMAP,
    UCT_ALLOC_METHOD_HUGE, /* reserved huge pages */
    UCT_ALLOC_METHOD_LAST,
    UCT_ALLOC_METHOD_DEFAULT = UCT_ALLOC_METHOD_LAST
} uct_alloc_method_t;

extern const char *uct_alloc_method_names[];

typedef enum {
    UCT_MEM_ALLOC_PARAM_FIELD_FLAGS = UCS_BIT(0),
    UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS = UCS_BIT(1),
    UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE = UCS_BIT(2),
    UCT_MEM_ALLOC_PARAM_FIELD_MDS = UCS_BIT(3),
    UCT_MEM_ALLOC_PARAM_FIELD_NAME = UCS_BIT(4),
    UCT_MEM_ALLOC_PARAM_FIELD_SYS_DEVICE = UCS_BIT(5)
} uct_mem_alloc_params_field_t;

typedef struct {
    uint64_t field_mask;
    unsigned flags; /* enum uct_md_mem_flags */
    void *address;  /* used only with the FIXED flag */
    ucs_memory_type_t mem_type;
    struct {
        const uct_md_h *mds;
        unsigned count;
    } mds;
    const char *name; /* for diagnostics */
    ucs_sys_device_t sys_device;
} uct_mem_alloc_params_t;

typedef struct uct_allocated_memory {
    void *address;
    size_t length; /* may be more than was asked for */
    uct_alloc_method_t method;
    ucs_memory_type_t mem_type;
    uct_md_h md; /* with memh: set if a domain allocated or registered it */
    uct_mem_h memh;
    ucs_sys_device_t sys_device;
} uct_allocated_memory_t;

/* Allocate by the first of `methods` that works, and free. */
ucs_status_t uct_mem_alloc(size_t length, const uct_alloc_method_t *methods, unsigned num_methods,
                           const uct_mem_alloc_params_t *params, uct_allocated_memory_t *mem);
ucs_status_t uct_mem_free(const uct_allocated_memory_t *mem);

/* Allocate memory that is registered with the interface's domain, and free it. */
ucs_status_t uct_iface_mem_alloc(uct_iface_h iface, size_t length, unsigned flags, const char *name,
                                 uct_allocated_memory_t *mem);
void uct_iface_mem_free(const uct_allocated_memory_t *mem);

/* Writes a key of rkey_packed_size bytes, for a peer to unpack. */
ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *rkey_buffer);

typedef struct uct_rkey_bundle {
    uct_rkey_t rkey; /* what operations take; the rest is the component's */
    void *handle;
    void *type;
} uct_rkey_bundle_t;

/* Unpack a key with the component that packed it, and release it when its operations have ended. */
ucs_status_t uct_rkey_unpack(uct_component_h component, const void *rkey_buffer,
                             uct_rkey_bundle_t *rkey_ob);
ucs_status_t uct_rkey_release(uct_component_h component, const uct_rkey_bundle_t *rkey_ob);

/* Translates a remote address to a local pointer, valid until the key is released. */
ucs_status_t uct_rkey_ptr(uct_component_h component, uct_rkey_bundle_t *rkey_ob,
                          uint64_t remote_addr, void **addr_p);

/*
 * Workers
 */

/* `async` runs the worker's background events, and must outlive it. */
ucs_status_t uct_worker_create(ucs_async_context_t *async, ucs_thread_mode_t thread_mode,
                               uct_worker_h *worker_p);

/* Close its interfaces first. */
void uct_worker_destroy(uct_worker_h worker);

/* Polls each enabled interface and runs each registered callback. Nonzero if any had work. */
UCT_INLINE_API unsigned uct_worker_progress(uct_worker_h worker)
{
    return ucs_callbackq_dispatch(&worker->progress_q);
}

/* Adds `func` to the worker's progress, from any thread or callback. It does nothing unless
 * `*id_p` is UCS_CALLBACKQ_ID_NULL. `flags` is of enum ucs_callbackq_flags. */
void uct_worker_progress_register_safe(uct_worker_h worker, ucs_callback_t func, void *arg,
                                       unsigned flags, uct_worker_cb_id_t *id_p);

/* Removes the callback, if there is one, and resets `*id_p` to UCS_CALLBACKQ_ID_NULL. */
void uct_worker_progress_unregister_safe(uct_worker_h worker, uct_worker_cb_id_t *id_p);

/*
 * Interfaces
 */

/* Which member of uct_iface_params_t.mode is in use. */
enum uct_iface_open_mode {
    UCT_IFACE_OPEN_MODE_DEVICE = UCS_BIT(0),
    UCT_IFACE_OPEN_MODE_SOCKADDR_SERVER = UCS_BIT(1),
    UCT_IFACE_OPEN_MODE_SOCKADDR_CLIENT = UCS_BIT(2),
    UCT_IFACE_OPEN_MODE_STUB = UCS_BIT(3)
};

/* What the user will do, so that the rest need not be set up. */
enum uct_iface_feature {
    UCT_IFACE_FEATURE_AM = UCS_BIT(0),
    UCT_IFACE_FEATURE_PUT = UCS_BIT(1),
    UCT_IFACE_FEATURE_GET = UCS_BIT(2),
    UCT_IFACE_FEATURE_AMO32 = UCS_BIT(3),
    UCT_IFACE_FEATURE_AMO64 = UCS_BIT(4),
    UCT_IFACE_FEATURE_TAG = UCS_BIT(5),
    UCT_IFACE_FEATURE_FLUSH_REMOTE = UCS_BIT(6),
    UCT_IFACE_FEATURE_LAST = UCS_BIT(7)
};

enum uct_cb_flags {
    UCT_CB_FLAG_RESERVED = UCS_BIT(1),
    UCT_CB_FLAG_ASYNC = UCS_BIT(2) /* the callback may run on any thread, outside progress */
};

enum uct_iface_params_field {
    UCT_IFACE_PARAM_FIELD_CPU_MASK = UCS_BIT(0),
    UCT_IFACE_PARAM_FIELD_OPEN_MODE = UCS_BIT(1),
    UCT_IFACE_PARAM_FIELD_DEVICE = UCS_BIT(2),
    UCT_IFACE_PARAM_FIELD_SOCKADDR = UCS_BIT(3),
    UCT_IFACE_PARAM_FIELD_STATS_ROOT = UCS_BIT(4),
    UCT_IFACE_PARAM_FIELD_RX_HEADROOM = UCS_BIT(5),
    UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG = UCS_BIT(6),
    UCT_IFACE_PARAM_FIELD_ERR_HANDLER = UCS_BIT(7),
    UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS = UCS_BIT(8),
    UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG = UCS_BIT(9),
    UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB = UCS_BIT(10),
    UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG = UCS_BIT(11),
    UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB = UCS_BIT(12),
    UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_ARG = UCS_BIT(13),
    UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB = UCS_BIT(14),
    UCT_IFACE_PARAM_FIELD_KEEPALIVE_INTERVAL = UCS_BIT(15),
    UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(16),
    UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET = UCS_BIT(17),
    UCT_IFACE_PARAM_FIELD_FEATURES = UCS_BIT(18)
};

struct uct_iface_params {
    uint64_t field_mask;
    ucs_cpu_set_t cpu_mask; /* a hint for placing memory and interrupts */
    uint64_t open_mode;     /* enum uct_iface_open_mode; required */
    union {
        struct {
            const char *tl_name;
            const char *dev_name;
        } device;
        struct {
            ucs_sock_addr_t listen_sockaddr;
            void *conn_request_arg;
            uct_sockaddr_conn_request_callback_t conn_request_cb;
            uint32_t cb_flags;
        } sockaddr;
        struct {
            ucs_status_t status; /* what a stub's operations return */
        } stub;
    } mode;
    ucs_stats_node_t *stats_root; /* unused: interfaces keep no counters of their own */
    size_t rx_headroom;           /* bytes for the user before data that can be kept */
    void *err_handler_arg;
    uct_error_handler_t err_handler;
    uint32_t err_handler_flags; /* enum uct_cb_flags */
    void *eager_arg;
    uct_tag_unexp_eager_cb_t eager_cb;
    void *rndv_arg;
    uct_tag_unexp_rndv_cb_t rndv_cb;
    void *async_event_arg;
    uct_async_event_cb_t async_event_cb;
    ucs_time_t keepalive_interval; /* unused; see UCX_KEEPALIVE_INTERVAL */
    size_t am_alignment; /* received data is aligned to this, at am_align_offset bytes in */
    size_t am_align_offset;
    uint64_t features; /* enum uct_iface_feature */
};

/* The new interface is not polled until uct_iface_progress_enable. */
ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface_p);

/* Destroy its endpoints first. */
void uct_iface_close(uct_iface_h iface);

/* Operations that an interface offers, in cap.flags. */
#define UCT_IFACE_FLAG_AM_SHORT        UCS_BIT(0)
#define UCT_IFACE_FLAG_AM_BCOPY        UCS_BIT(1)
#define UCT_IFACE_FLAG_AM_ZCOPY        UCS_BIT(2)
#define UCT_IFACE_FLAG_PENDING         UCS_BIT(3)
#define UCT_IFACE_FLAG_PUT_SHORT       UCS_BIT(4)
#define UCT_IFACE_FLAG_PUT_BCOPY       UCS_BIT(5)
#define UCT_IFACE_FLAG_PUT_ZCOPY       UCS_BIT(6)
#define UCT_IFACE_FLAG_GET_SHORT       UCS_BIT(8)
#define UCT_IFACE_FLAG_GET_BCOPY       UCS_BIT(9)
#define UCT_IFACE_FLAG_GET_ZCOPY       UCS_BIT(10)
#define UCT_IFACE_FLAG_EP_CHECK        UCS_BIT(39)
#define UCT_IFACE_FLAG_TAG_EAGER_SHORT UCS_BIT(50)
#define UCT_IFACE_FLAG_TAG_EAGER_BCOPY UCS_BIT(51)
#define UCT_IFACE_FLAG_TAG_EAGER_ZCOPY UCS_BIT(52)
#define UCT_IFACE_FLAG_TAG_RNDV_ZCOPY  UCS_BIT(53)

/* Whether its atomics are atomic against the CPU's, or only against the same device's. */
#define UCT_IFACE_FLAG_ATOMIC_CPU    UCS_BIT(30)
#define UCT_IFACE_FLAG_ATOMIC_DEVICE UCS_BIT(31)

/* Faults that it reports and survives. */
#define UCT_IFACE_FLAG_ERRHANDLE_SHORT_BUF    UCS_BIT(32)
#define UCT_IFACE_FLAG_ERRHANDLE_BCOPY_BUF    UCS_BIT(33)
#define UCT_IFACE_FLAG_ERRHANDLE_ZCOPY_BUF    UCS_BIT(34)
#define UCT_IFACE_FLAG_ERRHANDLE_AM_ID        UCS_BIT(35)
#define UCT_IFACE_FLAG_ERRHANDLE_REMOTE_MEM   UCS_BIT(36)
#define UCT_IFACE_FLAG_ERRHANDLE_BCOPY_LEN    UCS_BIT(37)
#define UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE UCS_BIT(38)

/* How its endpoints connect; see uct_ep_create. */
#define UCT_IFACE_FLAG_CONNECT_TO_IFACE    UCS_BIT(40)
#define UCT_IFACE_FLAG_CONNECT_TO_EP       UCS_BIT(41)
#define UCT_IFACE_FLAG_CONNECT_TO_SOCKADDR UCS_BIT(42)

/* How it behaves. */
#define UCT_IFACE_FLAG_AM_DUP       UCS_BIT(43) /* a message may arrive twice */
#define UCT_IFACE_FLAG_CB_SYNC      UCS_BIT(44) /* handlers can be held to progress */
#define UCT_IFACE_FLAG_CB_ASYNC     UCS_BIT(45) /* ASYNC handlers run without progress */
#define UCT_IFACE_FLAG_EP_KEEPALIVE UCS_BIT(46) /* notices an idle peer's death */
#define UCT_IFACE_FLAG_PUT_AM_ORDER UCS_BIT(47) /* a message never overtakes a put */
#define UCT_IFACE_FLAG_INTER_NODE   UCS_BIT(54) /* reaches other hosts */
#define UCT_IFACE_FLAG_DEVICE_EP    UCS_BIT(55) /* usable from GPU kernels */
#define UCT_IFACE_FLAG_DEVICE_LKEY  UCS_BIT(56) /* where it needs local keys */

/* In cap.event_flags: the events that can be armed, and how they are delivered. */
#define UCT_IFACE_FLAG_EVENT_SEND_COMP UCS_BIT(0)
#define UCT_IFACE_FLAG_EVENT_RECV      UCS_BIT(1)
#define UCT_IFACE_FLAG_EVENT_RECV_SIG  UCS_BIT(2)
#define UCT_IFACE_FLAG_EVENT_FD        UCS_BIT(3)
#define UCT_IFACE_FLAG_EVENT_ASYNC_CB  UCS_BIT(4)

/* Bytes a second. A process gets dedicated + shared / (processes on the host). */
typedef struct uct_ppn_bandwidth {
    double dedicated;
    double shared;
} uct_ppn_bandwidth_t;

/* Sizes are bytes for one operation, headers included. */
struct uct_iface_attr {
    struct {
        struct {
            size_t max_short;
            size_t max_bcopy;
            size_t min_zcopy;
            size_t max_zcopy;
            size_t opt_zcopy_align; /* the best buffer alignment */
            size_t align_mtu;       /* that alignment matters only above this size */
            size_t max_iov;
        } put;
        struct {
            size_t max_short;
            size_t max_bcopy;
            size_t min_zcopy;
            size_t max_zcopy;
            size_t opt_zcopy_align;
            size_t align_mtu;
            size_t max_iov;
        } get;
        struct {
            size_t max_short;
            size_t max_bcopy;
            size_t min_zcopy;
            size_t max_zcopy;
            size_t opt_zcopy_align;
            size_t align_mtu;
            size_t max_hdr;
            size_t max_iov;
        } am;
        struct {
            struct {
                size_t min_recv; /* the smallest buffer that can be posted */
                size_t max_zcopy;
                size_t max_iov;
                size_t max_outstanding; /* posted receives */
            } recv;
            struct {
                size_t max_short;
                size_t max_bcopy;
                size_t max_zcopy;
                size_t max_iov;
            } eager;
            struct {
                size_t max_zcopy;
                size_t max_hdr;
                size_t max_iov;
            } rndv;
        } tag;
        struct {
            uint64_t op_flags;  /* a bit for each uct_atomic_op_t that can be posted */
            uint64_t fop_flags; /* and for each that can fetch */
        } atomic32, atomic64;
        uint64_t flags;       /* UCT_IFACE_FLAG_* */
        uint64_t event_flags; /* UCT_IFACE_FLAG_EVENT_* */
    } cap;
    size_t device_addr_len;
    size_t iface_addr_len;
    size_t ep_addr_len;
    size_t max_conn_priv;
    struct sockaddr_storage listen_sockaddr;
    double overhead; /* seconds of CPU for a message */
    uct_ppn_bandwidth_t bandwidth;
    ucs_linear_func_t latency; /* seconds, as a function of active endpoints */
    uint8_t priority;          /* higher wins between equals */
    size_t max_num_eps;
    unsigned dev_num_paths;      /* the bound on an endpoint's path_index */
    ucs_sys_device_t ctl_device; /* what drives the interface, unless the CPU does */
};

ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *iface_attr);

/* Write device_addr_len and iface_addr_len bytes, for peers to connect with. */
ucs_status_t uct_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *addr);
ucs_status_t uct_iface_get_address(uct_iface_h iface, uct_iface_addr_t *addr);

/* Nonzero if an endpoint to these addresses should work. Nothing is sent to find out. */
int uct_iface_is_reachable(uct_iface_h iface, const uct_device_addr_t *dev_addr,
                           const uct_iface_addr_t *iface_addr);

enum uct_progress_types {
    UCT_PROGRESS_SEND = UCS_BIT(0),
    UCT_PROGRESS_RECV = UCS_BIT(1),
    UCT_PROGRESS_THREAD_SAFE = UCS_BIT(7) /* the caller may not be the worker's thread */
};

/* Add the interface to its worker's progress, or take it out. `flags` is of enum
 * uct_progress_types. */
UCT_INLINE_API void uct_iface_progress_enable(uct_iface_h iface, unsigned flags)
{
    iface->ops.iface_progress_enable(iface, flags);
}

UCT_INLINE_API void uct_iface_progress_disable(uct_iface_h iface, unsigned flags)
{
    iface->ops.iface_progress_disable(iface, flags);
}

/* Polls this interface alone. Nonzero if it had work. */
UCT_INLINE_API unsigned uct_iface_progress(uct_iface_h iface)
{
    return iface->ops.iface_progress(iface);
}

enum uct_iface_event_types {
    UCT_EVENT_SEND_COMP = UCS_BIT(0),
    UCT_EVENT_RECV = UCS_BIT(1),
    UCT_EVENT_RECV_SIG = UCS_BIT(2), /* only messages sent as SIGNALED */
    UCT_EVENT_SPEED_CHANGE = UCS_BIT(3)
};

/* A descriptor that becomes readable at an armed event. Do not read or close it. */
ucs_status_t uct_iface_event_fd_get(uct_iface_h iface, int *fd_p);

/* Asks for one wake-up, at the next of `events`. UCS_ERR_BUSY means that there is work already:
 * progress, and arm again. */
ucs_status_t uct_iface_event_arm(uct_iface_h iface, unsigned events);

/*
 * Endpoints
 */

enum uct_ep_params_field {
    UCT_EP_PARAM_FIELD_IFACE = UCS_BIT(0),
    UCT_EP_PARAM_FIELD_USER_DATA = UCS_BIT(1),
    UCT_EP_PARAM_FIELD_DEV_ADDR = UCS_BIT(2),
    UCT_EP_PARAM_FIELD_IFACE_ADDR = UCS_BIT(3),
    UCT_EP_PARAM_FIELD_SOCKADDR = UCS_BIT(4),
    UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS = UCS_BIT(5),
    UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB = UCS_BIT(6),
    UCT_EP_PARAM_FIELD_CM = UCS_BIT(7),
    UCT_EP_PARAM_FIELD_CONN_REQUEST = UCS_BIT(8),
    UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT = UCS_BIT(9),
    UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER = UCS_BIT(10),
    UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB = UCS_BIT(11),
    UCT_EP_PARAM_FIELD_PATH_INDEX = UCS_BIT(12),
    UCT_EP_PARAM_FIELD_CM_RESOLVE_CB = UCS_BIT(13),
    UCT_EP_PARAM_FIELD_PRIV_DATA = UCS_BIT(14),
    UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH = UCS_BIT(15),
    UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR = UCS_BIT(16),
    UCT_EP_PARAM_FIELD_DEV_ADDR_LENGTH = UCS_BIT(17),
    UCT_EP_PARAM_FIELD_IFACE_ADDR_LENGTH = UCS_BIT(18)
};

struct uct_ep_params {
    uint64_t field_mask;
    uct_iface_h iface;
    void *user_data; /* for the connection callbacks */
    const uct_device_addr_t *dev_addr;
    const uct_iface_addr_t *iface_addr;
    const ucs_sock_addr_t *sockaddr; /* client: the listener to reach */
    uint32_t sockaddr_cb_flags;      /* enum uct_cb_flags */
    /* the older way to give private data */
    uct_cm_ep_priv_data_pack_callback_t sockaddr_pack_cb;
    uct_cm_h cm;
    uct_conn_request_h conn_request; /* server: the client to accept */
    uct_cm_ep_client_connect_callback_t sockaddr_cb_client;
    uct_cm_ep_server_conn_notify_callback_t sockaddr_cb_server;
    uct_ep_disconnect_cb_t disconnect_cb;
    unsigned path_index; /* which of the device's paths to take */
    uct_cm_ep_resolve_callback_t cm_resolve_cb;
    const void *private_data; /* server: the answer for the client */
    size_t private_data_length;
    const ucs_sock_addr_t *local_sockaddr; /* client: the source address */
    size_t dev_addr_length;                /* unused, as is the next: addresses must be whole */
    size_t iface_addr_length;
};

/* Makes an endpoint in one of three ways. With iface, dev_addr and iface_addr, it is connected
 * to that interface. With iface alone, it waits for uct_ep_connect_to_ep. With cm, it is a
 * client of sockaddr or the server of conn_request. */
ucs_status_t uct_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);

/* Writes ep_addr_len bytes, for the peer's uct_ep_connect_to_ep. */
ucs_status_t uct_ep_get_address(uct_ep_h ep, uct_ep_addr_t *addr);

/* Pairs two endpoints. Both sides must call it. */
ucs_status_t uct_ep_connect_to_ep(uct_ep_h ep, const uct_device_addr_t *dev_addr,
                                  const uct_ep_addr_t *ep_addr);

/* An error if the peer is known to have gone; the error handler reports a later finding. After
 * UCS_INPROGRESS, `comp` gets the answer. `flags` is 0. */
ucs_status_t uct_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

/* Does not wait: flush first, and purge the pending queue. */
void uct_ep_destroy(uct_ep_h ep);

/*
 * Completion, back-pressure and ordering
 */

/* Counts operations in progress. Start with status UCS_OK, and count those that return
 * UCS_INPROGRESS. Where a NULL completion is passed, a flush shows the end. */
struct uct_completion {
    uct_completion_callback_t func; /* runs when count falls to 0 */
    int count;
    ucs_status_t status; /* the first error */
};

/* Records `status`, unless an error is there already. */
UCT_INLINE_API void uct_completion_update_status(uct_completion_t *comp, ucs_status_t status)
{
    if (comp->status == UCS_OK) {
        comp->status = status;
    }
}

/* A send that waits for room. Embed it in your own request. */
struct uct_pending_req {
    uct_pending_callback_t func;
    char priv[UCT_PENDING_REQ_PRIV_LEN];
};

/* Queues `req` after UCS_ERR_NO_RESOURCE; requests are retried in order, ahead of new sends.
 * UCS_ERR_BUSY means that there is room now, and nothing was queued. */
UCT_INLINE_API ucs_status_t uct_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req, unsigned flags)
{
    return ep->iface->ops.ep_pending_add(ep, req, flags);
}

/* Empties the queue, giving each request to `cb`. */
UCT_INLINE_API void uct_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb, void *arg)
{
    ep->iface->ops.ep_pending_purge(ep, cb, arg);
}

enum uct_flush_flags {
    UCT_FLUSH_FLAG_LOCAL = 0, /* until the buffers are free */
    /* abort instead; the endpoint is then only to be destroyed */
    UCT_FLUSH_FLAG_CANCEL = UCS_BIT(0),
    UCT_FLUSH_FLAG_REMOTE = UCS_BIT(1) /* until the effects are in the peer's memory */
};

/* UCS_OK if all earlier operations are complete. After UCS_INPROGRESS, wait for `comp`, or call
 * again if it was NULL. `flags` is of enum uct_flush_flags. */
UCT_INLINE_API ucs_status_t uct_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_flush(ep, flags, comp);
}

/* The same for all its endpoints, by calling again: a `comp` gives UCS_ERR_UNSUPPORTED. */
UCT_INLINE_API ucs_status_t uct_iface_flush(uct_iface_h iface, unsigned flags,
                                            uct_completion_t *comp)
{
    return iface->ops.iface_flush(iface, flags, comp);
}

/* On each endpoint, earlier operations take effect before later ones. `flags` is 0. */
UCT_INLINE_API ucs_status_t uct_ep_fence(uct_ep_h ep, unsigned flags)
{
    return ep->iface->ops.ep_fence(ep, flags);
}

UCT_INLINE_API ucs_status_t uct_iface_fence(uct_iface_h iface, unsigned flags)
{
    return iface->ops.iface_fence(iface, flags);
}

/*
 * Active messages
 */

/* Sets the handler for `id`, or clears it if `cb` is NULL. `flags` is of enum uct_cb_flags. */
ucs_status_t uct_iface_set_am_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t cb,
                                      void *arg, uint32_t flags);

/* Sets the function that describes messages in trace logs, or clears it if NULL. */
ucs_status_t uct_iface_set_am_tracer(uct_iface_h iface, uct_am_tracer_t tracer, void *arg);

/* Gives back data that a handler kept. `desc` is that data less rx_headroom bytes. */
UCT_INLINE_API void uct_iface_release_desc(void *desc)
{
    uct_recv_desc(desc)->cb(uct_recv_desc(desc), desc);
}

enum uct_msg_flags {
    UCT_SEND_FLAG_SIGNALED = UCS_BIT(0),  /* raise UCT_EVENT_RECV_SIG at the peer */
    UCT_SEND_FLAG_PEER_CHECK = UCS_BIT(1) /* also check that the peer is alive */
};

/* The handler sees the 8 bytes of `header`, and then the payload. */
UCT_INLINE_API ucs_status_t uct_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                            const void *payload, unsigned length)
{
    return ep->iface->ops.ep_am_short(ep, id, header, payload, length);
}

/* The handler sees the entries joined. They need no registration. */
UCT_INLINE_API ucs_status_t uct_ep_am_short_iov(uct_ep_h ep, uint8_t id, const uct_iov_t *iov,
                                                size_t iovcnt)
{
    return ep->iface->ops.ep_am_short_iov(ep, id, iov, iovcnt);
}

/* Returns the length packed, or a negative status. `flags` is of enum uct_msg_flags. */
UCT_INLINE_API ssize_t uct_ep_am_bcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack_cb,
                                       void *arg, unsigned flags)
{
    return ep->iface->ops.ep_am_bcopy(ep, id, pack_cb, arg, flags);
}

/* The handler sees the header and the entries joined. The header is copied during the call. */
UCT_INLINE_API ucs_status_t uct_ep_am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                                            unsigned header_length, const uct_iov_t *iov,
                                            size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_am_zcopy(ep, id, header, header_length, iov, iovcnt, flags, comp);
}

/*
 * Remote memory access
 */

/* Write to a peer's memory. Only a flush shows that the data has landed. */
UCT_INLINE_API ucs_status_t uct_ep_put_short(uct_ep_h ep, const void *buffer, unsigned length,
                                             uint64_t remote_addr, uct_rkey_t rkey)
{
    return ep->iface->ops.ep_put_short(ep, buffer, length, remote_addr, rkey);
}

UCT_INLINE_API ssize_t uct_ep_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack_cb, void *arg,
                                        uint64_t remote_addr, uct_rkey_t rkey)
{
    return ep->iface->ops.ep_put_bcopy(ep, pack_cb, arg, remote_addr, rkey);
}

UCT_INLINE_API ucs_status_t uct_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                                             uint64_t remote_addr, uct_rkey_t rkey,
                                             uct_completion_t *comp)
{
    return ep->iface->ops.ep_put_zcopy(ep, iov, iovcnt, remote_addr, rkey, comp);
}

/* Reads a peer's memory before it returns. */
UCT_INLINE_API ucs_status_t uct_ep_get_short(uct_ep_h ep, void *buffer, unsigned length,
                                             uint64_t remote_addr, uct_rkey_t rkey)
{
    return ep->iface->ops.ep_get_short(ep, buffer, length, remote_addr, rkey);
}

/* Read a peer's memory. The data is there when the operation completes. */
UCT_INLINE_API ucs_status_t uct_ep_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack_cb,
                                             void *arg, size_t length, uint64_t remote_addr,
                                             uct_rkey_t rkey, uct_completion_t *comp)
{
    return ep->iface->ops.ep_get_bcopy(ep, unpack_cb, arg, length, remote_addr, rkey, comp);
}

UCT_INLINE_API ucs_status_t uct_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                                             uint64_t remote_addr, uct_rkey_t rkey,
                                             uct_completion_t *comp)
{
    return ep->iface->ops.ep_get_zcopy(ep, iov, iovcnt, remote_addr, rkey, comp);
}

typedef enum uct_atomic_op {
    UCT_ATOMIC_OP_ADD,
    UCT_ATOMIC_OP_AND,
    UCT_ATOMIC_OP_OR,
    UCT_ATOMIC_OP_XOR,
    UCT_ATOMIC_OP_SWAP,
    UCT_ATOMIC_OP_CSWAP,
    UCT_ATOMIC_OP_LAST
} uct_atomic_op_t;

/* Apply ADD, AND, OR or XOR to an aligned remote word, with no result. Between processes on a
 * host, atomics need memory that a domain allocated. */
UCT_INLINE_API ucs_status_t uct_ep_atomic32_post(uct_ep_h ep, uct_atomic_op_t opcode,
                                                 uint32_t value, uint64_t remote_addr,
                                                 uct_rkey_t rkey)
{
    return ep->iface->ops.ep_atomic32_post(ep, opcode, value, remote_addr, rkey);
}

UCT_INLINE_API ucs_status_t uct_ep_atomic64_post(uct_ep_h ep, uct_atomic_op_t opcode,
                                                 uint64_t value, uint64_t remote_addr,
                                                 uct_rkey_t rkey)
{
    return ep->iface->ops.ep_atomic64_post(ep, opcode, value, remote_addr, rkey);
}

/* As the posts, and also SWAP. `*result` has the old value on completion. */
UCT_INLINE_API ucs_status_t uct_ep_atomic32_fetch(uct_ep_h ep, uct_atomic_op_t opcode,
                                                  uint32_t value, uint32_t *result,
                                                  uint64_t remote_addr, uct_rkey_t rkey,
                                                  uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic32_fetch(ep, opcode, value, result, remote_addr, rkey, comp);
}

UCT_INLINE_API ucs_status_t uct_ep_atomic64_fetch(uct_ep_h ep, uct_atomic_op_t opcode,
                                                  uint64_t value, uint64_t *result,
                                                  uint64_t remote_addr, uct_rkey_t rkey,
                                                  uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic64_fetch(ep, opcode, value, result, remote_addr, rkey, comp);
}

/* Store `swap` if the word equals `compare`. Either way, `*result` has the old value on
 * completion. */
UCT_INLINE_API ucs_status_t uct_ep_atomic_cswap32(uct_ep_h ep, uint32_t compare, uint32_t swap,
                                                  uint64_t remote_addr, uct_rkey_t rkey,
                                                  uint32_t *result, uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic_cswap32(ep, compare, swap, remote_addr, rkey, result, comp);
}

UCT_INLINE_API ucs_status_t uct_ep_atomic_cswap64(uct_ep_h ep, uint64_t compare, uint64_t swap,
                                                  uint64_t remote_addr, uct_rkey_t rkey,
                                                  uint64_t *result, uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic_cswap64(ep, compare, swap, remote_addr, rkey, result, comp);
}

/*
 * Tag matching by the transport
 *
 * A message that matches no posted receive goes to the interface's eager_cb or rndv_cb.
 */

/* For uct_tag_context_t.rndv_cb. */
enum {
    UCT_TAG_RECV_CB_INLINE_DATA = UCS_BIT(0) /* the header is not in the posted buffer */
};

/* A posted receive. The caller owns it, and keeps it until completed_cb or rndv_cb runs. */
struct uct_tag_context {
    /* A message has matched; its data may still be on the way. */
    void (*tag_consumed_cb)(uct_tag_context_t *self);
    /* The receive has ended. Unless inline_data is NULL, the payload is there instead of in the
     * buffer. */
    void (*completed_cb)(uct_tag_context_t *self, uct_tag_t stag, uint64_t imm, size_t length,
                         void *inline_data, ucs_status_t status);
    /* It matched a uct_ep_tag_rndv_request, so the user must move the data. */
    void (*rndv_cb)(uct_tag_context_t *self, uct_tag_t stag, const void *header,
                    unsigned header_length, ucs_status_t status, unsigned flags);
    char priv[UCT_TAG_PRIV_LEN];
};

/* Posts a receive. UCS_ERR_EXCEEDS_LIMIT means that the transport's list is full. */
UCT_INLINE_API ucs_status_t uct_iface_tag_recv_zcopy(uct_iface_h iface, uct_tag_t tag,
                                                     uct_tag_t tag_mask, const uct_iov_t *iov,
                                                     size_t iovcnt, uct_tag_context_t *ctx)
{
    return iface->ops.iface_tag_recv_zcopy(iface, tag, tag_mask, iov, iovcnt, ctx);
}

/* Withdraws a receive. It still ends through completed_cb, perhaps with a message, unless
 * `force` says that it cannot have matched. */
UCT_INLINE_API ucs_status_t uct_iface_tag_recv_cancel(uct_iface_h iface, uct_tag_context_t *ctx,
                                                      int force)
{
    return iface->ops.iface_tag_recv_cancel(iface, ctx, force);
}

/* Send a tag with its data. `imm` is handed to the receiver's callback. */
UCT_INLINE_API ucs_status_t uct_ep_tag_eager_short(uct_ep_h ep, uct_tag_t tag, const void *data,
                                                   size_t length)
{
    return ep->iface->ops.ep_tag_eager_short(ep, tag, data, length);
}

UCT_INLINE_API ssize_t uct_ep_tag_eager_bcopy(uct_ep_h ep, uct_tag_t tag, uint64_t imm,
                                              uct_pack_callback_t pack_cb, void *arg,
                                              unsigned flags)
{
    return ep->iface->ops.ep_tag_eager_bcopy(ep, tag, imm, pack_cb, arg, flags);
}

UCT_INLINE_API ucs_status_t uct_ep_tag_eager_zcopy(uct_ep_h ep, uct_tag_t tag, uint64_t imm,
                                                   const uct_iov_t *iov, size_t iovcnt,
                                                   unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_tag_eager_zcopy(ep, tag, imm, iov, iovcnt, flags, comp);
}

/* Offers data for the receiver to fetch once it matches. Returns a handle for the offer, or an
 * error pointer. The header is seen only if the offer is unexpected. */
UCT_INLINE_API ucs_status_ptr_t uct_ep_tag_rndv_zcopy(uct_ep_h ep, uct_tag_t tag,
                                                      const void *header, unsigned header_length,
                                                      const uct_iov_t *iov, size_t iovcnt,
                                                      unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_tag_rndv_zcopy(ep, tag, header, header_length, iov, iovcnt, flags,
                                            comp);
}

/* Forgets an offer, locally and without a completion, once the peer is known not to need it. */
UCT_INLINE_API ucs_status_t uct_ep_tag_rndv_cancel(uct_ep_h ep, void *op)
{
    return ep->iface->ops.ep_tag_rndv_cancel(ep, op);
}

/* Sends a tag and a header alone, for a rendezvous that the user carries out. */
UCT_INLINE_API ucs_status_t uct_ep_tag_rndv_request(uct_ep_h ep, uct_tag_t tag, const void *header,
                                                    unsigned header_length, unsigned flags)
{
    return ep->iface->ops.ep_tag_rndv_request(ep, tag, header, header_length, flags);
}

/*
 * Connecting by socket address
 */

/* Needs a component with UCT_COMPONENT_FLAG_CM. */
ucs_status_t uct_cm_open(uct_component_h component, uct_worker_h worker,
                         const uct_cm_config_t *config, uct_cm_h *cm_p);

/* Destroy its listeners and endpoints first. */
void uct_cm_close(uct_cm_h cm);

enum uct_cm_attr_field {
    UCT_CM_ATTR_FIELD_MAX_CONN_PRIV = UCS_BIT(0)
};

struct uct_cm_attr {
    uint64_t field_mask;
    size_t max_conn_priv; /* bytes of private data each way */
};

ucs_status_t uct_cm_query(uct_cm_h cm, uct_cm_attr_t *cm_attr);

enum uct_listener_params_field {
    UCT_LISTENER_PARAM_FIELD_BACKLOG = UCS_BIT(0),
    UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB = UCS_BIT(1),
    UCT_LISTENER_PARAM_FIELD_USER_DATA = UCS_BIT(2)
};

struct uct_listener_params {
    uint64_t field_mask;
    int backlog;
    uct_cm_listener_conn_request_callback_t conn_request_cb;
    void *user_data;
};

/* Port 0 picks a free one. UCS_ERR_BUSY means that the address is taken. */
ucs_status_t uct_listener_create(uct_cm_h cm, const struct sockaddr *saddr, socklen_t socklen,
                                 const uct_listener_params_t *params, uct_listener_h *listener_p);

/* Stops listening. Endpoints that were accepted stay up. */
void uct_listener_destroy(uct_listener_h listener);

enum uct_listener_attr_field {
    UCT_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0)
};

struct uct_listener_attr {
    uint64_t field_mask;
    struct sockaddr_storage sockaddr;
};

/* Gives the bound address, with its real port. */
ucs_status_t uct_listener_query(uct_listener_h listener, uct_listener_attr_t *listener_attr);

/* Uses up the request. The client's connect callback gets UCS_ERR_REJECTED. */
ucs_status_t uct_listener_reject(uct_listener_h listener, uct_conn_request_h conn_request);

enum uct_ep_connect_params_field {
    UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA = UCS_BIT(0),
    UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH = UCS_BIT(1)
};

struct uct_ep_connect_params {
    uint64_t field_mask;
    const void *private_data;
    size_t private_data_length;
};

/* Client: sends the request and its private data, once cm_resolve_cb has been called. */
ucs_status_t uct_ep_connect(uct_ep_h ep, const uct_ep_connect_params_t *params);

/* Client: tells the server that its answer arrived and this side is ready. */
ucs_status_t uct_cm_client_ep_conn_notify(uct_ep_h ep);

/* Ends a connection in good order; both sides call it. UCS_INPROGRESS means that disconnect_cb
 * is still to come, UCS_ERR_BUSY that the connection is not up yet, and UCS_ERR_NOT_CONNECTED
 * that it has ended already. `flags` is 0. */
ucs_status_t uct_ep_disconnect(uct_ep_h ep, unsigned flags);

typedef enum {
    UCT_SOCKADDR_ACC_LOCAL, /* to listen on */
    UCT_SOCKADDR_ACC_REMOTE /* to connect to */
} uct_sockaddr_accessibility_t;

/* Nonzero if a domain with UCT_MD_FLAG_SOCKADDR can use the address. */
int uct_md_is_sockaddr_accessible(uct_md_h md, const ucs_sock_addr_t *sockaddr,
                                  uct_sockaddr_accessibility_t mode);

/* Answer a request to an interface that was opened as a socket-address server. */
ucs_status_t uct_iface_accept(uct_iface_h iface, uct_conn_request_h conn_request);
ucs_status_t uct_iface_reject(uct_iface_h iface, uct_conn_request_h conn_request);

END_C_DECLS

#endif
