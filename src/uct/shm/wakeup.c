/* Sleeping: an interface waits on a datagram socket in the abstract namespace, named by its id. */
#include <uct/shm/shm.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <stdio.h>
#include <sys/un.h>

#define WATCH_INTERVAL (50 * UCS_NSEC_PER_MSEC)

static struct sockaddr_un socket_name(uint64_t id)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};

    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "tern-shm-%016lx", id);
    return name;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int knock(int fd, uint64_t id)
{
    struct sockaddr_un name = socket_name(id);

    return sendto(fd, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&name, sizeof(name)) == 1;
}

void uct_shm_wake(uct_shm_link_t *link, unsigned causes)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);
    atomic_uint *awaits = &uct_shm_peer(link)->awaits;
    unsigned sleep = atomic_load(awaits);

    if (!(sleep & causes)) {
        return;
    }

    /* Unread datagrams count against their sender, so a full socket is replaced. */
    if (!knock(iface->waker_fd, link->super.remote_id) && errno != ECONNREFUSED) {
        ucs_close_fd(&iface->waker_fd);
        iface->waker_fd = new_socket();
        knock(iface->waker_fd, link->super.remote_id);
    }
    /* Only now, so that a waker that stops half-way does not keep the others from knocking. */
    atomic_compare_exchange_strong(awaits, &sleep, sleep & ~UCT_SHM_AWAITS_ANY);
}

/* On the service thread, since a killed peer rings no bell and the owner may seldom progress. */
static void watch(void *arg)
{
    uct_shm_iface_t *iface = arg;

    for (uct_link_t *link = iface->super.links; link != NULL; link = link->hh.next) {
        if (!uct_shm_peer_is_alive((uct_shm_link_t *)link)) {
            atomic_fetch_or(&iface->header->doorbell, UCT_SHM_DOORBELL_DEPARTURE);
        }
    }
    if (iface->wakeup_fd >= 0 &&
        (atomic_load(&iface->header->doorbell) & UCT_SHM_DOORBELL_DEPARTURE)) {
        knock(iface->wakeup_fd, iface->super.id);
    }
    uct_shm_watch_links(iface);
}

void uct_shm_watch_links(uct_shm_iface_t *iface)
{
    if (iface->super.links != NULL && !ucs_async_timer_is_armed(&iface->watch)) {
        ucs_async_timer_arm(&iface->watch, WATCH_INTERVAL);
    }
}

ucs_status_t uct_shm_event_fd(uct_base_iface_t *super, int *fd_p)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)super;
    struct sockaddr_un name = socket_name(super->id);
    uct_shm_link_t *link;

    if (iface->wakeup_fd >= 0) {
        *fd_p = iface->wakeup_fd;
        return UCS_OK;
    }

    atomic_store(&iface->header->may_sleep, 1);
    ucs_list_for_each(link, &iface->polled, in_polled) {
        atomic_store(&link->rx.slot->state, UCT_SHM_RING_DOZING);
    }

    int fd = new_socket();
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof(name)) != 0) {
        ucs_error("shm: cannot make a socket to sleep on: %m");
        ucs_close_fd(&fd);
        return UCS_ERR_IO_ERROR;
    }
    ucs_async_block(super->async);
    *fd_p = iface->wakeup_fd = fd;
    ucs_async_unblock(super->async);
    return UCS_OK;
}

int uct_shm_has_work(uct_base_iface_t *super)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)super;
    uct_shm_link_t *link;

    ucs_list_for_each(link, &iface->polled, in_polled) {
        if (uct_shm_has_record(link)) {
            return 1;
        }
    }
    ucs_list_for_each(link, &iface->blocked, in_blocked) {
        if (uct_shm_make_room(link, link->tx.wanted)) {
            return 1;
        }
    }
    return atomic_load(&iface->header->doorbell) != 0;
}

ucs_status_t uct_shm_event_arm(uct_base_iface_t *super, unsigned events UCS_V_UNUSED)
{
    uct_shm_iface_t *iface = (uct_shm_iface_t *)super;
    char byte;
    int fd;
    ucs_status_t status = uct_shm_event_fd(super, &fd);

    if (status != UCS_OK || uct_shm_has_work(super)) {
        return status == UCS_OK ? UCS_ERR_BUSY : status;
    }

    for (unsigned i = 0; i < UCT_SHM_SLOTS && recv(fd, &byte, 1, 0) >= 0; i++) {
    }
    unsigned next_sleep = (atomic_load(&iface->header->awaits) | UCT_SHM_AWAITS_ANY) + 1;
    atomic_store(&iface->header->awaits,
                 next_sleep | UCT_SHM_AWAITS_RECORD |
                     (ucs_list_is_empty(&iface->blocked) ? 0 : UCT_SHM_AWAITS_ROOM));
    /* Pairs with the fences in notify() and return_room(). */
    atomic_thread_fence(memory_order_seq_cst);
    return uct_shm_has_work(super) ? UCS_ERR_BUSY : UCS_OK;
}

/* The socket to knock from is made now, since a send cannot fail for want of a descriptor. */
ucs_status_t uct_shm_wakeup_init(uct_shm_iface_t *iface)
{
    iface->wakeup_fd = iface->watch.fd = -1;
    iface->waker_fd = new_socket();
    if (iface->waker_fd < 0) {
        ucs_error("shm: cannot make a socket to wake peers with: %m; raise ulimit -n");
        return UCS_ERR_IO_ERROR;
    }
    return ucs_async_timer_init(&iface->watch, watch, iface, iface->super.async);
}

void uct_shm_wakeup_cleanup(uct_shm_iface_t *iface)
{
    ucs_async_timer_cleanup(&iface->watch);
    ucs_close_fd(&iface->wakeup_fd);
    ucs_close_fd(&iface->waker_fd);
}
