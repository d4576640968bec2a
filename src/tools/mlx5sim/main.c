/* The launcher: sets a fabric up, starts the command in it, and serves it until the command ends.
 */
#include "fabric.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* The build defines it to match the configured folders. */
#ifndef SIM_LIBRARY_FROM_BINDIR
#define SIM_LIBRARY_FROM_BINDIR "../lib/mlx5sim/libmlx5sim.so"
#endif

struct fabric fabric;

static pid_t janitor;
static int janitor_pipe;

static int control(const struct faults *faults)
{
    const char *root = getenv(SIM_ENV_ROOT);
    struct request request = {.kind = REQUEST_CONTROL, .faults = *faults};
    struct reply reply;
    char text[256 * MAX_DEVICES];
    int counters;

    if (root == NULL || protocol_call(protocol_connect(root), &request, &reply, &counters) != 0) {
        die("--control: there is no fabric here; run it from a command that mlx5sim started");
    }
    if (reply.error != 0) {
        die("--control: %s; devices are numbered from 0", strerror(reply.error));
    }
    ssize_t length = pread(counters, text, sizeof(text), 0);
    return length < 0 || write(STDOUT_FILENO, text, length) != length;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

static void wait_for_janitor(void)
{
    close(janitor_pipe);
    waitpid(janitor, NULL, 0);
}

/* A process that removes the folder when the launcher ends, even by SIGKILL. */
static void start_janitor(void)
{
    int ends[2];
    char byte;

    if (pipe2(ends, O_CLOEXEC) != 0 || (janitor = fork()) < 0) {
        rmdir(fabric.root);
        die("cannot start a process: %m");
    }
    if (janitor == 0) {
        setsid();
        dup2(ends[0], STDIN_FILENO);
        closefrom(STDOUT_FILENO);
        while (read(STDIN_FILENO, &byte, 1) > 0) {
        }
        _exit(nftw(fabric.root, remove_entry, 16, FTW_DEPTH | FTW_PHYS));
    }
    close(ends[0]);
    janitor_pipe = ends[1];
    atexit(wait_for_janitor);
}

/* The folder's path goes into LD_PRELOAD and a socket address, which take no spaces, colons or
 * long names. */
static void create_root(void)
{
    const char *parent = getenv("TMPDIR");

    if (parent == NULL || parent[0] != '/' || strpbrk(parent, " :") != NULL ||
        strlen(parent) + sizeof("/mlx5sim.XXXXXX") > sizeof(fabric.root)) {
        parent = "/tmp";
    }
    snprintf(fabric.root, sizeof(fabric.root), "%s/mlx5sim.XXXXXX", parent);
    if (mkdtemp(fabric.root) == NULL) {
        die("cannot create a folder in %s: %m; choose another with TMPDIR", parent);
    }
    start_janitor();
}

static void extend_variable(const char *name, const char *addition)
{
    const char *before = getenv(name);
    char *value;

    if (asprintf(&value, "%s%s%s", before ? before : "", before ? ":" : "", addition) < 0) {
        die("out of memory");
    }
    setenv(name, value, 1);
    free(value);
}

static void set_environment(void)
{
    char self[PATH_MAX] = "", library[2 * PATH_MAX], path[PATH_MAX];

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0) {
        die("cannot read /proc/self/exe: %m; mount /proc");
    }
    snprintf(library, sizeof(library), "%s/" SIM_LIBRARY_FROM_BINDIR, dirname(self));
    snprintf(path, sizeof(path), "%s/libmlx5sim.so", fabric.root);
    if (access(library, R_OK) != 0 || symlink(library, path) != 0) {
        die("cannot use %s: %m; run the mlx5sim that make install put in place", library);
    }
    extend_variable("LD_PRELOAD", path);
    extend_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
    snprintf(path, sizeof(path), "%s/sys", fabric.root);
    setenv("SYSFS_PATH", path, 1);
    setenv(SIM_ENV_ROOT, fabric.root, 1);
    if (fabric.count_doorbells) {
        setenv(SIM_ENV_TRAP, "1", 1);
    } else {
        unsetenv(SIM_ENV_TRAP);
    }
}

static pid_t start_command(char **command, const sigset_t *mask)
{
    pid_t child = fork();

    if (child < 0) {
        die("cannot start %s: %m", command[0]);
    }
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(command[0], command);
        int status = errno == ENOENT ? 127 : 126;
        fprintf(stderr, "mlx5sim: cannot run %s: %m\n", command[0]);
        _exit(status);
    }
    return child;
}

/* Returns the command's exit status, as a shell gives it. */
static int serve(int listener, int signals, pid_t command)
{
    struct signalfd_siginfo info;
    int status;

    for (;;) {
        server_run(listener, signals);
        /* What the terminal sends has reached the command already. */
        if (read(signals, &info, sizeof(info)) > 0 && info.ssi_signo != SIGCHLD &&
            info.ssi_code != SI_KERNEL) {
            kill(command, info.ssi_signo);
        }
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == command) {
                return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            }
        }
    }
}

int main(int argc, char **argv)
{
    static const int handled[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    struct faults faults;
    char **command = options_parse(argc, argv, &faults);
    sigset_t signals, before;

    if (command == NULL) {
        return control(&faults);
    }
    if (fabric.trace_path && (fabric.trace = fopen(fabric.trace_path, "we")) == NULL) {
        die("cannot write the trace to %s: %m", fabric.trace_path);
    }
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        sigaddset(&signals, handled[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    create_root();
    sysfs_create();
    faults_apply(&faults);
    set_environment();

    int listener = protocol_listen(fabric.root), signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (listener < 0 || signal_fd < 0) {
        die("cannot listen in %s: %m; choose another folder with TMPDIR", fabric.root);
    }
    /* Yama lets us into the memory of our descendants, so orphans must stay among them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = serve(listener, signal_fd, start_command(command, &before));
    server_stop(signal_fd);
    if (fabric.trace != NULL) {
        print_counters(fabric.trace);
        if (ferror(fabric.trace) | fclose(fabric.trace)) {
            die("cannot write the trace to %s: %m", fabric.trace_path);
        }
    }
    return status;
}
