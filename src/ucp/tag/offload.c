/* Which receives go to a device, and to which. */
#include <ucp/tag/offload.h>

#include <stdlib.h>

#define MAX_SENDERS (1u << 18)
#define ONE_TAG     UINT64_MAX

typedef struct ucp_offload_sender {
    ucp_tag_t bits;
    ucp_lane_t *lane;
    UT_hash_handle hh;
} sender_t;

static const char *const counter_names[UCP_OFFLOAD_LAST] = {"posted",
                                                            "matched",
                                                            "matched_sw_rndv",
                                                            "cancelled",
                                                            "held_list_full",
                                                            "held_non_contiguous",
                                                            "held_wildcard",
                                                            "held_software_pending",
                                                            "held_no_interface",
                                                            "held_registration",
                                                            "unexpected_eager",
                                                            "unexpected_rndv",
                                                            "unexpected_sw_rndv"};
static const ucs_stats_class_t stats_class = {"tag_offload", UCP_OFFLOAD_LAST, counter_names};

ucs_status_t ucp_offload_init(ucp_worker_t *worker)
{
    const ucp_lane_t *end = worker->lanes + worker->num_lanes, *lane = worker->lanes;

    while (lane < end && lane->iface->tags == NULL) {
        lane++;
    }
    if (lane == end) {
        return UCS_OK;
    }

    ucp_offload_t *offload = worker->offload = calloc(1, sizeof(*offload));
    if (offload == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    offload->by_tag.mask = ONE_TAG;
    offload->stats =
        ucs_stats_node_create(&stats_class, worker->stats, offload->counts, "%s", "tag_offload");
    ucs_list_head_init(&offload->slots);
    for (unsigned i = 0; i < UCP_MAX_LANES; i++) {
        ucs_list_head_init(&offload->spare_slots[i]);
    }

    /* The fast paths know nothing of devices. */
    worker->unlocked_features &= ~(uint64_t)UCP_FEATURE_TAG;
    for (lane = worker->lanes; lane < end; lane++) {
        lane->iface->client = &ucp_link_client_with_offload;
    }
    return UCS_OK;
}

void ucp_offload_cleanup(ucp_worker_t *worker)
{
    ucp_offload_t *offload = worker->offload;

    if (offload == NULL) {
        return;
    }
    sender_t *sender = offload->senders;
    HASH_CLEAR(hh, offload->senders);
    for (sender_t *next; sender != NULL; sender = next) {
        next = sender->hh.next;
        free(sender);
    }
    ucp_offload_free_spares(offload);
    ucp_tag_index_clear(&offload->by_tag);
    ucs_stats_node_destroy(offload->stats);
    free(offload);
}

static ucp_lane_t *find_lane(const ucp_worker_t *worker, ucp_tag_t tag)
{
    ucp_tag_t bits = tag & worker->context->tag_sender_mask;
    sender_t *sender;

    if (!worker->offload->has_several_lanes) {
        return worker->offload->first_lane;
    }
    HASH_FIND(hh, worker->offload->senders, &bits, sizeof(bits), sender);
    return sender ? sender->lane : NULL;
}

/* One that cannot be indexed holds back all others, as a wildcard does. */
static void keep_in_software(ucp_request_t *req)
{
    ucp_offload_t *offload = req->worker->offload;

    if (req->posted.mask != ONE_TAG ||
        !ucp_tag_index_add(&offload->by_tag, req->posted.tag, &req->link)) {
        req->flags |= UCP_REQUEST_HOLDS_ALL;
        offload->num_wildcards++;
    }
}

int ucp_offload_reclaim(ucp_request_t *req, const ucp_lane_t *lane)
{
    ucp_offload_t *offload = req->worker->offload;

    if (req->flags & UCP_REQUEST_OFFLOADED) {
        return ucp_offload_recall(req, lane);
    }
    if (req->flags & UCP_REQUEST_HOLDS_ALL) {
        offload->num_wildcards--;
    } else {
        ucp_tag_index_remove(&offload->by_tag, req->posted.tag, &req->link);
    }
    return 1;
}

/*
 * A later receive may go to another lane than these did, and must not overtake them there. The
 * newest go first, so that what a device still has is always the oldest.
 */
static void recall_all(ucp_worker_t *worker)
{
    for (ucs_list_link_t *link = worker->posted.list.prev; link != &worker->posted.list;) {
        ucp_request_t *req = ucs_container_of(link, ucp_request_t, posted.link);

        link = link->prev;
        if ((req->flags & UCP_REQUEST_OFFLOADED) && ucp_offload_recall(req, NULL)) {
            req->flags |= UCP_REQUEST_UNFIT; /* it is out of turn in the index */
            keep_in_software(req);
        }
    }
}

/* A sender keeps its first lane, so that all the receives for it are on one device. */
void ucp_offload_note_message(ucp_lane_t *lane, ucp_tag_t tag, size_t length)
{
    ucp_worker_t *worker = lane->worker;
    ucp_offload_t *offload = worker->offload;
    sender_t *sender;

    if (length < worker->context->offload.threshold) {
        return;
    }
    offload->first_lane = offload->first_lane ? offload->first_lane : lane;
    if (lane != offload->first_lane && !offload->has_several_lanes) {
        offload->has_several_lanes = 1;
        recall_all(worker);
    }
    if (find_lane(worker, tag) == NULL && HASH_COUNT(offload->senders) < MAX_SENDERS &&
        (sender = malloc(sizeof(*sender))) != NULL) {
        *sender = (sender_t){.bits = tag & worker->context->tag_sender_mask, .lane = lane};
        HASH_ADD(hh, offload->senders, bits, sizeof(sender->bits), sender);
        if (sender->hh.tbl == NULL) {
            free(sender);
        }
    }
}

static int post(ucp_request_t *req, ucp_lane_t *lane)
{
    ucp_offload_event_t event = ucp_offload_post(req, lane);

    req->worker->offload->counts[event]++;
    req->flags |= event == UCP_OFFLOAD_HELD_REGISTRATION ? UCP_REQUEST_UNFIT : 0;
    return event == UCP_OFFLOAD_POSTED;
}

static int is_unfit(const ucs_list_link_t *node)
{
    return ucs_container_of(node, ucp_request_t, link)->flags & UCP_REQUEST_UNFIT;
}

/* Posts the receives for a tag that wait in software. Returns whether all went. */
static int push(ucp_offload_t *offload, ucp_tag_t tag, ucp_lane_t *lane)
{
    ucs_list_link_t *oldest = ucp_tag_index_oldest(&offload->by_tag, tag), *node = oldest;
    size_t count = 0;

    do {
        if (is_unfit(node) || ++count >= lane->iface->tags->max_posted) {
            return 0;
        }
    } while ((node = node->next) != oldest);

    while ((node = ucp_tag_index_oldest(&offload->by_tag, tag)) != NULL) {
        if (!post(ucs_container_of(node, ucp_request_t, link), lane)) {
            return 0;
        }
        ucp_tag_index_remove(&offload->by_tag, tag, node);
    }
    return 1;
}

static int is_next_in_line(const ucp_request_t *req, ucp_lane_t *lane)
{
    ucp_offload_t *offload = req->worker->offload;

    if (offload->num_wildcards > 0) {
        return 0;
    }
    if (req->posted.mask != ONE_TAG) {
        return offload->by_tag.num_keys == 0;
    }
    return ucp_tag_index_oldest(&offload->by_tag, req->posted.tag) == NULL ||
           (req->iter.length >= req->worker->context->offload.force_threshold && lane != NULL &&
            push(offload, req->posted.tag, lane));
}

static int try_device(ucp_request_t *req)
{
    ucp_tag_t sender_mask = req->worker->context->tag_sender_mask;
    ucp_lane_t *lane = find_lane(req->worker, req->posted.tag);
    ucp_offload_event_t cause;

    lane = lane != NULL && lane->iface->tags != NULL ? lane : NULL;
    if (!ucp_dt_iter_is_contig(&req->iter)) {
        cause = UCP_OFFLOAD_HELD_NON_CONTIGUOUS;
    } else if ((req->posted.mask & sender_mask) != sender_mask) {
        cause = UCP_OFFLOAD_HELD_WILDCARD;
    } else if (!is_next_in_line(req, lane)) {
        cause = UCP_OFFLOAD_HELD_SOFTWARE_PENDING;
    } else if (lane == NULL) {
        cause = UCP_OFFLOAD_HELD_NO_INTERFACE;
    } else {
        return post(req, lane);
    }
    req->worker->offload->counts[cause]++;
    return 0;
}

void ucp_offload_consider(ucp_request_t *req)
{
    req->flags |= ucp_dt_iter_is_contig(&req->iter) ? 0 : UCP_REQUEST_UNFIT;
    if (req->iter.length < req->worker->context->offload.threshold || !try_device(req)) {
        keep_in_software(req);
    }
}
