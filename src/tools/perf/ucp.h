/* The UCP back end: what its setup and its loops share. */
#ifndef PERF_UCP_H
#define PERF_UCP_H

#include <tools/perf/run.h>

typedef struct perf_ucp perf_ucp_t;

/* The arguments of an operation on one slot of a buffer. */
typedef struct {
    perf_ucp_t *ucp;
    char *memory;
    void *data;   /* the memory, or a list of its pieces */
    size_t count; /* in elements of the datatype */
    uint64_t sn;
    bool busy; /* kept only when verifying */
    ucp_request_param_t param;
} perf_ucp_slot_t;

typedef struct {
    perf_ucp_slot_t *slots;
    ucp_dt_iov_t *iovs;
    unsigned pending;
} perf_ucp_side_t;

struct perf_ucp {
    perf_thread_t *thread;
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_rkey_h rkey;
    uint32_t flags;
    unsigned window;
    size_t size;
    size_t header_size;
    void *header;
    uint64_t operand;
    uint64_t target;
    perf_ucp_side_t tx, rx;
    uint64_t am_started, am_finished;
    uint64_t am_acks;
    uint64_t stream_bytes;
    ucp_context_h context; /* the first thread's, shared by all */
};

/* Builds the slots and sets the message handlers. */
ucs_status_t perf_ucp_prepare(perf_ucp_t *ucp);

void perf_ucp_loop(perf_thread_t *thread, uint64_t end);
void perf_ucp_flush(perf_thread_t *thread);

/* Waits for what an operation without a callback returned. */
ucs_status_t perf_ucp_wait(perf_ucp_t *ucp, ucs_status_ptr_t request);

/* Takes the slot of message sn, for verifying. */
perf_ucp_slot_t *perf_ucp_claim(perf_ucp_side_t *side, const perf_buffer_t *buffer, uint64_t sn);

/* When verifying: checks the data of a completed operation, and frees its slot. */
void perf_ucp_verify_sent(perf_ucp_slot_t *slot);
void perf_ucp_verify_received(perf_ucp_slot_t *slot);

enum {
    PERF_UCP_AM_DATA,
    PERF_UCP_AM_ACK
};

/* Counts an operation that is still in flight. False if it has completed. */
PERF_INLINE bool perf_ucp_started(perf_ucp_side_t *side, ucs_status_ptr_t request)
{
    if (request == NULL) {
        return false;
    }
    if (UCS_PTR_IS_ERR(request)) {
        cli_require(UCS_PTR_STATUS(request), "start an operation");
    }
    side->pending++;
    return true;
}

#endif
