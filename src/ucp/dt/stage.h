/*
 * GPU memory is seen through two pinned buffers in turn: the GPU copies one while the protocols
 * work on the other. An iterator has them from its first span until it is finished.
 */
#ifndef UCP_DT_STAGE_H
#define UCP_DT_STAGE_H

#include <ucp/dt/iter.h>

/* ucp_dt_iter_span() short of the end. On failure, NULL, with the iterator's status set. */
void *ucp_dt_stage_span(ucp_dt_iter_t *iter, size_t *length_p);

/* Writes out what was unpacked, unless the iterator has failed, and waits for every copy. */
void ucp_dt_stage_finish(ucp_dt_iter_t *iter);

/* For a request that has moved its data and now only waits, as any number of them may. */
static inline void ucp_dt_stage_release(ucp_dt_iter_t *iter)
{
    if (ucs_unlikely(iter->type & UCP_DT_ON_GPU)) {
        ucp_dt_stage_finish(iter);
    }
}

#endif
