/* The rendezvous that the device carries out by itself, once a request has matched a tag. */
#include "message.h"

/* It names its QP by number, since the program may destroy that at any time. */
struct rendezvous {
    TAILQ_ENTRY(rendezvous) link;
    struct device *device;
    uint32_t qp_number;
    struct path path_back;
    struct tag_headers headers;
    struct mlx5_wqe_data_seg buffer;
    struct completion completion;
    struct retry retry;
    bool has_data;
};

static TAILQ_HEAD(, rendezvous) waiting = TAILQ_HEAD_INITIALIZER(waiting);

void rendezvous_start(struct qp *to, const struct message *request,
                      const struct tag_headers *headers, const struct mlx5_wqe_data_seg *buffer,
                      const struct completion *completion)
{
    struct rendezvous *job = allocate(sizeof(*job));

    job->device = to->object.context->device;
    job->qp_number = to->object.number;
    job->path_back = path_back_to(request->from->object.context->device, &request->path);
    job->headers = *headers;
    job->headers.tmh.opcode = IBV_TMH_FIN;
    job->buffer = *buffer;
    job->completion = *completion;
    TAILQ_INSERT_TAIL(&waiting, job, link);
}

/* Sends the read, or after it the message that ends the rendezvous. Returns an outcome. */
static int send_next(struct rendezvous *job, struct qp *qp, struct message *message)
{
    const struct ibv_rvh *source = &job->headers.rvh;

    message_init(message, qp, &job->retry,
                 job->has_data ? MLX5_OPCODE_SEND : MLX5_OPCODE_RDMA_READ);
    if (qp->type == QP_DCT) {
        message->path = job->path_back;
        message->target = be32toh(job->headers.ravh.sl_dct) & NUMBER_MASK;
        message->target_key = be64toh(job->headers.ravh.dc_access_key);
    }
    if (job->has_data) {
        message->solicited = true;
        buffer_init_local(&message->data, &job->headers, offsetof(struct tag_headers, ravh));
    } else if (receive_buffer(&qp->srq->queue, &job->buffer, 1, be32toh(source->len),
                              &message->data, &message->violation)) {
        message->remote_address = be64toh(source->va);
        message->rkey = be32toh(source->rkey);
    } else {
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    }
    return message_send(message);
}

static void cancel(struct rendezvous *job, struct qp *qp)
{
    if (!job->has_data) {
        job->completion.cqe.app_op = UCT_MLX5_CQE_TM_CANCELED;
        job->completion.cqe.byte_cnt = 0;
        receive_complete(qp, &job->completion);
    }
    if (qp->type == QP_RC && qp->state == UCT_MLX5_QP_RTS) {
        event_raise(&qp->object, UCT_MLX5_EVENT_WQ_FATAL);
        qp_enter_error(qp);
    }
}

/* Returns whether the job is over. */
static bool advance(struct rendezvous *job, struct qp *qp)
{
    struct message message;

    if (qp->state < UCT_MLX5_QP_RTR || qp->state == UCT_MLX5_QP_ERR) {
        cancel(job, qp);
        return true;
    }
    while (fabric.now >= job->retry.not_before &&
           (qp->type == QP_DCT || qp->state == UCT_MLX5_QP_RTS)) {
        int outcome = send_next(job, qp, &message);

        if (message_should_retry(&message, outcome)) {
            return false;
        }
        if (outcome != 0) {
            cancel(job, qp);
        }
        if (outcome != 0 || job->has_data) {
            return true;
        }
        receive_complete(qp, &job->completion);
        job->has_data = true;
        job->retry = (struct retry){0};
    }
    return false;
}

bool rendezvous_progress(void)
{
    struct rendezvous *job, *next;
    bool worked = false;

    TAILQ_FOREACH_SAFE(job, &waiting, link, next) {
        struct qp *qp = object_on(job->device, KIND_QP, job->qp_number);

        if (qp == NULL || advance(job, qp)) {
            TAILQ_REMOVE(&waiting, job, link);
            free(job);
            worked = true;
        }
    }
    return worked;
}
