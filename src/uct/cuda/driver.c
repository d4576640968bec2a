#include <uct/cuda/driver.h>

#include <dlfcn.h>
#include <string.h>

#define ENTRY(name, ...) {#name, offsetof(uct_cuda_driver_t, name)},

const char *uct_cuda_driver_load(uct_cuda_driver_t *driver)
{
    static const struct {
        const char *name;
        size_t offset;
    } entries[] = {UCT_CUDA_CALLS(ENTRY)};
    void *library = dlopen(UCT_CUDA_DRIVER, RTLD_LAZY);

    for (size_t i = 0; i < ucs_static_array_size(entries); i++) {
        void *call = library ? dlsym(library, entries[i].name) : NULL;

        if (call == NULL) {
            return dlerror();
        }
        memcpy((char *)driver + entries[i].offset, &call, sizeof(call));
    }
    return NULL;
}
