/* ucx_perftest: the client names each test in turn, and the server follows. */
#include "config.h"

#include <tools/perf/options.h>
#include <tools/perf/run.h>

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    perf_options_t options;
    perf_rte_t rte;
    perf_batch_t batches[PERF_MAX_BATCH_FILES];
    unsigned finished;
    unsigned refused;
} session_t;

static void set_affinity(char *list)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (char *entry; (entry = strsep(&list, ",")) != NULL;) {
        cpu_set_t one;
        unsigned cpu = cli_number("-c", entry, 0, CPU_SETSIZE - 1);

        /* Each by itself first, since the kernel drops missing CPUs from a set in silence. */
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        CPU_SET(cpu, &cpus);
        if (sched_setaffinity(0, sizeof(one), &one) || sched_setaffinity(0, sizeof(cpus), &cpus)) {
            cli_fatal("-c: cannot run on CPU %u: %s; see lscpu", cpu, strerror(errno));
        }
    }
}

static perf_rte_t join_peer(const perf_options_t *options)
{
    if (options->loopback) {
        return perf_rte_loopback();
    }
    if (options->local) {
        return perf_rte_fork();
    }
#ifdef HAVE_MPI
    perf_rte_t rte;
    if (options->server == NULL && perf_rte_mpi(&rte)) {
        return rte;
    }
#endif
    return perf_rte_socket(options->server, options->port, options->ipv6);
}

static void run_test(session_t *session, const perf_params_t *params, const char *name)
{
    perf_refusal_t refusal;

    if (perf_run(params, &session->rte, &session->options.report, &refusal)) {
        session->finished++;
        return;
    }
    if (session->options.local && session->rte.role == PERF_SERVER) {
        return; /* the client says the same, on the same terminal */
    }
    if (!*name) {
        name = params->test < PERF_NUM_TESTS ? perf_tests[params->test].name : "the test";
    }
    cli_error("cannot run %s: %s", name, refusal.text);
    session->refused++;
}

static void follow_client(session_t *session)
{
    perf_params_t params;

    session->rte.recv(&params, sizeof(params));
    while (params.test != PERF_NO_TEST) {
        run_test(session, &params, "");
        session->rte.recv(&params, sizeof(params));
    }
}

/* Runs every combination of the lines of the batch files from depth on. */
static void run_batches(session_t *session, unsigned depth, perf_params_t *params)
{
    perf_report_t *report = &session->options.report;
    char name[256];

    if (depth < report->num_files) {
        const perf_batch_t *batch = &session->batches[depth];

        for (size_t i = 0; i < batch->num_lines; i++) {
            perf_params_t combined = *params;

            perf_batch_apply(&batch->lines[i], &combined);
            report->names[depth] = batch->lines[i].name;
            run_batches(session, depth + 1, &combined);
        }
        return;
    }

    perf_report_name(report, name, sizeof(name));
    if (params->test == PERF_NO_TEST) {
        cli_fatal("%s names no test; add -t to its line or to the command line", name);
    }
    perf_params_complete(params);
    perf_report_start_test(report);
    session->rte.send(params, sizeof(*params));
    run_test(session, params, name);
}

static void prepare_client(session_t *session)
{
    const perf_options_t *options = &session->options;

    if (options->params.test == PERF_NO_TEST &&
        options->report.num_files == options->report.sweep) {
        cli_fatal("choose a test with -t, or a batch file with -b; see -h");
    }
    for (unsigned i = 0; i < options->report.num_files; i++) {
        session->batches[i] = options->report.sweep && i == options->report.num_files - 1
                                  ? perf_batch_of_sizes(options->sweep_first, options->sweep_last)
                                  : perf_batch_read(options->report.files[i]);
    }
}

static void lead_server(session_t *session)
{
    const perf_report_t *report = &session->options.report;
    perf_params_t params = session->options.params;

    if (session->rte.describes_tests && params.test != PERF_NO_TEST && !report->json &&
        !report->sweep) {
        perf_params_t shown = params;

        perf_params_complete(&shown);
        perf_report_description(&shown);
    }
    perf_report_header(report, &params);
    run_batches(session, 0, &params);
    session->rte.send(&perf_default_params, sizeof(perf_default_params));

    if (report->num_files > 0 && session->refused > 0) {
        cli_error("%u of %u tests could not run", session->refused,
                  session->refused + session->finished);
    }
}

int main(int argc, char **argv)
{
    static session_t session;
    perf_options_t *options = &session.options;

    perf_options_parse(argc, argv, options);
    if (options->cpus) {
        set_affinity(options->cpus);
    }

    /* A client finds its mistakes before it uses a server up; an MPI rank learns its role late. */
    bool known_client = options->server || options->loopback || options->local;
    if (known_client) {
        prepare_client(&session);
    }
    session.rte = join_peer(options);
    if (session.rte.role == PERF_SERVER) {
        follow_client(&session);
    } else {
        if (!known_client) {
            prepare_client(&session);
        }
        lead_server(&session);
    }
    session.rte.close();
    for (unsigned i = 0; i < options->report.num_files; i++) {
        perf_batch_free(&session.batches[i]);
    }
    return session.finished > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
