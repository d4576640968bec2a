#ifndef UCS_MATH_H
#define UCS_MATH_H

#include <ucs/sys/compiler_def.h>

#define UCS_KBYTE (1ULL << 10)
#define UCS_MBYTE (1ULL << 20)
#define UCS_GBYTE (1ULL << 30)
#define UCS_TBYTE (1ULL << 40)
#define UCS_PBYTE (1ULL << 50)

/* Both evaluate each argument once. */
#define ucs_min(a, b)                                                                              \
    __extension__({                                                                                \
        __typeof__(a) min_left_ = (a);                                                             \
        __typeof__(b) min_right_ = (b);                                                            \
        min_right_ < min_left_ ? min_right_ : min_left_;                                           \
    })
#define ucs_max(a, b)                                                                              \
    __extension__({                                                                                \
        __typeof__(a) max_left_ = (a);                                                             \
        __typeof__(b) max_right_ = (b);                                                            \
        max_right_ > max_left_ ? max_right_ : max_left_;                                           \
    })

#define ucs_is_pow2(n)               ((n) > 0 && ((n) & ((n)-1)) == 0)
#define ucs_div_round_up(n, divisor) (((n) + (divisor)-1) / (divisor))

/* `alignment` is a power of two, and may be of a narrower type than `n`. */
#define ucs_align_down_pow2(n, alignment) ((n) - ((n) & ((alignment)-1)))
#define ucs_align_up_pow2(n, alignment)   ucs_align_down_pow2((n) + (alignment)-1, alignment)

#endif
