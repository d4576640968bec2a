/* Public endpoints, built on links and so the same for every transport. */
#ifndef UCT_BASE_EP_H
#define UCT_BASE_EP_H

#include <uct/base/iface.h>

/* A copying operation reserves this much, since its length is known only afterwards. */
#define UCT_EP_MAX_BCOPY (8 * 1024ul + 256)
#define UCT_EP_MAX_IOV   16

/* What the endpoints of one link share. */
typedef struct uct_channel {
    uct_link_t *link;
    int blocked; /* the link refused a record, and has not been writable since */
    int staged;  /* it holds records that have not left */
    ucs_list_link_t eps;
    ucs_list_link_t pending;
    ucs_list_link_t flushes;
} uct_channel_t;

typedef struct uct_base_ep {
    uct_ep_t super;
    uct_channel_t *channel; /* NULL once the link has failed, or while it is dormant */
    ucs_status_t status;
    ucs_list_link_t in_channel;
    ucs_list_link_t in_iface;
    ucs_list_link_t stranded;   /* requests that were pending when the link failed */
    ucs_list_link_t operations; /* that its device has not finished */
    char address[];             /* while it is dormant: the interface's, then the device's */
} uct_base_ep_t;

/* What uct_rkey_t points to. */
typedef struct uct_remote_key {
    uct_region_t region;
    uint64_t length;
    uct_mapping_t mapping;
} uct_remote_key_t;

static inline uct_base_ep_t *uct_base_ep(uct_ep_h ep)
{
    return (uct_base_ep_t *)ep;
}

/* For an endpoint with no channel: opens its link if it is dormant, or else tells why it failed. */
ucs_status_t uct_ep_wake(uct_base_ep_t *ep);

/* UCS_OK if it has a link that may be tried. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_ep_check_channel(uct_base_ep_t *ep)
{
    ucs_status_t status = ucs_likely(ep->channel != NULL) ? UCS_OK : uct_ep_wake(ep);

    return status == UCS_OK && ep->channel->blocked ? UCS_ERR_NO_RESOURCE : status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_ep_reserve(uct_base_ep_t *ep, size_t length,
                                                       char **room_p)
{
    ucs_status_t status = uct_ep_check_channel(ep);

    if (status != UCS_OK) {
        return status;
    }
    *room_p = ep->channel->link->ops->reserve(ep->channel->link, length);
    ep->channel->blocked = *room_p == NULL;
    return *room_p ? UCS_OK : UCS_ERR_NO_RESOURCE;
}

static inline void uct_completion_finish(uct_completion_t *completion, ucs_status_t status)
{
    uct_completion_update_status(completion, status);
    if (--completion->count == 0) {
        completion->func(completion);
    }
}

static inline size_t uct_iov_length(const uct_iov_t *iov)
{
    return iov->length * iov->count;
}

static inline int uct_remote_key_covers(const uct_remote_key_t *key, uint64_t address,
                                        size_t length)
{
    uint64_t offset = address - key->region.address;

    return offset <= key->length && length <= key->length - offset;
}

/* Where a remote range is mapped here, or NULL. */
static inline void *uct_remote_key_locate(const uct_remote_key_t *key, uint64_t address,
                                          size_t length)
{
    if (key->mapping.address == NULL || !uct_remote_key_covers(key, address, length)) {
        return NULL;
    }
    return (char *)key->mapping.address + (address - key->region.address);
}

extern const uct_link_client_t uct_ep_client;

/* Each fills in its part of an interface's table. */
void uct_ep_set_ops(uct_iface_ops_t *ops);
void uct_ep_set_am_ops(uct_iface_ops_t *ops);
void uct_ep_set_rma_ops(uct_iface_ops_t *ops);
void uct_ep_set_device_ops(uct_iface_ops_t *ops);
void uct_ep_set_tag_ops(uct_iface_ops_t *ops);

/* Zero-copy ones, and flushes behind them, are left to complete when the device lets go. */
void uct_ep_cancel_operations(uct_base_ep_t *ep);

int uct_ep_receive_am(uct_link_t *link, unsigned id, void *data, size_t length);

/* Frees the endpoints and channels of an interface that is closing. */
void uct_ep_destroy_all(uct_base_iface_t *iface);

#endif
