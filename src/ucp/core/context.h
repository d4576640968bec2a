#ifndef UCP_CORE_CONTEXT_H
#define UCP_CORE_CONTEXT_H

#include <ucp/api/ucp.h>
#include <ucp/core/ids.h>
#include <ucs/debug/log.h>
#include <uct/base/iface.h>

#define UCP_MAX_LANES     32
#define UCP_MAX_RAILS     4
#define UCP_MAX_OMISSIONS 8

/* A posted buffer must hold this, since a device fails a connection rather than truncate. */
#define UCP_OFFLOAD_MAX_EAGER (8 * UCS_KBYTE)

typedef struct {
    size_t threshold;
    size_t force_threshold;
    size_t bounce_size;
    int is_rendezvous_in_software;
} ucp_offload_options_t;

typedef struct ucp_options {
    ucs_config_allow_list_t transports;
    ucs_config_allow_list_t net_devices;
    ucs_config_scoped_size_t rendezvous;
    size_t backlog_limit;
    unsigned max_rails;
    unsigned long num_eps;
    int memtype_copy;
    ucp_offload_options_t offload;
    int shows_protocols;
} ucp_options_t;

/* A setting that ucp_config_modify() keeps for the transports. */
typedef struct {
    ucs_list_link_t link;
    char *value;
    char name[];
} ucp_setting_t;

struct ucp_config {
    ucp_options_t options;
    char env_prefix[64]; /* the application's, such as "MPI" */
    ucs_list_link_t transport_settings;
};

/* What each worker opens one interface on. */
typedef struct ucp_resource {
    uct_md_h md;
    const uct_transport_t *transport;
    void *config;
    char *devices;    /* with commas between */
    int is_requested; /* by name, so that failing to open it is an error */
} ucp_resource_t;

/* A transport that has no resource. */
typedef struct {
    const char *transport;
    const char *reason;
} ucp_omission_t;

typedef struct ucp_context {
    uint64_t features;
    size_t request_size;
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    int is_shared;
    ucs_config_scoped_size_t rendezvous;
    size_t backlog_limit;
    unsigned max_rails;
    int expects_crowd;
    ucp_offload_options_t offload;
    ucp_tag_t tag_sender_mask;
    int shows_protocols;
    uint64_t memory_types;
    char name[UCP_ENTITY_NAME_MAX];

    ucp_resource_t resources[UCP_MAX_LANES]; /* best first */
    unsigned num_resources;
    ucp_omission_t omissions[UCP_MAX_OMISSIONS];
    unsigned num_omissions;
    char no_rdma[256];
    char no_port[256];            /* the reason of those that found no port */
    uct_component_h cm_component; /* or NULL */

    pthread_rwlock_t lock; /* for changes to the two below, and see ucp_memory_enter() */
    ucp_ids_t memory_keys;
    ucs_list_link_t memory;
} ucp_context_t;

/* A field of a parameter struct if its bit is set, and otherwise the fallback. */
#define UCP_PARAM(params, bit, field, fallback)                                                    \
    ((params)->field_mask & (bit) ? (params)->field : (fallback))

ucs_status_t ucp_resources_select(ucp_context_t *context, const ucp_config_t *config);
void ucp_resources_release(ucp_context_t *context);

/* The name that was asked for, or else the object's address. */
void ucp_set_name(char name[UCP_ENTITY_NAME_MAX], const char *wanted, const void *object);

/* Writes one message, and returns UCS_ERR_INVALID_PARAM. */
#define ucp_refuse(...)     (ucs_error(__VA_ARGS__), UCS_ERR_INVALID_PARAM)
#define ucp_refuse_ptr(...) UCS_STATUS_PTR(ucp_refuse(__VA_ARGS__))

#endif
