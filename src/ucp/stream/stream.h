#ifndef UCP_STREAM_STREAM_H
#define UCP_STREAM_STREAM_H

#include <ucp/core/ep.h>

void ucp_stream_on_message(ucp_peer_t *peer, const ucp_message_t *message);

/* Ends a posted receive early. One that has data keeps it, and succeeds if that is enough. */
void ucp_stream_cancel(ucp_request_t *req, ucs_status_t status);
void ucp_stream_end_receives(ucp_ep_t *ep, ucs_status_t status);

/* Drops the data that nobody has received. */
void ucp_stream_discard(ucp_ep_t *ep);

/* Lets ucp_stream_worker_poll() report the endpoint, if it has data and the user knows it. */
void ucp_stream_note_ready(ucp_ep_t *ep);

/* Whether the long message in hand is a stream's. */
int ucp_stream_is_arriving(const ucp_peer_t *peer);

#endif
