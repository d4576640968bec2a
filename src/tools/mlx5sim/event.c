/* Event channels, which programs read as they would the kernel's, and who hears which event. */
#include "fabric.h"

#include <fcntl.h>
#include <poll.h>
#include <rdma/ib_user_verbs.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a DEVX channel delivers: a cookie, and the device's event queue entry. */
struct devx_event {
    uint64_t cookie;
    uint8_t reserved0, type, reserved1[54];
    __be32 number;
    uint32_t reserved2;
};

struct event {
    TAILQ_ENTRY(event) link;
    size_t size;
    uint8_t bytes[sizeof(struct devx_event)];
};

TAILQ_HEAD(event_list, event);

struct channel {
    struct object object;
    LIST_ENTRY(channel) link;
    enum channel_type type;
    int writer;
    struct stat reader;
    struct event_list backlog; /* what the descriptor had no room for */
};

static LIST_HEAD(, channel) channels;
static unsigned backlog_size;

static void queue_event(struct event_list *list, const void *bytes, size_t size)
{
    struct event *event = allocate(sizeof(*event));

    event->size = size;
    memcpy(event->bytes, bytes, size);
    TAILQ_INSERT_TAIL(list, event, link);
    backlog_size++;
}

static void drop_event(struct event_list *list, struct event *event)
{
    TAILQ_REMOVE(list, event, link);
    free(event);
    backlog_size--;
}

static void flush(struct channel *channel)
{
    struct event *event, *next;

    TAILQ_FOREACH_SAFE(event, &channel->backlog, link, next) {
        if (write(channel->writer, event->bytes, event->size) < 0 && errno == EAGAIN) {
            return;
        }
        drop_event(&channel->backlog, event);
    }
}

static void channel_finish(struct object *object)
{
    struct channel *channel = (struct channel *)object;

    close(channel->writer);
    channel->writer = -1;
    flush(channel);
    LIST_REMOVE(channel, link);
}

/* A program destroys a channel by closing it, with no command. */
static void destroy_closed_channels(const struct context *context)
{
    struct channel *channel, *next;

    LIST_FOREACH_SAFE(channel, &channels, link, next) {
        if (channel->object.context == context &&
            poll(&(struct pollfd){.fd = channel->writer}, 1, 0) > 0) {
            object_destroy(&channel->object);
        }
    }
}

/* A verbs channel is a pipe, which can be opened again to take events back. A DEVX channel must
 * give one event for each read, whatever the size of the reader's buffer. */
uint32_t channel_create(struct context *context, enum channel_type type, int *reader)
{
    int ends[2];

    destroy_closed_channels(context);
    if (type == CHANNEL_VERBS ? pipe2(ends, O_CLOEXEC)
                              : socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
        return 0;
    }

    struct channel *channel = object_create(context, KIND_CHANNEL, sizeof(*channel));
    channel->object.finish = channel_finish;
    channel->type = type;
    channel->writer = ends[1];
    fcntl(channel->writer, F_SETFL, O_NONBLOCK);
    fstat(ends[0], &channel->reader);
    TAILQ_INIT(&channel->backlog);
    LIST_INSERT_HEAD(&channels, channel, link);
    *reader = ends[0];
    return channel->object.number;
}

struct object *channel_by_fd(struct context *context, int fd)
{
    struct channel *channel;
    struct stat status = {0};
    char path[48];

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", context->pid, fd);
    stat(path, &status);
    LIST_FOREACH(channel, &channels, link) {
        if (channel->object.context == context && channel->reader.st_ino == status.st_ino &&
            channel->reader.st_dev == status.st_dev) {
            return &channel->object;
        }
    }
    refuse(context, RULE_OBJECT, "descriptor %d is no event channel of this context", fd);
    return NULL;
}

void channel_write(struct context *context, uint32_t number, const void *event, size_t size)
{
    struct channel *channel = object_on(context->device, KIND_CHANNEL, number);

    if (channel != NULL) {
        queue_event(&channel->backlog, event, size);
        flush(channel);
    }
}

unsigned channel_withdraw(struct context *context, uint32_t number, uint64_t name, size_t size)
{
    struct channel *channel = object_on(context->device, KIND_CHANNEL, number);
    struct event_list unread = TAILQ_HEAD_INITIALIZER(unread);
    struct event *event, *next;
    uint8_t bytes[sizeof(event->bytes)];
    unsigned count = 0;
    char path[32];

    if (channel == NULL) {
        return 0;
    }
    snprintf(path, sizeof(path), "/proc/self/fd/%d", channel->writer);
    int reader = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    while (read(reader, bytes, size) == (ssize_t)size) {
        queue_event(&unread, bytes, size);
    }
    close(reader);
    TAILQ_CONCAT(&unread, &channel->backlog, link);
    TAILQ_FOREACH_SAFE(event, &unread, link, next) {
        if (memcmp(event->bytes, &name, sizeof(name)) == 0) {
            drop_event(&unread, event);
            count++;
        }
    }
    TAILQ_CONCAT(&channel->backlog, &unread, link);
    flush(channel);
    return count;
}

/* Returns whether events are still waiting. */
bool channels_progress(void)
{
    struct channel *channel;

    if (backlog_size > 0) {
        LIST_FOREACH(channel, &channels, link) {
            flush(channel);
        }
    }
    return backlog_size > 0;
}

static void tell_subscribers(struct object *object, unsigned type)
{
    for (unsigned i = 0; i < object->subscription_count; i++) {
        const struct subscription *wish = &object->subscriptions[i];
        struct channel *channel = object_on(object->context->device, KIND_CHANNEL, wish->channel);
        struct devx_event event = {
            .cookie = wish->cookie, .type = type, .number = htobe32(object->number)};

        if (wish->event == type && channel != NULL) {
            channel_write(object->context, wish->channel, &event,
                          channel->type == CHANNEL_DEVX ? sizeof(event) : sizeof(event.cookie));
        }
    }
}

static void tell_verbs(struct context *context, uint64_t element, enum ibv_event_type type)
{
    struct ib_uverbs_async_event_desc event = {.element = element, .event_type = type};

    channel_write(context, context->async_channel, &event, sizeof(event));
}

void event_raise(struct object *object, unsigned event)
{
    static const enum ibv_event_type verbs_types[] = {
        [UCT_MLX5_EVENT_COMM_ESTABLISHED] = IBV_EVENT_COMM_EST,
        [UCT_MLX5_EVENT_CQ_ERROR] = IBV_EVENT_CQ_ERR,
        [UCT_MLX5_EVENT_WQ_FATAL] = IBV_EVENT_QP_FATAL,
        [UCT_MLX5_EVENT_WQ_INVALID_REQUEST] = IBV_EVENT_QP_REQ_ERR,
        [UCT_MLX5_EVENT_WQ_ACCESS_ERROR] = IBV_EVENT_QP_ACCESS_ERR,
        [UCT_MLX5_EVENT_SRQ_LAST_WQE] = IBV_EVENT_QP_LAST_WQE_REACHED,
        [UCT_MLX5_EVENT_SRQ_LIMIT] = IBV_EVENT_SRQ_LIMIT_REACHED,
    };

    tell_subscribers(object, event);
    if (object->user_handle != 0 && event != UCT_MLX5_EVENT_COMPLETION &&
        event < COUNT_OF(verbs_types)) {
        object->async_events++;
        tell_verbs(object->context, object->user_handle, verbs_types[event]);
    }
}

void event_port_change(struct device *device)
{
    enum {
        PORT = 1
    };
    struct context *context;

    LIST_FOREACH(context, &fabric.contexts, link) {
        if (context->device == device) {
            tell_verbs(context, PORT, device->down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
        }
    }
}

/* On destroying an object, libibverbs waits until this many of its events are acknowledged. */
uint32_t event_count_delivered(struct object *object)
{
    if (object->async_events > 0) {
        object->async_events -=
            channel_withdraw(object->context, object->context->async_channel, object->user_handle,
                             sizeof(struct ib_uverbs_async_event_desc));
    }
    return object->async_events;
}
