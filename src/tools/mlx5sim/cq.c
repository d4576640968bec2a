/* Completion queues: writing entries, overrun, and arming for an event. */
#include "queue.h"

/* A program's first arming can write 0, which would not show in a fresh record. */
#define NEVER_ARMED UINT32_MAX

struct delayed {
    TAILQ_ENTRY(delayed) link;
    struct cq *cq;
    uint64_t due;
    struct completion completion;
};

static TAILQ_HEAD(, delayed) delayed = TAILQ_HEAD_INITIALIZER(delayed);

uint64_t cq_buffer_size(const void *cqc)
{
    return (uint64_t)sizeof(struct mlx5_cqe64)
           << (get(cqc, ifc_cqc_cqe_sz) + get(cqc, ifc_cqc_log_cq_size));
}

static void cq_finish(struct object *object)
{
    struct cq *cq = (struct cq *)object;

    cq_release_delayed(cq);
    LIST_REMOVE(cq, link);
}

int cq_create(struct context *context, const void *cqc, const struct placement *place,
              struct cq **created)
{
    struct uar *uar = object_find(context, KIND_UAR, get(cqc, ifc_cqc_uar_page));

    if (uar == NULL) {
        return EINVAL;
    }
    if (get(cqc, ifc_cqc_log_cq_size) > LOG_MAX_CQ || get(cqc, ifc_cqc_cqe_sz) > 1 ||
        get(cqc, ifc_cqc_cqe_comp_en) || get(cqc, ifc_cqc_cc)) {
        return refuse(context, RULE_FIELD,
                      "a CQ has up to 2^%d entries of 64 or 128 bytes, neither compressed nor "
                      "collapsed",
                      LOG_MAX_CQ);
    }
    if (get(cqc, ifc_cqc_c_eqn_or_apu_element) - 1 >= COMPLETION_VECTORS) {
        return refuse(context, RULE_OBJECT, "a CQ names no completion vector's event queue");
    }

    struct cq *cq = object_create(context, KIND_CQ, sizeof(*cq));
    cq->object.finish = cq_finish;
    object_use(&cq->object, uar);
    object_use(&cq->object, place->buffer_umem);
    object_use(&cq->object, place->record_umem);
    LIST_INSERT_HEAD(&uar->cqs, cq, link);
    memcpy(cq->cqc, cqc, sizeof(cq->cqc));
    cq->place = *place;
    cq->size = 1U << get(cqc, ifc_cqc_log_cq_size);
    cq->entry_size = cq_buffer_size(cqc) / cq->size;
    cq->arm_record = NEVER_ARMED;
    memory_write(context, place->record + UCT_MLX5_CQ_RECORD_ARM * sizeof(__be32), &cq->arm_record,
                 sizeof(cq->arm_record));
    trace_layout(&cq->object, "create", "cqc", cqc);
    *created = cq;
    return 0;
}

static void notify(struct cq *cq)
{
    struct ib_uverbs_comp_event_desc event = {cq->object.user_handle};

    cq->arming = CQ_UNARMED;
    event_raise(&cq->object, UCT_MLX5_EVENT_COMPLETION);
    if (cq->channel != 0) {
        cq->completion_events++;
        channel_write(cq->object.context, cq->channel, &event, sizeof(event));
    }
}

/* The record holds the consumer's index, and entries beyond it raise the event at once. */
void cq_arm(struct cq *cq, __be32 record)
{
    uint32_t request = be32toh(record);
    uint32_t unread = (cq->produced - request) & NUMBER_MASK;

    if (record == cq->arm_record) {
        return;
    }
    cq->arm_record = record;
    cq->arming = request & MLX5_CQ_DB_REQ_NOT_SOL ? CQ_ARMED_SOLICITED : CQ_ARMED;
    if (cq->arming == CQ_ARMED ? unread > 0 : cq->produced - cq->last_solicited < unread) {
        notify(cq);
    }
}

static bool is_full(const struct cq *cq)
{
    return ((cq->produced - cq->consumed) & NUMBER_MASK) >= cq->size;
}

static bool has_room(struct cq *cq)
{
    __be32 record;

    if (get(cq->cqc, ifc_cqc_oi) || cq->overrun) {
        return !cq->overrun;
    }
    if (is_full(cq) && memory_read(cq->object.context, cq->place.record, &record, sizeof(record))) {
        cq->consumed = be32toh(record);
    }
    if (is_full(cq)) {
        cq->overrun = true;
        refuse(cq->object.context, RULE_CQ_OVERRUN, "all %u entries of CQ %#x are unread", cq->size,
               cq->object.number);
        event_raise(&cq->object, UCT_MLX5_EVENT_CQ_ERROR);
    }
    return !cq->overrun;
}

static void write_entry(struct cq *cq, struct completion completion)
{
    bool solicited = (completion.cqe.op_own & UCT_MLX5_CQE_SOLICITED) ||
                     completion.cqe.op_own >> 4 >= MLX5_CQE_REQ_ERR;

    if (!has_room(cq)) {
        return;
    }
    completion.cqe.op_own |= (cq->produced & cq->size) != 0;
    memory_publish(cq->object.context,
                   cq->place.buffer + (uint64_t)(cq->produced % cq->size) * cq->entry_size,
                   (uint8_t *)(&completion + 1) - cq->entry_size, cq->entry_size,
                   sizeof(completion.cqe.op_own));
    cq->produced++;
    cq->object.context->device->counters.cqes++;
    if (solicited) {
        cq->last_solicited = cq->produced;
    }
    if (cq->arming == CQ_ARMED || (cq->arming == CQ_ARMED_SOLICITED && solicited)) {
        notify(cq);
    }
}

void cq_complete(struct cq *cq, const struct completion *completion)
{
    if (fabric.faults.delay_us == 0 && TAILQ_EMPTY(&delayed)) {
        write_entry(cq, *completion);
        return;
    }

    struct delayed *entry = allocate(sizeof(*entry));
    entry->cq = cq;
    entry->due = fabric.now + fabric.faults.delay_us * 1000;
    entry->completion = *completion;
    TAILQ_INSERT_TAIL(&delayed, entry, link);
}

static void release(struct delayed *entry)
{
    write_entry(entry->cq, entry->completion);
    TAILQ_REMOVE(&delayed, entry, link);
    free(entry);
}

/* No entry of a QP may appear after it is reset or destroyed, or has said that it wrote its last.
 */
void cq_release_delayed(const struct cq *cq)
{
    struct delayed *entry, *next;

    TAILQ_FOREACH_SAFE(entry, &delayed, link, next) {
        if (entry->cq == cq) {
            release(entry);
        }
    }
}

bool cqs_progress(void)
{
    struct delayed *entry = TAILQ_FIRST(&delayed);
    bool released = false;

    while (entry != NULL && entry->due <= fabric.now) {
        struct delayed *next = TAILQ_NEXT(entry, link);

        release(entry);
        released = true;
        entry = next;
    }
    return released;
}

struct completion completion_for(const struct qp *qp, unsigned opcode)
{
    return (struct completion){.cqe = {.srqn_uidx = htobe32(get(qp->qpc, ifc_qpc_user_index)),
                                       .sop_drop_qpn = htobe32(qp->object.number),
                                       .op_own = opcode << 4}};
}
