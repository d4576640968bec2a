/* Misuse of queues and doorbells, mostly with WQEs that libmlx5 would not write. */
#include "rig.h"

#include <uct/ib/mlx5/wqe.h>

static void submit(struct mlx5_wqe_ctrl_seg *wqe, uint16_t posted)
{
    rig_record(rig.sender, posted);
    rig_ring(rig.sender, wqe);
}

static struct mlx5_wqe_ctrl_seg *first_wqe(unsigned opcode, unsigned segments)
{
    rig_rc_pair();

    struct mlx5_wqe_ctrl_seg *wqe = rig_raw_wqe(rig.sender, 0, opcode);
    wqe->qpn_ds = htobe32(rig.sender->qp_num << 8 | segments);
    return wqe;
}

static void expect_bad_wqe(struct mlx5_wqe_ctrl_seg *wqe)
{
    submit(wqe, 1);
    rig_expect(rig.send_cq, IBV_WC_LOC_QP_OP_ERR);
}

static void wrong_index(void)
{
    struct mlx5_wqe_ctrl_seg *wqe = first_wqe(MLX5_OPCODE_NOP, 1);

    wqe->opmod_idx_opcode = htobe32(DEPTH << 8);
    expect_bad_wqe(wqe);
}

static void wrong_qp_number(void)
{
    struct mlx5_wqe_ctrl_seg *wqe = first_wqe(MLX5_OPCODE_NOP, 1);

    wqe->qpn_ds = htobe32(99 << 8 | 1);
    expect_bad_wqe(wqe);
}

static void empty_wqe(void)
{
    expect_bad_wqe(first_wqe(MLX5_OPCODE_NOP, 0));
}

static void half_posted_wqe(void)
{
    expect_bad_wqe(first_wqe(MLX5_OPCODE_SEND, 5));
}

static void missing_segment(void)
{
    expect_bad_wqe(first_wqe(MLX5_OPCODE_RDMA_WRITE, 1));
}

static void inline_beyond_wqe(void)
{
    struct mlx5_wqe_ctrl_seg *wqe = first_wqe(MLX5_OPCODE_SEND, 2);

    ((struct mlx5_wqe_inl_data_seg *)(wqe + 1))->byte_count = htobe32(MLX5_INLINE_SEG | 13);
    expect_bad_wqe(wqe);
}

static void unknown_opcode(void)
{
    expect_bad_wqe(first_wqe(0x7f, 1));
}

static void write_on_ud(void)
{
    rig_ud_pair();
    expect_bad_wqe(rig_raw_wqe(rig.sender, 0, MLX5_OPCODE_RDMA_WRITE));
}

static void datagram_from_low_udp_port(void)
{
    rig_ud_pair();

    struct mlx5_wqe_ctrl_seg *wqe = rig_raw_wqe(rig.sender, 0, MLX5_OPCODE_SEND);
    wqe->qpn_ds = htobe32(rig.sender->qp_num << 8 | 4);
    *(struct mlx5_wqe_av *)(wqe + 1) = (struct mlx5_wqe_av){
        .dqp_dct = htobe32(MLX5_EXTENDED_UD_AV | rig.receiver->qp_num),
        .rlid = htobe16(UCT_MLX5_UDP_SPORT_MIN - 1),
        .grh_gid_fl = htobe32(rig.attr.ah_attr.grh.sgid_index << UCT_MLX5_AV_GID_INDEX_SHIFT)};
    expect_bad_wqe(wqe);
}

static void empty_data_segment(void)
{
    struct mlx5_wqe_ctrl_seg *wqe = first_wqe(MLX5_OPCODE_SEND, 2);

    mlx5dv_set_data_seg((void *)(wqe + 1), 0, rig.mr->lkey, (uintptr_t)rig.source);
    submit(wqe, 1);
    rig_expect(rig.send_cq, IBV_WC_LOC_PROT_ERR);
}

static void send_before_rts(void)
{
    rig.sender = rig_qp(IBV_QPT_RC);
    CHECK(rig_modify(rig.sender, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS) == 0);
    submit(rig_raw_wqe(rig.sender, 0, MLX5_OPCODE_NOP), 1);
    rig_expect_event(IBV_EVENT_QP_FATAL);
}

/* The device has finished each of these, but the program cannot know it. */
static void wrap_without_completion(void)
{
    struct mlx5dv_qp queues = {0};

    rig_rc_pair();
    CHECK(mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {rig.sender, &queues}}, MLX5DV_OBJ_QP) == 0);
    for (unsigned i = 0; i <= queues.sq.wqe_cnt; i++) {
        struct mlx5_wqe_ctrl_seg *wqe = rig_raw_wqe(rig.sender, i, MLX5_OPCODE_NOP);

        CHECK(!rig_is_readable(rig.context->async_fd, 0));
        wqe->fm_ce_se = 0;
        submit(wqe, i + 1);
    }
    rig_expect_event(IBV_EVENT_QP_FATAL);
}

static void too_many_receives(void)
{
    struct mlx5dv_qp queues = {0};

    rig_rc_pair();
    rig_receive(8);
    CHECK(mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {rig.receiver, &queues}}, MLX5DV_OBJ_QP) == 0);
    queues.dbrec[MLX5_RCV_DBR] = htobe32(queues.rq.wqe_cnt + 1);
    rig_post_send(8);
    rig_expect(rig.send_cq, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void unread_completions(void)
{
    rig.send_cq = ibv_create_cq(rig.context, 3, NULL, NULL, 0);
    rig_rc_pair();
    for (int i = 0; i <= rig.send_cq->cqe + 1; i++) {
        CHECK(!rig_is_readable(rig.context->async_fd, 0));
        rig_post(IBV_WR_RDMA_WRITE, 8, rig.target, rig.mr->rkey);
    }
    rig_expect_event(IBV_EVENT_CQ_ERR);
}

static void record_without_ring(void)
{
    struct mlx5_wqe_ctrl_seg *wqe = first_wqe(MLX5_OPCODE_NOP, 1);

    rig_record(rig.sender, 1);
    for (int i = 0; i < 100 && rig_control("", "refusals=") == 0; i++) {
        usleep(100000);
    }
    CHECK(rig_is_empty(rig.send_cq));
    rig_ring(rig.sender, wqe);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
}

static void ring_without_record(void)
{
    struct mlx5_wqe_ctrl_seg *wqe = first_wqe(MLX5_OPCODE_NOP, 1);

    rig_ring(rig.sender, wqe);
    CHECK(rig_is_empty(rig.send_cq));
    submit(wqe, 1);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
}

/* Seeded random segments behind a good control segment. Each WQE must complete, one way or another.
 */
static void random_wqes(void)
{
    static const uint8_t opcodes[] = {MLX5_OPCODE_SEND,      MLX5_OPCODE_RDMA_WRITE_IMM,
                                      MLX5_OPCODE_RDMA_READ, MLX5_OPCODE_ATOMIC_MASKED_CS,
                                      MLX5_OPCODE_ATOMIC_FA, MLX5_OPCODE_TAG_MATCHING};
    const uint32_t words[] = {0,
                              8,
                              UINT32_MAX,
                              MLX5_INLINE_SEG | 20,
                              rig.mr->lkey,
                              (uint64_t)(uintptr_t)rig.target >> 32,
                              (uintptr_t)rig.target};
    unsigned seed = 1;

    for (int i = 0; i < 300; i++) {
        struct mlx5_wqe_ctrl_seg *wqe =
            first_wqe(opcodes[rand_r(&seed) % sizeof(opcodes)], 1 + rand_r(&seed) % 4);
        struct ibv_wc wc;
        int count = 0;

        for (size_t word = 4; word < MLX5_SEND_WQE_BB / sizeof(__be32); word++) {
            ((__be32 *)wqe)[word] = htobe32(words[rand_r(&seed) % COUNT_OF(words)]);
        }
        submit(wqe, 1);
        for (int tries = 0; tries < 100000 && count == 0; tries++) {
            rig_settle();
            count = ibv_poll_cq(rig.send_cq, 1, &wc);
        }
        CHECK(count == 1 && ibv_destroy_qp(rig.sender) == 0 && ibv_destroy_qp(rig.receiver) == 0);
    }
}

const struct test_case queue_cases[] = {
    {"wrong_index", wrong_index, "wqe-owner", "both", ""},
    {"wrong_qp_number", wrong_qp_number, "wqe-owner", "both", ""},
    {"empty_wqe", empty_wqe, "wqe-size", "both", ""},
    {"half_posted_wqe", half_posted_wqe, "wqe-size", "both", ""},
    {"missing_segment", missing_segment, "wqe-size", "both", ""},
    {"inline_beyond_wqe", inline_beyond_wqe, "wqe-size", "both", ""},
    {"unknown_opcode", unknown_opcode, "wqe-opcode", "both", ""},
    {"write_on_ud", write_on_ud, "wqe-opcode", "both", ""},
    {"datagram_from_low_udp_port", datagram_from_low_udp_port, "roce-path", "roce", ""},
    {"empty_data_segment", empty_data_segment, "bounds", "both", ""},
    {"send_before_rts", send_before_rts, "sq-state", "both", ""},
    {"wrap_without_completion", wrap_without_completion, "sq-overrun", "both", ""},
    {"too_many_receives", too_many_receives, "rq-overrun", "both", ""},
    {"unread_completions", unread_completions, "cq-overrun", "both", ""},
    {"record_without_ring", record_without_ring, "doorbell", "both", ""},
    {"ring_without_record", ring_without_record, "doorbell-record", "both", ""},
    {"random_wqes", random_wqes, "wqe-size", "both", "--quiet"},
    {0},
};
