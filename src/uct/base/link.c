#include <uct/base/iface.h>

uct_link_t *uct_link_find(uct_base_iface_t *iface, uint64_t remote_id)
{
    uct_link_t *link;

    ucs_async_block(iface->async);
    HASH_FIND(hh, iface->links, &remote_id, sizeof(remote_id), link);
    ucs_async_unblock(iface->async);
    return link;
}

ucs_status_t uct_link_add(uct_link_t *link, const uct_link_ops_t *ops, uct_base_iface_t *iface,
                          uint64_t remote_id)
{
    link->ops = ops;
    link->iface = iface;
    link->remote_id = remote_id;

    ucs_async_block(iface->async);
    HASH_ADD(hh, iface->links, remote_id, sizeof(remote_id), link);
    uct_iface_update_progress(iface);
    ucs_async_unblock(iface->async);
    return link->hh.tbl ? UCS_OK : UCS_ERR_NO_MEMORY;
}

ucs_status_t uct_link_open(uct_base_iface_t *iface, const uct_link_address_t *address,
                           uct_link_t **link_p)
{
    /* Held throughout, since the service thread may accept the same peer meanwhile. */
    ucs_async_block(iface->async);
    *link_p = uct_link_find(iface, address->id);
    ucs_status_t status = *link_p ? UCS_OK : iface->transport->link_create(iface, address, link_p);
    ucs_async_unblock(iface->async);
    return status;
}

static void remove_from_table(uct_link_t *link)
{
    uct_base_iface_t *iface = link->iface;

    ucs_async_block(iface->async);
    HASH_DEL(iface->links, link);
    ucs_async_unblock(iface->async);
}

void uct_link_fail(uct_link_t *link, ucs_status_t status, const char *reason)
{
    remove_from_table(link);
    link->iface->client->failed(link, status, reason);
    link->ops->destroy(link);
}

void uct_link_close(uct_link_t *link)
{
    remove_from_table(link);
    link->ops->destroy(link);
}
