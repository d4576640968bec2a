/* Notices of memory whose pages have changed, from the runtime or else from userfaultfd. */
#ifndef UCT_IB_UNMAP_H
#define UCT_IB_UNMAP_H

#include <stdint.h>

typedef struct {
    uintptr_t start;
    uintptr_t end;
} uct_ib_range_t;

static inline int uct_ib_range_overlaps(uct_ib_range_t a, uct_ib_range_t b)
{
    return a.start < b.end && b.start < a.end;
}

static inline int uct_ib_range_covers(uct_ib_range_t outer, uct_ib_range_t inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

/* Returns whether every later change to the range will bring a notice. */
int uct_ib_unmap_watch(uct_ib_range_t range);

/* Whether some thread is amid a change that may have had no notice yet. Ask before reading. */
int uct_ib_unmap_is_under_way(void);

/* Gives the notice after the *seen_p that a reader has had, or returns 0. */
int uct_ib_unmap_next(uint64_t *seen_p, uct_ib_range_t *range_p);

#endif
