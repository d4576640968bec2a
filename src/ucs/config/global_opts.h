#ifndef UCS_CONFIG_GLOBAL_OPTS_H
#define UCS_CONFIG_GLOBAL_OPTS_H

#include <ucs/config/types.h>

typedef struct {
    ucs_log_level_t log_level;
    char *log_file;
    int warn_unused_env_vars;
    char *config_dir;
} ucs_global_opts_t;

/* The settings of the whole process. The first call reads them and ucx.conf, and opens the log. */
const ucs_global_opts_t *ucs_global_opts(void);

#endif
