/* The connection manager. Its connections carry only the dialog that wire.h describes. */
#ifndef UCT_TCP_CM_H
#define UCT_TCP_CM_H

#include <uct/base/cm.h>
#include <uct/tcp/dialog.h>
#include <uct/tcp/host.h>

typedef struct uct_tcp_cm {
    struct uct_cm super;
    uct_tcp_agent_t agent;
    double keepalive;
} uct_tcp_cm_t;

/* A caller that the server has yet to accept or reject; its dialog's owner. */
typedef struct uct_tcp_request {
    uct_tcp_dialog_t *dialog;
    char device[UCT_DEVICE_NAME_MAX];
} uct_tcp_request_t;

/* The peer's side of a dialog, as callbacks see it. */
typedef struct uct_tcp_remote {
    uct_cm_remote_data_t data;
    struct sockaddr_storage address;
    char device_address[UCT_TCP_MAX_DEVICE_ADDRESS];
} uct_tcp_remote_t;

ucs_status_t uct_tcp_cm_open(uct_worker_h worker, uct_cm_h *cm_p);

/* Takes the private data from the dialog's last message. */
void uct_tcp_cm_describe_remote(const uct_tcp_dialog_t *dialog, uct_tcp_remote_t *remote);

/* Names the device that has the socket's address; empty if none has. */
void uct_tcp_cm_name_device(const uct_tcp_host_t *host, int fd, char *name);

/* Refuses, with a message, what is not a whole IPv4 or IPv6 address. */
ucs_status_t uct_tcp_cm_check_address(const struct sockaddr *address, size_t length);

/* Frees the request, and returns its socket; or -1 if the caller has gone. */
int uct_tcp_request_release(uct_tcp_request_t *request);

ucs_status_t uct_tcp_cm_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);
ucs_status_t uct_tcp_cm_ep_connect(uct_ep_h ep, const uct_ep_connect_params_t *params);
ucs_status_t uct_tcp_cm_ep_notify(uct_ep_h ep);
ucs_status_t uct_tcp_cm_ep_disconnect(uct_ep_h ep, unsigned flags);
void uct_tcp_cm_ep_addresses(uct_ep_h ep, struct sockaddr_storage *local,
                             struct sockaddr_storage *remote);
void uct_tcp_cm_ep_destroy(uct_ep_h ep);

#endif
