#ifndef UCS_TIME_DEF_H
#define UCS_TIME_DEF_H

/** A moment or a duration, in nanoseconds. */
typedef unsigned long ucs_time_t;

#endif
