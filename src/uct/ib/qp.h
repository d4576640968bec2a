/* One description of a connection, and how verbs applies it. Failures leave errno set. */
#ifndef UCT_IB_QP_H
#define UCT_IB_QP_H

#include <uct/ib/ece.h>

#define UCT_IB_QKEY 0x07e54a11

/* What an RC queue pair takes at RTR, besides its path. */
#define UCT_IB_RC_TO_RTR                                                                           \
    (IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)

/* Time-outs and retries, in the device's encoding. */
typedef struct uct_ib_patience {
    uint8_t timeout;
    uint8_t retries;
    uint8_t rnr_timer;
    uint8_t rnr_retries;
} uct_ib_patience_t;

typedef struct uct_ib_connection {
    uct_ib_path_t path;
    uint32_t remote_qpn;
    uint32_t send_psn;
    uint32_t receive_psn;
    uint8_t reads; /* and atomics, that may be under way in each direction */
    uct_ib_patience_t patience;
    uct_ib_ece_t ece; /* what to ask for; from RTR on, what the device accepted */
} uct_ib_connection_t;

uct_ib_patience_t uct_ib_patience(const uct_ib_config_t *config);

unsigned uct_ib_receive_queue_length(const uct_ib_device_t *device, const uct_ib_config_t *config);

/* Queues are pinned too, so the cache gives way to them. Returns whether to try again. */
int uct_ib_make_way(uct_ib_device_t *device);

/* An RC or UD queue pair in the INIT state, or NULL. */
struct ibv_qp *uct_ib_qp_create(const uct_ib_port_t *port, struct ibv_pd *pd,
                                struct ibv_qp_init_attr *init);

/* These return 0 on failure. */
int uct_ib_qp_to_init(struct ibv_qp *qp, const uct_ib_port_t *port, int mask);
int uct_ib_qp_to_rtr(struct ibv_qp *qp, uct_ib_connection_t *connection, int mask);
int uct_ib_qp_to_rts(struct ibv_qp *qp, const uct_ib_connection_t *connection);
int uct_ib_qp_move(struct ibv_qp *qp, enum ibv_qp_state state, int mask);

uct_ib_ece_t uct_ib_qp_query_ece(struct ibv_qp *qp);

/* Takes the events of a channel that serves one CQ, and returns how many. */
unsigned uct_ib_cq_take_events(struct ibv_cq *cq);
/* Does that, and asks for the next. */
void uct_ib_cq_rearm(struct ibv_cq *cq);

/* A CQ with a nonblocking channel of its own, or NULL. Destroying takes NULL too. */
struct ibv_cq *uct_ib_cq_create(const uct_ib_port_t *port, unsigned length);
struct ibv_comp_channel *uct_ib_channel_create(const uct_ib_port_t *port);
void uct_ib_cq_destroy(struct ibv_cq *cq);

#endif
