#include <ucp/proto/rendezvous.h>

#include <ucp/dt/stage.h>
#include <ucp/proto/rails.h>

void ucp_rendezvous_answer(ucp_peer_t *peer, ucp_request_t *req, uint64_t request)
{
    ucp_dt_stage_release(&req->iter);
    ucp_send_bind(req, NULL);
    req->send.header.answer = (ucp_answer_t){request, UCS_OK};
    ucp_send_start(peer, req, UCP_KIND_ANSWER);
}

/* Any doubt is left to a pull, which only a sender that still stands by its offer can satisfy. */
static ucs_status_t copy_directly(ucp_peer_t *peer, const ucp_offer_t *offer, ucp_request_t *req,
                                  size_t length)
{
    uct_link_t *link = peer->link;
    ucp_copy_t copy = {.local = req->iter.buffer,
                       .remote = offer->source,
                       .length = length,
                       .direction = UCT_COPY_READ,
                       .offer = offer->request,
                       .wants_no_help =
                           !ucs_list_is_empty(&peer->waiting)}; /* it has our offers to copy */

    if (link == NULL || link->ops->copy == NULL || offer->source.address == 0 ||
        req->iter.type != UCP_DATATYPE_CONTIG) {
        return UCS_ERR_UNSUPPORTED;
    }

    const _Atomic uint64_t *epoch = ucp_peer_epoch(peer, link->board_in);
    ucs_status_t status =
        atomic_load(epoch) == offer->epoch ? ucp_copy_shared(peer, &copy) : UCS_ERR_CANCELED;

    /* Pairs with the increment in withdraw_offers(), which comes before the buffer's reuse. */
    atomic_thread_fence(memory_order_acquire);
    return atomic_load(epoch) == offer->epoch && link->ops->is_alive(link) ? status
                                                                           : UCS_ERR_CANCELED;
}

void ucp_rendezvous_accept(ucp_peer_t *peer, const ucp_offer_t *offer, ucp_request_t *req)
{
    size_t length = ucs_min(offer->length, req->iter.length);

    req->info.length = offer->length;

    ucs_status_t status = length == 0 ? UCS_OK : copy_directly(peer, offer, req, length);
    if (status == UCS_INPROGRESS) {
        ucp_rendezvous_pull(peer, req, offer->request, 0);
    } else if (status == UCS_OK) {
        req->iter.offset = length;
        ucp_rendezvous_answer(peer, req, offer->request);
    } else if (peer->link == NULL || peer->link->ops->device == NULL ||
               !ucp_rails_fetch(peer, offer, req, length)) {
        ucp_rendezvous_pull(peer, req, offer->request, length);
    }
}

void ucp_rendezvous_pull(ucp_peer_t *peer, ucp_request_t *req, uint64_t offer, size_t length)
{
    ucp_send_bind(req, NULL);
    if (!ucp_send_name(req)) {
        ucp_copy_await_straggler(peer);
        ucp_send_answer(peer, offer, UCS_ERR_NO_MEMORY);
        ucp_request_complete(req, UCS_ERR_NO_MEMORY);
        return;
    }
    req->flags |= UCP_REQUEST_AWAITS;
    req->send.header.pull = (ucp_pull_t){offer, req->id, length};
    ucp_send_start(peer, req, UCP_KIND_PULL);
}

void ucp_rendezvous_on_pull(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_pull_t *pull = message->header;
    ucp_request_t *req = ucp_send_find(peer, pull->offer);

    ucp_rails_reclaim(peer, pull->offer);
    if (req == NULL || !(req->flags & UCP_REQUEST_RENDEZVOUS) || pull->length > req->iter.length) {
        ucp_send_answer(peer, pull->request, UCS_ERR_CONNECTION_RESET);
        return;
    }
    ucs_list_del(&req->link);
    req->flags &= ~(UCP_REQUEST_RENDEZVOUS | UCP_REQUEST_AWAITS);
    /* A generic datatype may be unable to stop there, so its receiver drops the rest. */
    if (req->iter.type != UCP_DATATYPE_GENERIC) {
        req->iter.length = pull->length;
    }
    req->send.header.word = pull->request;
    ucp_send_start(peer, req, UCP_KIND_DATA);
}
