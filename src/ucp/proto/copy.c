/*
 * A large copy that both processes share. The inviter claims chunks from the front and the helper
 * from the back, through one word on the link's board, so the inviter can always finish alone. Each
 * side tends to get the same part of a buffer every time, which keeps it in that side's cache.
 */
#include <ucp/proto/rendezvous.h>

#include <ucp/rma/rma.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>
#include <uct/base/segment.h>

#include <sched.h>

#define MIN_SHARED_BY_KERNEL (16 * UCS_KBYTE)
#define MAX_CHUNK            (512 * UCS_KBYTE)
#define UNSEEN_INVITATIONS   4 /* a peer that is not progressing gets no more than these */
#define HELPER_FAILED        UCS_BIT(31)
#define SPINS_BEFORE_YIELD   4096
#define HELPER_PATIENCE      (2 * UCS_NSEC_PER_MSEC)

/* The word has the invitation's number, and the range of chunks that nobody has claimed. */
#define CLAIM_BITS 24

static uint64_t make_claims(uint32_t generation, size_t front, size_t back)
{
    return (uint64_t)generation << 2 * CLAIM_BITS | front << CLAIM_BITS | back;
}

static size_t front_of(uint64_t claims)
{
    return claims >> CLAIM_BITS & UCS_MASK(CLAIM_BITS);
}

static size_t back_of(uint64_t claims)
{
    return claims & UCS_MASK(CLAIM_BITS);
}

/* Adds `step` to the word if a chunk is left. Either way, *claims_p is what it held before. */
static int claim(ucp_board_t *board, uint32_t generation, uint64_t step, uint64_t *claims_p)
{
    *claims_p = atomic_load(&board->claims);
    do {
        if (*claims_p >> 2 * CLAIM_BITS != (uint16_t)generation ||
            front_of(*claims_p) >= back_of(*claims_p)) {
            return 0;
        }
    } while (!atomic_compare_exchange_weak(&board->claims, claims_p, *claims_p + step));
    return 1;
}

/* Copies up to `length` bytes from `offset` on. */
static ucs_status_t copy_part(uct_link_t *link, const ucp_copy_t *copy, size_t offset,
                              size_t length)
{
    uct_region_t remote = uct_region_at(&copy->remote, offset);

    return link->ops->copy(link, (char *)copy->local + offset, &remote,
                           ucs_min(length, copy->length - offset), copy->direction);
}

/* 0 if help would not pay. */
static size_t choose_chunk(const ucp_copy_t *copy, const uct_region_t *local)
{
    int we_map = copy->remote.segment != UCT_REGION_PRIVATE;
    int helper_is_slower = we_map && local->segment == UCT_REGION_PRIVATE;
    size_t parts = helper_is_slower ? 4 : 2;

    if (we_map && copy->length < UCP_MIN_SHARED_COPY * (helper_is_slower ? 4 : 1)) {
        return 0;
    }
    return ucs_min(
        ucs_align_up_pow2(ucs_div_round_up(copy->length, parts), UCS_SYS_CACHE_LINE_SIZE),
        (size_t)MAX_CHUNK);
}

static size_t chunks_helped(const ucp_board_t *board)
{
    return atomic_load(&board->helped) & ~HELPER_FAILED;
}

/* Returns the size of a chunk, with the first one claimed, or 0 if there will be no helper. */
static size_t invite(ucp_peer_t *peer, const ucp_copy_t *copy)
{
    uct_link_t *link = peer->link;

    if (copy->length < MIN_SHARED_BY_KERNEL || copy->wants_no_help ||
        !ucs_list_is_empty(&peer->queue)) {
        return 0;
    }
    link->ops->connect(link);
    ucp_board_t *board = link->board_out;
    if (board == NULL ||
        (peer->chunks_claimed > 0 && chunks_helped(board) < peer->chunks_claimed) ||
        peer->invitation - atomic_load(&board->invitation_seen) >= UNSEEN_INVITATIONS) {
        return 0;
    }

    ucp_help_t help = {.offer = copy->offer,
                       .key = copy->key,
                       .address = copy->remote.address,
                       .inviter = uct_region_describe(copy->local, copy->length),
                       .length = copy->length,
                       .generation = peer->invitation + 1,
                       .direction = !copy->direction};
    help.chunk = choose_chunk(copy, &help.inviter);
    if (help.chunk == 0) {
        return 0;
    }

    peer->chunks_claimed = 0;
    atomic_store_explicit(&board->helped, 0, memory_order_relaxed);
    atomic_store_explicit(
        &board->claims, make_claims(help.generation, 1, ucs_div_round_up(help.length, help.chunk)),
        memory_order_release);
    if (link->ops->send(link, UCP_KIND_HELP, &help, sizeof(help), NULL, 0) != UCS_OK) {
        return 0;
    }
    peer->invitation++;
    return help.chunk;
}

/* A helper copies a chunk as soon as it claims it, so this is short unless it lost its core. */
static ucs_status_t await_helper(uct_link_t *link, size_t chunks, ucs_time_t patience)
{
    const ucp_board_t *board = link->board_out;
    ucs_time_t since = 0;

    for (unsigned spins = 1; chunks_helped(board) < chunks; spins++) {
        if (spins % SPINS_BEFORE_YIELD == 0) {
            if (!link->ops->is_alive(link) && !uct_life_is_held(&board->helping)) {
                return UCS_ERR_CONNECTION_RESET;
            }
            since = since ? since : ucs_get_time();
            if (ucs_get_time() - since > patience) {
                return UCS_INPROGRESS;
            }
            sched_yield();
        }
    }
    return atomic_load(&board->helped) & HELPER_FAILED ? UCS_ERR_IO_ERROR : UCS_OK;
}

void ucp_copy_await_straggler(ucp_peer_t *peer)
{
    if (peer->chunks_claimed > 0 && peer->link != NULL) {
        await_helper(peer->link, peer->chunks_claimed, UINT64_MAX);
    }
}

ucs_status_t ucp_copy_shared(ucp_peer_t *peer, const ucp_copy_t *copy)
{
    uct_link_t *link = peer->link;
    size_t chunk = invite(peer, copy);
    uint64_t claims;

    if (chunk == 0) {
        return copy_part(link, copy, 0, copy->length);
    }

    /* After a failure the rest is still claimed, so that the helper has stopped on return. */
    ucs_status_t status = copy_part(link, copy, 0, chunk);
    while (claim(link->board_out, peer->invitation, UCS_BIT(CLAIM_BITS), &claims)) {
        if (status == UCS_OK) {
            status = copy_part(link, copy, front_of(claims) * chunk, chunk);
        }
    }

    size_t total = ucs_div_round_up(copy->length, chunk), ours = ucs_min(back_of(claims), total);
    ucs_status_t help = await_helper(link, total - ours, HELPER_PATIENCE);
    if (help != UCS_OK && status == UCS_OK) {
        status = copy_part(link, copy, ours * chunk, copy->length);
    }
    if (help == UCS_INPROGRESS) {
        peer->chunks_claimed = total - ours;
        return status == UCS_OK ? UCS_INPROGRESS : UCP_COPY_FAILED_IN_USE;
    }
    return status;
}

/* This side's buffer, if the inviter has a right to it. */
static void *find_local(ucp_peer_t *peer, const ucp_help_t *help)
{
    if (help->offer == UCP_ID_NONE) {
        unsigned right = help->direction == UCT_COPY_WRITE ? UCP_MEM_MAP_PROT_REMOTE_READ
                                                           : UCP_MEM_MAP_PROT_REMOTE_WRITE;
        ucs_memory_type_t type;

        return ucp_memory_check(peer->worker->context, help->key, help->address, help->length,
                                right, &type) == UCS_OK &&
                       type == UCS_MEMORY_TYPE_HOST
                   ? (void *)help->address
                   : NULL;
    }

    const ucp_request_t *req = ucp_send_find(peer, help->offer);
    return req != NULL && (req->flags & UCP_REQUEST_RENDEZVOUS) &&
                   req->iter.type == UCP_DATATYPE_CONTIG && help->length <= req->iter.length &&
                   help->direction == UCT_COPY_WRITE
               ? req->iter.buffer
               : NULL;
}

void ucp_copy_on_help(ucp_peer_t *peer, const ucp_message_t *message)
{
    const ucp_help_t help = *(const ucp_help_t *)message->header;
    ucp_board_t *board = peer->link->board_in;
    uint64_t claims;

    if (board == NULL || help.direction > UCT_COPY_WRITE || help.chunk > MAX_CHUNK) {
        ucp_peer_reject(peer, UCS_ERR_IO_ERROR);
        return;
    }

    ucp_memory_enter(peer->worker);
    ucp_copy_t copy = {.local = find_local(peer, &help),
                       .remote = help.inviter,
                       .length = help.length,
                       .direction = help.direction};
    ucs_status_t status = UCS_OK;
    if (!peer->has_helped) {
        uct_life_init(&board->helping);
        peer->has_helped = 1;
    }
    pthread_mutex_lock(&board->helping);
    atomic_store_explicit(&board->invitation_seen, help.generation, memory_order_relaxed);
    while (copy.local != NULL && status == UCS_OK &&
           claim(board, help.generation, -(uint64_t)1, &claims)) {
        size_t offset = (back_of(claims) - 1) * help.chunk;

        status = offset < help.length ? copy_part(peer->link, &copy, offset, help.chunk)
                                      : UCS_ERR_INVALID_PARAM;
        atomic_fetch_add(&board->helped, status == UCS_OK ? 1 : 1 + HELPER_FAILED);
    }
    pthread_mutex_unlock(&board->helping);
    ucp_memory_leave(peer->worker);
}
