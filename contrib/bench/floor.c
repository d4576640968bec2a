/* The same patterns with no library. */
#include "cases.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

#define RING_SIZE  (256 << 10)
#define RING_CHUNK 4096

typedef struct {
    alignas(128) _Atomic uint64_t line;     /* the latest message number */
    alignas(128) _Atomic uint64_t consumed; /* records, published in batches */
    alignas(128) char records[RING_SIZE];
} ring_t;

typedef struct {
    _Atomic uint64_t number; /* written last, as the ready flag */
    char data[];
} record_t;

static struct {
    ring_t *out, *in;
    uint64_t sent, received, limit;
    size_t stride, capacity; /* capacity is a power of two */
} ring;

static struct cma_peer {
    pid_t pid;
    char *out, *in;
} cma;

static int connection = -1;

/* Without this, a CPU takes longer to leave a polling loop than the line takes to arrive. */
static inline void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

static void ring_prepare(const loop_t *loop, const char *transport)
{
    size_t chunk = loop->size < RING_CHUNK ? loop->size : RING_CHUNK;

    (void)transport;
    ring.out = pair_arena(!pair_rank);
    ring.in = pair_arena(pair_rank);
    ring.stride = (sizeof(record_t) + chunk + 15) & ~(size_t)15;
    for (ring.capacity = 4096; ring.capacity * ring.stride > RING_SIZE;) {
        ring.capacity /= 2;
    }
    /* Record numbers differ from those of any message, which may lie where a header does now. */
    ring.sent = ring.received = ring.limit = loop->first | UINT64_C(1) << 63;
    ring.in->consumed = ring.received;
}

static record_t *ring_record(ring_t *side, uint64_t number)
{
    return (record_t *)(side->records + (number & (ring.capacity - 1)) * ring.stride);
}

static void ring_send(const loop_t *loop, char *buffer)
{
    for (size_t done = 0; done < loop->size; done += RING_CHUNK) {
        record_t *record = ring_record(ring.out, ring.sent);

        while (ring.sent == ring.limit) {
            ring.limit = ring.out->consumed + ring.capacity;
        }
        memcpy(record->data, buffer + done,
               loop->size - done < RING_CHUNK ? loop->size - done : RING_CHUNK);
        atomic_store_explicit(&record->number, ring.sent++, memory_order_release);
    }
}

static void ring_recv(const loop_t *loop, char *buffer)
{
    for (size_t done = 0; done < loop->size; done += RING_CHUNK) {
        record_t *record = ring_record(ring.in, ring.received);

        while (record->number != ring.received) {
            relax();
        }
        memcpy(buffer + done, record->data,
               loop->size - done < RING_CHUNK ? loop->size - done : RING_CHUNK);
        if ((++ring.received & (ring.capacity / 4 - 1)) == 0) {
            atomic_store_explicit(&ring.in->consumed, ring.received, memory_order_release);
        }
    }
}

static void ring_lat(const loop_t *loop)
{
    loop_ping_pong(loop, ring_send, ring_recv);
}

static void ring_bw(const loop_t *loop)
{
    loop_one_way(loop, ring_send, ring_recv);
}

/* One cache line in each direction. */
static void line_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            atomic_store_explicit(&ring.out->line, n, memory_order_release);
        } else {
            while (ring.in->line != n) {
                relax();
            }
        }
    }
}

static void atomic_bw(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        atomic_fetch_add(&ring.out->consumed, 1);
    }
}

static void memcpy_slots(const loop_t *loop, uint64_t mask)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        size_t offset = loop_offset(loop, n & mask);

        memcpy(loop->in + offset, loop_fill(loop, loop->out + offset, n), loop->size);
        loop_check(loop, loop->in + offset, n);
    }
}

static void memcpy_lat(const loop_t *loop)
{
    memcpy_slots(loop, 0);
}

static void memcpy_bw(const loop_t *loop)
{
    memcpy_slots(loop, UINT64_MAX);
}

static void cma_prepare(const loop_t *loop, const char *transport)
{
    struct cma_peer mine = {getpid(), loop->out, loop->in};

    (void)transport;
    cma = *(const struct cma_peer *)pair_trade(&mine, sizeof(mine));
}

/* Each side copies half of the message, between two barriers. */
static void cma_move(const loop_t *loop, char *buffer, bool sending)
{
    size_t start = sending ? loop->size / 2 : 0;
    size_t length = sending ? loop->size - start : loop->size / 2;
    char *theirs = sending ? cma.in + (buffer - loop->out) : cma.out + (buffer - loop->in);
    struct iovec local = {buffer + start, length}, remote = {theirs + start, length};

    pair_barrier();
    if ((sending ? process_vm_writev : process_vm_readv)(cma.pid, &local, 1, &remote, 1, 0) < 0) {
        err(1, "cross-memory attach");
    }
    pair_barrier();
}

static void cma_send(const loop_t *loop, char *buffer)
{
    cma_move(loop, buffer, true);
}

static void cma_recv(const loop_t *loop, char *buffer)
{
    cma_move(loop, buffer, false);
}

static void cma_lat(const loop_t *loop)
{
    loop_ping_pong(loop, cma_send, cma_recv);
}

static void cma_bw(const loop_t *loop)
{
    loop_one_way(loop, cma_send, cma_recv);
}

static void socket_prepare(const loop_t *loop, const char *transport)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int on = 1;

    (void)loop;
    (void)transport;
    if (connection >= 0) {
        return;
    }
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (pair_rank == 0 && (bind(fd, (struct sockaddr *)&address, length) || listen(fd, 1) ||
                           getsockname(fd, (struct sockaddr *)&address, &length))) {
        err(1, "cannot listen on the loopback address");
    }
    const struct sockaddr *server = pair_trade(&address, length);
    connection = pair_rank == 0 ? accept(fd, NULL, NULL) : connect(fd, server, length) ? -1 : fd;
    if (setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0) {
        err(1, "cannot connect on the loopback address");
    }
}

static void socket_move(char *buffer, size_t size, bool sending)
{
    while (size > 0) {
        ssize_t moved = sending ? send(connection, buffer, size, MSG_DONTWAIT)
                                : recv(connection, buffer, size, MSG_DONTWAIT);

        if (moved > 0) {
            buffer += moved;
            size -= moved;
        } else if (moved == 0 || errno != EAGAIN) {
            errx(1, "the bare socket has closed");
        }
    }
}

static void socket_send(const loop_t *loop, char *buffer)
{
    socket_move(buffer, loop->size, true);
}

static void socket_recv(const loop_t *loop, char *buffer)
{
    socket_move(buffer, loop->size, false);
}

static void socket_lat(const loop_t *loop)
{
    loop_ping_pong(loop, socket_send, socket_recv);
}

static void socket_bw(const loop_t *loop)
{
    loop_one_way(loop, socket_send, socket_recv);
}

/* A short request, answered by a message. */
static void socket_trip(const loop_t *loop)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        uint64_t asked = n;

        socket_move((char *)&asked, sizeof(asked), pair_rank == 0);
        if (pair_rank == 1) {
            socket_send(loop, loop_fill(loop, loop->out, asked));
        } else {
            socket_recv(loop, loop->in);
            loop_check(loop, loop->in, n);
        }
    }
}

const loop_case_t floor_cases[] = {
    {"line/lat", ring_prepare, line_lat},
    {"ring/lat", ring_prepare, ring_lat},
    {"ring/bw", ring_prepare, ring_bw},
    {"atomic/bw", ring_prepare, atomic_bw},
    {"memcpy/lat", NULL, memcpy_lat},
    {"memcpy/bw", NULL, memcpy_bw},
    {"cma/lat", cma_prepare, cma_lat},
    {"cma/bw", cma_prepare, cma_bw},
    {"socket/lat", socket_prepare, socket_lat},
    {"socket/bw", socket_prepare, socket_bw},
    {"socket/trip", socket_prepare, socket_trip},
    {NULL, NULL, NULL},
};
