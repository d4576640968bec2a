#ifndef TEST_MLX5SIM_CHECK_H
#define TEST_MLX5SIM_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT_OF(array)  (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

static inline _Noreturn void check_failed(const char *text, const char *file, int line)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    exit(1);
}

#endif
