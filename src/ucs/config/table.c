/* Walking, copying and releasing a table's fields. */
#include <ucs/config/internal.h>
#include <ucs/debug/log.h>

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Goes by the missing writer: a function has two addresses if a program without PIE names it. */
static int is_table(const ucs_config_field_t *field)
{
    return !field->parser.write;
}

static ucs_status_t walk(const ucs_config_field_t *fields, const char *prefix,
                         ucs_config_leaf_t outer, ucs_config_visit_t visit, void *arg)
{
    ucs_status_t status = UCS_OK;

    if (prefix && (outer.depth == 0 || strcmp(prefix, outer.prefixes[outer.depth - 1]) != 0)) {
        if (outer.depth == UCS_CONFIG_DEPTH_MAX) {
            ucs_fatal("the settings table %s is nested too deeply", prefix);
        }
        outer.prefixes[outer.depth++] = prefix;
    }
    for (; fields->name && status == UCS_OK; fields++) {
        ucs_config_leaf_t leaf = outer;

        leaf.field = fields;
        leaf.offset += fields->offset;
        if (is_table(fields)) {
            status = walk(fields->parser.arg, fields->name, leaf, visit, arg);
        } else {
            leaf.depth += leaf.depth == 0;
            status = visit(&leaf, arg);
        }
    }
    return status;
}

ucs_status_t ucs_config_walk(const ucs_config_field_t *fields, const char *prefix,
                             ucs_config_visit_t visit, void *arg)
{
    return fields ? walk(fields, prefix, (ucs_config_leaf_t){.prefixes = {""}}, visit, arg)
                  : UCS_OK;
}

char *ucs_config_leaf_name(const ucs_config_leaf_t *leaf, unsigned level, const char *env_prefix,
                           char *name)
{
    snprintf(name, UCS_CONFIG_NAME_MAX, "%s%s%s", env_prefix, leaf->prefixes[level],
             leaf->field->name);
    return name;
}

int ucs_config_leaf_matches(const ucs_config_leaf_t *leaf, const char *pattern, int bare)
{
    char name[UCS_CONFIG_NAME_MAX];

    for (unsigned level = 0; level < leaf->depth; level++) {
        if (!fnmatch(pattern, ucs_config_leaf_name(leaf, level, "", name), 0)) {
            return 1;
        }
    }
    return bare && !fnmatch(pattern, leaf->field->name, 0);
}

/* Releases the fields before end, or all if that is NULL. */
static void release_fields(void *opts, const ucs_config_field_t *field,
                           const ucs_config_field_t *end)
{
    for (; field->name && field != end; field++) {
        if (field->dfl_value) {
            field->parser.release((char *)opts + field->offset, field->parser.arg);
        }
    }
}

ucs_status_t ucs_config_set_defaults(void *opts, const ucs_config_field_t *fields)
{
    for (const ucs_config_field_t *field = fields; field->name; field++) {
        void *value = (char *)opts + field->offset;

        if (!field->dfl_value) {
            continue;
        }
        if (is_table(field) && ucs_config_set_defaults(value, field->parser.arg) != UCS_OK) {
            release_fields(opts, fields, field);
            return UCS_ERR_INVALID_PARAM;
        }
        if (field->parser.read(field->dfl_value, value, field->parser.arg) != 1) {
            ucs_error("cannot set %s to its default, '%s'", field->name, field->dfl_value);
            release_fields(opts, fields, field + is_table(field));
            return UCS_ERR_INVALID_PARAM;
        }
    }
    return UCS_OK;
}

ucs_status_t ucs_config_clone_table(const void *src, void *dest, const void *arg)
{
    for (const ucs_config_field_t *field = arg; field->name; field++) {
        if (!field->dfl_value) {
            continue;
        }

        ucs_status_t status = field->parser.clone((const char *)src + field->offset,
                                                  (char *)dest + field->offset, field->parser.arg);
        if (status != UCS_OK) {
            release_fields(dest, arg, field);
            return status;
        }
    }
    return UCS_OK;
}

void ucs_config_release_table(void *value, const void *arg)
{
    release_fields(value, arg, NULL);
}

int ucs_config_sscanf_table(const char *text, void *dest, const void *arg)
{
    char *copy = strdup(text), *rest = copy, *value;
    int good = copy != NULL;

    while (good && (value = strsep(&rest, ";"))) {
        const char *name = ucs_string_trim(strsep(&value, "="));

        if (*name) {
            good = value && ucs_config_parser_set_value(dest, (ucs_config_field_t *)arg, NULL, name,
                                                        value) == UCS_OK;
        }
    }
    free(copy);
    return good;
}

void ucs_config_help_table(char *buf, size_t max, const void *arg UCS_V_UNUSED)
{
    ucs_strncpy_safe(buf, "NAME=value;...", max);
}

ucs_status_t ucs_config_parser_clone_opts(const void *src, void *dst, ucs_config_field_t *fields)
{
    return ucs_config_clone_table(src, dst, fields);
}

void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields)
{
    release_fields(opts, fields, NULL);
}
