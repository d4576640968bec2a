/* Options that carry their table, so that one set of calls serves every kind. */
#include <uct/base/transport.h>

#include <ucs/debug/log.h>

#include <stdlib.h>

typedef struct {
    ucs_config_global_list_entry_t *table;
    max_align_t options[];
} config_t;

ucs_config_field_t uct_keepalive_fields[] = {
    {"KEEPALIVE_INTERVAL", "20s",
     "How long another host may be silent before its connections fail; inf for no limit.", 0,
     UCS_CONFIG_TYPE_TIME},
    {NULL}};

static ucs_config_field_t no_fields[] = {{NULL}};
static ucs_config_global_list_entry_t empty_table = {.name = "", .prefix = "", .table = no_fields};

/* Listed by itself as well, under the name that sets it for every transport. */
static ucs_config_global_list_entry_t keepalive_table = {
    .name = "Keep-alive", .prefix = "", .table = uct_keepalive_fields, .size = sizeof(double)};

__attribute__((constructor)) static void register_keepalive(void)
{
    ucs_config_register(&keepalive_table);
}

static config_t *config_of(void *options)
{
    return ucs_container_of(options, config_t, options);
}

static ucs_status_t apply_setting(void *options, const char *name, const char *value)
{
    ucs_status_t status = ucs_config_parser_apply(options, config_of(options)->table, name, value);

    return status == UCS_ERR_NO_ELEM ? UCS_OK : status;
}

ucs_status_t uct_config_read(ucs_config_global_list_entry_t *table, const char *env_prefix,
                             const char *filename, void **config_p)
{
    char prefix[128] = "";

    if (env_prefix != NULL && env_prefix[0] != '\0') {
        ucs_string_append(prefix, sizeof(prefix), "%.100s_", env_prefix);
    }
    ucs_string_append(prefix, sizeof(prefix), UCS_DEFAULT_ENV_PREFIX);

    table = table ? table : &empty_table;
    /* With a byte to spare, or leak checkers would not follow the pointer to empty options. */
    config_t *config = calloc(1, sizeof(*config) + table->size + 1);
    if (config == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    config->table = table;

    ucs_status_t status = ucs_config_parser_fill_opts(config->options, table, prefix, 0);
    if (status != UCS_OK) {
        free(config);
        return status;
    }
    if (filename != NULL) {
        status = ucs_config_read_file(filename, prefix, apply_setting, config->options);
        if (status != UCS_OK) {
            uct_config_release(config->options);
            return status;
        }
    }
    *config_p = config->options;
    return UCS_OK;
}

void uct_config_release(void *options)
{
    config_t *config = config_of(options);

    ucs_config_parser_release_opts(options, config->table->table);
    free(config);
}

ucs_status_t uct_config_get(void *options, const char *name, char *value, size_t max)
{
    return ucs_config_parser_get_value(options, config_of(options)->table->table, name, value, max);
}

ucs_status_t uct_config_modify(void *options, const char *name, const char *value)
{
    return ucs_config_parser_apply(options, config_of(options)->table, name, value);
}

ucs_status_t uct_md_config_read(uct_component_h component UCS_V_UNUSED, const char *env_prefix,
                                const char *filename, uct_md_config_t **config_p)
{
    return uct_config_read(NULL, env_prefix, filename, (void **)config_p);
}

ucs_status_t uct_cm_config_read(uct_component_h component UCS_V_UNUSED, const char *env_prefix,
                                const char *filename, uct_cm_config_t **config_p)
{
    return uct_config_read(NULL, env_prefix, filename, (void **)config_p);
}

ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *tl_name, const char *env_prefix,
                                      const char *filename, uct_iface_config_t **config_p)
{
    const uct_transport_t *transport = tl_name ? uct_transport_find(md->component, tl_name) : NULL;

    if (transport == NULL) {
        ucs_error("memory domain %s has no transport '%s'", md->component->name,
                  tl_name ? tl_name : "");
        return UCS_ERR_NO_DEVICE;
    }
    return uct_config_read(transport->config, env_prefix, filename, (void **)config_p);
}
