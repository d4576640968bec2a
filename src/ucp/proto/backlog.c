#include <ucp/proto/backlog.h>

#include <ucp/proto/send.h>

#include <malloc.h>

#define MALLOC_OVERHEAD 16
/* glibc keeps small blocks that were freed, so it is asked for them after a fall like this. */
#define TRIM_FROM (32 * UCS_MBYTE)
#define TRIM_AT   UCS_MBYTE
/* It hands large ones back to the kernel, and their page faults then cost more than a transfer. */
#define MIN_SPARE (64 * UCS_KBYTE)
#define MAX_SPARE (2 * UCS_MBYTE)

typedef struct {
    ucp_worker_t *worker;
    size_t charge;
    ucp_desc_t desc;
} entry_t;

static void tell(ucp_peer_t *peer, uint64_t connection, int is_held)
{
    ucp_send_control(peer, UCP_KIND_HOLD, &(ucp_hold_t){connection, is_held}, NULL, 0);
}

static void hold(ucp_peer_t *peer, ucp_ep_t *stream)
{
    if (stream != NULL ? stream->holds_stream : peer->holds_sender) {
        return;
    }
    ucs_diag("more than UCX_UNEXPECTED_LIMIT waits to be received, so worker %016lx must hold its "
             "%s",
             peer->id, stream ? "stream" : "tagged messages");
    if (stream != NULL) {
        stream->holds_stream = 1;
    } else {
        peer->holds_sender = peer->worker->holds_senders = 1;
    }
    tell(peer, stream ? stream->remote_connection : UCP_HOLD_TAGGED, 1);
}

static void release_tagged(ucp_worker_t *worker)
{
    ucp_peer_t *peer;

    worker->holds_senders = 0;
    ucs_list_for_each(peer, &worker->peers, in_worker) {
        if (peer->holds_sender) {
            peer->holds_sender = 0;
            tell(peer, UCP_HOLD_TAGGED, 0);
        }
    }
}

void ucp_backlog_release_stream(ucp_ep_t *ep)
{
    ep->holds_stream = 0;
    tell(ep->peer, ep->remote_connection, 0);
}

static void *take_block(ucp_worker_t *worker, size_t size)
{
    for (unsigned i = 0; size >= MIN_SPARE && i < ucs_static_array_size(worker->spares); i++) {
        void *block = worker->spares[i];
        size_t room = malloc_usable_size(block);

        if (room >= size && room - size <= size / 4) {
            worker->spares[i] = NULL;
            return block;
        }
    }
    return malloc(size);
}

/* Keeps the latest two. */
static void put_block(ucp_worker_t *worker, void *block, size_t size)
{
    if (size < MIN_SPARE || size > MAX_SPARE) {
        free(block);
        return;
    }
    if (worker->spares[0] != NULL) {
        free(worker->spares[1]);
        worker->spares[1] = worker->spares[0];
    }
    worker->spares[0] = block;
}

void ucp_backlog_drop_spares(ucp_worker_t *worker)
{
    free(worker->spares[0]);
    free(worker->spares[1]);
    worker->spares[0] = worker->spares[1] = NULL;
}

ucp_desc_t *ucp_backlog_allocate(ucp_peer_t *peer, ucp_ep_t *stream, size_t size)
{
    ucp_worker_t *worker = peer->worker;
    entry_t *entry = size < SIZE_MAX / 2 ? take_block(worker, sizeof(*entry) + size) : NULL;

    if (entry == NULL) {
        return NULL;
    }
    entry->worker = worker;
    entry->charge = sizeof(*entry) + size + MALLOC_OVERHEAD;
    worker->backlog += entry->charge;
    worker->backlog_peak = ucs_max(worker->backlog_peak, worker->backlog);
    if (worker->backlog > worker->context->backlog_limit) {
        hold(peer, stream);
    }
    return ucp_desc_init(&entry->desc, size, UCP_DESC_OF_BACKLOG);
}

void ucp_backlog_free(ucp_desc_t *desc)
{
    entry_t *entry = ucs_container_of(desc, entry_t, desc);
    ucp_worker_t *worker = entry->worker;

    worker->backlog -= entry->charge;
    put_block(worker, entry, entry->charge);
    if (worker->holds_senders && worker->backlog <= worker->context->backlog_limit / 2) {
        release_tagged(worker);
    }
    if (worker->backlog_peak >= TRIM_FROM && worker->backlog <= TRIM_AT) {
        worker->backlog_peak = 0;
        ucp_backlog_drop_spares(worker);
        malloc_trim(0);
    }
}

void ucp_backlog_on_hold(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_hold_t *hold = message->header;
    ucp_ep_t *ep;

    if (hold->connection == UCP_HOLD_TAGGED) {
        peer->is_held = hold->is_held != 0;
        peer->direct_below = 0;
    } else if ((ep = ucp_ep_find(peer, hold->connection)) != NULL) {
        ep->is_stream_held = hold->is_held && !(ep->flags & UCP_EP_CLOSING);
    }
    ucp_send_retry_held(peer);
}
