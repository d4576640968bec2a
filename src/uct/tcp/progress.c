/*
 * When to look at which socket. A link that receives many times in a row, with no other between,
 * becomes hot: it leaves the epoll set and is read on every call, which spares each message an
 * epoll_wait and the kernel's wake-up work.
 */

#include <uct/tcp/tcp.h>

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define HOT_STREAK 8
#define MAX_EVENTS 64

/* In microseconds. */
#define TIGHT_LOOP_GAP 1   /* a caller that stayed away longer gets a look at every socket */
#define IDLE_PERIOD    3   /* between looks, in a tight loop */
#define HOT_PERIOD     10  /* between looks at the others, while one link is hot */
#define ACTIVE_TIME    250 /* after a message, for which every call looks */

/* The descriptor stays readable until the next arming, whichever thread does the work. */
static void wake_up(uct_tcp_iface_t *iface)
{
    if (iface->armed) {
        iface->armed = 0;
        iface->woken = 1;
        eventfd_write(iface->wake_fd, 1);
    }
}

void uct_tcp_make_due(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);

    if (ucs_list_is_empty(&link->tx.due)) {
        ucs_list_add_tail(&iface->due, &link->tx.due);
    }
    atomic_store_explicit(&iface->has_work, 1, memory_order_relaxed);
    wake_up(iface);
}

static void clear_wake_up(uct_tcp_iface_t *iface)
{
    eventfd_t count;

    if (iface->woken) {
        iface->woken = 0;
        eventfd_read(iface->wake_fd, &count);
    }
}

static int has_hot_link(const uct_tcp_iface_t *iface)
{
    return iface->streak == HOT_STREAK;
}

static void end_streak(uct_tcp_iface_t *iface)
{
    int error = has_hot_link(iface) ? uct_tcp_link_watch(iface->busiest, EPOLL_CTL_ADD) : 0;

    if (error != 0) {
        ucs_async_block(iface->super.async);
        uct_tcp_link_break(iface->busiest, error);
        ucs_async_unblock(iface->super.async);
    }
    iface->streak = 0;
}

static unsigned read_link(uct_tcp_iface_t *iface, uct_tcp_link_t *link)
{
    int reads = uct_tcp_receive(link);

    if (reads <= 0) {
        return reads < 0;
    }
    if (link != iface->busiest) {
        end_streak(iface);
        iface->busiest = link;
    }
    if (!has_hot_link(iface) && ++iface->streak == HOT_STREAK) {
        iface->streak -= uct_tcp_link_watch(link, EPOLL_CTL_DEL) != 0;
        /* A sleeper would no longer hear of this link. */
        ucs_async_block(iface->super.async);
        wake_up(iface);
        ucs_async_unblock(iface->super.async);
    }
    return reads;
}

static unsigned read_ready_links(uct_tcp_iface_t *iface)
{
    struct epoll_event events[MAX_EVENTS];
    int ready = epoll_wait(iface->epoll_fd, events, MAX_EVENTS, 0);
    unsigned count = 0;

    for (int i = 0; i < ready; i++) {
        if (events[i].data.ptr != NULL) {
            count += read_link(iface, events[i].data.ptr);
        }
    }
    return count;
}

static unsigned poll_sockets(uct_tcp_iface_t *iface, uint64_t now, int was_away)
{
    unsigned count = 0;

    if (has_hot_link(iface)) {
        int is_alone = atomic_load_explicit(&iface->num_live, memory_order_relaxed) == 1;

        count = read_link(iface, iface->busiest);
        if (count == 0 && now > iface->active_until) {
            end_streak(iface);
        }
        if (is_alone || (!was_away && now - iface->epoll_at < HOT_PERIOD * iface->usec)) {
            return count;
        }
    }
    iface->epoll_at = now;
    return count + read_ready_links(iface);
}

/* Entered with the async context held, which the client's callback runs without. */
static unsigned report(uct_tcp_iface_t *iface, uct_tcp_link_t *link)
{
    uct_tcp_link_state_t state = link->state;
    int is_writable = state == UCT_TCP_LINK_UP && link->tx.owed && !link->tx.full &&
                      ucs_list_is_empty(&link->tx.staged);

    link->tx.owed &= !is_writable;
    link->tx.is_deaf = 0;
    if (state == UCT_TCP_LINK_UNREACHED) {
        link->state = UCT_TCP_LINK_BROKEN;
    }

    ucs_async_unblock(iface->super.async);
    if (is_writable) {
        iface->super.client->writable(&link->super);
    } else if (state == UCT_TCP_LINK_UP) {
        /* It has staged more since, and will be due again. */
    } else if (link->rx.fd < 0) {
        uct_tcp_link_fail(link, EHOSTUNREACH);
    } else {
        int reads;

        do {
            reads = uct_tcp_receive(link);
        } while (reads > 0);
        if (reads == 0) {
            uct_tcp_link_fail(link, ECONNRESET);
        }
    }
    ucs_async_block(iface->super.async);
    return is_writable || state != UCT_TCP_LINK_UP;
}

/* Sends what earlier calls left, and tells the client of links that drained or broke. */
static unsigned settle(uct_tcp_iface_t *iface)
{
    uct_tcp_link_t *link, *next;
    unsigned count = 0;
    UCS_LIST_HEAD(due);

    ucs_async_block(iface->super.async);
    ucs_list_for_each_safe(link, next, &iface->staged, tx.staged) {
        uct_tcp_flush(link);
    }
    ucs_list_splice_tail(&due, &iface->due);
    while (!ucs_list_is_empty(&due)) {
        link = ucs_list_head(&due, uct_tcp_link_t, tx.due);
        ucs_list_del_init(&link->tx.due);
        count += report(iface, link);
    }
    atomic_store_explicit(&iface->has_work,
                          !ucs_list_is_empty(&iface->staged) || !ucs_list_is_empty(&iface->due),
                          memory_order_relaxed);
    ucs_async_unblock(iface->super.async);
    return count;
}

/* What callbacks staged leaves now, unless it may wait for company. */
static void flush_replies(uct_tcp_iface_t *iface)
{
    uct_tcp_link_t *link, *next;

    ucs_async_block(iface->super.async);
    ucs_list_for_each_safe(link, next, &iface->staged, tx.staged) {
        if (link->tx.urgent && !link->tx.full) {
            uct_tcp_flush(link);
        }
    }
    ucs_async_unblock(iface->super.async);
}

static int has_work(uct_tcp_iface_t *iface)
{
    return atomic_load_explicit(&iface->has_work, memory_order_relaxed);
}

static UCS_F_NOINLINE unsigned work(uct_tcp_iface_t *iface, uint64_t now, int was_away)
{
    unsigned settled = has_work(iface) ? settle(iface) : 0;
    unsigned received = poll_sockets(iface, now, was_away);

    if (has_work(iface)) {
        flush_replies(iface);
    }

    now = ucs_ticks();
    if (received > 0) {
        iface->active_until = now + ACTIVE_TIME * iface->usec;
    }
    iface->quiet_for = now < iface->active_until ? 0 : IDLE_PERIOD * iface->usec;
    iface->polled_at = now;
    atomic_store_explicit(&iface->progress_at, now, memory_order_relaxed);
    return settled + received;
}

unsigned uct_tcp_progress(void *arg)
{
    uct_tcp_iface_t *iface = arg;

    if (atomic_load_explicit(&iface->num_live, memory_order_relaxed) == 0) {
        return 0;
    }

    uint64_t now = ucs_ticks();
    int was_away = now - atomic_load_explicit(&iface->progress_at, memory_order_relaxed) >
                   TIGHT_LOOP_GAP * iface->usec;

    atomic_store_explicit(&iface->progress_at, now, memory_order_relaxed);
    if (ucs_likely(!was_away && now - iface->polled_at < iface->quiet_for && !has_work(iface))) {
        return 0;
    }
    return work(iface, now, was_away);
}

ucs_status_t uct_tcp_event_arm(uct_base_iface_t *base, unsigned events UCS_V_UNUSED)
{
    uct_tcp_iface_t *iface = (uct_tcp_iface_t *)base;

    ucs_async_block(base->async);
    clear_wake_up(iface);
    end_streak(iface);
    uct_tcp_flush_all(iface);
    iface->quiet_for = 0;

    int armed = iface->armed = ucs_list_is_empty(&iface->due);
    ucs_async_unblock(base->async);
    return armed ? UCS_OK : UCS_ERR_BUSY;
}
