/* Chooses transports and devices by UCX_TLS and UCX_NET_DEVICES. */
#include <ucp/core/context.h>

#include <ucs/sys/math.h>
#include <uct/base/gpu.h>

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
    unsigned num_offered, num_allowed; /* devices of the transport in hand */
    char offered[512];
    char notes[512]; /* on ports that cannot be offered */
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

static int is_excluded(const ucs_config_allow_list_t *list, const uct_transport_t *transport,
                       void *config)
{
    if (lists_transport(list, transport->name)) {
        return 1;
    }
    if (transport->survives != NULL) {
        return !transport->survives(lists_transport, list, config);
    }
    for (const char *const *alias = transport->aliases; alias != NULL && *alias != NULL; alias++) {
        if (lists_transport(list, *alias)) {
            return 1;
        }
    }
    return 0;
}

static int allows_transport(filter_t *filter, const uct_transport_t *transport, void *config)
{
    const ucs_config_allow_list_t *list = filter->list;
    int is_named = 0;
    char name[32];

    if (list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE) {
        return !is_excluded(list, transport, config);
    }
    for (unsigned i = 0; i < list->array.count; i++) {
        plain_name(list->array.names[i], name, sizeof(name));
        if (uct_transport_is_named(transport, name)) {
            filter->matched[i] = 1;
            is_named = 1;
        }
    }
    return is_named || list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL;
}

/* A list that only omits CUDA leaves it on, since a GPU buffer would then crash the program. */
static uint64_t choose_gpu_types(filter_t *filter)
{
    static const char *const names[] = {"cuda", "cuda_copy", "cuda_ipc", "gdr_copy", NULL};
    const ucs_config_allow_list_t *list = filter->list;
    char name[32];

    if (list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE &&
        (lists_transport(list, "cuda") || lists_transport(list, "cuda_copy"))) {
        return 0;
    }
    uint64_t types = uct_gpu_types();
    for (unsigned i = 0; types != 0 && i < list->array.count; i++) {
        if (ucs_string_find(plain_name(list->array.names[i], name, sizeof(name)), names) >= 0) {
            filter->matched[i] = 1;
        }
    }
    return types;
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

static int offer_device(selection_t *selection, const uct_transport_t *transport, const char *name)
{
    ucs_string_append(selection->offered, sizeof(selection->offered), " %s/%s", transport->name,
                      name);
    selection->num_offered++;
    if (transport->device_type == UCT_DEVICE_TYPE_NET &&
        !allows_device(&selection->devices, name)) {
        return 0;
    }
    selection->num_allowed++;
    return 1;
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

        if (offer_device(selection, transport, name)) {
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

static int is_served(const ucp_context_t *context, const uct_transport_t *transport,
                     const char *port)
{
    for (unsigned i = 0; i < context->num_resources; i++) {
        const ucp_resource_t *other = &context->resources[i];

        if (strcmp(other->devices, port) == 0 && strcmp(uct_transport_protocol(other->transport),
                                                        uct_transport_protocol(transport)) == 0) {
            return 1;
        }
    }
    return 0;
}

/* The last lane is left for TCP, which may be all that reaches some peer. */
static ucs_status_t add_port(ucp_context_t *context, const selection_t *selection,
                             const ucp_resource_t *model, uct_component_h component,
                             const char *domain, const char *port)
{
    ucp_resource_t resource = {.transport = model->transport, .is_requested = model->is_requested};

    if (context->num_resources >= UCP_MAX_LANES - 1 || is_served(context, model->transport, port)) {
        return UCS_OK;
    }
    ucs_status_t status = read_settings(selection->config, model->transport, &resource.config);
    if (status == UCS_OK) {
        resource.devices = strdup(port);
        status = resource.devices ? uct_md_open(component, domain, NULL, &resource.md)
                                  : UCS_ERR_NO_MEMORY;
    }
    if (status != UCS_OK) {
        release_resource(&resource);
        return status;
    }
    context->resources[context->num_resources++] = resource;
    return UCS_OK;
}

/* Makes a resource of each port. A device that does not open has said why, and is left out. */
static ucs_status_t choose_ports(ucp_context_t *context, selection_t *selection,
                                 uct_component_h component, const ucp_resource_t *model,
                                 int is_allowed)
{
    uct_md_resource_desc_t domains[UCT_DEVICE_MAX_DOMAINS];
    char ports[UCT_DEVICE_MAX_PORTS][UCT_DEVICE_NAME_MAX];
    unsigned num_domains = component->domains->list(domains);
    char notes[sizeof(selection->notes)] = "";
    ucs_status_t status = UCS_OK;
    uct_md_h md;

    for (unsigned i = 0; i < num_domains && status == UCS_OK; i++) {
        if (uct_md_open(component, domains[i].md_name, NULL, &md) != UCS_OK) {
            continue;
        }
        unsigned count = uct_transport_drives(model->transport, md)
                             ? component->domains->ports(md, ports, notes, sizeof(notes))
                             : 0;
        for (unsigned j = 0; j < count && status == UCS_OK; j++) {
            if (offer_device(selection, model->transport, ports[j]) && is_allowed) {
                status =
                    add_port(context, selection, model, component, domains[i].md_name, ports[j]);
            }
        }
        uct_md_close(md);
    }
    /* Each transport of these ports finds the same faults. */
    if (strlen(notes) > strlen(selection->notes)) {
        memcpy(selection->notes, notes, sizeof(notes));
    }
    return status;
}

static void omit(ucp_context_t *context, const char *transport, const char *reason)
{
    if (context->num_omissions < UCP_MAX_OMISSIONS) {
        context->omissions[context->num_omissions++] = (ucp_omission_t){transport, reason};
    }
}

static const char *why_omitted(ucp_context_t *context, const selection_t *selection,
                               uct_component_h component)
{
    int length = (int)strlen(selection->notes) - (int)strlen("; ");

    if (selection->num_allowed > 0) {
        return "better transports take its place";
    }
    if (selection->num_offered > 0) {
        return "UCX_NET_DEVICES leaves out its devices";
    }
    if (component->domains == NULL) {
        return "it has no working device";
    }
    snprintf(context->no_port, sizeof(context->no_port), "no working port suits it%s%.*s%s",
             length > 0 ? " (" : "", ucs_max(ucs_min(length, 200), 0), selection->notes,
             length > 0 ? ")" : "");
    return context->no_port;
}

static ucs_status_t consider(ucp_context_t *context, selection_t *selection,
                             uct_component_h component, const uct_transport_t *transport)
{
    ucp_resource_t resource = {.transport = transport,
                               .is_requested =
                                   selection->transports.list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW};
    ucs_status_t status = read_settings(selection->config, transport, &resource.config);
    int is_allowed =
        status == UCS_OK && allows_transport(&selection->transports, transport, resource.config);
    unsigned earlier = context->num_resources;

    selection->num_offered = selection->num_allowed = 0;
    /* A transport that is left out still has devices that UCX_NET_DEVICES may rightly name. */
    if (is_allowed || (status == UCS_OK && selection->devices.list->array.count > 0)) {
        status = component->domains
                     ? choose_ports(context, selection, component, &resource, is_allowed)
                     : choose_devices(selection, &resource);
    }
    if (status == UCS_OK && is_allowed && resource.devices != NULL && resource.devices[0] != '\0' &&
        context->num_resources < UCP_MAX_LANES) {
        status = uct_md_open(component, component->name, NULL, &resource.md);
    }
    if (resource.md != NULL) {
        context->resources[context->num_resources++] = resource;
    } else {
        release_resource(&resource);
    }
    if (context->num_resources == earlier) {
        omit(context, transport->name,
             is_allowed ? why_omitted(context, selection, component) : "UCX_TLS leaves it out");
    }
    return status;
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
        ucs_error("no transport is left to use: %s%ssee ucx_info -d", missing, selection->notes);
        return UCS_ERR_NO_DEVICE;
    }
    if (missing[0] != '\0') {
        ucs_warn("%s%sgoing on with what there is of%s", missing, selection->notes,
                 selection->offered);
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

    const char *absence = uct_module_ib_absence();
    if (absence != NULL) {
        omit(context, "rdma",
             ucs_strncpy_safe(context->no_rdma, absence, sizeof(context->no_rdma)));
    }
    context->memory_types = UCS_BIT(UCS_MEMORY_TYPE_HOST) | choose_gpu_types(&selection.transports);
    return status == UCS_OK ? report(context, &selection) : status;
}

void ucp_resources_release(ucp_context_t *context)
{
    for (unsigned i = 0; i < context->num_resources; i++) {
        release_resource(&context->resources[i]);
    }
}
