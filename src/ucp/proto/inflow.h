/* The long message that a peer is in the middle of sending. There is one at most. */
#ifndef UCP_PROTO_INFLOW_H
#define UCP_PROTO_INFLOW_H

#include <ucp/core/worker.h>
#include <ucp/dt/iter.h>
#include <ucp/proto/wire.h>

/* Generic datatypes get data in multiples of this, wherever the transport cut it. */
#define UCP_INFLOW_UNIT 64

typedef struct ucp_sink {
    /* Where data goes now, or NULL to drop it. If this is NULL, the inflow's iter serves. */
    ucp_dt_iter_t *(*destination)(ucp_peer_t *peer);
    /* If not NULL, takes data in place of the destination. */
    void (*consume)(ucp_peer_t *peer, const void *data, size_t length);
    void (*finish)(ucp_peer_t *peer, void *target, ucs_status_t status);
} ucp_sink_t;

typedef struct ucp_inflow {
    size_t remaining;
    const ucp_sink_t *sink; /* NULL drops the data */
    void *target;
    uint64_t token; /* the sink's */
    ucp_dt_iter_t *iter;
    ucp_dt_iter_t memory; /* for a sink that has no request */
    int is_cut;           /* the last data ended where the transport chose */
    unsigned carried;
    char carry[UCP_INFLOW_UNIT];
} ucp_inflow_t;

/* The first record of a message, parsed. */
typedef struct ucp_message {
    ucp_kind_t kind;
    unsigned form;
    const void *header;
    void *data;    /* what follows the header */
    size_t size;   /* of that */
    size_t length; /* of the whole message's data */
    const ucp_offer_t *offer;
} ucp_message_t;

/* Sends a long message's data to a sink. An inflow drops its data until this is called. */
static inline void ucp_inflow_direct(ucp_inflow_t *inflow, const ucp_sink_t *sink, void *target,
                                     ucp_dt_iter_t *iter)
{
    inflow->sink = sink;
    inflow->target = target;
    inflow->iter = iter;
}

static inline void ucp_inflow_to_memory(ucp_inflow_t *inflow, const ucp_sink_t *sink, void *target,
                                        void *buffer)
{
    ucp_dt_iter_init_bytes(&inflow->memory, buffer, inflow->remaining);
    ucp_inflow_direct(inflow, sink, target, &inflow->memory);
}

/* Passes on what has gone to memory so far, and then the rest, to a receive. */
void ucp_inflow_redirect(ucp_inflow_t *inflow, const ucp_sink_t *sink, ucp_request_t *req);

void ucp_inflow_receive(ucp_peer_t *peer, const void *data, size_t length, int is_cut);
void *ucp_inflow_place(uct_link_t *link, size_t *length_p);

/* Ends the message, if there is one. */
void ucp_inflow_finish(ucp_peer_t *peer, ucs_status_t status);

#endif
