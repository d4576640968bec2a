/* Active and stream messages. Every receiver ends with the data in its own buffer. */
#include "cases.h"
#include "window.h"

#define AM_ID 1

static struct {
    const loop_t *loop;
    uint64_t arrived, received;
    /* In a ping-pong, every second number is ours and there is one slot. */
    bool alternate;
    struct am_slot {
        uint64_t number;
        char *buffer;
        bool busy;
        void *next; /* a rendezvous that waits for this slot */
    } slots[LOOP_MAX_WINDOW];
} am;

static ucs_status_ptr_t stream_start_send(char *buffer, size_t size,
                                          const ucp_request_param_t *param)
{
    return ucp_stream_send_nbx(peer_ep, buffer, size, param);
}

static ucs_status_ptr_t stream_start_recv(char *buffer, size_t size,
                                          const ucp_request_param_t *param)
{
    static const ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                            .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t length;

    (void)param;
    return ucp_stream_recv_nbx(peer_ep, buffer, size, &length, &all);
}

static void stream_send(const loop_t *loop, char *buffer)
{
    peer_wait(stream_start_send(buffer, loop->size, &single));
}

static void stream_recv(const loop_t *loop, char *buffer)
{
    peer_wait(stream_start_recv(buffer, loop->size, &single));
}

static void stream_lat(const loop_t *loop)
{
    loop_ping_pong(loop, stream_send, stream_recv);
}

static void stream_bw(const loop_t *loop)
{
    run_one_way(loop, stream_start_send, stream_start_recv);
}

static void am_fetch(struct am_slot *slot, void *descriptor, uint64_t number);

static void am_fetched(void *request, ucs_status_t status, size_t length, void *argument)
{
    struct am_slot *slot = argument;
    void *next = slot->next;

    (void)length;
    peer_require(status, "receive an active message");
    loop_check(am.loop, slot->buffer, slot->number);
    am.received++;
    slot->busy = false;
    slot->next = NULL;
    if (request != NULL) {
        ucp_request_free(request);
    }
    if (next != NULL) {
        am_fetch(slot, next, slot->number + (am.alternate ? 2 : am.loop->window));
    }
}

static void am_fetch(struct am_slot *slot, void *descriptor, uint64_t number)
{
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.recv_am = am_fetched,
                                 .user_data = slot};

    slot->busy = true;
    slot->number = number;
    ucs_status_ptr_t request =
        ucp_am_recv_data_nbx(peer_worker, descriptor, slot->buffer, am.loop->size, &param);
    if (!UCS_PTR_IS_PTR(request)) {
        am_fetched(NULL, UCS_PTR_STATUS(request), am.loop->size, slot);
    }
}

static ucs_status_t am_arrive(void *argument, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    uint64_t number = am.loop->first + (am.alternate ? 2 * am.arrived + !pair_rank : am.arrived);
    struct am_slot *slot = &am.slots[am.alternate ? 0 : loop_slot(am.loop, number)];

    (void)argument;
    (void)header;
    (void)header_length;
    am.arrived++;
    if (length != am.loop->size) {
        loop_fail(number);
    }
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        loop_check(am.loop, memcpy(slot->buffer, data, length), number);
        am.received++;
        return UCS_OK;
    }
    if (slot->busy) {
        slot->next = data;
    } else {
        am_fetch(slot, data, number);
    }
    return UCS_INPROGRESS;
}

static void am_prepare_bw(const loop_t *loop, const char *transport)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .id = AM_ID,
                                      .flags = UCP_AM_FLAG_WHOLE_MSG,
                                      .cb = am_arrive};

    peer_connect(transport, loop->variant);
    peer_require(ucp_worker_set_am_recv_handler(peer_worker, &handler), "set a handler");
    am.loop = loop;
    am.arrived = am.received = 0;
    am.alternate = false;
    for (unsigned i = 0; i < loop->window; i++) {
        am.slots[i].buffer = loop->in + loop_offset(loop, i);
    }
}

static void am_prepare_lat(const loop_t *loop, const char *transport)
{
    am_prepare_bw(loop, transport);
    am.alternate = true;
}

static ucs_status_ptr_t am_start_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_am_send_nbx(peer_ep, AM_ID, NULL, 0, buffer, size, param);
}

static void am_await(uint64_t count)
{
    while (am.received < count) {
        ucp_worker_progress(peer_worker);
    }
}

static void am_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            peer_wait(am_start_send(loop_fill(loop, loop->out, n), loop->size, &single));
        } else {
            am_await((n - loop->first) / 2 + 1);
        }
    }
}

static void am_bw(const loop_t *loop)
{
    pair_rank == 0 ? run_window(loop, am_start_send, NULL) : am_await(loop->end - loop->first);
}

const loop_case_t message_cases[] = {
    {"stream/lat", connect_pair, stream_lat},
    {"stream/bw", connect_pair, stream_bw},
    {"am/lat", am_prepare_lat, am_lat},
    {"am/bw", am_prepare_bw, am_bw},
    {NULL, NULL, NULL},
};
