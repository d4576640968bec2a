/* Making, finding and failing endpoints. */
#include <ucp/core/ep.h>

#include <ucp/stream/stream.h>
#include <ucp/wireup/wireup.h>

#include <stdlib.h>

static ucp_ep_key_t key_of(const ucp_peer_t *peer, uint64_t connection)
{
    return (ucp_ep_key_t){connection & UCP_CONNECTION_DIALLED ? 0 : peer->id, connection};
}

static unsigned hash_of(ucp_ep_key_t key)
{
    return (key.worker + key.connection) * 0x9e3779b97f4a7c15ull >> 32;
}

ucp_ep_t *ucp_ep_new(ucp_peer_t *peer, uint64_t connection)
{
    ucp_ep_t *ep = calloc(1, sizeof(*ep));

    if (ep == NULL) {
        return NULL;
    }
    ep->key = key_of(peer, connection);
    HASH_ADD_BYHASHVALUE(hh, peer->worker->eps_by_connection, key, sizeof(ep->key),
                         hash_of(ep->key), ep);
    if (ep->hh.tbl == NULL) {
        free(ep);
        return NULL;
    }

    ep->peer = ucp_peer_hold(peer);
    ep->worker = peer->worker;
    ep->flags = UCP_EP_LISTED;
    ep->holders = 1;
    ep->remote_connection = connection ^ (connection & UCP_CONNECTION_DIALLED ? 1 : 0);
    ucs_list_head_init(&ep->requests);
    ucs_list_head_init(&ep->stream.receives);
    ucs_list_head_init(&ep->stream.data);
    ucs_list_head_init(&ep->stream.in_ready);
    ucs_list_add_tail(&peer->eps, &ep->in_peer);
    return ep;
}

ucp_ep_t *ucp_ep_search(ucp_peer_t *peer, uint64_t connection)
{
    ucp_ep_key_t key = key_of(peer, connection);
    ucp_ep_t *ep;

    HASH_FIND_BYHASHVALUE(hh, peer->worker->eps_by_connection, &key, sizeof(key), hash_of(key), ep);
    if (ep != NULL && ep->peer == peer) {
        peer->last_ep = ep;
    }
    return ep;
}

void ucp_ep_unlist(ucp_ep_t *ep)
{
    if (ep->flags & UCP_EP_LISTED) {
        ep->flags &= ~UCP_EP_LISTED;
        HASH_DEL(ep->worker->eps_by_connection, ep);
    }
    if (ep->peer->last_ep == ep) {
        ep->peer->last_ep = NULL;
    }
}

void ucp_ep_put(ucp_ep_t *ep)
{
    if (--ep->holders == 0) {
        ucp_peer_put(ep->peer);
        free(ep->dial);
        free(ep->name);
        free(ep);
    }
}

void ucp_ep_fail(ucp_ep_t *ep, ucs_status_t status)
{
    if (ep->status != UCS_OK) {
        return;
    }
    ucp_ep_hold(ep);
    ep->status = status;
    ucp_ep_unlist(ep);
    ucp_dial_hang_up(ep);
    ucp_peer_disown(ep->peer, ep, status);
    ucp_stream_end_receives(ep, status);
    if (ep->err_handler.cb != NULL && !(ep->flags & UCP_EP_CLOSING)) {
        ep->err_handler.cb(ep->err_handler.arg, ep, status);
    }
    ucp_ep_put(ep);
}

static unsigned err_mode_of(const ucp_ep_params_t *params, unsigned fallback)
{
    return UCP_PARAM(params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, err_mode, fallback);
}

static void apply_params(ucp_ep_t *ep, const ucp_ep_params_t *params)
{
    ep->err_mode = err_mode_of(params, ep->err_mode);
    ep->err_handler =
        UCP_PARAM(params, UCP_EP_PARAM_FIELD_ERR_HANDLER, err_handler, ep->err_handler);
    if (params->field_mask & UCP_EP_PARAM_FIELD_USER_DATA) {
        ep->user_data = ep->err_handler.arg = params->user_data;
    }
    if ((params->field_mask & UCP_EP_PARAM_FIELD_NAME) && params->name != NULL) {
        free(ep->name);
        ep->name = strndup(params->name, UCP_ENTITY_NAME_MAX - 1);
    }

    /* Others connect at their first send, since many are made and never used. */
    uct_link_t *link = ep->peer->link;
    if (link != NULL && (ep->err_handler.cb != NULL || ep->err_mode != UCP_ERR_HANDLING_MODE_NONE ||
                         ep->dial != NULL || (ep->worker->features & UCP_FEATURE_STREAM))) {
        link->ops->connect(link);
    }
}

static ucs_status_t create_by_address(ucp_worker_t *worker, const ucp_ep_params_t *params,
                                      ucp_ep_t **ep_p)
{
    ucp_peer_t *peer;
    ucs_status_t status = ucp_address_connect(worker, params->address, SIZE_MAX, &peer);

    if (status != UCS_OK) {
        return status;
    }

    unsigned flags = UCP_PARAM(params, UCP_EP_PARAM_FIELD_FLAGS, flags, 0);
    int is_paired = peer->id == worker->id && (flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK);
    uint64_t connection;
    ucp_ep_t *ep;

    /* A number may be in use over another lane, or over a link that is failing. */
    do {
        /* Two paired ones in turn meet each other, under numbers that no others use. */
        connection = is_paired ? UCS_BIT(62) | peer->next_pair++ : peer->next_connection++;
        ep = ucp_ep_search(peer, connection);
    } while (ep != NULL && (ep->flags & (UCP_EP_USER | UCP_EP_CLOSING)));
    if (ep == NULL && (ep = ucp_ep_new(peer, connection)) == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ep->remote_connection = connection ^ is_paired;
    *ep_p = ep;
    return UCS_OK;
}

static ucs_status_t create(ucp_worker_t *worker, const ucp_ep_params_t *params, ucp_ep_t **ep_p)
{
    if (UCP_PARAM(params, UCP_EP_PARAM_FIELD_FLAGS, flags, 0) & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER) {
        return ucp_dial_client(worker, params, ep_p);
    }
    if (UCP_PARAM(params, UCP_EP_PARAM_FIELD_CONN_REQUEST, conn_request, NULL) != NULL) {
        return ucp_dial_accept(worker, params->conn_request, ep_p);
    }
    if (UCP_PARAM(params, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, address, NULL) != NULL) {
        return create_by_address(worker, params, ep_p);
    }
    return ucp_refuse("an endpoint needs a worker's address, a connection request, or a socket "
                      "address with UCP_EP_PARAMS_FLAGS_CLIENT_SERVER");
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    ucp_ep_t *ep = NULL;

    if (params == NULL || err_mode_of(params, 0) > UCP_ERR_HANDLING_MODE_FAILOVER) {
        return ucp_refuse("ucp_ep_create needs parameters, with a known error handling mode");
    }
    ucp_worker_lock(worker);
    ucs_status_t status = create(worker, params, &ep);
    if (status == UCS_OK && ep != NULL) {
        ep->flags |= UCP_EP_USER;
        apply_params(ep, params);
        ucp_stream_note_ready(ep);
        *ep_p = ep;
    }
    ucp_worker_unlock(worker);
    return status;
}

ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t *params)
{
    if (params->field_mask & (UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR |
                              UCP_EP_PARAM_FIELD_CONN_REQUEST)) {
        return ucp_refuse_ptr("an endpoint's peer cannot be changed");
    }
    if (err_mode_of(params, ep->err_mode) != ep->err_mode) {
        return ucp_refuse_ptr("an endpoint's error handling mode cannot be changed");
    }
    ucp_worker_lock(ep->worker);
    apply_params(ep, params);
    return ucp_worker_leave(ep->worker, NULL);
}
