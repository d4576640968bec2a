/* Printing settings, in a form that ucx.conf accepts. */
#include <ucs/config/internal.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
    FILE *stream;
    const char *title; /* NULL once printed */
    const void *opts;
    const char *env_prefix;
    ucs_config_print_flags_t flags;
    const char *filter;
} printer_t;

static void print_title(printer_t *printer)
{
    if (printer->title && (printer->flags & UCS_CONFIG_PRINT_HEADER)) {
        fprintf(printer->stream, "#\n# %s\n#\n\n", printer->title);
    }
    printer->title = NULL;
}

static void print_doc(const printer_t *printer, const ucs_config_leaf_t *leaf)
{
    const ucs_config_field_t *field = leaf->field;
    char syntax[512] = "", name[UCS_CONFIG_NAME_MAX];
    FILE *stream = printer->stream;

    fputs("#\n# ", stream);
    for (const char *letter = field->doc ?: ""; *letter; letter++) {
        fputc(*letter, stream);
        if (*letter == '\n') {
            fputs("# ", stream);
        }
    }
    field->parser.help(syntax, sizeof(syntax), field->parser.arg);
    fprintf(stream, "\n#\n# syntax:    %s", syntax);
    for (unsigned level = 1; level < leaf->depth; level++) {
        fprintf(stream, "%s %s", level == 1 ? "\n# inherits: " : ",",
                ucs_config_leaf_name(leaf, level, printer->env_prefix, name));
    }
    fputs("\n#\n", stream);
}

static int set_by_user(const ucs_config_leaf_t *leaf, const char *env_prefix)
{
    const char *base = ucs_config_base_prefix(env_prefix), *origin;
    char name[UCS_CONFIG_NAME_MAX];

    for (unsigned level = 0; level < leaf->depth; level++) {
        if (ucs_config_lookup(ucs_config_leaf_name(leaf, level, env_prefix, name), &origin) ||
            ucs_config_lookup(ucs_config_leaf_name(leaf, level, base, name), &origin)) {
            return 1;
        }
    }
    return 0;
}

static ucs_status_t print_leaf(const ucs_config_leaf_t *leaf, void *arg)
{
    const ucs_config_parser_t *parser = &leaf->field->parser;
    char name[UCS_CONFIG_NAME_MAX], value[4096] = "";
    printer_t *printer = arg;
    int with_doc = printer->flags & UCS_CONFIG_PRINT_DOC;

    ucs_config_leaf_name(leaf, 0, printer->env_prefix, name);
    if ((!leaf->field->dfl_value && !(printer->flags & UCS_CONFIG_PRINT_HIDDEN)) ||
        (printer->filter && !strstr(name, printer->filter))) {
        return UCS_OK;
    }

    print_title(printer);
    if (with_doc) {
        print_doc(printer, leaf);
    }
    if ((printer->flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT) &&
        !set_by_user(leaf, printer->env_prefix)) {
        fputs("# ", printer->stream);
    }
    parser->write(value, sizeof(value) - 1, (const char *)printer->opts + leaf->offset,
                  parser->arg);
    fprintf(printer->stream, "%s=%s\n%s", name, value, with_doc ? "\n" : "");
    return UCS_OK;
}

void ucs_config_parser_print_opts(FILE *stream, const char *title, const void *opts,
                                  ucs_config_field_t *fields, const char *table_prefix,
                                  const char *env_prefix, ucs_config_print_flags_t flags,
                                  const char *filter)
{
    printer_t printer = {stream, title, opts, env_prefix, flags, filter};

    if (flags & UCS_CONFIG_PRINT_CONFIG) {
        ucs_config_walk(fields, table_prefix, print_leaf, &printer);
    } else {
        print_title(&printer);
    }
}

ucs_status_t ucs_config_parser_print_all_opts(FILE *stream, const char *env_prefix,
                                              ucs_config_print_flags_t flags,
                                              ucs_list_link_t *config_list, const char *filter)
{
    ucs_config_global_list_entry_t *entry;
    ucs_status_t result = UCS_OK;
    char title[128];

    ucs_list_for_each(entry, config_list, list) {
        if (!entry->table || !entry->table->name) {
            continue;
        }

        void *opts = calloc(1, entry->size);
        ucs_status_t status =
            opts ? ucs_config_parser_fill_opts(opts, entry, env_prefix, 0) : UCS_ERR_NO_MEMORY;
        if (status == UCS_OK) {
            snprintf(title, sizeof(title), "%s configuration", entry->name);
            ucs_config_parser_print_opts(stream, title, opts, entry->table, entry->prefix,
                                         env_prefix, flags, filter);
            ucs_config_parser_release_opts(opts, entry->table);
        } else {
            result = status;
        }
        free(opts);
    }
    return result;
}
