#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "loop.h"

extern const loop_case_t tag_cases[], message_cases[], crowd_cases[], uct_cases[], rma_cases[],
    floor_cases[];

#endif
