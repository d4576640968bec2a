/* Counts a thread's iterations, times them, and works out the figures. */
#ifndef PERF_METER_H
#define PERF_METER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Times are counted in buckets under 1% wide, from a fraction of a nanosecond to hours. */
#define PERF_METER_OCTAVES 48
#define PERF_METER_STEPS   128 /* in each octave */
#define PERF_METER_BUCKETS (PERF_METER_OCTAVES * PERF_METER_STEPS)

/* Seconds for each message, and messages in each second. */
typedef struct {
    uint64_t iterations;
    size_t message_size;
    double percentile; /* of the rank that was asked for */
    double p50, p99, p99_9;
    double recent_latency; /* since the last periodic report */
    double overall_latency;
    double recent_rate;
    double overall_rate;
} perf_result_t;

typedef struct {
    size_t message_size;
    double percentile_rank;
    bool round_trips; /* an iteration is two messages, and is timed by itself */
    unsigned thread;
    void (*report)(const void *arg, unsigned thread, const perf_result_t *result); /* or NULL */
    const void *report_arg;
} perf_meter_setup_t;

typedef struct {
    uint64_t countdown; /* iterations until the clock is next read */
    uint64_t stride;    /* iterations in the current sample */
    uint64_t iterations;
    uint64_t round_end;
    double last_time;
    double elapsed; /* leaves out the pauses between rounds */
    uint64_t reported_iterations;
    double reported_elapsed;
    perf_meter_setup_t setup;
    uint64_t sampled; /* the sum of the buckets */
    uint64_t buckets[PERF_METER_BUCKETS];
} perf_meter_t;

double perf_now(void);

void perf_meter_init(perf_meter_t *meter, const perf_meter_setup_t *setup);
void perf_meter_start_round(perf_meter_t *meter, uint64_t iterations);
void perf_meter_end_round(perf_meter_t *meter);
void perf_meter_sample(perf_meter_t *meter);
perf_result_t perf_meter_result(const perf_meter_t *meter);

/* The threads' mean latency, the sum of their rates and their worst percentiles; nothing recent. */
perf_result_t perf_result_total(const perf_result_t *results, unsigned threads);

/* Called once in each iteration. */
static inline void perf_meter_tick(perf_meter_t *meter)
{
    if (__builtin_expect(--meter->countdown == 0, 0)) {
        perf_meter_sample(meter);
    }
}

#endif
