/* Put, get and atomics, on memory that the library allocates and on the user's own. The target
 * calls progress throughout. */
#include "cases.h"
#include "peer.h"

#include <ucp/api/ucp_compat.h>

typedef struct {
    char *local;
    uint64_t remote;
    ucp_rkey_h rkey;
} region_t;

static const ucp_request_param_t plain = {0};
static region_t region;

/* With no address, the library allocates. */
static region_t share_region(void *address)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = address,
                                   .length = LOOP_BUFFER_SIZE,
                                   .flags = address == NULL ? UCP_MEM_MAP_ALLOCATE : 0};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    region_t result;
    ucp_mem_h memory;
    size_t key_size;
    void *key;

    peer_require(ucp_mem_map(peer_context, &params, &memory), "map memory");
    peer_require(ucp_mem_query(memory, &attr), "query memory");
    peer_require(ucp_rkey_pack(peer_context, memory, &key, &key_size), "pack a key");
    peer_require(ucp_ep_rkey_unpack(peer_ep, pair_trade(key, key_size), &result.rkey),
                 "unpack a key");
    ucp_rkey_buffer_release(key);
    result.local = memset(attr.address, 1, LOOP_BUFFER_SIZE);
    result.remote = *(const uint64_t *)pair_trade(&attr.address, sizeof(attr.address));
    return result;
}

static void select_region(const loop_t *loop, const char *transport, bool user)
{
    static region_t regions[2];

    peer_connect(transport, "");
    if (regions[user].local == NULL) {
        regions[user] = share_region(user ? loop_allocate() : NULL);
    }
    region = regions[user];
    /* Atomics count from first - 1, which no check accepts as a message of this batch. */
    *(uint64_t *)region.local = loop->first - 1;
}

static void library_memory(const loop_t *loop, const char *transport)
{
    select_region(loop, transport, false);
}

static void user_memory(const loop_t *loop, const char *transport)
{
    select_region(loop, transport, true);
}

static void flush(void)
{
    peer_wait(ucp_ep_flush_nbx(peer_ep, &plain));
}

static ucs_status_ptr_t put(const loop_t *loop, size_t offset, uint64_t number)
{
    return ucp_put_nbx(peer_ep, loop_fill(loop, loop->out + offset, number), loop->size,
                       region.remote + offset, region.rkey, &plain);
}

static void put_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            peer_wait(put(loop, 0, n));
            continue;
        }
        while (!loop_holds(loop, region.local, n)) {
            ucp_worker_progress(peer_worker);
        }
    }
    flush();
}

static void flush_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        ucs_status_ptr_t request = put(loop, loop_offset(loop, n), n);

        flush();
        peer_wait(request);
    }
    loop_check_written(loop, region.local);
}

static void put_nbi_bw(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        size_t offset = loop_offset(loop, n);
        ucs_status_t status = ucp_put_nbi(peer_ep, loop_fill(loop, loop->out + offset, n),
                                          loop->size, region.remote + offset, region.rkey);

        peer_require(status == UCS_INPROGRESS ? UCS_OK : status, "put");
        if (loop_ends_window(loop, n)) {
            flush();
        }
    }
    loop_check_written(loop, region.local);
}

static void put_bw(const loop_t *loop)
{
    ucs_status_ptr_t requests[LOOP_MAX_WINDOW];

    for (uint64_t start = loop->first; pair_rank == 0 && start < loop->end; start += loop->window) {
        size_t count = loop_window_end(loop, start) - start;

        for (size_t i = 0; i < count; i++) {
            requests[i] = put(loop, i * loop->stride, start + i);
        }
        flush();
        for (size_t i = 0; i < count; i++) {
            peer_wait(requests[i]);
        }
    }
    loop_check_written(loop, region.local);
}

static ucs_status_ptr_t get(const loop_t *loop, uint64_t number)
{
    size_t offset = loop_offset(loop, number);

    return ucp_get_nbx(peer_ep, loop->in + offset, loop->size, region.remote + offset, region.rkey,
                       &plain);
}

static void get_lat(const loop_t *loop)
{
    loop_offer(loop, region.local);
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        peer_wait(get(loop, 0));
        loop_check_read(loop, 0);
    }
}

static void get_bw(const loop_t *loop)
{
    ucs_status_ptr_t requests[LOOP_MAX_WINDOW] = {NULL};

    loop_offer(loop, region.local);
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end + loop->window; n++) {
        if (n >= loop->first + loop->window) {
            peer_wait(requests[loop_slot(loop, n)]);
            loop_check_read(loop, n);
        }
        if (n < loop->end) {
            requests[loop_slot(loop, n)] = get(loop, n);
        }
    }
}

static void atomic(ucp_atomic_op_t operation, uint64_t operand, uint64_t *reply)
{
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_DATATYPE |
                                     (reply != NULL ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0),
                                 .datatype = ucp_dt_make_contig(sizeof(operand)),
                                 .reply_buffer = reply};

    peer_wait(
        ucp_atomic_op_nbx(peer_ep, operation, &operand, 1, region.remote, region.rkey, &param));
}

static void fetch_lat(const loop_t *loop, ucp_atomic_op_t operation)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        uint64_t reply = n; /* also the value that a compare-and-swap stores */

        atomic(operation, operation == UCP_ATOMIC_OP_ADD ? 1 : n - 1, &reply);
        if (reply != n - 1) {
            loop_fail(n);
        }
    }
}

static void fadd_lat(const loop_t *loop)
{
    fetch_lat(loop, UCP_ATOMIC_OP_ADD);
}

static void cswap_lat(const loop_t *loop)
{
    fetch_lat(loop, UCP_ATOMIC_OP_CSWAP);
}

static void add_bw(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        atomic(UCP_ATOMIC_OP_ADD, 1, NULL);
        if (loop_ends_window(loop, n)) {
            flush();
        }
    }
    pair_barrier();
    if (pair_rank == 1 && *(uint64_t *)region.local != loop->end - 1) {
        loop_fail(loop->end - 1);
    }
}

const loop_case_t rma_cases[] = {
    {"put/lat", library_memory, put_lat},       {"put/bw", library_memory, put_bw},
    {"put-nbi/bw", library_memory, put_nbi_bw}, {"flush/lat", library_memory, flush_lat},
    {"flush-user/lat", user_memory, flush_lat}, {"get/lat", library_memory, get_lat},
    {"get/bw", library_memory, get_bw},         {"fadd/lat", library_memory, fadd_lat},
    {"cswap/lat", library_memory, cswap_lat},   {"add/bw", library_memory, add_bw},
    {"put-user/lat", user_memory, put_lat},     {"put-user/bw", user_memory, put_bw},
    {"get-user/lat", user_memory, get_lat},     {"get-user/bw", user_memory, get_bw},
    {"fadd-user/lat", user_memory, fadd_lat},   {"cswap-user/lat", user_memory, cswap_lat},
    {"add-user/bw", user_memory, add_bw},       {NULL, NULL, NULL},
};
