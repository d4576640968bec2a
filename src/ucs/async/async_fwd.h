#ifndef UCS_ASYNC_FWD_H
#define UCS_ASYNC_FWD_H

#include <ucs/config/types.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/sys/event_set.h>
#include <ucs/time/time_def.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

/*
 * Handlers of descriptors and timers run on the process's one service thread, whichever
 * ucs_async_mode_t is asked for. A forked child starts with no handlers.
 */

#define UCS_ASYNC_PTHREAD_ID_NULL ((pthread_t)-1)

/** A lock that the service thread holds while it runs the handlers that name it. */
typedef struct ucs_async_context ucs_async_context_t;

/**
 * @a id is the descriptor, or the timer's id. The context's owner may have dealt with the event
 * already, so the descriptor should be nonblocking.
 */
typedef void (*ucs_async_event_cb_t)(int id, ucs_event_set_types_t events, void *arg);

ucs_status_t ucs_async_context_create(ucs_async_mode_t mode, ucs_async_context_t **async_p);
void ucs_async_context_destroy(ucs_async_context_t *async);

/** Watches a descriptor, which can have one handler. @a async may be NULL. */
ucs_status_t ucs_async_set_event_handler(ucs_async_mode_t mode, int event_fd,
                                         ucs_event_set_types_t events, ucs_async_event_cb_t cb,
                                         void *arg, ucs_async_context_t *async);

/** With no events, the handler is called for nothing, errors included. */
ucs_status_t ucs_async_modify_handler(int fd, ucs_event_set_types_t events);

/** Calls @a cb every @a interval. Ticks that it was too late for are merged into one. */
ucs_status_t ucs_async_add_timer(ucs_async_mode_t mode, ucs_time_t interval,
                                 ucs_async_event_cb_t cb, void *arg, ucs_async_context_t *async,
                                 int *timer_id_p);

/**
 * Ends a timer, or the watch of a descriptor that is still open. With @a sync, also waits for a
 * call in progress, unless this is that call. The caller may hold the handler's context.
 */
ucs_status_t ucs_async_remove_handler(int id, int sync);

END_C_DECLS

#endif
