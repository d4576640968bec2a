#ifndef UCS_NUMA_H_
#define UCS_NUMA_H_

#include <ucs/sys/compiler_def.h>
#include <ucs/type/cpu_set.h>

#include <stddef.h>

BEGIN_C_DECLS

/* No node is better than another: the host has only one, or the CPUs span several. */
#define UCS_NUMA_NODE_UNDEFINED (-1)

int ucs_numa_node_of_current_cpu(void);
int ucs_numa_node_of_cpu_set(const ucs_cpu_set_t *cpus);

/* Asks that untouched pages of a mapping come from a node. A hint: UNDEFINED asks nothing. */
void ucs_numa_prefer(void *address, size_t length, int node);

END_C_DECLS

#endif
