/* The table and the CSV. Scripts written for UCX read them, so every column stays where it is. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include <tools/perf/meter.h>
#include <tools/perf/params.h>

#define PERF_MAX_BATCH_FILES 32

#define PERF_MICROSECONDS 1e6
#define PERF_MEGABYTE     1048576.0

typedef struct {
    bool csv;
    bool json;
    bool tails; /* two more columns, after all of UCX's */
    bool sweep; /* the last batch file is the list of sizes */
    bool final_only;
    bool thousands;
    bool extra;
    unsigned num_files;
    const char *files[PERF_MAX_BATCH_FILES];
    const char *names[PERF_MAX_BATCH_FILES]; /* of the current line in each batch file */
} perf_report_t;

void perf_report_description(const perf_params_t *params);
void perf_report_server_header(const perf_report_t *report, const perf_params_t *params);
void perf_report_header(const perf_report_t *report, const perf_params_t *params);

/* The names of the current batch lines, joined by slashes. */
void perf_report_name(const perf_report_t *report, char *text, size_t size);
void perf_report_start_test(const perf_report_t *report);

void perf_report_progress(const void *report, unsigned thread, const perf_result_t *result);
void perf_report_final(const perf_report_t *report, const perf_params_t *params,
                       const perf_result_t *results, const char *transport);

/* One object on one line. */
void perf_report_json(const perf_report_t *report, const perf_params_t *params,
                      const perf_result_t *total, const char *transport);

#endif
