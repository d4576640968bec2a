/* OpenSHMEM, on the symmetric heap and on static data. The argument "mapped" requires that
 * shmem_ptr reaches the neighbour's heap. */
#include "check.h"

#include <shmem.h>
#include <string.h>

typedef struct {
    long counter, word;
    int flag, bits;
    int data[LARGE];
} symmetric_t;

int rank, ranks, left, right;
static symmetric_t global;
static int out[LARGE], in[LARGE];

static void check_memory(symmetric_t *memory)
{
    memset(memory, 0, sizeof(*memory));
    shmem_barrier_all();

    shmem_int_put(memory->data, fill(out, LARGE, rank), LARGE, right);
    shmem_fence();
    shmem_int_p(&memory->flag, 1, right);
    shmem_int_wait_until(&memory->flag, SHMEM_CMP_EQ, 1);
    CHECK(holds(memory->data, LARGE, left));

    shmem_int_get(fill(in, LARGE, -1), memory->data, LARGE, right);
    CHECK(holds(in, LARGE, rank));
    CHECK(shmem_long_atomic_fetch_add(&memory->word, 5, right) == 0);
    CHECK(shmem_long_atomic_compare_swap(&memory->word, 5, 9, right) == 5);
    CHECK(shmem_long_atomic_swap(&memory->word, rank, right) == 9);
    CHECK(shmem_int_atomic_fetch_add(&memory->bits, 3, right) == 0);
    for (int peer = 0; peer < ranks; peer++) {
        shmem_long_atomic_add(&memory->counter, rank + 1, peer);
    }
    shmem_barrier_all();
    CHECK(memory->word == left && memory->bits == 3);
    CHECK(memory->counter == ranks * (ranks + 1) / 2);
}

int main(int argc, char **argv)
{
    shmem_init();
    rank = shmem_my_pe();
    ranks = shmem_n_pes();
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;

    symmetric_t *heap = shmem_malloc(sizeof(*heap));
    CHECK(heap != NULL);
    check_memory(heap);
    check_memory(&global);

    const symmetric_t *theirs = shmem_ptr(heap, right);
    CHECK(theirs != NULL || argc < 2 || strcmp(argv[1], "mapped") != 0);
    CHECK(theirs == NULL || holds(theirs->data, LARGE, rank));

    shmem_free(heap);
    shmem_finalize();
    if (rank == 0) {
        puts("checks passed");
    }
    return 0;
}
