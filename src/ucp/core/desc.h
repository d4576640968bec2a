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
    uint8_t is_pooled;
    uint8_t is_removed;  /* a tagged message, by a probe */
    ucs_status_t status; /* an error if it was cut off */
} ucp_desc_t;

ucp_desc_t *ucp_desc_allocate(size_t size, size_t alignment);

/* Its data has `size` bytes, at a multiple of `alignment`. NULL if there is no memory. */
static UCS_F_ALWAYS_INLINE ucp_desc_t *ucp_desc_new(ucp_worker_t *worker, size_t size,
                                                    size_t alignment)
{
    int is_pooled = size <= UCP_DESC_SMALL && alignment <= UCS_SYS_CACHE_LINE_SIZE;
    ucp_desc_t *desc =
        is_pooled ? ucs_mpool_get_inline(&worker->small_descs) : ucp_desc_allocate(size, alignment);

    if (ucs_likely(desc != NULL)) {
        desc->length = size;
        desc->peer = NULL;
        desc->sync = UCP_ID_NONE;
        desc->flags = 0;
        desc->is_pooled = is_pooled;
        desc->status = UCS_OK;
    }
    return desc;
}

void ucp_peer_put(ucp_peer_t *peer);

static UCS_F_ALWAYS_INLINE void ucp_desc_free(ucp_desc_t *desc)
{
    if (ucs_unlikely(desc->peer != NULL)) {
        ucp_peer_put(desc->peer);
    }
    if (desc->is_pooled) {
        ucs_mpool_put_inline(desc);
    } else {
        free((char *)desc - desc->padding);
    }
}

ucs_status_t ucp_desc_pool_init(ucp_worker_t *worker);

/* Frees those that are in a list by `link`. */
void ucp_desc_free_all(ucs_list_link_t *list);

#endif
