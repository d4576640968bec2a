/* Preloaded, for what a kernel does and mlx5sim does not. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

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
