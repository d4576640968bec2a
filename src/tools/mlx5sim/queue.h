/* The device's queues, as firmware sees them. Verbs commands are translated into the same contexts
 * that DEVX gives, so one set of rules holds for both. Functions return errno values. */
#ifndef MLX5SIM_QUEUE_H
#define MLX5SIM_QUEUE_H

#include "memory.h"

#include <rdma/ib_user_verbs.h>

/* Where a queue lies in its program's memory. */
struct placement {
    uint64_t buffer, record;
    struct object *buffer_umem, *record_umem; /* NULL under verbs */
};

struct uar {
    struct object object;
    LIST_ENTRY(uar) link;
    unsigned index;
    uint8_t *page;
    LIST_HEAD(, qp) qps;
    LIST_HEAD(, cq) cqs;
};

/* A 128-byte CQE. A CQ of 64-byte entries takes the second half. */
struct completion {
    uint8_t data[64];
    union {
        struct mlx5_cqe64 cqe;
        struct mlx5_err_cqe error;
    };
};

enum cq_arming {
    CQ_UNARMED,
    CQ_ARMED,
    CQ_ARMED_SOLICITED
};

struct cq {
    struct object object;
    LIST_ENTRY(cq) link;
    uint8_t cqc[ifc_cqc_bytes];
    struct placement place;
    uint32_t size, entry_size;
    uint32_t produced, consumed, last_solicited;
    bool overrun;
    __be32 arm_record;
    enum cq_arming arming;
    uint32_t channel, completion_events; /* verbs */
};

struct receive_queue {
    struct context *context;
    struct placement place;
    uint32_t pd, size, stride;
    uint32_t header;  /* bytes of a WQE before its data segments */
    uint32_t packets; /* for each WQE of a striding queue, or 0 */
    bool linked;
    uint16_t posted, consumed, head, packet;
};

struct receive_wqe {
    uint16_t counter, next, packet;
    unsigned count;
    struct mlx5_wqe_data_seg segments[MAX_RECEIVE_WQE / UCT_MLX5_SEG_SIZE];
};

struct tag_entry {
    TAILQ_ENTRY(tag_entry) link;
    bool listed;
    bool held; /* until software has seen every unexpected message */
    __be64 tag, mask;
    struct mlx5_wqe_data_seg buffer;
};

/* An SRQ, an RMP or an XRQ. */
struct srq {
    struct object object;
    uint8_t xrqc[ifc_xrqc_bytes];
    struct receive_queue queue;
    uint32_t limit;
    struct cq *tag_cq; /* NULL without tag matching */
    bool has_dc_parameters;
    uint8_t dc_timeout;
    uint32_t tag_count;
    uint16_t next_tag, unexpected, unexpected_seen;
    TAILQ_HEAD(, tag_entry) tag_list;
    struct tag_entry tags[1 << LOG_MAX_TAGS];
};

/* A request's progress through its retries. */
struct retry {
    bool begun;
    unsigned rnr_count;
    uint64_t not_before, give_up_at;
    uint64_t bytes_taken; /* by a striding queue that then ran dry */
};

enum qp_type {
    QP_RC,
    QP_UD,
    QP_DCI,
    QP_DCT
};

struct qp {
    struct object object;
    LIST_ENTRY(qp) link;
    TAILQ_ENTRY(qp) busy_link;
    bool busy;
    enum qp_type type;
    unsigned state;
    uint8_t qpc[ifc_qpc_bytes]; /* a DCT has one too, filled in from its own context */
    uint8_t dctc[ifc_dctc_bytes];
    uint32_t pd, ece_asked, ece;
    struct cq *send_cq, *receive_cq;
    struct srq *srq;
    struct receive_queue queue;
    bool established, owes_last_wqe;

    /* In blocks of 64 bytes: retired <= next <= posted. */
    uint64_t sq_buffer, sq_record;
    uint32_t sq_size;
    uint16_t sq_retired, sq_next, sq_posted;
    unsigned unrung_audits;
    struct retry retry;

    struct ib_uverbs_query_qp_resp verbs;
};

/* doorbell.c */
struct uar *uar_create(struct context *context);
bool doorbells_progress(void);

/* cq.c */
uint64_t cq_buffer_size(const void *cqc);
int cq_create(struct context *context, const void *cqc, const struct placement *place,
              struct cq **created);
void cq_arm(struct cq *cq, __be32 record);
void cq_complete(struct cq *cq, const struct completion *completion);
void cq_release_delayed(const struct cq *cq);
bool cqs_progress(void);
struct completion completion_for(const struct qp *qp, unsigned opcode);

/* srq.c */
uint64_t srq_buffer_size(const void *wq);
int srq_create(struct context *context, const void *xrqc, const struct placement *place,
               struct srq **created);
void srq_check_limit(struct srq *srq);
bool receive_queue_peek(struct receive_queue *queue, struct receive_wqe *wqe);
void receive_queue_pop(struct receive_queue *queue, const struct receive_wqe *wqe);

/* qp.c */
uint64_t qp_buffer_size(const void *qpc);
int qp_create(struct context *context, const void *qpc, const struct placement *place,
              struct qp **created);
int dct_create(struct context *context, const void *dctc, struct qp **created);
int dct_start(struct qp *dct, const char *via, bool grh);

/* qp_state.c */
unsigned qp_command_for(unsigned from, unsigned to);
/* Takes any command that qp_command_for can return. */
int qp_modify(struct qp *qp, const void *command, const char *via);
int qp_check_port(struct qp *qp, unsigned port, unsigned pkey_index);
int qp_check_mtu(struct qp *qp, unsigned mtu);
int qp_check_gid_index(struct qp *qp, unsigned index);
int qp_check_ece(struct qp *qp, uint32_t ece);
void qp_accept_ece(struct qp *qp, uint32_t asked);
void qp_trace_rtr(const struct qp *qp, const char *via, const struct path *path);
void qp_release_completions(const struct qp *qp);
void qp_enter_error(struct qp *qp);
const char *qp_state_name(unsigned state);

/* send.c */
void qp_post(struct qp *qp, uint16_t posted);
void qp_wake(struct qp *qp);
void qp_rest(struct qp *qp);
bool qps_progress(void);
bool qps_have_work(void);

/* rendezvous.c */
bool rendezvous_progress(void);

#endif
