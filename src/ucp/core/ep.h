/*
 * An endpoint is a user's handle on a peer. The nth endpoint that one worker makes to another pairs
 * with the nth that the other makes back; streams and replies follow that connection.
 */
#ifndef UCP_CORE_EP_H
#define UCP_CORE_EP_H

#include <ucp/core/peer.h>

/* Marks a connection made by socket address. Its two ends differ in the lowest bit. */
#define UCP_CONNECTION_DIALLED UCS_BIT(63)

enum {
    UCP_EP_USER = UCS_BIT(0), /* the user made it; otherwise a message from the peer did */
    UCP_EP_LISTED = UCS_BIT(1),
    UCP_EP_CLOSING = UCS_BIT(2),
    UCP_EP_VISITED = UCS_BIT(3) /* by its peer's failure */
};

typedef struct {
    uint64_t worker; /* 0 if dialled */
    uint64_t connection;
} ucp_ep_key_t;

typedef struct ucp_dial ucp_dial_t;

struct ucp_ep {
    ucp_peer_t *peer;
    ucp_worker_t *worker;
    ucs_status_t status;
    uint8_t flags;
    uint8_t err_mode;
    uint8_t is_stream_held : 1; /* by the receiver's backlog */
    uint8_t holds_stream : 1;   /* the reverse */
    unsigned holders;
    uint64_t remote_connection;
    ucs_list_link_t requests; /* those that are with its peer */
    size_t deferred;          /* how many of them are UCP_REQUEST_DEFERRED */

    struct {
        ucs_list_link_t receives;
        ucs_list_link_t data;
        ucs_list_link_t in_ready;
    } stream;

    ucp_err_handler_t err_handler;
    void *user_data;
    char *name;       /* NULL unless the user gave one */
    ucp_dial_t *dial; /* NULL unless it was made by socket address */
    ucs_list_link_t in_peer;
    ucp_ep_key_t key;
    UT_hash_handle hh;
};

/* The peer's endpoint for a connection, with one hold. NULL if there is no memory. */
ucp_ep_t *ucp_ep_new(ucp_peer_t *peer, uint64_t connection);

ucp_ep_t *ucp_ep_search(ucp_peer_t *peer, uint64_t connection);

/* The endpoint that a message names, or NULL. */
static UCS_F_ALWAYS_INLINE ucp_ep_t *ucp_ep_find(ucp_peer_t *peer, uint64_t connection)
{
    return ucs_likely(peer->last_ep != NULL && peer->last_ep->key.connection == connection)
               ? peer->last_ep
               : ucp_ep_search(peer, connection);
}

/* Keeps an endpoint's memory through callbacks that may close it. */
static inline ucp_ep_t *ucp_ep_hold(ucp_ep_t *ep)
{
    ep->holders++;
    return ep;
}

void ucp_ep_put(ucp_ep_t *ep);

/* Takes it out of the table, so that no message finds it. */
void ucp_ep_unlist(ucp_ep_t *ep);

/* Ends its operations and tells its handler. Does nothing the second time. */
void ucp_ep_fail(ucp_ep_t *ep, ucs_status_t status);

/* The end of any close: the handle is no longer valid. */
void ucp_ep_release(ucp_ep_t *ep);

void ucp_ep_on_close(ucp_peer_t *peer, const ucp_message_t *message);

#endif
