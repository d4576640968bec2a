/* The runtime: a slow, reliable channel over which the two sides set a test up. */
#ifndef PERF_RTE_H
#define PERF_RTE_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    PERF_CLIENT, /* chooses the tests, starts each transfer and prints the figures */
    PERF_SERVER,
    PERF_LOOPBACK /* both */
} perf_role_t;

/* Each send meets one recv of the same length. A failure, or the peer's death, ends the process. */
typedef struct {
    perf_role_t role;
    bool describes_tests;
    void (*send)(const void *data, size_t length);
    bool (*has_message)(void);
    void (*recv)(void *data, size_t length);
    void (*close)(void);
} perf_rte_t;

perf_rte_t perf_rte_loopback(void);

/* Connects to host or, if it is NULL, waits for a client. */
perf_rte_t perf_rte_socket(const char *host, unsigned port, bool ipv6);

/* Forks, and returns in both processes. The child is the server. */
perf_rte_t perf_rte_fork(void);

/* False unless an MPI launcher started this process. Only in a build with MPI. */
bool perf_rte_mpi(perf_rte_t *rte);

/*
 * Sends mine and receives theirs, calling idle, if given, while it waits. The server speaks last,
 * so it is ready by the time that the client returns and starts its clock.
 */
void perf_rte_exchange(const perf_rte_t *rte, const void *mine, size_t my_length, void *theirs,
                       size_t their_length, void (*idle)(void *), void *arg);

#endif
