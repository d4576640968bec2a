/* Writing WQEs: short sends and writes in place, and any other request by way of the stack. */
#include <uct/ib/mlx5/ring.h>
#include <uct/ib/mlx5/tag.h>

#include <ucs/sys/copy.h>

#define SHORT_BLOCKS 3 /* the most that UCS_COPY_SHORT bytes need, with the longest address */

static UCS_F_ALWAYS_INLINE char *put32(char *next, uint32_t value)
{
    memcpy(next, &(__be32){htobe32(value)}, sizeof(value));
    return next + sizeof(value);
}

static UCS_F_ALWAYS_INLINE char *put64(char *next, uint64_t value)
{
    memcpy(next, &(__be64){htobe64(value)}, sizeof(value));
    return next + sizeof(value);
}

/* Writes the control segment's second half and any address, and returns where the rest goes. */
static UCS_F_ALWAYS_INLINE char *begin(const uct_ib_link_t *link, char *wqe, unsigned flags,
                                       uint32_t immediate, int is_dc)
{
    const struct mlx5_wqe_av *address = &((const uct_mlx5_link_t *)link)->address;
    char *next = put32(wqe + offsetof(struct mlx5_wqe_ctrl_seg, signature), flags);

    memcpy(next, &immediate, sizeof(immediate));
    next += sizeof(immediate);
    if (!is_dc) {
        return next;
    }
    memcpy(next, address, sizeof(*address));
    return next + uct_mlx5_iface(link)->address_size;
}

static UCS_F_ALWAYS_INLINE char *put_remote(char *next, uint64_t address, uint32_t key)
{
    return put64(put64(next, address), (uint64_t)key << 32);
}

static char *pad(const char *wqe, char *next)
{
    return next + (-(size_t)(next - wqe) % UCT_MLX5_SEG_SIZE);
}

static char *put_operands(char *next, size_t size, const uint64_t *operands, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        next = size == sizeof(uint32_t) ? put32(next, operands[i]) : put64(next, operands[i]);
    }
    return next;
}

/*
 * An addition that carries nothing past any bit is an exclusive or. A swap of only some bits, with
 * none compared, is an and or an or.
 */
static char *put_atomic(char *next, const uct_device_op_t *op, uint32_t *opcode_p)
{
    int is_wide = op->length == sizeof(uint64_t);
    int is_add = op->atomic == UCT_ATOMIC_OP_ADD || op->atomic == UCT_ATOMIC_OP_XOR;
    uint64_t operands[] = {op->operand, op->expected, UINT64_MAX, UINT64_MAX};

    if (is_wide && (op->atomic == UCT_ATOMIC_OP_ADD || op->atomic == UCT_ATOMIC_OP_CSWAP)) {
        *opcode_p = is_add ? MLX5_OPCODE_ATOMIC_FA : MLX5_OPCODE_ATOMIC_CS;
        return put_operands(next, op->length, operands, 2);
    }
    *opcode_p = (is_wide ? UCT_MLX5_OPMOD_ATOMIC_64 : UCT_MLX5_OPMOD_ATOMIC_32) << 24 |
                (is_add ? MLX5_OPCODE_ATOMIC_MASKED_FA : MLX5_OPCODE_ATOMIC_MASKED_CS);
    if (is_add) {
        operands[1] = op->atomic == UCT_ATOMIC_OP_XOR ? UINT64_MAX : 0;
    } else if (op->atomic != UCT_ATOMIC_OP_CSWAP) {
        operands[2] = op->atomic == UCT_ATOMIC_OP_AND  ? ~op->operand
                      : op->atomic == UCT_ATOMIC_OP_OR ? op->operand
                                                       : UINT64_MAX;
        operands[3] = 0;
    }
    return put_operands(next, op->length, operands, is_add ? 2 : 4);
}

static char *put_data(const char *wqe, char *next, const uct_ib_work_t *work, const void *head,
                      size_t head_length)
{
    size_t inline_length = work->flags & IBV_SEND_INLINE ? work->data.length : 0;

    if (head_length + inline_length > 0) {
        next = put32(next, MLX5_INLINE_SEG | (head_length + inline_length));
        ucs_copy(next, head, head_length);
        ucs_copy(next + head_length, (const void *)work->data.addr, inline_length);
        next = pad(wqe, next + head_length + inline_length);
    }
    if (work->data.length > inline_length) {
        next = put64(put32(put32(next, work->data.length), work->data.lkey), work->data.addr);
    }
    return next;
}

void uct_mlx5_post(uct_ib_queue_t *queue, const uct_ib_work_t *work)
{
    static const char no_tag[UCT_MLX5_NO_TAG_SIZE] = {IBV_TMH_NO_TAG};
    const uct_mlx5_iface_t *iface = uct_mlx5_iface(queue->link);
    _Alignas(UCT_MLX5_SEG_SIZE) char wqe[UCT_MLX5_MAX_BLOCKS * MLX5_SEND_WQE_BB];
    unsigned flags = (work->flags & IBV_SEND_SIGNALED ? MLX5_WQE_CTRL_CQ_UPDATE : 0) |
                     (work->flags & IBV_SEND_FENCE ? MLX5_WQE_CTRL_FENCE : 0);
    char *next = begin(queue->link, wqe, flags, work->immediate, iface->address_size > 0);
    const void *head = work->head;
    size_t head_length = work->head_length;
    uint32_t opcode;

    if (work->opcode == IBV_WR_SEND || work->opcode == IBV_WR_SEND_WITH_IMM) {
        opcode = work->opcode == IBV_WR_SEND ? MLX5_OPCODE_SEND : MLX5_OPCODE_SEND_IMM;
        if (iface->tags != NULL && head == NULL) {
            head = no_tag;
            head_length = sizeof(no_tag);
        }
    } else {
        opcode = work->opcode == IBV_WR_RDMA_READ ? MLX5_OPCODE_RDMA_READ : MLX5_OPCODE_RDMA_WRITE;
        next = put_remote(next, work->address, work->key);
    }
    if (work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        next = pad(wqe, put_atomic(next, work->atomic, &opcode));
    }
    next = put_data(wqe, next, work, head, head_length);
    put32(wqe, opcode);
    uct_mlx5_ring_copy(&uct_mlx5_queue(queue)->ring, &queue->position, wqe, next - wqe);
}

static ucs_status_t grant(uct_ib_link_t *link, ucs_status_t status)
{
    if (status == UCS_OK) {
        uct_ib_link_grant(link);
    }
    return status;
}

/* Whether a short request can be written in place. On RC, one of a word fits in a block. */
static UCS_F_ALWAYS_INLINE int is_granted(uct_ib_link_t *link, size_t length, int is_dc)
{
    const uct_mlx5_queue_t *queue = uct_mlx5_queue(link->queue);

    return link->granted > 0 && ((!is_dc && length == sizeof(uint64_t)) ||
                                 ((queue->super.position + SHORT_BLOCKS - 1) &
                                  (queue->ring.qp.length - 1)) >= SHORT_BLOCKS - 1);
}

static UCS_F_NOINLINE ucs_status_t send_any(uct_link_t *link, unsigned id, const void *header,
                                            size_t header_length, const void *payload,
                                            size_t length)
{
    ucs_status_t status = uct_ib_send(link, id, header, header_length, payload, length);

    return length <= UCS_COPY_SHORT ? grant((uct_ib_link_t *)link, status) : status;
}

static UCS_F_NOINLINE ucs_status_t write_any(uct_link_t *link, const void *data, size_t length,
                                             uint64_t address, uint32_t key)
{
    return grant((uct_ib_link_t *)link, uct_ib_write(link, data, length, address, key));
}

static UCS_F_ALWAYS_INLINE ucs_status_t send_short(uct_link_t *base, unsigned id,
                                                   const void *header, size_t header_length,
                                                   const void *payload, size_t length, int is_dc)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    if (ucs_unlikely(header_length != sizeof(uint64_t) || length > UCS_COPY_SHORT ||
                     !is_granted(link, length, is_dc) || link->credits == 0)) {
        return send_any(base, id, header, header_length, payload, length);
    }
    link->granted--;
    link->credits--;

    uct_mlx5_queue_t *queue = uct_mlx5_queue(link->queue);
    char *wqe = uct_mlx5_ring_at(&queue->ring, queue->super.position);
    char *next = begin(link, wqe, 0, link->header | (id & UCT_IB_FRAME_ID), is_dc);

    next = put32(next, MLX5_INLINE_SEG + sizeof(uint64_t) + length);
    memcpy(next, header, sizeof(uint64_t));
    ucs_copy_short(next + sizeof(uint64_t), payload, length);
    return uct_mlx5_ring_post(&queue->ring, &queue->super.position, wqe, MLX5_OPCODE_SEND_IMM,
                              next - wqe + sizeof(uint64_t) + length);
}

static UCS_F_ALWAYS_INLINE ucs_status_t write_short(uct_link_t *base, const void *data,
                                                    size_t length, uint64_t address, uint32_t key,
                                                    int is_dc)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    if (ucs_unlikely(length - 1 >= UCS_COPY_SHORT || !is_granted(link, length, is_dc))) {
        return write_any(base, data, length, address, key);
    }
    link->granted--;

    uct_mlx5_queue_t *queue = uct_mlx5_queue(link->queue);
    char *wqe = uct_mlx5_ring_at(&queue->ring, queue->super.position);
    char *next = put_remote(begin(link, wqe, 0, 0, is_dc), address, key);

    next = put32(next, MLX5_INLINE_SEG + length);
    ucs_copy_short(next, data, length);
    return uct_mlx5_ring_post(&queue->ring, &queue->super.position, wqe, MLX5_OPCODE_RDMA_WRITE,
                              next - wqe + length);
}

static ucs_status_t rc_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                            const void *payload, size_t length)
{
    return ucs_likely(length == sizeof(uint64_t))
               ? send_short(link, id, header, header_length, payload, sizeof(uint64_t), 0)
               : send_short(link, id, header, header_length, payload, length, 0);
}

static ucs_status_t dc_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                            const void *payload, size_t length)
{
    return send_short(link, id, header, header_length, payload, length, 1);
}

static ucs_status_t rc_write(uct_link_t *link, const void *data, size_t length, uint64_t address,
                             uint32_t key)
{
    return ucs_likely(length == sizeof(uint64_t))
               ? write_short(link, data, sizeof(uint64_t), address, key, 0)
               : write_short(link, data, length, address, key, 0);
}

static ucs_status_t dc_write(uct_link_t *link, const void *data, size_t length, uint64_t address,
                             uint32_t key)
{
    return write_short(link, data, length, address, key, 1);
}

static const uct_device_ops_t rc_device_ops = {UCT_IB_DEVICE_COMMON, .write = rc_write};
static const uct_device_ops_t dc_device_ops = {UCT_IB_DEVICE_COMMON, .write = dc_write};

const uct_link_ops_t uct_mlx5_rc_link_ops = {UCT_IB_LINK_COMMON, .send = rc_send,
                                             .device = &rc_device_ops};
const uct_link_ops_t uct_mlx5_dc_link_ops = {UCT_IB_LINK_COMMON, .send = dc_send,
                                             .device = &dc_device_ops};

/* Its frames need a prefix, which short sends do not write. */
const uct_link_ops_t uct_mlx5_rc_tag_link_ops = {UCT_IB_LINK_COMMON, .send = uct_ib_send,
                                                 .device = &rc_device_ops};
const uct_link_ops_t uct_mlx5_dc_tag_link_ops = {UCT_IB_LINK_COMMON, .send = uct_ib_send,
                                                 .device = &dc_device_ops};
