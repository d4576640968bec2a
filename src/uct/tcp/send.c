/*
 * A system call costs as much as copying a hundred small records. So a lone record leaves at once,
 * and the rest of a burst is staged and leaves together.
 */

#include <uct/tcp/tcp.h>

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#define BATCH_SIZE   (256 * 1024ul) /* what a burst may stage */
#define MIN_STAGE    1024ul
#define GATHER_SIZE  512  /* up to here, a copy is cheaper than sendmsg's vector */
#define ALIGNED_SIZE 2048 /* from here, the payload's alignment shows in the kernel's copy */
#define ALIGNMENT    64
#define BURST_GAP_US 30
#define CHECK_BYTES  (1024 * 1024l)
#define URGENT_TIME  UCS_NSEC_PER_SEC
#define FLUSH_TIME   UCS_NSEC_PER_MSEC

typedef struct {
    uct_tcp_frame_t frame;
    const void *header;
    size_t header_length;
    const void *payload;
} record_t;

static size_t frame_size(size_t length)
{
    return sizeof(uct_tcp_frame_t) + length + uct_tcp_padding(length);
}

static UCS_F_ALWAYS_INLINE void pack(char *dest, const record_t *record)
{
    size_t length = record->frame.length;

    memset(dest + frame_size(length) - 8, 0, 8);
    memcpy(dest, &record->frame, sizeof(record->frame));
    dest += sizeof(record->frame);
    ucs_copy(dest, record->header, record->header_length);
    ucs_copy(dest + record->header_length, record->payload, length - record->header_length);
}

/* Returns room at the end of the stage; or breaks the link, and returns NULL. */
static char *extend_stage(uct_tcp_link_t *link, size_t size)
{
    uct_tcp_stage_t *stage = &link->tx.stage;

    if (stage->data == NULL) {
        *stage = uct_tcp_iface(link)->spare;
        uct_tcp_iface(link)->spare = (uct_tcp_stage_t){0};
    }
    if (ucs_unlikely(stage->end + size > stage->capacity)) {
        size_t capacity = ucs_max(2 * stage->end + size, MIN_STAGE);
        char *data = realloc(stage->data, capacity);

        if (data == NULL) {
            uct_tcp_link_break(link, ENOMEM);
            return NULL;
        }
        stage->data = data;
        stage->capacity = capacity;
    }
    stage->end += size;
    return stage->data + stage->end - size;
}

/* Leaves the link to the next progress, or else to the timer. */
static void enlist(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);

    if (ucs_list_is_empty(&link->tx.staged) && link->state == UCT_TCP_LINK_UP &&
        !link->tx.delegated) {
        if (ucs_list_is_empty(&iface->staged)) {
            ucs_async_timer_arm(&iface->flush_timer, FLUSH_TIME);
            atomic_store_explicit(&iface->has_work, 1, memory_order_relaxed);
        }
        ucs_list_add_tail(&iface->staged, &link->tx.staged);
    }
}

static void delist(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);

    ucs_list_del_init(&link->tx.staged);
    if (ucs_list_is_empty(&iface->staged)) {
        ucs_async_timer_cancel(&iface->flush_timer);
    }
}

/* An idle link keeps no memory; the interface keeps the largest buffer for the next burst. */
void uct_tcp_drop_stage(uct_tcp_link_t *link)
{
    uct_tcp_stage_t *spare = &uct_tcp_iface(link)->spare;
    uct_tcp_stage_t *stage = &link->tx.stage;

    if (stage->capacity > spare->capacity) {
        free(spare->data);
        *spare = (uct_tcp_stage_t){.data = stage->data, .capacity = stage->capacity};
    } else {
        free(stage->data);
    }
    *stage = (uct_tcp_stage_t){0};
    delist(link);
    if (link->tx.delegated) {
        ucs_async_remove_handler(link->tx.fd, 0);
    }
    if (link->tx.lowered) {
        uct_tcp_socket_set(link->tx.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0);
    }
    link->tx.full = link->tx.urgent = link->tx.delegated = link->tx.lowered = 0;
}

static void on_drained(uct_tcp_link_t *link)
{
    uct_tcp_drop_stage(link);
    if (link->tx.owed) {
        uct_tcp_make_due(link);
    }
}

static UCS_F_NOINLINE void check_listening(uct_tcp_link_t *link)
{
    uint64_t progress_at = atomic_load(&uct_tcp_iface(link)->progress_at);
    int unread = 0;

    if (progress_at == link->tx.progress_at && ioctl(link->rx.fd, SIOCINQ, &unread) == 0 &&
        unread > 0) {
        link->tx.is_deaf = 1;
        uct_tcp_make_due(link);
    }
    link->tx.progress_at = progress_at;
    link->tx.unchecked = 0;
}

/* Turns the result of a send into the bytes that the socket took. Errors break the link. */
static size_t taken(uct_tcp_link_t *link, ssize_t result)
{
    if (ucs_unlikely(result < 0)) {
        if (errno != EAGAIN) {
            uct_tcp_link_break(link, errno);
        }
        return 0;
    }
    if (ucs_unlikely((link->tx.unchecked += result) > CHECK_BYTES)) {
        check_listening(link);
    }
    return result;
}

/*
 * If a process exits with input unread, the kernel resets the connection and drops what it has not
 * yet sent. So a record counts as gone only once the kernel has sent it.
 */
static int holds_unsent(const uct_tcp_link_t *link)
{
    int unsent = 0;

    return ioctl(link->tx.fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
}

/* A full socket is left until a good part of it is free, so that few sends are cut and copied. */
static int has_room(uct_tcp_link_t *link)
{
    struct pollfd socket = {link->tx.fd, POLLOUT, 0};

    if (link->tx.full && poll(&socket, 1, 0) > 0 && (socket.revents & POLLHUP)) {
        uct_tcp_link_break(link, ECONNRESET);
        return 0;
    }
    return !link->tx.full || socket.revents != 0;
}

int uct_tcp_flush(uct_tcp_link_t *link)
{
    uct_tcp_stage_t *stage = &link->tx.stage;

    if (!has_room(link)) {
        return 0;
    }
    if (stage->start < stage->end) {
        size_t count = taken(link, send(link->tx.fd, stage->data + stage->start,
                                        stage->end - stage->start, MSG_NOSIGNAL));
        stage->start += count;
    }
    if (stage->start < stage->end || link->state != UCT_TCP_LINK_UP) {
        link->tx.full = 1;
    } else if (!holds_unsent(link)) {
        on_drained(link);
        return 1;
    } else if (link->tx.delegated && !link->tx.lowered) {
        /* The socket now shows room only when it has sent everything. */
        uct_tcp_socket_set(link->tx.fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
        link->tx.lowered = 1;
    }
    return 0;
}

static void on_room(int fd UCS_V_UNUSED, ucs_event_set_types_t events UCS_V_UNUSED, void *link)
{
    uct_tcp_flush(link);
}

void uct_tcp_flush_or_delegate(uct_tcp_link_t *link)
{
    if (uct_tcp_flush(link) || link->state != UCT_TCP_LINK_UP) {
        return;
    }
    link->tx.full = 1;
    delist(link);
    link->tx.delegated =
        ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, link->tx.fd, UCS_EVENT_SET_EVWRITE,
                                    on_room, link, link->super.iface->async) == UCS_OK;
    if (!link->tx.delegated) {
        uct_tcp_link_break(link, ENOMEM);
    }
}

void uct_tcp_flush_all(void *arg)
{
    uct_tcp_iface_t *iface = arg;

    while (!ucs_list_is_empty(&iface->staged)) {
        uct_tcp_flush_or_delegate(ucs_list_head(&iface->staged, uct_tcp_link_t, tx.staged));
    }
}

static void stage_rest(uct_tcp_link_t *link, const struct iovec *iov, size_t count, size_t skip)
{
    for (size_t i = 0; i < count && link->state == UCT_TCP_LINK_UP; i++) {
        size_t done = ucs_min(skip, iov[i].iov_len);
        char *room = done < iov[i].iov_len ? extend_stage(link, iov[i].iov_len - done) : NULL;

        if (room != NULL) {
            memcpy(room, (char *)iov[i].iov_base + done, iov[i].iov_len - done);
        }
        skip -= done;
    }
}

/*
 * The kernel starts a write at the start of a page. On AMD, its copy is three times slower if that
 * shifts the payload by a few bytes, as our headers would.
 */
static size_t filler_size(const record_t *record, size_t staged)
{
    size_t prefix = staged + sizeof(record->frame) + record->header_length;

    return record->frame.length < ALIGNED_SIZE
               ? 0
               : ((uintptr_t)record->payload - prefix) & (ALIGNMENT - sizeof(record->frame));
}

/* Writes the stage and the record in one system call. */
static ucs_status_t send_through(uct_tcp_link_t *link, const record_t *record, int may_refuse)
{
    static const uint64_t zeros;
    uct_tcp_stage_t *stage = &link->tx.stage;
    size_t staged = stage->end - stage->start, shift = filler_size(record, staged);
    size_t length = record->frame.length, size = shift + frame_size(length);
    uct_tcp_frame_t filler[ALIGNMENT / sizeof(uct_tcp_frame_t)] = {
        {shift - sizeof(*filler), UCT_TCP_ID_FILLER}};
    struct iovec iov[] = {{staged ? stage->data + stage->start : NULL, staged},
                          {filler, shift},
                          {(void *)&record->frame, sizeof(record->frame)},
                          {(void *)record->header, record->header_length},
                          {(void *)record->payload, length - record->header_length},
                          {(void *)&zeros, uct_tcp_padding(length)}};
    struct msghdr message = {.msg_iov = iov, .msg_iovlen = ucs_static_array_size(iov)};
    char gathered[GATHER_SIZE];
    size_t count;

    if (staged + size <= sizeof(gathered)) {
        ucs_copy(gathered, iov[0].iov_base, staged);
        pack(gathered + staged, record);
        count = taken(link, send(link->tx.fd, gathered, staged + size, MSG_NOSIGNAL));
    } else {
        count = taken(link, sendmsg(link->tx.fd, &message, MSG_NOSIGNAL));
    }
    if (ucs_likely(count == staged + size)) {
        if (ucs_unlikely(holds_unsent(link))) {
            stage->start = stage->end = 0;
            return UCS_INPROGRESS;
        }
        on_drained(link);
        return UCS_OK;
    }

    link->tx.full = 1;
    stage->start += ucs_min(count, staged);
    if (may_refuse && count <= staged) {
        return UCS_ERR_NO_RESOURCE;
    }
    stage_rest(link, iov + 1, message.msg_iovlen - 1, count - ucs_min(count, staged));
    return UCS_INPROGRESS;
}

/*
 * The caller has no request to wait on, and may exit next. So the peer must have room for all of
 * the record, which can then be held up only for a moment, as by the congestion window.
 */
static UCS_F_NOINLINE ucs_status_t send_now(uct_tcp_link_t *link, const record_t *record)
{
    const uct_tcp_stage_t *stage = &link->tx.stage;
    size_t size = stage->end - stage->start + ALIGNMENT + frame_size(record->frame.length);
    ucs_time_t deadline = ucs_time_deadline(URGENT_TIME);

    if (link->state != UCT_TCP_LINK_UP || link->tx.full ||
        !uct_tcp_socket_window_fits(link->tx.fd, size)) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_status_t status = send_through(link, record, 1);
    while (status == UCS_INPROGRESS && link->state == UCT_TCP_LINK_UP &&
           ucs_get_time() < deadline) {
        status = uct_tcp_flush(link) ? UCS_OK : UCS_INPROGRESS;
    }
    return status;
}

/* The burst may go round several links, but the first record on each leaves at once. */
static int is_in_burst(uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);
    uint64_t on_link = link->tx.last_at, on_any = iface->sent_at;

    iface->sent_at = link->tx.last_at = ucs_ticks();
    return atomic_load_explicit(&iface->batching, memory_order_relaxed) ||
           (on_link > atomic_load_explicit(&iface->progress_at, memory_order_relaxed) &&
            iface->sent_at - on_any < BURST_GAP_US * iface->usec);
}

static int should_stage(uct_tcp_link_t *link, unsigned id, size_t size)
{
    if (link->state != UCT_TCP_LINK_UP || link->tx.full) {
        return 1;
    }
    if (link->tx.stage.end + size > BATCH_SIZE) {
        return 0;
    }
    return (id & UCT_LINK_MORE) || (id != UCT_LINK_ID_PAYLOAD && is_in_burst(link));
}

static int admits(uct_tcp_link_t *link, size_t length)
{
    if (ucs_unlikely(link->state < UCT_TCP_LINK_UP)) {
        if (link->state == UCT_TCP_LINK_IDLE) {
            uct_tcp_dial_start(link);
        }
        link->tx.full |= link->tx.stage.end > 0 && link->tx.stage.end + length > BATCH_SIZE;
    }
    if (ucs_unlikely(link->tx.full || link->tx.is_deaf)) {
        link->tx.owed = 1;
        return 0;
    }
    return 1;
}

/* Takes a record that was admitted. */
static UCS_F_ALWAYS_INLINE ucs_status_t submit(uct_tcp_link_t *link, unsigned id,
                                               const record_t *record)
{
    size_t size = frame_size(record->frame.length);
    ucs_status_t status = UCS_INPROGRESS;

    if (ucs_unlikely(id & UCT_LINK_NOW)) {
        status = send_now(link, record);
    } else if (!should_stage(link, id, size)) {
        status = send_through(link, record, 0);
        uct_tcp_iface(link)->sent_at = link->tx.last_at = ucs_ticks();
    } else if (link->state != UCT_TCP_LINK_BROKEN) {
        char *room = extend_stage(link, size);

        if (room != NULL) {
            pack(room, record);
        }
        link->tx.urgent |= !(id & UCT_LINK_MORE);
    }
    if (status != UCS_OK) {
        link->tx.owed = 1;
        enlist(link);
    }
    return status;
}

ucs_status_t uct_tcp_send(uct_link_t *base, unsigned id, const void *header, size_t header_length,
                          const void *payload, size_t length)
{
    uct_tcp_link_t *link = (uct_tcp_link_t *)base;
    record_t record = {
        {header_length + length, id & UCT_LINK_ID_MASK}, header, header_length, payload};

    ucs_async_block(base->iface->async);
    ucs_status_t status =
        admits(link, record.frame.length) ? submit(link, id, &record) : UCS_ERR_NO_RESOURCE;
    ucs_async_unblock(base->iface->async);
    return status;
}

void *uct_tcp_reserve(uct_link_t *base, size_t max_length)
{
    uct_tcp_link_t *link = (uct_tcp_link_t *)base;

    ucs_async_block(base->iface->async);
    void *room = admits(link, max_length) ? uct_tcp_iface(link)->reserved : NULL;
    ucs_async_unblock(base->iface->async);
    return room;
}

ucs_status_t uct_tcp_commit(uct_link_t *base, unsigned id, size_t length)
{
    uct_tcp_link_t *link = (uct_tcp_link_t *)base;
    record_t record = {{length, id & UCT_LINK_ID_MASK}, NULL, 0, uct_tcp_iface(link)->reserved};

    ucs_async_block(base->iface->async);
    ucs_status_t status = submit(link, id, &record);
    ucs_async_unblock(base->iface->async);
    return status;
}
