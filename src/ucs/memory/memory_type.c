#include <ucs/memory/memory_type.h>

/* The closing NULL lets a setting take its values from this list. */
const char *ucs_memory_type_names[UCS_MEMORY_TYPE_LAST + 2] = {
    "host",    "cuda",      "cuda-managed", "rocm",  "rocm-managed", "rdma",
    "ze-host", "ze-device", "ze-managed",   "gaudi", "unknown",      NULL};
