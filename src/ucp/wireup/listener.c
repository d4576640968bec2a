#include <ucp/wireup/wireup.h>

#include <stdlib.h>

typedef struct ucp_listener {
    ucp_worker_t *worker;
    uct_listener_h uct;
    ucp_listener_accept_handler_t on_accept;
    ucp_listener_conn_handler_t on_request;
    ucs_list_link_t requests; /* under async */
    ucs_list_link_t link;
} ucp_listener_t;

void ucp_conn_request_free(ucp_conn_request_h request)
{
    ucs_async_context_t *async = &request->listener->worker->async;

    ucs_async_block(async);
    ucs_list_del(&request->in_listener);
    ucs_list_del(&request->event.link);
    ucs_async_unblock(async);
    free(request);
}

static void present(ucp_cm_event_t *event)
{
    ucp_conn_request_h request = ucs_container_of(event, struct ucp_conn_request, event);
    const ucp_listener_t *listener = request->listener;
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              .conn_request = request};
    ucp_ep_h ep;

    if (listener->on_request.cb != NULL) {
        listener->on_request.cb(request, listener->on_request.arg);
    } else if (ucp_ep_create(listener->worker, &params, &ep) == UCS_OK) {
        listener->on_accept.cb(ep, listener->on_accept.arg);
    }
}

/* On the service thread. */
static void on_request(uct_listener_h uct, void *arg,
                       const uct_cm_listener_conn_request_args_t *args)
{
    ucp_listener_t *listener = arg;
    size_t length = args->remote_data->conn_priv_data_length;
    ucp_conn_request_h request =
        length > sizeof(ucp_greeting_t) ? calloc(1, sizeof(*request) + length) : NULL;

    if (request == NULL) {
        uct_listener_reject(uct, args->conn_request);
        return;
    }
    request->listener = listener;
    request->uct = args->conn_request;
    request->address_length = length - sizeof(ucp_greeting_t);
    memcpy(&request->greeting, args->remote_data->conn_priv_data, sizeof(ucp_greeting_t));
    memcpy(request->address, (const ucp_greeting_t *)args->remote_data->conn_priv_data + 1,
           request->address_length);
    memcpy(&request->client, args->client_address.addr,
           ucs_min((size_t)args->client_address.addrlen, sizeof(request->client)));
    request->event.handle = present;
    ucs_list_head_init(&request->event.link);
    ucs_list_add_tail(&listener->requests, &request->in_listener);
    ucp_cm_event_post(listener->worker, &request->event);
}

static ucs_status_t start(ucp_listener_t *listener, const ucs_sock_addr_t *address)
{
    ucp_worker_t *worker = listener->worker;
    uct_listener_params_t params = {.field_mask = UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB |
                                                  UCT_LISTENER_PARAM_FIELD_USER_DATA,
                                    .conn_request_cb = on_request,
                                    .user_data = listener};

    ucp_worker_lock(worker);
    ucs_status_t status = ucp_cm_open(worker);
    if (status == UCS_OK &&
        (status = uct_listener_create(worker->cm, address->addr, address->addrlen, &params,
                                      &listener->uct)) == UCS_OK) {
        ucs_list_add_tail(&worker->listeners, &listener->link);
    }
    ucp_worker_unlock(worker);
    return status;
}

ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p)
{
    ucp_listener_t settings = {.worker = worker};

    if (params == NULL ||
        UCP_PARAM(params, UCP_LISTENER_PARAM_FIELD_SOCK_ADDR, sockaddr.addr, NULL) == NULL) {
        return ucp_refuse("a listener needs a socket address");
    }
    settings.on_accept = UCP_PARAM(params, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER, accept_handler,
                                   settings.on_accept);
    settings.on_request =
        UCP_PARAM(params, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER, conn_handler, settings.on_request);
    if ((settings.on_accept.cb == NULL) == (settings.on_request.cb == NULL)) {
        return ucp_refuse("a listener needs either a connection handler or an accept handler");
    }

    ucp_listener_t *listener = malloc(sizeof(*listener));
    if (listener == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *listener = settings;
    ucs_list_head_init(&listener->requests);

    ucs_status_t status = start(listener, &params->sockaddr);
    if (status != UCS_OK) {
        free(listener);
        return status;
    }
    *listener_p = listener;
    return UCS_OK;
}

void ucp_listener_destroy(ucp_listener_h listener)
{
    ucp_worker_t *worker = listener->worker;
    ucp_conn_request_h request, next;

    ucp_worker_lock(worker);
    ucs_async_block(&worker->async);
    ucs_list_for_each_safe(request, next, &listener->requests, in_listener) {
        ucp_listener_reject(listener, request);
    }
    uct_listener_destroy(listener->uct);
    ucs_async_unblock(&worker->async);
    ucs_list_del(&listener->link);
    ucp_worker_unlock(worker);
    free(listener);
}

void ucp_listeners_cleanup(ucp_worker_t *worker)
{
    ucp_listener_t *listener, *next;

    ucs_list_for_each_safe(listener, next, &worker->listeners, link) {
        ucp_listener_destroy(listener);
    }
    if (worker->cm != NULL) {
        uct_cm_close(worker->cm);
    }
}

ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h request)
{
    ucs_status_t status = uct_listener_reject(listener->uct, request->uct);

    ucp_conn_request_free(request);
    return status;
}

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr)
{
    if (attr->field_mask & UCP_LISTENER_ATTR_FIELD_SOCKADDR) {
        return listener->worker->cm->ops->listener_address(listener->uct, &attr->sockaddr);
    }
    return UCS_OK;
}

ucs_status_t ucp_conn_request_query(ucp_conn_request_h request, ucp_conn_request_attr_t *attr)
{
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR) {
        attr->client_address = request->client;
    }
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID) {
        attr->client_id = request->greeting.client_id;
    }
    return UCS_OK;
}
