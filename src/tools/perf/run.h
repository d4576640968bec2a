/* One run of one test, and what it asks of the UCT and UCP back ends. */
#ifndef PERF_RUN_H
#define PERF_RUN_H

#include <tools/perf/memory.h>
#include <tools/perf/meter.h>
#include <tools/perf/report.h>
#include <tools/perf/rte.h>

#include <pthread.h>
#include <stdatomic.h>

/* For a loop's body, which is compiled once for each value of its constant arguments. */
#define PERF_INLINE static inline __attribute__((always_inline))

/* After this many empty polls in a row, a thread lets another have its CPU. */
#define PERF_PATIENCE 1024

/* What each thread tells its counterpart. */
enum {
    PERF_BLOB_ADDRESS,
    PERF_BLOB_DEVICE,
    PERF_BLOB_KEY,
    PERF_NUM_BLOBS
};

typedef struct {
    uint64_t target; /* the address of the receive buffer */
    uint64_t lengths[PERF_NUM_BLOBS];
} perf_card_t;

typedef struct perf_run perf_run_t;

typedef struct {
    perf_run_t *run;
    void *state; /* the back end's */
    unsigned index;
    pthread_t handle;
    perf_buffer_t send; /* also where fetched data goes */
    perf_buffer_t recv; /* also the target of the peer's one-sided operations */
    perf_card_t card, peer_card;
    void *blobs[PERF_NUM_BLOBS], *peer_blobs[PERF_NUM_BLOBS];
    uint64_t sn; /* the number of the next message, counted through all rounds */
    bool passive;
    double idle_since;
    char transport[256];
    perf_meter_t meter;
} perf_thread_t;

/* A failed transfer ends the process, so that the loops carry no status. */
typedef struct {
    bool (*open)(perf_thread_t *thread); /* fills in the buffers and the blobs */
    bool (*connect)(perf_thread_t *thread);
    unsigned (*progress)(perf_thread_t *thread);
    void (*flush)(perf_thread_t *thread);
    void (*loop)(perf_thread_t *thread, uint64_t end); /* messages from sn up to end */
    void (*disconnect)(perf_thread_t *thread);
    void (*close)(perf_thread_t *thread); /* after any call of open; the last thread first */
} perf_backend_t;

struct perf_run {
    const perf_params_t *params;
    const perf_test_t *test;
    const perf_rte_t *rte;
    const perf_report_t *report;
    const perf_backend_t *backend;
    perf_refusal_t *refusal;
    perf_thread_t *threads;
    atomic_bool closing;
    atomic_uint arrived;
    atomic_uint generation;
    uint64_t agreed;
};

extern const perf_backend_t perf_uct_backend, perf_ucp_backend;

/* Both sides call this together. False, on both, if either cannot run the test. */
bool perf_run(const perf_params_t *params, const perf_rte_t *rte, const perf_report_t *report,
              perf_refusal_t *refusal);

/* Room for the back end to write a blob. */
void *perf_thread_blob(perf_thread_t *thread, unsigned blob, size_t length);

void perf_thread_yield(perf_thread_t *thread, uint64_t polls);

/* Counts a poll in a waiting loop, whose counter starts at 0. */
PERF_INLINE void perf_thread_polled(perf_thread_t *thread, uint64_t *polls, unsigned events)
{
    *polls = events ? 0 : *polls + 1;
    if (__builtin_expect(*polls % PERF_PATIENCE == PERF_PATIENCE - 1, 0)) {
        perf_thread_yield(thread, *polls);
    }
}

/* A one-sided ping-pong message announces itself by one byte, which takes this value. */
PERF_INLINE uint8_t perf_marker(uint64_t sn)
{
    return (uint8_t)(sn + 1);
}

PERF_INLINE bool perf_marker_arrived(const char *marker, uint64_t sn)
{
    return atomic_load_explicit((const _Atomic uint8_t *)marker, memory_order_acquire) ==
           perf_marker(sn);
}

/* Verifies the put whose marker has arrived. */
void perf_thread_verify_marked(perf_thread_t *thread, uint64_t sn);

#endif
