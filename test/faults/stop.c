/* A peer that is stopped in the middle of its share of a large copy. */
#include "trials.h"

#include <sys/mman.h>
#include <sys/wait.h>

static char *last_page;

static void stop_once(int signal UCS_V_UNUSED)
{
    // NOLINTNEXTLINE(bugprone-signal-handler): a bare system call
    mprotect(last_page, 1, PROT_READ | PROT_WRITE);
    raise(SIGSTOP);
}

/* It stops on touching its last page, which is in the first chunk that it would help to copy. */
static void be_helper(const child_t *child, const node_t *node, ucp_ep_h ep, const char *what,
                      size_t size)
{
    char *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    window_t window;

    fill(data, size, is(what, "put") ? 0 : 1);
    CHECK_OK(window_try_open(&window, node, data, size));
    last_page = data + size - getpagesize();
    signal(SIGSEGV, stop_once);
    CHECK(mprotect(last_page, 1, PROT_NONE) == 0);
    tell(child, &data, sizeof(data));
    tell(child, window.key.bytes, window.key.length);
    if (!is(what, "put") && !is(what, "get")) {
        CHECK_OK(complete(ucp_tag_send_nbx(ep, data, size, 1, &plain)));
    }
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

/* what: put, get or receive, after which the peer is resumed; or killed, for a receive. */
void try_stop(const char *what, unsigned mebibytes)
{
    setenv("UCX_LOG_LEVEL", "fatal", 0);
    child_t child = spawn();
    node_t node = node_open(NULL, ALL_FEATURES);
    blob_t address = trade_addresses(&child, &node);
    ucp_ep_h ep = node_connect(&node, &address);
    size_t size = mebibytes * MIB;
    window_t window;

    if (child.pid == 0) {
        be_helper(&child, &node, ep, what, size);
    }
    CHECK_OK(window_try_open(&window, &node, NULL, size));
    fill(window.data, size, is(what, "put") ? 1 : 0);

    alarm(PATIENCE);
    ucs_status_ptr_t request = begin(&child, &node, ep, what, window.data, size);
    for (double since = now(); waitpid(child.pid, NULL, WUNTRACED | WNOHANG) == 0;) {
        keep_waiting(since);
    }
    progress();
    alarm(0);
    /* A put that the peer was too slow to help with has gone as a message. */
    CHECK(status_of(request) == UCS_INPROGRESS || is(what, "put"));
    CHECK(kill(child.pid, is(what, "killed") ? SIGKILL : SIGCONT) == 0);
    if (is(what, "killed")) {
        CHECK(complete(request) != UCS_OK);
    } else {
        CHECK(complete(request) == UCS_OK && is_filled(window.data, size, 1));
        memset(window.data, 0, size);
        CHECK_OK(complete(ucp_ep_flush_nbx(ep, &plain)));
        meet(&child);
    }
    join(&child, is(what, "killed"));
    node_close(&node);
    printf("progress went on while the peer was stopped\n");
}
