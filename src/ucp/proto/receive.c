/* Parses each record from a link, and hands it to its protocol. */
#include <ucp/am/am.h>
#include <ucp/proto/backlog.h>
#include <ucp/proto/rails.h>
#include <ucp/proto/rendezvous.h>
#include <ucp/rma/rma.h>
#include <ucp/stream/stream.h>
#include <ucp/tag/tag.h>

static void finish_data(ucp_peer_t *peer, void *target, ucs_status_t status)
{
    ucp_request_t *req = target;

    if (status == UCS_OK) {
        status = req->kind == UCP_KIND_PULL ? ucp_request_received(req) : req->iter.status;
    }
    ucp_peer_end_request(req, status);
    ucp_flush_check(peer);
}

static const ucp_sink_t data_sink = {.finish = finish_data};

/* A request that is gone was cancelled, or found its data another way. */
static void on_data(ucp_peer_t *peer, const ucp_message_t *message)
{
    ucp_request_t *req = ucp_send_find(peer, *(const uint64_t *)message->header);

    peer->gets_alone = 0;
    peer->patience_ends = 0;
    if (req == NULL) {
        return;
    }
    if (req->kind != UCP_KIND_GET && req->kind != UCP_KIND_ATOMIC && req->kind != UCP_KIND_PULL) {
        ucp_peer_reject(peer, UCS_ERR_IO_ERROR);
    } else if (message->form == UCP_FORM_LONG) {
        req->flags &= ~UCP_REQUEST_TAKEOVER;
        ucp_inflow_direct(&peer->inflow, &data_sink, req, &req->iter);
    } else {
        ucp_dt_iter_unpack(&req->iter, message->data, message->size);
        finish_data(peer, req, UCS_OK);
    }
}

static void on_answer(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_answer_t *answer = message->header;
    uint64_t request = message->kind == UCP_KIND_MATCHED ? ucp_rails_offer_of(peer, answer->request)
                                                         : answer->request;

    ucp_rails_reclaim(peer, request);
    ucp_send_end(peer, request, ucp_wire_status(answer->status));
}

static void ignore(ucp_peer_t *peer UCS_V_UNUSED, const ucp_message_t *message UCS_V_UNUSED)
{
}

static void (*const handlers[UCP_KIND_LAST])(ucp_peer_t *, const ucp_message_t *) = {
    [UCP_KIND_TAG] = ucp_tag_on_message,
    [UCP_KIND_SYNC] = ucp_tag_on_message,
    [UCP_KIND_AM] = ucp_am_on_message,
    [UCP_KIND_AM_REPLY] = ucp_am_on_message,
    [UCP_KIND_STREAM] = ucp_stream_on_message,
    [UCP_KIND_PUT] = ucp_rma_on_put,
    [UCP_KIND_DATA] = on_data,
    [UCP_KIND_GET] = ucp_rma_on_get,
    [UCP_KIND_ATOMIC] = ucp_rma_on_atomic,
    [UCP_KIND_FENCE] = ucp_rma_on_fence,
    [UCP_KIND_PULL] = ucp_rendezvous_on_pull,
    [UCP_KIND_ANSWER] = on_answer,
    [UCP_KIND_MATCHED] = on_answer,
    [UCP_KIND_HELP] = ucp_copy_on_help,
    [UCP_KIND_ACK] = ucp_flush_on_ack,
    [UCP_KIND_CLOSE] = ucp_ep_on_close,
    [UCP_KIND_HOLD] = ucp_backlog_on_hold,
    [UCP_KIND_PAUSE] = ignore};

static UCS_F_ALWAYS_INLINE int parse(unsigned id, char *data, size_t length, ucp_message_t *message)
{
    ucp_kind_t kind = id & UCP_KIND_MASK;
    unsigned form = id & ~UCP_KIND_MASK;
    size_t prefix = 0;

    if (form == UCP_FORM_LONG && kind <= UCP_KIND_DATA) {
        prefix = sizeof(uint64_t);
    } else if (form == UCP_FORM_OFFER && kind <= UCP_KIND_AM_REPLY) {
        prefix = sizeof(ucp_offer_t);
    } else if (form != UCP_FORM_WHOLE || kind >= UCP_KIND_LAST) {
        return 0;
    }

    size_t data_at = prefix + ucp_header_size(kind);
    if (length < data_at) {
        return 0;
    }
    *message = (ucp_message_t){.kind = kind,
                               .form = form,
                               .header = data + prefix,
                               .data = data + data_at,
                               .size = length - data_at,
                               .length = prefix ? *(const uint64_t *)data : length - data_at,
                               .offer = form == UCP_FORM_OFFER ? (ucp_offer_t *)data : NULL};
    return form != UCP_FORM_LONG || message->length > 0;
}

static UCS_F_NOINLINE int receive_any(uct_link_t *link, unsigned id, void *data, size_t length)
{
    ucp_peer_t *peer = link->owner ?: ucp_peer_of(link);
    ucp_message_t message;

    if (ucs_unlikely(peer == NULL)) {
        ucp_peer_refuse_link(link);
        return 0;
    }
    if (ucs_unlikely(peer->rejection != UCS_OK)) {
        return 0;
    }

    peer->is_sated = 0;
    if (id >= UCP_ID_PIECE) {
        ucp_inflow_receive(peer, data, length, id == UCT_LINK_ID_PAYLOAD);
    } else if (ucs_likely(parse(id, data, length, &message))) {
        if (ucs_unlikely(peer->inflow.remaining > 0)) {
            int is_pause = message.kind == UCP_KIND_PAUSE && ucp_stream_is_arriving(peer);

            ucp_inflow_finish(peer, is_pause ? UCS_OK : UCS_ERR_CONNECTION_RESET);
        }
        if (message.form == UCP_FORM_LONG) {
            peer->inflow.remaining = message.length;
        }
        handlers[message.kind](peer, &message);
    } else {
        ucp_peer_reject(peer, UCS_ERR_IO_ERROR);
    }
    return peer->is_sated;
}

static UCS_F_NOINLINE int copy_and_complete(ucp_request_t *req, const void *data)
{
    const ucp_tag_queue_t *posted = &req->worker->posted;

    ucp_dt_iter_unpack(&req->iter, data, req->info.length);
    ucp_request_complete(req, ucp_request_received(req));
    return posted->length == 0;
}

/* The commonest records are spelt out: a whole message, which the oldest receive or a handler
 * wants. */
static int receive(uct_link_t *link, unsigned id, void *data, size_t length)
{
    ucp_peer_t *peer = link->owner;
    size_t size = length - sizeof(uint64_t);

    if (ucs_unlikely(peer == NULL || peer->inflow.remaining > 0 || peer->rejection != UCS_OK ||
                     size > length)) {
        return receive_any(link, id, data, length);
    }
    if (id != UCP_KIND_TAG) {
        return id == UCP_KIND_AM ? ucp_am_on_whole(peer, data, size)
                                 : receive_any(link, id, data, length);
    }

    ucp_tag_queue_t *posted = &peer->worker->posted;
    ucp_request_t *req = ucs_list_head(&posted->list, ucp_request_t, posted.link);
    const ucp_tag_t *tag = data;
    if (ucs_unlikely(posted->length == 0 || posted->indexes != NULL ||
                     !ucp_tag_matches(*tag, req->posted.tag, req->posted.mask))) {
        return receive_any(link, id, data, length);
    }

    ucp_tag_match(posted, req, *tag, size);
    if (size > UCS_COPY_SHORT || size > req->iter.length || req->iter.type != UCP_DATATYPE_CONTIG ||
        req->cb.send != NULL || (req->flags & UCP_REQUEST_RELEASED)) {
        return copy_and_complete(req, tag + 1);
    }
    int was_last = posted->length == 0;
    ucs_copy_short(req->iter.buffer, tag + 1, size);
    __atomic_store_n(&req->status, UCS_OK, __ATOMIC_RELEASE);
    return was_last;
}

const uct_link_client_t ucp_link_client = {.receive = receive,
                                           .place = ucp_inflow_place,
                                           .writable = ucp_send_on_writable,
                                           .failed = ucp_peer_on_link_failed};

/* A device must see every tagged message of its lane, and its receives cannot be taken unasked. */
static int receive_with_offload(uct_link_t *link, unsigned id, void *data, size_t length)
{
    if ((id & UCP_KIND_MASK) > UCP_KIND_SYNC) {
        return receive(link, id, data, length);
    }
    return receive_any(link, link->iface->tags ? UCP_KIND_LAST : id, data, length);
}

const uct_link_client_t ucp_link_client_with_offload = {.receive = receive_with_offload,
                                                        .place = ucp_inflow_place,
                                                        .writable = ucp_send_on_writable,
                                                        .failed = ucp_peer_on_link_failed};
