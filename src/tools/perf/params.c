#include <tools/perf/memory.h>
#include <tools/perf/params.h>

#include <ucs/config/types.h>
#include <ucs/type/thread_mode.h>

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const perf_test_t perf_tests[PERF_NUM_TESTS] = {
    {"am_lat", PERF_UCT, PERF_OP_AM, PERF_PINGPONG, 1, "active message latency"},
    {"put_lat", PERF_UCT, PERF_OP_PUT, PERF_PINGPONG, 1, "put latency"},
    {"add_lat", PERF_UCT, PERF_OP_ADD, PERF_PINGPONG, 1, "atomic add latency"},
    {"get", PERF_UCT, PERF_OP_GET, PERF_FETCHING, 1, "get latency / bandwidth / message rate"},
    {"fadd", PERF_UCT, PERF_OP_FADD, PERF_FETCHING, 1, "atomic fetch-and-add latency / rate"},
    {"swap", PERF_UCT, PERF_OP_SWAP, PERF_FETCHING, 1, "atomic swap latency / rate"},
    {"cswap", PERF_UCT, PERF_OP_CSWAP, PERF_FETCHING, 1, "atomic compare-and-swap latency / rate"},
    {"am_bw", PERF_UCT, PERF_OP_AM, PERF_STREAMING, 1, "active message bandwidth / message rate"},
    {"put_bw", PERF_UCT, PERF_OP_PUT, PERF_STREAMING, 32, "put bandwidth / message rate"},
    {"get_bw", PERF_UCT, PERF_OP_GET, PERF_STREAMING, 32, "get bandwidth / message rate"},
    {"add_mr", PERF_UCT, PERF_OP_ADD, PERF_STREAMING, 1, "atomic add message rate"},
    {"tag_lat", PERF_UCP, PERF_OP_TAG, PERF_PINGPONG, 1, "tag match latency"},
    {"tag_bw", PERF_UCP, PERF_OP_TAG, PERF_STREAMING, 32, "tag match bandwidth"},
    {"tag_sync_lat", PERF_UCP, PERF_OP_TAG_SYNC, PERF_PINGPONG, 1, "tag sync match latency"},
    {"tag_sync_bw", PERF_UCP, PERF_OP_TAG_SYNC, PERF_STREAMING, 32, "tag sync match bandwidth"},
    {"ucp_put_lat", PERF_UCP, PERF_OP_PUT, PERF_PINGPONG, 1, "put latency"},
    {"ucp_put_bw", PERF_UCP, PERF_OP_PUT, PERF_STREAMING, 32, "put bandwidth"},
    {"ucp_get", PERF_UCP, PERF_OP_GET, PERF_FETCHING, 1, "get latency / bandwidth / message rate"},
    {"ucp_add", PERF_UCP, PERF_OP_ADD, PERF_STREAMING, 1, "atomic add bandwidth / message rate"},
    {"ucp_fadd", PERF_UCP, PERF_OP_FADD, PERF_FETCHING, 1,
     "atomic fetch-and-add latency / bandwidth / rate"},
    {"ucp_swap", PERF_UCP, PERF_OP_SWAP, PERF_FETCHING, 1,
     "atomic swap latency / bandwidth / rate"},
    {"ucp_cswap", PERF_UCP, PERF_OP_CSWAP, PERF_FETCHING, 1,
     "atomic compare-and-swap latency / bandwidth / rate"},
    {"stream_bw", PERF_UCP, PERF_OP_STREAM, PERF_STREAMING, 1, "stream bandwidth"},
    {"stream_lat", PERF_UCP, PERF_OP_STREAM, PERF_PINGPONG, 1, "stream latency"},
    {"ucp_am_lat", PERF_UCP, PERF_OP_AM, PERF_PINGPONG, 1, "am latency"},
    {"ucp_am_bw", PERF_UCP, PERF_OP_AM, PERF_STREAMING, 32, "am bandwidth / message rate"},
};

const char *const perf_layout_names[PERF_LAYOUT_DEFAULT] = {"short", "shortiov", "bcopy", "zcopy"};

const perf_params_t perf_default_params = {
    .test = PERF_NO_TEST,
    .layout = PERF_LAYOUT_DEFAULT,
    .thread_mode = UCS_THREAD_MODE_SINGLE,
    .async_mode = UCS_ASYNC_MODE_THREAD_SPINLOCK,
    .send_memory = UCS_MEMORY_TYPE_HOST,
    .recv_memory = UCS_MEMORY_TYPE_HOST,
    .threads = 1,
    .credits = 127,
    .iterations = 1000000,
    .warmup = 10000,
    .percentile = 50,
    .num_sizes = 1,
    .sizes = {8},
};

bool perf_refuse(perf_refusal_t *refusal, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(refusal->text, sizeof(refusal->text), format, args);
    va_end(args);
    return false;
}

size_t perf_params_size(const perf_params_t *params)
{
    size_t size = 0;

    for (size_t i = 0; i < params->num_sizes; i++) {
        size += params->sizes[i];
    }
    return size;
}

void perf_params_complete(perf_params_t *params)
{
    const perf_test_t *test = &perf_tests[params->test];

    if (params->window == 0) {
        params->window = test->window;
    }
    if (params->layout == PERF_LAYOUT_DEFAULT) {
        params->layout = test->op == PERF_OP_GET ? PERF_LAYOUT_BCOPY : PERF_LAYOUT_SHORT;
    }
    if (test->api == PERF_UCT && !(params->flags & PERF_HEADER_GIVEN)) {
        params->header_size = sizeof(uint64_t);
    }
    if (!perf_op_is_one_sided(test->op)) {
        params->flags &= ~PERF_PASSIVE_TARGET;
    }
    /* The main thread creates every worker. */
    if (params->threads > 1 && params->thread_mode == UCS_THREAD_MODE_SINGLE) {
        params->thread_mode = UCS_THREAD_MODE_SERIALIZED;
    }
}

static bool check_ranges(const perf_params_t *p, perf_refusal_t *refusal)
{
    const struct {
        const char *name;
        bool valid;
    } fields[] = {
        {"test", p->test < PERF_NUM_TESTS},
        {"flags", p->flags <= PERF_ALL_FLAGS},
        {"layout", p->layout < PERF_LAYOUT_DEFAULT},
        {"thread mode", p->thread_mode < UCS_THREAD_MODE_LAST},
        {"async mode", p->async_mode < UCS_ASYNC_MODE_LAST},
        {"send memory", p->send_memory < UCS_MEMORY_TYPE_LAST},
        {"receive memory", p->recv_memory < UCS_MEMORY_TYPE_LAST},
        {"threads", p->threads >= 1 && p->threads <= PERF_MAX_THREADS},
        {"window", p->window >= 1 && p->window <= PERF_MAX_WINDOW},
        {"flow control window", p->credits >= 1 && p->credits <= PERF_MAX_WINDOW},
        {"iterations", p->iterations <= PERF_MAX_ITERATIONS},
        {"warm-up", p->warmup <= PERF_MAX_ITERATIONS},
        {"time limit", p->seconds >= 0 && p->seconds <= PERF_MAX_SECONDS},
        {"percentile", p->percentile >= 0 && p->percentile <= 100},
        {"header size", p->header_size <= CLI_MAX_SIZE},
        {"stride", p->stride <= CLI_MAX_SIZE},
        {"transport", memchr(p->transport, 0, sizeof(p->transport)) != NULL},
        {"device", memchr(p->device, 0, sizeof(p->device)) != NULL},
        {"number of sizes", p->num_sizes >= 1 && p->num_sizes <= PERF_MAX_ENTRIES},
    };

    for (size_t i = 0; i < CLI_COUNT(fields); i++) {
        if (!fields[i].valid) {
            return perf_refuse(refusal, "the parameter '%s' is out of range", fields[i].name);
        }
    }
    for (size_t i = 0; i < p->num_sizes; i++) {
        if (p->sizes[i] > CLI_MAX_SIZE) {
            return perf_refuse(refusal, "the parameter 'size' is out of range");
        }
        if (p->stride && p->sizes[i] > p->stride) {
            return perf_refuse(refusal, "an entry of %zu bytes is longer than the stride; raise -i",
                               (size_t)p->sizes[i]);
        }
    }
    return true;
}

static bool check_uct(const perf_params_t *params, perf_op_t op, perf_refusal_t *refusal)
{
    if (params->threads > 1) {
        return perf_refuse(refusal, "-T is for UCP tests only");
    }
    if ((perf_op_is_atomic(op) && params->layout != PERF_LAYOUT_SHORT) ||
        (op != PERF_OP_AM && params->layout == PERF_LAYOUT_SHORT_IOV)) {
        return perf_refuse(refusal, "this operation has no %s form; try another -D",
                           perf_layout_names[params->layout]);
    }
    if (op == PERF_OP_AM && params->layout == PERF_LAYOUT_SHORT &&
        (params->header_size != sizeof(uint64_t) || perf_params_size(params) < sizeof(uint64_t))) {
        return perf_refuse(refusal, "a short message includes a header of 8 bytes; try -D bcopy");
    }
    if (op == PERF_OP_AM && params->layout == PERF_LAYOUT_ZCOPY &&
        params->header_size > params->sizes[0]) {
        return perf_refuse(refusal, "the header is longer than the first size of -s; lower -H");
    }
    return true;
}

bool perf_params_check(const perf_params_t *params, perf_refusal_t *refusal)
{
    if (!check_ranges(params, refusal) || !perf_memory_check(params, refusal)) {
        return false;
    }

    const perf_test_t *test = &perf_tests[params->test];
    size_t size = perf_params_size(params);

    if (perf_op_is_atomic(test->op) && size != sizeof(uint32_t) && size != sizeof(uint64_t)) {
        return perf_refuse(refusal, "an atomic operand has 4 or 8 bytes, not %zu; change -s", size);
    }
    if (size == 0 && (test->api == PERF_UCT || test->op >= PERF_OP_STREAM)) {
        return perf_refuse(refusal, "this test needs at least 1 byte; raise -s");
    }
    if (test->api == PERF_UCT) {
        return check_uct(params, test->op, refusal);
    }
    if (perf_op_is_one_sided(test->op) && (params->flags & (PERF_SEND_IOV | PERF_RECV_IOV))) {
        return perf_refuse(refusal, "one-sided tests take contiguous data; leave out -D iov");
    }
    return true;
}
