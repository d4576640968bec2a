#include <tools/common/cli.h>
#include <tools/common/devices.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
    device_t *items;
    unsigned count;
} list_t;

static ucs_status_t open_md(const device_t *device, uct_md_h *md_p)
{
    uct_md_config_t *config;

    cli_require(uct_md_config_read(device->component, NULL, NULL, &config), "read the settings");
    ucs_status_t status = uct_md_open(device->component, device->md.md_name, config, md_p);
    uct_config_release(config);
    return status;
}

static void add_md(list_t *list, device_t device)
{
    uct_tl_resource_desc_t *resources;
    unsigned count;
    uct_md_h md;

    ucs_status_t status = open_md(&device, &md);
    if (status != UCS_OK) {
        cli_error("cannot open memory domain %s: %s", device.md.md_name, ucs_status_string(status));
        return;
    }

    cli_require(uct_md_query_tl_resources(md, &resources, &count), "list the devices");
    for (unsigned i = 0; i < count; i++) {
        device_t *items = reallocarray(list->items, list->count + 1, sizeof(*items));
        if (items == NULL) {
            cli_fatal("out of memory for the list of devices");
        }
        device.tl = resources[i];
        items[list->count++] = device;
        list->items = items;
    }
    uct_release_tl_resource_list(resources);
    uct_md_close(md);
}

static void add_component(list_t *list, uct_component_h component)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};

    cli_require(uct_component_query(component, &attr), "count the memory domains");
    attr.field_mask |= UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = cli_calloc(attr.md_resource_count, sizeof(*attr.md_resources));
    cli_require(uct_component_query(component, &attr), "list the memory domains");
    for (unsigned i = 0; i < attr.md_resource_count; i++) {
        add_md(list, (device_t){.component = component, .md = attr.md_resources[i]});
    }
    free(attr.md_resources);
}

static const char *resolve_alias(const list_t *list, const char *name)
{
    static const char *const shm_names[] = {"posix", "sysv", "mm", "sm", "cma"};

    for (unsigned i = 0; i < list->count; i++) {
        if (strcasecmp(name, list->items[i].tl.tl_name) == 0) {
            return name;
        }
    }
    for (unsigned i = 0; i < CLI_COUNT(shm_names); i++) {
        if (strcasecmp(name, shm_names[i]) == 0) {
            return "shm";
        }
    }
    return name;
}

device_t *device_list(const char *transport, unsigned *count_p)
{
    uct_component_h *components;
    list_t list = {0};
    unsigned count;

    cli_require(uct_query_components(&components, &count), "list the components");
    for (unsigned i = 0; i < count; i++) {
        add_component(&list, components[i]);
    }
    uct_release_component_list(components);

    transport = resolve_alias(&list, transport);
    *count_p = 0;
    for (unsigned i = 0; i < list.count; i++) {
        if (!*transport || strcasecmp(transport, list.items[i].tl.tl_name) == 0) {
            list.items[(*count_p)++] = list.items[i];
        }
    }
    return list.items;
}

static ucs_status_t open_iface(const device_t *device, device_handles_t *handles)
{
    uct_iface_params_t params = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = device->tl.tl_name, .dev_name = device->tl.dev_name},
    };
    uct_iface_config_t *config;

    cli_require(uct_md_iface_config_read(handles->md, device->tl.tl_name, NULL, NULL, &config),
                "read the settings");
    ucs_status_t status =
        uct_iface_open(handles->md, handles->worker, &params, config, &handles->iface);
    uct_config_release(config);
    return status;
}

ucs_status_t device_open(const device_t *device, ucs_async_mode_t async_mode,
                         ucs_thread_mode_t thread_mode, device_handles_t *handles)
{
    *handles = (device_handles_t){0};

    ucs_status_t status = ucs_async_context_create(async_mode, &handles->async);
    if (status == UCS_OK) {
        status = uct_worker_create(handles->async, thread_mode, &handles->worker);
    }
    if (status == UCS_OK) {
        status = open_md(device, &handles->md);
    }
    if (status == UCS_OK) {
        status = uct_md_query(handles->md, &handles->md_attr);
    }
    if (status == UCS_OK) {
        status = open_iface(device, handles);
    }
    return status == UCS_OK ? uct_iface_query(handles->iface, &handles->attr) : status;
}

void device_close(device_handles_t *handles)
{
    if (handles->iface) {
        uct_iface_close(handles->iface);
    }
    if (handles->md) {
        uct_md_close(handles->md);
    }
    if (handles->worker) {
        uct_worker_destroy(handles->worker);
    }
    if (handles->async) {
        ucs_async_context_destroy(handles->async);
    }
    *handles = (device_handles_t){0};
}
