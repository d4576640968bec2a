#include <ucp/core/desc.h>

#include <ucs/sys/math.h>

#define POOL_LENGTH 16384 /* a pool never shrinks */

ucs_status_t ucp_desc_pool_init(ucp_worker_t *worker)
{
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size = sizeof(ucp_desc_t) + UCP_DESC_SMALL;
    params.align_offset = sizeof(ucp_desc_t);
    params.max_elems = POOL_LENGTH;
    params.name = "received messages";
    return ucs_mpool_init(&params, &worker->small_descs);
}

ucp_desc_t *ucp_desc_allocate(size_t size, size_t alignment)
{
    size_t total;

    alignment = ucs_max(alignment, (size_t)UCS_SYS_CACHE_LINE_SIZE);
    char *memory =
        __builtin_add_overflow(size, sizeof(ucp_desc_t) + alignment, &total) ? NULL : malloc(total);
    if (memory == NULL) {
        return NULL;
    }

    uintptr_t first = (uintptr_t)memory + sizeof(ucp_desc_t);
    size_t padding = ucs_align_up_pow2(first, alignment) - first;
    ucp_desc_t *desc = (ucp_desc_t *)(memory + padding);
    desc->padding = padding;
    return ucp_desc_init(desc, size, UCP_DESC_OF_HEAP);
}

void ucp_desc_free_all(ucs_list_link_t *list)
{
    ucp_desc_t *desc, *next;

    ucs_list_for_each_safe(desc, next, list, link) {
        ucp_desc_free(desc);
    }
    ucs_list_head_init(list);
}
