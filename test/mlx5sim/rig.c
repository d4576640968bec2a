/* usage: cases [NAME]
 * Runs one case inside mlx5sim, or lists them all. */
#include "rig.h"

#include <poll.h>

enum {
    PATIENCE_MS = 10000
};

struct rig rig;

static void open_device(void)
{
    static _Alignas(4096) uint8_t memory[2 * AREA];
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_port_attr port;

    CHECK(devices != NULL && devices[0] != NULL);
    rig.context = ibv_open_device(devices[0]);
    CHECK(rig.context != NULL && ibv_query_port(rig.context, 1, &port) == 0);
    rig.pd = ibv_alloc_pd(rig.context);
    CHECK(rig.pd != NULL);
    rig.send_cq = ibv_create_cq(rig.context, 255, NULL, NULL, 0);
    rig.receive_cq = ibv_create_cq(rig.context, 255, NULL, NULL, 0);
    rig.mr = ibv_reg_mr(rig.pd, memory, sizeof(memory), ALL_RIGHTS);
    CHECK(rig.send_cq != NULL && rig.receive_cq != NULL && rig.mr != NULL);
    rig.source = memory;
    rig.target = memory + AREA;
    for (size_t i = 0; i < AREA; i++) {
        rig.source[i] = i % 251 + 1;
    }
    rig.roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    rig.attr =
        (struct ibv_qp_attr){.path_mtu = IBV_MTU_1024,
                             .qkey = QKEY,
                             .qp_access_flags = ALL_RIGHTS,
                             .ah_attr = {.grh = {.sgid_index = rig.roce ? 3 : 0, .hop_limit = 1},
                                         .dlid = port.lid,
                                         .is_global = rig.roce,
                                         .port_num = 1},
                             .max_rd_atomic = 1,
                             .max_dest_rd_atomic = 1,
                             .min_rnr_timer = 1,
                             .port_num = 1,
                             .timeout = 8,
                             .retry_cnt = 1,
                             .rnr_retry = 1};
    CHECK(ibv_query_gid(rig.context, 1, rig.attr.ah_attr.grh.sgid_index,
                        &rig.attr.ah_attr.grh.dgid) == 0);
}

struct ibv_qp *rig_qp(enum ibv_qp_type type)
{
    struct ibv_qp_init_attr attr = {.send_cq = rig.send_cq,
                                    .recv_cq = rig.receive_cq,
                                    .srq = rig.srq,
                                    .cap = {DEPTH, DEPTH, 1, 1, 0},
                                    .qp_type = type};
    struct ibv_qp *qp = ibv_create_qp(rig.pd, &attr);

    CHECK(qp != NULL);
    return qp;
}

int rig_modify(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    rig.attr.qp_state = state;
    return ibv_modify_qp(qp, &rig.attr, mask | IBV_QP_STATE);
}

void rig_connect(struct ibv_qp *qp, uint32_t peer)
{
    bool rc = qp->qp_type == IBV_QPT_RC;

    rig.attr.dest_qp_num = peer;
    CHECK(rig_modify(qp, IBV_QPS_INIT, TO_INIT | (rc ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY)) == 0);
    CHECK(rig_modify(qp, IBV_QPS_RTR, rc ? TO_RTR : 0) == 0);
    CHECK(rig_modify(qp, IBV_QPS_RTS, rc ? TO_RTS : IBV_QP_SQ_PSN) == 0);
}

static void make_pair(enum ibv_qp_type type)
{
    rig.sender = rig_qp(type);
    rig.receiver = rig_qp(type);
    rig_connect(rig.sender, rig.receiver->qp_num);
    rig_connect(rig.receiver, rig.sender->qp_num);
}

void rig_rc_pair(void)
{
    make_pair(IBV_QPT_RC);
}

void rig_ud_pair(void)
{
    make_pair(IBV_QPT_UD);
}

void rig_dc_create(void)
{
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = rig.send_cq,
        .recv_cq = rig.receive_cq,
        .srq = ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1, 0}}),
        .qp_type = IBV_QPT_DRIVER,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rig.pd};
    struct mlx5dv_qp_init_attr dc = {
        .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
        .dc_init_attr = {.dc_type = MLX5DV_DCTYPE_DCT, .dct_access_key = DC_KEY}};

    rig.receiver = mlx5dv_create_qp(rig.context, &attr, &dc);
    attr.srq = NULL;
    attr.cap = (struct ibv_qp_cap){.max_send_wr = DEPTH, .max_send_sge = 1};
    attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attr.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
    dc.dc_init_attr = (struct mlx5dv_dc_init_attr){.dc_type = MLX5DV_DCTYPE_DCI};
    rig.sender = mlx5dv_create_qp(rig.context, &attr, &dc);
    CHECK(rig.sender != NULL && rig.receiver != NULL);
}

void rig_dc_pair(void)
{
    rig_dc_create();
    CHECK(rig_modify(rig.receiver, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS) == 0);
    CHECK(rig_modify(rig.receiver, IBV_QPS_RTR,
                     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER) == 0);
    CHECK(rig_modify(rig.sender, IBV_QPS_INIT, TO_INIT) == 0);
    CHECK(rig_modify(rig.sender, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU) == 0);
    CHECK(rig_modify(rig.sender, IBV_QPS_RTS, TO_RTS) == 0);
}

struct ibv_sge rig_sge(const void *data, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)data, length, rig.mr->lkey};
}

void rig_receive(uint32_t length)
{
    struct ibv_sge sge = rig_sge(rig.target, length);
    struct ibv_recv_wr request = {.sg_list = &sge, .num_sge = 1}, *bad;

    CHECK((rig.srq ? ibv_post_srq_recv(rig.srq, &request, &bad)
                   : ibv_post_recv(rig.receiver, &request, &bad)) == 0);
}

static void post(struct ibv_send_wr request, uint32_t length)
{
    struct ibv_sge sge = rig_sge(rig.source, length);
    struct ibv_send_wr *bad;

    request.sg_list = &sge;
    request.num_sge = 1;
    request.send_flags = IBV_SEND_SIGNALED;
    CHECK(ibv_post_send(rig.sender, &request, &bad) == 0);
}

void rig_post(enum ibv_wr_opcode opcode, uint32_t length, const void *remote, uint32_t rkey)
{
    struct ibv_send_wr request = {
        .opcode = opcode, .imm_data = 7, .wr.rdma = {(uintptr_t)remote, rkey}};

    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.atomic.compare_add = 1;
        request.wr.atomic.rkey = rkey;
    }
    post(request, length);
}

void rig_post_send(uint32_t length)
{
    rig_post(IBV_WR_SEND, length, NULL, 0);
}

static struct ibv_ah *own_address(void)
{
    struct ibv_ah *ah = ibv_create_ah(rig.pd, &rig.attr.ah_attr);

    CHECK(ah != NULL);
    return ah;
}

void rig_post_datagram(uint32_t length, uint32_t qkey)
{
    post((struct ibv_send_wr){.opcode = IBV_WR_SEND,
                              .wr.ud = {own_address(), rig.receiver->qp_num, qkey}},
         length);
}

void rig_post_dc_write(uint64_t key)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(rig.sender);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, rig.mr->rkey, (uintptr_t)rig.target);
    ibv_wr_set_sge(qp, rig.mr->lkey, (uintptr_t)rig.source, 8);
    mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), own_address(), rig.receiver->qp_num,
                          key);
    CHECK(ibv_wr_complete(qp) == 0);
}

static struct mlx5dv_qp queues_of(struct ibv_qp *qp)
{
    struct mlx5dv_qp queues = {0};

    CHECK(mlx5dv_init_obj(&(struct mlx5dv_obj){.qp = {qp, &queues}}, MLX5DV_OBJ_QP) == 0);
    return queues;
}

struct mlx5_wqe_ctrl_seg *rig_raw_wqe(struct ibv_qp *qp, uint16_t index, unsigned opcode)
{
    struct mlx5dv_qp queues = queues_of(qp);
    struct mlx5_wqe_ctrl_seg *wqe =
        (void *)((char *)queues.sq.buf + index % queues.sq.wqe_cnt * MLX5_SEND_WQE_BB);

    memset(wqe, 0, MLX5_SEND_WQE_BB);
    mlx5dv_set_ctrl_seg(wqe, index, opcode, 0, qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, 1, 0, 0);
    return wqe;
}

void rig_record(struct ibv_qp *qp, uint16_t posted)
{
    __atomic_store_n(&queues_of(qp).dbrec[MLX5_SND_DBR], htobe32(posted), __ATOMIC_RELEASE);
}

void rig_ring(struct ibv_qp *qp, const struct mlx5_wqe_ctrl_seg *wqe)
{
    uint64_t start;

    memcpy(&start, wqe, sizeof(start));
    __atomic_store_n((uint64_t *)queues_of(qp).bf.reg, start, __ATOMIC_RELEASE);
}

struct ibv_wc rig_expect(struct ibv_cq *cq, enum ibv_wc_status status)
{
    struct ibv_wc wc;
    int count = 0;

    for (int i = 0; i < PATIENCE_MS * 10 && (count = ibv_poll_cq(cq, 1, &wc)) == 0; i++) {
        usleep(100);
    }
    CHECK(count == 1);
    if (wc.status != status) {
        fprintf(stderr, "the completion says: %s\n", ibv_wc_status_str(wc.status));
    }
    CHECK(wc.status == status);
    return wc;
}

void rig_settle(void)
{
    struct ibv_port_attr port;

    CHECK(ibv_query_port(rig.context, 1, &port) == 0);
}

bool rig_is_empty(struct ibv_cq *cq)
{
    rig_settle();
    return ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 0;
}

bool rig_is_readable(int fd, int milliseconds)
{
    rig_settle();
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

void rig_expect_event(enum ibv_event_type type)
{
    struct ibv_async_event event;

    CHECK(rig_is_readable(rig.context->async_fd, PATIENCE_MS));
    CHECK(ibv_get_async_event(rig.context, &event) == 0);
    ibv_ack_async_event(&event);
    CHECK(event.event_type == type);
}

uint64_t rig_control(const char *options, const char *counter)
{
    char text[512];

    snprintf(text, sizeof(text), "mlx5sim --control %s", options);
    FILE *output = popen(text, "r");
    CHECK(output != NULL && fgets(text, sizeof(text), output) != NULL && pclose(output) == 0);

    const char *place = strstr(text, counter);
    CHECK(place != NULL);
    return strtoull(place + strlen(counter), NULL, 10);
}

int main(int argc, char **argv)
{
    const struct test_case *tables[] = {command_cases, traffic_cases, queue_cases, feature_cases,
                                        tag_cases};

    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct test_case *test = tables[i]; test->name != NULL; test++) {
            if (argc == 1) {
                printf("%s %s %s %s\n", test->name, test->rule, test->link, test->options);
            } else if (strcmp(test->name, argv[1]) == 0) {
                open_device();
                test->run();
                return 0;
            }
        }
    }
    return argc != 1;
}
