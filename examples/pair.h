/* Stands in for a launcher: starts a second process, and connects the two. */
#ifndef PAIR_H
#define PAIR_H

#include "common.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    pid_t child; /* 0 in the child */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
} pair_t;

static inline pair_t pair_start(uint64_t features)
{
    char theirs[16384];
    ucp_address_t *mine;
    size_t length;
    int ends[2];
    pair_t pair;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 || (pair.child = fork()) < 0) {
        perror("cannot start a second process");
        exit(EXIT_FAILURE);
    }
    int channel = ends[pair.child == 0];
    close(ends[pair.child != 0]);
    pair.worker = start(features, &pair.context);

    /* An address is plain bytes, which may travel by any means. */
    check(ucp_worker_get_address(pair.worker, &mine, &length), "get the address");
    if (write(channel, mine, length) < 0 || read(channel, theirs, sizeof(theirs)) <= 0) {
        check(UCS_ERR_IO_ERROR, "swap addresses");
    }
    ucp_worker_release_address(pair.worker, mine);
    close(channel);

    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (ucp_address_t *)theirs};
    check(ucp_ep_create(pair.worker, &params, &pair.ep), "create an endpoint");
    return pair;
}

/* Returns the exit status for main. */
static inline int pair_stop(pair_t *pair)
{
    int status = 0;

    finish(pair->worker, ucp_ep_close_nbx(pair->ep, &(ucp_request_param_t){0}), "close");
    ucp_worker_destroy(pair->worker);
    ucp_cleanup(pair->context);
    return pair->child != 0 && (wait(&status) < 0 || status != 0);
}

#endif
