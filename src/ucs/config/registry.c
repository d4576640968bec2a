/* The list of all tables, and the names that none of them knows. */
#include <ucs/config/global_opts.h>
#include <ucs/config/internal.h>
#include <ucs/debug/log.h>

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name;
    int known;
    size_t typos;
    char closest[UCS_CONFIG_NAME_MAX];
} guess_t;

typedef struct {
    char text[3072];
} unused_t;

ucs_list_link_t ucs_config_global_list = {&ucs_config_global_list, &ucs_config_global_list};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void ucs_config_register(ucs_config_global_list_entry_t *entry)
{
    pthread_mutex_lock(&lock);
    ucs_list_add_tail(&ucs_config_global_list, &entry->list);
    pthread_mutex_unlock(&lock);
}

void ucs_config_unregister(ucs_config_global_list_entry_t *entry)
{
    pthread_mutex_lock(&lock);
    ucs_list_del(&entry->list);
    pthread_mutex_unlock(&lock);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

int ucs_config_first_time(const char *text)
{
    static void *seen;
    char *copy = strdup(text);

    if (!copy) {
        return 1;
    }
    pthread_mutex_lock(&lock);
    char **entry = tsearch(copy, &seen, compare_texts);
    int kept = entry && *entry == copy;
    pthread_mutex_unlock(&lock);
    if (!kept) {
        free(copy);
    }
    return kept || !entry; // NOLINT(clang-analyzer-unix.Malloc): the tree holds the copy
}

static void walk_registered(ucs_config_visit_t visit, guess_t *guess)
{
    ucs_config_global_list_entry_t *entry;

    pthread_mutex_lock(&lock);
    ucs_list_for_each(entry, &ucs_config_global_list, list)
        ucs_config_walk(entry->table, entry->prefix, visit, guess);
    pthread_mutex_unlock(&lock);
}

static ucs_status_t match_leaf(const ucs_config_leaf_t *leaf, void *arg)
{
    guess_t *guess = arg;

    guess->known |= ucs_config_leaf_matches(leaf, guess->name, 1);
    return UCS_OK;
}

int ucs_config_global_list_has_field(const char *name)
{
    guess_t guess = {.name = name};

    walk_registered(match_leaf, &guess);
    return guess.known;
}

static ucs_status_t guess_leaf(const ucs_config_leaf_t *leaf, void *arg)
{
    guess_t *guess = arg;
    char name[UCS_CONFIG_NAME_MAX];

    for (unsigned level = 0; level < leaf->depth && !guess->known; level++) {
        ucs_config_leaf_name(leaf, level, "", name);
        size_t typos = guess->typos > 0 ? ucs_string_typos(guess->name, name) : 0;

        guess->known = !strcmp(guess->name, name);
        if (typos < guess->typos) {
            guess->typos = typos;
            ucs_strncpy_safe(guess->closest, name, sizeof(guess->closest));
        }
    }
    return UCS_OK;
}

int ucs_config_is_known(const char *name, char *hint, size_t size)
{
    const char *base = strstr(name, UCS_DEFAULT_ENV_PREFIX);
    guess_t guess = {.name = base ? base + strlen(UCS_DEFAULT_ENV_PREFIX) : name};

    /* Counting typos is slow, so a first walk allows none. */
    walk_registered(guess_leaf, &guess);
    if (guess.known && base) {
        return 1;
    }
    guess = (guess_t){.name = guess.name, .typos = SIZE_MAX};
    walk_registered(guess_leaf, &guess);
    if (*guess.closest) {
        ucs_string_append(hint, size, " (did you mean %.*s%s%s?)", base ? (int)(base - name) : 0,
                          name, UCS_DEFAULT_ENV_PREFIX, guess.closest);
    }
    return 0;
}

/* Whether a table knows the variable. If not, lists it. */
static int check_name(unused_t *unused, const char *name, const char *origin)
{
    char hint[2 * UCS_CONFIG_NAME_MAX] = "";

    if (ucs_config_is_known(name, hint, sizeof(hint))) {
        return 1;
    }
    if (ucs_config_first_time(name)) {
        ucs_string_append(unused->text, sizeof(unused->text), ", %s%s%s%s", name,
                          origin ? " at " : "", origin ?: "", hint);
    }
    return 0;
}

static void warn_unused(const unused_t *unused)
{
    if (*unused->text && ucs_global_opts()->warn_unused_env_vars) {
        ucs_warn("variables without effect: %s; ucx_info -f lists those that exist, and "
                 "UCX_WARN_UNUSED_ENV_VARS=n hides this warning",
                 unused->text + strlen(", "));
    }
}

static int starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

void ucs_config_parser_warn_unused_env_vars_once(const char *env_prefix)
{
    char name[UCS_CONFIG_NAME_MAX];
    unused_t unused = {""};

    if (!ucs_global_opts()->warn_unused_env_vars) {
        return;
    }
    for (char **variable = environ; variable && *variable; variable++) {
        if (starts_with(*variable, env_prefix) || starts_with(*variable, UCS_DEFAULT_ENV_PREFIX)) {
            snprintf(name, sizeof(name), "%.*s", (int)strcspn(*variable, "="), *variable);
            check_name(&unused, name, NULL);
        }
    }
    for (const ucs_config_line_t *line = ucs_config_file_lines(); line; line = line->next) {
        check_name(&unused, line->name, line->origin);
    }
    warn_unused(&unused);
}

/* Passes on the lines that carry prefix, unless the environment sets that variable or a stronger
 * one. */
static ucs_status_t pass_lines(const ucs_config_line_t *line, const char *prefix,
                               const char *env_prefix, ucs_config_setting_cb_t cb, void *arg)
{
    char stronger[UCS_CONFIG_NAME_MAX];
    ucs_status_t status = UCS_OK;

    for (; line && status == UCS_OK; line = line->next) {
        if (!starts_with(line->name, prefix)) {
            continue;
        }

        const char *name = line->name + strlen(prefix);
        snprintf(stronger, sizeof(stronger), "%s%s", env_prefix, name);
        if (!getenv(line->name) && !getenv(stronger)) {
            status = cb(arg, name, line->value);
        }
    }
    return status;
}

ucs_status_t ucs_config_read_file(const char *path, const char *env_prefix,
                                  ucs_config_setting_cb_t cb, void *arg)
{
    const char *base = ucs_config_base_prefix(env_prefix);
    ucs_config_line_t *known = NULL, *next;
    unused_t unused = {""};

    for (ucs_config_line_t *line = ucs_config_parse_file(path, NULL); line; line = next) {
        next = line->next;
        if (check_name(&unused, line->name, line->origin)) {
            line->next = known; /* which restores the file's order */
            known = line;
        } else {
            free(line);
        }
    }
    warn_unused(&unused);

    ucs_status_t status = pass_lines(known, base, env_prefix, cb, arg);
    if (status == UCS_OK && base != env_prefix) {
        status = pass_lines(known, env_prefix, env_prefix, cb, arg);
    }
    for (; known; known = next) {
        next = known->next;
        free(known);
    }
    return status;
}
