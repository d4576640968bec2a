/* The child writes to the parent's memory, and adds to a counter there. */
#include "pair.h"

#include <inttypes.h>
#include <stddef.h>

enum {
    TAG_ADDRESS,
    TAG_KEY,
    TAG_DONE
};

typedef struct {
    uint64_t counter;
    char text[64];
} window_t;

static const ucp_request_param_t plain = {0};

static void tell(const pair_t *pair, ucp_tag_t tag, const void *data, size_t length)
{
    finish(pair->worker, ucp_tag_send_nbx(pair->ep, data, length, tag, &plain), "send");
}

static void hear(const pair_t *pair, ucp_tag_t tag, void *data, size_t length)
{
    finish(pair->worker, ucp_tag_recv_nbx(pair->worker, data, length, tag, UINT64_MAX, &plain),
           "receive");
}

static void be_target(const pair_t *pair)
{
    /* Memory that the library allocates is the fastest: local peers map it. */
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .length = sizeof(window_t),
                                   .flags = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_h memory;
    size_t key_length;
    void *key;

    check(ucp_mem_map(pair->context, &params, &memory), "allocate");
    check(ucp_mem_query(memory, &attr), "find the memory");
    window_t *window = attr.address;
    uint64_t address = (uintptr_t)window;
    *window = (window_t){.counter = 40};

    check(ucp_memh_pack(memory, &(ucp_memh_pack_params_t){0}, &key, &key_length), "pack a key");
    tell(pair, TAG_ADDRESS, &address, sizeof(address));
    tell(pair, TAG_KEY, key, key_length);
    ucp_memh_buffer_release(key, &(ucp_memh_buffer_release_params_t){0});

    hear(pair, TAG_DONE, NULL, 0);
    printf("%s; the counter is %" PRIu64 "\n", window->text, window->counter);
    check(ucp_mem_unmap(pair->context, memory), "unmap");
}

static void be_initiator(const pair_t *pair)
{
    const ucp_request_param_t word = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                      .datatype = ucp_dt_make_contig(sizeof(uint64_t))};
    const char text[] = "written by the child";
    uint64_t address, two = 2;
    char key[1024];
    ucp_rkey_h rkey;

    hear(pair, TAG_ADDRESS, &address, sizeof(address));
    hear(pair, TAG_KEY, key, sizeof(key));
    check(ucp_ep_rkey_unpack(pair->ep, key, &rkey), "unpack the key");

    finish(
        pair->worker,
        ucp_put_nbx(pair->ep, text, sizeof(text), address + offsetof(window_t, text), rkey, &plain),
        "put");
    finish(pair->worker,
           ucp_atomic_op_nbx(pair->ep, UCP_ATOMIC_OP_ADD, &two, 1,
                             address + offsetof(window_t, counter), rkey, &word),
           "add");

    /* A finished put has only let go of its buffer. A flush waits until it has arrived. */
    finish(pair->worker, ucp_ep_flush_nbx(pair->ep, &plain), "flush");
    ucp_rkey_destroy(rkey);
    tell(pair, TAG_DONE, NULL, 0);
}

int main(void)
{
    pair_t pair = pair_start(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64);

    if (pair.child) {
        be_target(&pair);
    } else {
        be_initiator(&pair);
    }
    return pair_stop(&pair);
}
