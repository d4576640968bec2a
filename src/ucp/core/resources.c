/* Chooses transports and devices by UCX_TLS and UCX_NET_DEVICES. */
#include <ucp/core/filter.h>

#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
    const ucp_config_t *config;
    ucp_filter_t transports;
    ucp_filter_t devices;
    unsigned num_offered, num_allowed; /* devices of the transport in hand */
    char offered[512];
    char notes[512]; /* on ports that cannot be offered */
} selection_t;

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
        !ucp_filter_allows_device(&selection->devices, name)) {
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

/* So many leave room for both RC and DC. */
#define MAX_PORTS ((UCP_MAX_LANES - 3) / 2)

static unsigned count_ports(const ucp_context_t *context, const uct_transport_t *transport)
{
    unsigned count = 0;

    for (unsigned i = 0; i < context->num_resources; i++) {
        count += strcmp(uct_transport_protocol(context->resources[i].transport),
                        uct_transport_protocol(transport)) == 0;
    }
    return count;
}

/* The last lane is left for TCP, which may be all that reaches some peer. */
static ucs_status_t add_port(ucp_context_t *context, const selection_t *selection,
                             const ucp_resource_t *model, uct_component_h component,
                             const char *domain, const char *port)
{
    ucp_resource_t resource = {.transport = model->transport, .is_requested = model->is_requested};

    if (is_served(context, model->transport, port)) {
        return UCS_OK;
    }
    if (context->num_resources >= UCP_MAX_LANES - 1 ||
        count_ports(context, model->transport) == MAX_PORTS) {
        ucs_diag("%s leaves out %s, as it has enough ports; choose with UCX_NET_DEVICES",
                 model->transport->name, port);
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
    int is_allowed = status == UCS_OK && ucp_filter_allows_transport(&selection->transports,
                                                                     transport, resource.config);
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

static ucs_status_t report(const ucp_context_t *context, const selection_t *selection)
{
    char missing[1024] = "";

    ucp_filter_list_unmatched(&selection->transports, "UCX_TLS", missing, sizeof(missing));
    ucp_filter_list_unmatched(&selection->devices, "UCX_NET_DEVICES", missing, sizeof(missing));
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
    ucs_status_t status = ucp_filter_check_transports(&config->options.transports.array);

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
    context->memory_types =
        UCS_BIT(UCS_MEMORY_TYPE_HOST) | ucp_filter_gpu_types(&selection.transports);
    return status == UCS_OK ? report(context, &selection) : status;
}

void ucp_resources_release(ucp_context_t *context)
{
    for (unsigned i = 0; i < context->num_resources; i++) {
        release_resource(&context->resources[i]);
    }
}
