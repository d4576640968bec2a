#ifndef UCS_SYS_COPY_H
#define UCS_SYS_COPY_H

#include <ucs/sys/compiler_def.h>

#include <string.h>

/* Copies the first and the last `piece` bytes, which may overlap. */
static UCS_F_ALWAYS_INLINE void ucs_copy_ends(char *dest, const char *src, size_t length,
                                              size_t piece)
{
    memcpy(dest, src, piece);
    memcpy(dest + length - piece, src + length - piece, piece);
}

/* memcpy that makes no call for a few bytes, and takes NULL when there are none. */
static UCS_F_ALWAYS_INLINE void ucs_copy(void *dest, const void *src, size_t length)
{
    if (ucs_likely(length - 8 <= 8)) {
        ucs_copy_ends(dest, src, length, 8);
    } else if (length > 32) {
        memcpy(dest, src, length);
    } else if (length > 16) {
        ucs_copy_ends(dest, src, length, 16);
    } else if (length >= 4) {
        ucs_copy_ends(dest, src, length, 4);
    } else if (length >= 2) {
        ucs_copy_ends(dest, src, length, 2);
    } else if (length == 1) {
        *(char *)dest = *(const char *)src;
    }
}

#endif
