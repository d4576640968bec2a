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

ucp_worker_h peer_create_worker(void)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_worker_h worker;

    peer_require(ucp_worker_create(peer_context, &params, &worker), "create a worker");
    return worker;
}

static void progress(void)
{
    ucp_worker_progress(peer_worker);
}

void peer_connect(const char *transport)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                       UCP_FEATURE_RMA | UCP_FEATURE_AMO64};
    ucp_ep_params_t ep_params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    bool to_self = strcmp(transport, "self") == 0;
    ucp_address_t *address;
    size_t length;

    if (peer_ep != NULL) {
        return;
    }
    setenv("UCX_TLS", transport, 1);
    peer_require(ucp_init(&params, NULL, &peer_context), "create a context");
    peer_worker = peer_create_worker();
    peer_require(ucp_worker_get_address(peer_worker, &address, &length), "get an address");
    ep_params.address = to_self ? address : pair_trade(address, length);
    peer_require(ucp_ep_create(peer_worker, &ep_params, &peer_ep), "create an endpoint");
    ucp_worker_release_address(peer_worker, address);
    pair_progress = progress;
}
