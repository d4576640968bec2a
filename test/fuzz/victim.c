#include "victim.h"

#include <ucp/core/ep.h>
#include <ucp/rma/memory.h>
#include <uct/tcp/tcp.h>

#include <stdlib.h>
#include <unistd.h>

#define MAX_REQUESTS 64
#define BUFFER       100

typedef struct {
    void *request;
    char *buffer; /* its own, so that ASan sees an overrun, or a write after the end */
    bool has_ended;
} slot_t;

static victim_t victim;
static node_t node;
static window_t window;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static int line;
static slot_t slots[MAX_REQUESTS];
static unsigned num_slots;

static void on_end(void *request UCS_V_UNUSED, ucs_status_t status, void *arg)
{
    slot_t *slot = arg;

    CHECK(!slot->has_ended && status <= UCS_OK);
    slot->has_ended = true;
    free(slot->buffer);
}

static void on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *slot)
{
    CHECK(status != UCS_OK || info->length <= BUFFER);
    on_end(request, status, slot);
}

static void on_data(void *request, ucs_status_t status, size_t length, void *slot)
{
    CHECK(status != UCS_OK || length <= BUFFER);
    on_end(request, status, slot);
}

static slot_t *new_slot(ucp_request_param_t *param)
{
    slot_t *slot = &slots[num_slots++];

    *slot = (slot_t){.buffer = calloc(1, BUFFER)};
    param->op_attr_mask |=
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param->user_data = slot;
    return slot;
}

static uint64_t start(slot_t *slot, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        on_end(NULL, UCS_PTR_RAW_STATUS(request), slot);
        return 0;
    }
    slot->request = request;
    return ucp_request_of(request)->id;
}

static void receive(ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_request_param_t param = {.cb.recv = on_tag};
    slot_t *slot = new_slot(&param);

    start(slot, ucp_tag_recv_nbx(node.worker, slot->buffer, BUFFER, tag, mask, &param));
}

static ucs_status_t on_active(void *arg UCS_V_UNUSED, const void *header, size_t header_length,
                              void *data, size_t length, const ucp_am_recv_param_t *attr)
{
    ucp_request_param_t param = {.cb.recv_am = on_data};
    volatile uint16_t sum UCS_V_UNUSED = ucp_checksum(header, header_length);

    if (!(attr->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        sum = ucp_checksum(data, length);
    } else if (num_slots < MAX_REQUESTS / 2) {
        slot_t *slot = new_slot(&param);

        start(slot, ucp_am_recv_data_nbx(node.worker, data, slot->buffer, BUFFER, &param));
    }
    return UCS_OK;
}

static void start_receives(void)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                      .cb = on_active};
    ucp_request_param_t param = {.cb.recv_stream = on_data};
    slot_t *slot = new_slot(&param);
    size_t length;

    start(slot, ucp_stream_recv_nbx(ep, slot->buffer, BUFFER, &length, &param));
    for (ucp_tag_t tag = 0; tag < 3; tag++) {
        receive(tag, EXACT);
    }
    for (; handler.id < 2; handler.id++, handler.flags = UCP_AM_FLAG_PERSISTENT_DATA) {
        CHECK_OK(ucp_worker_set_am_recv_handler(node.worker, &handler));
    }
}

static void start_sends(void)
{
    ucp_request_param_t param = {.cb.send = on_end};
    slot_t *slot = new_slot(&param);
    uint64_t *ids = victim.requests;

    ids[VICTIM_SYNC] = start(slot, ucp_tag_send_sync_nbx(ep, slot->buffer, BUFFER, 0, &param));
    slot = new_slot(&param);
    ids[VICTIM_GET] =
        start(slot, ucp_get_nbx(ep, slot->buffer, BUFFER, victim.address, rkey, &param));
    slot = new_slot(&param);
    start(slot, ucp_put_nbx(ep, slot->buffer, BUFFER, victim.address, rkey, &param));

    ucp_request_param_t offering = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_RNDV, .cb.send = on_end};
    slot = new_slot(&offering);
    ids[VICTIM_OFFER] =
        start(slot, ucp_am_send_nbx(ep, 0, NULL, 0, slot->buffer, BUFFER, &offering));

    ucp_request_param_t fetching = {.op_attr_mask =
                                        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                    .datatype = ucp_dt_make_contig(8),
                                    .cb.send = on_end};
    slot = new_slot(&fetching);
    fetching.reply_buffer = slot->buffer;
    ids[VICTIM_FETCH] = start(slot, ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, slot->buffer, 1,
                                                      victim.address, rkey, &fetching));
    slot = new_slot(&param);
    start(slot, ucp_ep_flush_nbx(ep, &param));
}

/* The endpoint is made to a worker that has gone, whose link is then found to be up already. */
static void connect_to_socket(void)
{
    static blob_t address;
    static uint64_t id;
    uct_base_iface_t *iface = node.worker->lanes[0].iface;
    int ends[2];

    if (address.length == 0) {
        node_t gone = node_open(NULL, ALL_FEATURES);

        address = gone.address;
        id = gone.worker->id;
        node_close(&gone);
    }
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    line = ends[1];
    ucs_async_block(iface->async);
    uct_tcp_link_attach(uct_tcp_link_new((uct_tcp_iface_t *)iface, id), ends[0], dup(ends[0]));
    ucs_async_unblock(iface->async);
    CHECK_OK(node_try_connect(&node, to_address(&address, UCP_ERR_HANDLING_MODE_NONE),
                              &victim.error, &ep));
}

const victim_t *victim_open(void)
{
    node = node_open("tcp", ALL_FEATURES);
    connect_to_socket();
    CHECK_OK(window_try_open(&window, &node, calloc(1, VICTIM_WINDOW), VICTIM_WINDOW));
    CHECK_OK(ucp_ep_rkey_unpack(ep, window.key.bytes, &rkey));
    victim.key = rkey->window.key;
    victim.address = rkey->window.address;
    start_receives();
    start_sends();
    return &victim;
}

/* A tight loop of progress looks at its sockets only now and then. */
static void settle(void)
{
    char replies[4096];

    do {
        ((uct_tcp_iface_t *)node.worker->lanes[0].iface)->quiet_for = 0;
    } while (progress() > 0 || read(line, replies, sizeof(replies)) > 0);
}

void victim_write(const void *data, size_t length)
{
    send(line, data, length, MSG_NOSIGNAL);
    settle();
}

void victim_write_record(unsigned id, const void *data, size_t length)
{
    uct_tcp_frame_t frame = {length, id};

    send(line, &frame, sizeof(frame), MSG_NOSIGNAL);
    send(line, data, length, MSG_NOSIGNAL);
    victim_write(&(uint64_t){0}, uct_tcp_padding(length));
}

void victim_close(void)
{
    ucp_tag_recv_info_t info;
    char *memory = window.data;

    while (num_slots < MAX_REQUESTS - 4 && ucp_tag_probe_nb(node.worker, 0, 0, 0, &info)) {
        receive(0, 0);
    }
    close(line);
    for (double since = now(); victim.error == UCS_OK;) {
        keep_waiting(since);
    }
    progress();
    for (slot_t *slot = slots; slot < slots + num_slots; slot++) {
        if (slot->request != NULL) {
            ucp_request_cancel(node.worker, slot->request);
            ucp_request_free(slot->request);
        }
        CHECK(slot->has_ended);
    }
    num_slots = 0;
    ucp_rkey_destroy(rkey);
    window_close(&window, &node);
    free(memory);
    node_close(&node);
}
