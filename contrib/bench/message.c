/* Tag, active and stream messages. Every receiver ends with the data in its own buffer. */
#include "cases.h"
#include "peer.h"

#define TAG   7
#define AM_ID 1

typedef ucs_status_ptr_t start_t(char *buffer, size_t size, const ucp_request_param_t *param);

static const ucp_request_param_t single = {0};
static const ucp_request_param_t burst = {.op_attr_mask = UCP_OP_ATTR_FLAG_MULTI_SEND};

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

static void connect_pair(const loop_t *loop, const char *transport)
{
    (void)loop;
    peer_connect(transport);
}

static inline void send_window(const loop_t *loop, start_t *send)
{
    ucs_status_ptr_t requests[LOOP_MAX_WINDOW] = {NULL};

    for (uint64_t n = loop->first; n < loop->end + loop->window; n++) {
        peer_wait(requests[loop_slot(loop, n)]);
        if (n < loop->end) {
            char *buffer = loop_fill(loop, loop->out + loop_offset(loop, n), n);

            requests[loop_slot(loop, n)] = send(buffer, loop->size, &burst);
        }
    }
}

static inline void receive_window(const loop_t *loop, start_t *receive)
{
    ucs_status_ptr_t requests[LOOP_MAX_WINDOW] = {NULL};

    for (uint64_t n = loop->first; n < loop->end + loop->window; n++) {
        char *buffer = loop->in + loop_offset(loop, n);

        if (n >= loop->first + loop->window) {
            peer_wait(requests[loop_slot(loop, n)]);
            loop_check(loop, buffer, n - loop->window);
        }
        if (n < loop->end) {
            requests[loop_slot(loop, n)] = receive(buffer, loop->size, &single);
        }
    }
}

static ucs_status_ptr_t tag_start_send(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_tag_send_nbx(peer_ep, buffer, size, TAG, param);
}

static ucs_status_ptr_t tag_start_recv(char *buffer, size_t size, const ucp_request_param_t *param)
{
    return ucp_tag_recv_nbx(peer_worker, buffer, size, TAG, UINT64_MAX, param);
}

static void tag_send(const loop_t *loop, char *buffer)
{
    peer_wait(tag_start_send(buffer, loop->size, &single));
}

static void tag_recv(const loop_t *loop, char *buffer)
{
    peer_wait(tag_start_recv(buffer, loop->size, &single));
}

static void tag_lat(const loop_t *loop)
{
    loop_ping_pong(loop, tag_send, tag_recv);
}

static void tag_bw(const loop_t *loop)
{
    pair_rank == 0 ? send_window(loop, tag_start_send) : receive_window(loop, tag_start_recv);
}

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
    pair_rank == 0 ? send_window(loop, stream_start_send) : receive_window(loop, stream_start_recv);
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

    peer_connect(transport);
    if (am.loop == NULL) {
        peer_require(ucp_worker_set_am_recv_handler(peer_worker, &handler), "set a handler");
    }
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
    pair_rank == 0 ? send_window(loop, am_start_send) : am_await(loop->end - loop->first);
}

const loop_case_t message_cases[] = {
    {"tag/lat", connect_pair, tag_lat},
    {"tag/bw", connect_pair, tag_bw},
    {"stream/lat", connect_pair, stream_lat},
    {"stream/bw", connect_pair, stream_bw},
    {"am/lat", am_prepare_lat, am_lat},
    {"am/bw", am_prepare_bw, am_bw},
    {NULL, NULL, NULL},
};
