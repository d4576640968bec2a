/*
 * Sockets that exchange short messages on the service thread, for handshakes and for the connection
 * manager. Except for an agent's init and cleanup, calls and callbacks hold the async context.
 */
#ifndef UCT_TCP_DIALOG_H
#define UCT_TCP_DIALOG_H

#include <ucs/async/async.h>
#include <ucs/time/time.h>
#include <uct/tcp/socket.h>
#include <uct/tcp/wire.h>

#define UCT_TCP_CONNECT_TIMEOUT (60 * UCS_NSEC_PER_SEC)

/* Runs any number of alarms on one timer, since a timer takes a descriptor. */
typedef struct uct_tcp_agent {
    ucs_async_context_t *async;
    ucs_async_timer_t timer;
    ucs_list_link_t alarms; /* the earliest first */
} uct_tcp_agent_t;

typedef struct uct_tcp_alarm {
    ucs_list_link_t list;
    ucs_time_t deadline;
    void (*cb)(void *arg);
    void *arg;
} uct_tcp_alarm_t;

typedef struct uct_tcp_dialog uct_tcp_dialog_t;

/* May close the dialog. ENDED is the last event; CONNECTED comes only if nothing was said yet. */
typedef void (*uct_tcp_dialog_cb_t)(uct_tcp_dialog_t *dialog, uct_tcp_event_t event);

struct uct_tcp_dialog {
    uct_tcp_agent_t *agent;
    uct_tcp_dialog_cb_t cb;
    void *owner;
    ucs_list_link_t list;  /* the owner's; closing unlinks it */
    uct_tcp_alarm_t alarm; /* ends the dialog, with ETIMEDOUT unless there is an error */
    int fd;
    int error;
    int connecting;
    int deferred; /* message is to be sent once connected */
    size_t received;
    uct_tcp_message_t message;
};

/* A listening socket. It keeps callers that have not spoken yet, few and for a short time. */
typedef struct uct_tcp_acceptor {
    uct_tcp_agent_t *agent;
    /* Gets a caller's first message, and its dialog, whose owner is still the acceptor. */
    uct_tcp_dialog_cb_t cb;
    int fd;
    int starved;
    ucs_list_link_t strangers; /* the oldest first */
    uct_tcp_alarm_t resume;
} uct_tcp_acceptor_t;

ucs_status_t uct_tcp_agent_init(uct_tcp_agent_t *agent, ucs_async_context_t *async);
void uct_tcp_agent_cleanup(uct_tcp_agent_t *agent);

void uct_tcp_alarm_init(uct_tcp_alarm_t *alarm, void (*cb)(void *arg), void *arg);
void uct_tcp_alarm_set(uct_tcp_agent_t *agent, uct_tcp_alarm_t *alarm, ucs_time_t delay);
void uct_tcp_alarm_cancel(uct_tcp_alarm_t *alarm);

/* Takes the socket, even if it returns NULL for want of memory. */
uct_tcp_dialog_t *uct_tcp_dialog_open(uct_tcp_agent_t *agent, int fd, uct_tcp_dialog_cb_t cb,
                                      void *owner);

/* A dialog starts with one of the first two. Failures come later, as ENDED. */
void uct_tcp_dialog_listen(uct_tcp_dialog_t *dialog);
void uct_tcp_dialog_connect(uct_tcp_dialog_t *dialog, const struct sockaddr *address);
void uct_tcp_dialog_say(uct_tcp_dialog_t *dialog, uct_tcp_event_t type, const void *body,
                        size_t length);

/* Hears nothing more, and gives ENDED with this errno value soon. */
void uct_tcp_dialog_abort(uct_tcp_dialog_t *dialog, int error);

/* Frees the dialog and returns its socket, of which nothing past the last message was read. */
int uct_tcp_dialog_release(uct_tcp_dialog_t *dialog);
void uct_tcp_dialog_close(uct_tcp_dialog_t *dialog);
void uct_tcp_dialog_close_all(ucs_list_link_t *dialogs);

/* Returns 0, or an errno value with acceptor->fd at -1. */
int uct_tcp_acceptor_open(uct_tcp_acceptor_t *acceptor, uct_tcp_agent_t *agent,
                          const struct sockaddr *address, int backlog, uct_tcp_dialog_cb_t cb);
void uct_tcp_acceptor_close(uct_tcp_acceptor_t *acceptor);

#endif
