#include <uct/tcp/cm.h>
#include <uct/tcp/tcp.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MIN_KEEPALIVE 1.0

static ucs_config_field_t config_fields[] = {
    {"", "", NULL, offsetof(uct_tcp_config_t, keepalive),
     UCS_CONFIG_TYPE_TABLE(uct_keepalive_fields)},
    {"PORT_RANGE", "0", "The ports that a worker may listen on, one each; 0 for any.",
     offsetof(uct_tcp_config_t, ports), UCS_CONFIG_TYPE_RANGE_SPEC},
    {NULL}};

ucs_config_global_list_entry_t uct_tcp_config_table = {.name = "TCP transport",
                                                       .prefix = "TCP_",
                                                       .table = config_fields,
                                                       .size = sizeof(uct_tcp_config_t)};

static ucs_status_t listen_in_range(uct_tcp_iface_t *iface, ucs_range_spec_t ports)
{
    struct sockaddr_storage storage = {.ss_family = AF_INET};
    struct sockaddr *address = (struct sockaddr *)&storage;
    int error = EADDRINUSE;
    uint16_t port;

    if (ports.last > UINT16_MAX) {
        ucs_error("UCX_TCP_PORT_RANGE: %u is not a port; keep to 65535 or below", ports.last);
        return UCS_ERR_INVALID_PARAM;
    }
    for (unsigned i = 0; i < iface->host.count; i++) {
        if (iface->host.ips[i].selected && !IN6_IS_ADDR_V4MAPPED(&iface->host.ips[i].ip)) {
            storage.ss_family = AF_INET6;
        }
    }
    for (unsigned next = ports.first;
         next <= ports.last && (error == EADDRINUSE || error == EACCES); next++) {
        ucs_sockaddr_set_port(address, next);
        error = uct_tcp_acceptor_open(&iface->acceptor, &iface->agent, address, INT_MAX,
                                      uct_tcp_answer);
    }
    if (error == 0 &&
        getsockname(iface->acceptor.fd, address, &(socklen_t){sizeof(storage)}) != 0) {
        error = errno;
    }
    if (error != 0) {
        ucs_error("tcp: cannot listen on a port in %u-%u: %s; %s", ports.first, ports.last,
                  strerror(error),
                  error == EMFILE ? "raise ulimit -n"
                                  : "UCX_TCP_PORT_RANGE needs a free port for each worker");
        return error == EADDRINUSE ? UCS_ERR_BUSY : ucs_status_from_errno(error);
    }
    ucs_sockaddr_get_port(address, &port);
    iface->address.port = port;
    return UCS_OK;
}

static ucs_status_t open_resources(uct_tcp_iface_t *iface)
{
    iface->inbox = aligned_alloc(UCS_SYS_CACHE_LINE_SIZE, UCT_TCP_INBOX_SIZE);
    iface->reserved = malloc(UCT_LINK_MAX_RECORD);
    if (iface->inbox == NULL || iface->reserved == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    iface->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    iface->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (iface->epoll_fd < 0 || iface->wake_fd < 0 ||
        epoll_ctl(iface->epoll_fd, EPOLL_CTL_ADD, iface->wake_fd,
                  &(struct epoll_event){.events = EPOLLIN}) != 0) {
        ucs_error("tcp: cannot create an event set: %m; raise ulimit -n");
        return ucs_status_from_errno(errno);
    }

    ucs_status_t status = uct_tcp_agent_init(&iface->agent, iface->super.async);
    return status != UCS_OK ? status
                            : ucs_async_timer_init(&iface->flush_timer, uct_tcp_flush_all, iface,
                                                   iface->super.async);
}

/* Also undoes an open that failed. */
static void close_iface(uct_base_iface_t *base)
{
    uct_tcp_iface_t *iface = (uct_tcp_iface_t *)base;

    uct_tcp_linger(iface);
    ucs_async_block(base->async);
    uct_tcp_acceptor_close(&iface->acceptor);
    uct_tcp_dialog_close_all(&iface->offers);
    uct_tcp_alarm_cancel(&iface->watchdog);
    while (base->links != NULL) {
        uct_link_close(base->links);
    }
    ucs_async_unblock(base->async);

    ucs_async_timer_cleanup(&iface->flush_timer);
    uct_tcp_agent_cleanup(&iface->agent);
    ucs_close_fd(&iface->wake_fd);
    ucs_close_fd(&iface->epoll_fd);
    free(iface->spare.data);
    free(iface->reserved);
    free(iface->inbox);
    free(iface->host.ips);
}

static ucs_status_t open_iface(uct_base_iface_t *base, const char *devices, const void *options,
                               const uct_iface_params_t *params UCS_V_UNUSED)
{
    uct_tcp_iface_t *iface = (uct_tcp_iface_t *)base;
    const uct_tcp_config_t *config = options;

    iface->epoll_fd = iface->wake_fd = iface->acceptor.fd = -1;
    iface->flush_timer.fd = iface->agent.timer.fd = -1;
    iface->usec = ucs_ticks_per_usec();
    iface->keepalive = config->keepalive > MIN_KEEPALIVE ? config->keepalive : MIN_KEEPALIVE;
    iface->pid = getpid();
    iface->address.token = ucs_random_u64();
    iface->address.proof = ucs_random_u64();
    ucs_list_head_init(&iface->staged);
    ucs_list_head_init(&iface->due);
    ucs_list_head_init(&iface->offers);
    uct_tcp_alarm_init(&iface->watchdog, uct_tcp_watchdog, iface);

    ucs_status_t status = uct_tcp_host_read(&iface->host);
    if (status == UCS_OK) {
        status = uct_tcp_host_select(&iface->host, devices);
    }
    if (status == UCS_OK) {
        status = open_resources(iface);
    }
    if (status == UCS_OK) {
        ucs_async_block(base->async);
        status = listen_in_range(iface, config->ports);
        ucs_async_unblock(base->async);
    }
    if (status != UCS_OK) {
        close_iface(base);
    }
    return status;
}

static void query(const uct_base_iface_t *base, uct_iface_attr_t *attr)
{
    const uct_tcp_iface_t *iface = (const uct_tcp_iface_t *)base;
    char device[UCT_TCP_MAX_DEVICE_ADDRESS];

    attr->device_addr_len = uct_tcp_host_pack(&iface->host, device);
    attr->iface_addr_len = sizeof(iface->address);
    attr->cap.flags |= UCT_IFACE_FLAG_INTER_NODE;
    attr->cap.event_flags |=
        UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;

    /* Nominal figures, for 10 Gb/s Ethernet. */
    attr->latency.c = 10e-6;
    attr->overhead = 3e-6;
    attr->bandwidth.shared = 1.25e9;
}

static void get_address(const uct_base_iface_t *base, void *device, void *address)
{
    const uct_tcp_iface_t *iface = (const uct_tcp_iface_t *)base;

    if (device != NULL) {
        uct_tcp_host_pack(&iface->host, device);
    }
    if (address != NULL) {
        memcpy(address, &iface->address, sizeof(iface->address));
    }
}

static const char *why_unreachable(const uct_base_iface_t *base, const uct_link_address_t *address)
{
    uct_tcp_routes_t routes;

    if (address->iface != NULL && address->iface_length < sizeof(uct_tcp_iface_address_t)) {
        return "its interface address is malformed";
    }
    return uct_tcp_host_route(&((const uct_tcp_iface_t *)base)->host, address->device,
                              address->device_length, &routes);
}

static ucs_status_t event_fd(uct_base_iface_t *base, int *fd_p)
{
    *fd_p = ((uct_tcp_iface_t *)base)->epoll_fd;
    return UCS_OK;
}

static const uct_transport_t transport = {.name = "tcp",
                                          .aliases = (const char *const[]){NULL},
                                          .device_type = UCT_DEVICE_TYPE_NET,
                                          .config = &uct_tcp_config_table,
                                          .limits = {.whole = 32 * 1024,
                                                     .fragment = 512 * 1024,
                                                     .rendezvous = 2048 * 1024,
                                                     .rendezvous_am = 256 * 1024},
                                          .query_devices = uct_tcp_query_devices,
                                          .iface_size = sizeof(uct_tcp_iface_t),
                                          .open = open_iface,
                                          .close = close_iface,
                                          .query = query,
                                          .get_address = get_address,
                                          .why_unreachable = why_unreachable,
                                          .link_create = uct_tcp_link_create,
                                          .progress = uct_tcp_progress,
                                          .is_idle_without_links = 1,
                                          .event_fd = event_fd,
                                          .event_arm = uct_tcp_event_arm};

struct uct_component uct_tcp_component = {.name = "tcp",
                                          .transports =
                                              (const uct_transport_t *const[]){&transport, NULL},
                                          .cm_open = uct_tcp_cm_open};
