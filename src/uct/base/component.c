/* The list of components, and what each offers. */
#include <uct/base/transport.h>

#include <ucs/debug/log.h>

#include <stdlib.h>
#include <string.h>

/* Best first, which is the order that UCP tries them in. RDMA goes just before TCP. */
static const uct_component_h components[] = {&uct_self_component, &uct_shm_component,
                                             &uct_tcp_component};

const char *uct_device_type_names[] = {
    [UCT_DEVICE_TYPE_NET] = "network",
    [UCT_DEVICE_TYPE_SHM] = "intra-node",
    [UCT_DEVICE_TYPE_ACC] = "accelerator",
    [UCT_DEVICE_TYPE_SELF] = "loopback",
};

__attribute__((constructor)) static void register_settings(void)
{
    for (size_t i = 0; i < ucs_static_array_size(components); i++) {
        for (const uct_transport_t *const *tl = components[i]->transports; *tl != NULL; tl++) {
            if ((*tl)->config != NULL) {
                ucs_config_register((*tl)->config);
            }
        }
    }
}

ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    uct_component_h ib = uct_module_ib();

    *components_p = malloc(sizeof(components) + sizeof(ib));
    if (*components_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *num_components_p = 0;
    for (size_t i = 0; i < ucs_static_array_size(components); i++) {
        if (components[i] == &uct_tcp_component && ib != NULL) {
            (*components_p)[(*num_components_p)++] = ib;
        }
        (*components_p)[(*num_components_p)++] = components[i];
    }
    return UCS_OK;
}

void uct_release_component_list(uct_component_h *list)
{
    free(list);
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *attr)
{
    uct_md_resource_desc_t domains[UCT_DEVICE_MAX_DOMAINS];
    unsigned count = 1;

    if (component->domains != NULL) {
        count = component->domains->list(domains);
    } else {
        ucs_strncpy_safe(domains->md_name, component->name, UCT_MD_NAME_MAX);
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_NAME) {
        ucs_strncpy_safe(attr->name, component->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT) {
        attr->md_resource_count = count;
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES) {
        memcpy(attr->md_resources, domains, count * sizeof(*domains));
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_FLAGS) {
        attr->flags = (component->cm_open ? UCT_COMPONENT_FLAG_CM : 0) |
                      (component->shares_memory ? UCT_COMPONENT_FLAG_RKEY_PTR : 0);
    }
    return UCS_OK;
}

const uct_transport_t *uct_transport_find(uct_component_h component, const char *name)
{
    for (const uct_transport_t *const *tl = component->transports; *tl != NULL; tl++) {
        if (uct_transport_is_named(*tl, name)) {
            return *tl;
        }
    }
    return NULL;
}

ucs_status_t uct_transport_query_memory(uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    *devices_p = calloc(1, sizeof(**devices_p));
    if (*devices_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucs_strncpy_safe((*devices_p)->dev_name, "memory", UCT_DEVICE_NAME_MAX);
    *count_p = 1;
    return UCS_OK;
}

static ucs_status_t query_ports(uct_md_h md, const uct_transport_t *tl,
                                uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    char names[UCT_DEVICE_MAX_PORTS][UCT_DEVICE_NAME_MAX], notes[1] = "";

    *count_p = uct_transport_drives(tl, md)
                   ? md->component->domains->ports(md, names, notes, sizeof(notes))
                   : 0;
    *devices_p = calloc(UCT_DEVICE_MAX_PORTS, sizeof(**devices_p));
    for (unsigned i = 0; *devices_p != NULL && i < *count_p; i++) {
        ucs_strncpy_safe((*devices_p)[i].dev_name, names[i], UCT_DEVICE_NAME_MAX);
    }
    return *devices_p ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t append_devices(uct_md_h md, const uct_transport_t *tl,
                                   uct_tl_resource_desc_t **all_p, unsigned *total_p)
{
    uct_tl_resource_desc_t *devices;
    unsigned count;
    ucs_status_t status = tl->query_devices ? tl->query_devices(&devices, &count)
                                            : query_ports(md, tl, &devices, &count);

    if (status != UCS_OK) {
        return status;
    }

    uct_tl_resource_desc_t *all = reallocarray(*all_p, *total_p + count + 1, sizeof(*all));
    for (unsigned i = 0; all != NULL && i < count; i++) {
        uct_tl_resource_desc_t *resource = &all[(*total_p)++];

        *resource = devices[i];
        ucs_strncpy_safe(resource->tl_name, tl->name, sizeof(resource->tl_name));
        resource->dev_type = tl->device_type;
        resource->sys_device = UCS_SYS_DEVICE_ID_UNKNOWN;
    }
    free(devices);
    if (all == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *all_p = all;
    return UCS_OK;
}

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p,
                                       unsigned *num_resources_p)
{
    *resources_p = NULL;
    *num_resources_p = 0;
    for (const uct_transport_t *const *tl = md->component->transports; *tl != NULL; tl++) {
        ucs_status_t status = append_devices(md, *tl, resources_p, num_resources_p);
        if (status != UCS_OK) {
            free(*resources_p);
            return status;
        }
    }
    return UCS_OK;
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources)
{
    free(resources);
}
