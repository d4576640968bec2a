// GPU memory for the contract suites. TERN_MEMORY=NEAR,FAR, such as cuda,host, moves their buffers:
// NEAR is for what a sender or an initiator passes, and FAR for receives and regions.
#ifndef TEST_UCP_GPU_MEMORY_H
#define TEST_UCP_GPU_MEMORY_H

#include "../common/util.h"

#include <ucs/memory/memory_type.h>
#include <uct/cuda/driver.h>

enum class Side {
    Near,
    Far
};

ucs_memory_type_t memory_of(Side side);

// The first use loads and starts the driver, on the last GPU.
const uct_cuda_driver_t &cuda();
int gpu_device();
// Only within this does the thread have a context. The call must return 0.
void with_context(Call<unsigned> call, Where where = Where());

// For memory of any type.
Bytes load(const void *address, size_t size);
void store(void *address, const Bytes &bytes);

class GpuBuffer
{
public:
    explicit GpuBuffer(const Bytes &content, ucs_memory_type_t type = UCS_MEMORY_TYPE_CUDA);
    GpuBuffer(const GpuBuffer &) = delete;
    ~GpuBuffer();
    Bytes bytes() const;

    char *data = nullptr;
    const size_t size;
};

#endif
