#include <tools/perf/report.h>

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* clang-format off */
static const char box_rule[] =
    "+----------------------------------------------------------------------------------------------------------+";
static const char top_rule[] =
    "+--------------+--------------+------------------------------+---------------------+-----------------------+";
static const char row_rule[] =
    "+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+";
/* clang-format on */
static const char tails_rule[] = "----------+----------+";

typedef struct {
    double value;
    int width;
    int decimals;
} cell_t;

static void print_text_field(const char *label, const char *text)
{
    printf("| %-13s %-91s|\n", label, text);
}

static void print_size_field(const char *label, size_t size)
{
    int used = printf("| %-13s %zu", label, size);

    printf("%*s\n", (int)strlen(box_rule) - used, "|");
}

void perf_report_description(const perf_params_t *params)
{
    const perf_test_t *test = &perf_tests[params->test];
    const char *layout =
        params->layout == PERF_LAYOUT_SHORT_IOV ? "short iov" : perf_layout_names[params->layout];

    puts(box_rule);
    print_text_field("API:", test->api == PERF_UCT ? "transport layer" : "protocol layer");
    print_text_field("Test:", test->title);
    print_text_field("Data layout:", test->api == PERF_UCT ? layout : "(automatic)");
    print_text_field("Send memory:", ucs_memory_type_names[params->send_memory]);
    print_text_field("Recv memory:", ucs_memory_type_names[params->recv_memory]);
    print_size_field("Message size:", perf_params_size(params));
    print_size_field("Window size:", params->window);
    if (test->api == PERF_UCP && test->op == PERF_OP_AM) {
        print_size_field("AM header size:", params->header_size);
    }
}

void perf_report_server_header(const perf_report_t *report, const perf_params_t *params)
{
    perf_report_description(params);
    if (!report->csv) {
        puts(box_rule);
    }
    fflush(stdout);
}

static void print_csv_text(const char *text)
{
    if (strpbrk(text, ",\"\r\n") == NULL) {
        printf("%s,", text);
        return;
    }

    putchar('"');
    for (; *text; text++) {
        if (*text == '"') {
            putchar('"');
        }
        putchar(*text);
    }
    fputs("\",", stdout);
}

static void print_table_header(const perf_report_t *report, const perf_params_t *params)
{
    bool latency =
        params->test != PERF_NO_TEST && perf_tests[params->test].pattern != PERF_STREAMING;
    const char *first_column = report->sweep ? "Size" : report->final_only ? "Test" : "Stage";

    printf("%s%s\n", top_rule, report->tails ? "---------------------+" : "");
    printf("|%14s|%14s|%15s (usec)        |   bandwidth (MB/s)  |  message rate (msg/s) |%s\n", "",
           "", latency ? "latency" : "overhead", report->tails ? "     tail (usec)     |" : "");
    printf("%s%s\n", row_rule, report->tails ? tails_rule : "");
    printf("|%9s     | # iterations | %4.1f%%ile | average | overall |", first_column,
           params->percentile);
    printf("  average |  overall |  average  |  overall  |%s\n",
           report->tails ? " 99.0%ile | 99.9%ile |" : "");
    printf("%s%s\n", row_rule, report->tails ? tails_rule : "");
}

void perf_report_header(const perf_report_t *report, const perf_params_t *params)
{
    if (report->csv) {
        for (unsigned i = 0; i < report->num_files; i++) {
            print_csv_text(basename(report->files[i]));
        }
        printf("iterations,%.1f_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,"
               "overall_mr%s\n",
               params->percentile, report->tails ? ",p99_lat,p99_9_lat" : "");
    } else if (!report->json) {
        print_table_header(report, params);
    }
    fflush(stdout);
}

void perf_report_name(const perf_report_t *report, char *text, size_t size)
{
    text[0] = '\0';
    for (unsigned i = 0; i < report->num_files; i++) {
        size_t used = strlen(text);
        snprintf(text + used, size - used, "%s%s", i ? "/" : "", report->names[i]);
    }
}

void perf_report_start_test(const perf_report_t *report)
{
    char name[256];

    if (report->num_files > 0 && !report->csv && !report->final_only) {
        perf_report_name(report, name, sizeof(name));
        printf("+%s%s\n", name, row_rule + MIN(strlen(name) + 1, strlen(row_rule)));
        fflush(stdout);
    }
}

/* Groups digits without the help of a locale, which many machines lack. */
static void print_thousands(const cell_t *cell)
{
    char digits[32], grouped[48], *end = grouped;

    snprintf(digits, sizeof(digits), "%.0f", cell->value);
    for (const char *digit = digits; *digit; digit++) {
        if (digit != digits && strlen(digit) % 3 == 0) {
            *end++ = ',';
        }
        *end++ = *digit;
    }
    *end = '\0';
    printf("%*s", cell->width, grouped);
}

/* The last two cells are the tails. */
static void print_row(const perf_report_t *report, const char *stage, const cell_t *cells,
                      size_t count, const char *transport)
{
    flockfile(stdout);
    for (unsigned i = 0; report->csv && i < report->num_files; i++) {
        print_csv_text(report->names[i]);
    }
    fputs(stage, stdout);

    for (size_t i = 0; i < (report->tails ? count : count - 2); i++) {
        if (i > 0) {
            putchar(report->csv ? ',' : ' ');
        }
        if (report->csv) {
            printf("%*.*f", i ? 0 : 4, cells[i].decimals, cells[i].value);
        } else if (report->thousands && cells[i].decimals == 0) {
            print_thousands(&cells[i]);
        } else {
            printf("%*.*f", cells[i].width, cells[i].decimals, cells[i].value);
        }
    }
    if (report->extra && !report->csv) {
        printf("  %s", transport);
    }
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
}

static void print_result(const perf_report_t *report, const char *stage,
                         const perf_result_t *result, const char *transport)
{
    double megabytes = (double)result->message_size / PERF_MEGABYTE;
    const cell_t cells[] = {
        {(double)result->iterations, 18, 0},
        {result->percentile * PERF_MICROSECONDS, 10, 3},
        {result->recent_latency * PERF_MICROSECONDS, 9, 3},
        {result->overall_latency * PERF_MICROSECONDS, 9, 3},
        {result->recent_rate * megabytes, 11, 2},
        {result->overall_rate * megabytes, 10, 2},
        {result->recent_rate, 11, 0},
        {result->overall_rate, 11, 0},
        {result->p99 * PERF_MICROSECONDS, 10, 3},
        {result->p99_9 * PERF_MICROSECONDS, 10, 3},
    };

    print_row(report, stage, cells, CLI_COUNT(cells), transport);
}

static void print_total(const perf_report_t *report, const char *stage, const perf_result_t *total,
                        const char *transport)
{
    const cell_t cells[] = {
        {(double)total->iterations, 18, 0},
        {total->overall_latency * PERF_MICROSECONDS, 29, 3},
        {total->overall_rate * (double)total->message_size / PERF_MEGABYTE, 22, 2},
        {total->overall_rate, report->thousands ? 24 : 23, 0},
        {total->p99 * PERF_MICROSECONDS, 10, 3},
        {total->p99_9 * PERF_MICROSECONDS, 10, 3},
    };

    print_row(report, stage, cells, CLI_COUNT(cells), transport);
}

void perf_report_progress(const void *arg, unsigned thread, const perf_result_t *result)
{
    const perf_report_t *report = arg;
    char stage[32];

    if (!report->final_only) {
        snprintf(stage, sizeof(stage), "[thread %u]", thread);
        print_result(report, stage, result, "");
    }
}

void perf_report_final(const perf_report_t *report, const perf_params_t *params,
                       const perf_result_t *results, const char *transport)
{
    perf_result_t total = perf_result_total(results, params->threads);
    char name[256], stage[sizeof(name) + 10] = "";

    if (report->json) {
        perf_report_json(report, params, &total, transport);
        return;
    }
    if (!report->csv) {
        perf_report_name(report, name, sizeof(name));
        snprintf(stage, sizeof(stage), report->sweep ? "%-10s%s" : "%s%-10s",
                 report->final_only ? name : "", report->final_only ? "" : "Final:");
    }
    if (params->threads > 1) {
        print_total(report, stage, &total, transport);
    } else {
        print_result(report, stage, results, transport);
    }
}
