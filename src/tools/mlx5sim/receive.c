/* Places a message in a posted receive, and completes it. */
#include "message.h"

/* Where RoCE has no service level, a CQE tells the kind of packet. */
enum {
    PACKET_IPV6 = 1,
    PACKET_IPV4 = 2,
    PACKET_UDP = 8,
};

static struct receive_queue *queue_of(struct qp *qp)
{
    return qp->srq ? &qp->srq->queue : &qp->queue;
}

static struct cq *cq_of(const struct qp *qp)
{
    return qp->srq && qp->srq->tag_cq ? qp->srq->tag_cq : qp->receive_cq;
}

static unsigned service_level(const struct path *path)
{
    if (!port_gid_is_v2(path->gid_index)) {
        return fabric.roce ? 0 : path->sl;
    }
    return PACKET_UDP | (port_gid_is_ipv4(path->gid_index) ? PACKET_IPV4 : PACKET_IPV6);
}

struct completion receive_completion(const struct qp *to, const struct message *message)
{
    const struct qp *from = message->from;
    unsigned opcode = message->opcode == MLX5_OPCODE_SEND       ? MLX5_CQE_RESP_SEND
                      : message->opcode == MLX5_OPCODE_SEND_IMM ? MLX5_CQE_RESP_SEND_IMM
                                                                : MLX5_CQE_RESP_WR_IMM;
    struct completion completion = completion_for(to, opcode);

    completion.cqe.slid = htobe16(port_lid(from->object.context->device));
    completion.cqe.flags_rqpn = htobe32(service_level(&message->path) << 24 | from->object.number);
    completion.cqe.imm_inval_pkey = opcode == MLX5_CQE_RESP_SEND ? 0 : message->immediate;
    completion.cqe.op_own |= message->solicited ? UCT_MLX5_CQE_SOLICITED : 0;
    return completion;
}

void receive_complete(const struct qp *to, const struct completion *completion)
{
    cq_complete(cq_of(to), completion);
}

static void complete_in_error(struct qp *qp, uint16_t counter, unsigned syndrome, enum rule rule)
{
    struct completion completion = completion_for(qp, MLX5_CQE_RESP_ERR);

    completion.error.syndrome = syndrome;
    completion.error.vendor_err_synd = rule;
    completion.error.wqe_counter = htobe16(counter);
    receive_complete(qp, &completion);
}

int receive_fail(struct qp *to, struct message *message, uint16_t counter)
{
    struct violation cause = message->violation;
    bool too_long = cause.rule == RULE_LENGTH;

    violate(&message->violation, cause.rule, "at its peer %#x of pid %d, %s", to->object.number,
            to->object.context->pid, cause.text);
    complete_in_error(to, counter,
                      too_long ? MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR
                               : MLX5_CQE_SYNDROME_LOCAL_PROT_ERR,
                      cause.rule);
    if (to->type != QP_DCT) {
        qp_enter_error(to);
    }
    return too_long ? MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR : MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

void receive_flush(struct qp *qp)
{
    struct receive_wqe wqe;

    for (uint32_t i = 0; i < qp->queue.size && receive_queue_peek(&qp->queue, &wqe); i++) {
        receive_queue_pop(&qp->queue, &wqe);
        complete_in_error(qp, wqe.counter, MLX5_CQE_SYNDROME_WR_FLUSH_ERR, RULE_NONE);
    }
}

bool receive_buffer(const struct receive_queue *queue, const struct mlx5_wqe_data_seg *segments,
                    unsigned count, uint64_t length, struct buffer *buffer,
                    struct violation *violation)
{
    buffer_init(buffer, queue->context);
    for (unsigned i = 0; i < count && be32toh(segments[i].lkey) != MLX5_INVALID_LKEY; i++) {
        if (!buffer_add_segment(buffer, queue->pd, &segments[i], length - buffer->length,
                                IBV_ACCESS_LOCAL_WRITE, violation)) {
            return false;
        }
    }
    return buffer->length == length ||
           violate(violation, RULE_LENGTH, "%" PRIu64 " bytes arrive in a buffer of %" PRIu64,
                   length, buffer->length);
}

/* Points the buffer into the CQE, if the QP asks for that and the message is small enough. */
static bool scatter_to_cqe(const struct qp *to, struct buffer *buffer,
                           struct completion *completion)
{
    unsigned mode = to->type == QP_UD ? 0 : get(to->qpc, ifc_qpc_cs_res);
    bool wide = mode == UCT_MLX5_CS_RES_64;

    if ((!wide && mode != UCT_MLX5_CS_RES_32) || buffer->length == 0 ||
        buffer->length > (wide ? 64 : 32)) {
        return false;
    }
    buffer_init_local(buffer, wide ? (void *)completion->data : &completion->cqe, buffer->length);
    completion->cqe.op_own |= wide ? MLX5_INLINE_SCATTER_64 : MLX5_INLINE_SCATTER_32;
    return true;
}

/* A datagram's GRH comes before its data. A DC message's goes into a 128-byte CQE. */
static void show_grh(const struct qp *to, const struct message *message, struct buffer *buffer,
                     struct completion *completion)
{
    const struct device *sender = message->from->object.context->device;
    uint8_t grh[GRH_SIZE];

    path_write_grh(sender, &message->path, message->data.length, grh);
    if (to->type == QP_UD) {
        buffer_write(buffer, 0, grh, sizeof(grh));
        completion->cqe.flags_rqpn |= htobe32(UCT_MLX5_CQE_GRH_IN_DATA);
    } else if (to->type == QP_DCT && cq_of(to)->entry_size == sizeof(*completion)) {
        memcpy(completion->data + sizeof(completion->data) - sizeof(grh), grh, sizeof(grh));
        completion->cqe.flags_rqpn |= htobe32(UCT_MLX5_CQE_GRH_IN_CQE);
    }
}

/* Only the last packet of a message has its immediate data, and can be solicited. */
static void mark_packet(struct completion *completion, uint16_t stride, bool first, bool last)
{
    completion->cqe.byte_cnt |=
        htobe32((first ? UCT_MLX5_CQE_PACKET_FIRST : 0) | (last ? UCT_MLX5_CQE_PACKET_LAST : 0));
    memcpy((uint8_t *)&completion->cqe + UCT_MLX5_CQE_STRIDE_INDEX_OFFSET,
           &(__be16){htobe16(stride)}, sizeof(__be16));
    if (!last) {
        completion->cqe.op_own = MLX5_CQE_RESP_SEND << 4;
        completion->cqe.imm_inval_pkey = 0;
    }
}

/* Takes the whole message, or on a striding queue its next packet. */
static int receive_piece(struct qp *to, struct message *message, unsigned tag_operation)
{
    struct receive_queue *queue = queue_of(to);
    struct completion completion = receive_completion(to, message);
    bool written = message->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
    uint64_t taken = message->retry->bytes_taken, rest = message->data.length - taken;
    uint64_t length = queue->packets && !written ? MIN(rest, qp_mtu(message->from)) : rest;
    uint64_t room = to->type == QP_UD ? GRH_SIZE : 0;
    struct receive_wqe wqe;
    struct buffer buffer;

    if (!receive_queue_peek(queue, &wqe)) {
        message->rnr_timer = get(to->qpc, ifc_qpc_min_rnr_nak);
        violate(&message->violation, RULE_RNR, "its peer %#x has no receive", to->object.number);
        return queue->context->dead ? OUTCOME_NO_ANSWER : OUTCOME_NOT_READY;
    }
    if (!receive_buffer(queue, wqe.segments, wqe.count, written ? 0 : room + length, &buffer,
                        &message->violation)) {
        receive_queue_pop(queue, &wqe);
        return receive_fail(to, message, wqe.counter);
    }
    completion.cqe.app = tag_operation ? UCT_MLX5_CQE_APP_TM : 0;
    completion.cqe.app_op = tag_operation;
    completion.cqe.wqe_counter = htobe16(wqe.counter);
    completion.cqe.byte_cnt = htobe32(room + length);
    if (queue->packets) {
        mark_packet(&completion, wqe.packet, taken == 0, length == rest);
    }
    if (!(length == message->data.length && scatter_to_cqe(to, &buffer, &completion)) &&
        message->path.grh) {
        show_grh(to, message, &buffer, &completion);
    }

    int outcome = written ? 0 : respond_copy(message, &buffer, room, &message->data, taken, length);
    if (outcome == 0) {
        message->retry->bytes_taken += length;
        receive_queue_pop(queue, &wqe);
        receive_complete(to, &completion);
    }
    return outcome;
}

int receive(struct qp *to, struct message *message, unsigned tag_operation)
{
    int outcome;

    do {
        outcome = receive_piece(to, message, tag_operation);
    } while (outcome == 0 && message->retry->bytes_taken < message->data.length);
    if (outcome == 0) {
        message->retry->bytes_taken = 0;
    }
    if (to->srq != NULL) {
        srq_check_limit(to->srq);
    }
    return outcome;
}
