/*
 * Rendezvous: the sender makes an offer, and waits. The receiver either copies the data itself and
 * answers, or pulls it, and it then comes as an ordinary long message.
 */
#ifndef UCP_PROTO_RENDEZVOUS_H
#define UCP_PROTO_RENDEZVOUS_H

#include <ucp/proto/send.h>

/* Gets an offer's data into a receive, and completes that. */
void ucp_rendezvous_accept(ucp_peer_t *peer, const ucp_offer_t *offer, ucp_request_t *req);

/* Completes a receive that has its data, once the answer to the sender's request has left. */
void ucp_rendezvous_answer(ucp_peer_t *peer, ucp_request_t *req, uint64_t request);

/* Asks the sender for the data of its offer. */
void ucp_rendezvous_pull(ucp_peer_t *peer, ucp_request_t *req, uint64_t offer, size_t length);

void ucp_rendezvous_on_pull(ucp_peer_t *peer, const ucp_message_t *message);

/* A copy between two processes of one host. */
typedef struct {
    void *local;
    uct_region_t remote;
    size_t length;
    uct_copy_direction_t direction;
    uint64_t offer; /* how the peer finds its side: by this, or else by the key */
    uint64_t key;
    int wants_no_help;
} ucp_copy_t;

#define UCP_COPY_FAILED_IN_USE UCS_ERR_BUSY

/*
 * Does the copy before it returns. The peer takes a share if it is progressing meanwhile. If it
 * stalls in that, the result is UCS_INPROGRESS: the copy is done, but the peer may use the buffer
 * until it has answered a later message. UCP_COPY_FAILED_IN_USE is the same for a copy that failed.
 */
ucs_status_t ucp_copy_shared(ucp_peer_t *peer, const ucp_copy_t *copy);

/* Waits for such a peer, however long it takes. */
void ucp_copy_await_straggler(ucp_peer_t *peer);

void ucp_copy_on_help(ucp_peer_t *peer, const ucp_message_t *message);

#endif
