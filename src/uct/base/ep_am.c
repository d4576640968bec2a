/* Active messages on public endpoints: one record each. */
#include <uct/base/ep.h>

#include <ucs/debug/log.h>
#include <ucs/sys/copy.h>

static void trace(uct_base_iface_t *iface, uct_am_trace_type_t type, unsigned id, const void *data,
                  size_t length)
{
    char text[256];

    if (ucs_unlikely(iface->tracer != NULL) && ucs_log_is_enabled(UCS_LOG_LEVEL_TRACE_DATA)) {
        text[0] = '\0';
        iface->tracer(iface->tracer_arg, type, id, data, length, text, sizeof(text));
        ucs_log(UCS_LOG_LEVEL_TRACE_DATA, "%s id %u, %zu bytes: %s",
                type == UCT_AM_TRACE_TYPE_SEND ? "sent" : "received", id, length, text);
    }
}

static size_t shift_to_align(const uct_base_iface_t *iface, const void *data)
{
    return -((uintptr_t)data + iface->am_align_offset) & iface->am_align_mask;
}

static UCS_F_NOINLINE int receive_aligned(uct_link_t *link, unsigned id, const void *data,
                                          size_t length)
{
    char room[length + link->iface->am_align_mask];
    char *aligned = room + shift_to_align(link->iface, room);

    return uct_ep_receive_am(link, id, memcpy(aligned, data, length), length);
}

/* The data is never offered to keep, since it would pin the link's buffer. */
int uct_ep_receive_am(uct_link_t *link, unsigned id, void *data, size_t length)
{
    uct_base_iface_t *iface = link->iface;

    if (ucs_unlikely(id >= UCT_AM_ID_MAX || iface->handlers[id].cb == NULL)) {
        ucs_warn("%s: dropped an active message, as id %u has no handler", iface->transport->name,
                 id);
        return 0;
    }
    if (ucs_unlikely(shift_to_align(iface, data) != 0)) {
        return receive_aligned(link, id, data, length);
    }
    trace(iface, UCT_AM_TRACE_TYPE_RECV, id, data, length);
    iface->handlers[id].cb(iface->handlers[id].arg, data, length, 0);
    return 0;
}

static UCS_F_ALWAYS_INLINE int is_valid(unsigned id, size_t length)
{
    if (ucs_unlikely(id >= UCT_AM_ID_MAX || length > UCT_LINK_MAX_RECORD)) {
        ucs_error("an active message has an id below %lu and at most %lu bytes, not id %u and %zu",
                  UCT_AM_ID_MAX, UCT_LINK_MAX_RECORD, id, length);
        return 0;
    }
    return 1;
}

/* A staged record is a copy, so for the caller it is sent; a flush waits for it to leave. */
static UCS_F_ALWAYS_INLINE ucs_status_t account(uct_channel_t *channel, ucs_status_t status)
{
    if (status == UCS_INPROGRESS) {
        channel->staged = 1;
        return UCS_OK;
    }
    channel->blocked = status != UCS_OK;
    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t reserve(uct_base_ep_t *ep, unsigned id, size_t length,
                                                char **room_p)
{
    return is_valid(id, length) ? uct_ep_reserve(ep, length, room_p) : UCS_ERR_INVALID_PARAM;
}

static UCS_F_ALWAYS_INLINE void commit(uct_base_ep_t *ep, unsigned id, const void *room,
                                       size_t length)
{
    uct_link_t *link = ep->channel->link;

    trace(link->iface, UCT_AM_TRACE_TYPE_SEND, id, room, length);
    account(ep->channel, link->ops->commit(link, id, length));
}

static ucs_status_t gather(uct_base_ep_t *ep, unsigned id, const void *header, size_t header_length,
                           const uct_iov_t *iov, size_t count)
{
    size_t length = header_length;
    char *room;

    for (size_t i = 0; i < count; i++) {
        length += uct_iov_length(&iov[i]);
    }
    ucs_status_t status = reserve(ep, id, length, &room);
    if (status != UCS_OK) {
        return status;
    }

    ucs_copy(room, header, header_length);
    for (size_t i = 0, offset = header_length; i < count; offset += uct_iov_length(&iov[i++])) {
        ucs_copy(room + offset, iov[i].buffer, uct_iov_length(&iov[i]));
    }
    commit(ep, id, room, length);
    return UCS_OK;
}

static UCS_F_ALWAYS_INLINE ucs_status_t send_two(uct_base_ep_t *ep, unsigned id, const void *header,
                                                 size_t header_length, const void *payload,
                                                 size_t length)
{
    /* A tracer needs the message in one piece before it leaves. */
    if (ucs_unlikely(uct_base_iface(ep->super.iface)->tracer != NULL)) {
        uct_iov_t iov = {.buffer = (void *)payload, .length = length, .count = 1};
        return gather(ep, id, header, header_length, &iov, 1);
    }

    ucs_status_t status =
        is_valid(id, header_length + length) ? uct_ep_check_channel(ep) : UCS_ERR_INVALID_PARAM;
    if (status != UCS_OK) {
        return status;
    }
    uct_link_t *link = ep->channel->link;
    return account(ep->channel, link->ops->send(link, id, header, header_length, payload, length));
}

static ucs_status_t am_short(uct_ep_h ep, uint8_t id, uint64_t header, const void *payload,
                             unsigned length)
{
    return send_two(uct_base_ep(ep), id, &header, sizeof(header), payload, length);
}

static ucs_status_t am_zcopy(uct_ep_h ep, uint8_t id, const void *header, unsigned header_length,
                             const uct_iov_t *iov, size_t count, unsigned flags UCS_V_UNUSED,
                             uct_completion_t *completion UCS_V_UNUSED)
{
    if (count == 1) {
        return send_two(uct_base_ep(ep), id, header, header_length, iov->buffer,
                        uct_iov_length(iov));
    }
    return gather(uct_base_ep(ep), id, header, header_length, iov, count);
}

static ucs_status_t am_short_iov(uct_ep_h ep, uint8_t id, const uct_iov_t *iov, size_t count)
{
    return am_zcopy(ep, id, NULL, 0, iov, count, 0, NULL);
}

static ssize_t am_bcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack, void *arg,
                        unsigned flags UCS_V_UNUSED)
{
    char *room;
    ucs_status_t status = reserve(uct_base_ep(ep), id, UCT_EP_MAX_BCOPY, &room);

    if (status != UCS_OK) {
        return status;
    }
    size_t length = pack(room, arg);
    commit(uct_base_ep(ep), id, room, length);
    return (ssize_t)length;
}

void uct_ep_set_am_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short = am_short;
    ops->ep_am_short_iov = am_short_iov;
    ops->ep_am_bcopy = am_bcopy;
    ops->ep_am_zcopy = am_zcopy;
}

ucs_status_t uct_iface_set_am_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t cb,
                                      void *arg, uint32_t flags UCS_V_UNUSED)
{
    if (id >= UCT_AM_ID_MAX) {
        ucs_error("an active message's id is below %lu, not %u", UCT_AM_ID_MAX, id);
        return UCS_ERR_INVALID_PARAM;
    }
    uct_base_iface(iface)->handlers[id] = (uct_am_handler_t){cb, arg};
    return UCS_OK;
}

ucs_status_t uct_iface_set_am_tracer(uct_iface_h iface, uct_am_tracer_t tracer, void *arg)
{
    uct_base_iface(iface)->tracer = tracer;
    uct_base_iface(iface)->tracer_arg = arg;
    return UCS_OK;
}
