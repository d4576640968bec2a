/* The component: finding, opening and watching devices. */
#include <uct/ib/device.h>

#include <ucs/async/async_fwd.h>
#include <ucs/debug/log.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/sys.h>
#include <uct/ib/iface.h>

#include <errno.h>
#include <fcntl.h>
#include <numa.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
    uct_md_resource_desc_t desc;
    double rate;
    int distance;
} candidate_t;

extern struct uct_component uct_ib_component;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ucs_list_link_t open_devices = {&open_devices, &open_devices};

char *uct_ib_sysfs_read(const char *device, char *text, size_t size, const char *format, ...)
{
    char path[256];
    int used = snprintf(path, sizeof(path), "/sys/class/infiniband/%.64s/", device);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path + used, sizeof(path) - used, format, arguments);
    va_end(arguments);
    ucs_sys_read_file(path, text, size);
    text[strcspn(text, "\n")] = '\0';
    return text;
}

int uct_ib_is_memlock_error(int error)
{
    struct rlimit limit;

    return error == ENOMEM ||
           (error == EPERM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == 0);
}

_Thread_local char uct_ib_firmware_error[96];

const char *uct_ib_strerror(int error)
{
    return error == EREMOTEIO && uct_ib_firmware_error[0] ? uct_ib_firmware_error : strerror(error);
}

ucs_status_t uct_ib_fail(const char *name, const char *what)
{
    static atomic_flag has_told_limit = ATOMIC_FLAG_INIT;
    int error = errno, is_limit = uct_ib_is_memlock_error(error);
    ucs_log_level_t level = is_limit ? uct_ib_error_once(&has_told_limit) : UCS_LOG_LEVEL_ERROR;

    ucs_log(level, "%s: cannot %s: %s; %s", name, what, uct_ib_strerror(error),
            is_limit          ? "raise the locked-memory limit, ulimit -l"
            : error == EMFILE ? "raise ulimit -n"
                              : "leave the port out with UCX_NET_DEVICES, or see dmesg");
    return is_limit ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR;
}

static int numa_node(const char *device)
{
    char text[16];

    uct_ib_sysfs_read(device, text, sizeof(text), "device/numa_node");
    return text[0] ? (int)strtol(text, NULL, 10) : UCS_NUMA_NODE_UNDEFINED;
}

/* The fastest first, and among equals the nearest to this thread. */
static int compare(const void *left, const void *right)
{
    const candidate_t *a = left, *b = right;

    if (a->rate != b->rate) {
        return a->rate > b->rate ? -1 : 1;
    }
    return a->distance != b->distance ? a->distance - b->distance
                                      : strverscmp(a->desc.md_name, b->desc.md_name);
}

static int is_usable(struct ibv_device *device)
{
    char path[32 + IBV_SYSFS_NAME_MAX];

    /* A container may see devices that it has not been given. */
    snprintf(path, sizeof(path), "/dev/infiniband/%s", device->dev_name);
    return device->transport_type == IBV_TRANSPORT_IB && strlen(device->name) < UCT_MD_NAME_MAX &&
           access(path, R_OK | W_OK) == 0;
}

static unsigned list(uct_md_resource_desc_t names[UCT_DEVICE_MAX_DOMAINS])
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    candidate_t found[UCT_DEVICE_MAX_DOMAINS];
    int here = ucs_numa_node_of_current_cpu();
    unsigned count = 0;
    char text[32];

    if (devices == NULL) {
        return 0;
    }
    for (unsigned i = 0; devices[i] != NULL && count < UCT_DEVICE_MAX_DOMAINS; i++) {
        const char *name = devices[i]->name;
        int node = numa_node(name);

        if (is_usable(devices[i])) {
            ucs_strncpy_safe(found[count].desc.md_name, name, UCT_MD_NAME_MAX);
            found[count].rate =
                strtod(uct_ib_sysfs_read(name, text, sizeof(text), "ports/1/rate"), NULL);
            found[count++].distance = here >= 0 && node >= 0 ? numa_distance(here, node) : 0;
        }
    }
    ibv_free_device_list(devices);
    qsort(found, count, sizeof(*found), compare);
    for (unsigned i = 0; i < count; i++) {
        names[i] = found[i].desc;
    }
    return count;
}

/* Links learn of their own failures from completions, unless those have stopped. */
static void on_event(int fd UCS_V_UNUSED, ucs_event_set_types_t events UCS_V_UNUSED, void *arg)
{
    uct_ib_device_t *device = arg;
    struct ibv_async_event event;

    if (ibv_get_async_event(device->context, &event) != 0) {
        if (errno != EAGAIN && errno != EINTR) {
            ucs_async_modify_handler(device->context->async_fd, 0);
        }
        return;
    }
    if (event.event_type == IBV_EVENT_PORT_ERR) {
        ucs_warn("%s:%d went down; " UCT_IB_PORT_REMEDY, device->name, event.element.port_num);
    } else if (event.event_type == IBV_EVENT_DEVICE_FATAL || event.event_type == IBV_EVENT_CQ_ERR ||
               event.event_type == IBV_EVENT_SRQ_ERR) {
        ucs_error("%s: %s; see dmesg", device->name, ibv_event_type_str(event.event_type));
        uct_ib_fail_ifaces(device);
    } else {
        ucs_diag("%s: %s", device->name, ibv_event_type_str(event.event_type));
    }
    ibv_ack_async_event(&event);
}

static struct ibv_context *open_context(const char *name)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = NULL;
    int error = ENODEV;

    for (unsigned i = 0; devices != NULL && devices[i] != NULL; i++) {
        if (strcmp(devices[i]->name, name) == 0) {
            context = ibv_open_device(devices[i]);
            error = errno;
        }
    }
    if (devices != NULL) {
        ibv_free_device_list(devices);
    }
    errno = error;
    return context;
}

static void destroy(uct_ib_device_t *device)
{
    uct_ib_cache_clear(device);
    if (device->pd != NULL) {
        ibv_dealloc_pd(device->pd);
    }
    if (device->context != NULL) {
        ibv_close_device(device->context);
    }
    free(device);
}

static ucs_status_t start(uct_ib_device_t *device)
{
    ucs_status_t status = ucs_config_parser_fill_opts(
        &device->cache.limits, &uct_ib_cache_config_table, UCS_DEFAULT_ENV_PREFIX, 0);

    if (status != UCS_OK) {
        return status;
    }
    if ((device->context = open_context(device->name)) == NULL ||
        (errno = ibv_query_device(device->context, &device->attr)) != 0 ||
        (device->pd = ibv_alloc_pd(device->context)) == NULL ||
        fcntl(device->context->async_fd, F_SETFL, O_NONBLOCK) != 0) {
        return uct_ib_fail(device->name, "open the device");
    }
    return ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, device->context->async_fd,
                                       UCS_EVENT_SET_EVREAD, on_event, device, NULL);
}

/* A forked child leaves its parent's devices alone, and opens its own. */
static ucs_status_t find_or_open(const char *name, uct_md_h *md_p)
{
    uct_ib_device_t *device;

    ucs_list_for_each(device, &open_devices, in_open) {
        if (device->pid == getpid() && strcmp(device->name, name) == 0) {
            device->users++;
            *md_p = &device->super;
            return UCS_OK;
        }
    }
    if ((device = malloc(sizeof(*device))) == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *device = (uct_ib_device_t){.super = {&uct_ib_component, (uint32_t)ucs_random_u64() | 1},
                                .users = 1,
                                .pid = getpid(),
                                .ifaces_lock = PTHREAD_MUTEX_INITIALIZER,
                                .cache.lock = PTHREAD_MUTEX_INITIALIZER};
    ucs_strncpy_safe(device->name, name, sizeof(device->name));
    ucs_list_head_init(&device->ifaces);
    ucs_list_head_init(&device->cache.regions);

    ucs_status_t status = start(device);
    if (status != UCS_OK) {
        destroy(device);
        return status;
    }
    ucs_list_add_tail(&open_devices, &device->in_open);
    *md_p = &device->super;
    return UCS_OK;
}

static ucs_status_t open_domain(const char *name, uct_md_h *md_p)
{
    pthread_mutex_lock(&lock);
    ucs_status_t status = find_or_open(name, md_p);
    pthread_mutex_unlock(&lock);
    return status;
}

static void close_domain(uct_md_h md)
{
    uct_ib_device_t *device = uct_ib_device(md);

    pthread_mutex_lock(&lock);
    if (--device->users == 0 && device->pid == getpid()) {
        ucs_list_del(&device->in_open);
        ucs_async_remove_handler(device->context->async_fd, 1);
        destroy(device);
    }
    pthread_mutex_unlock(&lock);
}

static void query_cpus(uct_md_h md, ucs_cpu_set_t *cpus)
{
    int node = numa_node(uct_ib_device(md)->name);

    for (int cpu = 0; node >= 0 && cpu < UCS_CPU_SETSIZE; cpu++) {
        if (cpu >= numa_num_configured_cpus() || numa_node_of_cpu(cpu) != node) {
            UCS_CPU_CLR(cpu, cpus);
        }
    }
}

static unsigned ports(uct_md_h md, char names[UCT_DEVICE_MAX_PORTS][UCT_DEVICE_NAME_MAX],
                      char *notes, size_t notes_size)
{
    const uct_ib_device_t *device = uct_ib_device(md);
    unsigned count = 0;

    if (device->attr.max_srq_wr == 0) {
        ucs_string_append(notes, notes_size, "%s has no shared receive queues; ", device->name);
        return 0;
    }
    for (unsigned port = 1; port <= device->attr.phys_port_cnt && count < UCT_DEVICE_MAX_PORTS;
         port++) {
        if (uct_ib_port_is_active(device, port)) {
            snprintf(names[count++], UCT_DEVICE_NAME_MAX, "%s:%u", device->name, port);
        } else {
            ucs_string_append(notes, notes_size, "%s:%u is down, so " UCT_IB_PORT_REMEDY "; ",
                              device->name, port);
        }
    }
    return count;
}

static const uct_domain_ops_t domain_ops = {.list = list,
                                            .open = open_domain,
                                            .close = close_domain,
                                            .query_cpus = query_cpus,
                                            .ports = ports,
                                            .pin = uct_ib_pin,
                                            .borrow = uct_ib_borrow,
                                            .release = uct_ib_release,
                                            .retire = uct_ib_retire};

struct uct_component uct_ib_component = {
    .name = "ib",
    .transports = (const uct_transport_t *const[]){&uct_rc_mlx5_transport, &uct_rc_verbs_transport,
                                                   &uct_dc_mlx5_transport, NULL},
    .domains = &domain_ops};
