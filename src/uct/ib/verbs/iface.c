/* The transport, and the queues and buffers of an interface and of a link. */
#include <uct/ib/verbs/verbs.h>

#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define BOUNCES_IN_CHUNK 32
#define INLINE_STEP      32

int uct_rc_add_bounces(uct_rc_iface_t *iface)
{
    uct_rc_chunk_t *chunk = malloc(sizeof(*chunk));

    if (chunk == NULL ||
        !uct_ib_buffer_alloc(iface->super.port.device, BOUNCES_IN_CHUNK * sizeof(uct_rc_bounce_t),
                             0, &chunk->memory)) {
        free(chunk);
        return 0;
    }
    chunk->next = iface->chunks;
    iface->chunks = chunk;
    for (unsigned i = 0; i < BOUNCES_IN_CHUNK; i++) {
        uct_rc_bounce_t *bounce = (uct_rc_bounce_t *)chunk->memory.data + i;

        bounce->key = chunk->memory.mr->lkey;
        uct_rc_bounce_put(iface, bounce);
    }
    return 1;
}

int uct_rc_post_receives(uct_rc_iface_t *iface, const uint64_t *ids, unsigned count)
{
    struct ibv_recv_wr wrs[UCT_RC_POLL_BATCH], *bad;
    struct ibv_sge pieces[UCT_RC_POLL_BATCH];

    for (unsigned i = 0; i < count; i++) {
        char *buffer = iface->receives.data + (uint32_t)ids[i] * UCT_IB_FRAME_SIZE;

        pieces[i] =
            (struct ibv_sge){(uintptr_t)buffer, UCT_IB_FRAME_SIZE, iface->receives.mr->lkey};
        wrs[i] = (struct ibv_recv_wr){ids[i], i + 1 < count ? &wrs[i + 1] : NULL, &pieces[i], 1};
    }
    return count == 0 || (errno = ibv_post_srq_recv(iface->srq, wrs, &bad)) == 0;
}

static void init_link(uct_ib_link_t *base)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;

    ucs_list_head_init(&link->queue);
    ucs_list_head_init(&link->in_starved);
}

/* Verbs cannot ask how much a device takes inline, and some refuse more than 96 bytes. */
static struct ibv_qp *create_with_inline(uct_rc_iface_t *iface)
{
    for (int size = (int)iface->max_inline; size >= 0; size -= INLINE_STEP) {
        struct ibv_qp_init_attr init = {.send_cq = iface->cq,
                                        .recv_cq = iface->cq,
                                        .srq = iface->srq,
                                        .cap = {UCT_RC_SQ_LENGTH, 0, 1, 0, size},
                                        .qp_type = IBV_QPT_RC};

        errno = EINVAL; /* not every provider sets it */
        struct ibv_qp *qp = uct_ib_qp_create(&iface->super.port, &init);
        if (qp != NULL) {
            iface->max_inline = size;
        }
        if (qp != NULL || errno == ENOMEM) {
            return qp;
        }
    }
    return NULL;
}

static int create_qp(uct_ib_link_t *base)
{
    uct_rc_link_t *link = (uct_rc_link_t *)base;
    uct_rc_iface_t *iface = uct_rc_iface(link);

    if ((link->slots = calloc(UCT_RC_SQ_LENGTH, sizeof(*link->slots))) == NULL ||
        (link->qp = create_with_inline(iface)) == NULL) {
        return 0;
    }
    base->qpn = link->qp->qp_num;
    HASH_ADD(by_qpn, iface->by_qpn, super.qpn, sizeof(base->qpn), link);
    if (link->by_qpn.tbl == NULL) {
        ibv_destroy_qp(link->qp);
        link->qp = NULL;
        errno = ENOMEM;
    }
    return link->qp != NULL;
}

static int connect_qp(uct_ib_link_t *link)
{
    struct ibv_qp *qp = ((uct_rc_link_t *)link)->qp;

    return uct_ib_qp_to_rtr(qp, &link->connection) && uct_ib_qp_to_rts(qp, &link->connection);
}

static const uct_link_ops_t link_ops = {.send = uct_rc_send,
                                        .reserve = uct_rc_reserve,
                                        .commit = uct_rc_commit,
                                        .connect = uct_ib_connect,
                                        .destroy = uct_rc_link_destroy,
                                        .device = &uct_rc_device_ops};

static const uct_ib_iface_ops_t iface_ops = {.link_ops = &link_ops,
                                             .link_size = sizeof(uct_rc_link_t),
                                             .init = init_link,
                                             .create = create_qp,
                                             .connect = connect_qp,
                                             .probe = uct_rc_probe};

static int create_queues(uct_rc_iface_t *iface, unsigned wanted)
{
    uct_ib_device_t *device = iface->super.port.device;
    unsigned length =
        ucs_min(ucs_max(wanted, 2u * UCT_IB_MIN_WINDOW), (unsigned)device->attr.max_srq_wr);
    struct ibv_srq_init_attr srq = {.attr = {.max_wr = length, .max_sge = 1}};

    if (!uct_ib_buffer_alloc(device, length * UCT_IB_FRAME_SIZE, 0, &iface->receives) ||
        !uct_rc_add_bounces(iface) ||
        !(iface->cq = uct_ib_cq_create(&iface->super.port, length + UCT_RC_MAX_POSTED)) ||
        !uct_ib_iface_watch(&iface->super, iface->cq->channel->fd) ||
        !(iface->srq = ibv_create_srq(device->pd, &srq))) {
        return 0;
    }
    for (uint64_t i = 0; i < length; i++) {
        if (!uct_rc_post_receives(iface, &(uint64_t){UCT_RC_RECEIVE_BIT | i}, 1)) {
            return 0;
        }
    }
    return 1;
}

/* Also undoes an open that failed. A forked child's commands would end its parent's queues. */
static void close_iface(uct_base_iface_t *base)
{
    uct_rc_iface_t *iface = (uct_rc_iface_t *)base;

    if (iface->super.pid != getpid()) {
        return;
    }
    uct_rc_stop(base);
    ucs_async_block(base->async);
    uct_ib_iface_cleanup(&iface->super);
    ucs_async_unblock(base->async);

    if (iface->srq != NULL) {
        ibv_destroy_srq(iface->srq);
    }
    uct_ib_cq_destroy(iface->cq);
    uct_ib_buffer_free(&iface->receives);
    for (uct_rc_chunk_t *chunk = iface->chunks, *next; chunk != NULL; chunk = next) {
        next = chunk->next;
        uct_ib_buffer_free(&chunk->memory);
        free(chunk);
    }
}

static ucs_status_t open_iface(uct_base_iface_t *base, const char *port, const void *options,
                               const uct_iface_params_t *params UCS_V_UNUSED)
{
    uct_rc_iface_t *iface = (uct_rc_iface_t *)base;
    const uct_ib_config_t *config = options;

    iface->max_inline = UCT_RC_MAX_INLINE;
    ucs_list_head_init(&iface->starved);
    ucs_async_block(base->async);
    ucs_status_t status = uct_ib_iface_init(&iface->super, &iface_ops, port, config);
    if (status == UCS_OK && !create_queues(iface, config->rx_queue_length)) {
        status = uct_ib_fail(port, "create its queues and buffers");
    }
    if (status != UCS_OK) {
        close_iface(base);
    }
    ucs_async_unblock(base->async);
    return status;
}

static int survives(int (*is_excluded)(const void *list, const char *name), const void *list,
                    void *config UCS_V_UNUSED)
{
    return !is_excluded(list, "rc_v") && !is_excluded(list, "rc") && !is_excluded(list, "ib");
}

const uct_transport_t uct_rc_verbs_transport = {.name = "rc_verbs",
                                                .aliases =
                                                    (const char *const[]){"rc_v", "rc", "ib", NULL},
                                                .device_type = UCT_DEVICE_TYPE_NET,
                                                .config = &uct_ib_config_table,
                                                .survives = survives,
                                                .limits = {.whole = 8 * 1024,
                                                           .fragment = UCT_IB_FRAME_SIZE,
                                                           .rendezvous = 64 * 1024,
                                                           .rendezvous_am = 64 * 1024},
                                                .iface_size = sizeof(uct_rc_iface_t),
                                                .open = open_iface,
                                                .stop = uct_rc_stop,
                                                .close = close_iface,
                                                .query = uct_ib_query,
                                                .describe = uct_ib_describe,
                                                .get_address = uct_ib_get_address,
                                                .why_unreachable = uct_ib_why_unreachable,
                                                .link_create = uct_ib_link_create,
                                                .progress = uct_rc_progress,
                                                .is_idle_without_links = 1,
                                                .event_fd = uct_ib_event_fd,
                                                .event_arm = uct_rc_event_arm};
