/* A message that the library holds for a receive or for the user. Its data follows it. */
#ifndef UCP_CORE_DESC_H
#define UCP_CORE_DESC_H

#include <ucp/core/worker.h>

#include <stdlib.h>

#define UCP_DESC_SMALL 288

enum {
    UCP_DESC_OFFER = UCS_BIT(0),   /* the data is a ucp_offer_t */
    UCP_DESC_FILLING = UCS_BIT(1), /* its peer's inflow is still writing to it */
    UCP_DESC_IN_HANDLER = UCS_BIT(2),
    UCP_DESC_TAKEN = UCS_BIT(3) /* received or released within its handler */
};

typedef enum {
    UCP_DESC_OF_POOL,
    UCP_DESC_OF_BACKLOG,
    UCP_DESC_OF_HEAP
} ucp_desc_origin_t;

typedef struct ucp_recv_desc {
    union {
        ucp_tag_arrived_t arrived;
        struct {
            ucs_list_link_t link;
            size_t consumed; /* of a stream's */
        };
    };
    size_t length;
    ucp_peer_t *peer; /* held while it is needed for an answer or for the data; or NULL */
    uint64_t sync;    /* the sender's request that waits for this to be received */
    uint32_t padding; /* bytes of its allocation before it */
    uint8_t flags;
    uint8_t origin;
    uint8_t is_removed;  /* a tagged message, by a probe */
    ucs_status_t status; /* an error if it was cut off */
} ucp_desc_t;

static UCS_F_ALWAYS_INLINE ucp_desc_t *ucp_desc_init(ucp_desc_t *desc, size_t size,
                                                     ucp_desc_origin_t origin)
{
    desc->length = size;
    desc->peer = NULL;
    desc->sync = UCP_ID_NONE;
    desc->flags = 0;
    desc->origin = origin;
    desc->status = UCS_OK;
    return desc;
}

/* NULL if it is too large, or the pool is used up. */
static UCS_F_ALWAYS_INLINE ucp_desc_t *ucp_desc_from_pool(ucp_worker_t *worker, size_t size)
{
    ucp_desc_t *desc = size <= UCP_DESC_SMALL ? ucs_mpool_get_inline(&worker->small_descs) : NULL;

    return ucs_likely(desc != NULL) ? ucp_desc_init(desc, size, UCP_DESC_OF_POOL) : NULL;
}

ucp_desc_t *ucp_desc_allocate(size_t size, size_t alignment);

/* Its data has `size` bytes, at a multiple of `alignment`. NULL if there is no memory. */
static UCS_F_ALWAYS_INLINE ucp_desc_t *ucp_desc_new(ucp_worker_t *worker, size_t size,
                                                    size_t alignment)
{
    ucp_desc_t *desc =
        alignment <= UCS_SYS_CACHE_LINE_SIZE ? ucp_desc_from_pool(worker, size) : NULL;

    return ucs_likely(desc != NULL) ? desc : ucp_desc_allocate(size, alignment);
}

void ucp_peer_put(ucp_peer_t *peer);
void ucp_backlog_free(ucp_desc_t *desc);

static UCS_F_ALWAYS_INLINE void ucp_desc_free(ucp_desc_t *desc)
{
    if (ucs_unlikely(desc->peer != NULL)) {
        ucp_peer_put(desc->peer);
    }
    if (desc->origin == UCP_DESC_OF_POOL) {
        ucs_mpool_put_inline(desc);
    } else if (desc->origin == UCP_DESC_OF_BACKLOG) {
        ucp_backlog_free(desc);
    } else {
        free((char *)desc - desc->padding);
    }
}

ucs_status_t ucp_desc_pool_init(ucp_worker_t *worker);

/* Frees those that are in a list by `link`. */
void ucp_desc_free_all(ucs_list_link_t *list);

#endif
