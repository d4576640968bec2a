/* A link's states, from its making to its freeing. */
#include <uct/ib/iface.h>

#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#define MAX_READS 16

uct_ib_link_t *uct_ib_link_new(uct_ib_iface_t *iface, uint64_t id, const uct_ib_contact_t *remote)
{
    const struct ibv_device_attr *attr = &iface->port.device->attr;
    uct_ib_link_t *link = calloc(1, iface->ops->link_size);

    if (link == NULL || !uct_ib_handles_add(&iface->handles, link)) {
        free(link);
        return NULL;
    }
    if (uct_link_add(&link->super, iface->link_ops, &iface->super, id) != UCS_OK) {
        uct_ib_handles_remove(&iface->handles, link);
        free(link);
        return NULL;
    }
    link->super.remote_domain = remote->domain;
    link->usual_header = UCT_IB_NO_HEADER;
    link->remote = *remote;
    link->serial = ++iface->serial;
    link->own.beacon_address = (uintptr_t)iface->beacon.data;
    link->own.beacon_key = iface->beacon.mr->rkey;
    link->own.window = iface->window;
    link->own.reads = ucs_min(ucs_min(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom), MAX_READS);
    ucs_list_head_init(&link->backlog);
    ucs_list_head_init(&link->in_starved);
    ucs_list_head_init(&link->in_waiting);
    ucs_list_head_init(&link->in_connecting);
    ucs_list_head_init(&link->in_due);
    return link;
}

void uct_ib_link_free(uct_ib_link_t *link)
{
    uct_ib_handshake_hang_up(link);
    uct_ib_handles_remove(&uct_ib_iface(link)->handles, link);
    ucs_list_del(&link->in_starved);
    ucs_list_del(&link->in_waiting);
    ucs_list_del(&link->in_connecting);
    ucs_list_del(&link->in_due);
    free(link->partial);
    free(link->reason);
    free(link);
}

void uct_ib_link_make_due(uct_ib_link_t *link)
{
    if (ucs_list_is_empty(&link->in_due)) {
        ucs_list_add_tail(&uct_ib_iface(link)->due, &link->in_due);
        atomic_store(&uct_ib_iface(link)->has_due, 1);
    }
}

void uct_ib_link_set_state(uct_ib_link_t *link, uct_ib_link_state_t state)
{
    link->state = state;
    ucs_list_del_init(&link->in_connecting);
    if (state >= UCT_IB_LINK_UP) {
        uct_ib_route_drop(&link->route);
        uct_ib_link_make_due(link);
        eventfd_write(uct_ib_iface(link)->wake_fd, 1);
        uct_ib_iface_arm_probes(uct_ib_iface(link));
    }
}

void uct_ib_link_break(uct_ib_link_t *link, ucs_status_t status, const char *cause)
{
    char text[UCT_IB_ADDRESS_TEXT];

    if (link->state == UCT_IB_LINK_BROKEN) {
        return;
    }
    if (cause != NULL &&
        asprintf(&link->reason, "%s: %s the peer at %s: %s", uct_ib_iface(link)->port.name,
                 link->state == UCT_IB_LINK_UP ? "lost" : "cannot connect to",
                 uct_ib_address_text(&link->remote.port, text), cause) < 0) {
        link->reason = NULL;
    }
    link->status = status;
    uct_ib_link_set_state(link, UCT_IB_LINK_BROKEN);
}

int uct_ib_link_check(uct_ib_link_t *link, int worked, const char *what)
{
    int error = errno;
    char cause[320];

    if (!worked) {
        snprintf(cause, sizeof(cause), "cannot %s: %s; %s", what, uct_ib_strerror(error),
                 error == ENOMEM ? "raise the locked-memory limit, ulimit -l"
                                 : "check UCX_NET_DEVICES and UCX_IB_GID_INDEX at both ends");
        uct_ib_link_break(link, UCS_ERR_IO_ERROR, cause);
    }
    return worked;
}

int uct_ib_is_connected(uct_link_t *link)
{
    ucs_async_block(link->iface->async);
    int is_up = ((uct_ib_link_t *)link)->state == UCT_IB_LINK_UP;
    ucs_async_unblock(link->iface->async);
    return is_up;
}

uint64_t *uct_ib_beacon(uct_link_t *link)
{
    return (uint64_t *)((uct_ib_iface_t *)link->iface)->beacon.data;
}
