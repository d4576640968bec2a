/*
 * rc_verbs: links over RC queue pairs, by plain verbs. An interface has one CQ and one shared
 * receive queue. The service thread posts probes, so whatever posts holds the async context.
 */
#ifndef UCT_RC_VERBS_H
#define UCT_RC_VERBS_H

#include <uct/ib/iface.h>

#define UCT_RC_SQ_LENGTH   128
#define UCT_RC_MAX_POSTED  4096 /* on all links; a failure completes each, so the CQ has room */
#define UCT_RC_MAX_INLINE  128
#define UCT_RC_POLL_BATCH  16
#define UCT_RC_RECEIVE_BIT UCS_BIT(63) /* in wr_id, above a buffer's index */

/* A registered buffer for sending, or for what a device fetches. */
typedef struct uct_rc_bounce {
    _Alignas(UCS_SYS_CACHE_LINE_SIZE) char data[UCT_IB_FRAME_SIZE];
    struct uct_rc_bounce *next;
    uint32_t key;
} uct_rc_bounce_t;

typedef struct uct_rc_chunk {
    uct_ib_buffer_t memory;
    struct uct_rc_chunk *next;
} uct_rc_chunk_t;

/* What a posted request holds. */
typedef struct {
    uct_rc_bounce_t *bounce;
    uct_device_op_t *op;
} uct_rc_slot_t;

typedef struct uct_rc_link {
    uct_ib_link_t super;
    struct ibv_qp *qp;

    /* Counts of requests, which only grow. */
    uint64_t posted;
    uint64_t completed;
    uint64_t signalled; /* up to the last that will bring a completion */
    uint64_t worked;    /* up to the last that was the client's */
    uint64_t probed;    /* as of the last look for an idle link */
    uct_rc_slot_t *slots;

    ucs_list_link_t queue; /* operations that wait for room; records wait behind them */
    unsigned refused;      /* the frames of the last refusal, until writable() */
    int needs_fence;
    int is_orphan; /* the client has closed it */
    ucs_list_link_t in_starved;

    char *partial; /* the frames of a record so far */
    size_t partial_length;
    UT_hash_handle by_qpn;
} uct_rc_link_t;

typedef struct uct_rc_iface {
    uct_ib_iface_t super;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    uct_ib_buffer_t receives;
    uct_rc_link_t *by_qpn;
    unsigned max_inline; /* that every queue pair so far takes */
    int is_stopped;      /* the client hears of nothing but its operations' ends */

    struct ibv_wc polled[UCT_RC_POLL_BATCH];
    int num_polled;

    unsigned outstanding;
    ucs_list_link_t starved; /* links that wait for others' requests or buffers */
    uct_rc_chunk_t *chunks;
    uct_rc_bounce_t *free_bounces;
    unsigned num_free_bounces;
    char *reserved;
    uint64_t scratch[UCT_LINK_MAX_RECORD / sizeof(uint64_t)];
} uct_rc_iface_t;

static inline uct_rc_iface_t *uct_rc_iface(const uct_rc_link_t *link)
{
    return (uct_rc_iface_t *)link->super.super.iface;
}

static inline void uct_rc_bounce_put(uct_rc_iface_t *iface, uct_rc_bounce_t *bounce)
{
    bounce->next = iface->free_bounces;
    iface->free_bounces = bounce;
    iface->num_free_bounces++;
}

/* iface.c. These two set errno and return 0 on failure. */
int uct_rc_add_bounces(uct_rc_iface_t *iface);
int uct_rc_post_receives(uct_rc_iface_t *iface, const uint64_t *ids, unsigned count);

/* send.c */
extern const uct_device_ops_t uct_rc_device_ops;
ucs_status_t uct_rc_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                         const void *payload, size_t length);
void *uct_rc_reserve(uct_link_t *link, size_t max_length);
ucs_status_t uct_rc_commit(uct_link_t *link, unsigned id, size_t length);
void uct_rc_probe(uct_ib_link_t *link);
/* Posts what waits for room. Returns whether the last refusal would now be taken. */
int uct_rc_resume(uct_rc_link_t *link);

/* progress.c */
unsigned uct_rc_progress(void *iface);
ucs_status_t uct_rc_event_arm(uct_base_iface_t *iface, unsigned events);
void uct_rc_stop(uct_base_iface_t *iface);
void uct_rc_link_destroy(uct_link_t *link);

#endif
