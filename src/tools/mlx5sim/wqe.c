/* Reads the segments of a send WQE. */
#include "message.h"

struct cursor {
    struct message *message;
    const uint8_t *wqe;
    unsigned offset, size;
};

void wqe_add_range(const struct qp *qp, struct buffer *buffer, unsigned offset, unsigned length)
{
    uint64_t size = (uint64_t)qp->sq_size * MLX5_SEND_WQE_BB;
    uint64_t start = ((uint64_t)qp->sq_next * MLX5_SEND_WQE_BB + offset) % size;
    uint64_t before_wrap = MIN(length, size - start);

    buffer_add(buffer, qp->sq_buffer + start, before_wrap);
    buffer_add(buffer, qp->sq_buffer, length - before_wrap);
}

static const void *take(struct cursor *cursor, size_t size, const char *what)
{
    size = roundup(size, UCT_MLX5_SEG_SIZE);
    if (size > cursor->size - cursor->offset) {
        violate(&cursor->message->violation, RULE_WQE_SIZE, "a WQE of %u bytes ends inside its %s",
                cursor->size, what);
        return NULL;
    }
    cursor->offset += size;
    return cursor->wqe + cursor->offset - size;
}

static bool parse_address(struct cursor *cursor)
{
    struct message *message = cursor->message;
    const struct mlx5_wqe_av *av = take(cursor, UCT_MLX5_AV_COMPACT_SIZE, "address");
    bool extended = av && (be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV);

    if (av == NULL ||
        (extended && !take(cursor, sizeof(*av) - UCT_MLX5_AV_COMPACT_SIZE, "address"))) {
        return false;
    }
    if (fabric.roce && !extended) {
        return violate(&message->violation, RULE_ROCE_PATH, "a compact address has no GID");
    }
    message->path = path_from_av(av, extended);
    /* On RoCE v2 the LID's field holds the UDP source port. */
    if (port_gid_is_v2(message->path.gid_index) && message->path.lid < UCT_MLX5_UDP_SPORT_MIN) {
        return violate(&message->violation, RULE_ROCE_PATH, "an address has UDP source port %#x",
                       message->path.lid);
    }
    message->target = be32toh(av->dqp_dct) & NUMBER_MASK;
    message->target_key =
        message->from->type == QP_UD ? be32toh(av->key.qkey.qkey) : be64toh(av->key.dc_key);
    return true;
}

static bool parse_remote(struct cursor *cursor)
{
    const struct mlx5_wqe_raddr_seg *remote = take(cursor, sizeof(*remote), "remote address");

    if (remote != NULL) {
        cursor->message->remote_address = be64toh(remote->raddr);
        cursor->message->rkey = be32toh(remote->rkey);
    }
    return remote != NULL;
}

/* A plain atomic becomes a masked one: full masks to compare and swap, and no boundaries to add. */
static bool parse_atomic(struct cursor *cursor, unsigned opmod)
{
    struct message *message = cursor->message;
    unsigned opcode = message->opcode;
    bool masked = opcode >= MLX5_OPCODE_ATOMIC_MASKED_CS;
    unsigned count = opcode == MLX5_OPCODE_ATOMIC_MASKED_CS ? 4 : 2;

    if (masked && opmod != UCT_MLX5_OPMOD_ATOMIC_32 && opmod != UCT_MLX5_OPMOD_ATOMIC_64) {
        return violate(&message->violation, RULE_ATOMIC, "opmod %#x is not 4 or 8 bytes", opmod);
    }
    message->atomic_size = masked && opmod == UCT_MLX5_OPMOD_ATOMIC_32 ? 4 : 8;

    const uint8_t *bytes = take(cursor, count * message->atomic_size, "atomic operands");
    if (bytes == NULL) {
        return false;
    }
    message->operands[2] = message->operands[3] = UINT64_MAX;
    for (unsigned i = 0; i < count; i++) {
        __be64 operand = 0;

        memcpy((uint8_t *)(&operand + 1) - message->atomic_size, bytes + i * message->atomic_size,
               message->atomic_size);
        message->operands[i] = be64toh(operand);
    }
    if (opcode == MLX5_OPCODE_ATOMIC_FA) {
        message->operands[1] = 0;
    }
    return true;
}

static int parse_data(struct cursor *cursor, bool incoming)
{
    struct message *message = cursor->message;

    while (cursor->offset < cursor->size) {
        const struct mlx5_wqe_data_seg *segment = (const void *)(cursor->wqe + cursor->offset);
        uint32_t count = be32toh(segment->byte_count), length = count & ~MLX5_INLINE_SEG;
        unsigned start = cursor->offset + sizeof(count);

        if (!(count & MLX5_INLINE_SEG)) {
            cursor->offset += sizeof(*segment);
            if (!buffer_add_segment(&message->data, message->from->pd, segment, UINT64_MAX,
                                    incoming ? IBV_ACCESS_LOCAL_WRITE : 0, &message->violation)) {
                return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
            }
        } else if (incoming) {
            violate(&message->violation, RULE_WQE_OPCODE, "a read or an atomic has inline data");
            return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
        } else if (take(cursor, sizeof(count) + length, "inline data")) {
            wqe_add_range(message->from, &message->data, start, length);
        } else {
            return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
        }
    }
    return 0;
}

static int check_length(struct message *message)
{
    const struct qp *qp = message->from;
    uint64_t length = message->data.length;

    if (qp->type == QP_UD && length > 128U << port_mtu()) {
        violate(&message->violation, RULE_MTU, "a datagram has %" PRIu64 " bytes", length);
    } else if (length > 1ULL << get(qp->qpc, ifc_qpc_log_msg_max)) {
        violate(&message->violation, RULE_LENGTH, "%" PRIu64 " bytes exceed log_msg_max", length);
    } else if (message->atomic_size != 0 && length != message->atomic_size) {
        violate(&message->violation, RULE_LENGTH, "an atomic of %u bytes has a buffer of %" PRIu64,
                message->atomic_size, length);
    } else {
        return 0;
    }
    return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
}

int wqe_parse(struct message *message, const uint8_t *wqe, unsigned size)
{
    const struct mlx5_wqe_ctrl_seg *control = (const void *)wqe;
    struct cursor cursor = {message, wqe, sizeof(*control), size};
    unsigned opcode = message->opcode;
    bool send = opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_SEND_IMM;
    bool write = opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
    bool atomic = opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA ||
                  opcode == MLX5_OPCODE_ATOMIC_MASKED_CS || opcode == MLX5_OPCODE_ATOMIC_MASKED_FA;
    bool incoming = atomic || opcode == MLX5_OPCODE_RDMA_READ;

    if (!send && (message->from->type == QP_UD || !(write || incoming))) {
        violate(&message->violation, RULE_WQE_OPCODE, "opcode %#x is not supported here", opcode);
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }
    message->solicited = control->fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
    message->immediate = control->imm;
    if ((message->from->type != QP_RC && !parse_address(&cursor)) ||
        (!send && !parse_remote(&cursor)) ||
        (atomic && !parse_atomic(&cursor, be32toh(control->opmod_idx_opcode) >> 24))) {
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }

    int outcome = parse_data(&cursor, incoming);
    return outcome ? outcome : check_length(message);
}
