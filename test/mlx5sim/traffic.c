/* Requests that break a rule on their way or at their target. */
#include "rig.h"

static void expect_failure(enum ibv_wc_status status)
{
    rig_expect(rig.send_cq, status);
    CHECK(rig.target[0] == 0);
}

static void write_target(uint32_t length, uint32_t rkey)
{
    rig_post(IBV_WR_RDMA_WRITE, length, rig.target, rkey);
}

static struct ibv_mr *register_target(struct ibv_pd *pd, size_t length, int rights)
{
    struct ibv_mr *mr = ibv_reg_mr(pd, rig.target, length, rights);

    CHECK(mr != NULL);
    return mr;
}

static void stale_rkey(void)
{
    struct ibv_mr *mr = register_target(rig.pd, 8, ALL_RIGHTS);
    uint32_t rkey = mr->rkey;

    rig_rc_pair();
    CHECK(ibv_dereg_mr(mr) == 0);
    write_target(8, rkey);
    write_target(8, rig.mr->rkey);
    expect_failure(IBV_WC_REM_ACCESS_ERR);
    expect_failure(IBV_WC_WR_FLUSH_ERR);
    rig_expect_event(IBV_EVENT_QP_ACCESS_ERR);
}

static void rkey_of_other_pd(void)
{
    rig_rc_pair();
    write_target(8, register_target(ibv_alloc_pd(rig.context), 8, ALL_RIGHTS)->rkey);
    expect_failure(IBV_WC_REM_ACCESS_ERR);
}

static void wrong_lkey(void)
{
    rig_rc_pair();
    rig.mr->lkey ^= 1;
    write_target(8, rig.mr->rkey);
    expect_failure(IBV_WC_LOC_PROT_ERR);
}

static void wrong_receive_key(void)
{
    rig_rc_pair();
    rig.mr->lkey ^= 1;
    rig_receive(100);
    rig.mr->lkey ^= 1;
    rig_post_send(100);
    expect_failure(IBV_WC_REM_OP_ERR);
    rig_expect(rig.receive_cq, IBV_WC_LOC_PROT_ERR);
}

static void one_byte_too_far(void)
{
    rig_rc_pair();
    write_target(101, register_target(rig.pd, 100, ALL_RIGHTS)->rkey);
    expect_failure(IBV_WC_REM_ACCESS_ERR);
}

static void local_one_byte_early(void)
{
    rig_rc_pair();
    rig.source--;
    write_target(8, rig.mr->rkey);
    expect_failure(IBV_WC_LOC_PROT_ERR);
}

static void key_lacks_right(void)
{
    const struct {
        enum ibv_wr_opcode opcode;
        int right;
    } uses[] = {{IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
                {IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ},
                {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC}};

    for (size_t i = 0; i < COUNT_OF(uses); i++) {
        rig_rc_pair();
        rig_post(uses[i].opcode, 8, rig.target,
                 register_target(rig.pd, 8, ALL_RIGHTS & ~uses[i].right)->rkey);
        expect_failure(IBV_WC_REM_ACCESS_ERR);
    }
}

static void qp_lacks_right(void)
{
    rig.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
    rig_rc_pair();
    write_target(8, rig.mr->rkey);
    expect_failure(IBV_WC_REM_INV_REQ_ERR);
}

static void misaligned_atomic(void)
{
    rig_rc_pair();
    rig_post(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, rig.target + 4, rig.mr->rkey);
    expect_failure(IBV_WC_REM_INV_REQ_ERR);
    rig_expect_event(IBV_EVENT_QP_REQ_ERR);
}

static void receive_too_small(void)
{
    rig_rc_pair();
    rig_receive(99);
    rig_post_send(100);
    expect_failure(IBV_WC_REM_INV_REQ_ERR);
    rig_expect(rig.receive_cq, IBV_WC_LOC_LEN_ERR);
}

static void no_room_for_grh(void)
{
    rig_ud_pair();
    rig_receive(100);
    rig_post_datagram(61, QKEY);
    rig_expect(rig.receive_cq, IBV_WC_LOC_LEN_ERR);
}

static void no_receive(void)
{
    rig_rc_pair();
    rig_post_send(8);
    expect_failure(IBV_WC_RNR_RETRY_EXC_ERR);
}

/* Connects the receiver rightly, and leaves the sender to the case. */
static void connect_receiver(void)
{
    rig.sender = rig_qp(IBV_QPT_RC);
    rig.receiver = rig_qp(IBV_QPT_RC);
    rig_connect(rig.receiver, rig.sender->qp_num);
}

static void connect_and_fail(enum ibv_wc_status status)
{
    rig_connect(rig.sender, rig.receiver->qp_num);
    write_target(2000, rig.mr->rkey);
    expect_failure(status);
}

static void unknown_lid(void)
{
    connect_receiver();
    rig.attr.ah_attr.dlid++;
    connect_and_fail(IBV_WC_RETRY_EXC_ERR);
}

static void lid_with_wrong_gid(void)
{
    connect_receiver();
    rig.attr.ah_attr.is_global = 1;
    rig.attr.ah_attr.grh.dgid.raw[15]++;
    connect_and_fail(IBV_WC_RETRY_EXC_ERR);
}

static void peer_connected_elsewhere(void)
{
    connect_receiver();
    rig.sender = rig_qp(IBV_QPT_RC);
    connect_and_fail(IBV_WC_RETRY_EXC_ERR);
}

static void peer_not_ready(void)
{
    connect_receiver();
    rig.receiver = rig_qp(IBV_QPT_RC);
    connect_and_fail(IBV_WC_RETRY_EXC_ERR);
}

static void wrong_psn(void)
{
    connect_receiver();
    rig.attr.sq_psn = 5;
    connect_and_fail(IBV_WC_RETRY_EXC_ERR);
}

static void unequal_mtus(void)
{
    connect_receiver();
    rig.attr.path_mtu = IBV_MTU_512;
    connect_and_fail(IBV_WC_REM_INV_REQ_ERR);
}

static void datagram_above_mtu(void)
{
    rig_ud_pair();
    rig_receive(AREA);
    rig_post_datagram(rig.roce ? 1025 : 4097, QKEY);
    expect_failure(IBV_WC_LOC_LEN_ERR);

    /* Only the send side has stopped, and it can be started again. */
    CHECK(rig_modify(rig.sender, IBV_QPS_RTS, 0) == 0);
    rig_post_datagram(8, QKEY);
    rig_expect(rig.receive_cq, IBV_WC_SUCCESS);
}

static void wrong_qkey(void)
{
    rig_ud_pair();
    rig_receive(100);
    rig_post_datagram(8, QKEY + 1);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
    CHECK(rig_is_empty(rig.receive_cq));
}

static void wrong_dc_key(void)
{
    rig_dc_pair();
    rig_post_dc_write(DC_KEY);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
    CHECK(memcmp(rig.target, rig.source, 8) == 0);
    rig.target[0] = 0;
    rig_post_dc_write(DC_KEY + 1);
    expect_failure(IBV_WC_RETRY_EXC_ERR);
}

const struct test_case traffic_cases[] = {
    {"stale_rkey", stale_rkey, "key", "both", ""},
    {"rkey_of_other_pd", rkey_of_other_pd, "key", "both", ""},
    {"wrong_lkey", wrong_lkey, "key", "both", ""},
    {"wrong_receive_key", wrong_receive_key, "key", "both", ""},
    {"one_byte_too_far", one_byte_too_far, "bounds", "both", ""},
    {"local_one_byte_early", local_one_byte_early, "bounds", "both", ""},
    {"key_lacks_right", key_lacks_right, "rights", "both", ""},
    {"qp_lacks_right", qp_lacks_right, "rights", "both", ""},
    {"misaligned_atomic", misaligned_atomic, "atomic", "both", ""},
    {"receive_too_small", receive_too_small, "length", "both", ""},
    {"no_room_for_grh", no_room_for_grh, "length", "both", ""},
    {"no_receive", no_receive, "rnr", "both", ""},
    {"unknown_lid", unknown_lid, "address", "ib", ""},
    {"lid_with_wrong_gid", lid_with_wrong_gid, "address", "ib", ""},
    {"peer_connected_elsewhere", peer_connected_elsewhere, "address", "both", ""},
    {"peer_not_ready", peer_not_ready, "peer", "both", ""},
    {"wrong_psn", wrong_psn, "psn", "both", ""},
    {"unequal_mtus", unequal_mtus, "mtu", "both", ""},
    {"datagram_above_mtu", datagram_above_mtu, "mtu", "both", ""},
    {"wrong_qkey", wrong_qkey, "qkey", "both", ""},
    {"wrong_dc_key", wrong_dc_key, "dc-key", "both", ""},
    {0},
};
