/* The exchange that all runtimes share, and the loopback runtime. */
#include <tools/common/cli.h>
#include <tools/perf/rte.h>

#include <stdlib.h>
#include <string.h>

static void *mailbox;

void perf_rte_exchange(const perf_rte_t *rte, const void *mine, size_t my_length, void *theirs,
                       size_t their_length, void (*idle)(void *), void *arg)
{
    if (rte->role != PERF_SERVER) {
        rte->send(mine, my_length);
    }
    while (idle && their_length > 0 && !rte->has_message()) {
        idle(arg);
    }
    rte->recv(theirs, their_length);
    if (rte->role == PERF_SERVER) {
        rte->send(mine, my_length);
    }
}

static void loopback_close(void)
{
    free(mailbox);
    mailbox = NULL;
}

static void loopback_send(const void *data, size_t length)
{
    loopback_close();
    mailbox = memcpy(cli_calloc(length, 1), data, length);
}

static bool loopback_has_message(void)
{
    return mailbox != NULL;
}

static void loopback_recv(void *data, size_t length)
{
    memcpy(data, mailbox, length);
    loopback_close();
}

perf_rte_t perf_rte_loopback(void)
{
    return (perf_rte_t){.role = PERF_LOOPBACK,
                        .describes_tests = true,
                        .send = loopback_send,
                        .has_message = loopback_has_message,
                        .recv = loopback_recv,
                        .close = loopback_close};
}
