/* The reader's side: polling rings, answering the doorbell, and noticing that a peer has gone. */
#include <uct/shm/shm.h>

#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

#define BATCH_BYTES    (32 * 1024) /* from one ring in one progress */
#define SWEEP_INTERVAL 64          /* polls between looks at one more link */
#define ALWAYS_POLLED  2           /* so few rings cost less to poll than to cool and warm again */
#define IDLE_LOOKS     131072 /* at all rings, after which an idle one is left to the doorbell */
#define MIN_IDLE_POLLS 512    /* which cost about as much as ringing it */

#define PREFETCH_BYTES 1200ul
#define QUICK_COPY     3072ul /* from which a quick copy is only hindered by prefetching */

/*
 * A reader on its writer's heels takes each line away while it is being written, which slows both.
 * So when a stream of records that nobody answers runs dry, the ring is left alone for a moment:
 * the longer the faster they come, but for only a share of the time that the stream has already
 * taken.
 */
#define STREAM_RECORDS  16
#define REST_PER_RECENT 200ul /* nanoseconds, as are the next two */
#define REST_PER_RECORD 8ul
#define MAX_REST        4000ul

static UCS_F_ALWAYS_INLINE int is_ready(uct_shm_slot_t *slot, size_t offset, uint64_t stamp)
{
    /* Pairs with the store in publish(). */
    return atomic_load_explicit(&uct_shm_record(slot, offset)->stamp, memory_order_acquire) ==
           stamp;
}

int uct_shm_has_record(const uct_shm_link_t *link)
{
    return is_ready(link->rx.slot, link->rx.tail, link->rx.stamp);
}

static UCS_F_NOINLINE void return_room(uct_shm_link_t *link, size_t tail)
{
    const uct_shm_header_t *peer = uct_shm_peer(link);

    atomic_store_explicit(&link->rx.slot->tail, tail, memory_order_release);
    link->rx.return_at =
        tail + atomic_load_explicit(&link->rx.slot->limit, memory_order_relaxed) / 16;
    if (peer != NULL && atomic_load_explicit(&peer->may_sleep, memory_order_relaxed)) {
        /* Pairs with the fence in uct_shm_event_arm(). */
        atomic_thread_fence(memory_order_seq_cst);
        uct_shm_wake(link, UCT_SHM_AWAITS_ROOM);
    }
}

static UCS_F_ALWAYS_INLINE size_t worth_prefetching(const uct_shm_link_t *link, size_t size)
{
    return size <= PREFETCH_BYTES                                        ? size
           : size >= QUICK_COPY && uct_shm_iface(link)->has_quick_copies ? 0
                                                                         : PREFETCH_BYTES;
}

/* The lines then travel while the client works out where they go. */
static UCS_F_ALWAYS_INLINE void prefetch_rest(const uct_shm_record_t *record, size_t size)
{
    for (size_t at = UCT_SHM_ALIGN; at < size; at += UCT_SHM_ALIGN) {
        __builtin_prefetch((const char *)record + at);
    }
}

/* The last record was answered, so this one may be too: start to take the lines that would need. */
static UCS_F_ALWAYS_INLINE void prepare_answer(const uct_shm_link_t *link)
{
    const char *head = (const char *)uct_shm_record(link->tx.slot, link->tx.head);

    for (size_t at = 0, size = worth_prefetching(link, link->tx.last_size); at < size;
         at += UCT_SHM_ALIGN) {
        ucs_cpu_prefetch_for_write(head + at);
    }
}

/* The first record is ready. */
static UCS_F_NOINLINE unsigned receive_batch(uct_shm_link_t *link)
{
    int (*receive)(uct_link_t *, unsigned, void *, size_t) = link->super.iface->client->receive;
    uct_shm_slot_t *slot = link->rx.slot;
    uint64_t first = link->rx.stamp, stamp = first;
    size_t tail = link->rx.tail, end = tail + BATCH_BYTES;
    int pause = 0;

    uct_iface_expect_reply(link->super.iface);
    if (link->rx.unanswered == 0 && link->tx.slot != NULL) {
        prepare_answer(link);
    }
    do {
        uct_shm_record_t *record = uct_shm_record(slot, tail);
        size_t length = record->length, gap = record->gap;
        size_t next = tail + uct_shm_record_size(gap + length);
        char *data = (char *)(record + 1) + gap;

        if (ucs_unlikely(record->id == UCT_SHM_ID_WRAP)) {
            next = link->rx.return_at = 0;
            end -= tail;
        } else if (ucs_likely(next < UCT_SHM_RING_SIZE)) {
            prefetch_rest(record, worth_prefetching(link, next - tail));
            pause = receive(&link->super, record->id, data, length);
        } else {
            uct_shm_link_break(link, UCS_ERR_IO_ERROR, "a peer wrote a malformed record");
            break;
        }
        tail = next;
        stamp++;
        if (ucs_unlikely(tail >= link->rx.return_at)) {
            return_room(link, tail);
        }
    } while (!pause && tail < end && is_ready(slot, tail, stamp));

    link->rx.tail = tail;
    link->rx.stamp = stamp;
    return stamp - first;
}

static UCS_F_NOINLINE void note_dry(uct_shm_link_t *link)
{
    uint64_t recent = link->rx.stamp - link->rx.dry_stamp;

    link->rx.dry_stamp = link->rx.stamp;
    if (link->rx.answer_stamp != link->tx.stamp) {
        link->rx.answer_stamp = link->tx.stamp;
        link->rx.unanswered = 0;
    } else if ((link->rx.unanswered += recent) >= STREAM_RECORDS) {
        ucs_time_t rest = ucs_min(recent * REST_PER_RECENT, link->rx.unanswered * REST_PER_RECORD);

        link->rx.rests_until = ucs_get_time() + ucs_min(rest, MAX_REST);
    }
}

static UCS_F_NOINLINE int still_rests(uct_shm_link_t *link)
{
    if (link->rx.answer_stamp != link->tx.stamp || ucs_get_time() >= link->rx.rests_until) {
        link->rx.rests_until = 0;
    }
    return link->rx.rests_until != 0;
}

static UCS_F_ALWAYS_INLINE unsigned poll_ring(uct_shm_link_t *link)
{
    if (ucs_unlikely(link->rx.rests_until != 0) && still_rests(link)) {
        return 0;
    }

    if (uct_shm_has_record(link)) {
        return receive_batch(link);
    }
    if (ucs_unlikely(link->rx.dry_stamp != link->rx.stamp)) {
        note_dry(link);
    }
    return 0;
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
        link->rx.stamp = link->rx.dry_stamp = slot->first_stamp;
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

static void cool_idle_rings(uct_shm_iface_t *iface)
{
    unsigned patience = ucs_max(IDLE_LOOKS / iface->num_polled, (unsigned)MIN_IDLE_POLLS);
    uct_shm_link_t *link, *next;

    ucs_list_for_each_safe(link, next, &iface->polled, in_polled) {
        if (link->rx.stamp != link->rx.idle_stamp) {
            link->rx.idle_stamp = link->rx.stamp;
            link->rx.idle_since = iface->polls;
        } else if (iface->num_polled > ALWAYS_POLLED &&
                   iface->polls - link->rx.idle_since > patience) {
            stop_polling(link);
            if (uct_shm_has_record(link)) {
                start_polling(link);
            }
        }
    }
}

static UCS_F_NOINLINE unsigned sweep(uct_shm_iface_t *iface)
{
    if (ucs_list_is_empty(&iface->sweep)) {
        return 0;
    }

    uct_shm_link_t *link = ucs_list_extract_head(&iface->sweep, uct_shm_link_t, in_sweep);
    ucs_list_add_tail(&iface->sweep, &link->in_sweep);

    if (iface->num_polled > ALWAYS_POLLED) {
        cool_idle_rings(iface);
    }
    if (ucs_list_is_empty(&link->in_polled) && link->rx.slot != NULL && uct_shm_has_record(link)) {
        start_polling(link);
    }
    if (link->tx.has_grown) {
        uct_shm_shrink_if_idle(link);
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

static UCS_F_NOINLINE unsigned progress_all(uct_shm_iface_t *iface)
{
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
    if (ucs_unlikely(iface->polls % SWEEP_INTERVAL == 0)) {
        count += sweep(iface);
    }
    return count;
}

/* Most calls find nothing, or one ring with records, and those make no call that returns here. */
unsigned uct_shm_progress(void *arg)
{
    uct_shm_iface_t *iface = arg;

    if (ucs_unlikely(++iface->polls % SWEEP_INTERVAL == 0 || !ucs_list_is_empty(&iface->blocked) ||
                     atomic_load_explicit(&iface->header->doorbell, memory_order_relaxed) != 0)) {
        return progress_all(iface);
    }
    for (ucs_list_link_t *item = iface->polled.next; item != &iface->polled; item = item->next) {
        uct_shm_link_t *link = ucs_container_of(item, uct_shm_link_t, in_polled);

        if (ucs_unlikely(link->rx.rests_until != 0)) {
            return progress_all(iface);
        }
        if (uct_shm_has_record(link)) {
            return iface->num_polled == 1 ? receive_batch(link) : progress_all(iface);
        }
        if (ucs_unlikely(link->rx.dry_stamp != link->rx.stamp)) {
            return progress_all(iface);
        }
    }
    if (iface->super.pauses > 0) {
        iface->super.pauses--;
        ucs_cpu_stop_speculation();
    }
    return 0;
}
