/* The timed loops of the UCP tests. */
#include <tools/perf/ucp.h>

#include <sys/param.h>

#define TAG UINT64_C(0x7465726e)

/* One turn of a waiting loop. It sleeps only once an empty poll has left the loop unsatisfied. */
PERF_INLINE void poll_once(perf_ucp_t *ucp, uint64_t *polls)
{
    if (ucp->flags & PERF_SLEEP && *polls > 0) {
        cli_require(ucp_worker_wait(ucp->worker), "wait for an event");
    }
    perf_thread_polled(ucp->thread, polls, ucp_worker_progress(ucp->worker));
}

PERF_INLINE void wait_below(perf_ucp_t *ucp, const perf_ucp_side_t *side, unsigned limit)
{
    for (uint64_t polls = 0; side->pending >= limit;) {
        poll_once(ucp, &polls);
    }
}

PERF_INLINE void wait_count(perf_ucp_t *ucp, const uint64_t *counter, uint64_t count)
{
    for (uint64_t polls = 0; *counter < count;) {
        poll_once(ucp, &polls);
    }
}

ucs_status_t perf_ucp_wait(perf_ucp_t *ucp, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    for (uint64_t polls = 0; (status = ucp_request_check_status(request)) == UCS_INPROGRESS;) {
        perf_thread_polled(ucp->thread, &polls, ucp_worker_progress(ucp->worker));
    }
    ucp_request_free(request);
    return status;
}

void perf_ucp_flush(perf_thread_t *thread)
{
    perf_ucp_t *ucp = thread->state;

    cli_require(perf_ucp_wait(ucp, ucp_ep_flush_nbx(ucp->ep, &(ucp_request_param_t){0})),
                "flush the endpoint");
}

static perf_ucp_slot_t *wait_slot(perf_ucp_t *ucp, perf_ucp_side_t *side,
                                  const perf_buffer_t *buffer, uint64_t sn)
{
    for (uint64_t polls = 0; side->slots[sn % buffer->num_slots].busy;) {
        poll_once(ucp, &polls);
    }
    return perf_ucp_claim(side, buffer, sn);
}

/* When verifying: gives message sn a slot and contents of its own. Returns its remote offset. */
static size_t compose(perf_ucp_t *ucp, uint64_t sn, perf_ucp_slot_t **slot_p)
{
    const perf_test_t *test = ucp->thread->run->test;
    const perf_buffer_t *buffer = &ucp->thread->send;
    uint64_t next = sn + 1;

    *slot_p = wait_slot(ucp, &ucp->tx, buffer, sn);
    if (perf_op_is_atomic(test->op)) {
        /* One at a time, each takes the counter from sn to sn + 1. */
        wait_below(ucp, &ucp->tx, 1);
        ucp->operand = test->op == PERF_OP_SWAP ? next : test->op == PERF_OP_CSWAP ? sn : 1;
        buffer->allocator->copy((*slot_p)->memory, &next, ucp->size);
        return 0;
    }

    perf_buffer_fill(buffer, sn, test->op == PERF_OP_GET ? ~sn : sn);
    if (test->pattern == PERF_PINGPONG) {
        return 0;
    }
    if (test->op == PERF_OP_PUT && sn % buffer->num_slots == 0) {
        cli_require(ucp_worker_fence(ucp->worker), "order the puts to a slot");
    }
    return perf_buffer_offset(buffer, sn);
}

PERF_INLINE ucs_status_ptr_t post_send(perf_ucp_t *ucp, perf_op_t op, const perf_ucp_slot_t *slot,
                                       uint64_t target)
{
    switch (op) {
    case PERF_OP_AM:
        return ucp_am_send_nbx(ucp->ep, PERF_UCP_AM_DATA, ucp->header, ucp->header_size, slot->data,
                               slot->count, &slot->param);
    case PERF_OP_TAG:
        return ucp_tag_send_nbx(ucp->ep, slot->data, slot->count, TAG, &slot->param);
    case PERF_OP_TAG_SYNC:
        return ucp_tag_send_sync_nbx(ucp->ep, slot->data, slot->count, TAG, &slot->param);
    case PERF_OP_STREAM:
        return ucp_stream_send_nbx(ucp->ep, slot->data, slot->count, &slot->param);
    case PERF_OP_PUT:
        return ucp_put_nbx(ucp->ep, slot->data, slot->count, target, ucp->rkey, &slot->param);
    case PERF_OP_GET:
        return ucp_get_nbx(ucp->ep, slot->data, slot->count, target, ucp->rkey, &slot->param);
    default:
        return ucp_atomic_op_nbx(ucp->ep,
                                 op == PERF_OP_SWAP    ? UCP_ATOMIC_OP_SWAP
                                 : op == PERF_OP_CSWAP ? UCP_ATOMIC_OP_CSWAP
                                                       : UCP_ATOMIC_OP_ADD,
                                 &ucp->operand, 1, target, ucp->rkey, &slot->param);
    }
}

PERF_INLINE void set_marker(const perf_buffer_t *buffer, char *marker, uint8_t value)
{
    if (perf_buffer_is_host(buffer)) {
        *marker = (char)value;
    } else {
        buffer->allocator->copy(marker, &(uint8_t){value}, 1);
    }
}

PERF_INLINE void send_one(perf_ucp_t *ucp, perf_op_t op, bool pingpong, uint64_t sn)
{
    bool verify = __builtin_expect(ucp->flags & PERF_VERIFY, 0);
    perf_ucp_slot_t *slot = ucp->tx.slots;
    uint64_t target = ucp->target;

    wait_below(ucp, &ucp->tx, pingpong && op == PERF_OP_PUT ? 1 : ucp->window);
    if (verify) {
        target += compose(ucp, sn, &slot);
    }
    if (pingpong && op == PERF_OP_PUT) {
        set_marker(&ucp->thread->send, slot->memory + ucp->size - 1, perf_marker(sn));
    }
    if (!perf_ucp_started(&ucp->tx, post_send(ucp, op, slot, target)) && verify) {
        perf_ucp_verify_sent(slot);
    }
}

static void verify_stream_data(perf_ucp_t *ucp, const char *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        uint64_t position = ucp->stream_bytes + done;
        size_t offset = position % ucp->size;
        size_t part = MIN(length - done, ucp->size - offset);

        perf_pattern_verify(data + done, part, position / ucp->size, offset);
        done += part;
    }
}

static void recv_stream_data(perf_ucp_t *ucp, uint64_t sn)
{
    for (uint64_t polls = 0; ucp->stream_bytes < (sn + 1) * ucp->size;) {
        size_t length;
        void *data = ucp_stream_recv_data_nb(ucp->ep, &length);

        if (data == NULL) {
            poll_once(ucp, &polls);
            continue;
        }
        if (UCS_PTR_IS_ERR(data)) {
            cli_require(UCS_PTR_STATUS(data), "receive");
        }
        if (ucp->flags & PERF_VERIFY) {
            verify_stream_data(ucp, data, length);
        }
        ucp->stream_bytes += length;
        ucp_stream_data_release(ucp->ep, data);
    }
}

PERF_INLINE bool has_marker(const perf_buffer_t *buffer, const char *marker, uint64_t sn)
{
    char copy;

    return perf_marker_arrived(
        perf_buffer_is_host(buffer) ? marker : buffer->allocator->copy(&copy, marker, 1), sn);
}

PERF_INLINE void recv_put(perf_ucp_t *ucp, uint64_t sn)
{
    char *marker = ucp->rx.slots->memory + ucp->size - 1;

    for (uint64_t polls = 0; !has_marker(&ucp->thread->recv, marker, sn);) {
        bool passive = ucp->flags & PERF_PASSIVE_TARGET && ucp->tx.pending == 0;

        if (ucp->flags & PERF_SLEEP) {
            ucp_worker_wait_mem(ucp->worker, marker);
        }
        perf_thread_polled(ucp->thread, &polls, passive ? 0 : ucp_worker_progress(ucp->worker));
    }
    if (ucp->flags & PERF_VERIFY) {
        perf_thread_verify_marked(ucp->thread, sn);
    }
}

PERF_INLINE void post_recv(perf_ucp_t *ucp, perf_op_t op, uint64_t sn)
{
    bool verify = __builtin_expect(ucp->flags & PERF_VERIFY, 0);
    ucp_tag_t mask = ucp->flags & PERF_WILDCARD ? 0 : UINT64_MAX;
    ucs_status_ptr_t request;
    ucp_tag_recv_info_t info;
    size_t length;

    wait_below(ucp, &ucp->rx, ucp->window);
    perf_ucp_slot_t *slot =
        verify ? wait_slot(ucp, &ucp->rx, &ucp->thread->recv, sn) : ucp->rx.slots;

    if (op == PERF_OP_STREAM) {
        request = ucp_stream_recv_nbx(ucp->ep, slot->data, slot->count, &length, &slot->param);
    } else {
        for (uint64_t polls = 0;
             ucp->flags & PERF_PROBE && !ucp_tag_probe_nb(ucp->worker, TAG, mask, 0, &info);) {
            poll_once(ucp, &polls);
        }
        request = ucp_tag_recv_nbx(ucp->worker, slot->data, slot->count, TAG, mask, &slot->param);
    }
    if (!perf_ucp_started(&ucp->rx, request) && verify) {
        perf_ucp_verify_received(slot);
    }
}

/* In a ping-pong this returns once message sn is here; otherwise its receive may be in flight. */
PERF_INLINE void recv_one(perf_ucp_t *ucp, perf_op_t op, bool pingpong, uint64_t sn)
{
    if (op == PERF_OP_AM) {
        wait_count(ucp, &ucp->am_finished, sn + 1);
    } else if (op == PERF_OP_STREAM && ucp->flags & PERF_STREAM_DATA) {
        recv_stream_data(ucp, sn);
    } else if (!perf_op_is_one_sided(op)) {
        post_recv(ucp, op, sn);
        if (pingpong) {
            wait_below(ucp, &ucp->rx, 1);
        }
    } else if (pingpong) {
        recv_put(ucp, sn);
    }
}

/* The client's clock runs until the server says that it has every message. */
static void acknowledge(perf_ucp_t *ucp, perf_op_t op, bool server)
{
    const ucp_request_param_t param = {0};
    ucs_status_ptr_t request = NULL;
    char byte = 0;
    size_t length;

    if (op == PERF_OP_AM && server) {
        request = ucp_am_send_nbx(ucp->ep, PERF_UCP_AM_ACK, NULL, 0, NULL, 0, &param);
    } else if (op == PERF_OP_AM) {
        wait_count(ucp, &ucp->am_acks, 1);
        ucp->am_acks = 0;
    } else if (op == PERF_OP_STREAM) {
        request = server ? ucp_stream_send_nbx(ucp->ep, &byte, 1, &param)
                         : ucp_stream_recv_nbx(ucp->ep, &byte, 1, &length, &param);
    } else {
        request = server ? ucp_tag_send_nbx(ucp->ep, &byte, 1, TAG, &param)
                         : ucp_tag_recv_nbx(ucp->worker, &byte, 1, TAG, UINT64_MAX, &param);
    }
    cli_require(perf_ucp_wait(ucp, request), "acknowledge the last message");
}

PERF_INLINE void run_loop(perf_ucp_t *ucp, perf_op_t op, bool pingpong, uint64_t end)
{
    perf_thread_t *thread = ucp->thread;
    perf_role_t role = thread->run->rte->role;

    if (role != PERF_SERVER) {
        for (uint64_t sn = thread->sn; sn < end; sn++) {
            send_one(ucp, op, pingpong, sn);
            perf_meter_tick(&thread->meter); /* costs nothing while a ping is on its way */
            if (pingpong || role == PERF_LOOPBACK) {
                recv_one(ucp, op, pingpong, sn);
            }
        }
    } else if (pingpong || !perf_op_is_one_sided(op)) {
        for (uint64_t sn = thread->sn; sn < end; sn++) {
            recv_one(ucp, op, pingpong, sn);
            if (pingpong) {
                send_one(ucp, op, pingpong, sn);
            }
        }
    }
}

PERF_INLINE void run_pattern(perf_ucp_t *ucp, perf_op_t op, bool pingpong, uint64_t end)
{
    if (pingpong) {
        run_loop(ucp, op, true, end);
    } else {
        run_loop(ucp, op, false, end);
    }
}

void perf_ucp_loop(perf_thread_t *thread, uint64_t end)
{
    perf_ucp_t *ucp = thread->state;
    perf_role_t role = thread->run->rte->role;
    perf_op_t op = thread->run->test->op;
    bool pingpong = thread->run->test->pattern == PERF_PINGPONG;

    switch (op) {
    case PERF_OP_AM:
        run_pattern(ucp, PERF_OP_AM, pingpong, end);
        break;
    case PERF_OP_TAG:
        run_pattern(ucp, PERF_OP_TAG, pingpong, end);
        break;
    case PERF_OP_TAG_SYNC:
        run_pattern(ucp, PERF_OP_TAG_SYNC, pingpong, end);
        break;
    case PERF_OP_STREAM:
        run_pattern(ucp, PERF_OP_STREAM, pingpong, end);
        break;
    case PERF_OP_PUT:
        run_pattern(ucp, PERF_OP_PUT, pingpong, end);
        break;
    case PERF_OP_GET:
        run_loop(ucp, PERF_OP_GET, false, end);
        break;
    case PERF_OP_ADD:
    case PERF_OP_FADD:
        run_loop(ucp, PERF_OP_ADD, false, end);
        break;
    case PERF_OP_SWAP:
        run_loop(ucp, PERF_OP_SWAP, false, end);
        break;
    case PERF_OP_CSWAP:
        run_loop(ucp, PERF_OP_CSWAP, false, end);
        break;
    }

    wait_below(ucp, &ucp->rx, 1);
    wait_below(ucp, &ucp->tx, 1);
    if (pingpong) {
        return;
    }
    if (perf_op_is_one_sided(op) && role != PERF_SERVER) {
        perf_ucp_flush(thread);
    } else if (!perf_op_is_one_sided(op) && role != PERF_LOOPBACK) {
        acknowledge(ucp, op, role == PERF_SERVER);
    }
}
