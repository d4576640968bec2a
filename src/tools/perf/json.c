/* --json. Each test has its own line, so that a run that is cut short leaves whole objects. */
#include <tools/perf/report.h>

#include <inttypes.h>
#include <stdio.h>

static void print_text(const char *key, const char *text)
{
    printf(",\"%s\":\"", key);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') {
            printf("\\%c", *text);
        } else if ((unsigned char)*text < ' ') {
            printf("\\u%04x", *text);
        } else {
            putchar(*text);
        }
    }
    putchar('"');
}

void perf_report_json(const perf_report_t *report, const perf_params_t *params,
                      const perf_result_t *total, const char *transport)
{
    char name[256];

    printf("{\"test\":\"%s\"", perf_tests[params->test].name);
    if (report->num_files > 0) {
        perf_report_name(report, name, sizeof(name));
        print_text("name", name);
    }
    printf(",\"size\":%zu,\"iterations\":%" PRIu64 ",\"window\":%u,\"threads\":%u",
           total->message_size, total->iterations, params->window, params->threads);
    printf(",\"usec\":{\"mean\":%.6g,\"p50\":%.4g,\"p99\":%.4g,\"p99_9\":%.4g}",
           total->overall_latency * PERF_MICROSECONDS, total->p50 * PERF_MICROSECONDS,
           total->p99 * PERF_MICROSECONDS, total->p99_9 * PERF_MICROSECONDS);
    printf(",\"bytes_per_second\":%.0f,\"messages_per_second\":%.2f",
           total->overall_rate * (double)total->message_size, total->overall_rate);
    print_text("transport", transport);
    puts("}");
    fflush(stdout);
}
