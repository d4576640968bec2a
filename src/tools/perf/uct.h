/* The UCT back end: what its setup and its loops share. */
#ifndef PERF_UCT_H
#define PERF_UCT_H

#include <tools/common/devices.h>
#include <tools/perf/run.h>

typedef struct {
    perf_thread_t *thread;
    uct_worker_h worker;
    uct_ep_h ep;
    uint32_t flags;
    int window;
    size_t size;
    size_t header_size;
    char *data;
    char *last_byte;
    uint64_t target;
    uct_rkey_bundle_t key;
    uct_completion_t completion; /* its count is one more than the operations in flight */
    uint64_t received;
    uint64_t acked; /* the messages that the receiver has reported */
    bool has_key;
    size_t num_pieces;
    uct_iov_t pieces[PERF_MAX_ENTRIES];
    device_t device;
    device_handles_t handles;
} perf_uct_t;

/* Lists the pieces and sets the message handlers. */
void perf_uct_prepare(perf_uct_t *uct);

void perf_uct_loop(perf_thread_t *thread, uint64_t end);
void perf_uct_flush(perf_thread_t *thread);

#endif
