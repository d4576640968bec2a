/*
 * Memory that the CPU must not touch. A vendor's module implements uct_gpu_ops_t, and is loaded
 * once the program has loaded that vendor's driver, before which no such memory can exist.
 */
#ifndef UCT_BASE_GPU_H
#define UCT_BASE_GPU_H

#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>

#include <stdatomic.h>

#define UCT_GPU_BOUNCE_SIZE (512 * 1024ul)

/* The allocation that holds an address. All is 0 for host memory. */
typedef struct uct_gpu_allocation {
    ucs_memory_type_t type;
    uint64_t id; /* no other has it, even at the same address */
    void *base;
    size_t length;
} uct_gpu_allocation_t;

/* Pinned host memory, with a queue of copies that waits for none of the program's work. */
typedef struct uct_gpu_bounce {
    const struct uct_gpu_ops *ops;
    char *data;
} uct_gpu_bounce_t;

/* Any thread may call these. One that fails has said why. */
typedef struct uct_gpu_ops {
    /* Memory must have been through this, or alloc(), before it is copied. */
    uct_gpu_allocation_t (*query)(const void *address);
    ucs_status_t (*alloc)(ucs_memory_type_t type, size_t length, void **address_p);
    void (*free)(void *address);

    /* One for the GPU that has this address, or NULL. It goes back with no copy outstanding. */
    uct_gpu_bounce_t *(*bounce_get)(const void *address);
    void (*bounce_put)(uct_gpu_bounce_t *bounce);

    /* Starts a copy between the bounce's data and memory of any type. */
    ucs_status_t (*copy)(uct_gpu_bounce_t *bounce, void *dest, const void *source, size_t length);
    ucs_status_t (*wait)(uct_gpu_bounce_t *bounce);
    void (*wait_all)(void);
} uct_gpu_ops_t;

/* Points to a word that is NULL while the driver is known not to be loaded. */
extern const void *const *_Atomic uct_gpu_sign;

static UCS_F_ALWAYS_INLINE int uct_gpu_may_be_in_use(void)
{
    /* The second load depends on the first, so it needs no barrier. */
    return *atomic_load_explicit(&uct_gpu_sign, memory_order_relaxed) != NULL;
}

/* A bit for each type that this machine has a driver for. Nothing is detected before this call. */
uint64_t uct_gpu_types(void);

/* NULL until the driver is loaded. */
const uct_gpu_ops_t *uct_gpu_ops(void);

uct_gpu_allocation_t uct_gpu_query(const void *address);

/* Loads the driver if need be, since the program has asked for its memory. */
ucs_status_t uct_gpu_alloc(ucs_memory_type_t type, size_t length, void **address_p);

/* Says why a type cannot be had, and returns UCS_ERR_UNSUPPORTED. */
ucs_status_t uct_gpu_refuse(ucs_memory_type_t type);

#endif
