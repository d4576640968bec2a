#include <ucp/proto/send.h>

#include <ucp/dt/stage.h>
#include <ucp/proto/rails.h>
#include <ucp/rma/rma.h>
#include <ucp/tag/offload.h>

/* A generic datatype packs at least this much at a time, to spread the cost of its calls. */
#define MIN_PIECE (8 * UCS_KBYTE)
#define MAX_PIECE (32 * UCS_KBYTE)
/* Only progress hears of a hold, so a stream sends no more than this without it. */
#define MAX_STREAM_BURST (4 * UCS_MBYTE)

static int is_am(ucp_kind_t kind)
{
    return kind == UCP_KIND_AM || kind == UCP_KIND_AM_REPLY;
}

int ucp_send_name(ucp_request_t *req)
{
    if (req->id == UCP_ID_NONE) {
        req->id = ucp_ids_add(&req->worker->request_ids, req, ++req->worker->request_generation);
    }
    return req->id != UCP_ID_NONE;
}

ucp_request_t *ucp_send_find(ucp_peer_t *peer, uint64_t id)
{
    ucp_request_t *req = ucp_ids_find(&peer->worker->request_ids, id);
    unsigned sent = UCP_REQUEST_STARTED | UCP_REQUEST_AWAITS;

    return req != NULL && req->peer == peer && (req->flags & sent) == sent ? req : NULL;
}

void ucp_send_end(ucp_peer_t *peer, uint64_t id, ucs_status_t status)
{
    ucp_request_t *req = ucp_send_find(peer, id);

    if (req != NULL) {
        ucp_peer_end_request(req, status);
        ucp_flush_check(peer);
    }
}

static unsigned choose_form(const ucp_peer_t *peer, const ucp_request_t *req)
{
    const uct_link_limits_t *limits = &peer->lane->limits;
    size_t rendezvous = peer->link->is_distant && req->iter.type == UCP_DATATYPE_CONTIG
                            ? limits->rendezvous_distant
                        : is_am(req->kind) ? limits->rendezvous_am
                                           : limits->rendezvous;

    if (req->kind >= UCP_KIND_GET) {
        return UCP_FORM_WHOLE;
    }
    if (req->kind == UCP_KIND_SYNC && ucp_offload_reaches(peer)) {
        return UCP_FORM_OFFER;
    }
    if (req->kind <= UCP_KIND_AM_REPLY && !(req->flags & UCP_REQUEST_EAGER) &&
        ((req->flags & UCP_REQUEST_RENDEZVOUS) || req->iter.length >= rendezvous)) {
        return UCP_FORM_OFFER;
    }
    if (is_am(req->kind)) {
        return req->iter.length + req->send.header.am.user_length <= UCP_MAX_WHOLE_AM
                   ? UCP_FORM_WHOLE
                   : UCP_FORM_LONG;
    }
    return req->iter.length <= limits->whole ? UCP_FORM_WHOLE : UCP_FORM_LONG;
}

static void write_offer(ucp_peer_t *peer, const ucp_request_t *req, ucp_offer_t *offer)
{
    *offer = (ucp_offer_t){.length = req->iter.length, .request = req->id};
    if (peer->link->ops->copy != NULL && req->iter.type == UCP_DATATYPE_CONTIG) {
        offer->source = uct_region_describe(req->iter.buffer, req->iter.length);
        offer->epoch = atomic_load(ucp_peer_epoch(peer, peer->link->board_out));
    } else if (peer->link->ops->device != NULL) {
        ucp_rails_lend(peer, req, offer);
    }
}

static void account_start(ucp_peer_t *peer, ucp_request_t *req, unsigned form)
{
    req->flags &= ~UCP_REQUEST_RENDEZVOUS;
    req->flags |= UCP_REQUEST_STARTED;
    if (form == UCP_FORM_OFFER) {
        req->flags |= UCP_REQUEST_RENDEZVOUS | UCP_REQUEST_AWAITS;
        ucp_lane_count(peer->lane, UCP_PROTOCOL_RENDEZVOUS, req->iter.length);
    } else if (req->kind <= UCP_KIND_STREAM) {
        /* The rest of a paused message is not another. */
        if (form == UCP_FORM_WHOLE || req->iter.offset == 0) {
            ucp_lane_count(peer->lane, UCP_PROTOCOL_EAGER, req->iter.length);
        }
    } else if (req->kind == UCP_KIND_PUT || req->kind == UCP_KIND_GET ||
               req->kind == UCP_KIND_ATOMIC) {
        ucp_rma_note_sent(peer, req);
    }
}

static size_t prefix_size(unsigned form)
{
    return form == UCP_FORM_OFFER  ? sizeof(ucp_offer_t)
           : form == UCP_FORM_LONG ? sizeof(uint64_t)
                                   : 0;
}

/* Writes all of a first record but its data. */
static void write_head(ucp_peer_t *peer, const ucp_request_t *req, unsigned form, char *head,
                       size_t size)
{
    size_t header_at = prefix_size(form), user_at = header_at + ucp_header_size(req->kind);

    if (size > user_at) {
        memset(head + size - sizeof(uint64_t), 0, sizeof(uint64_t));
        memcpy(head + user_at, req->send.user_header, req->send.header.am.user_length);
    }
    ucs_copy_words(head + header_at, &req->send.header, user_at - header_at);
    if (form == UCP_FORM_OFFER) {
        write_offer(peer, req, (ucp_offer_t *)head);
    } else if (form == UCP_FORM_LONG) {
        *(uint64_t *)head = ucp_dt_iter_left(&req->iter);
    }
}

/* A send that only a hold makes an offer is still owed what a flush promises an eager one. */
static UCS_F_NOINLINE unsigned choose_held_form(ucp_peer_t *peer, ucp_request_t *req, unsigned form)
{
    if (req->kind > UCP_KIND_SYNC) {
        return form;
    }
    if (form != UCP_FORM_OFFER) {
        ucp_flush_defer(peer, req);
    }
    return UCP_FORM_OFFER;
}

static ucs_status_t send_first(ucp_peer_t *peer, ucp_request_t *req)
{
    uct_link_t *link = peer->link;
    unsigned form = choose_form(peer, req);

    if (ucs_unlikely(peer->is_held)) {
        form = choose_held_form(peer, req, form);
    }

    unsigned id = req->kind | form | (form == UCP_FORM_LONG ? UCT_LINK_MORE : 0);
    size_t user_length = is_am(req->kind) ? req->send.header.am.user_length : 0;
    size_t size = prefix_size(form) + ucp_header_size(req->kind) +
                  ucs_align_up_pow2(user_length, sizeof(uint64_t));
    size_t length = form == UCP_FORM_WHOLE && req->kind < UCP_KIND_GET ? req->iter.length : 0;
    uint64_t head[(sizeof(ucp_offer_t) + sizeof(ucp_header_t) + UCP_AM_SHORT_USER_HEADER) /
                  sizeof(uint64_t)];
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    char *room;

    if (form == UCP_FORM_OFFER && !ucp_send_name(req)) {
        return UCS_ERR_NO_MEMORY;
    }
    if (req->kind <= UCP_KIND_SYNC && ucs_unlikely(ucp_offload_reaches(peer))) {
        status = ucp_offload_send_first(peer, req, form);
    } else if (size <= sizeof(head) && (length == 0 || req->iter.type == UCP_DATATYPE_CONTIG)) {
        write_head(peer, req, form, (char *)head, size);
        status = link->ops->send(link, id, head, size, req->iter.buffer, length);
        req->iter.offset += status == UCS_ERR_NO_RESOURCE ? 0 : length;
    } else if ((room = link->ops->reserve(link, size + length)) != NULL) {
        if (length > 0 && ucp_dt_iter_pack_all(&req->iter, room + size) != UCS_OK) {
            link->ops->commit(link, UCP_ID_PIECE, 0);
            return req->iter.status;
        }
        write_head(peer, req, form, room, size);
        status = link->ops->commit(link, id, size + length);
    }
    if (status >= UCS_OK) {
        account_start(peer, req, form);
    } else {
        ucp_rails_reclaim(peer, req->id);
    }
    return status;
}

static ucs_status_t send_fragment(ucp_peer_t *peer, ucp_dt_iter_t *iter)
{
    uct_link_t *link = peer->link;
    size_t fragment = ucs_min(peer->lane->limits.fragment, ucp_dt_iter_left(iter));
    size_t length;
    const void *span = ucp_dt_iter_span(iter, &length);

    if (span != NULL && length >= ucs_min(fragment, UCT_LINK_MAX_RECORD)) {
        length = ucs_min(length, fragment);
        unsigned more = length < fragment && length <= 2 * MAX_PIECE ? UCT_LINK_MORE : 0;
        ucs_status_t status =
            link->ops->send(link, UCT_LINK_ID_PAYLOAD | more, NULL, 0, span, length);
        if (status != UCS_ERR_NO_RESOURCE) {
            ucp_dt_iter_skip(iter, length);
        }
        return status;
    }

    length = ucs_min(span ? fragment : ucs_max(fragment, (size_t)MIN_PIECE), (size_t)MAX_PIECE);
    void *room = link->ops->reserve(link, length);
    if (room == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }
    length = ucp_dt_iter_pack(iter, room, length);
    unsigned more = ucp_dt_iter_left(iter) > 0 ? UCT_LINK_MORE : 0;
    ucs_status_t status =
        link->ops->commit(link, (span ? UCT_LINK_ID_PAYLOAD : UCP_ID_PIECE) | more, length);
    return length ? status : iter->status;
}

static int has_fragments(const ucp_request_t *req)
{
    return req->kind < UCP_KIND_GET && !(req->flags & UCP_REQUEST_RENDEZVOUS) &&
           ucp_dt_iter_left(&req->iter) > 0;
}

static int is_held(const ucp_request_t *req)
{
    return req->kind == UCP_KIND_STREAM && req->ep != NULL && req->ep->is_stream_held;
}

/* Ends a stream's long message here, so that the request can start again from its offset. */
static ucs_status_t pause_stream(ucp_peer_t *peer, ucp_request_t *req)
{
    ucs_status_t status = peer->link->ops->send(peer->link, UCP_KIND_PAUSE, "", 0, NULL, 0);

    if (status == UCS_INPROGRESS) {
        ucp_send_note_staged(peer);
    }
    if (status >= UCS_OK) {
        req->flags &= ~UCP_REQUEST_STARTED;
    }
    return status;
}

static UCS_F_NOINLINE ucs_status_t rest(ucp_peer_t *peer)
{
    ucp_list_join_once(&peer->worker->resting, &peer->in_resting);
    ucp_worker_want_chores(peer->worker);
    return UCS_ERR_NO_RESOURCE;
}

/* Returns what the link said of the last record, or why the request cannot go on. */
static ucs_status_t send_records(ucp_peer_t *peer, ucp_request_t *req)
{
    size_t from = req->iter.offset;
    ucs_status_t status = UCS_OK;

    if (!(req->flags & UCP_REQUEST_STARTED)) {
        status = send_first(peer, req);
    }
    while (status >= UCS_OK) {
        if (status == UCS_INPROGRESS) {
            ucp_send_note_staged(peer);
        }
        if (!has_fragments(req)) {
            break;
        }
        if (req->kind == UCP_KIND_STREAM && req->iter.offset - from >= MAX_STREAM_BURST) {
            return rest(peer);
        }
        status = send_fragment(peer, &req->iter);
    }
    return status;
}

static ucs_status_t transmit(ucp_peer_t *peer, ucp_request_t *req)
{
    if (req->kind == UCP_KIND_FLUSH) {
        return UCS_OK;
    }
    if (ucs_unlikely(is_held(req))) {
        return req->flags & UCP_REQUEST_STARTED ? pause_stream(peer, req) : UCS_OK;
    }
    if (!(req->flags & UCP_REQUEST_GUARDED)) {
        return send_records(peer, req);
    }

    ucp_memory_enter(peer->worker);
    if (ucp_ids_find(&req->worker->context->memory_keys, req->send.guard) == NULL) {
        req->flags &= ~(UCP_REQUEST_GUARDED | UCP_REQUEST_STARTED);
        req->kind = UCP_KIND_ANSWER;
        req->send.header.answer.status = UCS_ERR_INVALID_ADDR;
    }
    ucs_status_t status = send_records(peer, req);
    ucp_memory_leave(peer->worker);
    return status;
}

/* The request is in no list, and its last record is sent, unless it is held. */
static void retire(ucp_peer_t *peer, ucp_request_t *req, ucs_status_t status)
{
    if (ucs_unlikely(is_held(req)) && status >= UCS_OK) {
        ucs_list_add_tail(&peer->held, &req->link);
        ucp_flush_defer(peer, req);
        return;
    }

    ucs_list_head_init(&req->link);
    ucp_dt_stage_release(&req->iter);
    if (ucs_unlikely(status < UCS_OK)) {
        /* Any record tells the receiver that a long message stops here. */
        if ((req->flags & UCP_REQUEST_STARTED) || req->kind == UCP_KIND_DATA) {
            ucp_send_answer(peer, req->kind == UCP_KIND_DATA ? req->send.header.word : UCP_ID_NONE,
                            status);
        }
        ucp_peer_end_request(req, status);
    } else if (req->kind == UCP_KIND_FLUSH) {
        ucp_flush_await(peer, req);
    } else if (req->flags & UCP_REQUEST_AWAITS) {
        int is_read = req->kind == UCP_KIND_GET || req->kind == UCP_KIND_ATOMIC;
        ucs_list_add_tail(is_read ? &peer->reads : &peer->waiting, &req->link);
    } else if (status == UCS_INPROGRESS) {
        ucs_list_add_tail(&peer->staged, &req->link);
    } else {
        ucp_peer_end_request(req, UCS_OK);
    }
}

static void enqueue(ucp_peer_t *peer, ucp_request_t *req)
{
    ucs_list_add_tail(&peer->queue, &req->link);
    peer->direct_below = 0;
    ucp_peer_unsettle(peer);
}

void ucp_send_start(ucp_peer_t *peer, ucp_request_t *req, ucp_kind_t kind)
{
    ucs_status_t status = peer->status;

    req->kind = kind;
    req->peer = peer;
    req->flags &= ~(UCP_REQUEST_STARTED | UCP_REQUEST_FENCED);
    if (status == UCS_OK) {
        status = peer->link != NULL && ucs_list_is_empty(&peer->queue) ? transmit(peer, req)
                                                                       : UCS_ERR_NO_RESOURCE;
    }
    if (status == UCS_ERR_NO_RESOURCE) {
        enqueue(peer, req);
    } else {
        retire(peer, req, status);
    }
}

void ucp_send_resume(ucp_peer_t *peer)
{
    while (peer->link != NULL && !ucs_list_is_empty(&peer->queue)) {
        ucp_request_t *req = ucs_list_head(&peer->queue, ucp_request_t, link);
        ucs_status_t status = transmit(peer, req);

        if (status == UCS_ERR_NO_RESOURCE) {
            return;
        }
        ucs_list_del(&req->link);
        retire(peer, req, status);
    }
    if (peer->link != NULL && !peer->is_held) {
        peer->direct_below = ucs_min(peer->lane->limits.whole + 1, peer->lane->limits.rendezvous);
    }
}

void ucp_send_retry_held(ucp_peer_t *peer)
{
    ucs_list_link_t *next = peer->queue.next;

    if (!ucs_list_is_empty(&peer->held)) {
        if (next != &peer->queue &&
            (ucs_container_of(next, ucp_request_t, link)->flags & UCP_REQUEST_STARTED)) {
            next = next->next;
        }
        ucs_list_splice_tail(next, &peer->held);
        peer->direct_below = 0;
    }
    ucp_send_resume(peer);
}

void ucp_send_resume_resting(ucp_worker_t *worker)
{
    UCS_LIST_HEAD(peers);

    ucs_list_splice_tail(&peers, &worker->resting);
    while (!ucs_list_is_empty(&peers)) {
        ucp_peer_t *peer = ucs_list_head(&peers, ucp_peer_t, in_resting);

        ucs_list_del_init(&peer->in_resting);
        ucp_send_resume(peer);
    }
}

void ucp_send_on_writable(uct_link_t *link)
{
    ucp_peer_t *peer = link->owner;
    UCS_LIST_HEAD(gone);

    if (peer == NULL || peer->link == NULL) {
        return;
    }
    peer->is_staging = 0;
    peer->drains++;
    ucs_list_splice_tail(&gone, &peer->staged);
    while (!ucs_list_is_empty(&gone)) {
        ucp_peer_end_request(ucs_list_head(&gone, ucp_request_t, link), UCS_OK);
    }
    ucp_flush_check(peer);
    ucp_send_resume(peer);
}

ucs_status_ptr_t ucp_send_staged(ucp_ep_t *ep, const ucp_request_param_t *param)
{
    ucp_send_note_staged(ep->peer);
    if (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
        return ucp_request_needless(ep->worker, param);
    }

    ucp_request_t *req = ucp_request_new(ep->worker, param, UCP_REQUEST_SEND);
    if (req == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    ucp_send_bind(req, ep);
    req->kind = UCP_KIND_TAG;
    req->peer = ep->peer;
    ucs_list_add_tail(&ep->peer->staged, &req->link);
    return ucp_request_hand_out(req, param);
}

ucs_status_ptr_t ucp_send_request(ucp_ep_t *ep, ucp_request_t *req, ucp_kind_t kind,
                                  const ucp_request_param_t *param)
{
    ucs_status_t status = ep->status;

    if (status == UCS_OK && (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        status = UCS_ERR_NO_RESOURCE;
    }
    ucp_send_bind(req, ep);
    if (status == UCS_OK && (req->flags & UCP_REQUEST_AWAITS) && !ucp_send_name(req)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status != UCS_OK) {
        ucs_list_del(&req->in_ep);
        return ucp_request_abandon(req, status);
    }

    if (kind == UCP_KIND_SYNC) {
        req->send.header.tag.request = req->id;
    } else if (kind == UCP_KIND_GET || kind == UCP_KIND_ATOMIC) {
        req->send.header.rma.request = req->id;
    }
    ucp_send_start(ep->peer, req, kind);
    return ucp_request_result(req, param);
}

void ucp_send_control(ucp_peer_t *peer, unsigned id, const void *header, const void *data,
                      size_t length)
{
    ucp_kind_t kind = id & UCP_KIND_MASK;
    size_t header_size = ucp_header_size(kind);

    if (peer->status != UCS_OK || ucp_send_at_once(peer, id, header, data, length)) {
        return;
    }

    ucp_request_t *req = ucp_request_new(peer->worker, NULL, UCP_REQUEST_SEND);
    if (req == NULL) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
        return;
    }
    /* The data is kept behind the header, whose union has room to spare. */
    char *kept = (char *)&req->send.header + header_size;
    memcpy(&req->send.header, header, header_size);
    ucs_copy(kept, data, length);
    ucp_dt_iter_init_bytes(&req->iter, kept, length);
    ucp_send_bind(req, NULL);
    req->kind = kind;
    req->peer = peer;
    enqueue(peer, req);
}
