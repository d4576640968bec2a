/* What the files of this folder share. */
#ifndef UCS_CONFIG_INTERNAL_H
#define UCS_CONFIG_INTERNAL_H

#include <ucs/config/parser.h>

#define UCS_CONFIG_NAME_MAX  256
#define UCS_CONFIG_DEPTH_MAX 8

/* A field that holds a value, and the tables that enclose it. */
typedef struct {
    const ucs_config_field_t *field;
    size_t offset;                              /* in the outermost options struct */
    const char *prefixes[UCS_CONFIG_DEPTH_MAX]; /* outermost first, which is the one that wins */
    unsigned depth;                             /* at least 1 */
} ucs_config_leaf_t;

typedef ucs_status_t (*ucs_config_visit_t)(const ucs_config_leaf_t *leaf, void *arg);

/* A setting of a file. */
typedef struct ucs_config_line {
    struct ucs_config_line *next;
    const char *value;
    const char *origin; /* path:line */
    char name[];
} ucs_config_line_t;

/* Visits the leaves in order, until a visit returns other than UCS_OK. */
ucs_status_t ucs_config_walk(const ucs_config_field_t *fields, const char *prefix,
                             ucs_config_visit_t visit, void *arg);

/* Writes the leaf's variable for one of its prefixes into UCS_CONFIG_NAME_MAX bytes. */
char *ucs_config_leaf_name(const ucs_config_leaf_t *leaf, unsigned level, const char *env_prefix,
                           char *name);

/* Whether a pattern names the leaf under any prefix, or with bare under none. */
int ucs_config_leaf_matches(const ucs_config_leaf_t *leaf, const char *pattern, int bare);

/* A failure leaves nothing to release. */
ucs_status_t ucs_config_set_defaults(void *opts, const ucs_config_field_t *fields);

/* "UCX_" for "MPI_UCX_"; a plain prefix is its own base. */
const char *ucs_config_base_prefix(const char *env_prefix);

/* Whether this is the first call with this text. Keeps a message from being repeated. */
int ucs_config_first_time(const char *text);

/* Whether a table knows a variable, under any application's prefix. If not, adds to hint what may
 * have been meant. */
int ucs_config_is_known(const char *name, char *hint, size_t size);

/* The settings of a file, the last one first. */
ucs_config_line_t *ucs_config_parse_file(const char *path, ucs_config_line_t *earlier);

/* Reads ucx.conf from all its places. Called once, by ucs_global_opts. */
void ucs_config_load_files(void);
const ucs_config_line_t *ucs_config_file_lines(void);

/* A variable's value in the environment, or else in ucx.conf, or NULL. Gives origin for a file's.
 */
const char *ucs_config_lookup(const char *name, const char **origin);

#endif
