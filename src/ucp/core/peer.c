/* The life of a peer, and the ways in which its requests end. */
#include <ucp/core/peer.h>

#include <ucp/core/protocols.h>
#include <ucp/proto/rails.h>
#include <ucp/proto/rendezvous.h>
#include <ucp/rma/rma.h>

#include <stdlib.h>

#define NUM_REQUEST_LISTS 7

/* Flushes come last, since how they end depends on whether anything before them was lost. */
static ucs_list_link_t *request_list(ucp_peer_t *peer, unsigned i)
{
    ucs_list_link_t *lists[NUM_REQUEST_LISTS] = {&peer->waiting, &peer->reads, &peer->staged,
                                                 &peer->held,    &peer->queue, &peer->held_flushes,
                                                 &peer->flushes};

    return lists[i];
}

ucp_peer_t *ucp_peer_create(ucp_worker_t *worker, uct_link_t *link)
{
    ucp_peer_t *peer = calloc(1, sizeof(*peer));

    if (peer == NULL) {
        return NULL;
    }
    peer->worker = worker;
    peer->holders = 1;
    for (unsigned i = 0; i < NUM_REQUEST_LISTS; i++) {
        ucs_list_head_init(request_list(peer, i));
    }
    ucs_list_head_init(&peer->eps);
    ucs_list_head_init(&peer->in_unsettled);
    ucs_list_head_init(&peer->in_owed_acks);
    ucs_list_head_init(&peer->in_slow_targets);
    ucs_list_head_init(&peer->in_resting);
    ucs_list_add_tail(&worker->peers, &peer->in_worker);

    if (link != NULL) {
        link->owner = peer;
        peer->link = link;
        peer->lane = link->iface->client_arg;
        peer->id = link->remote_id;
        if (worker->context->shows_protocols && !peer->lane->has_shown_protocols) {
            peer->lane->has_shown_protocols = 1;
            ucp_protocols_print(peer, NULL);
        }
        ucp_send_resume(peer);
    }
    return peer;
}

ucp_peer_t *ucp_peer_of(uct_link_t *link)
{
    const ucp_lane_t *lane = link->iface->client_arg;

    return link->owner || link->is_refused ? link->owner : ucp_peer_create(lane->worker, link);
}

static void note_rejection(ucp_worker_t *worker, uint64_t id, ucs_status_t status)
{
    ucs_error("cutting off worker %016lx: %s", id,
              status == UCS_ERR_NO_MEMORY ? "there is no memory for its messages"
                                          : "it sent a malformed message");
    worker->has_rejected_peers = 1;
    ucp_worker_want_chores(worker);
}

void ucp_peer_refuse_link(uct_link_t *link)
{
    const ucp_lane_t *lane = link->iface->client_arg;

    if (!link->is_refused) {
        link->is_refused = 1;
        note_rejection(lane->worker, link->remote_id, UCS_ERR_NO_MEMORY);
    }
}

void ucp_peer_put(ucp_peer_t *peer)
{
    if (--peer->holders == 0) {
        ucs_list_del(&peer->in_worker);
        ucs_list_del(&peer->in_unsettled);
        ucs_list_del(&peer->in_owed_acks);
        ucs_list_del(&peer->in_slow_targets);
        ucs_list_del(&peer->in_resting);
        free(peer);
    }
}

static UCS_F_NOINLINE void end_deferred(ucp_peer_t *peer, ucp_request_t *req, ucs_status_t status)
{
    ucp_peer_hold(peer);
    ucp_flush_discount(peer, req);
    ucp_request_complete(req, status);
    ucp_flush_release_held(peer);
    ucp_peer_put(peer);
}

void ucp_peer_end_request(ucp_request_t *req, ucs_status_t status)
{
    ucp_peer_t *peer = req->peer;

    ucs_list_del(&req->link);
    if (req->ep != NULL) {
        ucs_list_del(&req->in_ep);
    }
    if (req->id != UCP_ID_NONE) {
        ucp_ids_remove(&req->worker->request_ids, req->id);
    }
    if (peer->inflow.target == req) {
        ucp_inflow_direct(&peer->inflow, NULL, NULL, NULL);
    }
    if (ucs_unlikely(req->flags & (UCP_REQUEST_OWNS_COPY | UCP_REQUEST_DEFERRED))) {
        if (req->flags & UCP_REQUEST_DEFERRED) {
            end_deferred(peer, req, status);
            return;
        }
        free(req->send.copy);
    }

    if (req->kind == UCP_KIND_FLUSH) {
        ucp_flush_end(req, status);
    } else if (req->kind == UCP_KIND_ANSWER && req->type != UCP_REQUEST_SEND) {
        /* It has its data, whatever became of its answer. */
        ucp_request_complete(req, ucp_request_received(req));
    } else {
        ucp_request_complete(req, status);
    }
}

/* A receiver may copy from an offered buffer at any time, so it must learn not to trust it. */
static void withdraw_offers(ucp_peer_t *peer)
{
    if (peer->link != NULL) {
        atomic_fetch_add(ucp_peer_epoch(peer, peer->link->board_out), 1);
        if (peer->loans != NULL) {
            __atomic_fetch_add(peer->link->ops->device->beacon(peer->link), 1, __ATOMIC_SEQ_CST);
        }
    }
}

static void take_requests(ucp_ep_t *ep, ucs_list_link_t *taken)
{
    while (!ucs_list_is_empty(&ep->requests)) {
        ucp_request_t *req = ucs_list_head(&ep->requests, ucp_request_t, in_ep);

        ucs_list_del_init(&req->in_ep);
        req->ep = req->flags & UCP_REQUEST_CLOSES ? ep : NULL;
        if (taken != NULL) {
            ucs_list_del(&req->link);
            ucs_list_add_tail(taken, &req->link);
        }
    }
}

void ucp_peer_disown(ucp_peer_t *peer, ucp_ep_t *ep, ucs_status_t status)
{
    const ucp_request_t *head =
        ucs_list_is_empty(&peer->queue) ? NULL : ucs_list_head(&peer->queue, ucp_request_t, link);
    int is_cutting = head != NULL && head->ep == ep && (head->flags & UCP_REQUEST_STARTED);
    UCS_LIST_HEAD(taken);
    ucp_request_t *req;

    take_requests(ep, status == UCS_INPROGRESS ? NULL : &taken);
    if (ucs_list_is_empty(&taken)) {
        return;
    }

    withdraw_offers(peer);
    if (is_cutting) {
        ucp_send_answer(peer, UCP_ID_NONE, status);
    }
    /* A receiver that asked for an offer's data still waits for it. */
    ucs_list_for_each(req, &taken, link) {
        if (req->kind == UCP_KIND_DATA) {
            ucp_send_answer(peer, req->send.header.word, UCS_ERR_CONNECTION_RESET);
        }
        ucp_rails_revoke(peer, req->id);
    }
    while (!ucs_list_is_empty(&taken)) {
        ucp_peer_end_request(ucs_list_head(&taken, ucp_request_t, link), status);
    }

    /* What is left may be smaller than what the link refused, or may have waited for these. */
    ucp_flush_check(peer);
    ucp_send_retry_held(peer);
}

static int is_users_data(const ucp_request_t *req)
{
    return req->kind != UCP_KIND_FLUSH && req->kind != UCP_KIND_ANSWER &&
           (req->ep != NULL || req->kind < UCP_KIND_DATA || req->kind == UCP_KIND_PULL);
}

static int would_lose_data(ucp_peer_t *peer)
{
    const ucp_request_t *req;

    for (unsigned i = 0; i < NUM_REQUEST_LISTS; i++) {
        ucs_list_for_each(req, request_list(peer, i), link) {
            if (is_users_data(req)) {
                return 1;
            }
        }
    }
    return !ucp_flush_writes_are_served(peer, peer->writes_sent);
}

static int has_handler(const ucp_peer_t *peer)
{
    const ucp_ep_t *ep;

    ucs_list_for_each(ep, &peer->eps, in_peer) {
        if (ep->err_handler.cb != NULL) {
            return 1;
        }
    }
    return 0;
}

/* Peers that merely leave are part of every job's end. */
static void report(const ucp_peer_t *peer, ucs_status_t status, const char *reason)
{
    const char *transport = peer->lane ? peer->lane->resource->transport->name : "client";

    if (reason != NULL) {
        ucs_error("%s: %s", transport, reason);
    } else if (peer->has_lost_data && status != UCS_ERR_CANCELED) {
        ucs_log(has_handler(peer) ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR,
                "%s: worker %016lx has gone while operations with it were outstanding", transport,
                peer->id);
    }
}

static ucp_ep_t *next_unvisited_ep(ucp_peer_t *peer)
{
    ucp_ep_t *ep =
        ucs_list_is_empty(&peer->eps) ? NULL : ucs_list_head(&peer->eps, ucp_ep_t, in_peer);

    if (ep == NULL || (ep->flags & UCP_EP_VISITED)) {
        return NULL;
    }
    ep->flags |= UCP_EP_VISITED;
    ucs_list_del(&ep->in_peer);
    ucs_list_add_tail(&peer->eps, &ep->in_peer);
    return ep;
}

void ucp_peer_fail(ucp_peer_t *peer, ucs_status_t status, const char *reason)
{
    ucp_ep_t *ep;

    if (peer->status != UCS_OK) {
        return;
    }
    ucp_copy_await_straggler(peer);
    ucp_peer_hold(peer);
    peer->has_lost_data = would_lose_data(peer);
    report(peer, status, reason);
    withdraw_offers(peer);
    ucp_rails_forget(peer);
    peer->unconfirmed = NULL;
    peer->status = status;
    peer->link = NULL;
    peer->direct_below = 0;
    peer->is_fenced = 1;

    ucp_inflow_finish(peer, status);
    for (unsigned i = 0; i < NUM_REQUEST_LISTS; i++) {
        while (!ucs_list_is_empty(request_list(peer, i))) {
            ucp_request_t *req = ucs_list_head(request_list(peer, i), ucp_request_t, link);
            int is_spared = req->kind == UCP_KIND_FLUSH && !peer->has_lost_data;

            ucp_peer_end_request(req, is_spared ? UCS_OK : status);
        }
    }
    /* Handlers may close any of them, so each is taken afresh from the head. */
    while ((ep = next_unvisited_ep(peer)) != NULL) {
        ucp_ep_fail(ep, status);
    }
    ucp_peer_put(peer);
}

void ucp_peer_on_link_failed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    ucp_peer_t *peer = link->owner;

    if (peer == NULL) {
        /* Such a link is a spare rail, or the peer's own call, which it reports itself. */
        if (reason != NULL) {
            ucs_log(status == UCS_ERR_UNREACHABLE ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR,
                    "%s: %s", link->iface->transport->name, reason);
        }
        return;
    }
    ucp_peer_fail(peer, status, reason);
    ucp_peer_put(peer);
}

void ucp_peer_reject(ucp_peer_t *peer, ucs_status_t status)
{
    if (peer->rejection == UCS_OK) {
        peer->rejection = status;
        note_rejection(peer->worker, peer->id, status);
    }
}

void ucp_peer_close(ucp_peer_t *peer, ucs_status_t status)
{
    uct_link_t *link = peer->link;

    ucp_peer_fail(peer, status, NULL);
    if (link != NULL) {
        uct_link_close(link);
        ucp_peer_put(peer);
    }
}
