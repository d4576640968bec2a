/* Timed loops: how a case is described, its buffers and payloads, and the common patterns. */
#ifndef BENCH_LOOP_H
#define BENCH_LOOP_H

#include "pair.h"

#include <stdbool.h>
#include <string.h>

#define LOOP_MAX_WINDOW  64
#define LOOP_MAX_SIZE    (4 << 20)
#define LOOP_BUFFER_SIZE (2 * (size_t)LOOP_MAX_SIZE)

/* One batch of a case. Both ranks see the same values, apart from the buffers. */
typedef struct {
    size_t size;
    size_t stride;   /* between the slots of a buffer */
    unsigned window; /* operations in flight; a power of two */
    size_t slots;    /* in a buffer; the window, or a larger power of two */
    uint64_t first;  /* messages are numbered from first, a multiple of window, to before end */
    uint64_t end;
    enum {
        LOOP_ENDS,    /* only both ends of a message are filled and checked */
        LOOP_TOUCHED, /* every byte, as fast as a program could */
        LOOP_WHOLE    /* every byte, each with its own value */
    } body;
    char variant[16]; /* what follows a + in the operation's name */
    char *out;
    char *in;
} loop_t;

typedef struct {
    const char *name; /* OPERATION/PATTERN; it also serves OPERATION+VARIANT/PATTERN */
    /* Untimed, before each batch. May be NULL. */
    void (*prepare)(const loop_t *loop, const char *transport);
    void (*run)(const loop_t *loop);
} loop_case_t;

typedef void loop_move_t(const loop_t *loop, char *buffer);

/* Runs the case that the arguments name or, with none, one for each line of standard input.
 * The list of tables ends with NULL, and each table with an empty entry. */
void loop_main(int argc, char **argv, const loop_case_t *const *tables);

char *loop_allocate(void);
void loop_fill_body(const loop_t *loop, char *buffer, uint64_t number);
bool loop_body_holds(const loop_t *loop, const char *buffer, uint64_t number);
_Noreturn void loop_fail(uint64_t number);

static inline size_t loop_slot(const loop_t *loop, uint64_t number)
{
    return number & (loop->window - 1);
}

static inline size_t loop_offset(const loop_t *loop, uint64_t number)
{
    return (number & (loop->slots - 1)) * loop->stride;
}

/* Where the window that starts at this number ends. */
static inline uint64_t loop_window_end(const loop_t *loop, uint64_t number)
{
    return number + loop->window < loop->end ? number + loop->window : loop->end;
}

static inline bool loop_ends_window(const loop_t *loop, uint64_t number)
{
    return loop_slot(loop, number + 1) == 0 || number + 1 == loop->end;
}

static inline char *loop_fill(const loop_t *loop, char *buffer, uint64_t number)
{
    if (loop->body != LOOP_ENDS) {
        loop_fill_body(loop, buffer, number);
    }
    buffer[loop->size - 1] = (char)number;
    memcpy(buffer, &number, sizeof(number));
    return buffer;
}

static inline bool loop_holds(const loop_t *loop, const char *buffer, uint64_t number)
{
    return memcmp(buffer, &number, sizeof(number)) == 0 &&
           (loop->size == sizeof(number) || buffer[loop->size - 1] == (char)number) &&
           (loop->body == LOOP_ENDS || loop_body_holds(loop, buffer, number));
}

static inline void loop_check(const loop_t *loop, const char *buffer, uint64_t number)
{
    if (!loop_holds(loop, buffer, number)) {
        loop_fail(number);
    }
}

/* Rank 1 checks the slots that a batch of one-sided writes has left behind. */
static inline void loop_check_written(const loop_t *loop, const char *buffer)
{
    pair_barrier();
    if (pair_rank == 0) {
        return;
    }
    for (uint64_t n = loop->end - 1; n >= loop->first && n + loop->window >= loop->end; n--) {
        loop_check(loop, buffer + loop_offset(loop, n), n);
    }
}

/* The ranks send in turn, so the time for each message is the one-way latency. */
static inline void loop_ping_pong(const loop_t *loop, loop_move_t *send, loop_move_t *receive)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            send(loop, loop_fill(loop, loop->out, n));
        } else {
            receive(loop, loop->in);
            loop_check(loop, loop->in, n);
        }
    }
}

/* Rank 0 sends and rank 1 receives, with calls that block. */
static inline void loop_one_way(const loop_t *loop, loop_move_t *send, loop_move_t *receive)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        size_t offset = loop_offset(loop, n);

        if (pair_rank == 0) {
            send(loop, loop_fill(loop, loop->out + offset, n));
        } else {
            receive(loop, loop->in + offset);
            loop_check(loop, loop->in + offset, n);
        }
    }
}

/* Rank 1 offers a window of messages for one-sided reads; rank 0 checks each with loop_check_read.
 */
static inline void loop_offer(const loop_t *loop, char *buffer)
{
    for (uint64_t n = loop->first; pair_rank == 1 && n < loop->first + loop->window; n++) {
        loop_fill(loop, buffer + loop_offset(loop, n), n);
    }
    pair_barrier();
}

static inline void loop_check_read(const loop_t *loop, uint64_t number)
{
    char *buffer = loop->in + loop_offset(loop, number);
    uint64_t offered = loop->first + loop_slot(loop, number);

    loop_check(loop, buffer, offered);
    /* The next read of this slot brings the same bytes, so spoil both ends. */
    memset(buffer, 0, sizeof(offered));
    buffer[loop->size - 1] = (char)~offered;
}

#endif
