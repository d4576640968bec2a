/* A forked process, and a line to it that both sides use. It dies with its parent. */
#ifndef FAULTS_CHILD_H
#define FAULTS_CHILD_H

#include "node.h"

#include <sys/types.h>

typedef struct {
    pid_t pid; /* 0 in the child itself */
    int line;
} child_t;

/* Returns in both processes. The child has no node, and must end with _exit(). */
child_t spawn(void);

void tell(const child_t *child, const void *bytes, size_t length);
/* These two progress while they wait. */
blob_t hear(const child_t *child);
/* Waits for the end, by success or, if `may_be_killed`, by SIGKILL. */
void join(const child_t *child, bool may_be_killed);
void murder(const child_t *child);

/* Each side calls it, and gets the other's address. */
blob_t trade_addresses(const child_t *child, const node_t *node);
/* Returns once both sides have called it. */
void meet(const child_t *child);

#endif
