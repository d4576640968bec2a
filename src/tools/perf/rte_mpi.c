/* Two ranks of an MPI job. MPI's default error handler and its launcher deal with failures. */
#include <tools/common/cli.h>
#include <tools/perf/rte.h>

#include <mpi.h>
#include <stdlib.h>

static int peer;

static void rank_send(const void *data, size_t length)
{
    MPI_Send(data, (int)length, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

static bool rank_has_message(void)
{
    int found;

    MPI_Iprobe(peer, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    return found;
}

static void rank_recv(void *data, size_t length)
{
    MPI_Recv(data, (int)length, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void rank_close(void)
{
    MPI_Finalize();
}

bool perf_rte_mpi(perf_rte_t *rte)
{
    int provided, rank, size;

    if (!getenv("PMIX_RANK") && !getenv("PMI_RANK") && !getenv("OMPI_COMM_WORLD_RANK")) {
        return false;
    }

    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size == 1) {
        MPI_Finalize();
        return false;
    }
    if (size > 2) {
        if (rank == 0) {
            cli_error("a test runs on 2 ranks, not %d; use mpirun -n 2", size);
        }
        MPI_Finalize();
        exit(EXIT_FAILURE);
    }

    peer = 1 - rank;
    *rte = (perf_rte_t){.role = rank == 0 ? PERF_SERVER : PERF_CLIENT,
                        .send = rank_send,
                        .has_message = rank_has_message,
                        .recv = rank_recv,
                        .close = rank_close};
    return true;
}
