#ifndef UCS_STATS_FWD_H
#define UCS_STATS_FWD_H

#include <stdint.h>

typedef uint64_t ucs_stats_counter_t;

/* A node of the tree of counters, and the names that the nodes of one kind share. */
typedef struct ucs_stats_node ucs_stats_node_t;
typedef struct ucs_stats_class ucs_stats_class_t;

#endif
