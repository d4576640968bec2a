#include <uct/tcp/dialog.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <string.h>

#define MAX_STRANGERS 128
#define STRANGER_TIME (10 * UCS_NSEC_PER_SEC)
#define CROWDED_TIME  (1 * UCS_NSEC_PER_SEC) /* instead, while others wait for its place */
#define PAUSE_TIME    (20 * UCS_NSEC_PER_MSEC)

static void on_stranger(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    uct_tcp_acceptor_t *acceptor = dialog->owner;

    if (event == UCT_TCP_ENDED) {
        ucs_debug("tcp: dropped a caller that did not introduce itself: %s",
                  strerror(dialog->error));
        uct_tcp_dialog_close(dialog);
    } else {
        uct_tcp_alarm_cancel(&dialog->alarm);
        ucs_list_del_init(&dialog->list);
        acceptor->cb(dialog, event);
    }
}

static int drop_oldest(uct_tcp_acceptor_t *acceptor)
{
    if (ucs_list_is_empty(&acceptor->strangers)) {
        return 0;
    }

    uct_tcp_dialog_t *oldest = ucs_list_head(&acceptor->strangers, uct_tcp_dialog_t, list);
    if (oldest->alarm.deadline > ucs_time_deadline(STRANGER_TIME - CROWDED_TIME)) {
        return 0;
    }
    uct_tcp_dialog_close(oldest);
    return 1;
}

/* Callers wait in the kernel's backlog meanwhile. */
static void pause_accepting(uct_tcp_acceptor_t *acceptor)
{
    ucs_async_modify_handler(acceptor->fd, 0);
    uct_tcp_alarm_set(acceptor->agent, &acceptor->resume, PAUSE_TIME);
}

static void resume_accepting(void *arg)
{
    uct_tcp_acceptor_t *acceptor = arg;

    ucs_async_modify_handler(acceptor->fd, UCS_EVENT_SET_EVREAD);
}

/* accept(2) passes on the errors of the connection that it took. */
static int is_callers_fault(int error)
{
    return error == EAGAIN || error == ECONNABORTED || error == ENETDOWN || error == EPROTO ||
           error == ENOPROTOOPT || error == EHOSTDOWN || error == ENONET || error == EHOSTUNREACH ||
           error == EOPNOTSUPP || error == ENETUNREACH;
}

static void on_caller(int listener, ucs_event_set_types_t events UCS_V_UNUSED, void *arg)
{
    uct_tcp_acceptor_t *acceptor = arg;

    if (ucs_list_length(&acceptor->strangers) >= MAX_STRANGERS && !drop_oldest(acceptor)) {
        pause_accepting(acceptor);
        return;
    }

    int fd = uct_tcp_socket_accept(listener);
    if (fd >= 0) {
        uct_tcp_dialog_t *dialog = uct_tcp_dialog_open(acceptor->agent, fd, on_stranger, acceptor);

        if (dialog != NULL) {
            ucs_list_add_tail(&acceptor->strangers, &dialog->list);
            uct_tcp_alarm_set(acceptor->agent, &dialog->alarm, STRANGER_TIME);
            uct_tcp_dialog_listen(dialog);
        }
    } else if (!is_callers_fault(errno)) {
        if (!acceptor->starved) {
            acceptor->starved = 1;
            ucs_warn("tcp: cannot accept a connection, so peers must wait: %m; raise ulimit -n");
        }
        if (!drop_oldest(acceptor)) {
            pause_accepting(acceptor);
        }
    }
}

int uct_tcp_acceptor_open(uct_tcp_acceptor_t *acceptor, uct_tcp_agent_t *agent,
                          const struct sockaddr *address, int backlog, uct_tcp_dialog_cb_t cb)
{
    int fd = uct_tcp_socket(address->sa_family);
    size_t size = 0;
    int error = 0;

    *acceptor = (uct_tcp_acceptor_t){.agent = agent, .cb = cb, .fd = fd};
    if (fd < 0) {
        return errno;
    }
    ucs_list_head_init(&acceptor->strangers);
    uct_tcp_alarm_init(&acceptor->resume, resume_accepting, acceptor);

    /* So that a server can restart while its old connections die out. */
    uct_tcp_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->sa_family == AF_INET6) {
        uct_tcp_socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    }
    ucs_sockaddr_sizeof(address, &size);
    if (bind(fd, address, size) != 0 || listen(fd, backlog) != 0) {
        error = errno;
    } else if (ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, fd, UCS_EVENT_SET_EVREAD,
                                           on_caller, acceptor, agent->async) != UCS_OK) {
        error = ENOMEM;
    }
    if (error != 0) {
        uct_tcp_socket_close(&acceptor->fd);
    }
    return error;
}

void uct_tcp_acceptor_close(uct_tcp_acceptor_t *acceptor)
{
    if (acceptor->fd >= 0) {
        uct_tcp_dialog_close_all(&acceptor->strangers);
        uct_tcp_alarm_cancel(&acceptor->resume);
        ucs_async_remove_handler(acceptor->fd, 0);
        uct_tcp_socket_close(&acceptor->fd);
    }
}
