/* Works through send queues: fetches each WQE, has it carried out, and completes it. */
#include "message.h"

enum {
    WQES_PER_TURN = 16,
    MAX_BLOCKS = (MAX_SEND_WQE + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB,
};

struct wqe {
    union {
        struct mlx5_wqe_ctrl_seg control;
        uint8_t bytes[MAX_BLOCKS * MLX5_SEND_WQE_BB];
        uint64_t alignment;
    };
    unsigned opcode, size, blocks;
};

static TAILQ_HEAD(, qp) busy_qps = TAILQ_HEAD_INITIALIZER(busy_qps);
static bool more_work;

void qp_wake(struct qp *qp)
{
    more_work = true;
    if (!qp->busy) {
        qp->busy = true;
        TAILQ_INSERT_TAIL(&busy_qps, qp, busy_link);
    }
}

void qp_rest(struct qp *qp)
{
    if (qp->busy) {
        qp->busy = false;
        TAILQ_REMOVE(&busy_qps, qp, busy_link);
    }
}

static bool is_flushing(const struct qp *qp)
{
    return qp->state == UCT_MLX5_QP_ERR || qp->state == UCT_MLX5_QP_SQER;
}

/* For faults of the queue itself, which no WQE can be blamed for. */
static void abandon(struct qp *qp)
{
    qp->sq_retired = qp->sq_next = qp->sq_posted;
    event_raise(&qp->object, UCT_MLX5_EVENT_WQ_FATAL);
    qp_enter_error(qp);
}

void qp_post(struct qp *qp, uint16_t posted)
{
    uint16_t in_use = posted - qp->sq_retired;

    if (posted == qp->sq_posted) {
        return;
    }
    qp->sq_posted = posted;
    qp->unrung_audits = 0;
    if (qp->state < UCT_MLX5_QP_RTS) {
        refuse(qp->object.context, RULE_SQ_STATE, "QP %#x is in %s", qp->object.number,
               qp_state_name(qp->state));
        abandon(qp);
    } else if (in_use > qp->sq_size || in_use < (uint16_t)(qp->sq_next - qp->sq_retired)) {
        refuse(qp->object.context, RULE_SQ_OVERRUN,
               "the record of QP %#x puts %u blocks after its last completion, in a queue of %u",
               qp->object.number, in_use, qp->sq_size);
        abandon(qp);
    } else {
        qp_wake(qp);
    }
}

static bool fetch(struct qp *qp, struct wqe *wqe)
{
    unsigned waiting = MIN((uint16_t)(qp->sq_posted - qp->sq_next), MAX_BLOCKS);
    struct buffer queue;

    buffer_init(&queue, qp->object.context);
    wqe_add_range(qp, &queue, 0, waiting * MLX5_SEND_WQE_BB);
    if (!buffer_read(&queue, 0, wqe->bytes, queue.length)) {
        refuse(qp->object.context, RULE_MEMORY, "the send queue of QP %#x is unmapped",
               qp->object.number);
        abandon(qp);
        return false;
    }
    wqe->opcode = be32toh(wqe->control.opmod_idx_opcode) & 0xff;
    wqe->size = (be32toh(wqe->control.qpn_ds) & 0x3f) * UCT_MLX5_SEG_SIZE;
    wqe->blocks = MIN(MAX(howmany(wqe->size, MLX5_SEND_WQE_BB), 1), waiting);
    return true;
}

static bool check_control(struct message *message, const struct wqe *wqe)
{
    const struct qp *qp = message->from;
    uint32_t number = be32toh(wqe->control.qpn_ds) >> 8;
    uint16_t index = be32toh(wqe->control.opmod_idx_opcode) >> 8;

    if (number != qp->object.number || index != qp->sq_next) {
        return violate(&message->violation, RULE_WQE_OWNER, "WQE %u calls itself WQE %u of QP %#x",
                       qp->sq_next, index, number);
    }
    if (wqe->size == 0 || wqe->size > wqe->blocks * MLX5_SEND_WQE_BB) {
        return violate(&message->violation, RULE_WQE_SIZE,
                       "a WQE of %u bytes lies in %u posted blocks", wqe->size, wqe->blocks);
    }
    return true;
}

/* A small answer to a read or an atomic goes into the CQE in place of its buffer. */
static void scatter_to_cqe(struct message *message, struct completion *completion)
{
    unsigned mode = get(message->from->qpc, ifc_qpc_cs_req);
    uint64_t length = message->data.length;

    if (length == 0 || (message->opcode != MLX5_OPCODE_RDMA_READ && message->atomic_size == 0)) {
        return;
    }
    if (length <= 32 && (mode == UCT_MLX5_CS_REQ_32 || mode == UCT_MLX5_CS_REQ_64)) {
        buffer_init_local(&message->data, &completion->cqe, length);
        completion->cqe.op_own |= MLX5_INLINE_SCATTER_32;
    } else if (length <= 64 && mode == UCT_MLX5_CS_REQ_64) {
        buffer_init_local(&message->data, completion->data, length);
        completion->cqe.op_own |= MLX5_INLINE_SCATTER_64;
    }
}

static int carry_out(struct message *message, const struct wqe *wqe, struct completion *completion)
{
    if (!check_control(message, wqe)) {
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }
    if (wqe->opcode == MLX5_OPCODE_NOP) {
        return 0;
    }
    if (wqe->opcode == MLX5_OPCODE_TAG_MATCHING) {
        return tag_list_operate(message, wqe->bytes, wqe->size);
    }

    int outcome = wqe_parse(message, wqe->bytes, wqe->size);
    if (outcome != 0) {
        return outcome;
    }
    if (wqe->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) {
        scatter_to_cqe(message, completion);
    }
    completion->cqe.byte_cnt = htobe32(message->data.length);
    return message_send(message);
}

static void complete(struct qp *qp, const struct wqe *wqe, struct completion *completion,
                     int outcome, enum rule rule)
{
    bool signalled = outcome != 0 || (wqe->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE);

    if (outcome != 0) {
        *completion = completion_for(qp, MLX5_CQE_REQ_ERR);
        completion->error.syndrome = outcome;
        completion->error.vendor_err_synd = rule;
    }
    completion->cqe.sop_drop_qpn |= htobe32(wqe->opcode << 24);
    completion->cqe.wqe_counter = htobe16(qp->sq_next);
    qp->sq_next += wqe->blocks;
    qp->retry = (struct retry){0};
    if (signalled) {
        cq_complete(qp->send_cq, completion);
    }
    /* Programs count on list operations being taken at once, without asking for completions. */
    if (signalled || wqe->opcode == MLX5_OPCODE_TAG_MATCHING) {
        qp->sq_retired = qp->sq_next;
    }
}

/* Returns whether the next WQE was finished. */
static bool step(struct qp *qp)
{
    struct completion completion = completion_for(qp, MLX5_CQE_REQ);
    struct message message;
    struct wqe wqe;

    if (qp->sq_next == qp->sq_posted || (!is_flushing(qp) && fabric.now < qp->retry.not_before) ||
        !fetch(qp, &wqe)) {
        return false;
    }
    if (is_flushing(qp)) {
        complete(qp, &wqe, &completion, MLX5_CQE_SYNDROME_WR_FLUSH_ERR, RULE_NONE);
        return true;
    }
    if (!qp->retry.begun) {
        qp->object.context->device->counters.wqes++;
        faults_count_wqe();
    }
    message_init(&message, qp, &qp->retry, wqe.opcode);

    int outcome = carry_out(&message, &wqe, &completion);
    if (message_should_retry(&message, outcome)) {
        return false;
    }
    complete(qp, &wqe, &completion, outcome, message.violation.rule);
    if (outcome != 0 && qp->type == QP_UD && qp->state != UCT_MLX5_QP_ERR) {
        qp->state = UCT_MLX5_QP_SQER;
    } else if (outcome != 0) {
        qp_enter_error(qp);
    }
    return true;
}

static void finish_flush(struct qp *qp)
{
    receive_flush(qp);
    if (qp->owes_last_wqe) {
        qp->owes_last_wqe = false;
        qp_release_completions(qp);
        event_raise(&qp->object, UCT_MLX5_EVENT_SRQ_LAST_WQE);
    }
}

bool qps_progress(void)
{
    struct qp *qp, *next;
    bool worked = false;

    more_work = false;
    TAILQ_FOREACH_SAFE(qp, &busy_qps, busy_link, next) {
        unsigned done = 0;

        while ((done < WQES_PER_TURN || is_flushing(qp)) && step(qp)) {
            done++;
        }
        worked |= done > 0;
        more_work |= done == WQES_PER_TURN;
        if (qp->state == UCT_MLX5_QP_ERR) {
            finish_flush(qp);
        }
        if (qp->sq_next == qp->sq_posted) {
            qp_rest(qp);
        }
    }
    return worked;
}

bool qps_have_work(void)
{
    return more_work;
}
