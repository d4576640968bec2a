/* What a transport adds when its device matches tags. Callbacks are those of the public API. */
#ifndef UCT_BASE_TAG_H
#define UCT_BASE_TAG_H

#include <uct/base/device.h>

/* So much of a message comes within its completion, and leaves the posted buffer as it was. */
#define UCT_TAG_INLINE_SIZE 64
#define UCT_TAG_MAX_HEADER  16 /* that every transport takes with a rendezvous */

/* A named rendezvous has a cookie, which is the name above this many bits. */
#define UCT_TAG_COOKIE_SHIFT 9

typedef enum {
    UCT_TAG_EAGER,
    UCT_TAG_REQUEST,   /* for a rendezvous in software; its data is the client's header */
    UCT_TAG_RENDEZVOUS /* the receiver's device reads the data, if a receive is posted */
} uct_tag_kind_t;

typedef struct uct_tagged {
    uct_tag_kind_t kind;
    uct_tag_t tag;
    uint64_t immediate; /* of an eager message */
    const void *header; /* of a rendezvous */
    size_t header_length;
    int is_named; /* its receiver will learn the link's name, and claim it */
} uct_tagged_t;

/* What lies in the private part of a uct_tag_context_t. */
typedef struct uct_tag_private {
    uint32_t entry;
    /* A rendezvous that is too long goes to rndv_cb with UCS_ERR_MESSAGE_TRUNCATED, and this. */
    uint32_t offered;
    int is_rendezvous; /* these two from its match on */
    uint32_t cookie;
} uct_tag_private_t;

typedef struct uct_tag_ops {
    size_t max_length; /* of a rendezvous, and of a posted buffer */
    size_t max_header;
    size_t max_posted;

    /*
     * Takes its turn among the link's records, or is refused as they are. Data with no registration
     * is copied, and may be what reserve() gave, which then needs no commit. Otherwise the
     * operation is kept: an eager message until it has left, and a rendezvous until withdraw(),
     * before which done() runs at most once. UCS_ERR_EXCEEDS_LIMIT if no cookie is free.
     */
    ucs_status_t (*send)(uct_link_t *link, const uct_tagged_t *message, uct_device_op_t *data);
    void (*withdraw)(uct_base_iface_t *iface, uct_device_op_t *data);

    /* The name by which the peer can find a link that has taken or reserved something. */
    uint32_t (*name)(const uct_link_t *link);
    /* Once for each named message, in its callback. It gives the sender room for another. */
    uct_link_t *(*claim)(uct_base_iface_t *iface, uint32_t name);
    uct_device_op_t *(*find_offer)(uct_base_iface_t *iface, uint32_t cookie);

    int (*is_full)(const uct_base_iface_t *iface);
    /* Only if it is not. */
    void (*post)(uct_base_iface_t *iface, uct_tag_t tag, uct_tag_t mask, void *buffer,
                 size_t length, const uct_registration_t *registration, uct_tag_context_t *context);
    void (*cancel)(uct_base_iface_t *iface, uct_tag_context_t *context, int force);
    /* Waits for the device. Returns 1 if no callback will come, and 0 if it has matched. */
    int (*recall)(uct_base_iface_t *iface, uct_tag_context_t *context);
} uct_tag_ops_t;

static inline uct_tag_private_t *uct_tag_private(uct_tag_context_t *context)
{
    return (uct_tag_private_t *)context->priv;
}

#endif
