/* What the device says of itself, through verbs and through DEVX. */
#include "command.h"

enum {
    LOG_MAX_OBJECTS = 17,
    MAX_SGE = 30,
    BOND_PORTS = 2,
    LOG_BLUEFLAME_REGISTER = 9,
};

int verbs_get_context(struct command *command)
{
    struct context *context = command->context;
    struct mlx5_ib_alloc_ucontext_req_v2 request;
    struct ib_uverbs_get_context_resp core = {.num_comp_vectors = COMPLETION_VECTORS};
    struct mlx5_ib_alloc_ucontext_resp reply = {
        .qp_tab_size = 1 << LOG_MAX_OBJECTS,
        .bf_reg_size = 1 << LOG_BLUEFLAME_REGISTER,
        .cache_line_size = 64,
        .max_sq_desc_sz = MAX_SEND_WQE,
        .max_rq_desc_sz = MAX_RECEIVE_WQE,
        .max_send_wqebb = 1 << LOG_MAX_QUEUE,
        .max_recv_wr = 1 << LOG_MAX_QUEUE,
        .max_srq_recv_wr = 1 << LOG_MAX_QUEUE,
        .num_ports = 1,
        .comp_mask = context->device->ece ? MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE : 0,
        .response_length = sizeof(reply),
        .cqe_version = 1,
        .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH};

    command_in(command, UVERBS_ATTR_UHW_IN, &request, sizeof(request));
    if (fabric.no_devx && (request.flags & MLX5_IB_ALLOC_UCTX_DEVX)) {
        return EOPNOTSUPP;
    }
    context->devx = request.flags & MLX5_IB_ALLOC_UCTX_DEVX;
    context->async_channel =
        command_out_channel(command, CHANNEL_VERBS, command_value(command, UVERBS_ATTR_CORE_OUT),
                            sizeof(core.async_fd));
    verbs_out(command, &core, sizeof(core), &reply, sizeof(reply));
    return context->async_channel ? 0 : EMFILE;
}

int verbs_query_device(struct command *command)
{
    __be64 guid = htobe64(port_guid(command->context->device));
    struct ib_uverbs_ex_query_device_resp core = {
        .base = {.fw_ver = 20ULL << 32 | 40 << 16 | 1000,
                 .node_guid = guid,
                 .sys_image_guid = guid,
                 .max_mr_size = UINT64_MAX,
                 .page_size_cap = ~0xfffULL,
                 .vendor_id = 0x02c9,
                 .vendor_part_id = PART_ID,
                 .max_qp = 1 << LOG_MAX_OBJECTS,
                 .max_qp_wr = 1 << LOG_MAX_QUEUE,
                 .device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                                     IBV_DEVICE_RC_RNR_NAK_GEN,
                 .max_sge = MAX_SGE,
                 .max_sge_rd = MAX_SGE,
                 .max_cq = 1 << LOG_MAX_OBJECTS,
                 .max_cqe = (1 << LOG_MAX_CQ) - 1,
                 .max_mr = 1 << 23,
                 .max_pd = 1 << LOG_MAX_OBJECTS,
                 .max_qp_rd_atom = 1 << LOG_MAX_READS,
                 .max_res_rd_atom = 1 << (LOG_MAX_READS + LOG_MAX_OBJECTS),
                 .max_qp_init_rd_atom = 1 << LOG_MAX_READS,
                 .atomic_cap = IBV_ATOMIC_HCA,
                 .max_ah = 1 << 23,
                 .max_srq = 1 << LOG_MAX_OBJECTS,
                 .max_srq_wr = (1 << LOG_MAX_QUEUE) - 1,
                 .max_srq_sge = MAX_SGE + 1,
                 .max_pkeys = 1,
                 .phys_port_cnt = 1},
        .response_length = MIN(sizeof(core), command_size(command, UVERBS_ATTR_CORE_OUT))};
    struct mlx5_ib_query_device_resp reply = {
        .response_length = MIN(sizeof(reply), command_size(command, UVERBS_ATTR_UHW_OUT)),
        .flags = MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT};

    core.device_cap_flags_ex = core.base.device_cap_flags;
    if (!fabric.no_tag_matching) {
        core.tm_caps = (struct ib_uverbs_tm_caps){.max_rndv_hdr_size = MAX_RNDV_HEADER,
                                                  .max_num_tags = (1 << LOG_MAX_TAGS) - 1,
                                                  .flags = IBV_TM_CAP_RC,
                                                  .max_ops = 1 << LOG_MAX_QUEUE,
                                                  .max_sge = 1};
    }
    verbs_out(command, &core, sizeof(core), &reply, sizeof(reply));
    return 0;
}

int verbs_query_port(struct command *command)
{
    enum {
        WIDTH_4X = 2,
        SPEED_EDR = 32,
        LINK_DISABLED = 3,
        LINK_UP = 5
    };
    const struct device *device = command->context->device;
    struct ib_uverbs_query_port request;
    struct ib_uverbs_query_port_resp reply = {
        .port_cap_flags = fabric.roce ? IBV_PORT_IP_BASED_GIDS : 0,
        .max_msg_sz = 1 << LOG_MAX_MESSAGE,
        .gid_tbl_len = port_gid_count(),
        .pkey_tbl_len = 1,
        .lid = port_lid(device),
        .sm_lid = !fabric.roce,
        .state = device->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port_mtu(),
        .max_vl_num = 1,
        .active_width = WIDTH_4X,
        .active_speed = SPEED_EDR,
        .phys_state = device->down ? LINK_DISABLED : LINK_UP,
        .link_layer = fabric.roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = fabric.roce ? IBV_QPF_GRH_REQUIRED : 0};

    verbs_in(command, &request, sizeof(request));
    if (request.port_num != 1) {
        return EINVAL;
    }
    verbs_out(command, &reply, sizeof(reply), NULL, 0);
    return 0;
}

struct capability {
    unsigned page;
    uct_mlx5_field_t field;
    unsigned value;
};

bool capabilities_fill(const struct device *device, unsigned page, void *capabilities)
{
    enum {
        GENERAL = UCT_MLX5_CAP_PAGE_GENERAL,
        ATOMIC = UCT_MLX5_CAP_PAGE_ATOMIC
    };
    bool tags = !fabric.no_tag_matching;
    const struct capability table[] = {
        {GENERAL, ifc_cmd_hca_cap_vhca_id, device->index},
        {GENERAL, ifc_cmd_hca_cap_log_max_srq_sz, LOG_MAX_QUEUE},
        {GENERAL, ifc_cmd_hca_cap_log_max_qp_sz, LOG_MAX_QUEUE},
        {GENERAL, ifc_cmd_hca_cap_log_max_qp, LOG_MAX_OBJECTS},
        {GENERAL, ifc_cmd_hca_cap_ece_support, device->ece != 0},
        {GENERAL, ifc_cmd_hca_cap_log_max_cq_sz, LOG_MAX_CQ},
        {GENERAL, ifc_cmd_hca_cap_fixed_buffer_size, 1},
        {GENERAL, ifc_cmd_hca_cap_log_max_klm_list_size, 11},
        {GENERAL, ifc_cmd_hca_cap_log_max_ra_req_dc, LOG_MAX_READS},
        {GENERAL, ifc_cmd_hca_cap_log_max_ra_res_dc, LOG_MAX_READS},
        {GENERAL, ifc_cmd_hca_cap_log_max_ra_req_qp, LOG_MAX_READS},
        {GENERAL, ifc_cmd_hca_cap_log_max_ra_res_qp, LOG_MAX_READS},
        {GENERAL, ifc_cmd_hca_cap_port_type, fabric.roce},
        {GENERAL, ifc_cmd_hca_cap_num_ports, 1},
        {GENERAL, ifc_cmd_hca_cap_log_max_msg, LOG_MAX_MESSAGE},
        {GENERAL, ifc_cmd_hca_cap_cqe_version, 1},
        {GENERAL, ifc_cmd_hca_cap_compact_address_vector, 1},
        {GENERAL, ifc_cmd_hca_cap_dc_req_scat_data_cqe, 1},
        {GENERAL, ifc_cmd_hca_cap_sctr_data_cqe, 1},
        {GENERAL, ifc_cmd_hca_cap_dct, 1},
        {GENERAL, ifc_cmd_hca_cap_roce, fabric.roce},
        {GENERAL, ifc_cmd_hca_cap_atomic, 1},
        {GENERAL, ifc_cmd_hca_cap_cq_oi, 1},
        {GENERAL, ifc_cmd_hca_cap_ud, 1},
        {GENERAL, ifc_cmd_hca_cap_rc, 1},
        {GENERAL, ifc_cmd_hca_cap_bf, 1},
        {GENERAL, ifc_cmd_hca_cap_log_bf_reg_size, LOG_BLUEFLAME_REGISTER},
        {GENERAL, ifc_cmd_hca_cap_init2_lag_tx_port_affinity, fabric.bond},
        {GENERAL, ifc_cmd_hca_cap_lag_tx_port_affinity, fabric.bond},
        {GENERAL, ifc_cmd_hca_cap_lag_dct, fabric.bond},
        {GENERAL, ifc_cmd_hca_cap_num_lag_ports, fabric.bond ? BOND_PORTS : 0},
        {GENERAL, ifc_cmd_hca_cap_max_wqe_sz_sq, MAX_SEND_WQE},
        {GENERAL, ifc_cmd_hca_cap_max_wqe_sz_rq, MAX_RECEIVE_WQE},
        {GENERAL, ifc_cmd_hca_cap_max_wqe_sz_sq_dc, MAX_SEND_WQE},
        {GENERAL, ifc_cmd_hca_cap_log_max_rmp, LOG_MAX_OBJECTS},
        {GENERAL, ifc_cmd_hca_cap_log_max_xrq, LOG_MAX_OBJECTS},
        {GENERAL, ifc_cmd_hca_cap_ext_stride_num_range, 1},
        {GENERAL, ifc_cmd_hca_cap_ib_striding_wq_cq_first_indication, 1},
        {GENERAL, ifc_cmd_hca_cap_tag_matching, tags},
        {GENERAL, ifc_cmd_hca_cap_rndv_offload_rc, tags},
        {GENERAL, ifc_cmd_hca_cap_rndv_offload_dc, tags},
        {GENERAL, ifc_cmd_hca_cap_log_tag_matching_list_sz, tags ? LOG_MAX_TAGS : 0},
        {ATOMIC, ifc_atomic_caps_atomic_req_8B_endianness_mode, 1}, /* the host's */
        {ATOMIC, ifc_atomic_caps_supported_atomic_req_8B_endianness_mode_1, 1},
        {ATOMIC, ifc_atomic_caps_atomic_operations, 0xf}, /* swap and add, plain and masked */
        {ATOMIC, ifc_atomic_caps_atomic_size_qp, 4 | 8},
        {ATOMIC, ifc_atomic_caps_atomic_size_dc, 4 | 8},
        {UCT_MLX5_CAP_PAGE_ROCE, ifc_roce_cap_r_roce_min_src_udp_port, UCT_MLX5_UDP_SPORT_MIN},
        {UCT_MLX5_CAP_PAGE_ROCE, ifc_roce_cap_r_roce_max_src_udp_port, UINT16_MAX},
    };
    bool known = page == UCT_MLX5_CAP_PAGE_GENERAL_2;

    for (size_t i = 0; i < COUNT_OF(table); i++) {
        if (table[i].page == page) {
            set(capabilities, table[i].field, table[i].value);
            known = true;
        }
    }
    return known;
}
