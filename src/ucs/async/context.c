/* The slow paths of a context's lock. */

#include <ucs/async/service.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPINS_BEFORE_SLEEP 100

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the futex must hold the state's flags");

static void futex(ucs_async_context_t *async, int operation, uint32_t value)
{
    int saved_errno = errno;

    syscall(SYS_futex, &async->state, operation, value, NULL);
    errno = saved_errno;
}

static uintptr_t load_state(const ucs_async_context_t *async)
{
    return __atomic_load_n(&async->state, __ATOMIC_ACQUIRE);
}

static int change_state(ucs_async_context_t *async, uintptr_t from, uintptr_t to)
{
    return __atomic_compare_exchange_n(&async->state, &from, to, 0, __ATOMIC_ACQ_REL,
                                       __ATOMIC_RELAXED);
}

static uintptr_t owner_of(uintptr_t state)
{
    return state & ~(uintptr_t)UCS_ASYNC_FLAGS;
}

void ucs_async_block_slow(ucs_async_context_t *async)
{
    uintptr_t self = ucs_async_self();
    uintptr_t sleepers = 0;

    for (unsigned tries = 0;; tries++) {
        uintptr_t state = load_state(async);

        if (owner_of(state) == self) { /* This is the service thread, and was handed the lock */
            async->depth++;
            return;
        }
        if (state == 0) {
            if (change_state(async, 0, self | sleepers)) {
                return;
            }
        } else if (tries < SPINS_BEFORE_SLEEP) {
            ucs_cpu_relax();
        } else if (change_state(async, state, state | UCS_ASYNC_SLEEPERS)) {
            futex(async, FUTEX_WAIT_PRIVATE, state | UCS_ASYNC_SLEEPERS);
            sleepers = UCS_ASYNC_SLEEPERS; /* An unblock wakes one, who must wake the next */
        }
    }
}

/* Fails if the service thread has stopped since it asked. */
static int hand_over(ucs_async_context_t *async)
{
    int saved_errno = errno;

    pthread_mutex_lock(&ucs_async_service.mutex);
    int wanted = load_state(async) & UCS_ASYNC_MISSED;
    if (wanted) {
        if (__atomic_exchange_n(&async->state, ucs_async_service.self, __ATOMIC_RELEASE) &
            UCS_ASYNC_SLEEPERS) {
            futex(async, FUTEX_WAKE_PRIVATE, INT_MAX); /* The new owner may be among them */
        }
        ucs_async_service_wake();
    }
    pthread_mutex_unlock(&ucs_async_service.mutex);
    errno = saved_errno;
    return wanted;
}

void ucs_async_unblock_slow(ucs_async_context_t *async)
{
    for (;;) {
        uintptr_t state = load_state(async);

        if (state & UCS_ASYNC_MISSED) {
            if (hand_over(async)) {
                return;
            }
        } else if (change_state(async, state, 0)) {
            futex(async, FUTEX_WAKE_PRIVATE, 1);
            return;
        }
    }
}

int ucs_async_context_claim(ucs_async_context_t *async)
{
    uintptr_t self = ucs_async_service.self;

    for (;;) {
        uintptr_t state = load_state(async);

        if (owner_of(state) == self ||
            change_state(async, state, state == 0 ? self : state | UCS_ASYNC_MISSED)) {
            return state == 0 || owner_of(state) == self;
        }
    }
}

void ucs_async_context_disclaim(ucs_async_context_t *async)
{
    if (owner_of(load_state(async)) != ucs_async_service.self) {
        __atomic_fetch_and(&async->state, ~(uintptr_t)UCS_ASYNC_MISSED, __ATOMIC_RELAXED);
        return;
    }
    async->depth = 0;
    if (__atomic_exchange_n(&async->state, 0, __ATOMIC_RELEASE) & UCS_ASYNC_SLEEPERS) {
        futex(async, FUTEX_WAKE_PRIVATE, 1);
    }
}

ucs_status_t ucs_async_context_init(ucs_async_context_t *async, ucs_async_mode_t mode)
{
    if ((unsigned)mode >= UCS_ASYNC_MODE_LAST) {
        ucs_error("async context: mode %d is unknown; use UCS_ASYNC_MODE_THREAD", (int)mode);
        return UCS_ERR_INVALID_PARAM;
    }
    async->state = 0;
    async->depth = 0;
    ucs_list_head_init(&async->due);
    ucs_list_head_init(&async->link);
    return UCS_OK;
}

void ucs_async_context_cleanup(ucs_async_context_t *async)
{
    ucs_async_block(async); /* Waits out the service thread */
    pthread_mutex_lock(&ucs_async_service.mutex);
    unsigned left = ucs_async_handlers_drop(async);
    pthread_mutex_unlock(&ucs_async_service.mutex);

    if (left > 0) {
        ucs_warn("async context %p: destroyed with %u handlers; remove them first", async, left);
    }
}

ucs_status_t ucs_async_context_create(ucs_async_mode_t mode, ucs_async_context_t **async_p)
{
    ucs_async_context_t *async = malloc(sizeof(*async));
    ucs_status_t status = async == NULL ? UCS_ERR_NO_MEMORY : ucs_async_context_init(async, mode);

    if (status == UCS_OK) {
        *async_p = async;
    } else {
        free(async);
    }
    return status;
}

void ucs_async_context_destroy(ucs_async_context_t *async)
{
    ucs_async_context_cleanup(async);
    free(async);
}
