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

static void arm_probes(uct_ib_iface_t *iface)
{
    if (iface->keepalive != UCS_TIME_INFINITY && !ucs_async_timer_is_armed(&iface->probe_timer)) {
        ucs_async_timer_arm(&iface->probe_timer, iface->keepalive / PROBES_IN_INTERVAL);
    }
}

/* The peer's device answers a probe, so a process that is only stopped stays connected. */
static void probe_links(void *arg)
{
    uct_ib_iface_t *iface = arg;

    for (uct_link_t *link = iface->super.links; link != NULL; link = link->hh.next) {
        if (((uct_ib_link_t *)link)->state == UCT_IB_LINK_UP) {
            iface->ops->probe((uct_ib_link_t *)link);
            arm_probes(iface);
        }
    }
}

int uct_ib_iface_watch(uct_ib_iface_t *iface, int fd)
{
    return epoll_ctl(iface->event_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

ucs_status_t uct_ib_iface_init(uct_ib_iface_t *iface, const uct_ib_iface_ops_t *ops,
                               const char *port, const uct_ib_config_t *config)
{
    uct_ib_device_t *device = uct_ib_device(iface->super.md);
    ucs_async_context_t *async = iface->super.async;

    iface->ops = ops;
    iface->pid = getpid();
    iface->patience = uct_ib_patience(config);
    iface->keepalive = ucs_time_from_sec(ucs_max(config->keepalive, MIN_KEEPALIVE));
    iface->window = ucs_min(ucs_max(config->rx_queue_length / 4, (unsigned)UCT_IB_MIN_WINDOW),
                            (unsigned)UCT_IB_MAX_WINDOW);
    iface->wake_fd = iface->event_fd = iface->repeat_timer.fd = iface->probe_timer.fd = -1;
    ucs_list_head_init(&iface->connecting);
    ucs_list_head_init(&iface->due);
    ucs_list_head_init(&iface->in_device);

    ucs_status_t status = uct_ib_port_init(&iface->port, device, port, &config->path);
    if (status != UCS_OK) {
        return status;
    }
    if ((iface->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (iface->event_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        !uct_ib_iface_watch(iface, iface->wake_fd) ||
        !uct_ib_buffer_alloc(device, sizeof(uint64_t), IBV_ACCESS_REMOTE_READ, &iface->beacon)) {
        return uct_ib_fail(port, "open an interface");
    }
    pthread_mutex_lock(&device->ifaces_lock);
    ucs_list_add_tail(&device->ifaces, &iface->in_device);
    pthread_mutex_unlock(&device->ifaces_lock);
    if ((status = ucs_async_timer_init(&iface->repeat_timer, uct_ib_handshake_repeat, iface,
                                       async)) != UCS_OK ||
        (status = ucs_async_timer_init(&iface->probe_timer, probe_links, iface, async)) != UCS_OK ||
        (status = uct_ib_datagrams_open(iface)) != UCS_OK) {
        return status;
    }
    return uct_ib_ece_choose(&iface->port, iface->datagrams.send_cq, config->ece, &iface->ece);
}

void uct_ib_iface_cleanup(uct_ib_iface_t *iface)
{
    uct_ib_device_t *device = uct_ib_device(iface->super.md);

    pthread_mutex_lock(&device->ifaces_lock);
    ucs_list_del(&iface->in_device);
    pthread_mutex_unlock(&device->ifaces_lock);
    while (iface->super.links != NULL) {
        uct_link_close(iface->super.links);
    }
    uct_ib_datagrams_close(iface);
    ucs_async_timer_cleanup(&iface->repeat_timer);
    ucs_async_timer_cleanup(&iface->probe_timer);
    uct_ib_buffer_free(&iface->beacon);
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
        atomic_store(&iface->has_due, 1);
        eventfd_write(iface->wake_fd, 1);
    }
    pthread_mutex_unlock(&device->ifaces_lock);
}

/* The flag is cleared before the device is looked at, so that no failure is missed. */
void uct_ib_iface_take_due(uct_ib_iface_t *iface, ucs_list_link_t *due)
{
    if (!atomic_load_explicit(&iface->has_due, memory_order_relaxed)) {
        return;
    }
    atomic_store(&iface->has_due, 0);
    if (atomic_load(&iface->port.device->has_failed)) {
        for (uct_link_t *link = iface->super.links; link != NULL; link = link->hh.next) {
            uct_ib_link_break((uct_ib_link_t *)link, UCS_ERR_IO_ERROR,
                              "this device has failed; see dmesg");
        }
    }
    ucs_list_splice_tail(due, &iface->due);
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
    if (link->remote_serial != 0) {
        print_ece(stream, 24, "agreed ECE", link->connection.ece);
    }
    ucs_async_unblock(base->async);
}

uct_ib_contact_t uct_ib_iface_contact(const uct_ib_iface_t *iface)
{
    return (uct_ib_contact_t){iface->port.address, iface->datagrams.qp->qp_num,
                              iface->super.md->id};
}

void uct_ib_get_address(const uct_base_iface_t *iface, void *device, void *address)
{
    uct_ib_contact_t contact = uct_ib_iface_contact((const uct_ib_iface_t *)iface);

    memcpy(device, &contact.port, sizeof(contact.port));
    memcpy(address, (char *)&contact + sizeof(contact.port), IFACE_ADDRESS_SIZE);
}

const char *uct_ib_why_unreachable(const uct_base_iface_t *iface, const uct_link_address_t *address)
{
    uct_ib_path_t path;

    if (address->device_length < sizeof(uct_ib_address_t) ||
        (address->iface != NULL && address->iface_length < IFACE_ADDRESS_SIZE)) {
        return "its address is malformed";
    }
    return uct_ib_path_find(&((const uct_ib_iface_t *)iface)->port, address->device, &path);
}

uct_ib_link_t *uct_ib_link_new(uct_ib_iface_t *iface, uint64_t id, const uct_ib_contact_t *remote)
{
    uct_ib_link_t *link = calloc(1, iface->ops->link_size);

    if (link == NULL ||
        uct_link_add(&link->super, iface->ops->link_ops, &iface->super, id) != UCS_OK) {
        free(link);
        return NULL;
    }
    link->super.remote_domain = remote->domain;
    link->remote = *remote;
    link->serial = ++iface->serial;
    ucs_list_head_init(&link->in_connecting);
    ucs_list_head_init(&link->in_due);
    iface->ops->init(link);
    return link;
}

ucs_status_t uct_ib_link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p)
{
    uct_ib_contact_t remote;

    memcpy(&remote.port, address->device, sizeof(remote.port));
    memcpy((char *)&remote + sizeof(remote.port), address->iface, IFACE_ADDRESS_SIZE);
    *link_p = (uct_link_t *)uct_ib_link_new((uct_ib_iface_t *)iface, address->id, &remote);
    return *link_p ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void uct_ib_link_free(uct_ib_link_t *link)
{
    uct_ib_handshake_hang_up(link);
    ucs_list_del(&link->in_connecting);
    ucs_list_del(&link->in_due);
    free(link->reason);
    free(link);
}

void uct_ib_link_make_due(uct_ib_link_t *link)
{
    if (ucs_list_is_empty(&link->in_due)) {
        ucs_list_add_tail(&uct_ib_iface(link)->due, &link->in_due);
        atomic_store(&uct_ib_iface(link)->has_due, 1);
    }
}

void uct_ib_link_set_state(uct_ib_link_t *link, uct_ib_link_state_t state)
{
    link->state = state;
    ucs_list_del_init(&link->in_connecting);
    if (state >= UCT_IB_LINK_UP) {
        uct_ib_route_drop(&link->route);
        uct_ib_link_make_due(link);
        eventfd_write(uct_ib_iface(link)->wake_fd, 1);
        arm_probes(uct_ib_iface(link));
    }
}

void uct_ib_link_break(uct_ib_link_t *link, ucs_status_t status, const char *cause)
{
    char text[UCT_IB_ADDRESS_TEXT];

    if (link->state == UCT_IB_LINK_BROKEN) {
        return;
    }
    if (cause != NULL &&
        asprintf(&link->reason, "%s: %s the peer at %s: %s", uct_ib_iface(link)->port.name,
                 link->state == UCT_IB_LINK_UP ? "lost" : "cannot connect to",
                 uct_ib_address_text(&link->remote.port, text), cause) < 0) {
        link->reason = NULL;
    }
    link->status = status;
    uct_ib_link_set_state(link, UCT_IB_LINK_BROKEN);
}

int uct_ib_is_connected(uct_link_t *link)
{
    ucs_async_block(link->iface->async);
    int is_up = ((uct_ib_link_t *)link)->state == UCT_IB_LINK_UP;
    ucs_async_unblock(link->iface->async);
    return is_up;
}

uint64_t *uct_ib_beacon(uct_link_t *link)
{
    return (uint64_t *)((uct_ib_iface_t *)link->iface)->beacon.data;
}
