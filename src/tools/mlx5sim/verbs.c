/* The verbs commands for everything but queue pairs, as the kernel's driver answers them. */
#include "command.h"

#include <unistd.h>

/* For the commands whose only argument is a handle. */
static int destroy(struct command *command, enum kind kind)
{
    uint32_t handle;

    verbs_in(command, &handle, sizeof(handle));
    return object_destroy(verbs_object(command, kind, handle));
}

static int alloc_pd(struct command *command)
{
    struct object *pd = object_create(command->context, KIND_PD, sizeof(*pd));

    command->subject = pd->number;
    verbs_out(command, &pd->handle, sizeof(pd->handle), &pd->number, sizeof(pd->number));
    return 0;
}

static int destroy_pd(struct command *command)
{
    return destroy(command, KIND_PD);
}

static int register_memory(struct command *command)
{
    struct ib_uverbs_reg_mr request;

    verbs_in(command, &request, sizeof(request));
    struct object *pd = verbs_object(command, KIND_PD, request.pd_handle);
    if (pd == NULL) {
        return EINVAL;
    }
    if (request.access_flags & IBV_ACCESS_ON_DEMAND) {
        return EOPNOTSUPP;
    }
    if ((request.start ^ request.hca_va) % getpagesize() != 0) {
        return refuse(command->context, RULE_FIELD,
                      "a key's address has another offset in its page than its memory has");
    }
    int error =
        memory_register(command->context, request.start, request.length, request.access_flags);
    if (error != 0) {
        return error;
    }

    struct mkey *mkey = mkey_create(command->context, pd, 0);
    mkey->key |= mkey->object.number * 37 % 256; /* the kernel varies the low byte too */
    mkey->rights = request.access_flags;
    mkey->start = request.hca_va;
    mkey->length = request.length;
    mkey->address = request.start;
    command->subject = mkey->object.number;

    struct ib_uverbs_reg_mr_resp reply = {mkey->object.handle, mkey->key, mkey->key};
    verbs_out(command, &reply, sizeof(reply), NULL, 0);
    return 0;
}

static int destroy_mr(struct command *command)
{
    return destroy(command, KIND_MKEY);
}

/* As the kernel's neighbour lookup would. */
int verbs_resolve_mac(struct context *context, unsigned gid_index, const uint8_t gid[16],
                      uint8_t mac[6])
{
    const struct device *device = port_by_gid(gid_index, gid);

    if (device == NULL) {
        refuse(context, RULE_ADDRESS, "no port answers for that GID at GID index %u", gid_index);
        return gid_index < port_gid_count() ? ETIMEDOUT : EINVAL;
    }
    port_mac(device, mac);
    return 0;
}

/* libmlx5 sends this only for RoCE. */
static int create_ah(struct command *command)
{
    struct ib_uverbs_create_ah request;
    struct mlx5_ib_create_ah_resp reply = {.response_length = sizeof(reply)};

    verbs_in(command, &request, sizeof(request));
    struct object *pd = verbs_object(command, KIND_PD, request.pd_handle);
    int error = pd ? verbs_resolve_mac(command->context, request.attr.grh.sgid_index,
                                       request.attr.grh.dgid, reply.dmac)
                   : EINVAL;
    if (error != 0) {
        return error;
    }

    struct object *ah = object_create(command->context, KIND_AH, sizeof(*ah));
    object_use(ah, pd);
    command->subject = ah->number;
    verbs_out(command, &ah->handle, sizeof(ah->handle), &reply, sizeof(reply));
    return 0;
}

static int destroy_ah(struct command *command)
{
    return destroy(command, KIND_AH);
}

static int create_comp_channel(struct command *command)
{
    return command_out_channel(command, CHANNEL_VERBS, command_value(command, UVERBS_ATTR_CORE_OUT),
                               sizeof(int32_t))
               ? 0
               : EMFILE;
}

static int create_cq(struct command *command)
{
    struct {
        uint64_t response;
        struct ib_uverbs_ex_create_cq core;
    } request;
    struct mlx5_ib_create_cq driver;
    struct object *channel = NULL;
    uint8_t cqc[ifc_cqc_bytes] = {0};
    struct cq *cq;

    verbs_in(command, &request, sizeof(request));
    command_in(command, UVERBS_ATTR_UHW_IN, &driver, sizeof(driver));
    if (request.core.comp_channel >= 0 &&
        (channel = channel_by_fd(command->context, request.core.comp_channel)) == NULL) {
        return EBADF;
    }
    set(cqc, ifc_cqc_log_cq_size, MIN(log2_up(request.core.cqe + 1ULL), 31));
    set(cqc, ifc_cqc_cqe_sz, driver.cqe_size == 128);
    set(cqc, ifc_cqc_cqe_comp_en, driver.cqe_comp_en);
    set(cqc, ifc_cqc_oi, (request.core.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0);
    set(cqc, ifc_cqc_uar_page, driver.uar_page_index);
    set(cqc, ifc_cqc_c_eqn_or_apu_element, request.core.comp_vector + 1);
    int error =
        cq_create(command->context, cqc,
                  &(struct placement){.buffer = driver.buf_addr, .record = driver.db_addr}, &cq);
    if (error != 0) {
        return error;
    }
    cq->object.user_handle = request.core.user_handle;
    cq->channel = channel ? channel->number : 0;
    command->subject = cq->object.number;

    struct ib_uverbs_ex_create_cq_resp reply = {.base = {cq->object.handle, cq->size - 1},
                                                .response_length = sizeof(reply)};
    verbs_out(command, &reply, sizeof(reply), &cq->object.number, sizeof(cq->object.number));
    return 0;
}

/* CQs, SRQs and QPs answer with how many of their events the program has read. */
static int destroy_queue(struct command *command, enum kind kind)
{
    struct ib_uverbs_destroy_qp request;
    uint32_t delivered[2];
    unsigned count = 0;

    verbs_in(command, &request, sizeof(request));
    struct object *object = verbs_object(command, kind, request.qp_handle);
    if (object == NULL || object->users > 0) {
        return object_destroy(object);
    }
    if (kind == KIND_CQ) {
        struct cq *cq = (struct cq *)object;

        cq_release_delayed(cq);
        delivered[count++] = cq->completion_events -
                             channel_withdraw(command->context, cq->channel, object->user_handle,
                                              sizeof(struct ib_uverbs_comp_event_desc));
    }
    delivered[count++] = event_count_delivered(object);
    verbs_out(command, delivered, count * sizeof(delivered[0]), NULL, 0);
    return object_destroy(object);
}

static int destroy_cq(struct command *command)
{
    return destroy_queue(command, KIND_CQ);
}

static int destroy_srq(struct command *command)
{
    return destroy_queue(command, KIND_SRQ);
}

static int destroy_qp(struct command *command)
{
    return destroy_queue(command, KIND_QP);
}

static uint32_t srq_max_sge(const struct srq *srq)
{
    return srq->queue.stride / UCT_MLX5_SEG_SIZE - 1;
}

static int create_any_srq(struct command *command, const struct ib_uverbs_create_xsrq *request)
{
    uint8_t xrqc[ifc_xrqc_bytes] = {0};
    void *wq = at(xrqc, ifc_xrqc_wq);
    struct mlx5_ib_create_srq driver;
    struct srq *srq;

    command_in(command, UVERBS_ATTR_UHW_IN, &driver, sizeof(driver));
    if (request->srq_type == IBV_SRQT_XRC || driver.flags != 0 ||
        (request->srq_type == IBV_SRQT_TM && fabric.no_tag_matching)) {
        return EOPNOTSUPP;
    }
    set(wq, ifc_wq_pd, request->pd_handle);
    set(wq, ifc_wq_log_wq_sz, MIN(log2_up(request->max_wr + 1ULL), 31));
    set(wq, ifc_wq_log_wq_stride,
        MIN(log2_up((MAX(request->max_sge, 1) + 1ULL) * UCT_MLX5_SEG_SIZE), 15));
    if (request->srq_type == IBV_SRQT_TM) {
        set(xrqc, ifc_xrqc_topology, UCT_MLX5_TOPOLOGY_TAG_MATCHING);
        set(xrqc, ifc_xrqc_offload, UCT_MLX5_OFFLOAD_RNDV);
        set(xrqc, ifc_xrqc_user_index, driver.uidx);
        set(xrqc, ifc_xrqc_cqn, request->cq_handle);
        set(at(xrqc, ifc_xrqc_tag_matching_topology_context),
            ifc_tag_matching_topology_context_log_matching_list_sz,
            MIN(log2_up(request->max_num_tags + 1ULL), 15));
    }
    int error =
        srq_create(command->context, xrqc,
                   &(struct placement){.buffer = driver.buf_addr, .record = driver.db_addr}, &srq);
    if (error != 0) {
        return error;
    }
    srq->object.user_handle = request->user_handle;
    command->subject = srq->object.number;

    struct ib_uverbs_create_srq_resp reply = {srq->object.handle, srq->queue.size - 1,
                                              srq_max_sge(srq), srq->object.number};
    verbs_out(command, &reply, sizeof(reply), &srq->object.number, sizeof(srq->object.number));
    return 0;
}

static int create_srq(struct command *command)
{
    struct ib_uverbs_create_srq request;

    verbs_in(command, &request, sizeof(request));
    return create_any_srq(command,
                          &(struct ib_uverbs_create_xsrq){.user_handle = request.user_handle,
                                                          .pd_handle = request.pd_handle,
                                                          .max_wr = request.max_wr,
                                                          .max_sge = request.max_sge});
}

static int create_xsrq(struct command *command)
{
    struct ib_uverbs_create_xsrq request;

    verbs_in(command, &request, sizeof(request));
    return create_any_srq(command, &request);
}

static int modify_srq(struct command *command)
{
    struct ib_uverbs_modify_srq request;

    verbs_in(command, &request, sizeof(request));
    struct srq *srq = verbs_object(command, KIND_SRQ, request.srq_handle);
    if (srq == NULL) {
        return EINVAL;
    }
    if (request.attr_mask != IBV_SRQ_LIMIT || request.srq_limit >= srq->queue.size) {
        return refuse(command->context, RULE_FIELD,
                      "an SRQ can be given only a limit below its size");
    }
    srq->limit = request.srq_limit;
    return 0;
}

static int query_srq(struct command *command)
{
    struct ib_uverbs_query_srq request;

    verbs_in(command, &request, sizeof(request));
    struct srq *srq = verbs_object(command, KIND_SRQ, request.srq_handle);
    if (srq == NULL) {
        return EINVAL;
    }

    struct ib_uverbs_query_srq_resp reply = {srq->queue.size - 1, srq_max_sge(srq), srq->limit, 0};
    verbs_out(command, &reply, sizeof(reply), NULL, 0);
    return 0;
}

const struct handler verbs_handlers[] = {
    {IB_USER_VERBS_CMD_GET_CONTEXT, "get_context", verbs_get_context},
    {IB_USER_VERBS_CMD_QUERY_DEVICE, "query_device", verbs_query_device},
    {IB_USER_VERBS_CMD_QUERY_PORT, "query_port", verbs_query_port},
    {IB_USER_VERBS_CMD_ALLOC_PD, "alloc_pd", alloc_pd},
    {IB_USER_VERBS_CMD_DEALLOC_PD, "destroy_pd", destroy_pd},
    {IB_USER_VERBS_CMD_REG_MR, "reg_mr", register_memory},
    {IB_USER_VERBS_CMD_DEREG_MR, "destroy_mr", destroy_mr},
    {IB_USER_VERBS_CMD_CREATE_AH, "create_ah", create_ah},
    {IB_USER_VERBS_CMD_DESTROY_AH, "destroy_ah", destroy_ah},
    {IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, "create_comp_channel", create_comp_channel},
    {IB_USER_VERBS_CMD_CREATE_CQ, "create_cq", create_cq},
    {IB_USER_VERBS_CMD_DESTROY_CQ, "destroy_cq", destroy_cq},
    {IB_USER_VERBS_CMD_CREATE_SRQ, "create_srq", create_srq},
    {IB_USER_VERBS_CMD_CREATE_XSRQ, "create_xsrq", create_xsrq},
    {IB_USER_VERBS_CMD_MODIFY_SRQ, "modify_srq", modify_srq},
    {IB_USER_VERBS_CMD_QUERY_SRQ, "query_srq", query_srq},
    {IB_USER_VERBS_CMD_DESTROY_SRQ, "destroy_srq", destroy_srq},
    {IB_USER_VERBS_CMD_CREATE_QP, "create_qp", verbs_create_qp},
    {IB_USER_VERBS_CMD_MODIFY_QP, "modify_qp", verbs_modify_qp},
    {IB_USER_VERBS_CMD_QUERY_QP, "query_qp", verbs_query_qp},
    {IB_USER_VERBS_CMD_DESTROY_QP, "destroy_qp", destroy_qp},
    {0},
};
