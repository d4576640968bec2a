#include <ucp/core/filter.h>

#include <uct/base/gpu.h>

#include <string.h>
#include <strings.h>

/* Valid in UCX_TLS wherever they come from, so that one setting can serve every cluster. */
static const char *const transport_names[] = {
    "self",     "shm",      "sm",        "mm",       "posix",    "sysv",     "cma",
    "tcp",      "knem",     "xpmem",     "ib",       "rc",       "rc_v",     "rc_x",
    "rc_verbs", "rc_mlx5",  "dc",        "dc_x",     "dc_mlx5",  "ud",       "ud_v",
    "ud_x",     "ud_verbs", "ud_mlx5",   "srd",      "gga",      "gga_mlx5", "rc_gda",
    "ugni",     "cuda",     "cuda_copy", "cuda_ipc", "gdr_copy", "rocm",     "rocm_copy",
    "rocm_ipc", "ze",       "ze_copy",   "sockcm",   "rdmacm",   NULL};

/* UCX lets a name start with \ to mean no alias, and end in :aux. Neither matters here. */
static const char *plain_name(const char *entry, char *name, size_t size)
{
    ucs_strncpy_safe(name, entry + (entry[0] == '\\'), size);
    name[strcspn(name, ":")] = '\0';
    return name;
}

static int lists_transport(const void *list, const char *wanted)
{
    const ucs_config_names_array_t *array = &((const ucs_config_allow_list_t *)list)->array;
    char name[32];

    for (unsigned i = 0; i < array->count; i++) {
        if (strcasecmp(plain_name(array->names[i], name, sizeof(name)), wanted) == 0) {
            return 1;
        }
    }
    return 0;
}

ucs_status_t ucp_filter_check_transports(const ucs_config_names_array_t *array)
{
    char name[32];

    for (unsigned i = 0; i < array->count; i++) {
        if (ucs_string_find(plain_name(array->names[i], name, sizeof(name)), transport_names) >=
            0) {
            continue;
        }
        const char *meant =
            ucs_string_closest(name, transport_names, ucs_static_array_size(transport_names) - 1);
        if (meant != NULL) {
            return ucp_refuse("UCX_TLS: there is no transport '%s'; did you mean %s?",
                              array->names[i], meant);
        }
    }
    return UCS_OK;
}

static int is_excluded(const ucs_config_allow_list_t *list, const uct_transport_t *transport,
                       void *config)
{
    if (lists_transport(list, transport->name)) {
        return 1;
    }
    if (transport->survives != NULL) {
        return !transport->survives(lists_transport, list, config);
    }
    for (const char *const *alias = transport->aliases; alias != NULL && *alias != NULL; alias++) {
        if (lists_transport(list, *alias)) {
            return 1;
        }
    }
    return 0;
}

int ucp_filter_allows_transport(ucp_filter_t *filter, const uct_transport_t *transport,
                                void *config)
{
    const ucs_config_allow_list_t *list = filter->list;
    int is_named = 0;
    char name[32];

    if (list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE) {
        return !is_excluded(list, transport, config);
    }
    for (unsigned i = 0; i < list->array.count; i++) {
        plain_name(list->array.names[i], name, sizeof(name));
        if (uct_transport_is_named(transport, name)) {
            filter->matched[i] = 1;
            is_named = 1;
        }
    }
    return is_named || list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL;
}

/* A list that only omits CUDA leaves it on, since a GPU buffer would then crash the program. */
uint64_t ucp_filter_gpu_types(ucp_filter_t *filter)
{
    static const char *const names[] = {"cuda", "cuda_copy", "cuda_ipc", "gdr_copy", NULL};
    const ucs_config_allow_list_t *list = filter->list;
    char name[32];

    if (list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE &&
        (lists_transport(list, "cuda") || lists_transport(list, "cuda_copy"))) {
        return 0;
    }
    uint64_t types = uct_gpu_types();
    for (unsigned i = 0; types != 0 && i < list->array.count; i++) {
        if (ucs_string_find(plain_name(list->array.names[i], name, sizeof(name)), names) >= 0) {
            filter->matched[i] = 1;
        }
    }
    return types;
}

int ucp_filter_allows_device(ucp_filter_t *filter, const char *device)
{
    const ucs_config_allow_list_t *list = filter->list;
    int is_named = 0;

    for (unsigned i = 0; i < list->array.count; i++) {
        if (strcasecmp(list->array.names[i], device) == 0) {
            filter->matched[i] = 1;
            is_named = 1;
        }
    }
    return list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW ? is_named : !is_named;
}

void ucp_filter_list_unmatched(const ucp_filter_t *filter, const char *variable, char *text,
                               size_t size)
{
    const ucs_config_names_array_t *array = &filter->list->array;
    unsigned listed = 0;

    for (unsigned i = 0; filter->list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW && i < array->count;
         i++) {
        if (!filter->matched[i]) {
            ucs_string_append(text, size, "%s%s", listed++ ? ", " : "", array->names[i]);
        }
    }
    if (listed > 0) {
        ucs_string_append(text, size, " in %s %s not available; ", variable,
                          listed > 1 ? "are" : "is");
    }
}
