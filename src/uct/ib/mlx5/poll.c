/* Progress: completions, and sleeping until the next. */
#include <uct/ib/mlx5/cq.h>
#include <uct/ib/mlx5/ring.h>
#include <uct/ib/mlx5/tag.h>

#define POLL_BATCH 32

static UCS_F_ALWAYS_INLINE void publish(uct_mlx5_iface_t *iface)
{
    uct_mlx5_before_record();
    iface->site.srq.record[MLX5_RCV_DBR] = htobe32(iface->receives_posted);
    iface->site.cq.record[UCT_MLX5_CQ_RECORD_CONSUMER] =
        htobe32(iface->consumed & UCT_MLX5_NUMBER_MASK);
}

void uct_mlx5_poll_init(uct_mlx5_iface_t *iface)
{
    const uct_mlx5_site_t *site = &iface->site;
    size_t buffers = ucs_max(site->packets, 1u);

    for (size_t i = 0; i < site->cq.length; i++) {
        ((uct_mlx5_cq_entry_t *)site->cq.buffer)[i].cqe.op_own =
            MLX5_CQE_INVALID << 4 | MLX5_CQE_OWNER_MASK;
    }
    for (size_t i = 0; i < site->srq.length; i++) {
        struct mlx5_wqe_data_seg *segments = (void *)(uct_mlx5_receive_wqe(iface, i) + 1);

        for (size_t j = 0; j < site->srq_stride / UCT_MLX5_SEG_SIZE - 1; j++) {
            mlx5dv_set_data_seg(
                &segments[j], j < buffers ? site->receive_size : 0,
                j < buffers ? iface->receives.mr->lkey : MLX5_INVALID_LKEY,
                j < buffers ? (uintptr_t)uct_mlx5_receive_buffer(iface, i * buffers + j) : 0);
        }
        if (i > 0) {
            uct_mlx5_receive_again(iface, htobe16(i));
        }
    }
    publish(iface);
}

static int is_for_send(const struct mlx5_cqe64 *cqe)
{
    return cqe->op_own >> 4 == MLX5_CQE_REQ || cqe->op_own >> 4 == MLX5_CQE_REQ_ERR;
}

void uct_mlx5_poll_forget(uct_mlx5_iface_t *iface, uint32_t qpn)
{
    struct mlx5_cqe64 *cqe;

    for (uint32_t count = iface->consumed; (cqe = uct_mlx5_cq_peek(iface, count)); count++) {
        if (is_for_send(cqe) && uct_mlx5_cqe_qpn(cqe) == qpn) {
            cqe->sop_drop_qpn = 0;
        }
    }
}

static enum ibv_wc_status status_of(unsigned syndrome)
{
    static const uint8_t statuses[] = {
        [MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
        [MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
        [MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
        [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
        [MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR};

    return syndrome < sizeof(statuses) && statuses[syndrome] != 0 ? statuses[syndrome]
                                                                  : IBV_WC_GENERAL_ERR;
}

/* A receive that fails also fails its sender, who hangs up. */
static UCS_F_NOINLINE void on_other(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    const struct mlx5_err_cqe *error = (const struct mlx5_err_cqe *)cqe;
    uct_ib_queue_t *queue =
        is_for_send(cqe) ? uct_ib_queue_find(&iface->super, uct_mlx5_cqe_qpn(cqe)) : NULL;

    if (queue != NULL && cqe->op_own >> 4 == MLX5_CQE_REQ) {
        uct_ib_queue_complete(&iface->super, queue);
    } else if (queue != NULL) {
        uct_ib_queue_fail(queue, be16toh(error->wqe_counter), status_of(error->syndrome),
                          error->vendor_err_synd);
    } else if (iface->tags != NULL) {
        uct_mlx5_tags_on_completion(iface, cqe);
    } else if (!is_for_send(cqe)) {
        uct_mlx5_receive_again(iface, cqe->wqe_counter);
    }
}

/* The device may reuse neither a CQE nor a buffer before the records are published. */
static UCS_F_ALWAYS_INLINE unsigned handle_batch(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    unsigned count = 0;

    do {
        iface->consumed++;
        count++;
        if (ucs_unlikely(cqe->op_own >> 4 != MLX5_CQE_RESP_SEND_IMM || iface->tags != NULL)) {
            on_other(iface, cqe);
            continue;
        }
        void *data = uct_mlx5_cqe_data(cqe);
        uct_mlx5_receive_again(iface, cqe->wqe_counter);
        if (uct_ib_receive(&iface->super, cqe->imm_inval_pkey,
                           data ? data : uct_mlx5_receive_buffer(iface, iface->receives_tail),
                           be32toh(cqe->byte_cnt))) {
            break;
        }
    } while (count < POLL_BATCH && (cqe = uct_mlx5_cq_peek(iface, iface->consumed)) != NULL);
    publish(iface);
    return count;
}

unsigned uct_mlx5_poll(uct_ib_iface_t *base)
{
    uct_mlx5_iface_t *iface = (uct_mlx5_iface_t *)base;
    struct mlx5_cqe64 *cqe = uct_mlx5_cq_peek(iface, iface->consumed);

    return cqe ? handle_batch(iface, cqe) : 0;
}

static UCS_F_NOINLINE unsigned serve(uct_mlx5_iface_t *iface)
{
    ucs_async_block(iface->super.super.async);
    unsigned count = uct_ib_serve_due(&iface->super);
    uct_mlx5_dc_hand_over(iface);
    uct_mlx5_rings_release(iface);
    ucs_async_unblock(iface->super.super.async);
    return count;
}

static UCS_F_NOINLINE unsigned complete(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    ucs_async_context_t *async = iface->super.super.async;

    ucs_async_block(async);
    unsigned count = handle_batch(iface, cqe);
    ucs_async_unblock(async);
    return ucs_unlikely(uct_ib_iface_has_due(&iface->super)) ? count + serve(iface) : count;
}

unsigned uct_mlx5_progress(void *arg)
{
    uct_mlx5_iface_t *iface = arg;
    struct mlx5_cqe64 *cqe = uct_mlx5_cq_peek(iface, iface->consumed);

    return cqe != NULL                           ? complete(iface, cqe)
           : uct_ib_iface_has_due(&iface->super) ? serve(iface)
                                                 : 0;
}

/* The device raises the event at once if it has written past the count that it is given. */
ucs_status_t uct_mlx5_event_arm(uct_base_iface_t *base, unsigned events UCS_V_UNUSED)
{
    uct_mlx5_iface_t *iface = (uct_mlx5_iface_t *)base;
    uct_mlx5_site_t *site = &iface->site;

    iface->events += site->cq.way->take_events(site);
    if (!uct_ib_iface_may_sleep(&iface->super) || uct_mlx5_cq_peek(iface, iface->consumed)) {
        return UCS_ERR_BUSY;
    }

    uint32_t request = iface->events % 4 << UCT_MLX5_CQ_ARM_SEQUENCE_SHIFT | MLX5_CQ_DB_REQ_NOT |
                       (iface->consumed & UCT_MLX5_NUMBER_MASK);
    site->cq.record[UCT_MLX5_CQ_RECORD_ARM] = htobe32(request);
    uct_mlx5_flush_stores();
    *(volatile uint64_t *)(site->cq_uar + MLX5_CQ_DOORBELL) =
        htobe64((uint64_t)request << 32 | site->cq.number);
    uct_mlx5_flush_stores();
    return UCS_OK;
}
