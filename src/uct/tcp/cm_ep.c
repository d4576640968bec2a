/* The connection manager's endpoints. A callback comes last, since it may destroy its endpoint. */

#include <uct/tcp/cm.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    EP_RESOLVING, /* a client whose resolve callback is still to come */
    EP_SILENT,    /* a client that has not made its request */
    EP_REQUESTING,
    EP_ACCEPTED, /* a server that waits for NOTIFY */
    EP_CONNECTED,
    EP_DISCONNECTED,
    EP_FAILED
} ep_state_t;

typedef struct {
    uct_ep_t super;
    uct_tcp_dialog_t *dialog;
    ep_state_t state;
    int disconnecting;
    uct_tcp_host_t host; /* read only if a callback will want the device's name */
    struct sockaddr_storage local;
    struct sockaddr_storage remote;
    void *user_data;
    uct_cm_ep_resolve_callback_t resolve_cb;
    uct_cm_ep_priv_data_pack_callback_t pack_cb;
    uct_cm_ep_client_connect_callback_t connect_cb;
    uct_cm_ep_server_conn_notify_callback_t notify_cb;
    uct_ep_disconnect_cb_t disconnect_cb;
} ep_t;

static uct_tcp_cm_t *cm_of(const ep_t *ep)
{
    return (uct_tcp_cm_t *)ep->super.iface;
}

static int has(const uct_ep_params_t *params, uint64_t field)
{
    return (params->field_mask & field) != 0;
}

static ucs_status_t say_private(ep_t *ep, uct_tcp_event_t type, const void *data, size_t length)
{
    if (length > UCT_TCP_MAX_BODY || (length > 0 && data == NULL)) {
        ucs_error("tcp: private data of %zu bytes is missing or too long; the limit is %d", length,
                  UCT_TCP_MAX_BODY);
        return data != NULL ? UCS_ERR_BUFFER_TOO_SMALL : UCS_ERR_INVALID_PARAM;
    }
    ep->state = type == UCT_TCP_REQUEST ? EP_REQUESTING : EP_ACCEPTED;
    uct_tcp_dialog_say(ep->dialog, type, data, length);
    return UCS_OK;
}

static ucs_status_t say_packed(ep_t *ep, uct_tcp_event_t type, const char *device)
{
    uct_cm_ep_priv_data_pack_args_t args = {.field_mask =
                                                UCT_CM_EP_PRIV_DATA_PACK_ARGS_FIELD_DEVICE_NAME};
    UCS_V_ALIGNED(8) char data[UCT_TCP_MAX_BODY];

    ucs_strncpy_safe(args.dev_name, device, sizeof(args.dev_name));
    ssize_t length = ep->pack_cb(ep->user_data, &args, data);
    return length < 0 ? (ucs_status_t)length : say_private(ep, type, data, length);
}

static ucs_status_t say_given(ep_t *ep, uct_tcp_event_t type, const uct_ep_params_t *params)
{
    return say_private(
        ep, type, has(params, UCT_EP_PARAM_FIELD_PRIV_DATA) ? params->private_data : NULL,
        has(params, UCT_EP_PARAM_FIELD_PRIV_DATA_LENGTH) ? params->private_data_length : 0);
}

static ucs_status_t call_resolve(ep_t *ep, ucs_status_t status)
{
    uct_cm_ep_resolve_args_t args = {.field_mask = UCT_CM_EP_RESOLVE_ARGS_FIELD_DEV_NAME |
                                                   UCT_CM_EP_RESOLVE_ARGS_FIELD_STATUS,
                                     .status = status};

    uct_tcp_cm_name_device(&ep->host, ep->dialog->fd, args.dev_name);
    return ep->resolve_cb(ep->user_data, &args);
}

static void call_connect(ep_t *ep, ucs_status_t status)
{
    uct_tcp_remote_t remote = {0};
    uct_cm_ep_client_connect_args_t args = {.field_mask =
                                                UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_REMOTE_DATA |
                                                UCT_CM_EP_CLIENT_CONNECT_ARGS_FIELD_STATUS,
                                            .remote_data = &remote.data,
                                            .status = status};

    if (status == UCS_OK) {
        uct_tcp_cm_describe_remote(ep->dialog, &remote);
    }
    if (ep->connect_cb != NULL) {
        ep->connect_cb(&ep->super, ep->user_data, &args);
    }
}

static void call_notify(ep_t *ep, ucs_status_t status)
{
    uct_cm_ep_server_conn_notify_args_t args = {
        .field_mask = UCT_CM_EP_SERVER_CONN_NOTIFY_ARGS_FIELD_STATUS, .status = status};

    if (ep->notify_cb != NULL) {
        ep->notify_cb(&ep->super, ep->user_data, &args);
    }
}

static ucs_status_t client_status(int error)
{
    switch (error) {
    case ECONNABORTED: /* stands for the server's REJECT */
        return UCS_ERR_REJECTED;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
    case EPROTO:
        return UCS_ERR_NOT_CONNECTED;
    case ETIMEDOUT:
        return UCS_ERR_TIMED_OUT;
    default:
        return UCS_ERR_UNREACHABLE;
    }
}

static void on_ended(ep_t *ep, int error)
{
    char text[UCS_SOCKADDR_STRING_LEN];
    ep_state_t state = ep->state;

    ucs_debug("tcp: the connection with %s ended: %s",
              ucs_sockaddr_str((struct sockaddr *)&ep->remote, text, sizeof(text)),
              strerror(error));
    ep->state = state == EP_CONNECTED ? EP_DISCONNECTED : EP_FAILED;
    if (state == EP_RESOLVING) {
        call_resolve(ep, client_status(error));
    } else if (state <= EP_REQUESTING) {
        call_connect(ep, client_status(error));
    } else if (state == EP_ACCEPTED) {
        call_notify(ep, UCS_ERR_CONNECTION_RESET);
    } else if (state == EP_CONNECTED && ep->disconnect_cb != NULL) {
        ep->disconnect_cb(&ep->super, ep->user_data);
    }
}

/* A callback that fails knows so itself, and no other is called. */
static void on_reached(ep_t *ep)
{
    char device[UCT_DEVICE_NAME_MAX];
    ucs_status_t status = UCS_OK;

    if (ep->state == EP_RESOLVING) {
        ep->state = EP_SILENT;
        status = call_resolve(ep, UCS_OK);
    } else if (ep->state == EP_SILENT) {
        uct_tcp_cm_name_device(&ep->host, ep->dialog->fd, device);
        status = say_packed(ep, UCT_TCP_REQUEST, device);
    }
    if (status != UCS_OK) {
        ep->state = EP_FAILED;
        uct_tcp_dialog_abort(ep->dialog, ECANCELED);
    }
}

static void on_event(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    ep_t *ep = dialog->owner;

    if (event == UCT_TCP_ENDED) {
        on_ended(ep, dialog->error);
    } else if (event == UCT_TCP_CONNECTED) {
        on_reached(ep);
    } else if (event == UCT_TCP_PENDING && ep->state == EP_REQUESTING) {
        uct_tcp_alarm_cancel(&dialog->alarm); /* the server may take its time */
    } else if (event == UCT_TCP_REJECT && ep->state == EP_REQUESTING) {
        uct_tcp_dialog_abort(dialog, ECONNABORTED);
    } else if (event == UCT_TCP_ACCEPT && ep->state == EP_REQUESTING) {
        ep->state = EP_CONNECTED;
        call_connect(ep, UCS_OK);
    } else if (event == UCT_TCP_NOTIFY && ep->state == EP_ACCEPTED) {
        ep->state = EP_CONNECTED;
        call_notify(ep, UCS_OK);
    } else {
        uct_tcp_dialog_abort(dialog, EPROTO);
    }
}

static ucs_status_t open_dialog(ep_t *ep, int fd)
{
    uct_tcp_socket_keep_alive(fd, cm_of(ep)->keepalive);
    uct_tcp_socket_limit_silence(fd, cm_of(ep)->keepalive);
    ep->dialog = uct_tcp_dialog_open(&cm_of(ep)->agent, fd, on_event, ep);
    return ep->dialog != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static ucs_status_t bind_client(ep_t *ep, const ucs_sock_addr_t *local)
{
    ucs_status_t status = uct_tcp_cm_check_address(local->addr, local->addrlen);
    char text[UCS_SOCKADDR_STRING_LEN];

    uct_tcp_socket_set(ep->dialog->fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (status != UCS_OK || bind(ep->dialog->fd, local->addr, local->addrlen) == 0) {
        return status;
    }
    status = errno == EADDRINUSE ? UCS_ERR_BUSY : UCS_ERR_INVALID_ADDR;
    ucs_error("tcp: cannot connect from %s: %s; choose a free port on an address of this host",
              ucs_sockaddr_str(local->addr, text, sizeof(text)), strerror(errno));
    return status;
}

static ucs_status_t start_client(ep_t *ep, const uct_ep_params_t *params)
{
    const ucs_sock_addr_t *server = params->sockaddr;
    ucs_status_t status = uct_tcp_cm_check_address(server->addr, server->addrlen);
    size_t size = 0;

    if (status != UCS_OK) {
        return status;
    }
    ucs_sockaddr_sizeof(server->addr, &size);
    memcpy(&ep->remote, server->addr, size);

    int fd = uct_tcp_socket(server->addr->sa_family);
    if (fd < 0) {
        ucs_error("tcp: cannot create a socket: %m; check ulimit -n and the address family");
        return UCS_ERR_IO_ERROR;
    }
    status = open_dialog(ep, fd);
    if (status == UCS_OK && has(params, UCT_EP_PARAM_FIELD_LOCAL_SOCKADDR)) {
        status = bind_client(ep, params->local_sockaddr);
    }
    if (status != UCS_OK) {
        return status;
    }

    uct_tcp_dialog_connect(ep->dialog, server->addr);
    ep->state = ep->resolve_cb != NULL ? EP_RESOLVING : EP_SILENT;
    return ep->resolve_cb != NULL || ep->pack_cb != NULL ? uct_tcp_host_read(&ep->host)
                                                         : say_given(ep, UCT_TCP_REQUEST, params);
}

static ucs_status_t start_server(ep_t *ep, const uct_ep_params_t *params, int fd,
                                 const char *device)
{
    ucs_status_t status = fd >= 0 ? open_dialog(ep, fd) : UCS_ERR_CONNECTION_RESET;

    if (status != UCS_OK) {
        return status;
    }
    getpeername(fd, (struct sockaddr *)&ep->remote, &(socklen_t){sizeof(ep->remote)});
    uct_tcp_dialog_listen(ep->dialog);
    return ep->pack_cb != NULL ? say_packed(ep, UCT_TCP_ACCEPT, device)
                               : say_given(ep, UCT_TCP_ACCEPT, params);
}

static ep_t *new_ep(const uct_ep_params_t *params)
{
    ep_t *ep = malloc(sizeof(*ep));

    if (ep != NULL) {
        *ep = (ep_t){
            .super.iface = &params->cm->iface,
            .user_data = has(params, UCT_EP_PARAM_FIELD_USER_DATA) ? params->user_data : NULL,
            .resolve_cb =
                has(params, UCT_EP_PARAM_FIELD_CM_RESOLVE_CB) ? params->cm_resolve_cb : NULL,
            .pack_cb =
                has(params, UCT_EP_PARAM_FIELD_SOCKADDR_PACK_CB) ? params->sockaddr_pack_cb : NULL,
            .connect_cb = has(params, UCT_EP_PARAM_FIELD_SOCKADDR_CONNECT_CB_CLIENT)
                              ? params->sockaddr_cb_client
                              : NULL,
            .notify_cb = has(params, UCT_EP_PARAM_FIELD_SOCKADDR_NOTIFY_CB_SERVER)
                             ? params->sockaddr_cb_server
                             : NULL,
            .disconnect_cb = has(params, UCT_EP_PARAM_FIELD_SOCKADDR_DISCONNECT_CB)
                                 ? params->disconnect_cb
                                 : NULL};
    }
    return ep;
}

/* A connection request is used up whatever the result. Its listener may be another worker's. */
ucs_status_t uct_tcp_cm_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    int is_server = has(params, UCT_EP_PARAM_FIELD_CONN_REQUEST);
    uct_tcp_request_t request = {0};
    int fd = -1;

    if (is_server) {
        request = *(uct_tcp_request_t *)params->conn_request;
        fd = uct_tcp_request_release(params->conn_request);
    } else if (!has(params, UCT_EP_PARAM_FIELD_SOCKADDR) || params->sockaddr == NULL) {
        ucs_error("tcp: an endpoint of a connection manager needs sockaddr or conn_request");
        return UCS_ERR_INVALID_PARAM;
    }

    ep_t *ep = new_ep(params);
    if (ep == NULL) {
        uct_tcp_socket_close(&fd);
        return UCS_ERR_NO_MEMORY;
    }

    ucs_async_context_t *async = cm_of(ep)->agent.async;
    ucs_async_block(async);
    ucs_status_t status =
        is_server ? start_server(ep, params, fd, request.device) : start_client(ep, params);
    if (status == UCS_OK) {
        getsockname(ep->dialog->fd, (struct sockaddr *)&ep->local, &(socklen_t){sizeof(ep->local)});
        *ep_p = &ep->super;
    } else {
        uct_tcp_cm_ep_destroy(&ep->super);
    }
    ucs_async_unblock(async);
    return status;
}

ucs_status_t uct_tcp_cm_ep_connect(uct_ep_h base, const uct_ep_connect_params_t *params)
{
    const uint64_t fields =
        UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA | UCT_EP_CONNECT_PARAM_FIELD_PRIVATE_DATA_LENGTH;
    int has_data = (params->field_mask & fields) == fields;
    ep_t *ep = (ep_t *)base;

    ucs_async_block(cm_of(ep)->agent.async);
    ucs_status_t status = ep->state == EP_FAILED ? UCS_ERR_NOT_CONNECTED : UCS_ERR_ALREADY_EXISTS;
    if (ep->state <= EP_SILENT) {
        status = say_private(ep, UCT_TCP_REQUEST, has_data ? params->private_data : NULL,
                             has_data ? params->private_data_length : 0);
    }
    ucs_async_unblock(cm_of(ep)->agent.async);
    return status;
}

ucs_status_t uct_tcp_cm_ep_notify(uct_ep_h base)
{
    ep_t *ep = (ep_t *)base;

    ucs_async_block(cm_of(ep)->agent.async);
    int is_connected = ep->state == EP_CONNECTED && !ep->disconnecting;
    if (is_connected) {
        uct_tcp_dialog_say(ep->dialog, UCT_TCP_NOTIFY, NULL, 0);
    }
    ucs_async_unblock(cm_of(ep)->agent.async);
    return is_connected ? UCS_OK : UCS_ERR_NOT_CONNECTED;
}

/* Each side's disconnect callback runs when the other has stopped sending. */
ucs_status_t uct_tcp_cm_ep_disconnect(uct_ep_h base, unsigned flags UCS_V_UNUSED)
{
    ep_t *ep = (ep_t *)base;
    ucs_status_t status = UCS_OK;

    ucs_async_block(cm_of(ep)->agent.async);
    if (ep->state < EP_CONNECTED) {
        status = UCS_ERR_BUSY;
    } else if (ep->state == EP_FAILED || ep->disconnecting) {
        status = ep->state == EP_CONNECTED ? UCS_INPROGRESS : UCS_ERR_NOT_CONNECTED;
    } else {
        ep->disconnecting = 1;
        shutdown(ep->dialog->fd, SHUT_WR);
    }
    ucs_async_unblock(cm_of(ep)->agent.async);
    return status;
}

void uct_tcp_cm_ep_addresses(uct_ep_h ep, struct sockaddr_storage *local,
                             struct sockaddr_storage *remote)
{
    *local = ((ep_t *)ep)->local;
    *remote = ((ep_t *)ep)->remote;
}

void uct_tcp_cm_ep_destroy(uct_ep_h base)
{
    ep_t *ep = (ep_t *)base;

    ucs_async_block(cm_of(ep)->agent.async);
    if (ep->dialog != NULL) {
        uct_tcp_dialog_close(ep->dialog);
    }
    ucs_async_unblock(cm_of(ep)->agent.async);
    free(ep->host.ips);
    free(ep);
}
