/* Runs the suites that the arguments name. Ranks may far outnumber cores, so each suite keeps to
 * few round trips. */
#include "check.h"

#include <mpi.h>
#include <string.h>

int rank, ranks, left, right;

/* Leaves the ranks to enter MPI_Finalize at different times, with every pair connected. */
static void check_finalize(void)
{
    int out[ranks], in[ranks];

    MPI_Alltoall(fill(out, ranks, rank), 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
    CHECK(in[left] == value(left, rank));
    if (rank == 0) {
        MPI_Send(out, ranks, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Recv(in, ranks, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(holds(in, ranks, 0));
    }
}

static void run_suite(const char *name)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } suites[] = {{"p2p", check_point_to_point},
                  {"collectives", check_collectives},
                  {"windows", check_windows},
                  {"threads", check_threads},
                  {"finalize", check_finalize}};

    for (size_t i = 0; i < sizeof(suites) / sizeof(suites[0]); i++) {
        if (strcmp(name, suites[i].name) == 0) {
            suites[i].run();
            return;
        }
    }
    CHECK(!"the suite exists");
}

int main(int argc, char **argv)
{
    bool threaded = argc > 1 && strcmp(argv[1], "threads") == 0;
    int wanted = threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;

    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(provided >= wanted && ranks >= 2 && argc > 1);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    for (int i = 1; i < argc; i++) {
        run_suite(argv[i]);
    }
    MPI_Finalize();
    if (rank == 0) {
        puts("checks passed");
    }
    return 0;
}
