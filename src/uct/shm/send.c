/* The writer's side of a ring. */
#include <uct/shm/shm.h>

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

#include <sys/mman.h>

#define QUIET_LIMIT    (32 * UCS_KBYTE) /* a ring grows past this only if it laps quickly */
#define TRIAL_INTERVAL 64               /* bulk copies from one comparison to the next */
#define DISTANT_VOTES  4
#define TAKE_AHEAD     1024
#define MAX_UNPOLLED   (4 * UCS_MBYTE)
#define IDLE_TIME      UCS_NSEC_PER_SEC

void uct_shm_ring_doorbell(uct_shm_link_t *link)
{
    uct_shm_header_t *peer = uct_shm_peer(link);
    unsigned word = link->tx.index / 64;

    atomic_fetch_or(&peer->rung[word], UCS_BIT(link->tx.index % 64));
    atomic_fetch_or(&peer->doorbell, UCS_BIT(word));
    uct_shm_wake(link, UCT_SHM_AWAITS_RECORD);
}

static UCS_F_NOINLINE ucs_status_t notify(uct_shm_link_t *link)
{
    /* Pairs with the fences in uct_shm_event_arm() and stop_polling(). */
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&link->tx.slot->state, memory_order_relaxed) == UCT_SHM_RING_COLD) {
        uct_shm_ring_doorbell(link);
    } else {
        uct_shm_wake(link, UCT_SHM_AWAITS_RECORD);
    }
    return UCS_OK;
}

static UCS_F_ALWAYS_INLINE ucs_status_t publish(uct_shm_link_t *link, unsigned id, size_t gap,
                                                size_t length)
{
    uct_shm_slot_t *slot = link->tx.slot;
    uint64_t stamp = link->tx.stamp;
    size_t head = link->tx.head, size = uct_shm_record_size(gap + length);
    uct_shm_record_t *record = uct_shm_record(slot, head);

    record->length = length;
    record->gap = gap;
    record->id = id & UCT_LINK_ID_MASK;
    /* Pairs with the load in is_ready(). */
    atomic_store_explicit(&record->stamp, stamp, memory_order_release);
    link->tx.stamp = stamp + 1;
    link->tx.last_size = size;
    link->tx.head = head + size;

    /* Stores wait for their lines in turn, so a stream is only fast if the lines are ours already.
     */
    for (size_t at = 0; at < size && size < TAKE_AHEAD; at += UCT_SHM_ALIGN) {
        ucs_cpu_prefetch_for_write((char *)record + TAKE_AHEAD + at);
    }
    return ucs_likely(atomic_load_explicit(&slot->state, memory_order_relaxed) ==
                      UCT_SHM_RING_POLLED)
               ? UCS_OK
               : notify(link);
}

static void set_limit(uct_shm_link_t *link, size_t limit)
{
    uct_shm_iface(link)->ring_bytes += limit - link->tx.limit;
    link->tx.limit = limit;
    atomic_store_explicit(&link->tx.slot->limit, limit, memory_order_relaxed);
}

static void grow(uct_shm_link_t *link)
{
    set_limit(link, ucs_min(2 * (link->tx.limit + sizeof(uct_shm_slot_t)), UCT_SHM_SLOT_SIZE) -
                        sizeof(uct_shm_slot_t));
    link->tx.has_grown = 1;
}

/* The tail is not 0, nor past the head. */
static void wrap(uct_shm_link_t *link, size_t tail)
{
    publish(link, UCT_SHM_ID_WRAP, 0, 0);
    link->tx.unpolled += link->tx.head;
    link->tx.head = 0;
    link->tx.end = ucs_min(tail, (size_t)link->tx.limit) - UCT_SHM_ALIGN;
    link->tx.wrapped_at = ucs_get_time();
}

/* Frees the whole pages between two offsets, other than the first page. */
static void release(uct_shm_link_t *link, size_t from, size_t to)
{
    uintptr_t ring = (uintptr_t)link->tx.slot->ring;
    uintptr_t start = ucs_align_up_pow2(ring + from, ucs_get_page_size());
    uintptr_t end = ucs_align_down_pow2(ring + to, ucs_get_page_size());

    if (start < end) {
        madvise((void *)start, end - start, MADV_REMOVE);
    }
}

/*
 * The writer may free what lies outside the tail and the head at any time. The limit can fall only
 * with a wrap, at which the reader looks at it again; a later call frees the page of that wrap.
 */
static void shrink(uct_shm_link_t *link)
{
    size_t tail = atomic_load_explicit(&link->tx.slot->tail, memory_order_acquire);

    if (tail > link->tx.head) {
        return;
    }
    release(link, 0, tail);
    release(link, link->tx.head + UCT_SHM_ALIGN, UCT_SHM_RING_SIZE);
    if (link->tx.limit == UCT_SHM_FIRST_LIMIT) {
        link->tx.has_grown = 0;
    } else if (tail > 0 && !(atomic_load(&uct_shm_peer(link)->awaits) & UCT_SHM_AWAITS_RECORD)) {
        set_limit(link, UCT_SHM_FIRST_LIMIT);
        wrap(link, tail);
    }
}

void uct_shm_shrink_if_idle(uct_shm_link_t *link)
{
    ucs_time_t now = ucs_get_time();

    if (link->tx.stamp == link->tx.idle_stamp && ucs_list_is_empty(&link->in_blocked)) {
        if (now - link->tx.idle_since < IDLE_TIME) {
            return;
        }
        shrink(link);
    }
    link->tx.idle_stamp = link->tx.stamp;
    link->tx.idle_since = now;
}

/*
 * A ring that outgrows the reader's private cache can be written without first taking each line
 * from there. That is worth the memory above a byte a nanosecond, or when the reader lags a lap.
 */
static int deserves_growth(uct_shm_link_t *link, int is_full)
{
    size_t used = ucs_min(uct_shm_iface(link)->ring_bytes, UCT_SHM_RING_BUDGET);

    return link->tx.limit < UCT_SHM_RING_SIZE &&
           4ul * link->tx.limit < UCT_SHM_RING_BUDGET - used &&
           (is_full || link->tx.limit < QUIET_LIMIT / 2 ||
            ucs_get_time() - link->tx.wrapped_at < link->tx.limit);
}

/* Past every record there stays room for a wrap, which also tells a full ring from an empty one. */
int uct_shm_make_room(uct_shm_link_t *link, size_t size)
{
    size_t needed = size + UCT_SHM_ALIGN;

    if (link->tx.slot == NULL && !uct_shm_link_claim(link)) {
        return 0;
    }

    /* Pairs with the reader's store, after which it is done with what lies before. */
    size_t tail = atomic_load_explicit(&link->tx.slot->tail, memory_order_acquire);
    if (tail > link->tx.head) {
        link->tx.end = ucs_min(tail, (size_t)link->tx.limit) - UCT_SHM_ALIGN;
        return link->tx.head + size <= link->tx.end;
    }

    /* With room for three, an empty ring has room for one on some side of its lagging tail. */
    while (link->tx.limit < 3 * needed) {
        grow(link);
    }
    if (link->tx.head + needed > link->tx.limit && deserves_growth(link, needed > tail)) {
        grow(link);
    }

    if (link->tx.head + needed <= link->tx.limit) {
        link->tx.end = link->tx.limit - UCT_SHM_ALIGN;
        return 1;
    }
    if (needed > tail) {
        return 0;
    }
    wrap(link, tail);
    return 1;
}

static int must_listen(uct_shm_link_t *link)
{
    const uct_shm_iface_t *iface = uct_shm_iface(link);

    if (link->tx.polls != iface->polls) {
        link->tx.polls = iface->polls;
        link->tx.unpolled = 0;
    }
    return link->tx.unpolled > MAX_UNPOLLED &&
           (atomic_load(&iface->header->doorbell) != 0 ||
            (link->rx.slot != NULL && uct_shm_has_record(link)));
}

static UCS_F_NOINLINE int find_room(uct_shm_link_t *link, size_t size)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);
    int may_send = !must_listen(link);

    if (may_send && uct_shm_make_room(link, size)) {
        return 1;
    }
    /* Another thread may have gone to sleep before there was anything to send. */
    if (may_send && iface->wakeup_fd >= 0) {
        atomic_fetch_or(&iface->header->awaits, UCT_SHM_AWAITS_ROOM);
        atomic_thread_fence(memory_order_seq_cst);
        if (uct_shm_make_room(link, size)) {
            return 1;
        }
    }

    /* Waiting for more than one record keeps the two sides off each other's cache lines. */
    link->tx.wanted = ucs_max(size, ucs_align_down_pow2(link->tx.limit / 8ul, UCT_SHM_ALIGN));
    if (ucs_list_is_empty(&link->in_blocked)) {
        ucs_list_add_tail(&iface->blocked, &link->in_blocked);
    }
    return 0;
}

static UCS_F_ALWAYS_INLINE int has_room(const uct_shm_link_t *link, size_t length)
{
    return link->tx.head + uct_shm_record_size(length) <= link->tx.end;
}

static UCS_F_ALWAYS_INLINE char *data_at_head(const uct_shm_link_t *link)
{
    return (char *)(uct_shm_record(link->tx.slot, link->tx.head) + 1);
}

void *uct_shm_reserve(uct_link_t *super, size_t length)
{
    uct_shm_link_t *link = (uct_shm_link_t *)super;

    return ucs_likely(has_room(link, length)) || find_room(link, uct_shm_record_size(length))
               ? data_at_head(link)
               : NULL;
}

ucs_status_t uct_shm_commit(uct_link_t *link, unsigned id, size_t length)
{
    return publish((uct_shm_link_t *)link, id, 0, length);
}

/* Returns the time for each MiB. */
static ucs_time_t time_copy(void *dest, const void *src, size_t length, int past_cache)
{
    atomic_thread_fence(memory_order_seq_cst);
    ucs_time_t start = ucs_get_time();
    (past_cache ? ucs_copy_past_cache : ucs_copy_bulk)(dest, src, length);
    atomic_thread_fence(memory_order_seq_cst);
    return (ucs_get_time() - start) * UCS_MBYTE / length;
}

/*
 * If the reader shares no cache with us, taking each line back from it costs more than going
 * through memory. Processes and virtual CPUs move, so now and then both ways are timed.
 */
static void copy_bulk(uct_shm_link_t *link, void *dest, const void *src, size_t length)
{
    unsigned turn = link->tx.bulk_copies++ % TRIAL_INTERVAL;

    if (turn == 0) {
        link->tx.cached_cost = time_copy(dest, src, length, 0);
    } else if (turn == 1) {
        int vote = 9 * time_copy(dest, src, length, 1) < 8 * link->tx.cached_cost ? 1 : -1;

        link->tx.votes = ucs_max(0, ucs_min(link->tx.votes + vote, DISTANT_VOTES));
        if (link->tx.votes % DISTANT_VOTES == 0) {
            link->super.is_distant = link->tx.votes > 0;
        }
    } else {
        (link->super.is_distant ? ucs_copy_past_cache : ucs_copy_bulk)(dest, src, length);
    }
}

static UCS_F_NOINLINE ucs_status_t send_any(uct_shm_link_t *link, unsigned id, const void *header,
                                            size_t header_length, const void *payload,
                                            size_t length)
{
    int aligns = length > 2ul * UCS_SYS_CACHE_LINE_SIZE && header_length % sizeof(uint64_t) == 0;
    char *room = uct_shm_reserve(&link->super,
                                 header_length + length + (aligns ? UCS_SYS_CACHE_LINE_SIZE : 0));

    if (ucs_unlikely(room == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }

    size_t gap = aligns ? -(uintptr_t)(room + header_length) % UCS_SYS_CACHE_LINE_SIZE : 0;
    if (length >= UCT_SHM_MIN_TIMED_COPY && !uct_shm_iface(link)->has_quick_copies) {
        copy_bulk(link, room + gap + header_length, payload, length);
    } else {
        ucs_copy(room + gap + header_length, payload, length);
    }
    ucs_copy(room + gap, header, header_length);
    return publish(link, id, gap, header_length + length);
}

/* The commonest case makes no call, and so saves no registers. */
ucs_status_t uct_shm_send(uct_link_t *super, unsigned id, const void *header, size_t header_length,
                          const void *payload, size_t length)
{
    uct_shm_link_t *link = (uct_shm_link_t *)super;

    if (ucs_unlikely(header_length != sizeof(uint64_t) || length > UCS_COPY_SHORT ||
                     !has_room(link, sizeof(uint64_t) + length))) {
        return send_any(link, id, header, header_length, payload, length);
    }

    char *room = data_at_head(link);
    ucs_copy_short(room + sizeof(uint64_t), payload, length);
    memcpy(room, header, sizeof(uint64_t));
    return publish(link, id, 0, sizeof(uint64_t) + length);
}
