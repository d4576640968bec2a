/* What surrounds a process: namespaces, users, its children, and its own state. */
#include "trials.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/shm.h>
#include <sys/uio.h>

#define NOBODY 65534

static void write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY);

    CHECK(write(fd, text, strlen(text)) > 0 && close(fd) == 0);
}

/* The same user, under another number. */
static void enter_user_namespace(void)
{
    char map[64];

    snprintf(map, sizeof(map), "1234 %d 1", geteuid());
    CHECK(unshare(CLONE_NEWUSER) == 0);
    write_file("/proc/self/uid_map", map);
}

static void enter_pid_namespace(void)
{
    CHECK(unshare(CLONE_NEWPID) == 0);
    child_t inner = spawn();
    if (inner.pid != 0) {
        join(&inner, false);
        _exit(0);
    }
}

/* what: the letters of what sets the child apart, from Pid, User, Net, Ipc, Mount and Filter. */
void try_apart(const char *what, unsigned rounds)
{
    child_t child = spawn();
    node_t node;
    talk_t talk;

    if (child.pid == 0) {
        CHECK(unshare((strchr(what, 'n') ? CLONE_NEWNET : 0) |
                      (strchr(what, 'i') ? CLONE_NEWIPC : 0) |
                      (strchr(what, 'm') ? CLONE_NEWNS : 0)) == 0);
        strchr(what, 'u') ? enter_user_namespace() : (void)0;
        strchr(what, 'p') ? enter_pid_namespace() : (void)0;
        strchr(what, 'f') ? confine() : (void)0;
    }
    open_pair(&child, &node, &talk, TALK_LARGEST);
    CHECK(talk_for(&talk, rounds));

    const char *transport = transport_of(talk.ep);
    tell(&child, transport, strlen(transport) + 1);
    CHECK(is(hear(&child).bytes, transport));
    if (child.pid != 0) {
        printf("%s\n", transport);
    }
    close_pair(&child, &node, &talk);
}

/* Ids in a fresh IPC namespace count from 0. */
static unsigned count_denied_segments(void)
{
    unsigned count = 0;

    for (int id = 0; id < 16; id++) {
        CHECK(shmat(id, NULL, SHM_RDONLY) == (void *)-1);
        count += errno == EACCES;
    }
    return count;
}

/* Another user can attach nothing of a worker's, and reaches it only by TCP. */
void try_stranger(const char *what UCS_V_UNUSED, unsigned rounds)
{
    static char secret[8];
    struct iovec both = {secret, sizeof(secret)};
    node_t owner = node_open(NULL, ALL_FEATURES), node;
    child_t child;
    window_t window;
    talk_t talk;

    CHECK_OK(window_try_open(&window, &owner, NULL, MIB));
    child = spawn();
    if (child.pid == 0) {
        CHECK(setresgid(NOBODY, NOBODY, NOBODY) == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0);
        CHECK(count_denied_segments() >= 2);
        CHECK(process_vm_readv(getppid(), &both, 1, &both, 1, 0) < 0 && errno == EPERM);
        CHECK(process_vm_writev(getppid(), &both, 1, &both, 1, 0) < 0 && errno == EPERM);
    }
    meet(&child);
    open_pair(&child, &node, &talk, TALK_LARGEST);
    CHECK(talk_for(&talk, rounds) && is(transport_of(talk.ep), "tcp"));
    close_pair(&child, &node, &talk);
    node_close(&owner);
    printf("its segments and memory are closed to another user, who is reached by tcp\n");
}

/* In the middle of a talk, children talk to their parent on their own and clean up all they have.
 */
void try_fork(const char *what UCS_V_UNUSED, unsigned count)
{
    child_t peer = spawn();
    node_t node, own;
    talk_t talk, side_talk;

    open_pair(&peer, &node, &talk, TALK_LARGEST);
    for (unsigned i = 0; i < count; i++) {
        CHECK(talk_for(&talk, 5));
        if (peer.pid == 0) {
            continue;
        }

        child_t child = spawn();
        if (child.pid == 0) {
            own = node_open(NULL, ALL_FEATURES);
        }
        blob_t address = trade_addresses(&child, child.pid ? &node : &own);
        talk_open(&side_talk, child.pid ? &node : &own, &address, 2 + i, TALK_LARGEST);
        CHECK(talk_for(&side_talk, 5));
        meet(&child);
        talk_close(&side_talk);
        if (child.pid == 0) {
            ucp_worker_destroy(node.worker);
            ucp_cleanup(node.context);
            node_close(&own);
            _exit(0);
        }
        join(&child, false);
    }
    CHECK(talk_for(&talk, 5) && talk.error == UCS_OK);
    close_pair(&peer, &node, &talk);
    printf("%u children used their own contexts; their parent's traffic went on\n", count);
}

/* Code that is patched is no longer its file's. */
static size_t count_patched_kibibytes(void)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    char line[512];
    bool is_code = false;
    size_t count = 0;

    while (fgets(line, sizeof(line), file) != NULL) {
        is_code |= strstr(line, " r-xp ") != NULL || strstr(line, " rwxp ") != NULL;
        if (is_code && strncmp(line, "Anonymous:", strlen("Anonymous:")) == 0) {
            count += strtoul(line + strlen("Anonymous:"), NULL, 10);
            is_code = false;
        }
    }
    fclose(file);
    return count;
}

/* The libraries were loaded before main. A worker then adds a thread, and nothing else. */
void try_load(const char *what UCS_V_UNUSED, unsigned count UCS_V_UNUSED)
{
    size_t threads = count_entries("/proc/self/task"), handlers = 0;
    node_t node = node_open(NULL, ALL_FEATURES);
    size_t patched = count_patched_kibibytes();

    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action = {0};

        sigaction(signal, NULL, &action);
        handlers += action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    }
    printf("%zu new threads, %zu signal handlers, %zu KiB of code patched\n", threads - 1, handlers,
           patched);
    CHECK(threads == 1 && handlers == 0 && patched == 0);
    node_close(&node);
}
