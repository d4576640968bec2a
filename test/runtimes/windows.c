#include "check.h"

#include <mpi.h>
#include <stddef.h>

typedef struct {
    long counter, lock, sum;
    int data[LARGE];
} exposed_t;

static exposed_t own;
static int out[LARGE], in[LARGE];

/* base is where the right neighbour's exposed_t lies in the window. */
static void check_passive_target(MPI_Win window, exposed_t *mine, MPI_Aint base)
{
    const long one = 1, zero = 0;
    long first, second, previous;

    mine->counter = 10;
    mine->lock = mine->sum = 0;
    MPI_Win_lock_all(0, window);
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Put(fill(out, LARGE, rank), LARGE, MPI_INT, right, base + offsetof(exposed_t, data), LARGE,
            MPI_INT, window);
    MPI_Fetch_and_op(&one, &first, MPI_LONG, right, base, MPI_SUM, window);
    MPI_Compare_and_swap(&one, &zero, &previous, MPI_LONG, right, base + offsetof(exposed_t, lock),
                         window);
    MPI_Accumulate(&one, 1, MPI_LONG, right, base + offsetof(exposed_t, sum), 1, MPI_LONG, MPI_SUM,
                   window);
    MPI_Win_flush(right, window);
    MPI_Get(fill(in, LARGE, -1), LARGE, MPI_INT, right, base + offsetof(exposed_t, data), LARGE,
            MPI_INT, window);
    MPI_Fetch_and_op(&one, &second, MPI_LONG, right, base, MPI_SUM, window);
    MPI_Win_flush(right, window);
    CHECK(first == 10 && second == 11 && previous == 0 && holds(in, LARGE, rank));

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window);
    CHECK(mine->counter == 12 && mine->lock == 1 && mine->sum == 1);
    CHECK(holds(mine->data, LARGE, left));
    MPI_Win_unlock_all(window);
}

static void check_created(void)
{
    MPI_Win window;

    MPI_Win_create(&own, sizeof(own), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    check_passive_target(window, &own, 0);
    MPI_Win_fence(0, window);
    MPI_Put(fill(out, 5, rank + 7), 5, MPI_INT, left, offsetof(exposed_t, data), 5, MPI_INT,
            window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(holds(own.data, 5, right + 7));
    MPI_Win_free(&window);
}

static void check_allocated(void)
{
    exposed_t *mine;
    MPI_Win window;

    MPI_Win_allocate(sizeof(*mine), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &window);
    check_passive_target(window, mine, 0);
    MPI_Win_free(&window);
}

static void check_dynamic(void)
{
    MPI_Aint mine, theirs;
    MPI_Win window;

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    fill(own.data, LARGE, -1);
    MPI_Win_attach(window, &own, sizeof(own));
    MPI_Get_address(&own, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    check_passive_target(window, &own, theirs);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(window, &own);
    MPI_Win_free(&window);
}

void check_windows(void)
{
    check_created();
    check_allocated();
    check_dynamic();
}
