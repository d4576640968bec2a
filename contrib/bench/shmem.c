/* Put, get and atomics on OpenSHMEM's symmetric heap. */
#include "loop.h"

#include <err.h>
#include <shmem.h>

/* OpenSHMEM has no call that only makes progress, so take the one of Open MPI beneath it. */
void opal_progress(void);

static char *heap;

static void put_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            shmem_putmem(heap, loop_fill(loop, loop->out, n), loop->size, !pair_rank);
            continue;
        }
        while (!loop_holds(loop, heap, n)) {
            opal_progress();
        }
    }
    shmem_quiet();
}

static void put_bw(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        size_t offset = loop_offset(loop, n);

        shmem_putmem_nbi(heap + offset, loop_fill(loop, loop->out + offset, n), loop->size, 1);
        if (loop_ends_window(loop, n)) {
            shmem_quiet();
        }
    }
    loop_check_written(loop, heap);
}

static void get_lat(const loop_t *loop)
{
    loop_offer(loop, heap);
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        shmem_getmem(loop->in, heap, loop->size, 1);
        loop_check_read(loop, 0);
    }
}

static void reset_counter(const loop_t *loop, const char *transport)
{
    (void)transport;
    *(long *)heap = (long)loop->first - 1;
}

static void fadd_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        if (shmem_long_atomic_fetch_add((long *)heap, 1, 1) != (long)n - 1) {
            loop_fail(n);
        }
    }
}

static void broadcast(long words[2])
{
    memcpy(heap, words, 2 * sizeof(long));
    shmem_barrier_all();
    shmem_getmem(words, heap, 2 * sizeof(long), 0);
    shmem_barrier_all();
}

int main(int argc, char **argv)
{
    static const loop_case_t cases[] = {{"shmem-put/lat", NULL, put_lat},
                                        {"shmem-put/bw", NULL, put_bw},
                                        {"shmem-get/lat", NULL, get_lat},
                                        {"shmem-fadd/lat", reset_counter, fadd_lat},
                                        {NULL, NULL, NULL}};
    static const loop_case_t *const tables[] = {cases, NULL};

    shmem_init();
    heap = shmem_align(4096, LOOP_BUFFER_SIZE);
    if (heap == NULL) {
        errx(1, "the symmetric heap is too small");
    }
    pair_progress = opal_progress;
    pair_join(shmem_my_pe(), broadcast);
    loop_main(argc, argv, tables);
    shmem_finalize();
    return 0;
}
