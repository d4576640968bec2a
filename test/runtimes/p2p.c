#include "check.h"

#include <mpi.h>

#define BURST 300

static int out[LARGE], in[LARGE];

static int count_of(const MPI_Status *status)
{
    int count;

    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

/* Everybody to everybody, so that each pair is connected and each host is left. */
static void check_sizes(void)
{
    static const int counts[] = {0, 1, 13, 500, 2049, 9000, LARGE};
    MPI_Request sends[ranks];
    MPI_Status status;

    for (int tag = 0; tag < (int)(sizeof(counts) / sizeof(counts[0])); tag++) {
        fill(out, counts[tag], rank + tag);
        for (int peer = 0; peer < ranks; peer++) {
            (tag % 3 == 2 ? MPI_Issend : MPI_Isend)(out, counts[tag], MPI_INT, peer, tag,
                                                    MPI_COMM_WORLD, &sends[peer]);
        }
        for (int i = 0; i < ranks; i++) {
            MPI_Recv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
            CHECK(count_of(&status) == counts[tag]);
            CHECK(holds(in, counts[tag], status.MPI_SOURCE + tag));
        }
        for (int peer = 0; peer < ranks; peer++) {
            MPI_Wait(&sends[peer], &status);
        }
    }
}

/* Past the rendezvous threshold of every transport. */
static void check_rendezvous(void)
{
    enum {
        COUNT = 600000
    };
    static int huge_out[COUNT], huge_in[COUNT];

    MPI_Sendrecv(fill(huge_out, COUNT, rank), COUNT, MPI_INT, right, 0, fill(huge_in, COUNT, -1),
                 COUNT, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(huge_in, COUNT, left));
}

/* Receives that wait for their messages, as a device that matches tags needs them to. */
static void check_posted_first(void)
{
    MPI_Request receive;

    for (int round = 0; round < 8; round++) {
        int count = round % 2 ? LARGE : 500;

        MPI_Irecv(fill(in, count, -1), count, MPI_INT, left, 0, MPI_COMM_WORLD, &receive);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Send(fill(out, count, rank + round), count, MPI_INT, right, 0, MPI_COMM_WORLD);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        CHECK(holds(in, count, left + round));
    }
}

/* Small messages must not overtake the large ones among them. */
static void check_order(void)
{
    static MPI_Request sends[BURST];
    static MPI_Status statuses[BURST];

    fill(out, LARGE, rank);
    for (int i = 0; i < BURST; i++) {
        MPI_Isend(out, i % 100 == 50 ? LARGE : i, MPI_INT, right, i, MPI_COMM_WORLD, &sends[i]);
    }
    for (int i = 0; i < BURST; i++) {
        MPI_Recv(fill(in, BURST, -1), LARGE, MPI_INT, left, MPI_ANY_TAG, MPI_COMM_WORLD, statuses);
        CHECK(statuses->MPI_TAG == i && holds(in, count_of(statuses), left));
    }
    MPI_Waitall(BURST, sends, statuses);
}

/* Every second int is sent, and lands in every third. */
static void check_derived_types(int count)
{
    MPI_Datatype second, third;

    MPI_Type_vector(count, 1, 2, MPI_INT, &second);
    MPI_Type_vector(count, 1, 3, MPI_INT, &third);
    MPI_Type_commit(&second);
    MPI_Type_commit(&third);
    MPI_Sendrecv(fill(out, LARGE, rank), 1, second, right, 0, fill(in, LARGE, -1), 1, third, left,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 3 * count; i++) {
        CHECK(in[i] == (i % 3 == 0 ? value(left, i / 3 * 2) : value(-1, i)));
    }
    MPI_Type_free(&second);
    MPI_Type_free(&third);
}

static void check_probes(int count)
{
    MPI_Message message;
    MPI_Request send;
    MPI_Status status;
    int found;

    MPI_Isend(fill(out, count, rank), count, MPI_INT, right, 900, MPI_COMM_WORLD, &send);
    MPI_Probe(MPI_ANY_SOURCE, 900, MPI_COMM_WORLD, &status);
    CHECK(status.MPI_SOURCE == left && count_of(&status) == count);
    MPI_Iprobe(left, 901, MPI_COMM_WORLD, &found, &status);
    CHECK(!found);
    MPI_Mprobe(left, 900, MPI_COMM_WORLD, &message, &status);
    MPI_Mrecv(fill(in, count, -1), count, MPI_INT, &message, &status);
    CHECK(count_of(&status) == count && holds(in, count, left));
    MPI_Wait(&send, &status);
}

static void check_cancel(void)
{
    MPI_Request receive;
    MPI_Status status;
    int cancelled;

    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 902, MPI_COMM_WORLD, &receive);
    MPI_Cancel(&receive);
    MPI_Wait(&receive, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

/* Wildcard receives of messages that are already there keep their order, and a cancelled one
 * either has its message or leaves it. */
static void check_late_wildcards(void)
{
    MPI_Request sends[4], receives[3];
    MPI_Status statuses[4];
    int cancelled;

    fill(out, 4, rank);
    for (int i = 0; i < 4; i++) {
        MPI_Isend(out + i, 1, MPI_INT, right, i < 3 ? 903 : 904, MPI_COMM_WORLD, &sends[i]);
    }
    MPI_Recv(in + 3, 1, MPI_INT, left, 904, MPI_COMM_WORLD, statuses);
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 903, MPI_COMM_WORLD, &receives[0]);
    MPI_Cancel(&receives[0]);
    MPI_Wait(&receives[0], statuses);
    MPI_Test_cancelled(statuses, &cancelled);
    for (int i = !cancelled; i < 3; i++) {
        MPI_Irecv(in + i, 1, MPI_INT, i < 2 ? MPI_ANY_SOURCE : left, 903, MPI_COMM_WORLD,
                  &receives[i]);
    }
    MPI_Waitall(3, receives, statuses);
    CHECK(holds(in, 4, left));
    MPI_Waitall(4, sends, statuses);
}

void check_point_to_point(void)
{
    check_sizes();
    MPI_Barrier(MPI_COMM_WORLD); /* Its wildcards would take the messages below. */
    check_order();
    check_derived_types(5);
    check_derived_types(LARGE / 3);
    check_probes(3);
    check_probes(LARGE);
    check_rendezvous();
    check_posted_first();
    check_cancel();
    check_late_wildcards();
}
