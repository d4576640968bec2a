#ifndef UCS_SYS_H
#define UCS_SYS_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

size_t ucs_get_page_size(void);
const char *ucs_get_host_name(void);

/* Equal for all processes under one running kernel, whatever their containers. */
uint64_t ucs_get_system_id(void);

/* The inode of the calling thread's namespace of a kind ("pid", "net"), or 0 without /proc. */
uint64_t ucs_sys_namespace_id(const char *kind);

/* From the kernel's generator, so fit for keys, and different after a fork. */
uint64_t ucs_random_u64(void);

/* UCS_ERR_IO_ERROR where no status says more. */
ucs_status_t ucs_status_from_errno(int error);

/* Reads the start of a file as a string. Returns its length, or -1 with an empty string. */
long ucs_sys_read_file(const char *path, char *buffer, size_t size);

/* For the body of a spin loop. */
static inline void ucs_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Keeps a polling loop from running ahead of its load, at less cost than a pause. */
static inline void ucs_cpu_stop_speculation(void)
{
#if defined(__x86_64__)
    __builtin_ia32_lfence();
#else
    ucs_cpu_relax();
#endif
}

/* GCC's builtin only reads, unless it is told that every target CPU has this instruction. */
static inline void ucs_cpu_prefetch_for_write(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

END_C_DECLS

#endif
