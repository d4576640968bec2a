/* ucx_info: shows the version, the settings, the devices, and what UCP makes of them. */
#include <tools/info/info.h>
#include <ucp/api/ucp.h>
#include <ucs/config/parser.h>
#include <uct/api/uct.h>

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPTION_EXPLAIN 'X' /* has no short form */

static const char usage[] =
    "Usage: ucx_info OPTION...\n"
    "  --explain       the variables that are set, the transports that would reach a peer,\n"
    "                  and limits that will hurt; takes -n\n"
    "  -v              the version\n"
    "  -b              how the library was built\n"
    "  -s              this machine\n"
    "  -d              the devices and transports\n"
    "  -t TRANSPORT    with -d: only this transport\n"
    "  -c              the settings and their values\n"
    "  -f              the same, with their documentation\n"
    "  -a              with -c or -f: hidden settings too\n"
    "  -C              with -c or -f: comment out those at their default\n"
    "  -F TEXT         with -c or -f: only those whose name contains TEXT\n"
    "  -h              this text\n"
    "\n"
    "UCP objects, which need -u:\n"
    "  -p              a context\n"
    "  -w              a worker\n"
    "  -e              an endpoint, and how it sends each size\n"
    "  -m SIZE[,TYPE]  an allocation\n"
    "  -u LETTERS      the features: t tag, m active messages, s stream, r put and get,\n"
    "                  a atomics, w wake-up, e error handling\n"
    "  -n COUNT        the endpoints that the context expects\n"
    "  -N COUNT        the processes that it expects on each host\n"
    "  -D KIND         the devices to use, in place of UCX_TLS: all, shm, net or self\n"
    "  -P PLACE        the endpoint's peer: self, intra (this host) or inter (another)\n";

typedef struct {
    bool given[CHAR_MAX + 1]; /* by letter */
    const char *transport;
    const char *filter;
    info_ucp_options_t ucp;
} options_t;

static void parse_features(const char *text, info_ucp_options_t *ucp)
{
    static const char letters[] = "tmsraxw";
    static const uint64_t features[] = {
        UCP_FEATURE_TAG,
        UCP_FEATURE_AM,
        UCP_FEATURE_STREAM,
        UCP_FEATURE_RMA,
        UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
        UCP_FEATURE_EXPORTED_MEMH,
        UCP_FEATURE_WAKEUP,
    };

    for (; *text; text++) {
        const char *found = strchr(letters, *text);

        if (found) {
            ucp->features |= features[found - letters];
        } else if (*text == 'e') {
            ucp->error_handling = true;
        } else if (*text == 'd') {
            cli_fatal("-u d is for operations in GPU kernels, which Tern lacks; leave it out");
        } else {
            cli_fatal("-u: unknown feature '%c'; use letters from %se", *text, letters);
        }
    }
}

static void parse_option(int option, options_t *options)
{
    static const char *const kinds[] = {"all", "shm", "net", "self"};
    static const char *const places[] = {"self", "intra", "inter"};

    switch (option) {
    case 't':
        options->transport = optarg;
        break;
    case 'F':
        options->filter = optarg;
        break;
    case 'm':
        options->ucp.memory = optarg;
        break;
    case 'u':
        parse_features(optarg, &options->ucp);
        break;
    case 'n':
        options->ucp.num_eps = cli_number("-n", optarg, 1, INT_MAX);
        break;
    case 'N':
        options->ucp.num_ppn = cli_number("-N", optarg, 1, INT_MAX);
        break;
    case 'D':
        options->ucp.devices = cli_choice("-D", optarg, kinds, CLI_COUNT(kinds));
        break;
    case 'P':
        options->ucp.peer = cli_choice("-P", optarg, places, CLI_COUNT(places));
        break;
    default:
        if (strchr("yTMA6", option)) {
            cli_fatal("Tern's ucx_info lacks UCX's option -%c; see -h", option);
        }
    }
    options->given[option] = true;
}

static bool any_given(const options_t *options, const char *letters)
{
    while (*letters && !options->given[(int)*letters]) {
        letters++;
    }
    return *letters;
}

static void parse(int argc, char **argv, options_t *options)
{
    static const struct option long_options[] = {{"explain", no_argument, NULL, OPTION_EXPLAIN},
                                                 {"help", no_argument, NULL, 'h'},
                                                 {"version", no_argument, NULL, 'v'},
                                                 {0}};
    int option;

    while ((option = getopt_long(argc, argv, ":vbsdt:cfaCF:hpwem:u:n:N:D:P:yTMA:6", long_options,
                                 NULL)) != -1) {
        if (option == '?' || option == ':') {
            cli_bad_option(option, argv);
        }
        parse_option(option, options);
    }
    if (optind < argc) {
        cli_fatal("unexpected word '%s'; see -h", argv[optind]);
    }
    if (!any_given(options, "hvbsdcfpwem") && !options->given[OPTION_EXPLAIN]) {
        cli_fatal("choose what to show, such as --explain, -v, -d, -c or -e -u t; see -h");
    }
    if (any_given(options, "pwem") &&
        !(options->ucp.features & ~(UCP_FEATURE_WAKEUP | UCP_FEATURE_EXPORTED_MEMH))) {
        cli_fatal("-p, -w, -e and -m need a feature; add -u with some of the letters tmsra");
    }
    options->ucp.context = options->given['p'];
    options->ucp.worker = options->given['w'];
    options->ucp.endpoint = options->given['e'];
}

static void print_settings(const options_t *options)
{
    ucs_config_print_flags_t flags =
        UCS_CONFIG_PRINT_CONFIG |
        (options->given['f'] ? UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC : 0) |
        (options->given['a'] ? UCS_CONFIG_PRINT_HIDDEN : 0) |
        (options->given['C'] ? UCS_CONFIG_PRINT_COMMENT_DEFAULT : 0);
    uct_component_h *components;
    unsigned count;

    /* This loads the transport modules, which bring settings of their own. */
    cli_require(uct_query_components(&components, &count), "list the components");
    uct_release_component_list(components);
    cli_require(ucs_config_parser_print_all_opts(stdout, UCS_DEFAULT_ENV_PREFIX, flags,
                                                 &ucs_config_global_list, options->filter),
                "read the settings");
}

int main(int argc, char **argv)
{
    options_t options = {.transport = "", .ucp = {.num_eps = 1, .num_ppn = 1}};

    parse(argc, argv, &options);
    if (options.given['h']) {
        fputs(usage, stdout);
    }
    if (options.given['v']) {
        info_print_version();
    }
    if (options.given['b']) {
        info_print_build();
    }
    if (options.given['d']) {
        info_print_devices(options.transport);
    }
    if (options.given['s']) {
        info_print_system();
    }
    if (any_given(&options, "cf")) {
        print_settings(&options);
    }
    if (any_given(&options, "pwem")) {
        info_print_ucp(&options.ucp);
    }
    if (options.given[OPTION_EXPLAIN]) {
        info_explain(&options.ucp);
    }
    return EXIT_SUCCESS;
}
