/* A bare cuMemcpy of each size on the command line, each way, to pinned and to pageable memory. */
#include <uct/cuda/driver.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECONDS 0.2

static uct_cuda_driver_t cuda;

static void must(unsigned error)
{
    if (error != 0) {
        fprintf(stderr, "gpu_floor: CUDA error %u\n", error);
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void measure(const char *name, uct_cuda_pointer_t to, uct_cuda_pointer_t from, size_t size)
{
    double count = 0, elapsed;

    must(cuda.cuMemcpy(to, from, size));
    for (double start = now(); (elapsed = now() - start) < SECONDS; count++) {
        must(cuda.cuMemcpy(to, from, size) ?: cuda.cuStreamSynchronize(NULL));
    }
    printf("%s %zu %.2f %.2f\n", name, size, elapsed / count * 1e6,
           (double)size * count / elapsed * 1e-9);
}

int main(int argc, char **argv)
{
    const char *failure = uct_cuda_driver_load(&cuda);
    uct_cuda_context_t context;
    int device;

    if (failure != NULL) {
        fprintf(stderr, "gpu_floor: %s\n", failure);
        return 1;
    }
    must(cuda.cuInit(0) ?: cuda.cuDeviceGet(&device, 0));
    must(cuda.cuDevicePrimaryCtxRetain(&context, device) ?: cuda.cuCtxPushCurrent_v2(context));
    for (int i = 1; i < argc; i++) {
        size_t size = strtoul(argv[i], NULL, 10);
        char *pageable = malloc(size);
        uct_cuda_pointer_t gpu;
        void *pinned;

        must(pageable ? cuda.cuMemAlloc_v2(&gpu, size) : UCT_CUDA_ERROR_OUT_OF_MEMORY);
        must(cuda.cuMemHostAlloc(&pinned, size, 0));
        measure("cuMemcpy pinned cuda,host", (uintptr_t)pinned, gpu, size);
        measure("cuMemcpy pinned host,cuda", gpu, (uintptr_t)pinned, size);
        measure("cuMemcpy pageable cuda,host", (uintptr_t)pageable, gpu, size);
        measure("cuMemcpy pageable host,cuda", gpu, (uintptr_t)pageable, size);
        free(pageable);
    }
    return 0;
}
