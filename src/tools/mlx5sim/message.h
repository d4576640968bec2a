/* A request on its way from one QP to another. It is carried out whole, in one call.
 *
 * An outcome is 0 or the syndrome of the sender's CQE. Two of them may pass with time. */
#ifndef MLX5SIM_MESSAGE_H
#define MLX5SIM_MESSAGE_H

#include "queue.h"

enum {
    OUTCOME_NO_ANSWER = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
    OUTCOME_NOT_READY = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
    GRH_SIZE = 40,
};

struct message {
    struct qp *from;
    struct retry *retry;
    unsigned opcode;
    bool solicited;
    __be32 immediate;
    struct path path;
    uint32_t target;
    uint64_t target_key; /* a Q_Key or a DC access key */
    uint64_t remote_address;
    uint32_t rkey;
    unsigned atomic_size;
    uint64_t operands[4]; /* in the order of a masked atomic's segment */
    unsigned rnr_timer;   /* from a target that was not ready */
    struct violation violation;
    struct buffer data; /* last, since it is too large to clear */
};

/* wqe.c: fills in a message from a whole WQE, and returns an outcome. */
int wqe_parse(struct message *message, const uint8_t *wqe, unsigned size);
/* Adds bytes of the send queue, counted from the start of its next WQE. */
void wqe_add_range(const struct qp *qp, struct buffer *buffer, unsigned offset, unsigned length);

/* transport.c */
void message_init(struct message *message, struct qp *from, struct retry *retry, unsigned opcode);
int message_send(struct message *message);
/* Whether to send again later. If not, reports the rule that the outcome comes from. */
bool message_should_retry(struct message *message, int outcome);
uint32_t qp_mtu(const struct qp *qp);

/* respond.c */
int respond(struct qp *to, struct message *message);
int respond_copy(struct message *message, const struct buffer *to, uint64_t to_offset,
                 const struct buffer *from, uint64_t from_offset, uint64_t length);

/* receive.c. A tag operation of 0 is none. */
int receive(struct qp *to, struct message *message, unsigned tag_operation);
struct completion receive_completion(const struct qp *to, const struct message *message);
void receive_complete(const struct qp *to, const struct completion *completion);
/* The first `length` bytes of a list of data segments. */
bool receive_buffer(const struct receive_queue *queue, const struct mlx5_wqe_data_seg *segments,
                    unsigned count, uint64_t length, struct buffer *buffer,
                    struct violation *violation);
/* Fails a receive that its message does not fit, or whose keys are bad. */
int receive_fail(struct qp *to, struct message *message, uint16_t counter);
void receive_flush(struct qp *qp);

/* tag.c */
int tag_receive(struct qp *to, struct message *message);
int tag_list_operate(struct message *message, const uint8_t *wqe, unsigned size);

/* rendezvous.c */
struct tag_headers {
    struct ibv_tmh tmh;
    struct ibv_rvh rvh;
    uct_mlx5_ravh_t ravh; /* on DC only */
};
/* Has the device read a matched message, then post the completion, and then tell the sender. */
void rendezvous_start(struct qp *to, const struct message *request,
                      const struct tag_headers *headers, const struct mlx5_wqe_data_seg *buffer,
                      const struct completion *completion);

#endif
