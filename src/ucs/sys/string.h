#ifndef UCS_SYS_STRING_H
#define UCS_SYS_STRING_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

#define UCS_MEMUNITS_INF  ((size_t)-1)
#define UCS_MEMUNITS_AUTO ((size_t)-2)
#define UCS_ULUNITS_INF   ((unsigned long)-1)
#define UCS_ULUNITS_AUTO  ((unsigned long)-2)

/* Copies as much as fits in size bytes, terminator included. Returns dst. */
char *ucs_strncpy_safe(char *dst, const char *src, size_t size);

/* Adds as much as fits to the string in buf. */
void ucs_string_append(char *buf, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Cuts white space off both ends, in place. Returns the new start. */
char *ucs_string_trim(char *text);

/* The index of word in a list that ends with NULL, ignoring case; -1 if it is not there. */
int ucs_string_find(const char *word, const char *const *list);

/* The slips (a letter added, lost, changed, or swapped with the next) that turn word into
 * candidate, ignoring case. SIZE_MAX if they are too many for a typing error. */
size_t ucs_string_typos(const char *word, const char *candidate);

/* The candidate that word is most likely a typing error for, or NULL if none is near. */
const char *ucs_string_closest(const char *word, const char *const *candidates, size_t count);

/* Makes a file name from a pattern: %h is the host, %p the process and %e the program. */
void ucs_string_fill_template(const char *pattern, char *buf, size_t size);

/* Reads a number, with a decimal point in any locale. Returns what follows it and any spaces, or
 * NULL. */
const char *ucs_string_read_number(const char *text, long double *number);

/* Reads a size, such as 512, 8k, 1.5 MiB, inf or auto, into the size_t at dest. Prints nothing. */
ucs_status_t ucs_str_to_memunits(const char *text, void *dest);

/* Writes a size exactly, in the largest unit that divides it. Returns buf. */
char *ucs_memunits_to_str(size_t value, char *buf, size_t size);

/* Writes "1K..8K", or one size if the two are equal. Returns buf. */
const char *ucs_memunits_range_str(size_t first, size_t last, char *buf, size_t size);

END_C_DECLS

#endif
