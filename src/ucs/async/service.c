/* The life of the service thread: its start, its loop, fork and unloading. */

#include <ucs/async/service.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#define STACK_SIZE     UCS_MBYTE
#define EVENTS_AT_ONCE 32
#define WAKE_KEY       UINT64_MAX

typedef struct {
    ucs_list_link_t link;
    void (*fn)(void *arg);
    void *arg;
    int done;
} call_t;

ucs_async_service_t ucs_async_service = {
    .mutex = PTHREAD_MUTEX_INITIALIZER, .call_done = PTHREAD_COND_INITIALIZER, .epoll_fd = -1};

static ucs_async_service_t *const service = &ucs_async_service;
static UCS_LIST_HEAD(calls);
static pthread_t thread;
static int wake_fd = -1;
static int stopping;

static void lock(void)
{
    pthread_mutex_lock(&service->mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&service->mutex);
}

static void run_calls(void)
{
    while (!ucs_list_is_empty(&calls)) {
        call_t *call = ucs_list_extract_head(&calls, call_t, link);

        unlock();
        call->fn(call->arg);
        lock();
        call->done = 1;
        pthread_cond_broadcast(&service->call_done);
    }
}

static void *serve(void *unused UCS_V_UNUSED)
{
    struct epoll_event events[EVENTS_AT_ONCE];

    lock();
    service->self = ucs_async_self();
    while (!stopping) {
        unlock();
        int count = epoll_wait(service->epoll_fd, events, EVENTS_AT_ONCE, -1);
        if (count < 0 && errno != EINTR) {
            ucs_error("service thread: cannot wait for events: %m; keep the program from closing "
                      "descriptors that it did not open");
            return NULL;
        }
        lock();
        for (int i = 0; i < count; i++) {
            if (events[i].data.u64 == WAKE_KEY) {
                ucs_async_handlers_run_missed();
                run_calls();
            } else {
                ucs_async_handlers_on_event(&events[i]);
            }
        }
    }
    unlock();
    return NULL;
}

static void forget_thread(void)
{
    ucs_close_fd(&service->epoll_fd);
    ucs_close_fd(&wake_fd);
    ucs_async_handlers_forget();
    ucs_list_head_init(&calls);
    service->self = 0;
    stopping = 0;
}

static void reset_in_child(void)
{
    forget_thread();
    pthread_cond_init(&service->call_done, NULL);
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, reset_in_child);
}

static int create_thread(void)
{
    pthread_attr_t attr;
    sigset_t all, saved;

    /* The program's handlers must still hear of what this thread itself causes. */
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGTRAP);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, STACK_SIZE);
    int error = pthread_create(&thread, &attr, serve, NULL);
    if (error == EINVAL) { /* The program's thread-local data does not fit the small stack */
        error = pthread_create(&thread, NULL, serve, NULL);
    }
    pthread_attr_destroy(&attr);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return error;
}

int ucs_async_service_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* Edge-triggered, so that the counter need never be read. */
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET, .data.u64 = WAKE_KEY};

    if (service->epoll_fd >= 0) {
        return 0;
    }
    pthread_once(&once, watch_forks);
    service->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int failed = service->epoll_fd < 0 || wake_fd < 0 ||
                 epoll_ctl(service->epoll_fd, EPOLL_CTL_ADD, wake_fd, &wake) != 0;
    int error = failed ? errno : create_thread();
    if (error != 0) {
        forget_thread();
    }
    return error;
}

void ucs_async_service_wake(void)
{
    eventfd_write(wake_fd, 1);
}

ucs_status_t ucs_async_call(void (*fn)(void *arg), void *arg)
{
    call_t call = {.fn = fn, .arg = arg};

    lock();
    if (service->self == ucs_async_self()) {
        unlock();
        fn(arg);
        return UCS_OK;
    }

    int error = ucs_async_service_start();
    if (error == 0) {
        ucs_list_add_tail(&calls, &call.link);
        ucs_async_service_wake();
        while (!call.done) {
            pthread_cond_wait(&service->call_done, &service->mutex);
        }
    }
    unlock();
    if (error != 0) {
        ucs_error("cannot start the service thread: %s; check ulimit -n and -u", strerror(error));
        return ucs_status_from_errno(error);
    }
    return UCS_OK;
}

/* A handler may be waiting for something that the exiting thread holds, so the wait is bounded. */
__attribute__((destructor)) static void stop_thread(void)
{
    struct timespec limit;

    lock();
    stopping = service->epoll_fd >= 0 && service->self != ucs_async_self();
    if (stopping) {
        ucs_async_service_wake();
        unlock();
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec++;
        int error = pthread_timedjoin_np(thread, NULL, &limit);
        lock();
        if (error == 0) {
            forget_thread();
        }
    }
    unlock();
}
