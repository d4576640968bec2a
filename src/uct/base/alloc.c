/* Allocation by the first of a list of methods that works. */
#include <uct/base/iface.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <uct/base/gpu.h>

#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 * UCS_MBYTE)

const char *uct_alloc_method_names[] = {
    [UCT_ALLOC_METHOD_THP] = "thp",   [UCT_ALLOC_METHOD_MD] = "md",
    [UCT_ALLOC_METHOD_HEAP] = "heap", [UCT_ALLOC_METHOD_MMAP] = "mmap",
    [UCT_ALLOC_METHOD_HUGE] = "huge", [UCT_ALLOC_METHOD_LAST] = NULL};

/* Each of these finds the fixed address, if any, and the length in mem. */

static ucs_status_t from_md(const uct_mem_alloc_params_t *params, uct_allocated_memory_t *mem)
{
    unsigned count = params->field_mask & UCT_MEM_ALLOC_PARAM_FIELD_MDS ? params->mds.count : 0;

    for (unsigned i = 0; i < count; i++) {
        uct_component_h component = params->mds.mds[i]->component;

        if (!component->shares_memory && component->domains == NULL) {
            continue;
        }
        ucs_status_t status = uct_region_alloc(mem->length, &mem->address);
        if (status != UCS_OK) {
            return status;
        }
        mem->md = params->mds.mds[i];
        status =
            uct_md_mem_reg(mem->md, mem->address, mem->length, UCT_MD_MEM_ACCESS_ALL, &mem->memh);
        if (status != UCS_OK) {
            uct_region_free(mem->address);
        }
        return status;
    }
    return UCS_ERR_NO_MEMORY;
}

static ucs_status_t from_mmap(int flags, uct_allocated_memory_t *mem)
{
    mem->address =
        mmap(mem->address, mem->length, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | (mem->address ? MAP_FIXED : 0) | flags, -1, 0);
    return mem->address == MAP_FAILED ? UCS_ERR_NO_MEMORY : UCS_OK;
}

static ucs_status_t from_heap(size_t alignment, uct_allocated_memory_t *mem)
{
    return mem->address == NULL && posix_memalign(&mem->address, alignment, mem->length) == 0
               ? UCS_OK
               : UCS_ERR_NO_MEMORY;
}

/* The driver is the only method. */
static ucs_status_t from_gpu(ucs_memory_type_t type, size_t length, int fixed,
                             uct_allocated_memory_t *mem)
{
    if (fixed) {
        ucs_error("only host memory can be allocated at a fixed address");
        return UCS_ERR_INVALID_PARAM;
    }
    *mem = (uct_allocated_memory_t){.length = length,
                                    .method = UCT_ALLOC_METHOD_MD,
                                    .mem_type = type,
                                    .sys_device = UCS_SYS_DEVICE_ID_UNKNOWN};
    return uct_gpu_alloc(type, length, &mem->address);
}

static ucs_status_t try_method(const uct_mem_alloc_params_t *params, uct_allocated_memory_t *mem)
{
    size_t wanted = mem->length;
    int is_huge = mem->method == UCT_ALLOC_METHOD_THP || mem->method == UCT_ALLOC_METHOD_HUGE;

    mem->length = ucs_align_up_pow2(wanted, is_huge ? HUGE_PAGE : ucs_get_page_size());
    if (mem->length < wanted || (is_huge && mem->length / 2 > wanted)) {
        return UCS_ERR_NO_MEMORY;
    }

    switch (mem->method) {
    case UCT_ALLOC_METHOD_MD:
        return from_md(params, mem);
    case UCT_ALLOC_METHOD_MMAP:
        return from_mmap(0, mem);
    case UCT_ALLOC_METHOD_HUGE:
        return from_mmap(MAP_HUGETLB, mem);
    case UCT_ALLOC_METHOD_HEAP:
        mem->length = wanted;
        return from_heap(UCS_SYS_CACHE_LINE_SIZE, mem);
    case UCT_ALLOC_METHOD_THP:
        if (from_heap(HUGE_PAGE, mem) != UCS_OK) {
            return UCS_ERR_NO_MEMORY;
        }
        madvise(mem->address, mem->length, MADV_HUGEPAGE);
        return UCS_OK;
    default:
        ucs_error("%d is not an allocation method", mem->method);
        return UCS_ERR_INVALID_PARAM;
    }
}

ucs_status_t uct_mem_alloc(size_t length, const uct_alloc_method_t *methods, unsigned num_methods,
                           const uct_mem_alloc_params_t *params, uct_allocated_memory_t *mem)
{
    uint64_t mask = params->field_mask;
    int fixed = (mask & UCT_MEM_ALLOC_PARAM_FIELD_FLAGS) && (params->flags & UCT_MD_MEM_FLAG_FIXED);
    void *address = fixed && (mask & UCT_MEM_ALLOC_PARAM_FIELD_ADDRESS) ? params->address : NULL;
    ucs_status_t status = UCS_ERR_NO_MEMORY;

    if (length == 0 || num_methods == 0) {
        ucs_error("an allocation needs a length above 0, and a method");
        return UCS_ERR_INVALID_PARAM;
    }
    if (fixed && (address == NULL || (uintptr_t)address % ucs_get_page_size() != 0)) {
        ucs_error("a fixed allocation needs an address at the start of a page, not %p", address);
        return UCS_ERR_INVALID_PARAM;
    }
    if ((mask & UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE) && params->mem_type != UCS_MEMORY_TYPE_HOST) {
        return from_gpu(params->mem_type, length, fixed, mem);
    }

    for (unsigned i = 0; i < num_methods && status == UCS_ERR_NO_MEMORY; i++) {
        *mem = (uct_allocated_memory_t){.address = address,
                                        .length = length,
                                        .method = methods[i],
                                        .mem_type = UCS_MEMORY_TYPE_HOST,
                                        .sys_device = UCS_SYS_DEVICE_ID_UNKNOWN};
        status = try_method(params, mem);
    }
    return status;
}

ucs_status_t uct_mem_free(const uct_allocated_memory_t *mem)
{
    if (mem->mem_type != UCS_MEMORY_TYPE_HOST) {
        uct_gpu_ops()->free(mem->address);
        return UCS_OK;
    }
    switch (mem->method) {
    case UCT_ALLOC_METHOD_MD:
        uct_region_free(mem->address);
        return uct_md_mem_dereg(mem->md, mem->memh);
    case UCT_ALLOC_METHOD_MMAP:
    case UCT_ALLOC_METHOD_HUGE:
        return munmap(mem->address, mem->length) == 0 ? UCS_OK : UCS_ERR_INVALID_PARAM;
    case UCT_ALLOC_METHOD_HEAP:
    case UCT_ALLOC_METHOD_THP:
        free(mem->address);
        return UCS_OK;
    default:
        return UCS_ERR_INVALID_PARAM;
    }
}

ucs_status_t uct_iface_mem_alloc(uct_iface_h iface, size_t length, unsigned flags,
                                 const char *name UCS_V_UNUSED, uct_allocated_memory_t *mem)
{
    static const uct_alloc_method_t methods[] = {UCT_ALLOC_METHOD_MD, UCT_ALLOC_METHOD_MMAP};
    uct_md_h md = uct_base_iface(iface)->md;
    uct_mem_alloc_params_t params = {.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS |
                                                   UCT_MEM_ALLOC_PARAM_FIELD_MDS,
                                     .flags = flags,
                                     .mds = {&md, 1}};
    ucs_status_t status =
        uct_mem_alloc(length, methods, ucs_static_array_size(methods), &params, mem);

    if (status == UCS_OK && mem->method != UCT_ALLOC_METHOD_MD) {
        mem->md = md;
        status = uct_md_mem_reg(md, mem->address, mem->length, flags, &mem->memh);
        if (status != UCS_OK) {
            uct_mem_free(mem);
        }
    }
    return status;
}

void uct_iface_mem_free(const uct_allocated_memory_t *mem)
{
    if (mem->method != UCT_ALLOC_METHOD_MD) {
        uct_md_mem_dereg(mem->md, mem->memh);
    }
    uct_mem_free(mem);
}
