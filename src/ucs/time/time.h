#ifndef UCS_TIME_H
#define UCS_TIME_H

#include <ucs/time/time_def.h>

#include <limits.h>
#include <time.h>

#define UCS_NSEC_PER_USEC 1000ul
#define UCS_NSEC_PER_MSEC 1000000ul
#define UCS_NSEC_PER_SEC  1000000000ul
#define UCS_TIME_INFINITY ULONG_MAX

static inline ucs_time_t ucs_get_time(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UCS_NSEC_PER_SEC + now.tv_nsec;
}

/* Saturates, since the argument is often a setting that may be "inf". */
static inline ucs_time_t ucs_time_from_nsec(double nsec)
{
    if (nsec >= (double)UCS_TIME_INFINITY) {
        return UCS_TIME_INFINITY;
    }
    nsec += 0.5;
    return nsec > 0 ? (ucs_time_t)nsec : 0;
}

static inline ucs_time_t ucs_time_from_sec(double sec)
{
    return ucs_time_from_nsec(sec * UCS_NSEC_PER_SEC);
}

static inline struct timespec ucs_time_to_timespec(ucs_time_t time)
{
    struct timespec result = {(time_t)(time / UCS_NSEC_PER_SEC), (long)(time % UCS_NSEC_PER_SEC)};

    return result;
}

/* The moment that lies delay ahead; an infinite delay gives an infinite deadline. */
static inline ucs_time_t ucs_time_deadline(ucs_time_t delay)
{
    ucs_time_t now = ucs_get_time();

    return delay < UCS_TIME_INFINITY - now ? now + delay : UCS_TIME_INFINITY;
}

#endif
