/* Objects made by firmware commands. */
#include <uct/ib/mlx5/objects.h>

#include <ucs/async/async.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <uct/ib/iface.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOG_MAX_MESSAGE    30
#define LOG_ACK_EVERY      8 /* packets */
#define TIMESTAMPS_DEFAULT 1 /* a device that has only a real-time clock refuses 0 */
#define LOG_PACKETS_BASE   9
#define LOG_PACKET_BASE    6
#define REPLY_SIZE         ifc_create_qp_out_bytes

#define set uct_mlx5_ifc_set
#define get uct_mlx5_ifc_get
#define at  uct_mlx5_ifc_at

static struct ibv_context *context_of(const uct_mlx5_site_t *site)
{
    return site->port->device->context;
}

static int is_roce(const uct_mlx5_site_t *site)
{
    return site->port->address.network != UCT_IB_NETWORK_INFINIBAND;
}

static unsigned log2_of(size_t value)
{
    return value > 1 ? 63 - __builtin_clzll(value) : 0;
}

/* Passes on whether a command worked. The kernel may refuse one before the firmware sees it. */
static int check(int worked, const char *name, const void *reply)
{
    if (!worked && get(reply, ifc_mbox_out_status) != 0) {
        snprintf(uct_ib_firmware_error, sizeof(uct_ib_firmware_error),
                 "the firmware refused %s with status 0x%lx, syndrome 0x%lx", name,
                 get(reply, ifc_mbox_out_status), get(reply, ifc_mbox_out_syndrome));
        errno = EREMOTEIO;
    }
    return worked;
}

static int query_capabilities(uct_mlx5_site_t *site)
{
    uint8_t in[ifc_query_hca_cap_in_bytes] = {0}, out[ifc_query_hca_cap_out_bytes] = {0};

    set(in, ifc_mbox_in_opcode, UCT_MLX5_CMD_QUERY_HCA_CAP);
    set(in, ifc_mbox_in_op_mod, UCT_MLX5_CAP_PAGE_GENERAL << 1 | UCT_MLX5_CAP_CURRENT);
    errno = mlx5dv_devx_general_cmd(context_of(site), in, sizeof(in), out, sizeof(out));
    memcpy(site->devx.capabilities, at(out, ifc_query_hca_cap_out_capability),
           sizeof(site->devx.capabilities));
    return check(errno == 0, "QUERY_HCA_CAP", out);
}

/* With the kernel's set, our traffic shows in the port's hw_counters. Not every kernel tells it. */
static unsigned find_counter_set(struct ibv_qp *model)
{
    uint8_t in[ifc_qp_2err_in_bytes] = {0}, out[ifc_query_qp_out_bytes] = {0};

    set(in, ifc_mbox_in_opcode, UCT_MLX5_CMD_QUERY_QP);
    set(in, ifc_qp_2err_in_qpn, model->qp_num);
    return mlx5dv_devx_qp_query(model, in, sizeof(in), out, sizeof(out)) == 0
               ? get(at(out, ifc_query_qp_out_qpc), ifc_qpc_counter_set_id)
               : 0;
}

/* A virtual machine may be unable to combine writes, and then has no BlueFlame. */
static int open_site(uct_mlx5_site_t *site)
{
    struct mlx5dv_pd pd = {0};
    struct mlx5dv_obj objects = {.pd = {site->port->device->pd, &pd}};

    if (!query_capabilities(site) || (errno = mlx5dv_init_obj(&objects, MLX5DV_OBJ_PD)) != 0) {
        return 0;
    }
    site->devx.pd = pd.pdn;
    site->devx.counter_set = find_counter_set(site->model);
    if (site->port->is_bond && get(site->devx.capabilities, ifc_cmd_hca_cap_lag_tx_port_affinity)) {
        site->devx.bond_ports = get(site->devx.capabilities, ifc_cmd_hca_cap_num_lag_ports);
        site->devx.last_bond_port = getpid(); /* so that processes start on different ones */
    }
    site->devx.uar = mlx5dv_devx_alloc_uar(context_of(site), MLX5DV_UAR_ALLOC_TYPE_BF);
    site->devx.doorbell.blueflame =
        site->devx.uar && get(site->devx.capabilities, ifc_cmd_hca_cap_bf) ? UCT_MLX5_BLUEFLAME_SIZE
                                                                           : 0;
    if (site->devx.uar == NULL &&
        !(site->devx.uar = mlx5dv_devx_alloc_uar(context_of(site), MLX5DV_UAR_ALLOC_TYPE_NC))) {
        return 0;
    }
    site->devx.doorbell.address = site->devx.uar->reg_addr;
    return 1;
}

static void close_site(uct_mlx5_site_t *site)
{
    if (site->devx.errors != NULL) {
        ucs_async_remove_handler(site->devx.errors->fd, 1);
        mlx5dv_devx_destroy_event_channel(site->devx.errors);
    }
    if (site->devx.channel != NULL) {
        mlx5dv_devx_destroy_event_channel(site->devx.channel);
    }
    if (site->devx.uar != NULL) {
        mlx5dv_devx_free_uar(site->devx.uar);
    }
}

/* A queue's doorbell record follows its buffer, in the same registered memory. */
static int allocate(uct_mlx5_site_t *site, uct_mlx5_object_t *object, size_t size)
{
    size_t total = size + UCS_SYS_CACHE_LINE_SIZE;
    char *buffer = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (buffer == MAP_FAILED) {
        return 0;
    }
    madvise(buffer, total, MADV_DONTFORK);
    object->buffer = buffer;
    object->record = (__be32 *)(buffer + size);
    object->mapped = total;
    object->umem = mlx5dv_devx_umem_reg(context_of(site), buffer, total, IBV_ACCESS_LOCAL_WRITE);
    if (object->umem == NULL && uct_ib_make_way(site->port->device)) {
        object->umem =
            mlx5dv_devx_umem_reg(context_of(site), buffer, total, IBV_ACCESS_LOCAL_WRITE);
    }
    return object->umem != NULL;
}

static size_t record_offset(const uct_mlx5_object_t *object)
{
    return (char *)object->record - object->buffer;
}

/* Every reply has the new object's number in the same place. */
static int submit(uct_mlx5_site_t *site, uct_mlx5_object_t *object, const char *name,
                  unsigned opcode, void *in, size_t size)
{
    uint8_t out[REPLY_SIZE] = {0};

    set(in, ifc_mbox_in_opcode, opcode);
    object->handle = mlx5dv_devx_obj_create(context_of(site), in, size, out, sizeof(out));
    object->number = get(out, ifc_create_qp_out_qpn);
    return check(object->handle != NULL, name, out);
}

static int change(uct_mlx5_object_t *object, const char *name, unsigned opcode, void *in,
                  size_t size, uint8_t out[REPLY_SIZE])
{
    memset(out, 0, REPLY_SIZE);
    set(in, ifc_mbox_in_opcode, opcode);
    set(in, ifc_qp_2err_in_qpn, object->number);
    errno = mlx5dv_devx_obj_modify(object->handle, in, size, out, REPLY_SIZE);
    return check(errno == 0, name, out);
}

static int subscribe(uct_mlx5_site_t *site, uint16_t event,
                     struct mlx5dv_devx_event_channel **channel_p)
{
    *channel_p = mlx5dv_devx_create_event_channel(
        context_of(site), MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA);
    if (*channel_p == NULL) {
        return 0;
    }
    fcntl((*channel_p)->fd, F_SETFL, O_NONBLOCK);
    errno = mlx5dv_devx_subscribe_devx_event(*channel_p, site->cq.handle, sizeof(event), &event, 0);
    return errno == 0;
}

static void on_fatal_event(int fd, ucs_event_set_types_t events UCS_V_UNUSED, void *device)
{
    ucs_async_modify_handler(fd, 0);
    ucs_error("%s: one of its shared queues has failed; see dmesg",
              ((uct_ib_device_t *)device)->name);
    uct_ib_fail_ifaces(device);
}

/* Verbs reports nothing of an object that DEVX made. */
static int watch_cq(uct_mlx5_site_t *site)
{
    if (!subscribe(site, UCT_MLX5_EVENT_COMPLETION, &site->devx.channel) ||
        !subscribe(site, UCT_MLX5_EVENT_CQ_ERROR, &site->devx.errors)) {
        return 0;
    }
    site->cq_fd = site->devx.channel->fd;
    errno = ENOMEM;
    return ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, site->devx.errors->fd,
                                       UCS_EVENT_SET_EVREAD, on_fatal_event, site->port->device,
                                       NULL) == UCS_OK;
}

static unsigned take_events(uct_mlx5_site_t *site)
{
    struct mlx5dv_devx_async_event_hdr event;
    unsigned count = 0;

    while (mlx5dv_devx_get_event(site->devx.channel, &event, sizeof(event)) > 0) {
        count++;
    }
    return count;
}

static int create_cq(uct_mlx5_site_t *site, uct_mlx5_object_t *cq)
{
    uint8_t in[ifc_create_cq_in_bytes] = {0};
    void *cqc = at(in, ifc_create_cq_in_cq_context);
    uint32_t event_queue;

    if (!allocate(site, cq, cq->length * sizeof(uct_mlx5_cq_entry_t)) ||
        (errno = mlx5dv_devx_query_eqn(context_of(site), 0, &event_queue)) != 0) {
        return 0;
    }
    set(in, ifc_create_cq_in_cq_umem_id, cq->umem->umem_id);
    set(cqc, ifc_cqc_dbr_umem_id, cq->umem->umem_id);
    set(cqc, ifc_cqc_dbr_addr, record_offset(cq));
    set(cqc, ifc_cqc_cqe_sz, log2_of(sizeof(uct_mlx5_cq_entry_t) / sizeof(struct mlx5_cqe64)));
    set(cqc, ifc_cqc_log_cq_size, log2_of(cq->length));
    set(cqc, ifc_cqc_uar_page, site->devx.uar->page_id);
    set(cqc, ifc_cqc_c_eqn_or_apu_element, event_queue);
    site->cq_uar = site->devx.uar->base_addr;
    return submit(site, cq, "CREATE_CQ", UCT_MLX5_CMD_CREATE_CQ, in, sizeof(in)) && watch_cq(site);
}

static void describe_wq(const uct_mlx5_site_t *site, const uct_mlx5_object_t *srq, void *wq)
{
    set(wq, ifc_wq_pd, site->devx.pd);
    set(wq, ifc_wq_log_wq_sz, log2_of(srq->length));
    set(wq, ifc_wq_log_wq_stride, log2_of(site->srq_stride));
    set(wq, ifc_wq_wq_umem_id, srq->umem->umem_id);
    set(wq, ifc_wq_dbr_umem_id, srq->umem->umem_id);
    set(wq, ifc_wq_dbr_addr, record_offset(srq));
    if (site->packets > 0) {
        set(wq, ifc_wq_wq_type, UCT_MLX5_WQ_TYPE_STRIDING);
        set(wq, ifc_wq_log_wqe_num_of_strides, log2_of(site->packets) - LOG_PACKETS_BASE);
        set(wq, ifc_wq_log_wqe_stride_size, log2_of(site->receive_size) - LOG_PACKET_BASE);
    }
}

static int create_srq(uct_mlx5_site_t *site, uct_mlx5_object_t *srq)
{
    uint8_t in[ifc_create_xrq_in_bytes] = {0};
    void *rmpc = at(in, ifc_create_rmp_in_ctx), *xrqc = at(in, ifc_create_xrq_in_xrq_context);

    /* A header and a segment for each packet, rounded up to a power of two. */
    site->srq_stride = 2ul * UCT_MLX5_SEG_SIZE * ucs_max(site->packets, 1u);
    if (!allocate(site, srq, srq->length * site->srq_stride)) {
        return 0;
    }
    if (site->num_tags == 0) {
        set(rmpc, ifc_rmpc_state, UCT_MLX5_RMP_STATE_READY);
        describe_wq(site, srq, at(rmpc, ifc_rmpc_wq));
        return submit(site, srq, "CREATE_RMP", UCT_MLX5_CMD_CREATE_RMP, in,
                      ifc_create_rmp_in_bytes);
    }
    set(xrqc, ifc_xrqc_topology, UCT_MLX5_TOPOLOGY_TAG_MATCHING);
    set(xrqc, ifc_xrqc_offload, UCT_MLX5_OFFLOAD_RNDV);
    set(xrqc, ifc_xrqc_dc, site->dc_key != 0);
    set(xrqc, ifc_xrqc_cqn, site->cq.number);
    set(at(xrqc, ifc_xrqc_tag_matching_topology_context),
        ifc_tag_matching_topology_context_log_matching_list_sz, log2_of(site->num_tags) + 1);
    describe_wq(site, srq, at(xrqc, ifc_xrqc_wq));
    return submit(site, srq, "CREATE_XRQ", UCT_MLX5_CMD_CREATE_XRQ, in, sizeof(in));
}

static int to_init(uct_mlx5_site_t *site, uct_mlx5_object_t *qp)
{
    uint8_t in[ifc_init2rtr_qp_in_bytes] = {0}, out[REPLY_SIZE];
    void *qpc = at(in, ifc_init2rtr_qp_in_qpc), *ads = at(qpc, ifc_qpc_primary_address_path);

    set(qpc, ifc_qpc_pm_state, UCT_MLX5_PM_STATE_MIGRATED);
    set(qpc, ifc_qpc_rwe, qp->kind == UCT_MLX5_RC);
    set(qpc, ifc_qpc_counter_set_id, site->devx.counter_set);
    set(ads, ifc_ads_vhca_port_num, site->port->number);
    set(ads, ifc_ads_pkey_index, is_roce(site) ? 0 : site->port->pkey_index);
    return change(qp, "RST2INIT_QP", UCT_MLX5_CMD_RST2INIT_QP, in, sizeof(in), out);
}

/* A queue pair of no length is one on which the device itself carries out rendezvous. */
static int create_qp(uct_mlx5_site_t *site, uct_mlx5_object_t *qp)
{
    uint8_t in[ifc_create_qp_in_bytes] = {0};
    void *qpc = at(in, ifc_create_qp_in_qpc);
    int is_rc = qp->kind == UCT_MLX5_RC;

    if (!allocate(site, qp, (size_t)qp->length * MLX5_SEND_WQE_BB)) {
        return 0;
    }
    qp->doorbell = &site->devx.doorbell;
    set(in, ifc_create_qp_in_ece, site->has_ece ? UCT_MLX5_ECE_TRIGGER : 0);
    set(in, ifc_create_qp_in_wq_umem_id, qp->umem->umem_id);
    set(qpc, ifc_qpc_dbr_umem_id, qp->umem->umem_id);
    set(qpc, ifc_qpc_dbr_addr, record_offset(qp));
    set(qpc, ifc_qpc_st, is_rc ? UCT_MLX5_ST_RC : UCT_MLX5_ST_DCI);
    set(qpc, ifc_qpc_pm_state, UCT_MLX5_PM_STATE_MIGRATED);
    set(qpc, ifc_qpc_pd, site->devx.pd);
    set(qpc, ifc_qpc_uar_page, site->devx.uar->page_id);
    set(qpc, ifc_qpc_ts_format, TIMESTAMPS_DEFAULT);
    set(qpc, ifc_qpc_cqn_snd, site->cq.number);
    set(qpc, ifc_qpc_cqn_rcv, site->cq.number);
    set(qpc, ifc_qpc_log_sq_size, log2_of(qp->length));
    set(qpc, ifc_qpc_no_sq, qp->length == 0);
    set(qpc, ifc_qpc_offload_type, qp->length == 0 ? UCT_MLX5_OFFLOAD_RNDV : 0);
    set(qpc, ifc_qpc_rq_type, is_rc ? UCT_MLX5_RQ_TYPE_SHARED : UCT_MLX5_RQ_TYPE_NONE);
    set(qpc, ifc_qpc_srqn_rmpn_xrqn, is_rc ? site->srq.number : 0);
    set(qpc, ifc_qpc_cs_res, is_rc ? UCT_MLX5_CS_RES_64 : 0);
    return submit(site, qp, "CREATE_QP", UCT_MLX5_CMD_CREATE_QP, in, sizeof(in)) &&
           to_init(site, qp);
}

static int create(uct_mlx5_site_t *site, uct_mlx5_object_t *object)
{
    return object->kind == UCT_MLX5_CQ    ? create_cq(site, object)
           : object->kind == UCT_MLX5_SRQ ? create_srq(site, object)
                                          : object->kind == UCT_MLX5_DCT || create_qp(site, object);
}

static unsigned dscp_of(const uct_mlx5_site_t *site, const struct ibv_ah_attr *route)
{
    return site->port->address.network == UCT_IB_NETWORK_ROCE_V2 ? route->grh.traffic_class >> 2
                                                                 : 0;
}

static int describe_path(const uct_mlx5_site_t *site, const uct_ib_path_t *path, void *ads)
{
    const struct ibv_ah_attr *route = &path->route;
    struct mlx5_wqe_av address;

    set(ads, ifc_ads_vhca_port_num, route->port_num);
    if (route->is_global) {
        memcpy(at(ads, ifc_ads_rgid_rip), &route->grh.dgid, sizeof(route->grh.dgid));
        set(ads, ifc_ads_src_addr_index, route->grh.sgid_index);
        set(ads, ifc_ads_hop_limit, route->grh.hop_limit);
        set(ads, ifc_ads_tclass, route->grh.traffic_class);
    }
    if (!is_roce(site)) {
        set(ads, ifc_ads_grh, route->is_global);
        set(ads, ifc_ads_rlid, route->dlid);
        return 1;
    }
    if (!uct_mlx5_find_address(site->port, path, &address)) {
        return 0;
    }
    memcpy(at(ads, ifc_ads_rmac_47_32), address.rmac, sizeof(address.rmac));
    set(ads, ifc_ads_udp_sport, be16toh(address.rlid));
    set(ads, ifc_ads_dscp, dscp_of(site, route));
    return 1;
}

/* An initiator has no path of its own, since each of its WQEs brings one. */
static int to_rtr(uct_mlx5_site_t *site, uct_mlx5_object_t *qp, uct_ib_connection_t *connection)
{
    uint8_t in[ifc_init2rtr_qp_in_bytes] = {0}, out[REPLY_SIZE];
    void *qpc = at(in, ifc_init2rtr_qp_in_qpc), *ads = at(qpc, ifc_qpc_primary_address_path);
    unsigned options = UCT_MLX5_OPT_RAE;

    set(in, ifc_init2rtr_qp_in_ece, connection->ece.options);
    set(qpc, ifc_qpc_pm_state, UCT_MLX5_PM_STATE_MIGRATED);
    set(qpc, ifc_qpc_mtu, connection->path.mtu);
    set(qpc, ifc_qpc_log_msg_max, LOG_MAX_MESSAGE);
    set(qpc, ifc_qpc_atomic_mode, UCT_MLX5_ATOMIC_MODE_8B);
    set(qpc, ifc_qpc_rae, 1);
    set(ads, is_roce(site) ? ifc_ads_eth_prio : ifc_ads_sl, connection->path.route.sl);
    if (qp->kind == UCT_MLX5_RC) {
        options |= UCT_MLX5_OPT_RRE | UCT_MLX5_OPT_RWE;
        set(qpc, ifc_qpc_rre, 1);
        set(qpc, ifc_qpc_rwe, 1);
        set(qpc, ifc_qpc_remote_qpn, connection->remote_qpn);
        set(qpc, ifc_qpc_next_rcv_psn, connection->receive_psn);
        set(qpc, ifc_qpc_log_rra_max, log2_of(connection->reads));
        set(qpc, ifc_qpc_min_rnr_nak, connection->patience.rnr_timer);
    }
    if (site->devx.bond_ports > 0) {
        options |= UCT_MLX5_OPT_LAG_TX_AFFINITY;
        set(qpc, ifc_qpc_lag_tx_port_affinity,
            1 + ++site->devx.last_bond_port % site->devx.bond_ports);
    }
    set(in, ifc_init2rtr_qp_in_opt_param_mask, options);
    if ((qp->kind == UCT_MLX5_RC && !describe_path(site, &connection->path, ads)) ||
        !change(qp, "INIT2RTR_QP", UCT_MLX5_CMD_INIT2RTR_QP, in, sizeof(in), out)) {
        return 0;
    }
    if (connection->ece.options != 0) {
        connection->ece.options = get(out, ifc_init2rtr_qp_out_ece);
    }
    return 1;
}

static int to_rts(uct_mlx5_object_t *qp, const uct_ib_connection_t *connection)
{
    uint8_t in[ifc_init2rtr_qp_in_bytes] = {0}, out[REPLY_SIZE];
    void *qpc = at(in, ifc_init2rtr_qp_in_qpc);

    set(qpc, ifc_qpc_pm_state, UCT_MLX5_PM_STATE_MIGRATED);
    set(qpc, ifc_qpc_next_send_psn, connection->send_psn);
    set(qpc, ifc_qpc_log_sra_max, log2_of(connection->reads));
    set(qpc, ifc_qpc_retry_count, connection->patience.retries);
    set(qpc, ifc_qpc_rnr_retry, connection->patience.rnr_retries);
    set(qpc, ifc_qpc_log_ack_req_freq, LOG_ACK_EVERY);
    set(at(qpc, ifc_qpc_primary_address_path), ifc_ads_ack_timeout, connection->patience.timeout);
    return change(qp, "RTR2RTS_QP", UCT_MLX5_CMD_RTR2RTS_QP, in, sizeof(in), out);
}

/* For the reads that the device makes itself, in a rendezvous. */
static int set_dc_parameters(uct_mlx5_site_t *site, const uct_ib_connection_t *connection)
{
    uint8_t in[ifc_set_xrq_dc_params_entry_in_bytes] = {0}, out[REPLY_SIZE];

    set(in, ifc_set_xrq_dc_params_entry_in_pkey_table_index,
        is_roce(site) ? 0 : site->port->pkey_index);
    set(in, ifc_set_xrq_dc_params_entry_in_mtu, connection->path.mtu);
    set(in, ifc_set_xrq_dc_params_entry_in_sl, connection->path.route.sl);
    set(in, ifc_set_xrq_dc_params_entry_in_ack_timeout, connection->patience.timeout);
    set(in, ifc_set_xrq_dc_params_entry_in_dc_access_key, site->dc_key);
    return change(&site->srq, "SET_XRQ_DC_PARAMS_ENTRY", UCT_MLX5_CMD_SET_XRQ_DC_PARAMS_ENTRY, in,
                  sizeof(in), out);
}

static int create_dct(uct_mlx5_site_t *site, uct_mlx5_object_t *dct,
                      const uct_ib_connection_t *connection)
{
    uint8_t in[ifc_create_dct_in_bytes] = {0};
    void *dctc = at(in, ifc_create_dct_in_dct_context_entry);
    const struct ibv_ah_attr *route = &connection->path.route;

    set(dctc, ifc_dctc_pd, site->devx.pd);
    set(dctc, ifc_dctc_counter_set_id, site->devx.counter_set);
    set(dctc, ifc_dctc_cqn, site->cq.number);
    set(dctc, ifc_dctc_srqn_xrqn, site->srq.number);
    set(dctc, ifc_dctc_offload_type, site->num_tags > 0 ? UCT_MLX5_OFFLOAD_RNDV : 0);
    set(dctc, ifc_dctc_dc_access_key, site->dc_key);
    set(dctc, ifc_dctc_cs_res, UCT_MLX5_CS_RES_64);
    set(dctc, ifc_dctc_rre, 1);
    set(dctc, ifc_dctc_rwe, 1);
    set(dctc, ifc_dctc_rae, 1);
    set(dctc, ifc_dctc_atomic_mode, UCT_MLX5_ATOMIC_MODE_8B);
    set(dctc, ifc_dctc_port, route->port_num);
    set(dctc, ifc_dctc_pkey_index, is_roce(site) ? 0 : site->port->pkey_index);
    set(dctc, ifc_dctc_mtu, connection->path.mtu);
    set(dctc, ifc_dctc_min_rnr_nak, connection->patience.rnr_timer);
    set(dctc, ifc_dctc_ece, connection->ece.options);
    if (route->is_global) {
        set(dctc, ifc_dctc_my_addr_index, route->grh.sgid_index);
        set(dctc, ifc_dctc_hop_limit, route->grh.hop_limit);
        set(dctc, ifc_dctc_tclass, route->grh.traffic_class);
        set(dctc, ifc_dctc_dscp, dscp_of(site, route));
    }
    return (site->num_tags == 0 || set_dc_parameters(site, connection)) &&
           submit(site, dct, "CREATE_DCT", UCT_MLX5_CMD_CREATE_DCT, in, sizeof(in));
}

static int connect_qp(uct_mlx5_site_t *site, uct_mlx5_object_t *qp, uct_ib_connection_t *connection)
{
    return qp->kind == UCT_MLX5_DCT ? create_dct(site, qp, connection)
                                    : to_rtr(site, qp, connection) && to_rts(qp, connection);
}

static void halt(uct_mlx5_object_t *qp)
{
    uint8_t in[ifc_qp_2err_in_bytes] = {0}, out[REPLY_SIZE];

    change(qp, "2ERR_QP", UCT_MLX5_CMD_2ERR_QP, in, sizeof(in), out);
}

static void destroy(uct_mlx5_object_t *object)
{
    if (object->handle != NULL) {
        mlx5dv_devx_obj_destroy(object->handle);
    }
    if (object->umem != NULL) {
        mlx5dv_devx_umem_dereg(object->umem);
    }
    if (object->mapped > 0) {
        munmap(object->buffer, object->mapped);
    }
}

const uct_mlx5_way_t uct_mlx5_by_devx = {"DEVX",     open_site, close_site, create,
                                         connect_qp, halt,      destroy,    take_events};
