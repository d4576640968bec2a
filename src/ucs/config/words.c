/* Settings that choose among words. */
#include <ucs/config/values.h>

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static int read_word(const char *text, const char *const *words, int value, int *dest)
{
    if (ucs_string_find(text, words) < 0) {
        return 0;
    }
    *dest = value;
    return 1;
}

int ucs_config_sscanf_bool(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    static const char *const yes[] = {"y", "yes", "on", "true", "1", NULL};
    static const char *const no[] = {"n", "no", "off", "false", "0", NULL};

    return read_word(text, yes, 1, dest) || read_word(text, no, 0, dest);
}

int ucs_config_sprintf_bool(char *buf, size_t max, const void *src, const void *arg UCS_V_UNUSED)
{
    return snprintf(buf, max, "%s", *(const int *)src ? "y" : "n");
}

int ucs_config_sscanf_ternary(const char *text, void *dest, const void *arg)
{
    static const char *const words[] = {"try", "maybe", NULL};

    return read_word(text, words, UCS_TRY, dest) || ucs_config_sscanf_bool(text, dest, arg);
}

int ucs_config_sscanf_ternary_auto(const char *text, void *dest, const void *arg)
{
    static const char *const words[] = {"auto", NULL};

    return read_word(text, words, UCS_AUTO, dest) || ucs_config_sscanf_ternary(text, dest, arg);
}

int ucs_config_sprintf_ternary_auto(char *buf, size_t max, const void *src,
                                    const void *arg UCS_V_UNUSED)
{
    static const char *const names[] = {"n", "y", "try", "auto", NULL};

    return ucs_config_sprintf_enum(buf, max, src, names);
}

int ucs_config_sscanf_on_off_auto(const char *text, void *dest, const void *arg)
{
    static const char *const words[] = {"auto", "try", "maybe", NULL};

    return read_word(text, words, UCS_CONFIG_AUTO, dest) || ucs_config_sscanf_bool(text, dest, arg);
}

int ucs_config_sprintf_on_off_auto(char *buf, size_t max, const void *src,
                                   const void *arg UCS_V_UNUSED)
{
    static const char *const names[] = {"off", "on", "auto", NULL};

    return ucs_config_sprintf_enum(buf, max, src, names);
}

static size_t count_names(const char *const *names)
{
    size_t count = 0;

    while (names[count]) {
        count++;
    }
    return count;
}

int ucs_config_sscanf_enum(const char *text, void *dest, const void *arg)
{
    int index = ucs_string_find(text, arg);
    char guess[64];

    if (index >= 0) {
        *(unsigned *)dest = index;
        return 1;
    }

    const char *closest = ucs_string_closest(text, arg, count_names(arg));
    if (!closest) {
        return 0;
    }
    ucs_strncpy_safe(guess, closest, sizeof(guess));
    for (char *letter = guess; *letter; letter++) {
        *letter = tolower((unsigned char)*letter);
    }
    return ucs_config_refuse("did you mean '%s'?", guess);
}

int ucs_config_sprintf_enum(char *buf, size_t max, const void *src, const void *arg)
{
    const char *const *names = arg;
    unsigned index = *(const unsigned *)src;

    if (index >= count_names(names)) {
        return snprintf(buf, max, "%u", index);
    }
    return snprintf(buf, max, "%s", names[index]);
}

void ucs_config_help_enum(char *buf, size_t max, const void *arg)
{
    const char *const *names = arg;

    ucs_strncpy_safe(buf, "[", max);
    for (size_t i = 0; names[i]; i++) {
        ucs_string_append(buf, max, "%s%s", i ? "|" : "", names[i]);
    }
    ucs_string_append(buf, max, "]");
}

static ucs_config_array_t array_of_names(const void *names)
{
    return (ucs_config_array_t){sizeof(unsigned), UCS_CONFIG_TYPE_ENUM(names)};
}

int ucs_config_sscanf_bitmap(const char *text, void *dest, const void *arg)
{
    ucs_config_array_t type = array_of_names(arg);
    UCS_CONFIG_ARRAY_FIELD(unsigned, bits) list;
    uint64_t bitmap = 0;

    if (!ucs_config_sscanf_array(text, &list, &type)) {
        return 0;
    }
    for (unsigned i = 0; i < list.count; i++) {
        bitmap |= UCS_BIT(list.bits[i]);
    }
    ucs_config_release_array(&list, &type);
    memcpy(dest, &bitmap, sizeof(bitmap));
    return 1;
}

int ucs_config_sprintf_bitmap(char *buf, size_t max, const void *src, const void *arg)
{
    const char *const *names = arg;
    const char *separator = "";

    ucs_strncpy_safe(buf, "", max);
    for (size_t bit = 0; names[bit]; bit++) {
        if (*(const uint64_t *)src & UCS_BIT(bit)) {
            ucs_string_append(buf, max, "%s%s", separator, names[bit]);
            separator = ",";
        }
    }
    return 1;
}

void ucs_config_help_bitmap(char *buf, size_t max, const void *arg)
{
    ucs_config_array_t type = array_of_names(arg);

    ucs_config_help_array(buf, max, &type);
}

int ucs_config_sscanf_signo(const char *text, void *dest, const void *arg)
{
    const char *name = strncasecmp(text, "SIG", 3) != 0 ? text : text + 3;
    int *signo = dest;

    for (*signo = 1; *signo < NSIG; ++*signo) {
        if (sigabbrev_np(*signo) && !strcasecmp(name, sigabbrev_np(*signo))) {
            return 1;
        }
    }
    return ucs_config_sscanf_int(*text ? text : "0", signo, arg) && *signo >= 0 && *signo < NSIG;
}

int ucs_config_sprintf_signo(char *buf, size_t max, const void *src, const void *arg)
{
    const char *name = sigabbrev_np(*(const int *)src);

    return name ? snprintf(buf, max, "SIG%s", name) : ucs_config_sprintf_int(buf, max, src, arg);
}
