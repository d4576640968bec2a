/*
 * usage: server PORT        listens on 127.0.0.1, and prints what one client sends
 *        server PORT TEXT   sends TEXT as an active message
 */
#include "common.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <string.h>

#define TEXT_ID 1

static ucp_worker_h worker;
static bool is_done;

/* Operations report their own failures, so all that is left is to stop waiting. */
static void on_peer_gone(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)arg, (void)ep, (void)status;
    is_done = true;
}

static ucp_ep_h open_endpoint(ucp_ep_params_t params)
{
    ucp_ep_h ep;

    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.cb = on_peer_gone;
    check(ucp_ep_create(worker, &params, &ep), "create an endpoint");
    return ep;
}

static void on_client(ucp_conn_request_h request, void *arg)
{
    (void)arg;
    open_endpoint(
        (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request});
}

static ucs_status_t on_text(void *arg, const void *header, size_t header_length, void *data,
                            size_t length, const ucp_am_recv_param_t *param)
{
    (void)arg, (void)header, (void)header_length;
    /* Otherwise the data is still with its sender, and ucp_am_recv_data_nbx would fetch it. */
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        printf("received: %.*s\n", (int)length, (const char *)data);
    }
    return UCS_OK;
}

static void serve(ucs_sock_addr_t address)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .id = TEXT_ID,
                                      .cb = on_text};
    ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                  UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                    .sockaddr = address,
                                    .conn_handler.cb = on_client};
    ucp_listener_h listener;

    check(ucp_worker_set_am_recv_handler(worker, &handler), "set the handler");
    check(ucp_listener_create(worker, &params, &listener), "listen");
    puts("listening");
    fflush(stdout);
    while (!is_done) {
        if (ucp_worker_progress(worker) == 0) {
            check(ucp_worker_wait(worker), "sleep");
        }
    }
    ucp_listener_destroy(listener);
}

static void call(ucs_sock_addr_t address, const char *text)
{
    const ucp_request_param_t eager = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_AM_SEND_FLAG_EAGER};
    ucp_ep_h ep = open_endpoint(
        (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                          .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                          .sockaddr = address});

    finish(worker, ucp_am_send_nbx(ep, TEXT_ID, NULL, 0, text, strlen(text), &eager), "send");
    finish(worker, ucp_ep_close_nbx(ep, &(ucp_request_param_t){0}), "close");
}

int main(int argc, char **argv)
{
    unsigned long port = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    struct sockaddr_in local = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    ucs_sock_addr_t address = {(struct sockaddr *)&local, sizeof(local)};
    ucp_context_h context;

    if (port == 0 || port > UINT16_MAX || argc > 3) {
        fprintf(stderr, "usage: %s PORT [TEXT]\n", argv[0]);
        return EXIT_FAILURE;
    }
    worker = start(UCP_FEATURE_AM | UCP_FEATURE_WAKEUP, &context);
    if (argc == 3) {
        call(address, argv[2]);
    } else {
        serve(address);
    }
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return EXIT_SUCCESS;
}
