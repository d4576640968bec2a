/* Counts doorbells exactly. The launcher samples the registers, and so takes rings in quick
 * succession for one. Here a UAR page is read-only; a store to it faults, is counted, and is then
 * stepped through with the processor's trap flag. */
#include "../protocol.h"
#include "preload.h"

#if defined(__x86_64__)

#include <uct/ib/mlx5/wqe.h>

#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define TRAP_FLAG 0x100
#define MAX_PAGES 4096

static _Atomic uintptr_t pages[MAX_PAGES];
static atomic_int page_count;
static struct sigaction outer_fault, outer_step;
static __thread __attribute__((tls_model("initial-exec"))) uintptr_t open_page;

static bool is_uar(uintptr_t page)
{
    for (int i = 0; i < page_count && i < MAX_PAGES; i++) {
        if (pages[i] == page) {
            return true;
        }
    }
    return false;
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    uintptr_t offset = (uintptr_t)info->si_addr % SIM_UAR_SIZE;
    uintptr_t page = (uintptr_t)info->si_addr - offset;

    if (info->si_code != SEGV_ACCERR || !is_uar(page)) {
        sigaction(signal, &outer_fault, NULL); /* the instruction faults again, to that handler */
        return;
    }
    mprotect((void *)page, SIM_UAR_SIZE, PROT_READ | PROT_WRITE);
    if (offset >= UCT_MLX5_UAR_DOORBELL && offset % UCT_MLX5_BLUEFLAME_SIZE == 0) {
        atomic_fetch_add((_Atomic uint64_t *)(page + SIM_UAR_RING_COUNT), 1);
    }
    open_page = page;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    (void)info;
    if (open_page == 0) {
        sigaction(signal, &outer_step, NULL);
        raise(signal);
        return;
    }
    mprotect((void *)open_page, SIM_UAR_SIZE, PROT_READ);
    open_page = 0;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static void take_signal(int signal, void (*handler)(int, siginfo_t *, void *),
                        struct sigaction *outer)
{
    struct sigaction ours = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, before;

    if (sigaction(signal, &ours, &before) == 0 && before.sa_sigaction != handler) {
        *outer = before;
    }
}

static bool creates_qp(const struct ib_uverbs_ioctl_hdr *command)
{
    if (command->object_id == MLX5_IB_OBJECT_DEVX_OBJ) {
        return command->method_id == MLX5_IB_METHOD_DEVX_OBJ_CREATE;
    }
    for (int i = 0; command->object_id == UVERBS_OBJECT_DEVICE && i < command->num_attrs; i++) {
        if (command->attrs[i].attr_id == UVERBS_ATTR_WRITE_CMD) {
            return (command->attrs[i].data & IB_USER_VERBS_CMD_COMMAND_MASK) ==
                   IB_USER_VERBS_CMD_CREATE_QP;
        }
    }
    return false;
}

/* A queue pair's UAR is mapped before the queue pair is created, and rung only after. */
void trap_doorbells(const struct ib_uverbs_ioctl_hdr *command)
{
    FILE *maps = creates_qp(command) ? fopen("/proc/self/maps", "re") : NULL;
    char line[256];

    if (maps == NULL) {
        return;
    }
    take_signal(SIGSEGV, on_fault, &outer_fault);
    take_signal(SIGTRAP, on_step, &outer_step);
    while (fgets(line, sizeof(line), maps) != NULL) {
        char *rest;
        uintptr_t page = strtoul(line, &rest, 16);
        uintptr_t end = strstr(line, SIM_UAR_FILE) ? strtoul(rest + 1, NULL, 16) : 0;

        for (; page < end && page_count < MAX_PAGES; page += SIM_UAR_SIZE) {
            if (!is_uar(page)) {
                pages[page_count++ % MAX_PAGES] = page;
            }
            mprotect((void *)page, SIM_UAR_SIZE, PROT_READ);
        }
    }
    fclose(maps);
}

#else

/* The launcher refuses --count-doorbells on other processors. */
void trap_doorbells(const struct ib_uverbs_ioctl_hdr *command)
{
    (void)command;
}

#endif
