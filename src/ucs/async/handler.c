/* The table of handlers, and the way from an event to its callback. */

#include <ucs/async/service.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Leaves hh.tbl NULL instead of ending the process. */
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct {
    int fd;
    uint32_t serial; /* Tells a late event from one for a later handler of the same number */
    ucs_async_target_t target;
    ucs_event_set_types_t wanted;
    ucs_event_set_types_t happened;
    int parked;           /* Not polled, since it waits for its context */
    ucs_list_link_t link; /* In its context's due list, or else empty */
    UT_hash_handle hh;
} handler_t;

static ucs_async_service_t *const service = &ucs_async_service;
static handler_t *handlers;
static uint32_t last_serial;
static UCS_LIST_HEAD(awaited_contexts);
static ucs_async_context_t *held_context;
static int running_fd = -1;
static uint64_t calls_finished;

static handler_t *find(int fd)
{
    handler_t *handler;

    HASH_FIND_INT(handlers, &fd, handler);
    return handler;
}

static int is_muted(const handler_t *handler)
{
    return (handler->wanted & ~UCS_EVENT_SET_EDGE_TRIGGERED) == 0;
}

/* Returns 0 or an errno value. */
static int update_epoll(const handler_t *handler, int operation)
{
    /* A hang-up cannot be masked, but with EPOLLONESHOT it comes only once. */
    struct epoll_event event = {.events = EPOLLONESHOT,
                                .data.u64 =
                                    (uint64_t)handler->serial << 32 | (uint32_t)handler->fd};

    if (!handler->parked && !is_muted(handler)) {
        event.events = (handler->wanted & UCS_EVENT_SET_EVREAD ? EPOLLIN : 0) |
                       (handler->wanted & UCS_EVENT_SET_EVWRITE ? EPOLLOUT : 0) |
                       (handler->wanted & UCS_EVENT_SET_EDGE_TRIGGERED ? EPOLLET : 0);
    }
    return epoll_ctl(service->epoll_fd, operation, handler->fd, &event) == 0 ? 0 : errno;
}

static void set_parked(handler_t *handler, int parked)
{
    if (handler->parked != parked) {
        handler->parked = parked;
        update_epoll(handler, EPOLL_CTL_MOD);
    }
}

static void destroy(handler_t *handler)
{
    /* Without the thread, a timer's number stays taken: its creator may still try to remove it. */
    if (service->epoll_fd >= 0) {
        update_epoll(handler, EPOLL_CTL_DEL);
        if (handler->target.is_due != NULL) {
            close(handler->fd);
        }
    }
    ucs_list_del(&handler->link);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow how uthash moves the head */
    HASH_DEL(handlers, handler);
    free(handler);
}

/* The handler may be gone on return. */
static void call(handler_t *handler)
{
    ucs_event_set_types_t events = handler->happened & (handler->wanted | UCS_EVENT_SET_EVERR);
    ucs_async_target_t target = handler->target;
    int fd = handler->fd;

    handler->happened = 0;
    if (events == 0 || is_muted(handler)) {
        return;
    }
    running_fd = fd;
    pthread_mutex_unlock(&service->mutex);
    target.cb(fd, events, target.arg);
    pthread_mutex_lock(&service->mutex);
    running_fd = -1;
    calls_finished++;
    pthread_cond_broadcast(&service->call_done);
}

/* Calls a context's due handlers, or returns 0 with the context last among the awaited. */
static int run_due(ucs_async_context_t *async)
{
    ucs_list_del_init(&async->link);
    if (!ucs_async_context_claim(async)) {
        ucs_list_add_tail(&awaited_contexts, &async->link);
        return 0;
    }

    held_context = async; /* Cleared if a callback destroys the context */
    while (held_context != NULL && !ucs_list_is_empty(&async->due)) {
        handler_t *handler = ucs_list_head(&async->due, handler_t, link);

        ucs_list_del_init(&handler->link);
        set_parked(handler, 0);
        call(handler);
    }
    if (held_context != NULL) {
        held_context = NULL;
        ucs_async_context_disclaim(async);
    }
    return 1;
}

void ucs_async_handlers_on_event(const struct epoll_event *event)
{
    handler_t *handler = find((int)(uint32_t)event->data.u64);
    uint64_t expiries;

    if (handler == NULL || handler->serial != event->data.u64 >> 32) {
        return;
    }
    if (handler->target.is_due != NULL && (read(handler->fd, &expiries, sizeof(expiries)) < 0 ||
                                           !handler->target.is_due(handler->target.arg))) {
        return;
    }

    handler->happened |= (event->events & EPOLLIN ? UCS_EVENT_SET_EVREAD : 0) |
                         (event->events & EPOLLOUT ? UCS_EVENT_SET_EVWRITE : 0) |
                         (event->events & (EPOLLERR | EPOLLHUP) ? UCS_EVENT_SET_EVERR : 0);
    if (handler->target.async == NULL) {
        call(handler);
        return;
    }
    if (ucs_list_is_empty(&handler->link)) {
        ucs_list_add_tail(&handler->target.async->due, &handler->link);
    }
    if (!run_due(handler->target.async)) {
        set_parked(handler, 1);
    }
}

void ucs_async_handlers_run_missed(void)
{
    for (unsigned long left = ucs_list_length(&awaited_contexts);
         left > 0 && !ucs_list_is_empty(&awaited_contexts); left--) {
        run_due(ucs_list_head(&awaited_contexts, ucs_async_context_t, link));
    }
}

unsigned ucs_async_handlers_drop(ucs_async_context_t *async)
{
    handler_t *handler, *next;
    unsigned count = 0;

    HASH_ITER(hh, handlers, handler, next) {
        if (handler->target.async == async) {
            destroy(handler);
            count++;
        }
    }
    ucs_list_del_init(&async->link);
    if (held_context == async) {
        held_context = NULL;
    }
    return count;
}

void ucs_async_handlers_forget(void)
{
    ucs_async_context_t *async, *next_async;
    handler_t *handler, *next;

    HASH_ITER(hh, handlers, handler, next) {
        destroy(handler);
    }
    ucs_list_for_each_safe(async, next_async, &awaited_contexts, link) {
        ucs_list_del_init(&async->link);
        ucs_async_context_disclaim(async);
    }
    if (held_context != NULL) {
        ucs_async_context_disclaim(held_context);
    }
    held_context = NULL;
    running_fd = -1;
}

/* Returns 0 or an errno value. */
static int insert(handler_t *handler)
{
    int error = find(handler->fd) != NULL ? EEXIST : ucs_async_service_start();

    if (error == 0) {
        handler->serial = ++last_serial;
        error = update_epoll(handler, EPOLL_CTL_ADD);
    }
    if (error == 0) {
        HASH_ADD_INT(handlers, fd, handler);
        if (handler->hh.tbl == NULL) {
            update_epoll(handler, EPOLL_CTL_DEL);
            error = ENOMEM;
        }
    }
    return error;
}

ucs_status_t ucs_async_handler_add(int fd, ucs_event_set_types_t events,
                                   const ucs_async_target_t *target)
{
    handler_t *handler = malloc(sizeof(*handler));

    if (handler == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *handler = (handler_t){.fd = fd, .wanted = events, .target = *target};
    ucs_list_head_init(&handler->link);

    pthread_mutex_lock(&service->mutex);
    int error = insert(handler);
    pthread_mutex_unlock(&service->mutex);
    if (error == 0) {
        return UCS_OK;
    }
    free(handler);
    ucs_error("descriptor %d: the service thread cannot watch it: %s", fd,
              error == EEXIST ? "it has a handler already; remove that first" : strerror(error));
    return ucs_status_from_errno(error);
}

ucs_status_t ucs_async_set_event_handler(ucs_async_mode_t mode UCS_V_UNUSED, int event_fd,
                                         ucs_event_set_types_t events, ucs_async_event_cb_t cb,
                                         void *arg, ucs_async_context_t *async)
{
    return ucs_async_handler_add(event_fd, events,
                                 &(ucs_async_target_t){.cb = cb, .arg = arg, .async = async});
}

ucs_status_t ucs_async_modify_handler(int fd, ucs_event_set_types_t events)
{
    ucs_status_t status = UCS_ERR_NO_ELEM;

    pthread_mutex_lock(&service->mutex);
    handler_t *handler = find(fd);
    if (handler != NULL) {
        handler->wanted = events;
        status = ucs_status_from_errno(update_epoll(handler, EPOLL_CTL_MOD));
    }
    pthread_mutex_unlock(&service->mutex);
    return status;
}

ucs_status_t ucs_async_remove_handler(int id, int sync)
{
    pthread_mutex_lock(&service->mutex);
    handler_t *handler = find(id);
    ucs_status_t status = handler == NULL ? UCS_ERR_NO_ELEM : UCS_OK;
    if (handler != NULL) {
        destroy(handler);
    }

    /* Also when the handler has just removed itself, as its caller is about to free its data. */
    if (sync && id >= 0 && id == running_fd && service->self != ucs_async_self()) {
        for (uint64_t before = calls_finished; calls_finished == before;) {
            pthread_cond_wait(&service->call_done, &service->mutex);
        }
    }
    pthread_mutex_unlock(&service->mutex);
    return status;
}
