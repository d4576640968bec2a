/* Which transports reach a worker, and why the others do not. */
#ifndef UCP_WIREUP_SURVEY_H
#define UCP_WIREUP_SURVEY_H

#include <ucp/core/context.h>

#define UCP_MAX_ROUTES (UCP_MAX_LANES + UCP_MAX_OMISSIONS)

/* The strings last as long as the worker. */
typedef struct {
    const char *transport;
    const ucp_resource_t *resource; /* NULL unless the worker has it open */
    const char *obstacle;           /* NULL if it reaches the peer */
} ucp_route_t;

/* For a sound address. The worker's lanes come first, in their order. Returns how many in all. */
unsigned ucp_address_survey(ucp_worker_h worker, const ucp_address_t *address,
                            ucp_route_t routes[UCP_MAX_ROUTES]);

#endif
