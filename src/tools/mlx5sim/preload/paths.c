/* Leads the paths of RDMA devices into the fabric's folder. */
#undef _FORTIFY_SOURCE /* its inline wrappers have the names that are defined here */

#include "../protocol.h"
#include "preload.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE_FILE "/dev/infiniband/uverbs"

static char root[PATH_MAX];

void *preload_next(void *_Atomic *cache, const char *name)
{
    if (*cache == NULL) {
        *cache = dlsym(RTLD_NEXT, name);
    }
    return *cache;
}

/* Kept from the start, since the program may clear its environment. */
__attribute__((constructor)) static void remember_root(void)
{
    const char *value = getenv(SIM_ENV_ROOT);

    snprintf(root, sizeof(root), "%s", value ? value : "");
}

const char *preload_root(void)
{
    return root[0] ? root : getenv(SIM_ENV_ROOT);
}

static bool starts_with(const char *text, const char *prefix)
{
    return text != NULL && strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *redirect(const char *path, char buffer[PATH_MAX])
{
    bool ours = starts_with(path, "/sys/class/infiniband") ||
                starts_with(path, "/dev/infiniband") ||
                starts_with(path, "/sys/class/net/lo/bonding");
    const char *folder = ours ? preload_root() : NULL;

    return folder && snprintf(buffer, PATH_MAX, "%s%s", folder, path) < PATH_MAX ? buffer : path;
}

static int open_file(int folder, const char *path, int flags, mode_t mode)
{
    static void *_Atomic next;
    __typeof__(openat) *real = preload_next(&next, "openat");
    char buffer[PATH_MAX];
    const char *target = redirect(path, buffer);
    int fd = real(folder, target, flags, mode);

    if (fd >= 0 && target != path && starts_with(path, DEVICE_FILE)) {
        return device_file_add(fd, strtoul(path + strlen(DEVICE_FILE), NULL, 10));
    }
    return fd;
}

static mode_t mode_of(int flags, va_list arguments)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

EXPORTED int open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = mode_of(flags, arguments);
    va_end(arguments);
    return open_file(AT_FDCWD, path, flags, mode);
}

EXPORTED int openat(int folder, const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = mode_of(flags, arguments);
    va_end(arguments);
    return open_file(folder, path, flags, mode);
}

EXPORTED int __open_2(const char *path, int flags)
{
    return open_file(AT_FDCWD, path, flags, 0);
}

EXPORTED FILE *fopen(const char *path, const char *mode)
{
    static void *_Atomic next;
    __typeof__(fopen) *real = preload_next(&next, "fopen");
    char buffer[PATH_MAX];

    return real(redirect(path, buffer), mode);
}

EXPORTED DIR *opendir(const char *path)
{
    static void *_Atomic next;
    __typeof__(opendir) *real = preload_next(&next, "opendir");
    char buffer[PATH_MAX];

    return real(redirect(path, buffer));
}

EXPORTED int stat(const char *path, struct stat *status)
{
    char buffer[PATH_MAX];

    return fstatat(AT_FDCWD, redirect(path, buffer), status, 0);
}

EXPORTED int stat64(const char *path, struct stat64 *status)
{
    return stat(path, (struct stat *)status);
}

/* What programs that were built for an older C library call. */
EXPORTED int __xstat(int version, const char *path, struct stat *status)
{
    (void)version;
    return stat(path, status);
}

EXPORTED int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    static void *_Atomic next;
    __typeof__(statx) *real = preload_next(&next, "statx");
    char buffer[PATH_MAX];

    return real(folder, redirect(path, buffer), flags, mask, status);
}

EXPORTED int access(const char *path, int mode)
{
    char buffer[PATH_MAX];

    return faccessat(AT_FDCWD, redirect(path, buffer), mode, 0);
}

EXPORTED char *realpath(const char *path, char *resolved)
{
    static void *_Atomic next;
    __typeof__(realpath) *real = preload_next(&next, "realpath");
    char buffer[PATH_MAX];

    return real(redirect(path, buffer), resolved);
}

/* libibverbs asks the kernel for devices by netlink first, and reads sysfs if that fails. */
EXPORTED int socket(int domain, int type, int protocol)
{
    static void *_Atomic next;
    __typeof__(socket) *real = preload_next(&next, "socket");

    if (domain == AF_NETLINK && protocol == NETLINK_RDMA && preload_root()) {
        errno = EPROTONOSUPPORT;
        return -1;
    }
    return real(domain, type, protocol);
}

EXPORTED int open64(const char *, int, ...) __attribute__((alias("open")));
EXPORTED int openat64(int, const char *, int, ...) __attribute__((alias("openat")));
EXPORTED int __open64_2(const char *, int) __attribute__((alias("__open_2")));
EXPORTED FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));
EXPORTED int __xstat64(int, const char *, struct stat *) __attribute__((alias("__xstat")));
