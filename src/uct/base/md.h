#ifndef UCT_BASE_MD_H
#define UCT_BASE_MD_H

#include <uct/base/transport.h>

/* What uct_mem_h points to. */
typedef struct uct_memory_handle {
    uct_region_t region;
    uint64_t length;
} uct_memory_handle_t;

/* Tells the kernel that a range will soon be used. */
ucs_status_t uct_memory_prefetch(void *address, size_t length);

/* 0 if the component needs no keys. */
size_t uct_rkey_packed_size(uct_component_h component);

#endif
