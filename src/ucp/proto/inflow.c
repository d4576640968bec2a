#include <ucp/proto/inflow.h>

#include <ucp/core/peer.h>

static ucp_dt_iter_t *destination(ucp_peer_t *peer)
{
    const ucp_sink_t *sink = peer->inflow.sink;

    if (sink == NULL) {
        return NULL;
    }
    return sink->destination ? sink->destination(peer) : peer->inflow.iter;
}

/* Some generic datatypes, such as MPICH's, cannot unpack part of a number. */
static void unpack_in_units(ucp_inflow_t *inflow, ucp_dt_iter_t *iter, const char *data,
                            size_t length)
{
    if (inflow->carried > 0) {
        size_t taken = ucs_min(length, (size_t)UCP_INFLOW_UNIT - inflow->carried);

        memcpy(inflow->carry + inflow->carried, data, taken);
        inflow->carried += taken;
        data += taken;
        length -= taken;
        if (inflow->carried < UCP_INFLOW_UNIT && inflow->remaining > 0) {
            return;
        }
        ucp_dt_iter_unpack(iter, inflow->carry, inflow->carried);
    }

    inflow->carried = inflow->remaining > 0 ? length % UCP_INFLOW_UNIT : 0;
    ucp_dt_iter_unpack(iter, data, length - inflow->carried);
    memcpy(inflow->carry, data + length - inflow->carried, inflow->carried);
}

static void unpack(ucp_inflow_t *inflow, ucp_dt_iter_t *iter, const void *data, size_t length)
{
    if (ucs_unlikely(iter->type == UCP_DATATYPE_GENERIC && inflow->is_cut)) {
        unpack_in_units(inflow, iter, data, length);
    } else {
        ucp_dt_iter_unpack(iter, data, length);
    }
}

void ucp_inflow_redirect(ucp_inflow_t *inflow, const ucp_sink_t *sink, ucp_request_t *req)
{
    ucp_inflow_direct(inflow, sink, req, &req->iter);
    unpack(inflow, &req->iter, inflow->memory.buffer, inflow->memory.offset);
}

void ucp_inflow_finish(ucp_peer_t *peer, ucs_status_t status)
{
    const ucp_sink_t *sink = peer->inflow.sink;

    peer->inflow.sink = NULL;
    peer->inflow.remaining = 0;
    peer->inflow.carried = 0;
    if (sink != NULL) {
        sink->finish(peer, peer->inflow.target, status);
    }
}

void ucp_inflow_receive(ucp_peer_t *peer, const void *data, size_t length, int is_cut)
{
    ucp_inflow_t *inflow = &peer->inflow;
    ucp_dt_iter_t *iter;

    if (ucs_unlikely(length > inflow->remaining)) {
        ucp_peer_reject(peer, UCS_ERR_IO_ERROR);
        return;
    }

    inflow->remaining -= length;
    inflow->is_cut = is_cut;
    if (inflow->sink != NULL && inflow->sink->consume != NULL) {
        inflow->sink->consume(peer, data, length);
    } else if ((iter = destination(peer)) != NULL) {
        unpack(inflow, iter, data, length);
    }
    if (inflow->remaining == 0) {
        ucp_inflow_finish(peer, UCS_OK);
    }
}

void *ucp_inflow_place(uct_link_t *link, size_t *length_p)
{
    ucp_peer_t *peer = link->owner;
    ucp_dt_iter_t *iter = peer ? destination(peer) : NULL;
    void *span = iter ? ucp_dt_iter_span(iter, length_p) : NULL;

    if (span != NULL) {
        *length_p = ucs_min(*length_p, peer->inflow.remaining);
    }
    return span;
}
