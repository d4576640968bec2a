/* Completions, and the ends of links. */
#include <uct/ib/verbs/verbs.h>

#include <ucs/debug/log.h>
#include <ucs/time/time.h>

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* How long a closing interface waits for its sends, which a peer without buffers may hold up. */
#define LINGER (5 * UCS_NSEC_PER_SEC)

static void retire(uct_rc_link_t *link, ucs_status_t status)
{
    uct_rc_slot_t slot = link->slots[link->completed++ % UCT_RC_SQ_LENGTH];

    uct_rc_iface(link)->outstanding--;
    if (slot.op != NULL) {
        slot.op->done(slot.op, status, slot.bounce);
    }
    if (slot.bounce != NULL) {
        uct_rc_bounce_put(uct_rc_iface(link), slot.bounce);
    }
}

static void on_error(uct_rc_link_t *link, const struct ibv_wc *wc, int is_work)
{
    char cause[256];

    if (wc->status == IBV_WC_RETRY_EXC_ERR) {
        uct_ib_link_break(&link->super, UCS_ERR_ENDPOINT_TIMEOUT,
                          is_work ? "it stopped answering; check that it still runs and that both "
                                    "ports are up, or raise UCX_RC_TIMEOUT"
                                  : NULL);
    } else if (wc->status == IBV_WC_REM_ACCESS_ERR) {
        uct_ib_link_break(&link->super, UCS_ERR_INVALID_ADDR,
                          "its device refused an access; is its memory still mapped?");
    } else if (wc->status == IBV_WC_WR_FLUSH_ERR) {
        uct_ib_link_break(&link->super, UCS_ERR_CONNECTION_RESET, NULL);
    } else {
        snprintf(cause, sizeof(cause), "%s (vendor code 0x%x); see dmesg at both ends",
                 ibv_wc_status_str(wc->status), wc->vendor_err);
        uct_ib_link_break(&link->super, UCS_ERR_IO_ERROR, cause);
    }
}

/* A completion stands for all the requests before it too. Those that fail end with the link. */
static void on_sent(uct_rc_link_t *link, const struct ibv_wc *wc)
{
    uint64_t number = link->completed + (uint32_t)(wc->wr_id - link->completed);

    if (wc->wr_id >> 32 != (link->super.serial & INT32_MAX) || number > link->posted) {
        return;
    }
    if (wc->status != IBV_WC_SUCCESS) {
        on_error(link, wc, number <= link->worked);
        return;
    }
    while (link->completed < number) {
        retire(link, UCS_OK);
    }
}

static void deliver(uct_rc_link_t *link, uint32_t header, void *data, size_t length)
{
    uct_link_t *base = &link->super.super;
    int continues = header & UCT_IB_FRAME_CONTINUES;

    if (ucs_likely(!continues && link->partial == NULL)) {
        base->iface->client->receive(base, header & UCT_LINK_ID_MASK, data, length);
        return;
    }
    if (link->partial_length + length > UCT_LINK_MAX_RECORD ||
        (link->partial == NULL && (link->partial = malloc(UCT_LINK_MAX_RECORD)) == NULL)) {
        link->partial_length = UCT_LINK_MAX_RECORD + 1; /* so that nothing later is delivered */
        uct_ib_link_break(&link->super, UCS_ERR_NO_MEMORY, "there is no room for its record");
        return;
    }
    memcpy(link->partial + link->partial_length, data, length);
    link->partial_length += length;
    if (!continues) {
        base->iface->client->receive(base, header & UCT_LINK_ID_MASK, link->partial,
                                     link->partial_length);
        free(link->partial);
        link->partial = NULL;
        link->partial_length = 0;
    }
}

static void on_received(uct_rc_iface_t *iface, uct_rc_link_t *link, const struct ibv_wc *wc)
{
    uint32_t header = be32toh(wc->imm_data);

    if (wc->status != IBV_WC_SUCCESS) {
        on_error(link, wc, 0);
        return;
    }
    if (link->super.state == UCT_IB_LINK_ANSWERED) {
        uct_ib_link_set_state(&link->super, UCT_IB_LINK_UP);
    }
    uct_ib_credits_receive(&link->super.credits, header);
    if (!(header & UCT_IB_FRAME_EMPTY) && !link->is_orphan && !iface->is_stopped &&
        link->partial_length <= UCT_LINK_MAX_RECORD) {
        deliver(link, header, iface->receives.data + (uint32_t)wc->wr_id * UCT_IB_FRAME_SIZE,
                wc->byte_len);
    }
}

static int poll_cq(uct_rc_iface_t *iface)
{
    if (iface->num_polled <= 0) {
        iface->num_polled = ibv_poll_cq(iface->cq, UCT_RC_POLL_BATCH, iface->polled);
    }
    return iface->num_polled > 0;
}

static unsigned handle_polled(uct_rc_iface_t *iface)
{
    uint64_t receives[UCT_RC_POLL_BATCH];
    unsigned count = iface->num_polled, num_receives = 0;
    uct_rc_link_t *link = NULL;

    for (const struct ibv_wc *wc = iface->polled; wc < iface->polled + count; wc++) {
        if (link == NULL || link->super.qpn != wc->qp_num) {
            HASH_FIND(by_qpn, iface->by_qpn, &wc->qp_num, sizeof(wc->qp_num), link);
        }
        if (wc->wr_id & UCT_RC_RECEIVE_BIT) {
            receives[num_receives++] = wc->wr_id;
        }
        if (link == NULL) {
            continue;
        }
        if (wc->wr_id & UCT_RC_RECEIVE_BIT) {
            on_received(iface, link, wc);
        } else {
            on_sent(link, wc);
        }
        if (link->refused > 0 || !ucs_list_is_empty(&link->queue) ||
            uct_ib_credits_are_due(&link->super.credits, iface->super.window)) {
            uct_ib_link_make_due(&link->super);
        }
    }
    iface->num_polled = 0;
    uct_rc_post_receives(iface, receives, num_receives);

    while (count > num_receives && !ucs_list_is_empty(&iface->starved)) {
        link = ucs_list_head(&iface->starved, uct_rc_link_t, in_starved);
        ucs_list_del_init(&link->in_starved);
        uct_ib_link_make_due(&link->super);
    }
    return count;
}

/* Only once the queue pair is gone has the device surely let go of the client's memory. */
static void end_operations(uct_rc_link_t *link)
{
    uct_rc_iface_t *iface = uct_rc_iface(link);

    if (link->qp != NULL) {
        HASH_DELETE(by_qpn, iface->by_qpn, link);
        ibv_destroy_qp(link->qp);
        link->qp = NULL;
    }
    while (link->completed < link->posted) {
        retire(link, link->super.status);
    }
    while (!ucs_list_is_empty(&link->queue)) {
        uct_device_op_t *op = ucs_list_extract_head(&link->queue, uct_device_op_t, in_queue);

        op->done(op, link->super.status, NULL);
    }
    link->worked = UINT64_MAX; /* it never settles now */
}

static void free_link(uct_rc_link_t *link)
{
    uct_rc_link_t *other;

    end_operations(link);
    ucs_list_del(&link->in_starved);
    ucs_list_for_each(other, &uct_rc_iface(link)->starved, in_starved) {
        uct_ib_link_make_due(&other->super);
    }
    free(link->partial);
    free(link->slots);
    uct_ib_link_free(&link->super);
}

/* Destroying a queue pair drops its completions, and with them their receive buffers. */
static void end_link(uct_rc_iface_t *iface, uct_rc_link_t *link)
{
    if (link->qp != NULL) {
        uct_ib_qp_move(link->qp, IBV_QPS_ERR, 0);
        for (int left = iface->cq->cqe; left > 0 && poll_cq(iface);) {
            left -= (int)handle_polled(iface);
        }
    }
    end_operations(link);
    if (link->is_orphan) {
        free_link(link);
    } else if (!iface->is_stopped) {
        uct_link_fail(&link->super.super, link->super.status, link->super.reason);
    }
}

void uct_rc_link_destroy(uct_link_t *base)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;
    ucs_async_context_t *async = base->iface->async;

    ucs_async_block(async);
    uct_ib_link_break(&link->super, UCS_ERR_CANCELED, NULL);
    if (link->qp == NULL || uct_rc_iface(link)->is_stopped) {
        free_link(link);
    } else {
        link->is_orphan = 1;
    }
    ucs_async_unblock(async);
}

static unsigned serve_due(uct_rc_iface_t *iface)
{
    UCS_LIST_HEAD(due);
    unsigned count = 0;

    uct_ib_iface_take_due(&iface->super, &due);
    for (; !ucs_list_is_empty(&due); count++) {
        uct_rc_link_t *link = ucs_list_head(&due, uct_rc_link_t, super.in_due);

        ucs_list_del_init(&link->super.in_due);
        if (link->super.state == UCT_IB_LINK_BROKEN) {
            end_link(iface, link);
        } else if (uct_rc_resume(link) && !iface->is_stopped) {
            link->refused = 0;
            iface->super.super.client->writable(&link->super.super);
        }
    }
    return count;
}

unsigned uct_rc_progress(void *arg)
{
    uct_rc_iface_t *iface = arg;

    if (!poll_cq(iface) && !atomic_load_explicit(&iface->super.has_due, memory_order_relaxed)) {
        return 0;
    }
    ucs_async_block(iface->super.super.async);
    unsigned count = iface->num_polled > 0 ? handle_polled(iface) : 0;
    count += serve_due(iface);
    ucs_async_unblock(iface->super.super.async);
    return count;
}

/* A CQ's event is for completions after the request, so earlier ones must be looked for. */
ucs_status_t uct_rc_event_arm(uct_base_iface_t *base, unsigned events UCS_V_UNUSED)
{
    uct_rc_iface_t *iface = (uct_rc_iface_t *)base;

    uct_ib_cq_rearm(iface->cq);
    return uct_ib_iface_may_sleep(&iface->super) && !poll_cq(iface) ? UCS_OK : UCS_ERR_BUSY;
}

static int is_sending(uct_base_iface_t *iface)
{
    int result = 0;

    ucs_async_block(iface->async);
    for (uct_link_t *link = iface->links; link != NULL; link = link->hh.next) {
        result |= uct_ib_is_connected(link) && !uct_rc_device_ops.settle(link);
    }
    ucs_async_unblock(iface->async);
    return result;
}

void uct_rc_stop(uct_base_iface_t *base)
{
    uct_rc_iface_t *iface = (uct_rc_iface_t *)base;
    ucs_time_t deadline = ucs_time_deadline(LINGER);

    if (iface->is_stopped || iface->super.pid != getpid()) {
        return;
    }
    iface->is_stopped = 1;
    while (is_sending(base) && ucs_get_time() < deadline) {
        if (uct_rc_progress(iface) == 0) {
            sched_yield();
        }
    }
    if (is_sending(base)) {
        ucs_warn("%s: closing with sends that a peer has not taken, which may be lost; flush or "
                 "close endpoints first, while their peers progress",
                 iface->super.port.name);
    }

    ucs_async_block(base->async);
    for (uct_link_t *link = base->links; link != NULL; link = link->hh.next) {
        uct_ib_link_break((uct_ib_link_t *)link, UCS_ERR_CANCELED, NULL);
    }
    serve_due(iface);
    ucs_async_unblock(base->async);
}
