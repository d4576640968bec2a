/* Sets a test up with the peer, and takes its threads through warm-up and measurement. */
#include <tools/perf/run.h>

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define WARMUP_SECONDS 0.1
#define STALL_SECONDS  5.0
#define SLOWEST_RATE   1e8 /* bytes in a second, for telling a long transfer from a stall */
#define MAX_BLOB       (1 << 20)

void *perf_thread_blob(perf_thread_t *thread, unsigned blob, size_t length)
{
    thread->card.lengths[blob] = length;
    thread->blobs[blob] = cli_calloc(length, 1);
    return thread->blobs[blob];
}

void perf_thread_yield(perf_thread_t *thread, uint64_t polls)
{
    const perf_params_t *params = thread->run->params;

    sched_yield();
    if (!(params->flags & PERF_PASSIVE_TARGET)) {
        return;
    }

    double in_flight = (double)perf_params_size(params) * params->window;
    if (polls < PERF_PATIENCE) {
        thread->idle_since = perf_now();
    } else if (perf_now() - thread->idle_since > STALL_SECONDS + in_flight / SLOWEST_RATE) {
        cli_fatal("the test has stalled: this transport needs its target to call progress; "
                  "leave out -o");
    }
}

void perf_thread_verify_marked(perf_thread_t *thread, uint64_t sn)
{
    size_t length = perf_params_size(thread->run->params) - 1;
    double deadline = perf_now() + STALL_SECONDS;
    const perf_buffer_t *target = &thread->recv;
    char *seen = cli_calloc(length, 1);

    /* The bytes of a put land in any order, so the marker may be ahead of the rest. */
    while (perf_pattern_match(target->allocator->copy(seen, target->base, length), length, sn, 0) <
               length &&
           perf_now() < deadline) {
        thread->run->backend->progress(thread);
    }
    perf_pattern_verify(seen, length, sn, 0);
    free(seen);
}

/* Serves the peer until it falls silent, so that system calls stay out of its measurement. */
static void serve(void *arg)
{
    perf_thread_t *thread = arg;

    for (unsigned polls = 0; !thread->passive && polls < PERF_PATIENCE;) {
        polls = thread->run->backend->progress(thread) ? 0 : polls + 1;
    }
    sched_yield();
}

/* A barrier for all threads of both sides. Returns the value given by the client's first thread. */
static uint64_t meet(perf_thread_t *thread, uint64_t value)
{
    perf_run_t *run = thread->run;
    unsigned generation = atomic_load(&run->generation);
    uint64_t theirs;

    if (thread->index > 0) {
        atomic_fetch_add(&run->arrived, 1);
        while (atomic_load(&run->generation) == generation) {
            serve(thread);
        }
        return run->agreed;
    }

    while (atomic_load(&run->arrived) < run->params->threads - 1) {
        serve(thread);
    }
    perf_rte_exchange(run->rte, &value, sizeof(value), &theirs, sizeof(theirs), serve, thread);
    run->agreed = run->rte->role == PERF_SERVER ? theirs : value;
    atomic_store(&run->arrived, 0);
    atomic_store(&run->generation, generation + 1);
    return run->agreed;
}

/* Under a time limit the rounds grow, until the pace so far says how many more will fit. */
static uint64_t next_round(const perf_meter_t *meter, uint64_t iterations, double seconds)
{
    uint64_t left = iterations - meter->iterations;

    if (seconds == 0 || left == 0) {
        return left;
    }
    if (meter->iterations == 0) {
        return 1;
    }
    double growth = MIN(2.0, MAX(0.0, seconds / meter->elapsed - 1));
    return MIN(left, (uint64_t)(growth * (double)meter->iterations));
}

/* Both sides know the length of each round, so that the loops need no message to stop them. */
static void measure(perf_thread_t *thread, uint64_t iterations, double seconds, bool reporting)
{
    const perf_run_t *run = thread->run;
    perf_meter_setup_t setup = {
        .message_size = perf_params_size(run->params),
        .percentile_rank = run->params->percentile,
        .round_trips = run->test->pattern == PERF_PINGPONG && run->rte->role != PERF_LOOPBACK,
        .thread = thread->index,
        .report = reporting ? perf_report_progress : NULL,
        .report_arg = run->report,
    };
    uint64_t count;

    perf_meter_init(&thread->meter, &setup);
    while ((count = meet(thread, next_round(&thread->meter, iterations, seconds))) > 0) {
        thread->passive = run->rte->role == PERF_SERVER && run->params->flags & PERF_PASSIVE_TARGET;
        perf_meter_start_round(&thread->meter, count);
        run->backend->loop(thread, thread->sn + count);
        perf_meter_end_round(&thread->meter);
        thread->sn += count;
    }
    thread->passive = false;
}

/* Checks what the one-sided operations have left behind. */
static void verify_target(const perf_thread_t *thread)
{
    const perf_test_t *test = thread->run->test;
    const perf_buffer_t *target = &thread->recv;

    if (perf_op_is_atomic(test->op)) {
        perf_operand_verify(target, target->base, thread->sn);
    } else if (test->op == PERF_OP_PUT && test->pattern != PERF_PINGPONG) {
        for (uint64_t sn = thread->sn - MIN(thread->sn, target->num_slots); sn < thread->sn; sn++) {
            perf_buffer_verify(target, sn, sn);
        }
    }
}

static void *run_thread(void *arg)
{
    perf_thread_t *thread = arg;
    perf_run_t *run = thread->run;
    const perf_params_t *params = run->params;
    bool verify = params->flags & PERF_VERIFY;

    if (verify && run->test->op == PERF_OP_GET) {
        for (size_t slot = 0; slot < thread->recv.num_slots; slot++) {
            perf_buffer_fill(&thread->recv, slot, slot);
        }
    }

    run->backend->flush(thread);
    measure(thread, params->warmup, WARMUP_SECONDS, false);
    measure(thread, params->iterations ? params->iterations : PERF_MAX_ITERATIONS, params->seconds,
            run->rte->role != PERF_SERVER);
    if (verify && run->rte->role != PERF_CLIENT) {
        verify_target(thread);
    }

    atomic_store(&run->closing, true);
    meet(thread, 0);
    run->backend->disconnect(thread);
    meet(thread, 0);
    return NULL;
}

static void run_threads(perf_run_t *run)
{
    unsigned count = run->params->threads;
    perf_result_t results[PERF_MAX_THREADS];

    for (unsigned i = 1; i < count; i++) {
        int error = pthread_create(&run->threads[i].handle, NULL, run_thread, &run->threads[i]);
        if (error) {
            cli_fatal("cannot start thread %u: %s; lower -T", i, strerror(error));
        }
    }
    run_thread(&run->threads[0]);
    for (unsigned i = 1; i < count; i++) {
        pthread_join(run->threads[i].handle, NULL);
    }

    if (run->rte->role != PERF_SERVER) {
        for (unsigned i = 0; i < count; i++) {
            results[i] = perf_meter_result(&run->threads[i].meter);
        }
        perf_report_final(run->report, run->params, results, run->threads[0].transport);
    }
}

/* Whether neither side has refused. */
static bool agree(const perf_rte_t *rte, perf_refusal_t *mine)
{
    perf_refusal_t theirs;

    perf_rte_exchange(rte, mine, sizeof(*mine), &theirs, sizeof(theirs), NULL, NULL);
    if (!mine->text[0] && theirs.text[0]) {
        perf_refuse(mine, "on the peer: %.*s", (int)sizeof(theirs.text), theirs.text);
    }
    return !mine->text[0];
}

static void exchange_cards(perf_thread_t *thread)
{
    const perf_rte_t *rte = thread->run->rte;

    thread->card.target = (uintptr_t)thread->recv.base;
    perf_rte_exchange(rte, &thread->card, sizeof(thread->card), &thread->peer_card,
                      sizeof(thread->peer_card), NULL, NULL);
    for (unsigned i = 0; i < PERF_NUM_BLOBS; i++) {
        size_t length = thread->peer_card.lengths[i];

        if (length > MAX_BLOB) {
            cli_fatal("the peer sent an address of %zu bytes, past the limit of %d", length,
                      MAX_BLOB);
        }
        thread->peer_blobs[i] = cli_calloc(length, 1);
        perf_rte_exchange(rte, thread->blobs[i] ? thread->blobs[i] : "", thread->card.lengths[i],
                          thread->peer_blobs[i], length, NULL, NULL);
    }
}

static bool connect_threads(perf_run_t *run)
{
    bool ok = true;

    for (unsigned i = 0; i < run->params->threads; i++) {
        exchange_cards(&run->threads[i]);
        ok = ok && run->backend->connect(&run->threads[i]);
    }
    return agree(run->rte, run->refusal);
}

bool perf_run(const perf_params_t *params, const perf_rte_t *rte, const perf_report_t *report,
              perf_refusal_t *refusal)
{
    *refusal = (perf_refusal_t){0};
    bool ok = perf_params_check(params, refusal);
    if (!agree(rte, refusal)) {
        return false;
    }
    if (rte->role == PERF_SERVER && rte->describes_tests) {
        perf_report_server_header(report, params);
    }

    const perf_test_t *test = &perf_tests[params->test];
    perf_run_t run = {
        .params = params,
        .test = test,
        .rte = rte,
        .report = report,
        .backend = test->api == PERF_UCT ? &perf_uct_backend : &perf_ucp_backend,
        .refusal = refusal,
        .threads = cli_calloc(params->threads, sizeof(perf_thread_t)),
    };
    unsigned opened = 0;

    for (; ok && opened < params->threads; opened++) {
        run.threads[opened].run = &run;
        run.threads[opened].index = opened;
        ok = run.backend->open(&run.threads[opened]);
    }
    ok = agree(rte, refusal) && connect_threads(&run);
    if (ok) {
        run_threads(&run);
    }

    while (opened-- > 0) {
        run.backend->close(&run.threads[opened]);
        for (unsigned i = 0; i < PERF_NUM_BLOBS; i++) {
            free(run.threads[opened].blobs[i]);
            free(run.threads[opened].peer_blobs[i]);
        }
    }
    free(run.threads);
    return ok;
}
