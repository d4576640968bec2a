/* Posting records and the device's operations, for any transport. */
#include <uct/ib/iface.h>

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

/* When there is none, a completion or a change of state is on its way that makes the link due. */
static int has_room(uct_ib_link_t *link, unsigned requests, unsigned spare)
{
    uct_ib_iface_t *iface = uct_ib_iface(link);

    uct_ib_link_revoke(link);
    if (ucs_unlikely(link->state != UCT_IB_LINK_UP)) {
        uct_ib_connect(&link->super);
        return 0;
    }
    if ((iface->ops->take_turn != NULL && !iface->ops->take_turn(link)) ||
        link->queue->posted - link->queue->completed + requests + spare > UCT_IB_QUEUE_LENGTH) {
        return 0;
    }
    if (ucs_unlikely(iface->outstanding + requests + spare > UCT_IB_MAX_POSTED ||
                     (iface->bounces.num_free < requests &&
                      !uct_ib_bounces_grow(&iface->bounces, iface->port.device)))) {
        if (ucs_list_is_empty(&link->in_starved)) {
            ucs_list_add_tail(&iface->starved, &link->in_starved);
        }
        return 0;
    }
    return 1;
}

/*
 * A request that holds nothing seldom asks for a completion, and the next one that does covers it.
 * Idle links thus keep some of the interface's allowance, but never more than half.
 */
static void post(uct_ib_link_t *link, uct_ib_work_t *work)
{
    uct_ib_iface_t *iface = uct_ib_iface(link);
    uct_ib_queue_t *queue = link->queue;

    iface->outstanding++;
    if (++queue->posted - queue->signalled >= UCT_IB_SIGNAL_EVERY || work->bounce != NULL ||
        work->op != NULL || queue->signals_next || uct_ib_iface_is_tight(iface, 0)) {
        work->flags |= IBV_SEND_SIGNALED;
        queue->signals_next = 0;
        queue->signalled = queue->posted;
        queue->signals[queue->signals_added++ % UCT_IB_QUEUE_LENGTH] =
            (uct_ib_signal_t){queue->posted, work->bounce, work->op};
    }
    link->has_posted = 1;
    iface->ops->post(queue, work);
}

static void post_own(uct_ib_link_t *link, uct_ib_work_t *work)
{
    if (link->queue->worked == link->queue->posted) {
        link->queue->own_from = link->queue->position;
    }
    post(link, work);
}

/* A fence also holds for all that was in the backlog when it came, having no place among those. */
void uct_ib_post_work(uct_ib_link_t *link, uct_ib_work_t *work)
{
    if (ucs_unlikely(link->needs_fence)) {
        work->flags |= IBV_SEND_FENCE;
        link->needs_fence = !ucs_list_is_empty(&link->backlog);
    }
    post(link, work);
    link->queue->worked = link->queue->posted;
}

/* Writing nothing needs no key, and the peer's device still acknowledges it. */
void uct_ib_post_nothing(uct_ib_link_t *link, int is_signalled)
{
    link->queue->signals_next |= is_signalled;
    post_own(link, &(uct_ib_work_t){.opcode = IBV_WR_RDMA_WRITE});
}

static void take_bounce(uct_ib_iface_t *iface, uct_ib_work_t *work)
{
    work->bounce = iface->bounces.free;
    iface->bounces.free = work->bounce->next;
    iface->bounces.num_free--;
    work->data.addr = (uintptr_t)work->bounce->data;
    work->data.lkey = work->bounce->key;
}

void uct_ib_work_copy_in(uct_ib_iface_t *iface, uct_ib_work_t *work, const void *first,
                         size_t first_length, const void *second, size_t second_length)
{
    char *room = iface->bounces.free->data;

    /* What was reserved is there already. */
    if (second != room) {
        ucs_copy(room, first, first_length);
        ucs_copy(room + first_length, second, second_length);
    }
    work->data = (struct ibv_sge){(uintptr_t)room, first_length + second_length, 0};
    if (work->data.length > iface->max_inline) {
        take_bounce(iface, work);
    } else if (work->data.length > 0) {
        work->flags |= IBV_SEND_INLINE;
    }
}

static void post_record(uct_ib_link_t *link, unsigned id, const char *header, size_t header_length,
                        const char *payload, size_t length)
{
    do {
        size_t first = ucs_min(header_length, UCT_IB_FRAME_SIZE);
        size_t second = ucs_min(length, UCT_IB_FRAME_SIZE - first);
        uct_ib_work_t work = {.opcode = IBV_WR_SEND_WITH_IMM, .immediate = link->header | id};

        uct_ib_work_copy_in(uct_ib_iface(link), &work, header, first, payload, second);
        header = first ? header + first : header;
        payload = second ? payload + second : payload;
        header_length -= first;
        length -= second;
        if (header_length + length > 0 && id != UCT_LINK_ID_PAYLOAD) {
            work.immediate |= UCT_IB_FRAME_CONTINUES;
        }
        link->credits--;
        uct_ib_post_work(link, &work);
    } while (header_length + length > 0);
}

static int takes(uct_ib_link_t *link, unsigned frames)
{
    /* A link that must wait for its peer anyway does not queue for an initiator. */
    if (link->state == UCT_IB_LINK_UP && link->credits < frames) {
        return 0;
    }
    return has_room(link, frames, UCT_IB_SPARE_SLOTS) && ucs_list_is_empty(&link->backlog);
}

int uct_ib_admit(uct_ib_link_t *link, size_t length)
{
    unsigned frames = length > UCT_IB_FRAME_SIZE ? ucs_div_round_up(length, UCT_IB_FRAME_SIZE) : 1;

    if (ucs_likely(takes(link, frames))) {
        return 1;
    }
    link->refused = frames;
    return 0;
}

ucs_status_t uct_ib_send(uct_link_t *base, unsigned id, const void *header, size_t header_length,
                         const void *payload, size_t length)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    ucs_async_block(base->iface->async);
    int is_taken = uct_ib_admit(link, header_length + length);
    if (is_taken) {
        post_record(link, id & UCT_IB_FRAME_ID, header, header_length, payload, length);
    }
    ucs_async_unblock(base->iface->async);
    return is_taken ? UCS_OK : UCS_ERR_NO_RESOURCE;
}

/* Nothing is set aside, since nothing is posted before the commit. */
void *uct_ib_reserve(uct_link_t *base, size_t max_length)
{
    uct_ib_iface_t *iface = (uct_ib_iface_t *)base->iface;

    ucs_async_block(base->iface->async);
    int is_taken = uct_ib_admit((uct_ib_link_t *)base, max_length);
    ucs_async_unblock(base->iface->async);
    if (!is_taken) {
        return NULL;
    }
    iface->reserved =
        max_length <= UCT_IB_FRAME_SIZE ? iface->bounces.free->data : (char *)iface->scratch;
    return iface->reserved;
}

ucs_status_t uct_ib_commit(uct_link_t *base, unsigned id, size_t length)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    ucs_async_block(base->iface->async);
    post_record(link, id & UCT_IB_FRAME_ID, NULL, 0, uct_ib_iface(link)->reserved, length);
    ucs_async_unblock(base->iface->async);
    return UCS_OK;
}

/* Posts as much as one request can carry. Returns whether that was all. */
static int post_part(uct_ib_link_t *link, uct_device_op_t *op)
{
    static const enum ibv_wr_opcode opcodes[] = {[UCT_DEVICE_WRITE] = IBV_WR_RDMA_WRITE,
                                                 [UCT_DEVICE_READ] = IBV_WR_RDMA_READ,
                                                 [UCT_DEVICE_ATOMIC] = IBV_WR_ATOMIC_FETCH_AND_ADD,
                                                 [UCT_DEVICE_READ_BEACON] = IBV_WR_RDMA_READ,
                                                 [UCT_DEVICE_BARRIER] = IBV_WR_RDMA_WRITE};
    uct_ib_iface_t *iface = uct_ib_iface(link);
    size_t length = ucs_min(op->length, iface->port.max_message);
    int is_last = length == op->length, is_beacon = op->opcode == UCT_DEVICE_READ_BEACON;
    uct_ib_work_t work = {.opcode = opcodes[op->opcode],
                          .key = is_beacon ? link->peer.beacon_key : op->key,
                          .address = is_beacon ? link->peer.beacon_address : op->address,
                          .data = {(uintptr_t)op->local, length, 0},
                          .atomic = op,
                          .op = is_last && op->done ? op : NULL};

    if (op->registration != NULL) {
        work.data.lkey = op->registration->local_key;
    } else if (work.opcode == IBV_WR_RDMA_WRITE) {
        uct_ib_work_copy_in(iface, &work, NULL, 0, op->local, length);
    } else {
        take_bounce(iface, &work);
    }
    uct_ib_post_work(link, &work);
    if (!is_last) {
        op->local = (char *)op->local + length;
        op->address += length;
        op->length -= length;
    }
    return is_last;
}

ucs_status_t uct_ib_post_op(uct_link_t *base, uct_device_op_t *op, unsigned flags)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;
    ucs_status_t status = UCS_OK;

    ucs_async_block(base->iface->async);
    if (has_room(link, 1, UCT_IB_SPARE_SLOTS) && ucs_list_is_empty(&link->backlog)) {
        if (!post_part(link, op)) {
            ucs_list_add_tail(&link->backlog, &op->in_queue);
            uct_ib_link_make_due(link);
        }
    } else if (flags & UCT_LINK_NOW) {
        link->refused = ucs_max(link->refused, 1u);
        status = UCS_ERR_NO_RESOURCE;
    } else {
        ucs_list_add_tail(&link->backlog, &op->in_queue);
    }
    ucs_async_unblock(base->iface->async);
    return status;
}

ucs_status_t uct_ib_write(uct_link_t *link, const void *data, size_t length, uint64_t address,
                          uint32_t key)
{
    uct_device_op_t op = {UCT_DEVICE_WRITE, key, address, length, .local = (void *)data};

    return uct_ib_post_op(link, &op, UCT_LINK_NOW);
}

int uct_ib_resume(uct_ib_link_t *link)
{
    unsigned half = uct_ib_iface(link)->window / 2;

    for (; link->owed >= half && has_room(link, 1, 0); link->owed -= half) {
        post_own(link, &(uct_ib_work_t){.opcode = IBV_WR_SEND_WITH_IMM,
                                        .immediate = link->header | UCT_IB_FRAME_CREDITS});
    }
    while (!ucs_list_is_empty(&link->backlog) && has_room(link, 1, UCT_IB_SPARE_SLOTS)) {
        uct_device_op_t *op = ucs_list_head(&link->backlog, uct_device_op_t, in_queue);

        if (post_part(link, op)) {
            ucs_list_del(&op->in_queue);
        }
    }
    /* A probe brings a completion only if it fails, as a rule. */
    if (link->wants_probe) {
        link->is_probing = 1;
        link->wants_probe = !has_room(link, 1, UCT_IB_SPARE_SLOTS);
        link->is_probing = 0;
        if (!link->wants_probe) {
            uct_ib_post_nothing(link, 0);
        }
    }
    return link->refused > 0 && takes(link, link->refused);
}

int uct_ib_settle(uct_link_t *base)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    ucs_async_block(base->iface->async);
    uct_ib_link_revoke(link);
    if (link->queue != NULL && link->queue->signalled < link->queue->worked &&
        has_room(link, 1, 0)) {
        uct_ib_post_nothing(link, 1);
    }
    int is_settled = !link->has_ended && ucs_list_is_empty(&link->backlog) &&
                     (link->queue == NULL || link->queue->completed >= link->queue->worked);
    ucs_async_unblock(base->iface->async);
    return is_settled;
}

void uct_ib_fence(uct_link_t *base)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    uct_ib_link_revoke(link);
    link->needs_fence = 1;
}
