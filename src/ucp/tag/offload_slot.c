/* A receive that a device has: posting it, taking it back, and how it ends. */
#include <ucp/tag/offload.h>

#include <ucp/proto/rendezvous.h>
#include <ucp/tag/tag.h>

#include <stdlib.h>

typedef struct ucp_offload_slot {
    uct_tag_context_t context;
    ucp_request_t *req;
    ucp_lane_t *lane;
    uct_registration_t *registration;
    ucs_list_link_t link;
    size_t bounce_size; /* 0 if the device has the user's buffer */
    char bounce[];
} slot_t;

static ucs_list_link_t *spares_of(const ucp_lane_t *lane)
{
    return &lane->worker->offload->spare_slots[lane - lane->worker->lanes];
}

static void free_slot(slot_t *slot)
{
    uct_registration_release(slot->registration);
    free(slot);
}

/* Leaves the receive without its slot, and returns it. */
static ucp_request_t *vacate(slot_t *slot)
{
    ucp_request_t *req = slot->req;

    req->flags &= ~UCP_REQUEST_OFFLOADED;
    ucs_list_del(&slot->link);
    if (slot->bounce_size > 0) {
        ucs_list_add_head(spares_of(slot->lane), &slot->link);
    } else {
        free_slot(slot);
    }
    return req;
}

static void on_consumed(uct_tag_context_t *context)
{
    ucp_request_t *req = ((slot_t *)context)->req;

    if (req->flags & UCP_REQUEST_POSTED) {
        ucp_tag_match(&req->worker->posted, req, req->posted.tag, 0);
    }
}

static void on_completed(uct_tag_context_t *context, uct_tag_t tag, uint64_t immediate,
                         size_t length, void *data, ucs_status_t status)
{
    slot_t *slot = (slot_t *)context;
    ucp_request_t *req = slot->req;

    req->worker->offload->counts[UCP_OFFLOAD_MATCHED]++;
    ucp_offload_acknowledge(slot->lane, context, immediate, status);
    req->info = (ucp_tag_recv_info_t){tag, length};
    if (data != NULL || slot->bounce_size > 0) {
        ucp_dt_iter_unpack(&req->iter, data ? data : slot->bounce, length);
    }
    ucp_request_complete(vacate(slot), status == UCS_OK ? ucp_request_received(req) : status);
}

/* The request is for software, or its data is more than the buffer holds. */
static void on_request(uct_tag_context_t *context, uct_tag_t tag, const void *header,
                       unsigned length, ucs_status_t status UCS_V_UNUSED,
                       unsigned flags UCS_V_UNUSED)
{
    slot_t *slot = (slot_t *)context;
    ucp_offer_t offer = {.length = uct_tag_private(context)->offered};
    ucp_message_t message = {UCP_KIND_TAG, .header = &tag};
    ucp_peer_t *peer = ucp_offload_read_request(slot->lane, header, length, &offer, &message);
    ucp_request_t *req = vacate(slot);

    req->worker->offload->counts[UCP_OFFLOAD_MATCHED_SW_RNDV]++;
    req->info = (ucp_tag_recv_info_t){tag, message.length};
    if (peer != NULL) {
        ucp_tag_deliver(peer, &message, req);
    } else {
        ucp_request_complete(req, UCS_ERR_CONNECTION_RESET);
    }
}

static slot_t *new_bounce_slot(ucp_lane_t *lane, size_t size)
{
    uct_md_h md = lane->iface->md;
    slot_t *slot;

    if (!ucs_list_is_empty(spares_of(lane))) {
        return ucs_list_extract_head(spares_of(lane), slot_t, link);
    }
    if ((slot = malloc(sizeof(*slot) + size)) == NULL ||
        md->component->domains->pin(md, slot->bounce, size,
                                    UCT_MD_MEM_ACCESS_LOCAL_WRITE | UCT_MD_MEM_FLAG_HIDE_ERRORS,
                                    &slot->registration) != UCS_OK) {
        free(slot);
        return NULL;
    }
    slot->bounce_size = size;
    return slot;
}

/* A GPU's buffer gains nothing from the device unless that can reach it, whatever its size. */
static slot_t *new_slot(const ucp_dt_iter_t *iter, ucp_lane_t *lane, size_t length)
{
    size_t bounce_size = lane->worker->context->offload.bounce_size;
    int is_on_gpu = iter->type & UCP_DT_ON_GPU;
    uct_registration_t *registration;
    slot_t *slot;

    if (length < bounce_size && !is_on_gpu) {
        return new_bounce_slot(lane, bounce_size);
    }
    if (length <= UCT_TAG_INLINE_SIZE ||
        !(registration = uct_registration_borrow(lane->iface->md, iter->buffer, length,
                                                 UCT_MD_MEM_ACCESS_LOCAL_WRITE))) {
        return NULL;
    }
    if (length < bounce_size || (slot = calloc(1, sizeof(*slot))) == NULL) {
        uct_registration_release(registration);
        return length < bounce_size ? new_bounce_slot(lane, bounce_size) : NULL;
    }
    slot->registration = registration;
    return slot;
}

ucp_offload_event_t ucp_offload_post(ucp_request_t *req, ucp_lane_t *lane)
{
    const uct_tag_ops_t *tags = lane->iface->tags;
    size_t length = ucs_min(req->iter.length, tags->max_length);
    slot_t *slot;

    if (tags->is_full(lane->iface)) {
        return UCP_OFFLOAD_HELD_LIST_FULL;
    }
    if ((slot = new_slot(&req->iter, lane, length)) == NULL) {
        return UCP_OFFLOAD_HELD_REGISTRATION;
    }
    slot->context = (uct_tag_context_t){
        .tag_consumed_cb = on_consumed, .completed_cb = on_completed, .rndv_cb = on_request};
    slot->req = req;
    slot->lane = lane;
    req->slot = slot;
    req->flags |= UCP_REQUEST_OFFLOADED;
    ucs_list_add_tail(&req->worker->offload->slots, &slot->link);
    tags->post(lane->iface, req->posted.tag, req->posted.mask,
               slot->bounce_size ? slot->bounce : req->iter.buffer,
               slot->bounce_size ? slot->bounce_size : length, slot->registration, &slot->context);
    return UCP_OFFLOAD_POSTED;
}

/* If the lane's own device missed a message for it, the receive came later, and cannot match yet.
 */
int ucp_offload_recall(ucp_request_t *req, const ucp_lane_t *lane)
{
    slot_t *slot = req->slot;
    uct_base_iface_t *iface = slot->lane->iface;

    if (slot->lane == lane) {
        iface->tags->cancel(iface, &slot->context, 1);
    } else if (!iface->tags->recall(iface, &slot->context)) {
        on_consumed(&slot->context);
        return 0;
    }
    vacate(slot)->worker->offload->counts[UCP_OFFLOAD_CANCELLED]++;
    return 1;
}

void ucp_offload_drop_slots(ucp_worker_t *worker)
{
    while (!ucs_list_is_empty(&worker->offload->slots)) {
        slot_t *slot = ucs_list_head(&worker->offload->slots, slot_t, link);
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that was freed has left the list
        int is_matched = !(slot->req->flags & UCP_REQUEST_POSTED);

        on_consumed(&slot->context);
        ucp_request_t *req = vacate(slot);
        if (is_matched) {
            ucp_request_complete(req, UCS_ERR_CANCELED);
        } else {
            req->cb.send = NULL;
            ucp_request_abandon(req, UCS_ERR_CANCELED);
        }
    }
}

void ucp_offload_free_spares(ucp_offload_t *offload)
{
    slot_t *slot, *next;

    for (unsigned i = 0; i < UCP_MAX_LANES; i++) {
        ucs_list_for_each_safe(slot, next, &offload->spare_slots[i], link) {
            free_slot(slot);
        }
    }
}
