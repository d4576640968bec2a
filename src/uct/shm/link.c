/* Making and ending the link to one peer. */
#include <uct/shm/shm.h>

#include <ucs/sys/sys.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define CANNOT_MAP "cannot map a peer's inbox; check the limit on address space"

/* UCS_ERR_NO_ELEM if the peer has gone; its segment's id may since have been given to another. */
static ucs_status_t attach_inbox(int inbox, uint64_t id, uct_segment_t *segment)
{
    if (uct_segment_attach(inbox, segment) != UCS_OK) {
        return errno == ENOMEM ? UCS_ERR_SHMEM_SEGMENT : UCS_ERR_NO_ELEM;
    }

    const uct_shm_header_t *header = segment->address;
    if (segment->length != UCT_SHM_INBOX_SIZE || header->magic != UCT_SHM_MAGIC ||
        header->id != id) {
        uct_segment_detach(segment);
        return UCS_ERR_NO_ELEM;
    }
    return UCS_OK;
}

void uct_shm_link_break(uct_shm_link_t *link, ucs_status_t status, const char *reason)
{
    if (link->error == UCS_OK) {
        link->error = status;
        link->reason = reason;
        atomic_fetch_or(&uct_shm_iface(link)->header->doorbell, UCT_SHM_DOORBELL_DEPARTURE);
    }
}

/* Goes round, so that a slot rests as long as possible after its writer died. */
static int claim_index(uct_shm_header_t *peer, unsigned *index_p)
{
    for (unsigned tries = 0; tries < 2 * UCT_SHM_SLOTS; tries++) {
        unsigned index = atomic_fetch_add(&peer->next_slot, 1) % UCT_SHM_SLOTS;
        uint64_t bit = UCS_BIT(index % 64);

        if (!(atomic_fetch_or(&peer->claimed[index / 64], bit) & bit)) {
            *index_p = index;
            return 1;
        }
    }
    return 0;
}

int uct_shm_link_claim(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);

    if (link->error != UCS_OK || !uct_shm_peer_is_alive(link)) {
        return 0;
    }
    if (attach_inbox(link->peer.id, link->super.remote_id, &link->tx.segment) != UCS_OK) {
        uct_shm_link_break(link, UCS_ERR_SHMEM_SEGMENT, CANNOT_MAP);
        return 0;
    }
    if (!claim_index(uct_shm_peer(link), &link->tx.index)) {
        uct_segment_detach(&link->tx.segment);
        uct_shm_link_break(link, UCS_ERR_EXCEEDS_LIMIT,
                           "a peer already has 1024 senders on this host; try UCX_TLS=^shm");
        return 0;
    }

    uct_segment_narrow(&link->tx.segment, uct_shm_slot_offset(link->tx.index), UCT_SHM_SLOT_SIZE);
    link->tx.slot = link->tx.segment.address;
    link->tx.slot->writer_id = iface->super.id;
    link->tx.slot->writer_inbox = iface->inbox.id;
    link->tx.slot->first_stamp = link->tx.stamp = ucs_random_u64();
    link->tx.limit = UCT_SHM_FIRST_LIMIT;
    link->super.board_out = link->tx.slot->board;
    uct_shm_ring_doorbell(link);
    return 1;
}

/* The peer needs our ring to know of us, and so to watch us. */
static void link_connect(uct_link_t *super)
{
    uct_shm_link_t *link = (uct_shm_link_t *)super;

    if (link->tx.slot == NULL) {
        uct_shm_link_claim(link);
    }
}

static void release_rx(uct_shm_link_t *link)
{
    uct_shm_slot_t *slot = link->rx.slot;

    /* A slot whose writer may go on is never handed out again. */
    if ((uct_shm_peer_is_alive(link) || link->error == UCS_ERR_SHMEM_SEGMENT) &&
        !atomic_load(&slot->writer_closed)) {
        atomic_store(&slot->state, UCT_SHM_RING_CLOSED);
    } else if (madvise(slot, UCT_SHM_SLOT_SIZE, MADV_REMOVE) == 0) {
        atomic_fetch_and(&uct_shm_iface(link)->header->claimed[link->rx.index / 64],
                         ~UCS_BIT(link->rx.index % 64));
    }
}

static void say_goodbye(uct_shm_link_t *link)
{
    if (link->tx.slot != NULL) {
        atomic_store(&link->tx.slot->writer_closed, 1);
        uct_shm_iface(link)->ring_bytes -= link->tx.limit - UCT_SHM_FIRST_LIMIT;
    }
    if (link->rx.slot != NULL) {
        release_rx(link);
    }
    if (uct_shm_peer_is_alive(link)) {
        atomic_fetch_or(&uct_shm_peer(link)->doorbell, UCT_SHM_DOORBELL_DEPARTURE);
        uct_shm_wake(link, UCT_SHM_AWAITS_ANY);
    }
}

static void link_destroy(uct_link_t *super)
{
    uct_shm_link_t *link = (uct_shm_link_t *)super;
    uct_shm_iface_t *iface = uct_shm_iface(link);

    /* A forked child must leave its parent's links as they are. */
    if (uct_segment_is_mine(&iface->inbox)) {
        say_goodbye(link);
    }
    iface->num_polled -= !ucs_list_is_empty(&link->in_polled);
    ucs_list_del(&link->in_polled);
    ucs_list_del(&link->in_blocked);
    ucs_list_del(&link->in_sweep);
    for (unsigned i = 0; i < UCT_SHM_CACHED_MAPPINGS; i++) {
        uct_region_unmap(&link->mappings[i]);
    }
    uct_segment_detach(&link->tx.segment);
    uct_segment_detach(&link->peer);
    free(link);
}

static int link_is_alive(uct_link_t *link)
{
    return uct_shm_peer_is_alive((uct_shm_link_t *)link);
}

static ucs_status_t link_map(uct_link_t *link UCS_V_UNUSED, const uct_region_t *remote,
                             size_t length, uct_mapping_t *mapping)
{
    return uct_region_map(remote, length, mapping);
}

static const uct_link_ops_t link_ops = {uct_shm_send, uct_shm_reserve, uct_shm_commit,
                                        link_connect, link_destroy,    link_is_alive,
                                        uct_shm_copy, link_map,        .never_stages = 1};

ucs_status_t uct_shm_link_create(uct_shm_iface_t *iface, uint64_t id, int inbox,
                                 uct_shm_link_t **link_p)
{
    uct_shm_link_t *link = calloc(1, sizeof(*link));

    *link_p = NULL;
    if (link == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucs_status_t attached = attach_inbox(inbox, id, &link->peer);
    if (attached == UCS_OK) {
        uct_segment_narrow(&link->peer, 0, UCT_SHM_HEADER_SIZE);
    }
    link->cross_memory = iface->cross_memory ? UCS_TRY : UCS_NO;

    ucs_status_t status = uct_link_add(&link->super, &link_ops, &iface->super, id);
    if (status != UCS_OK) {
        uct_segment_detach(&link->peer);
        free(link);
        return status;
    }
    ucs_list_head_init(&link->in_polled);
    ucs_list_head_init(&link->in_blocked);
    ucs_list_add_head(&iface->sweep, &link->in_sweep);
    if (attached == UCS_ERR_SHMEM_SEGMENT) {
        uct_shm_link_break(link, attached, CANNOT_MAP);
    }
    uct_shm_watch_links(iface);
    *link_p = link;
    return UCS_OK;
}
