#include "pair.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static struct {
    sem_t wake;
    struct {
        alignas(128) _Atomic uint64_t barriers;
        alignas(128) char note[PAIR_NOTE_SIZE];
        alignas(4096) char arena[PAIR_ARENA_SIZE];
    } ranks[2];
} * shared;

int pair_rank;
void (*pair_progress)(void);

static void map_shared(int fd)
{
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED) {
        err(1, "cannot map the pair's memory");
    }
}

static int create_shared(void)
{
    int fd = memfd_create("bench", 0);

    if (fd < 0 || ftruncate(fd, sizeof(*shared)) != 0) {
        err(1, "cannot create the pair's memory");
    }
    map_shared(fd);
    sem_init(&shared->wake, 1, 0);
    return fd;
}

static void pin(void)
{
    cpu_set_t allowed, mine;
    int skip = pair_rank;

    sched_getaffinity(0, sizeof(allowed), &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && skip-- == 0) {
            CPU_ZERO(&mine);
            CPU_SET(cpu, &mine);
            sched_setaffinity(0, sizeof(mine), &mine);
            return;
        }
    }
    errx(1, "the benchmark needs two cores");
}

static void on_child_failure(int signal, siginfo_t *child, void *context)
{
    (void)signal;
    (void)context;
    if (child->si_status != 0) {
        _exit(1);
    }
}

void pair_fork(void)
{
    struct sigaction action = {.sa_sigaction = on_child_failure,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP};

    close(create_shared());
    sigaction(SIGCHLD, &action, NULL);
    pid_t child = fork();
    if (child < 0) {
        err(1, "fork");
    }
    pair_rank = child == 0;
    if (pair_rank == 1) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    } else {
        sched_yield(); /* A child queued on this core must run before it can move to its own. */
    }
    pin();
}

void pair_join(int rank, void (*broadcast)(long words[2]))
{
    long owner[2] = {getpid(), rank == 0 ? create_shared() : -1};
    char path[64];

    broadcast(owner);
    if (rank == 1) {
        snprintf(path, sizeof(path), "/proc/%ld/fd/%ld", owner[0], owner[1]);
        map_shared(open(path, O_RDWR));
    }
    pair_rank = rank;
    pin();
}

void pair_barrier(void)
{
    uint64_t count = ++shared->ranks[pair_rank].barriers;

    while (shared->ranks[!pair_rank].barriers < count) {
        if (pair_progress != NULL) {
            pair_progress();
        }
    }
}

const void *pair_trade(const void *note, size_t size)
{
    static alignas(16) char theirs[PAIR_NOTE_SIZE];

    if (size > PAIR_NOTE_SIZE) {
        errx(1, "a note of %zu bytes is too long", size);
    }
    memcpy(shared->ranks[pair_rank].note, note, size);
    pair_barrier();
    memcpy(theirs, shared->ranks[!pair_rank].note, PAIR_NOTE_SIZE);
    pair_barrier();
    return theirs;
}

void pair_wake(void)
{
    if ((pair_rank == 0 ? sem_post(&shared->wake) : sem_wait(&shared->wake)) != 0) {
        err(1, "cannot wake rank 1");
    }
}

void *pair_arena(int rank)
{
    return shared->ranks[rank].arena;
}

double pair_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

const char *pair_library(void)
{
    Dl_info info;

    return dladdr(dlsym(RTLD_DEFAULT, "ucp_worker_progress"), &info) ? info.dli_fname : "none";
}
