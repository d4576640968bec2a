#ifndef UCM_EVENT_H
#define UCM_EVENT_H

#include <ucm/api/ucm.h>

BEGIN_C_DECLS

typedef union ucm_event {
    struct {
        void *address;
        size_t size;
    } vm_unmapped;
} ucm_event_t;

/* Runs on any thread, perhaps inside free(). It must not set or unset a handler. */
typedef void (*ucm_event_callback_t)(ucm_event_type_t event_type, ucm_event_t *event, void *arg);

/*
 * Subscribes to UCM_EVENT_VM_UNMAPPED; lower priorities hear first. Gives UCS_ERR_UNSUPPORTED if
 * nobody has promised to report that event, unless UCM_EVENT_FLAG_NO_INSTALL is set.
 */
ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void *arg);

/* Waits for calls in progress. */
void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void *arg);

void ucm_unset_external_event(int events);

END_C_DECLS

#endif
