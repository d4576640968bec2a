/*
 * usage: failures TRANSPORTS address|listener REPEATS
 * Runs one job again and again, and each time fails the next of the libraries' allocations and
 * system calls, of which each place in the code gives its first REPEATS. The job must give right
 * data or an error, and leave nothing behind. The libraries are linked to the failing_ functions.
 */
#include "../faults/node.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

#define PLACES  65521
#define LARGEST (3 * MIB)

static atomic_uint calls_from[PLACES], failures_at[PLACES];
static atomic_bool has_struck;
static unsigned repeats;

static bool is_next(void *place)
{
    size_t index = (uintptr_t)place % PLACES;

    if (calls_from[index]++ != failures_at[index] || failures_at[index] == repeats ||
        atomic_exchange(&has_struck, true)) {
        return false;
    }
    failures_at[index]++;
    dprintf(STDERR_FILENO, "failing a call from %p\n", place);
    errno = ENOMEM;
    return true;
}

/* All of these take up to six words. Changing or removing an epoll entry needs no resource. */
#define FAILING(name, result, condition)                                                           \
    long failing_##name(long a, long b, long c, long d, long e, long f)                            \
    {                                                                                              \
        long (*volatile real)(long, ...) = (long (*)(long, ...))(void *)(name);                    \
        return (condition) && is_next(__builtin_return_address(0)) ? (result)                      \
                                                                   : real(a, b, c, d, e, f);       \
    }

FAILING(malloc, 0, true)
FAILING(calloc, 0, true)
FAILING(realloc, 0, true)
FAILING(reallocarray, 0, true)
FAILING(aligned_alloc, 0, true)
FAILING(strdup, 0, true)
FAILING(strndup, 0, true)
FAILING(tsearch, 0, true)
FAILING(pthread_create, EAGAIN, true)
FAILING(getifaddrs, -1, true)
FAILING(open, -1, true)
FAILING(stat, -1, true)
FAILING(mmap, -1, true)
FAILING(madvise, -1, true)
FAILING(shmget, -1, true)
FAILING(shmat, -1, true)
FAILING(shmctl, -1, (int)b == IPC_STAT)
FAILING(process_vm_readv, -1, true)
FAILING(process_vm_writev, -1, true)
FAILING(eventfd, -1, true)
FAILING(timerfd_create, -1, true)
FAILING(epoll_create1, -1, true)
FAILING(epoll_ctl, -1, (int)b == EPOLL_CTL_ADD)
FAILING(socket, -1, true)
FAILING(bind, -1, true)
FAILING(listen, -1, true)
FAILING(accept4, -1, true)
FAILING(connect, -1, true)
FAILING(getsockname, -1, true)
FAILING(getpeername, -1, true)
FAILING(getsockopt, -1, true)
FAILING(setsockopt, -1, true)
FAILING(ioctl, -1, true)
FAILING(send, -1, true)
FAILING(sendto, -1, true)
FAILING(sendmsg, -1, true)
FAILING(recv, -1, true)
FAILING(recvmsg, -1, true)

static struct {
    node_t client, server;
    ucp_listener_h listener;
    ucp_ep_h forth, back;
    ucs_status_t errors[3];
    window_t window;
    ucp_rkey_h rkey;
    ucs_status_ptr_t send, receive;
    bool has_active_message;
} job;

static char sent[LARGEST], received[LARGEST], exposed[LARGEST];

static bool has_failed(void)
{
    return job.errors[0] != UCS_OK || job.errors[1] != UCS_OK || job.errors[2] != UCS_OK ||
           status_of(job.send) < UCS_OK || status_of(job.receive) < UCS_OK;
}

static void forget(ucs_status_ptr_t *request)
{
    if (UCS_PTR_IS_PTR(*request)) {
        ucp_request_free(*request);
    }
    *request = NULL;
}

/* Waits for the send, the receive and the flag, unless something fails first. */
static bool succeeds(const bool *flag)
{
    for (double since = now(); !has_failed(); keep_waiting(since)) {
        if (status_of(job.send) == UCS_OK && status_of(job.receive) == UCS_OK &&
            (flag == NULL || *flag)) {
            forget(&job.send);
            forget(&job.receive);
            return true;
        }
    }
    return false;
}

static bool arrives(size_t size, const bool *flag)
{
    if (!succeeds(flag)) {
        return false;
    }
    CHECK(memcmp(received, sent, size) == 0);
    memset(received, 0, size);
    return true;
}

static bool pass_tagged(size_t size)
{
    ucp_tag_recv_info_t info;

    job.send = ucp_tag_send_nbx(job.forth, sent, size, 1, &plain);
    for (double since = now(); !ucp_tag_probe_nb(job.server.worker, 1, EXACT, 0, &info);) {
        if (has_failed()) {
            return false;
        }
        keep_waiting(since);
    }
    job.receive = ucp_tag_recv_nbx(job.server.worker, received, size, 1, EXACT, &plain);
    return arrives(size, NULL);
}

static ucs_status_t on_active(void *arg UCS_V_UNUSED, const void *header UCS_V_UNUSED,
                              size_t header_length UCS_V_UNUSED, void *data, size_t length,
                              const ucp_am_recv_param_t *param)
{
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        job.receive = ucp_am_recv_data_nbx(job.server.worker, data, received, length, &plain);
    } else {
        memcpy(received, data, length);
    }
    job.has_active_message = true;
    return UCS_OK;
}

static bool pass_active(size_t size)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_COPY_HEADER};
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB,
                                      .cb = on_active};

    if (ucp_worker_set_am_recv_handler(job.server.worker, &handler) != UCS_OK) {
        return false;
    }
    job.has_active_message = false;
    job.send = ucp_am_send_nbx(job.forth, 0, sent, 300, sent, size, &param);
    return arrives(size, &job.has_active_message);
}

static bool pass_stream(size_t size)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t length;

    job.send = ucp_stream_send_nbx(job.forth, sent, size, &plain);
    progress();
    job.receive = ucp_stream_recv_nbx(job.back, received, size, &length, &param);
    return arrives(size, NULL);
}

static bool put_and_get(size_t size)
{
    uint64_t address = (uintptr_t)job.window.data;

    memset(job.window.data, 0, size);
    job.send = ucp_put_nbx(job.forth, sent, size, address, job.rkey, &plain);
    job.receive = ucp_worker_flush_nbx(job.client.worker, &plain);
    if (!succeeds(NULL)) {
        return false;
    }
    job.receive = ucp_get_nbx(job.forth, received, size, address, job.rkey, &plain);
    return arrives(size, NULL);
}

static void close_window(void)
{
    ucp_rkey_destroy(job.rkey);
    job.rkey = NULL;
    window_close(&job.window, &job.server);
}

static bool access_memory(void *memory, size_t size)
{
    close_window();
    return window_try_open(&job.window, &job.server, memory, size) == UCS_OK &&
           ucp_ep_rkey_unpack(job.forth, job.window.key.bytes, &job.rkey) == UCS_OK &&
           put_and_get(size);
}

static void on_request(ucp_conn_request_h request, void *has_come)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                              .conn_request = request};

    job.errors[2] = node_try_connect(&job.server, params, &job.errors[1], &job.back);
    *(bool *)has_come = true;
}

static bool connect_by_listener(void)
{
    static bool has_come;
    struct sockaddr_in port;

    has_come = false;
    return node_try_listen(&job.server, (ucp_listener_conn_handler_t){on_request, &has_come}, &port,
                           &job.listener) == UCS_OK &&
           node_try_connect(&job.client, to_listener(&port), &job.errors[0], &job.forth) ==
               UCS_OK &&
           succeeds(&has_come);
}

/* The server first hears of its client by a message. */
static bool connect_by_address(void)
{
    return node_try_connect(&job.client,
                            to_address(&job.server.address, UCP_ERR_HANDLING_MODE_NONE),
                            &job.errors[0], &job.forth) == UCS_OK &&
           pass_tagged(8) &&
           node_try_connect(&job.server,
                            to_address(&job.client.address, UCP_ERR_HANDLING_MODE_NONE),
                            &job.errors[1], &job.back) == UCS_OK;
}

static bool run_job(const char *transports, bool (*connect_nodes)(void))
{
    static const size_t sizes[] = {8, 70000, LARGEST};
    bool is_well =
        node_try_open(&job.server, transports, ALL_FEATURES | UCP_FEATURE_WAKEUP) == UCS_OK &&
        ucp_worker_arm(job.server.worker) == UCS_OK &&
        node_try_open(&job.client, transports, ALL_FEATURES) == UCS_OK && connect_nodes();

    for (const size_t *size = sizes; is_well && size < sizes + 3; size++) {
        is_well = pass_tagged(*size) && pass_active(*size) && pass_stream(*size) &&
                  access_memory(exposed, *size) && access_memory(NULL, *size);
    }
    if (is_well) {
        job.send = ucp_ep_close_nbx(job.forth, &plain);
        is_well = complete(job.send) == UCS_OK;
        job.send = NULL;
    }
    forget(&job.send);
    forget(&job.receive);
    node_close(&job.client);
    close_window();
    node_close(&job.server);
    memset(&job, 0, sizeof(job));
    return is_well;
}

int main(int argc, char **argv)
{
    long points = 0, errors = 0;
    size_t descriptors = count_entries("/proc/self/fd");
    size_t segments = count_lines("/proc/sysvipc/shm");

    CHECK(argc == 4);
    fill(sent, sizeof(sent), 1);
    repeats = strtoul(argv[3], NULL, 10);
    do {
        memset(calls_from, 0, sizeof(calls_from));
        has_struck = false;
        bool is_well =
            run_job(argv[1], argv[2][0] == 'l' ? connect_by_listener : connect_by_address);

        CHECK(is_well || has_struck);
        points += has_struck;
        errors += !is_well;
        CHECK(count_entries("/proc/self/fd") <= descriptors + LASTING_DESCRIPTORS);
        CHECK(count_lines("/proc/sysvipc/shm") == segments);
    } while (has_struck);
    printf("%ld calls failed in turn, and %ld of those jobs ended with an error\n", points, errors);
    CHECK(errors > 20);
    return 0;
}
