/* Posting records and the device's operations. */
#include <uct/ib/verbs/verbs.h>

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

#include <errno.h>

#define SIGNAL_EVERY 32

/* The library's own requests may use slots that the client's cannot. */
#define SPARE_SLOTS 4

static void starve(uct_rc_link_t *link)
{
    if (ucs_list_is_empty(&link->in_starved)) {
        ucs_list_add_tail(&uct_rc_iface(link)->starved, &link->in_starved);
    }
}

/* When there is none, a completion or a change of state is on its way that makes the link due. */
static int has_room(uct_rc_link_t *link, unsigned requests, unsigned spare)
{
    uct_rc_iface_t *iface = uct_rc_iface(link);

    if (ucs_unlikely(link->super.state != UCT_IB_LINK_UP)) {
        uct_ib_connect(&link->super.super);
        return 0;
    }
    if (link->posted - link->completed + requests + spare > UCT_RC_SQ_LENGTH) {
        return 0;
    }
    if (ucs_unlikely(iface->outstanding + requests + spare > UCT_RC_MAX_POSTED ||
                     (iface->num_free_bounces < requests && !uct_rc_add_bounces(iface)))) {
        starve(link);
        return 0;
    }
    return 1;
}

/*
 * A request that holds nothing seldom asks for a completion, and the next one that does covers it.
 * Idle links thus keep some of the interface's allowance, but never more than half.
 */
static void post(uct_rc_link_t *link, struct ibv_send_wr *wr, uct_rc_slot_t slot)
{
    uct_rc_iface_t *iface = uct_rc_iface(link);
    struct ibv_send_wr *bad;

    link->slots[link->posted++ % UCT_RC_SQ_LENGTH] = slot;
    if (++iface->outstanding > UCT_RC_MAX_POSTED / 2 || slot.bounce != NULL || slot.op != NULL ||
        link->posted - link->signalled >= SIGNAL_EVERY) {
        wr->send_flags |= IBV_SEND_SIGNALED;
    }
    link->signalled = wr->send_flags & IBV_SEND_SIGNALED ? link->posted : link->signalled;
    wr->wr_id = (uint64_t)(link->super.serial & INT32_MAX) << 32 | (uint32_t)link->posted;
    if (ucs_unlikely((errno = ibv_post_send(link->qp, wr, &bad)) != 0)) {
        char cause[128];

        snprintf(cause, sizeof(cause), "cannot post a request: %m; see dmesg");
        uct_ib_link_break(&link->super, UCS_ERR_IO_ERROR, cause);
    }
}

/* A fence also holds for all that was queued when it came, having no place among those. */
static void post_work(uct_rc_link_t *link, struct ibv_send_wr *wr, uct_rc_slot_t slot)
{
    if (ucs_unlikely(link->needs_fence)) {
        wr->send_flags |= IBV_SEND_FENCE;
        link->needs_fence = !ucs_list_is_empty(&link->queue);
    }
    post(link, wr, slot);
    link->worked = link->posted;
}

/* Writing nothing needs no key, and the peer's device still acknowledges it. */
static void post_nothing(uct_rc_link_t *link, unsigned flags)
{
    post(link, &(struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE, .send_flags = flags},
         (uct_rc_slot_t){0});
}

static uct_rc_bounce_t *take_bounce(uct_rc_iface_t *iface, struct ibv_sge *piece)
{
    uct_rc_bounce_t *bounce = iface->free_bounces;

    iface->free_bounces = bounce->next;
    iface->num_free_bounces--;
    piece->addr = (uintptr_t)bounce->data;
    piece->lkey = bounce->key;
    return bounce;
}

/* Gives a request a copy of two spans. Returns the buffer that holds it, if it is not inline. */
static uct_rc_bounce_t *copy_in(uct_rc_iface_t *iface, struct ibv_send_wr *wr, const void *first,
                                size_t first_length, const void *second, size_t second_length)
{
    size_t length = first_length + second_length;
    char *room = iface->free_bounces->data;

    /* What was reserved is there already. */
    if (second != room) {
        ucs_copy(room, first, first_length);
        ucs_copy(room + first_length, second, second_length);
    }
    *wr->sg_list = (struct ibv_sge){(uintptr_t)room, length, 0};
    wr->num_sge = length > 0;
    if (length > iface->max_inline) {
        return take_bounce(iface, wr->sg_list);
    }
    wr->send_flags |= length > 0 ? IBV_SEND_INLINE : 0;
    return NULL;
}

static void post_record(uct_rc_link_t *link, unsigned id, const char *header, size_t header_length,
                        const char *payload, size_t length)
{
    do {
        size_t first = ucs_min(header_length, UCT_IB_FRAME_SIZE);
        size_t second = ucs_min(length, UCT_IB_FRAME_SIZE - first);
        struct ibv_sge piece;
        struct ibv_send_wr wr = {.sg_list = &piece, .opcode = IBV_WR_SEND_WITH_IMM};
        uct_rc_slot_t slot = {copy_in(uct_rc_iface(link), &wr, header, first, payload, second),
                              NULL};

        header = first ? header + first : header;
        payload = second ? payload + second : payload;
        header_length -= first;
        length -= second;

        int continues = header_length + length > 0 && id != UCT_LINK_ID_PAYLOAD;
        wr.imm_data = htobe32(uct_ib_credits_spend(&link->super.credits,
                                                   id | (continues ? UCT_IB_FRAME_CONTINUES : 0)));
        post_work(link, &wr, slot);
    } while (header_length + length > 0);
}

static int takes(uct_rc_link_t *link, unsigned frames)
{
    return has_room(link, frames, SPARE_SLOTS) && link->super.credits.left >= frames &&
           ucs_list_is_empty(&link->queue);
}

static int admit(uct_rc_link_t *link, size_t length)
{
    unsigned frames = length > UCT_IB_FRAME_SIZE ? ucs_div_round_up(length, UCT_IB_FRAME_SIZE) : 1;

    if (ucs_likely(takes(link, frames))) {
        return 1;
    }
    link->refused = frames;
    return 0;
}

ucs_status_t uct_rc_send(uct_link_t *base, unsigned id, const void *header, size_t header_length,
                         const void *payload, size_t length)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;

    ucs_async_block(base->iface->async);
    int is_taken = admit(link, header_length + length);
    if (is_taken) {
        post_record(link, id & UCT_LINK_ID_MASK, header, header_length, payload, length);
    }
    ucs_async_unblock(base->iface->async);
    return is_taken ? UCS_OK : UCS_ERR_NO_RESOURCE;
}

/* Nothing is set aside: until the commit only probes are posted, and they leave ample room. */
void *uct_rc_reserve(uct_link_t *base, size_t max_length)
{
    uct_rc_iface_t *iface = (uct_rc_iface_t *)base->iface;

    ucs_async_block(base->iface->async);
    int is_taken = admit((uct_rc_link_t *)base, max_length);
    ucs_async_unblock(base->iface->async);
    if (!is_taken) {
        return NULL;
    }
    iface->reserved =
        max_length <= UCT_IB_FRAME_SIZE ? iface->free_bounces->data : (char *)iface->scratch;
    return iface->reserved;
}

ucs_status_t uct_rc_commit(uct_link_t *base, unsigned id, size_t length)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;

    ucs_async_block(base->iface->async);
    post_record(link, id & UCT_LINK_ID_MASK, NULL, 0, uct_rc_iface(link)->reserved, length);
    ucs_async_unblock(base->iface->async);
    return UCS_OK;
}

static void set_target(const uct_rc_link_t *link, const uct_device_op_t *op, struct ibv_send_wr *wr)
{
    int is_add = op->opcode == UCT_DEVICE_ADD, is_beacon = op->opcode == UCT_DEVICE_READ_BEACON;

    if (is_add || op->opcode == UCT_DEVICE_CSWAP) {
        wr->opcode = is_add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
        wr->wr.atomic.remote_addr = op->address;
        wr->wr.atomic.rkey = op->key;
        wr->wr.atomic.compare_add = is_add ? op->operand : op->expected;
        wr->wr.atomic.swap = op->operand;
        return;
    }
    wr->opcode = is_beacon || op->opcode == UCT_DEVICE_READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
    wr->wr.rdma.remote_addr = is_beacon ? link->super.beacon_address : op->address;
    wr->wr.rdma.rkey = is_beacon ? link->super.beacon_key : op->key;
}

/* Posts as much as one request can carry. Returns whether that was all. */
static int post_part(uct_rc_link_t *link, uct_device_op_t *op)
{
    uct_rc_iface_t *iface = uct_rc_iface(link);
    size_t length = ucs_min(op->length, iface->super.port.max_message);
    struct ibv_sge piece = {(uintptr_t)op->local, length, 0};
    struct ibv_send_wr wr = {.sg_list = &piece, .num_sge = length > 0};
    int is_last = length == op->length;
    uct_rc_slot_t slot = {NULL, is_last && op->done ? op : NULL};

    set_target(link, op, &wr);
    if (op->registration != NULL) {
        piece.lkey = op->registration->local_key;
    } else if (wr.opcode == IBV_WR_RDMA_WRITE) {
        slot.bounce = copy_in(iface, &wr, NULL, 0, op->local, length);
    } else {
        slot.bounce = take_bounce(iface, &piece);
    }
    post_work(link, &wr, slot);
    if (!is_last) {
        op->local = (char *)op->local + length;
        op->address += length;
        op->length -= length;
    }
    return is_last;
}

static ucs_status_t post_op(uct_link_t *base, uct_device_op_t *op, unsigned flags)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;
    ucs_status_t status = UCS_OK;

    ucs_async_block(base->iface->async);
    if (has_room(link, 1, SPARE_SLOTS) && ucs_list_is_empty(&link->queue)) {
        if (!post_part(link, op)) {
            ucs_list_add_tail(&link->queue, &op->in_queue);
            uct_ib_link_make_due(&link->super);
        }
    } else if (flags & UCT_LINK_NOW) {
        link->refused = ucs_max(link->refused, 1u);
        status = UCS_ERR_NO_RESOURCE;
    } else {
        ucs_list_add_tail(&link->queue, &op->in_queue);
    }
    ucs_async_unblock(base->iface->async);
    return status;
}

int uct_rc_resume(uct_rc_link_t *link)
{
    uct_ib_credits_t *credits = &link->super.credits;

    if (uct_ib_credits_are_due(credits, uct_rc_iface(link)->super.window) && has_room(link, 1, 0)) {
        struct ibv_send_wr wr = {.opcode = IBV_WR_SEND_WITH_IMM,
                                 .imm_data =
                                     htobe32(uct_ib_credits_spend(credits, UCT_IB_FRAME_EMPTY))};
        post(link, &wr, (uct_rc_slot_t){0});
    }
    while (!ucs_list_is_empty(&link->queue) && has_room(link, 1, SPARE_SLOTS)) {
        uct_device_op_t *op = ucs_list_head(&link->queue, uct_device_op_t, in_queue);

        if (post_part(link, op)) {
            ucs_list_del(&op->in_queue);
        }
    }
    return link->refused > 0 && takes(link, link->refused);
}

static int settle(uct_link_t *base)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;

    ucs_async_block(base->iface->async);
    if (link->signalled < link->worked && has_room(link, 1, 0)) {
        post_nothing(link, IBV_SEND_SIGNALED);
    }
    int is_settled = link->completed >= link->worked && ucs_list_is_empty(&link->queue);
    ucs_async_unblock(base->iface->async);
    return is_settled;
}

static void fence(uct_link_t *link)
{
    ((uct_rc_link_t *)link)->needs_fence = 1;
}

/* It brings a completion only if it fails, as a rule, and so lets a sleeping owner sleep. */
void uct_rc_probe(uct_ib_link_t *base)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;
    int is_idle = link->probed == link->posted;

    link->probed = link->posted;
    if (is_idle && link->posted - link->completed < UCT_RC_SQ_LENGTH / 2 &&
        uct_rc_iface(link)->outstanding < UCT_RC_MAX_POSTED / 4 * 3) {
        post_nothing(link, 0);
    }
}

const uct_device_ops_t uct_rc_device_ops = {.post = post_op,
                                            .settle = settle,
                                            .fence = fence,
                                            .is_connected = uct_ib_is_connected,
                                            .beacon = uct_ib_beacon};
