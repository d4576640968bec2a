/* The life of a link once it has a connection, and its end. */

#include <uct/tcp/tcp.h>

#include <ucs/sys/sock.h>

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LINGER_TIME      (2 * UCS_NSEC_PER_SEC)
#define LINGER_STEP_USEC 200

void uct_tcp_link_set_state(uct_tcp_link_t *link, uct_tcp_link_state_t state)
{
    if (link->state == UCT_TCP_LINK_IDLE) {
        uct_tcp_iface(link)->num_live++;
    }
    link->state = state;
}

int uct_tcp_link_watch(uct_tcp_link_t *link, int operation)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = link};

    return epoll_ctl(uct_tcp_iface(link)->epoll_fd, operation, link->rx.fd, &event) ? errno : 0;
}

static void connect_link(uct_link_t *base)
{
    uct_tcp_link_t *link = (uct_tcp_link_t *)base;

    ucs_async_block(base->iface->async);
    if (link->state == UCT_TCP_LINK_IDLE) {
        uct_tcp_dial_start(link);
    }
    ucs_async_unblock(base->iface->async);
}

static void destroy_link(uct_link_t *base)
{
    uct_tcp_link_t *link = (uct_tcp_link_t *)base;
    uct_tcp_iface_t *iface = uct_tcp_iface(link);

    ucs_async_block(iface->super.async);
    uct_tcp_dial_free(link);
    uct_tcp_drop_stage(link);
    ucs_list_del(&link->tx.due);
    iface->num_live -= link->state != UCT_TCP_LINK_IDLE;
    ucs_async_unblock(iface->super.async);

    if (iface->busiest == link) {
        iface->busiest = NULL;
        iface->streak = 0;
    }
    /* Closing does neither while a child that is about to exec has the socket. */
    if (link->tx.fd >= 0 && iface->pid == getpid()) {
        uct_tcp_link_watch(link, EPOLL_CTL_DEL);
        shutdown(link->tx.fd, SHUT_WR);
    }
    if (link->rx.fd != link->tx.fd) {
        uct_tcp_socket_close(&link->rx.fd);
    }
    uct_tcp_socket_close(&link->tx.fd);
    free(link->rx.partial);
    free(link);
}

uct_tcp_link_t *uct_tcp_link_new(uct_tcp_iface_t *iface, uint64_t remote_id)
{
    static const uct_link_ops_t ops = {.send = uct_tcp_send,
                                       .reserve = uct_tcp_reserve,
                                       .commit = uct_tcp_commit,
                                       .connect = connect_link,
                                       .destroy = destroy_link};
    uct_tcp_link_t *link = calloc(1, sizeof(*link));

    if (link == NULL || uct_link_add(&link->super, &ops, &iface->super, remote_id) != UCS_OK) {
        free(link);
        return NULL;
    }
    link->tx.fd = link->rx.fd = -1;
    ucs_list_head_init(&link->tx.staged);
    ucs_list_head_init(&link->tx.due);
    return link;
}

static void schedule_watchdog(uct_tcp_iface_t *iface)
{
    if (ucs_list_is_empty(&iface->watchdog.list)) {
        uct_tcp_alarm_set(&iface->agent, &iface->watchdog, ucs_time_from_sec(iface->keepalive / 4));
    }
}

void uct_tcp_link_attach(uct_tcp_link_t *link, int tx_fd, int rx_fd)
{
    struct sockaddr_storage storage = {0};
    struct sockaddr *peer = (struct sockaddr *)&storage;

    uct_tcp_dial_free(link);
    uct_tcp_link_set_state(link, UCT_TCP_LINK_UP);
    link->tx.fd = tx_fd;
    link->rx.fd = rx_fd;
    if (tx_fd == rx_fd && getpeername(tx_fd, peer, &(socklen_t){sizeof(storage)}) == 0) {
        link->peer_ip = uct_tcp_ip_of(peer);
        ucs_sockaddr_get_port(peer, &link->peer_port);
    }
    uct_tcp_socket_keep_alive(tx_fd, uct_tcp_iface(link)->keepalive);
    schedule_watchdog(uct_tcp_iface(link));

    int error = uct_tcp_link_watch(link, EPOLL_CTL_ADD);
    if (error != 0) {
        uct_tcp_link_break(link, error);
    } else {
        uct_tcp_flush_or_delegate(link);
    }
}

void uct_tcp_link_break(uct_tcp_link_t *link, int error)
{
    uct_tcp_dial_free(link); /* or it would come up later, without what was staged */
    uct_tcp_drop_stage(link);
    uct_tcp_link_set_state(link, UCT_TCP_LINK_BROKEN);
    link->error = error;
    link->tx.full = 1;
    shutdown(link->rx.fd, SHUT_RDWR); /* reads give what has arrived, and then the end */
    uct_tcp_make_due(link);
}

/*
 * Keep-alive covers only idle connections. TCP_USER_TIMEOUT would cover the rest, but it also ends
 * one whose peer is well and merely does not read. Such a peer's kernel still answers probes.
 */
static int is_silent(const uct_tcp_link_t *link)
{
    struct tcp_info info;

    return getsockopt(link->tx.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0 &&
           (info.tcpi_retransmits >= 2 || info.tcpi_probes >= 2) &&
           info.tcpi_last_ack_recv >= uct_tcp_iface(link)->keepalive * 1000;
}

void uct_tcp_watchdog(void *arg)
{
    uct_tcp_iface_t *iface = arg;

    for (uct_tcp_link_t *link = (uct_tcp_link_t *)iface->super.links; link != NULL;
         link = link->super.hh.next) {
        if (link->state == UCT_TCP_LINK_UP && is_silent(link)) {
            uct_tcp_link_break(link, ETIMEDOUT);
        }
    }
    if (iface->num_live > 0) {
        schedule_watchdog(iface);
    }
}

static ucs_status_t explain(const uct_tcp_link_t *link, int error, char *reason, size_t size)
{
    struct sockaddr_storage address = uct_tcp_ip_to_sockaddr(&link->peer_ip, link->peer_port);
    char peer[UCS_SOCKADDR_STRING_LEN];

    ucs_sockaddr_str((struct sockaddr *)&address, peer, sizeof(peer));
    switch (error) {
    case ECONNRESET:
    case EPIPE:
        return UCS_ERR_CONNECTION_RESET;
    case EPROTO:
        snprintf(reason, size,
                 "closed the connection to %s: it sent a malformed or oversized frame; check "
                 "that both ends run the same library",
                 peer);
        return UCS_ERR_IO_ERROR;
    case ENOMEM:
        snprintf(reason, size, "closed the connection to %s: out of memory", peer);
        return UCS_ERR_NO_MEMORY;
    default:
        snprintf(reason, size,
                 "lost the connection to %s: %s; check that host and the network, or raise "
                 "UCX_KEEPALIVE_INTERVAL",
                 peer, strerror(error));
        return UCS_ERR_ENDPOINT_TIMEOUT;
    }
}

void uct_tcp_link_fail(uct_tcp_link_t *link, int error)
{
    ucs_async_context_t *async = link->super.iface->async;
    ucs_status_t status = UCS_ERR_UNREACHABLE;
    char reason[UCT_TCP_REASON_SIZE] = "";

    ucs_async_block(async);
    if (link->dial != NULL) {
        uct_tcp_dial_explain(link, reason, sizeof(reason));
    } else {
        /* The kernel tells an error once, so a send may have had it. */
        int is_effect = link->error != 0 && (error == ECONNRESET || link->rx.fd < 0);

        status = explain(link, is_effect ? link->error : error, reason, sizeof(reason));
    }
    uct_tcp_drop_stage(link);
    link->state = UCT_TCP_LINK_BROKEN;
    link->tx.full = 1;
    ucs_async_unblock(async);
    uct_link_fail(&link->super, status, reason[0] ? reason : NULL);
}

/*
 * Input that meets a closed socket resets the connection, which loses what the peer's kernel does
 * not have yet. Input is discarded meanwhile, or two closing peers could wait for each other.
 */
static int is_delivering(uct_tcp_link_t *link)
{
    if (link->state != UCT_TCP_LINK_UP || link->rx.fd != link->tx.fd) {
        return link->state == UCT_TCP_LINK_DIALING && link->tx.stage.end > 0;
    }

    ssize_t count = recv(link->rx.fd, uct_tcp_iface(link)->inbox, UCT_TCP_INBOX_SIZE, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
        return 0;
    }

    /* Loopback loses nothing, so there is no need to wait for a delayed acknowledgement. */
    int queued = 0;
    uct_tcp_flush(link);
    ioctl(link->tx.fd, uct_tcp_ip_is_loopback(&link->peer_ip) ? SIOCOUTQNSD : SIOCOUTQ, &queued);
    return queued > 0 || link->tx.stage.end > 0;
}

void uct_tcp_linger(uct_tcp_iface_t *iface)
{
    ucs_time_t deadline = ucs_time_deadline(LINGER_TIME);

    while (iface->pid == getpid() && ucs_get_time() < deadline) {
        int busy = 0;

        ucs_async_block(iface->super.async);
        for (uct_link_t *link = iface->super.links; link != NULL; link = link->hh.next) {
            busy |= is_delivering((uct_tcp_link_t *)link);
        }
        ucs_async_unblock(iface->super.async);
        if (!busy) {
            return;
        }
        usleep(LINGER_STEP_USEC);
    }
}
