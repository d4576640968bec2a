/* Tag matching through libmlx5's own interface. That connects its command QP by LID, which a RoCE
 * port refuses, so these cases run on InfiniBand alone. */
#include "rig.h"

enum {
    TAG = 0x1234,
    TAGGED_RECEIVE = 99,
    PAYLOAD = 4096, /* where a rendezvous's data lies in the source */
};

static struct ibv_cq_ex *cq;

/* The receiver has no send queue, which leaves that to the device. */
static void set_up(void)
{
    cq = ibv_create_cq_ex(
        rig.context, &(struct ibv_cq_init_attr_ex){
                         .cqe = 255, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_TM_INFO});
    CHECK(cq != NULL);

    struct ibv_srq_init_attr_ex srq = {.attr = {DEPTH, 1, 0},
                                       .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                    IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM,
                                       .srq_type = IBV_SRQT_TM,
                                       .pd = rig.pd,
                                       .cq = ibv_cq_ex_to_cq(cq),
                                       .tm_cap = {DEPTH, DEPTH}};
    rig.sender = rig_qp(IBV_QPT_RC);
    rig.srq = ibv_create_srq_ex(rig.context, &srq);
    CHECK(rig.srq != NULL);
    rig.receiver = ibv_create_qp(
        rig.pd, &(struct ibv_qp_init_attr){
                    .send_cq = srq.cq, .recv_cq = srq.cq, .srq = rig.srq, .qp_type = IBV_QPT_RC});
    CHECK(rig.receiver != NULL);
    rig_connect(rig.sender, rig.receiver->qp_num);
    rig_connect(rig.receiver, rig.sender->qp_num);
    for (int i = 0; i < 4; i++) {
        rig_receive(AREA);
    }
}

struct result {
    enum ibv_wc_status status;
    enum ibv_wc_opcode opcode;
    unsigned flags, length;
};

static struct result next_result(void)
{
    struct ibv_poll_cq_attr attr = {0};
    int error = ENOENT;

    for (int i = 0; i < 100000 && (error = ibv_start_poll(cq, &attr)) == ENOENT; i++) {
        usleep(100);
    }
    CHECK(error == 0);

    struct result result = {cq->status, ibv_wc_read_opcode(cq), ibv_wc_read_wc_flags(cq),
                            ibv_wc_read_byte_len(cq)};
    ibv_end_poll(cq);
    return result;
}

static struct result operate(enum ibv_ops_wr_opcode opcode, uint32_t seen, uint32_t length,
                             uint32_t *handle)
{
    struct ibv_sge sge = rig_sge(rig.target, length);
    struct ibv_ops_wr *bad;
    struct ibv_ops_wr request = {.opcode = opcode,
                                 .flags = IBV_OPS_SIGNALED | IBV_OPS_TM_SYNC,
                                 .tm = {.unexpected_cnt = seen,
                                        .handle = handle ? *handle : 0,
                                        .add = {TAGGED_RECEIVE, &sge, 1, TAG, UINT64_MAX}}};

    CHECK(ibv_post_srq_ops(rig.srq, &request, &bad) == 0);
    if (handle != NULL) {
        *handle = request.tm.handle;
    }
    return next_result();
}

static void send_tagged(enum ibv_tmh_op opcode, uint32_t length)
{
    struct ibv_tmh header = {.opcode = opcode, .tag = htobe64(TAG)};

    memcpy(rig.source, &header, sizeof(header));
    rig_post_send(length);
}

static struct result send_eager(void)
{
    send_tagged(IBV_TMH_EAGER, sizeof(struct ibv_tmh) + 200);
    return next_result();
}

static void send_unexpected(void)
{
    struct result result = send_eager();

    CHECK(!(result.flags & IBV_WC_TM_MATCH) && result.length == sizeof(struct ibv_tmh) + 200);
}

static void matches_in_phase(void)
{
    uint32_t handle = 0;

    set_up();
    send_unexpected();

    /* Posted without knowledge of that message, the tag must not take the next one. */
    CHECK(operate(IBV_WR_TAG_ADD, 0, 200, &handle).flags & IBV_WC_TM_SYNC_REQ);
    send_unexpected();
    CHECK(operate(IBV_WR_TAG_SYNC, 2, 0, NULL).opcode == IBV_WC_TM_SYNC);

    struct result result = send_eager();
    CHECK(result.opcode == IBV_WC_TM_RECV && result.length == 200);
    CHECK(result.flags & IBV_WC_TM_MATCH && result.flags & IBV_WC_TM_DATA_VALID);
    CHECK(memcmp(rig.target, rig.source + sizeof(struct ibv_tmh), 200) == 0);
}

static void removes_tag(void)
{
    uint32_t handle = 0;

    set_up();
    CHECK(operate(IBV_WR_TAG_ADD, 0, 200, &handle).status == IBV_WC_SUCCESS);
    CHECK(operate(IBV_WR_TAG_DEL, 0, 0, &handle).status == IBV_WC_SUCCESS);
    send_unexpected();
    send_tagged(IBV_TMH_NO_TAG, 1);
    CHECK(next_result().opcode == IBV_WC_TM_NO_TAG);
}

static void send_rendezvous(uint32_t length)
{
    struct ibv_rvh header = {htobe64((uintptr_t)rig.source + PAYLOAD), htobe32(rig.mr->rkey),
                             htobe32(length)};

    memcpy(rig.source + sizeof(struct ibv_tmh), &header, sizeof(header));
    send_tagged(IBV_TMH_RNDV, sizeof(struct ibv_tmh) + sizeof(header));
}

/* The sender hears that it is over before the receiver has made any call. */
static void reads_rendezvous(void)
{
    uint8_t *finish = rig.target + 20000;
    struct ibv_sge sge = rig_sge(finish, 64);
    struct ibv_recv_wr request = {.sg_list = &sge, .num_sge = 1}, *bad;

    set_up();
    CHECK(ibv_post_recv(rig.sender, &request, &bad) == 0);
    operate(IBV_WR_TAG_ADD, 0, 10000, NULL);
    send_rendezvous(10000);
    rig_expect(rig.receive_cq, IBV_WC_SUCCESS);
    CHECK(finish[0] == IBV_TMH_FIN && memcmp(rig.target, rig.source + PAYLOAD, 10000) == 0);
    CHECK(next_result().flags == IBV_WC_TM_MATCH);
    CHECK(next_result().flags == IBV_WC_TM_DATA_VALID);

    operate(IBV_WR_TAG_ADD, 0, 100, NULL);
    send_rendezvous(101);
    CHECK(next_result().status == IBV_WC_TM_RNDV_INCOMPLETE);
    CHECK(memcmp(rig.target, rig.source, sizeof(struct ibv_tmh) + sizeof(struct ibv_rvh)) == 0);
}

static void counts_unsent_message(void)
{
    set_up();
    CHECK(operate(IBV_WR_TAG_SYNC, 1, 0, NULL).status == IBV_WC_LOC_QP_OP_ERR);
}

static void short_tag_header(void)
{
    set_up();
    send_tagged(IBV_TMH_RNDV, sizeof(struct ibv_tmh));
    rig_expect(rig.send_cq, IBV_WC_REM_INV_REQ_ERR);
}

const struct test_case tag_cases[] = {
    {"matches_in_phase", matches_in_phase, "-", "ib", ""},
    {"removes_tag", removes_tag, "-", "ib", ""},
    {"reads_rendezvous", reads_rendezvous, "-", "ib", ""},
    {"counts_unsent_message", counts_unsent_message, "tag-list", "ib", ""},
    {"short_tag_header", short_tag_header, "tag-header", "ib", ""},
    {0},
};
