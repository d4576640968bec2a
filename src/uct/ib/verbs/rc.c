/* rc_verbs: links over RC queue pairs, by plain verbs, with one CQ and one shared receive queue. */
#include <uct/ib/iface.h>

#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>

#define INLINE_STEP 32
#define POLL_BATCH  16
#define RECEIVE_BIT UCS_BIT(63) /* in wr_id, above a buffer's index */

typedef struct {
    uct_ib_queue_t super;
    struct ibv_qp *qp;
} queue_t;

typedef struct {
    uct_ib_iface_t super;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    uct_ib_buffer_t receives;
    struct ibv_wc polled[POLL_BATCH];
    int num_polled;
} iface_t;

static struct ibv_qp *qp_of(const uct_ib_queue_t *queue)
{
    return ((const queue_t *)queue)->qp;
}

static char *receive_buffer(const iface_t *iface, uint64_t id)
{
    return iface->receives.data + (uint32_t)id * UCT_IB_FRAME_SIZE;
}

static int post_receives(iface_t *iface, const uint64_t *ids, unsigned count)
{
    struct ibv_recv_wr wrs[POLL_BATCH], *bad;
    struct ibv_sge pieces[POLL_BATCH];

    for (unsigned i = 0; i < count; i++) {
        pieces[i] = (struct ibv_sge){(uintptr_t)receive_buffer(iface, ids[i]), UCT_IB_FRAME_SIZE,
                                     iface->receives.mr->lkey};
        wrs[i] = (struct ibv_recv_wr){ids[i], i + 1 < count ? &wrs[i + 1] : NULL, &pieces[i], 1};
    }
    return count == 0 || (errno = ibv_post_srq_recv(iface->srq, wrs, &bad)) == 0;
}

static void set_atomic(struct ibv_send_wr *wr, const uct_ib_work_t *work)
{
    int is_add = work->atomic->atomic == UCT_ATOMIC_OP_ADD;

    wr->opcode = is_add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
    wr->wr.atomic.remote_addr = work->address;
    wr->wr.atomic.rkey = work->key;
    wr->wr.atomic.compare_add = is_add ? work->atomic->operand : work->atomic->expected;
    wr->wr.atomic.swap = work->atomic->operand;
}

/* A completion may outlive its queue pair, whose number is then used again; hence the serial. */
static void post(uct_ib_queue_t *queue, const uct_ib_work_t *work)
{
    struct ibv_send_wr wr = {.wr_id = (uint64_t)queue->link->serial << 16 | queue->position++,
                             .sg_list = (struct ibv_sge *)&work->data,
                             .num_sge = work->data.length > 0,
                             .opcode = work->opcode,
                             .send_flags = work->flags,
                             .imm_data = work->immediate,
                             .wr.rdma = {work->address, work->key}};
    struct ibv_send_wr *bad;

    if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        set_atomic(&wr, work);
    }
    errno = ibv_post_send(qp_of(queue), &wr, &bad);
    uct_ib_link_check(queue->link, errno == 0, "post a request");
}

static int has_polled(iface_t *iface)
{
    if (iface->num_polled <= 0) {
        iface->num_polled = ibv_poll_cq(iface->cq, POLL_BATCH, iface->polled);
    }
    return iface->num_polled > 0;
}

static void on_sent(iface_t *iface, const struct ibv_wc *wc)
{
    uct_ib_queue_t *queue = uct_ib_queue_find(&iface->super, wc->qp_num);

    if (queue == NULL || wc->wr_id >> 16 != queue->link->serial) {
        return;
    }
    if (wc->status == IBV_WC_SUCCESS) {
        uct_ib_queue_complete(&iface->super, queue);
    } else {
        uct_ib_queue_fail(queue, (uint16_t)wc->wr_id, wc->status, wc->vendor_err);
    }
}

/* A receive that fails also fails its sender, who hangs up. */
static unsigned poll(uct_ib_iface_t *base)
{
    iface_t *iface = (iface_t *)base;
    unsigned count = has_polled(iface) ? iface->num_polled : 0, num_receives = 0;
    uint64_t receives[POLL_BATCH];

    for (const struct ibv_wc *wc = iface->polled; wc < iface->polled + count; wc++) {
        if (!(wc->wr_id & RECEIVE_BIT)) {
            on_sent(iface, wc);
            continue;
        }
        receives[num_receives++] = wc->wr_id;
        if (wc->status == IBV_WC_SUCCESS) {
            uct_ib_receive(base, wc->imm_data, receive_buffer(iface, wc->wr_id), wc->byte_len);
        }
    }
    iface->num_polled = 0;
    post_receives(iface, receives, num_receives);
    return count;
}

static unsigned progress(void *arg)
{
    iface_t *iface = arg;

    if (!has_polled(iface) && !uct_ib_iface_has_due(&iface->super)) {
        return 0;
    }
    ucs_async_block(iface->super.super.async);
    unsigned count = poll(&iface->super);
    count += uct_ib_iface_has_due(&iface->super) ? uct_ib_serve_due(&iface->super) : 0;
    ucs_async_unblock(iface->super.super.async);
    return count;
}

/* A CQ's event is for completions after the request, so earlier ones must be looked for. */
static ucs_status_t event_arm(uct_base_iface_t *base, unsigned events UCS_V_UNUSED)
{
    iface_t *iface = (iface_t *)base;

    uct_ib_cq_rearm(iface->cq);
    return uct_ib_iface_may_sleep(&iface->super) && !has_polled(iface) ? UCS_OK : UCS_ERR_BUSY;
}

/* Verbs cannot ask how much a device takes inline, and some refuse more than 96 bytes. */
static struct ibv_qp *create_with_inline(iface_t *iface)
{
    const uct_ib_port_t *port = &iface->super.port;

    for (int size = (int)iface->super.max_inline; size >= 0; size -= INLINE_STEP) {
        struct ibv_qp_init_attr init = {.send_cq = iface->cq,
                                        .recv_cq = iface->cq,
                                        .srq = iface->srq,
                                        .cap = {UCT_IB_QUEUE_LENGTH, 0, 1, 0, size},
                                        .qp_type = IBV_QPT_RC};

        errno = EINVAL; /* not every provider sets it */
        struct ibv_qp *qp = uct_ib_qp_create(port, port->device->pd, &init);
        if (qp != NULL) {
            iface->super.max_inline = size;
        }
        if (qp != NULL || errno == ENOMEM) {
            return qp;
        }
    }
    return NULL;
}

static int create(uct_ib_link_t *link)
{
    queue_t *queue = calloc(1, sizeof(*queue));

    if (queue == NULL || (queue->qp = create_with_inline((iface_t *)link->super.iface)) == NULL) {
        free(queue);
        return 0;
    }
    link->queue = &queue->super;
    queue->super.link = link;
    queue->super.qpn = link->own.qpn = queue->qp->qp_num;
    return uct_ib_queue_list(uct_ib_iface(link), link->queue);
}

static int connect_qp(uct_ib_link_t *link)
{
    return uct_ib_qp_to_rtr(qp_of(link->queue), &link->connection, UCT_IB_RC_TO_RTR) &&
           uct_ib_qp_to_rts(qp_of(link->queue), &link->connection);
}

static void halt(uct_ib_link_t *link)
{
    uct_ib_qp_move(qp_of(link->queue), IBV_QPS_ERR, 0);
}

static void destroy(uct_ib_link_t *link UCS_V_UNUSED, uct_ib_queue_t *queue)
{
    if (queue != NULL) {
        ibv_destroy_qp(qp_of(queue));
    }
}

static ucs_status_t open_queues(uct_ib_iface_t *base, const void *config,
                                const uct_iface_params_t *params UCS_V_UNUSED)
{
    iface_t *iface = (iface_t *)base;
    uct_ib_device_t *device = base->port.device;
    unsigned length = uct_ib_receive_queue_length(device, config);
    struct ibv_srq_init_attr srq = {.attr = {.max_wr = length, .max_sge = 1}};

    base->cq_length = length + UCT_IB_MAX_POSTED;
    int worked = uct_ib_buffer_alloc(device, length * UCT_IB_FRAME_SIZE, 0, &iface->receives) &&
                 (iface->cq = uct_ib_cq_create(&base->port, base->cq_length)) &&
                 uct_ib_iface_watch(base, iface->cq->channel->fd) &&
                 (iface->srq = ibv_create_srq(device->pd, &srq));
    for (uint64_t i = 0; i < length && worked; i++) {
        worked = post_receives(iface, &(uint64_t){RECEIVE_BIT | i}, 1);
    }
    return worked ? UCS_OK : uct_ib_fail(base->port.name, "create its queues and buffers");
}

static void close_queues(uct_ib_iface_t *base)
{
    iface_t *iface = (iface_t *)base;

    if (iface->srq != NULL) {
        ibv_destroy_srq(iface->srq);
    }
    uct_ib_cq_destroy(iface->cq);
    uct_ib_buffer_free(&iface->receives);
}

static const uct_device_ops_t device_ops = {UCT_IB_DEVICE_COMMON, .write = uct_ib_write};
static const uct_link_ops_t link_ops = {UCT_IB_LINK_COMMON, .send = uct_ib_send,
                                        .device = &device_ops};
static const uct_ib_iface_ops_t iface_ops = {.link_ops = &link_ops,
                                             .link_size = sizeof(uct_ib_link_t),
                                             .open = open_queues,
                                             .close = close_queues,
                                             .create = create,
                                             .connect = connect_qp,
                                             .halt = halt,
                                             .destroy = destroy,
                                             .post = post,
                                             .poll = poll};

static ucs_status_t open_iface(uct_base_iface_t *iface, const char *port, const void *config,
                               const uct_iface_params_t *params)
{
    return uct_ib_iface_open(iface, &iface_ops, port, config, params);
}

const uct_transport_t uct_rc_verbs_transport = {UCT_IB_TRANSPORT_COMMON,
                                                .name = "rc_verbs",
                                                .aliases =
                                                    (const char *const[]){"rc_v", "rc", "ib", NULL},
                                                .protocol = "rc",
                                                .config = &uct_rc_verbs_config_table,
                                                .iface_size = sizeof(iface_t),
                                                .open = open_iface,
                                                .query = uct_ib_query,
                                                .describe = uct_ib_describe,
                                                .progress = progress,
                                                .event_arm = event_arm};
