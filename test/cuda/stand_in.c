/*
 * A stand-in for libcuda.so.1, with two GPUs. A device address faults when the CPU touches it; its
 * bytes lie elsewhere. It is stricter than the driver: an asynchronous copy happens only when it is
 * waited for, must have pinned memory on one side, and needs the context of its GPU.
 */
#include <ucs/sys/math.h>
#include <uct/cuda/driver.h>

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define NUM_GPUS      2
#define ADDRESS_SPACE (1ul << 40)
#define ALIGNMENT     4096ul

#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
UCT_CUDA_CALLS(DECLARE)

struct CUctx_st {
    atomic_int holders;
    atomic_uint flags;
    atomic_ullong resets;
};

typedef enum {
    DEVICE,
    POOLED, /* device memory that has no context */
    MANAGED,
    PINNED
} kind_t;

typedef struct {
    char *address;
    size_t length;
    char *bytes;
    kind_t kind;
    uct_cuda_context_t context;
    unsigned long long id;
    unsigned is_synchronous;
    atomic_int copies; /* that have not been waited for */
} block_t;

typedef struct copy {
    char *dest;
    const char *source;
    size_t length;
    block_t *blocks[2];
    struct copy *next;
} copy_t;

struct CUstream_st {
    uct_cuda_context_t context;
    unsigned long long resets;
    copy_t *first, **last;
};

/* For tests: counts of look-ups and pinned buffers, and after how many more copies one fails. */
atomic_uint stand_in_queries, stand_in_pinned;
atomic_int stand_in_copies_to_failure;
/* Set by a test, as if a thread were capturing a graph. */
atomic_int stand_in_is_capturing;
static _Thread_local unsigned capture_mode;

static atomic_int is_initialised;
static struct CUctx_st contexts[NUM_GPUS];
static _Thread_local uct_cuda_context_t stack[8];
static _Thread_local unsigned depth;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;
static block_t last_freed; /* its address goes to the next block of that length */

static void insist(int condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "CUDA stand-in: %s\n", complaint);
        abort();
    }
}

static int compare(const void *left, const void *right)
{
    const block_t *a = left, *b = right;

    return a->address + a->length <= b->address ? -1 : b->address + b->length <= a->address;
}

static block_t *find(uct_cuda_pointer_t address)
{
    pthread_mutex_lock(&lock);
    block_t **node = tfind(&(block_t){.address = (char *)address, .length = 1}, &blocks, compare);
    block_t *block = node ? *node : NULL;
    pthread_mutex_unlock(&lock);
    return block;
}

/* Where the bytes of any address are. */
void *stand_in_locate(uct_cuda_pointer_t address, size_t length)
{
    const block_t *block = find(address);
    size_t offset = block ? (size_t)((char *)address - block->address) : 0;

    insist(block == NULL || length <= block->length - offset, "a range overruns its allocation");
    return block ? block->bytes + offset : (char *)address;
}

unsigned cuInit(unsigned flags)
{
    is_initialised = 1;
    return flags ? UCT_CUDA_ERROR_INVALID_VALUE : 0;
}

unsigned cuGetErrorString(unsigned error, const char **text)
{
    *text = error == UCT_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in refuses";
    return 0;
}

unsigned cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return !is_initialised                      ? UCT_CUDA_ERROR_NOT_INITIALIZED
           : ordinal < 0 || ordinal >= NUM_GPUS ? UCT_CUDA_ERROR_INVALID_VALUE
                                                : 0;
}

unsigned cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    *flags = contexts[device].flags;
    *is_active = contexts[device].holders > 0;
    return 0;
}

unsigned cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags)
{
    contexts[device].flags = flags;
    return 0;
}

unsigned cuDevicePrimaryCtxRetain(uct_cuda_context_t *context, int device)
{
    *context = &contexts[device];
    contexts[device].holders++;
    return 0;
}

unsigned cuDevicePrimaryCtxRelease_v2(int device)
{
    insist(--contexts[device].holders > 0, "a context lost its last holder");
    return 0;
}

unsigned cuDevicePrimaryCtxReset_v2(int device)
{
    contexts[device].flags = 0;
    contexts[device].resets++;
    return 0;
}

unsigned cuCtxGetCurrent(uct_cuda_context_t *context)
{
    *context = stack[depth];
    return is_initialised ? 0 : UCT_CUDA_ERROR_NOT_INITIALIZED;
}

unsigned cuCtxGetId(uct_cuda_context_t context, unsigned long long *id)
{
    *id = context->resets * NUM_GPUS + (context - contexts);
    return 0;
}

unsigned cuCtxPushCurrent_v2(uct_cuda_context_t context)
{
    insist(context != NULL && depth + 1 < ucs_static_array_size(stack), "a bad push of a context");
    stack[++depth] = context;
    return 0;
}

unsigned cuCtxPopCurrent_v2(uct_cuda_context_t *context)
{
    insist(depth > 0, "there is no context to pop");
    *context = stack[depth--];
    return 0;
}

unsigned cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    unsigned previous = capture_mode;

    capture_mode = *mode;
    *mode = previous;
    return 0;
}

static void check_capture(void)
{
    insist(!stand_in_is_capturing || capture_mode == UCT_CUDA_STREAM_CAPTURE_MODE_RELAXED,
           "this call spoils the graph that is being captured");
}

static void get_attribute(const block_t *block, unsigned attribute, void *value)
{
    switch (attribute) {
    case UCT_CUDA_POINTER_ATTRIBUTE_CONTEXT:
        *(uct_cuda_context_t *)value = block->kind == POOLED ? NULL : block->context;
        break;
    case UCT_CUDA_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value =
            block->kind == PINNED ? UCT_CUDA_MEMORYTYPE_HOST : UCT_CUDA_MEMORYTYPE_DEVICE;
        break;
    case UCT_CUDA_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = block->is_synchronous;
        break;
    case UCT_CUDA_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = block->kind == MANAGED;
        break;
    case UCT_CUDA_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = (int)(block->context - contexts);
        break;
    case UCT_CUDA_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = block->id;
        break;
    case UCT_CUDA_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(uct_cuda_pointer_t *)value = (uintptr_t)block->address;
        break;
    default:
        insist(attribute == UCT_CUDA_POINTER_ATTRIBUTE_RANGE_SIZE, "an unknown attribute");
        *(size_t *)value = block->length;
    }
}

unsigned cuPointerGetAttributes(unsigned count, unsigned *attributes, void **values,
                                uct_cuda_pointer_t address)
{
    const block_t *block = find(address);

    stand_in_queries++;
    for (unsigned i = 0; block != NULL && i < count; i++) {
        get_attribute(block, attributes[i], values[i]);
    }
    return is_initialised ? 0 : UCT_CUDA_ERROR_NOT_INITIALIZED;
}

unsigned cuPointerSetAttribute(const void *value, unsigned attribute, uct_cuda_pointer_t address)
{
    block_t *block = find(address);

    if (block == NULL || block->kind == POOLED ||
        attribute != UCT_CUDA_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
        return UCT_CUDA_ERROR_INVALID_VALUE;
    }
    block->is_synchronous = *(const unsigned *)value;
    return 0;
}

static char *map(size_t length, int protection)
{
    return mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* All from one mapping, since tests hold more buffers than a process may have mappings. */
static char *next_device_address(size_t length)
{
    static char *space;
    static size_t used;

    space = space ?: map(ADDRESS_SPACE, PROT_NONE);
    length = ucs_align_up_pow2(length, ALIGNMENT) + ALIGNMENT;
    used += length;
    insist(space != MAP_FAILED && used <= ADDRESS_SPACE, "device addresses have run out");
    return space + used - length;
}

static unsigned allocate(kind_t kind, size_t length, void *address_p)
{
    static unsigned long long last_id;

    if (stack[depth] == NULL) {
        return UCT_CUDA_ERROR_INVALID_CONTEXT;
    }
    char *bytes = map(length, PROT_READ | PROT_WRITE), *address = bytes;
    if (bytes == MAP_FAILED) {
        return length ? UCT_CUDA_ERROR_OUT_OF_MEMORY : UCT_CUDA_ERROR_INVALID_VALUE;
    }

    block_t *block = malloc(sizeof(*block));
    pthread_mutex_lock(&lock);
    if (kind <= POOLED && last_freed.length == length) {
        address = last_freed.address;
        last_freed.length = 0;
    } else if (kind <= POOLED) {
        address = next_device_address(length);
    }
    insist(block != NULL, "the host has no memory");
    *block = (block_t){address, length, bytes, kind, stack[depth], ++last_id, 0, 0};
    tsearch(block, &blocks, compare);
    pthread_mutex_unlock(&lock);
    memcpy(address_p, &address, sizeof(address));
    return 0;
}

unsigned cuMemAlloc_v2(uct_cuda_pointer_t *address, size_t length)
{
    return allocate(DEVICE, length, address);
}

unsigned cuMemAllocAsync(uct_cuda_pointer_t *address, size_t length,
                         uct_cuda_stream_t stream UCS_V_UNUSED)
{
    return allocate(POOLED, length, address);
}

unsigned cuMemAllocManaged(uct_cuda_pointer_t *address, size_t length, unsigned flags UCS_V_UNUSED)
{
    return allocate(MANAGED, length, address);
}

unsigned cuMemHostAlloc(void **address, size_t length, unsigned flags UCS_V_UNUSED)
{
    check_capture();
    stand_in_pinned++;
    return allocate(PINNED, length, address);
}

/* The bytes stay mapped and are never used again, so a stale registration finds only zeros. */
unsigned cuMemFree_v2(uct_cuda_pointer_t address)
{
    block_t *block = find(address);

    insist(block != NULL && (uintptr_t)block->address == address, "freeing what is not allocated");
    insist(block->copies == 0, "memory was freed with a copy in flight");
    madvise(block->bytes, block->length, MADV_DONTNEED);
    pthread_mutex_lock(&lock);
    tdelete(block, &blocks, compare);
    if (block->kind <= POOLED) {
        last_freed = (block_t){.address = block->address, .length = block->length};
    }
    pthread_mutex_unlock(&lock);
    free(block);
    return 0;
}

unsigned cuMemcpy(uct_cuda_pointer_t dest, uct_cuda_pointer_t source, size_t length)
{
    if (stack[depth] == NULL) {
        return UCT_CUDA_ERROR_INVALID_CONTEXT;
    }
    memcpy(stand_in_locate(dest, length), stand_in_locate(source, length), length);
    return 0;
}

unsigned cuStreamCreate(uct_cuda_stream_t *stream_p, unsigned flags)
{
    uct_cuda_stream_t stream = calloc(1, sizeof(*stream));

    insist(stream != NULL && stack[depth] != NULL, "a stream needs a context");
    insist(flags == UCT_CUDA_STREAM_NON_BLOCKING, "the stream would wait for the program's work");
    *stream = (struct CUstream_st){stack[depth], stack[depth]->resets, NULL, &stream->first};
    *stream_p = stream;
    return 0;
}

unsigned cuStreamDestroy_v2(uct_cuda_stream_t stream)
{
    free(stream);
    return 0;
}

static void check_stream(uct_cuda_stream_t stream)
{
    insist(stream->context == stack[depth], "a stream is used outside its context");
    insist(stream->resets == stream->context->resets, "a stream is used after a reset");
}

unsigned cuMemcpyAsync(uct_cuda_pointer_t dest, uct_cuda_pointer_t source, size_t length,
                       uct_cuda_stream_t stream)
{
    copy_t *copy = malloc(sizeof(*copy));
    int is_pinned = 0;

    insist(copy != NULL, "the host has no memory");
    check_stream(stream);
    *copy = (copy_t){stand_in_locate(dest, length),
                     stand_in_locate(source, length),
                     length,
                     {find(dest), find(source)},
                     NULL};
    for (int i = 0; i < 2; i++) {
        block_t *block = copy->blocks[i];

        if (block != NULL) {
            insist(block->context == stream->context, "a copy runs on another GPU");
            insist(block->kind > POOLED || block->is_synchronous ||
                       (block->context->flags & UCT_CUDA_CTX_SYNC_MEMOPS),
                   "SYNC_MEMOPS is not set");
            is_pinned |= block->kind == PINNED;
            block->copies++;
        }
    }
    insist(is_pinned, "a copy has no pinned side");
    pthread_mutex_lock(&lock);
    *stream->last = copy;
    stream->last = &copy->next;
    pthread_mutex_unlock(&lock);
    return 0;
}

unsigned cuStreamSynchronize(uct_cuda_stream_t stream)
{
    unsigned error = 0;

    if (stream == NULL) {
        return 0; /* only cuMemcpy uses the default stream, and it is done on return */
    }
    check_capture();
    check_stream(stream);
    pthread_mutex_lock(&lock);
    for (copy_t *copy; (copy = stream->first) != NULL; free(copy)) {
        if (stand_in_copies_to_failure > 0 && --stand_in_copies_to_failure == 0) {
            error = UCT_CUDA_ERROR_ILLEGAL_ADDRESS;
        } else {
            memcpy(copy->dest, copy->source, copy->length);
        }
        for (int i = 0; i < 2; i++) {
            if (copy->blocks[i] != NULL) {
                copy->blocks[i]->copies--;
            }
        }
        stream->first = copy->next;
    }
    stream->last = &stream->first;
    pthread_mutex_unlock(&lock);
    return error;
}
