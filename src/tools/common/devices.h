/* Finding and opening UCT devices. Only by public calls, so that ucx_perftest runs on UCX too. */
#ifndef TOOLS_DEVICES_H
#define TOOLS_DEVICES_H

#include <uct/api/uct.h>

#include <stdbool.h>

/* One transport on one device. */
typedef struct {
    uct_component_h component;
    uct_md_resource_desc_t md;
    uct_tl_resource_desc_t tl;
} device_t;

typedef struct {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_md_h md;
    uct_iface_h iface;
    uct_md_attr_t md_attr;
    uct_iface_attr_t attr;
} device_handles_t;

/*
 * The devices of a transport, or of all when it is empty, grouped by memory domain. UCX's names
 * for its shared-memory transports stand for shm. The caller frees the list.
 */
device_t *device_list(const char *transport, unsigned *count_p);

/* Call device_close whatever this returns. */
ucs_status_t device_open(const device_t *device, ucs_async_mode_t async_mode,
                         ucs_thread_mode_t thread_mode, device_handles_t *handles);
void device_close(device_handles_t *handles);

#endif
