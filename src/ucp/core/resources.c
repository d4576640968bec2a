/* Chooses transports and devices by UCX_TLS and UCX_NET_DEVICES. */
#include <ucp/core/context.h>

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Valid in UCX_TLS wherever they come from, so that one setting can serve every cluster. */
static const char *const transport_names[] = {
    "self",     "shm",      "sm",        "mm",       "posix",    "sysv",     "cma",
    "tcp",      "knem",     "xpmem",     "ib",       "rc",       "rc_v",     "rc_x",
    "rc_verbs", "rc_mlx5",  "dc",        "dc_x",     "dc_mlx5",  "ud",       "ud_v",
    "ud_x",     "ud_verbs", "ud_mlx5",   "srd",      "gga",      "gga_mlx5", "rc_gda",
    "ugni",     "cuda",     "cuda_copy", "cuda_ipc", "gdr_copy", "rocm",     "rocm_copy",
    "rocm_ipc", "ze",       "ze_copy",   "sockcm",   "rdmacm",   NULL};

/* A list from the settings, and which of its names have matched something. */
typedef struct {
    const ucs_config_allow_list_t *list;
    char matched[UCS_CONFIG_ARRAY_MAX];
} filter_t;

typedef struct {
    const ucp_config_t *config;
    filter_t transports;
    filter_t devices;
    char offered[512];
} selection_t;

/* UCX lets a name start with \ to mean no alias, and end in :aux. Neither matters here. */
static const char *plain_name(const char *entry, char *name, size_t size)
{
    ucs_strncpy_safe(name, entry + (entry[0] == '\\'), size);
    name[strcspn(name, ":")] = '\0';
    return name;
}

static int lists_transport(const void *list, const char *wanted)
{
    const ucs_config_names_array_t *array = &((const ucs_config_allow_list_t *)list)->array;
    char name[32];

    for (unsigned i = 0; i < array->count; i++) {
        if (strcasecmp(plain_name(array->names[i], name, sizeof(name)), wanted) == 0) {
            return 1;
        }
    }
    return 0;
}

static ucs_status_t check_spelling(const ucs_config_names_array_t *array)
{
    char name[32];

    for (unsigned i = 0; i < array->count; i++) {
        if (ucs_string_find(plain_name(array->names[i], name, sizeof(name)), transport_names) >=
            0) {
            continue;
        }
        const char *meant =
            ucs_string_closest(name, transport_names, ucs_static_array_size(transport_names) - 1);
        if (meant != NULL) {
            return ucp_refuse("UCX_TLS: there is no transport '%s'; did you mean %s?",
                              array->names[i], meant);
        }
    }
    return UCS_OK;
}

static int allows_transport(filter_t *filter, uct_component_h component,
                            const uct_transport_t *transport, void *config)
{
    const ucs_config_allow_list_t *list = filter->list;
    int is_named = 0;
    char name[32];

    if (list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE) {
        return !lists_transport(list, transport->name) &&
               (transport->survives == NULL || transport->survives(lists_transport, list, config));
    }
    for (unsigned i = 0; i < list->array.count; i++) {
        plain_name(list->array.names[i], name, sizeof(name));
        if (uct_transport_find(component, name) == transport) {
            filter->matched[i] = 1;
            is_named = 1;
        }
    }
    return is_named || list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL;
}

static int allows_device(filter_t *filter, const char *device)
{
    const ucs_config_allow_list_t *list = filter->list;
    int is_named = 0;

    for (unsigned i = 0; i < list->array.count; i++) {
        if (strcasecmp(list->array.names[i], device) == 0) {
            filter->matched[i] = 1;
            is_named = 1;
        }
    }
    return list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW ? is_named : !is_named;
}

static ucs_status_t read_settings(const ucp_config_t *config, const uct_transport_t *transport,
                                  void **options_p)
{
    const ucp_setting_t *setting;
    ucs_status_t status = uct_config_read(transport->config, config->env_prefix, NULL, options_p);

    if (status != UCS_OK) {
        return status;
    }
    ucs_list_for_each(setting, &config->transport_settings, link) {
        status = uct_config_modify(*options_p, setting->name, setting->value);
        if (status != UCS_OK && status != UCS_ERR_NO_ELEM) {
            return status;
        }
    }
    return UCS_OK;
}

static ucs_status_t choose_devices(selection_t *selection, ucp_resource_t *resource)
{
    const uct_transport_t *transport = resource->transport;
    uct_tl_resource_desc_t *devices;
    unsigned count;
    ucs_status_t status = transport->query_devices(&devices, &count);

    if (status != UCS_OK) {
        return status;
    }

    size_t size = count * (UCT_DEVICE_NAME_MAX + 1) + 1;
    resource->devices = calloc(1, size);
    for (unsigned i = 0; resource->devices != NULL && i < count; i++) {
        const char *name = devices[i].dev_name;

        ucs_string_append(selection->offered, sizeof(selection->offered), " %s/%s", transport->name,
                          name);
        if (transport->device_type != UCT_DEVICE_TYPE_NET ||
            allows_device(&selection->devices, name)) {
            ucs_string_append(resource->devices, size, "%s%s", resource->devices[0] ? "," : "",
                              name);
        }
    }
    free(devices);
    return resource->devices ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static void release_resource(ucp_resource_t *resource)
{
    if (resource->md != NULL) {
        uct_md_close(resource->md);
    }
    if (resource->config != NULL) {
        uct_config_release(resource->config);
    }
    free(resource->devices);
}

static ucs_status_t consider(ucp_context_t *context, selection_t *selection,
                             uct_component_h component, const uct_transport_t *transport)
{
    ucp_resource_t resource = {.transport = transport,
                               .is_requested =
                                   selection->transports.list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW};
    ucs_status_t status = read_settings(selection->config, transport, &resource.config);
    int is_allowed = status == UCS_OK && allows_transport(&selection->transports, component,
                                                          transport, resource.config);

    /* A transport that is left out still has devices that UCX_NET_DEVICES may rightly name. */
    if (is_allowed || (status == UCS_OK && selection->devices.list->array.count > 0)) {
        status = choose_devices(selection, &resource);
    }
    if (status == UCS_OK && is_allowed && resource.devices[0] != '\0' &&
        context->num_resources < UCP_MAX_LANES) {
        status = uct_md_open(component, component->name, NULL, &resource.md);
    }
    if (resource.md == NULL) {
        release_resource(&resource);
        return status;
    }
    context->resources[context->num_resources++] = resource;
    return UCS_OK;
}

static void list_unmatched(const filter_t *filter, const char *variable, char *text, size_t size)
{
    const ucs_config_names_array_t *array = &filter->list->array;
    unsigned listed = 0;

    for (unsigned i = 0; filter->list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW && i < array->count;
         i++) {
        if (!filter->matched[i]) {
            ucs_string_append(text, size, "%s%s", listed++ ? ", " : "", array->names[i]);
        }
    }
    if (listed > 0) {
        ucs_string_append(text, size, " in %s %s not available; ", variable,
                          listed > 1 ? "are" : "is");
    }
}

static ucs_status_t report(const ucp_context_t *context, const selection_t *selection)
{
    char missing[1024] = "";

    list_unmatched(&selection->transports, "UCX_TLS", missing, sizeof(missing));
    list_unmatched(&selection->devices, "UCX_NET_DEVICES", missing, sizeof(missing));
    if (context->num_resources == 0) {
        ucs_error("no transport is left to use: %ssee ucx_info -d", missing);
        return UCS_ERR_NO_DEVICE;
    }
    if (missing[0] != '\0') {
        ucs_warn("%sgoing on with what there is of%s", missing, selection->offered);
    }
    return UCS_OK;
}

ucs_status_t ucp_resources_select(ucp_context_t *context, const ucp_config_t *config)
{
    selection_t selection = {.config = config,
                             .transports.list = &config->options.transports,
                             .devices.list = &config->options.net_devices};
    uct_component_h *components;
    unsigned count;
    ucs_status_t status = check_spelling(&config->options.transports.array);

    if (status != UCS_OK || (status = uct_query_components(&components, &count)) != UCS_OK) {
        return status;
    }
    for (unsigned i = 0; i < count; i++) {
        for (const uct_transport_t *const *tl = components[i]->transports;
             *tl != NULL && status == UCS_OK; tl++) {
            status = consider(context, &selection, components[i], *tl);
        }
        if (context->cm_component == NULL && components[i]->cm_open != NULL) {
            context->cm_component = components[i];
        }
    }
    uct_release_component_list(components);
    return status == UCS_OK ? report(context, &selection) : status;
}

void ucp_resources_release(ucp_context_t *context)
{
    for (unsigned i = 0; i < context->num_resources; i++) {
        release_resource(&context->resources[i]);
    }
}
