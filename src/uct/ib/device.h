/* An RDMA device and its memory domain, which all users in a process share. */
#ifndef UCT_IB_DEVICE_H
#define UCT_IB_DEVICE_H

#include <uct/base/transport.h>
#include <uct/ib/config.h>

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct uct_ib_device {
    struct uct_md super;
    char name[UCT_MD_NAME_MAX];
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr attr;
    unsigned users;
    pid_t pid;
    ucs_list_link_t in_open;

    atomic_int has_dc;     /* 1 or -1, once it has been tried */
    atomic_int has_failed; /* for good: completions may never come */
    pthread_mutex_t ifaces_lock;
    ucs_list_link_t ifaces; /* to wake when it fails */

    struct {
        pthread_mutex_t lock;
        ucs_list_link_t regions; /* the latest used first */
        size_t count;
        size_t bytes;
        uint64_t unmaps_seen;
        uct_ib_cache_config_t limits;
    } cache;
} uct_ib_device_t;

/* The library's own registered memory. */
typedef struct uct_ib_buffer {
    char *data;
    size_t size;
    struct ibv_mr *mr;
} uct_ib_buffer_t;

extern const uct_transport_t uct_rc_mlx5_transport, uct_rc_verbs_transport, uct_dc_mlx5_transport;

static inline uct_ib_device_t *uct_ib_device(uct_md_h md)
{
    return (uct_ib_device_t *)md;
}

/* Reads the start of a file in a device's sysfs folder. Returns text, which is empty on failure. */
char *uct_ib_sysfs_read(const char *device, char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The level for a fault that every port and worker of a process would report. */
static inline ucs_log_level_t uct_ib_error_once(atomic_flag *has_told)
{
    return atomic_flag_test_and_set(has_told) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR;
}

/* The kernel gives ENOMEM past the locked-memory limit, but EPERM if that is 0. */
int uct_ib_is_memlock_error(int error);

/* What the firmware said of this thread's last command that left errno at EREMOTEIO. */
extern _Thread_local char uct_ib_firmware_error[96];
const char *uct_ib_strerror(int error);

/* Says that a verbs call could not do `what`, by errno, and returns a status for that. */
ucs_status_t uct_ib_fail(const char *name, const char *what);

/* memory.c; the first three are those of uct_domain_ops_t. */
ucs_status_t uct_ib_pin(uct_md_h md, void *address, size_t length, unsigned flags,
                        uct_registration_t **registration_p);
uct_registration_t *uct_ib_borrow(uct_md_h md, void *address, size_t length, unsigned flags);
void uct_ib_release(uct_registration_t *registration);
void uct_ib_retire(uct_registration_t *registration);
void uct_ib_cache_clear(uct_ib_device_t *device); /* with the cache's lock, or as its last user */

/* Zeroed. Sets errno and returns 0 on failure. A buffer that was never allocated can be freed. */
int uct_ib_buffer_alloc(uct_ib_device_t *device, size_t size, int access, uct_ib_buffer_t *buffer);
void uct_ib_buffer_free(uct_ib_buffer_t *buffer);

#endif
