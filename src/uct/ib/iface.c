#include <uct/ib/iface.h>

#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>
#include <ucs/time/time.h>

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MIN_KEEPALIVE      1.0
#define PROBES_IN_INTERVAL 4
#define IFACE_ADDRESS_SIZE (sizeof(uct_ib_contact_t) - sizeof(uct_ib_address_t))

void uct_ib_iface_arm_probes(uct_ib_iface_t *iface)
{
    if (iface->keepalive != UCS_TIME_INFINITY && !ucs_async_timer_is_armed(&iface->probe_timer)) {
        ucs_async_timer_arm(&iface->probe_timer, iface->keepalive / PROBES_IN_INTERVAL);
    }
}

static void call_progress(uct_ib_iface_t *iface)
{
    atomic_store(&iface->has_due, 1);
    eventfd_write(iface->wake_fd, 1);
}

/* The owner posts without a lock, so it must post the probes too. */
static void ask_for_probes(void *arg)
{
    uct_ib_iface_t *iface = arg;

    iface->are_probes_due = 1;
    call_progress(iface);
}

int uct_ib_iface_watch(uct_ib_iface_t *iface, int fd)
{
    return epoll_ctl(iface->event_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

static ucs_status_t init(uct_ib_iface_t *iface, const char *port, const uct_ib_config_t *config)
{
    uct_ib_device_t *device = uct_ib_device(iface->super.md);
    ucs_async_context_t *async = iface->super.async;

    iface->max_inline = UCT_IB_MAX_INLINE;
    iface->pid = getpid();
    iface->patience = uct_ib_patience(config);
    iface->keepalive = ucs_time_from_sec(ucs_max(config->keepalive, MIN_KEEPALIVE));
    iface->window = ucs_min(ucs_max(config->rx_queue_length / 4, (unsigned)UCT_IB_MIN_WINDOW),
                            (unsigned)UCT_IB_MAX_WINDOW);
    iface->wake_fd = iface->event_fd = iface->repeat_timer.fd = iface->probe_timer.fd = -1;
    ucs_list_head_init(&iface->connecting);
    ucs_list_head_init(&iface->due);
    ucs_list_head_init(&iface->starved);
    ucs_list_head_init(&iface->waiting[0]);
    ucs_list_head_init(&iface->waiting[1]);
    ucs_list_head_init(&iface->in_device);

    ucs_status_t status = uct_ib_port_init(&iface->port, device, port, &config->path);
    if (status != UCS_OK) {
        return status;
    }
    if ((iface->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (iface->event_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        !uct_ib_iface_watch(iface, iface->wake_fd) || !uct_ib_handles_grow(&iface->handles) ||
        !uct_ib_bounces_grow(&iface->bounces, device) ||
        !uct_ib_buffer_alloc(device, sizeof(uint64_t), IBV_ACCESS_REMOTE_READ, &iface->beacon)) {
        return uct_ib_fail(port, "open an interface");
    }
    pthread_mutex_lock(&device->ifaces_lock);
    ucs_list_add_tail(&device->ifaces, &iface->in_device);
    pthread_mutex_unlock(&device->ifaces_lock);
    if ((status = ucs_async_timer_init(&iface->repeat_timer, uct_ib_handshake_repeat, iface,
                                       async)) != UCS_OK ||
        (status = ucs_async_timer_init(&iface->probe_timer, ask_for_probes, iface, async)) !=
            UCS_OK ||
        (status = uct_ib_datagrams_open(iface)) != UCS_OK) {
        return status;
    }
    return uct_ib_ece_choose(&iface->port, iface->datagrams.send_cq, config->ece, &iface->ece);
}

ucs_status_t uct_ib_iface_open(uct_base_iface_t *base, const uct_ib_iface_ops_t *ops,
                               const char *port, const void *config,
                               const uct_iface_params_t *params)
{
    uct_ib_iface_t *iface = (uct_ib_iface_t *)base;

    iface->ops = ops;
    iface->link_ops = ops->link_ops;
    ucs_async_block(base->async);
    ucs_status_t status = init(iface, port, config);
    if (status != UCS_OK || (status = ops->open(iface, config, params)) != UCS_OK) {
        uct_ib_close(base);
    }
    ucs_async_unblock(base->async);
    return status;
}

/* Also undoes an open that failed. A forked child's commands would end its parent's queues. */
void uct_ib_close(uct_base_iface_t *base)
{
    uct_ib_iface_t *iface = (uct_ib_iface_t *)base;
    uct_ib_device_t *device = uct_ib_device(base->md);

    if (iface->pid != getpid()) {
        return;
    }
    uct_ib_stop(base);
    ucs_async_block(base->async);
    pthread_mutex_lock(&device->ifaces_lock);
    ucs_list_del(&iface->in_device);
    pthread_mutex_unlock(&device->ifaces_lock);
    while (base->links != NULL) {
        uct_link_close(base->links);
    }
    uct_ib_datagrams_close(iface);
    ucs_async_timer_cleanup(&iface->repeat_timer);
    ucs_async_timer_cleanup(&iface->probe_timer);
    iface->ops->close(iface);
    ucs_async_unblock(base->async);

    uct_ib_bounces_cleanup(&iface->bounces);
    uct_ib_buffer_free(&iface->beacon);
    free(iface->handles.links);
    ucs_close_fd(&iface->event_fd);
    ucs_close_fd(&iface->wake_fd);
}

int uct_ib_iface_may_sleep(uct_ib_iface_t *iface)
{
    eventfd_t count;

    eventfd_read(iface->wake_fd, &count);
    return !atomic_load(&iface->has_due);
}

void uct_ib_fail_ifaces(uct_ib_device_t *device)
{
    uct_ib_iface_t *iface;

    atomic_store(&device->has_failed, 1);
    pthread_mutex_lock(&device->ifaces_lock);
    ucs_list_for_each(iface, &device->ifaces, in_device) {
        call_progress(iface);
    }
    pthread_mutex_unlock(&device->ifaces_lock);
}

ucs_status_t uct_ib_event_fd(uct_base_iface_t *iface, int *fd_p)
{
    *fd_p = ((uct_ib_iface_t *)iface)->event_fd;
    return UCS_OK;
}

void uct_ib_query(const uct_base_iface_t *base, uct_iface_attr_t *attr)
{
    const uct_ib_port_t *port = &((const uct_ib_iface_t *)base)->port;

    attr->device_addr_len = sizeof(uct_ib_address_t);
    attr->iface_addr_len = IFACE_ADDRESS_SIZE;
    attr->cap.put.max_short = attr->cap.put.max_bcopy = UCT_DEVICE_MAX_COPY;
    attr->cap.get.max_bcopy = UCT_DEVICE_MAX_COPY;
    attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = port->max_message;
    attr->cap.put.opt_zcopy_align = attr->cap.get.opt_zcopy_align = 1;
    attr->cap.put.align_mtu = attr->cap.get.align_mtu = 128ul << port->address.mtu;
    attr->cap.put.max_iov = attr->cap.get.max_iov = 1;
    attr->cap.flags |= UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                       UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_BCOPY |
                       UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_EP_KEEPALIVE |
                       UCT_IFACE_FLAG_INTER_NODE;
    attr->cap.event_flags |=
        UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    if (port->device->attr.atomic_cap != IBV_ATOMIC_NONE) {
        attr->cap.flags |= UCT_IFACE_FLAG_ATOMIC_DEVICE;
        attr->cap.atomic64.op_flags = UCS_BIT(UCT_ATOMIC_OP_ADD);
        attr->cap.atomic64.fop_flags = UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_CSWAP);
    }
    attr->bandwidth.shared = port->bandwidth;

    /* Nominal figures. */
    attr->latency.c = 1e-6;
    attr->overhead = 75e-9;
}

static void print_ece(FILE *stream, int width, const char *label, uct_ib_ece_t ece)
{
    fprintf(stream, ece.options ? "#%*s: 0x%08x\n" : "#%*s: none\n", width, label, ece.options);
}

void uct_ib_describe(const uct_base_iface_t *base, const uct_link_t *base_link, FILE *stream)
{
    const uct_ib_iface_t *iface = (const uct_ib_iface_t *)base;
    const uct_ib_link_t *link = (const uct_ib_link_t *)base_link;
    char text[UCT_IB_ADDRESS_TEXT];

    if (link == NULL) {
        fprintf(stream, "#%21s: %s, GID index %u, MTU %u\n", "port",
                uct_ib_address_text(&iface->port.address, text), iface->port.gid_index,
                128u << iface->port.address.mtu);
        print_ece(stream, 21, "default ECE", iface->ece.device_default);
        print_ece(stream, 21, "offered ECE", iface->ece.offer);
        return;
    }
    ucs_async_block(base->async);
    fprintf(stream, "#%24s: %s\n", "remote port", uct_ib_address_text(&link->remote.port, text));
    if (iface->kind & UCT_IB_KIND_DC) {
        print_ece(stream, 24, "offered ECE", iface->ece.offer);
    } else if (link->remote_serial != 0) {
        print_ece(stream, 24, "agreed ECE", link->connection.ece);
    }
    ucs_async_unblock(base->async);
}

uct_ib_contact_t uct_ib_iface_contact(const uct_ib_iface_t *iface)
{
    return (uct_ib_contact_t){iface->port.address, iface->datagrams.qp->qp_num, iface->kind,
                              iface->super.md->id};
}

void uct_ib_get_address(const uct_base_iface_t *iface, void *device, void *address)
{
    uct_ib_contact_t contact = uct_ib_iface_contact((const uct_ib_iface_t *)iface);

    memcpy(device, &contact.port, sizeof(contact.port));
    memcpy(address, (char *)&contact + sizeof(contact.port), IFACE_ADDRESS_SIZE);
}

const char *uct_ib_contact_check(const uct_ib_iface_t *iface, const uct_ib_contact_t *remote)
{
    const uct_ib_address_t *own = &iface->port.address;
    uct_ib_path_t path;
    const char *reason = uct_ib_path_find(&iface->port, &remote->port, &path);

    if (reason != NULL) {
        return reason;
    }
    if (remote->kind != iface->kind) {
        return (remote->kind ^ iface->kind) == UCT_IB_KIND_MATCHES_TAGS
                   ? "only one end offloads tags (UCX_RC_TM_ENABLE, UCP_FEATURE_TAG)"
                   : "its address is of another transport";
    }
    /* An initiator and a target are set up once, for all their peers. */
    if ((iface->kind & UCT_IB_KIND_DC) &&
        (remote->port.mtu != own->mtu || remote->port.wants_grh != own->wants_grh)) {
        return "DC needs the same MTU and UCX_IB_IS_GLOBAL at both ends";
    }
    return NULL;
}

static uct_ib_contact_t parse(const uct_base_iface_t *iface, const uct_link_address_t *address)
{
    uct_ib_contact_t remote = {.kind = ((const uct_ib_iface_t *)iface)->kind};

    memcpy(&remote.port, address->device, sizeof(remote.port));
    if (address->iface != NULL) {
        memcpy((char *)&remote + sizeof(remote.port), address->iface, IFACE_ADDRESS_SIZE);
    }
    return remote;
}

const char *uct_ib_why_unreachable(const uct_base_iface_t *iface, const uct_link_address_t *address)
{
    if (address->device_length < sizeof(uct_ib_address_t) ||
        (address->iface != NULL && address->iface_length < IFACE_ADDRESS_SIZE)) {
        return "its address is malformed";
    }

    uct_ib_contact_t remote = parse(iface, address);
    return uct_ib_contact_check((const uct_ib_iface_t *)iface, &remote);
}

ucs_status_t uct_ib_link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p)
{
    uct_ib_contact_t remote = parse(iface, address);

    *link_p = (uct_link_t *)uct_ib_link_new((uct_ib_iface_t *)iface, address->id, &remote);
    return *link_p ? UCS_OK : UCS_ERR_NO_MEMORY;
}
