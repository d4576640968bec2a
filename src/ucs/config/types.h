#ifndef UCS_CONFIG_TYPES_H
#define UCS_CONFIG_TYPES_H

#include <sys/socket.h>
#include <ucs/sys/compiler_def.h>

/* From the rarest messages to the most frequent. */
typedef enum {
    UCS_LOG_LEVEL_FATAL,
    UCS_LOG_LEVEL_ERROR,
    UCS_LOG_LEVEL_WARN,
    UCS_LOG_LEVEL_DIAG,
    UCS_LOG_LEVEL_INFO,
    UCS_LOG_LEVEL_DEBUG,
    UCS_LOG_LEVEL_TRACE,
    UCS_LOG_LEVEL_TRACE_REQ,
    UCS_LOG_LEVEL_TRACE_DATA,
    UCS_LOG_LEVEL_TRACE_ASYNC,
    UCS_LOG_LEVEL_TRACE_FUNC,
    UCS_LOG_LEVEL_TRACE_POLL,
    UCS_LOG_LEVEL_LAST,
    UCS_LOG_LEVEL_PRINT /* shown at every level */
} ucs_log_level_t;

typedef struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char name[16];
    const char *file_filter; /* a glob over source file names */
} ucs_log_component_config_t;

/* How an async context's handlers get to run. */
typedef enum {
    UCS_ASYNC_MODE_SIGNAL,
    UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_SPINLOCK = UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_MUTEX,
    UCS_ASYNC_MODE_POLL,
    UCS_ASYNC_MODE_LAST
} ucs_async_mode_t;

typedef enum ucs_ternary_auto_value {
    UCS_NO,
    UCS_YES, /* fail if it cannot be had */
    UCS_TRY, /* go on without it if it cannot be had */
    UCS_AUTO,
    UCS_TERNARY_LAST
} ucs_ternary_auto_value_t;

typedef enum ucs_on_off_auto_value {
    UCS_CONFIG_OFF,
    UCS_CONFIG_ON,
    UCS_CONFIG_AUTO,
    UCS_CONFIG_ON_OFF_LAST
} ucs_on_off_auto_value_t;

/* What to show when settings are printed. */
typedef enum {
    UCS_CONFIG_PRINT_CONFIG = UCS_BIT(0), /* NAME=value lines */
    UCS_CONFIG_PRINT_HEADER = UCS_BIT(1), /* the title */
    UCS_CONFIG_PRINT_DOC = UCS_BIT(2),
    UCS_CONFIG_PRINT_HIDDEN = UCS_BIT(3),
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = UCS_BIT(4) /* a # before each unchanged value */
} ucs_config_print_flags_t;

/* The type of a parsed list setting, whose elements are in the field `name`. */
#define UCS_CONFIG_ARRAY_FIELD(type, name)                                                         \
    struct {                                                                                       \
        type *name; /* NOLINT(bugprone-macro-parentheses): a declaration */                        \
        unsigned count;                                                                            \
        unsigned truncated;                                                                        \
    }
#define UCS_CONFIG_STRING_ARRAY_FIELD(name) UCS_CONFIG_ARRAY_FIELD(char *, name)

typedef UCS_CONFIG_STRING_ARRAY_FIELD(names) ucs_config_names_array_t;

typedef enum {
    UCS_CONFIG_ALLOW_LIST_ALLOW_ALL, /* "all" */
    UCS_CONFIG_ALLOW_LIST_ALLOW,     /* "a,b" */
    UCS_CONFIG_ALLOW_LIST_NEGATE     /* "^a,b" */
} ucs_config_allow_list_mode_t;

typedef struct {
    ucs_config_names_array_t array;
    ucs_config_allow_list_mode_t mode;
} ucs_config_allow_list_t;

/* A borrowed socket address. */
typedef struct ucs_sock_addr {
    const struct sockaddr *addr;
    socklen_t addrlen;
} ucs_sock_addr_t;

#endif
