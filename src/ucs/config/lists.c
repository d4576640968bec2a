/* Settings that own memory: strings and lists. */
#include <ucs/config/values.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef UCS_CONFIG_ARRAY_FIELD(char, bytes) array_t;

ucs_config_array_t ucs_config_array_string = {sizeof(char *), UCS_CONFIG_TYPE_STRING};

int ucs_config_sscanf_string(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    char **string = dest;

    *string = strdup(text);
    return *string != NULL;
}

int ucs_config_sprintf_string(char *buf, size_t max, const void *src, const void *arg UCS_V_UNUSED)
{
    ucs_strncpy_safe(buf, *(char *const *)src, max);
    return 1;
}

ucs_status_t ucs_config_clone_string(const void *src, void *dest, const void *arg)
{
    return ucs_config_sscanf_string(*(char *const *)src, dest, arg) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void ucs_config_release_string(void *value, const void *arg UCS_V_UNUSED)
{
    free(*(char **)value);
}

static void *element(const array_t *array, const ucs_config_array_t *type, unsigned index)
{
    return array->bytes + index * type->elem_size;
}

int ucs_config_sscanf_array(const char *text, void *dest, const void *arg)
{
    const ucs_config_array_t *type = arg;
    array_t array = {.bytes = calloc(UCS_CONFIG_ARRAY_MAX, type->elem_size)};
    char *copy = strdup(text), *rest = copy, *item;
    int good = copy && array.bytes;

    while (good && (item = strsep(&rest, ","))) {
        item = ucs_string_trim(item);
        if (!*item) {
            continue;
        }
        if (array.count == UCS_CONFIG_ARRAY_MAX) {
            good = ucs_config_refuse("it has more than %d items", UCS_CONFIG_ARRAY_MAX);
        } else {
            good =
                type->parser.read(item, element(&array, type, array.count), type->parser.arg) == 1;
        }
        array.count += good;
    }
    free(copy);
    if (good) {
        memcpy(dest, &array, sizeof(array));
    } else {
        ucs_config_release_array(&array, type);
    }
    return good;
}

int ucs_config_sprintf_array(char *buf, size_t max, const void *src, const void *arg)
{
    const ucs_config_array_t *type = arg;
    const array_t *array = src;

    ucs_strncpy_safe(buf, "", max);
    for (unsigned i = 0; i < array->count; i++) {
        char item[1024] = "";

        type->parser.write(item, sizeof(item) - 1, element(array, type, i), type->parser.arg);
        ucs_string_append(buf, max, "%s%s", i ? "," : "", item);
    }
    return 1;
}

ucs_status_t ucs_config_clone_array(const void *src, void *dest, const void *arg)
{
    const ucs_config_array_t *type = arg;
    const array_t *array = src;
    array_t copy = {.bytes = array->count ? calloc(array->count, type->elem_size) : NULL};

    if (array->count && !copy.bytes) {
        return UCS_ERR_NO_MEMORY;
    }
    for (; copy.count < array->count; copy.count++) {
        ucs_status_t status = type->parser.clone(
            element(array, type, copy.count), element(&copy, type, copy.count), type->parser.arg);

        if (status != UCS_OK) {
            ucs_config_release_array(&copy, type);
            return status;
        }
    }
    memcpy(dest, &copy, sizeof(copy));
    return UCS_OK;
}

void ucs_config_release_array(void *value, const void *arg)
{
    const ucs_config_array_t *type = arg;
    array_t array;

    memcpy(&array, value, sizeof(array));
    for (unsigned i = 0; i < array.count; i++) {
        type->parser.release(element(&array, type, i), type->parser.arg);
    }
    free(array.bytes);
}

void ucs_config_help_array(char *buf, size_t max, const void *arg)
{
    const ucs_config_array_t *type = arg;
    char item[512] = "";

    type->parser.help(item, sizeof(item), type->parser.arg);
    snprintf(buf, max, "comma-separated list of: %s", item);
}

int ucs_config_sscanf_allow_list(const char *text, void *dest, const void *arg)
{
    ucs_config_allow_list_t *list = dest;
    int negate = *text == '^';

    if (!strcasecmp(text, "all")) {
        *list = (ucs_config_allow_list_t){.mode = UCS_CONFIG_ALLOW_LIST_ALLOW_ALL};
        return 1;
    }
    if (strchr(text + negate, '^')) {
        return ucs_config_refuse("^ negates a whole list and stands first");
    }
    if (!ucs_config_sscanf_array(text + negate, &list->array, arg)) {
        return 0;
    }
    for (unsigned i = 0; i < list->array.count; i++) {
        if (!strcasecmp(list->array.names[i], "all")) {
            ucs_config_release_array(&list->array, arg);
            return ucs_config_refuse("'all' stands alone");
        }
    }
    list->mode = negate ? UCS_CONFIG_ALLOW_LIST_NEGATE : UCS_CONFIG_ALLOW_LIST_ALLOW;
    return 1;
}

int ucs_config_sprintf_allow_list(char *buf, size_t max, const void *src, const void *arg)
{
    const ucs_config_allow_list_t *list = src;
    int negate = list->mode == UCS_CONFIG_ALLOW_LIST_NEGATE && max > 1;

    if (list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) {
        return snprintf(buf, max, "all");
    }
    if (negate) {
        *buf = '^';
    }
    return ucs_config_sprintf_array(buf + negate, max - negate, &list->array, arg);
}

ucs_status_t ucs_config_clone_allow_list(const void *src, void *dest, const void *arg)
{
    const ucs_config_allow_list_t *list = src;
    ucs_config_allow_list_t *copy = dest;

    copy->mode = list->mode;
    return ucs_config_clone_array(&list->array, &copy->array, arg);
}

void ucs_config_release_allow_list(void *value, const void *arg)
{
    ucs_config_release_array(&((ucs_config_allow_list_t *)value)->array, arg);
}

void ucs_config_help_allow_list(char *buf, size_t max, const void *arg UCS_V_UNUSED)
{
    ucs_strncpy_safe(buf, "all, names to allow (a,b), or names to exclude (^a,b)", max);
}
