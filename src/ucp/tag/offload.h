/*
 * Tag offload. Every posted receive is in the worker's list, and some are also in a device's. One
 * goes there only if no older receive that stays in software could take the same message. A message
 * that the device did not match meets the worker's list as usual, and takes its receive back.
 */
#ifndef UCP_TAG_OFFLOAD_H
#define UCP_TAG_OFFLOAD_H

#include <ucp/core/peer.h>
#include <uct/base/tag.h>

typedef enum {
    UCP_OFFLOAD_POSTED,
    UCP_OFFLOAD_MATCHED,
    UCP_OFFLOAD_MATCHED_SW_RNDV,
    UCP_OFFLOAD_CANCELLED,
    UCP_OFFLOAD_HELD_LIST_FULL,
    UCP_OFFLOAD_HELD_NON_CONTIGUOUS,
    UCP_OFFLOAD_HELD_WILDCARD,
    UCP_OFFLOAD_HELD_SOFTWARE_PENDING,
    UCP_OFFLOAD_HELD_NO_INTERFACE,
    UCP_OFFLOAD_HELD_REGISTRATION,
    UCP_OFFLOAD_UNEXPECTED_EAGER,
    UCP_OFFLOAD_UNEXPECTED_RNDV,
    UCP_OFFLOAD_UNEXPECTED_SW_RNDV,
    UCP_OFFLOAD_LAST
} ucp_offload_event_t;

struct ucp_offload {
    ucp_lane_t *first_lane; /* to bring a message of at least the threshold */
    int has_several_lanes;
    struct ucp_offload_sender *senders; /* from then on */

    /* Receives that stay in software. Those for one tag are indexed, by their `link`. */
    ucp_tag_index_t by_tag;
    size_t num_wildcards;

    ucs_list_link_t slots;
    ucs_list_link_t spare_slots[UCP_MAX_LANES]; /* with their bounce buffers */

    uint64_t counts[UCP_OFFLOAD_LAST];
    ucs_stats_node_t *stats;
};

/* offload.c: which receives go to a device. All but the first two need worker->offload. */

/* Once the lanes are open. Does nothing unless one of them matches tags. */
ucs_status_t ucp_offload_init(ucp_worker_t *worker);
/* Once they are closed. */
void ucp_offload_cleanup(ucp_worker_t *worker);
/* For a receive that has just joined the worker's list. */
void ucp_offload_consider(ucp_request_t *req);
void ucp_offload_note_message(ucp_lane_t *lane, ucp_tag_t tag, size_t length);
/*
 * Before a receive leaves the worker's list, for a message from `lane` or with NULL for any other
 * cause. Returns 0 if a device has matched it, and then has taken it from the list.
 */
int ucp_offload_reclaim(ucp_request_t *req, const ucp_lane_t *lane);

/* offload_slot.c: a receive that a device has. */

/* Returns UCP_OFFLOAD_POSTED, or why not. */
ucp_offload_event_t ucp_offload_post(ucp_request_t *req, ucp_lane_t *lane);
/* As ucp_offload_reclaim(), and leaves it to neither side. */
int ucp_offload_recall(ucp_request_t *req, const ucp_lane_t *lane);
/* Once the devices have stopped. Cancels their receives; only matched ones run a callback. */
void ucp_offload_drop_slots(ucp_worker_t *worker);
void ucp_offload_free_spares(ucp_offload_t *offload);

/* offload_wire.c: tagged messages on a lane that matches them. */

static inline int ucp_offload_reaches(const ucp_peer_t *peer)
{
    return peer->worker->offload != NULL && peer->link != NULL && peer->link->iface->tags != NULL;
}

void ucp_offload_set_callbacks(ucp_lane_t *lane, uct_iface_params_t *params);
/* These two return what a link's send() does, or why the message cannot be sent. */
ucs_status_t ucp_offload_send_eager(ucp_peer_t *peer, ucp_tag_t tag, ucp_dt_iter_t *data);
ucs_status_t ucp_offload_send_first(ucp_peer_t *peer, ucp_request_t *req, unsigned form);
/* For a receive that the device has ended. */
void ucp_offload_acknowledge(ucp_lane_t *lane, uct_tag_context_t *context, uint64_t immediate,
                             ucs_status_t status);
/*
 * Makes a message of a rendezvous request, given what the device knew of the offer. Returns its
 * sender, or NULL if that has gone.
 */
ucp_peer_t *ucp_offload_read_request(ucp_lane_t *lane, const void *header, size_t length,
                                     ucp_offer_t *offer, ucp_message_t *message);

#endif
