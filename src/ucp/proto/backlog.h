/*
 * A worker's backlog is the memory of tagged and stream data that nothing has received. Past its
 * limit, whoever adds to it is told to hold: tagged messages then come as offers, and a stream's
 * sends wait with their sender. Nothing else stops, so a receive that is posted still gets its
 * data.
 */
#ifndef UCP_PROTO_BACKLOG_H
#define UCP_PROTO_BACKLOG_H

#include <ucp/core/desc.h>
#include <ucp/core/ep.h>

ucp_desc_t *ucp_backlog_allocate(ucp_peer_t *peer, ucp_ep_t *stream, size_t size);

/* A descriptor for a stream's data, or for a tagged message if that is NULL. */
static UCS_F_ALWAYS_INLINE ucp_desc_t *ucp_backlog_add(ucp_peer_t *peer, ucp_ep_t *stream,
                                                       size_t size)
{
    ucp_desc_t *desc = ucp_desc_from_pool(peer->worker, size);

    return ucs_likely(desc != NULL) ? desc : ucp_backlog_allocate(peer, stream, size);
}

void ucp_backlog_drop_spares(ucp_worker_t *worker);

/* Lets the sender of a stream go on. */
void ucp_backlog_release_stream(ucp_ep_t *ep);

/* The sender's side. */
void ucp_backlog_on_hold(ucp_peer_t *peer, const ucp_message_t *message);

#endif
