#ifndef UCP_TAG_TAG_H
#define UCP_TAG_TAG_H

#include <ucp/core/peer.h>

extern const ucp_sink_t ucp_tag_request_sink;

void ucp_tag_on_message(ucp_peer_t *peer, const ucp_message_t *message);

/* Gives the worker's late receive, if any, the message that waits for it. */
void ucp_tag_match_late(ucp_worker_t *worker);

/* Drops a worker's posted receives and unexpected messages, and runs no callback. */
void ucp_tag_cleanup(ucp_worker_t *worker);

/* Takes the receive that a message matches, if any, and notes the message in it. */
static UCS_F_ALWAYS_INLINE ucp_request_t *ucp_tag_take_receive(ucp_tag_queue_t *queue,
                                                               ucp_tag_t tag, size_t length)
{
    ucp_tag_posted_t *posted = ucp_tag_posted_find(queue, tag);

    if (posted == NULL) {
        return NULL;
    }
    ucp_tag_posted_remove(queue, posted);

    ucp_request_t *req = ucs_container_of(posted, ucp_request_t, posted);
    req->flags &= ~UCP_REQUEST_POSTED;
    req->info = (ucp_tag_recv_info_t){tag, length};
    return req;
}

#endif
