#include <uct/tcp/socket.h>

#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MAX_KEEPALIVE_TIME 32767 /* seconds; the kernel's limit */
#define RTO_MAX_OPTION     44    /* TCP_RTO_MAX_MS, from Linux 6.15 */

/* Held from a socket's making until it is noted, and likewise at its end. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char *is_ours; /* by descriptor */
static size_t capacity;
static size_t count;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* The numbers stay taken, since the child may yet destroy what it inherited. */
static void replace_in_child(void)
{
    int dead = -1;

    for (int fd = 0; (size_t)fd < capacity; fd++) {
        if (is_ours[fd] && dead < 0) {
            close(fd);
            dead = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        }
        if (is_ours[fd]) {
            dup3(dead, fd, O_CLOEXEC);
        }
    }
    if (dead >= 0 && ((size_t)dead >= capacity || !is_ours[dead])) {
        close(dead);
    }
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, replace_in_child);
}

/* Notes a new socket, or passes a failure on. */
static int note(int fd)
{
    if (fd >= 0 && (size_t)fd >= capacity) {
        size_t wanted = 2 * (size_t)fd + 64;
        char *grown = realloc(is_ours, wanted);

        if (grown == NULL) {
            close(fd);
            errno = ENOMEM;
            return -1;
        }
        memset(grown + capacity, 0, wanted - capacity);
        is_ours = grown;
        capacity = wanted;
    }
    if (fd >= 0) {
        is_ours[fd] = 1;
        count++;
    }
    return fd;
}

int uct_tcp_socket(int family)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    lock();
    int fd = note(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    unlock();
    if (fd >= 0) { /* Accepted sockets inherit it. */
        uct_tcp_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
    return fd;
}

int uct_tcp_socket_accept(int listener)
{
    lock();
    int fd = note(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    unlock();
    return fd;
}

void uct_tcp_socket_close(int *fd_p)
{
    lock();
    if ((size_t)*fd_p < capacity && is_ours[*fd_p]) {
        is_ours[*fd_p] = 0;
        if (--count == 0) {
            free(is_ours);
            is_ours = NULL;
            capacity = 0;
        }
    }
    ucs_close_fd(fd_p);
    unlock();
}

void uct_tcp_socket_set(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof(value));
}

void uct_tcp_socket_keep_alive(int fd, double seconds)
{
    if (seconds <= MAX_KEEPALIVE_TIME) {
        int idle = ucs_max(1, (int)seconds / 2);
        int interval = ucs_max(1, (int)seconds / 8);
        int probes = ucs_max(2, ((int)seconds - idle) / interval);

        uct_tcp_socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle);
        uct_tcp_socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
        uct_tcp_socket_set(fd, IPPROTO_TCP, TCP_KEEPCNT, probes);
        uct_tcp_socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        /* Or else the probes of a peer that does not read would come to be two minutes apart. */
        uct_tcp_socket_set(fd, IPPROTO_TCP, RTO_MAX_OPTION, ucs_max(1, (int)seconds / 4) * 1000);
    }
}

void uct_tcp_socket_limit_silence(int fd, double seconds)
{
    if (seconds <= MAX_KEEPALIVE_TIME) {
        uct_tcp_socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, ucs_max(1, (int)seconds) * 1000);
    }
}

int uct_tcp_socket_window_fits(int fd, size_t length)
{
    /* Linux tells the window from 5.4 on. */
    struct tcp_info info = {.tcpi_snd_wnd = UINT32_MAX};
    int queued = 0;

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return info.tcpi_notsent_bytes == 0 && ioctl(fd, SIOCOUTQ, &queued) == 0 &&
           queued + length <= info.tcpi_snd_wnd;
}
