/* Where each field of the device's commands lies: X(layout, field, offset, width), in bits from
 * the most significant bit of the first byte. The names are those of the kernel's mlx5_ifc.h, and
 * test/mlx5sim checks the numbers against it. Include ifc.h rather than this file. */
#ifndef UCT_IB_MLX5_IFC_FIELDS_H
#define UCT_IB_MLX5_IFC_FIELDS_H

// clang-format off
/* A queue pair. */
#define UCT_MLX5_QPC_FIELDS(X) \
    X(qpc, state, 0x0, 4) \
    X(qpc, lag_tx_port_affinity, 0x4, 4) \
    X(qpc, st, 0x8, 8) \
    X(qpc, pm_state, 0x13, 2) \
    X(qpc, offload_type, 0x18, 4) \
    X(qpc, pd, 0x28, 24) \
    X(qpc, mtu, 0x40, 3) \
    X(qpc, log_msg_max, 0x43, 5) \
    X(qpc, log_rq_size, 0x49, 4) \
    X(qpc, log_rq_stride, 0x4d, 3) \
    X(qpc, no_sq, 0x50, 1) \
    X(qpc, log_sq_size, 0x51, 4) \
    X(qpc, ts_format, 0x58, 2) \
    X(qpc, counter_set_id, 0x60, 8) \
    X(qpc, uar_page, 0x68, 24) \
    X(qpc, user_index, 0x88, 24) \
    X(qpc, remote_qpn, 0xa8, 24) \
    X(qpc, primary_address_path, 0xc0, 352) \
    X(qpc, log_ack_req_freq, 0x380, 4) \
    X(qpc, log_sra_max, 0x388, 3) \
    X(qpc, retry_count, 0x38d, 3) \
    X(qpc, rnr_retry, 0x390, 3) \
    X(qpc, next_send_psn, 0x3c8, 24) \
    X(qpc, cqn_snd, 0x3e8, 24) \
    X(qpc, log_rra_max, 0x488, 3) \
    X(qpc, atomic_mode, 0x48c, 4) \
    X(qpc, rre, 0x490, 1) \
    X(qpc, rwe, 0x491, 1) \
    X(qpc, rae, 0x492, 1) \
    X(qpc, min_rnr_nak, 0x4a3, 5) \
    X(qpc, next_rcv_psn, 0x4a8, 24) \
    X(qpc, cqn_rcv, 0x4e8, 24) \
    X(qpc, dbr_addr, 0x500, 64) \
    X(qpc, q_key, 0x540, 32) \
    X(qpc, rq_type, 0x565, 3) \
    X(qpc, srqn_rmpn_xrqn, 0x568, 24) \
    X(qpc, hw_sq_wqebb_counter, 0x5a0, 16) \
    X(qpc, sw_sq_wqebb_counter, 0x5b0, 16) \
    X(qpc, cs_req, 0x630, 8) \
    X(qpc, cs_res, 0x638, 8) \
    X(qpc, dc_access_key, 0x640, 64) \
    X(qpc, dbr_umem_valid, 0x683, 1)

/* The path of a queue pair. */
#define UCT_MLX5_ADS_FIELDS(X) \
    X(ads, pkey_index, 0x10, 16) \
    X(ads, grh, 0x28, 1) \
    X(ads, mlid, 0x29, 7) \
    X(ads, rlid, 0x30, 16) \
    X(ads, ack_timeout, 0x40, 5) \
    X(ads, src_addr_index, 0x48, 8) \
    X(ads, stat_rate, 0x54, 4) \
    X(ads, hop_limit, 0x58, 8) \
    X(ads, tclass, 0x64, 8) \
    X(ads, flow_label, 0x6c, 20) \
    X(ads, rgid_rip, 0x80, 128) \
    X(ads, dscp, 0x10a, 6) \
    X(ads, udp_sport, 0x110, 16) \
    X(ads, eth_prio, 0x121, 3) \
    X(ads, sl, 0x124, 4) \
    X(ads, vhca_port_num, 0x128, 8) \
    X(ads, rmac_47_32, 0x130, 16) \
    X(ads, rmac_31_0, 0x140, 32)

/* A DC target. */
#define UCT_MLX5_DCTC_FIELDS(X) \
    X(dctc, state, 0x4, 4) \
    X(dctc, user_index, 0x28, 24) \
    X(dctc, cqn, 0x48, 24) \
    X(dctc, counter_set_id, 0x60, 8) \
    X(dctc, atomic_mode, 0x68, 4) \
    X(dctc, rre, 0x6c, 1) \
    X(dctc, rwe, 0x6d, 1) \
    X(dctc, rae, 0x6e, 1) \
    X(dctc, cs_res, 0x88, 8) \
    X(dctc, min_rnr_nak, 0x93, 5) \
    X(dctc, srqn_xrqn, 0xa8, 24) \
    X(dctc, pd, 0xc8, 24) \
    X(dctc, tclass, 0xe0, 8) \
    X(dctc, flow_label, 0xec, 20) \
    X(dctc, dc_access_key, 0x100, 64) \
    X(dctc, mtu, 0x145, 3) \
    X(dctc, port, 0x148, 8) \
    X(dctc, pkey_index, 0x150, 16) \
    X(dctc, my_addr_index, 0x168, 8) \
    X(dctc, hop_limit, 0x178, 8) \
    X(dctc, eth_prio, 0x1b5, 3) \
    X(dctc, dscp, 0x1ba, 6) \
    X(dctc, ece, 0x1e0, 32)

/* A completion queue. */
#define UCT_MLX5_CQC_FIELDS(X) \
    X(cqc, status, 0x0, 4) \
    X(cqc, dbr_umem_valid, 0x6, 1) \
    X(cqc, cqe_sz, 0x8, 3) \
    X(cqc, cc, 0xb, 1) \
    X(cqc, oi, 0xe, 1) \
    X(cqc, cqe_comp_en, 0x11, 1) \
    X(cqc, log_cq_size, 0x63, 5) \
    X(cqc, uar_page, 0x68, 24) \
    X(cqc, c_eqn_or_apu_element, 0xa0, 32) \
    X(cqc, dbr_addr, 0x1c0, 64)

/* The buffer of a shared receive queue. */
#define UCT_MLX5_WQ_FIELDS(X) \
    X(wq, wq_type, 0x0, 4) \
    X(wq, lwm, 0x30, 16) \
    X(wq, pd, 0x48, 24) \
    X(wq, dbr_addr, 0x80, 64) \
    X(wq, log_wq_stride, 0x10c, 4) \
    X(wq, log_wq_sz, 0x11b, 5) \
    X(wq, dbr_umem_valid, 0x120, 1) \
    X(wq, wq_umem_valid, 0x121, 1) \
    X(wq, log_wqe_num_of_strides, 0x134, 4) \
    X(wq, log_wqe_stride_size, 0x13d, 3)

/* A shared receive queue that can match tags. */
#define UCT_MLX5_XRQC_FIELDS(X) \
    X(xrqc, state, 0x0, 4) \
    X(xrqc, topology, 0x14, 4) \
    X(xrqc, offload, 0x1c, 4) \
    X(xrqc, user_index, 0x28, 24) \
    X(xrqc, cqn, 0x48, 24) \
    X(xrqc, tag_matching_topology_context, 0x100, 128) \
    X(xrqc, wq, 0x400, 1536)

/* A memory key. */
#define UCT_MLX5_MKC_FIELDS(X) \
    X(mkc, free, 0x1, 1) \
    X(mkc, access_mode_4_2, 0x3, 3) \
    X(mkc, relaxed_ordering_write, 0xd, 1) \
    X(mkc, a, 0x11, 1) \
    X(mkc, rw, 0x12, 1) \
    X(mkc, rr, 0x13, 1) \
    X(mkc, lw, 0x14, 1) \
    X(mkc, lr, 0x15, 1) \
    X(mkc, access_mode_1_0, 0x16, 2) \
    X(mkc, qpn, 0x20, 24) \
    X(mkc, mkey_7_0, 0x38, 8) \
    X(mkc, pd, 0x68, 24) \
    X(mkc, start_addr, 0x80, 64) \
    X(mkc, len, 0xc0, 64) \
    X(mkc, translations_octword_size, 0x1a0, 32) \
    X(mkc, log_page_size, 0x1db, 5)

/* Smaller contexts. */
#define UCT_MLX5_OTHER_FIELDS(X) \
    X(rmpc, state, 0x8, 4) \
    X(rmpc, basic_cyclic_rcv_wqe, 0x20, 1) \
    X(rmpc, wq, 0x180, 1536) \
    X(tag_matching_topology_context, log_matching_list_sz, 0x0, 4) \
    X(tag_matching_topology_context, append_next_index, 0x10, 16) \
    X(tag_matching_topology_context, sw_phase_cnt, 0x20, 16) \
    X(lagc, port_select_mode, 0x15, 3) \
    X(lagc, lag_state, 0x1d, 3)

/* Capability pages. */
#define UCT_MLX5_CAP_FIELDS(X) \
    X(cmd_hca_cap, vhca_id, 0x30, 16) \
    X(cmd_hca_cap, log_max_srq_sz, 0x80, 8) \
    X(cmd_hca_cap, log_max_qp_sz, 0x88, 8) \
    X(cmd_hca_cap, log_max_qp, 0x9b, 5) \
    X(cmd_hca_cap, ece_support, 0xa3, 1) \
    X(cmd_hca_cap, log_max_cq_sz, 0xc8, 8) \
    X(cmd_hca_cap, fixed_buffer_size, 0x108, 1) \
    X(cmd_hca_cap, log_max_klm_list_size, 0x11a, 6) \
    X(cmd_hca_cap, log_max_ra_req_dc, 0x12a, 6) \
    X(cmd_hca_cap, log_max_ra_res_dc, 0x13a, 6) \
    X(cmd_hca_cap, log_max_ra_req_qp, 0x14a, 6) \
    X(cmd_hca_cap, log_max_ra_res_qp, 0x15a, 6) \
    X(cmd_hca_cap, port_type, 0x1b6, 2) \
    X(cmd_hca_cap, num_ports, 0x1b8, 8) \
    X(cmd_hca_cap, log_max_msg, 0x1c3, 5) \
    X(cmd_hca_cap, init2_lag_tx_port_affinity, 0x1f8, 1) \
    X(cmd_hca_cap, cqe_version, 0x1fc, 4) \
    X(cmd_hca_cap, compact_address_vector, 0x200, 1) \
    X(cmd_hca_cap, dc_req_scat_data_cqe, 0x20c, 1) \
    X(cmd_hca_cap, sctr_data_cqe, 0x215, 1) \
    X(cmd_hca_cap, dct, 0x21a, 1) \
    X(cmd_hca_cap, roce, 0x21d, 1) \
    X(cmd_hca_cap, atomic, 0x21e, 1) \
    X(cmd_hca_cap, cq_oi, 0x220, 1) \
    X(cmd_hca_cap, ud, 0x23d, 1) \
    X(cmd_hca_cap, rc, 0x23f, 1) \
    X(cmd_hca_cap, bf, 0x260, 1) \
    X(cmd_hca_cap, log_bf_reg_size, 0x26b, 5) \
    X(cmd_hca_cap, lag_dct, 0x276, 2) \
    X(cmd_hca_cap, lag_tx_port_affinity, 0x278, 1) \
    X(cmd_hca_cap, num_lag_ports, 0x27c, 4) \
    X(cmd_hca_cap, max_wqe_sz_sq, 0x290, 16) \
    X(cmd_hca_cap, max_wqe_sz_rq, 0x2b0, 16) \
    X(cmd_hca_cap, max_wqe_sz_sq_dc, 0x2d0, 16) \
    X(cmd_hca_cap, basic_cyclic_rcv_wqe, 0x380, 1) \
    X(cmd_hca_cap, log_max_rmp, 0x383, 5) \
    X(cmd_hca_cap, ext_stride_num_range, 0x3a0, 1) \
    X(cmd_hca_cap, tag_matching, 0x5f0, 1) \
    X(cmd_hca_cap, rndv_offload_rc, 0x5f1, 1) \
    X(cmd_hca_cap, rndv_offload_dc, 0x5f2, 1) \
    X(cmd_hca_cap, log_tag_matching_list_sz, 0x5f3, 5) \
    X(cmd_hca_cap, log_max_xrq, 0x5fb, 5) \
    X(atomic_caps, atomic_req_8B_endianness_mode, 0x40, 2) \
    X(atomic_caps, supported_atomic_req_8B_endianness_mode_1, 0x46, 1) \
    X(atomic_caps, atomic_operations, 0x90, 16) \
    X(atomic_caps, atomic_size_qp, 0xb0, 16) \
    X(atomic_caps, atomic_size_dc, 0xd0, 16) \
    X(roce_cap, r_roce_max_src_udp_port, 0xc0, 16) \
    X(roce_cap, r_roce_min_src_udp_port, 0xd0, 16)

/* Commands and replies. RST2INIT, RTR2RTS, RTS2RTS, INIT2INIT and SQERR2RTS are laid out as
 * init2rtr_qp; 2RST and the query of any object as qp_2err_in. */
#define UCT_MLX5_COMMAND_FIELDS(X) \
    X(query_hca_cap_out, capability, 0x80, 32768) \
    X(query_lag_out, ctx, 0x40, 64) \
    X(create_mkey_in, memory_key_mkey_entry, 0x80, 512) \
    X(create_mkey_in, translations_octword_actual_size, 0x300, 32) \
    X(create_mkey_out, mkey_index, 0x48, 24) \
    X(create_cq_in, cq_context, 0x80, 512) \
    X(create_cq_in, cq_umem_valid, 0x2e0, 1) \
    X(create_cq_out, cqn, 0x48, 24) \
    X(create_qp_in, opcode, 0x0, 16) \
    X(create_qp_in, op_mod, 0x30, 16) \
    X(create_qp_in, ece, 0xa0, 32) \
    X(create_qp_in, qpc, 0xc0, 1856) \
    X(create_qp_in, wq_umem_valid, 0x860, 1) \
    X(create_qp_out, status, 0x0, 8) \
    X(create_qp_out, syndrome, 0x20, 32) \
    X(create_qp_out, qpn, 0x48, 24) \
    X(create_qp_out, ece, 0x60, 32) \
    X(init2rtr_qp_in, qpn, 0x48, 24) \
    X(init2rtr_qp_in, opt_param_mask, 0x80, 32) \
    X(init2rtr_qp_in, ece, 0xa0, 32) \
    X(init2rtr_qp_in, qpc, 0xc0, 1856) \
    X(init2rtr_qp_out, ece, 0x60, 32) \
    X(qp_2err_in, qpn, 0x48, 24) \
    X(query_qp_out, ece, 0xa0, 32) \
    X(query_qp_out, qpc, 0xc0, 1856) \
    X(create_dct_in, dct_context_entry, 0x80, 512) \
    X(create_dct_out, dctn, 0x48, 24) \
    X(create_dct_out, ece, 0x60, 32) \
    X(drain_dct_in, dctn, 0x48, 24) \
    X(query_dct_out, dct_context_entry, 0x80, 512) \
    X(create_rmp_in, ctx, 0x100, 1920) \
    X(create_rmp_out, rmpn, 0x48, 24) \
    X(create_xrq_in, xrq_context, 0x80, 2560) \
    X(create_xrq_out, xrqn, 0x48, 24)

#define UCT_MLX5_KERNEL_FIELDS(X) \
    UCT_MLX5_QPC_FIELDS(X) UCT_MLX5_ADS_FIELDS(X) UCT_MLX5_DCTC_FIELDS(X) UCT_MLX5_CQC_FIELDS(X) \
    UCT_MLX5_WQ_FIELDS(X) UCT_MLX5_XRQC_FIELDS(X) UCT_MLX5_MKC_FIELDS(X) \
    UCT_MLX5_OTHER_FIELDS(X) UCT_MLX5_CAP_FIELDS(X) UCT_MLX5_COMMAND_FIELDS(X)

/* Fields that the header of Linux 6.1 lacks, placed where UCX places them. */
#define UCT_MLX5_USER_FIELDS(X) \
    X(klm, byte_count, 0x0, 32) \
    X(klm, mkey, 0x20, 32) \
    X(klm, address, 0x40, 64) \
    X(qpc, dbr_umem_id, 0x720, 32) \
    X(dctc, offload_type, 0x18, 4) \
    X(cqc, dbr_umem_id, 0x20, 32) \
    X(wq, dbr_umem_id, 0x140, 32) \
    X(wq, wq_umem_id, 0x160, 32) \
    X(wq, wq_umem_offset, 0x180, 64) \
    X(xrqc, dc, 0x7f, 1) \
    X(cmd_hca_cap, ib_striding_wq_cq_first_indication, 0x225, 1) \
    X(create_cq_in, cq_umem_offset, 0x280, 64) \
    X(create_cq_in, cq_umem_id, 0x2c0, 32) \
    X(create_qp_in, wq_umem_offset, 0x800, 64) \
    X(create_qp_in, wq_umem_id, 0x840, 32) \
    X(set_xrq_dc_params_entry_in, xrqn, 0x48, 24) \
    X(set_xrq_dc_params_entry_in, ack_timeout, 0x83, 5) \
    X(set_xrq_dc_params_entry_in, mtu, 0x8d, 3) \
    X(set_xrq_dc_params_entry_in, pkey_table_index, 0x90, 16) \
    X(set_xrq_dc_params_entry_in, sl, 0xbc, 4) \
    X(set_xrq_dc_params_entry_in, dc_access_key, 0xc0, 64)

/* X(layout, size in bits) */
#define UCT_MLX5_KERNEL_LAYOUTS(X) \
    X(qpc, 0x740) \
    X(ads, 0x160) \
    X(dctc, 0x200) \
    X(cqc, 0x200) \
    X(wq, 0x600) \
    X(xrqc, 0xa00) \
    X(mkc, 0x200) \
    X(rmpc, 0x780) \
    X(tag_matching_topology_context, 0x80) \
    X(lagc, 0x40) \
    X(cmd_hca_cap, 0x800) \
    X(atomic_caps, 0x800) \
    X(roce_cap, 0x800) \
    X(query_hca_cap_in, 0x80) \
    X(query_hca_cap_out, 0x8080) \
    X(query_lag_in, 0x80) \
    X(query_lag_out, 0x80) \
    X(create_mkey_in, 0x880) \
    X(create_mkey_out, 0x80) \
    X(create_cq_in, 0x880) \
    X(create_cq_out, 0x80) \
    X(create_qp_in, 0x880) \
    X(create_qp_out, 0x80) \
    X(init2rtr_qp_in, 0x880) \
    X(init2rtr_qp_out, 0x80) \
    X(qp_2err_in, 0x80) \
    X(qp_2err_out, 0x80) \
    X(query_qp_out, 0x880) \
    X(create_dct_in, 0x400) \
    X(create_dct_out, 0x80) \
    X(drain_dct_in, 0x80) \
    X(query_dct_out, 0x400) \
    X(create_rmp_in, 0x880) \
    X(create_rmp_out, 0x80) \
    X(create_xrq_in, 0xa80) \
    X(create_xrq_out, 0x80)

#define UCT_MLX5_USER_LAYOUTS(X) \
    X(klm, 0x80) \
    X(set_xrq_dc_params_entry_in, 0x180)
// clang-format on

#endif
