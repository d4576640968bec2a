#include <ucs/debug/log.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define FNV_BASIS 0xcbf29ce484222325u
#define FNV_PRIME 0x100000001b3u

static char host_name[HOST_NAME_MAX + 1];
static _Atomic uint64_t system_id;

size_t ucs_get_page_size(void)
{
    return getpagesize();
}

static void read_host_name(void)
{
    gethostname(host_name, sizeof(host_name) - 1);
}

const char *ucs_get_host_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_host_name);
    return host_name;
}

static uint64_t hash_text(const char *text)
{
    uint64_t hash = FNV_BASIS;

    for (; *text != '\0'; text++) {
        hash = (hash ^ (uint8_t)*text) * FNV_PRIME;
    }
    return hash;
}

/* The name is not remembered, since the file may have been missed only for want of a descriptor. */
uint64_t ucs_get_system_id(void)
{
    char boot_id[64];

    if (system_id == 0 &&
        ucs_sys_read_file("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id)) > 0) {
        system_id = hash_text(boot_id);
    }
    return system_id != 0 ? system_id : hash_text(ucs_get_host_name());
}

uint64_t ucs_sys_namespace_id(const char *kind)
{
    char path[64];
    struct stat info;

    snprintf(path, sizeof(path), "/proc/thread-self/ns/%s", kind);
    return stat(path, &info) == 0 ? info.st_ino : 0;
}

uint64_t ucs_random_u64(void)
{
    uint64_t value;

    if (getentropy(&value, sizeof(value)) != 0) {
        ucs_fatal("cannot get random bytes: %m; allow the getrandom system call");
    }
    return value;
}

ucs_status_t ucs_status_from_errno(int error)
{
    static const struct {
        int error;
        ucs_status_t status;
    } table[] = {
        {0, UCS_OK},
        {ENOMEM, UCS_ERR_NO_MEMORY},
        {ENOBUFS, UCS_ERR_NO_MEMORY},
        {EMFILE, UCS_ERR_EXCEEDS_LIMIT},
        {ENFILE, UCS_ERR_EXCEEDS_LIMIT},
        {EINVAL, UCS_ERR_INVALID_PARAM},
        {EBADF, UCS_ERR_INVALID_PARAM},
        {EFAULT, UCS_ERR_INVALID_ADDR},
        {EADDRNOTAVAIL, UCS_ERR_INVALID_ADDR},
        {EEXIST, UCS_ERR_ALREADY_EXISTS},
        {ENOENT, UCS_ERR_NO_ELEM},
        {ENODEV, UCS_ERR_NO_DEVICE},
        {EBUSY, UCS_ERR_BUSY},
        {EADDRINUSE, UCS_ERR_BUSY},
        {ENOSYS, UCS_ERR_UNSUPPORTED},
        {EOPNOTSUPP, UCS_ERR_UNSUPPORTED},
        {EAFNOSUPPORT, UCS_ERR_UNSUPPORTED},
        {ETIMEDOUT, UCS_ERR_TIMED_OUT},
        {ECONNREFUSED, UCS_ERR_UNREACHABLE},
        {EHOSTUNREACH, UCS_ERR_UNREACHABLE},
        {ENETUNREACH, UCS_ERR_UNREACHABLE},
        {ECONNRESET, UCS_ERR_CONNECTION_RESET},
        {EPIPE, UCS_ERR_CONNECTION_RESET},
        {ENOTCONN, UCS_ERR_NOT_CONNECTED},
    };

    for (size_t i = 0; i < ucs_static_array_size(table); i++) {
        if (table[i].error == error) {
            return table[i].status;
        }
    }
    return UCS_ERR_IO_ERROR;
}

long ucs_sys_read_file(const char *path, char *buffer, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = -1;

    if (fd >= 0) {
        length = read(fd, buffer, size - 1);
        close(fd);
    }
    buffer[length > 0 ? length : 0] = '\0';
    return length;
}
