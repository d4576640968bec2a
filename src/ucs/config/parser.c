/* Giving values to a table's fields. */
#include <ucs/config/global_opts.h>
#include <ucs/config/internal.h>
#include <ucs/debug/log.h>

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    void *opts;
    const char *env_prefix;
    int ignore_errors;
} fill_t;

typedef struct {
    void *opts;
    const char *name;
    const char *value;
    const char *origin; /* of a setting from a file */
    int bare;           /* the name may lack the tables' prefixes */
    int report_once;
    int found;
} setting_t;

typedef struct {
    const void *opts;
    const char *name;
    char *text;
    size_t max;
} query_t;

static _Thread_local char refusal[128];

int ucs_config_refuse(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(refusal, sizeof(refusal), format, args);
    va_end(args);
    return 0;
}

static void report_bad_value(const ucs_config_parser_t *parser, const setting_t *setting)
{
    char text[1024], syntax[512] = "";

    snprintf(text, sizeof(text), "%s%s%s='%.200s'", setting->origin ?: "",
             setting->origin ? ": " : "", setting->name, setting->value);
    if (setting->report_once && !ucs_config_first_time(text)) {
        return;
    }
    parser->help(syntax, sizeof(syntax), parser->arg);
    ucs_error("%s is invalid%s%s%s: expected %s", text, *refusal ? " (" : "", refusal,
              *refusal ? ")" : "", syntax);
}

static char *unquote(char *text)
{
    text = ucs_string_trim(text);

    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text) {
        return text;
    }
    text[length - 1] = '\0';
    return ucs_string_trim(text + 1);
}

/* The size of a value that owns memory and is known not to point into itself, or else 0. */
static size_t movable_size(const ucs_config_parser_t *parser)
{
    return parser->read == ucs_config_sscanf_string       ? sizeof(char *)
           : parser->read == ucs_config_sscanf_array      ? sizeof(ucs_config_names_array_t)
           : parser->read == ucs_config_sscanf_allow_list ? sizeof(ucs_config_allow_list_t)
                                                          : 0;
}

/* A value is read on trial. One that cannot be moved is then read again, in place. */
static ucs_status_t assign(const ucs_config_leaf_t *leaf, const setting_t *setting)
{
    const ucs_config_parser_t *parser = &leaf->field->parser;
    _Alignas(max_align_t) char trial[UCS_CONFIG_FIELD_MAX] = "";
    void *dest = (char *)setting->opts + leaf->offset;
    char *copy = strdup(setting->value);

    if (!copy) {
        return UCS_ERR_NO_MEMORY;
    }

    const char *text = unquote(copy);
    ucs_config_refuse("%s", *text ? "" : "it is empty");
    int good = parser->read(text, trial, parser->arg) == 1;
    if (good && movable_size(parser) > 0) {
        parser->release(dest, parser->arg);
        memcpy(dest, trial, movable_size(parser));
    } else if (good) {
        parser->release(trial, parser->arg);
        parser->release(dest, parser->arg);
        if (parser->read(text, dest, parser->arg) != 1) {
            ucs_fatal("out of memory while setting %s", setting->name);
        }
    } else {
        report_bad_value(parser, setting);
    }
    free(copy);
    return good ? UCS_OK : UCS_ERR_INVALID_PARAM;
}

static ucs_status_t fill_leaf(const ucs_config_leaf_t *leaf, void *arg)
{
    const fill_t *fill = arg;
    char name[UCS_CONFIG_NAME_MAX];

    for (unsigned level = leaf->depth; level-- > 0;) {
        setting_t setting = {.opts = fill->opts, .name = name, .report_once = 1};

        ucs_config_leaf_name(leaf, level, fill->env_prefix, name);
        setting.value = ucs_config_lookup(name, &setting.origin);

        ucs_status_t status = setting.value ? assign(leaf, &setting) : UCS_OK;
        if (status != UCS_OK && !fill->ignore_errors) {
            return status;
        }
    }
    return UCS_OK;
}

const char *ucs_config_base_prefix(const char *env_prefix)
{
    size_t length = strlen(env_prefix);
    const char *joint = length > 1 ? memrchr(env_prefix, '_', length - 1) : NULL;

    return joint ? joint + 1 : env_prefix;
}

ucs_status_t ucs_config_parser_fill_opts(void *opts, ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix, int ignore_errors)
{
    fill_t fill = {opts, ucs_config_base_prefix(env_prefix), ignore_errors};

    ucs_global_opts(); /* reads ucx.conf */

    ucs_status_t status = ucs_config_set_defaults(opts, entry->table);
    if (status != UCS_OK) {
        return status;
    }

    status = ucs_config_walk(entry->table, entry->prefix, fill_leaf, &fill);
    if (status == UCS_OK && fill.env_prefix != env_prefix) {
        fill.env_prefix = env_prefix;
        status = ucs_config_walk(entry->table, entry->prefix, fill_leaf, &fill);
    }
    if (status != UCS_OK) {
        ucs_config_parser_release_opts(opts, entry->table);
    }
    return status;
}

static ucs_status_t set_leaf(const ucs_config_leaf_t *leaf, void *arg)
{
    setting_t *setting = arg;

    if (!ucs_config_leaf_matches(leaf, setting->name, setting->bare)) {
        return UCS_OK;
    }
    setting->found = 1;
    return assign(leaf, setting);
}

static ucs_status_t set_matching(const ucs_config_field_t *fields, const char *prefix,
                                 setting_t *setting)
{
    ucs_status_t status = ucs_config_walk(fields, prefix, set_leaf, setting);

    return setting->found ? status : UCS_ERR_NO_ELEM;
}

ucs_status_t ucs_config_parser_set_value(void *opts, ucs_config_field_t *fields, const char *prefix,
                                         const char *name, const char *value)
{
    setting_t setting = {.opts = opts, .name = name, .value = value};

    return set_matching(fields, prefix, &setting);
}

ucs_status_t ucs_config_parser_apply(void *opts, const ucs_config_global_list_entry_t *entry,
                                     const char *name, const char *value)
{
    setting_t setting = {.opts = opts, .name = name, .value = value, .bare = 1, .report_once = 1};

    return set_matching(entry->table, entry->prefix, &setting);
}

static ucs_status_t get_leaf(const ucs_config_leaf_t *leaf, void *arg)
{
    const ucs_config_parser_t *parser = &leaf->field->parser;
    const query_t *query = arg;

    if (!ucs_config_leaf_matches(leaf, query->name, 1)) {
        return UCS_OK;
    }
    if (query->max > 0) {
        parser->write(query->text, query->max, (const char *)query->opts + leaf->offset,
                      parser->arg);
    }
    return UCS_ERR_ALREADY_EXISTS;
}

ucs_status_t ucs_config_parser_get_value(void *opts, ucs_config_field_t *fields, const char *name,
                                         char *value, size_t max)
{
    query_t query = {opts, name, value, max};

    return ucs_config_walk(fields, NULL, get_leaf, &query) == UCS_OK ? UCS_ERR_NO_ELEM : UCS_OK;
}
