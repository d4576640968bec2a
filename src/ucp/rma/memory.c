#include <ucp/rma/memory.h>

#include <ucp/dt/iter.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <uct/base/md.h>

#include <stdlib.h>

#define ALL_RIGHTS (UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE)

/* Shared memory if a transport can use that, so that peers on this host reach it by plain loads. */
static ucs_status_t allocate(const ucp_context_t *context, ucp_mem_t *memory, int is_fixed)
{
    static const uct_alloc_method_t methods[] = {UCT_ALLOC_METHOD_MD, UCT_ALLOC_METHOD_MMAP};
    uct_md_h mds[UCP_MAX_LANES];
    uct_mem_alloc_params_t params = {
        .field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS | UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS |
                      UCT_MEM_ALLOC_PARAM_FIELD_MDS | UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE,
        .flags = is_fixed ? UCT_MD_MEM_FLAG_FIXED : 0,
        .address = (void *)memory->window.address,
        .mem_type = memory->type,
        .mds.mds = mds};

    for (unsigned i = 0; i < context->num_resources; i++) {
        if (context->resources[i].transport->device_type == UCT_DEVICE_TYPE_SHM) {
            mds[params.mds.count++] = context->resources[i].md;
        }
    }

    ucs_status_t status =
        uct_mem_alloc(memory->window.length, methods, ucs_static_array_size(methods), &params,
                      &memory->allocation);
    if (status == UCS_OK) {
        memory->window.address = (uintptr_t)memory->allocation.address;
    } else if (status != UCS_ERR_INVALID_PARAM && memory->type == UCS_MEMORY_TYPE_HOST) {
        ucs_error("cannot allocate %zu bytes: %s", memory->window.length,
                  ucs_status_string(status));
    }
    return status;
}

static ucs_status_t check_params(const ucp_mem_map_params_t *params, const void *address,
                                 unsigned flags)
{
    if (params->field_mask & UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER) {
        ucs_error("no transport here can import another process's memory handle");
        return UCS_ERR_UNSUPPORTED;
    }
    if (!(params->field_mask & UCP_MEM_MAP_PARAM_FIELD_LENGTH)) {
        return ucp_refuse("ucp_mem_map needs UCP_MEM_MAP_PARAM_FIELD_LENGTH");
    }
    if ((flags & UCP_MEM_MAP_FIXED) && (!(flags & UCP_MEM_MAP_ALLOCATE) || address == NULL ||
                                        (uintptr_t)address % ucs_get_page_size() != 0)) {
        return ucp_refuse("UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and the address of a page");
    }
    if (!(flags & UCP_MEM_MAP_ALLOCATE) && params->length > 0 &&
        (address == NULL || params->length > UINTPTR_MAX - (uintptr_t)address)) {
        return ucp_refuse("cannot map %zu bytes at %p; UCP_MEM_MAP_ALLOCATE asks for new memory",
                          params->length, address);
    }
    return UCS_OK;
}

static ucs_memory_type_t choose_type(const ucp_context_t *context, ucs_memory_type_t hint,
                                     const ucp_window_t *window, unsigned flags)
{
    if (window->length == 0 ||
        ((flags & UCP_MEM_MAP_ALLOCATE) && hint == UCS_MEMORY_TYPE_UNKNOWN)) {
        return UCS_MEMORY_TYPE_HOST;
    }
    return flags & UCP_MEM_MAP_ALLOCATE
               ? hint
               : ucp_memory_type_of(context, hint, (void *)window->address);
}

static void destroy(ucp_mem_t *memory)
{
    /* A long put or get that is under way may have a copy in flight. */
    if (memory->type != UCS_MEMORY_TYPE_HOST) {
        uct_gpu_ops()->wait_all();
    }
    for (unsigned i = 0; i < memory->num_registrations; i++) {
        uct_registration_release(memory->registrations[i]);
    }
    if (memory->allocation.address != NULL) {
        uct_mem_free(&memory->allocation);
    }
    free(memory);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    if (params == NULL) {
        return ucp_refuse("ucp_mem_map needs parameters");
    }

    void *address = UCP_PARAM(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, address, NULL);
    unsigned flags = UCP_PARAM(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, flags, 0);
    ucs_memory_type_t hint = UCP_PARAM(params, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE, memory_type,
                                       UCS_MEMORY_TYPE_UNKNOWN);
    ucs_status_t status =
        ucp_memory_type_check(context, hint) ?: check_params(params, address, flags);
    ucp_mem_t *memory = status == UCS_OK ? calloc(1, sizeof(*memory)) : NULL;

    if (memory == NULL) {
        return status == UCS_OK ? UCS_ERR_NO_MEMORY : status;
    }
    memory->window = (ucp_window_t){
        .address = params->length ? (uintptr_t)address : 0,
        .length = params->length,
        .rights = UCP_PARAM(params, UCP_MEM_MAP_PARAM_FIELD_PROT, prot, ALL_RIGHTS) & ALL_RIGHTS};
    memory->type = choose_type(context, hint, &memory->window, flags);
    if ((flags & UCP_MEM_MAP_ALLOCATE) && params->length > 0 &&
        (status = allocate(context, memory, flags & UCP_MEM_MAP_FIXED)) != UCS_OK) {
        free(memory);
        return status;
    }
    ucp_device_register(context, memory);

    pthread_rwlock_wrlock(&context->lock);
    memory->window.key = ucp_ids_add(&context->memory_keys, memory, ucs_random_u64());
    if (memory->window.key != UCP_ID_NONE) {
        ucs_list_add_tail(&context->memory, &memory->link);
    }
    pthread_rwlock_unlock(&context->lock);

    if (memory->window.key == UCP_ID_NONE) {
        destroy(memory);
        return UCS_ERR_NO_MEMORY;
    }
    *memh_p = memory;
    return UCS_OK;
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memory)
{
    if (memory == NULL) {
        return ucp_refuse("ucp_mem_unmap needs a handle");
    }
    pthread_rwlock_wrlock(&context->lock);
    ucp_ids_remove(&context->memory_keys, memory->window.key);
    ucs_list_del(&memory->link);
    pthread_rwlock_unlock(&context->lock);
    destroy(memory);
    return UCS_OK;
}

void ucp_memory_cleanup(ucp_context_t *context)
{
    ucp_mem_t *memory, *next;

    ucs_list_for_each_safe(memory, next, &context->memory, link) {
        destroy(memory);
    }
    ucp_ids_cleanup(&context->memory_keys);
}

ucs_status_t ucp_mem_query(ucp_mem_h memory, ucp_mem_attr_t *attr)
{
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_ADDRESS) {
        attr->address = (void *)memory->window.address;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_LENGTH) {
        attr->length = memory->window.length;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = memory->type;
    }
    return UCS_OK;
}

ucs_status_t ucp_mem_advise(ucp_context_h context UCS_V_UNUSED, ucp_mem_h memory,
                            ucp_mem_advise_params_t *params)
{
    uint64_t needed = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                      UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;

    if ((params->field_mask & needed) != needed || params->advice > UCP_MADV_WILLNEED) {
        return ucp_refuse("ucp_mem_advise needs an address, a length and a known advice");
    }
    if (ucp_window_check(&memory->window, (uintptr_t)params->address, params->length, 0) !=
        UCS_OK) {
        return ucp_refuse("ucp_mem_advise: %zu bytes at %p are outside the handle's memory",
                          params->length, params->address);
    }
    return params->advice == UCP_MADV_WILLNEED && params->length > 0 &&
                   memory->type == UCS_MEMORY_TYPE_HOST
               ? uct_memory_prefetch(params->address, params->length)
               : UCS_OK;
}
