/* What the device does for a program that keeps the rules: events, ECE, options and faults. */
#include "rig.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

static void write_and_expect(enum ibv_wc_status status)
{
    rig_post(IBV_WR_RDMA_WRITE, 8, rig.target, rig.mr->rkey);
    rig_expect(rig.send_cq, status);
}

static void moves_data(void)
{
    uint64_t counter = 0x01020304050607ff;

    rig_rc_pair();
    for (uint32_t length = 1; length <= AREA; length = length * 3 + 1) {
        memset(rig.target, 0, AREA);
        rig_receive(AREA);
        rig_post_send(length);
        rig_expect(rig.send_cq, IBV_WC_SUCCESS);
        CHECK(rig_expect(rig.receive_cq, IBV_WC_SUCCESS).byte_len == length);
        CHECK(memcmp(rig.target, rig.source, length) == 0 && rig.target[length] == 0);
    }
    rig_receive(1);
    rig_post(IBV_WR_RDMA_WRITE_WITH_IMM, AREA, rig.target, rig.mr->rkey);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
    struct ibv_wc wc = rig_expect(rig.receive_cq, IBV_WC_SUCCESS);
    CHECK(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.imm_data == 7 && wc.byte_len == AREA);
    CHECK(memcmp(rig.target, rig.source, AREA) == 0);

    memcpy(rig.target, &counter, sizeof(counter));
    rig_post(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, rig.target, rig.mr->rkey);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
    CHECK(memcmp(rig.source, &counter, sizeof(counter)) == 0);
    rig_post(IBV_WR_RDMA_READ, 8, rig.target, rig.mr->rkey);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
    CHECK(memcmp(rig.source, &(uint64_t){counter + 1}, sizeof(counter)) == 0);
}

/* Until the CQ is polled, the data is in the CQE alone. */
static void scatters_to_cqe(void)
{
    rig_rc_pair();
    rig_receive(32);
    rig_post_send(32);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
    CHECK(rig.target[0] == 0);
    rig_expect(rig.receive_cq, IBV_WC_SUCCESS);
    CHECK(memcmp(rig.target, rig.source, 32) == 0);
}

static void datagram_shows_sender(void)
{
    struct ibv_ah_attr back;

    rig.attr.ah_attr.is_global = 1;
    rig_ud_pair();
    rig_receive(100);
    rig_post_datagram(60, QKEY);

    struct ibv_wc wc = rig_expect(rig.receive_cq, IBV_WC_SUCCESS);
    CHECK(wc.byte_len == 100 && wc.src_qp == rig.sender->qp_num && (wc.wc_flags & IBV_WC_GRH));
    CHECK(memcmp(rig.target + sizeof(struct ibv_grh), rig.source, 60) == 0);
    CHECK(ibv_init_ah_from_wc(rig.context, 1, &wc, (struct ibv_grh *)rig.target, &back) == 0);
    CHECK(memcmp(back.grh.dgid.raw, rig.attr.ah_attr.grh.dgid.raw, sizeof(back.grh.dgid)) == 0);
    CHECK(back.dlid == rig.attr.ah_attr.dlid &&
          back.grh.sgid_index == rig.attr.ah_attr.grh.sgid_index);
}

static void waits_for_receive(void)
{
    rig.attr.rnr_retry = 7;
    rig_rc_pair();
    rig_post_send(8);
    usleep(10000);
    CHECK(rig_is_empty(rig.send_cq));
    rig_receive(8);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);
}

static void flushes_and_resets(void)
{
    rig_rc_pair();
    write_and_expect(IBV_WC_SUCCESS);
    rig_receive(8);
    CHECK(rig_modify(rig.receiver, IBV_QPS_ERR, 0) == 0);
    rig_expect(rig.receive_cq, IBV_WC_WR_FLUSH_ERR);
    rig_receive(8);
    rig_expect(rig.receive_cq, IBV_WC_WR_FLUSH_ERR);
    CHECK(rig_modify(rig.sender, IBV_QPS_ERR, 0) == 0);
    write_and_expect(IBV_WC_WR_FLUSH_ERR);

    CHECK(rig_modify(rig.sender, IBV_QPS_RESET, 0) == 0);
    CHECK(rig_modify(rig.receiver, IBV_QPS_RESET, 0) == 0);
    rig_connect(rig.sender, rig.receiver->qp_num);
    rig_connect(rig.receiver, rig.sender->qp_num);
    write_and_expect(IBV_WC_SUCCESS);
}

static void completion_events(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(rig.context);
    struct ibv_cq *cq;
    void *cookie;

    CHECK(channel != NULL);
    rig.send_cq = ibv_create_cq(rig.context, DEPTH, NULL, channel, 0);
    rig_rc_pair();
    CHECK(ibv_req_notify_cq(rig.send_cq, 0) == 0 && !rig_is_readable(channel->fd, 0));
    write_and_expect(IBV_WC_SUCCESS);
    CHECK(rig_is_readable(channel->fd, 0));
    CHECK(ibv_get_cq_event(channel, &cq, &cookie) == 0 && cq == rig.send_cq);
    ibv_ack_cq_events(cq, 1);

    CHECK(ibv_req_notify_cq(cq, 1) == 0);
    write_and_expect(IBV_WC_SUCCESS);
    CHECK(!rig_is_readable(channel->fd, 0));

    /* An entry that is already there raises the event, and a destroy takes an unread event back. */
    rig_post(IBV_WR_RDMA_WRITE, 8, rig.target, rig.mr->rkey);
    rig_settle();
    CHECK(ibv_req_notify_cq(cq, 0) == 0 && rig_is_readable(channel->fd, 0));
    CHECK(ibv_destroy_qp(rig.sender) == 0 && ibv_destroy_qp(rig.receiver) == 0);
    CHECK(ibv_destroy_cq(cq) == 0 && !rig_is_readable(channel->fd, 0));
}

static void srq_events(void)
{
    rig.srq = ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}});
    rig_rc_pair();
    for (int i = 0; i < 3; i++) {
        rig_receive(8);
    }
    CHECK(ibv_modify_srq(rig.srq, &(struct ibv_srq_attr){.srq_limit = 2}, IBV_SRQ_LIMIT) == 0);
    rig_post_send(8);
    CHECK(!rig_is_readable(rig.context->async_fd, 0));
    rig_post_send(8);
    rig_expect_event(IBV_EVENT_SRQ_LIMIT_REACHED);
    CHECK(rig_modify(rig.receiver, IBV_QPS_ERR, 0) == 0);
    rig_expect_event(IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void first_request_establishes(void)
{
    rig.sender = rig_qp(IBV_QPT_RC);
    rig.receiver = rig_qp(IBV_QPT_RC);
    rig_connect(rig.sender, rig.receiver->qp_num);
    rig.attr.dest_qp_num = rig.sender->qp_num;
    CHECK(rig_modify(rig.receiver, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS) == 0);
    CHECK(rig_modify(rig.receiver, IBV_QPS_RTR, TO_RTR) == 0);
    write_and_expect(IBV_WC_SUCCESS);
    rig_expect_event(IBV_EVENT_COMM_EST);
    write_and_expect(IBV_WC_SUCCESS);
    CHECK(!rig_is_readable(rig.context->async_fd, 0));
}

static uint32_t query_ece(struct ibv_qp *qp)
{
    struct ibv_ece ece;

    CHECK(ibv_query_ece(qp, &ece) == 0 && ece.vendor_id == 0x15b3);
    return ece.options;
}

static void negotiates_ece(void)
{
    struct ibv_qp *qp = rig_qp(IBV_QPT_RC);

    CHECK(query_ece(qp) == 0x30000006);
    CHECK(ibv_set_ece(qp, &(struct ibv_ece){0x15b3, 0x20000003, 0}) == 0);
    rig_connect(qp, qp->qp_num);
    CHECK(query_ece(qp) == 0x20000002);
}

static void lacks_features(void)
{
    struct mlx5dv_context_attr devx = {.flags = MLX5DV_CONTEXT_FLAGS_DEVX};
    struct ibv_device_attr_ex attr;

    CHECK(mlx5dv_open_device(rig.context->device, &devx) == NULL);
    CHECK(ibv_query_device_ex(rig.context, NULL, &attr) == 0 && attr.tm_caps.max_num_tags == 0);
    CHECK(ibv_set_ece(rig_qp(IBV_QPT_RC), &(struct ibv_ece){0x15b3, 1, 0}) == EOPNOTSUPP);
    moves_data();
}

static void is_a_bond(void)
{
    struct mlx5dv_context attr = {.comp_mask = MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS};

    CHECK(strcmp(ibv_get_device_name(rig.context->device), "mlx5_bond_0") == 0);
    CHECK(mlx5dv_query_device(rig.context, &attr) == 0 && attr.num_lag_ports == 2);
    CHECK(access("/sys/class/net/lo/bonding/mode", R_OK) == 0);
}

static void limits_memory(void)
{
    CHECK(ibv_reg_mr(rig.pd, rig.source, AREA, 0) == NULL && errno == ENOMEM);
    CHECK(ibv_dereg_mr(rig.mr) == 0 && ibv_reg_mr(rig.pd, rig.source, AREA, 0) != NULL);
}

static void fails_command(void)
{
    rig_control("--fail-command 2", "commands=");
    CHECK(ibv_dealloc_pd(ibv_alloc_pd(rig.context)) == 0);
    CHECK(ibv_alloc_pd(rig.context) == NULL && errno == ENOMEM);
    CHECK(ibv_alloc_pd(rig.context) != NULL);
}

static void exhausts_retries(void)
{
    rig_rc_pair();
    write_and_expect(IBV_WC_SUCCESS);
    write_and_expect(IBV_WC_RETRY_EXC_ERR);
}

static void port_goes_down(void)
{
    struct ibv_port_attr port;

    rig_rc_pair();
    write_and_expect(IBV_WC_SUCCESS);
    write_and_expect(IBV_WC_RETRY_EXC_ERR);
    rig_expect_event(IBV_EVENT_PORT_ERR);
    CHECK(ibv_query_port(rig.context, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
    rig_control("--port-up 0", "wqes=");
    rig_expect_event(IBV_EVENT_PORT_ACTIVE);
    rig_rc_pair();
    write_and_expect(IBV_WC_SUCCESS);
}

/* The delay is far longer than the test, so only the QP's end can release the completion. */
static void delays_completions(void)
{
    rig_rc_pair();
    rig_post(IBV_WR_RDMA_WRITE, 8, rig.target, rig.mr->rkey);
    CHECK(rig_is_empty(rig.send_cq) && memcmp(rig.target, rig.source, 8) == 0);
    CHECK(rig_control("--delay-completions 1000", "cqes=") == 0);
    CHECK(ibv_destroy_qp(rig.sender) == 0 && rig_control("", "cqes=") == 1);
    rig_rc_pair();
    write_and_expect(IBV_WC_SUCCESS);
}

static void drops_and_repeats(void)
{
    const uint32_t arriving[] = {1, 2, 2, 4, 4, 5};

    rig_ud_pair();
    for (int i = 0; i < DEPTH; i++) {
        rig_receive(100);
    }
    for (uint32_t length = 1; length <= 6; length++) {
        rig_post_datagram(length, QKEY);
    }
    for (size_t i = 0; i < COUNT_OF(arriving); i++) {
        CHECK(rig_expect(rig.receive_cq, IBV_WC_SUCCESS).byte_len == 40 + arriving[i]);
    }
    CHECK(rig_is_empty(rig.receive_cq));
}

__attribute__((unused)) static void counts_doorbells(void)
{
    rig_rc_pair();
    for (int i = 0; i < DEPTH; i++) {
        rig_post(IBV_WR_RDMA_WRITE, 8, rig.target, rig.mr->rkey);
    }
    CHECK(rig_control("", "doorbells=") == DEPTH && rig_control("", "wqes=") == DEPTH);
    CHECK(rig_control("", "tx_bytes=") == 8 * DEPTH);
}

/* Serves one connection from a device of its own, and stops itself. */
static _Noreturn void be_target(int socket)
{
    uint32_t peer;

    rig.context = ibv_open_device(rig.context->device);
    CHECK(rig.context != NULL);
    rig.pd = ibv_alloc_pd(rig.context);
    rig.send_cq = rig.receive_cq = ibv_create_cq(rig.context, DEPTH, NULL, NULL, 0);

    struct ibv_mr *mr = ibv_reg_mr(rig.pd, rig.target, AREA, ALL_RIGHTS);
    struct ibv_qp *qp = rig_qp(IBV_QPT_RC);
    CHECK(mr != NULL && read(socket, &peer, sizeof(peer)) == sizeof(peer));
    rig_connect(qp, peer);
    CHECK(write(socket, (uint32_t[]){qp->qp_num, mr->rkey}, 8) == 8);
    raise(SIGSTOP);
    _exit(1);
}

static void outlives_peer(void)
{
    int sockets[2];
    uint32_t peer[2];

    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    pid_t child = fork();
    if (child == 0) {
        be_target(sockets[1]);
    }
    close(sockets[1]);
    rig.sender = rig_qp(IBV_QPT_RC);
    CHECK(write(sockets[0], &rig.sender->qp_num, 4) == 4 && read(sockets[0], peer, 8) == 8);
    rig_connect(rig.sender, peer[0]);
    CHECK(waitpid(child, NULL, WUNTRACED) == child);
    rig_post(IBV_WR_RDMA_WRITE, AREA, rig.target, peer[1]);
    rig_expect(rig.send_cq, IBV_WC_SUCCESS);

    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    rig_post(IBV_WR_RDMA_WRITE, AREA, rig.target, peer[1]);
    rig_expect(rig.send_cq, IBV_WC_RETRY_EXC_ERR);
    moves_data();
}

const struct test_case feature_cases[] = {
    {"moves_data", moves_data, "-", "both", ""},
    {"scatters_to_cqe", scatters_to_cqe, "-", "both", ""},
    {"datagram_shows_sender", datagram_shows_sender, "-", "both", ""},
    {"waits_for_receive", waits_for_receive, "-", "both", ""},
    {"flushes_and_resets", flushes_and_resets, "-", "both", ""},
    {"completion_events", completion_events, "-", "both", ""},
    {"srq_events", srq_events, "-", "both", ""},
    {"first_request_establishes", first_request_establishes, "-", "both", ""},
    {"negotiates_ece", negotiates_ece, "-", "both", "--ece 0x30000006,0x10000000"},
    {"lacks_features", lacks_features, "-", "both", "--no-devx --no-ece --no-tag-matching"},
    {"is_a_bond", is_a_bond, "-", "roce", "--bond"},
    {"limits_memory", limits_memory, "-", "both", "--memlock 150000"},
    {"fails_command", fails_command, "-", "both", ""},
    {"exhausts_retries", exhausts_retries, "-", "both", "--exhaust-retries 2"},
    {"port_goes_down", port_goes_down, "peer", "both", "--port-down 0:2"},
    {"delays_completions", delays_completions, "-", "both", "--delay-completions 1000000000"},
    {"drops_and_repeats", drops_and_repeats, "-", "both", "--drop-ud 3 --repeat-ud 2"},
#if defined(__x86_64__)
    {"counts_doorbells", counts_doorbells, "-", "both", "--count-doorbells"},
#endif
    {"outlives_peer", outlives_peer, "peer", "both", ""},
    {0},
};
