#ifndef UCS_DEBUG_LOG_H
#define UCS_DEBUG_LOG_H

#include <ucs/config/types.h>
#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* Lets every level through until the settings have been read, which the first message does. */
extern int ucs_log_level_limit;
extern const char *ucs_log_level_names[];

/* Opens stdout, stderr (also for ""), or a file name pattern for appending. If that fails, it
 * gives a message that names the variable, and stderr. */
int ucs_log_open_output(const char *variable, const char *name);

/* Applies UCX_LOG_LEVEL and UCX_LOG_FILE. */
void ucs_log_open(ucs_log_level_t level, const char *file);

/* Reads the settings if need be, and compares with UCX_LOG_LEVEL. */
int ucs_log_check_level(ucs_log_level_t level);

/* Writes one line in one write. Keeps errno, and understands %m. */
void ucs_log_write(const char *file, unsigned line, ucs_log_level_t level, const char *format, ...)
    __attribute__((cold, format(printf, 4, 5)));

void ucs_log_abort(const char *file, unsigned line, const char *format, ...)
    __attribute__((cold, noreturn, format(printf, 3, 4)));

static inline int ucs_log_is_enabled(ucs_log_level_t level)
{
    return (int)level <= __atomic_load_n(&ucs_log_level_limit, __ATOMIC_RELAXED) &&
           ucs_log_check_level(level);
}

/* The arguments are evaluated only if the message will be written. */
#define ucs_log(level, ...)                                                                        \
    (ucs_log_is_enabled(level) ? ucs_log_write(__FILE__, __LINE__, level, __VA_ARGS__) : (void)0)

#define ucs_fatal(...) ucs_log_abort(__FILE__, __LINE__, __VA_ARGS__)
#define ucs_error(...) ucs_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define ucs_warn(...)  ucs_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define ucs_diag(...)  ucs_log(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)
#define ucs_info(...)  ucs_log(UCS_LOG_LEVEL_INFO, __VA_ARGS__)
#define ucs_debug(...) ucs_log(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)

END_C_DECLS

#endif
