#ifndef UCS_CALLBACKQ_H
#define UCS_CALLBACKQ_H

#include <ucs/datastruct/list.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

#define UCS_CALLBACKQ_FAST_COUNT 7
#define UCS_CALLBACKQ_ID_NULL    (-1)

/** Returns how much work it did. */
typedef unsigned (*ucs_callback_t)(void *arg);

typedef struct ucs_callbackq_elem {
    ucs_callback_t cb;
    void *arg;
} ucs_callbackq_elem_t;

typedef struct ucs_callbackq_priv ucs_callbackq_priv_t;
typedef void *ucs_callbackq_key_t;
typedef int (*ucs_callbackq_predicate_t)(const ucs_callbackq_elem_t *elem, void *arg);

/**
 * The callbacks of a progress loop, which one thread at a time dispatches. A callback may change
 * its queue; a round in which it changes may pass over a callback, or run one twice.
 */
typedef struct ucs_callbackq {
    /** Ends at a NULL cb. While there is other work, the last entry is one that does it. */
    ucs_callbackq_elem_t fast_elems[UCS_CALLBACKQ_FAST_COUNT + 1];
    ucs_callbackq_priv_t *priv;
} ucs_callbackq_t;

ucs_status_t ucs_callbackq_init(ucs_callbackq_t *cbq);
void ucs_callbackq_cleanup(ucs_callbackq_t *cbq);

/** Returns the callback's id. Not while another thread dispatches. */
int ucs_callbackq_add(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg);

/** Returns the callback's argument, or NULL for an unknown id. Not while another thread dispatches.
 */
void *ucs_callbackq_remove(ucs_callbackq_t *cbq, int id);

/** From any thread. The callback runs from the next round or the one after. */
int ucs_callbackq_add_safe(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg);

/** From any thread. Only a round that another thread has already begun may still call it. */
void *ucs_callbackq_remove_safe(ucs_callbackq_t *cbq, int id);

/** From any thread. Such callbacks run once each, in the order of their adding. */
void ucs_callbackq_add_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key, ucs_callback_t cb,
                               void *arg);

/**
 * From any thread. Drops the waiting one-shot callbacks of @a key that @a pred accepts, or all of
 * them if it is NULL. The predicate must not use the queue.
 */
void ucs_callbackq_remove_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key,
                                  ucs_callbackq_predicate_t pred, void *arg);

/** Runs one round, and returns the sum of the callbacks' results. */
static inline unsigned ucs_callbackq_dispatch(ucs_callbackq_t *cbq)
{
    ucs_callbackq_elem_t *slot = cbq->fast_elems;
    unsigned work = 0;
    ucs_callback_t cb;

    /* Pairs with the release in set_slot(), which other threads may run. */
    while ((cb = __atomic_load_n(&slot->cb, __ATOMIC_ACQUIRE)) != NULL) {
        work += cb(slot->arg);
        slot++;
    }
    return work;
}

END_C_DECLS

#endif
