#include <uct/ib/qp.h>

#include <ucs/sys/math.h>
#include <uct/ib/frame.h>

#include <errno.h>
#include <fcntl.h>

#define MAX_TIMER_CODE 31
#define MAX_RETRIES    7

/* The InfiniBand specification's table: 10, 20, 30, 40, 60, 80, 120 microseconds and so on. */
static double rnr_seconds(unsigned code)
{
    return code == 1 ? 10e-6 : (code % 2 ? 30e-6 : 20e-6) * (double)UCS_BIT(code / 2 - 1);
}

/* Each time is rounded up. Past the longest comes code 0: no time-out, or the longest RNR wait. */
uct_ib_patience_t uct_ib_patience(const uct_ib_config_t *config)
{
    unsigned timeout = 1, rnr = 1;

    while (timeout <= MAX_TIMER_CODE && 4.096e-6 * (double)UCS_BIT(timeout) < config->timeout) {
        timeout++;
    }
    while (rnr <= MAX_TIMER_CODE && rnr_seconds(rnr) < config->rnr_timeout) {
        rnr++;
    }
    return (uct_ib_patience_t){
        timeout & MAX_TIMER_CODE, ucs_min(config->retry_count, (unsigned)MAX_RETRIES),
        rnr & MAX_TIMER_CODE, ucs_min(config->rnr_retry_count, (unsigned)MAX_RETRIES)};
}

static int modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    errno = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
    return errno == 0;
}

int uct_ib_qp_move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    return modify(qp, &(struct ibv_qp_attr){.qp_state = state}, mask);
}

unsigned uct_ib_receive_queue_length(const uct_ib_device_t *device, const uct_ib_config_t *config)
{
    return ucs_min(ucs_max(config->rx_queue_length, 2u * UCT_IB_MIN_WINDOW),
                   (unsigned)device->attr.max_srq_wr);
}

int uct_ib_make_way(uct_ib_device_t *device)
{
    if (errno != ENOMEM) {
        return 0;
    }
    pthread_mutex_lock(&device->cache.lock);
    uct_ib_cache_clear(device);
    pthread_mutex_unlock(&device->cache.lock);
    return 1;
}

int uct_ib_qp_to_init(struct ibv_qp *qp, const uct_ib_port_t *port, int mask)
{
    int atomic = port->device->attr.atomic_cap == IBV_ATOMIC_NONE ? 0 : IBV_ACCESS_REMOTE_ATOMIC;
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .qkey = UCT_IB_QKEY,
                               .qp_access_flags =
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | atomic,
                               .pkey_index = port->pkey_index,
                               .port_num = port->number};

    return modify(qp, &attr, mask | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
}

struct ibv_qp *uct_ib_qp_create(const uct_ib_port_t *port, struct ibv_pd *pd,
                                struct ibv_qp_init_attr *init)
{
    int mask = init->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    struct ibv_qp *qp = ibv_create_qp(pd, init);

    if (qp == NULL && uct_ib_make_way(port->device)) {
        qp = ibv_create_qp(pd, init);
    }
    if (qp != NULL && !uct_ib_qp_to_init(qp, port, mask)) {
        int error = errno;

        ibv_destroy_qp(qp);
        errno = error;
        return NULL;
    }
    return qp;
}

uct_ib_ece_t uct_ib_qp_query_ece(struct ibv_qp *qp)
{
    struct ibv_ece ece = {0};

    return ibv_query_ece(qp, &ece) == 0 ? (uct_ib_ece_t){ece.vendor_id, ece.options}
                                        : (uct_ib_ece_t){0, 0};
}

int uct_ib_qp_to_rtr(struct ibv_qp *qp, uct_ib_connection_t *connection, int mask)
{
    struct ibv_ece ece = {connection->ece.vendor, connection->ece.options, 0};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                               .path_mtu = connection->path.mtu,
                               .rq_psn = connection->receive_psn,
                               .dest_qp_num = connection->remote_qpn,
                               .ah_attr = connection->path.route,
                               .max_dest_rd_atomic = connection->reads,
                               .min_rnr_timer = connection->patience.rnr_timer};

    if ((ece.options != 0 && (errno = ibv_set_ece(qp, &ece)) != 0) ||
        !modify(qp, &attr, IBV_QP_AV | IBV_QP_PATH_MTU | mask)) {
        return 0;
    }
    if (ece.options != 0) {
        connection->ece = uct_ib_qp_query_ece(qp);
    }
    return 1;
}

int uct_ib_qp_to_rts(struct ibv_qp *qp, const uct_ib_connection_t *connection)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS,
                               .sq_psn = connection->send_psn,
                               .max_rd_atomic = connection->reads,
                               .timeout = connection->patience.timeout,
                               .retry_cnt = connection->patience.retries,
                               .rnr_retry = connection->patience.rnr_retries};

    return modify(qp, &attr,
                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                      IBV_QP_RNR_RETRY);
}

struct ibv_comp_channel *uct_ib_channel_create(const uct_ib_port_t *port)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(port->device->context);

    if (channel != NULL) {
        fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    }
    return channel;
}

struct ibv_cq *uct_ib_cq_create(const uct_ib_port_t *port, unsigned length)
{
    struct ibv_comp_channel *channel = uct_ib_channel_create(port);
    struct ibv_cq *cq = NULL;

    if (channel != NULL &&
        (cq = ibv_create_cq(port->device->context, (int)length, NULL, channel, 0)) == NULL) {
        int error = errno;

        ibv_destroy_comp_channel(channel);
        errno = error;
    }
    return cq;
}

void uct_ib_cq_destroy(struct ibv_cq *cq)
{
    if (cq != NULL) {
        struct ibv_comp_channel *channel = cq->channel;

        ibv_destroy_cq(cq);
        ibv_destroy_comp_channel(channel);
    }
}

unsigned uct_ib_cq_take_events(struct ibv_cq *cq)
{
    struct ibv_cq *from;
    unsigned count = 0;
    void *context;

    for (; ibv_get_cq_event(cq->channel, &from, &context) == 0; count++) {
        ibv_ack_cq_events(from, 1);
    }
    return count;
}

void uct_ib_cq_rearm(struct ibv_cq *cq)
{
    uct_ib_cq_take_events(cq);
    ibv_req_notify_cq(cq, 0);
}
