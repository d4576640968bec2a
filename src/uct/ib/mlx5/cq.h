/* Reading the CQ, and giving receive buffers back. */
#ifndef UCT_IB_MLX5_CQ_H
#define UCT_IB_MLX5_CQ_H

#include <uct/ib/mlx5/barrier.h>
#include <uct/ib/mlx5/mlx5.h>

/* The CQE with this count, if the device has written it. Its owner bit flips with each lap. */
static UCS_F_ALWAYS_INLINE struct mlx5_cqe64 *uct_mlx5_cq_peek(const uct_mlx5_iface_t *iface,
                                                               uint32_t count)
{
    const uct_mlx5_object_t *cq = &iface->site.cq;
    struct mlx5_cqe64 *cqe = &((uct_mlx5_cq_entry_t *)cq->buffer)[count & (cq->length - 1)].cqe;

    if ((*(volatile uint8_t *)&cqe->op_own & MLX5_CQE_OWNER_MASK) != ((count & cq->length) != 0)) {
        return NULL;
    }
    uct_mlx5_after_owner();
    return cqe;
}

static UCS_F_ALWAYS_INLINE uint32_t uct_mlx5_cqe_qpn(const struct mlx5_cqe64 *cqe)
{
    return be32toh(cqe->sop_drop_qpn) & UCT_MLX5_NUMBER_MASK;
}

/* Where a message lies if the device put it in the completion, or else NULL. */
static UCS_F_ALWAYS_INLINE void *uct_mlx5_cqe_data(struct mlx5_cqe64 *cqe)
{
    return cqe->op_own & MLX5_INLINE_SCATTER_64   ? ucs_container_of(cqe, uct_mlx5_cq_entry_t, cqe)
           : cqe->op_own & MLX5_INLINE_SCATTER_32 ? (void *)cqe
                                                  : NULL;
}

static UCS_F_ALWAYS_INLINE char *uct_mlx5_receive_buffer(const uct_mlx5_iface_t *iface,
                                                         size_t index)
{
    return iface->receives.data + index * iface->site.receive_size;
}

static UCS_F_ALWAYS_INLINE struct mlx5_wqe_srq_next_seg *
uct_mlx5_receive_wqe(const uct_mlx5_iface_t *iface, size_t index)
{
    return (void *)(iface->site.srq.buffer + index * iface->site.srq_stride);
}

/* A WQE keeps its buffers. It becomes the end of the list, and so posts the one before it. */
static UCS_F_ALWAYS_INLINE void uct_mlx5_receive_again(uct_mlx5_iface_t *iface, __be16 index)
{
    uct_mlx5_receive_wqe(iface, iface->receives_tail)->next_wqe_index = index;
    iface->receives_tail = be16toh(index);
    iface->receives_posted++;
}

#endif
