/* The fabric's loop: answers commands, watches doorbells, and sleeps.
 *
 * A doorbell is a plain store, which wakes nobody, so the loop must poll. It never spins, since the
 * programs do and cores may be few. It sleeps for a fraction of the time that it has been idle. */
#include "command.h"
#include "queue.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    SHORTEST_SLEEP_NS = 15000,
    LONGEST_SLEEP_NS = 1000000,
    IDLE_FRACTION = 8,
    TIME_SLICE_NS = 100000,
    GRACE_NS = 2000000000,
};

static int epoll_fd = -1, listener;
static char stop_mark;

static size_t uar_file_size(void)
{
    return (size_t)SIM_MAX_UARS * getpagesize();
}

static void watch(int fd, void *owner)
{
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {owner}}) != 0) {
        die("cannot watch a descriptor: %m");
    }
}

static void accept_context(void)
{
    struct ucred peer;
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (socket < 0 ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) != 0) {
        die("cannot accept a process: %m; raise the limit on open files");
    }

    struct context *context = allocate(sizeof(*context));
    context->socket = socket;
    context->pid = peer.pid;
    TAILQ_INIT(&context->objects);
    LIST_INSERT_HEAD(&fabric.contexts, context, link);
    watch(socket, context);
}

static int open_device(struct context *context, uint64_t index, int *pages)
{
    if (index >= fabric.device_count || context->device != NULL) {
        return ENODEV;
    }
    *pages = memfd_create(SIM_UAR_FILE, MFD_CLOEXEC);
    if (*pages < 0 || ftruncate(*pages, uar_file_size()) != 0) {
        return errno;
    }
    context->uar_pages = mmap(NULL, uar_file_size(), PROT_READ | PROT_WRITE, MAP_SHARED, *pages, 0);
    if (context->uar_pages == MAP_FAILED) {
        return errno;
    }
    context->device = &fabric.devices[index];
    return 0;
}

static void close_device(struct context *context, const char *cause)
{
    if (context->device != NULL) {
        context->dead = true;
        unsigned leaked = object_destroy_all(context);
        trace(context, "close", "by=%s leaked=%u", cause, leaked);
        munmap(context->uar_pages, uar_file_size());
        context->device = NULL;
    }
}

static void drop_context(struct context *context)
{
    close_device(context, "exit");
    close(context->socket);
    LIST_REMOVE(context, link);
    free(context);
}

static int control(const struct faults *faults, int *counters)
{
    if ((faults->port_down | faults->port_up) >> fabric.device_count) {
        return ENODEV;
    }
    faults_apply(faults);
    *counters = memfd_create("counters", MFD_CLOEXEC);

    FILE *file = fdopen(dup(*counters), "w");
    if (file == NULL) {
        return errno;
    }
    print_counters(file);
    fclose(file);
    return 0;
}

static void flush_trace(void)
{
    if (fabric.trace != NULL) {
        fflush(fabric.trace);
    }
}

static void answer(struct context *context)
{
    struct request request;
    struct reply reply = {0};
    int fd = -1;

    if (recv(context->socket, &request, sizeof(request), 0) != sizeof(request)) {
        drop_context(context);
        return;
    }
    /* A doorbell that was rung before a command is seen before it. */
    doorbells_progress();
    qps_progress();
    if (request.kind == REQUEST_OPEN) {
        reply.error = open_device(context, request.argument, &fd);
    } else if (request.kind == REQUEST_CONTROL) {
        reply.error = control(&request.faults, &fd);
    } else if (request.kind == REQUEST_IOCTL && context->device != NULL) {
        command_execute(context, request.argument, &reply, &fd);
    } else {
        close_device(context, "call");
        reply.error = request.kind == REQUEST_CLOSE ? 0 : EIO;
    }
    flush_trace();
    protocol_reply(context->socket, &reply, reply.error ? -1 : fd);
    if (fd >= 0) {
        close(fd);
    }
}

/* These come after the command has started, so that it inherits none of them. A short time slice
 * lets us take a core from a spinning program at once, on kernels that know of it. */
static void tune_process(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } schedule = {
        .size = sizeof(schedule), .nice = getpriority(PRIO_PROCESS, 0), .slice = TIME_SLICE_NS};
    struct rlimit files;

    syscall(SYS_sched_setattr, 0, &schedule, 0);
    prctl(PR_SET_TIMERSLACK, 1000);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static void read_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    fabric.now = now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void progress_and_sleep(void)
{
    static uint64_t last_work;

    read_clock();
    bool worked = doorbells_progress();
    worked |= qps_progress();
    worked |= rendezvous_progress();
    worked |= cqs_progress();
    channels_progress();
    flush_trace();
    if (worked) {
        read_clock();
        last_work = fabric.now;
    }

    uint64_t pause = MIN((fabric.now - last_work) / IDLE_FRACTION, LONGEST_SLEEP_NS);
    struct timespec timeout = {.tv_nsec = qps_have_work() ? 0 : MAX(pause, SHORTEST_SLEEP_NS)};
    ppoll(&(struct pollfd){.fd = epoll_fd, .events = POLLIN}, 1,
          LIST_EMPTY(&fabric.contexts) ? NULL : &timeout, NULL);
}

/* Returns whether the descriptor that stops the server is readable. */
static bool take_requests(void)
{
    struct epoll_event events[64];
    int count = epoll_wait(epoll_fd, events, COUNT_OF(events), 0);
    bool stop = false;

    read_clock();
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == &stop_mark) {
            stop = true;
        } else if (events[i].data.ptr == &listener) {
            accept_context();
        } else {
            answer(events[i].data.ptr);
        }
    }
    return stop;
}

void server_run(int listener_fd, int stop_fd)
{
    if (epoll_fd < 0) {
        tune_process();
        epoll_fd = epoll_create1(EPOLL_CLOEXEC);
        listener = listener_fd;
        watch(listener, &listener);
        watch(stop_fd, &stop_mark);
    }
    do {
        progress_and_sleep();
    } while (!take_requests());
}

/* A process that is left without its device would poll for ever, so it ends with the fabric. */
void server_stop(int stop_fd)
{
    uint64_t deadline = fabric.now + GRACE_NS;
    struct context *context, *next;

    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, stop_fd, NULL);
    while (!LIST_EMPTY(&fabric.contexts) && fabric.now < deadline) {
        progress_and_sleep();
        take_requests();
    }
    LIST_FOREACH_SAFE(context, &fabric.contexts, link, next) {
        if (context->device != NULL && context->pid > 0 && kill(context->pid, SIGKILL) == 0) {
            fprintf(stderr,
                    "mlx5sim: %s: killed pid %d, which still had it open after the command ended; "
                    "have the command wait for it\n",
                    context->device->name, context->pid);
        }
        drop_context(context);
    }
}
