/* libnuma reads sysfs as it loads, which adds 0.4 ms to a start, so only NUMA hosts load it. */

#include <ucs/debug/log.h>
#include <ucs/memory/numa.h>
#include <ucs/sys/sys.h>

#include <dlfcn.h>
#include <numaif.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#define MAX_NODES 1024
#define WORD_BITS (8 * sizeof(unsigned long))

static int (*node_of_cpu)(int cpu);
static __typeof__(mbind) *bind_memory;

static void load_libnuma(void)
{
    char nodes[64]; /* Such as "0", "0-3" or "0,2" */

    ucs_sys_read_file("/sys/devices/system/node/online", nodes, sizeof(nodes));
    if (strpbrk(nodes, "-,") == NULL) {
        return;
    }

    void *library = dlopen("libnuma.so.1", RTLD_NOW);
    if (library == NULL) {
        ucs_diag("memory is not placed by NUMA node: %s; install libnuma", dlerror());
        return;
    }
    node_of_cpu = dlsym(library, "numa_node_of_cpu");
    bind_memory = dlsym(library, "mbind");
}

static int has_nodes(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_libnuma);
    return node_of_cpu != NULL && bind_memory != NULL;
}

int ucs_numa_node_of_current_cpu(void)
{
    ucs_cpu_set_t cpus;

    UCS_CPU_ZERO(&cpus);
    UCS_CPU_SET(sched_getcpu(), &cpus);
    return ucs_numa_node_of_cpu_set(&cpus);
}

int ucs_numa_node_of_cpu_set(const ucs_cpu_set_t *cpus)
{
    int common = UCS_NUMA_NODE_UNDEFINED;

    if (!has_nodes()) {
        return common;
    }
    for (int cpu = 0; cpu < UCS_CPU_SETSIZE; cpu++) {
        int node = ucs_cpu_is_set(cpu, cpus) ? node_of_cpu(cpu) : -1;

        if (node >= 0 && common >= 0 && node != common) {
            return UCS_NUMA_NODE_UNDEFINED;
        }
        common = node >= 0 ? node : common;
    }
    return common;
}

void ucs_numa_prefer(void *address, size_t length, int node)
{
    unsigned long mask[MAX_NODES / WORD_BITS] = {0};

    if (node < 0 || node >= MAX_NODES || !has_nodes()) {
        return;
    }
    mask[node / WORD_BITS] = UCS_BIT(node % WORD_BITS);
    /* Not numa_tonode_memory(), which prints where a container forbids mbind. */
    if (bind_memory(address, length, MPOL_PREFERRED, mask, MAX_NODES + 1, 0) != 0) {
        ucs_debug("cannot prefer NUMA node %d for %zu bytes at %p: %m", node, length, address);
    }
}
