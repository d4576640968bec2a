#include "peer.h"

#include "pair.h"

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

ucp_context_h peer_context;
ucp_worker_h peer_worker;
ucp_ep_h peer_ep;

void peer_require(ucs_status_t status, const char *action)
{
    if (status != UCS_OK) {
        errx(1, "cannot %s: %s", action, ucs_status_string(status));
    }
}

typedef enum {
    PLAIN,
    THREADS,
    SLEEPING,
    ERRORS,
    NUM_MODES
} worker_mode_t;

static worker_mode_t mode;

ucp_worker_h peer_create_worker(void)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = mode == THREADS ? UCS_THREAD_MODE_MULTI
                                                                 : UCS_THREAD_MODE_SINGLE};
    ucp_worker_h worker;

    peer_require(ucp_worker_create(peer_context, &params, &worker), "create a worker");
    return worker;
}

static void progress(void)
{
    ucp_worker_progress(peer_worker);
}

static void on_error(void *argument, ucp_ep_h ep, ucs_status_t status)
{
    (void)argument;
    (void)ep;
    (void)status;
}

static ucp_ep_h create_ep(ucp_worker_h local, ucp_worker_h remote, bool is_traded)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler.cb = on_error};
    ucp_address_t *address;
    size_t length;
    ucp_ep_h ep;

    if (mode == ERRORS) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }
    peer_require(ucp_worker_get_address(remote, &address, &length), "get an address");
    params.address = is_traded ? pair_trade(address, length) : address;
    peer_require(ucp_ep_create(local, &params, &ep), "create an endpoint");
    ucp_worker_release_address(remote, address);
    return ep;
}

ucp_ep_h peer_trade_ep(ucp_worker_h local, ucp_worker_h remote)
{
    return create_ep(local, remote, true);
}

void peer_connect(const char *transport, const char *variant)
{
    static const char *const names[NUM_MODES] = {"", "threads", "sleeping", "errors"};
    static struct {
        ucp_context_h context;
        ucp_worker_h worker;
        ucp_ep_h ep;
    } known[NUM_MODES];
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                       UCP_FEATURE_RMA | UCP_FEATURE_AMO64};

    for (mode = NUM_MODES - 1; mode > PLAIN && strcmp(variant, names[mode]) != 0; mode--) {
    }
    if (known[mode].ep == NULL) {
        /* UCX's shm has error handling only if that is asked for, so it needs TCP to turn to. */
        setenv("UCX_TLS", mode == ERRORS && strcmp(transport, "shm") == 0 ? "shm,tcp" : transport,
               1);
        params.features |= mode == SLEEPING ? UCP_FEATURE_WAKEUP : 0;
        peer_require(ucp_init(&params, NULL, &peer_context), "create a context");
        known[mode].context = peer_context;
        known[mode].worker = peer_create_worker();
        known[mode].ep =
            create_ep(known[mode].worker, known[mode].worker, strcmp(transport, "self") != 0);
    }
    peer_context = known[mode].context;
    peer_worker = known[mode].worker;
    peer_ep = known[mode].ep;
    pair_progress = progress;
}
