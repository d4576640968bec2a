/* A peer that is stopped, or dies, in the middle of its share of a large copy. */
#include "trials.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Both are in the first chunk that the peer would help to copy. */
static char *last_page, *earlier_page;
static volatile bool is_dying;

typedef void fault_handler_t(int signal, siginfo_t *info, void *context);

static void allow(const siginfo_t *info)
{
    char *page = (char *)info->si_addr >= last_page ? last_page : earlier_page;

    mprotect(page, 1, PROT_READ | PROT_WRITE);
}

static void stop_readable(int signal UCS_V_UNUSED, siginfo_t *info, void *context UCS_V_UNUSED)
{
    allow(info);
    raise(SIGSTOP);
}

/* The other side then fails to copy that chunk in its place. */
static void stop_unreadable(int signal UCS_V_UNUSED, siginfo_t *info, void *context UCS_V_UNUSED)
{
    raise(SIGSTOP);
    allow(info);
}

/* Each is killed when it next waits for an event. */
static void end_other_threads(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
#ifdef SYS_epoll_wait
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_epoll_wait, 2, 0),
#endif
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_epoll_pwait, 1, 0), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_THREAD)};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                  &(struct sock_fprog){ucs_static_array_size(code), code}) == 0);
    for (double since = now(); count_entries("/proc/self/task") > 1; usleep(1000)) {
        CHECK(now() - since < PATIENCE);
    }
}

/* A kill ends threads in any order. Here the one that copies is last, by a long way. */
static void die_slowly(int signal UCS_V_UNUSED, siginfo_t *info, void *context UCS_V_UNUSED)
{
    if (is_dying) {
        raise(SIGKILL);
    }
    is_dying = true;
    end_other_threads();
    usleep(200000);
    allow(info);
}

static void be_helper(const child_t *child, const node_t *node, ucp_ep_h ep, const char *what,
                      size_t size, fault_handler_t *handler)
{
    char *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    window_t window;

    fill(data, size, is(what, "put") ? 0 : 1);
    CHECK_OK(window_try_open(&window, node, data, size));
    last_page = data + size - getpagesize();
    earlier_page = data + size - 256 * KIB;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(mprotect(last_page, 1, PROT_NONE) == 0);
    CHECK(handler != die_slowly || mprotect(earlier_page, 1, PROT_NONE) == 0);
    tell(child, &data, sizeof(data));
    tell(child, window.key.bytes, window.key.length);
    ucs_status_ptr_t send =
        is(what, "put") || is(what, "get") ? NULL : ucp_tag_send_nbx(ep, data, size, 1, &plain);

    /* If it was too slow to help, it sends a message, which may never get to the second page. */
    for (double since = now(); handler == die_slowly; keep_waiting(since)) {
        if (is_dying) {
            raise(SIGKILL);
        }
    }
    CHECK_OK(complete(send));
    meet(child);
    CHECK(is_filled(data, size, 1));
    _exit(0);
}

static ucs_status_ptr_t begin(const child_t *child, const node_t *node, ucp_ep_h ep,
                              const char *what, char *data, size_t size)
{
    uint64_t address;
    ucp_rkey_h rkey;

    memcpy(&address, hear(child).bytes, sizeof(address));
    CHECK_OK(ucp_ep_rkey_unpack(ep, hear(child).bytes, &rkey));
    return is(what, "put")   ? ucp_put_nbx(ep, data, size, address, rkey, &plain)
           : is(what, "get") ? ucp_get_nbx(ep, data, size, address, rkey, &plain)
                             : ucp_tag_recv_nbx(node->worker, data, size, 1, EXACT, &plain);
}

typedef struct {
    child_t child;
    node_t node;
    ucp_ep_h ep;
    char *data;
    size_t size;
    ucs_status_ptr_t request;
} copy_t;

/* Its alarm ends a call that blocks. */
static copy_t start_copy(const char *what, unsigned mebibytes, fault_handler_t *handler)
{
    setenv("UCX_LOG_LEVEL", "fatal", 0);
    copy_t copy = {.child = spawn(), .size = mebibytes * MIB};
    copy.node = node_open(NULL, ALL_FEATURES);
    blob_t address = trade_addresses(&copy.child, &copy.node);
    window_t window;

    copy.ep = node_connect(&copy.node, &address);
    if (copy.child.pid == 0) {
        be_helper(&copy.child, &copy.node, copy.ep, what, copy.size, handler);
    }
    CHECK_OK(window_try_open(&window, &copy.node, NULL, copy.size));
    copy.data = window.data;
    fill(copy.data, copy.size, is(what, "put") ? 1 : 0);

    alarm(PATIENCE);
    copy.request = begin(&copy.child, &copy.node, copy.ep, what, copy.data, copy.size);
    return copy;
}

static void await_stop(const copy_t *copy)
{
    for (double since = now(); waitpid(copy->child.pid, NULL, WUNTRACED | WNOHANG) == 0;) {
        keep_waiting(since);
    }
    progress();
    alarm(0);
}

static void stop_and_resume(const char *what, unsigned mebibytes, fault_handler_t *handler)
{
    copy_t copy = start_copy(what, mebibytes, handler);

    await_stop(&copy);
    /* A put that the peer was too slow to help with has gone as a message. */
    CHECK(status_of(copy.request) == UCS_INPROGRESS || is(what, "put"));
    CHECK(kill(copy.child.pid, is(what, "killed") ? SIGKILL : SIGCONT) == 0);
    if (is(what, "killed")) {
        CHECK(complete(copy.request) != UCS_OK);
    } else {
        CHECK(complete(copy.request) == UCS_OK && is_filled(copy.data, copy.size, 1));
        memset(copy.data, 0, copy.size);
        CHECK_OK(complete(ucp_ep_flush_nbx(copy.ep, &plain)));
        meet(&copy.child);
    }
    join(&copy.child, is(what, "killed"));
    node_close(&copy.node);
    printf("progress went on while the peer was stopped\n");
}

/* what: put, get or receive, after which the peer is resumed; or killed, for a receive. */
void try_stop(const char *what, unsigned mebibytes)
{
    stop_and_resume(what, mebibytes, stop_readable);
}

void try_unreadable(const char *what, unsigned mebibytes)
{
    stop_and_resume(what, mebibytes, stop_unreadable);
}

/* what: get or receive. A forced close may end it only if the peer was too slow to help. */
void try_abandoned(const char *what, unsigned mebibytes)
{
    copy_t copy = start_copy(what, mebibytes, stop_unreadable);

    await_stop(&copy);
    CHECK_OK(complete(ucp_ep_close_nbx(copy.ep, &forced)));
    bool has_ended = status_of(copy.request) != UCS_INPROGRESS;
    if (has_ended) {
        fill(copy.data, copy.size, 2);
    }
    CHECK(kill(copy.child.pid, SIGCONT) == 0);
    CHECK(complete(copy.request) == (has_ended ? UCS_ERR_CANCELED : UCS_OK));
    meet(&copy.child);
    join(&copy.child, false);
    CHECK(is_filled(copy.data, copy.size, has_ended ? 2 : 1));
    node_close(&copy.node);
    printf("it %s the close\n", has_ended ? "ended at" : "outlasted");
}

/* what: get or receive. */
void try_dying(const char *what, unsigned mebibytes)
{
    copy_t copy = start_copy(what, mebibytes, die_slowly);

    CHECK(complete(copy.request) != UCS_OK);
    fill(copy.data, copy.size, 2);
    join(&copy.child, true);
    CHECK(is_filled(copy.data, copy.size, 2));
    node_close(&copy.node);
    printf("nothing was written after the failure\n");
}
