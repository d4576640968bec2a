/* Another worker, as seen over one link. All endpoints to it share its queues. */
#ifndef UCP_CORE_PEER_H
#define UCP_CORE_PEER_H

#include <ucp/core/request.h>
#include <ucp/proto/inflow.h>

typedef struct ucp_loan ucp_loan_t;
typedef struct ucp_spare_rail ucp_spare_rail_t;

struct ucp_peer {
    uct_link_t *link; /* NULL before a client has connected, and after a failure */
    ucp_lane_t *lane; /* NULL before a client has connected */
    ucp_worker_t *worker;

    /* A shorter message may go straight to the link. 0 while anything must go before it. */
    size_t direct_below;
    /* Puts, gets and atomics must go as messages: it has failed, or a fence is not yet passed. */
    int is_fenced;
    int has_sent_gets; /* since the last fence */
    ucs_status_t status;
    int has_lost_data;      /* the failure ended an operation of the user's */
    ucs_status_t rejection; /* its records are dropped, and this progress will close it */

    ucs_list_link_t queue;        /* requests that the link has not taken, or only in part */
    ucs_list_link_t staged;       /* taken, but not yet gone */
    ucs_list_link_t waiting;      /* for an answer, a pull or an offer's data */
    ucs_list_link_t reads;        /* gets and fetches, in the order of their answers */
    ucs_list_link_t held;         /* sends of streams that are held */
    ucs_list_link_t held_flushes; /* behind deferred sends */
    ucs_list_link_t flushes;
    int is_staging;
    uint64_t drains; /* how often the link has emptied its stage */

    uint8_t is_held;      /* by its backlog, so our tagged messages go as offers */
    uint8_t holds_sender; /* the reverse */
    size_t deferred;      /* requests that are UCP_REQUEST_DEFERRED */
    uint64_t deferrals;   /* how many there have been */

    uint64_t reads_sent;
    uint64_t writes_sent;
    ucp_ack_t acked;
    uint64_t refusal_reported;
    ucp_ack_t serving;
    ucs_time_t patience_ends; /* for a slow target; 0 until progress first finds it so */
    unsigned gets_alone;      /* small gets still to do without it, since it was slow */
    uint32_t invitation;
    uint32_t chunks_claimed; /* by the helper, if the last invitation did not wait for them */
    int has_helped;
    _Atomic uint64_t epoch; /* in place of a board's, on the link to this same worker */

    ucp_inflow_t inflow;
    /*
     * The record in hand finished the last posted receive, so the next is better left in the link:
     * the user is likely to post for it, and it would have to be copied twice.
     */
    int is_sated;

    /* Unused unless the link has a device. */
    ucp_loan_t *loans;
    ucp_spare_rail_t *spare_rails;
    ucp_request_t *unconfirmed; /* in reads, for short puts that no barrier has followed */
    size_t transfers;           /* requests that the device holds */

    ucp_ep_t *last_ep; /* the one that the last message named */
    ucs_list_link_t eps;
    uint64_t next_connection;
    uint64_t next_pair; /* of endpoints to this same worker that are not loops */
    uint64_t id;
    unsigned holders;
    ucs_list_link_t in_worker;
    ucs_list_link_t in_unsettled;
    ucs_list_link_t in_owed_acks;
    ucs_list_link_t in_slow_targets;
    ucs_list_link_t in_resting;
};

extern const uct_link_client_t ucp_link_client, ucp_link_client_with_offload;

/* With one hold, the caller's or the link's. A client's has no link, and only queues. */
ucp_peer_t *ucp_peer_create(ucp_worker_t *worker, uct_link_t *link);

static inline ucp_peer_t *ucp_peer_hold(ucp_peer_t *peer)
{
    peer->holders++;
    return peer;
}

void ucp_peer_put(ucp_peer_t *peer);

/* The peer on a link, which is made if it is new. NULL if there is no memory. */
ucp_peer_t *ucp_peer_of(uct_link_t *link);

void ucp_peer_on_link_failed(uct_link_t *link, ucs_status_t status, const char *reason);

/* Fails the peer and closes its link. Not from within a transport's progress. */
void ucp_peer_close(ucp_peer_t *peer, ucs_status_t status);

/* Lets go of the link, and ends all that depends on it. reason may be NULL. */
void ucp_peer_fail(ucp_peer_t *peer, ucs_status_t status, const char *reason);

/* For a message that breaks the protocol, or that there is no memory for. */
void ucp_peer_reject(ucp_peer_t *peer, ucs_status_t status) __attribute__((cold));

/* The same for a link whose record found no memory for a peer. */
void ucp_peer_refuse_link(uct_link_t *link) __attribute__((cold));

/* Ends an endpoint's requests with a status, or with UCS_INPROGRESS lets them go on without it. */
void ucp_peer_disown(ucp_peer_t *peer, ucp_ep_t *ep, ucs_status_t status);

/* Unlinks a request that is with a peer, and completes it. */
void ucp_peer_end_request(ucp_request_t *req, ucs_status_t status);

static inline _Atomic uint64_t *ucp_peer_epoch(ucp_peer_t *peer, ucp_board_t *board)
{
    return board ? &board->epoch : &peer->epoch;
}

static UCS_F_ALWAYS_INLINE void ucp_list_join_once(ucs_list_link_t *head, ucs_list_link_t *link)
{
    if (ucs_list_is_empty(link)) {
        ucs_list_add_tail(head, link);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_peer_unsettle(ucp_peer_t *peer)
{
    ucp_list_join_once(&peer->worker->unsettled, &peer->in_unsettled);
}

#endif
