#include "loop.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WINDOW_BYTES  (2 << 20)
#define COLD_BYTES    (128 << 20)
#define GRACE_SECONDS 10

typedef struct {
    char name[128];
    double milliseconds; /* 0 asks for the untimed check of every byte */
} command_t;

static command_t command;

static char body_byte(size_t index, uint64_t number)
{
    return (char)(((index + number) * 0x9e3779b97f4a7c15) >> 56);
}

void loop_fill_body(const loop_t *loop, char *buffer, uint64_t number)
{
    if (loop->body == LOOP_TOUCHED) {
        memset(buffer, (char)number, loop->size);
        return;
    }
    for (size_t i = sizeof(number); i + 1 < loop->size; i++) {
        buffer[i] = body_byte(i, number);
    }
}

bool loop_body_holds(const loop_t *loop, const char *buffer, uint64_t number)
{
    if (loop->body == LOOP_TOUCHED) {
        const char *body = buffer + sizeof(number);

        return loop->size <= sizeof(number) ||
               memcmp(body, body + 1, loop->size - sizeof(number) - 1) == 0;
    }
    for (size_t i = sizeof(number); i + 1 < loop->size; i++) {
        if (buffer[i] != body_byte(i, number)) {
            return false;
        }
    }
    return true;
}

void loop_fail(uint64_t number)
{
    errx(1, "%s: message %" PRIu32 " has the wrong contents", command.name, (uint32_t)number);
}

static char *allocate(size_t size)
{
    char *buffer = aligned_alloc(4096, size + 4096);

    if (buffer == NULL) {
        err(1, "cannot allocate a buffer");
    }
    return memset(buffer, 1, size + 4096);
}

char *loop_allocate(void)
{
    return allocate(LOOP_BUFFER_SIZE);
}

static const loop_case_t *find_case(const loop_case_t *const *tables, char transport[16],
                                    loop_t *loop)
{
    char operation[32], pattern[16], size[16] = "0", name[64];

    sscanf(command.name, "%15[^/]/%31[^/]/%15[^/]/%15s", transport, operation, pattern, size);
    loop->size = strtoul(size, NULL, 10);
    if (loop->size < 8 || loop->size > LOOP_MAX_SIZE) {
        errx(2, "%s: expected TRANSPORT/OPERATION/PATTERN/BYTES, with 8 to %d bytes", command.name,
             LOOP_MAX_SIZE);
    }
    char *variant = operation;
    strsep(&variant, "+");
    snprintf(loop->variant, sizeof(loop->variant), "%s", variant ? variant : "");
    snprintf(name, sizeof(name), "%s/%s", operation, pattern);
    for (; *tables != NULL; tables++) {
        for (const loop_case_t *entry = *tables; entry->name != NULL; entry++) {
            if (strcmp(entry->name, name) == 0) {
                return entry;
            }
        }
    }
    errx(2, "%s: no such case; contrib/bench/run --list shows them", command.name);
}

static void lay_out_buffers(loop_t *loop)
{
    static char *buffers[2][2];
    bool is_cold = strcmp(loop->variant, "cold") == 0;
    bool is_unaligned = strcmp(loop->variant, "unaligned") == 0;

    for (int i = 0; i < 2 && buffers[is_cold][i] == NULL; i++) {
        buffers[is_cold][i] = allocate(is_cold ? COLD_BYTES : LOOP_BUFFER_SIZE);
    }
    loop->out = buffers[is_cold][0] + (is_unaligned ? 3 : 0);
    loop->in = buffers[is_cold][1] + (is_unaligned ? 37 : 0);
    loop->stride = (loop->size + 63) & ~(size_t)63;
    loop->window = LOOP_MAX_WINDOW;
    while (loop->window > 2 && loop->window * loop->stride > WINDOW_BYTES) {
        loop->window /= 2;
    }
    loop->slots = loop->window;
    while (is_cold && 2 * loop->slots * loop->stride <= COLD_BYTES) {
        loop->slots *= 2;
    }
}

/* Both ranks return rank 0's time, so that they agree on the next batch. */
static double run_batch(const loop_case_t *entry, loop_t *loop, const char *transport,
                        uint64_t count)
{
    /* What an earlier batch left behind never passes a check, and its slots are not the next used.
     */
    loop->first =
        (loop->end + (UINT64_C(1) << 32) + LOOP_MAX_WINDOW) & ~(uint64_t)(LOOP_MAX_WINDOW - 1);
    loop->end = loop->first + count;
    if (entry->prepare != NULL) {
        entry->prepare(loop, transport);
    }
    pair_barrier();
    double start = pair_now_ns();
    entry->run(loop);
    pair_barrier();
    double elapsed = pair_now_ns() - start;
    const double *theirs = pair_trade(&elapsed, sizeof(elapsed));
    return pair_rank == 0 ? elapsed : *theirs;
}

/* Returns the nanoseconds for each message. */
static double run_command(const loop_case_t *const *tables, loop_t *loop)
{
    char transport[16];
    const loop_case_t *entry = find_case(tables, transport, loop);
    double budget = command.milliseconds * 1e6, elapsed;
    uint64_t count = 2;

    lay_out_buffers(loop);
    loop->body = budget == 0                             ? LOOP_WHOLE
                 : strcmp(loop->variant, "touched") == 0 ? LOOP_TOUCHED
                                                         : LOOP_ENDS;
    if (loop->body == LOOP_WHOLE) {
        count = loop->window + 2;
        return run_batch(entry, loop, transport, count) / (double)count;
    }
    /* Growing batches warm the case up and size the timed one. The first pays for the sleep. */
    run_batch(entry, loop, transport, count);
    while ((elapsed = run_batch(entry, loop, transport, count)) < budget / 16) {
        count *= 4;
    }
    count = ((uint64_t)((double)count * budget / elapsed) + 2) & ~UINT64_C(1);
    return run_batch(entry, loop, transport, count) / (double)count;
}

/* Leaves the name empty at the end. A case named by arguments is checked first, then timed. */
static void read_command(int argc, char **argv, unsigned index)
{
    char time[32] = "0";

    command.name[0] = '\0';
    if (argc == 1 && scanf("%127s %31s", command.name, time) != 2) {
        return;
    }
    if (argc > 1 && index < 2) {
        snprintf(command.name, sizeof(command.name), "%s", argv[1]);
        snprintf(time, sizeof(time), "%s", index == 0 ? "0" : argc > 2 ? argv[2] : "1000");
    }
    command.milliseconds = strtod(time, NULL);
    if (!(command.milliseconds >= 0 && command.milliseconds <= 60000)) {
        errx(2, "%s: the time must be from 0 to 60000 milliseconds", time);
    }
}

void loop_main(int argc, char **argv, const loop_case_t *const *tables)
{
    static loop_t loop;

    for (unsigned index = 0;; index++) {
        if (pair_rank == 0) {
            read_command(argc, argv, index);
        }
        pair_wake();
        const command_t *theirs = pair_trade(&command, sizeof(command));
        if (pair_rank == 1) {
            command = *theirs;
        }
        if (command.name[0] == '\0') {
            return;
        }
        alarm(GRACE_SECONDS + (unsigned)(command.milliseconds / 500));
        double time = run_command(tables, &loop);
        alarm(0);
        if (pair_rank == 0 && (argc == 1 || loop.body != LOOP_WHOLE)) {
            printf("%.3f ns %s\n", time, pair_library());
            fflush(stdout);
        }
    }
}
