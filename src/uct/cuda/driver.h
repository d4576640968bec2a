/* The part of the CUDA driver API that Tern uses, so that building needs nothing of CUDA's. */
#ifndef UCT_CUDA_DRIVER_H
#define UCT_CUDA_DRIVER_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

#define UCT_CUDA_DRIVER      "libcuda.so.1"
#define UCT_CUDA_DEVICE_FILE "/dev/nvidiactl"

enum {
    UCT_CUDA_ERROR_INVALID_VALUE = 1,
    UCT_CUDA_ERROR_OUT_OF_MEMORY = 2,
    UCT_CUDA_ERROR_NOT_INITIALIZED = 3,
    UCT_CUDA_ERROR_INVALID_CONTEXT = 201,
    UCT_CUDA_ERROR_ILLEGAL_ADDRESS = 700,

    UCT_CUDA_POINTER_ATTRIBUTE_CONTEXT = 1,
    UCT_CUDA_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    UCT_CUDA_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
    UCT_CUDA_POINTER_ATTRIBUTE_BUFFER_ID = 7,
    UCT_CUDA_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    UCT_CUDA_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    UCT_CUDA_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    UCT_CUDA_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    UCT_CUDA_MEMORYTYPE_HOST = 1,
    UCT_CUDA_MEMORYTYPE_DEVICE = 2,
    UCT_CUDA_CTX_SYNC_MEMOPS = 0x80,
    UCT_CUDA_STREAM_NON_BLOCKING = 1,
    UCT_CUDA_STREAM_CAPTURE_MODE_RELAXED = 2,
    UCT_CUDA_MEM_ATTACH_GLOBAL = 1,
    UCT_CUDA_MEMHOSTALLOC_PORTABLE = 1
};

typedef unsigned long long uct_cuda_pointer_t;
typedef struct CUctx_st *uct_cuda_context_t;
typedef struct CUstream_st *uct_cuda_stream_t;

/* Each returns 0 or an error. */
#define UCT_CUDA_CALLS(X)                                                                          \
    X(cuInit, unsigned flags)                                                                      \
    X(cuGetErrorString, unsigned error, const char **text)                                         \
    X(cuDeviceGet, int *device, int ordinal)                                                       \
    X(cuDevicePrimaryCtxGetState, int device, unsigned *flags, int *is_active)                     \
    X(cuDevicePrimaryCtxSetFlags_v2, int device, unsigned flags)                                   \
    X(cuDevicePrimaryCtxRetain, uct_cuda_context_t *context, int device)                           \
    X(cuDevicePrimaryCtxRelease_v2, int device)                                                    \
    X(cuCtxGetCurrent, uct_cuda_context_t *context)                                                \
    X(cuCtxGetId, uct_cuda_context_t context, unsigned long long *id)                              \
    X(cuCtxPushCurrent_v2, uct_cuda_context_t context)                                             \
    X(cuCtxPopCurrent_v2, uct_cuda_context_t *context)                                             \
    X(cuPointerGetAttributes, unsigned count, unsigned *attributes, void **values,                 \
      uct_cuda_pointer_t address)                                                                  \
    X(cuPointerSetAttribute, const void *value, unsigned attribute, uct_cuda_pointer_t address)    \
    X(cuMemAlloc_v2, uct_cuda_pointer_t *address, size_t length)                                   \
    X(cuMemAllocManaged, uct_cuda_pointer_t *address, size_t length, unsigned flags)               \
    X(cuMemFree_v2, uct_cuda_pointer_t address)                                                    \
    X(cuMemHostAlloc, void **address, size_t length, unsigned flags)                               \
    X(cuMemcpy, uct_cuda_pointer_t dest, uct_cuda_pointer_t source, size_t length)                 \
    X(cuMemcpyAsync, uct_cuda_pointer_t dest, uct_cuda_pointer_t source, size_t length,            \
      uct_cuda_stream_t stream)                                                                    \
    X(cuThreadExchangeStreamCaptureMode, unsigned *mode)                                           \
    X(cuStreamCreate, uct_cuda_stream_t *stream, unsigned flags)                                   \
    X(cuStreamDestroy_v2, uct_cuda_stream_t stream)                                                \
    X(cuStreamSynchronize, uct_cuda_stream_t stream)

#define UCT_CUDA_MEMBER(name, ...) __typeof__(unsigned(__VA_ARGS__)) *name; // NOLINT: a declarator

typedef struct uct_cuda_driver {
    UCT_CUDA_CALLS(UCT_CUDA_MEMBER)
} uct_cuda_driver_t;

/* Loads the driver, without initialising it. Returns NULL, or the loader's reason for failing. */
const char *uct_cuda_driver_load(uct_cuda_driver_t *driver);

END_C_DECLS

#endif
