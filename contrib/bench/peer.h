/* The UCP objects that join the pair. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <ucp/api/ucp.h>

extern ucp_context_h peer_context;
extern ucp_worker_h peer_worker;
extern ucp_ep_h peer_ep;

/* Connects to the other rank on first use, and sets the three above. The transport is shm, tcp,
 * all, or self for an endpoint to this same worker. Some variants have a worker of their own:
 * threads, sleeping, and errors for UCP_ERR_HANDLING_MODE_PEER. */
void peer_connect(const char *transport, const char *variant);
/* The other rank must make the same call. Each gets an endpoint to the other's `remote`. */
ucp_ep_h peer_trade_ep(ucp_worker_h local, ucp_worker_h remote);
ucp_worker_h peer_create_worker(void);
void peer_require(ucs_status_t status, const char *action);

/* Completes and frees whatever an _nbx call returned. */
static inline void peer_wait(ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(peer_worker);
        }
        ucp_request_free(request);
    }
    if (status != UCS_OK) {
        peer_require(status, "complete an operation");
    }
}

#endif
