/* Remote keys of public memory domains: a device's key, or where to find memory on this host. */
#include <uct/base/md.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sys.h>
#include <uct/base/ep.h>
#include <uct/base/segment.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEY_MAGIC 0x014b5554u /* "TUK" and a version */

typedef struct {
    uint32_t magic;
    uint32_t pid;
    uint64_t pid_namespace;
    uint64_t host;
    uct_memory_handle_t memory;
} packed_key_t;

size_t uct_rkey_packed_size(uct_component_h component)
{
    if (component->domains != NULL) {
        return sizeof(uct_device_key_t);
    }
    return component->shares_memory ? sizeof(packed_key_t) : 0;
}

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *buffer)
{
    if (uct_rkey_packed_size(md->component) == 0) {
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

    packed_key_t key = {KEY_MAGIC, getpid(), ucs_sys_namespace_id("pid"), uct_segment_domain(),
                        *(const uct_memory_handle_t *)memh};
    memcpy(buffer, &key, sizeof(key));
    return UCS_OK;
}

ucs_status_t uct_rkey_unpack(uct_component_h component, const void *buffer,
                             uct_rkey_bundle_t *bundle)
{
    packed_key_t packed;
    uct_device_key_t device;

    *bundle = (uct_rkey_bundle_t){.rkey = UCT_INVALID_RKEY};
    if (uct_rkey_packed_size(component) == 0) {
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
