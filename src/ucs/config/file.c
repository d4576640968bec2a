/* ucx.conf: its places, and its syntax. */
#include <ucs/config/internal.h>
#include <ucs/debug/log.h>

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
    FILE *stream;
    const char *path;
    unsigned line;
    int skip_section;
    ucs_config_line_t *settings;
} reader_t;

static ucs_config_line_t *file_lines;

/* The same file can be reached twice, as when the current folder is the home folder. */
static void warn_line(const char *path, unsigned line, const char *problem)
{
    char text[PATH_MAX + 128];

    snprintf(text, sizeof(text), "%s:%u: %s", path, line, problem);
    if (ucs_config_first_time(text)) {
        ucs_warn("%s", text);
    }
}

/* Removes a # or ; comment that starts the line, or follows a space outside quotes. */
static void cut_comment(char *line)
{
    char quote = 0;

    for (char *at = line; *at; at++) {
        if (*at == quote) {
            quote = 0;
        } else if (!quote && strchr("\"'", *at) && strchr(at + 1, *at)) {
            quote = *at;
        } else if (!quote && strchr("#;", *at) && (at == line || isblank((unsigned char)at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

/* Feeds inih, which would take an indented line for more of the value above it, and would split a
 * long one. */
static char *next_line(char *out, int size, void *arg)
{
    reader_t *reader = arg;
    char buffer[4096], *line = buffer;

    if (!fgets(buffer, sizeof(buffer), reader->stream)) {
        return NULL;
    }
    reader->line++;
    if ((!strchr(line, '\n') && !feof(reader->stream)) || strchr(ucs_string_trim(line), '\r')) {
        warn_line(reader->path, reader->line,
                  "not a line of text, so the rest is ignored; save it as UTF-8 with LF or CRLF");
        return NULL;
    }

    if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) {
        line += strlen(BYTE_ORDER_MARK);
    }
    cut_comment(line);
    line = ucs_string_trim(line);
    if (!strncasecmp(line, "export", 6) && isblank((unsigned char)line[6])) {
        line = ucs_string_trim(line + 6);
    }
    if (*line == '[') {
        reader->skip_section = 0;
    }
    if (snprintf(out, size, "%s\n", line) >= size - 1) {
        warn_line(reader->path, reader->line,
                  "ignored: longer than 197 characters; set it in the environment");
        ucs_strncpy_safe(out, "\n", size);
    }
    return out;
}

static int add_setting(void *arg, const char *section, const char *name, const char *value)
{
    static const char *const conditions[] = {"CPU vendor", "CPU model", "Product name", NULL};
    reader_t *reader = arg;

    if (!reader->skip_section && ucs_string_find(name, conditions) >= 0) {
        ucs_diag("%s: skipping [%s], which tunes UCX for some hardware", reader->path, section);
        reader->skip_section = 1;
    }
    if (reader->skip_section) {
        return 1;
    }

    size_t origin_size = strlen(reader->path) + sizeof(":4294967295");
    ucs_config_line_t *line =
        malloc(sizeof(*line) + strlen(name) + 1 + strlen(value) + 1 + origin_size);
    if (!line) {
        return 0;
    }

    char *value_copy = stpcpy(line->name, name) + 1;
    char *origin = stpcpy(value_copy, value) + 1;
    snprintf(origin, origin_size, "%s:%u", reader->path, reader->line);
    for (char *letter = line->name; *letter; letter++) {
        *letter = toupper((unsigned char)*letter);
    }
    line->value = value_copy;
    line->origin = origin;
    line->next = reader->settings;
    reader->settings = line;
    return 1;
}

ucs_config_line_t *ucs_config_parse_file(const char *path, ucs_config_line_t *earlier)
{
    char real_path[PATH_MAX];
    reader_t reader = {.path = real_path, .settings = earlier};

    if (access(path, F_OK) != 0) {
        return earlier;
    }
    if (!realpath(path, real_path)) {
        reader.path = path;
    }

    reader.stream = fopen(path, "re");
    int bad_line = reader.stream ? ini_parse_stream(next_line, &reader, add_setting, &reader) : 0;
    if (!reader.stream || ferror(reader.stream)) {
        warn_line(reader.path, reader.line + 1, strerror(errno));
    } else if (bad_line > 0) {
        warn_line(reader.path, bad_line, "ignored: expected NAME=value, [section] or # comment");
    }
    if (reader.stream) {
        fclose(reader.stream);
    }
    return reader.settings;
}

static void load_from(const char *folder, const char *relative)
{
    char path[PATH_MAX];

    if (folder && *folder &&
        snprintf(path, sizeof(path), "%s/%sucx.conf", folder, relative) < (int)sizeof(path)) {
        file_lines = ucs_config_parse_file(path, file_lines);
    }
}

void ucs_config_load_files(void)
{
    char library[PATH_MAX];
    Dl_info info;

    load_from("/etc/ucx", "");
    if (dladdr(&file_lines, &info)) {
        *basename(ucs_strncpy_safe(library, info.dli_fname, sizeof(library))) = '\0';
        load_from(library, "../etc/ucx/");
    }
    load_from(getenv("HOME"), "");
    load_from(getenv("UCX_CONFIG_DIR"), "");
    load_from(".", "");
}

const ucs_config_line_t *ucs_config_file_lines(void)
{
    return file_lines;
}

const char *ucs_config_lookup(const char *name, const char **origin)
{
    const char *value = getenv(name);

    for (const ucs_config_line_t *line = file_lines; line && !value; line = line->next) {
        if (!strcmp(line->name, name)) {
            value = line->value;
            *origin = line->origin;
        }
    }
    return value;
}
