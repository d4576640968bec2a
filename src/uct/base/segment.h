/*
 * System V segments. They need no descriptor and no room in /dev/shm, reach across PID namespaces,
 * and go away with their last user however it ends.
 */
#ifndef UCT_BASE_SEGMENT_H
#define UCT_BASE_SEGMENT_H

#include <ucs/type/status.h>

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

#endif
