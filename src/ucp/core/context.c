#include <ucp/core/context.h>

#include <ucp/core/request.h>
#include <ucp/rma/memory.h>

#include <stdlib.h>

#define KNOWN_FEATURES                                                                             \
    (UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |                   \
     UCP_FEATURE_WAKEUP | UCP_FEATURE_STREAM | UCP_FEATURE_AM | UCP_FEATURE_EXPORTED_MEMH |        \
     UCP_FEATURE_DEVICE)

/* Past this many endpoints, a device's cache no longer holds a queue pair for each. */
#define CROWD 64

#define TEXT(number)               #number
#define VERSION_TEXT(major, minor) TEXT(major) "." TEXT(minor) ".0"

void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    *major = UCP_API_MAJOR;
    *minor = UCP_API_MINOR;
    *release = 0;
}

const char *ucp_get_version_string(void)
{
    return VERSION_TEXT(UCP_API_MAJOR, UCP_API_MINOR);
}

ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr)
{
    if (attr->field_mask & UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL) {
        attr->max_thread_level = UCS_THREAD_MODE_MULTI;
    }
    return UCS_OK;
}

void ucp_set_name(char name[UCP_ENTITY_NAME_MAX], const char *wanted, const void *object)
{
    if (wanted != NULL) {
        ucs_strncpy_safe(name, wanted, UCP_ENTITY_NAME_MAX);
    } else {
        snprintf(name, UCP_ENTITY_NAME_MAX, "%p", object);
    }
}

static ucs_status_t create(const ucp_params_t *params, const ucp_config_t *config,
                           ucp_context_h *context_p)
{
    ucp_context_t *context = calloc(1, sizeof(*context));

    if (context == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    context->features = params->features;
    context->request_size = UCP_PARAM(params, UCP_PARAM_FIELD_REQUEST_SIZE, request_size, 0);
    context->request_init = UCP_PARAM(params, UCP_PARAM_FIELD_REQUEST_INIT, request_init, NULL);
    context->request_cleanup =
        UCP_PARAM(params, UCP_PARAM_FIELD_REQUEST_CLEANUP, request_cleanup, NULL);
    context->is_shared = UCP_PARAM(params, UCP_PARAM_FIELD_MT_WORKERS_SHARED, mt_workers_shared, 0);
    context->expects_crowd =
        (config->options.num_eps != UCS_ULUNITS_AUTO
             ? config->options.num_eps
             : UCP_PARAM(params, UCP_PARAM_FIELD_ESTIMATED_NUM_EPS, estimated_num_eps, 1)) > CROWD;
    context->rendezvous = config->options.rendezvous;
    context->backlog_limit = config->options.backlog_limit;
    context->offload = config->options.offload;
    context->offload.bounce_size = ucs_min(
        ucs_max(context->offload.bounce_size, (size_t)UCP_OFFLOAD_MAX_EAGER), (size_t)UCS_MBYTE);
    context->tag_sender_mask =
        UCP_PARAM(params, UCP_PARAM_FIELD_TAG_SENDER_MASK, tag_sender_mask, 0);
    context->shows_protocols = config->options.shows_protocols;
    context->max_rails = ucs_min(ucs_max(config->options.max_rails, 1u), (unsigned)UCP_MAX_RAILS);
    ucp_set_name(context->name, UCP_PARAM(params, UCP_PARAM_FIELD_NAME, name, NULL), context);
    context->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    ucs_list_head_init(&context->memory);

    ucs_status_t status = ucp_resources_select(context, config);
    if (status != UCS_OK) {
        ucp_cleanup(context);
        return status;
    }
    *context_p = context;
    return UCS_OK;
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *params,
                              const ucp_config_t *config, ucp_context_h *context_p)
{
    ucp_config_t *defaults;

    if (major != UCP_API_MAJOR || minor > UCP_API_MINOR) {
        ucs_warn("the program was built for UCP %u.%u, and this library has %s", major, minor,
                 ucp_get_version_string());
    }
    if (params == NULL || !(params->field_mask & UCP_PARAM_FIELD_FEATURES)) {
        return ucp_refuse("ucp_init needs UCP_PARAM_FIELD_FEATURES");
    }
    if (params->features & ~KNOWN_FEATURES) {
        return ucp_refuse("ucp_init: 0x%lx are not features", params->features & ~KNOWN_FEATURES);
    }
    if (config != NULL) {
        return create(params, config, context_p);
    }

    ucs_status_t status = ucp_config_read(NULL, NULL, &defaults);
    if (status == UCS_OK) {
        status = create(params, defaults, context_p);
        ucp_config_release(defaults);
    }
    return status;
}

void ucp_cleanup(ucp_context_h context)
{
    ucp_memory_cleanup(context);
    ucp_resources_release(context);
    pthread_rwlock_destroy(&context->lock);
    free(context);
}

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr)
{
    if (attr->field_mask & UCP_ATTR_FIELD_REQUEST_SIZE) {
        attr->request_size = sizeof(ucp_request_t);
    }
    if (attr->field_mask & UCP_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = context->is_shared ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) {
        attr->memory_types = context->memory_types;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_NAME) {
        ucs_strncpy_safe(attr->name, context->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE) {
        attr->device_counter_size = sizeof(uint64_t);
    }
    return UCS_OK;
}
