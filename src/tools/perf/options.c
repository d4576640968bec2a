#include <tools/perf/options.h>

#include <ucs/config/types.h>
#include <ucs/type/thread_mode.h>

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PORT  13337
#define SWEEP_SECONDS 0.5 /* for each size; -n alone would let the large ones take hours */

enum {
    OPTION_TIME = 256,
    OPTION_SWEEP,
    OPTION_JSON,
    OPTION_TAILS,
    OPTION_LOCAL
};

static const char short_options[] =
    ":t:s:m:n:w:O:i:R:d:x:D:W:H:A:T:M:r:E:oBCUIeyzVb:c:p:l6hNfvXqa:L:F:Y:K:g:G:";

static const struct option long_options[] = {
    {"verify", no_argument, NULL, 'V'},
    {"time", required_argument, NULL, OPTION_TIME},
    {"sweep", required_argument, NULL, OPTION_SWEEP},
    {"json", no_argument, NULL, OPTION_JSON},
    {"tails", no_argument, NULL, OPTION_TAILS},
    {"local", no_argument, NULL, OPTION_LOCAL},
    {"help", no_argument, NULL, 'h'},
    {"daemon-local", required_argument, NULL, 'g'},
    {"daemon-remote", required_argument, NULL, 'G'},
    {0},
};

static const struct {
    char letter;
    uint32_t flag;
} switches[] = {
    {'V', PERF_VERIFY},         {'o', PERF_PASSIVE_TARGET}, {'B', PERF_MAP_NONBLOCK},
    {'C', PERF_WILDCARD},       {'U', PERF_PROBE},          {'I', PERF_WAKEUP},
    {'e', PERF_ERROR_HANDLING}, {'y', PERF_AM_COPY},        {'z', PERF_PASS_MEMH},
};

static const struct {
    const char *letters;
    const char *feature;
} unsupported[] = {
    {"aLFY", "tests in GPU kernels"},
    {"K", "setup by MAD"},
    {"gG", "offload to a daemon"},
};

static void set_flag(perf_params_t *params, uint32_t flag, bool on)
{
    params->flags = on ? params->flags | flag : params->flags & ~flag;
}

/* Whether text is the second of two words. */
static bool is_second(const char *option, const char *text, const char *first, const char *second)
{
    return cli_choice(option, text, (const char *[]){first, second}, 2);
}

static uint32_t parse_test_name(const char *text)
{
    const char *names[PERF_NUM_TESTS];

    for (unsigned i = 0; i < PERF_NUM_TESTS; i++) {
        names[i] = perf_tests[i].name;
    }
    return cli_choice("-t", text, names, PERF_NUM_TESTS);
}

/* SIZE[:REPEAT],... */
static void parse_sizes(char *text, perf_params_t *params)
{
    params->num_sizes = 0;
    for (char *entry; (entry = strsep(&text, ",")) != NULL;) {
        size_t size = cli_size("-s", strsep(&entry, ":"));
        uint64_t repeat = entry ? cli_number("-s repeat count", entry, 1, PERF_MAX_ENTRIES) : 1;

        if (params->num_sizes + repeat > PERF_MAX_ENTRIES) {
            cli_fatal("-s: a message has at most %d entries", PERF_MAX_ENTRIES);
        }
        while (repeat-- > 0) {
            params->sizes[params->num_sizes++] = size;
        }
    }
}

static void parse_memory(char *text, perf_params_t *params)
{
    params->send_memory = cli_memory_type("-m", strsep(&text, ","));
    params->recv_memory = text ? cli_memory_type("-m", text) : params->send_memory;
}

static void parse_layout(char *text, perf_params_t *params)
{
    const char *names[] = {[PERF_LAYOUT_DEFAULT] = "contig", "iov"};

    memcpy(names, perf_layout_names, sizeof(perf_layout_names));
    unsigned first = cli_choice("-D", strsep(&text, ","), names, CLI_COUNT(names));
    if (first < PERF_LAYOUT_DEFAULT) {
        params->layout = first;
    } else {
        set_flag(params, PERF_SEND_IOV, first != PERF_LAYOUT_DEFAULT);
    }
    if (text) {
        set_flag(params, PERF_RECV_IOV, is_second("-D", text, "contig", "iov"));
    }
}

static void parse_name(const char *option, const char *text, char *name, size_t size)
{
    if ((size_t)snprintf(name, size, "%s", text) >= size) {
        cli_fatal("%s '%s': a name has at most %zu characters", option, text, size - 1);
    }
}

static bool parse_mode_option(int option, char *text, perf_params_t *params)
{
    static const char *const thread_modes[] = {[UCS_THREAD_MODE_SINGLE] = "single",
                                               [UCS_THREAD_MODE_SERIALIZED] = "serialized",
                                               [UCS_THREAD_MODE_MULTI] = "multi"};
    static const char *const async_modes[] = {[UCS_ASYNC_MODE_SIGNAL] = "signal",
                                              [UCS_ASYNC_MODE_THREAD_SPINLOCK] = "thread_spinlock",
                                              [UCS_ASYNC_MODE_THREAD_MUTEX] = "thread_mutex"};

    switch (option) {
    case 't':
        params->test = parse_test_name(text);
        return true;
    case 'm':
        parse_memory(text, params);
        return true;
    case 'D':
        parse_layout(text, params);
        return true;
    case 'd':
        parse_name("-d", text, params->device, sizeof(params->device));
        return true;
    case 'x':
        parse_name("-x", text, params->transport, sizeof(params->transport));
        return true;
    case 'M':
        params->thread_mode = cli_choice("-M", text, thread_modes, CLI_COUNT(thread_modes));
        return true;
    case 'A':
        params->async_mode = cli_choice("-A", strcmp(text, "thread") ? text : "thread_spinlock",
                                        async_modes, CLI_COUNT(async_modes));
        return true;
    case 'r':
        set_flag(params, PERF_STREAM_DATA, is_second("-r", text, "recv", "recv_data"));
        return true;
    case 'E':
        set_flag(params, PERF_SLEEP, is_second("-E", text, "poll", "sleep"));
        return true;
    default:
        return false;
    }
}

static bool parse_number_option(int option, char *text, perf_params_t *params)
{
    switch (option) {
    case 's':
        parse_sizes(text, params);
        return true;
    case 'n':
        params->iterations = cli_number("-n", text, 0, PERF_MAX_ITERATIONS);
        return true;
    case 'w':
        params->warmup = cli_number("-w", text, 0, PERF_MAX_ITERATIONS);
        return true;
    case 'O':
        params->window = cli_number("-O", text, 0, PERF_MAX_WINDOW);
        return true;
    case 'W':
        params->credits = cli_number("-W", text, 1, PERF_MAX_WINDOW);
        return true;
    case 'i':
        params->stride = cli_size("-i", text);
        return true;
    case 'H':
        params->header_size = cli_size("-H", text);
        params->flags |= PERF_HEADER_GIVEN;
        return true;
    case 'T':
        if (strchr(text, ':')) {
            cli_fatal("-T '%s': blocks are for tests in GPU kernels, which Tern lacks", text);
        }
        params->threads = cli_number("-T", text, 1, PERF_MAX_THREADS);
        return true;
    case 'R':
        params->percentile = cli_real("-R", text, 0, 100);
        return true;
    case OPTION_TIME:
        params->seconds = cli_real("--time", text, 0, PERF_MAX_SECONDS);
        return true;
    default:
        return false;
    }
}

static bool parse_test_option(int option, char *text, perf_params_t *params)
{
    for (size_t i = 0; i < CLI_COUNT(switches); i++) {
        if (option == switches[i].letter) {
            params->flags |= switches[i].flag;
            return true;
        }
    }
    return parse_mode_option(option, text, params) || parse_number_option(option, text, params);
}

static void add_batch_file(perf_report_t *report, const char *name)
{
    if (report->num_files == PERF_MAX_BATCH_FILES) {
        cli_fatal("at most %d batch files combine, and --sweep counts as one",
                  PERF_MAX_BATCH_FILES);
    }
    report->files[report->num_files++] = name;
}

static void parse_sweep(char *text, perf_options_t *options)
{
    char *last = strchr(text, ':');

    if (last == NULL) {
        cli_fatal("--sweep '%s': expected the first and the last size, such as 8:4m", text);
    }
    *last++ = '\0';
    options->sweep_first = cli_size("--sweep", text);
    options->sweep_last = cli_size("--sweep", last);
    if (options->sweep_first > options->sweep_last) {
        cli_fatal("--sweep '%s:%s': put the smaller size first", text, last);
    }
    options->report.sweep = true;
}

static void parse_process_option(int option, char *text, perf_options_t *options)
{
    perf_report_t *report = &options->report;

    switch (option) {
    case 'b':
        add_batch_file(report, text);
        break;
    case OPTION_SWEEP:
        parse_sweep(text, options);
        break;
    case OPTION_JSON:
        report->json = true;
        break;
    case OPTION_TAILS:
        report->tails = true;
        break;
    case OPTION_LOCAL:
        options->local = true;
        break;
    case 'c':
        options->cpus = text;
        break;
    case 'p':
        options->port = cli_number("-p", text, 1, UINT16_MAX);
        break;
    case 'l':
        options->loopback = true;
        break;
    case '6':
        options->ipv6 = true;
        break;
    case 'N':
        report->thousands = true;
        break;
    case 'f':
        report->final_only = true;
        break;
    case 'v':
        report->csv = true;
        break;
    case 'X':
        report->extra = true;
        break;
    case 'q':
        cli_quiet = true;
        break;
    default:
        perf_print_usage();
        exit(EXIT_SUCCESS);
    }
}

static int next_option(int argc, char **argv)
{
    int option = getopt_long(argc, argv, short_options, long_options, NULL);

    if (option == '?' || option == ':') {
        cli_bad_option(option, argv);
    }
    for (size_t i = 0; option < OPTION_TIME && i < CLI_COUNT(unsupported); i++) {
        if (strchr(unsupported[i].letters, option)) {
            cli_fatal("-%c is for %s, which Tern lacks; leave it out", option,
                      unsupported[i].feature);
        }
    }
    return option;
}

void perf_options_parse_test(int argc, char **argv, perf_params_t *params)
{
    optind = 0;
    for (int option; (option = next_option(argc, argv)) != -1;) {
        if (!parse_test_option(option, optarg, params)) {
            char letter[] = {'-', (char)option, '\0'};

            cli_fatal("%s applies to the whole run; give it on the command line",
                      option < OPTION_TIME ? letter
                                           : "a long option other than --time and --verify");
        }
    }
    if (optind < argc) {
        cli_fatal("unexpected word '%s'; a line holds a one-word name, then options", argv[optind]);
    }
}

static void check_peer(const perf_options_t *options)
{
    if (options->loopback && options->local) {
        cli_fatal("-l runs within one process, and --local in two; choose one");
    }
    if (options->server == NULL) {
        return;
    }
    if (options->loopback || options->local) {
        cli_fatal("%s runs both sides; leave out the server '%s'",
                  options->local ? "--local" : "-l", options->server);
    }
    if (strncmp(options->server, "lid:", 4) == 0 || strncmp(options->server, "guid:", 5) == 0) {
        cli_fatal("'%s' is for setup by MAD, which Tern lacks; give a host name", options->server);
    }
}

void perf_options_parse(int argc, char **argv, perf_options_t *options)
{
    perf_report_t *report = &options->report;
    bool has_time = false, has_size = false;

    *options = (perf_options_t){.params = perf_default_params, .port = DEFAULT_PORT};
    for (int option; (option = next_option(argc, argv)) != -1;) {
        has_time |= option == OPTION_TIME;
        has_size |= option == 's';
        if (!parse_test_option(option, optarg, &options->params)) {
            parse_process_option(option, optarg, options);
        }
    }

    options->server = argv[optind];
    if (optind + 1 < argc) {
        cli_fatal("unexpected word '%s' after the server '%s'", argv[optind + 1], options->server);
    }
    check_peer(options);
    if (report->json && report->csv) {
        cli_fatal("-v prints CSV, and --json JSON; choose one");
    }
    if (report->sweep && has_size) {
        cli_fatal("--sweep chooses the sizes; leave out -s");
    }
    if (report->sweep) {
        add_batch_file(report, "size");
        options->params.seconds = has_time ? options->params.seconds : SWEEP_SECONDS;
    }
    report->final_only |= report->sweep || report->json;
}
