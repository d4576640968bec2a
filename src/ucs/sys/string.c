#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WHITE_SPACE   " \t\r\n\v\f"
#define MAX_TYPO_WORD 96

static const char size_units[] = "KMGTPE";

char *ucs_strncpy_safe(char *dst, const char *src, size_t size)
{
    if (size > 0) {
        size_t length = strnlen(src, size - 1);

        memmove(dst, src, length);
        dst[length] = '\0';
    }
    return dst;
}

void ucs_string_append(char *buf, size_t size, const char *format, ...)
{
    size_t used = strnlen(buf, size);
    va_list args;

    va_start(args, format);
    vsnprintf(buf + used, size - used, format, args);
    va_end(args);
}

char *ucs_string_trim(char *text)
{
    text += strspn(text, WHITE_SPACE);
    for (size_t end = strlen(text); end > 0 && strchr(WHITE_SPACE, text[end - 1]); end--) {
        text[end - 1] = '\0';
    }
    return text;
}

int ucs_string_find(const char *word, const char *const *list)
{
    for (int i = 0; list[i]; i++) {
        if (!strcasecmp(word, list[i])) {
            return i;
        }
    }
    return -1;
}

static int same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t ucs_string_typos(const char *word, const char *candidate)
{
    size_t rows = strlen(word), columns = strlen(candidate);
    size_t allowed = ucs_min(1 + columns / 5, (size_t)3);
    uint8_t cost[MAX_TYPO_WORD][MAX_TYPO_WORD]; /* between the first i and the first j letters */

    if (rows == 0 || rows >= MAX_TYPO_WORD || columns >= MAX_TYPO_WORD ||
        rows > columns + allowed || columns > rows + allowed) {
        return SIZE_MAX;
    }

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int gap = ucs_min(cost[i - 1][j], cost[i][j - 1]) + 1;
            int best = cost[i - 1][j - 1] + !same_letter(word[i - 1], candidate[j - 1]);

            if (i > 1 && j > 1 && same_letter(word[i - 1], candidate[j - 2]) &&
                same_letter(word[i - 2], candidate[j - 1])) {
                best = ucs_min(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = ucs_min(best, gap);
        }
    }
    return cost[rows][columns] <= allowed ? cost[rows][columns] : SIZE_MAX;
}

const char *ucs_string_closest(const char *word, const char *const *candidates, size_t count)
{
    const char *closest = NULL;
    size_t fewest = SIZE_MAX;

    for (size_t i = 0; i < count; i++) {
        size_t typos = ucs_string_typos(word, candidates[i]);

        if (typos < fewest) {
            fewest = typos;
            closest = candidates[i];
        }
    }
    return closest;
}

void ucs_string_fill_template(const char *pattern, char *buf, size_t size)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    ucs_strncpy_safe(buf, "", size);
    for (; *pattern; pattern++) {
        if (pattern[0] != '%' || !pattern[1] || !strchr("hpe", pattern[1])) {
            ucs_string_append(buf, size, "%c", *pattern);
        } else if (*++pattern == 'p') {
            ucs_string_append(buf, size, "%d", getpid());
        } else {
            ucs_string_append(buf, size, "%s",
                              *pattern == 'h' ? host : program_invocation_short_name);
        }
    }
}

const char *ucs_string_read_number(const char *text, long double *number)
{
    const char *digits = text + (*text == '-' || *text == '+');
    char *end;

    if (!isdigit((unsigned char)digits[*digits == '.'])) {
        return NULL;
    }

    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        return NULL;
    }
    *number = strtold_l(text, &end, plain);
    freelocale(plain);
    return end + strspn(end, WHITE_SPACE);
}

/* The bytes in a unit such as k, KB or KiB; 0 if it is none. */
static size_t unit_bytes(const char *unit)
{
    static const char *const endings[] = {"", "b", "ib", NULL};

    if (!*unit || !strcasecmp(unit, "b")) {
        return 1;
    }

    const char *letter = strchr(size_units, toupper((unsigned char)*unit));
    if (!letter || ucs_string_find(unit + 1, endings) < 0) {
        return 0;
    }
    return UCS_BIT(10 * (letter - size_units + 1));
}

ucs_status_t ucs_str_to_memunits(const char *text, void *dest)
{
    size_t *result = dest;
    long double number;
    char copy[64];

    if (strlen(text) >= sizeof(copy)) {
        return UCS_ERR_INVALID_PARAM;
    }
    text = ucs_string_trim(ucs_strncpy_safe(copy, text, sizeof(copy)));
    if (!strcasecmp(text, "inf") || !strcasecmp(text, "auto")) {
        *result = same_letter(*text, 'i') ? UCS_MEMUNITS_INF : UCS_MEMUNITS_AUTO;
        return UCS_OK;
    }

    const char *unit = ucs_string_read_number(text, &number);
    size_t bytes = unit ? unit_bytes(unit) : 0;
    if (bytes == 0 || number < 0 || number * bytes > SIZE_MAX) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (bytes == 1 && number != (size_t)number) { /* a unit was forgotten */
        return UCS_ERR_INVALID_PARAM;
    }
    *result = (size_t)(number * bytes);
    return UCS_OK;
}

char *ucs_memunits_to_str(size_t value, char *buf, size_t size)
{
    char unit[2] = "";

    if (value >= UCS_MEMUNITS_AUTO) {
        return ucs_strncpy_safe(buf, value == UCS_MEMUNITS_INF ? "inf" : "auto", size);
    }
    for (const char *next = size_units; *next && value > 0 && value % 1024 == 0; next++) {
        value /= 1024;
        unit[0] = *next;
    }
    snprintf(buf, size, "%zu%s", value, unit);
    return buf;
}

const char *ucs_memunits_range_str(size_t first, size_t last, char *buf, size_t size)
{
    char end[32];

    ucs_memunits_to_str(first, buf, size);
    if (last != first) {
        ucs_string_append(buf, size, "..%s", ucs_memunits_to_str(last, end, sizeof(end)));
    }
    return buf;
}
