#include <tools/perf/cuda.h>

#include <tools/common/cli.h>
#include <uct/cuda/driver.h>

static uct_cuda_driver_t cuda;
static uct_cuda_context_t context;

static const char *explain(unsigned error)
{
    const char *text = NULL;

    if (error != 0 && cuda.cuGetErrorString(error, &text) != 0) {
        text = "the CUDA driver gave an unknown error";
    }
    return text;
}

/* Each thread keeps the context from its first call on, as a CUDA program's threads do. */
static unsigned enter(void)
{
    uct_cuda_context_t current;

    return cuda.cuCtxGetCurrent(&current) ?: current ? 0 : cuda.cuCtxPushCurrent_v2(context);
}

const char *perf_cuda_start(void)
{
    int device;

    if (context != NULL) {
        return NULL;
    }
    return uct_cuda_driver_load(&cuda)
               ?: explain(cuda.cuInit(0)
                              ?: cuda.cuDeviceGet(&device, 0)
                              ?: cuda.cuDevicePrimaryCtxRetain(&context, device) ?: enter());
}

void *perf_cuda_copy(void *to, const void *from, size_t length)
{
    const char *failure = explain(enter() ?: cuda.cuMemcpy((uintptr_t)to, (uintptr_t)from, length));

    if (failure != NULL) {
        cli_fatal("cannot copy GPU memory: %s", failure);
    }
    return to;
}
