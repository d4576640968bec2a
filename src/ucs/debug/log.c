#include <ucs/config/global_opts.h>
#include <ucs/debug/log.h>
#include <ucs/sys/string.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const char *ucs_log_level_names[UCS_LOG_LEVEL_PRINT + 1] = {
    "FATAL", "ERROR", "WARN",  "DIAG", "INFO", "DEBUG", "TRACE",
    "REQ",   "DATA",  "ASYNC", "FUNC", "POLL", NULL,    "PRINT"};

int ucs_log_level_limit = UCS_LOG_LEVEL_LAST;

static int log_fd = STDERR_FILENO;

int ucs_log_open_output(const char *variable, const char *name)
{
    char path[PATH_MAX];

    if (!*name || !strcasecmp(name, "stderr")) {
        return STDERR_FILENO;
    }
    if (!strcasecmp(name, "stdout")) {
        return STDOUT_FILENO;
    }

    ucs_string_fill_template(name, path, sizeof(path));
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd >= 0) {
        return fd;
    }
    ucs_error("%s: cannot open '%s': %m; writing to stderr instead", variable, path);
    return STDERR_FILENO;
}

void ucs_log_open(ucs_log_level_t level, const char *file)
{
    __atomic_store_n(&ucs_log_level_limit, level, __ATOMIC_RELAXED);
    log_fd = ucs_log_open_output("UCX_LOG_FILE", file);
}

int ucs_log_check_level(ucs_log_level_t level)
{
    int saved_errno = errno;
    int enabled = level <= ucs_global_opts()->log_level;

    errno = saved_errno;
    return enabled;
}

static void write_line(const char *file, unsigned line, ucs_log_level_t level, const char *format,
                       va_list args)
{
    char text[PIPE_BUF]; /* the most that a pipe shared by many ranks keeps in one piece */
    char host[HOST_NAME_MAX + 1] = "";
    int saved_errno = errno;
    struct timespec now;

    ucs_global_opts();
    clock_gettime(CLOCK_REALTIME, &now);
    gethostname(host, sizeof(host) - 1);
    size_t length = snprintf(text, sizeof(text), "[%ld.%06ld] [%s:%d] %17.255s:%-4u UCX  %-5s ",
                             (long)now.tv_sec, now.tv_nsec / 1000, host, getpid(), basename(file),
                             line, ucs_log_level_names[level]);
    size_t room = sizeof(text) - length;

    errno = saved_errno;
    if (vsnprintf(text + length, room, format, args) >= (int)room) {
        ucs_strncpy_safe(text + sizeof(text) - sizeof("..."), "...", sizeof("..."));
    }

    /* A user's text must not forge a line, or steer the terminal. */
    for (; text[length]; length++) {
        if ((unsigned char)text[length] < ' ') {
            text[length] = ' ';
        }
    }
    text[length++] = '\n';

    ssize_t written UCS_V_UNUSED = TEMP_FAILURE_RETRY(write(log_fd, text, length));
    errno = saved_errno;
}

void ucs_log_write(const char *file, unsigned line, ucs_log_level_t level, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(file, line, level, format, args);
    va_end(args);
}

void ucs_log_abort(const char *file, unsigned line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(file, line, UCS_LOG_LEVEL_FATAL, format, args);
    va_end(args);
    abort();
}
