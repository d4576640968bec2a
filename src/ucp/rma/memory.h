/* Mapped memory, and the keys by which peers reach it. */
#ifndef UCP_RMA_MEMORY_H
#define UCP_RMA_MEMORY_H

#include <ucp/core/worker.h>

typedef struct {
    uint64_t address;
    uint64_t length;
    uint64_t key;
    unsigned rights; /* UCP_MEM_MAP_PROT_REMOTE_* */
} ucp_window_t;

typedef struct ucp_mem {
    ucp_window_t window;
    ucs_memory_type_t type;
    uct_allocated_memory_t allocation; /* address NULL for the user's memory */
    ucs_list_link_t link;
    unsigned num_registrations;
    uct_registration_t *registrations[UCP_MAX_LANES];
} ucp_mem_t;

typedef struct {
    uint32_t domain;
    uint32_t key;
} UCS_S_PACKED ucp_device_key_t;

typedef struct ucp_rkey {
    ucp_window_t window;
    uct_mapping_t mapping; /* address NULL if it is not mapped here */
    uct_region_t region;
    int is_on_gpu;          /* so only its owner and devices reach it */
    ucp_device_key_t usual; /* for the link of the endpoint that unpacked it; or domain 0 */
    unsigned num_device_keys;
    ucp_device_key_t device_keys[];
} ucp_rkey_t;

/* NULL if it has none that works on this link. */
static inline const ucp_device_key_t *ucp_rkey_device_key(const ucp_rkey_t *rkey,
                                                          const uct_link_t *link)
{
    for (unsigned i = 0; i < rkey->num_device_keys; i++) {
        if (rkey->device_keys[i].domain == link->remote_domain) {
            return &rkey->device_keys[i];
        }
    }
    return NULL;
}

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_window_check(const ucp_window_t *window,
                                                         uint64_t address, size_t length,
                                                         unsigned rights)
{
    uint64_t end;

    if (ucs_unlikely(__builtin_add_overflow(address - window->address, length, &end) ||
                     end > window->length)) {
        return UCS_ERR_OUT_OF_RANGE;
    }
    return ucs_likely((window->rights & rights) == rights) ? UCS_OK : UCS_ERR_REJECTED;
}

/* Between these two, memory whose key is found stays mapped. They do not nest. */
static UCS_F_ALWAYS_INLINE void ucp_memory_enter(const ucp_worker_t *worker)
{
    if (ucs_unlikely(worker->guards_memory)) {
        pthread_rwlock_rdlock(&worker->context->lock);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_memory_leave(const ucp_worker_t *worker)
{
    if (ucs_unlikely(worker->guards_memory)) {
        pthread_rwlock_unlock(&worker->context->lock);
    }
}

/* The owner's check of an access by a peer. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_memory_check(ucp_context_t *context, uint64_t key,
                                                         uint64_t address, size_t length,
                                                         unsigned rights, ucs_memory_type_t *type_p)
{
    const ucp_mem_t *memory = ucp_ids_find(&context->memory_keys, key);

    *type_p = memory ? memory->type : UCS_MEMORY_TYPE_HOST;
    return memory ? ucp_window_check(&memory->window, address, length, rights)
                  : UCS_ERR_INVALID_ADDR;
}

/* Registers it with each device that can. Peers on the others reach it by messages. */
void ucp_device_register(const ucp_context_t *context, ucp_mem_t *memory);

/* Unmaps what the user has not. */
void ucp_memory_cleanup(ucp_context_t *context);

#endif
