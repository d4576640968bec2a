/* The command line. */
#include "fabric.h"

#include <getopt.h>
#include <strings.h>

#define DEFAULT_ECE 0x30000002

static const char usage[] =
    "usage: mlx5sim [OPTION...] -- COMMAND...\n"
    "       mlx5sim --control [FAULT...]\n"
    "Runs COMMAND and its descendants on a fabric of simulated ConnectX devices. From inside\n"
    "one, --control sets faults and prints the counters.\n"
    "\n"
    "  --link ib|roce          the link layer (ib)\n"
    "  --devices N             1 to 16 devices (1)\n"
    "  --bond                  each device is a RoCE bond of two ports\n"
    "  --ece HEX[,HEX...]      the default ECE options, of all devices or of each (0x30000002)\n"
    "  --no-ece                devices without ECE, as --ece 0\n"
    "  --no-devx               refuse DEVX\n"
    "  --no-tag-matching       devices without tag matching\n"
    "  --memlock BYTES         how much memory a process may register (no limit)\n"
    "  --trace FILE            write a line for each command, match and refusal\n"
    "  --count-doorbells       count every doorbell, by trapping it (x86-64; slow)\n"
    "  --quiet                 keep refusals off standard error\n"
    "  --rules                 list the rules that the devices enforce\n"
    "Faults:\n"
    "  --fail-command N        fail the Nth command\n"
    "  --exhaust-retries N     the Nth reliable request runs out of retries\n"
    "  --port-down DEV[:N]     take the port of device DEV (from 0) down, now or at the Nth WQE\n"
    "  --port-up DEV           bring it back\n"
    "  --delay-completions US  hold each completion back for US microseconds\n"
    "  --drop-ud N             lose every Nth datagram\n"
    "  --repeat-ud N           deliver every Nth datagram twice\n";

/* Upper case for the options that --control accepts. */
static const struct option options[] = {
    {"link", required_argument, NULL, 'l'},
    {"devices", required_argument, NULL, 'd'},
    {"bond", no_argument, NULL, 'b'},
    {"ece", required_argument, NULL, 'e'},
    {"no-ece", no_argument, NULL, 'n'},
    {"no-devx", no_argument, NULL, 'x'},
    {"no-tag-matching", no_argument, NULL, 'g'},
    {"memlock", required_argument, NULL, 'm'},
    {"trace", required_argument, NULL, 't'},
    {"count-doorbells", no_argument, NULL, 'c'},
    {"quiet", no_argument, NULL, 'q'},
    {"rules", no_argument, NULL, 'r'},
    {"help", no_argument, NULL, 'h'},
    {"control", no_argument, NULL, 'C'},
    {"fail-command", required_argument, NULL, 'F'},
    {"exhaust-retries", required_argument, NULL, 'X'},
    {"port-down", required_argument, NULL, 'D'},
    {"port-up", required_argument, NULL, 'U'},
    {"delay-completions", required_argument, NULL, 'W'},
    {"drop-ud", required_argument, NULL, 'L'},
    {"repeat-ud", required_argument, NULL, 'R'},
    {0},
};

static const char *option_name;
static const char *link_name;
static uint32_t eces[MAX_DEVICES] = {DEFAULT_ECE};
static unsigned ece_count = 1;

static int64_t number(const char *text, int base, int64_t least, int64_t most)
{
    char *end;
    long long value = strtoll(text, &end, base);

    if (end == text || end[strspn(end, " \t\r")] != '\0' || value < least || value > most) {
        die(base == 16 ? "--%s: '%s' is not a hexadecimal number from %#" PRIx64 " to %#" PRIx64
                       : "--%s: '%s' is not a number from %" PRId64 " to %" PRId64,
            option_name, text, least, most);
    }
    return value;
}

static void parse_eces(char *list)
{
    ece_count = 0;
    for (char *value; (value = strsep(&list, ",")) != NULL; ece_count++) {
        if (ece_count == MAX_DEVICES) {
            die("--ece: more than %d values; give one for each device", MAX_DEVICES);
        }
        eces[ece_count] = number(value, 16, 0, UINT32_MAX);
    }
}

static void parse_port_down(char *text, struct faults *faults)
{
    char *colon = strchr(text, ':');

    if (colon != NULL) {
        *colon = '\0';
    }

    unsigned device = number(text, 10, 0, MAX_DEVICES - 1);
    faults->port_down |= 1U << device;
    faults->port_after[device] = colon ? number(colon + 1, 10, 1, INT32_MAX) : 0;
}

static void parse_fault(int letter, char *text, struct faults *faults)
{
    int64_t *count = letter == 'F'   ? &faults->fail_command
                     : letter == 'X' ? &faults->exhaust_retries
                     : letter == 'W' ? &faults->delay_us
                     : letter == 'L' ? &faults->drop_ud
                                     : &faults->repeat_ud;

    if (letter == 'U') {
        faults->port_up |= 1U << number(text, 10, 0, MAX_DEVICES - 1);
    } else if (letter == 'D') {
        parse_port_down(text, faults);
    } else {
        *count = number(text, 10, 0, INT32_MAX);
    }
}

static void parse_setting(int letter, char *text)
{
    switch (letter) {
    case 'l':
        link_name = text;
        break;
    case 'd':
        fabric.device_count = number(text, 10, 1, MAX_DEVICES);
        break;
    case 'e':
        parse_eces(text);
        break;
    case 'n':
        eces[0] = 0;
        ece_count = 1;
        break;
    case 'm':
        fabric.memlock = number(text, 10, 0, INT64_MAX - 1);
        break;
    case 't':
        fabric.trace_path = text;
        break;
    case 'r':
        print_rules();
        exit(0);
    case 'h':
        fputs(usage, stdout);
        exit(0);
    default:
        fabric.bond |= letter == 'b';
        fabric.no_devx |= letter == 'x';
        fabric.no_tag_matching |= letter == 'g';
        fabric.count_doorbells |= letter == 'c';
        fabric.quiet |= letter == 'q';
    }
}

static void describe_devices(const struct faults *faults)
{
    fabric.roce = link_name ? strcasecmp(link_name, "roce") == 0 : fabric.bond;
    if (link_name != NULL && !fabric.roce && strcasecmp(link_name, "ib") != 0) {
        die("--link: '%s' is not a link layer; choose ib or roce", link_name);
    }
    if (fabric.bond && !fabric.roce) {
        die("--bond: only RoCE ports can be bonded; leave out --link ib");
    }
    fabric.device_count = fabric.device_count ? fabric.device_count : ece_count;
    if (ece_count != 1 && ece_count != fabric.device_count) {
        die("--ece: %u values for %u devices; give one, or one for each", ece_count,
            fabric.device_count);
    }
    if ((faults->port_down | faults->port_up) >> fabric.device_count) {
        die("no such port: the devices are numbered 0 to %u; add more with --devices",
            fabric.device_count - 1);
    }
#if !defined(__x86_64__)
    if (fabric.count_doorbells) {
        die("--count-doorbells works only on x86-64; without it, doorbells are sampled");
    }
#endif
    for (unsigned i = 0; i < fabric.device_count; i++) {
        struct device *device = &fabric.devices[i];

        snprintf(device->name, sizeof(device->name), "mlx5_%s%hhu", fabric.bond ? "bond_" : "",
                 (uint8_t)i);
        device->index = i;
        device->ece = eces[ece_count == 1 ? 0 : i];
    }
}

static int next_option(int argc, char **argv)
{
    const char *word = argv[optind];
    int index = 0, letter = getopt_long(argc, argv, "+:h", options, &index);

    if (letter == '?') {
        die("%s: %s; see mlx5sim --help", word,
            optopt != 0 && word[1] == '-' ? "this option takes no value" : "unknown option");
    }
    if (letter == ':' || (letter != -1 && optarg != NULL && strncmp(optarg, "--", 2) == 0)) {
        die("%s: a value is missing; see mlx5sim --help", word);
    }
    option_name = options[index].name;
    return letter;
}

char **options_parse(int argc, char **argv, struct faults *faults)
{
    bool control = false, settings = false;

    *faults = (struct faults){-1, -1, -1, -1, -1, {0}, 0, 0};
    fabric.memlock = UINT64_MAX;
    opterr = 0;
    for (int letter; (letter = next_option(argc, argv)) != -1;) {
        if (letter == 'C') {
            control = true;
        } else if (letter < 'a') {
            parse_fault(letter, optarg, faults);
        } else {
            parse_setting(letter, optarg);
            settings = true;
        }
    }
    if (control && (settings || optind < argc)) {
        die("--control takes only faults; see mlx5sim --help");
    }
    if (control) {
        return NULL;
    }
    if (optind == argc) {
        die("no command to run; try mlx5sim -- ibv_devinfo, or see mlx5sim --help");
    }
    describe_devices(faults);
    return argv + optind;
}
