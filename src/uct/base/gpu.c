/*
 * Notices the GPU driver, which a program may load at any time. The dynamic loader appends each new
 * library to a list, so it is enough to watch the null link at the end of that list.
 */
#include <uct/base/gpu.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/string.h>
#include <uct/base/transport.h>
#include <uct/cuda/driver.h>

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#define CUDA_TYPES (UCS_BIT(UCS_MEMORY_TYPE_CUDA) | UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED))

static const void *const never = NULL, *const always = &always;
const void *const *_Atomic uct_gpu_sign = &never;

static uint64_t types;
static const uct_gpu_ops_t *_Atomic module;

static void load_module(void)
{
    const uct_gpu_ops_t *(*start)(void) = uct_module_symbol("libtern_cuda.so", "uct_cuda_start");

    if (start == NULL) {
        ucs_error("cannot use GPU memory: %s", dlerror());
    }
    module = start ? start() : NULL;
    uct_gpu_sign = module ? &always : &never;
}

/* The handle is kept, so that the driver stays. */
static int attach(int flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (dlopen(UCT_CUDA_DRIVER, RTLD_LAZY | flags) == NULL) {
        return 0;
    }
    pthread_once(&once, load_module);
    return 1;
}

static int note_name(struct dl_phdr_info *library, size_t size UCS_V_UNUSED, void *name)
{
    ucs_strncpy_safe(name, library->dlpi_name, PATH_MAX);
    return 0;
}

/* Any thread may be reading the last library's link, so that library is never let go. */
static void look_again(const void *const *sign)
{
    char name[PATH_MAX];
    struct link_map *last;

    dl_iterate_phdr(note_name, name);
    void *held = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    int is_attached = attach(RTLD_NOLOAD);

    if (held != NULL && (is_attached || dlinfo(held, RTLD_DI_LINKMAP, &last) != 0 ||
                         !atomic_compare_exchange_strong(&uct_gpu_sign, &sign,
                                                         (const void *const *)&last->l_next))) {
        dlclose(held);
    }
}

/* The loader reports no error for a library that it finds but was told not to load. */
static void start_watching(void)
{
    static const void *const unknown = &unknown;

    dlerror();
    if (dlopen(UCT_CUDA_DRIVER, RTLD_LAZY | RTLD_NOLOAD) != NULL || dlerror() == NULL ||
        access(UCT_CUDA_DEVICE_FILE, F_OK) == 0) {
        types = CUDA_TYPES;
        uct_gpu_sign = &unknown;
        look_again(&unknown);
    }
}

uint64_t uct_gpu_types(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_watching);
    return types;
}

const uct_gpu_ops_t *uct_gpu_ops(void)
{
    const void *const *sign = uct_gpu_sign;

    if (module == NULL && __atomic_load_n(sign, __ATOMIC_RELAXED) != NULL) {
        look_again(sign);
    }
    return module;
}

uct_gpu_allocation_t uct_gpu_query(const void *address)
{
    const uct_gpu_ops_t *ops = uct_gpu_ops();

    return ops ? ops->query(address) : (uct_gpu_allocation_t){.type = UCS_MEMORY_TYPE_HOST};
}

static int is_among(ucs_memory_type_t type, uint64_t set)
{
    return (unsigned)type < UCS_MEMORY_TYPE_LAST && (set & UCS_BIT(type));
}

ucs_status_t uct_gpu_alloc(ucs_memory_type_t type, size_t length, void **address_p)
{
    const uct_gpu_ops_t *ops = is_among(type, uct_gpu_types()) && attach(0) ? module : NULL;

    return ops ? ops->alloc(type, length, address_p) : uct_gpu_refuse(type);
}

ucs_status_t uct_gpu_refuse(ucs_memory_type_t type)
{
    ucs_error("cannot use %s memory: %s",
              ucs_memory_type_names[ucs_min((unsigned)type, (unsigned)UCS_MEMORY_TYPE_UNKNOWN)],
              is_among(type, CUDA_TYPES) ? "this machine has no working " UCT_CUDA_DRIVER
                                         : "Tern has only host, cuda and cuda-managed memory");
    return UCS_ERR_UNSUPPORTED;
}
