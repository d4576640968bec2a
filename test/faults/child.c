#include "child.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

child_t spawn(void)
{
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0 && fflush(stdout) == 0);
    pid_t pid = fork();
    CHECK(pid >= 0);
    close(ends[pid != 0]);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        forget_nodes();
    }
    return (child_t){pid, ends[pid == 0]};
}

void tell(const child_t *child, const void *bytes, size_t length)
{
    CHECK(send(child->line, bytes, length, MSG_NOSIGNAL) == (ssize_t)length);
}

blob_t hear(const child_t *child)
{
    blob_t blob;

    for (double since = now(); poll(&(struct pollfd){child->line, POLLIN, 0}, 1, 0) <= 0;) {
        keep_waiting(since);
    }
    ssize_t length = recv(child->line, blob.bytes, sizeof(blob.bytes), 0);
    CHECK(length > 0);
    blob.length = length;
    return blob;
}

void join(const child_t *child, bool may_be_killed)
{
    int status = -1;

    for (double since = now(); waitpid(child->pid, &status, WNOHANG) == 0;) {
        keep_waiting(since);
    }
    close(child->line);
    CHECK(status == 0 || (may_be_killed && status == SIGKILL));
}

void murder(const child_t *child)
{
    CHECK(kill(child->pid, SIGKILL) == 0);
    join(child, true);
}

blob_t trade_addresses(const child_t *child, const node_t *node)
{
    tell(child, node->address.bytes, node->address.length);
    return hear(child);
}

void meet(const child_t *child)
{
    tell(child, "", 1);
    hear(child);
}
