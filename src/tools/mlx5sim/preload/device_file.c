/* Carries the commands given to /dev/infiniband/uverbsN to the launcher. */
#include "../protocol.h"
#include "preload.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_FILES 512

struct device_file {
    atomic_int fd_plus_one; /* 0 while the entry is free */
    int socket;             /* -1 until the first command */
    unsigned device;
    pid_t opener;
    pthread_mutex_t lock;
};

/* Searched without a lock, since close() must work in a signal handler. */
static struct device_file files[MAX_FILES];
static atomic_int files_used;

static struct device_file *find(int fd)
{
    for (int i = 0; fd >= 0 && i < files_used && i < MAX_FILES; i++) {
        if (files[i].fd_plus_one == fd + 1) {
            return &files[i];
        }
    }
    return NULL;
}

/* A device belongs to the process that opened it, and closes when that one ends. */
static void forget_in_child(void)
{
    for (int i = 0; i < files_used; i++) {
        if (atomic_exchange(&files[i].fd_plus_one, 0) != 0) {
            close(files[i].socket);
        }
    }
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

int device_file_add(int fd, unsigned device)
{
    for (int i = 0; i < MAX_FILES; i++) {
        int vacant = 0, used = i;

        atomic_compare_exchange_strong(&files_used, &used, i + 1);
        if (atomic_compare_exchange_strong(&files[i].fd_plus_one, &vacant, fd + 1)) {
            files[i].socket = -1;
            files[i].device = device;
            files[i].opener = getpid();
            pthread_mutex_init(&files[i].lock, NULL);
            return fd;
        }
    }
    close(fd);
    errno = EMFILE;
    return -1;
}

/* Returns an errno value. EIO is what the kernel answers once a device is gone. */
static int call(struct device_file *file, enum request_kind kind, uint64_t argument, int *fd)
{
    struct request request = {.kind = kind, .argument = argument};
    struct reply reply;

    if (protocol_call(file->socket, &request, &reply, fd) != 0) {
        return EIO;
    }
    if (*fd >= 0 && reply.fd_size == sizeof(int32_t)) {
        *(int32_t *)reply.fd_address = *fd;
    } else if (*fd >= 0 && reply.fd_size == sizeof(int64_t)) {
        *(int64_t *)reply.fd_address = *fd;
    }
    return reply.error;
}

/* The descriptor had to be a character device until libibverbs had looked at it. From here on it
 * is the file of UAR pages, so that mapping it works as it does on a real device. */
static int attach(struct device_file *file, int fd)
{
    int pages;

    file->socket = protocol_connect(preload_root());
    int error = call(file, REQUEST_OPEN, file->device, &pages);
    if (error == 0) {
        error = dup3(pages, fd, O_CLOEXEC) < 0 ? errno : 0;
        close(pages);
    }
    return error;
}

static int forward(struct device_file *file, int fd, void *header)
{
    int error = 0, received, cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&file->lock);
    if (file->socket < 0) {
        error = attach(file, fd);
    }
    if (error == 0) {
        error = call(file, REQUEST_IOCTL, (uintptr_t)header, &received);
    }
    if (error == 0 && getenv(SIM_ENV_TRAP) != NULL) {
        trap_doorbells(header);
    }
    pthread_mutex_unlock(&file->lock);
    pthread_setcancelstate(cancel_state, NULL);
    return error;
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    static void *_Atomic next;
    __typeof__(ioctl) *real = preload_next(&next, "ioctl");
    struct device_file *file = (uint32_t)request == RDMA_VERBS_IOCTL ? find(fd) : NULL;
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (file == NULL) {
        return real(fd, request, argument);
    }

    int error = forward(file, fd, argument);
    if (error != 0) {
        errno = error;
    }
    return error ? -1 : 0;
}

EXPORTED int close(int fd)
{
    static void *_Atomic next;
    __typeof__(close) *real = preload_next(&next, "close");
    struct device_file *file = find(fd);
    int received;

    /* A child of vfork() shares this table, and must leave it alone. */
    if (file != NULL && file->opener == getpid()) {
        /* Wait for the device to let go of our memory, which the caller may free next. */
        if (file->socket >= 0) {
            call(file, REQUEST_CLOSE, 0, &received);
        }
        real(file->socket);
        file->fd_plus_one = 0;
    }
    return real(fd);
}
