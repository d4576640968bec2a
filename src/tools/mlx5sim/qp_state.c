/* The states of a queue pair, and what each change of state must and may set. */
#include "queue.h"

#define ANY_STATE         UINT32_MAX
#define ECE_VERSION_SHIFT 28

static const struct transition {
    unsigned opcode, from, to;
    const char *name;
} transitions[] = {
    {UCT_MLX5_CMD_RST2INIT_QP, UCT_MLX5_QP_RST, UCT_MLX5_QP_INIT, "rst2init"},
    {UCT_MLX5_CMD_INIT2INIT_QP, UCT_MLX5_QP_INIT, UCT_MLX5_QP_INIT, "init2init"},
    {UCT_MLX5_CMD_INIT2RTR_QP, UCT_MLX5_QP_INIT, UCT_MLX5_QP_RTR, "init2rtr"},
    {UCT_MLX5_CMD_RTR2RTS_QP, UCT_MLX5_QP_RTR, UCT_MLX5_QP_RTS, "rtr2rts"},
    {UCT_MLX5_CMD_RTS2RTS_QP, UCT_MLX5_QP_RTS, UCT_MLX5_QP_RTS, "rts2rts"},
    {UCT_MLX5_CMD_SQERR2RTS_QP, UCT_MLX5_QP_SQER, UCT_MLX5_QP_RTS, "sqerr2rts"},
    {UCT_MLX5_CMD_2ERR_QP, ANY_STATE, UCT_MLX5_QP_ERR, "2err"},
    {UCT_MLX5_CMD_2RST_QP, ANY_STATE, UCT_MLX5_QP_RST, "2rst"},
};

const char *qp_state_name(unsigned state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQE", "SQD", "ERR"};

    return state < COUNT_OF(names) ? names[state] : "no state";
}

/* Returns 0 if there is no such change. */
unsigned qp_command_for(unsigned from, unsigned to)
{
    for (size_t i = 0; i < COUNT_OF(transitions); i++) {
        if (transitions[i].to == to &&
            (transitions[i].from == from || transitions[i].from == ANY_STATE)) {
            return transitions[i].opcode;
        }
    }
    return 0;
}

int qp_check_port(struct qp *qp, unsigned port, unsigned pkey_index)
{
    return port == 1 && pkey_index == 0
               ? 0
               : refuse(qp->object.context, RULE_FIELD,
                        "QP %#x names port %u and P_Key index %u; there is only port 1, index 0",
                        qp->object.number, port, pkey_index);
}

int qp_check_mtu(struct qp *qp, unsigned mtu)
{
    return mtu >= IBV_MTU_256 && mtu <= port_mtu()
               ? 0
               : refuse(qp->object.context, RULE_MTU,
                        "QP %#x has MTU code %u; the port takes 1 (256 bytes) to %u (%u bytes)",
                        qp->object.number, mtu, port_mtu(), 128U << port_mtu());
}

int qp_check_gid_index(struct qp *qp, unsigned index)
{
    return index < port_gid_count()
               ? 0
               : refuse(qp->object.context, RULE_ADDRESS, "QP %#x has GID index %u of %u",
                        qp->object.number, index, port_gid_count());
}

int qp_check_ece(struct qp *qp, uint32_t ece)
{
    return ece == 0 || qp->object.context->device->ece != 0
               ? 0
               : refuse(qp->object.context, RULE_ECE, "QP %#x asks for ECE %#010x",
                        qp->object.number, ece);
}

/* The lower of the two versions, and the options that both have. */
void qp_accept_ece(struct qp *qp, uint32_t asked)
{
    uint32_t own = qp->object.context->device->ece;

    if (asked != 0) {
        qp->ece_asked = asked;
        qp->ece = MIN(asked >> ECE_VERSION_SHIFT, own >> ECE_VERSION_SHIFT) << ECE_VERSION_SHIFT |
                  (asked & own & ((1U << ECE_VERSION_SHIFT) - 1));
    }
}

void qp_trace_rtr(const struct qp *qp, const char *via, const struct path *path)
{
    static const char *const types[] = {
        [QP_RC] = "rc", [QP_UD] = "ud", [QP_DCI] = "dci", [QP_DCT] = "dct"};

    trace(qp->object.context, "rtr",
          "type=%s via=%s ece=0x%08x grh=%d accepted=0x%08x qpn=%#x remote_qpn=%#x mtu=%u dlid=%u "
          "sl=%u gid_index=%u tclass=%u hop_limit=%u",
          types[qp->type], via, qp->ece_asked, path->grh, qp->ece, qp->object.number,
          (unsigned)get(qp->qpc, ifc_qpc_remote_qpn), 128U << get(qp->qpc, ifc_qpc_mtu),
          fabric.roce ? 0 : path->lid, path->sl, path->gid_index, path->tclass, path->hop_limit);
}

static int check_path(struct qp *qp, const void *ads)
{
    static const uint8_t no_gid[16];
    struct context *context = qp->object.context;
    struct path path = path_from_ads(ads);
    uint32_t number = qp->object.number;

    if (!path.grh && (path.tclass || path.hop_limit || path.flow_label || path.gid_index ||
                      memcmp(path.gid, no_gid, sizeof(no_gid)) != 0)) {
        return refuse(context, RULE_GRH_FIELDS,
                      "QP %#x has no GRH, yet a traffic class (%u), hop limit (%u), flow label, "
                      "GID or GID index",
                      number, path.tclass, path.hop_limit);
    }
    if (qp->type != QP_RC) {
        return 0; /* each WQE brings its own address */
    }
    if (qp_check_port(qp, get(ads, ifc_ads_vhca_port_num), 0) != 0 ||
        qp_check_gid_index(qp, path.gid_index) != 0) {
        return EINVAL;
    }
    if (!fabric.roce && path.lid == 0) {
        return refuse(context, RULE_ADDRESS, "QP %#x has the reserved LID 0 as its peer", number);
    }
    if (port_gid_is_v2(path.gid_index) && get(ads, ifc_ads_udp_sport) < UCT_MLX5_UDP_SPORT_MIN) {
        return refuse(context, RULE_ROCE_PATH, "QP %#x has UDP source port %#" PRIx64, number,
                      get(ads, ifc_ads_udp_sport));
    }
    return 0;
}

static int check_fields(struct qp *qp, unsigned opcode, const void *qpc)
{
    const void *ads = at(qpc, ifc_qpc_primary_address_path);
    unsigned log_message = get(qpc, ifc_qpc_log_msg_max);

    if (MAX(get(qpc, ifc_qpc_log_rra_max), get(qpc, ifc_qpc_log_sra_max)) > LOG_MAX_READS) {
        return refuse(qp->object.context, RULE_FIELD, "QP %#x has more than %d reads in flight",
                      qp->object.number, 1 << LOG_MAX_READS);
    }
    if (opcode == UCT_MLX5_CMD_RST2INIT_QP) {
        return qp_check_port(qp, get(ads, ifc_ads_vhca_port_num), get(ads, ifc_ads_pkey_index));
    }
    if (opcode != UCT_MLX5_CMD_INIT2RTR_QP) {
        return 0;
    }
    if (log_message == 0 || log_message > LOG_MAX_MESSAGE) {
        return refuse(qp->object.context, RULE_QP_FIELDS,
                      "QP %#x has log_msg_max %u, and needs 1 to %d", qp->object.number,
                      log_message, LOG_MAX_MESSAGE);
    }
    return qp_check_mtu(qp, get(qpc, ifc_qpc_mtu)) ? EINVAL : check_path(qp, ads);
}

/* A field is taken in the change that requires it, or with its bit of opt_param_mask. */
static void take_fields(struct qp *qp, unsigned opcode, unsigned optional, const void *qpc)
{
    static const struct {
        uct_mlx5_field_t field;
        unsigned opcode, option;
    } fields[] = {
        {ifc_qpc_rre, UCT_MLX5_CMD_RST2INIT_QP, UCT_MLX5_OPT_RRE},
        {ifc_qpc_rwe, UCT_MLX5_CMD_RST2INIT_QP, UCT_MLX5_OPT_RWE},
        {ifc_qpc_rae, UCT_MLX5_CMD_RST2INIT_QP, UCT_MLX5_OPT_RAE},
        {ifc_qpc_atomic_mode, UCT_MLX5_CMD_RST2INIT_QP, UCT_MLX5_OPT_RAE},
        {ifc_qpc_q_key, UCT_MLX5_CMD_RST2INIT_QP, UCT_MLX5_OPT_Q_KEY},
        {ifc_qpc_counter_set_id, UCT_MLX5_CMD_RST2INIT_QP, 0},
        {ifc_qpc_mtu, UCT_MLX5_CMD_INIT2RTR_QP, 0},
        {ifc_qpc_log_msg_max, UCT_MLX5_CMD_INIT2RTR_QP, 0},
        {ifc_qpc_remote_qpn, UCT_MLX5_CMD_INIT2RTR_QP, 0},
        {ifc_qpc_next_rcv_psn, UCT_MLX5_CMD_INIT2RTR_QP, 0},
        {ifc_qpc_log_rra_max, UCT_MLX5_CMD_INIT2RTR_QP, 0},
        {ifc_qpc_min_rnr_nak, UCT_MLX5_CMD_INIT2RTR_QP, UCT_MLX5_OPT_RNR_TIMEOUT},
        {ifc_qpc_lag_tx_port_affinity, 0, UCT_MLX5_OPT_LAG_TX_AFFINITY},
        {ifc_qpc_next_send_psn, UCT_MLX5_CMD_RTR2RTS_QP, 0},
        {ifc_qpc_log_sra_max, UCT_MLX5_CMD_RTR2RTS_QP, 0},
        {ifc_qpc_retry_count, UCT_MLX5_CMD_RTR2RTS_QP, 0},
        {ifc_qpc_rnr_retry, UCT_MLX5_CMD_RTR2RTS_QP, 0},
    };
    void *own_ads = at(qp->qpc, ifc_qpc_primary_address_path);
    const void *ads = at(qpc, ifc_qpc_primary_address_path);

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].opcode == opcode || (fields[i].option & optional)) {
            set(qp->qpc, fields[i].field, get(qpc, fields[i].field));
        }
    }
    if (opcode == UCT_MLX5_CMD_INIT2RTR_QP) {
        memcpy(own_ads, ads, ifc_ads_bytes);
    } else if (opcode == UCT_MLX5_CMD_RTR2RTS_QP) {
        set(own_ads, ifc_ads_ack_timeout, get(ads, ifc_ads_ack_timeout));
    }
    set(own_ads, ifc_ads_vhca_port_num, 1);
}

void qp_release_completions(const struct qp *qp)
{
    cq_release_delayed(qp->send_cq);
    cq_release_delayed(qp->receive_cq);
    if (qp->srq != NULL) {
        cq_release_delayed(qp->srq->tag_cq);
    }
}

/* We read the record whenever a neighbour on the UAR is rung, so a stale one must not remain. */
static void reset(struct qp *qp)
{
    qp_release_completions(qp);
    qp_rest(qp);
    qp->state = UCT_MLX5_QP_RST;
    qp->sq_retired = qp->sq_next = qp->sq_posted = 0;
    qp->queue.posted = qp->queue.consumed = 0;
    qp->retry = (struct retry){0};
    qp->established = qp->owes_last_wqe = false;
    qp->ece_asked = qp->ece = 0;
    memory_write(qp->object.context, qp->sq_record, &(__be32){0}, sizeof(__be32));
}

void qp_enter_error(struct qp *qp)
{
    if (qp->state != UCT_MLX5_QP_ERR) {
        qp->state = UCT_MLX5_QP_ERR;
        qp->owes_last_wqe = qp->srq != NULL;
        qp_wake(qp);
    }
}

static int advance(struct qp *qp, const struct transition *change, const void *command,
                   const char *via)
{
    const void *qpc = at(command, ifc_init2rtr_qp_in_qpc);
    const void *ads = at(qpc, ifc_qpc_primary_address_path);
    uint32_t ece = get(command, ifc_init2rtr_qp_in_ece);

    if (check_fields(qp, change->opcode, qpc) != 0 || qp_check_ece(qp, ece) != 0) {
        return EINVAL;
    }
    take_fields(qp, change->opcode, get(command, ifc_init2rtr_qp_in_opt_param_mask), qpc);
    qp_accept_ece(qp, ece);
    qp->state = change->to;
    trace_layout(&qp->object, change->name, "qpc", qpc);
    trace_layout(&qp->object, change->name, "ads", ads);
    if (change->opcode == UCT_MLX5_CMD_INIT2RTR_QP) {
        struct path path = path_from_ads(ads);

        qp_trace_rtr(qp, via, &path);
    }
    return 0;
}

int qp_modify(struct qp *qp, const void *command, const char *via)
{
    const struct transition *change = transitions;

    while (change < transitions + COUNT_OF(transitions) - 1 &&
           change->opcode != get(command, ifc_mbox_in_opcode)) {
        change++;
    }
    if (qp->type == QP_DCT || (change->from != ANY_STATE && change->from != qp->state)) {
        return refuse(qp->object.context, RULE_QP_STATE, "%s is given to %s %#x, which is in %s",
                      change->name, qp->type == QP_DCT ? "DCT" : "QP", qp->object.number,
                      qp_state_name(qp->state));
    }
    if (change->to == UCT_MLX5_QP_RST) {
        reset(qp);
    } else if (change->to == UCT_MLX5_QP_ERR) {
        qp_enter_error(qp);
    } else {
        return advance(qp, change, command, via);
    }
    return 0;
}
