#ifndef UCP_AM_AM_H
#define UCP_AM_AM_H

#include <ucp/core/peer.h>

#define UCP_AM_MAX_ID UINT16_MAX

void ucp_am_on_message(ucp_peer_t *peer, const ucp_message_t *message);

/* The same for a whole UCP_KIND_AM, with `size` bytes after its header. Returns 0, for a link. */
int ucp_am_on_whole(ucp_peer_t *peer, void *record, size_t size);

#endif
