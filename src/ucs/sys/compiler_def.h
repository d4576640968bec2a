#ifndef UCS_COMPILER_DEF_H
#define UCS_COMPILER_DEF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS   }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

#define UCS_SYS_CACHE_LINE_SIZE 64

#define UCS_F_ALWAYS_INLINE         inline __attribute__((always_inline))
#define UCS_F_NOINLINE              __attribute__((noinline))
#define UCS_F_NORETURN              __attribute__((noreturn))
#define UCS_F_MAYBE_UNUSED          __attribute__((unused))
#define UCS_F_PRINTF(format_, args) __attribute__((format(printf, format_, args)))
#define UCS_V_UNUSED                __attribute__((unused))
#define UCS_V_ALIGNED(bytes)        __attribute__((aligned(bytes)))
#define UCS_S_PACKED                __attribute__((packed))

#define ucs_likely(condition)   __builtin_expect(!!(condition), 1)
#define ucs_unlikely(condition) __builtin_expect(!!(condition), 0)

#define UCS_BIT(index) (1UL << (index))

/* The lowest `count` bits, for a count from 0 to 64. */
#define UCS_MASK(count) ((count) < 64 ? UCS_BIT((count) % 64) - 1 : ~0UL)

#define UCS_PTR_BYTE_OFFSET(pointer, bytes) ((void *)((intptr_t)(pointer) + (intptr_t)(bytes)))
#define UCS_PTR_BYTE_DIFF(from, to)         ((ptrdiff_t)((uintptr_t)(to) - (uintptr_t)(from)))

#define ucs_static_array_size(array) (sizeof(array) / sizeof(*(array)))

/* The `type` object whose field `member` is at `pointer`. */
#define ucs_container_of(pointer, type, member)                                                    \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#endif
