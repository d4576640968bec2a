/* The reader's side: polling rings, answering the doorbell, and noticing that a peer has gone. */
#include <uct/shm/shm.h>

#include <ucs/debug/log.h>

#define BATCH_BYTES    (32 * 1024) /* from one ring in one progress */
#define SWEEP_INTERVAL 64          /* polls between looks at one more link */
#define ALWAYS_POLLED  2           /* so few rings cost less to poll than to cool and warm again */
#define IDLE_POLLS     32768       /* after which any further ring is left to the doorbell */

static UCS_F_ALWAYS_INLINE uint64_t next_word(const uct_shm_link_t *link)
{
    /* Pairs with the store in publish(). */
    return atomic_load_explicit(uct_shm_record(link->rx.slot, link->rx.tail), memory_order_acquire);
}

int uct_shm_has_record(const uct_shm_link_t *link)
{
    return (uint32_t)next_word(link) == link->rx.stamp;
}

static void return_room(uct_shm_link_t *link)
{
    const uct_shm_header_t *peer = uct_shm_peer(link);

    atomic_store_explicit(&link->rx.slot->tail, link->rx.tail, memory_order_release);
    link->rx.return_at =
        link->rx.tail + atomic_load_explicit(&link->rx.slot->limit, memory_order_relaxed) / 16;
    if (peer != NULL && atomic_load_explicit(&peer->may_sleep, memory_order_relaxed)) {
        /* Pairs with the fence in uct_shm_event_arm(). */
        atomic_thread_fence(memory_order_seq_cst);
        uct_shm_wake(link, UCT_SHM_AWAITS_ROOM);
    }
}

/* word is the first of a record that is ready. */
static UCS_F_NOINLINE unsigned receive_batch(uct_shm_link_t *link, uint64_t word)
{
    int (*receive)(uct_link_t *, unsigned, void *, size_t) = link->super.iface->client->receive;
    size_t bytes = 0;
    unsigned count = 0;
    int pause = 0;

    do {
        unsigned id = (uint8_t)(word >> 32);
        size_t length = word >> 40;
        size_t size = uct_shm_record_size(length), next = link->rx.tail + size;

        link->rx.stamp++;
        bytes += size;
        count++;
        if (ucs_unlikely(id == UCT_SHM_ID_WRAP)) {
            link->rx.tail = link->rx.return_at = 0;
        } else if (ucs_likely(next < UCT_SHM_RING_SIZE)) {
            void *data = (void *)(uct_shm_record(link->rx.slot, link->rx.tail) + 1);
            link->rx.tail = next;
            pause = receive(&link->super, id, data, length);
        } else {
            uct_shm_link_break(link, UCS_ERR_IO_ERROR, "a peer wrote a malformed record");
            link->rx.stamp--;
            return 0;
        }
        if (link->rx.tail >= link->rx.return_at) {
            return_room(link);
        }
    } while (!pause && bytes < BATCH_BYTES && (uint32_t)(word = next_word(link)) == link->rx.stamp);
    return count;
}

static UCS_F_ALWAYS_INLINE unsigned poll_ring(uct_shm_link_t *link)
{
    uint64_t word = next_word(link);

    return (uint32_t)word == link->rx.stamp ? receive_batch(link, word) : 0;
}

static void start_polling(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);

    if (ucs_list_is_empty(&link->in_polled)) {
        ucs_list_add_tail(&iface->polled, &link->in_polled);
        iface->num_polled++;
        link->rx.idle_since = iface->polls;
        atomic_store_explicit(&link->rx.slot->state,
                              iface->wakeup_fd < 0 ? UCT_SHM_RING_POLLED : UCT_SHM_RING_DOZING,
                              memory_order_relaxed);
    }
}

/*
 * A writer that saw RING_POLLED did not fence, so its record may show only after the check here.
 * The sweep finds such a record; an interface that sleeps, and so does not sweep, never uses that
 * state.
 */
static void stop_polling(uct_shm_link_t *link)
{
    ucs_list_del_init(&link->in_polled);
    uct_shm_iface(link)->num_polled--;
    atomic_store_explicit(&link->rx.slot->state, UCT_SHM_RING_COLD, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
}

static void answer_slot(uct_shm_iface_t *iface, unsigned index)
{
    uct_shm_slot_t *slot = UCS_PTR_BYTE_OFFSET(iface->header, uct_shm_slot_offset(index));

    if (!(atomic_load(&iface->header->claimed[index / 64]) & UCS_BIT(index % 64)) ||
        atomic_load(&slot->state) == UCT_SHM_RING_CLOSED) {
        return;
    }

    uct_shm_link_t *link = (uct_shm_link_t *)uct_link_find(&iface->super, slot->writer_id);
    if (link == NULL) {
        uct_shm_link_create(iface, slot->writer_id, slot->writer_inbox, &link);
    }
    if (link == NULL || (link->rx.slot != NULL && link->rx.slot != slot)) {
        atomic_store(&slot->state, UCT_SHM_RING_CLOSED);
        return;
    }

    if (link->rx.slot == NULL) {
        link->rx.slot = slot;
        link->rx.index = index;
        link->rx.stamp = 1;
        link->super.board_in = slot->board;
    }
    start_polling(link);
}

/* Returns whether it was rung for a departure. */
static int answer_doorbell(uct_shm_iface_t *iface)
{
    uint64_t doorbell = atomic_exchange(&iface->header->doorbell, 0);

    for (uint64_t words = doorbell & UCS_MASK(UCT_SHM_SLOT_WORDS); words; words &= words - 1) {
        unsigned word = __builtin_ctzll(words);

        for (uint64_t rung = atomic_exchange(&iface->header->rung[word], 0); rung;
             rung &= rung - 1) {
            answer_slot(iface, word * 64 + __builtin_ctzll(rung));
        }
    }
    return (doorbell & UCT_SHM_DOORBELL_DEPARTURE) != 0;
}

static int has_ended(const uct_shm_link_t *link)
{
    return link->error != UCS_OK || !uct_shm_peer_is_alive(link) ||
           (link->rx.slot != NULL && atomic_load(&link->rx.slot->writer_closed)) ||
           (link->tx.slot != NULL && atomic_load(&link->tx.slot->state) == UCT_SHM_RING_CLOSED);
}

static void request_inspection(uct_shm_iface_t *iface)
{
    atomic_fetch_or(&iface->header->doorbell, UCT_SHM_DOORBELL_DEPARTURE);
}

static unsigned inspect(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);

    if (!has_ended(link)) {
        return 0;
    }

    /* What the peer sent before it went comes first, even if we have yet to find its ring. */
    if (answer_doorbell(iface)) {
        request_inspection(iface);
    }
    if (link->error == UCS_OK && link->rx.slot != NULL && uct_shm_has_record(link)) {
        start_polling(link);
        request_inspection(iface);
        return 0;
    }
    uct_link_fail(&link->super, link->error ? link->error : UCS_ERR_CONNECTION_RESET, link->reason);
    return 1;
}

static UCS_F_NOINLINE unsigned on_doorbell(uct_shm_iface_t *iface)
{
    uct_shm_link_t *link, *next;
    unsigned count = 0;

    if (answer_doorbell(iface)) {
        ucs_list_for_each_safe(link, next, &iface->sweep, in_sweep) {
            count += inspect(link);
        }
    }
    return count;
}

static UCS_F_NOINLINE unsigned sweep(uct_shm_iface_t *iface)
{
    if (ucs_list_is_empty(&iface->sweep)) {
        return 0;
    }

    uct_shm_link_t *link = ucs_list_extract_head(&iface->sweep, uct_shm_link_t, in_sweep);
    ucs_list_add_tail(&iface->sweep, &link->in_sweep);

    if (link->rx.stamp != link->rx.idle_stamp) {
        link->rx.idle_stamp = link->rx.stamp;
        link->rx.idle_since = iface->polls;
    } else if (iface->num_polled > ALWAYS_POLLED && !ucs_list_is_empty(&link->in_polled) &&
               iface->polls - link->rx.idle_since > IDLE_POLLS) {
        stop_polling(link);
    }
    if (ucs_list_is_empty(&link->in_polled) && link->rx.slot != NULL && uct_shm_has_record(link)) {
        start_polling(link);
    }
    return inspect(link);
}

static UCS_F_NOINLINE unsigned resume_senders(uct_shm_iface_t *iface)
{
    UCS_LIST_HEAD(blocked);
    unsigned count = 0;

    ucs_list_splice_tail(&blocked, &iface->blocked);
    while (!ucs_list_is_empty(&blocked)) {
        uct_shm_link_t *link = ucs_list_head(&blocked, uct_shm_link_t, in_blocked);

        ucs_list_del_init(&link->in_blocked);
        if (uct_shm_make_room(link, link->tx.wanted)) {
            iface->super.client->writable(&link->super);
            count++;
        } else {
            ucs_list_add_tail(&iface->blocked, &link->in_blocked);
        }
    }
    return count;
}

unsigned uct_shm_progress(void *arg)
{
    uct_shm_iface_t *iface = arg;
    unsigned count = 0;

    if (ucs_unlikely(atomic_load_explicit(&iface->header->doorbell, memory_order_relaxed) != 0)) {
        count += on_doorbell(iface);
    }
    for (ucs_list_link_t *item = iface->polled.next; item != &iface->polled; item = item->next) {
        count += poll_ring(ucs_container_of(item, uct_shm_link_t, in_polled));
    }
    if (ucs_unlikely(!ucs_list_is_empty(&iface->blocked))) {
        count += resume_senders(iface);
    }
    if (ucs_unlikely(++iface->polls % SWEEP_INTERVAL == 0)) {
        count += sweep(iface);
    }
    return count;
}
