/* Tag matching: the list of posted tags, and the messages that meet it.
 *
 * A tag that software posts may belong to an unexpected message that it has not seen yet. So each
 * list operation says how many it has seen, and new entries are held until that is all of them. */
#include "message.h"

struct list_wqe {
    struct mlx5_wqe_ctrl_seg control;
    struct mlx5_wqe_tm_seg operation;
    struct mlx5_wqe_data_seg buffer; /* for an append */
};

static void unlist(struct srq *srq, struct tag_entry *entry)
{
    TAILQ_REMOVE(&srq->tag_list, entry, link);
    entry->listed = false;
}

static bool check_operation(const struct srq *srq, const struct list_wqe *wqe, unsigned size,
                            struct violation *violation)
{
    const struct mlx5_wqe_tm_seg *operation = &wqe->operation;

    if (srq == NULL || srq->tag_cq == NULL) {
        return violate(violation, RULE_WQE_OPCODE, "it has no queue that matches tags");
    }
    if (size < offsetof(struct list_wqe, buffer) ||
        (operation->opcode == UCT_MLX5_TM_APPEND && size != sizeof(*wqe))) {
        return violate(violation, RULE_WQE_SIZE, "a list operation has %u bytes", size);
    }
    if (operation->opcode != UCT_MLX5_TM_NOP && operation->opcode != UCT_MLX5_TM_APPEND &&
        operation->opcode != UCT_MLX5_TM_REMOVE) {
        return violate(violation, RULE_TAG_LIST, "%#x is no list operation", operation->opcode);
    }
    if (operation->opcode != UCT_MLX5_TM_NOP && be16toh(operation->index) >= srq->tag_count) {
        return violate(violation, RULE_TAG_LIST, "entry %u is outside a list of %u",
                       be16toh(operation->index), srq->tag_count);
    }
    if (operation->opcode == UCT_MLX5_TM_APPEND && srq->tags[srq->next_tag].listed) {
        return violate(violation, RULE_TAG_LIST, "entry %u is still listed", srq->next_tag);
    }
    if ((operation->flags & UCT_MLX5_TM_FLAG_COUNT) &&
        (uint16_t)(be16toh(operation->sw_cnt) - srq->unexpected_seen) >
            (uint16_t)(srq->unexpected - srq->unexpected_seen)) {
        return violate(violation, RULE_TAG_LIST,
                       "it counts %u unexpected messages, after %u; the device delivered %u",
                       be16toh(operation->sw_cnt), srq->unexpected_seen, srq->unexpected);
    }
    return true;
}

/* An append fills the entry that the append before it named. */
static uint16_t append(struct srq *srq, const struct list_wqe *wqe)
{
    uint16_t index = srq->next_tag;
    struct tag_entry *entry = &srq->tags[index];

    *entry = (struct tag_entry){.listed = true,
                                .held = true,
                                .tag = wqe->operation.append_tag,
                                .mask = wqe->operation.append_mask,
                                .buffer = wqe->buffer};
    TAILQ_INSERT_TAIL(&srq->tag_list, entry, link);
    srq->next_tag = be16toh(wqe->operation.index);
    return index;
}

static void synchronize(struct srq *srq, const struct mlx5_wqe_tm_seg *operation)
{
    struct tag_entry *entry;

    if (operation->flags & UCT_MLX5_TM_FLAG_COUNT) {
        srq->unexpected_seen = be16toh(operation->sw_cnt);
    }
    if (srq->unexpected_seen == srq->unexpected) {
        TAILQ_FOREACH(entry, &srq->tag_list, link) {
            entry->held = false;
        }
    }
}

int tag_list_operate(struct message *message, const uint8_t *bytes, unsigned size)
{
    const struct list_wqe *wqe = (const void *)bytes;
    struct qp *qp = message->from;
    struct srq *srq = qp->srq;
    struct completion completion = completion_for(qp, MLX5_CQE_NO_PACKET);
    uint16_t index = 0;
    bool success = true;

    if (!check_operation(srq, wqe, size, &message->violation)) {
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }
    completion.cqe.app_op = UCT_MLX5_CQE_TM_NOP;
    if (wqe->operation.opcode == UCT_MLX5_TM_APPEND) {
        completion.cqe.app_op = UCT_MLX5_CQE_TM_APPEND;
        index = append(srq, wqe);
        trace(qp->object.context, "tag_append", "xrq=%#x index=%u tag=%#" PRIx64 " mask=%#" PRIx64,
              srq->object.number, index, be64toh(srq->tags[index].tag),
              be64toh(srq->tags[index].mask));
    } else if (wqe->operation.opcode == UCT_MLX5_TM_REMOVE) {
        completion.cqe.app_op = UCT_MLX5_CQE_TM_REMOVE;
        index = be16toh(wqe->operation.index);
        success = srq->tags[index].listed;
        if (success) {
            unlist(srq, &srq->tags[index]);
        }
        trace(qp->object.context, "tag_remove", "xrq=%#x index=%u found=%d", srq->object.number,
              index, success);
    }
    synchronize(srq, &wqe->operation);
    if (wqe->operation.flags & UCT_MLX5_TM_FLAG_SIGNAL) {
        completion.cqe.app = UCT_MLX5_CQE_APP_TM;
        completion.cqe.app_info = htobe16(index);
        completion.cqe.wqe_counter = htobe16(qp->sq_next);
        completion.cqe.tm_cqe.success = htobe32(success ? MLX5_TMC_SUCCESS : 0);
        completion.cqe.tm_cqe.hw_phase_cnt = htobe16(srq->unexpected);
        cq_complete(srq->tag_cq, &completion);
    }
    return 0;
}

static struct tag_entry *match(struct srq *srq, __be64 tag)
{
    struct tag_entry *entry;

    TAILQ_FOREACH(entry, &srq->tag_list, link) {
        if (!entry->held && ((entry->tag ^ tag) & entry->mask) == 0) {
            return entry;
        }
    }
    return NULL;
}

/* A match is reported at once. Data that takes longer than one packet is reported separately. */
static void report_match(const struct qp *to, struct completion *completion)
{
    struct completion matched = *completion;

    matched.cqe.app_op = UCT_MLX5_CQE_TM_CONSUMED;
    matched.cqe.op_own = MLX5_CQE_RESP_SEND << 4;
    matched.cqe.byte_cnt = 0;
    receive_complete(to, &matched);
    memset(&completion->cqe.tmh, 0, sizeof(completion->cqe.tmh));
    completion->cqe.app_op = UCT_MLX5_CQE_TM_EXPECTED;
}

static int place(struct qp *to, struct message *message, const struct tag_entry *entry,
                 uint64_t offset, uint64_t length, struct completion *completion)
{
    struct buffer buffer;

    if (!receive_buffer(&to->srq->queue, &entry->buffer, entry->buffer.byte_count != 0, length,
                        &buffer, &message->violation)) {
        return receive_fail(to, message, 0);
    }
    if (length > 0 && length <= sizeof(completion->data) &&
        get(to->qpc, ifc_qpc_cs_res) == UCT_MLX5_CS_RES_64) {
        buffer_init_local(&buffer, completion->data, length);
        completion->cqe.op_own |= MLX5_INLINE_SCATTER_64;
    }

    int outcome = respond_copy(message, &buffer, 0, &message->data, offset, length);
    if (outcome == 0) {
        if (message->data.length > qp_mtu(to)) {
            report_match(to, completion);
        }
        completion->cqe.byte_cnt = htobe32(length);
        receive_complete(to, completion);
    }
    return outcome;
}

static bool offloads_rendezvous(const struct qp *qp)
{
    return get(qp->qpc, ifc_qpc_offload_type) && get(qp->srq->xrqc, ifc_xrqc_offload) &&
           (qp->type == QP_RC || qp->srq->has_dc_parameters);
}

static int receive_expected(struct qp *to, struct message *message,
                            const struct tag_headers *headers, struct tag_entry *entry)
{
    struct completion completion = receive_completion(to, message);
    bool eager = headers->tmh.opcode == IBV_TMH_EAGER;
    uint64_t length =
        eager ? message->data.length - sizeof(headers->tmh) : be32toh(headers->rvh.len);
    uint32_t room = be32toh(entry->buffer.byte_count);
    bool offloaded = !eager && offloads_rendezvous(to) && length <= room;
    unsigned index = entry - to->srq->tags;

    unlist(to->srq, entry);
    to->object.context->device->counters.tag_matches++;
    trace(to->object.context, "tag_match",
          "kind=%s xrq=%#x index=%u tag=%#" PRIx64 " length=%" PRIu64,
          eager       ? "eager"
          : offloaded ? "rndv"
                      : "rndv_incomplete",
          to->srq->object.number, index, be64toh(headers->tmh.tag), length);
    completion.cqe.tmh = headers->tmh;
    completion.cqe.app = UCT_MLX5_CQE_APP_TM;
    completion.cqe.app_info = htobe16(index);
    if (eager) {
        completion.cqe.app_op = UCT_MLX5_CQE_TM_CONSUMED_MSG;
        return place(to, message, entry, sizeof(headers->tmh), length, &completion);
    }
    if (!offloaded) {
        completion.cqe.app_op = UCT_MLX5_CQE_TM_CONSUMED_MSG_SW_RNDV;
        return place(to, message, entry, 0, MIN(message->data.length, room), &completion);
    }
    report_match(to, &completion);
    completion.cqe.byte_cnt = headers->rvh.len;
    rendezvous_start(to, message, headers, &entry->buffer, &completion);
    return 0;
}

static int receive_unexpected(struct qp *to, struct message *message, const struct ibv_tmh *header)
{
    bool resumed = message->retry->bytes_taken > 0;
    int outcome = receive(to, message, UCT_MLX5_CQE_TM_UNEXPECTED);

    if (!resumed && (outcome == 0 || message->retry->bytes_taken > 0)) {
        to->srq->unexpected++;
        trace(to->object.context, "tag_unexpected", "kind=%s xrq=%#x tag=%#" PRIx64 " count=%u",
              header->opcode == IBV_TMH_EAGER ? "eager" : "rndv", to->srq->object.number,
              be64toh(header->tag), to->srq->unexpected);
    }
    return outcome;
}

int tag_receive(struct qp *to, struct message *message)
{
    struct tag_headers headers = {0};
    uint64_t length = message->data.length;
    size_t rendezvous_size =
        to->type == QP_DCT ? sizeof(headers) : offsetof(struct tag_headers, ravh);

    buffer_read(&message->data, 0, &headers, MIN(length, sizeof(headers)));
    if (headers.tmh.opcode != IBV_TMH_EAGER && headers.tmh.opcode != IBV_TMH_RNDV) {
        return receive(to, message, UCT_MLX5_CQE_TM_NO_TAG);
    }
    if (headers.tmh.opcode == IBV_TMH_EAGER
            ? length < sizeof(headers.tmh)
            : length < rendezvous_size || length > MAX_RNDV_HEADER) {
        violate(&message->violation, RULE_TAG_HEADER, "a tagged message has %" PRIu64 " bytes",
                length);
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    }

    struct tag_entry *entry = message->retry->bytes_taken ? NULL : match(to->srq, headers.tmh.tag);
    return entry ? receive_expected(to, message, &headers, entry)
                 : receive_unexpected(to, message, &headers.tmh);
}
