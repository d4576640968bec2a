/* Preloaded, for what a kernel does and mlx5sim does not. */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sys/resource.h>

/* With a locked-memory limit of 0, pinning is not permitted at all. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    __typeof__(ibv_reg_mr_iova2) *real = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == 0) {
        errno = EPERM;
        return NULL;
    }
    return real(pd, addr, length, iova, access);
}

/* A port that goes down takes its device with it. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    __typeof__(ibv_get_async_event) *real = dlsym(RTLD_NEXT, "ibv_get_async_event");
    int result = real(context, event);

    if (result == 0 && event->event_type == IBV_EVENT_PORT_ERR) {
        event->event_type = IBV_EVENT_DEVICE_FATAL;
    }
    return result;
}

/* Without BlueFlame there are no thread domains. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(ibv_open_device) *real = dlsym(RTLD_NEXT, "ibv_open_device");
    struct ibv_context *context = real(device);

    if (context != NULL) {
        verbs_get_ctx(context)->alloc_td = NULL;
    }
    return context;
}
