/* A sender that floods a receiver in another process, and progresses only when it must. */
#include "trials.h"

#include <stdatomic.h>
#include <sys/mman.h>

#define MARKER (1ul << 63)

static struct {
    _Atomic uint64_t sent;
    atomic_bool must_stop;
} * shared;

static char *buffer;
static size_t limit = 256 * MIB;

static double resident(void)
{
    return read_figure("/proc/self/status", "RssAnon:") * KIB;
}

static void flood(const child_t *child, ucp_ep_h ep, bool is_stream, size_t size)
{
    uint64_t count = 0;

    for (bool is_last = false; !is_last;) {
        CHECK(count * (size + 128) < 4 * limit);
        fill(buffer, size, count);
        ucs_status_ptr_t request = is_stream ? ucp_stream_send_nbx(ep, buffer, size, &plain)
                                             : ucp_tag_send_nbx(ep, buffer, size, count, &plain);
        shared->sent = ++count;
        for (double since = now(); status_of(request) == UCS_INPROGRESS && !shared->must_stop;) {
            keep_waiting(since);
        }
        is_last = shared->must_stop;
        if (is_last) {
            CHECK_OK(complete(ucp_tag_send_nbx(ep, &count, sizeof(count), MARKER, &plain)));
        }
        CHECK_OK(complete(request));
    }
    meet(child);
    _exit(0);
}

static void drain(const node_t *node, ucp_ep_h ep, bool is_stream, size_t size, uint64_t count)
{
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_STREAM_RECV_FLAG_WAITALL};

    for (uint64_t i = 0; i < count; i++) {
        CHECK_OK(complete(is_stream ? ucp_stream_recv_nbx(ep, buffer, size, &(size_t){0}, &all)
                                    : ucp_tag_recv_nbx(node->worker, buffer, size, 0, 0, &plain)));
        CHECK(is_filled(buffer, size, i));
    }
}

/* what: tag or stream. UCX_UNEXPECTED_LIMIT, if set, is in mebibytes. */
void try_flood(const char *what, unsigned size)
{
    const char *setting = getenv("UCX_UNEXPECTED_LIMIT");

    limit = setting ? strtoul(setting, NULL, 10) * MIB : limit;
    CHECK((buffer = malloc(size)) != NULL);
    fill(buffer, size, 0);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    child_t child = spawn();
    node_t node = node_open(NULL, ALL_FEATURES);
    blob_t address = trade_addresses(&child, &node);
    ucp_ep_h ep = node_connect(&node, &address);
    uint64_t count = 0;

    if (child.pid == 0) {
        flood(&child, ep, is(what, "stream"), size);
    }

    /* The sender is held once it has sent enough for the limit, and then nothing for a while. */
    double before = resident(), since = now();
    while (count * (size + size / 8 + 512) < limit || now() - since < 0.2) {
        since = shared->sent == count ? since : now();
        count = shared->sent;
        keep_waiting(since);
    }
    double peak = resident() - before;
    shared->must_stop = true;
    CHECK_OK(complete(ucp_tag_recv_nbx(node.worker, &count, sizeof(count), MARKER, EXACT, &plain)));
    drain(&node, ep, is(what, "stream"), size, count);

    double left = resident() - before;
    printf("grew by %.0f MiB for %lu messages, of which %.0f MiB stayed after draining\n",
           peak / MIB, count, left / MIB);
    CHECK(peak < limit + 24 * MIB && left < 16 * MIB);
    meet(&child);
    join(&child, false);
    node_close(&node);
}
