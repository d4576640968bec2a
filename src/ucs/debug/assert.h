#ifndef UCS_DEBUG_ASSERT_H
#define UCS_DEBUG_ASSERT_H

#include "config.h"

#include <ucs/debug/log.h>

#ifdef ENABLE_ASSERT
#define ucs_assert(condition)                                                                      \
    ((condition) ? (void)0 : ucs_fatal("assertion failed: %s", #condition))
#else
/* Not evaluated, but still compiled, so that its variables count as used. */
#define ucs_assert(condition) ((void)sizeof(!(condition)))
#endif

#endif
