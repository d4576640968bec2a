/* A clock for pacing, at a third of the cost of ucs_get_time(). Its rate is only roughly known. */
#ifndef UCS_TIME_TICKS_H
#define UCS_TIME_TICKS_H

#include <ucs/time/time.h>

#include <stdint.h>

static inline uint64_t ucs_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;

    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return ucs_get_time();
#endif
}

static inline uint64_t ucs_ticks_per_usec(void)
{
#if defined(__x86_64__)
    return 2500;
#elif defined(__aarch64__)
    uint64_t hertz;

    __asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
    return hertz / 1000000 + 1;
#else
    return UCS_NSEC_PER_USEC;
#endif
}

#endif
