/*
 * ucx_perftest's command line, its batch files, and the parameters that its client sends. A
 * mistake ends that program, so its files are compiled to call the fuzz_ functions here instead.
 */
#include "fuzz.h"

#include <tools/perf/options.h>

#include <getopt.h>
#include <search.h>
#include <setjmp.h>

static jmp_buf ending;
static void *allocations;
static FILE *open_file;

static int compare(const void *left, const void *right)
{
    return (left > right) - (left < right);
}

static void *remember(void *memory)
{
    tsearch(memory, &allocations, compare);
    return memory;
}

void *fuzz_calloc(size_t count, size_t size)
{
    return remember(calloc(count, size));
}

void *fuzz_reallocarray(void *memory, size_t count, size_t size)
{
    tdelete(memory, &allocations, compare);
    return remember(reallocarray(memory, count, size));
}

int fuzz_asprintf(char **text, const char *format, ...)
{
    *text = remember(strdup(format));
    return 0;
}

void fuzz_free(void *memory)
{
    tdelete(memory, &allocations, compare);
    free(memory);
}

FILE *fuzz_fopen(const char *path, const char *mode)
{
    return open_file = fopen(path, mode);
}

void fuzz_exit(int status UCS_V_UNUSED)
{
    if (open_file != NULL) {
        fclose(open_file);
        open_file = NULL;
    }
    tdestroy(allocations, free);
    allocations = NULL;
    longjmp(ending, 1);
}

void set_up(void)
{
    static const char *const seeds[] = {
        "0-t tag_bw -s 8:3,1k -n 5 -w 1 -O 2 -D iov,contig -m host -T 2 -M multi --time 1.5 host",
        "0-t am_lat -x shm -d memory -D zcopy -H 8 -i 64 -W 3 -A thread -R 99 -l -p 1 -c 0 -b f",
        "1small -t ucp_fadd -s 4 -E sleep # a\r\nlarge -t stream_bw -r recv_data -s 2m -VU\n", "2"};

    for (size_t i = 0; i < CLI_COUNT(seeds); i++) {
        add_seed(seeds[i], strlen(seeds[i]));
    }
}

static void check(const perf_params_t *params)
{
    perf_refusal_t refusal = {0};

    if (perf_params_check(params, &refusal)) {
        CHECK(perf_params_size(params) <= PERF_MAX_ENTRIES * CLI_MAX_SIZE);
    } else {
        CHECK(refusal.text[0] != '\0');
    }
}

static void check_parsed(perf_params_t *params)
{
    if (params->test != PERF_NO_TEST) {
        perf_params_complete(params);
        check(params);
    }
}

static void try_command_line(const uint8_t *data, size_t size)
{
    char *text = remember(strndup((const char *)data, size)), *rest = text;
    char *words[64] = {"ucx_perftest"};
    perf_options_t options;
    int count = 1;

    while (count < 63 && (words[count] = strsep(&rest, " ")) != NULL) {
        count++;
    }
    optind = 0;
    perf_options_parse(count, words, &options);
    check_parsed(&options.params);
    fuzz_free(text);
}

static void try_batch_file(const uint8_t *data, size_t size)
{
    perf_batch_t batch = perf_batch_read(as_file(data, size));

    open_file = NULL;
    for (size_t i = 0; i < batch.num_lines; i++) {
        perf_params_t params = perf_default_params;

        perf_batch_apply(&batch.lines[i], &params);
        check_parsed(&params);
    }
    perf_batch_free(&batch);
}

static void try_message(const uint8_t *data, size_t size)
{
    perf_params_t params = perf_default_params;

    params.test = 0;
    perf_params_complete(&params);
    for (size_t i = 0; i < size && i < sizeof(params); i++) {
        ((uint8_t *)&params)[i] ^= data[i];
    }
    check(&params);
}

void try_input(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(const uint8_t *, size_t) = {try_command_line, try_batch_file,
                                                               try_message};

    cli_source = NULL;
    if (size > 0 && setjmp(ending) == 0) {
        parsers[data[0] % CLI_COUNT(parsers)](data + 1, size - 1);
    }
}
