#include <ucp/proto/rails.h>

#include <ucp/proto/rendezvous.h>
#include <uct/base/tag.h>

#include <stdlib.h>

#define MIN_SHARE (128 * UCS_KBYTE)

/* A rail beside the peer's link. Its own link is opened when a message first needs it. */
struct ucp_spare_rail {
    ucp_rail_t rail;
    int is_dialled;
    ucp_spare_rail_t *next;
    char addresses[];
};

struct ucp_loan {
    uint64_t offer;
    unsigned count;
    uct_registration_t *registrations[UCP_MAX_RAILS];
    ucp_peer_t *peer; /* NULL unless it is to a device */
    uct_device_op_t data;
    UT_hash_handle hh;
};

typedef struct fetch fetch_t;

typedef struct {
    uct_device_op_t op;
    fetch_t *fetch;
    uct_link_t *link;
} share_t;

struct fetch {
    ucp_peer_t *peer;
    ucp_request_t *req;
    uint64_t offer;
    size_t length;
    uint32_t beacon;
    unsigned pending;
    int has_failed;
    uct_device_op_t look; /* at the beacon */
    share_t shares[UCP_MAX_RAILS];
};

static ucp_lane_t *lane_at(const ucp_lane_t *sibling, unsigned rank)
{
    const char *protocol = uct_transport_protocol(sibling->iface->transport);
    ucp_worker_t *worker = sibling->worker;

    for (ucp_lane_t *lane = worker->lanes; lane < worker->lanes + worker->num_lanes; lane++) {
        if (strcmp(uct_transport_protocol(lane->iface->transport), protocol) == 0 && rank-- == 0) {
            return lane;
        }
    }
    return NULL;
}

/* Both ends must come to the same pairs, so the worker with the lower id has first choice. */
unsigned ucp_rails_match(const ucp_lane_t *sibling, const uct_link_address_t *remote,
                         unsigned num_remote, ucp_rail_t rails[UCP_MAX_LANES])
{
    int we_choose = sibling->worker->id <= remote->id;
    unsigned num_own = 0, count = 0, own_taken = 0, remote_taken = 0;

    while (lane_at(sibling, num_own) != NULL) {
        num_own++;
    }
    for (unsigned pair = 0; pair < num_own * num_remote; pair++) {
        unsigned own = we_choose ? pair / num_remote : pair % num_own;
        unsigned other = we_choose ? pair % num_remote : pair / num_own;
        ucp_lane_t *lane = lane_at(sibling, own);

        if (!(own_taken & UCS_BIT(own)) && !(remote_taken & UCS_BIT(other)) &&
            lane->iface->transport->why_unreachable(lane->iface, &remote[other]) == NULL) {
            own_taken |= UCS_BIT(own);
            remote_taken |= UCS_BIT(other);
            rails[count++] = (ucp_rail_t){lane, other, remote[other]};
        }
    }
    return count;
}

static double bandwidth(const ucp_lane_t *lane)
{
    uct_iface_attr_t attr;

    uct_iface_query(&lane->iface->super, &attr);
    return attr.bandwidth.shared;
}

/* Shares are equal, so a slower port would only hold the others up. */
void ucp_rails_keep(ucp_peer_t *peer, const ucp_rail_t *rails, unsigned count)
{
    ucp_spare_rail_t **tail = &peer->spare_rails;

    if (*tail != NULL || peer->status != UCS_OK) {
        return;
    }
    for (unsigned i = 1; i < ucs_min(count, peer->worker->context->max_rails); i++) {
        const uct_link_address_t *address = &rails[i].address;
        ucp_spare_rail_t *spare;

        if (bandwidth(rails[i].lane) < bandwidth(peer->lane) ||
            !(spare = calloc(1, sizeof(*spare) + address->device_length + address->iface_length))) {
            return;
        }
        spare->rail = rails[i];
        spare->rail.address.device =
            memcpy(spare->addresses, address->device, address->device_length);
        spare->rail.address.iface = memcpy(spare->addresses + address->device_length,
                                           address->iface, address->iface_length);
        *tail = spare;
        tail = &spare->next;
    }
}

/* A rail is dialled once. If its link fails, it is simply no longer found. */
static int is_ready(ucp_spare_rail_t *spare)
{
    uct_base_iface_t *iface = spare->rail.lane->iface;
    uct_link_t *link = uct_link_find(iface, spare->rail.address.id);

    if (!spare->is_dialled && uct_link_open(iface, &spare->rail.address, &link) == UCS_OK) {
        spare->is_dialled = 1;
        link->ops->connect(link);
    }
    return link != NULL && link->ops->device->is_connected(link);
}

static int add_rail(ucp_loan_t *loan, const ucp_lane_t *lane, const ucp_dt_iter_t *data,
                    ucp_offer_t *offer)
{
    unsigned flags = UCT_MD_MEM_ACCESS_REMOTE_GET | (loan->peer ? UCT_DEVICE_BORROW_ALONE : 0);
    uct_registration_t *registration =
        uct_registration_borrow(lane->iface->md, data->buffer, data->length, flags);

    if (registration != NULL) {
        offer->loan.keys[loan->count] = registration->remote_key;
        loan->registrations[loan->count++] = registration;
        offer->loan.count = loan->count;
    }
    return registration != NULL;
}

static void release_rails(ucp_loan_t *loan)
{
    for (; loan->count > 0; loan->count--) {
        uct_registration_release(loan->registrations[loan->count - 1]);
    }
}

static void revoke_key(ucp_loan_t *loan)
{
    if (loan->peer != NULL && loan->count > 0) {
        loan->registrations[0]->md->component->domains->retire(loan->registrations[0]);
        release_rails(loan);
    }
}

static void free_loan(ucp_loan_t *loan)
{
    if (loan->peer != NULL) {
        loan->peer->lane->iface->tags->withdraw(loan->peer->lane->iface, &loan->data);
    }
    release_rails(loan);
    free(loan);
}

static ucp_loan_t *lend_first_rail(ucp_peer_t *peer, const ucp_request_t *req, ucp_offer_t *offer,
                                   int is_to_device)
{
    ucp_loan_t *loan;

    if (!ucp_dt_iter_is_contig(&req->iter) || (loan = calloc(1, sizeof(*loan))) == NULL) {
        return NULL;
    }
    loan->offer = req->id;
    loan->peer = is_to_device ? peer : NULL;
    if (req->iter.length == 0 || add_rail(loan, peer->lane, &req->iter, offer)) {
        HASH_ADD(hh, peer->loans, offer, sizeof(loan->offer), loan);
    }
    if (loan->hh.tbl == NULL) {
        offer->loan.count = 0;
        free_loan(loan);
        return NULL;
    }
    offer->loan.address = (uintptr_t)req->iter.buffer;
    offer->loan.beacon =
        __atomic_load_n(peer->link->ops->device->beacon(peer->link), __ATOMIC_RELAXED);
    return loan;
}

/* The loan keeps its cookie until the receiver has also answered. A failure ends the link. */
static void on_read_by_device(uct_device_op_t *data, ucs_status_t status,
                              const void *fetched UCS_V_UNUSED)
{
    ucp_loan_t *loan = ucs_container_of(data, ucp_loan_t, data);

    if (status == UCS_OK) {
        release_rails(loan);
        ucp_send_end(loan->peer, loan->offer, UCS_OK);
    }
}

uint64_t ucp_rails_offer_of(ucp_peer_t *peer, uint32_t cookie)
{
    uct_base_iface_t *iface = peer->lane->iface;
    uct_device_op_t *data = iface->tags ? iface->tags->find_offer(iface, cookie) : NULL;
    const ucp_loan_t *loan = data ? ucs_container_of(data, ucp_loan_t, data) : NULL;

    return loan != NULL && loan->peer == peer ? loan->offer : UCP_ID_NONE;
}

uct_device_op_t *ucp_rails_lend_to_device(ucp_peer_t *peer, const ucp_request_t *req,
                                          ucp_offer_t *offer)
{
    ucp_loan_t *loan = lend_first_rail(peer, req, offer, 1);

    if (loan == NULL) {
        return NULL;
    }
    loan->data = (uct_device_op_t){.length = req->iter.length,
                                   .local = req->iter.buffer,
                                   .registration = loan->registrations[0],
                                   .done = on_read_by_device};
    return &loan->data;
}

void ucp_rails_lend(ucp_peer_t *peer, const ucp_request_t *req, ucp_offer_t *offer)
{
    const ucp_dt_iter_t *data = &req->iter;
    ucp_loan_t *loan = data->length < UCP_MIN_LOAN ? NULL : lend_first_rail(peer, req, offer, 0);

    if (loan == NULL) {
        return;
    }
    for (ucp_spare_rail_t *spare = peer->spare_rails;
         spare != NULL && data->length / (loan->count + 1) >= MIN_SHARE; spare = spare->next) {
        offer->loan.ranks[loan->count - 1] = spare->rail.remote_rank;
        if (is_ready(spare)) {
            add_rail(loan, spare->rail.lane, data, offer);
        }
    }
}

static ucp_loan_t *find_loan(const ucp_peer_t *peer, uint64_t offer)
{
    ucp_loan_t *loan;

    HASH_FIND(hh, peer->loans, &offer, sizeof(offer), loan);
    return loan;
}

void ucp_rails_end_loan(ucp_peer_t *peer, uint64_t offer)
{
    ucp_loan_t *loan = find_loan(peer, offer);

    if (loan != NULL) {
        HASH_DEL(peer->loans, loan);
        free_loan(loan);
    }
}

void ucp_rails_revoke(ucp_peer_t *peer, uint64_t offer)
{
    ucp_loan_t *loan = find_loan(peer, offer);

    if (loan != NULL) {
        revoke_key(loan);
    }
}

void ucp_rails_forget(ucp_peer_t *peer)
{
    ucp_loan_t *loan = peer->loans;

    HASH_CLEAR(hh, peer->loans);
    for (ucp_loan_t *next; loan != NULL; loan = next) {
        next = loan->hh.next;
        revoke_key(loan);
        free_loan(loan);
    }
    for (ucp_spare_rail_t *spare; (spare = peer->spare_rails) != NULL; free(spare)) {
        peer->spare_rails = spare->next;
    }
}

static void finish(fetch_t *fetch, int has_data)
{
    if (has_data) {
        fetch->req->iter.offset = fetch->length;
        ucp_rendezvous_answer(fetch->peer, fetch->req, fetch->offer);
    } else {
        ucp_rendezvous_pull(fetch->peer, fetch->req, fetch->offer, fetch->length);
    }
    ucp_peer_put(fetch->peer);
    free(fetch);
}

static void look_at_beacon(fetch_t *fetch,
                           void (*done)(uct_device_op_t *, ucs_status_t, const void *))
{
    uct_link_t *link = fetch->peer->link;

    fetch->look = (uct_device_op_t){
        .opcode = UCT_DEVICE_READ_BEACON, .length = sizeof(uint64_t), .done = done};
    link->ops->device->post(link, &fetch->look, 0);
}

static int is_unchanged(const fetch_t *fetch, ucs_status_t status, const void *beacon)
{
    return status == UCS_OK && (uint32_t)(*(const uint64_t *)beacon) == fetch->beacon;
}

static void on_last_look(uct_device_op_t *op, ucs_status_t status, const void *fetched)
{
    fetch_t *fetch = ucs_container_of(op, fetch_t, look);

    finish(fetch, is_unchanged(fetch, status, fetched));
}

static void on_share(uct_device_op_t *op, ucs_status_t status, const void *fetched UCS_V_UNUSED)
{
    fetch_t *fetch = ucs_container_of(op, share_t, op)->fetch;

    uct_registration_release((uct_registration_t *)op->registration);
    fetch->has_failed |= status != UCS_OK;
    if (--fetch->pending > 0) {
        return;
    }
    if (fetch->has_failed || fetch->peer->link == NULL) {
        finish(fetch, 0);
    } else {
        look_at_beacon(fetch, on_last_look);
    }
}

static void on_first_look(uct_device_op_t *op, ucs_status_t status, const void *fetched)
{
    fetch_t *fetch = ucs_container_of(op, fetch_t, look);
    uct_link_t *link = fetch->peer->link;

    if (link != NULL && is_unchanged(fetch, status, fetched)) {
        link->ops->device->post(link, &fetch->shares->op, 0);
    } else {
        on_share(&fetch->shares->op, UCS_ERR_CANCELED, NULL);
    }
}

static void add_share(fetch_t *fetch, uct_link_t *link, uint32_t key)
{
    uct_registration_t *registration = uct_registration_borrow(
        link->iface->md, fetch->req->iter.buffer, fetch->length, UCT_MD_MEM_ACCESS_LOCAL_WRITE);

    if (registration != NULL) {
        fetch->shares[fetch->pending++] = (share_t){
            {.opcode = UCT_DEVICE_READ, .key = key, .registration = registration, .done = on_share},
            fetch,
            link};
    }
}

int ucp_rails_fetch(ucp_peer_t *peer, const ucp_offer_t *offer, ucp_request_t *req, size_t length)
{
    unsigned count = ucs_min((unsigned)offer->loan.count, peer->worker->context->max_rails);
    fetch_t *fetch;

    /* The CPU may be left to place what a very short read fetches. */
    if (count == 0 || !ucp_dt_iter_is_contig(&req->iter) ||
        (length < UCP_MIN_LOAN && (req->iter.type & UCP_DT_ON_GPU)) ||
        (fetch = malloc(sizeof(*fetch))) == NULL) {
        return 0;
    }
    *fetch = (fetch_t){peer, req, offer->request, length, .beacon = offer->loan.beacon};
    add_share(fetch, peer->link, offer->loan.keys[0]);
    for (unsigned i = 1; i < count && length >= MIN_SHARE; i++) {
        const ucp_lane_t *lane = lane_at(peer->lane, offer->loan.ranks[i - 1]);
        uct_link_t *link = lane ? uct_link_find(lane->iface, peer->id) : NULL;

        if (link != NULL && link->ops->device->is_connected(link)) {
            add_share(fetch, link, offer->loan.keys[i]);
        }
    }
    if ((count = fetch->pending) == 0) {
        free(fetch);
        return 0;
    }

    size_t size = ucs_align_up_pow2(ucs_div_round_up(length, count), UCS_SYS_CACHE_LINE_SIZE);
    ucp_peer_hold(peer);
    for (unsigned i = 0; i < count; i++) {
        share_t *share = &fetch->shares[i];

        share->op.local = req->iter.buffer + i * size;
        share->op.address = offer->loan.address + i * size;
        share->op.length = ucs_min(size, length - i * size);
        if (count == 1 && share->link == peer->link && peer->link->iface->tags != NULL) {
            look_at_beacon(fetch, on_first_look);
        } else {
            share->link->ops->device->post(share->link, &share->op, 0);
        }
    }
    return 1;
}
