/* What the target of a request does: writes, reads and atomics here, and sends in receive.c. */
#include "message.h"

int respond_copy(struct message *message, const struct buffer *to, uint64_t to_offset,
                 const struct buffer *from, uint64_t from_offset, uint64_t length)
{
    const struct buffer *failed = buffer_copy(to, to_offset, from, from_offset, length);

    if (failed == NULL) {
        return 0;
    }
    if (failed != &message->data && failed->context->dead) {
        violate(&message->violation, RULE_PEER, "its peer's process has ended");
        return OUTCOME_NO_ANSWER;
    }
    violate(&message->violation, RULE_MEMORY, "registered memory of pid %d has been unmapped",
            failed->context->pid);
    return failed == &message->data ? MLX5_CQE_SYNDROME_LOCAL_PROT_ERR
                                    : MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

/* A bad request breaks an RC connection at both ends. A DC target goes on serving others. */
static int reject(struct qp *to, int outcome)
{
    if (to->type == QP_RC) {
        event_raise(&to->object, outcome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR
                                     ? UCT_MLX5_EVENT_WQ_ACCESS_ERROR
                                     : UCT_MLX5_EVENT_WQ_INVALID_REQUEST);
        qp_enter_error(to);
    }
    return outcome;
}

static int find_memory(struct qp *to, struct message *message, uct_mlx5_field_t enable,
                       unsigned right, struct buffer *memory)
{
    buffer_init(memory, to->object.context);
    if (!get(to->qpc, enable)) {
        violate(&message->violation, RULE_RIGHTS, "its peer %#x does not enable %s",
                to->object.number, right_name(right));
        return reject(to, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    }
    if (!buffer_add_keyed(memory, to->pd, message->rkey, message->remote_address,
                          message->data.length, right, &message->violation)) {
        return reject(to, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
    }
    return 0;
}

static int respond_to_write(struct qp *to, struct message *message)
{
    struct buffer memory;
    int outcome = find_memory(to, message, ifc_qpc_rwe, IBV_ACCESS_REMOTE_WRITE, &memory);

    if (outcome == 0) {
        outcome = respond_copy(message, &memory, 0, &message->data, 0, memory.length);
    }
    return outcome == 0 && message->opcode == MLX5_OPCODE_RDMA_WRITE_IMM ? receive(to, message, 0)
                                                                         : outcome;
}

static int respond_to_read(struct qp *to, struct message *message)
{
    struct buffer memory;
    int outcome = find_memory(to, message, ifc_qpc_rre, IBV_ACCESS_REMOTE_READ, &memory);

    return outcome ? outcome : respond_copy(message, &message->data, 0, &memory, 0, memory.length);
}

static uint64_t atomic_result(const struct message *message, uint64_t old)
{
    const uint64_t *operand = message->operands;

    if (message->opcode == MLX5_OPCODE_ATOMIC_CS ||
        message->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS) {
        return (old ^ operand[1]) & operand[3] ? old
                                               : (old & ~operand[2]) | (operand[0] & operand[2]);
    }
    /* No carry leaves a boundary bit. */
    return ((old & ~operand[1]) + (operand[0] & ~operand[1])) ^ ((old ^ operand[0]) & operand[1]);
}

/* Memory is in the host's byte order, and so is an 8-byte answer that goes to a buffer. One that
 * goes into the CQE is big-endian, as is every 4-byte answer.
 * The fabric has one thread, so this is atomic against every device, though not against a CPU. */
static int apply_atomic(struct message *message, const struct buffer *memory)
{
    bool narrow = message->atomic_size == 4;
    union {
        uint64_t wide;
        uint32_t narrow;
    } value = {0};
    struct buffer local;

    buffer_init_local(&local, &value, message->atomic_size);
    int outcome = respond_copy(message, &local, 0, memory, 0, local.length);
    uint64_t old = narrow ? value.narrow : value.wide, result = atomic_result(message, old);

    if (narrow) {
        value.narrow = result;
    } else {
        value.wide = result;
    }
    if (outcome == 0 && result != old) {
        outcome = respond_copy(message, memory, 0, &local, 0, local.length);
    }
    if (narrow) {
        value.narrow = htobe32(old);
    } else {
        value.wide = message->data.context ? old : htobe64(old);
    }
    return outcome ? outcome : respond_copy(message, &message->data, 0, &local, 0, local.length);
}

static int respond_to_atomic(struct qp *to, struct message *message)
{
    bool masked = message->opcode >= MLX5_OPCODE_ATOMIC_MASKED_CS;
    unsigned mode = get(to->qpc, ifc_qpc_atomic_mode);
    struct buffer memory;
    int outcome = find_memory(to, message, ifc_qpc_rae, IBV_ACCESS_REMOTE_ATOMIC, &memory);

    if (outcome != 0) {
        return outcome;
    }
    if (message->remote_address % message->atomic_size != 0) {
        violate(&message->violation, RULE_ATOMIC, "%#" PRIx64 " is not a multiple of %u",
                message->remote_address, message->atomic_size);
    } else if (mode < (masked ? UCT_MLX5_ATOMIC_MODE_8B : UCT_MLX5_ATOMIC_MODE_IB)) {
        violate(&message->violation, RULE_ATOMIC, "its peer %#x has atomic_mode %u",
                to->object.number, mode);
    } else {
        return apply_atomic(message, &memory);
    }
    return reject(to, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
}

int respond(struct qp *to, struct message *message)
{
    uint32_t own = qp_mtu(to), theirs = qp_mtu(message->from);

    if (to->type == QP_RC && to->state == UCT_MLX5_QP_RTR && !to->established) {
        to->established = true;
        event_raise(&to->object, UCT_MLX5_EVENT_COMM_ESTABLISHED);
    }
    if (to->type != QP_UD && own != theirs && message->data.length > MIN(own, theirs)) {
        violate(&message->violation, RULE_MTU, "its MTU is %u, and its peer's %u", theirs, own);
        return reject(to, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    }
    switch (message->opcode) {
    case MLX5_OPCODE_SEND:
    case MLX5_OPCODE_SEND_IMM:
        return to->srq && to->srq->tag_cq ? tag_receive(to, message) : receive(to, message, 0);
    case MLX5_OPCODE_RDMA_WRITE:
    case MLX5_OPCODE_RDMA_WRITE_IMM:
        return respond_to_write(to, message);
    case MLX5_OPCODE_RDMA_READ:
        return respond_to_read(to, message);
    default:
        return respond_to_atomic(to, message);
    }
}
