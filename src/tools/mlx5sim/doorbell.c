/* UAR pages, and the doorbells in them.
 *
 * A page is memory that we share with its program. A ring overwrites the one before it, so it tells
 * only that some queue on the page has news, and we then read the records of them all. */
#include "queue.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    SEND_DOORBELLS = 4, /* two registers, with two buffers each */
    AUDIT_PERIOD_NS = 50000000,
    AUDITS_OF_PATIENCE = 20, /* a program may lose its core between the record and the ring */
    RECORD_PAGE = 4096,
};

/* Records are packed into pages, so one read serves many. */
struct record_cache {
    uint64_t address;
    __be32 words[RECORD_PAGE / sizeof(__be32)];
};

static LIST_HEAD(, uar) uars;

static uint64_t take(struct uar *uar, size_t offset)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)(uar->page + offset);

    return atomic_load_explicit(word, memory_order_relaxed) ? atomic_exchange(word, 0) : 0;
}

static void uar_finish(struct object *object)
{
    struct uar *uar = (struct uar *)object;

    object->context->device->counters.doorbells += take(uar, SIM_UAR_RING_COUNT);
    object->context->uar_used[uar->index] = false;
    LIST_REMOVE(uar, link);
}

struct uar *uar_create(struct context *context)
{
    const bool *unused = memchr(context->uar_used, false, sizeof(context->uar_used));

    if (unused == NULL) {
        return NULL;
    }

    struct uar *uar = object_create(context, KIND_UAR, sizeof(*uar));
    uar->object.finish = uar_finish;
    uar->index = unused - context->uar_used;
    uar->page = context->uar_pages + (size_t)uar->index * getpagesize();
    context->uar_used[uar->index] = true;
    memset(uar->page, 0, SIM_UAR_SIZE);
    LIST_INSERT_HEAD(&uars, uar, link);
    return uar;
}

static bool read_record(struct record_cache *cache, struct context *context, uint64_t address,
                        __be32 *record)
{
    uint64_t page = address - address % RECORD_PAGE;

    if (cache->address != page) {
        cache->address = memory_read(context, page, cache->words, RECORD_PAGE) ? page : 0;
    }
    if (cache->address != 0) {
        *record = cache->words[address % RECORD_PAGE / sizeof(*record)];
    }
    return cache->address != 0;
}

static uint16_t send_record(struct record_cache *cache, struct qp *qp)
{
    __be32 record;

    return qp->sq_size > 0 && read_record(cache, qp->object.context, qp->sq_record, &record)
               ? be32toh(record)
               : qp->sq_posted;
}

/* A ring is the first 8 bytes of a WQE, which must by then be covered by the record. */
static void check_ring(struct uar *uar, uint64_t ring)
{
    uint32_t number = (ring & UINT32_MAX) >> 8;
    uint16_t index = ring >> 40;
    struct qp *qp = object_on(uar->object.context->device, KIND_QP, number);

    if (qp != NULL && qp->object.context == uar->object.context && qp->state == UCT_MLX5_QP_RTS &&
        get(qp->qpc, ifc_qpc_uar_page) == uar->object.number && index == qp->sq_posted) {
        refuse(qp->object.context, RULE_DOORBELL_RECORD,
               "QP %#x was rung for WQE %u, which its record does not cover", number, index);
    }
}

static bool poll_send_doorbells(struct uar *uar)
{
    uint64_t rings[SEND_DOORBELLS];
    unsigned count = 0;
    struct record_cache cache;
    struct qp *qp;

    for (unsigned i = 0; i < SEND_DOORBELLS; i++) {
        rings[count] = be64toh(take(uar, UCT_MLX5_UAR_DOORBELL + i * UCT_MLX5_BLUEFLAME_SIZE));
        count += rings[count] != 0;
    }
    if (count == 0) {
        return false;
    }
    uar->object.context->device->counters.doorbells +=
        fabric.count_doorbells ? take(uar, SIM_UAR_RING_COUNT) : count;
    cache.address = 0;
    LIST_FOREACH(qp, &uar->qps, link) {
        qp_post(qp, send_record(&cache, qp));
    }
    for (unsigned i = 0; i < count; i++) {
        check_ring(uar, rings[i]);
    }
    return true;
}

static bool poll_cq_doorbell(struct uar *uar)
{
    struct record_cache cache;
    struct cq *cq;
    __be32 record;

    if (take(uar, MLX5_CQ_DOORBELL) == 0) {
        return false;
    }
    cache.address = 0;
    LIST_FOREACH(cq, &uar->cqs, link) {
        if (read_record(&cache, uar->object.context,
                        cq->place.record + UCT_MLX5_CQ_RECORD_ARM * sizeof(record), &record)) {
            cq_arm(cq, record);
        }
    }
    return true;
}

/* Finds what no doorbell announces: sends that were never rung, and receives to flush. */
static void audit(struct uar *uar)
{
    struct record_cache cache;
    struct qp *qp;

    cache.address = 0;
    LIST_FOREACH(qp, &uar->qps, link) {
        uint16_t record = send_record(&cache, qp);

        if (qp->state == UCT_MLX5_QP_ERR && qp->queue.size > 0) {
            qp_wake(qp);
        } else if (qp->state == UCT_MLX5_QP_RTS && record != qp->sq_posted &&
                   ++qp->unrung_audits == AUDITS_OF_PATIENCE) {
            refuse(qp->object.context, RULE_DOORBELL,
                   "the record of QP %#x went from %u to %u, and its UAR was not rung",
                   qp->object.number, qp->sq_posted, record);
        }
    }
}

bool doorbells_progress(void)
{
    static uint64_t next_audit;
    bool rung = false, auditing = fabric.now >= next_audit;
    struct uar *uar;

    LIST_FOREACH(uar, &uars, link) {
        rung |= poll_send_doorbells(uar);
        rung |= poll_cq_doorbell(uar);
        if (auditing) {
            audit(uar);
        }
    }
    if (auditing) {
        next_audit = fabric.now + AUDIT_PERIOD_NS;
    }
    return rung;
}
