/* UCP objects that are made only to be looked at. */
#ifndef INFO_WORKERS_H
#define INFO_WORKERS_H

#include <tools/info/info.h>
#include <ucp/api/ucp.h>

ucs_status_t info_create_context(const info_ucp_options_t *options, ucp_context_h *context_p);

/* A second worker stands for another process; its network-only address, for another host. */
ucp_address_t *info_peer_address(ucp_worker_h peer, info_peer_t place);

#endif
