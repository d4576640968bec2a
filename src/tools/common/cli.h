/* Messages and option values, for every tool. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLI_PRINTF(_index) __attribute__((format(printf, _index, (_index) + 1)))
#define CLI_COUNT(_array)  (sizeof(_array) / sizeof((_array)[0]))

/* Far past any machine's memory, and small enough that sums of sizes cannot overflow. */
#define CLI_MAX_SIZE (UINT64_C(1) << 40)

/* Silences the two calls below. */
extern bool cli_quiet;

/* Where the options being read come from, if not the command line. Starts each message. */
extern const char *cli_source;

void cli_error(const char *format, ...) CLI_PRINTF(1);

/* Ends the process from any thread, without running its exit handlers. */
_Noreturn void cli_fatal(const char *format, ...) CLI_PRINTF(1);

/* The calls below end the process with a message when they fail. */
void cli_require(ucs_status_t status, const char *action);
void *cli_calloc(size_t count, size_t size);

uint64_t cli_number(const char *option, const char *text, uint64_t min, uint64_t max);
double cli_real(const char *option, const char *text, double min, double max);

/* A number of bytes, with an optional unit. */
size_t cli_size(const char *option, const char *text);

/* The index of text in names, in any case. */
unsigned cli_choice(const char *option, const char *text, const char *const *names, unsigned count);
ucs_memory_type_t cli_memory_type(const char *option, const char *text);

/* Explains the '?' or ':' that getopt_long has just returned. */
_Noreturn void cli_bad_option(int result, char *const *argv);

#endif
