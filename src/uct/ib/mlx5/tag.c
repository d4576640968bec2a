/* Setting tag matching up, where it is wanted and the device has it. */
#include <uct/ib/mlx5/cq.h>
#include <uct/ib/mlx5/ring.h>
#include <uct/ib/mlx5/tag.h>

#include <ucs/debug/log.h>

#include <stdlib.h>

#define PACKETS_IN_WQE 8
#define MAX_TAGS       4095

static int can(const uct_mlx5_iface_t *iface, uct_mlx5_field_t capability)
{
    return uct_mlx5_ifc_get(iface->site.devx.capabilities, capability) != 0;
}

static const char *why_not(const uct_mlx5_iface_t *iface, const struct ibv_tm_caps *caps,
                           const uct_mlx5_way_t *way)
{
    int is_dc = iface->super.kind & UCT_IB_KIND_DC;

    if (caps->max_num_tags == 0 || caps->max_rndv_hdr_size < UCT_TAG_INLINE_SIZE ||
        !(caps->flags & IBV_TM_CAP_RC)) {
        return "the device cannot match tags";
    }
    /* libmlx5 connects a queue pair of its own to such an SRQ, and gives it no GRH. */
    if (way == &uct_mlx5_by_verbs &&
        (is_dc || iface->super.port.address.network != UCT_IB_NETWORK_INFINIBAND)) {
        return "on DC and on RoCE it needs DEVX";
    }
    return is_dc && !can(iface, ifc_cmd_hca_cap_rndv_offload_dc) ? "the device has none for DC"
                                                                 : NULL;
}

void uct_mlx5_tags_plan(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config,
                        const uct_iface_params_t *params, const uct_mlx5_way_t *srq_way)
{
    const uint64_t callbacks =
        UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB | UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB;
    uct_mlx5_site_t *site = &iface->site;
    struct ibv_device_attr_ex attr = {0};
    const char *reason;

    if (!config->matches_tags || config->num_tags == 0 ||
        (params->field_mask & callbacks) != callbacks) {
        return;
    }
    ibv_query_device_ex(site->port->device->context, NULL, &attr);
    if ((reason = why_not(iface, &attr.tm_caps, srq_way)) != NULL) {
        ucs_diag("%s: going on without tag offload: %s", site->port->name, reason);
        return;
    }
    iface->super.kind |= UCT_IB_KIND_MATCHES_TAGS;
    site->num_tags =
        ucs_min(ucs_min(config->num_tags, attr.tm_caps.max_num_tags), (unsigned)MAX_TAGS);
    site->receive_size += UCS_SYS_CACHE_LINE_SIZE; /* for the header */
    if (config->splits_packets != UCS_NO && srq_way == &uct_mlx5_by_devx &&
        can(iface, ifc_cmd_hca_cap_ext_stride_num_range) &&
        can(iface, ifc_cmd_hca_cap_ib_striding_wq_cq_first_indication)) {
        site->packets = PACKETS_IN_WQE;
        site->receive_size = 128ul << site->port->address.mtu;
    } else if (config->splits_packets == UCS_YES) {
        ucs_warn("%s: going on without UCX_RC_TM_MP_SRQ_ENABLE, which needs DEVX and a device that "
                 "has it",
                 site->port->name);
    }
}

static uint32_t name_link(const uct_link_t *link)
{
    return ((const uct_ib_link_t *)link)->peer.handle;
}

static uct_link_t *claim_link(uct_base_iface_t *base, uint32_t name)
{
    uct_ib_iface_t *iface = (uct_ib_iface_t *)base;
    uct_ib_link_t *link = uct_ib_handles_find(&iface->handles, name);

    if (link == NULL || link->is_deaf || link->has_ended) {
        return NULL;
    }
    if (link->state == UCT_IB_LINK_ANSWERED) {
        uct_ib_link_set_state(link, UCT_IB_LINK_UP);
    }
    uct_ib_link_owe(iface, link);
    return &link->super;
}

/* Commands go to the SRQ through a queue pair that is connected to itself. */
static int open_commands(uct_mlx5_iface_t *iface, const uct_mlx5_way_t *way)
{
    uct_mlx5_tags_t *tags = iface->tags;
    uct_ib_connection_t loop = uct_mlx5_loop(iface);
    unsigned length = UCT_MLX5_QUEUE_BLOCKS;

    while (length <= 2 * iface->site.num_tags + 1) {
        length *= 2;
    }
    if (!uct_mlx5_ring_create(iface, &tags->commands, way, UCT_MLX5_RC, length)) {
        return 0;
    }
    loop.remote_qpn = tags->commands.qp.number;
    return way->connect(&iface->site, &tags->commands.qp, &loop) &&
           (tags->under_way = calloc(tags->commands.qp.length, sizeof(void *))) != NULL;
}

int uct_mlx5_tags_open(uct_mlx5_iface_t *iface, const uct_iface_params_t *params,
                       const uct_mlx5_way_t *way)
{
    unsigned count = iface->site.num_tags;
    uct_mlx5_tags_t *tags = iface->tags = calloc(1, sizeof(*tags));

    if (tags == NULL || !(tags->entries = calloc(count + 1, sizeof(*tags->entries))) ||
        !(tags->packets_seen = calloc(iface->site.srq.length, 1)) || !open_commands(iface, way)) {
        return 0;
    }
    for (unsigned i = 0; i < count; i++) {
        tags->entries[i].next_free = &tags->entries[i + 1];
    }
    tags->first_free = tags->entries;
    tags->last_free = &tags->entries[count];
    tags->on_eager = params->eager_cb;
    tags->on_rendezvous = params->rndv_cb;
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG) {
        tags->eager_arg = params->eager_arg;
    }
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG) {
        tags->rendezvous_arg = params->rndv_arg;
    }
    tags->ops =
        (uct_tag_ops_t){.max_length = iface->super.port.max_message - sizeof(struct ibv_tmh),
                        .max_header = UCT_TAG_INLINE_SIZE - uct_mlx5_rendezvous_size(iface),
                        .max_posted = count,
                        .send = uct_mlx5_tag_send,
                        .withdraw = uct_mlx5_tag_withdraw,
                        .name = name_link,
                        .claim = claim_link,
                        .find_offer = uct_mlx5_tag_find_offer,
                        .is_full = uct_mlx5_tag_list_is_full,
                        .post = uct_mlx5_tag_post,
                        .cancel = uct_mlx5_tag_cancel,
                        .recall = uct_mlx5_tag_recall};
    iface->super.super.tags = &tags->ops;
    return 1;
}

void uct_mlx5_tags_close(uct_mlx5_iface_t *iface)
{
    uct_mlx5_tags_t *tags = iface->tags;

    if (tags != NULL) {
        uct_mlx5_tag_drop_assemblies(iface, 0);
        uct_mlx5_ring_destroy(&tags->commands);
        free(tags->under_way);
        free(tags->packets_seen);
        free(tags->entries);
        free(tags);
    }
}

void uct_mlx5_tags_query(const uct_mlx5_iface_t *iface, uct_iface_attr_t *attr)
{

    if (iface->tags == NULL) {
        return;
    }
    attr->cap.flags |= UCT_IFACE_FLAG_TAG_EAGER_SHORT | UCT_IFACE_FLAG_TAG_EAGER_BCOPY |
                       UCT_IFACE_FLAG_TAG_EAGER_ZCOPY | UCT_IFACE_FLAG_TAG_RNDV_ZCOPY;
    attr->cap.tag.recv.max_outstanding = iface->site.num_tags;
    attr->cap.tag.recv.max_zcopy = attr->cap.tag.rndv.max_zcopy = iface->tags->ops.max_length;
    attr->cap.tag.recv.max_iov = attr->cap.tag.eager.max_iov = attr->cap.tag.rndv.max_iov = 1;
    attr->cap.tag.eager.max_short = attr->cap.tag.eager.max_bcopy = UCT_IB_FRAME_SIZE;
    attr->cap.tag.eager.max_zcopy =
        iface->site.packets ? iface->tags->ops.max_length : UCT_IB_FRAME_SIZE;
    attr->cap.tag.rndv.max_hdr = iface->tags->ops.max_header;
}

/* A receive that fails in another way may have had a posted tag's buffer, and none of the SRQ's. */
static void on_error(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    const struct mlx5_err_cqe *error = (const struct mlx5_err_cqe *)cqe;

    if (uct_mlx5_cqe_qpn(cqe) == iface->tags->commands.qp.number) {
        ucs_error("%s: its tag list has failed, with syndrome 0x%x; unset UCX_RC_TM_ENABLE",
                  iface->super.port.name, error->syndrome);
        uct_ib_fail_ifaces(iface->super.port.device);
    } else if (cqe->op_own >> 4 == MLX5_CQE_RESP_ERR &&
               (error->syndrome == MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR ||
                (error->syndrome == MLX5_CQE_SYNDROME_WR_FLUSH_ERR && iface->site.packets == 0))) {
        uct_mlx5_tag_free_packet(iface, cqe);
    }
}

void uct_mlx5_tags_on_completion(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    unsigned opcode = cqe->op_own >> 4;

    if (opcode == MLX5_CQE_REQ || opcode >= MLX5_CQE_REQ_ERR) {
        on_error(iface, cqe);
    } else if (opcode == MLX5_CQE_NO_PACKET) {
        uct_mlx5_tag_on_command(iface, cqe);
    } else if (cqe->app_op == UCT_MLX5_CQE_TM_NO_TAG || cqe->app_op == UCT_MLX5_CQE_TM_UNEXPECTED) {
        uct_mlx5_tag_on_packet(iface, cqe);
    } else {
        uct_mlx5_tag_on_match(iface, cqe);
    }
}

void uct_mlx5_tags_end_link(uct_ib_link_t *link)
{
    uct_mlx5_iface_t *iface = uct_mlx5_iface(link);

    if (iface->tags == NULL) {
        return;
    }
    uct_mlx5_tag_fail_offers(link);
    if (link->own.tag_qpn != 0) {
        uct_mlx5_tag_drop_assemblies(iface, link->own.tag_qpn);
        uct_mlx5_tag_abandon_matches(iface, link->own.tag_qpn, link->status);
    }
}
