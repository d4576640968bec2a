/*
 * Dispatch reads fast_elems with no lock, so other threads may change only a slot's function: they
 * blank a callback, or turn the first free slot into run_slow(). The rest is left to run_slow().
 * Free slots already hold its argument, as a caller built with UCX's header loads without a
 * barrier.
 */

#include <ucs/datastruct/callbackq.h>
#include <ucs/debug/log.h>

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define MAX_FAST (UCS_CALLBACKQ_FAST_COUNT - 1) /* Leaves a slot for run_slow() */
#define RESERVE  32 /* Entries that need no allocation, since adding one cannot fail */

typedef struct {
    ucs_list_link_t link;
    ucs_callbackq_elem_t elem;
    uint64_t serial;
    ucs_callbackq_key_t key;
} entry_t;

struct ucs_callbackq_priv {
    pthread_mutex_t mutex; /* Dropped to run a callback */
    unsigned fast_count;
    int fast_ids[MAX_FAST];  /* UCS_CALLBACKQ_ID_NULL where blanked */
    ucs_list_link_t waiting; /* For a slot; run from here while there is none */
    ucs_list_link_t oneshots;
    uint64_t last_serial;
    entry_t reserve[RESERVE]; /* Free while its serial is 0 */
};

static unsigned run_slow(void *arg);

static unsigned blank(void *arg UCS_V_UNUSED)
{
    return 0;
}

static int id_of(uint64_t serial)
{
    return (int)(serial & INT_MAX);
}

static entry_t *new_entry(ucs_callbackq_priv_t *priv)
{
    for (entry_t *entry = priv->reserve; entry < priv->reserve + RESERVE; entry++) {
        if (entry->serial == 0) {
            return entry;
        }
    }
    return malloc(sizeof(entry_t));
}

static void drop_entry(ucs_callbackq_priv_t *priv, entry_t *entry)
{
    ucs_list_del(&entry->link);
    entry->serial = 0;
    if ((uintptr_t)entry - (uintptr_t)priv->reserve >= sizeof(priv->reserve)) {
        free(entry);
    }
}

static void set_slot(ucs_callbackq_t *cbq, unsigned slot, ucs_callback_t cb)
{
    __atomic_store_n(&cbq->fast_elems[slot].cb, cb, __ATOMIC_RELEASE);
}

static void request_slow(ucs_callbackq_t *cbq)
{
    set_slot(cbq, cbq->priv->fast_count, run_slow);
}

static void append_fast(ucs_callbackq_t *cbq, ucs_callbackq_elem_t elem, int id)
{
    cbq->fast_elems[cbq->priv->fast_count] = elem;
    cbq->priv->fast_ids[cbq->priv->fast_count++] = id;
}

/* Rebuilds the slots without blanks, in the order of adding. Not while another thread dispatches.
 */
static void settle(ucs_callbackq_t *cbq)
{
    ucs_callbackq_priv_t *priv = cbq->priv;
    unsigned old_count = priv->fast_count;
    entry_t *entry, *next;

    priv->fast_count = 0;
    for (unsigned i = 0; i < old_count; i++) {
        if (priv->fast_ids[i] != UCS_CALLBACKQ_ID_NULL) {
            append_fast(cbq, cbq->fast_elems[i], priv->fast_ids[i]);
        }
    }
    ucs_list_for_each_safe(entry, next, &priv->waiting, link) {
        if (priv->fast_count == MAX_FAST) {
            break;
        }
        append_fast(cbq, entry->elem, id_of(entry->serial));
        drop_entry(priv, entry);
    }
    for (unsigned i = priv->fast_count; i <= UCS_CALLBACKQ_FAST_COUNT; i++) {
        cbq->fast_elems[i] = (ucs_callbackq_elem_t){NULL, cbq};
    }
    if (!ucs_list_is_empty(&priv->waiting) || !ucs_list_is_empty(&priv->oneshots)) {
        request_slow(cbq);
    }
}

static unsigned call_unlocked(ucs_callbackq_priv_t *priv, ucs_callbackq_elem_t elem)
{
    pthread_mutex_unlock(&priv->mutex);
    unsigned work = elem.cb(elem.arg);
    pthread_mutex_lock(&priv->mutex);
    return work;
}

/* The first entry with a serial in (after, last]. Lists are searched anew after each callback. */
static entry_t *next_entry(ucs_list_link_t *list, uint64_t after, uint64_t last)
{
    entry_t *entry;

    ucs_list_for_each(entry, list, link) {
        if (entry->serial > after) {
            return entry->serial <= last ? entry : NULL;
        }
    }
    return NULL;
}

static unsigned run_slow(void *arg)
{
    ucs_callbackq_t *cbq = arg;
    ucs_callbackq_priv_t *priv = cbq->priv;
    unsigned work = 0;
    entry_t *entry;

    pthread_mutex_lock(&priv->mutex);
    uint64_t last = priv->last_serial;
    for (uint64_t done = 0; (entry = next_entry(&priv->waiting, done, last)) != NULL;) {
        done = entry->serial;
        work += call_unlocked(priv, entry->elem);
    }
    while ((entry = next_entry(&priv->oneshots, 0, last)) != NULL) {
        ucs_callbackq_elem_t elem = entry->elem;

        drop_entry(priv, entry);
        work += call_unlocked(priv, elem);
    }
    settle(cbq);
    pthread_mutex_unlock(&priv->mutex);
    return work;
}

static int enqueue(ucs_callbackq_t *cbq, ucs_list_link_t *list, ucs_callbackq_key_t key,
                   ucs_callbackq_elem_t elem)
{
    pthread_mutex_lock(&cbq->priv->mutex);
    entry_t *entry = new_entry(cbq->priv);
    if (entry == NULL) {
        ucs_fatal("callback queue %p: out of memory", cbq);
    }
    uint64_t serial = ++cbq->priv->last_serial;
    *entry = (entry_t){.elem = elem, .serial = serial, .key = key};
    ucs_list_add_tail(list, &entry->link);
    request_slow(cbq);
    pthread_mutex_unlock(&cbq->priv->mutex);
    return id_of(serial);
}

static void settle_now(ucs_callbackq_t *cbq)
{
    pthread_mutex_lock(&cbq->priv->mutex);
    settle(cbq);
    pthread_mutex_unlock(&cbq->priv->mutex);
}

int ucs_callbackq_add_safe(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg)
{
    return enqueue(cbq, &cbq->priv->waiting, NULL, (ucs_callbackq_elem_t){cb, arg});
}

int ucs_callbackq_add(ucs_callbackq_t *cbq, ucs_callback_t cb, void *arg)
{
    int id = ucs_callbackq_add_safe(cbq, cb, arg);

    settle_now(cbq);
    return id;
}

void *ucs_callbackq_remove_safe(ucs_callbackq_t *cbq, int id)
{
    ucs_callbackq_priv_t *priv = cbq->priv;
    entry_t *entry, *next;
    void *arg = NULL;

    pthread_mutex_lock(&priv->mutex);
    for (unsigned i = 0; i < priv->fast_count && id != UCS_CALLBACKQ_ID_NULL; i++) {
        if (priv->fast_ids[i] == id) {
            arg = cbq->fast_elems[i].arg;
            priv->fast_ids[i] = UCS_CALLBACKQ_ID_NULL;
            set_slot(cbq, i, blank);
            request_slow(cbq);
        }
    }
    ucs_list_for_each_safe(entry, next, &priv->waiting, link) {
        if (id_of(entry->serial) == id) {
            arg = entry->elem.arg;
            drop_entry(priv, entry);
        }
    }
    pthread_mutex_unlock(&priv->mutex);
    return arg;
}

void *ucs_callbackq_remove(ucs_callbackq_t *cbq, int id)
{
    void *arg = ucs_callbackq_remove_safe(cbq, id);

    settle_now(cbq);
    return arg;
}

void ucs_callbackq_add_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key, ucs_callback_t cb,
                               void *arg)
{
    enqueue(cbq, &cbq->priv->oneshots, key, (ucs_callbackq_elem_t){cb, arg});
}

void ucs_callbackq_remove_oneshot(ucs_callbackq_t *cbq, ucs_callbackq_key_t key,
                                  ucs_callbackq_predicate_t pred, void *arg)
{
    entry_t *entry, *next;

    pthread_mutex_lock(&cbq->priv->mutex);
    ucs_list_for_each_safe(entry, next, &cbq->priv->oneshots, link) {
        if (entry->key == key && (pred == NULL || pred(&entry->elem, arg))) {
            drop_entry(cbq->priv, entry);
        }
    }
    pthread_mutex_unlock(&cbq->priv->mutex);
}

ucs_status_t ucs_callbackq_init(ucs_callbackq_t *cbq)
{
    cbq->priv = calloc(1, sizeof(*cbq->priv));
    if (cbq->priv == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    pthread_mutex_init(&cbq->priv->mutex, NULL);
    ucs_list_head_init(&cbq->priv->waiting);
    ucs_list_head_init(&cbq->priv->oneshots);
    settle(cbq);
    return UCS_OK;
}

void ucs_callbackq_cleanup(ucs_callbackq_t *cbq)
{
    entry_t *entry, *next;

    ucs_list_splice_tail(&cbq->priv->waiting, &cbq->priv->oneshots);
    ucs_list_for_each_safe(entry, next, &cbq->priv->waiting, link) {
        drop_entry(cbq->priv, entry);
    }
    pthread_mutex_destroy(&cbq->priv->mutex);
    free(cbq->priv);
}
