/* Periodic and one-shot timers. Each is a timerfd, whose number is its id. */

#include <ucs/async/service.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <sys/timerfd.h>

static ucs_status_t open_timer(const ucs_async_target_t *target, int *fd_p)
{
    *fd_p = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (*fd_p < 0) {
        ucs_error("cannot create a timer: %m; check ulimit -n");
        return ucs_status_from_errno(errno);
    }

    ucs_status_t status = ucs_async_handler_add(*fd_p, UCS_EVENT_SET_EVREAD, target);
    if (status != UCS_OK) {
        ucs_close_fd(fd_p);
    }
    return status;
}

static void set_expiry(int fd, ucs_time_t first, ucs_time_t interval)
{
    struct itimerspec spec = {.it_value = ucs_time_to_timespec(first),
                              .it_interval = ucs_time_to_timespec(interval)};

    timerfd_settime(fd, TFD_TIMER_ABSTIME, &spec, NULL);
}

static int periodic_is_due(void *arg UCS_V_UNUSED)
{
    return 1;
}

ucs_status_t ucs_async_add_timer(ucs_async_mode_t mode UCS_V_UNUSED, ucs_time_t interval,
                                 ucs_async_event_cb_t cb, void *arg, ucs_async_context_t *async,
                                 int *timer_id_p)
{
    if (interval == 0) {
        ucs_error("timer: the interval is 0; give a positive one");
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_status_t status =
        open_timer(&(ucs_async_target_t){cb, arg, async, periodic_is_due}, timer_id_p);
    if (status == UCS_OK) {
        /* The mutex orders what the caller has written before the first call. */
        pthread_mutex_lock(&ucs_async_service.mutex);
        set_expiry(*timer_id_p, ucs_time_deadline(interval), interval);
        pthread_mutex_unlock(&ucs_async_service.mutex);
    }
    return status;
}

/*
 * A one-shot timer's descriptor is only ever moved earlier. When it expires before the deadline,
 * the service thread sets it again. So a timer that is armed and cancelled for every message costs
 * one system call for each length of its delay.
 */
static void wake_by(ucs_async_timer_t *timer, ucs_time_t deadline)
{
    if (deadline < __atomic_load_n(&timer->wake_at, __ATOMIC_RELAXED)) {
        __atomic_store_n(&timer->wake_at, deadline, __ATOMIC_SEQ_CST);
        set_expiry(timer->fd, deadline, 0);
    }
}

static int oneshot_is_due(void *arg)
{
    ucs_async_timer_t *timer = arg;

    /* Mirrors ucs_async_timer_arm(), so that at least one of the two sees the other's store. */
    __atomic_store_n(&timer->wake_at, UCS_TIME_INFINITY, __ATOMIC_SEQ_CST);
    ucs_time_t deadline = __atomic_load_n(&timer->deadline, __ATOMIC_SEQ_CST);
    if (deadline <= ucs_get_time()) {
        return 1;
    }
    wake_by(timer, deadline);
    return 0;
}

/* The context's owner may have cancelled or moved the deadline while this call waited for it. */
static void oneshot_fire(int id UCS_V_UNUSED, ucs_event_set_types_t events UCS_V_UNUSED, void *arg)
{
    ucs_async_timer_t *timer = arg;
    ucs_time_t deadline = __atomic_load_n(&timer->deadline, __ATOMIC_RELAXED);

    if (deadline <= ucs_get_time() &&
        __atomic_compare_exchange_n(&timer->deadline, &deadline, UCS_TIME_INFINITY, 0,
                                    __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
        timer->cb(timer->arg);
    }
}

ucs_status_t ucs_async_timer_init(ucs_async_timer_t *timer, void (*cb)(void *arg), void *arg,
                                  ucs_async_context_t *async)
{
    *timer = (ucs_async_timer_t){
        .deadline = UCS_TIME_INFINITY, .wake_at = UCS_TIME_INFINITY, .cb = cb, .arg = arg};
    return open_timer(&(ucs_async_target_t){oneshot_fire, timer, async, oneshot_is_due},
                      &timer->fd);
}

void ucs_async_timer_cleanup(ucs_async_timer_t *timer)
{
    ucs_async_remove_handler(timer->fd, 1);
}

void ucs_async_timer_arm(ucs_async_timer_t *timer, ucs_time_t delay)
{
    ucs_time_t deadline = ucs_time_deadline(delay);

    __atomic_store_n(&timer->deadline, deadline, __ATOMIC_SEQ_CST);
    if (deadline < __atomic_load_n(&timer->wake_at, __ATOMIC_SEQ_CST)) {
        pthread_mutex_lock(&ucs_async_service.mutex);
        wake_by(timer, deadline);
        pthread_mutex_unlock(&ucs_async_service.mutex);
    }
}
