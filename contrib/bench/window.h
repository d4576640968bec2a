/* Windows of nonblocking sends and receives, for any kind of UCP message. */
#ifndef BENCH_WINDOW_H
#define BENCH_WINDOW_H

#include "loop.h"
#include "peer.h"

typedef ucs_status_ptr_t start_t(char *buffer, size_t size, const ucp_request_param_t *param);

static const ucp_request_param_t single = {0};
static const ucp_request_param_t burst = {.op_attr_mask = UCP_OP_ATTR_FLAG_MULTI_SEND};

static inline void connect_pair(const loop_t *loop, const char *transport)
{
    peer_connect(transport, loop->variant);
}

/* Either function may be NULL. */
static inline __attribute__((always_inline)) void run_window(const loop_t *loop, start_t *send,
                                                             start_t *receive)
{
    ucs_status_ptr_t sends[LOOP_MAX_WINDOW] = {NULL}, receives[LOOP_MAX_WINDOW] = {NULL};

    for (uint64_t n = loop->first; n < loop->end + loop->window; n++) {
        size_t slot = loop_slot(loop, n), offset = loop_offset(loop, n);

        if (receive != NULL && n >= loop->first + loop->window) {
            peer_wait(receives[slot]);
            loop_check(loop, loop->in + loop_offset(loop, n - loop->window), n - loop->window);
        }
        if (receive != NULL && n < loop->end) {
            receives[slot] = receive(loop->in + offset, loop->size, &single);
        }
        if (send != NULL) {
            peer_wait(sends[slot]);
        }
        if (send != NULL && n < loop->end) {
            sends[slot] = send(loop_fill(loop, loop->out + offset, n), loop->size, &burst);
        }
    }
}

static inline __attribute__((always_inline)) void run_one_way(const loop_t *loop, start_t *send,
                                                              start_t *receive)
{
    pair_rank == 0 ? run_window(loop, send, NULL) : run_window(loop, NULL, receive);
}

#endif
