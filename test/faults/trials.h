/* Each trial prints what it measured, and aborts if a promise is broken. None judges speed. */
#ifndef FAULTS_TRIALS_H
#define FAULTS_TRIALS_H

#include "child.h"
#include "talk.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* `what` is a word that the trial defines. The transports come from UCX_TLS. */
typedef void trial_t(const char *what, unsigned count);

trial_t try_death, try_kills, try_forced, try_leftovers;    /* death.c */
trial_t try_stop, try_unreadable, try_abandoned, try_dying; /* stop.c */
trial_t try_soak, try_pair;                                 /* soak.c */
trial_t try_crowd, try_descriptors;                         /* crowd.c */
trial_t try_apart, try_stranger, try_fork, try_load;        /* process.c */
trial_t try_network;                                        /* network.c */
trial_t try_latency;                                        /* latency.c */
trial_t try_flood;                                          /* flood.c */

static inline bool is(const char *what, const char *word)
{
    return strcmp(what, word) == 0;
}

/* Both sides of a fork open a node, and a talk with the other. */
void open_pair(const child_t *child, node_t *node, talk_t *talk, size_t largest);
/* The child does not return. */
void close_pair(const child_t *child, node_t *node, talk_t *talk);

/* Makes cross-memory attach and NUMA calls fail, as a container's filter may. */
void confine(void);

/* Resident bytes of all System V segments. */
double shared_bytes(void);

#endif
