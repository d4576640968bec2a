#ifndef UCS_ASYNC_SERVICE_H
#define UCS_ASYNC_SERVICE_H

#include <ucs/async/async.h>

#include <sys/epoll.h>

/* What the files of this folder share. */
#pragma GCC visibility push(hidden)

typedef struct {
    pthread_mutex_t mutex;    /* Guards all state here; dropped only to run a callback */
    pthread_cond_t call_done; /* Broadcast after every callback */
    uintptr_t self;           /* The thread's ucs_async_self(), or 0 */
    int epoll_fd;
} ucs_async_service_t;

typedef struct {
    ucs_async_event_cb_t cb;
    void *arg;
    ucs_async_context_t *async;
    /* Only for a timer, whose descriptor the handler owns: says, without the context, whether an
     * expiry calls for cb. */
    int (*is_due)(void *arg);
} ucs_async_target_t;

extern ucs_async_service_t ucs_async_service;

/* Takes the mutex itself, and starts the thread if need be. */
ucs_status_t ucs_async_handler_add(int fd, ucs_event_set_types_t events,
                                   const ucs_async_target_t *target);

/* The callers of the rest hold the mutex. */

/* Returns 0 or an errno value. */
int ucs_async_service_start(void);
void ucs_async_service_wake(void);

void ucs_async_handlers_on_event(const struct epoll_event *event);
void ucs_async_handlers_run_missed(void);

/* Removes the handlers of a context that the caller holds, and returns how many there were. */
unsigned ucs_async_handlers_drop(ucs_async_context_t *async);

/* For when the thread is gone, and its epoll descriptor closed. */
void ucs_async_handlers_forget(void);

/* Gives the service thread the context, or else makes its next unblock do so and returns 0. */
int ucs_async_context_claim(ucs_async_context_t *async);

/* Undoes a claim, whether it succeeded or is still waiting. */
void ucs_async_context_disclaim(ucs_async_context_t *async);

#pragma GCC visibility pop

#endif
