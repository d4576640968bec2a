#include <ucs/sys/copy.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

#define LINE  64
#define ZEN_5 0x1a /* the family */

/* Above this, libc stops using the string instruction. */
#define MAX_LOOP (4 << 20)

/* Stores whole lines of dest. The caller sees to both ends. */
__attribute__((target("avx2"))) static UCS_F_ALWAYS_INLINE void
copy_lines(char *dest, const char *src, size_t length, int is_streaming)
{
    for (size_t at = -(uintptr_t)dest % LINE; at + LINE <= length; at += LINE) {
        __m256i low = _mm256_loadu_si256((const __m256i *)(src + at));
        __m256i high = _mm256_loadu_si256((const __m256i *)(src + at) + 1);
        __m256i *line = (__m256i *)(dest + at);

        if (is_streaming) {
            _mm256_stream_si256(line, low);
            _mm256_stream_si256(line + 1, high);
        } else {
            _mm256_store_si256(line, low);
            _mm256_store_si256(line + 1, high);
        }
    }
}

__attribute__((target("avx2"))) static void copy_by_vectors(char *dest, const char *src,
                                                            size_t length, int is_streaming)
{
    size_t head = -(uintptr_t)dest % LINE, tail = (uintptr_t)(dest + length) % LINE;

    ucs_copy_short(dest, src, head);
    if (is_streaming) {
        copy_lines(dest, src, length, 1);
        _mm_sfence();
    } else {
        copy_lines(dest, src, length, 0);
    }
    ucs_copy_short(dest + length - tail, src + length - tail, tail);
}

int ucs_copy_is_quick_between_caches(void)
{
    static atomic_uint family;
    unsigned signature, unused;

    if (atomic_load_explicit(&family, memory_order_relaxed) == 0) {
        __cpuid(1, signature, unused, unused, unused);
        family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    }
    return __builtin_cpu_is("amd") && atomic_load_explicit(&family, memory_order_relaxed) >= ZEN_5;
}

/* On an older AMD, the string instruction that libc uses takes up to twice as long between cores.
 */
void ucs_copy_bulk(void *dest, const void *src, size_t length)
{
    if (length <= MAX_LOOP && ucs_copy_is_quick_between_caches()) {
        __asm__ volatile("rep movsb" : "+D"(dest), "+S"(src), "+c"(length) : : "memory");
    } else if (length <= MAX_LOOP && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
        copy_by_vectors(dest, src, length, 0);
    } else {
        memcpy(dest, src, length);
    }
}

void ucs_copy_past_cache(void *dest, const void *src, size_t length)
{
    if (__builtin_cpu_supports("avx2")) {
        copy_by_vectors(dest, src, length, 1);
    } else {
        memcpy(dest, src, length);
    }
}

#else

int ucs_copy_is_quick_between_caches(void)
{
    return 0;
}

void ucs_copy_bulk(void *dest, const void *src, size_t length)
{
    memcpy(dest, src, length);
}

void ucs_copy_past_cache(void *dest, const void *src, size_t length)
{
    memcpy(dest, src, length);
}

#endif
