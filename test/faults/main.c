/* usage: faults TRIAL WHAT COUNT */
#include "trials.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

void open_pair(const child_t *child, node_t *node, talk_t *talk, size_t largest)
{
    *node = node_open(NULL, ALL_FEATURES | (getenv("TERN_WAKEUP") ? UCP_FEATURE_WAKEUP : 0));
    blob_t address = trade_addresses(child, node);
    talk_open(talk, node, &address, 1, largest);
}

void close_pair(const child_t *child, node_t *node, talk_t *talk)
{
    meet(child);
    talk_close(talk);
    node_close(node);
    if (child->pid == 0) {
        fflush(stdout);
        _exit(0);
    }
    join(child, false);
}

void confine(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_writev, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mbind, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_userfaultfd, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                &(struct sock_fprog){ucs_static_array_size(code), code}) == 0);
}

double shared_bytes(void)
{
    struct shm_info info;

    CHECK(shmctl(0, SHM_INFO, (struct shmid_ds *)&info) >= 0);
    return (double)info.shm_rss * getpagesize();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        trial_t *run;
    } trials[] = {{"death", try_death},        {"kills", try_kills},
                  {"stop", try_stop},          {"leftovers", try_leftovers},
                  {"soak", try_soak},          {"pair", try_pair},
                  {"crowd", try_crowd},        {"descriptors", try_descriptors},
                  {"apart", try_apart},        {"stranger", try_stranger},
                  {"fork", try_fork},          {"load", try_load},
                  {"network", try_network},    {"latency", try_latency},
                  {"flood", try_flood},        {"forced", try_forced},
                  {"dying", try_dying},        {"unreadable", try_unreadable},
                  {"abandoned", try_abandoned}};

    for (size_t i = 0; argc == 4 && i < ucs_static_array_size(trials); i++) {
        if (is(argv[1], trials[i].name)) {
            trials[i].run(argv[2], strtoul(argv[3], NULL, 10));
            return 0;
        }
    }
    fprintf(stderr, "usage: %s TRIAL WHAT COUNT; test/faults/run shows them all\n", argv[0]);
    return 2;
}
