/* The tree of counters, and when and where it is reported. */
#include <ucs/stats/node.h>

#include <ucs/async/async.h>
#include <ucs/config/parser.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct {
    char *destination;
    char *trigger;
    unsigned format;
} config_t;

static const char *const format_names[] = {"text", "json", "summary", NULL};

static ucs_config_field_t fields[] = {
    {"STATS_DEST", "",
     "Where statistics go: stdout, stderr or file:<name>. In the name, %h stands for the\n"
     "host, %p for the process id and %e for the program. Empty turns them off.",
     offsetof(config_t, destination), UCS_CONFIG_TYPE_STRING},
    {"STATS_TRIGGER", "exit",
     "When statistics are written: exit, signal:<signal> or timer:<interval>.",
     offsetof(config_t, trigger), UCS_CONFIG_TYPE_STRING},
    {"STATS_FORMAT", "text",
     "How statistics are written. A summary has a line for each node that counted anything.",
     offsetof(config_t, format), UCS_CONFIG_TYPE_ENUM(format_names)},
    {NULL}};

static ucs_config_global_list_entry_t table = {
    .name = "Statistics", .table = fields, .size = sizeof(config_t)};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static ucs_stats_node_t root = {.children = UCS_LIST_INITIALIZER(&root.children, &root.children)};
static ucs_stats_format_t format;
static int output_fd = -1;
static int signal_fd = -1;
static int reports_at_exit;
static pthread_once_t started = PTHREAD_ONCE_INIT;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

void ucs_stats_dump(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = output_fd < 0 ? NULL : open_memstream(&text, &length);

    if (stream == NULL) {
        return;
    }
    lock();
    ucs_stats_format(stream, &root, format);
    unlock();
    fclose(stream);

    /* One write, so that the reports of many ranks do not mix. */
    if (TEMP_FAILURE_RETRY(write(output_fd, text, length)) < 0) {
        ucs_error("UCX_STATS_DEST: cannot write the statistics: %m");
    }
    free(text);
}

static void on_signal(int signo UCS_V_UNUSED)
{
    int saved_errno = errno;

    eventfd_write(signal_fd, 1);
    errno = saved_errno;
}

static void on_trigger(int id, ucs_event_set_types_t events UCS_V_UNUSED, void *arg UCS_V_UNUSED)
{
    eventfd_t count;

    if (id != signal_fd || eventfd_read(signal_fd, &count) == 0) {
        ucs_stats_dump();
    }
}

/* What follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static int set_trigger(const char *text)
{
    const char *signal_name = after(text, "signal:"), *interval = after(text, "timer:");
    double seconds;
    int number;

    if (signal_name != NULL && ucs_config_sscanf_signo(signal_name, &number, NULL)) {
        signal_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
        return ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, signal_fd, UCS_EVENT_SET_EVREAD,
                                           on_trigger, NULL, NULL) == UCS_OK &&
               sigaction(number,
                         &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                         NULL) == 0;
    }
    if (interval != NULL && ucs_config_sscanf_time(interval, &seconds, NULL) && seconds > 0) {
        return ucs_async_add_timer(UCS_ASYNC_MODE_THREAD, ucs_time_from_sec(seconds), on_trigger,
                                   NULL, NULL, &number) == UCS_OK;
    }
    reports_at_exit = 1;
    return strcasecmp(text, "exit") == 0 || text[0] == '\0';
}

static void start(void)
{
    config_t config;

    if (ucs_config_parser_fill_opts(&config, &table, UCS_DEFAULT_ENV_PREFIX, 1) != UCS_OK) {
        return;
    }

    const char *destination = ucs_string_trim(config.destination);
    const char *file = after(destination, "file:");
    format = config.format;
    if (file != NULL || !strcasecmp(destination, "stdout") || !strcasecmp(destination, "stderr")) {
        output_fd = ucs_log_open_output("UCX_STATS_DEST", file ? file : destination);
        if (!set_trigger(ucs_string_trim(config.trigger))) {
            ucs_error("UCX_STATS_TRIGGER: cannot use '%s'; write exit, signal:USR1 or timer:5s",
                      config.trigger);
        }
    } else if (destination[0] != '\0') {
        ucs_error("UCX_STATS_DEST: '%s' is not stdout, stderr or file:<name>", destination);
    }
    ucs_config_parser_release_opts(&config, fields);
}

ucs_stats_node_t *ucs_stats_node_create(const ucs_stats_class_t *cls, ucs_stats_node_t *parent,
                                        const uint64_t *counters, const char *name_format, ...)
{
    va_list args;

    pthread_once(&started, start);
    ucs_stats_node_t *node =
        output_fd < 0 ? NULL : calloc(1, sizeof(*node) + cls->num_counters * sizeof(uint64_t));
    if (node == NULL) {
        return NULL;
    }

    node->cls = cls;
    node->counters = counters;
    node->parent = parent ? parent : &root;
    ucs_list_head_init(&node->children);
    va_start(args, name_format);
    vsnprintf(node->name, sizeof(node->name), name_format, args);
    va_end(args);

    lock();
    ucs_list_add_tail(&node->parent->children, &node->link);
    unlock();
    return node;
}

/* Adds a node that has gone to a sibling of its kind that has too, if there is one. */
static void merge(ucs_stats_node_t *node)
{
    ucs_stats_node_t *twin, *child, *next;

    ucs_list_for_each(twin, &node->parent->children, link) {
        if (twin != node && twin->counters == twin->final && twin->cls == node->cls &&
            strcmp(twin->name, node->name) == 0) {
            break;
        }
    }
    if (twin == NULL) {
        return;
    }

    for (unsigned i = 0; i < node->cls->num_counters; i++) {
        twin->final[i] += node->final[i];
    }
    ucs_list_for_each_safe(child, next, &node->children, link) {
        child->parent = twin;
        ucs_list_add_tail(&twin->children, &child->link);
    }
    ucs_list_for_each_safe(child, next, &twin->children, link) {
        if (child->counters == child->final) {
            merge(child);
        }
    }
    ucs_list_del(&node->link);
    free(node);
}

void ucs_stats_node_destroy(ucs_stats_node_t *node)
{
    if (node == NULL) {
        return;
    }
    lock();
    for (unsigned i = 0; i < node->cls->num_counters; i++) {
        node->final[i] = node->counters[i];
    }
    node->counters = node->final;
    merge(node);
    unlock();
}

/* A child starts afresh at its first node, and never reports its parent's. */
static void reset_in_child(void)
{
    static ucs_stats_node_t inherited = {
        .children = UCS_LIST_INITIALIZER(&inherited.children, &inherited.children)};

    while (!ucs_list_is_empty(&root.children)) {
        ucs_stats_node_t *node = ucs_list_extract_head(&root.children, ucs_stats_node_t, link);

        node->parent = &inherited;
        ucs_list_add_tail(&inherited.children, &node->link);
    }
    if (output_fd > STDERR_FILENO) {
        close(output_fd);
    }
    ucs_close_fd(&signal_fd);
    output_fd = -1;
    reports_at_exit = 0;
    started = (pthread_once_t)PTHREAD_ONCE_INIT;
    unlock();
}

__attribute__((constructor)) static void on_load(void)
{
    ucs_config_register(&table);
    pthread_atfork(lock, unlock, reset_in_child);
}

__attribute__((destructor)) static void report_at_exit(void)
{
    if (reports_at_exit) {
        ucs_stats_dump();
    }
}
