/* Mixed traffic: with processes that come and go at random, and over a device that fails. */
#include "trials.h"

#include <malloc.h>
#include <time.h>

#define GUESTS 4

typedef struct {
    child_t child;
    talk_t talk;
    unsigned rounds;
} guest_t;

typedef struct {
    double heap, shared;
    size_t descriptors, segments;
} usage_t;

static const char *rdma; /* its transport, or NULL for shm and tcp */

/* One in three is killed at a random moment, and one exits at once unless its device needs it. */
static void be_guest(const guest_t *guest, const node_t *host, uint32_t id)
{
    node_t node = node_open(rdma ?: id % 5 < 3 ? "shm" : "tcp", ALL_FEATURES);
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    timer_t timer;
    talk_t talk;

    talk_open(&talk, &node, &host->address, id, TALK_LARGEST);
    tell(&guest->child, node.address.bytes, node.address.length);
    if (id % 3 == 0) {
        CHECK(timer_create(CLOCK_MONOTONIC, &death, &timer) == 0);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + random() % 30000000},
                      NULL);
    }
    CHECK(talk_for(&talk, guest->rounds));
    if (id % 3 == 1 || rdma != NULL) {
        talk_close(&talk);
        node_close(&node);
    }
    _exit(0);
}

static void admit(guest_t *guest, const node_t *host)
{
    static uint32_t id;

    id++;
    guest->rounds = 1 + random() % 20;
    guest->child = spawn();
    if (guest->child.pid == 0) {
        be_guest(guest, host, id);
    }
    blob_t address = hear(&guest->child);
    talk_open(&guest->talk, host, &address, id, TALK_LARGEST);
}

static void see_off(guest_t *guest)
{
    CHECK(guest->talk.round == guest->rounds || guest->talk.id % 3 == 0);
    join(&guest->child, guest->talk.id % 3 == 0);
    for (double since = now(); guest->talk.error == UCS_OK;) {
        keep_waiting(since);
    }
    talk_close(&guest->talk);
    guest->rounds = 0;
}

static usage_t entertain(const node_t *host, unsigned count)
{
    guest_t guests[GUESTS] = {0};

    for (unsigned admitted = 0, gone = 0; gone < count;) {
        guest_t *guest = &guests[random() % GUESTS];

        if (guest->rounds == 0 && admitted < count) {
            admit(guest, host);
            admitted++;
        } else if (guest->rounds > 0 &&
                   (!talk_once(&guest->talk) || guest->talk.round == guest->rounds)) {
            see_off(guest);
            gone++;
        }
    }
    /* The service thread may still have a dead guest's call to answer. */
    for (double since = now(); now() - since < 0.2;) {
        keep_waiting(since);
    }

    struct mallinfo2 heap = mallinfo2();
    return (usage_t){heap.uordblks + heap.hblkhd, shared_bytes(), count_entries("/proc/self/fd"),
                     count_lines("/proc/sysvipc/shm")};
}

/* what: local, or an RDMA transport. */
void try_soak(const char *what, unsigned count)
{
    setenv("UCX_LOG_LEVEL", "fatal", 0);
    rdma = is(what, "local") ? NULL : what;
    node_t host = node_open(rdma ?: "shm,tcp", ALL_FEATURES);
    unsigned first = count < 30 ? count : 30;
    usage_t early = entertain(&host, first), late = entertain(&host, count);

    printf("after %u and %u more processes: heap %.0f and %.0f KiB, shared %.0f and %.0f KiB, "
           "%zu and %zu descriptors\n",
           first, count, early.heap / KIB, late.heap / KIB, early.shared / KIB, late.shared / KIB,
           early.descriptors, late.descriptors);
    CHECK(late.descriptors <= early.descriptors && late.segments <= early.segments);
    /* TCP keeps one stage, of up to twice its largest record. */
    CHECK(late.heap < early.heap + 3 * MIB && late.shared < early.shared + 64 * KIB);
    node_close(&host);
}

/* what: well, or failing if at least one side must see an error. */
void try_pair(const char *what, unsigned rounds)
{
    child_t child = spawn();
    node_t node;
    talk_t talk;

    open_pair(&child, &node, &talk, 256 * KIB);
    meet(&child);
    bool is_well = talk_for(&talk, rounds);
    printf("%u rounds, then: %s\n", talk.round, is_well ? "the end" : "an error");
    tell(&child, &is_well, sizeof(is_well));
    is_well &= hear(&child).bytes[0];
    CHECK(is_well == is(what, "well"));
    close_pair(&child, &node, &talk);
}
