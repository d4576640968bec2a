// What only GPU memory can get wrong. The other suites cover the rest, under TERN_MEMORY.
#include "fixture.h"

#include <dlfcn.h>

#include <atomic>

namespace
{

constexpr ucs_memory_type_t device = UCS_MEMORY_TYPE_CUDA, managed = UCS_MEMORY_TYPE_CUDA_MANAGED;

// These tests need a driver, and place their own buffers.
testing::internal::ParamGenerator<Path> gpu_paths(const char *names)
{
    const char *memory = getenv("TERN_MEMORY");
    return paths(memory && std::string(memory) == "host" ? names : "");
}

template <typename T> T *from_driver(const char *name)
{
    cuda();
    void *symbol = dlsym(dlopen(UCT_CUDA_DRIVER, RTLD_NOW), name);
    require(symbol != nullptr);
    return reinterpret_cast<T *>(symbol);
}

View all_of(const GpuBuffer &buffer)
{
    return {buffer.data, buffer.size};
}

class Gpu : public UcpTest
{
public:
    Op &hinted(ucs_memory_type_t type, Op::Kind kind = Op::Send)
    {
        Op &o = op(kind).attr(UCP_OP_ATTR_FIELD_MEMORY_TYPE);
        o.param.memory_type = type;
        return o;
    }

    void pass(View from, View to, Where where = Where())
    {
        recv(*b, to, 1, exact, where);
        send(*a, from, 1, where);
        finish_all(where);
    }

    void pass_between_gpu_buffers(size_t size, uint64_t seed = 0)
    {
        GpuBuffer sent(pattern(size, seed)), got(blank(size));
        pass(all_of(sent), all_of(got));
        expect_same(got.bytes(), pattern(size, seed));
    }

    ucs_status_t map(ucs_memory_type_t type, void *address, size_t length, unsigned flags)
    {
        ucp_mem_map_params_t params{};
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        params.address = address;
        params.length = length;
        params.flags = flags;
        params.memory_type = type;
        return ucp_mem_map(b->context(), &params, &memh);
    }

    ucs_memory_type_t type_and_unmap()
    {
        ucp_mem_attr_t attr{};
        attr.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE;
        must(ucp_mem_query(memh, &attr));
        must(ucp_mem_unmap(b->context(), memh));
        return attr.mem_type;
    }

    uint64_t memory_types()
    {
        ucp_context_attr_t attr{};
        attr.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
        must(ucp_context_query(a->context(), &attr));
        return attr.memory_types;
    }

    // Each call that takes a memory type refuses this one, and names it.
    void expect_refused(ucs_memory_type_t type, const std::string &reason)
    {
        Region region(*b, Region::Allocated, 8);
        ucp_rkey_h rkey = region.unpack(a->ep());
        const uint64_t at = region.at(0);
        uint64_t word = 0;
        const std::string said = output_of([&] {
            const ucp_request_param_t *param = &hinted(type).start(nullptr).param;
            ucp_request_param_t wide =
                hinted(type).type(ucp_dt_make_contig(8)).start(nullptr).param;
            size_t length = 0;
            for (ucs_status_ptr_t result :
                 {ucp_tag_send_nbx(a->ep(), &word, 8, 1, param),
                  ucp_tag_recv_nbx(a->worker(), &word, 8, 1, exact, param),
                  ucp_am_send_nbx(a->ep(), 1, nullptr, 0, &word, 8, param),
                  ucp_stream_send_nbx(a->ep(), &word, 8, param),
                  ucp_stream_recv_nbx(a->ep(), &word, 8, &length, param),
                  ucp_put_nbx(a->ep(), &word, 8, at, rkey, param),
                  ucp_get_nbx(a->ep(), &word, 8, at, rkey, param),
                  ucp_atomic_op_nbx(a->ep(), UCP_ATOMIC_OP_ADD, &word, 1, at, rkey, &wide)})
                EXPECT_EQ(UCS_PTR_STATUS(result), UCS_ERR_UNSUPPORTED);
            EXPECT_EQ(map(type, &word, 8, 0), UCS_ERR_UNSUPPORTED);
            EXPECT_EQ(map(type, nullptr, 8, UCP_MEM_MAP_ALLOCATE), UCS_ERR_UNSUPPORTED);
        });
        EXPECT_EQ(count_lines(said), 10U) << said;
        expect_text(said, std::string(ucs_memory_type_names[type]) + " memory: " + reason);
        transfer(*a, *b);
    }

    ucp_mem_h memh = nullptr;
};

using MemoryType = Gpu;

TEST_P(MemoryType, OneThatTernLacksIsRefusedByName)
{
    expect_refused(UCS_MEMORY_TYPE_ROCM, "Tern has only");
}

TEST_P(MemoryType, CudaIsRefusedByNameWhereItIsLeftOutOrAbsent)
{
    const bool has_driver = memory_types() & UCS_BIT(device);
    set_env("UCX_TLS", "^cuda");
    restart();
    EXPECT_EQ(memory_types(), UCS_BIT(UCS_MEMORY_TYPE_HOST));
    expect_refused(device, has_driver ? "UCX_TLS leaves out" : "this machine has no");
}

INSTANTIATE_TEST_SUITE_P(Ucp, MemoryType, paths("shm"), path_name);

TEST_P(Gpu, TheDriverIsLeftAloneUntilTheProgramLoadsIt)
{
    if (!rerun_with("TERN_FRESH", "y"))
        return;
    EXPECT_EQ(memory_types(), UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(device) | UCS_BIT(managed));
    for (const char *other : {"libanl.so.1", "libutil.so.1"}) {
        transfer(*a, *b);
        void *library = dlopen(other, RTLD_NOW);
        ASSERT_NE(library, nullptr);
        transfer(*a, *b);
        dlclose(library);
    }
    EXPECT_EQ(read_file("/proc/self/maps").find("cuda.so"), std::string::npos);

    uct_cuda_driver_t driver{};
    int first = 0;
    ASSERT_EQ(uct_cuda_driver_load(&driver), nullptr);
    transfer(*a, *b);
    EXPECT_EQ(driver.cuDeviceGet(&first, 0), UCT_CUDA_ERROR_NOT_INITIALIZED);
    pass_between_gpu_buffers(8);
}

TEST_P(Gpu, MappingsAndRequestsKnowTheirType)
{
    for (ucs_memory_type_t type : {device, managed}) {
        GpuBuffer buffer(blank(100), type);
        for (ucs_memory_type_t hint : {UCS_MEMORY_TYPE_UNKNOWN, type}) {
            must(map(hint, buffer.data + 1, 99, 0));
            EXPECT_EQ(type_and_unmap(), type);

            Op &o = hinted(hint, Op::TagRecv);
            o.start(ucp_tag_recv_nbx(b->worker(), buffer.data, 100, 1, exact, &o.param));
            ucp_request_attr_t attr{};
            attr.field_mask = UCP_REQUEST_ATTR_FIELD_MEM_TYPE;
            must(ucp_request_query(o.request, &attr));
            EXPECT_EQ(attr.mem_type, type);
            ucp_request_cancel(b->worker(), o.request);
            EXPECT_EQ(wait(o), UCS_ERR_CANCELED);
        }
        must(map(type, nullptr, 100, UCP_MEM_MAP_ALLOCATE));
        EXPECT_EQ(type_and_unmap(), type);
        EXPECT_EQ(map(type, buffer.data, 100, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED),
                  UCS_ERR_INVALID_PARAM);
    }
    EXPECT_EQ(map(device, nullptr, MiB * MiB * MiB, UCP_MEM_MAP_ALLOCATE), UCS_ERR_NO_MEMORY);

    void *pinned = nullptr;
    with_context([&] { return cuda().cuMemHostAlloc(&pinned, 100, 0); });
    must(map(UCS_MEMORY_TYPE_UNKNOWN, pinned, 100, 0));
    EXPECT_EQ(type_and_unmap(), UCS_MEMORY_TYPE_HOST);
}

TEST_P(Gpu, AnIovMayMixTypes)
{
    const size_t size = 100000;
    const Bytes content = pattern(3 * size);
    Bytes sent_head = content.substr(0, size), got_middle = blank(size);
    GpuBuffer sent(content.substr(size)), got(blank(2 * size));
    ucp_dt_iov_t from[] = {{&sent_head[0], size}, {sent.data, 2 * size}};
    ucp_dt_iov_t to[] = {{got.data, size}, {&got_middle[0], size}, {got.data + size, size}};
    pass({from, 2, ucp_dt_make_iov()}, {to, 3, ucp_dt_make_iov()});
    expect_same(got.bytes().insert(size, got_middle), content);
}

TEST_P(Gpu, AReallocatedBufferIsANewOne)
{
    for (uint64_t round = 0; round < 4; round++) {
        Bytes content = pattern(MiB, round), got = blank(MiB);
        GpuBuffer middle(blank(MiB));
        pass(content, all_of(middle));
        expect_same(middle.bytes(), content);
        store(middle.data, content = pattern(MiB, round + 100));
        pass(all_of(middle), got);
        expect_same(got, content);
    }
}

TEST_P(Gpu, MemoryFromAPoolHasNoContextAndWorks)
{
    using Allocator = unsigned(uct_cuda_pointer_t *, size_t, uct_cuda_stream_t);
    Bytes content = pattern(MiB), got = blank(MiB);
    uct_cuda_pointer_t address = 0;
    with_context([&] { return from_driver<Allocator>("cuMemAllocAsync")(&address, MiB, nullptr); });
    const View pooled(reinterpret_cast<void *>(address), MiB);
    store(pooled.buffer, got);
    pass(content, pooled);
    pass(pooled, got);
    expect_same(got, content);
    with_context([&] { return cuda().cuMemFree_v2(address); });
}

TEST_P(Gpu, AContextMayBeReset)
{
    uct_cuda_context_t context = nullptr;
    pass_between_gpu_buffers(MiB, 1);
    ASSERT_EQ(from_driver<unsigned(int)>("cuDevicePrimaryCtxReset_v2")(gpu_device()), 0U);
    ASSERT_EQ(cuda().cuDevicePrimaryCtxRetain(&context, gpu_device()), 0U);
    pass_between_gpu_buffers(MiB, 2);
    cuda().cuCtxGetCurrent(&context);
    EXPECT_EQ(context, nullptr) << "the library left its context behind";
}

TEST_P(Gpu, UnmappingEndsTheAccessesUnderWay)
{
    set_env("UCX_IB_GPU_DIRECT_RDMA", "n");
    set_env("TERN_MEMORY", "host,cuda");
    restart();
    for (bool is_put : {true, false}) {
        Bytes local = pattern(flood_bytes);
        Region region(*b, Region::User, flood_bytes);
        ucp_rkey_h rkey = region.unpack(a->ep());
        Op &access = is_put ? put(local, region.at(0), rkey) : get(local, region.at(0), rkey);
        Op &flushing = flush(*a);
        wait_until([&] { return load(region.data, 8) == local.substr(0, 8); });
        region.unmap();
        const Bytes then = region.bytes();
        const ucs_status_t status = wait(access), flushed = wait(flushing);
        expect_same(region.bytes(), then);
        EXPECT_EQ(status == UCS_OK && flushed == UCS_OK, local == then);
        a->connect(b->address);
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, Gpu, gpu_paths("self shm tcp rc"), path_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Gpu);

using GpuStandIn = Gpu;

TEST_P(GpuStandIn, TheCpuFaultsOnADeviceAddress)
{
    GpuBuffer buffer(blank(8));
    Child child;
    child.run([&] {
        signal(SIGSEGV, SIG_DFL);
        *static_cast<volatile char *>(buffer.data) = 1;
    });
    child.join(SIGSEGV);
}

TEST_P(GpuStandIn, AHintOfHostSparesTheDriver)
{
    std::atomic<unsigned> &queries = *from_driver<std::atomic<unsigned>>("stand_in_queries");
    for (ucs_memory_type_t hint : {UCS_MEMORY_TYPE_HOST, UCS_MEMORY_TYPE_UNKNOWN}) {
        for (size_t size : {8, 9000}) {
            Bytes sent = pattern(size), got = blank(size);
            const unsigned before = queries;
            Op &r = hinted(hint, Op::TagRecv), &s = hinted(hint);
            r.start(ucp_tag_recv_nbx(b->worker(), &got[0], size, 1, exact, &r.param));
            s.start(ucp_tag_send_nbx(a->ep(), &sent[0], size, 1, &s.param));
            finish_all();
            expect_same(got, sent);
            EXPECT_EQ(queries == before, hint == UCS_MEMORY_TYPE_HOST);
        }
    }
}

TEST_P(GpuStandIn, OperationsThatOnlyWaitHoldNoPinnedMemory)
{
    const size_t count = 200;
    const std::atomic<unsigned> &pinned = *from_driver<std::atomic<unsigned>>("stand_in_pinned");
    const unsigned before = pinned;
    GpuBuffer sent(pattern(count * 8)), got(blank(count * 8));
    transfer(*a, *b);
    for (size_t i = 0; i < count; i++)
        send_sync(*a, {sent.data + i * 8, 8}, 1);
    transfer(*a, *b);

    // The answers wait behind this.
    Bytes flood = pattern(flood_bytes), sink = blank(flood_bytes);
    if (b != a)
        b->connect(a->address);
    send_stream(*b, flood);
    for (size_t i = 0; i < count; i++)
        recv(*b, {got.data + i * 8, 8}, 1);
    recv_stream(*a, sink, UCP_STREAM_RECV_FLAG_WAITALL);
    finish_all();
    expect_same(got.bytes(), sent.bytes());
    EXPECT_LE(pinned - before, 1U);
}

TEST_P(GpuStandIn, TransfersGoOnWhileAGraphIsCaptured)
{
    std::atomic<int> &is_capturing = *from_driver<std::atomic<int>>("stand_in_is_capturing");
    GpuBuffer sent(pattern(MiB)), got(blank(MiB));
    is_capturing = 1;
    recv(*b, all_of(got), 1);
    send(*a, all_of(sent), 1);
    finish_all();
    is_capturing = 0;
    expect_same(got.bytes(), sent.bytes());

    unsigned mode = 0;
    from_driver<unsigned(unsigned *)>("cuThreadExchangeStreamCaptureMode")(&mode);
    EXPECT_EQ(mode, 0U);
}

TEST_P(GpuStandIn, AFailedCopyFailsOnlyItsOperation)
{
    std::atomic<int> &copies = *from_driver<std::atomic<int>>("stand_in_copies_to_failure");
    set_env("TERN_MEMORY", "host,cuda-managed");
    for (auto [size, nth] : {std::pair(size_t(8), 1), {3 * MiB, 1}, {3 * MiB, 3}}) {
        SCOPED_TRACE(testing::Message() << "copy " << nth << " of " << size << " bytes");
        Bytes host = pattern(size);
        GpuBuffer buffer(host, managed);
        copies = nth;
        Op &receiving = recv(*b, host, 1);
        finish(send(*a, host, 1));
        EXPECT_EQ(wait(receiving), UCS_ERR_IO_ERROR);

        copies = nth;
        Op &starved = recv(*b, host, 2);
        EXPECT_EQ(wait(send(*a, all_of(buffer), 2)), UCS_ERR_IO_ERROR);
        transfer(*a, *b);
        if (!starved.done)
            ucp_request_cancel(b->worker(), starved.request);
        expect_error(wait(starved));

        Region region(*b, Region::User, size);
        ucp_rkey_h rkey = region.unpack(a->ep());
        copies = nth;
        expect_error(wait(get(host, region.at(0), rkey)));
        copies = nth;
        finish(put(host, region.at(0), rkey));
        EXPECT_EQ(wait(flush(*a)), UCS_ERR_IO_ERROR);
        transfer(*a, *b, size);
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, GpuStandIn, gpu_paths("self shm tcp rc"), path_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuStandIn);

} // namespace
