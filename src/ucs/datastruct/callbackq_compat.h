#ifndef UCS_CALLBACKQ_COMPAT_H
#define UCS_CALLBACKQ_COMPAT_H

#include <ucs/sys/compiler_def.h>

/** For uct_worker_progress_register_safe(). */
enum ucs_callbackq_flags {
    UCS_CALLBACKQ_FLAG_FAST = UCS_BIT(0),   /* a hint: it often has work */
    UCS_CALLBACKQ_FLAG_ONESHOT = UCS_BIT(1) /* remove it after one call */
};

#endif
