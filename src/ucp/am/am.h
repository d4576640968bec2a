#ifndef UCP_AM_AM_H
#define UCP_AM_AM_H

#include <ucp/core/peer.h>

#define UCP_AM_MAX_ID UINT16_MAX

void ucp_am_on_message(ucp_peer_t *peer, const ucp_message_t *message);

#endif
