/* The shared-memory transport: its settings, its inbox and its address. */
#include <uct/shm/shm.h>

#include <ucs/debug/log.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

typedef struct {
    int cross_memory;
} config_t;

typedef struct {
    int32_t inbox;
    uint32_t network;
    uint8_t may_sleep;
} UCS_S_PACKED address_t;

static ucs_config_field_t config_fields[] = {
    {"CMA", "y",
     "Copy large messages straight between processes by cross-memory attach, where the\n"
     "kernel allows it. Otherwise they pass through shared memory.",
     offsetof(config_t, cross_memory), UCS_CONFIG_TYPE_BOOL},
    {NULL}};

static ucs_config_global_list_entry_t config_table = {.name = "Shared-memory transport",
                                                      .prefix = "SHM_",
                                                      .table = config_fields,
                                                      .size = sizeof(config_t)};

static void begin_life(void *header)
{
    pthread_mutex_t *life = &((uct_shm_header_t *)header)->life;

    uct_life_init(life);
    pthread_mutex_lock(life);
}

static void end_life(void *header)
{
    pthread_mutex_unlock(&((uct_shm_header_t *)header)->life);
}

static ucs_status_t create_inbox(uct_shm_iface_t *iface, int numa_node)
{
    if (uct_segment_create(UCT_SHM_INBOX_SIZE, NULL, SHM_NORESERVE, &iface->inbox) != UCS_OK) {
        ucs_error("shm: cannot make a System V segment of %lu MiB: %m; check kernel.shmmax, "
                  "kernel.shmmni and ulimit -v, or set UCX_TLS=^shm",
                  UCT_SHM_INBOX_SIZE >> 20);
        return UCS_ERR_SHMEM_SEGMENT;
    }
    ucs_numa_prefer(iface->inbox.address, UCT_SHM_INBOX_SIZE, numa_node);
    madvise(iface->inbox.address, UCT_SHM_INBOX_SIZE, MADV_DONTDUMP);

    uct_shm_header_t *header = iface->header = iface->inbox.address;
    header->magic = UCT_SHM_MAGIC;
    header->pid = getpid();
    header->id = iface->super.id;
    header->pid_namespace = ucs_sys_namespace_id("pid");
    header->own_address = (uintptr_t)header;

    ucs_status_t status = ucs_async_call(begin_life, header);
    if (status != UCS_OK) {
        uct_segment_detach(&iface->inbox);
    }
    return status;
}

static ucs_status_t open_iface(uct_base_iface_t *super, const char *device UCS_V_UNUSED,
                               const void *config, const uct_iface_params_t *params)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)super;

    ucs_list_head_init(&iface->polled);
    ucs_list_head_init(&iface->blocked);
    ucs_list_head_init(&iface->sweep);

    /* Each such copy has a cost to start, which only long records spread. */
    if ((iface->has_quick_copies = ucs_copy_is_quick_between_caches())) {
        super->limits.whole = super->limits.fragment = 32 * UCS_KBYTE;
        super->limits.rendezvous_am = 128 * UCS_KBYTE;
        super->limits.rendezvous_distant = 0;
    }
    iface->host = uct_segment_domain();
    iface->network = ucs_sys_namespace_id("net");
    iface->cross_memory = ((const config_t *)config)->cross_memory;
    if (iface->cross_memory) {
        /* Under Yama, lets this user's other processes attach. Without Yama it fails harmlessly. */
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    }

    ucs_status_t status = uct_shm_wakeup_init(iface);
    if (status == UCS_OK) {
        status = create_inbox(iface, params->field_mask & UCT_IFACE_PARAM_FIELD_CPU_MASK
                                         ? ucs_numa_node_of_cpu_set(&params->cpu_mask)
                                         : ucs_numa_node_of_current_cpu());
    }
    if (status != UCS_OK) {
        uct_shm_wakeup_cleanup(iface);
    }
    return status;
}

static void close_iface(uct_base_iface_t *super)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)super;

    while (super->links != NULL) {
        uct_link_close(super->links);
    }
    /* Last, since peers then give our slots to others. */
    if (uct_segment_is_mine(&iface->inbox)) {
        ucs_async_call(end_life, iface->header);
    }
    uct_shm_wakeup_cleanup(iface);
    uct_segment_detach(&iface->inbox);
}

static void query(const uct_base_iface_t *iface UCS_V_UNUSED, uct_iface_attr_t *attr)
{
    attr->device_addr_len = sizeof(uint64_t);
    attr->iface_addr_len = sizeof(address_t);
    attr->cap.event_flags =
        UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    attr->latency.c = 80e-9;
    attr->overhead = 10e-9;
    attr->bandwidth.dedicated = 15e9;
}

static void get_address(const uct_base_iface_t *super, void *device, void *address)
{
    const uct_shm_iface_t *iface = (const uct_shm_iface_t *)super;

    memcpy(device, &iface->host, sizeof(iface->host));
    *(address_t *)address = (address_t){iface->inbox.id, iface->network, iface->wakeup_fd >= 0};
}

static const char *why_unreachable(const uct_base_iface_t *super, const uct_link_address_t *address)
{
    const uct_shm_iface_t *iface = (const uct_shm_iface_t *)super;
    const address_t *peer = address->iface;
    uint64_t host;

    if (address->device_length < sizeof(iface->host) ||
        (peer != NULL && address->iface_length < sizeof(*peer))) {
        return "its address is cut short";
    }
    memcpy(&host, address->device, sizeof(host));
    if (host != iface->host) {
        /* A namespace's number has 32 bits. */
        return (host ^ iface->host) >> 32 ? "it is on another host"
                                          : "it is in another IPC namespace";
    }
    if (peer != NULL && uct_segment_is_foreign(peer->inbox)) {
        return "it belongs to another user";
    }
    if (peer != NULL && (peer->may_sleep || iface->wakeup_fd >= 0) &&
        peer->network != (uint32_t)iface->network) {
        return "wake-ups cannot reach its network namespace";
    }
    return NULL;
}

static ucs_status_t link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p)
{
    const address_t *peer = address->iface;

    return uct_shm_link_create((uct_shm_iface_t *)iface, address->id, peer->inbox,
                               (uct_shm_link_t **)link_p);
}

/* In UCX these names are separate transports, and people exclude one to get another. */
static int survives(int (*is_excluded)(const void *list, const char *name), const void *list,
                    void *config)
{
    if (is_excluded(list, "cma")) {
        ((config_t *)config)->cross_memory = 0;
    }
    return !is_excluded(list, "sm") && !is_excluded(list, "mm") &&
           !(is_excluded(list, "posix") && is_excluded(list, "sysv"));
}

static const uct_transport_t transport = {
    .name = "shm",
    .aliases = (const char *const[]){"sm", "mm", "posix", "sysv", "cma", NULL},
    .device_type = UCT_DEVICE_TYPE_SHM,
    .config = &config_table,
    .limits = {.whole = 4 * UCS_KBYTE,
               .fragment = 8 * UCS_KBYTE,
               .rendezvous = 768 * UCS_KBYTE,
               .rendezvous_am = 96 * UCS_KBYTE,
               .rendezvous_distant = 48 * UCS_KBYTE},
    .survives = survives,
    .query_devices = uct_transport_query_memory,
    .iface_size = sizeof(uct_shm_iface_t),
    .open = open_iface,
    .close = close_iface,
    .query = query,
    .get_address = get_address,
    .why_unreachable = why_unreachable,
    .link_create = link_create,
    .progress = uct_shm_progress,
    .event_fd = uct_shm_event_fd,
    .has_work = uct_shm_has_work,
    .event_arm = uct_shm_event_arm};

struct uct_component uct_shm_component = {.name = "shm",
                                          .transports =
                                              (const uct_transport_t *const[]){&transport, NULL},
                                          .shares_memory = 1};
