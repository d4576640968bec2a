/*
 * Put and get by a device. Flush and fence wait for a peer's list of reads, so each transfer has a
 * marker there. A marker whose transfer failed stays, until the link's failure ends the peer.
 *
 * Short puts bring no completion. They share one marker, which a barrier confirms when asked.
 */
#include <ucp/rma/rma.h>

#include <stdlib.h>

typedef struct {
    uct_device_op_t op;
    ucp_peer_t *peer;
    ucp_request_t *marker;
    ucp_request_t *req; /* the user's, or NULL */
    char staged[];      /* a short put's data, from a GPU */
} transfer_t;

static ucp_request_t *add_marker(ucp_peer_t *peer)
{
    ucp_request_t *marker = ucp_request_new(peer->worker, NULL, UCP_REQUEST_SEND);

    if (marker == NULL) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
        return NULL;
    }
    ucp_send_bind(marker, NULL);
    marker->kind = UCP_KIND_PUT;
    marker->peer = peer;
    marker->send.read_number = ++peer->reads_sent;
    ucs_list_add_tail(&peer->reads, &marker->link);
    ucp_peer_unsettle(peer);
    return marker;
}

static void on_done(uct_device_op_t *op, ucs_status_t status, const void *fetched)
{
    transfer_t *transfer = ucs_container_of(op, transfer_t, op);
    ucp_peer_t *peer = transfer->peer;
    ucs_status_t outcome = op->opcode == UCT_DEVICE_BARRIER ? UCS_OK : status;

    if (op->registration != NULL) {
        uct_registration_release((uct_registration_t *)op->registration);
    } else if (status == UCS_OK && op->opcode == UCT_DEVICE_READ) {
        outcome = ucp_dt_write(op->local, ucp_dt_iter_memory_type(&transfer->req->iter), fetched,
                               op->length);
    }
    if (status == UCS_OK && peer->status == UCS_OK && transfer->marker != NULL) {
        ucp_peer_end_request(transfer->marker, UCS_OK);
    }
    if (transfer->req != NULL) {
        peer->transfers--;
        ucp_request_complete(transfer->req, outcome);
    }
    ucp_flush_check(peer);
    ucp_peer_put(peer);
    free(transfer);
}

static void start(transfer_t *transfer, ucp_peer_t *peer, ucp_request_t *marker, ucp_request_t *req)
{
    transfer->op.done = on_done;
    transfer->peer = ucp_peer_hold(peer);
    transfer->marker = marker;
    transfer->req = req;
    peer->transfers += req != NULL;
    peer->link->ops->device->post(peer->link, &transfer->op, 0);
}

static int start_barrier(ucp_peer_t *peer, ucp_request_t *marker, ucp_request_t *req)
{
    transfer_t *transfer = malloc(sizeof(*transfer));

    if (transfer == NULL) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
        return 0;
    }
    transfer->op = (uct_device_op_t){.opcode = UCT_DEVICE_BARRIER};
    start(transfer, peer, marker, req);
    return 1;
}

void ucp_device_confirm(ucp_peer_t *peer)
{
    if (start_barrier(peer, peer->unconfirmed, NULL)) {
        peer->unconfirmed = NULL;
    }
}

ucs_status_ptr_t ucp_device_drain(ucp_peer_t *peer, const ucp_request_param_t *param)
{
    if (peer->transfers == 0 || peer->link == NULL) {
        return ucp_request_needless(peer->worker, param);
    }

    ucp_request_t *req = ucp_request_new(peer->worker, param, UCP_REQUEST_SEND);
    if (req == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    return start_barrier(peer, NULL, req) ? ucp_request_hand_out(req, param)
                                          : ucp_request_abandon(req, UCS_ERR_NO_MEMORY);
}

/* The marker is of a kind that loses no data, since the peer may well leave first. */
void ucp_device_await_sends(ucp_peer_t *peer)
{
    if (peer->unconfirmed == NULL && !peer->link->ops->device->settle(peer->link) &&
        (peer->unconfirmed = add_marker(peer)) != NULL) {
        peer->unconfirmed->kind = UCP_KIND_ANSWER;
    }
}

int ucp_device_fence(ucp_peer_t *peer)
{
    const ucp_request_t *req;

    peer->link->ops->device->fence(peer->link);
    ucs_list_for_each(req, &peer->reads, link) {
        if (req->kind != UCP_KIND_PUT) {
            return 0;
        }
    }
    return ucs_list_is_empty(&peer->queue) && ucp_flush_writes_are_served(peer, peer->writes_sent);
}

static ucs_status_ptr_t access_by_request(ucp_peer_t *peer, const uct_device_op_t *op,
                                          ucs_memory_type_t type, const ucp_request_param_t *param)
{
    int is_get = op->opcode == UCT_DEVICE_READ;
    unsigned flags = is_get ? UCT_MD_MEM_ACCESS_LOCAL_WRITE : 0;
    uct_registration_t *registration = NULL;

    if ((param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) ||
        (op->length > UCT_DEVICE_MAX_COPY &&
         !(registration =
               uct_registration_borrow(peer->lane->iface->md, op->local, op->length, flags)))) {
        return UCP_SEND_DECLINED;
    }

    size_t staged = type != UCS_MEMORY_TYPE_HOST && !is_get && !registration ? op->length : 0;
    transfer_t *transfer = malloc(sizeof(*transfer) + staged);
    ucp_request_t *req = transfer ? ucp_request_new(peer->worker, param, UCP_REQUEST_SEND) : NULL;
    if (req == NULL) {
        if (registration != NULL) {
            uct_registration_release(registration);
        }
        free(transfer);
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    transfer->op = *op;
    transfer->op.registration = registration;
    ucp_dt_iter_set_memory_type(&req->iter, type, is_get ? UCP_DT_UNPACK : UCP_DT_PACK);
    if (staged > 0) {
        ucs_status_t status = ucp_dt_read(transfer->staged, op->local, type, staged);
        if (status != UCS_OK) {
            free(transfer);
            return ucp_request_abandon(req, status);
        }
        transfer->op.local = transfer->staged;
    }
    start(transfer, peer, add_marker(peer), req);
    return ucp_request_hand_out(req, param);
}

ucs_status_ptr_t ucp_device_access(ucp_peer_t *peer, const ucp_rkey_t *rkey, uct_device_op_t *op,
                                   ucs_memory_type_t local_type, const ucp_request_param_t *param)
{
    uct_link_t *link = peer->link;
    int is_put = op->opcode == UCT_DEVICE_WRITE;
    const ucp_device_key_t *key = ucp_rkey_device_key(rkey, link);
    ucs_status_ptr_t result;

    if (key == NULL) {
        return UCP_SEND_DECLINED;
    }
    op->key = key->key;

    if (is_put && op->length <= UCT_DEVICE_MAX_COPY && local_type == UCS_MEMORY_TYPE_HOST &&
        link->ops->device->write(link, op->local, op->length, op->address, op->key) == UCS_OK) {
        peer->unconfirmed = peer->unconfirmed ? peer->unconfirmed : add_marker(peer);
        ucp_lane_count(peer->lane, UCP_PROTOCOL_PUT, op->length);
        return ucp_request_needless(peer->worker, param);
    }
    if (UCS_PTR_IS_PTR(result = access_by_request(peer, op, local_type, param))) {
        ucp_lane_count(peer->lane, is_put ? UCP_PROTOCOL_PUT : UCP_PROTOCOL_GET, op->length);
    }
    return result;
}

/* No device gets the right to atomics, since those are the owner's CPU's to apply. */
void ucp_device_register(const ucp_context_t *context, ucp_mem_t *memory)
{
    const ucp_window_t *window = &memory->window;
    unsigned flags =
        UCT_MD_MEM_FLAG_HIDE_ERRORS |
        (window->rights & UCP_MEM_MAP_PROT_REMOTE_READ ? UCT_MD_MEM_ACCESS_REMOTE_GET : 0) |
        (window->rights & UCP_MEM_MAP_PROT_REMOTE_WRITE ? UCT_MD_MEM_ACCESS_REMOTE_PUT : 0);

    if (window->length == 0 || window->rights == 0 || !(context->features & UCP_FEATURE_RMA)) {
        return;
    }
    for (unsigned i = 0; i < context->num_resources; i++) {
        uct_md_h md = context->resources[i].md;
        unsigned first = 0;

        while (context->resources[first].md != md) {
            first++;
        }
        if (md->component->domains != NULL && first == i &&
            md->component->domains->pin(md, (void *)window->address, window->length, flags,
                                        &memory->registrations[memory->num_registrations]) ==
                UCS_OK) {
            memory->num_registrations++;
        }
    }
}
