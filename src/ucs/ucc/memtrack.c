#include <ucs/ucc/ucc.h>

#include <ucs/stats/stats.h>

#include <pthread.h>

enum {
    ALLOCATIONS,
    ALLOCATED_BYTES,
    RELEASES,
    NUM_COUNTERS
};

static const char *const counter_names[] = {"allocations", "allocated_bytes", "releases"};
static const ucs_stats_class_t stats_class = {"memtrack", NUM_COUNTERS, counter_names};
static uint64_t counters[NUM_COUNTERS];

static void show_counters(void)
{
    ucs_stats_node_create(&stats_class, NULL, counters, "application");
}

void ucs_memtrack_allocated(void *ptr, size_t size, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    (void)name;
    if (!ptr) {
        return;
    }
    pthread_once(&once, show_counters);
    __atomic_fetch_add(&counters[ALLOCATIONS], 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&counters[ALLOCATED_BYTES], size, __ATOMIC_RELAXED);
}

void ucs_memtrack_releasing(void *ptr)
{
    if (ptr) {
        __atomic_fetch_add(&counters[RELEASES], 1, __ATOMIC_RELAXED);
    }
}
