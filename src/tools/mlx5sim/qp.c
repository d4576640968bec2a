/* Creates queue pairs and DC targets. */
#include "queue.h"

static uint64_t own_queue_size(const void *qpc)
{
    return get(qpc, ifc_qpc_rq_type) == UCT_MLX5_RQ_TYPE_OWN
               ? (uint64_t)UCT_MLX5_SEG_SIZE
                     << (get(qpc, ifc_qpc_log_rq_size) + get(qpc, ifc_qpc_log_rq_stride))
               : 0;
}

static uint32_t send_blocks(const void *qpc)
{
    return get(qpc, ifc_qpc_no_sq) ? 0 : 1U << get(qpc, ifc_qpc_log_sq_size);
}

/* The receive queue comes first. */
uint64_t qp_buffer_size(const void *qpc)
{
    return own_queue_size(qpc) + (uint64_t)send_blocks(qpc) * MLX5_SEND_WQE_BB;
}

static void qp_finish(struct object *object)
{
    struct qp *qp = (struct qp *)object;

    qp_release_completions(qp);
    qp_rest(qp);
    if (qp->type != QP_DCT) {
        LIST_REMOVE(qp, link);
    }
}

/* Makes what QPs and DCTs have in common, or returns NULL after a refusal. */
static struct qp *create(struct context *context, const void *qpc, enum qp_type type)
{
    bool shared = get(qpc, ifc_qpc_rq_type) == UCT_MLX5_RQ_TYPE_SHARED;
    struct object *pd = object_find(context, KIND_PD, get(qpc, ifc_qpc_pd));
    struct cq *send_cq = object_find(context, KIND_CQ, get(qpc, ifc_qpc_cqn_snd));
    struct cq *receive_cq = object_find(context, KIND_CQ, get(qpc, ifc_qpc_cqn_rcv));
    struct srq *srq =
        shared ? object_find(context, KIND_SRQ, get(qpc, ifc_qpc_srqn_rmpn_xrqn)) : NULL;

    if (pd == NULL || send_cq == NULL || receive_cq == NULL || (shared && srq == NULL)) {
        return NULL;
    }
    const struct cq *landing = srq && srq->tag_cq ? srq->tag_cq : receive_cq;
    if ((get(qpc, ifc_qpc_cs_req) == UCT_MLX5_CS_REQ_64 && send_cq->entry_size < 128) ||
        (get(qpc, ifc_qpc_cs_res) == UCT_MLX5_CS_RES_64 && landing->entry_size < 128)) {
        refuse(context, RULE_FIELD, "scattering 64 bytes to a CQE needs 128-byte CQEs");
        return NULL;
    }

    struct qp *qp = object_create(context, KIND_QP, sizeof(*qp));
    qp->object.finish = qp_finish;
    object_use(&qp->object, pd);
    object_use(&qp->object, send_cq);
    object_use(&qp->object, receive_cq);
    object_use(&qp->object, srq);
    memcpy(qp->qpc, qpc, sizeof(qp->qpc));
    qp->type = type;
    qp->pd = pd->number;
    qp->send_cq = send_cq;
    qp->receive_cq = receive_cq;
    qp->srq = srq;
    return qp;
}

static int check_qp(struct context *context, const void *qpc)
{
    unsigned type = get(qpc, ifc_qpc_st), rq_type = get(qpc, ifc_qpc_rq_type);

    if (type != UCT_MLX5_ST_RC && type != UCT_MLX5_ST_UD && type != UCT_MLX5_ST_DCI) {
        return refuse(context, RULE_FIELD, "service type %u is not RC, UD or DCI", type);
    }
    if (rq_type > UCT_MLX5_RQ_TYPE_SHARED && rq_type != UCT_MLX5_RQ_TYPE_NONE) {
        return refuse(context, RULE_FIELD, "rq_type %u is not supported", rq_type);
    }
    if (UCT_MLX5_SEG_SIZE << get(qpc, ifc_qpc_log_rq_stride) > MAX_RECEIVE_WQE) {
        return refuse(context, RULE_FIELD, "a receive WQE has at most %d bytes", MAX_RECEIVE_WQE);
    }
    if (get(qpc, ifc_qpc_offload_type) && !get(qpc, ifc_qpc_no_sq)) {
        return refuse(context, RULE_FIELD,
                      "the device sends on a QP that offloads rendezvous, so it needs no_sq");
    }
    return 0;
}

int qp_create(struct context *context, const void *qpc, const struct placement *place,
              struct qp **created)
{
    unsigned type = get(qpc, ifc_qpc_st);
    struct uar *uar = object_find(context, KIND_UAR, get(qpc, ifc_qpc_uar_page));

    if (uar == NULL || check_qp(context, qpc) != 0) {
        return EINVAL;
    }
    struct qp *qp = create(context, qpc,
                           type == UCT_MLX5_ST_RC   ? QP_RC
                           : type == UCT_MLX5_ST_UD ? QP_UD
                                                    : QP_DCI);
    if (qp == NULL) {
        return EINVAL;
    }
    object_use(&qp->object, uar);
    object_use(&qp->object, place->buffer_umem);
    object_use(&qp->object, place->record_umem);
    LIST_INSERT_HEAD(&uar->qps, qp, link);
    qp->queue = (struct receive_queue){
        .context = context,
        .place = *place,
        .pd = qp->pd,
        .size = own_queue_size(qpc) ? 1U << get(qpc, ifc_qpc_log_rq_size) : 0,
        .stride = UCT_MLX5_SEG_SIZE << get(qpc, ifc_qpc_log_rq_stride)};
    qp->sq_buffer = place->buffer + own_queue_size(qpc);
    qp->sq_record = place->record + MLX5_SND_DBR * sizeof(__be32);
    qp->sq_size = send_blocks(qpc);
    trace_layout(&qp->object, "create", "qpc", qpc);
    *created = qp;
    return 0;
}

static void dctc_to_qpc(const void *dctc, void *qpc)
{
    static const uct_mlx5_field_t twins[][2] = {
        {ifc_dctc_user_index, ifc_qpc_user_index},
        {ifc_dctc_cqn, ifc_qpc_cqn_snd},
        {ifc_dctc_cqn, ifc_qpc_cqn_rcv},
        {ifc_dctc_atomic_mode, ifc_qpc_atomic_mode},
        {ifc_dctc_rre, ifc_qpc_rre},
        {ifc_dctc_rwe, ifc_qpc_rwe},
        {ifc_dctc_rae, ifc_qpc_rae},
        {ifc_dctc_cs_res, ifc_qpc_cs_res},
        {ifc_dctc_min_rnr_nak, ifc_qpc_min_rnr_nak},
        {ifc_dctc_srqn_xrqn, ifc_qpc_srqn_rmpn_xrqn},
        {ifc_dctc_pd, ifc_qpc_pd},
        {ifc_dctc_dc_access_key, ifc_qpc_dc_access_key},
        {ifc_dctc_mtu, ifc_qpc_mtu},
        {ifc_dctc_offload_type, ifc_qpc_offload_type},
    };

    for (size_t i = 0; i < COUNT_OF(twins); i++) {
        set(qpc, twins[i][1], get(dctc, twins[i][0]));
    }
    set(qpc, ifc_qpc_rq_type, UCT_MLX5_RQ_TYPE_SHARED);

    /* For the rendezvous reads that the device makes on a target's behalf. */
    set(qpc, ifc_qpc_log_msg_max, LOG_MAX_MESSAGE);
    set(qpc, ifc_qpc_retry_count, 7);
    set(qpc, ifc_qpc_rnr_retry, 7);
}

/* Under verbs a DCT exists before its context is complete, so starting it is a second step. */
int dct_create(struct context *context, const void *dctc, struct qp **created)
{
    uint8_t qpc[ifc_qpc_bytes] = {0};

    dctc_to_qpc(dctc, qpc);
    *created = create(context, qpc, QP_DCT);
    if (*created == NULL) {
        return EINVAL;
    }
    memcpy((*created)->dctc, dctc, ifc_dctc_bytes);
    return 0;
}

int dct_start(struct qp *dct, const char *via, bool grh)
{
    const void *dctc = dct->dctc;
    struct path path = {.grh = grh,
                        .gid_index = get(dctc, ifc_dctc_my_addr_index),
                        .tclass = get(dctc, ifc_dctc_tclass),
                        .hop_limit = get(dctc, ifc_dctc_hop_limit)};
    uint32_t ece = get(dctc, ifc_dctc_ece);

    if (qp_check_port(dct, get(dctc, ifc_dctc_port), get(dctc, ifc_dctc_pkey_index)) != 0 ||
        qp_check_mtu(dct, get(dctc, ifc_dctc_mtu)) != 0 ||
        qp_check_gid_index(dct, path.gid_index) != 0 || qp_check_ece(dct, ece) != 0) {
        return EINVAL;
    }
    dctc_to_qpc(dctc, dct->qpc);
    set(at(dct->qpc, ifc_qpc_primary_address_path), ifc_ads_ack_timeout, dct->srq->dc_timeout);
    dct->state = UCT_MLX5_QP_RTR;
    qp_accept_ece(dct, ece);
    trace_layout(&dct->object, "create", "dctc", dctc);
    qp_trace_rtr(dct, via, &path);
    return 0;
}
