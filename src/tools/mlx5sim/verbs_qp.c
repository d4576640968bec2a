/* The verbs commands for queue pairs, turned into firmware commands as the kernel's driver does. */
#include "command.h"

#define CONTROLLED_QKEY 0x80000000U

enum {
    PORT_AND_PKEY = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    RC_RESPONDER = IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER,
    REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                IBV_QP_MAX_QP_RD_ATOMIC,
    RC_PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
};

/* The attributes of each change of state. Those to RESET and ERR have none. */
static const struct arc {
    enum qp_type type;
    unsigned opcode, required, optional;
} arcs[] = {
    {QP_RC, UCT_MLX5_CMD_RST2INIT_QP, PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS, 0},
    {QP_RC, UCT_MLX5_CMD_INIT2INIT_QP, 0, PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS},
    {QP_RC, UCT_MLX5_CMD_INIT2RTR_QP, RC_PATH, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {QP_RC, UCT_MLX5_CMD_RTR2RTS_QP, REQUESTER, IBV_QP_CUR_STATE | RC_RESPONDER},
    {QP_RC, UCT_MLX5_CMD_RTS2RTS_QP, 0, IBV_QP_CUR_STATE | RC_RESPONDER},
    {QP_UD, UCT_MLX5_CMD_RST2INIT_QP, PORT_AND_PKEY | IBV_QP_QKEY, 0},
    {QP_UD, UCT_MLX5_CMD_INIT2INIT_QP, 0, PORT_AND_PKEY | IBV_QP_QKEY},
    {QP_UD, UCT_MLX5_CMD_INIT2RTR_QP, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {QP_UD, UCT_MLX5_CMD_RTR2RTS_QP, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {QP_UD, UCT_MLX5_CMD_RTS2RTS_QP, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {QP_UD, UCT_MLX5_CMD_SQERR2RTS_QP, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {QP_DCI, UCT_MLX5_CMD_RST2INIT_QP, PORT_AND_PKEY, 0},
    {QP_DCI, UCT_MLX5_CMD_INIT2INIT_QP, 0, PORT_AND_PKEY},
    {QP_DCI, UCT_MLX5_CMD_INIT2RTR_QP, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
    {QP_DCI, UCT_MLX5_CMD_RTR2RTS_QP, REQUESTER, IBV_QP_MIN_RNR_TIMER},
    {QP_DCI, UCT_MLX5_CMD_RTS2RTS_QP, 0, IBV_QP_MIN_RNR_TIMER},
    {QP_DCT, UCT_MLX5_CMD_RST2INIT_QP, PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS, 0},
    {QP_DCT, UCT_MLX5_CMD_INIT2RTR_QP, IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU, 0},
};

static bool has_wide_entries(const struct context *context, uint32_t handle)
{
    const struct cq *cq = object_on(context->device, KIND_CQ, handle & NUMBER_MASK);

    return cq != NULL && cq->entry_size == 128;
}

static int create_dct(struct context *context, const struct ib_uverbs_create_qp *request,
                      const struct mlx5_ib_create_qp *driver, struct qp **qp)
{
    uint8_t dctc[ifc_dctc_bytes] = {0};

    set(dctc, ifc_dctc_pd, request->pd_handle);
    set(dctc, ifc_dctc_srqn_xrqn, request->srq_handle);
    set(dctc, ifc_dctc_cqn, request->recv_cq_handle);
    set(dctc, ifc_dctc_dc_access_key, driver->access_key);
    set(dctc, ifc_dctc_user_index, driver->uidx);
    if ((driver->flags & MLX5_QP_FLAG_SCATTER_CQE) &&
        has_wide_entries(context, request->recv_cq_handle)) {
        set(dctc, ifc_dctc_cs_res, UCT_MLX5_CS_RES_64);
    }
    return dct_create(context, dctc, qp);
}

static void set_scatter(const struct context *context, const struct ib_uverbs_create_qp *request,
                        uint32_t flags, void *qpc)
{
    if (request->qp_type == IBV_QPT_RC) {
        set(qpc, ifc_qpc_cs_res,
            has_wide_entries(context, request->recv_cq_handle) ? UCT_MLX5_CS_RES_64
                                                               : UCT_MLX5_CS_RES_32);
    }
    if (request->qp_type != IBV_QPT_UD &&
        (request->sq_sig_all || (flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE))) {
        set(qpc, ifc_qpc_cs_req,
            has_wide_entries(context, request->send_cq_handle) ? UCT_MLX5_CS_REQ_64
                                                               : UCT_MLX5_CS_REQ_32);
    }
}

static int create_qp(struct context *context, const struct ib_uverbs_create_qp *request,
                     const struct mlx5_ib_create_qp *driver, struct qp **qp)
{
    const struct srq *srq = object_on(context->device, KIND_SRQ, request->srq_handle & NUMBER_MASK);
    uint8_t qpc[ifc_qpc_bytes] = {0};

    set(qpc, ifc_qpc_st,
        request->qp_type == IBV_QPT_RC   ? UCT_MLX5_ST_RC
        : request->qp_type == IBV_QPT_UD ? UCT_MLX5_ST_UD
                                         : UCT_MLX5_ST_DCI);
    set(qpc, ifc_qpc_pm_state, UCT_MLX5_PM_STATE_MIGRATED);
    set(qpc, ifc_qpc_pd, request->pd_handle);
    set(qpc, ifc_qpc_uar_page, driver->bfreg_index);
    set(qpc, ifc_qpc_user_index, driver->uidx);
    set(qpc, ifc_qpc_cqn_snd, request->send_cq_handle);
    set(qpc, ifc_qpc_cqn_rcv, request->recv_cq_handle);
    set(qpc, ifc_qpc_no_sq, driver->sq_wqe_count == 0);
    set(qpc, ifc_qpc_log_sq_size, log2_up(driver->sq_wqe_count));
    if (request->is_srq) {
        set(qpc, ifc_qpc_rq_type, UCT_MLX5_RQ_TYPE_SHARED);
        set(qpc, ifc_qpc_srqn_rmpn_xrqn, request->srq_handle);
        set(qpc, ifc_qpc_offload_type, srq && srq->tag_cq && driver->sq_wqe_count == 0);
    } else if (driver->rq_wqe_count > 0) {
        set(qpc, ifc_qpc_log_rq_size, log2_up(driver->rq_wqe_count));
        set(qpc, ifc_qpc_log_rq_stride, driver->rq_wqe_shift - log2_up(UCT_MLX5_SEG_SIZE));
    } else {
        set(qpc, ifc_qpc_rq_type, UCT_MLX5_RQ_TYPE_NONE);
    }
    if (driver->flags & MLX5_QP_FLAG_SCATTER_CQE) {
        set_scatter(context, request, driver->flags, qpc);
    }
    return qp_create(context, qpc,
                     &(struct placement){.buffer = driver->buf_addr, .record = driver->db_addr},
                     qp);
}

/* A DCT has neither a number nor ECE options until it is moved to RTR. */
int verbs_create_qp(struct command *command)
{
    struct context *context = command->context;
    struct ib_uverbs_create_qp request;
    struct mlx5_ib_create_qp driver;
    struct qp *qp;

    verbs_in(command, &request, sizeof(request));
    command_in(command, UVERBS_ATTR_UHW_IN, &driver, sizeof(driver));
    bool target = driver.flags & MLX5_QP_FLAG_TYPE_DCT;
    if ((request.qp_type != IBV_QPT_RC && request.qp_type != IBV_QPT_UD &&
         request.qp_type != IBV_QPT_DRIVER) ||
        (driver.flags & MLX5_QP_FLAG_SIGNATURE)) {
        refuse(context, RULE_FIELD, "only RC, UD and DC QPs without signatures are simulated");
        return EOPNOTSUPP;
    }
    int error = (target ? create_dct : create_qp)(context, &request, &driver, &qp);
    if (error != 0) {
        return error;
    }
    qp->object.user_handle = request.user_handle;
    qp->verbs = (struct ib_uverbs_query_qp_resp){.max_recv_wr = qp->queue.size,
                                                 .max_recv_sge = request.max_recv_sge,
                                                 .sq_sig_all = request.sq_sig_all};
    command->subject = qp->object.number;

    struct ib_uverbs_ex_create_qp_resp core = {
        .base = {qp->object.handle, target ? 0 : qp->object.number, request.max_send_wr,
                 request.max_recv_wr, request.max_send_sge, request.max_recv_sge,
                 request.max_inline_data, 0},
        .response_length = sizeof(core)};
    struct mlx5_ib_create_qp_resp reply = {
        .ece_options = !target && driver.ece_options ? context->device->ece : 0};
    verbs_out(command, &core, sizeof(core), &reply, sizeof(reply));
    return 0;
}

/* Verbs and the device number the states alike, except that they swap SQD and SQE. */
static unsigned convert_state(unsigned state)
{
    return state == IBV_QPS_SQD || state == IBV_QPS_SQE ? IBV_QPS_SQD + IBV_QPS_SQE - state : state;
}

static int check_attributes(struct qp *qp, unsigned opcode, unsigned to, unsigned mask)
{
    bool bare = qp->type != QP_DCT && (to == UCT_MLX5_QP_RST || to == UCT_MLX5_QP_ERR);
    const struct arc *arc = bare ? &(const struct arc){0} : NULL;

    for (size_t i = 0; i < COUNT_OF(arcs); i++) {
        if (arcs[i].type == qp->type && arcs[i].opcode == opcode) {
            arc = &arcs[i];
        }
    }
    if (arc == NULL || (qp->state == UCT_MLX5_QP_RST && to == UCT_MLX5_QP_ERR)) {
        return refuse(qp->object.context, RULE_QP_STATE, "QP %#x cannot go from %s to %s",
                      qp->object.number, qp_state_name(qp->state), qp_state_name(to));
    }

    bool dc = qp->type == QP_DCI || qp->type == QP_DCT;
    unsigned missing = (arc->required | (dc ? IBV_QP_STATE : 0)) & ~mask;
    unsigned foreign = mask & ~(arc->required | arc->optional | IBV_QP_STATE);
    if (missing || foreign) {
        return refuse(qp->object.context, RULE_QP_FIELDS,
                      "QP %#x goes to %s without the attributes %#x, and with the foreign ones %#x",
                      qp->object.number, qp_state_name(to), missing, foreign);
    }
    return 0;
}

/* What the kernel checks for every kind of QP, before the firmware sees the command. */
static int check_values(struct qp *qp, const struct ib_uverbs_modify_qp *request)
{
    const struct ib_uverbs_qp_dest *dest = &request->dest;
    unsigned mask = request->attr_mask;

    if (qp_check_port(qp, mask & IBV_QP_PORT ? request->port_num : 1,
                      mask & IBV_QP_PKEY_INDEX ? request->pkey_index : 0) != 0) {
        return EINVAL;
    }
    if ((mask & IBV_QP_QKEY) && (request->qkey & CONTROLLED_QKEY)) {
        refuse(qp->object.context, RULE_FIELD,
               "QP %#x asks for the Q_Key %#x, whose top bit needs privilege", qp->object.number,
               request->qkey);
        return EPERM;
    }
    if (!(mask & IBV_QP_AV)) {
        return 0;
    }
    if (fabric.roce && !dest->is_global) {
        return refuse(qp->object.context, RULE_ROCE_PATH, "the path of QP %#x is not global",
                      qp->object.number);
    }
    return qp_check_port(qp, dest->port_num, 0) != 0
               ? EINVAL
               : qp_check_gid_index(qp, dest->is_global ? dest->sgid_index : 0);
}

/* Takes the masked attributes into those that the QP has so far. */
static void merge(struct ib_uverbs_query_qp_resp *own, const struct ib_uverbs_modify_qp *request)
{
    unsigned mask = request->attr_mask;

    own->dest = mask & IBV_QP_AV ? request->dest : own->dest;
    own->qkey = mask & IBV_QP_QKEY ? request->qkey : own->qkey;
    own->rq_psn = mask & IBV_QP_RQ_PSN ? request->rq_psn : own->rq_psn;
    own->sq_psn = mask & IBV_QP_SQ_PSN ? request->sq_psn : own->sq_psn;
    own->dest_qp_num = mask & IBV_QP_DEST_QPN ? request->dest_qp_num : own->dest_qp_num;
    own->qp_access_flags =
        mask & IBV_QP_ACCESS_FLAGS ? request->qp_access_flags : own->qp_access_flags;
    own->pkey_index = mask & IBV_QP_PKEY_INDEX ? request->pkey_index : own->pkey_index;
    own->path_mtu = mask & IBV_QP_PATH_MTU ? request->path_mtu : own->path_mtu;
    own->max_rd_atomic =
        mask & IBV_QP_MAX_QP_RD_ATOMIC ? request->max_rd_atomic : own->max_rd_atomic;
    own->max_dest_rd_atomic =
        mask & IBV_QP_MAX_DEST_RD_ATOMIC ? request->max_dest_rd_atomic : own->max_dest_rd_atomic;
    own->min_rnr_timer = mask & IBV_QP_MIN_RNR_TIMER ? request->min_rnr_timer : own->min_rnr_timer;
    own->port_num = mask & IBV_QP_PORT ? request->port_num : own->port_num;
    own->timeout = mask & IBV_QP_TIMEOUT ? request->timeout : own->timeout;
    own->retry_cnt = mask & IBV_QP_RETRY_CNT ? request->retry_cnt : own->retry_cnt;
    own->rnr_retry = mask & IBV_QP_RNR_RETRY ? request->rnr_retry : own->rnr_retry;
}

/* The global-route fields reach the device only if the path is global. */
static int fill_path(struct qp *qp, const struct ib_uverbs_qp_dest *dest, void *ads)
{
    set(ads, ifc_ads_vhca_port_num, dest->port_num);
    set(ads, ifc_ads_stat_rate, dest->static_rate);
    set(ads, fabric.roce ? ifc_ads_eth_prio : ifc_ads_sl, dest->sl);
    if (dest->is_global) {
        set(ads, ifc_ads_src_addr_index, dest->sgid_index);
        set(ads, ifc_ads_hop_limit, dest->hop_limit);
        set(ads, ifc_ads_tclass, dest->traffic_class);
        set(ads, ifc_ads_flow_label, dest->flow_label);
        memcpy(at(ads, ifc_ads_rgid_rip), dest->dgid, sizeof(dest->dgid));
    }
    if (!fabric.roce) {
        set(ads, ifc_ads_grh, dest->is_global != 0);
        set(ads, ifc_ads_rlid, dest->dlid);
        set(ads, ifc_ads_mlid, dest->src_path_bits);
        return 0;
    }
    if (port_gid_is_v2(dest->sgid_index)) {
        set(ads, ifc_ads_udp_sport, UCT_MLX5_UDP_SPORT_MIN | dest->flow_label);
        set(ads, ifc_ads_dscp, dest->traffic_class >> 2);
    }
    return qp->type == QP_RC ? verbs_resolve_mac(qp->object.context, dest->sgid_index, dest->dgid,
                                                 at(ads, ifc_ads_rmac_47_32))
                             : 0;
}

static void fill_qpc(const struct qp *qp, const struct ib_uverbs_query_qp_resp *attr, void *qpc)
{
    void *ads = at(qpc, ifc_qpc_primary_address_path);
    /* Without resources for them, a QP answers no reads or atomics. */
    unsigned rights =
        attr->qp_access_flags & (attr->max_dest_rd_atomic ? ~0U : IBV_ACCESS_REMOTE_WRITE);

    set(qpc, ifc_qpc_pm_state, UCT_MLX5_PM_STATE_MIGRATED);
    set(qpc, ifc_qpc_mtu, qp->type == QP_UD ? port_mtu() : MIN(attr->path_mtu, 7));
    set(qpc, ifc_qpc_log_msg_max, qp->type == QP_UD ? 12 : LOG_MAX_MESSAGE);
    set(qpc, ifc_qpc_remote_qpn, attr->dest_qp_num);
    set(qpc, ifc_qpc_q_key, attr->qkey);
    set(qpc, ifc_qpc_next_rcv_psn, attr->rq_psn);
    set(qpc, ifc_qpc_next_send_psn, attr->sq_psn);
    set(qpc, ifc_qpc_log_rra_max, MIN(log2_up(attr->max_dest_rd_atomic), 7));
    set(qpc, ifc_qpc_log_sra_max, MIN(log2_up(attr->max_rd_atomic), 7));
    set(qpc, ifc_qpc_min_rnr_nak, attr->min_rnr_timer);
    set(qpc, ifc_qpc_retry_count, attr->retry_cnt);
    set(qpc, ifc_qpc_rnr_retry, attr->rnr_retry);
    set(qpc, ifc_qpc_rre, (rights & IBV_ACCESS_REMOTE_READ) != 0);
    set(qpc, ifc_qpc_rwe, (rights & IBV_ACCESS_REMOTE_WRITE) != 0);
    set(qpc, ifc_qpc_rae, (rights & IBV_ACCESS_REMOTE_ATOMIC) != 0);
    set(qpc, ifc_qpc_atomic_mode, rights & IBV_ACCESS_REMOTE_ATOMIC ? UCT_MLX5_ATOMIC_MODE_8B : 0);
    set(ads, ifc_ads_vhca_port_num, attr->port_num);
    set(ads, ifc_ads_pkey_index, attr->pkey_index);
    set(ads, ifc_ads_ack_timeout, attr->timeout);
}

static int modify_qp(struct qp *qp, const struct ib_uverbs_query_qp_resp *attr, unsigned mask,
                     unsigned opcode, uint32_t ece)
{
    uint8_t in[ifc_init2rtr_qp_in_bytes] = {0};
    void *qpc = at(in, ifc_init2rtr_qp_in_qpc);

    set(in, ifc_mbox_in_opcode, opcode);
    set(in, ifc_init2rtr_qp_in_ece, ece);
    set(in, ifc_init2rtr_qp_in_opt_param_mask,
        (mask & (IBV_QP_ACCESS_FLAGS | IBV_QP_MAX_DEST_RD_ATOMIC)
             ? UCT_MLX5_OPT_RRE | UCT_MLX5_OPT_RWE | UCT_MLX5_OPT_RAE
             : 0) |
            (mask & IBV_QP_QKEY ? UCT_MLX5_OPT_Q_KEY : 0) |
            (mask & IBV_QP_MIN_RNR_TIMER ? UCT_MLX5_OPT_RNR_TIMEOUT : 0));
    fill_qpc(qp, attr, qpc);

    int error =
        mask & IBV_QP_AV ? fill_path(qp, &attr->dest, at(qpc, ifc_qpc_primary_address_path)) : 0;
    return error ? error : qp_modify(qp, in, "verbs");
}

static int modify_dct(struct qp *dct, const struct ib_uverbs_query_qp_resp *attr, unsigned opcode,
                      uint32_t ece)
{
    void *dctc = dct->dctc;

    if (ece != 0) {
        set(dctc, ifc_dctc_ece, ece);
    }
    if (opcode == UCT_MLX5_CMD_RST2INIT_QP) {
        dct->state = UCT_MLX5_QP_INIT;
        return 0;
    }
    set(dctc, ifc_dctc_rre, (attr->qp_access_flags & IBV_ACCESS_REMOTE_READ) != 0);
    set(dctc, ifc_dctc_rwe, (attr->qp_access_flags & IBV_ACCESS_REMOTE_WRITE) != 0);
    set(dctc, ifc_dctc_rae, (attr->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC) != 0);
    set(dctc, ifc_dctc_atomic_mode, get(dctc, ifc_dctc_rae) ? UCT_MLX5_ATOMIC_MODE_8B : 0);
    set(dctc, ifc_dctc_port, attr->port_num);
    set(dctc, ifc_dctc_min_rnr_nak, attr->min_rnr_timer);
    set(dctc, ifc_dctc_mtu, MIN(attr->path_mtu, 7));
    if (attr->dest.is_global) {
        set(dctc, ifc_dctc_tclass, attr->dest.traffic_class);
        set(dctc, ifc_dctc_flow_label, attr->dest.flow_label);
        set(dctc, ifc_dctc_my_addr_index, attr->dest.sgid_index);
        set(dctc, ifc_dctc_hop_limit, attr->dest.hop_limit);
    }
    return dct_start(dct, "verbs", attr->dest.is_global);
}

int verbs_modify_qp(struct command *command)
{
    struct ib_uverbs_modify_qp request;
    struct mlx5_ib_modify_qp driver;

    command_in(command, UVERBS_ATTR_CORE_IN, &request, sizeof(request));
    command_in(command, UVERBS_ATTR_UHW_IN, &driver, sizeof(driver));
    struct qp *qp = verbs_object(command, KIND_QP, request.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }

    unsigned to = request.attr_mask & IBV_QP_STATE ? convert_state(request.qp_state) : qp->state;
    unsigned opcode = qp_command_for(qp->state, to);
    struct ib_uverbs_query_qp_resp attr = qp->verbs;
    int error =
        check_attributes(qp, opcode, to, request.attr_mask) ? EINVAL : check_values(qp, &request);
    if (error != 0) {
        return error;
    }
    merge(&attr, &request);
    error = qp->type == QP_DCT
                ? modify_dct(qp, &attr, opcode, driver.ece_options)
                : modify_qp(qp, &attr, request.attr_mask, opcode, driver.ece_options);
    if (error != 0) {
        return error;
    }
    qp->verbs = attr;

    struct ib_uverbs_ex_modify_qp_resp core = {.response_length = sizeof(core)};
    struct mlx5_ib_modify_qp_resp reply = {sizeof(reply), qp->object.number, qp->ece, 0};
    verbs_out(command, &core, sizeof(core), &reply, sizeof(reply));
    return 0;
}

int verbs_query_qp(struct command *command)
{
    struct ib_uverbs_query_qp request;

    verbs_in(command, &request, sizeof(request));
    struct qp *qp = verbs_object(command, KIND_QP, request.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }
    qp->verbs.qp_state = qp->verbs.cur_qp_state = convert_state(qp->state);
    qp->verbs.sq_psn = get(qp->qpc, ifc_qpc_next_send_psn);
    qp->verbs.rq_psn = get(qp->qpc, ifc_qpc_next_rcv_psn);
    verbs_out(command, &qp->verbs, sizeof(qp->verbs), NULL, 0);
    return 0;
}
