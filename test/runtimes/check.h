/* What the checking programs share. MPI's own errors are fatal by default. */
#ifndef RUNTIMES_CHECK_H
#define RUNTIMES_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define LARGE            100000 /* ints; many fragments */

extern int rank, ranks, left, right;

void check_point_to_point(void);
void check_collectives(void);
void check_windows(void);
void check_threads(void);

static inline void check(bool holds, const char *text, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: rank %d: not true: %s\n", file, line, rank, text);
        abort();
    }
}

static inline int value(int seed, int index)
{
    return seed * 1000003 + index;
}

static inline int *fill(int *data, int count, int seed)
{
    for (int i = 0; i < count; i++) {
        data[i] = value(seed, i);
    }
    return data;
}

static inline bool holds(const int *data, int count, int seed)
{
    for (int i = 0; i < count; i++) {
        if (data[i] != value(seed, i)) {
            return false;
        }
    }
    return true;
}

#endif
