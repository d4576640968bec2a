/* Finding a peer: by its worker's address, or by dialling a listener that then sends one. */
#ifndef UCP_WIREUP_WIREUP_H
#define UCP_WIREUP_WIREUP_H

#include <ucp/core/ep.h>
#include <uct/base/cm.h>

/* From malloc. */
ucs_status_t ucp_address_pack(const ucp_worker_t *worker, unsigned flags, ucp_address_t **address_p,
                              size_t *length_p);

/* Opens a link on the best lane that reaches the address, which has at most max_length bytes. */
ucs_status_t ucp_address_connect(ucp_worker_t *worker, const ucp_address_t *address,
                                 size_t max_length, ucp_peer_t **peer_p);

/* Something that a connection manager reported on the service thread, for progress to act on. */
typedef struct ucp_cm_event {
    ucs_list_link_t link;
    void (*handle)(struct ucp_cm_event *event);
} ucp_cm_event_t;

void ucp_cm_event_post(ucp_worker_t *worker, ucp_cm_event_t *event);
unsigned ucp_cm_events_handle(ucp_worker_t *worker);
ucs_status_t ucp_cm_open(ucp_worker_t *worker);

/* What a client sends its listener. Its worker's address follows. */
typedef struct {
    uint64_t connection; /* the number of the server's end */
    uint64_t client_id;
} UCS_S_PACKED ucp_greeting_t;

struct ucp_conn_request {
    ucp_cm_event_t event;
    ucs_list_link_t in_listener;
    ucp_listener_h listener;
    uct_conn_request_h uct;
    struct sockaddr_storage client;
    size_t address_length;
    ucp_greeting_t greeting;
    char address[];
};

/* The socket of a dialled endpoint serves only to swap addresses; data takes the best lane. */
struct ucp_dial {
    ucp_cm_event_t event;
    ucp_ep_t *ep;
    uct_ep_h uct; /* NULL once that is over */
    ucs_status_t status;
    void *reply; /* the server's worker address */
    size_t reply_length;
    struct sockaddr_storage local;
    struct sockaddr_storage remote;
};

ucs_status_t ucp_dial_client(ucp_worker_t *worker, const ucp_ep_params_t *params, ucp_ep_t **ep_p);

/* Uses up the request, whatever the result. */
ucs_status_t ucp_dial_accept(ucp_worker_t *worker, ucp_conn_request_h request, ucp_ep_t **ep_p);

/* Closes an endpoint's socket, if it has one. */
void ucp_dial_hang_up(ucp_ep_t *ep);

void ucp_conn_request_free(ucp_conn_request_h request);

/* Destroys the listeners that the user has not, and the connection manager. */
void ucp_listeners_cleanup(ucp_worker_t *worker);

#endif
