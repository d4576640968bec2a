/* Registration, and its cache. */
#include <uct/ib/device.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sys.h>
#include <uct/base/gpu.h>
#include <uct/ib/unmap.h>

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    uct_registration_t super;
    struct ibv_mr *mr;
    uct_ib_range_t range;
    uint64_t gpu_id; /* of the allocation; 0 for host memory */
    int access;
    int is_alone;     /* for one borrower at a time */
    unsigned holders; /* the cache is one, while it lists the region */
    ucs_list_link_t in_cache;
} region_t;

static int access_for(const uct_ib_device_t *device, unsigned flags)
{
    int atomic = device->attr.atomic_cap == IBV_ATOMIC_NONE ? 0 : IBV_ACCESS_REMOTE_ATOMIC;
    unsigned writes = UCT_MD_MEM_ACCESS_LOCAL_WRITE | UCT_MD_MEM_ACCESS_REMOTE_PUT |
                      UCT_MD_MEM_ACCESS_REMOTE_ATOMIC;

    return (flags & writes ? IBV_ACCESS_LOCAL_WRITE : 0) |
           (flags & UCT_MD_MEM_ACCESS_REMOTE_PUT ? IBV_ACCESS_REMOTE_WRITE : 0) |
           (flags & UCT_MD_MEM_ACCESS_REMOTE_GET ? IBV_ACCESS_REMOTE_READ : 0) |
           (flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC ? atomic : 0);
}

/* From here to the public calls, the cache's lock is held. */

/* A forked child shares the device's descriptor, so its command would end its parent's key. */
static void put(region_t *region)
{
    if (--region->holders == 0) {
        if (uct_ib_device(region->super.md)->pid == getpid()) {
            ibv_dereg_mr(region->mr);
        }
        free(region);
    }
}

static void evict(uct_ib_device_t *device, region_t *region)
{
    ucs_list_del(&region->in_cache);
    device->cache.count--;
    device->cache.bytes -= region->range.end - region->range.start;
    put(region);
}

static void evict_range(uct_ib_device_t *device, uct_ib_range_t range)
{
    region_t *region, *next;

    ucs_list_for_each_safe(region, next, &device->cache.regions, in_cache) {
        if (uct_ib_range_overlaps(region->range, range)) {
            evict(device, region);
        }
    }
}

void uct_ib_cache_clear(uct_ib_device_t *device)
{
    evict_range(device, (uct_ib_range_t){0, UINTPTR_MAX});
}

/* The cache's own pins count toward the locked-memory limit, so they give way. */
static struct ibv_mr *register_range(uct_ib_device_t *device, void *address, size_t length,
                                     int access)
{
    struct ibv_mr *mr = ibv_reg_mr(device->pd, address, length, access);

    if (mr == NULL && errno == ENOMEM && device->cache.count > 0) {
        uct_ib_cache_clear(device);
        mr = ibv_reg_mr(device->pd, address, length, access);
    }
    return mr;
}

/* Pinning for writes gives each page its own copy now, so that no later store moves it. */
static region_t *create(uct_ib_device_t *device, uct_ib_range_t range, int access)
{
    void *address = (void *)range.start;
    size_t length = range.end - range.start;
    region_t *region = malloc(sizeof(*region));

    if (region == NULL) {
        return NULL;
    }
    *region = (region_t){.range = range, .access = access | IBV_ACCESS_LOCAL_WRITE, .holders = 1};
    region->mr = register_range(device, address, length, region->access);
    if (region->mr == NULL && errno == EFAULT && region->access != access) {
        region->access = access;
        region->mr = register_range(device, address, length, access);
    }
    if (region->mr == NULL) {
        free(region);
        return NULL;
    }
    region->super = (uct_registration_t){&device->super, region->mr->lkey, region->mr->rkey};
    return region;
}

/* No notice comes of freed GPU memory, but whatever takes its place has another id. */
static region_t *find(uct_ib_device_t *device, uct_ib_range_t range, uint64_t gpu_id, int access,
                      int is_alone)
{
    int is_doubtful = device->cache.count > 0 && uct_ib_unmap_is_under_way();
    uct_ib_range_t gone;
    region_t *region, *next;

    while (uct_ib_unmap_next(&device->cache.unmaps_seen, &gone)) {
        evict_range(device, gone);
    }
    if (is_doubtful) {
        return NULL;
    }
    ucs_list_for_each_safe(region, next, &device->cache.regions, in_cache) {
        if (region->gpu_id != gpu_id && uct_ib_range_overlaps(region->range, range)) {
            evict(device, region);
        } else if (uct_ib_range_covers(region->range, range) && !(access & ~region->access) &&
                   region->is_alone == is_alone && (!is_alone || region->holders == 1)) {
            ucs_list_del(&region->in_cache);
            ucs_list_add_head(&device->cache.regions, &region->in_cache);
            region->holders++;
            return region;
        }
    }
    return NULL;
}

static region_t *create_cached(uct_ib_device_t *device, uct_ib_range_t range, uint64_t gpu_id,
                               int access)
{
    const uct_ib_cache_config_t *limits = &device->cache.limits;
    size_t length = range.end - range.start;
    int is_watched =
        limits->max_regions > 0 && length <= limits->max_size &&
        (gpu_id ? uct_gpu_query((void *)(range.end - 1)).id == gpu_id : uct_ib_unmap_watch(range));
    region_t *region = create(device, range, access);

    if (region == NULL || !is_watched || !(region->access & IBV_ACCESS_LOCAL_WRITE)) {
        return region;
    }
    ucs_list_link_t *oldest = device->cache.regions.prev;
    while (device->cache.count >= limits->max_regions ||
           device->cache.bytes > limits->max_size - length) {
        region_t *victim = ucs_container_of(oldest, region_t, in_cache);

        oldest = oldest->prev;
        evict(device, victim);
    }
    region->gpu_id = gpu_id;
    ucs_list_add_head(&device->cache.regions, &region->in_cache);
    device->cache.count++;
    device->cache.bytes += length;
    region->holders++;
    return region;
}

/* GPU allocations that could not be registered, so that each message need not try again. */
static _Atomic uint64_t *refusal_of(uint64_t gpu_id)
{
    static _Atomic uint64_t refused[64];

    return &refused[gpu_id % ucs_static_array_size(refused)];
}

/* Managed memory moves, so no device can be given it. */
static int is_registrable(const uct_ib_device_t *device, const uct_gpu_allocation_t *gpu)
{
    return gpu->type == UCS_MEMORY_TYPE_HOST ||
           (gpu->type != UCS_MEMORY_TYPE_CUDA_MANAGED &&
            device->cache.limits.gpu_direct != UCS_NO && *refusal_of(gpu->id) != gpu->id);
}

static void note_gpu_failure(const uct_ib_device_t *device, uint64_t gpu_id)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;

    if (errno != ENOMEM) {
        *refusal_of(gpu_id) = gpu_id;
    }
    if (!atomic_flag_test_and_set(&has_warned)) {
        ucs_log(device->cache.limits.gpu_direct == UCS_YES ? UCS_LOG_LEVEL_WARN
                                                           : UCS_LOG_LEVEL_DIAG,
                "%s: cannot register GPU memory: %m, so it is staged, which is slower; load "
                "nvidia_peermem, or set UCX_IB_GPU_DIRECT_RDMA=n",
                device->name);
    }
}

/* For callers that can do without: only the limit is worth a word, and only once. */
static void note_failure(const uct_ib_device_t *device, uint64_t gpu_id, size_t length)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;

    if (gpu_id != 0) {
        note_gpu_failure(device, gpu_id);
    } else if (uct_ib_is_memlock_error(errno) && !atomic_flag_test_and_set(&has_warned)) {
        ucs_warn("%s: cannot register %zu bytes, so such data is copied, which is slower; raise "
                 "the locked-memory limit, ulimit -l",
                 device->name, length);
    }
}

ucs_status_t uct_ib_pin(uct_md_h md, void *address, size_t length, unsigned flags,
                        uct_registration_t **registration_p)
{
    uct_ib_device_t *device = uct_ib_device(md);
    uct_ib_range_t range = {(uintptr_t)address, (uintptr_t)address + length};
    uct_gpu_allocation_t gpu = uct_gpu_query(address);

    if (!is_registrable(device, &gpu)) {
        ucs_log(flags & UCT_MD_MEM_FLAG_HIDE_ERRORS ? UCS_LOG_LEVEL_DEBUG : UCS_LOG_LEVEL_ERROR,
                "%s: cannot register this %s memory; see UCX_IB_GPU_DIRECT_RDMA", device->name,
                ucs_memory_type_names[gpu.type]);
        return UCS_ERR_UNSUPPORTED;
    }
    pthread_mutex_lock(&device->cache.lock);
    region_t *region = create(device, range, access_for(device, flags));
    pthread_mutex_unlock(&device->cache.lock);
    if (region != NULL) {
        *registration_p = &region->super;
        return UCS_OK;
    }
    if (flags & UCT_MD_MEM_FLAG_HIDE_ERRORS) {
        note_failure(device, gpu.id, length);
        return UCS_ERR_IO_ERROR;
    }
    return uct_ib_fail(device->name, "register memory");
}

uct_registration_t *uct_ib_borrow(uct_md_h md, void *address, size_t length, unsigned flags)
{
    uct_ib_device_t *device = uct_ib_device(md);
    uct_ib_range_t range = {(uintptr_t)address, (uintptr_t)address + length};
    int access = access_for(device, flags);
    uct_gpu_allocation_t gpu = uct_gpu_query(address);

    if (!is_registrable(device, &gpu)) {
        return NULL;
    }
    pthread_mutex_lock(&device->cache.lock);
    int is_alone = (flags & UCT_DEVICE_BORROW_ALONE) != 0;
    region_t *region = find(device, range, gpu.id, access, is_alone);
    if (region == NULL && (region = create_cached(device, range, gpu.id, access)) == NULL) {
        note_failure(device, gpu.id, length);
    } else {
        region->is_alone = is_alone;
    }
    pthread_mutex_unlock(&device->cache.lock);
    return region ? &region->super : NULL;
}

void uct_ib_release(uct_registration_t *registration)
{
    uct_ib_device_t *device = uct_ib_device(registration->md);

    pthread_mutex_lock(&device->cache.lock);
    put((region_t *)registration);
    pthread_mutex_unlock(&device->cache.lock);
}

void uct_ib_retire(uct_registration_t *registration)
{
    uct_ib_device_t *device = uct_ib_device(registration->md);

    pthread_mutex_lock(&device->cache.lock);
    evict_range(device, ((region_t *)registration)->range);
    pthread_mutex_unlock(&device->cache.lock);
}

int uct_ib_buffer_alloc(uct_ib_device_t *device, size_t size, int access, uct_ib_buffer_t *buffer)
{
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (data == MAP_FAILED) {
        return 0;
    }
    madvise(data, size, MADV_DONTFORK);
    pthread_mutex_lock(&device->cache.lock);
    struct ibv_mr *mr = register_range(device, data, size, access | IBV_ACCESS_LOCAL_WRITE);
    pthread_mutex_unlock(&device->cache.lock);
    if (mr == NULL) {
        munmap(data, size);
        return 0;
    }
    *buffer = (uct_ib_buffer_t){data, size, mr};
    return 1;
}

void uct_ib_buffer_free(uct_ib_buffer_t *buffer)
{
    if (buffer->mr != NULL) {
        ibv_dereg_mr(buffer->mr);
        munmap(buffer->data, buffer->size);
    }
}
