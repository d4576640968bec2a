/* Connection managers, which join a client to a server by socket address. */
#ifndef UCT_BASE_CM_H
#define UCT_BASE_CM_H

#include <uct/base/iface.h>

/* Callbacks run on the service thread, with the worker's async context blocked. */
typedef struct uct_cm_ops {
    void (*close)(uct_cm_h cm);
    ucs_status_t (*listener_create)(uct_cm_h cm, const struct sockaddr *address, socklen_t length,
                                    const uct_listener_params_t *params, uct_listener_h *listener);
    void (*listener_destroy)(uct_listener_h listener);
    ucs_status_t (*listener_reject)(uct_listener_h listener, uct_conn_request_h request);
    ucs_status_t (*listener_address)(uct_listener_h listener, struct sockaddr_storage *address);
    ucs_status_t (*ep_create)(const uct_ep_params_t *params, uct_ep_h *ep_p);
    /* Either may be left zero before the connection is up. */
    void (*ep_addresses)(uct_ep_h ep, struct sockaddr_storage *local,
                         struct sockaddr_storage *remote);
} uct_cm_ops_t;

struct uct_cm {
    /* Its endpoints' interface: ep_connect, ep_disconnect, cm_ep_conn_notify and ep_destroy. */
    uct_iface_t iface;
    const uct_cm_ops_t *ops;
    size_t max_private_data;
};

#endif
