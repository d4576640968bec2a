#include "check.h"

#include <mpi.h>
#include <pthread.h>

#define THREADS 3

typedef struct {
    pthread_t thread;
    int index;
    int out[LARGE], in[LARGE];
} lane_t;

static void *exchange(void *argument)
{
    lane_t *lane = argument;

    for (int count = 1; count <= LARGE; count *= 300) {
        MPI_Sendrecv(fill(lane->out, count, rank * THREADS + lane->index), count, MPI_INT, right,
                     lane->index, fill(lane->in, count, -1), count, MPI_INT, left, lane->index,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(holds(lane->in, count, left * THREADS + lane->index));
    }
    return NULL;
}

void check_threads(void)
{
    static lane_t lanes[THREADS];

    for (int i = 0; i < THREADS; i++) {
        lanes[i].index = i;
        CHECK(pthread_create(&lanes[i].thread, NULL, exchange, &lanes[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_join(lanes[i].thread, NULL) == 0);
    }
}
