#include <ucs/config/global_opts.h>
#include <ucs/config/internal.h>
#include <ucs/debug/log.h>

#include <pthread.h>

static ucs_config_field_t global_fields[] = {
    {"LOG_LEVEL", "warn", "The least severe messages to write.",
     offsetof(ucs_global_opts_t, log_level), UCS_CONFIG_TYPE_ENUM(ucs_log_level_names)},
    {"LOG_FILE", "stderr",
     "Where messages go: stderr, stdout, or a file to append to. In its name, %h stands for\n"
     "the host, %p for the process id and %e for the program.",
     offsetof(ucs_global_opts_t, log_file), UCS_CONFIG_TYPE_STRING},
    {"WARN_UNUSED_ENV_VARS", "y", "Warn about variables that have no effect.",
     offsetof(ucs_global_opts_t, warn_unused_env_vars), UCS_CONFIG_TYPE_BOOL},
    {"CONFIG_DIR", "", "One more folder with a ucx.conf. Only the environment can name it.",
     offsetof(ucs_global_opts_t, config_dir), UCS_CONFIG_TYPE_STRING},
    {NULL}};

static ucs_config_global_list_entry_t global_table = {
    .name = "UCS global", .table = global_fields, .size = sizeof(ucs_global_opts_t)};

static ucs_global_opts_t opts = {.log_level = UCS_LOG_LEVEL_WARN};

/* Reading the settings may log, and logging needs the settings; it gets those read so far. */
static _Thread_local int reading;

__attribute__((constructor)) static void register_global_table(void)
{
    ucs_config_register(&global_table);
}

static void read_opts(void)
{
    reading = 1;
    ucs_config_load_files();
    if (ucs_config_parser_fill_opts(&opts, &global_table, UCS_DEFAULT_ENV_PREFIX, 1) == UCS_OK) {
        ucs_log_open(opts.log_level, opts.log_file);
    }
    reading = 0;
}

const ucs_global_opts_t *ucs_global_opts(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (!reading) {
        pthread_once(&once, read_opts);
    }
    return &opts;
}
