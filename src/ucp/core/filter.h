/* What the names in UCX_TLS and UCX_NET_DEVICES mean. */
#ifndef UCP_CORE_FILTER_H
#define UCP_CORE_FILTER_H

#include <ucp/core/context.h>

/* A list from the settings, and which of its names have matched something. */
typedef struct {
    const ucs_config_allow_list_t *list;
    char matched[UCS_CONFIG_ARRAY_MAX];
} ucp_filter_t;

/* Refuses a name that looks like a typing error. */
ucs_status_t ucp_filter_check_transports(const ucs_config_names_array_t *array);

/* Leaving out one of a transport's aliases may change its config instead. */
int ucp_filter_allows_transport(ucp_filter_t *filter, const uct_transport_t *transport,
                                void *config);
int ucp_filter_allows_device(ucp_filter_t *filter, const char *device);
uint64_t ucp_filter_gpu_types(ucp_filter_t *filter);

/* Appends a clause on the names that were asked for and never met, if there are any. */
void ucp_filter_list_unmatched(const ucp_filter_t *filter, const char *variable, char *text,
                               size_t size);

#endif
