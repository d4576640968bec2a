/* Ping-pong with error handling on and off, and with both processes on one core. */
#include "trials.h"

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#define SAMPLES 101

static unsigned long yields;

/* The library calls this one. */
int sched_yield(void)
{
    yields++;
    return (int)syscall(SYS_sched_yield);
}

/* Pins the caller to the nth core that it may use, or else to the last. */
static void pin(unsigned nth)
{
    cpu_set_t allowed, one;

    CHECK(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    for (unsigned cpu = 0, seen = 0; cpu < CPU_SETSIZE && seen <= nth; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            CPU_ZERO(&one);
            CPU_SET(cpu, &one);
            seen++;
        }
    }
    CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
}

/* Nothing but progress, as a runtime would. */
static void spin(const node_t *node, ucs_status_ptr_t request)
{
    while (status_of(request) == UCS_INPROGRESS) {
        ucp_worker_progress(node->worker);
    }
    CHECK_OK(complete(request));
}

static double time_one_way(const child_t *child, const node_t *node, ucp_ep_h ep, uint64_t count)
{
    double since = now();

    for (uint64_t i = child->pid == 0, got = 0; i < 2 * count + (child->pid == 0); i++) {
        if (i % 2 == 0) {
            spin(node,
                 ucp_tag_send_nbx(ep, &(uint64_t){(i - (child->pid == 0)) / 2}, 8, 0, &plain));
        } else {
            spin(node, ucp_tag_recv_nbx(node->worker, &got, 8, 0, EXACT, &plain));
            CHECK(got == i / 2);
        }
    }
    return (now() - since) / count / 2;
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static double median(double *samples)
{
    qsort(samples, SAMPLES, sizeof(*samples), compare);
    return samples[SAMPLES / 2];
}

/* what: together or apart, for the cores. */
void try_latency(const char *what, unsigned count)
{
    double times[SAMPLES], ratios[SAMPLES];
    child_t child = spawn();
    ucs_status_t error;
    ucp_ep_h guarded;

    pin(is(what, "apart") && child.pid == 0);
    node_t node = node_open(NULL, UCP_FEATURE_TAG);
    blob_t address = trade_addresses(&child, &node);
    ucp_ep_h ep = node_connect(&node, &address);
    CHECK_OK(node_try_connect(&node, to_address(&address, UCP_ERR_HANDLING_MODE_PEER), &error,
                              &guarded));
    CHECK(is(transport_of(guarded), transport_of(ep)));

    clock_t start = clock();
    alarm(5 * PATIENCE);
    for (unsigned i = 0; i < SAMPLES; i++) {
        times[i] = time_one_way(&child, &node, ep, count);
        ratios[i] = time_one_way(&child, &node, guarded, count) / times[i];
    }
    /* Not its speed: a process that keeps the core burns a whole time slice on each message. */
    CHECK(!is(what, "together") ||
          clock() - start < 2L * SAMPLES * count * (CLOCKS_PER_SEC / 1000));
    meet(&child);
    if (child.pid == 0) {
        _exit(0);
    }
    printf(
        "%.2f us one way on %s, and %.3f times that with error handling; %.4f yields a message\n",
        median(times) * 1e6, transport_of(guarded), median(ratios),
        yields / (2.0 * SAMPLES * count));
    join(&child, false);
    node_close(&node);
}
