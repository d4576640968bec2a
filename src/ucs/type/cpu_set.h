#ifndef UCS_CPU_SET_H
#define UCS_CPU_SET_H

#include <stddef.h>
#include <string.h>

typedef unsigned long ucs_cpu_mask_t;

#define UCS_CPU_SETSIZE  1024
#define UCS_NCPUBITS     (sizeof(ucs_cpu_mask_t) * 8)
#define UCS_CPUELT(cpu)  ((cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(cpu) (1UL << ((cpu) % UCS_NCPUBITS))

/* Laid out as cpu_set_t, without the need for _GNU_SOURCE. CPUs out of range are never members. */
typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPU_SETSIZE / UCS_NCPUBITS];
} ucs_cpu_set_t;

static inline void ucs_cpu_set_assign(ucs_cpu_set_t *set, size_t cpu, int is_member)
{
    if (cpu < UCS_CPU_SETSIZE) {
        ucs_cpu_mask_t *word = &set->ucs_bits[UCS_CPUELT(cpu)];

        *word = is_member ? *word | UCS_CPUMASK(cpu) : *word & ~UCS_CPUMASK(cpu);
    }
}

#define UCS_CPU_ZERO(set)     ((void)memset(set, 0, sizeof(ucs_cpu_set_t)))
#define UCS_CPU_SET(cpu, set) ucs_cpu_set_assign(set, cpu, 1)
#define UCS_CPU_CLR(cpu, set) ucs_cpu_set_assign(set, cpu, 0)

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set)
{
    return (size_t)cpu < UCS_CPU_SETSIZE && (set->ucs_bits[UCS_CPUELT(cpu)] & UCS_CPUMASK(cpu));
}

/* The lowest member, or 0 if there is none. */
static inline int ucs_cpu_set_find_lcs(const ucs_cpu_set_t *set)
{
    int cpu = 0;

    while (cpu < UCS_CPU_SETSIZE && !ucs_cpu_is_set(cpu, set)) {
        cpu++;
    }
    return cpu % UCS_CPU_SETSIZE;
}

static inline int ucs_cpu_set_is_empty(const ucs_cpu_set_t *set)
{
    return !ucs_cpu_is_set(ucs_cpu_set_find_lcs(set), set);
}

#endif
