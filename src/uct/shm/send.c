/* The writer's side of a ring. */
#include <uct/shm/shm.h>

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

void uct_shm_ring_doorbell(uct_shm_link_t *link)
{
    uct_shm_header_t *peer = uct_shm_peer(link);
    unsigned word = link->tx.index / 64;

    atomic_fetch_or(&peer->rung[word], UCS_BIT(link->tx.index % 64));
    atomic_fetch_or(&peer->doorbell, UCS_BIT(word));
    uct_shm_wake(link, UCT_SHM_AWAITS_RECORD);
}

static UCS_F_NOINLINE void notify(uct_shm_link_t *link)
{
    /* Pairs with the fences in uct_shm_event_arm() and stop_polling(). */
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&link->tx.slot->state, memory_order_relaxed) == UCT_SHM_RING_COLD) {
        uct_shm_ring_doorbell(link);
    } else {
        uct_shm_wake(link, UCT_SHM_AWAITS_RECORD);
    }
}

static UCS_F_ALWAYS_INLINE void publish(uct_shm_link_t *link, unsigned id, size_t length,
                                        size_t next_head)
{
    uct_shm_slot_t *slot = link->tx.slot;
    _Atomic uint64_t *record = uct_shm_record(slot, link->tx.head);
    _Atomic uint64_t *next = uct_shm_record(slot, next_head);
    uint32_t stamp = link->tx.stamp++;

    link->tx.head = next_head;
    if (ucs_unlikely((uint32_t)atomic_load_explicit(next, memory_order_relaxed) == stamp + 1)) {
        atomic_store_explicit(next, stamp, memory_order_relaxed);
    }
    /* Pairs with the reader's load of this word. */
    atomic_store_explicit(record, uct_shm_record_word(stamp, id, length), memory_order_release);

    if (ucs_unlikely(atomic_load_explicit(&slot->state, memory_order_relaxed) !=
                     UCT_SHM_RING_POLLED)) {
        notify(link);
    }
}

static void grow(uct_shm_link_t *link)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);
    size_t limit = ucs_min(2 * (link->tx.limit + sizeof(uct_shm_slot_t)), UCT_SHM_SLOT_SIZE) -
                   sizeof(uct_shm_slot_t);

    iface->ring_budget -= ucs_min(iface->ring_budget, limit - link->tx.limit);
    link->tx.limit = limit;
    atomic_store_explicit(&link->tx.slot->limit, limit, memory_order_relaxed);
}

/* Past every record there must be room for the word that publish() examines. */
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
    if (link->tx.head + needed > link->tx.limit && uct_shm_iface(link)->ring_budget > 0) {
        grow(link);
    }

    if (link->tx.head + needed <= link->tx.limit) {
        link->tx.end = link->tx.limit - UCT_SHM_ALIGN;
        return 1;
    }
    if (needed > tail) {
        return 0;
    }
    publish(link, UCT_SHM_ID_WRAP, 0, 0);
    link->tx.end = tail - UCT_SHM_ALIGN;
    return 1;
}

static UCS_F_NOINLINE int find_room(uct_shm_link_t *link, size_t size)
{
    uct_shm_iface_t *iface = uct_shm_iface(link);

    if (uct_shm_make_room(link, size)) {
        return 1;
    }
    /* Another thread may have gone to sleep before there was anything to send. */
    if (iface->wakeup_fd >= 0) {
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

static UCS_F_ALWAYS_INLINE char *reserve(uct_shm_link_t *link, size_t length)
{
    size_t size = uct_shm_record_size(length);

    if (ucs_unlikely(link->tx.head + size > link->tx.end) && !find_room(link, size)) {
        return NULL;
    }
    return (char *)(uct_shm_record(link->tx.slot, link->tx.head) + 1);
}

static UCS_F_ALWAYS_INLINE ucs_status_t commit(uct_shm_link_t *link, unsigned id, size_t length)
{
    publish(link, id, length, link->tx.head + uct_shm_record_size(length));
    return UCS_OK;
}

void *uct_shm_reserve(uct_link_t *link, size_t length)
{
    return reserve((uct_shm_link_t *)link, length);
}

ucs_status_t uct_shm_commit(uct_link_t *link, unsigned id, size_t length)
{
    return commit((uct_shm_link_t *)link, id, length);
}

ucs_status_t uct_shm_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                          const void *payload, size_t length)
{
    char *room = reserve((uct_shm_link_t *)link, header_length + length);

    if (ucs_unlikely(room == NULL)) {
        return UCS_ERR_NO_RESOURCE;
    }
    ucs_copy(room + header_length, payload, length);
    ucs_copy(room, header, header_length);
    return commit((uct_shm_link_t *)link, id, header_length + length);
}
