/*
 * Rendezvous by devices. The sender lends its buffer to one device or several, the rails, and the
 * receiver reads a share over each.
 *
 * A loan lasts until the receiver has answered or pulled, even if its offer was withdrawn, because
 * a read with a dead key would end the link. Withdrawing raises the sender's beacon instead. The
 * receiver reads that last, and pulls if it has changed.
 *
 * A device that matches tags reads no beacon, so an offer to one is withdrawn by killing its key.
 * On such a lane the receiver therefore reads the beacon first as well.
 */
#ifndef UCP_PROTO_RAILS_H
#define UCP_PROTO_RAILS_H

#include <ucp/proto/send.h>

#define UCP_MIN_LOAN (16 * UCS_KBYTE) /* below this, copying costs less than registering */

/* Two ports that face each other. */
typedef struct {
    ucp_lane_t *lane;
    unsigned remote_rank; /* among the peer's lanes of this transport */
    uct_link_address_t address;
} ucp_rail_t;

/*
 * Pairs the lanes of one transport with a peer's addresses on it, best first, as the peer would.
 * `sibling` is any such lane. Returns how many pairs there are.
 */
unsigned ucp_rails_match(const ucp_lane_t *sibling, const uct_link_address_t *remote,
                         unsigned num_remote, ucp_rail_t rails[UCP_MAX_LANES]);

/* Notes the pairs after the first, which is the peer's link. */
void ucp_rails_keep(ucp_peer_t *peer, const ucp_rail_t *rails, unsigned count);

/* The sender. An offer that cannot be lent stays as it was. */
void ucp_rails_lend(ucp_peer_t *peer, const ucp_request_t *req, ucp_offer_t *offer);
/* Lends it over one rail, and returns it as the data of a device's rendezvous; or NULL. */
uct_device_op_t *ucp_rails_lend_to_device(ucp_peer_t *peer, const ucp_request_t *req,
                                          ucp_offer_t *offer);
void ucp_rails_end_loan(ucp_peer_t *peer, uint64_t offer);
/* The offer that was lent to a device under a cookie, or UCP_ID_NONE. */
uint64_t ucp_rails_offer_of(ucp_peer_t *peer, uint32_t cookie);
/* For an offer that has been withdrawn. */
void ucp_rails_revoke(ucp_peer_t *peer, uint64_t offer);
void ucp_rails_forget(ucp_peer_t *peer);

static inline void ucp_rails_reclaim(ucp_peer_t *peer, uint64_t offer)
{
    if (peer->loans != NULL) {
        ucp_rails_end_loan(peer, offer);
    }
}

/* The receiver. Returns whether it has taken charge of the request. */
int ucp_rails_fetch(ucp_peer_t *peer, const ucp_offer_t *offer, ucp_request_t *req, size_t length);

#endif
