/*
 * A tree of counters. Each object holds its counters in its own struct and adds to them without any
 * test; a node only tells the reports where they are.
 */
#ifndef UCS_STATS_STATS_H
#define UCS_STATS_STATS_H

#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/compiler_def.h>

#include <stdint.h>

BEGIN_C_DECLS

/* Must last until the process exits. */
typedef struct ucs_stats_class {
    const char *name;
    unsigned num_counters;
    const char *const *counter_names;
} ucs_stats_class_t;

/* Shows cls->num_counters counters under parent, or at the top if that is NULL. They must stay in
 * place until the node is destroyed. Returns NULL when statistics are off, which is not an error.
 */
ucs_stats_node_t *ucs_stats_node_create(const ucs_stats_class_t *cls, ucs_stats_node_t *parent,
                                        const uint64_t *counters, const char *name_format, ...)
    __attribute__((format(printf, 4, 5)));

/* Accepts NULL. The final values stay in the reports, added to those of destroyed siblings of the
 * same class and name; so names that repeat, unlike addresses, keep memory bounded. */
void ucs_stats_node_destroy(ucs_stats_node_t *node);

/* Writes a report now, if statistics are on. */
void ucs_stats_dump(void);

END_C_DECLS

#endif
