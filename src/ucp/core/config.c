/* UCP's settings, and those that it passes on to the transports. */
#include <ucp/core/context.h>

#include <stdlib.h>
#include <string.h>

static ucs_config_field_t fields[] = {
    {"TLS", "all",
     "The transports to use: self, shm, rc_mlx5 (rc_x), rc_verbs (rc_v), dc_mlx5 (dc_x, dc)\n"
     "and tcp. The names sm, mm, posix, sysv and cma also select shm; rc selects both kinds\n"
     "of RC, and ib all three. A list that starts with ^ names those to leave out; GPU\n"
     "buffers work unless it names cuda or cuda_copy.",
     offsetof(ucp_options_t, transports), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"NET_DEVICES", "all",
     "The network devices to use, as ucx_info -d names them. A list that starts with ^\n"
     "names those to leave out.",
     offsetof(ucp_options_t, net_devices), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"RNDV_THRESH", "auto",
     "From this size, a tagged or active message waits with its sender until the\n"
     "receiver has a place for it.",
     offsetof(ucp_options_t, rendezvous), UCS_CONFIG_TYPE_SCOPED_MEMUNITS},
    {"UNEXPECTED_LIMIT", "256m",
     "How much tagged and stream data a worker keeps for receives that are not yet posted.\n"
     "Past it, senders hold their data. auto and inf mean no limit.",
     offsetof(ucp_options_t, backlog_limit), UCS_CONFIG_TYPE_MEMUNITS},
    {"MAX_RNDV_RAILS", "2", "How many RDMA ports may share a large message; at most 4 do.",
     offsetof(ucp_options_t, max_rails), UCS_CONFIG_TYPE_UINT},
    {"NUM_EPS", "auto",
     "How many endpoints to expect; auto takes the program's word. If either end expects\n"
     "more than 64, DC is preferred to RC.",
     offsetof(ucp_options_t, num_eps), UCS_CONFIG_TYPE_ULUNITS},
    {"PROTO_INFO", "n",
     "Log the protocol for each size, when a worker first meets a peer on a transport.",
     offsetof(ucp_options_t, shows_protocols), UCS_CONFIG_TYPE_BOOL},
    {"TM_THRESH", "1k",
     "With tag offload, smaller receives stay in software. It starts on an interface once a\n"
     "message of this size has come by it.",
     offsetof(ucp_options_t, offload.threshold), UCS_CONFIG_TYPE_MEMUNITS},
    {"TM_FORCE_THRESH", "8k",
     "A receive of this size takes the smaller ones before it, for its tag, to the device.",
     offsetof(ucp_options_t, offload.force_threshold), UCS_CONFIG_TYPE_MEMUNITS},
    {"TM_MAX_BB_SIZE", "8k",
     "Smaller offloaded receives use a bounce buffer. It is kept between 8k, which holds\n"
     "any eager message, and 1m.",
     offsetof(ucp_options_t, offload.bounce_size), UCS_CONFIG_TYPE_MEMUNITS},
    {"TM_SW_RNDV", "n", "With tag offload, leave every rendezvous to the receiver's software.",
     offsetof(ucp_options_t, offload.is_rendezvous_in_software), UCS_CONFIG_TYPE_BOOL},
    {"MEMTYPE_COPY_ENABLE", "y",
     "Accepted because UCC sets it. GPU memory is copied whenever nothing else can move it.",
     offsetof(ucp_options_t, memtype_copy), UCS_CONFIG_TYPE_BOOL},
    {NULL}};

static ucs_config_global_list_entry_t table = {
    .name = "UCP context", .prefix = "", .table = fields, .size = sizeof(ucp_options_t)};

__attribute__((constructor)) static void register_settings(void)
{
    ucs_config_register(&table);
}

__attribute__((destructor)) static void unregister_settings(void)
{
    ucs_config_unregister(&table);
}

static ucs_status_t keep_for_transports(ucp_config_t *config, const char *name, const char *value)
{
    size_t name_size = strlen(name) + 1, value_size = strlen(value) + 1;
    ucp_setting_t *setting = malloc(sizeof(*setting) + name_size + value_size);

    if (setting == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    memcpy(setting->name, name, name_size);
    setting->value = memcpy(setting->name + name_size, value, value_size);
    ucs_list_add_tail(&config->transport_settings, &setting->link);
    return UCS_OK;
}

ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value)
{
    if (config == NULL || name == NULL || value == NULL) {
        return ucp_refuse("ucp_config_modify needs a configuration, a name and a value");
    }

    ucs_status_t status = ucs_config_parser_set_value(&config->options, fields, NULL, name, value);
    if (status != UCS_ERR_NO_ELEM) {
        return status;
    }
    if (!ucs_config_global_list_has_field(name)) {
        return ucp_refuse("there is no setting %s; ucx_info -c lists them", name);
    }
    return keep_for_transports(config, name, value);
}

static ucs_status_t modify_from_file(void *config, const char *name, const char *value)
{
    return ucp_config_modify(config, name, value);
}

ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p)
{
    char prefix[sizeof((*config_p)->env_prefix) + sizeof("_" UCS_DEFAULT_ENV_PREFIX)];
    ucp_config_t *config = calloc(1, sizeof(*config));

    if (config == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucs_list_head_init(&config->transport_settings);
    ucs_strncpy_safe(config->env_prefix, env_prefix ? env_prefix : "", sizeof(config->env_prefix));
    snprintf(prefix, sizeof(prefix), "%s%s" UCS_DEFAULT_ENV_PREFIX, config->env_prefix,
             config->env_prefix[0] ? "_" : "");

    ucs_status_t status = ucs_config_parser_fill_opts(&config->options, &table, prefix, 0);
    if (status != UCS_OK) {
        free(config);
        return status;
    }
    if (filename != NULL &&
        (status = ucs_config_read_file(filename, prefix, modify_from_file, config)) != UCS_OK) {
        ucp_config_release(config);
        return status;
    }
    ucs_config_parser_warn_unused_env_vars_once(prefix);
    *config_p = config;
    return UCS_OK;
}

void ucp_config_release(ucp_config_t *config)
{
    ucp_setting_t *setting, *next;

    ucs_list_for_each_safe(setting, next, &config->transport_settings, link) {
        free(setting);
    }
    ucs_config_parser_release_opts(&config->options, fields);
    free(config);
}

void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t flags)
{
    const ucp_setting_t *setting;

    ucs_config_parser_print_opts(stream, title, &config->options, fields, NULL,
                                 UCS_DEFAULT_ENV_PREFIX, flags, NULL);
    if (flags & UCS_CONFIG_PRINT_CONFIG) {
        ucs_list_for_each(setting, &config->transport_settings, link) {
            fprintf(stream, "%s=%s\n", setting->name, setting->value);
        }
    }
}
