/* Preloaded, it does for mlx5sim and the stand-in what nvidia_peermem does for real devices. */
#include <uct/cuda/driver.h>

#include <dlfcn.h>
#include <stdio.h>

typedef void *registrar_t(void *pd, void *address, size_t length, uint64_t iova, unsigned access);

void *ibv_reg_mr_iova2(void *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
    registrar_t *real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2");
    void *driver = dlopen(UCT_CUDA_DRIVER, RTLD_NOW | RTLD_NOLOAD);
    void *(*locate)(uct_cuda_pointer_t, size_t) = driver ? dlsym(driver, "stand_in_locate") : NULL;
    void *bytes = locate ? locate((uintptr_t)address, length) : address;

    if (bytes != address) {
        fprintf(stderr, "peermem: registering %zu bytes\n", length);
    }
    return real(pd, bytes, length, iova, access);
}
