#ifndef UCS_THREAD_MODE_H
#define UCS_THREAD_MODE_H

/* Who may call into an object. */
typedef enum {
    UCS_THREAD_MODE_SINGLE,     /* its creator alone */
    UCS_THREAD_MODE_SERIALIZED, /* any thread, under the caller's own lock */
    UCS_THREAD_MODE_MULTI,      /* any thread, at any time */
    UCS_THREAD_MODE_LAST
} ucs_thread_mode_t;

#endif
