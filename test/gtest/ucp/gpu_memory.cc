#include "gpu_memory.h"

#include <atomic>

namespace
{

std::atomic<bool> has_started;

struct Gpu {
    Gpu()
    {
        if (const char *failure = uct_cuda_driver_load(&driver))
            fail(failure);
        require(driver.cuInit(0) == 0);
        for (int ordinal = 0, found = 0; driver.cuDeviceGet(&found, ordinal) == 0; ordinal++)
            device = found;
        require(driver.cuDevicePrimaryCtxRetain(&context, device) == 0);
        has_started = true;
    }
    uct_cuda_driver_t driver{};
    int device = 0;
    uct_cuda_context_t context = nullptr;
};

const Gpu &gpu()
{
    static const Gpu only;
    return only;
}

// From pageable memory, cuMemcpy may return early; a copy back waits for it.
void copy(void *dest, const void *source, size_t size)
{
    char last = 0;
    if (size > 0 && has_started)
        with_context([&] {
            return cuda().cuMemcpy(uintptr_t(dest), uintptr_t(source), size)
                       ?: cuda().cuMemcpy(uintptr_t(&last), uintptr_t(dest) + size - 1, 1);
        });
    else if (size > 0)
        memcpy(dest, source, size);
}

} // namespace

ucs_memory_type_t memory_of(Side side)
{
    const char *setting = getenv("TERN_MEMORY");
    const std::string pair = setting ? setting : "host";
    const std::string name =
        side == Side::Near ? pair.substr(0, pair.find(',')) : pair.substr(pair.find(',') + 1);
    for (int type = 0; type < UCS_MEMORY_TYPE_LAST; type++)
        if (name == ucs_memory_type_names[type])
            return ucs_memory_type_t(type);
    fail("TERN_MEMORY: there is no type " + name);
}

const uct_cuda_driver_t &cuda()
{
    return gpu().driver;
}

int gpu_device()
{
    return gpu().device;
}

void with_context(Call<unsigned> call, Where where)
{
    uct_cuda_context_t context = gpu().context;
    unsigned error = cuda().cuCtxPushCurrent_v2(context) ?: call();
    cuda().cuCtxPopCurrent_v2(&context);
    if (error != 0)
        ADD_FAILURE_AT(where.file, where.line) << "CUDA error " << error;
}

Bytes load(const void *address, size_t size)
{
    Bytes bytes(size, 0);
    copy(bytes.data(), address, size);
    return bytes;
}

void store(void *address, const Bytes &bytes)
{
    copy(address, bytes.data(), bytes.size());
}

GpuBuffer::GpuBuffer(const Bytes &content, ucs_memory_type_t type) : size(content.size())
{
    uct_cuda_pointer_t address = 0;
    with_context([&] {
        return type == UCS_MEMORY_TYPE_CUDA
                   ? cuda().cuMemAlloc_v2(&address, size)
                   : cuda().cuMemAllocManaged(&address, size, UCT_CUDA_MEM_ATTACH_GLOBAL);
    });
    data = reinterpret_cast<char *>(address);
    store(data, content);
}

GpuBuffer::~GpuBuffer()
{
    with_context([&] { return cuda().cuMemFree_v2(uintptr_t(data)); });
}

Bytes GpuBuffer::bytes() const
{
    return load(data, size);
}
