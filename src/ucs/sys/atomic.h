/* Atomic operations chosen at run time, on words that other processes may share. */
#ifndef UCS_SYS_ATOMIC_H
#define UCS_SYS_ATOMIC_H

#include <ucs/sys/compiler_def.h>

#include <stdatomic.h>
#include <string.h>

typedef enum {
    UCS_ATOMIC_ADD,
    UCS_ATOMIC_AND,
    UCS_ATOMIC_OR,
    UCS_ATOMIC_XOR,
    UCS_ATOMIC_SWAP,
    UCS_ATOMIC_CSWAP,
    UCS_ATOMIC_LAST
} ucs_atomic_op_t;

/* An operand of `size` bytes, 4 or 8, at any alignment. */
static UCS_F_ALWAYS_INLINE uint64_t ucs_word_load(const void *source, size_t size)
{
    uint32_t narrow;
    uint64_t wide;

    memcpy(size == 8 ? (void *)&wide : &narrow, source, size);
    return size == 8 ? wide : narrow;
}

static UCS_F_ALWAYS_INLINE void ucs_word_store(void *dest, size_t size, uint64_t wide)
{
    uint32_t narrow = wide;

    memcpy(dest, size == 8 ? (void *)&wide : &narrow, size);
}

/* Returns what the word of `size` bytes, 4 or 8, held before. Only CSWAP reads `expected`. */
static UCS_F_ALWAYS_INLINE uint64_t ucs_atomic_apply(ucs_atomic_op_t op, void *word, size_t size,
                                                     uint64_t value, uint64_t expected)
{
    _Atomic uint32_t *narrow = word;
    _Atomic uint64_t *wide = word;
    uint32_t narrow_expected = expected;

    switch (op) {
    case UCS_ATOMIC_ADD:
        return size == 8 ? atomic_fetch_add(wide, value) : atomic_fetch_add(narrow, value);
    case UCS_ATOMIC_AND:
        return size == 8 ? atomic_fetch_and(wide, value) : atomic_fetch_and(narrow, value);
    case UCS_ATOMIC_OR:
        return size == 8 ? atomic_fetch_or(wide, value) : atomic_fetch_or(narrow, value);
    case UCS_ATOMIC_XOR:
        return size == 8 ? atomic_fetch_xor(wide, value) : atomic_fetch_xor(narrow, value);
    case UCS_ATOMIC_SWAP:
        return size == 8 ? atomic_exchange(wide, value) : atomic_exchange(narrow, value);
    default:
        if (size == 8) {
            atomic_compare_exchange_strong(wide, &expected, value);
            return expected;
        }
        atomic_compare_exchange_strong(narrow, &narrow_expected, value);
        return narrow_expected;
    }
}

#endif
