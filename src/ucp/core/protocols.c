#include <ucp/core/protocols.h>

#include <ucp/proto/rails.h>
#include <ucp/rma/rma.h>

#define MAX_STEPS 5
#define NEVER     UCS_MEMUNITS_INF

/* A step holds from its size up to where any later step starts. */
typedef struct {
    const char *operation;
    uint64_t features;
    struct {
        size_t from;
        const char *protocol;
    } steps[MAX_STEPS];
} ladder_t;

static void print_line(const ucp_peer_t *peer, FILE *stream, const char *operation, size_t first,
                       size_t end, const char *protocol)
{
    char range[64], line[256];

    ucs_memunits_range_str(first, end == NEVER ? NEVER : end - 1, range, sizeof(range));
    snprintf(line, sizeof(line), "%-17s %-14s %s", operation, range, protocol);
    if (stream != NULL) {
        fprintf(stream, "#   %s\n", line);
    } else {
        ucs_log_write(__FILE__, __LINE__, UCS_LOG_LEVEL_PRINT, "%s/%s: %s",
                      peer->lane->resource->transport->name, peer->lane->resource->devices, line);
    }
}

static void print_ladder(const ucp_peer_t *peer, FILE *stream, const ladder_t *ladder)
{
    for (unsigned i = 0; i < MAX_STEPS && ladder->steps[i].protocol != NULL; i++) {
        size_t end = NEVER;

        for (unsigned j = i + 1; j < MAX_STEPS && ladder->steps[j].protocol != NULL; j++) {
            end = ucs_min(end, ladder->steps[j].from);
        }
        if (ladder->steps[i].from < end && (peer->worker->features & ladder->features)) {
            print_line(peer, stream, ladder->operation, ladder->steps[i].from, end,
                       ladder->steps[i].protocol);
        }
    }
}

static ladder_t message_ladder(const ucp_peer_t *peer, const char *operation, uint64_t feature,
                               size_t whole, size_t rendezvous)
{
    const uct_link_ops_t *ops = peer->link->ops;
    size_t distant = peer->lane->limits.rendezvous_distant;
    size_t min_loan = feature == UCP_FEATURE_TAG && peer->link->iface->tags ? 0 : UCP_MIN_LOAN;

    return (ladder_t){
        operation,
        feature,
        {{0, "eager, in one record"},
         {whole + 1, "eager, in fragments"},
         {distant && rendezvous != NEVER ? distant : NEVER,
          "eager, or rendezvous while the two CPUs share no cache"},
         {rendezvous, ops->copy ? "rendezvous, copied directly where that is allowed"
                                : "rendezvous, in fragments"},
         {ops->device ? ucs_max(rendezvous, min_loan) : NEVER, "rendezvous, read by the device"}}};
}

void ucp_protocols_print(const ucp_peer_t *peer, FILE *stream)
{
    const uct_link_limits_t *limits = &peer->lane->limits;
    const uct_link_ops_t *ops = peer->link->ops;
    const ladder_t ladders[] = {
        message_ladder(peer, "tag", UCP_FEATURE_TAG, limits->whole, limits->rendezvous),
        message_ladder(peer, "active message", UCP_FEATURE_AM, UCP_MAX_WHOLE_AM,
                       limits->rendezvous_am),
        message_ladder(peer, "stream", UCP_FEATURE_STREAM, limits->whole, NEVER),
        {"put, get",
         UCP_FEATURE_RMA,
         {{0, ops->device ? "by the device" : "messages that the target serves"},
          {ops->copy ? UCP_MIN_KERNEL_COPY : NEVER, "copied directly where that is allowed"}}},
        {"put, get (mapped)",
         ops->map ? UCP_FEATURE_RMA : 0,
         {{0, "loads and stores, to memory that ucp_mem_map allocated"},
          {UCP_MIN_SHARED_COPY, "the same, shared with a target that is progressing"}}},
    };

    for (size_t i = 0; i < ucs_static_array_size(ladders); i++) {
        print_ladder(peer, stream, &ladders[i]);
    }
}
