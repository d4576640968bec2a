/*
 * System V segments. They need no descriptor and no room in /dev/shm, reach across PID namespaces,
 * and go away with their last user however it ends.
 */
#ifndef UCT_BASE_SEGMENT_H
#define UCT_BASE_SEGMENT_H

#include <ucs/type/status.h>

#include <linux/futex.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct uct_segment {
    void *address;
    size_t length;
    int id;
    pid_t creator; /* 0 if only attached */
} uct_segment_t;

/* Names the kernel and the IPC namespace, outside which an id means another segment. */
uint64_t uct_segment_domain(void);

/* address is NULL, or the place to take over. shm_flags are shmget's. Both leave errno set. */
ucs_status_t uct_segment_create(size_t length, void *address, int shm_flags,
                                uct_segment_t *segment);
ucs_status_t uct_segment_attach(int id, uct_segment_t *segment);

/* Whether this process made it; a forked child did not. */
int uct_segment_is_mine(const uct_segment_t *segment);

/* Whether it is another user's. Only the kernel can tell, as user namespaces rename users. */
int uct_segment_is_foreign(int id);

/* Unmaps all but some whole pages, to save address space. */
void uct_segment_narrow(uct_segment_t *segment, size_t offset, size_t length);

/* Does nothing if the address is NULL. */
void uct_segment_detach(uct_segment_t *segment);

/* A mutex in a segment, by which other processes see whether the thread that locked it lives. */
static inline void uct_life_init(pthread_mutex_t *life)
{
    pthread_mutexattr_t attr;

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life, &attr);
    pthread_mutexattr_destroy(&attr);
}

static inline int uct_life_is_held(const pthread_mutex_t *life)
{
    /* The futex word names the holder until it unlocks or dies. Pairs with either. */
    return (__atomic_load_n(&life->__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_TID_MASK) != 0;
}

#endif
