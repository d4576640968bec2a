/*
 * Tagged messages on a lane whose device matches them. The device hides which link a message came
 * by, so each carries the link's name. A synchronous send is a rendezvous, which ends only once it
 * is matched. A long eager message is a request too, which its data follows unasked.
 */
#include <ucp/tag/offload.h>

#include <ucp/proto/rails.h>
#include <ucp/tag/tag.h>

#define HAS_NAME UCS_BIT(32) /* keeps immediate data from being 0 */

/* The device's own header has the rest of the offer. */
typedef struct {
    uint32_t name;
    uint32_t beacon;
    uint64_t request;
} device_header_t;

typedef struct {
    uint32_t name;
    uint32_t form;
    ucp_offer_t offer;
} software_header_t;

_Static_assert(sizeof(device_header_t) <= UCT_TAG_MAX_HEADER, "a device would refuse it");
_Static_assert(sizeof(software_header_t) <= UCT_TAG_INLINE_SIZE, "it would reach the buffer");

ucs_status_t ucp_offload_send_eager(ucp_peer_t *peer, ucp_tag_t tag, ucp_dt_iter_t *data)
{
    uct_link_t *link = peer->link;
    const uct_tag_ops_t *tags = link->iface->tags;
    char *room = link->ops->reserve(link, data->length);

    if (room == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }
    if (data->length > 0 && ucp_dt_iter_pack_all(data, room) != UCS_OK) {
        return data->status;
    }
    return tags->send(link,
                      &(uct_tagged_t){UCT_TAG_EAGER, tag, .immediate = HAS_NAME | tags->name(link),
                                      .is_named = 1},
                      &(uct_device_op_t){.local = room, .length = data->length});
}

ucs_status_t ucp_offload_send_first(ucp_peer_t *peer, ucp_request_t *req, unsigned form)
{
    uct_link_t *link = peer->link;
    const uct_tag_ops_t *tags = link->iface->tags;
    ucp_tag_t tag = req->send.header.tag.tag;
    ucp_offer_t offer = {.length = req->iter.length, .request = req->id};
    uct_device_op_t *data;

    if (form == UCP_FORM_WHOLE) {
        return ucp_offload_send_eager(peer, tag, &req->iter);
    }
    if (link->ops->reserve(link, 0) == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }
    if (form == UCP_FORM_OFFER && !peer->worker->context->offload.is_rendezvous_in_software &&
        offer.length <= tags->max_length &&
        (data = ucp_rails_lend_to_device(peer, req, &offer)) != NULL) {
        device_header_t header = {tags->name(link), offer.loan.beacon, req->id};
        ucs_status_t status = tags->send(
            link, &(uct_tagged_t){UCT_TAG_RENDEZVOUS, tag, 0, &header, sizeof(header), 1}, data);

        if (status != UCS_ERR_EXCEEDS_LIMIT) {
            return status;
        }
        ucp_rails_end_loan(peer, req->id);
        offer.loan.count = 0;
    }
    if (form == UCP_FORM_OFFER) {
        ucp_rails_lend(peer, req, &offer);
    }

    software_header_t header = {tags->name(link), form, offer};
    return tags->send(link, &(uct_tagged_t){UCT_TAG_REQUEST, .tag = tag, .is_named = 1},
                      &(uct_device_op_t){.local = &header, .length = sizeof(header)});
}

static ucp_peer_t *find_peer(const ucp_lane_t *lane, uint32_t name)
{
    uct_link_t *link = lane->iface->tags->claim(lane->iface, name);
    ucp_peer_t *peer = link ? ucp_peer_of(link) : NULL;

    if (link != NULL && peer == NULL) {
        ucp_peer_refuse_link(link);
    }
    return peer != NULL && peer->rejection == UCS_OK ? peer : NULL;
}

/* The device's own word may be lost, and it has none for a failure. */
void ucp_offload_acknowledge(ucp_lane_t *lane, uct_tag_context_t *context, uint64_t immediate,
                             ucs_status_t status)
{
    const uct_tag_private_t *match = uct_tag_private(context);
    ucp_peer_t *peer;

    if (!match->is_rendezvous && immediate != 0) {
        find_peer(lane, immediate);
    } else if (match->is_rendezvous &&
               (peer = find_peer(lane, match->cookie >> UCT_TAG_COOKIE_SHIFT)) != NULL) {
        ucp_send_control(peer, UCP_KIND_MATCHED, &(ucp_answer_t){match->cookie, status}, NULL, 0);
    }
}

ucp_peer_t *ucp_offload_read_request(ucp_lane_t *lane, const void *header, size_t length,
                                     ucp_offer_t *offer, ucp_message_t *message)
{
    software_header_t whole = {.form = UCP_FORM_OFFER};
    device_header_t part;

    if (length == sizeof(whole)) {
        memcpy(&whole, header, length);
        *offer = whole.offer;
    } else if (length == sizeof(part)) {
        memcpy(&part, header, length);
        whole.name = part.name;
        offer->request = part.request;
        offer->loan.beacon = part.beacon;
    } else {
        return NULL;
    }

    ucp_peer_t *peer = find_peer(lane, whole.name);
    int is_long = whole.form == UCP_FORM_LONG && offer->length > 0;

    message->form = is_long ? UCP_FORM_LONG : UCP_FORM_OFFER;
    message->length = offer->length;
    message->offer = is_long ? NULL : offer;
    if (peer != NULL && is_long) {
        ucp_inflow_finish(peer, UCS_ERR_CONNECTION_RESET);
        peer->inflow.remaining = offer->length;
    }
    return peer;
}

static ucs_status_t on_eager(void *arg, void *data, size_t length, unsigned flags UCS_V_UNUSED,
                             uct_tag_t tag, uint64_t immediate, void **context UCS_V_UNUSED)
{
    ucp_lane_t *lane = arg;
    ucp_peer_t *peer = find_peer(lane, immediate);

    lane->worker->offload->counts[UCP_OFFLOAD_UNEXPECTED_EAGER]++;
    if (peer != NULL) {
        ucp_tag_on_message(
            peer, &(ucp_message_t){UCP_KIND_TAG, UCP_FORM_WHOLE, &tag, data, length, length, NULL});
    }
    return UCS_OK;
}

static ucs_status_t on_rendezvous(void *arg, unsigned flags UCS_V_UNUSED, uct_tag_t tag,
                                  const void *header, unsigned header_length, uint64_t address,
                                  size_t length, const void *key)
{
    ucp_lane_t *lane = arg;
    ucp_offer_t offer = {.length = length, .loan = {.address = address, .count = key != NULL}};

    offer.loan.keys[0] = key ? ((const uct_device_key_t *)key)->key : 0;
    lane->worker->offload
        ->counts[key ? UCP_OFFLOAD_UNEXPECTED_RNDV : UCP_OFFLOAD_UNEXPECTED_SW_RNDV]++;

    ucp_message_t message = {UCP_KIND_TAG, .header = &tag};
    ucp_peer_t *peer = ucp_offload_read_request(lane, header, header_length, &offer, &message);
    if (peer != NULL) {
        ucp_tag_on_message(peer, &message);
    }
    return UCS_OK;
}

void ucp_offload_set_callbacks(ucp_lane_t *lane, uct_iface_params_t *params)
{
    params->field_mask |=
        UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB | UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG |
        UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB | UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG;
    params->eager_cb = on_eager;
    params->rndv_cb = on_rendezvous;
    params->eager_arg = params->rndv_arg = lane;
}
