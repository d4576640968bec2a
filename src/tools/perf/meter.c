#include <tools/perf/meter.h>

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define REPORT_SECONDS 1.0

/* A sample spans about this long or more, which keeps the clock's own cost near 1%. */
#define SAMPLE_SECONDS 2e-6

double perf_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double advance(perf_meter_t *meter)
{
    double now = perf_now();
    double span = now - meter->last_time;

    meter->last_time = now;
    meter->elapsed += span;
    return span;
}

void perf_meter_init(perf_meter_t *meter, const perf_meter_setup_t *setup)
{
    *meter = (perf_meter_t){.stride = 1, .setup = *setup};
}

void perf_meter_start_round(perf_meter_t *meter, uint64_t iterations)
{
    meter->round_end = meter->iterations + iterations;
    meter->countdown = meter->stride;
    /* A ping is counted as it leaves, so the first count ends no round trip; the round's end does.
     */
    if (meter->setup.round_trips) {
        meter->countdown++;
    }
    meter->last_time = perf_now();
}

void perf_meter_end_round(perf_meter_t *meter)
{
    if (meter->setup.round_trips) {
        perf_meter_sample(meter);
    }
    advance(meter);
    meter->iterations = meter->round_end;
}

void perf_meter_sample(perf_meter_t *meter)
{
    double span = advance(meter);

    meter->samples[meter->num_samples++ % PERF_METER_SAMPLES] = (float)span / (float)meter->stride;
    meter->iterations += meter->stride;
    if (span < SAMPLE_SECONDS && !meter->setup.round_trips) {
        meter->stride *= 2;
    } else if (span > 4 * SAMPLE_SECONDS && meter->stride > 1) {
        meter->stride /= 2;
    }
    meter->countdown = meter->stride;

    /* Never on the last iteration, which would leave the final row no recent ones. */
    if (meter->elapsed - meter->reported_elapsed >= REPORT_SECONDS && meter->setup.report &&
        meter->iterations < meter->round_end) {
        perf_result_t result = perf_meter_result(meter);

        meter->setup.report(meter->setup.report_arg, meter->setup.thread, &result);
        meter->reported_iterations = meter->iterations;
        meter->reported_elapsed = meter->elapsed;
    }
}

static int compare_samples(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static double percentile(const perf_meter_t *meter)
{
    size_t count = MAX(1, MIN(meter->num_samples, PERF_METER_SAMPLES));
    float sorted[PERF_METER_SAMPLES];

    memcpy(sorted, meter->samples, sizeof(sorted));
    qsort(sorted, count, sizeof(sorted[0]), compare_samples);
    return sorted[(size_t)((double)(count - 1) * meter->setup.percentile_rank / 100)];
}

perf_result_t perf_meter_result(const perf_meter_t *meter)
{
    double messages = meter->setup.round_trips ? 2 : 1;
    double overall = meter->elapsed / (double)meter->iterations / messages;
    double recent = (meter->elapsed - meter->reported_elapsed) /
                    (double)(meter->iterations - meter->reported_iterations) / messages;

    return (perf_result_t){
        .iterations = meter->iterations,
        .message_size = meter->setup.message_size,
        .percentile = percentile(meter) / messages,
        .recent_latency = recent,
        .overall_latency = overall,
        .recent_rate = 1 / recent,
        .overall_rate = 1 / overall,
    };
}
