/* The tool's own use of the CUDA driver, on the first GPU that CUDA_VISIBLE_DEVICES leaves. */
#ifndef PERF_CUDA_H
#define PERF_CUDA_H

#include <stddef.h>

/* Returns NULL, or why there is no GPU to use. */
const char *perf_cuda_start(void);

void *perf_cuda_copy(void *to, const void *from, size_t length);

#endif
