/*
 * Passes the application's reports of unmapped memory to subscribers. Reports come from inside
 * free() and munmap(), and may nest, so nothing here allocates, and they share a read lock.
 */

#include <ucm/event.h>
#include <ucs/debug/log.h>

#include <pthread.h>
#include <stdatomic.h>

#define MAX_SUBSCRIBERS 256
#define EVENT_FLAGS     (UCM_EVENT_FLAG_NO_INSTALL | UCM_EVENT_FLAG_EXISTING_ALLOC)

typedef struct {
    int priority;
    ucm_event_callback_t cb;
    void *arg;
} subscriber_t;

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static subscriber_t subscribers[MAX_SUBSCRIBERS]; /* By rising priority */
static atomic_uint count;
static atomic_int external_events;

void ucm_set_external_event(int events)
{
    external_events |= events;
}

void ucm_unset_external_event(int events)
{
    external_events &= ~events;
}

ucs_status_t ucm_test_events(int events)
{
    int available = external_events & UCM_EVENT_VM_UNMAPPED;

    return (events & ~available) == 0 ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

/* Of the events asked about, only those that the application has promised to report count. */
ucs_status_t ucm_test_external_events(int events)
{
    return ucm_test_events(events & external_events);
}

ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void *arg)
{
    if ((events & ~EVENT_FLAGS) != UCM_EVENT_VM_UNMAPPED) {
        return UCS_ERR_UNSUPPORTED;
    }
    /* Without the flag, success would tell the caller that it will hear of every unmapping. */
    if (!(events & UCM_EVENT_FLAG_NO_INSTALL) && ucm_test_events(UCM_EVENT_VM_UNMAPPED) != UCS_OK) {
        return UCS_ERR_UNSUPPORTED;
    }

    pthread_rwlock_wrlock(&lock);
    unsigned slot = count;
    int fits = slot < MAX_SUBSCRIBERS;
    if (fits) {
        for (; slot > 0 && subscribers[slot - 1].priority > priority; slot--) {
            subscribers[slot] = subscribers[slot - 1];
        }
        subscribers[slot] = (subscriber_t){priority, cb, arg};
        count++;
    }
    pthread_rwlock_unlock(&lock);

    if (!fits) {
        ucs_error("memory events: all %d handlers are taken; unset one first", MAX_SUBSCRIBERS);
        return UCS_ERR_EXCEEDS_LIMIT;
    }
    return UCS_OK;
}

void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void *arg)
{
    unsigned kept = 0;

    if (!(events & UCM_EVENT_VM_UNMAPPED)) {
        return;
    }
    pthread_rwlock_wrlock(&lock);
    for (unsigned i = 0; i < count; i++) {
        if (subscribers[i].cb != cb || subscribers[i].arg != arg) {
            subscribers[kept++] = subscribers[i];
        }
    }
    count = kept;
    pthread_rwlock_unlock(&lock);
}

void ucm_vm_munmap(void *addr, size_t length)
{
    if (count == 0) {
        return;
    }
    pthread_rwlock_rdlock(&lock);
    for (unsigned i = 0; i < count; i++) {
        ucm_event_t event = {.vm_unmapped = {addr, length}};

        subscribers[i].cb(UCM_EVENT_VM_UNMAPPED, &event, subscribers[i].arg);
    }
    pthread_rwlock_unlock(&lock);
}
