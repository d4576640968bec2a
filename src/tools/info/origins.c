/* ucx_info --explain: the variables that are set, where, and which of them do nothing. */
#include <tools/info/info.h>

#include <ucs/config/global_opts.h>
#include <ucs/config/internal.h>

#include <string.h>
#include <unistd.h>

static void print_setting(const char *name, const char *value, const char *origin,
                          const char *overridden_by)
{
    const char *base = strstr(name, UCS_DEFAULT_ENV_PREFIX);
    char hint[2 * UCS_CONFIG_NAME_MAX] = "";

    printf("  %s=%s, from %s", name, value, origin);
    if (!ucs_config_is_known(name, hint, sizeof(hint))) {
        ucs_config_first_time(name); /* so that the library does not warn of it too */
        printf(": no effect, as Tern has no such setting%s", hint);
    } else if (overridden_by != NULL) {
        printf(": no effect, as %s overrides it", overridden_by);
    } else if (base != name) {
        printf(": only for programs whose prefix is %.*s", (int)(base - name - 1), name);
    }
    putchar('\n');
}

static unsigned print_environment(void)
{
    char name[UCS_CONFIG_NAME_MAX], hint[1] = "";
    unsigned count = 0;

    for (char **variable = environ; *variable != NULL; variable++) {
        int length = (int)strcspn(*variable, "=");

        snprintf(name, sizeof(name), "%.*s", length, *variable);
        if (strstr(name, UCS_DEFAULT_ENV_PREFIX) == name ||
            (strstr(name, "_" UCS_DEFAULT_ENV_PREFIX) &&
             ucs_config_is_known(name, hint, sizeof(hint)))) {
            print_setting(name, *variable + length + ((*variable)[length] == '='),
                          "the environment", NULL);
            count++;
        }
    }
    return count;
}

/* One file can be read twice, as when the current folder is the home folder. */
static bool is_repeat(const ucs_config_line_t *line)
{
    const ucs_config_line_t *first = ucs_config_file_lines();

    while (first != line && strcmp(first->origin, line->origin) != 0) {
        first = first->next;
    }
    return first != line;
}

void info_explain_settings(void)
{
    ucs_global_opts(); /* reads ucx.conf */
    puts("Settings");
    if (print_environment() == 0 && ucs_config_file_lines() == NULL) {
        puts("  All are at their defaults.");
    }
    for (const ucs_config_line_t *line = ucs_config_file_lines(); line != NULL; line = line->next) {
        const char *winner = "the environment";

        if (!is_repeat(line)) {
            bool wins = ucs_config_lookup(line->name, &winner) == line->value;
            print_setting(line->name, line->value, line->origin, wins ? NULL : winner);
        }
    }
}
