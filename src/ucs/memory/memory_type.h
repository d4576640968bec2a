#ifndef UCS_MEMORY_TYPE_H
#define UCS_MEMORY_TYPE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* Where a buffer lives. */
typedef enum ucs_memory_type {
    UCS_MEMORY_TYPE_HOST,
    UCS_MEMORY_TYPE_CUDA,
    UCS_MEMORY_TYPE_CUDA_MANAGED,
    UCS_MEMORY_TYPE_ROCM,
    UCS_MEMORY_TYPE_ROCM_MANAGED,
    UCS_MEMORY_TYPE_RDMA,
    UCS_MEMORY_TYPE_ZE_HOST,
    UCS_MEMORY_TYPE_ZE_DEVICE,
    UCS_MEMORY_TYPE_ZE_MANAGED,
    UCS_MEMORY_TYPE_GAUDI,
    UCS_MEMORY_TYPE_LAST,
    UCS_MEMORY_TYPE_UNKNOWN = UCS_MEMORY_TYPE_LAST /* asks the library to find out */
} ucs_memory_type_t;

/* The types that plain loads and stores reach, a bit for each. */
#define UCS_MEMORY_TYPES_CPU_ACCESSIBLE                                                            \
    (UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(UCS_MEMORY_TYPE_ZE_HOST) |                            \
     UCS_BIT(UCS_MEMORY_TYPE_ZE_MANAGED) | UCS_BIT(UCS_MEMORY_TYPE_ROCM_MANAGED))

typedef enum ucs_mem_flags {
    UCS_MEM_FLAG_REGISTRABLE = UCS_BIT(0)
} ucs_mem_flags_t;

/* Indexed by type, up to and including UCS_MEMORY_TYPE_UNKNOWN. */
extern const char *ucs_memory_type_names[];

END_C_DECLS

#endif
