/*
 * All links read into one inbox, where each frame starts at a multiple of 8, as in the stream.
 * Payload goes straight to its destination when the client knows that.
 */

#include <uct/tcp/tcp.h>

#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BULK_SIZE (64 * 1024) /* from here, copying a payload costs more than another read */
#define PEEK_SIZE 256         /* enough for the headers that lead to the next payload */
#define MAX_READS 8           /* before other links have their turn */

static void deliver(uct_tcp_link_t *link, unsigned id, void *data, size_t length, int is_last)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);

    atomic_store_explicit(&iface->batching, !is_last, memory_order_relaxed);
    iface->super.client->receive(&link->super, id, data, length);
}

/* Returns the end of what belongs to the current payload frame. */
static char *consume_payload(uct_tcp_link_t *link, char *data, const char *end)
{
    size_t length = ucs_min(link->rx.payload, (size_t)(end - data));
    size_t padding = ucs_min(link->rx.padding, (size_t)(end - data) - length);

    link->rx.payload -= length;
    link->rx.padding -= padding;
    if (length > 0) {
        deliver(link, UCT_LINK_ID_PAYLOAD, data, length, data + length + padding == end);
    }
    return data + length + padding;
}

/* Returns the start of an incomplete frame, or end; or NULL for a malformed one. */
static char *consume(uct_tcp_link_t *link, char *data, const char *end)
{
    data = consume_payload(link, data, end);
    while ((size_t)(end - data) >= sizeof(uct_tcp_frame_t)) {
        uct_tcp_frame_t frame = *(uct_tcp_frame_t *)data;
        size_t padding = uct_tcp_padding(frame.length);
        char *body = data + sizeof(frame);

        if (ucs_likely((frame.id < UCT_LINK_ID_PAYLOAD || frame.id == UCT_TCP_ID_FILLER) &&
                       frame.length <= UCT_LINK_MAX_RECORD)) {
            if ((size_t)(end - body) < frame.length + padding) {
                break;
            }
            data = body + frame.length + padding;
            if (frame.id != UCT_TCP_ID_FILLER) {
                deliver(link, frame.id, body, frame.length, data == end);
            }
        } else if (frame.id == UCT_LINK_ID_PAYLOAD && frame.length <= UCT_TCP_MAX_PAYLOAD) {
            link->rx.payload = frame.length;
            link->rx.padding = padding;
            link->rx.bulk = frame.length >= BULK_SIZE;
            data = consume_payload(link, body, end);
        } else {
            return NULL;
        }
    }
    return data;
}

static struct iovec find_place(uct_tcp_link_t *link)
{
    const uct_link_client_t *client = link->super.iface->client;
    struct iovec place = {NULL, 0};

    if (link->rx.payload > 0 && client->place != NULL) {
        place.iov_base = client->place(&link->super, &place.iov_len);
        place.iov_len = place.iov_base != NULL ? ucs_min(place.iov_len, link->rx.payload) : 0;
    }
    return place;
}

static int keep_partial(uct_tcp_link_t *link, const char *data, size_t length)
{
    if (ucs_likely(length == 0 && link->rx.partial == NULL)) {
        return 0;
    }
    free(link->rx.partial);
    link->rx.partial = length > 0 ? malloc(length) : NULL;
    link->rx.partial_length = length;
    if (link->rx.partial != NULL) {
        memcpy(link->rx.partial, data, length);
    }
    return length > 0 && link->rx.partial == NULL ? ENOMEM : 0;
}

/* Returns 0 or an errno value. A read that was not filled has emptied the socket. */
static int read_once(uct_tcp_link_t *link, int *filled_p)
{
    struct iovec iov[2] = {find_place(link)};
    size_t placed = iov[0].iov_len, kept = link->rx.partial_length;
    size_t ahead = link->rx.payload - placed;
    char *start = uct_tcp_iface(link)->inbox + uct_tcp_padding(ahead + link->rx.padding);
    size_t room = link->rx.bulk && ahead == 0 ? PEEK_SIZE : UCT_TCP_INBOX_SIZE - 8 - kept;
    struct msghdr message = {.msg_iov = iov, .msg_iovlen = 2};

    iov[1] = (struct iovec){start + kept, room};
    ssize_t count =
        placed > 0 ? recvmsg(link->rx.fd, &message, 0) : recv(link->rx.fd, start + kept, room, 0);
    if (count <= 0) {
        return count < 0 ? errno : ECONNRESET;
    }
    *filled_p = (size_t)count == placed + room;

    placed = ucs_min(placed, (size_t)count);
    if (placed > 0) {
        link->rx.payload -= placed;
        deliver(link, UCT_LINK_ID_PAYLOAD, iov[0].iov_base, placed, 1);
    } else if (*filled_p && ahead == 0) {
        link->rx.bulk = 0;
    }
    if (kept > 0) {
        memcpy(start, link->rx.partial, kept);
    }

    char *end = start + kept + (count - placed);
    char *rest = consume(link, start, end);
    atomic_store_explicit(&uct_tcp_iface(link)->batching, 0, memory_order_relaxed);
    return rest != NULL ? keep_partial(link, rest, end - rest) : EPROTO;
}

int uct_tcp_receive(uct_tcp_link_t *link)
{
    int reads = 0;

    for (int filled = 1; filled && reads < MAX_READS; reads++) {
        int error = read_once(link, &filled);

        if (error == EAGAIN) {
            break;
        }
        if (error != 0) {
            uct_tcp_link_fail(link, error);
            return -1;
        }
    }
    return reads;
}
