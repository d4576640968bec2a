/* The timed loops of the UCT tests. When verifying, they complete one operation at a time. */
#include <tools/perf/uct.h>

#include <string.h>

enum {
    AM_DATA,
    AM_ACK
};

static ucs_status_t on_data(void *arg, void *data, size_t length, unsigned flags)
{
    perf_uct_t *uct = arg;

    (void)flags;
    if (uct->flags & PERF_VERIFY) {
        perf_value_verify("a message's length", length, uct->size);
        perf_pattern_verify(data, length, uct->received, 0);
    }
    uct->received++;
    return UCS_OK;
}

static ucs_status_t on_ack(void *arg, void *data, size_t length, unsigned flags)
{
    perf_uct_t *uct = arg;

    (void)length, (void)flags;
    memcpy(&uct->acked, data, sizeof(uct->acked));
    return UCS_OK;
}

static size_t pack_ack(void *destination, void *arg)
{
    perf_uct_t *uct = arg;

    memcpy(destination, &uct->received, sizeof(uct->received));
    return sizeof(uct->received);
}

static size_t pack(void *destination, void *arg)
{
    perf_uct_t *uct = arg;

    uct->thread->send.allocator->copy(destination, uct->data, uct->size);
    return uct->size;
}

static void unpack(void *arg, const void *data, size_t length)
{
    perf_uct_t *uct = arg;

    uct->thread->send.allocator->copy(uct->data, data, length);
}

static void on_completion(uct_completion_t *completion)
{
    (void)completion;
    cli_fatal("the transport completed more operations than were started");
}

void perf_uct_prepare(perf_uct_t *uct)
{
    const perf_buffer_t *buffer = &uct->thread->send;
    const perf_params_t *params = buffer->params;
    uct_iface_h iface = uct->handles.iface;
    char *piece = buffer->base;

    uct->data = buffer->base;
    uct->completion = (uct_completion_t){.func = on_completion, .count = 1, .status = UCS_OK};
    uct->num_pieces = params->num_sizes;
    for (size_t i = 0; i < uct->num_pieces; i++) {
        uct->pieces[i] = (uct_iov_t){.buffer = piece,
                                     .length = params->sizes[i],
                                     .memh = buffer->uct_memory.memh,
                                     .count = 1};
        if (params->sizes[i] > 0) {
            uct->last_byte = piece + params->sizes[i] - 1;
        }
        piece += perf_buffer_step(buffer, i);
    }

    if (uct->thread->run->test->op != PERF_OP_AM) {
        return;
    }
    if (params->layout == PERF_LAYOUT_ZCOPY) {
        uct->header_size = params->header_size;
        uct->pieces[0].buffer = uct->data + uct->header_size;
        uct->pieces[0].length -= uct->header_size;
    }
    cli_require(uct_iface_set_am_handler(iface, AM_DATA, on_data, uct, 0), "set a handler");
    cli_require(uct_iface_set_am_handler(iface, AM_ACK, on_ack, uct, 0), "set a handler");
}

PERF_INLINE void poll_once(perf_uct_t *uct, uint64_t *polls)
{
    perf_thread_polled(uct->thread, polls, uct_worker_progress(uct->worker));
}

PERF_INLINE void wait_below(perf_uct_t *uct, int limit)
{
    for (uint64_t polls = 0; uct->completion.count > limit;) {
        poll_once(uct, &polls);
    }
}

PERF_INLINE void wait_count(perf_uct_t *uct, const uint64_t *counter, uint64_t count)
{
    for (uint64_t polls = 0; *counter < count;) {
        poll_once(uct, &polls);
    }
}

/* Whether the transport took the operation; if not, the caller tries again. */
PERF_INLINE bool accepted(perf_uct_t *uct, ucs_status_t status, uint64_t *polls)
{
    if (status == UCS_INPROGRESS) {
        uct->completion.count++;
    } else if (status == UCS_ERR_NO_RESOURCE) {
        poll_once(uct, polls);
        return false;
    } else if (status != UCS_OK) {
        cli_require(status, "start an operation");
    }
    return true;
}

void perf_uct_flush(perf_thread_t *thread)
{
    perf_uct_t *uct = thread->state;
    uint64_t polls = 0;

    while (!accepted(uct, uct_ep_flush(uct->ep, 0, &uct->completion), &polls)) {
    }
    wait_below(uct, 1);
    cli_require(uct->completion.status, "complete an operation");
}

PERF_INLINE ucs_status_t packed(ssize_t length)
{
    return length >= 0 ? UCS_OK : (ucs_status_t)length;
}

PERF_INLINE ucs_status_t post_am(perf_uct_t *uct, perf_layout_t layout)
{
    uint64_t header;

    switch (layout) {
    case PERF_LAYOUT_SHORT:
        memcpy(&header, uct->data, sizeof(header));
        return uct_ep_am_short(uct->ep, AM_DATA, header, uct->data + sizeof(header),
                               uct->size - sizeof(header));
    case PERF_LAYOUT_SHORT_IOV:
        return uct_ep_am_short_iov(uct->ep, AM_DATA, uct->pieces, uct->num_pieces);
    case PERF_LAYOUT_BCOPY:
        return packed(uct_ep_am_bcopy(uct->ep, AM_DATA, pack, uct, 0));
    default:
        return uct_ep_am_zcopy(uct->ep, AM_DATA, uct->data, uct->header_size, uct->pieces,
                               uct->num_pieces, 0, &uct->completion);
    }
}

PERF_INLINE ucs_status_t post_rma(perf_uct_t *uct, bool put, perf_layout_t layout, uint64_t target)
{
    uct_completion_t *completion = &uct->completion;
    uct_rkey_t key = uct->key.rkey;
    uct_ep_h ep = uct->ep;

    switch (layout) {
    case PERF_LAYOUT_SHORT:
        return put ? uct_ep_put_short(ep, uct->data, uct->size, target, key)
                   : uct_ep_get_short(ep, uct->data, uct->size, target, key);
    case PERF_LAYOUT_BCOPY:
        return put ? packed(uct_ep_put_bcopy(ep, pack, uct, target, key))
                   : uct_ep_get_bcopy(ep, unpack, uct, uct->size, target, key, completion);
    default:
        return put ? uct_ep_put_zcopy(ep, uct->pieces, uct->num_pieces, target, key, completion)
                   : uct_ep_get_zcopy(ep, uct->pieces, uct->num_pieces, target, key, completion);
    }
}

/* Each kind takes the target's counter from sn to sn + 1. */
PERF_INLINE ucs_status_t post_atomic(perf_uct_t *uct, perf_op_t op, uint64_t sn)
{
    uct_atomic_op_t code = op == PERF_OP_SWAP ? UCT_ATOMIC_OP_SWAP : UCT_ATOMIC_OP_ADD;
    uint64_t value = op >= PERF_OP_SWAP ? sn + 1 : 1, target = uct->target;
    bool wide = uct->size == sizeof(uint64_t);
    uct_completion_t *completion = &uct->completion;
    uct_rkey_t key = uct->key.rkey;
    void *result = uct->data;
    uct_ep_h ep = uct->ep;

    switch (op) {
    case PERF_OP_ADD:
        return wide ? uct_ep_atomic64_post(ep, code, value, target, key)
                    : uct_ep_atomic32_post(ep, code, value, target, key);
    case PERF_OP_CSWAP:
        return wide ? uct_ep_atomic_cswap64(ep, sn, value, target, key, result, completion)
                    : uct_ep_atomic_cswap32(ep, sn, value, target, key, result, completion);
    default:
        return wide ? uct_ep_atomic64_fetch(ep, code, value, result, target, key, completion)
                    : uct_ep_atomic32_fetch(ep, code, value, result, target, key, completion);
    }
}

/* When verifying: gives message sn contents of its own. Returns its remote offset. */
static size_t compose(perf_uct_t *uct, perf_op_t op, bool pingpong, uint64_t sn)
{
    const perf_buffer_t *buffer = &uct->thread->send;

    perf_buffer_fill(buffer, 0, op >= PERF_OP_GET ? ~sn : sn);
    if (pingpong) {
        return 0;
    }
    if (op == PERF_OP_PUT && sn % buffer->num_slots == 0) {
        perf_uct_flush(uct->thread); /* so that two puts to a slot land in order */
    }
    return perf_buffer_offset(buffer, sn);
}

static void verify_sent(perf_uct_t *uct, perf_op_t op, uint64_t sn)
{
    const perf_buffer_t *buffer = &uct->thread->send;

    wait_below(uct, 1);
    if (op == PERF_OP_GET) {
        perf_buffer_verify(buffer, 0, sn % buffer->num_slots);
    } else if (op > PERF_OP_ADD) {
        perf_operand_verify(buffer, uct->data, sn);
    }
}

PERF_INLINE void send_one(perf_uct_t *uct, perf_op_t op, perf_layout_t layout, bool pingpong,
                          uint64_t sn)
{
    bool verify = __builtin_expect(uct->flags & PERF_VERIFY, 0);
    uint64_t target = uct->target, polls = 0;
    ucs_status_t status;

    wait_below(uct, pingpong ? 1 : uct->window);
    if (verify) {
        target += compose(uct, op, pingpong, sn);
    }
    if (pingpong && op == PERF_OP_PUT) {
        *uct->last_byte = (char)perf_marker(sn);
    }
    do {
        status = op == PERF_OP_AM        ? post_am(uct, layout)
                 : perf_op_is_atomic(op) ? post_atomic(uct, op, sn)
                                         : post_rma(uct, op == PERF_OP_PUT, layout, target);
    } while (!accepted(uct, status, &polls));
    if (verify) {
        verify_sent(uct, op, sn);
    }
}

PERF_INLINE void recv_one(perf_uct_t *uct, perf_op_t op, uint64_t sn)
{
    const char *marker = uct->thread->recv.base + (op == PERF_OP_PUT ? uct->size - 1 : 0);

    if (op == PERF_OP_AM) {
        wait_count(uct, &uct->received, sn + 1);
        return;
    }
    for (uint64_t polls = 0; !perf_marker_arrived(marker, sn);) {
        bool passive = uct->flags & PERF_PASSIVE_TARGET;

        perf_thread_polled(uct->thread, &polls, passive ? 0 : uct_worker_progress(uct->worker));
    }
    if (op == PERF_OP_PUT && uct->flags & PERF_VERIFY) {
        perf_thread_verify_marked(uct->thread, sn);
    }
}

PERF_INLINE void ping_pong(perf_uct_t *uct, perf_op_t op, perf_layout_t layout, uint64_t end)
{
    perf_thread_t *thread = uct->thread;
    bool server = thread->run->rte->role == PERF_SERVER;

    for (uint64_t sn = thread->sn; sn < end; sn++) {
        if (server) {
            recv_one(uct, op, sn);
        }
        send_one(uct, op, layout, true, sn);
        if (!server) {
            perf_meter_tick(&thread->meter);
            recv_one(uct, op, sn);
        }
    }
}

PERF_INLINE void send_all(perf_uct_t *uct, perf_op_t op, perf_layout_t layout, uint64_t end)
{
    perf_thread_t *thread = uct->thread;
    const uint64_t *acked = thread->run->rte->role == PERF_LOOPBACK ? &uct->received : &uct->acked;
    uint64_t credits = thread->run->params->credits;

    for (uint64_t sn = thread->sn; sn < end; sn++) {
        if (op == PERF_OP_AM && sn >= credits) {
            wait_count(uct, acked, sn + 1 - credits);
        }
        send_one(uct, op, layout, false, sn);
        perf_meter_tick(&thread->meter);
    }
    if (op == PERF_OP_AM) {
        wait_count(uct, acked, end);
    }
}

/* Reports its count each half window, and at the end. */
static void receive_all(perf_uct_t *uct, uint64_t end)
{
    uint64_t step = (uct->thread->run->params->credits + 1) / 2;

    while (uct->acked < end) {
        uint64_t polls = 0;

        wait_count(uct, &uct->received, end - uct->acked < step ? end : uct->acked + step);
        while (!accepted(uct, packed(uct_ep_am_bcopy(uct->ep, AM_ACK, pack_ack, uct, 0)), &polls)) {
        }
        uct->acked = uct->received;
    }
}

PERF_INLINE void run_pattern(perf_uct_t *uct, perf_op_t op, perf_layout_t layout, uint64_t end)
{
    if (op != PERF_OP_GET && op <= PERF_OP_ADD &&
        uct->thread->run->test->pattern == PERF_PINGPONG) {
        ping_pong(uct, op, layout, end);
    } else {
        send_all(uct, op, layout, end);
    }
}

PERF_INLINE void run_layout(perf_uct_t *uct, perf_op_t op, uint64_t end)
{
    perf_layout_t layout = uct->thread->run->params->layout;

    if (layout == PERF_LAYOUT_SHORT) {
        run_pattern(uct, op, PERF_LAYOUT_SHORT, end);
    } else if (layout == PERF_LAYOUT_BCOPY) {
        run_pattern(uct, op, PERF_LAYOUT_BCOPY, end);
    } else if (layout == PERF_LAYOUT_SHORT_IOV && op == PERF_OP_AM) {
        run_pattern(uct, op, PERF_LAYOUT_SHORT_IOV, end);
    } else {
        run_pattern(uct, op, PERF_LAYOUT_ZCOPY, end);
    }
}

void perf_uct_loop(perf_thread_t *thread, uint64_t end)
{
    const perf_test_t *test = thread->run->test;
    perf_uct_t *uct = thread->state;

    if (thread->run->rte->role == PERF_SERVER && test->pattern != PERF_PINGPONG) {
        if (test->op == PERF_OP_AM) {
            receive_all(uct, end);
        }
        return;
    }

    if (test->op == PERF_OP_AM) {
        run_layout(uct, PERF_OP_AM, end);
    } else if (test->op == PERF_OP_PUT) {
        run_layout(uct, PERF_OP_PUT, end);
    } else if (test->op == PERF_OP_GET) {
        run_layout(uct, PERF_OP_GET, end);
    } else if (test->op == PERF_OP_ADD) {
        run_pattern(uct, PERF_OP_ADD, PERF_LAYOUT_SHORT, end);
    } else if (test->op == PERF_OP_FADD) {
        send_all(uct, PERF_OP_FADD, PERF_LAYOUT_SHORT, end);
    } else if (test->op == PERF_OP_SWAP) {
        send_all(uct, PERF_OP_SWAP, PERF_LAYOUT_SHORT, end);
    } else {
        send_all(uct, PERF_OP_CSWAP, PERF_LAYOUT_SHORT, end);
    }

    if (test->pattern == PERF_PINGPONG) {
        wait_below(uct, 1);
    } else {
        perf_uct_flush(thread);
    }
}
