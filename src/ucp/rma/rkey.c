#include <ucp/rma/memory.h>

#include <ucp/core/ep.h>

#include <stdlib.h>

#define KEY_MAGIC 0x014b5054u /* "TPK" and a version */

typedef struct {
    uint32_t magic;
    uint16_t checksum; /* of what follows, without the devices' keys */
    uint16_t rights : 10;
    uint16_t is_on_gpu : 1;
    uint16_t num_devices : 5;
    uint64_t key;
    uint64_t address;
    uint64_t length;
    uint64_t segment_offset;
    int32_t segment;
} UCS_S_PACKED packed_key_t;

/* It follows, unless there is no device. */
typedef struct {
    uint16_t checksum;
    ucp_device_key_t keys[];
} UCS_S_PACKED packed_devices_t;

static uint16_t checksum(const packed_key_t *packed)
{
    size_t start = offsetof(packed_key_t, checksum) + sizeof(packed->checksum);

    return ucp_checksum((const char *)packed + start, sizeof(*packed) - start);
}

static void pack_devices(const ucp_mem_t *memory, packed_devices_t *devices)
{
    for (unsigned i = 0; i < memory->num_registrations; i++) {
        const uct_registration_t *registration = memory->registrations[i];

        devices->keys[i] = (ucp_device_key_t){registration->md->id, registration->remote_key};
    }
    devices->checksum =
        ucp_checksum(devices->keys, memory->num_registrations * sizeof(ucp_device_key_t));
}

static int is_whole(const packed_key_t *packed)
{
    const packed_devices_t *devices = (const packed_devices_t *)(packed + 1);

    return packed->magic == KEY_MAGIC && packed->checksum == checksum(packed) &&
           (packed->num_devices == 0 ||
            devices->checksum ==
                ucp_checksum(devices->keys, packed->num_devices * sizeof(ucp_device_key_t)));
}

ucs_status_t ucp_rkey_pack(ucp_context_h context UCS_V_UNUSED, ucp_mem_h memory, void **buffer_p,
                           size_t *size_p)
{
    if (memory == NULL) {
        return ucp_refuse("a remote key needs a memory handle");
    }

    unsigned count = memory->num_registrations;
    size_t size = sizeof(packed_key_t) +
                  (count ? sizeof(packed_devices_t) + count * sizeof(ucp_device_key_t) : 0);
    packed_key_t *packed = malloc(size);
    if (packed == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    const ucp_window_t *window = &memory->window;
    uct_region_t region = uct_region_describe((void *)window->address, window->length);
    *packed = (packed_key_t){.magic = KEY_MAGIC,
                             .rights = window->rights,
                             .is_on_gpu = memory->type != UCS_MEMORY_TYPE_HOST,
                             .num_devices = count,
                             .key = window->key,
                             .address = window->address,
                             .length = window->length,
                             .segment_offset = region.segment_offset,
                             .segment = (int32_t)region.segment};
    packed->checksum = checksum(packed);
    if (count > 0) {
        pack_devices(memory, (packed_devices_t *)(packed + 1));
    }
    *buffer_p = packed;
    *size_p = size;
    return UCS_OK;
}

ucs_status_t ucp_memh_pack(ucp_mem_h memory, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *size_p)
{
    if (params != NULL && (UCP_PARAM(params, UCP_MEMH_PACK_PARAM_FIELD_FLAGS, flags, 0) &
                           UCP_MEMH_PACK_FLAG_EXPORT)) {
        ucs_diag("no transport here can export a memory handle");
        return UCS_ERR_UNSUPPORTED;
    }
    return ucp_rkey_pack(NULL, memory, buffer_p, size_p);
}

void ucp_rkey_buffer_release(void *buffer)
{
    free(buffer);
}

void ucp_memh_buffer_release(void *buffer,
                             const ucp_memh_buffer_release_params_t *params UCS_V_UNUSED)
{
    free(buffer);
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *buffer, ucp_rkey_h *rkey_p)
{
    const packed_key_t *packed = buffer;

    if (packed == NULL || !is_whole(packed)) {
        return ucp_refuse("the remote key is damaged, or not from this version of Tern; both ends "
                          "must run the same library");
    }

    size_t keys_size = packed->num_devices * sizeof(ucp_device_key_t);
    ucp_rkey_t *rkey = calloc(1, sizeof(*rkey) + keys_size);
    if (rkey == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    rkey->window = (ucp_window_t){packed->address, packed->length, packed->key, packed->rights};
    rkey->region = (uct_region_t){packed->address, packed->segment_offset, packed->segment};
    rkey->is_on_gpu = packed->is_on_gpu;
    rkey->num_device_keys = packed->num_devices;
    memcpy(rkey->device_keys, ((const packed_devices_t *)(packed + 1))->keys, keys_size);

    ucp_worker_lock(ep->worker);
    uct_link_t *link = ep->peer->link;
    if (link == NULL || link->ops->map == NULL || rkey->is_on_gpu ||
        link->ops->map(link, &rkey->region, packed->length, &rkey->mapping) != UCS_OK) {
        rkey->region.segment = UCT_REGION_PRIVATE;
    }
    const ucp_device_key_t *usual = link != NULL ? ucp_rkey_device_key(rkey, link) : NULL;
    if (usual != NULL) {
        rkey->usual = *usual;
    }
    ucp_worker_unlock(ep->worker);
    *rkey_p = rkey;
    return UCS_OK;
}

ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t address, void **local_p)
{
    if (rkey->mapping.address == NULL) {
        return UCS_ERR_UNREACHABLE;
    }
    if (ucp_window_check(&rkey->window, address, 1, 0) != UCS_OK) {
        return UCS_ERR_INVALID_ADDR;
    }
    *local_p = (char *)rkey->mapping.address + (address - rkey->window.address);
    return UCS_OK;
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
    if (rkey != NULL) {
        uct_region_unmap(&rkey->mapping);
        free(rkey);
    }
}

/* Keys are equal only if either can stand in for the other. */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker UCS_V_UNUSED, ucp_rkey_h left, ucp_rkey_h right,
                              const ucp_rkey_compare_params_t *params, int *result_p)
{
    if (left == NULL || right == NULL || result_p == NULL ||
        (params != NULL && params->field_mask != 0)) {
        return ucp_refuse("ucp_rkey_compare needs two keys, a result, and no optional field");
    }

    const uint64_t a[] = {left->window.key, left->window.address, left->window.length,
                          (uintptr_t)left->mapping.address};
    const uint64_t b[] = {right->window.key, right->window.address, right->window.length,
                          (uintptr_t)right->mapping.address};
    int order = memcmp(a, b, sizeof(a));
    *result_p = (order > 0) - (order < 0);
    return UCS_OK;
}
