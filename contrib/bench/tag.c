/* Tagged messages, by each kind of call and datatype. */
#include "cases.h"
#include "window.h"

#include <ucp/api/ucp_compat.h>

#define TAG    7
#define PIECES 4

static inline __attribute__((always_inline)) void ping_pong(const loop_t *loop, start_t *send,
                                                            start_t *receive)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            peer_wait(send(loop_fill(loop, loop->out, n), loop->size, &single));
        } else {
            peer_wait(receive(loop->in, loop->size, &single));
            loop_check(loop, loop->in, n);
        }
    }
}

static ucs_status_ptr_t plain_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_tag_send_nbx(peer_ep, buffer, size, TAG, param);
}

static ucs_status_ptr_t plain_receive(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_tag_recv_nbx(peer_worker, buffer, size, TAG, UINT64_MAX, param);
}

static ucs_status_ptr_t asleep(ucs_status_ptr_t request)
{
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS) {
        if (ucp_worker_progress(peer_worker) == 0) {
            peer_require(ucp_worker_wait(peer_worker), "sleep");
        }
    }
    return request;
}

static ucs_status_ptr_t sleeping_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return asleep(plain_send(buffer, size, param));
}

static ucs_status_ptr_t sleeping_receive(char *buffer, size_t size,
                                         const ucp_request_param_t *param)
{
    return asleep(plain_receive(buffer, size, param));
}

static void tag_lat(const loop_t *loop)
{
    if (strcmp(loop->variant, "sleeping") == 0) {
        ping_pong(loop, sleeping_send, sleeping_receive);
    } else {
        ping_pong(loop, plain_send, plain_receive);
    }
}

static void tag_bw(const loop_t *loop)
{
    run_one_way(loop, plain_send, plain_receive);
}

static void tag_both(const loop_t *loop)
{
    run_window(loop, plain_send, plain_receive);
}

static ucs_status_ptr_t sync_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_tag_send_sync_nbx(peer_ep, buffer, size, TAG, param);
}

static void sync_lat(const loop_t *loop)
{
    ping_pong(loop, sync_send, plain_receive);
}

static void sync_bw(const loop_t *loop)
{
    run_one_way(loop, sync_send, plain_receive);
}

static void on_sent(void *request, ucs_status_t status)
{
    (void)request;
    (void)status;
}

static void on_received(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    (void)request;
    (void)status;
    (void)info;
}

static ucs_status_ptr_t old_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    (void)param;
    return ucp_tag_send_nb(peer_ep, buffer, size, ucp_dt_make_contig(1), TAG, on_sent);
}

static ucs_status_ptr_t old_receive(char *buffer, size_t size, const ucp_request_param_t *param)
{
    (void)param;
    return ucp_tag_recv_nb(peer_worker, buffer, size, ucp_dt_make_contig(1), TAG, UINT64_MAX,
                           on_received);
}

static void old_lat(const loop_t *loop)
{
    ping_pong(loop, old_send, old_receive);
}

static void old_bw(const loop_t *loop)
{
    run_one_way(loop, old_send, old_receive);
}

/* The message is always unexpected. The probe takes it, or leaves it for an ordinary receive. */
static ucp_tag_message_h await_message(int takes)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;

    while ((message = ucp_tag_probe_nb(peer_worker, TAG, UINT64_MAX, takes, &info)) == NULL) {
        ucp_worker_progress(peer_worker);
    }
    return message;
}

static ucs_status_ptr_t probed_receive(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_tag_msg_recv_nbx(peer_worker, buffer, size, await_message(1), param);
}

static ucs_status_ptr_t late_receive(char *buffer, size_t size, const ucp_request_param_t *param)
{
    await_message(0);
    return plain_receive(buffer, size, param);
}

static void probed_lat(const loop_t *loop)
{
    ping_pong(loop, plain_send, probed_receive);
}

static void unexpected_bw(const loop_t *loop)
{
    run_one_way(loop, plain_send, late_receive);
}

/* A list must last as long as its request, so each buffer in flight has its own. */
static ucp_dt_iov_t *in_pieces(char *buffer, size_t size)
{
    static ucp_dt_iov_t lists[2 * LOOP_MAX_WINDOW][PIECES];
    static unsigned next;
    ucp_dt_iov_t *list = lists[next++ % (2 * LOOP_MAX_WINDOW)];

    for (size_t i = 0; i < PIECES; i++) {
        list[i] =
            (ucp_dt_iov_t){buffer + size * i / PIECES, size * (i + 1) / PIECES - size * i / PIECES};
    }
    return list;
}

static const ucp_request_param_t iov = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                        .datatype = UCP_DATATYPE_IOV};

static ucs_status_ptr_t iov_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    (void)param;
    return plain_send((char *)in_pieces(buffer, size), PIECES, &iov);
}

static ucs_status_ptr_t iov_receive(char *buffer, size_t size, const ucp_request_param_t *param)
{
    (void)param;
    return plain_receive((char *)in_pieces(buffer, size), PIECES, &iov);
}

static void iov_lat(const loop_t *loop)
{
    ping_pong(loop, iov_send, iov_receive);
}

static void iov_bw(const loop_t *loop)
{
    run_one_way(loop, iov_send, iov_receive);
}

/* The generic datatype only copies. Its state is its buffer. */
static ucp_request_param_t generic = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE};
static size_t generic_size;

static void *start_unpack(void *context, void *buffer, size_t count)
{
    (void)context;
    (void)count;
    return buffer;
}

static void *start_pack(void *context, const void *buffer, size_t count)
{
    return start_unpack(context, (void *)buffer, count);
}

static size_t packed_size(void *state)
{
    (void)state;
    return generic_size;
}

static size_t pack(void *state, size_t offset, void *dest, size_t room)
{
    size_t length = room < generic_size - offset ? room : generic_size - offset;

    memcpy(dest, (char *)state + offset, length);
    return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *source, size_t length)
{
    memcpy((char *)state + offset, source, length);
    return UCS_OK;
}

static void finish(void *state)
{
    (void)state;
}

static void generic_prepare(const loop_t *loop, const char *transport)
{
    static const ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size,
                                             pack,       unpack,       finish};

    connect_pair(loop, transport);
    generic_size = loop->size;
    if (generic.datatype == 0) {
        peer_require(ucp_dt_create_generic(&ops, NULL, &generic.datatype), "create a datatype");
    }
}

static ucs_status_ptr_t generic_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    (void)param;
    return plain_send(buffer, size, &generic);
}

static ucs_status_ptr_t generic_receive(char *buffer, size_t size, const ucp_request_param_t *param)
{
    (void)param;
    return plain_receive(buffer, size, &generic);
}

static void generic_lat(const loop_t *loop)
{
    ping_pong(loop, generic_send, generic_receive);
}

static void generic_bw(const loop_t *loop)
{
    run_one_way(loop, generic_send, generic_receive);
}

const loop_case_t tag_cases[] = {
    {"tag/lat", connect_pair, tag_lat},
    {"tag/bw", connect_pair, tag_bw},
    {"tag/both", connect_pair, tag_both},
    {"sync/lat", connect_pair, sync_lat},
    {"sync/bw", connect_pair, sync_bw},
    {"tag-nb/lat", connect_pair, old_lat},
    {"tag-nb/bw", connect_pair, old_bw},
    {"tag-probed/lat", connect_pair, probed_lat},
    {"tag-unexpected/bw", connect_pair, unexpected_bw},
    {"tag-iov/lat", connect_pair, iov_lat},
    {"tag-iov/bw", connect_pair, iov_bw},
    {"tag-generic/lat", generic_prepare, generic_lat},
    {"tag-generic/bw", generic_prepare, generic_bw},
    {NULL, NULL, NULL},
};
