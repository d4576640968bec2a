/* Sleeping until a worker has something to do. */
#include <ucp/core/worker.h>

#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <poll.h>

#include <sys/epoll.h>
#include <sys/eventfd.h>

/* About what it takes to sleep and be woken. */
#define WATCH_TIME (30 * UCS_NSEC_PER_USEC)
/* Watching is tried once in so many waits after it was in vain, as when the peer needs this core.
 */
#define UNWATCHED_WAITS 64

/* The descriptor of a lane, or after the last lane the worker's own. */
static int source_fd(const ucp_worker_t *worker, unsigned index)
{
    int fd = worker->signal_fd;

    if (index < worker->num_lanes &&
        uct_iface_event_fd_get(&worker->lanes[index].iface->super, &fd) != UCS_OK) {
        return -1;
    }
    return fd;
}

ucs_status_t ucp_wakeup_init(ucp_worker_t *worker, const ucp_worker_params_t *params)
{
    unsigned events = UCP_PARAM(params, UCP_WORKER_PARAM_FIELD_EVENTS, events, 0);
    struct epoll_event event = {
        .events = EPOLLIN | (events & UCP_WAKEUP_EDGE ? EPOLLET : 0),
        .data.ptr = UCP_PARAM(params, UCP_WORKER_PARAM_FIELD_USER_DATA, user_data, NULL)};

    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return UCS_OK;
    }
    worker->owns_epoll_fd = !(params->field_mask & UCP_WORKER_PARAM_FIELD_EVENT_FD);
    worker->epoll_fd = worker->owns_epoll_fd ? epoll_create1(EPOLL_CLOEXEC) : params->event_fd;
    worker->signal_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);

    for (unsigned i = 0; i <= worker->num_lanes; i++) {
        int fd = source_fd(worker, i);

        /* Without the first test, errno would tell of a bad descriptor and not of the cause. */
        if (worker->epoll_fd < 0 || fd < 0 ||
            epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
            ucs_error("worker %s cannot set up wake-up: %m", worker->name);
            return UCS_ERR_IO_ERROR;
        }
    }
    return UCS_OK;
}

/* Closing each descriptor also takes it out of an epoll set of the user's. */
void ucp_wakeup_cleanup(ucp_worker_t *worker)
{
    if (worker->owns_epoll_fd) {
        ucs_close_fd(&worker->epoll_fd);
    }
    ucs_close_fd(&worker->signal_fd);
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd_p)
{
    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_refuse_feature(UCP_FEATURE_WAKEUP);
    }
    *fd_p = worker->epoll_fd;
    return worker->owns_epoll_fd ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    eventfd_t signals;

    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_refuse_feature(UCP_FEATURE_WAKEUP);
    }
    if (eventfd_read(worker->signal_fd, &signals) == 0) {
        return UCS_ERR_BUSY;
    }

    ucp_worker_lock(worker);
    worker->is_armed = 1;
    ucs_status_t status = atomic_load(&worker->has_chores) ? UCS_ERR_BUSY : UCS_OK;
    for (unsigned i = 0; i < worker->num_lanes && status == UCS_OK; i++) {
        status = uct_iface_event_arm(&worker->lanes[i].iface->super,
                                     UCT_EVENT_RECV | UCT_EVENT_SEND_COMP);
    }
    ucp_worker_unlock(worker);
    return status;
}

/* Only for a worker that is not shared, so it takes no lock. */
static int has_work(const ucp_worker_t *worker)
{
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        uct_base_iface_t *iface = worker->lanes[i].iface;

        if (iface->transport->has_work != NULL && iface->transport->has_work(iface)) {
            return 1;
        }
    }
    return 0;
}

/* Whether only lanes that can be watched without a system call have peers. */
static int is_cheap_to_watch(ucp_worker_t *worker)
{
    int result = 1;

    ucs_async_block(&worker->async);
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        const uct_base_iface_t *iface = worker->lanes[i].iface;

        result &= iface->transport->has_work != NULL || iface->links == NULL;
    }
    ucs_async_unblock(&worker->async);
    return result;
}

static void note_wait(ucp_worker_t *worker, ucs_time_t began, int has_watched, int has_slept)
{
    unsigned left = atomic_load_explicit(&worker->unwatched_waits, memory_order_relaxed);

    /* After a short sleep it is tried sooner, since the peer may be asleep only because we were. */
    left = !has_slept                                ? 0
           : has_watched                             ? UNWATCHED_WAITS
           : ucs_get_time() - began < 2 * WATCH_TIME ? left / 2
                                                     : left - (left > 0);
    atomic_store_explicit(&worker->unwatched_waits, left, memory_order_relaxed);
}

/* While events come soon, watching for them is far quicker than sleeping, and costs no more. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker)
{
    struct pollfd fds[UCP_MAX_LANES + 1];

    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_refuse_feature(UCP_FEATURE_WAKEUP);
    }

    ucs_time_t began = ucs_get_time();
    ucs_time_t watch_until = atomic_load_explicit(&worker->unwatched_waits, memory_order_relaxed)
                                 ? 0
                                 : began + WATCH_TIME;
    /* A shared worker must be armed at once, or another thread could take the event unseen. */
    int watches_unarmed = watch_until != 0 && !worker->is_shared && is_cheap_to_watch(worker);
    while (watches_unarmed && ucs_get_time() < watch_until) {
        if (has_work(worker)) {
            return UCS_OK;
        }
    }

    ucs_status_t status = ucp_worker_arm(worker);
    if (status != UCS_OK) {
        return status == UCS_ERR_BUSY ? UCS_OK : status;
    }
    for (unsigned i = 0; i <= worker->num_lanes; i++) {
        fds[i] = (struct pollfd){.fd = source_fd(worker, i), .events = POLLIN};
    }

    int ready, sleeps;
    do {
        sleeps = ucs_get_time() >= watch_until;
        ready = poll(fds, worker->num_lanes + 1, sleeps ? -1 : 0);
    } while (ready == 0 || (ready < 0 && errno == EINTR));
    if (ready < 0) {
        ucs_error("worker %s cannot wait: %m", worker->name);
        return UCS_ERR_IO_ERROR;
    }
    note_wait(worker, began, watch_until != 0, sleeps);
    return UCS_OK;
}

/* A peer's plain store raises no event, so this can only pause; its callers loop. */
void ucp_worker_wait_mem(ucp_worker_h worker UCS_V_UNUSED, void *address UCS_V_UNUSED)
{
    ucs_cpu_relax();
}

ucs_status_t ucp_worker_signal(ucp_worker_h worker)
{
    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_refuse_feature(UCP_FEATURE_WAKEUP);
    }
    return eventfd_write(worker->signal_fd, 1) == 0 ? UCS_OK : UCS_ERR_IO_ERROR;
}
