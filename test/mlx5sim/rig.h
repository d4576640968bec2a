/* A program with one device open, and what its cases need to talk to themselves. */
#ifndef TEST_MLX5SIM_RIG_H
#define TEST_MLX5SIM_RIG_H

#include "check.h"

#include <uct/ib/mlx5/ifc.h>

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    DEPTH = 16,
    AREA = 1 << 16,
    QKEY = 0x1111,
    DC_KEY = 0x2222,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
    TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    TO_RTS = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
};

/* `rule` is the one that the case breaks, or "-". `link` is ib, roce or both. */
struct test_case {
    const char *name;
    void (*run)(void);
    const char *rule, *link, *options;
};

/* Each table ends with an empty entry. */
extern const struct test_case command_cases[], traffic_cases[], queue_cases[], feature_cases[],
    tag_cases[];

extern struct rig {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_cq *send_cq, *receive_cq;
    struct ibv_srq *srq; /* if set, new QPs receive from it */
    struct ibv_mr *mr;
    uint8_t *source, *target; /* the halves of the registered memory */
    bool roce;
    struct ibv_qp_attr attr; /* with which QPs are connected; a case may spoil it first */
    struct ibv_qp *sender, *receiver;
} rig;

struct ibv_qp *rig_qp(enum ibv_qp_type type);
int rig_modify(struct ibv_qp *qp, enum ibv_qp_state state, int mask);
void rig_connect(struct ibv_qp *qp, uint32_t peer);
/* Each makes rig.sender and rig.receiver. */
void rig_rc_pair(void);
void rig_ud_pair(void);
void rig_dc_pair(void);
void rig_dc_create(void); /* leaves them in RESET */

struct ibv_sge rig_sge(const void *data, uint32_t length);
void rig_receive(uint32_t length);
/* Each posts a signalled request on rig.sender, from rig.source. */
void rig_post(enum ibv_wr_opcode opcode, uint32_t length, const void *remote, uint32_t rkey);
void rig_post_send(uint32_t length);
void rig_post_datagram(uint32_t length, uint32_t qkey);
void rig_post_dc_write(uint64_t key);
/* Writes a WQE of one block. The caller may spoil it, and then records and rings it. */
struct mlx5_wqe_ctrl_seg *rig_raw_wqe(struct ibv_qp *qp, uint16_t index, unsigned opcode);
void rig_record(struct ibv_qp *qp, uint16_t posted);
void rig_ring(struct ibv_qp *qp, const struct mlx5_wqe_ctrl_seg *wqe);

struct ibv_wc rig_expect(struct ibv_cq *cq, enum ibv_wc_status status);
/* Returns once the device has seen every doorbell rung so far. */
void rig_settle(void);
bool rig_is_empty(struct ibv_cq *cq);
bool rig_is_readable(int fd, int milliseconds);
void rig_expect_event(enum ibv_event_type type);
/* Runs mlx5sim --control with these options, and returns the first device's counter. */
uint64_t rig_control(const char *options, const char *counter);

#endif
