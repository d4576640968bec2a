#include "check.h"

#include <mpi.h>

static int out[LARGE], in[LARGE];

static void check_sum(int count, int members, int sum_of_ranks)
{
    for (int i = 0; i < count; i++) {
        CHECK(in[i] == value(sum_of_ranks, members * i));
    }
    fill(in, count, -1);
}

static void check_count(int count)
{
    int all = ranks * (ranks - 1) / 2;
    MPI_Request request;

    MPI_Bcast(fill(in, count, rank), count, MPI_INT, ranks - 1, MPI_COMM_WORLD);
    CHECK(holds(in, count, ranks - 1));

    MPI_Allreduce(fill(out, count, rank), in, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check_sum(count, ranks, all);

    MPI_Ireduce(out, in, count, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_sum(rank == 0 ? count : 0, ranks, all);

    MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; peer++) {
        CHECK(holds(in + peer * count, count, peer));
    }

    MPI_Alltoall(fill(out, count * ranks, rank), count, MPI_INT, in, count, MPI_INT,
                 MPI_COMM_WORLD);
    for (int i = 0; i < count * ranks; i++) {
        CHECK(in[i] == value(i / count, rank * count + i % count));
    }
}

void check_collectives(void)
{
    check_count(3);
    check_count(LARGE / ranks);
    MPI_Barrier(MPI_COMM_WORLD);
}
