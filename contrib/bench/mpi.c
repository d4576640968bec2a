/* Point-to-point cases through MPI. The launcher chooses the library and the transport. */
#include "loop.h"

#include <mpi.h>

static void send_one(const loop_t *loop, char *buffer)
{
    MPI_Send(buffer, loop->size, MPI_BYTE, !pair_rank, 0, MPI_COMM_WORLD);
}

static void receive_one(const loop_t *loop, char *buffer)
{
    MPI_Recv(buffer, loop->size, MPI_BYTE, !pair_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void mpi_lat(const loop_t *loop)
{
    loop_ping_pong(loop, send_one, receive_one);
}

static void mpi_bw(const loop_t *loop)
{
    static MPI_Request requests[LOOP_MAX_WINDOW];

    for (uint64_t start = loop->first; start < loop->end; start += loop->window) {
        size_t count = loop_window_end(loop, start) - start;

        for (size_t i = 0; i < count; i++) {
            if (pair_rank == 0) {
                MPI_Isend(loop_fill(loop, loop->out + i * loop->stride, start + i), loop->size,
                          MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
            } else {
                MPI_Irecv(loop->in + i * loop->stride, loop->size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                          &requests[i]);
            }
        }
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it takes no notice of count */
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (size_t i = 0; pair_rank == 1 && i < count; i++) {
            loop_check(loop, loop->in + i * loop->stride, start + i);
        }
    }
}

static void broadcast(long words[2])
{
    MPI_Bcast(words, 2, MPI_LONG, 0, MPI_COMM_WORLD);
}

static void progress(void)
{
    int found;

    MPI_Iprobe(!pair_rank, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const loop_case_t cases[] = {{"mpi/lat", NULL, mpi_lat},
                                        {"mpi/bw", NULL, mpi_bw},
                                        {"mpich/lat", NULL, mpi_lat},
                                        {"mpich/bw", NULL, mpi_bw},
                                        {NULL, NULL, NULL}};
    static const loop_case_t *const tables[] = {cases, NULL};
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pair_progress = progress;
    pair_join(rank, broadcast);
    loop_main(argc, argv, tables);
    MPI_Finalize();
    return 0;
}
