#include "protocol.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int open_socket(const char *root, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (snprintf(address->sun_path, sizeof(address->sun_path), "%s/" SIM_SOCKET_NAME, root) >=
        (int)sizeof(address->sun_path)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

int protocol_connect(const char *root)
{
    struct sockaddr_un address;
    int fd = open_socket(root, &address);

    if (fd >= 0 && TEMP_FAILURE_RETRY(connect(fd, &address, sizeof(address))) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

int protocol_listen(const char *root)
{
    struct sockaddr_un address;
    int fd = open_socket(root, &address);

    if (fd >= 0 && (bind(fd, &address, sizeof(address)) != 0 || listen(fd, SOMAXCONN) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

int protocol_reply(int socket, const struct reply *reply, int fd)
{
    union descriptor_space space = {.header = {.cmsg_len = CMSG_LEN(sizeof(fd)),
                                               .cmsg_level = SOL_SOCKET,
                                               .cmsg_type = SCM_RIGHTS}};
    struct iovec body = {(void *)reply, sizeof(*reply)};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

    if (fd >= 0) {
        memcpy(CMSG_DATA(&space.header), &fd, sizeof(fd));
        message.msg_control = &space;
        message.msg_controllen = sizeof(space);
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -1 : 0;
}

int protocol_call(int socket, const struct request *request, struct reply *reply, int *fd)
{
    union descriptor_space space = {0};
    struct iovec body = {reply, sizeof(*reply)};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &space, .msg_controllen = sizeof(space)};

    *fd = -1;
    if (TEMP_FAILURE_RETRY(send(socket, request, sizeof(*request), MSG_NOSIGNAL)) < 0 ||
        TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != sizeof(*reply)) {
        return -1;
    }
    if (message.msg_flags & MSG_CTRUNC) {
        reply->error = EMFILE;
    } else if (message.msg_controllen > 0) {
        memcpy(fd, CMSG_DATA(&space.header), sizeof(*fd));
    }
    return 0;
}
