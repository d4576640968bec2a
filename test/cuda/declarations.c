/* Compiled after CUDA's own cuda.h, with a SAME for each constant, to check driver.h. */
#include <uct/cuda/driver.h>

#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
UCT_CUDA_CALLS(DECLARE)

#define SAME(theirs, ours) _Static_assert((int)(theirs) == (int)UCT_CUDA_##ours, #ours);
