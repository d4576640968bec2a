#include <tools/perf/meter.h>

#include <math.h>
#include <sys/param.h>
#include <time.h>

#define REPORT_SECONDS 1.0

/* A sample spans about this long or more, which keeps the clock's own cost near 1%. */
#define SAMPLE_SECONDS 2e-6

#define LOWEST_OCTAVE (-33)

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

static int bucket_of(double seconds)
{
    int octave;
    double fraction = frexp(MAX(seconds, ldexp(0.5, LOWEST_OCTAVE)), &octave);

    return MIN((octave - LOWEST_OCTAVE) * PERF_METER_STEPS +
                   (int)((2 * fraction - 1) * PERF_METER_STEPS),
               PERF_METER_BUCKETS - 1);
}

static double middle_of(int bucket)
{
    return ldexp(0.5 + (bucket % PERF_METER_STEPS + 0.5) / (2 * PERF_METER_STEPS),
                 bucket / PERF_METER_STEPS + LOWEST_OCTAVE);
}

void perf_meter_sample(perf_meter_t *meter)
{
    double span = advance(meter);

    meter->buckets[bucket_of(span / (double)meter->stride)] += meter->stride;
    meter->sampled += meter->stride;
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

/* The least time that this share of the iterations did not exceed. */
static double percentile(const perf_meter_t *meter, double rank)
{
    double wanted = MAX(1, (double)meter->sampled * (rank / 100));
    uint64_t seen = 0;

    for (int bucket = 0; bucket < PERF_METER_BUCKETS; bucket++) {
        seen += meter->buckets[bucket];
        if ((double)seen >= wanted) {
            return middle_of(bucket);
        }
    }
    return 0;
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
        .percentile = percentile(meter, meter->setup.percentile_rank) / messages,
        .p50 = percentile(meter, 50) / messages,
        .p99 = percentile(meter, 99) / messages,
        .p99_9 = percentile(meter, 99.9) / messages,
        .recent_latency = recent,
        .overall_latency = overall,
        .recent_rate = 1 / recent,
        .overall_rate = 1 / overall,
    };
}

perf_result_t perf_result_total(const perf_result_t *results, unsigned threads)
{
    perf_result_t total = {.iterations = results->iterations,
                           .message_size = results->message_size};

    for (const perf_result_t *result = results; result < results + threads; result++) {
        total.overall_latency += result->overall_latency / threads;
        total.overall_rate += result->overall_rate;
        total.percentile = MAX(total.percentile, result->percentile);
        total.p50 = MAX(total.p50, result->p50);
        total.p99 = MAX(total.p99, result->p99);
        total.p99_9 = MAX(total.p99_9, result->p99_9);
    }
    return total;
}
