/* The prepared arguments of UCP operations, and the callbacks that complete them. */
#include <tools/perf/ucp.h>

#include <inttypes.h>

perf_ucp_slot_t *perf_ucp_claim(perf_ucp_side_t *side, const perf_buffer_t *buffer, uint64_t sn)
{
    perf_ucp_slot_t *slot = &side->slots[sn % buffer->num_slots];

    if (slot->busy) {
        cli_fatal("verification failed: message %" PRIu64 " came with %" PRIu64 " unfinished", sn,
                  slot->sn);
    }
    slot->busy = true;
    slot->sn = sn;
    return slot;
}

void perf_ucp_verify_sent(perf_ucp_slot_t *slot)
{
    const perf_thread_t *thread = slot->ucp->thread;
    perf_op_t op = thread->run->test->op;

    if (op == PERF_OP_GET) {
        perf_buffer_verify(&thread->send, slot->sn, slot->sn % thread->send.num_slots);
    } else if (op > PERF_OP_ADD) {
        perf_operand_verify(&thread->send, slot->memory, slot->sn);
    }
    slot->busy = false;
}

void perf_ucp_verify_received(perf_ucp_slot_t *slot)
{
    perf_buffer_verify(&slot->ucp->thread->recv, slot->sn, slot->sn);
    slot->busy = false;
}

static void on_sent(void *request, ucs_status_t status, void *arg)
{
    perf_ucp_slot_t *slot = arg;

    if (status != UCS_OK) {
        cli_require(status, "send");
    }
    if (slot->ucp->flags & PERF_VERIFY) {
        perf_ucp_verify_sent(slot);
    }
    slot->ucp->tx.pending--;
    ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t status, size_t length, void *arg)
{
    perf_ucp_slot_t *slot = arg;

    if (status != UCS_OK) {
        cli_require(status, "receive");
    }
    if (slot->ucp->flags & PERF_VERIFY) {
        perf_value_verify("a message's length", length, slot->ucp->size);
        perf_ucp_verify_received(slot);
    }
    slot->ucp->rx.pending--;
    ucp_request_free(request);
}

static void on_tag_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                            void *arg)
{
    on_received(request, status, status == UCS_OK ? info->length : 0, arg);
}

static void on_am_received(void *request, ucs_status_t status, size_t length, void *arg)
{
    ((perf_ucp_slot_t *)arg)->ucp->am_finished++;
    on_received(request, status, length, arg);
}

static void fetch_am(perf_ucp_t *ucp, void *descriptor, uint64_t sn)
{
    bool verify = ucp->flags & PERF_VERIFY;
    perf_ucp_slot_t *slot =
        verify ? perf_ucp_claim(&ucp->rx, &ucp->thread->recv, sn) : ucp->rx.slots;

    if (!perf_ucp_started(&ucp->rx, ucp_am_recv_data_nbx(ucp->worker, descriptor, slot->data,
                                                         slot->count, &slot->param))) {
        ucp->am_finished++;
        if (verify) {
            perf_ucp_verify_received(slot);
        }
    }
}

static ucs_status_t on_am(void *arg, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *param)
{
    perf_ucp_t *ucp = arg;
    uint64_t sn = ucp->am_started++;

    if (length != ucp->size) {
        perf_value_verify("a message's length", length, ucp->size);
    }
    if (ucp->flags & PERF_VERIFY) {
        perf_value_verify("a header's length", header_length, ucp->header_size);
        perf_pattern_verify(header, header_length, 0, 0);
    }
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        fetch_am(ucp, data, sn);
        return UCS_INPROGRESS;
    }

    if (ucp->flags & PERF_VERIFY) {
        perf_pattern_verify(data, length, sn, 0);
    }
    if (ucp->flags & PERF_AM_COPY && length > 0) {
        ucp->thread->recv.allocator->copy(ucp->thread->recv.base, data, length);
    }
    ucp->am_finished++;
    return UCS_OK;
}

static ucs_status_t on_am_ack(void *arg, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    (void)header, (void)header_length, (void)data, (void)length, (void)param;
    ((perf_ucp_t *)arg)->am_acks++;
    return UCS_OK;
}

static ucs_status_t set_am_handler(perf_ucp_t *ucp, unsigned id, ucp_am_recv_callback_t callback)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = callback,
        .arg = ucp,
    };

    return ucp_worker_set_am_recv_handler(ucp->worker, &param);
}

static void scatter(perf_ucp_slot_t *slot, const perf_buffer_t *buffer, ucp_dt_iov_t *iov)
{
    char *piece = slot->memory;

    slot->data = iov;
    slot->count = buffer->params->num_sizes;
    slot->param.datatype = ucp_dt_make_iov();
    for (size_t i = 0; i < slot->count; i++) {
        iov[i] = (ucp_dt_iov_t){.buffer = piece, .length = buffer->params->sizes[i]};
        piece += perf_buffer_step(buffer, i);
    }
}

static void make_slots(perf_ucp_t *ucp, perf_ucp_side_t *side, const perf_buffer_t *buffer,
                       ucp_request_param_t param)
{
    size_t pieces = buffer->scattered ? buffer->params->num_sizes : 0;

    param.op_attr_mask |=
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_DATATYPE;
    if (ucp->flags & PERF_PASS_MEMH && !buffer->scattered) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param.memh = buffer->ucp_memh;
    }

    side->slots = cli_calloc(buffer->num_slots, sizeof(*side->slots));
    side->iovs = cli_calloc(buffer->num_slots * pieces, sizeof(*side->iovs));
    for (size_t i = 0; i < buffer->num_slots; i++) {
        perf_ucp_slot_t *slot = &side->slots[i];
        char *memory = buffer->base + perf_buffer_offset(buffer, i);

        *slot = (perf_ucp_slot_t){
            .ucp = ucp, .memory = memory, .data = memory, .count = ucp->size, .param = param};
        slot->param.user_data = slot;
        slot->param.reply_buffer = memory;
        if (buffer->scattered) {
            scatter(slot, buffer, &side->iovs[i * pieces]);
        }
    }
}

ucs_status_t perf_ucp_prepare(perf_ucp_t *ucp)
{
    const perf_test_t *test = ucp->thread->run->test;
    uint32_t burst = test->pattern == PERF_PINGPONG ? 0 : UCP_OP_ATTR_FLAG_MULTI_SEND;
    ucp_request_param_t send = {
        .op_attr_mask = burst | (test->op > PERF_OP_ADD ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0),
        .datatype = ucp_dt_make_contig(perf_op_is_atomic(test->op) ? ucp->size : 1),
        .cb.send = on_sent,
    };
    ucp_request_param_t recv = {.op_attr_mask = burst, .datatype = ucp_dt_make_contig(1)};

    if (test->op == PERF_OP_AM) {
        recv.cb.recv_am = on_am_received;
    } else if (test->op == PERF_OP_STREAM) {
        recv.cb.recv_stream = on_received;
        recv.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        recv.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    } else {
        recv.cb.recv = on_tag_received;
    }
    make_slots(ucp, &ucp->tx, &ucp->thread->send, send);
    make_slots(ucp, &ucp->rx, &ucp->thread->recv, recv);
    ucp->operand = test->op != PERF_OP_CSWAP;

    if (test->op != PERF_OP_AM) {
        return UCS_OK;
    }
    ucs_status_t status = set_am_handler(ucp, PERF_UCP_AM_DATA, on_am);
    return status == UCS_OK ? set_am_handler(ucp, PERF_UCP_AM_ACK, on_am_ack) : status;
}
