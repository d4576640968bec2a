/* Memory domains: registration and keys. Without a device, a handle only describes memory. */
#include <uct/base/md.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <uct/base/ep.h>
#include <uct/base/gpu.h>
#include <uct/base/segment.h>

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEY_MAGIC 0x014b5554u /* "TUK" and a version */

typedef struct {
    uint32_t magic;
    uint32_t pid;
    uint64_t pid_namespace;
    uint64_t host;
    uct_memory_handle_t memory;
} packed_key_t;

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
        attr->rkey_packed_size = sizeof(packed_key_t);
    }
    ucs_strncpy_safe(attr->component_name, md->component->name, sizeof(attr->component_name));
    memset(&attr->local_cpus, 0xff, sizeof(attr->local_cpus));
    if (md->component->domains != NULL) {
        attr->cap.max_alloc = SIZE_MAX;
        attr->cap.alloc_mem_types = host;
        attr->cap.flags |= UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_NEED_RKEY | UCT_MD_FLAG_NEED_MEMH;
        attr->rkey_packed_size = sizeof(uct_device_key_t);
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

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *buffer)
{
    packed_key_t key = {.magic = KEY_MAGIC,
                        .pid = getpid(),
                        .pid_namespace = ucs_sys_namespace_id("pid"),
                        .host = uct_segment_domain()};

    if (!md->component->shares_memory && md->component->domains == NULL) {
        return UCS_OK;
    }
    if (memh == UCT_MEM_HANDLE_NULL) {
        ucs_error("%s: a key needs the handle of registered memory", md->component->name);
        return UCS_ERR_INVALID_PARAM;
    }
    if (md->component->domains != NULL) {
        uct_device_key_t device = {UCT_DEVICE_KEY_MAGIC,
                                   ((const uct_registration_t *)memh)->remote_key};

        memcpy(buffer, &device, sizeof(device));
        return UCS_OK;
    }
    key.memory = *(const uct_memory_handle_t *)memh;
    memcpy(buffer, &key, sizeof(key));
    return UCS_OK;
}

ucs_status_t uct_rkey_unpack(uct_component_h component, const void *buffer,
                             uct_rkey_bundle_t *bundle)
{
    packed_key_t packed;
    uct_device_key_t device;

    *bundle = (uct_rkey_bundle_t){.rkey = UCT_INVALID_RKEY};
    if (!component->shares_memory && component->domains == NULL) {
        return UCS_OK;
    }

    memcpy(&packed.magic, buffer, sizeof(packed.magic));
    if (packed.magic != (component->domains ? UCT_DEVICE_KEY_MAGIC : KEY_MAGIC)) {
        ucs_error("%s: the remote key is damaged, or not from this version of Tern",
                  component->name);
        return UCS_ERR_INVALID_PARAM;
    }
    if (component->domains != NULL) {
        memcpy(&device, buffer, sizeof(device));
        bundle->rkey = device.key;
        return UCS_OK;
    }
    memcpy(&packed, buffer, sizeof(packed));
    if (packed.host != uct_segment_domain()) {
        return UCS_ERR_UNREACHABLE;
    }

    uct_remote_key_t *key = malloc(sizeof(*key));
    if (key == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    key->region = packed.memory.region;
    key->length = packed.memory.length;
    if (packed.pid == (uint32_t)getpid() && packed.pid_namespace == ucs_sys_namespace_id("pid")) {
        key->mapping = (uct_mapping_t){(void *)key->region.address, NULL};
    } else {
        /* What cannot be mapped is copied by the link. */
        uct_region_map(&key->region, key->length, &key->mapping);
    }
    bundle->handle = key;
    bundle->rkey = (uct_rkey_t)key;
    return UCS_OK;
}

ucs_status_t uct_rkey_ptr(uct_component_h component UCS_V_UNUSED, uct_rkey_bundle_t *bundle,
                          uint64_t remote_address, void **address_p)
{
    const uct_remote_key_t *key = bundle->handle;

    if (key == NULL || key->mapping.address == NULL) {
        return UCS_ERR_UNREACHABLE;
    }
    *address_p = uct_remote_key_locate(key, remote_address, 1);
    return *address_p ? UCS_OK : UCS_ERR_INVALID_ADDR;
}

ucs_status_t uct_rkey_release(uct_component_h component UCS_V_UNUSED,
                              const uct_rkey_bundle_t *bundle)
{
    uct_remote_key_t *key = bundle->handle;

    if (key != NULL) {
        uct_region_unmap(&key->mapping);
        free(key);
    }
    return UCS_OK;
}
