/* The command line and batch files. A mistake in either ends the process with a message. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include <tools/perf/report.h>

typedef struct {
    perf_params_t params;
    perf_report_t report;
    const char *server;
    char *cpus;
    unsigned port;
    bool ipv6;
    bool loopback;
    bool local;
    size_t sweep_first, sweep_last;
} perf_options_t;

void perf_options_parse(int argc, char **argv, perf_options_t *options);

/* Takes only the options that describe a test. Like the above, it may change the words. */
void perf_options_parse_test(int argc, char **argv, perf_params_t *params);

void perf_print_usage(void);

typedef struct {
    char *source; /* the file's name and the line's number */
    char *name;
    char *text;
} perf_batch_line_t;

typedef struct {
    perf_batch_line_t *lines;
    size_t num_lines;
} perf_batch_t;

/* Reads and checks the whole file. */
perf_batch_t perf_batch_read(const char *path);

/* A line for each size, doubling from first, and one for last. */
perf_batch_t perf_batch_of_sizes(size_t first, size_t last);

void perf_batch_apply(const perf_batch_line_t *line, perf_params_t *params);
void perf_batch_free(perf_batch_t *batch);

#endif
