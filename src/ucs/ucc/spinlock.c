#include <ucs/type/spinlock.h>

#include <ucs/debug/log.h>

void ucs_spinlock_destroy(ucs_spinlock_t *lock)
{
    pthread_spin_destroy(&lock->lock);
}

void ucs_recursive_spinlock_destroy(ucs_recursive_spinlock_t *lock)
{
    if (lock->count == 0) {
        ucs_spinlock_destroy(&lock->super);
    } else {
        ucs_warn("spinlock %p is destroyed while held; unlock it first", (void *)lock);
    }
}
