// Mapped memory, its keys, and the accesses that they refuse.
#include "fixture.h"

#include <sys/mman.h>

namespace
{

class Memory : public UcpTest
{
public:
    ucs_status_t map(void *address, size_t length, unsigned flags)
    {
        ucp_mem_map_params_t params{};
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                            UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        params.address = address;
        params.length = length;
        params.flags = flags;
        params.memory_type = UCS_MEMORY_TYPE_HOST;
        return ucp_mem_map(b->context(), &params, &memh);
    }

    ucp_rkey_h unpack()
    {
        void *packed = nullptr;
        size_t size = 0;
        ucp_rkey_h rkey = nullptr;
        must(ucp_rkey_pack(b->context(), memh, &packed, &size));
        EXPECT_LE(size, 1024U) << "Open MPI has room for no more";
        must(ucp_ep_rkey_unpack(a->ep(), packed, &rkey));
        ucp_rkey_buffer_release(packed);
        return rkey;
    }

    // Writes to the end of the mapping from afar, unmaps it, and returns where it was.
    void *use_and_unmap(size_t length)
    {
        ucp_mem_attr_t attr{};
        attr.field_mask =
            UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH | UCP_MEM_ATTR_FIELD_MEM_TYPE;
        must(ucp_mem_query(memh, &attr));
        EXPECT_GE(attr.length, length);
        EXPECT_EQ(attr.mem_type, UCS_MEMORY_TYPE_HOST);
        ucp_mem_advise_params_t advice = {UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                              UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                              UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
                                          attr.address, length, UCP_MADV_WILLNEED};
        EXPECT_EQ(ucp_mem_advise(b->context(), memh, &advice), UCS_OK);
        advice.length = attr.length + 1;
        EXPECT_EQ(ucp_mem_advise(b->context(), memh, &advice), UCS_ERR_INVALID_PARAM);

        ucp_rkey_h rkey = unpack();
        char *last = static_cast<char *>(attr.address) + length - 1;
        *last = 'x';
        put({"y", 1}, uintptr_t(last), rkey);
        flush(*a);
        finish_all();
        EXPECT_EQ(*last, 'y');
        ucp_rkey_destroy(rkey);
        must(ucp_mem_unmap(b->context(), memh));
        return attr.address;
    }

    ucp_mem_h memh = nullptr;
};

TEST_P(Memory, MapsInEveryForm)
{
    for (size_t length : {size_t(1), size_t(4097), 3 * MiB}) {
        for (unsigned lazy : {0, +UCP_MEM_MAP_NONBLOCK, +UCP_MEM_MAP_SYMMETRIC_RKEY}) {
            SCOPED_TRACE(testing::Message() << length << " bytes, flags " << lazy);
            must(map(nullptr, length, UCP_MEM_MAP_ALLOCATE | lazy));
            use_and_unmap(length);
            Bytes own = blank(length + 1);
            must(map(&own[1], length, lazy));
            EXPECT_EQ(use_and_unmap(length), &own[1]);
            expect_same(own, blank(length) + "y");
        }
    }
}

TEST_P(Memory, AllocatesAtAFixedAddress)
{
    // OpenSHMEM's heap: the range is free, or reserved by the caller.
    for (bool reserved : {false, true}) {
        void *place = mmap(nullptr, 2 * MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (!reserved)
            munmap(place, 2 * MiB);
        must(map(place, 2 * MiB, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED));
        EXPECT_EQ(use_and_unmap(2 * MiB), place);
    }
}

TEST_P(Memory, ALengthOfZeroMapsPacksAndUnmaps)
{
    for (unsigned flags : {0, +UCP_MEM_MAP_ALLOCATE}) {
        must(map(nullptr, 0, flags));
        ucp_rkey_h rkey = unpack();
        finish(put(nothing, 0, rkey));
        finish(get(nothing, 0, rkey));
        finish(flush(*a));
        ucp_rkey_destroy(rkey);
        must(ucp_mem_unmap(b->context(), memh));
    }
}

TEST_P(Memory, RefusesContradictions)
{
    alignas(4096) static char page[4096];
    const unsigned fixed = UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED;
    EXPECT_EQ(map(nullptr, 100, 0), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(map(page, 100, UCP_MEM_MAP_FIXED), UCS_ERR_INVALID_PARAM);
    expect_error(map(nullptr, 100, fixed));
    expect_error(map(page + 1, 100, fixed));
    ucp_mem_map_params_t no_length{};
    EXPECT_EQ(ucp_mem_map(b->context(), &no_length, &memh), UCS_ERR_INVALID_PARAM);
}

TEST_P(Memory, RefusesAnImpossibleLength)
{
    expect_error(map(nullptr, SIZE_MAX - 100, UCP_MEM_MAP_ALLOCATE));
}

TEST_P(Memory, TheNewPackCallMakesAKey)
{
    Region region(*b, Region::Allocated, 8);
    ucp_memh_pack_params_t params{};
    ucp_memh_buffer_release_params_t release{};
    void *packed = nullptr;
    size_t size = 0;
    must(ucp_memh_pack(region.memh, &params, &packed, &size));
    region.key = bytes_at(packed, size);
    ucp_memh_buffer_release(packed, &release);
    put({"12345678", 8}, region.at(0), region.unpack(a->ep()));
    flush(*a);
    finish_all();
    expect_same(region.bytes(), "12345678");
}

TEST_P(Memory, KeysHaveAConsistentOrder)
{
    Region one(*b, Region::Allocated, 64), two(*b, Region::Allocated, 64);
    auto compare = [&](ucp_rkey_h left, ucp_rkey_h right) {
        ucp_rkey_compare_params_t params{};
        int result = 99;
        must(ucp_rkey_compare(a->worker(), left, right, &params, &result));
        return (result > 0) - (result < 0);
    };
    ucp_rkey_h first = one.unpack(a->ep()), second = two.unpack(a->ep());
    EXPECT_EQ(compare(first, first), 0);
    EXPECT_EQ(compare(first, second), -compare(second, first));
    // Callers use one key in place of another that equals it.
    if (compare(first, second) == 0) {
        put({"x", 1}, two.at(0), first);
        flush(*a);
        finish_all();
        EXPECT_EQ(two.data[0], 'x');
    }
}

TEST_P(Memory, AllocatedMemoryHasAPointerWithinAHost)
{
    Region region(*b, Region::Allocated, 3 * KiB);
    ucp_rkey_h rkey = region.unpack(a->ep());
    void *pointer = nullptr;
    ucs_status_t status = ucp_rkey_ptr(rkey, region.at(100), &pointer);
    if (std::string(GetParam().tls) == "tcp" || GetParam().is_rdma())
        return expect_error(status);
    must(status);
    *static_cast<char *>(pointer) = 'p';
    EXPECT_EQ(region.data[100], 'p');
    expect_error(ucp_rkey_ptr(rkey, region.at(64 * MiB), &pointer));
}

TEST_P(Memory, OverlappingMappingsAreIndependent)
{
    Region region(*b, Region::User, 8 * KiB);
    must(map(region.data + 100, 1000, 0));
    use_and_unmap(1000);
    put({"z", 1}, region.at(500), region.unpack(a->ep()));
    flush(*a);
    finish_all();
    EXPECT_EQ(region.data[500], 'z');
}

TEST_P(Memory, ManyRegionsKeepTheirOwnKeys)
{
    std::list<Region> regions;
    const Bytes sent = pattern(400);
    for (size_t i = 0; i < 300; i++) {
        Region &region = regions.emplace_back(*b, i % 10 ? Region::User : Region::Allocated, 100);
        put({&sent[i], 100}, region.at(0), region.unpack(a->ep()));
    }
    flush(*a);
    finish_all();
    size_t i = 0;
    for (const Region &region : regions)
        expect_same(region.bytes(), sent.substr(i++, 100));
}

INSTANTIATE_TEST_SUITE_P(Ucp, Memory, all_paths(), path_name);

class BadAccess : public UcpTest
{
public:
    enum Access {
        Put,
        Get,
        Add,
        FetchAdd
    };

    // Each try has its own endpoint, since a refusal may fail the endpoint.
    ucp_rkey_h fresh_key(Region &region)
    {
        a->connect(b->address);
        return region.unpack(a->ep());
    }

    // The status of the operation, or else of the flush after it.
    ucs_status_t attempt(Access access, uint64_t address, size_t size, ucp_rkey_h rkey)
    {
        Bytes data(size, '!');
        Op &o = access == Put   ? put(data, address, rkey)
                : access == Get ? get(data, address, rkey)
                                : atomic(UCP_ATOMIC_OP_ADD, {"11111111", 8},
                                         access == Add ? nullptr : &data[0], address, rkey);
        ucs_status_t status = wait(o), flushed = wait(flush(*a));
        if (status != UCS_OK)
            expect_same(data, Bytes(size, '!'));
        return status != UCS_OK ? status : flushed;
    }

    void refused(Access access, uint64_t address, size_t size, ucp_rkey_h rkey,
                 Where where = Where())
    {
        const char *const names[] = {"put", "get", "add", "fetch and add"};
        SCOPED_TRACE(testing::Message() << names[access] << " of " << size << " bytes");
        expect_error(attempt(access, address, size, rkey), where);
    }

    void stale(Region::Kind kind)
    {
        for (Access access : {Put, Get, Add, FetchAdd}) {
            Region region(*b, kind, 4 * KiB);
            ucp_rkey_h rkey = fresh_key(region);
            must(attempt(Get, region.at(0), 8, rkey));
            // Plain loads and stores pass no owner, so there a stale key is a dangling pointer.
            void *mapped = nullptr;
            if (ucp_rkey_ptr(rkey, region.at(0), &mapped) == UCS_OK)
                continue;
            region.unmap();
            // This one is likely to take the old one's place in any table.
            Region successor(*b, kind, 4 * KiB);
            refused(access, region.at(0), 8, rkey);
            expect_same(successor.bytes(), blank(4 * KiB));
            if (kind == Region::User)
                expect_same(region.bytes(), blank(4 * KiB));
        }
        a->connect(b->address);
        transfer(*a, *b);
    }
};

TEST_P(BadAccess, OutOfBounds)
{
    const size_t size = 2 * MiB;
    for (Region::Kind kind : kinds) {
        SCOPED_TRACE(name_of(kind));
        Region region(*b, kind, size);
        for (Access access : {Put, Get, Add, FetchAdd})
            for (uint64_t address : {region.at(0) - 8, region.at(size), uint64_t(0), uint64_t(-8)})
                refused(access, address, 8, fresh_key(region));
        for (Access access : {Put, Get}) {
            refused(access, region.at(size - 7), 8, fresh_key(region));
            refused(access, region.at(size - 300000), 300001, fresh_key(region));
        }
        expect_same(region.bytes(), blank(size));
        must(attempt(Put, region.at(size - 8), 8, fresh_key(region)));
    }
}

TEST_P(BadAccess, WrongRights)
{
    const unsigned local = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE;
    for (Region::Kind kind : kinds) {
        SCOPED_TRACE(name_of(kind));
        Region readable(*b, kind, MiB, local | UCP_MEM_MAP_PROT_REMOTE_READ);
        Region writable(*b, kind, MiB, local | UCP_MEM_MAP_PROT_REMOTE_WRITE);
        for (size_t size : {size_t(8), MiB}) {
            refused(Put, readable.at(0), size, fresh_key(readable));
            refused(Get, writable.at(0), size, fresh_key(writable));
            must(attempt(Get, readable.at(0), size, fresh_key(readable)));
            must(attempt(Put, writable.at(0), size, fresh_key(writable)));
        }
        refused(Add, readable.at(0), 8, fresh_key(readable));
        refused(FetchAdd, readable.at(0), 8, fresh_key(readable));
        expect_same(readable.bytes(), blank(MiB));
    }
}

TEST_P(BadAccess, StaleKeyToUserMemory)
{
    stale(Region::User);
}

TEST_P(BadAccess, StaleKeyToAllocatedMemory)
{
    stale(Region::Allocated);
}

TEST_P(BadAccess, GarbageKeysAreRefused)
{
    ucp_rkey_h rkey = nullptr;
    for (const Bytes &garbage : {pattern(KiB, 1), pattern(KiB, 2), Bytes(KiB, '\xff'), b->address})
        expect_error(ucp_ep_rkey_unpack(a->ep(), garbage.data(), &rkey));
    transfer(*a, *b);
}

// The API gives no length, so a key cut short is one whose tail is something else.
TEST_P(BadAccess, ATruncatedKeyReachesNothingElse)
{
    for (Region::Kind kind : kinds) {
        Region region(*b, kind, 64), other(*b, kind, 64);
        for (size_t kept = 1; kept < region.key.size(); kept += 3) {
            SCOPED_TRACE(testing::Message() << kept << " bytes of a key to " << name_of(kind));
            Bytes key = region.key.substr(0, kept) + Bytes(KiB, kept % 2 ? 0 : '\xff');
            ucp_rkey_h rkey = nullptr;
            a->connect(b->address);
            if (ucp_ep_rkey_unpack(a->ep(), key.data(), &rkey) != UCS_OK)
                continue;
            refused(Put, other.at(0), 8, rkey);
            ucp_rkey_destroy(rkey);
        }
        expect_same(other.bytes(), blank(64));
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, BadAccess, all_paths(), path_name);

} // namespace
