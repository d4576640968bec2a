/* The connection manager and its listeners. */

#include <uct/tcp/cm.h>
#include <uct/tcp/tcp.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    struct uct_listener super;
    uct_tcp_acceptor_t acceptor;
    ucs_list_link_t requests; /* their dialogs */
    uct_tcp_host_t host;
    uct_cm_listener_conn_request_callback_t cb;
    void *user_data;
} listener_t;

ucs_status_t uct_tcp_cm_check_address(const struct sockaddr *address, size_t length)
{
    size_t size;

    if (address == NULL || length < sizeof(struct sockaddr_in) ||
        !ucs_sockaddr_is_known_af(address) || ucs_sockaddr_sizeof(address, &size) != UCS_OK ||
        length < size) {
        ucs_error("tcp: a socket address is missing, cut short or of another family; give a whole "
                  "IPv4 or IPv6 address");
        return UCS_ERR_INVALID_PARAM;
    }
    return UCS_OK;
}

void uct_tcp_cm_describe_remote(const uct_tcp_dialog_t *dialog, uct_tcp_remote_t *remote)
{
    struct sockaddr *address = (struct sockaddr *)&remote->address;

    remote->address = (struct sockaddr_storage){.ss_family = AF_INET};
    getpeername(dialog->fd, address, &(socklen_t){sizeof(remote->address)});

    uct_tcp_local_ip_t peer = {.ip = uct_tcp_ip_of(address), .selected = 1};
    remote->data = (uct_cm_remote_data_t){
        .field_mask = UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR | UCT_CM_REMOTE_DATA_FIELD_DEV_ADDR_LENGTH |
                      UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA |
                      UCT_CM_REMOTE_DATA_FIELD_CONN_PRIV_DATA_LENGTH,
        .dev_addr = (const uct_device_addr_t *)remote->device_address,
        .dev_addr_length =
            uct_tcp_host_pack(&(uct_tcp_host_t){.count = 1, .ips = &peer}, remote->device_address),
        .conn_priv_data = dialog->message.body,
        .conn_priv_data_length = dialog->message.length};
}

void uct_tcp_cm_name_device(const uct_tcp_host_t *host, int fd, char *name)
{
    const uct_tcp_local_ip_t *local = uct_tcp_host_find_socket(host, fd);

    ucs_strncpy_safe(name, local != NULL ? local->device : "", UCT_DEVICE_NAME_MAX);
}

int uct_tcp_request_release(uct_tcp_request_t *request)
{
    ucs_async_context_t *async = request->dialog->agent->async;

    ucs_async_block(async);
    int error = request->dialog->error;
    int fd = uct_tcp_dialog_release(request->dialog);
    ucs_async_unblock(async);

    free(request);
    if (error != 0) {
        uct_tcp_socket_close(&fd);
    }
    return fd;
}

/* The caller left, or spoke out of turn. The server learns of that when it answers. */
static void on_waiting_caller(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    if (event != UCT_TCP_ENDED) {
        uct_tcp_dialog_abort(dialog, EPROTO);
    }
}

static void on_request(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    listener_t *listener = ucs_container_of(dialog->owner, listener_t, acceptor);
    uct_tcp_request_t *request = event == UCT_TCP_REQUEST ? malloc(sizeof(*request)) : NULL;
    uct_tcp_remote_t remote;
    size_t address_size = 0;

    if (request == NULL) {
        uct_tcp_dialog_close(dialog);
        return;
    }
    request->dialog = dialog;
    dialog->owner = request;
    dialog->cb = on_waiting_caller;
    ucs_list_add_tail(&listener->requests, &dialog->list);
    uct_tcp_socket_keep_alive(dialog->fd, ((uct_tcp_cm_t *)listener->super.cm)->keepalive);
    uct_tcp_dialog_say(dialog, UCT_TCP_PENDING, NULL, 0);

    uct_tcp_cm_describe_remote(dialog, &remote);
    ucs_sockaddr_sizeof((struct sockaddr *)&remote.address, &address_size);
    uct_tcp_cm_name_device(&listener->host, dialog->fd, request->device);

    uct_cm_listener_conn_request_args_t args = {
        .field_mask = UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_DEV_NAME |
                      UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CONN_REQUEST |
                      UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_REMOTE_DATA |
                      UCT_CM_LISTENER_CONN_REQUEST_ARGS_FIELD_CLIENT_ADDR,
        .conn_request = request,
        .remote_data = &remote.data,
        .client_address = {(struct sockaddr *)&remote.address, address_size}};
    memcpy(args.dev_name, request->device, sizeof(args.dev_name));
    listener->cb(&listener->super, listener->user_data, &args);
}

static void end_request(uct_tcp_request_t *request)
{
    int fd = uct_tcp_request_release(request);

    uct_tcp_socket_close(&fd);
}

static ucs_status_t reject(uct_listener_h listener, uct_conn_request_h conn_request)
{
    ucs_async_context_t *async = ((uct_tcp_cm_t *)listener->cm)->agent.async;
    uct_tcp_request_t *request = conn_request;

    ucs_async_block(async);
    uct_tcp_dialog_say(request->dialog, UCT_TCP_REJECT, NULL, 0);
    end_request(request);
    ucs_async_unblock(async);
    return UCS_OK;
}

static void destroy_listener(uct_listener_h base)
{
    ucs_async_context_t *async = ((uct_tcp_cm_t *)base->cm)->agent.async;
    listener_t *listener = (listener_t *)base;
    uct_tcp_dialog_t *dialog, *next;

    ucs_async_block(async);
    uct_tcp_acceptor_close(&listener->acceptor);
    ucs_list_for_each_safe(dialog, next, &listener->requests, list) {
        end_request(dialog->owner);
    }
    ucs_async_unblock(async);
    free(listener->host.ips);
    free(listener);
}

static ucs_status_t refuse_listener(const struct sockaddr *address, int error)
{
    char text[UCS_SOCKADDR_STRING_LEN];

    /* Programs look for a free port by trying. */
    ucs_log(error == EADDRINUSE ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR,
            "tcp: cannot listen on %s: %s; %s", ucs_sockaddr_str(address, text, sizeof(text)),
            strerror(error),
            error == EMFILE ? "raise ulimit -n" : "choose a free port on an address of this host");
    return error == EADDRINUSE      ? UCS_ERR_BUSY
           : error == EADDRNOTAVAIL ? UCS_ERR_INVALID_ADDR
                                    : ucs_status_from_errno(error);
}

static ucs_status_t create_listener(uct_cm_h base, const struct sockaddr *address, socklen_t length,
                                    const uct_listener_params_t *params, uct_listener_h *listener_p)
{
    uct_tcp_cm_t *cm = (uct_tcp_cm_t *)base;
    int backlog = params->field_mask & UCT_LISTENER_PARAM_FIELD_BACKLOG ? params->backlog : INT_MAX;
    ucs_status_t status = uct_tcp_cm_check_address(address, length);

    if (status != UCS_OK) {
        return status;
    }
    if (backlog <= 0 || !(params->field_mask & UCT_LISTENER_PARAM_FIELD_CONN_REQUEST_CB) ||
        params->conn_request_cb == NULL) {
        ucs_error("tcp: a listener needs conn_request_cb, and a backlog above 0 if it has one");
        return UCS_ERR_INVALID_PARAM;
    }

    listener_t *listener = malloc(sizeof(*listener));
    if (listener == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *listener = (listener_t){.super.cm = base,
                             .acceptor.fd = -1,
                             .cb = params->conn_request_cb,
                             .user_data = params->field_mask & UCT_LISTENER_PARAM_FIELD_USER_DATA
                                              ? params->user_data
                                              : NULL};
    ucs_list_head_init(&listener->requests);

    status = uct_tcp_host_read(&listener->host);
    ucs_async_block(cm->agent.async);
    if (status == UCS_OK) {
        int error =
            uct_tcp_acceptor_open(&listener->acceptor, &cm->agent, address, backlog, on_request);
        status = error != 0 ? refuse_listener(address, error) : UCS_OK;
    }
    if (status == UCS_OK) {
        *listener_p = &listener->super;
    } else {
        destroy_listener(&listener->super);
    }
    ucs_async_unblock(cm->agent.async);
    return status;
}

static ucs_status_t listener_address(uct_listener_h listener, struct sockaddr_storage *address)
{
    return getsockname(((listener_t *)listener)->acceptor.fd, (struct sockaddr *)address,
                       &(socklen_t){sizeof(*address)}) == 0
               ? UCS_OK
               : ucs_status_from_errno(errno);
}

static void close_cm(uct_cm_h cm)
{
    uct_tcp_agent_cleanup(&((uct_tcp_cm_t *)cm)->agent);
    free(cm);
}

ucs_status_t uct_tcp_cm_open(uct_worker_h worker, uct_cm_h *cm_p)
{
    static const uct_cm_ops_t ops = {.close = close_cm,
                                     .listener_create = create_listener,
                                     .listener_destroy = destroy_listener,
                                     .listener_reject = reject,
                                     .listener_address = listener_address,
                                     .ep_create = uct_tcp_cm_ep_create,
                                     .ep_addresses = uct_tcp_cm_ep_addresses};
    uct_tcp_config_t config;
    ucs_status_t status =
        ucs_config_parser_fill_opts(&config, &uct_tcp_config_table, UCS_DEFAULT_ENV_PREFIX, 0);

    if (status != UCS_OK) {
        return status;
    }

    uct_tcp_cm_t *cm = malloc(sizeof(*cm));
    if (cm == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *cm = (uct_tcp_cm_t){.super = {.iface.ops = {.ep_connect = uct_tcp_cm_ep_connect,
                                                 .ep_disconnect = uct_tcp_cm_ep_disconnect,
                                                 .cm_ep_conn_notify = uct_tcp_cm_ep_notify,
                                                 .ep_destroy = uct_tcp_cm_ep_destroy},
                                   .ops = &ops,
                                   .max_private_data = UCT_TCP_MAX_BODY},
                         .keepalive = config.keepalive};
    status = uct_tcp_agent_init(&cm->agent, uct_worker_async(worker));
    if (status != UCS_OK) {
        free(cm);
        return status;
    }
    *cm_p = &cm->super;
    return UCS_OK;
}
