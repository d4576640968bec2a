/* Tells people how each size goes to a peer that has a link. */
#ifndef UCP_CORE_PROTOCOLS_H
#define UCP_CORE_PROTOCOLS_H

#include <ucp/core/peer.h>

/* Writes to the log if stream is NULL. */
void ucp_protocols_print(const ucp_peer_t *peer, FILE *stream);

#endif
