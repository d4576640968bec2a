/* Settings that are numbers, with or without units. */
#include <ucs/config/values.h>

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Decimal, or hexadecimal after 0x. A long double holds any 64-bit integer exactly. */
static int read_integer(const char *text, long double min, long double max, long double *number)
{
    const char *rest = ucs_string_read_number(text, number);

    if (!rest || *rest || strchr(text, '.')) {
        return 0;
    }
    if (*number < min || *number > max) {
        return ucs_config_refuse("it is outside %.0Lf..%.0Lf", min, max);
    }
    return *number < 0 ? *number == (long)*number : *number == (unsigned long)*number;
}

int ucs_config_sscanf_int(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    long double number;

    if (!read_integer(text, INT_MIN, INT_MAX, &number)) {
        return 0;
    }
    *(int *)dest = (int)number;
    return 1;
}

int ucs_config_sprintf_int(char *buf, size_t max, const void *src, const void *arg UCS_V_UNUSED)
{
    return snprintf(buf, max, "%d", *(const int *)src);
}

ucs_status_t ucs_config_clone_int(const void *src, void *dest, const void *arg UCS_V_UNUSED)
{
    *(int *)dest = *(const int *)src;
    return UCS_OK;
}

int ucs_config_sscanf_uint(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    long double number = UINT_MAX;

    if (strcasecmp(text, "inf") != 0 && !read_integer(text, 0, UINT_MAX, &number)) {
        return 0;
    }
    *(unsigned *)dest = (unsigned)number;
    return 1;
}

int ucs_config_sprintf_uint(char *buf, size_t max, const void *src, const void *arg UCS_V_UNUSED)
{
    unsigned value = *(const unsigned *)src;

    return value == UINT_MAX ? snprintf(buf, max, "inf") : snprintf(buf, max, "%u", value);
}

ucs_status_t ucs_config_clone_uint(const void *src, void *dest, const void *arg UCS_V_UNUSED)
{
    *(unsigned *)dest = *(const unsigned *)src;
    return UCS_OK;
}

int ucs_config_sscanf_ulong(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    long double number;

    if (!read_integer(text, 0, ULONG_MAX, &number)) {
        return 0;
    }
    *(unsigned long *)dest = (unsigned long)number;
    return 1;
}

int ucs_config_sprintf_ulong(char *buf, size_t max, const void *src, const void *arg UCS_V_UNUSED)
{
    return snprintf(buf, max, "%lu", *(const unsigned long *)src);
}

ucs_status_t ucs_config_clone_ulong(const void *src, void *dest, const void *arg UCS_V_UNUSED)
{
    *(unsigned long *)dest = *(const unsigned long *)src;
    return UCS_OK;
}

static int read_inf_or_auto(const char *text, unsigned long *value)
{
    if (!strcasecmp(text, "inf")) {
        *value = UCS_ULUNITS_INF;
    } else if (!strcasecmp(text, "auto")) {
        *value = UCS_ULUNITS_AUTO;
    } else {
        return 0;
    }
    return 1;
}

int ucs_config_sscanf_ulunits(const char *text, void *dest, const void *arg)
{
    return read_inf_or_auto(text, dest) || ucs_config_sscanf_ulong(text, dest, arg);
}

int ucs_config_sprintf_ulunits(char *buf, size_t max, const void *src, const void *arg)
{
    unsigned long value = *(const unsigned long *)src;

    if (value < UCS_ULUNITS_AUTO) {
        return ucs_config_sprintf_ulong(buf, max, src, arg);
    }
    return snprintf(buf, max, "%s", value == UCS_ULUNITS_INF ? "inf" : "auto");
}

int ucs_config_sscanf_hex32(const char *text, void *dest, const void *arg)
{
    if (read_inf_or_auto(text, dest)) {
        return 1;
    }
    if (!ucs_config_sscanf_ulong(text, dest, arg)) {
        return 0;
    }
    return *(unsigned long *)dest <= UINT32_MAX || ucs_config_refuse("it has more than 32 bits");
}

int ucs_config_sprintf_hex(char *buf, size_t max, const void *src, const void *arg)
{
    unsigned long value = *(const unsigned long *)src;

    if (value < UCS_ULUNITS_AUTO) {
        return snprintf(buf, max, "0x%lx", value);
    }
    return ucs_config_sprintf_ulunits(buf, max, src, arg);
}

ucs_status_t ucs_config_clone_double(const void *src, void *dest, const void *arg UCS_V_UNUSED)
{
    *(double *)dest = *(const double *)src;
    return UCS_OK;
}

int ucs_config_sscanf_time(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    static const struct {
        const char *names[6];
        long double seconds;
    } units[] = {{{"ns", "nsec"}, 1e-9L},
                 {{"us", "usec"}, 1e-6L},
                 {{"ms", "msec"}, 1e-3L},
                 {{"", "s", "sec", "second", "seconds"}, 1},
                 {{"m", "min", "minute", "minutes"}, 60},
                 {{"h", "hour", "hours"}, 3600}};
    long double number = INFINITY;
    const char *unit = !strcasecmp(text, "inf") ? "" : ucs_string_read_number(text, &number);

    if (!unit) {
        return 0;
    }
    if (number < 0) {
        return ucs_config_refuse("it is negative");
    }
    for (size_t i = 0; i < ucs_static_array_size(units); i++) {
        if (ucs_string_find(unit, units[i].names) >= 0) {
            *(double *)dest = (double)(number * units[i].seconds);
            return 1;
        }
    }
    return ucs_config_refuse("'%.20s' is not a unit of time", unit);
}

int ucs_config_sprintf_time(char *buf, size_t max, const void *src, const void *arg UCS_V_UNUSED)
{
    double seconds = *(const double *)src;

    return isinf(seconds) ? snprintf(buf, max, "inf") : snprintf(buf, max, "%.2fus", seconds * 1e6);
}

int ucs_config_sscanf_memunits(const char *text, void *dest, const void *arg UCS_V_UNUSED)
{
    if (ucs_str_to_memunits(text, dest) == UCS_OK) {
        return 1;
    }
    return *text == '-' ? ucs_config_refuse("it is negative") : 0;
}

int ucs_config_sprintf_memunits(char *buf, size_t max, const void *src,
                                const void *arg UCS_V_UNUSED)
{
    ucs_memunits_to_str(*(const size_t *)src, buf, max);
    return 1;
}

int ucs_config_sscanf_scoped_memunits(const char *text, void *dest, const void *arg)
{
    static const char *const scopes[] = {"intra", "inter", "", NULL};
    size_t sizes[] = {0, 0, UCS_MEMUNITS_AUTO};
    char copy[128], *rest = copy, *item;
    unsigned given = 0;

    if (strlen(text) >= sizeof(copy)) {
        return 0;
    }
    ucs_strncpy_safe(copy, text, sizeof(copy));
    while ((item = strsep(&rest, ","))) {
        const char *name = strchr(item, ':') ? ucs_string_trim(strsep(&item, ":")) : "";
        int scope = ucs_string_find(name, scopes);

        if (scope < 0) {
            return ucs_config_refuse("'%.20s' is neither intra nor inter", name);
        }
        if (given & UCS_BIT(scope)) {
            return ucs_config_refuse("it gives two sizes for one scope");
        }
        if (!ucs_config_sscanf_memunits(ucs_string_trim(item), &sizes[scope], arg)) {
            return 0;
        }
        given |= UCS_BIT(scope);
    }
    *(ucs_config_scoped_size_t *)dest = (ucs_config_scoped_size_t){
        .intra = sizes[given & UCS_BIT(0) ? 0 : 2], .inter = sizes[given & UCS_BIT(1) ? 1 : 2]};
    return 1;
}

int ucs_config_sprintf_scoped_memunits(char *buf, size_t max, const void *src,
                                       const void *arg UCS_V_UNUSED)
{
    const ucs_config_scoped_size_t *size = src;
    char intra[32], inter[32];

    ucs_memunits_to_str(size->intra, intra, sizeof(intra));
    ucs_memunits_to_str(size->inter, inter, sizeof(inter));
    if (size->intra == size->inter) {
        return snprintf(buf, max, "%s", intra);
    }
    return snprintf(buf, max, "intra:%s,inter:%s", intra, inter);
}

ucs_status_t ucs_config_clone_scoped_memunits(const void *src, void *dest,
                                              const void *arg UCS_V_UNUSED)
{
    *(ucs_config_scoped_size_t *)dest = *(const ucs_config_scoped_size_t *)src;
    return UCS_OK;
}

int ucs_config_sscanf_range_spec(const char *text, void *dest, const void *arg)
{
    ucs_range_spec_t *range = dest;
    char copy[64], *last = copy;

    if (strlen(text) >= sizeof(copy)) {
        return 0;
    }
    ucs_strncpy_safe(copy, text, sizeof(copy));

    char *first = ucs_string_trim(strsep(&last, "-"));
    if (!ucs_config_sscanf_uint(first, &range->first, arg) ||
        !ucs_config_sscanf_uint(last ? ucs_string_trim(last) : first, &range->last, arg)) {
        return 0;
    }
    return range->first <= range->last || ucs_config_refuse("it ends before it starts");
}

int ucs_config_sprintf_range_spec(char *buf, size_t max, const void *src,
                                  const void *arg UCS_V_UNUSED)
{
    const ucs_range_spec_t *range = src;

    if (range->first == range->last) {
        return snprintf(buf, max, "%u", range->first);
    }
    return snprintf(buf, max, "%u-%u", range->first, range->last);
}

ucs_status_t ucs_config_clone_range_spec(const void *src, void *dest, const void *arg UCS_V_UNUSED)
{
    *(ucs_range_spec_t *)dest = *(const ucs_range_spec_t *)src;
    return UCS_OK;
}

void ucs_config_release_nop(void *value UCS_V_UNUSED, const void *arg UCS_V_UNUSED)
{
}

void ucs_config_help_generic(char *buf, size_t max, const void *arg)
{
    ucs_strncpy_safe(buf, arg, max);
}
