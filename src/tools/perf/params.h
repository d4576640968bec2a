/* The tests, and the parameters of one run. */
#ifndef PERF_PARAMS_H
#define PERF_PARAMS_H

#include <tools/common/cli.h>

#define PERF_MAX_ENTRIES    1024
#define PERF_MAX_THREADS    256
#define PERF_MAX_WINDOW     65536
#define PERF_MAX_ITERATIONS (UINT64_C(1) << 62)
#define PERF_MAX_SECONDS    1e6
#define PERF_NUM_TESTS      26
#define PERF_NO_TEST        UINT32_MAX

typedef enum {
    PERF_UCT,
    PERF_UCP
} perf_api_t;

/* Two-sided, then one-sided, ending with the atomics. */
typedef enum {
    PERF_OP_AM,
    PERF_OP_TAG,
    PERF_OP_TAG_SYNC,
    PERF_OP_STREAM,
    PERF_OP_PUT,
    PERF_OP_GET,
    PERF_OP_ADD,
    PERF_OP_FADD,
    PERF_OP_SWAP,
    PERF_OP_CSWAP
} perf_op_t;

typedef enum {
    PERF_PINGPONG,  /* each message is answered before the next is sent */
    PERF_FETCHING,  /* one way, and each operation returns data */
    PERF_STREAMING, /* one way */
} perf_pattern_t;

typedef struct {
    const char *name;
    perf_api_t api;
    perf_op_t op;
    perf_pattern_t pattern;
    unsigned window;
    const char *title;
} perf_test_t;

typedef enum {
    PERF_LAYOUT_SHORT,
    PERF_LAYOUT_SHORT_IOV,
    PERF_LAYOUT_BCOPY,
    PERF_LAYOUT_ZCOPY,
    PERF_LAYOUT_DEFAULT
} perf_layout_t;

enum {
    PERF_VERIFY = 1 << 0,
    PERF_PASSIVE_TARGET = 1 << 1,
    PERF_MAP_NONBLOCK = 1 << 2,
    PERF_WILDCARD = 1 << 3,
    PERF_PROBE = 1 << 4,
    PERF_STREAM_DATA = 1 << 5,
    PERF_WAKEUP = 1 << 6,
    PERF_SLEEP = 1 << 7,
    PERF_ERROR_HANDLING = 1 << 8,
    PERF_AM_COPY = 1 << 9,
    PERF_PASS_MEMH = 1 << 10,
    PERF_SEND_IOV = 1 << 11,
    PERF_RECV_IOV = 1 << 12,
    PERF_HEADER_GIVEN = 1 << 13,
    PERF_ALL_FLAGS = (1 << 14) - 1
};

/* The client sends this as it is: a change of layout needs a new greeting in rte_socket.c. */
typedef struct {
    uint32_t test; /* index in perf_tests */
    uint32_t flags;
    uint32_t layout;
    uint32_t thread_mode;
    uint32_t async_mode;
    uint32_t send_memory;
    uint32_t recv_memory;
    uint32_t threads;
    uint32_t window; /* 0: the test's own */
    uint32_t credits;
    uint64_t iterations; /* 0: no limit */
    uint64_t warmup;
    double seconds; /* 0: no limit */
    double percentile;
    uint64_t header_size;
    uint64_t stride;
    char transport[32];
    char device[64];
    uint64_t num_sizes;
    uint64_t sizes[PERF_MAX_ENTRIES];
} perf_params_t;

/* Why a test cannot run; empty when it can. */
typedef struct {
    char text[512];
} perf_refusal_t;

extern const perf_test_t perf_tests[PERF_NUM_TESTS];
extern const char *const perf_layout_names[PERF_LAYOUT_DEFAULT];
extern const perf_params_t perf_default_params;

static inline bool perf_op_is_one_sided(perf_op_t op)
{
    return op >= PERF_OP_PUT;
}

static inline bool perf_op_is_atomic(perf_op_t op)
{
    return op >= PERF_OP_ADD;
}

/* Returns false, for its caller to return. */
bool perf_refuse(perf_refusal_t *refusal, const char *format, ...) CLI_PRINTF(2);

size_t perf_params_size(const perf_params_t *params);

/* Fills in the defaults that depend on the test. */
void perf_params_complete(perf_params_t *params);

/* Trusts no field. */
bool perf_params_check(const perf_params_t *params, perf_refusal_t *refusal);

#endif
