/* What the examples share: ending at an error, making a worker, and waiting for an operation. */
#ifndef COMMON_H
#define COMMON_H

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>

static inline void check(ucs_status_t status, const char *action)
{
    if (status != UCS_OK) {
        fprintf(stderr, "cannot %s: %s\n", action, ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static inline ucp_worker_h start(uint64_t features, ucp_context_h *context)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_worker_h worker;

    check(ucp_init(&params, NULL, context), "create a context");
    check(ucp_worker_create(*context, &(ucp_worker_params_t){0}, &worker), "create a worker");
    return worker;
}

/* A call returns NULL if it has finished, an error, or a request that progress will finish. */
static inline void finish(ucp_worker_h worker, ucs_status_ptr_t request, const char *action)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(worker);
        }
        ucp_request_free(request);
    }
    check(status, action);
}

#endif
