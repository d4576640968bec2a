#ifndef UCS_SYS_COPY_H
#define UCS_SYS_COPY_H

#include <ucs/sys/compiler_def.h>

#include <stdint.h>
#include <string.h>

#define UCS_COPY_SHORT 64
#define UCS_COPY_BULK  2048

/* Whether this CPU is known to overwrite lines in a bulk copy without first fetching them. */
int ucs_copy_is_quick_between_caches(void);

/* Both take at least UCS_COPY_BULK bytes. The second is ordered before later stores too. */
void ucs_copy_bulk(void *dest, const void *src, size_t length);
void ucs_copy_past_cache(void *dest, const void *src, size_t length);

/* Copies the first and the last `piece` bytes, which may overlap. */
static UCS_F_ALWAYS_INLINE void ucs_copy_ends(char *dest, const char *src, size_t length,
                                              size_t piece)
{
    memcpy(dest, src, piece);
    memcpy(dest + length - piece, src + length - piece, piece);
}

/* For up to UCS_COPY_SHORT bytes. */
static UCS_F_ALWAYS_INLINE void ucs_copy_short(void *dest, const void *src, size_t length)
{
    if (ucs_likely(length == 8)) {
        memcpy(dest, src, 8);
    } else if (length > 32) {
        ucs_copy_ends(dest, src, length, 32);
    } else if (length > 16) {
        ucs_copy_ends(dest, src, length, 16);
    } else if (length > 8) {
        ucs_copy_ends(dest, src, length, 8);
    } else if (length >= 4) {
        ucs_copy_ends(dest, src, length, 4);
    } else if (length >= 2) {
        ucs_copy_ends(dest, src, length, 2);
    } else if (length == 1) {
        *(char *)dest = *(const char *)src;
    }
}

/*
 * For a few whole words that were just stored. A wider load would wait until they, and all stores
 * before them, had reached the cache.
 */
static UCS_F_ALWAYS_INLINE void ucs_copy_words(void *dest, const void *src, size_t length)
{
    typedef uint64_t word_t __attribute__((may_alias));

    for (size_t i = 0; i < length / sizeof(word_t); i++) {
        ((word_t *)dest)[i] = ((const volatile word_t *)src)[i];
    }
}

/* memcpy that makes no call for a few bytes, and takes NULL when there are none. */
static UCS_F_ALWAYS_INLINE void ucs_copy(void *dest, const void *src, size_t length)
{
    if (ucs_likely(length <= UCS_COPY_SHORT)) {
        ucs_copy_short(dest, src, length);
    } else if (length < UCS_COPY_BULK) {
        memcpy(dest, src, length);
    } else {
        ucs_copy_bulk(dest, src, length);
    }
}

#endif
