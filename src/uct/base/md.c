/* Memory domains: attributes and registration. Without a device, a handle only describes memory. */
#include <uct/base/md.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <uct/base/gpu.h>
#include <uct/base/transport.h>

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config UCS_V_UNUSED, uct_md_h *md_p)
{
    if (component->domains != NULL) {
        return component->domains->open(md_name ? md_name : "", md_p);
    }
    if (md_name == NULL || strcmp(md_name, component->name) != 0) {
        ucs_error("component %s has no memory domain '%s'", component->name,
                  md_name ? md_name : "");
        return UCS_ERR_NO_DEVICE;
    }
    *md_p = malloc(sizeof(**md_p));
    if (*md_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    (*md_p)->component = component;
    return UCS_OK;
}

void uct_md_close(uct_md_h md)
{
    if (md->component->domains != NULL) {
        md->component->domains->close(md);
    } else {
        free(md);
    }
}

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *attr)
{
    uint64_t host = UCS_BIT(UCS_MEMORY_TYPE_HOST);

    *attr = (uct_md_attr_t){.cap = {.max_reg = SIZE_MAX,
                                    .flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_ADVISE,
                                    .reg_mem_types = host,
                                    .access_mem_types = host}};
    if (md->component->shares_memory) {
        attr->cap.max_alloc = SIZE_MAX;
        attr->cap.alloc_mem_types = host;
        attr->cap.flags |=
            UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_FIXED | UCT_MD_FLAG_NEED_RKEY | UCT_MD_FLAG_RKEY_PTR;
    }
    attr->rkey_packed_size = uct_rkey_packed_size(md->component);
    ucs_strncpy_safe(attr->component_name, md->component->name, sizeof(attr->component_name));
    memset(&attr->local_cpus, 0xff, sizeof(attr->local_cpus));
    if (md->component->domains != NULL) {
        attr->cap.max_alloc = SIZE_MAX;
        attr->cap.alloc_mem_types = host;
        attr->cap.flags |= UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_NEED_RKEY | UCT_MD_FLAG_NEED_MEMH;
        md->component->domains->query_cpus(md, &attr->local_cpus);
    }
    return UCS_OK;
}

ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags,
                            uct_mem_h *memh_p)
{
    if (address == NULL || length == 0) {
        if (!(flags & UCT_MD_MEM_FLAG_HIDE_ERRORS)) {
            ucs_error("cannot register %zu bytes at %p: the range is empty", length, address);
        }
        return UCS_ERR_INVALID_PARAM;
    }
    if (md->component->domains != NULL) {
        return md->component->domains->pin(md, address, length, flags,
                                           (uct_registration_t **)memh_p);
    }

    uct_memory_handle_t *handle = malloc(sizeof(*handle));
    if (handle == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *handle = (uct_memory_handle_t){uct_region_describe(address, length), length};
    *memh_p = handle;
    return UCS_OK;
}

ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh)
{
    if (md->component->domains != NULL && memh != UCT_MEM_HANDLE_NULL) {
        uct_registration_release(memh);
    } else {
        free(memh);
    }
    return UCS_OK;
}

ucs_status_t uct_memory_prefetch(void *address, size_t length)
{
    uintptr_t start = ucs_align_down_pow2((uintptr_t)address, ucs_get_page_size());

    return madvise((void *)start, (uintptr_t)address + length - start, MADV_WILLNEED) == 0
               ? UCS_OK
               : UCS_ERR_INVALID_ADDR;
}

ucs_status_t uct_md_mem_advise(uct_md_h md UCS_V_UNUSED, uct_mem_h memh UCS_V_UNUSED, void *address,
                               size_t length, uct_mem_advice_t advice)
{
    if (address == NULL || length == 0) {
        return UCS_ERR_INVALID_PARAM;
    }
    return advice == UCT_MADV_WILLNEED ? uct_memory_prefetch(address, length) : UCS_OK;
}

static uct_gpu_allocation_t find_allocation(const void *address, size_t length)
{
    uct_gpu_allocation_t host = {UCS_MEMORY_TYPE_HOST, 0, (void *)address, length};
    uct_gpu_allocation_t found = uct_gpu_types() ? uct_gpu_query(address) : host;

    return found.type == UCS_MEMORY_TYPE_HOST ? host : found;
}

ucs_status_t uct_md_detect_memory_type(uct_md_h md UCS_V_UNUSED, const void *address, size_t length,
                                       ucs_memory_type_t *type_p)
{
    *type_p = find_allocation(address, length).type;
    return UCS_OK;
}

ucs_status_t uct_md_mem_query(uct_md_h md UCS_V_UNUSED, const void *address, size_t length,
                              uct_md_mem_attr_t *attr)
{
    uct_gpu_allocation_t allocation = find_allocation(address, length);

    if (attr->field_mask & UCT_MD_MEM_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = allocation.type;
    }
    if (attr->field_mask & UCT_MD_MEM_ATTR_FIELD_SYS_DEV) {
        attr->sys_dev = UCS_SYS_DEVICE_ID_UNKNOWN;
    }
    if (attr->field_mask & UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS) {
        attr->base_address = allocation.base;
    }
    if (attr->field_mask & UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH) {
        attr->alloc_length = allocation.length;
    }
    if (attr->field_mask & UCT_MD_MEM_ATTR_FIELD_DMABUF_FD) {
        attr->dmabuf_fd = UCT_DMABUF_FD_INVALID;
    }
    if (attr->field_mask & UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET) {
        attr->dmabuf_offset = 0;
    }
    return UCS_OK;
}

/* It asks about interfaces opened by socket address. Connection managers do that job here. */
int uct_md_is_sockaddr_accessible(uct_md_h md UCS_V_UNUSED,
                                  const ucs_sock_addr_t *sockaddr UCS_V_UNUSED,
                                  uct_sockaddr_accessibility_t mode UCS_V_UNUSED)
{
    return 0;
}
