#include <uct/tcp/dialog.h>

#include <ucs/sys/sock.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_SIZE offsetof(uct_tcp_message_t, body)

static void ring_alarms(void *arg)
{
    uct_tcp_agent_t *agent = arg;
    ucs_time_t now = ucs_get_time();

    while (!ucs_list_is_empty(&agent->alarms)) {
        uct_tcp_alarm_t *alarm = ucs_list_head(&agent->alarms, uct_tcp_alarm_t, list);

        if (alarm->deadline > now) {
            ucs_async_timer_arm(&agent->timer, alarm->deadline - now);
            return;
        }
        uct_tcp_alarm_cancel(alarm);
        alarm->cb(alarm->arg);
    }
}

ucs_status_t uct_tcp_agent_init(uct_tcp_agent_t *agent, ucs_async_context_t *async)
{
    agent->async = async;
    ucs_list_head_init(&agent->alarms);
    return ucs_async_timer_init(&agent->timer, ring_alarms, agent, async);
}

void uct_tcp_agent_cleanup(uct_tcp_agent_t *agent)
{
    ucs_async_timer_cleanup(&agent->timer);
}

void uct_tcp_alarm_init(uct_tcp_alarm_t *alarm, void (*cb)(void *arg), void *arg)
{
    *alarm = (uct_tcp_alarm_t){.cb = cb, .arg = arg};
    ucs_list_head_init(&alarm->list);
}

void uct_tcp_alarm_set(uct_tcp_agent_t *agent, uct_tcp_alarm_t *alarm, ucs_time_t delay)
{
    uct_tcp_alarm_cancel(alarm);
    alarm->deadline = ucs_time_deadline(delay);

    ucs_list_link_t *before = agent->alarms.prev;
    while (before != &agent->alarms &&
           ucs_container_of(before, uct_tcp_alarm_t, list)->deadline > alarm->deadline) {
        before = before->prev;
    }
    ucs_list_insert_after(before, &alarm->list);
    if (before == &agent->alarms) {
        ucs_async_timer_arm(&agent->timer, delay);
    }
}

void uct_tcp_alarm_cancel(uct_tcp_alarm_t *alarm)
{
    ucs_list_del_init(&alarm->list);
}

static void end(void *arg)
{
    uct_tcp_dialog_t *dialog = arg;

    dialog->error = dialog->error ? dialog->error : ETIMEDOUT;
    ucs_async_modify_handler(dialog->fd, 0);
    dialog->cb(dialog, UCT_TCP_ENDED);
}

void uct_tcp_dialog_abort(uct_tcp_dialog_t *dialog, int error)
{
    dialog->error = error;
    ucs_async_modify_handler(dialog->fd, 0);
    uct_tcp_alarm_set(dialog->agent, &dialog->alarm, 0);
}

static void mark_connected(uct_tcp_dialog_t *dialog)
{
    if (dialog->connecting) {
        dialog->connecting = 0;
        ucs_async_modify_handler(dialog->fd, UCS_EVENT_SET_EVREAD);
    }
}

/* A whole dialog fits the smallest socket buffer, so a message is never taken in part. */
static void send_message(uct_tcp_dialog_t *dialog, const uct_tcp_message_t *message)
{
    ssize_t size = HEADER_SIZE + message->length;
    ssize_t sent = send(dialog->fd, message, size, MSG_NOSIGNAL);

    if (sent == size) {
        mark_connected(dialog);
    } else if (sent < 0 && errno == EAGAIN && dialog->connecting) {
        memmove(&dialog->message, message, size);
        dialog->deferred = 1;
    } else {
        uct_tcp_dialog_abort(dialog, sent < 0 ? errno : ENOBUFS);
    }
}

static void finish_connect(uct_tcp_dialog_t *dialog)
{
    int error = 0;

    getsockopt(dialog->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    if (error != 0) {
        uct_tcp_dialog_abort(dialog, error);
    } else if (dialog->deferred) {
        send_message(dialog, &dialog->message);
    } else {
        mark_connected(dialog);
        dialog->cb(dialog, UCT_TCP_CONNECTED);
    }
}

/* Returns 0 for a whole message, or else an errno value. */
static int read_message(uct_tcp_dialog_t *dialog)
{
    uct_tcp_message_t *message = &dialog->message;

    for (;;) {
        size_t size = HEADER_SIZE;

        if (dialog->received >= HEADER_SIZE) {
            if (message->magic != UCT_TCP_MAGIC || message->version != UCT_TCP_VERSION ||
                message->type >= UCT_TCP_CONNECTED || message->length > UCT_TCP_MAX_BODY) {
                return EPROTO;
            }
            size += message->length;
        }
        if (dialog->received == size) {
            dialog->received = 0;
            return 0;
        }

        ssize_t count =
            recv(dialog->fd, (char *)message + dialog->received, size - dialog->received, 0);
        if (count <= 0) {
            return count < 0 ? errno : ECONNRESET;
        }
        dialog->received += count;
    }
}

static void on_event(int fd UCS_V_UNUSED, ucs_event_set_types_t events UCS_V_UNUSED, void *arg)
{
    uct_tcp_dialog_t *dialog = arg;

    if (dialog->connecting) {
        finish_connect(dialog);
        return;
    }

    int error = read_message(dialog);
    if (error == 0) {
        dialog->cb(dialog, dialog->message.type);
    } else if (error != EAGAIN) {
        dialog->error = error;
        uct_tcp_alarm_cancel(&dialog->alarm);
        end(dialog);
    }
}

uct_tcp_dialog_t *uct_tcp_dialog_open(uct_tcp_agent_t *agent, int fd, uct_tcp_dialog_cb_t cb,
                                      void *owner)
{
    uct_tcp_dialog_t *dialog = malloc(sizeof(*dialog));

    if (dialog != NULL) {
        *dialog = (uct_tcp_dialog_t){.agent = agent, .cb = cb, .owner = owner, .fd = fd};
        ucs_list_head_init(&dialog->list);
        uct_tcp_alarm_init(&dialog->alarm, end, dialog);
        if (ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, fd, 0, on_event, dialog,
                                        agent->async) == UCS_OK) {
            return dialog;
        }
    }
    free(dialog);
    uct_tcp_socket_close(&fd);
    return NULL;
}

void uct_tcp_dialog_listen(uct_tcp_dialog_t *dialog)
{
    ucs_async_modify_handler(dialog->fd, UCS_EVENT_SET_EVREAD);
}

void uct_tcp_dialog_connect(uct_tcp_dialog_t *dialog, const struct sockaddr *address)
{
    size_t size = 0;

    ucs_sockaddr_sizeof(address, &size);
    if (connect(dialog->fd, address, size) != 0 && errno != EINPROGRESS) {
        uct_tcp_dialog_abort(dialog, errno);
        return;
    }
    dialog->connecting = 1;
    ucs_async_modify_handler(dialog->fd, UCS_EVENT_SET_EVWRITE);
    uct_tcp_alarm_set(dialog->agent, &dialog->alarm, UCT_TCP_CONNECT_TIMEOUT);
}

void uct_tcp_dialog_say(uct_tcp_dialog_t *dialog, uct_tcp_event_t type, const void *body,
                        size_t length)
{
    uct_tcp_message_t message = {
        .magic = UCT_TCP_MAGIC, .version = UCT_TCP_VERSION, .type = type, .length = length};

    if (length > 0) {
        memcpy(message.body, body, length);
    }
    if (dialog->error == 0) {
        send_message(dialog, &message);
    }
}

int uct_tcp_dialog_release(uct_tcp_dialog_t *dialog)
{
    int fd = dialog->fd;

    ucs_async_remove_handler(fd, 0);
    uct_tcp_alarm_cancel(&dialog->alarm);
    ucs_list_del(&dialog->list);
    free(dialog);
    return fd;
}

void uct_tcp_dialog_close(uct_tcp_dialog_t *dialog)
{
    uct_tcp_socket_close(&(int){uct_tcp_dialog_release(dialog)});
}

void uct_tcp_dialog_close_all(ucs_list_link_t *dialogs)
{
    uct_tcp_dialog_t *dialog, *next;

    ucs_list_for_each_safe(dialog, next, dialogs, list) {
        uct_tcp_dialog_close(dialog);
    }
}
