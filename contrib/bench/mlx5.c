/*
 * usage: mlx5 tag|put|idle|burst COUNT
 * Small operations between two workers of one thread, for contrib/bench/mlx5 to count what they
 * cost. Prints how many polls were empty.
 */
#include <ucp/api/ucp.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BURST       32
#define WARM_UP     200
#define DEVICE_USEC 300
#define PATIENCE_S  100

static const ucp_request_param_t plain;
static ucp_context_h context;
static ucp_worker_h sender, receiver;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static volatile uint64_t target;
static uint64_t word;
static unsigned long empty_polls;

static void must(ucs_status_t status)
{
    if (status != UCS_OK) {
        errx(1, "%s", ucs_status_string(status));
    }
}

static void *send_word(void)
{
    return ucp_tag_send_nbx(ep, &word, sizeof(word), 1, &plain);
}

static void *receive_word(void)
{
    return ucp_tag_recv_nbx(receiver, (void *)&target, sizeof(target), 1, UINT64_MAX, &plain);
}

static void poll_both(void)
{
    usleep(DEVICE_USEC);
    empty_polls += ucp_worker_progress(sender) == 0;
    empty_polls += ucp_worker_progress(receiver) == 0;
}

static void finish(void *request)
{
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS) {
        poll_both();
    }
    must(UCS_PTR_IS_PTR(request) ? ucp_request_check_status(request) : UCS_PTR_STATUS(request));
    if (request != NULL) {
        ucp_request_free(request);
    }
}

static void tag(void)
{
    void *receive = receive_word();

    word++;
    finish(send_word());
    finish(receive);
    if (target != word) {
        errx(1, "a message has the wrong contents");
    }
}

static void put(void)
{
    word++;
    finish(ucp_put_nbx(ep, &word, sizeof(word), (uintptr_t)&target, rkey, &plain));
    do {
        poll_both();
    } while (target != word);
}

static void burst(void)
{
    void *sends[BURST];

    for (int i = 0; i < BURST; i++) {
        sends[i] = send_word();
    }
    for (int i = 0; i < BURST; i++) {
        finish(sends[i]);
        finish(receive_word());
    }
    poll_both();
}

static void connect_workers(void)
{
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                             .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    ucp_mem_map_params_t window = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = (void *)&target,
                                   .length = sizeof(target)};
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_mem_h memory;
    size_t length;
    void *key;

    must(ucp_init(&features, NULL, &context));
    must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &sender));
    must(ucp_worker_create(context, &(ucp_worker_params_t){0}, &receiver));
    must(ucp_worker_get_address(receiver, (ucp_address_t **)&peer.address, &length));
    must(ucp_ep_create(sender, &peer, &ep));
    must(ucp_mem_map(context, &window, &memory));
    must(ucp_rkey_pack(context, memory, &key, &length));
    must(ucp_ep_rkey_unpack(ep, key, &rkey));
}

/* The count of instructions starts here. */
static __attribute__((noinline)) void measured(void (*step)(void), long count)
{
    empty_polls = 0;
    for (long i = 0; i < count; i++) {
        step();
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        errx(2, "expected an operation and a count");
    }
    alarm(PATIENCE_S);
    connect_workers();
    for (int i = 0; i < WARM_UP; i++) {
        tag();
        put();
    }
    measured(strcmp(argv[1], "tag") == 0     ? tag
             : strcmp(argv[1], "put") == 0   ? put
             : strcmp(argv[1], "burst") == 0 ? burst
                                             : poll_both,
             strtol(argv[2], NULL, 10));
    printf("%lu\n", empty_polls);
    fflush(stdout);
    _exit(0);
}
