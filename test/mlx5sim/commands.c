/* Commands that break a rule, through verbs and through DEVX. */
#include "rig.h"

#include <tools/mlx5sim/rules.h>

#include <sys/mman.h>

/* A DEVX QP in the making. Its command is right until a case spoils it. */
static uint8_t in[ifc_create_qp_in_bytes], out[ifc_create_qp_out_bytes];
static struct mlx5dv_devx_obj *object;
static uint32_t number;

static void *qpc(void)
{
    return uct_mlx5_ifc_at(in, ifc_create_qp_in_qpc);
}

static void *ads(void)
{
    return uct_mlx5_ifc_at(qpc(), ifc_qpc_primary_address_path);
}

static void prepare_create(void)
{
    struct mlx5dv_devx_umem *umem = mlx5dv_devx_umem_reg(rig.context, rig.target, 4096, 0);
    struct mlx5dv_devx_uar *uar = mlx5dv_devx_alloc_uar(rig.context, MLX5DV_UAR_ALLOC_TYPE_BF);
    struct mlx5dv_pd pd = {0};
    struct mlx5dv_cq cq = {0};

    CHECK(umem != NULL && uar != NULL);
    CHECK(mlx5dv_init_obj(&(struct mlx5dv_obj){.cq = {rig.send_cq, &cq}, .pd = {rig.pd, &pd}},
                          MLX5DV_OBJ_CQ | MLX5DV_OBJ_PD) == 0);
    uct_mlx5_ifc_set(in, ifc_mbox_in_opcode, UCT_MLX5_CMD_CREATE_QP);
    uct_mlx5_ifc_set(in, ifc_create_qp_in_wq_umem_id, umem->umem_id);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_pd, pd.pdn);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_uar_page, uar->page_id);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_cqn_snd, cq.cqn);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_cqn_rcv, cq.cqn);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_rq_type, UCT_MLX5_RQ_TYPE_NONE);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_log_sq_size, 4);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_dbr_umem_id, umem->umem_id);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_dbr_addr, 2048);
}

static bool create(size_t size)
{
    object = mlx5dv_devx_obj_create(rig.context, in, size, out, sizeof(out));
    number = uct_mlx5_ifc_get(out, ifc_create_qp_out_qpn);
    return object != NULL;
}

static bool modify(unsigned opcode)
{
    uct_mlx5_ifc_set(in, ifc_mbox_in_opcode, opcode);
    uct_mlx5_ifc_set(in, ifc_init2rtr_qp_in_qpn, number);
    return mlx5dv_devx_obj_modify(object, in, sizeof(in), out, sizeof(out)) == 0;
}

static void prepare_rtr(void)
{
    prepare_create();
    CHECK(create(sizeof(in)));
    memset(in, 0, sizeof(in));
    uct_mlx5_ifc_set(ads(), ifc_ads_vhca_port_num, 1);
    CHECK(modify(UCT_MLX5_CMD_RST2INIT_QP));
    uct_mlx5_ifc_set(qpc(), ifc_qpc_mtu, IBV_MTU_1024);
    uct_mlx5_ifc_set(qpc(), ifc_qpc_log_msg_max, 30);
    uct_mlx5_ifc_set(ads(), ifc_ads_rlid,
                     rig.roce ? UCT_MLX5_UDP_SPORT_MIN : rig.attr.ah_attr.dlid);
    uct_mlx5_ifc_set(ads(), ifc_ads_udp_sport, rig.roce ? UCT_MLX5_UDP_SPORT_MIN : 0);
    uct_mlx5_ifc_set(ads(), ifc_ads_src_addr_index, rig.attr.ah_attr.grh.sgid_index);
}

static void expect_syndrome(bool succeeded, enum rule rule)
{
    CHECK(!succeeded && errno == EREMOTEIO);
    CHECK(uct_mlx5_ifc_get(out, ifc_mbox_out_status) != 0);
    CHECK(uct_mlx5_ifc_get(out, ifc_mbox_out_syndrome) == SIM_SYNDROME_BASE + rule);
}

/* With the field put right, the same command must pass. */
static void spoil_create(uct_mlx5_field_t field, uint64_t value, enum rule rule)
{
    prepare_create();
    uint64_t right = uct_mlx5_ifc_get(qpc(), field);
    uct_mlx5_ifc_set(qpc(), field, value);
    expect_syndrome(create(sizeof(in)), rule);
    uct_mlx5_ifc_set(qpc(), field, right);
    CHECK(create(sizeof(in)));
}

static void spoil_rtr(void *layout, uct_mlx5_field_t field, uint64_t value, enum rule rule)
{
    prepare_rtr();
    uint64_t right = uct_mlx5_ifc_get(layout, field);
    uct_mlx5_ifc_set(layout, field, value);
    expect_syndrome(modify(UCT_MLX5_CMD_INIT2RTR_QP), rule);
    uct_mlx5_ifc_set(layout, field, right);
    CHECK(modify(UCT_MLX5_CMD_INIT2RTR_QP));
}

static void unknown_cq(void)
{
    spoil_create(ifc_qpc_cqn_snd, 1, RULE_OBJECT);
}

static void unknown_service(void)
{
    spoil_create(ifc_qpc_st, 0xee, RULE_FIELD);
}

static void queue_beyond_umem(void)
{
    spoil_create(ifc_qpc_log_sq_size, 7, RULE_QUEUE_MEMORY);
}

static void short_command(void)
{
    prepare_create();
    expect_syndrome(create(sizeof(in) / 2), RULE_COMMAND_SIZE);
}

static void devx_skips_rtr(void)
{
    prepare_rtr();
    expect_syndrome(modify(UCT_MLX5_CMD_RTR2RTS_QP), RULE_QP_STATE);
}

static void devx_no_message_size(void)
{
    spoil_rtr(qpc(), ifc_qpc_log_msg_max, 0, RULE_QP_FIELDS);
}

static void devx_no_mtu(void)
{
    spoil_rtr(qpc(), ifc_qpc_mtu, 0, RULE_MTU);
}

static void devx_no_lid(void)
{
    spoil_rtr(ads(), ifc_ads_rlid, 0, RULE_ADDRESS);
}

static void devx_gid_index(void)
{
    spoil_rtr(ads(), ifc_ads_src_addr_index, 9, RULE_ADDRESS);
}

static void devx_udp_port(void)
{
    spoil_rtr(ads(), ifc_ads_udp_sport, 0, RULE_ROCE_PATH);
}

static void devx_absent_ece(void)
{
    spoil_rtr(in, ifc_init2rtr_qp_in_ece, 0x30000002, RULE_ECE);
}

static void route_without_grh(void)
{
    const uct_mlx5_field_t fields[] = {ifc_ads_tclass, ifc_ads_hop_limit, ifc_ads_flow_label};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        memset(in, 0, sizeof(in));
        spoil_rtr(ads(), fields[i], 4, RULE_GRH_FIELDS);
    }
    memset(in, 0, sizeof(in));
    prepare_rtr();
    memcpy(uct_mlx5_ifc_at(ads(), ifc_ads_rgid_rip), &rig.attr.ah_attr.grh.dgid, 16);
    expect_syndrome(modify(UCT_MLX5_CMD_INIT2RTR_QP), RULE_GRH_FIELDS);
    uct_mlx5_ifc_set(ads(), ifc_ads_grh, 1);
    uct_mlx5_ifc_set(ads(), ifc_ads_tclass, 4);
    CHECK(modify(UCT_MLX5_CMD_INIT2RTR_QP));
}

static void queries_qp(void)
{
    uint8_t reply[ifc_query_qp_out_bytes];
    const void *state = uct_mlx5_ifc_at(reply, ifc_query_qp_out_qpc);

    prepare_rtr();
    uct_mlx5_ifc_set(in, ifc_init2rtr_qp_in_ece, UINT32_MAX);
    CHECK(modify(UCT_MLX5_CMD_INIT2RTR_QP));
    uct_mlx5_ifc_set(in, ifc_mbox_in_opcode, UCT_MLX5_CMD_QUERY_QP);
    CHECK(mlx5dv_devx_obj_query(object, in, sizeof(in), reply, sizeof(reply)) == 0);
    CHECK(uct_mlx5_ifc_get(state, ifc_qpc_state) == UCT_MLX5_QP_RTR);
    CHECK(uct_mlx5_ifc_get(state, ifc_qpc_mtu) == IBV_MTU_1024);
    CHECK(uct_mlx5_ifc_get(reply, ifc_query_qp_out_ece) == 0x30000002);
}

static void devx_command_fails(void)
{
    prepare_create();
    rig_control("--fail-command 1", "commands=");
    expect_syndrome(create(sizeof(in)), RULE_NONE);
    CHECK(create(sizeof(in)));
}

static void create_dct(void)
{
    struct ibv_srq *srq = ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {4, 1, 0}});
    struct mlx5dv_srq queue = {.comp_mask = MLX5DV_SRQ_MASK_SRQN};
    uint8_t command[ifc_create_dct_in_bytes] = {0};
    void *dctc = uct_mlx5_ifc_at(command, ifc_create_dct_in_dct_context_entry);

    prepare_create();
    CHECK(mlx5dv_init_obj(&(struct mlx5dv_obj){.srq = {srq, &queue}}, MLX5DV_OBJ_SRQ) == 0);
    uct_mlx5_ifc_set(command, ifc_mbox_in_opcode, UCT_MLX5_CMD_CREATE_DCT);
    uct_mlx5_ifc_set(dctc, ifc_dctc_pd, uct_mlx5_ifc_get(qpc(), ifc_qpc_pd));
    uct_mlx5_ifc_set(dctc, ifc_dctc_cqn, uct_mlx5_ifc_get(qpc(), ifc_qpc_cqn_rcv));
    uct_mlx5_ifc_set(dctc, ifc_dctc_srqn_xrqn, queue.srqn);
    uct_mlx5_ifc_set(dctc, ifc_dctc_port, 1);
    uct_mlx5_ifc_set(dctc, ifc_dctc_mtu, IBV_MTU_1024);
    uct_mlx5_ifc_set(dctc, ifc_dctc_ece, UINT32_MAX);
    memcpy(in, command, sizeof(command));
    CHECK(create(sizeof(command)));
}

static void drains_dct(void)
{
    struct mlx5dv_devx_event_channel *channel = mlx5dv_devx_create_event_channel(rig.context, 0);
    uint16_t type = UCT_MLX5_EVENT_DCT_DRAINED;
    uint8_t reply[ifc_query_dct_out_bytes];
    uint64_t event[16];

    create_dct();
    CHECK(uct_mlx5_ifc_get(out, ifc_create_dct_out_ece) == 0x30000002);
    CHECK(channel != NULL &&
          mlx5dv_devx_subscribe_devx_event(channel, object, sizeof(type), &type, 42) == 0);
    CHECK(modify(UCT_MLX5_CMD_DRAIN_DCT) && rig_is_readable(channel->fd, 0));
    CHECK(mlx5dv_devx_get_event(channel, (void *)event, sizeof(event)) == 72 && event[0] == 42);
    uct_mlx5_ifc_set(in, ifc_mbox_in_opcode, UCT_MLX5_CMD_QUERY_DCT);
    CHECK(mlx5dv_devx_obj_query(object, in, sizeof(in), reply, sizeof(reply)) == 0);
    CHECK(uct_mlx5_ifc_get(uct_mlx5_ifc_at(reply, ifc_query_dct_out_dct_context_entry),
                           ifc_dctc_state) == UCT_MLX5_DCT_STATE_DRAINED);
}

/* Seeded damage to good commands. The device may take or refuse each, but must stay up. */
static void survives_damage(void)
{
    static const unsigned opcodes[] = {UCT_MLX5_CMD_CREATE_QP,  UCT_MLX5_CMD_CREATE_CQ,
                                       UCT_MLX5_CMD_CREATE_DCT, UCT_MLX5_CMD_CREATE_MKEY,
                                       UCT_MLX5_CMD_CREATE_RMP, UCT_MLX5_CMD_CREATE_XRQ};
    uint8_t good[sizeof(in)];
    unsigned seed = 1, taken = 0;

    prepare_create();
    memcpy(good, in, sizeof(in));
    for (int i = 0; i < 2000; i++) {
        memcpy(in, good, sizeof(in));
        for (int flips = rand_r(&seed) % 16; flips > 0; flips--) {
            in[rand_r(&seed) % sizeof(in)] = rand_r(&seed);
        }
        uct_mlx5_ifc_set(in, ifc_mbox_in_opcode, opcodes[i % 2 ? 0 : i / 2 % COUNT_OF(opcodes)]);
        if (create(sizeof(in))) {
            taken++;
            modify(UCT_MLX5_CMD_RST2INIT_QP + rand_r(&seed) % 13);
            CHECK(mlx5dv_devx_obj_destroy(object) == 0);
        }
    }
    CHECK(taken > 100 && taken < 1900);
}

static void destroy_in_use(void)
{
    struct ibv_qp *qp = rig_qp(IBV_QPT_RC);

    CHECK(ibv_destroy_cq(rig.send_cq) == EBUSY && ibv_dealloc_pd(rig.pd) == EBUSY);
    CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(rig.send_cq) == 0);
}

static void register_bad_memory(void)
{
    char *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(ibv_reg_mr(rig.pd, pages, 8192, IBV_ACCESS_REMOTE_READ) != NULL);
    CHECK(ibv_reg_mr(rig.pd, pages, 8192, ALL_RIGHTS) == NULL && errno == EFAULT);
    CHECK(mprotect(pages + 4096, 4096, PROT_NONE) == 0);
    CHECK(ibv_reg_mr(rig.pd, pages, 8192, IBV_ACCESS_REMOTE_READ) == NULL && errno == EFAULT);
}

static void remote_write_alone(void)
{
    CHECK(ibv_reg_mr(rig.pd, rig.target, 8, IBV_ACCESS_REMOTE_WRITE) == NULL && errno == EINVAL);
    CHECK(!mlx5dv_devx_umem_reg(rig.context, rig.target, 8, IBV_ACCESS_REMOTE_WRITE));
}

static void key_at_other_offset(void)
{
    CHECK(ibv_reg_mr_iova(rig.pd, rig.source + 8, 8, 0, ALL_RIGHTS) == NULL && errno == EINVAL);
    CHECK(ibv_reg_mr_iova(rig.pd, rig.source + 8, 8, (uintptr_t)rig.source % getpagesize() + 8,
                          ALL_RIGHTS) != NULL);
}

static void absent_transport(void)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = rig.send_cq, .recv_cq = rig.send_cq, .cap = {1, 1}, .qp_type = IBV_QPT_UC};

    CHECK(ibv_create_qp(rig.pd, &attr) == NULL);
}

static void controlled_qkey(void)
{
    rig.attr.qkey = 0x80010000;
    CHECK(rig_modify(rig_qp(IBV_QPT_UD), IBV_QPS_INIT, TO_INIT | IBV_QP_QKEY) == EPERM);
}

static void skips_init(void)
{
    CHECK(rig_modify(rig_qp(IBV_QPT_RC), IBV_QPS_RTR, TO_RTR) == EINVAL);
}

static struct ibv_qp *qp_in_init(void)
{
    struct ibv_qp *qp = rig_qp(IBV_QPT_RC);

    CHECK(rig_modify(qp, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS) == 0);
    return qp;
}

/* Each attribute is left out in turn, and then a foreign one is added. */
static void needs_exactly(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    for (int bit = IBV_QP_STATE << 1; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
        CHECK(!(mask & bit) || rig_modify(qp, state, mask & ~bit) == EINVAL);
    }
    CHECK(rig_modify(qp, state, mask | IBV_QP_QKEY) == EINVAL);
    CHECK(rig_modify(qp, state, mask) == 0);
}

static void wrong_attributes(void)
{
    struct ibv_qp *qp = rig_qp(IBV_QPT_RC);

    needs_exactly(qp, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS);
    needs_exactly(qp, IBV_QPS_RTR, TO_RTR);
    needs_exactly(qp, IBV_QPS_RTS, TO_RTS);
}

static void wrong_dc_attributes(void)
{
    rig_dc_create();
    needs_exactly(rig.receiver, IBV_QPS_INIT, TO_INIT | IBV_QP_ACCESS_FLAGS);
    needs_exactly(rig.receiver, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
    needs_exactly(rig.sender, IBV_QPS_INIT, TO_INIT);
    needs_exactly(rig.sender, IBV_QPS_RTR, IBV_QP_PATH_MTU);
    needs_exactly(rig.sender, IBV_QPS_RTS, TO_RTS);
    CHECK(ibv_modify_qp(rig.sender, &rig.attr, IBV_QP_MIN_RNR_TIMER) == EINVAL);
    CHECK(rig_modify(rig.sender, IBV_QPS_RTS, IBV_QP_MIN_RNR_TIMER) == 0);
}

static void late_pkey_index(void)
{
    struct ibv_qp *qp = qp_in_init();

    rig.attr.pkey_index = 1;
    CHECK(rig_modify(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX) == EINVAL);
    CHECK(rig_modify(qp, IBV_QPS_RTR, TO_RTR | IBV_QP_PKEY_INDEX) == EINVAL);
    CHECK(rig_modify(qp, IBV_QPS_RTR, TO_RTR) == 0);
}

static void wrong_dci_path(void)
{
    const int mask = IBV_QP_AV | IBV_QP_PATH_MTU;
    struct ibv_ah_attr *path = &rig.attr.ah_attr;

    rig_dc_create();
    CHECK(rig_modify(rig.sender, IBV_QPS_INIT, TO_INIT) == 0);
    *path = (struct ibv_ah_attr){.is_global = 1};
    CHECK(rig_modify(rig.sender, IBV_QPS_RTR, mask) == EINVAL);
    path->port_num = 1;
    path->grh.sgid_index = 9;
    CHECK(rig_modify(rig.sender, IBV_QPS_RTR, mask) == EINVAL);
    path->grh.sgid_index = 0;
    CHECK(rig_modify(rig.sender, IBV_QPS_RTR, mask) == 0);
}

static void mtu_above_port(void)
{
    rig.attr.path_mtu = IBV_MTU_4096;
    CHECK(rig_modify(qp_in_init(), IBV_QPS_RTR, TO_RTR) == EINVAL);
}

static void roce_without_grh(void)
{
    rig.attr.ah_attr.is_global = 0;
    CHECK(rig_modify(qp_in_init(), IBV_QPS_RTR, TO_RTR) == EINVAL);
}

static void unknown_gid(void)
{
    rig.attr.ah_attr.grh.dgid.raw[15] = 99;
    CHECK(rig_modify(qp_in_init(), IBV_QPS_RTR, TO_RTR) == ETIMEDOUT);
}

const struct test_case command_cases[] = {
    {"unknown_cq", unknown_cq, "object", "both", ""},
    {"unknown_service", unknown_service, "field", "both", ""},
    {"queue_beyond_umem", queue_beyond_umem, "queue-memory", "both", ""},
    {"short_command", short_command, "command-size", "both", ""},
    {"devx_skips_rtr", devx_skips_rtr, "qp-state", "both", ""},
    {"devx_no_message_size", devx_no_message_size, "qp-fields", "both", ""},
    {"devx_no_mtu", devx_no_mtu, "mtu", "both", ""},
    {"devx_no_lid", devx_no_lid, "address", "ib", ""},
    {"devx_gid_index", devx_gid_index, "address", "roce", ""},
    {"devx_udp_port", devx_udp_port, "roce-path", "roce", ""},
    {"devx_absent_ece", devx_absent_ece, "ece", "both", "--no-ece"},
    {"route_without_grh", route_without_grh, "grh-fields", "ib", ""},
    {"devx_command_fails", devx_command_fails, "-", "both", ""},
    {"queries_qp", queries_qp, "-", "both", ""},
    {"drains_dct", drains_dct, "-", "both", ""},
    {"survives_damage", survives_damage, "field", "both", "--quiet"},
    {"destroy_in_use", destroy_in_use, "busy", "both", ""},
    {"register_bad_memory", register_bad_memory, "memory", "both", ""},
    {"remote_write_alone", remote_write_alone, "field", "both", ""},
    {"skips_init", skips_init, "qp-state", "both", ""},
    {"wrong_attributes", wrong_attributes, "qp-fields", "both", ""},
    {"wrong_dc_attributes", wrong_dc_attributes, "qp-fields", "both", ""},
    {"late_pkey_index", late_pkey_index, "field", "both", ""},
    {"wrong_dci_path", wrong_dci_path, "address", "both", ""},
    {"key_at_other_offset", key_at_other_offset, "field", "both", ""},
    {"absent_transport", absent_transport, "field", "both", ""},
    {"controlled_qkey", controlled_qkey, "field", "both", ""},
    {"mtu_above_port", mtu_above_port, "mtu", "roce", ""},
    {"roce_without_grh", roce_without_grh, "roce-path", "roce", ""},
    {"unknown_gid", unknown_gid, "address", "roce", ""},
    {0},
};
