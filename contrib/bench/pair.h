/* Two processes, each pinned to a core, and what they share apart from the library under test. */
#ifndef BENCH_PAIR_H
#define BENCH_PAIR_H

#include <stddef.h>
#include <stdint.h>

#define PAIR_NOTE_SIZE  4096
#define PAIR_ARENA_SIZE (1 << 20)

extern int pair_rank;
/* Called while waiting for the other process, if set. */
extern void (*pair_progress)(void);

/* Makes the pair by forking. */
void pair_fork(void);
/* Makes the pair from two ranks of a runtime, given its broadcast from rank 0. */
void pair_join(int rank, void (*broadcast)(long words[2]));

void pair_barrier(void);
/* Trades a note of at most PAIR_NOTE_SIZE bytes. The result lasts until the next trade. */
const void *pair_trade(const void *note, size_t size);
/* Rank 1 sleeps in this call until rank 0 makes it. */
void pair_wake(void);
/* Shared memory for messages to that rank. */
void *pair_arena(int rank);

double pair_now_ns(void);
/* The file that provides UCP to this process. */
const char *pair_library(void);

#endif
