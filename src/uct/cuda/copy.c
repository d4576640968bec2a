/* cuda_copy. Each call brings its own context, since the calling thread may have any or none. */
#include <uct/base/gpu.h>

#include <ucs/datastruct/list.h>
#include <ucs/debug/log.h>
#include <uct/cuda/driver.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct {
    uct_cuda_context_t context; /* NULL for memory of a pool, or mapped by cuMemMap */
    unsigned type;
    unsigned is_managed;
    unsigned is_synchronous;
    int ordinal;
    unsigned long long id;
    uct_cuda_pointer_t base;
    size_t length;
} pointer_t;

/* It is never freed, because freeing pinned memory waits for the program's kernels. */
typedef struct {
    uct_gpu_bounce_t super;
    uct_cuda_context_t context;
    unsigned long long context_id; /* a context that is reset keeps its handle, but not this */
    uct_cuda_stream_t stream;
    ucs_list_link_t link;
} bounce_t;

static const uct_gpu_ops_t ops;
static uct_cuda_driver_t cuda;
static _Thread_local unsigned programs_capture_mode;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ucs_list_link_t idle = {&idle, &idle}, busy = {&busy, &busy};

static ucs_status_t check(unsigned error, const char *what)
{
    const char *text = NULL;

    if (error == 0) {
        return UCS_OK;
    }
    cuda.cuGetErrorString(error, &text);
    ucs_error("cuda_copy: cannot %s: %s (CUDA error %u)", what, text ? text : "unknown", error);
    return error == UCT_CUDA_ERROR_OUT_OF_MEMORY ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR;
}

/* In CUDA's usual mode, our calls would fail and spoil any graph that a thread is capturing. */
static unsigned enter(uct_cuda_context_t context)
{
    unsigned error = cuda.cuCtxPushCurrent_v2(context);

    if (error == 0) {
        programs_capture_mode = UCT_CUDA_STREAM_CAPTURE_MODE_RELAXED;
        cuda.cuThreadExchangeStreamCaptureMode(&programs_capture_mode);
    }
    return error;
}

/* Undoes enter after a call, and passes the call's result on. */
static unsigned leave(unsigned error)
{
    uct_cuda_context_t context;

    cuda.cuThreadExchangeStreamCaptureMode(&programs_capture_mode);
    cuda.cuCtxPopCurrent_v2(&context);
    return error;
}

/* A driver that is not initialised fails this, and has no memory either. */
static pointer_t describe(const void *address)
{
    unsigned attributes[] = {
        UCT_CUDA_POINTER_ATTRIBUTE_CONTEXT,          UCT_CUDA_POINTER_ATTRIBUTE_MEMORY_TYPE,
        UCT_CUDA_POINTER_ATTRIBUTE_IS_MANAGED,       UCT_CUDA_POINTER_ATTRIBUTE_SYNC_MEMOPS,
        UCT_CUDA_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   UCT_CUDA_POINTER_ATTRIBUTE_BUFFER_ID,
        UCT_CUDA_POINTER_ATTRIBUTE_RANGE_START_ADDR, UCT_CUDA_POINTER_ATTRIBUTE_RANGE_SIZE};
    pointer_t p = {0};
    void *values[] = {&p.context, &p.type, &p.is_managed, &p.is_synchronous,
                      &p.ordinal, &p.id,   &p.base,       &p.length};

    cuda.cuPointerGetAttributes(ucs_static_array_size(values), attributes, values,
                                (uintptr_t)address);
    return p;
}

/* Or else the program's cudaMemcpy could return with its data still on the way. */
static void make_synchronous(const void *address, const pointer_t *p)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    unsigned flags, error = 0;
    int device, active;

    if (p->context != NULL) {
        error = cuda.cuPointerSetAttribute(&(unsigned){1}, UCT_CUDA_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                           (uintptr_t)address);
    } else if (cuda.cuDeviceGet(&device, p->ordinal) == 0 &&
               cuda.cuDevicePrimaryCtxGetState(device, &flags, &active) == 0 &&
               !(flags & UCT_CUDA_CTX_SYNC_MEMOPS)) {
        error = cuda.cuDevicePrimaryCtxSetFlags_v2(device, flags | UCT_CUDA_CTX_SYNC_MEMOPS);
    }
    if (error != 0 && !atomic_flag_test_and_set(&has_warned)) {
        ucs_warn("cuda_copy: cannot set SYNC_MEMOPS for %p (CUDA error %u); synchronise after each "
                 "cudaMemcpy into such memory",
                 address, error);
    }
}

static uct_gpu_allocation_t query(const void *address)
{
    pointer_t p = describe(address);

    if (!p.is_managed && p.type != UCT_CUDA_MEMORYTYPE_DEVICE) {
        return (uct_gpu_allocation_t){.type = UCS_MEMORY_TYPE_HOST};
    }
    if (!p.is_synchronous) {
        make_synchronous(address, &p);
    }
    return (uct_gpu_allocation_t){p.is_managed ? UCS_MEMORY_TYPE_CUDA_MANAGED
                                               : UCS_MEMORY_TYPE_CUDA,
                                  p.id, (void *)(uintptr_t)p.base, p.length};
}

static int is_active(int device)
{
    unsigned flags;
    int active = 0;

    cuda.cuDevicePrimaryCtxGetState(device, &flags, &active);
    return active;
}

/* A context is held only if this starts it; otherwise it is the program's to end. */
static unsigned primary_context(int ordinal, uct_cuda_context_t *context_p)
{
    int device;
    unsigned error = cuda.cuDeviceGet(&device, ordinal);
    int was_active = error == 0 && is_active(device);

    error = error ?: cuda.cuDevicePrimaryCtxRetain(context_p, device);
    return error == 0 && was_active ? cuda.cuDevicePrimaryCtxRelease_v2(device) : error;
}

/* The thread's own, or else that of the first GPU in use. */
static unsigned choose_context(uct_cuda_context_t *context_p)
{
    unsigned error = cuda.cuInit(0) ?: cuda.cuCtxGetCurrent(context_p);

    if (error != 0 || *context_p != NULL) {
        return error;
    }
    for (int ordinal = 0, device; cuda.cuDeviceGet(&device, ordinal) == 0; ordinal++) {
        if (is_active(device)) {
            return primary_context(ordinal, context_p);
        }
    }
    return primary_context(0, context_p);
}

static unsigned enter_context_of(const void *address, uct_cuda_context_t *context_p)
{
    pointer_t p = describe(address);

    *context_p = p.context;
    return (p.context ? 0 : primary_context(p.ordinal, context_p)) ?: enter(*context_p);
}

static ucs_status_t allocate(ucs_memory_type_t type, size_t length, void **address_p)
{
    int is_managed = type == UCS_MEMORY_TYPE_CUDA_MANAGED;
    uct_cuda_context_t context;
    uct_cuda_pointer_t address = 0;
    unsigned error = choose_context(&context) ?: enter(context);

    if (error == 0) {
        error =
            leave(is_managed ? cuda.cuMemAllocManaged(&address, length, UCT_CUDA_MEM_ATTACH_GLOBAL)
                             : cuda.cuMemAlloc_v2(&address, length));
    }
    *address_p = (void *)(uintptr_t)address;
    query(*address_p); /* makes it synchronous before the program's first copy */
    return check(error, is_managed ? "allocate cuda-managed memory" : "allocate cuda memory");
}

/* It fails only if the memory went with its context. */
static void release(void *address)
{
    uct_cuda_context_t context;

    if (enter_context_of(address, &context) == 0) {
        leave(cuda.cuMemFree_v2((uintptr_t)address));
    }
}

static bounce_t *take_idle(unsigned long long context_id)
{
    bounce_t *bounce;

    ucs_list_for_each(bounce, &idle, link) {
        if (bounce->context_id == context_id) {
            ucs_list_del(&bounce->link);
            return bounce;
        }
    }
    return NULL;
}

static unsigned create_bounce(uct_cuda_context_t context, unsigned long long id,
                              bounce_t **bounce_p)
{
    bounce_t *bounce = malloc(sizeof(*bounce));
    uct_cuda_stream_t stream;
    void *data;
    unsigned error = bounce ? cuda.cuStreamCreate(&stream, UCT_CUDA_STREAM_NON_BLOCKING)
                            : UCT_CUDA_ERROR_OUT_OF_MEMORY;

    if (error == 0 &&
        (error = cuda.cuMemHostAlloc(&data, UCT_GPU_BOUNCE_SIZE, UCT_CUDA_MEMHOSTALLOC_PORTABLE))) {
        cuda.cuStreamDestroy_v2(stream);
    }
    if (error != 0) {
        free(bounce);
        return error;
    }
    *bounce = (bounce_t){{&ops, data}, context, id, stream, {NULL, NULL}};
    *bounce_p = bounce;
    return 0;
}

static unsigned find_bounce(uct_cuda_context_t context, bounce_t **bounce_p)
{
    unsigned long long id;
    unsigned error = cuda.cuCtxGetId(context, &id);

    pthread_mutex_lock(&lock);
    if (error == 0 &&
        ((*bounce_p = take_idle(id)) || (error = create_bounce(context, id, bounce_p)) == 0)) {
        ucs_list_add_tail(&busy, &(*bounce_p)->link);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

static uct_gpu_bounce_t *bounce_get(const void *address)
{
    uct_cuda_context_t context;
    bounce_t *bounce = NULL;

    check(enter_context_of(address, &context) ?: leave(find_bounce(context, &bounce)),
          "get a pinned buffer");
    return (uct_gpu_bounce_t *)bounce;
}

static void bounce_put(uct_gpu_bounce_t *super)
{
    bounce_t *bounce = (bounce_t *)super;

    pthread_mutex_lock(&lock);
    ucs_list_del(&bounce->link);
    ucs_list_add_head(&idle, &bounce->link);
    pthread_mutex_unlock(&lock);
}

static ucs_status_t copy(uct_gpu_bounce_t *super, void *dest, const void *source, size_t length)
{
    const bounce_t *bounce = (bounce_t *)super;
    unsigned error = enter(bounce->context);

    if (error == 0) {
        error =
            leave(cuda.cuMemcpyAsync((uintptr_t)dest, (uintptr_t)source, length, bounce->stream));
    }
    return check(error, "start a copy");
}

static unsigned synchronize(const bounce_t *bounce)
{
    return enter(bounce->context) ?: leave(cuda.cuStreamSynchronize(bounce->stream));
}

static ucs_status_t wait(uct_gpu_bounce_t *bounce)
{
    return check(synchronize((bounce_t *)bounce), "finish a copy");
}

static void wait_all(void)
{
    const bounce_t *bounce;

    pthread_mutex_lock(&lock);
    ucs_list_for_each(bounce, &busy, link) {
        synchronize(bounce);
    }
    pthread_mutex_unlock(&lock);
}

static const uct_gpu_ops_t ops = {.query = query,
                                  .alloc = allocate,
                                  .free = release,
                                  .bounce_get = bounce_get,
                                  .bounce_put = bounce_put,
                                  .copy = copy,
                                  .wait = wait,
                                  .wait_all = wait_all};

const uct_gpu_ops_t *uct_cuda_start(void)
{
    const char *failure = uct_cuda_driver_load(&cuda);

    if (failure != NULL) {
        ucs_warn("cuda_copy: %s; GPU buffers need a driver for CUDA 12 or later", failure);
        return NULL;
    }
    return &ops;
}
