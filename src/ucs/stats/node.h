#ifndef UCS_STATS_NODE_H
#define UCS_STATS_NODE_H

#include <ucs/datastruct/list.h>
#include <ucs/stats/stats.h>

#include <stdio.h>

#define UCS_STATS_NAME_MAX 64

typedef enum {
    UCS_STATS_TEXT,
    UCS_STATS_JSON,
    UCS_STATS_SUMMARY
} ucs_stats_format_t;

struct ucs_stats_node {
    const ucs_stats_class_t *cls;
    const uint64_t *counters; /* the owner's, or `final` once it has gone */
    ucs_stats_node_t *parent;
    ucs_list_link_t children;
    ucs_list_link_t link;
    char name[UCS_STATS_NAME_MAX];
    uint64_t final[];
};

/* Writes the root's descendants. */
void ucs_stats_format(FILE *stream, const ucs_stats_node_t *root, ucs_stats_format_t format);

#endif
