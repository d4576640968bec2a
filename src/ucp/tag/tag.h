#ifndef UCP_TAG_TAG_H
#define UCP_TAG_TAG_H

#include <ucp/core/peer.h>

void ucp_tag_on_message(ucp_peer_t *peer, const ucp_message_t *message);

/* For a receive that a device has matched to the message. */
void ucp_tag_deliver(ucp_peer_t *peer, const ucp_message_t *message, ucp_request_t *req);

/* Gives the worker's late receive, if any, the message that waits for it. */
void ucp_tag_match_late(ucp_worker_t *worker);

/* Ends a posted receive, unless it turns out that a device has matched it. */
void ucp_tag_cancel(ucp_request_t *req);

/* Drops a worker's posted receives and unexpected messages, and runs no callback. */
void ucp_tag_cleanup(ucp_worker_t *worker);

/* Takes a posted receive for a message, and notes the message in it. */
static UCS_F_ALWAYS_INLINE void ucp_tag_match(ucp_tag_queue_t *queue, ucp_request_t *req,
                                              ucp_tag_t tag, size_t length)
{
    ucp_tag_posted_remove(queue, &req->posted);
    req->flags &= ~UCP_REQUEST_POSTED;
    req->info = (ucp_tag_recv_info_t){tag, length};
}

#endif
