/* Costs that need a fresh process each: start-up, idling, many peers, and matching in a long queue.
 */
#include "pair.h"
#include "peer.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define TIMED_NS 20e6
#define WORKERS  8
/* As in MPI, a tag carries its source, and a wildcard receive ignores that part. */
#define SOURCE     UINT64_C(1)
#define ANY_SOURCE (~UINT64_C(0xffffff))

static const ucp_request_param_t plain = {0};
static ucp_tag_t mask = UINT64_MAX;

static void send_number(uint64_t tag, uint64_t number)
{
    peer_wait(ucp_tag_send_nbx(peer_ep, &number, sizeof(number), tag << 32 | SOURCE, &plain));
}

static ucs_status_ptr_t post(uint64_t tag, uint64_t *number)
{
    return ucp_tag_recv_nbx(peer_worker, number, sizeof(*number), tag << 32 | SOURCE, mask, &plain);
}

static void expect(ucs_status_ptr_t request, const uint64_t *number, uint64_t expected)
{
    peer_wait(request);
    if (*number != expected) {
        errx(1, "a message has the wrong contents");
    }
}

/* Rank 0 has received a message on return. */
static void greet(const char *transport)
{
    uint64_t number = 0;

    pair_fork();
    peer_connect(transport, "");
    pair_rank == 1 ? send_number(0, 1) : expect(post(0, &number), &number, 1);
}

/* The clock is read between batches that double, so that reading it costs nothing. */
static inline double time_each(void (*step)(uint64_t))
{
    double start = pair_now_ns(), elapsed;
    uint64_t count = 0;

    do {
        for (uint64_t end = 2 * count + 1; count < end; count++) {
            step(count);
        }
    } while ((elapsed = pair_now_ns() - start) < TIMED_NS);
    return elapsed / (double)count;
}

static void progress(uint64_t count)
{
    (void)count;
    ucp_worker_progress(peer_worker);
}

static void match_posted(uint64_t count)
{
    uint64_t number = UINT64_MAX;
    ucs_status_ptr_t request = post(0, &number);

    send_number(0, count);
    expect(request, &number, count);
}

static void match_unexpected(uint64_t count)
{
    uint64_t number = UINT64_MAX;

    send_number(0, count);
    ucp_worker_progress(peer_worker);
    expect(post(0, &number), &number, count);
}

/* A whole send and receive to self, behind entries that do not match. */
static double match_time(bool posted, uint64_t depth)
{
    static uint64_t unused;

    peer_connect("self", "");
    for (uint64_t tag = 1; tag <= depth; tag++) {
        if (!posted) {
            send_number(tag, tag);
            ucp_worker_progress(peer_worker);
        } else if (!UCS_PTR_IS_PTR(post(tag, &unused))) {
            errx(1, "cannot post a receive");
        }
    }
    (posted ? match_posted : match_unexpected)(0); /* A library may index the queue on first use. */
    return posted ? time_each(match_posted) : time_each(match_unexpected);
}

static double resident_bytes(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];

    while (file != NULL && fgets(line, sizeof(line), file) != NULL) {
        if (strncmp(line, "Rss:", 4) == 0) {
            fclose(file);
            return 1024 * strtod(line + 4, NULL);
        }
    }
    err(1, "cannot read /proc/self/smaps_rollup");
}

/* The first worker also pages the library's code in, so count those after it. */
static double worker_bytes(void)
{
    double before = resident_bytes();

    for (int i = 0; i < WORKERS; i++) {
        ucp_worker_progress(peer_create_worker());
    }
    return (resident_bytes() - before) / WORKERS;
}

/* Rank 0's worker hears from, and answers, each of rank 1's. Prints, for each peer, the time to
 * start, the time to connect and the memory; and then the time of an idle progress. */
static void print_peers_costs(const char *transport, unsigned count)
{
    ucp_worker_h workers[count];
    uint64_t number = 0;

    greet(transport);
    pair_barrier();
    double start = pair_now_ns();
    for (unsigned i = 0; i < count; i++) {
        workers[i] = pair_rank == 0 ? peer_worker : peer_create_worker();
    }
    pair_barrier();
    double created = pair_now_ns(), bytes = resident_bytes(), began = pair_now_ns();
    for (unsigned i = 0; i < count; i++) {
        peer_worker = workers[i];
        peer_ep = peer_trade_ep(peer_worker, peer_worker);
        pair_rank == 1 ? send_number(0, i) : expect(post(0, &number), &number, i);
        pair_rank == 0 ? send_number(0, i) : expect(post(0, &number), &number, i);
    }
    double connected = pair_now_ns();
    double grown = resident_bytes() - bytes;
    if (pair_rank == 0) {
        time_each(progress); /* A library may watch its latest peers more closely for a while. */
        printf("%.3f,%.3f,%.3f,%.3f ns %s\n", (created - start) / count,
               (connected - began) / count, grown / count, time_each(progress), pair_library());
    }
    pair_barrier();
}

/* The program executes itself again with the time, so that loading the libraries counts. */
static double start_time(char **argv, const char *transport)
{
    char now[32];

    if (argv[2] == NULL) {
        snprintf(now, sizeof(now), "%.0f", pair_now_ns());
        execl("/proc/self/exe", argv[0], argv[1], now, NULL);
        err(1, "exec");
    }
    greet(transport);
    return pair_now_ns() - strtod(argv[2], NULL);
}

int main(int argc, char **argv)
{
    char transport[16], operation[16], kind[16], depth[16] = "0";
    const char *unit = "ns";
    double result;

    if (argc < 2 ||
        sscanf(argv[1], "%15[^/]/%15[^/]/%15[^/]/%15s", transport, operation, kind, depth) < 3) {
        errx(2, "expected a case; contrib/bench/run --list shows them");
    }
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    alarm(120);
    if (strcmp(operation, "peers") == 0) {
        print_peers_costs(transport, strtoul(depth, NULL, 10));
        return 0;
    }
    if (strcmp(operation, "posted") == 0 || strcmp(operation, "unexpected") == 0) {
        mask = strcmp(kind, "wildcard") == 0 ? ANY_SOURCE : UINT64_MAX;
        result = match_time(strcmp(operation, "posted") == 0, strtoul(depth, NULL, 10));
    } else {
        if (strcmp(operation, "start") == 0) {
            result = start_time(argv, transport);
        } else if (strcmp(kind, "memory") == 0) {
            greet(transport);
            result = worker_bytes();
            unit = "B";
        } else {
            greet(transport);
            result = time_each(progress);
        }
        pair_barrier();
    }
    if (pair_rank == 0) {
        printf("%.3f %s %s\n", result, unit, pair_library());
    }
    return 0;
}
