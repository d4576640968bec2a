/* Two processes send each other tagged and active messages, puts, gets and atomics through the
 * public UCP API, and check every byte. */
#include "check.h"

#include <ucp/api/ucp.h>

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    AREA = 1 << 20,
    BURST = 600, /* enough to wrap the queues, and to need credits */
    PATIENCE_S = 60,
};

static const size_t sizes[] = {0, 1, 8, 33, 65, 200, 1500, 3000, 7000, 9000, 20000, 70000, AREA};
static const ucp_request_param_t plain;

static int rank, peer_socket;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h ep;
static uint8_t outbox[AREA], inbox[AREA];
static _Alignas(8) uint8_t window[AREA];
static uint64_t peer_window;
static ucp_rkey_h peer_key;
static size_t am_length;
static void *am_rendezvous;
static bool am_arrived;

static uint8_t pattern(size_t index, size_t seed)
{
    return (index * 2654435761U + seed * 40503U) >> 7;
}

static void fill(uint8_t *data, size_t size, size_t seed)
{
    for (size_t i = 0; i < size; i++) {
        data[i] = pattern(i, seed);
    }
}

static void verify(const uint8_t *data, size_t size, size_t seed)
{
    for (size_t i = 0; i < size; i++) {
        CHECK(data[i] == pattern(i, seed));
    }
}

/* The alarm that main sets bounds every loop around this. */
static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        sched_yield();
    }
}

static void finish(ucs_status_ptr_t request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            progress();
        }
        CHECK(ucp_request_check_status(request) == UCS_OK);
        ucp_request_free(request);
    }
}

static void exchange(const void *mine, size_t size, void *theirs, size_t room)
{
    CHECK(send(peer_socket, mine, size, 0) == (ssize_t)size);
    while (poll(&(struct pollfd){.fd = peer_socket, .events = POLLIN}, 1, 0) == 0) {
        progress();
    }
    CHECK(recv(peer_socket, theirs, room, 0) > 0);
}

static void barrier(void)
{
    char byte = 0;

    exchange(&byte, 1, &byte, 1);
}

static void flush(void)
{
    finish(ucp_ep_flush_nbx(ep, &plain));
}

static ucs_status_ptr_t receive(void *buffer, size_t size, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(worker, buffer, size, tag, UINT64_MAX, &plain);
}

static void check_tag(size_t size, bool expected, bool synchronous)
{
    size_t seed = size + expected + 2 * synchronous;
    ucs_status_ptr_t receiving = NULL;

    fill(outbox, size, seed + rank);
    memset(inbox, 0, size);
    if (expected) {
        receiving = receive(inbox, size, seed);
    }
    barrier();

    ucs_status_ptr_t sending =
        (synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(ep, outbox, size, seed, &plain);
    if (!expected) {
        while (ucp_tag_probe_nb(worker, seed, UINT64_MAX, 0, &(ucp_tag_recv_info_t){0}) == NULL) {
            progress();
        }
        receiving = receive(inbox, size, seed);
    }
    finish(receiving);
    finish(sending);
    verify(inbox, size, seed + !rank);
}

/* Receives race with their messages, and all have one tag, so any reordering shows. */
static void check_burst(void)
{
    static ucs_status_ptr_t requests[2 * BURST];
    const size_t size = AREA / BURST;

    fill(outbox, size * BURST, rank);
    for (size_t i = 0; i < BURST; i++) {
        requests[2 * i] = ucp_tag_send_nbx(ep, outbox + i * size, size, 1, &plain);
        requests[2 * i + 1] = receive(inbox + i * size, size, 1);
        progress();
    }
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        finish(requests[i]);
    }
    verify(inbox, size * BURST, !rank);
}

static void check_wakeup(void)
{
    uint64_t value = 0, sent = 77;

    if (rank == 0) {
        barrier();
        usleep(10000);
        finish(ucp_tag_send_nbx(ep, &sent, sizeof(sent), 2, &plain));
        flush();
        return;
    }

    ucs_status_ptr_t request = receive(&value, sizeof(value), 2);
    barrier();
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        CHECK(ucp_worker_progress(worker) > 0 || ucp_worker_wait(worker) == UCS_OK);
    }
    finish(request);
    CHECK(value == sent);
}

static ucs_status_t on_message(void *argument, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    (void)argument;
    CHECK(header_length == sizeof(length) && memcmp(header, &length, sizeof(length)) == 0);
    am_arrived = true;
    am_length = length;
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        am_rendezvous = data;
        return UCS_INPROGRESS;
    }
    if (length > 0) {
        memcpy(inbox, data, length);
    }
    return UCS_OK;
}

static void check_active_message(size_t size)
{
    am_arrived = false;
    am_rendezvous = NULL;
    fill(outbox, size, size + 10 + rank);
    barrier();

    ucs_status_ptr_t sending = ucp_am_send_nbx(ep, 0, &size, sizeof(size), outbox, size, &plain);
    while (!am_arrived) {
        progress();
    }
    CHECK(am_length == size);
    if (am_rendezvous != NULL) {
        finish(ucp_am_recv_data_nbx(worker, am_rendezvous, inbox, size, &plain));
    }
    finish(sending);
    verify(inbox, size, size + 10 + !rank);
}

static void check_put_and_get(size_t size)
{
    fill(outbox, size, size + 20 + rank);
    finish(ucp_put_nbx(ep, outbox, size, peer_window, peer_key, &plain));
    flush();
    barrier();
    verify(window, size, size + 20 + !rank);
    fill(window, size, size + 30 + rank);
    barrier();
    finish(ucp_get_nbx(ep, inbox, size, peer_window, peer_key, &plain));
    verify(inbox, size, size + 30 + !rank);
    barrier();
}

/* On a little-endian host, the low half of each value serves as the 4-byte one. */
static void atomic(ucp_atomic_op_t op, size_t size, uint64_t operand, uint64_t swap,
                   uint64_t *model)
{
    uint64_t mask = UINT64_MAX >> (64 - 8 * size), old = *model & mask;
    uint64_t reply = swap & mask;
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                 .datatype = ucp_dt_make_contig(size),
                                 .reply_buffer = &reply};

    finish(ucp_atomic_op_nbx(ep, op, &operand, 1, peer_window, peer_key, &param));
    CHECK(reply == old);
    *model = mask & (op == UCP_ATOMIC_OP_ADD    ? old + operand
                     : op == UCP_ATOMIC_OP_AND  ? old & operand
                     : op == UCP_ATOMIC_OP_OR   ? old | operand
                     : op == UCP_ATOMIC_OP_XOR  ? old ^ operand
                     : op == UCP_ATOMIC_OP_SWAP ? operand
                     : old == (operand & mask)  ? swap
                                                : old);
}

static void check_atomics(size_t size)
{
    uint64_t model = 0;

    memset(window, 0, 2 * sizeof(model));
    barrier();
    atomic(UCP_ATOMIC_OP_SWAP, size, 0x01020304f5f6f7f8, 0, &model);
    atomic(UCP_ATOMIC_OP_ADD, size, 0x1111111122222222, 0, &model);
    atomic(UCP_ATOMIC_OP_CSWAP, size, model + 1, 5, &model);
    atomic(UCP_ATOMIC_OP_CSWAP, size, model, 0xa1a2a3a4b1b2b3b4, &model);
    atomic(UCP_ATOMIC_OP_XOR, size, 0xff00ff00f0f0f0f0, 0, &model);
    atomic(UCP_ATOMIC_OP_AND, size, 0x7f7f7f7f3f3f3f3f, 0, &model);
    atomic(UCP_ATOMIC_OP_OR, size, 0x8000000100008001, 0, &model);
    barrier();
    CHECK(memcmp(window, &model, sizeof(model)) == 0);
}

static void connect_to_peer(void)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA |
                                       UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP};
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                      .flags = UCP_AM_FLAG_WHOLE_MSG,
                                      .cb = on_message};
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t target = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (ucp_address_t *)inbox};

    CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
    CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
    CHECK(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK);
    CHECK(ucp_worker_query(worker, &own) == UCS_OK);
    exchange(own.address, own.address_length, inbox, sizeof(inbox));
    ucp_worker_release_address(worker, own.address);
    CHECK(ucp_ep_create(worker, &target, &ep) == UCS_OK);
    flush();
}

static ucp_mem_h share_window(void)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = window,
                                   .length = sizeof(window)};
    ucp_mem_h memory;
    void *key;
    size_t size;

    CHECK(ucp_mem_map(context, &params, &memory) == UCS_OK);
    CHECK(ucp_rkey_pack(context, memory, &key, &size) == UCS_OK);
    exchange(key, size, inbox, sizeof(inbox));
    ucp_rkey_buffer_release(key);
    CHECK(ucp_ep_rkey_unpack(ep, inbox, &peer_key) == UCS_OK);
    exchange(&(uint64_t){(uintptr_t)window}, sizeof(uint64_t), &peer_window, sizeof(peer_window));
    return memory;
}

int main(int argc, char **argv)
{
    int sockets[2], status = 0;

    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    pid_t child = fork();
    CHECK(child >= 0);
    rank = child == 0;
    peer_socket = sockets[rank];
    close(sockets[!rank]);
    alarm(PATIENCE_S);
    if (argc == 3) {
        setenv("UCX_NET_DEVICES", argv[1 + rank], 1);
    }

    connect_to_peer();
    ucp_mem_h memory = share_window();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        check_tag(sizes[i], false, false);
        check_tag(sizes[i], true, false);
        check_tag(sizes[i], true, true);
        check_active_message(sizes[i]);
        check_put_and_get(sizes[i]);
    }
    check_burst();
    check_wakeup();
    check_atomics(sizeof(uint32_t));
    check_atomics(sizeof(uint64_t));

    ucp_rkey_destroy(peer_key);
    finish(ucp_ep_close_nbx(ep, &plain));
    barrier();
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    CHECK(child == 0 || waitpid(child, &status, 0) == child);
    return status != 0;
}
