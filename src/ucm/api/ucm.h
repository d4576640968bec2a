/* UCM: how a runtime that watches its process's address space tells the library about it. */
#ifndef UCM_H_
#define UCM_H_

#include <stddef.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef enum ucm_event_type {
    UCM_EVENT_NONE = 0,
    UCM_EVENT_MMAP = UCS_BIT(0),
    UCM_EVENT_MUNMAP = UCS_BIT(1),
    UCM_EVENT_MREMAP = UCS_BIT(2),
    UCM_EVENT_SHMAT = UCS_BIT(3),
    UCM_EVENT_SHMDT = UCS_BIT(4),
    UCM_EVENT_SBRK = UCS_BIT(5),
    UCM_EVENT_MADVISE = UCS_BIT(6),
    UCM_EVENT_BRK = UCS_BIT(7),
    UCM_EVENT_VM_MAPPED = UCS_BIT(16),   /* by any call */
    UCM_EVENT_VM_UNMAPPED = UCS_BIT(17), /* by any call */
    UCM_EVENT_MEM_TYPE_ALLOC = UCS_BIT(20),
    UCM_EVENT_MEM_TYPE_FREE = UCS_BIT(21),
    UCM_EVENT_FLAG_NO_INSTALL = UCS_BIT(24),
    UCM_EVENT_FLAG_EXISTING_ALLOC = UCS_BIT(25)
} ucm_event_type_t;

/* Promises that the caller will report these events itself. */
void ucm_set_external_event(int events);

/* Reports that a range is going away, so that no cached registration outlives it. */
void ucm_vm_munmap(void *addr, size_t length);

/* UCS_OK if the library would learn of these events. */
ucs_status_t ucm_test_events(int events);

/* As ucm_test_events, for those that the caller promised to report. */
ucs_status_t ucm_test_external_events(int events);

END_C_DECLS

#endif
