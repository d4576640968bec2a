#ifndef UCS_ASYNC_H
#define UCS_ASYNC_H

#include <ucs/async/async_fwd.h>
#include <ucs/datastruct/list.h>

#include <pthread.h>
#include <stdint.h>

BEGIN_C_DECLS

/*
 * A recursive lock. The service thread never waits for it: it sets MISSED and serves others, and
 * the last unblock then hands the lock straight to it. So an owner that blocks again at once
 * cannot starve the handlers.
 */
struct ucs_async_context {
    uintptr_t state;      /* Atomic: 0, or the owner's ucs_async_self() and the flags below */
    unsigned depth;       /* Blocks beyond the first; the owner's */
    ucs_list_link_t due;  /* Handlers that wait for the lock; under the service mutex */
    ucs_list_link_t link; /* Among the contexts that the service thread waits for */
};

enum {
    UCS_ASYNC_MISSED = 1,
    UCS_ASYNC_SLEEPERS = 2,
    UCS_ASYNC_FLAGS = UCS_ASYNC_MISSED | UCS_ASYNC_SLEEPERS
};

/* Fires once for each arming. Arming and cancelling seldom need a system call. */
typedef struct ucs_async_timer {
    ucs_time_t deadline; /* Atomic; infinite when not armed */
    ucs_time_t wake_at;  /* Atomic: when fd expires, which may be before the deadline */
    int fd;
    void (*cb)(void *arg);
    void *arg;
} ucs_async_timer_t;

/* Starts no thread. */
ucs_status_t ucs_async_context_init(ucs_async_context_t *async, ucs_async_mode_t mode);

/* Handlers that are left are removed, with a warning. */
void ucs_async_context_cleanup(ucs_async_context_t *async);

/* Runs fn on the service thread, with no context blocked, and waits for it. */
ucs_status_t ucs_async_call(void (*fn)(void *arg), void *arg);

/* The timer starts unarmed and takes one descriptor. cb runs with async blocked, if not NULL. */
ucs_status_t ucs_async_timer_init(ucs_async_timer_t *timer, void (*cb)(void *arg), void *arg,
                                  ucs_async_context_t *async);

/* Waits as ucs_async_remove_handler() does with sync. */
void ucs_async_timer_cleanup(ucs_async_timer_t *timer);

/* Replaces any earlier deadline. From any thread. */
void ucs_async_timer_arm(ucs_async_timer_t *timer, ucs_time_t delay);

/* The callback will not run, provided that the caller holds the timer's context. */
static inline void ucs_async_timer_cancel(ucs_async_timer_t *timer)
{
    __atomic_store_n(&timer->deadline, (ucs_time_t)-1, __ATOMIC_RELAXED);
}

static inline int ucs_async_timer_is_armed(const ucs_async_timer_t *timer)
{
    return __atomic_load_n(&timer->deadline, __ATOMIC_RELAXED) != (ucs_time_t)-1;
}

void ucs_async_block_slow(ucs_async_context_t *async);
void ucs_async_unblock_slow(ucs_async_context_t *async);

static inline uintptr_t ucs_async_self(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

/* Whether the calling thread holds the context. The acquire pairs with a hand-over. */
static inline int ucs_async_is_blocked(const ucs_async_context_t *async)
{
    return (__atomic_load_n(&async->state, __ATOMIC_ACQUIRE) & ~(uintptr_t)UCS_ASYNC_FLAGS) ==
           ucs_async_self();
}

/* Returns nonzero if it blocked the context. */
static inline int ucs_async_try_block(ucs_async_context_t *async)
{
    uintptr_t unowned = 0;

    if (ucs_async_is_blocked(async)) {
        async->depth++;
        return 1;
    }
    return __atomic_compare_exchange_n(&async->state, &unowned, ucs_async_self(), 0,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Keeps out the context's handlers and other threads. Sleeps if it must wait long. */
static inline void ucs_async_block(ucs_async_context_t *async)
{
    if (ucs_unlikely(!ucs_async_try_block(async))) {
        ucs_async_block_slow(async);
    }
}

static inline void ucs_async_unblock(ucs_async_context_t *async)
{
    uintptr_t unflagged = ucs_async_self();

    if (async->depth > 0) {
        async->depth--;
    } else if (ucs_unlikely(!__atomic_compare_exchange_n(&async->state, &unflagged, 0, 0,
                                                         __ATOMIC_RELEASE, __ATOMIC_RELAXED))) {
        ucs_async_unblock_slow(async);
    }
}

END_C_DECLS

#endif
