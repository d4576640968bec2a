/*
 * Tables of settings. A table lists the fields of an options struct, and ends with {NULL}:
 *
 *     static ucs_config_field_t rc_fields[] = {
 *         {"IB_", "", NULL, offsetof(rc_config_t, ib), UCS_CONFIG_TYPE_TABLE(ib_fields)},
 *         {"TIMEOUT", "1s", "When to send again.", offsetof(rc_config_t, timeout),
 *          UCS_CONFIG_TYPE_TIME},
 *         {NULL}};
 *     static ucs_config_global_list_entry_t rc_table = {
 *         .name = "RC transport", .prefix = "RC_", .table = rc_fields, .size =
 * sizeof(rc_config_t)};
 *
 * A field X of the inner table is read from UCX_RC_X, or else from UCX_IB_X. The default of an
 * inner table, "X=1;Y=2", replaces the defaults of its fields. A field whose default is NULL is
 * another name for the field at the same offset. UCC builds such tables too, so the layouts are
 * fixed.
 */
#ifndef UCS_CONFIG_PARSER_H
#define UCS_CONFIG_PARSER_H

#include <ucs/config/values.h>
#include <ucs/datastruct/list.h>

#include <stdio.h>

BEGIN_C_DECLS

#define UCS_DEFAULT_ENV_PREFIX "UCX_"

typedef struct ucs_config_field {
    const char *name;
    const char *dfl_value;
    const char *doc;
    size_t offset;
    ucs_config_parser_t parser;
} ucs_config_field_t;

typedef struct ucs_config_global_list_entry {
    const char *name; /* printed as "<name> configuration" */
    const char *prefix;
    ucs_config_field_t *table;
    size_t size; /* of the options struct */
    ucs_list_link_t list;
    uint8_t flags;
} ucs_config_global_list_entry_t;

typedef ucs_status_t (*ucs_config_setting_cb_t)(void *arg, const char *name, const char *value);

extern ucs_list_link_t ucs_config_global_list;

/* Lists a table, for ucx_info and for the check of unknown names. It only links the entry, so call
 * it from a constructor. A module that registers a table must stay loaded, or unregister it. */
void ucs_config_register(ucs_config_global_list_entry_t *entry);
void ucs_config_unregister(ucs_config_global_list_entry_t *entry);

/* Fills opts from the defaults, ucx.conf and the environment. env_prefix is "UCX_", or one such as
 * "MPI_UCX_", which goes before it. A bad value is reported once in a process; it fails the call
 * and leaves nothing to release, or with ignore_errors is skipped. */
ucs_status_t ucs_config_parser_fill_opts(void *opts, ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix, int ignore_errors);

ucs_status_t ucs_config_parser_clone_opts(const void *src, void *dst, ucs_config_field_t *fields);

/* Frees what the fields own, not opts itself. */
void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields);

/* Sets the fields that match name, a shell pattern that lacks "UCX_"; prefix is the table's, or
 * NULL. No match gives UCS_ERR_NO_ELEM, silently. A bad value is reported, and the old one stays.
 */
ucs_status_t ucs_config_parser_set_value(void *opts, ucs_config_field_t *fields, const char *prefix,
                                         const char *name, const char *value);

/* The same for a setting offered to many tables: name may also lack the tables' prefixes, and a bad
 * value is reported once in a process. */
ucs_status_t ucs_config_parser_apply(void *opts, const ucs_config_global_list_entry_t *entry,
                                     const char *name, const char *value);

/* Whether ucs_config_parser_apply would find name in any registered table. */
int ucs_config_global_list_has_field(const char *name);

/* Writes a field's value as text, or returns UCS_ERR_NO_ELEM. */
ucs_status_t ucs_config_parser_get_value(void *opts, ucs_config_field_t *fields, const char *name,
                                         char *value, size_t max);

/* Reads a file in the format of ucx.conf, and calls cb for each setting that a registered table
 * knows and the environment does not override, with a name that lacks env_prefix. Returns cb's
 * first error. A missing file is an empty one. */
ucs_status_t ucs_config_read_file(const char *path, const char *env_prefix,
                                  ucs_config_setting_cb_t cb, void *arg);

/* A filter that is not NULL keeps only the variables whose names contain it. */
void ucs_config_parser_print_opts(FILE *stream, const char *title, const void *opts,
                                  ucs_config_field_t *fields, const char *table_prefix,
                                  const char *env_prefix, ucs_config_print_flags_t flags,
                                  const char *filter);

/* Reads and prints each table of a list, usually ucs_config_global_list. Fails on a bad value. */
ucs_status_t ucs_config_parser_print_all_opts(FILE *stream, const char *env_prefix,
                                              ucs_config_print_flags_t flags,
                                              ucs_list_link_t *config_list, const char *filter);

/* One warning for all the variables, in the environment and ucx.conf, that no registered table
 * knows. Call it after loading the modules. No variable is named twice in a process. */
void ucs_config_parser_warn_unused_env_vars_once(const char *env_prefix);

END_C_DECLS

#endif
