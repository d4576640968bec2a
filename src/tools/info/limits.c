/* ucx_info --explain: this process's limits, and a remedy for each that will hurt. */
#include <tools/info/info.h>

#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>
#include <uct/shm/layout.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SPARE_DESCRIPTORS 64 /* for the worker and the runtime */
#define USUAL_DESCRIPTORS 1024

/* problem is NULL if there is none. */
static void print_limit(const char *name, const char *value, const char *problem)
{
    printf("  %-21s%s\n", name, value);
    if (problem != NULL) {
        printf("    problem: %s\n", problem);
    }
}

static size_t soft_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

    getrlimit(resource, &limit);
    return limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : limit.rlim_cur;
}

static size_t kernel_number(const char *path, size_t fallback)
{
    char text[32];

    return ucs_sys_read_file(path, text, sizeof(text)) > 0 ? strtoull(text, NULL, 10) : fallback;
}

static void print_size_limit(const char *name, size_t limit, size_t needed, const char *problem)
{
    char text[32];

    print_limit(name,
                limit > CLI_MAX_SIZE << 20 ? "unlimited"
                                           : ucs_memunits_to_str(limit, text, sizeof(text)),
                limit < needed ? problem : NULL);
}

static void explain_descriptors(const info_needs_t *needs)
{
    size_t limit = soft_limit(RLIMIT_NOFILE);
    size_t peers = limit > SPARE_DESCRIPTORS ? limit - SPARE_DESCRIPTORS : 0;
    bool is_tight = needs->num_eps > 1 ? peers < needs->num_eps : limit <= USUAL_DESCRIPTORS;
    char value[32], problem[160];

    snprintf(value, sizeof(value), "%zu", limit);
    snprintf(problem, sizeof(problem),
             "TCP takes one for each peer, so a process can have about %zu; raise ulimit -n",
             peers);
    print_limit("descriptors", value, needs->tcp && is_tight ? problem : NULL);
}

/* A child reads its parent, which Yama treats as it does two ranks. Returns an errno, or 0. */
static int try_cross_memory(void)
{
    int status = 0, word = 0;
    pid_t parent = getpid();

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    pid_t child = fork();
    if (child == 0) {
        struct iovec both = {&word, sizeof(word)};

        _exit(process_vm_readv(parent, &both, 1, &both, 1, 0) < 0 ? errno : 0);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
        return errno;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void explain_cross_memory(void)
{
    int error = try_cross_memory();
    char problem[256];

    snprintf(problem, sizeof(problem), "large messages within a host are copied twice; %s",
             kernel_number("/proc/sys/kernel/yama/ptrace_scope", 0) > 1
                 ? "set kernel.yama.ptrace_scope to 0 or 1"
                 : "let the container or seccomp profile allow process_vm_readv and "
                   "process_vm_writev");
    print_limit("cross-memory attach", error ? strerror(error) : "allowed", error ? problem : NULL);
}

void info_explain_limits(const info_needs_t *needs)
{
    puts("Limits");
    print_size_limit("locked memory", soft_limit(RLIMIT_MEMLOCK), needs->rdma ? SIZE_MAX : 0,
                     "RDMA locks its queues and buffers; set ulimit -l unlimited, for the batch "
                     "system's daemons too");
    explain_descriptors(needs);
    print_size_limit("address space", soft_limit(RLIMIT_AS), 2 * UCT_SHM_INBOX_SIZE,
                     "shm reserves 1 GiB for each worker; raise ulimit -v, or set UCX_TLS=^shm");
    print_size_limit("shared segment", kernel_number("/proc/sys/kernel/shmmax", SIZE_MAX),
                     UCT_SHM_INBOX_SIZE, "shm needs a little over 1 GiB; raise kernel.shmmax");
    explain_cross_memory();
}
