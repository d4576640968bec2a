#include <tools/common/cli.h>

#include <ucs/sys/string.h>

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool cli_quiet;
const char *cli_source;

static void print_message(const char *format, va_list args)
{
    char text[2048];

    fflush(stdout);
    if (!cli_quiet) {
        vsnprintf(text, sizeof(text), format, args);
        fprintf(stderr, "%s: %s%s%s\n", program_invocation_short_name, cli_source ? cli_source : "",
                cli_source ? ": " : "", text);
    }
}

void cli_error(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print_message(format, args);
    va_end(args);
}

void cli_fatal(const char *format, ...)
{
    static pthread_mutex_t first_only = PTHREAD_MUTEX_INITIALIZER;
    va_list args;

    pthread_mutex_lock(&first_only);
    va_start(args, format);
    print_message(format, args);
    va_end(args);
    _exit(EXIT_FAILURE);
}

void cli_require(ucs_status_t status, const char *action)
{
    if (status != UCS_OK) {
        cli_fatal("cannot %s: %s", action, ucs_status_string(status));
    }
}

void *cli_calloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);

    if (memory == NULL) {
        cli_fatal("out of memory for %zu items of %zu bytes", count, size);
    }
    return memory;
}

uint64_t cli_number(const char *option, const char *text, uint64_t min, uint64_t max)
{
    const char *digits = text + strspn(text, " ");
    char *end;

    errno = 0;
    uint64_t value = strtoull(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || end[strspn(end, " ")] || errno || value < min ||
        value > max) {
        cli_fatal("%s '%s': expected a whole number from %" PRIu64 " to %" PRIu64, option, text,
                  min, max);
    }
    return value;
}

double cli_real(const char *option, const char *text, double min, double max)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end || !(value >= min && value <= max)) {
        cli_fatal("%s '%s': expected a number from %g to %g", option, text, min, max);
    }
    return value;
}

size_t cli_size(const char *option, const char *text)
{
    size_t size;

    if (ucs_str_to_memunits(text, &size) != UCS_OK || size > CLI_MAX_SIZE) {
        cli_fatal("%s '%s': expected a size such as 8, 64k or 2m, up to 1t", option, text);
    }
    return size;
}

unsigned cli_choice(const char *option, const char *text, const char *const *names, unsigned count)
{
    char list[1024] = "";

    for (unsigned i = 0; i < count; i++) {
        if (strcasecmp(text, names[i]) == 0) {
            return i;
        }
        size_t used = strlen(list);
        snprintf(list + used, sizeof(list) - used, "%s%s", i ? ", " : "", names[i]);
    }
    cli_fatal("%s '%s': expected one of %s", option, text, list);
}

ucs_memory_type_t cli_memory_type(const char *option, const char *text)
{
    return cli_choice(option, text, ucs_memory_type_names, UCS_MEMORY_TYPE_LAST);
}

void cli_bad_option(int result, char *const *argv)
{
    const char letter[] = {'-', (char)optopt, '\0'};
    const char *name = (optopt > 0 && optopt < 128) ? letter : argv[optind - 1];

    cli_fatal(result == ':' ? "option %s needs a value; see -h" : "unknown option %s; see -h",
              name);
}
