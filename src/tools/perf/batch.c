/* Batch files: each line holds a name and the options of a test. */
#include <tools/perf/options.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_LINE  16384
#define MAX_WORDS 256

static const char blanks[] = " \t\r\n\f\v";
static const char byte_order_mark[] = "\xef\xbb\xbf";

static char *copy_text(const char *text, size_t length)
{
    return memcpy(cli_calloc(length + 1, 1), text, length);
}

void perf_batch_apply(const perf_batch_line_t *line, perf_params_t *params)
{
    char *text = copy_text(line->text, strlen(line->text));
    char *words[MAX_WORDS + 1], *rest = text;
    int count = 0;

    cli_source = line->source;
    for (char *word; (word = strtok_r(rest, blanks, &rest)) && word[0] != '#';) {
        if (count == MAX_WORDS) {
            cli_fatal("a line has at most %d words", MAX_WORDS);
        }
        words[count++] = word;
    }
    words[count] = NULL;
    if (line->name[0] == '-') {
        cli_fatal("the line starts with '%s'; put the test's name before its options", line->name);
    }
    perf_options_parse_test(count, words, params);
    cli_source = NULL;
    free(text);
}

static void add_line(perf_batch_t *batch, const char *path, unsigned number, const char *text)
{
    perf_batch_line_t *lines = reallocarray(batch->lines, batch->num_lines + 1, sizeof(*lines));
    perf_batch_line_t line = {.name = copy_text(text, strcspn(text, blanks)),
                              .text = copy_text(text, strlen(text))};
    perf_params_t scratch = perf_default_params;

    if (lines == NULL || asprintf(&line.source, "%s line %u", path, number) < 0) {
        cli_fatal("out of memory for the batch file %s", path);
    }
    perf_batch_apply(&line, &scratch);
    lines[batch->num_lines++] = line;
    batch->lines = lines;
}

/* Ends a line at LF, CRLF or CR. False at the end of the file. */
static bool read_line(FILE *file, const char *path, unsigned number, char text[MAX_LINE])
{
    size_t length = 0;
    int c;

    while ((c = getc(file)) != EOF && c != '\n' && c != '\r') {
        if (c == '\0') {
            cli_fatal("%s line %u: this is not plain text; save the file as UTF-8", path, number);
        }
        if (length == MAX_LINE - 1) {
            cli_fatal("%s line %u: a line has at most %d bytes", path, number, MAX_LINE - 1);
        }
        text[length++] = (char)c;
    }
    if (c == '\r' && (c = getc(file)) != '\n') {
        ungetc(c, file);
    }
    text[length] = '\0';
    return c != EOF || length > 0;
}

perf_batch_t perf_batch_read(const char *path)
{
    FILE *file = fopen(path, "re");
    perf_batch_t batch = {0};
    char text[MAX_LINE];

    for (unsigned number = 1; file && read_line(file, path, number, text); number++) {
        const char *start = text;

        if (strncmp(start, byte_order_mark, strlen(byte_order_mark)) == 0) {
            start += strlen(byte_order_mark);
        }
        start += strspn(start, blanks);
        if (*start && *start != '#') {
            add_line(&batch, path, number, start);
        }
    }
    if (file == NULL || ferror(file)) {
        cli_fatal("cannot read the batch file %s: %s", path, strerror(errno));
    }
    if (batch.num_lines == 0) {
        cli_fatal("%s holds no test; write lines such as: small -t tag_lat -s 8", path);
    }
    fclose(file);
    return batch;
}

perf_batch_t perf_batch_of_sizes(size_t first, size_t last)
{
    perf_batch_t batch = {0};
    char text[64];

    for (size_t size = first;; size = MIN(MAX(2 * size, 1), last)) {
        snprintf(text, sizeof(text), "%zu -s %zu", size, size);
        add_line(&batch, "--sweep", batch.num_lines + 1, text);
        if (size == last) {
            return batch;
        }
    }
}

void perf_batch_free(perf_batch_t *batch)
{
    for (size_t i = 0; i < batch->num_lines; i++) {
        free(batch->lines[i].source);
        free(batch->lines[i].name);
        free(batch->lines[i].text);
    }
    free(batch->lines);
}
