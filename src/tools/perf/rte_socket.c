/* A client and a server joined by TCP, or by a socket pair if one is the other's child. */
#include <tools/common/cli.h>
#include <tools/perf/rte.h>

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The client waits longer, since its server may first be waiting on a stranger. */
#define SERVER_WAIT_SECONDS 3
#define CLIENT_WAIT_SECONDS 10
#define DEAD_HOST_SECONDS   20

static const char greeting[] = "Tern ucx_perftest, protocol 1\n";

static struct {
    int fd;
    char name[NI_MAXHOST + NI_MAXSERV];
    pid_t child; /* or 0 */
    pthread_t watcher;
    atomic_bool leaving;
} peer;

static _Noreturn void peer_lost(void)
{
    cli_fatal("the peer at %s is gone; see its output for the cause", peer.name);
}

static bool send_all(const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(
            send(peer.fd, (const char *)data + done, length - done, MSG_NOSIGNAL));
        if (count < 0) {
            return false;
        }
        done += count;
    }
    return true;
}

static void socket_send(const void *data, size_t length)
{
    if (!send_all(data, length)) {
        peer_lost();
    }
}

static bool socket_has_message(void)
{
    return poll(&(struct pollfd){.fd = peer.fd, .events = POLLIN}, 1, 0) > 0;
}

static void socket_recv(void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = TEMP_FAILURE_RETRY(recv(peer.fd, (char *)data + done, length - done, 0));
        if (count <= 0) {
            peer_lost();
        }
        done += count;
    }
}

/* A thread of its own sees the peer die wherever the test is waiting, at no cost to the loops. */
static void *watch_peer(void *arg)
{
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = peer.fd, .events = POLLRDHUP}, 1, -1));
    if (!atomic_load(&peer.leaving)) {
        peer_lost();
    }
    return arg;
}

static void socket_close(void)
{
    char goodbye = 0;

    /* The peer hangs up only once it has our goodbye, and so after this store. */
    atomic_store(&peer.leaving, true);
    socket_send(&goodbye, 1);
    socket_recv(&goodbye, 1);
    shutdown(peer.fd, SHUT_RDWR);
    pthread_join(peer.watcher, NULL);
    close(peer.fd);
    if (peer.child > 0) {
        TEMP_FAILURE_RETRY(waitpid(peer.child, NULL, 0));
    }
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof(value));
}

static void set_timeout(int name, int seconds)
{
    struct timeval timeout = {.tv_sec = seconds};

    setsockopt(peer.fd, SOL_SOCKET, name, &timeout, sizeof(timeout));
}

static bool greet(int seconds)
{
    char answer[sizeof(greeting) - 1];

    set_timeout(SO_RCVTIMEO, seconds);
    return send_all(greeting, sizeof(answer)) &&
           recv(peer.fd, answer, sizeof(answer), MSG_WAITALL) == sizeof(answer) &&
           memcmp(answer, greeting, sizeof(answer)) == 0;
}

static struct addrinfo *resolve(const char *host, unsigned port, int family)
{
    struct addrinfo hints = {
        .ai_flags = host ? 0 : AI_PASSIVE, .ai_family = family, .ai_socktype = SOCK_STREAM};
    struct addrinfo *list;
    char service[NI_MAXSERV];

    snprintf(service, sizeof(service), "%u", port);
    int error = getaddrinfo(host, service, &hints, &list);
    if (error) {
        cli_fatal("cannot find the server '%s': %s", host ? host : "", gai_strerror(error));
    }
    return list;
}

static void connect_to_server(const char *host, unsigned port, bool ipv6)
{
    struct addrinfo *list = resolve(host, port, ipv6 ? AF_INET6 : AF_UNSPEC);
    int error = ENOENT;

    snprintf(peer.name, sizeof(peer.name), "%s:%u", host, port);
    for (struct addrinfo *entry = list; entry && error; entry = entry->ai_next) {
        peer.fd = socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (peer.fd < 0) {
            error = errno;
            continue;
        }
        set_timeout(SO_SNDTIMEO, CLIENT_WAIT_SECONDS);
        error = connect(peer.fd, entry->ai_addr, entry->ai_addrlen) ? errno : 0;
        if (error) {
            close(peer.fd);
        }
    }
    freeaddrinfo(list);

    if (error) {
        cli_fatal("cannot connect to %s: %s; start the server first, with the same -p and -6",
                  peer.name, strerror(error == EINPROGRESS ? ETIMEDOUT : error));
    }
    if (!greet(CLIENT_WAIT_SECONDS)) {
        cli_fatal("%s did not answer as this version of Tern's ucx_perftest; run it on both sides",
                  peer.name);
    }
}

static bool accept_client(int listener)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof(address);
    char host[NI_MAXHOST] = "", service[NI_MAXSERV] = "";

    peer.fd =
        TEMP_FAILURE_RETRY(accept4(listener, (struct sockaddr *)&address, &length, SOCK_CLOEXEC));
    if (peer.fd < 0) {
        cli_fatal("cannot accept a connection: %s", strerror(errno));
    }
    getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), service, sizeof(service),
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(peer.name, sizeof(peer.name), "%s:%s", host, service);
    return greet(SERVER_WAIT_SECONDS);
}

static void wait_for_client(unsigned port, bool ipv6)
{
    struct addrinfo *any = resolve(NULL, port, ipv6 ? AF_INET6 : AF_INET);
    int listener = socket(any->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listener < 0 || bind(listener, any->ai_addr, any->ai_addrlen) || listen(listener, 16)) {
        cli_fatal("cannot listen on port %u: %s; choose another with -p", port, strerror(errno));
    }
    freeaddrinfo(any);

    printf("Waiting for connection...\n");
    fflush(stdout);
    while (!accept_client(listener)) {
        cli_error("dropped %s, which is not this version of Tern's ucx_perftest (UCX's cannot pair "
                  "with it); still waiting",
                  peer.name);
        close(peer.fd);
    }
    printf("Accepted connection from %s\n", peer.name);
    close(listener);
}

static perf_rte_t start_watching(perf_role_t role, bool describes_tests)
{
    int error = pthread_create(&peer.watcher, NULL, watch_peer, NULL);

    if (error) {
        cli_fatal("cannot start a thread: %s", strerror(error));
    }
    return (perf_rte_t){.role = role,
                        .describes_tests = describes_tests,
                        .send = socket_send,
                        .has_message = socket_has_message,
                        .recv = socket_recv,
                        .close = socket_close};
}

perf_rte_t perf_rte_fork(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        (peer.child = fork()) < 0) {
        cli_fatal("cannot start the other side: %s", strerror(errno));
    }
    peer.fd = ends[peer.child == 0];
    close(ends[peer.child != 0]);
    snprintf(peer.name, sizeof(peer.name), "pid %d", peer.child ? peer.child : getppid());
    return start_watching(peer.child ? PERF_CLIENT : PERF_SERVER, false);
}

perf_rte_t perf_rte_socket(const char *host, unsigned port, bool ipv6)
{
    if (host) {
        connect_to_server(host, port, ipv6);
    } else {
        wait_for_client(port, ipv6);
    }

    set_timeout(SO_RCVTIMEO, 0);
    set_timeout(SO_SNDTIMEO, 0);
    set_option(peer.fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(peer.fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(peer.fd, IPPROTO_TCP, TCP_KEEPIDLE, DEAD_HOST_SECONDS / 4);
    set_option(peer.fd, IPPROTO_TCP, TCP_KEEPINTVL, DEAD_HOST_SECONDS / 4);
    set_option(peer.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, DEAD_HOST_SECONDS * 1000);
    return start_watching(host ? PERF_CLIENT : PERF_SERVER, host == NULL);
}
