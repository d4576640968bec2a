/* Many processes on one host, and few descriptors. */
#include "trials.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MAX_RANKS 256
#define SIZE      (8 * KIB)
#define REPEATS   4

static struct {
    atomic_uint arrivals;
    atomic_uint descriptors;
    atomic_bool has_shrunk;
    blob_t addresses[MAX_RANKS];
} * shared;

static void limit_descriptors(rlim_t count)
{
    struct rlimit limit;

    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = count;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

/* So many would take the cores from each other if they spun. */
static void doze(double since, unsigned polls)
{
    unsigned count = 0;

    CHECK(now() - since < 5 * PATIENCE);
    while (polls-- > 0) {
        count += progress();
    }
    if (count == 0) {
        usleep(50000);
    }
}

static void barrier(unsigned ranks)
{
    static unsigned passed;

    shared->arrivals++;
    passed += ranks;
    for (double since = now(); shared->arrivals < passed;) {
        doze(since, 4);
    }
}

static void finish(ucs_status_ptr_t request)
{
    for (double since = now(); status_of(request) == UCS_INPROGRESS;) {
        doze(since, 4);
    }
    CHECK_OK(complete(request));
}

static void all_to_all(const node_t *node, ucp_ep_h *eps, unsigned rank, unsigned ranks)
{
    static ucs_status_ptr_t sends[MAX_RANKS];
    static char sent[SIZE], received[SIZE];

    fill(sent, SIZE, rank);
    for (unsigned i = 0; i < ranks; i++) {
        sends[i] = ucp_tag_send_nbx(eps[i], sent, SIZE, rank, &plain);
    }
    for (unsigned i = 0; i < ranks; i++) {
        finish(ucp_tag_recv_nbx(node->worker, received, SIZE, i, EXACT, &plain));
        CHECK(is_filled(received, SIZE, i));
    }
    for (unsigned i = 0; i < ranks; i++) {
        finish(sends[i]);
    }
}

/* Each pair's rings must come down to two pages. */
static void watch_rings_shrink(unsigned rank, unsigned ranks)
{
    double peak = shared_bytes(), goal = ranks * (ranks + 16.0) * 2 * getpagesize();

    barrier(ranks);
    for (double since = now(); !shared->has_shrunk; doze(since, 2000)) {
        if (rank == 0 && shared_bytes() <= goal) {
            CHECK(peak > goal);
            printf("rings fell from %.0f to %.0f MiB in %.1f s; ", peak / MIB, shared_bytes() / MIB,
                   now() - since);
            shared->has_shrunk = true;
        }
    }
}

static void be_rank(const char *what, unsigned rank, unsigned ranks)
{
    node_t node = node_open(NULL, ALL_FEATURES);
    static ucs_status_t errors[MAX_RANKS];
    static ucp_ep_h eps[MAX_RANKS];

    shared->addresses[rank] = node.address;
    barrier(ranks);
    for (unsigned i = 0; i < ranks; i++) {
        CHECK_OK(node_try_connect(&node,
                                  to_address(&shared->addresses[i], UCP_ERR_HANDLING_MODE_PEER),
                                  &errors[i], &eps[i]));
        CHECK(i == rank || is(transport_of(eps[i]),
                              is(what, "confined") || is(what, "shrinking") ? "shm" : what));
    }
    for (unsigned i = 0; i < (is(what, "shrinking") ? REPEATS : 1); i++) {
        all_to_all(&node, eps, rank, ranks);
    }
    barrier(ranks);
    if (rank == 0) {
        shared->descriptors = count_entries("/proc/self/fd");
    }
    if (is(what, "shrinking")) {
        watch_rings_shrink(rank, ranks);
        all_to_all(&node, eps, rank, ranks);
    }
    barrier(ranks);
    fflush(stdout);
    _exit(0);
}

/* what: the transport to expect; or for shm, confined, or shrinking, in which the crowd then idles
 * and starts again. */
void try_crowd(const char *what, unsigned ranks)
{
    double since = now();
    int status;

    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED && ranks <= MAX_RANKS);
    limit_descriptors(1024);
    if (is(what, "confined")) {
        confine();
    }
    for (unsigned rank = 0; rank < ranks; rank++) {
        child_t child = spawn();

        close(child.line);
        if (child.pid == 0) {
            be_rank(what, rank, ranks);
        }
    }
    for (unsigned rank = 0; rank < ranks; rank++) {
        CHECK(wait(&status) > 0 && status == 0);
    }
    printf("%u processes all-to-all in %.1f s, with %u descriptors each\n", ranks, now() - since,
           shared->descriptors);
}

/* Whether a node opens, and gets a message to the child. */
static bool reaches(const blob_t *address)
{
    node_t node;
    ucs_status_t error;
    ucp_ep_h ep;
    bool is_well = node_try_open(&node, NULL, ALL_FEATURES | UCP_FEATURE_WAKEUP) == UCS_OK &&
                   node_try_connect(&node, to_address(address, UCP_ERR_HANDLING_MODE_PEER), &error,
                                    &ep) == UCS_OK &&
                   complete(ucp_tag_send_sync_nbx(ep, NULL, 0, 0, &plain)) == UCS_OK;

    node_close(&node);
    return is_well;
}

/* Gives a process one more descriptor at a time, until it has enough. */
void try_descriptors(const char *what UCS_V_UNUSED, unsigned most)
{
    child_t child = spawn();
    unsigned limit = 0;

    if (child.pid == 0) {
        node_t node = node_open(NULL, ALL_FEATURES);

        tell(&child, node.address.bytes, node.address.length);
        complete(ucp_tag_recv_nbx(node.worker, NULL, 0, 0, EXACT, &plain));
        hear(&child);
    }

    blob_t address = hear(&child);
    size_t before = count_entries("/proc/self/fd");
    do {
        CHECK(++limit < most);
        limit_descriptors(limit);
    } while (!reaches(&address));
    limit_descriptors(1024);
    CHECK(limit > before && count_entries("/proc/self/fd") <= before + LASTING_DESCRIPTORS);
    murder(&child);
    printf("an error with each limit below %u\n", limit);
}
