/*
 * Endpoints made by socket address. The client sends its worker's address, the server replies with
 * its own, and the client confirms. Until then the client's sends wait with a peer that has no
 * link.
 */
#include <ucp/wireup/wireup.h>

#include <ucp/proto/send.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>

#include <stdlib.h>

void ucp_dial_hang_up(ucp_ep_t *ep)
{
    ucp_dial_t *dial = ep->dial;

    if (dial == NULL || dial->uct == NULL) {
        return;
    }
    ucs_async_block(&ep->worker->async);
    uct_ep_destroy(dial->uct);
    ucs_list_del_init(&dial->event.link);
    ucs_async_unblock(&ep->worker->async);
    dial->uct = NULL;
    free(dial->reply);
    dial->reply = NULL;
}

/* On the service thread. Only the first word from the other side counts. */
static void report(ucp_dial_t *dial, ucs_status_t status)
{
    if (dial->status == UCS_INPROGRESS) {
        dial->status = status;
        ucp_cm_event_post(dial->ep->worker, &dial->event);
    }
}

static void on_reply(uct_ep_h uct UCS_V_UNUSED, void *arg,
                     const uct_cm_ep_client_connect_args_t *args)
{
    ucp_dial_t *dial = arg;
    ucs_status_t status = args->status;

    if (status == UCS_OK && dial->status == UCS_INPROGRESS) {
        dial->reply_length = args->remote_data->conn_priv_data_length;
        dial->reply = malloc(dial->reply_length + 1);
        if (dial->reply == NULL) {
            status = UCS_ERR_NO_MEMORY;
        } else {
            ucs_copy(dial->reply, args->remote_data->conn_priv_data, dial->reply_length);
        }
    }
    report(dial, status);
}

static void on_confirmation(uct_ep_h uct UCS_V_UNUSED, void *dial,
                            const uct_cm_ep_server_conn_notify_args_t *args)
{
    report(dial, args->status);
}

static void on_disconnect(uct_ep_h uct UCS_V_UNUSED, void *dial)
{
    report(dial, UCS_ERR_CONNECTION_RESET);
}

static void move_to_peer(ucp_ep_t *ep, ucp_peer_t *peer)
{
    ucp_peer_t *waiting = ep->peer;
    ucp_request_t *req;

    ep->peer = ucp_peer_hold(peer);
    ucs_list_del(&ep->in_peer);
    ucs_list_add_tail(&peer->eps, &ep->in_peer);
    peer->link->ops->connect(peer->link);

    ucs_list_for_each(req, &waiting->queue, link) {
        req->peer = peer;
    }
    ucs_list_splice_tail(&peer->queue, &waiting->queue);
    peer->is_fenced |= waiting->is_fenced;
    peer->has_sent_gets |= waiting->has_sent_gets;
    peer->direct_below = 0;
    ucp_peer_unsettle(peer);
    ucp_peer_put(waiting);
    ucp_send_resume(peer);
}

static void finish_client(ucp_cm_event_t *event)
{
    ucp_dial_t *dial = ucs_container_of(event, ucp_dial_t, event);
    char address[UCS_SOCKADDR_STRING_LEN], reason[160];
    ucs_status_t status = dial->status;
    ucp_ep_t *ep = dial->ep;
    ucp_peer_t *peer;

    if (status != UCS_OK) {
        snprintf(reason, sizeof(reason), "cannot connect to %s: %s",
                 ucs_sockaddr_str((struct sockaddr *)&dial->remote, address, sizeof(address)),
                 status == UCS_ERR_NOT_CONNECTED ? "nothing listens there"
                                                 : ucs_status_string(status));
        ucp_peer_fail(ep->peer, status, reason);
    } else if ((status = ucp_address_connect(ep->worker, dial->reply, dial->reply_length, &peer)) !=
               UCS_OK) {
        ucp_peer_fail(ep->peer, status, NULL);
    } else {
        ep->worker->cm->ops->ep_addresses(dial->uct, &dial->local, &dial->remote);
        uct_cm_client_ep_conn_notify(dial->uct);
        ucp_dial_hang_up(ep);
        move_to_peer(ep, peer);
    }
}

static void finish_server(ucp_cm_event_t *event)
{
    ucp_dial_t *dial = ucs_container_of(event, ucp_dial_t, event);

    if (dial->status == UCS_OK) {
        ucp_dial_hang_up(dial->ep);
    } else {
        ucp_ep_fail(dial->ep, dial->status);
    }
}

/* Sends the worker's address, after a greeting if there is one. */
static ucs_status_t open_socket(ucp_dial_t *dial, uct_ep_params_t *params,
                                const ucp_greeting_t *greeting)
{
    ucp_worker_t *worker = dial->ep->worker;
    size_t prefix = greeting ? sizeof(*greeting) : 0, length;
    ucp_address_t *address;
    ucs_status_t status = ucp_address_pack(worker, 0, &address, &length);

    if (status != UCS_OK) {
        return status;
    }
    char data[prefix + length];
    ucs_copy(data, greeting, prefix);
    memcpy(data + prefix, address, length);
    free(address);

    params->field_mask |= UCT_EP_PARAM_FIELD_CM | UCT_EP_PARAM_FIELD_USER_DATA |
                          UCT_EP_PARAM_FIELD_SOCKADDR_CB_FLAGS | UCT_EP_PARAM_FIELD_PRIV_DATA |
                          UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH |
                          UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB;
    params->cm = worker->cm;
    params->user_data = dial;
    params->sockaddr_cb_flags = UCT_CB_FLAG_ASYNC;
    params->private_data = data;
    params->private_data_length = prefix + length;
    params->disconnect_cb = on_disconnect;

    ucs_async_block(&worker->async);
    status = uct_ep_create(params, &dial->uct);
    if (status == UCS_OK) {
        worker->cm->ops->ep_addresses(dial->uct, &dial->local, &dial->remote);
    } else {
        dial->uct = NULL;
    }
    ucs_async_unblock(&worker->async);
    params->private_data = NULL;
    return status;
}

static ucs_status_t create(ucp_peer_t *peer, uint64_t connection, uct_ep_params_t *params,
                           const ucp_greeting_t *greeting, ucp_ep_t **ep_p)
{
    ucs_status_t status = ucp_cm_open(peer->worker);
    ucp_ep_t *ep = status == UCS_OK ? ucp_ep_new(peer, connection) : NULL;

    if (ep == NULL) {
        return status == UCS_OK ? UCS_ERR_NO_MEMORY : status;
    }
    ep->dial = calloc(1, sizeof(*ep->dial));
    status = UCS_ERR_NO_MEMORY;
    if (ep->dial != NULL) {
        ep->dial->ep = ep;
        ep->dial->status = UCS_INPROGRESS;
        ep->dial->event.handle = greeting ? finish_client : finish_server;
        ucs_list_head_init(&ep->dial->event.link);
        status = open_socket(ep->dial, params, greeting);
    }
    if (status != UCS_OK) {
        ucp_ep_release(ep);
        return status;
    }
    *ep_p = ep;
    return UCS_OK;
}

ucs_status_t ucp_dial_client(ucp_worker_t *worker, const ucp_ep_params_t *params, ucp_ep_t **ep_p)
{
    uint64_t connection = (ucs_random_u64() | UCP_CONNECTION_DIALLED) & ~1ul;
    ucp_greeting_t greeting = {
        connection | 1, params->flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID ? worker->client_id : 0};
    uct_ep_params_t uct_params = {.field_mask = UCT_EP_PARAM_FIELD_SOCKADDR |
                                                UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT,
                                  .sockaddr = &params->sockaddr,
                                  .sockaddr_cb_client = on_reply,
                                  .local_sockaddr = &params->local_sockaddr};
    size_t size;

    if (!(params->field_mask & UCP_EP_PARAM_FIELD_SOCK_ADDR) || params->sockaddr.addr == NULL ||
        ucs_sockaddr_sizeof(params->sockaddr.addr, &size) != UCS_OK) {
        return ucp_refuse("a client's endpoint needs the IPv4 or IPv6 address of a listener");
    }
    if (params->field_mask & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR) {
        uct_params.field_mask |= UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR;
    }

    ucp_peer_t *peer = ucp_peer_create(worker, NULL);
    if (peer == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucs_status_t status = create(peer, connection, &uct_params, &greeting, ep_p);
    if (status == UCS_OK) {
        memcpy(&(*ep_p)->dial->remote, params->sockaddr.addr, size);
    }
    ucp_peer_put(peer);
    return status;
}

ucs_status_t ucp_dial_accept(ucp_worker_t *worker, ucp_conn_request_h request, ucp_ep_t **ep_p)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_CONN_REQUEST |
                                            UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER,
                              .conn_request = request->uct,
                              .sockaddr_cb_server = on_confirmation};
    uint64_t connection = request->greeting.connection | UCP_CONNECTION_DIALLED | 1;
    ucp_peer_t *peer;
    ucs_status_t status = ucp_address_connect(worker, (const ucp_address_t *)request->address,
                                              request->address_length, &peer);

    if (status == UCS_OK) {
        status = create(peer, connection, &params, NULL, ep_p);
    }

    /* The connection manager takes the request over once it has been asked to accept it. */
    if (params.field_mask & UCT_EP_PARAM_FIELD_CM) {
        ucp_conn_request_free(request);
    } else {
        ucp_listener_reject(request->listener, request);
    }
    return status;
}
