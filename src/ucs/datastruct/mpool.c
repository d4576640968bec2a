#include <ucs/datastruct/mpool.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * UCS_MBYTE)
#define MAX_ELEM_SIZE  UCS_TBYTE /* Keeps the sums below from overflowing */

static size_t stride(const ucs_mpool_data_t *data)
{
    return ucs_align_up_pow2(data->elem_size, data->alignment);
}

static size_t chunk_overhead(const ucs_mpool_data_t *data)
{
    return sizeof(ucs_mpool_chunk_t) + data->alignment;
}

static ucs_mpool_elem_t *elem_at(ucs_mpool_t *mp, const ucs_mpool_chunk_t *chunk, unsigned index)
{
    return UCS_PTR_BYTE_OFFSET(chunk->elems, index * stride(mp->data));
}

void ucs_mpool_params_reset(ucs_mpool_params_t *params)
{
    *params = (ucs_mpool_params_t){.alignment = UCS_SYS_CACHE_LINE_SIZE,
                                   .elems_per_chunk = 8,
                                   .max_chunk_size = UCS_MBYTE,
                                   .max_elems = UINT_MAX,
                                   .grow_factor = 2,
                                   .name = ""};
}

static const char *find_fault(const ucs_mpool_params_t *params)
{
    if (params->elem_size == 0 || params->elem_size > MAX_ELEM_SIZE) {
        return "elem_size must be from 1 byte to 1 TiB";
    }
    if (!ucs_is_pow2(params->alignment) || params->alignment > MAX_ELEM_SIZE) {
        return "alignment must be a power of two";
    }
    if (params->align_offset > params->elem_size) {
        return "align_offset must lie within elem_size";
    }
    if (params->elems_per_chunk == 0 || !(params->grow_factor >= 1)) {
        return "elems_per_chunk and grow_factor must be 1 or more";
    }
    if (params->ops != NULL && !params->ops->chunk_alloc != !params->ops->chunk_release) {
        return "chunk_alloc and chunk_release must be given together";
    }
    return NULL;
}

ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *mp)
{
    static const ucs_mpool_ops_t no_ops;
    const char *fault = find_fault(params);

    if (fault != NULL) {
        ucs_error("memory pool '%s': %s", params->name, fault);
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_mpool_data_t *data =
        calloc(1, sizeof(*data) + params->priv_size + strlen(params->name) + 1);
    if (data == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *data = (ucs_mpool_data_t){.elem_size = sizeof(ucs_mpool_elem_t) + params->elem_size,
                               .alignment = ucs_max(params->alignment, sizeof(ucs_mpool_elem_t)),
                               .align_offset = sizeof(ucs_mpool_elem_t) + params->align_offset,
                               .grow_factor = params->grow_factor,
                               .max_chunk_size = params->max_chunk_size,
                               .elems_per_chunk = params->elems_per_chunk,
                               .quota = params->max_elems,
                               .malloc_safe = params->malloc_safe,
                               .ops = params->ops != NULL ? params->ops : &no_ops,
                               .name = (char *)(data + 1) + params->priv_size};
    memcpy(data->name, params->name, strlen(params->name));
    *mp = (ucs_mpool_t){.data = data};
    return UCS_OK;
}

/* Returns how many of its objects were in use. */
static size_t release_chunk(ucs_mpool_t *mp, ucs_mpool_chunk_t *chunk)
{
    const ucs_mpool_ops_t *ops = mp->data->ops;
    size_t in_use = 0;

    for (unsigned i = 0; i < chunk->num_elems; i++) {
        ucs_mpool_elem_t *elem = elem_at(mp, chunk, i);

        ucs_mpool_poison(mp, elem + 1, 0);
        if (elem->mpool == mp) {
            in_use++;
        } else if (ops->obj_cleanup != NULL) {
            ops->obj_cleanup(mp, elem + 1);
        }
    }
    (ops->chunk_release != NULL ? ops->chunk_release : ucs_mpool_chunk_free)(mp, chunk);
    return in_use;
}

void ucs_mpool_cleanup(ucs_mpool_t *mp, int leak_check)
{
    size_t in_use = 0;

    for (ucs_mpool_chunk_t *chunk = mp->data->chunks, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        in_use += release_chunk(mp, chunk);
    }
    if (leak_check && in_use > 0) {
        ucs_warn("memory pool '%s': %zu objects were still in use; release them first",
                 mp->data->name, in_use);
    }
    free(mp->data);
    *mp = (ucs_mpool_t){0};
}

static void fill_chunk(ucs_mpool_t *mp, ucs_mpool_chunk_t *chunk, size_t size)
{
    ucs_mpool_data_t *data = mp->data;
    uintptr_t start = (uintptr_t)(chunk + 1);
    uintptr_t first =
        ucs_align_up_pow2(start + data->align_offset, data->alignment) - data->align_offset;
    size_t fitting = ((uintptr_t)chunk + size - first) / stride(data);

    *chunk =
        (ucs_mpool_chunk_t){data->chunks, (void *)first, ucs_min(fitting, (size_t)data->quota)};
    data->chunks = chunk;
    if (data->quota != UINT_MAX) {
        data->quota -= chunk->num_elems;
    }

    /* Backwards, so that objects are handed out in the order of their addresses. */
    for (unsigned i = chunk->num_elems; i-- > 0;) {
        ucs_mpool_elem_t *elem = elem_at(mp, chunk, i);

        elem->mpool = mp;
        if (data->ops->obj_init != NULL) {
            data->ops->obj_init(mp, elem + 1, chunk);
        }
        ucs_mpool_put_inline(elem + 1);
    }
}

void ucs_mpool_grow(ucs_mpool_t *mp, unsigned num_elems)
{
    ucs_mpool_data_t *data = mp->data;
    size_t count = ucs_min(num_elems, data->quota);
    size_t size = chunk_overhead(data) + ucs_min(count, SIZE_MAX / 2 / stride(data)) * stride(data);
    void *chunk;

    if (count == 0) {
        return;
    }

    ucs_status_t status =
        (data->ops->chunk_alloc != NULL ? data->ops->chunk_alloc
                                        : ucs_mpool_chunk_malloc)(mp, &size, &chunk);
    if (status == UCS_OK) {
        fill_chunk(mp, chunk, size);
    } else if (!data->malloc_safe) {
        ucs_error("memory pool '%s': cannot grow by %zu bytes: %s", data->name, size,
                  ucs_status_string(status));
    }
}

void *ucs_mpool_get_grow(ucs_mpool_t *mp)
{
    ucs_mpool_data_t *data = mp->data;
    size_t room = data->max_chunk_size - ucs_min(data->max_chunk_size, chunk_overhead(data));
    size_t most = ucs_max(room / stride(data), (size_t)1);
    unsigned count = ucs_min(most, (size_t)data->elems_per_chunk);

    ucs_mpool_grow(mp, count);
    if (mp->freelist == NULL) {
        return NULL;
    }
    data->elems_per_chunk = ucs_min(count * data->grow_factor + 0.5, (double)UINT_MAX);
    return ucs_mpool_get_inline(mp);
}

void *ucs_mpool_get(ucs_mpool_t *mp)
{
    return ucs_mpool_get_inline(mp);
}

void ucs_mpool_put(void *obj)
{
    ucs_mpool_put_inline(obj);
}

void *ucs_mpool_priv(ucs_mpool_t *mp)
{
    return mp->data + 1;
}

int ucs_mpool_is_empty(ucs_mpool_t *mp)
{
    return mp->freelist == NULL && mp->data->quota == 0;
}

ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *mp UCS_V_UNUSED, size_t *size_p, void **chunk_p)
{
    *chunk_p = malloc(*size_p);
    return *chunk_p != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void ucs_mpool_chunk_free(ucs_mpool_t *mp UCS_V_UNUSED, void *chunk)
{
    free(chunk);
}

ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p)
{
    if (*size_p < HUGE_PAGE_SIZE) {
        return ucs_mpool_chunk_malloc(mp, size_p, chunk_p);
    }
    *size_p = ucs_align_up_pow2(*size_p, HUGE_PAGE_SIZE);
    *chunk_p = aligned_alloc(HUGE_PAGE_SIZE, *size_p);
    if (*chunk_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    madvise(*chunk_p, *size_p, MADV_HUGEPAGE);
    return UCS_OK;
}

void ucs_mpool_hugetlb_free(ucs_mpool_t *mp, void *chunk)
{
    ucs_mpool_chunk_free(mp, chunk);
}
