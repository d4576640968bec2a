// Put, get and atomics on memory that the memory domain allocated.
#include "fixture.h"

namespace
{

class Rma : public UctTest
{
public:
    static constexpr size_t size = MiB + 64;

    void SetUp() override
    {
        UctTest::SetUp();
        const uct_alloc_method_t method = UCT_ALLOC_METHOD_MD;
        uct_mem_alloc_params_t params{};
        params.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS | UCT_MEM_ALLOC_PARAM_FIELD_MDS |
                            UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE;
        params.flags = UCT_MD_MEM_ACCESS_ALL;
        params.mem_type = UCS_MEMORY_TYPE_HOST;
        params.mds = {&b->md, 1};
        must(uct_mem_alloc(size, &method, 1, &params, &memory));
        require(memory.length >= size && memory.md == b->md);
        data = static_cast<char *>(memory.address);

        must(uct_md_query(b->md, &domain));
        std::vector<char> packed(domain.rkey_packed_size);
        must(uct_md_mkey_pack(b->md, memory.memh, packed.data()));
        must(uct_rkey_unpack(GetParam().component, packed.data(), &key));
    }

    void TearDown() override
    {
        if (!HasFailure()) {
            EXPECT_EQ(uct_rkey_release(GetParam().component, &key), UCS_OK);
            EXPECT_EQ(uct_mem_free(&memory), UCS_OK);
        }
        UctTest::TearDown();
    }

    uint64_t at(size_t offset) const
    {
        return uintptr_t(data) + offset;
    }

    // `put` writes `buffer` at offset 3.
    void check_puts(size_t low, size_t high, Call<void> put)
    {
        for (size_t length : sizes_between(low, high)) {
            memset(data, '.', length + 6);
            buffer = pattern(length, length);
            put();
            buffer.assign(length, '!');
            flush();
            expect_same(bytes_at(data, length + 6), "..." + pattern(length, length) + "...");
        }
    }

    // `get` fills `buffer` from offset 3.
    void check_gets(size_t low, size_t high, Call<void> get)
    {
        for (size_t length : sizes_between(low, high)) {
            pattern(length, length).copy(data + 3, length);
            buffer = blank(length);
            get();
            expect_same(buffer, pattern(length, length));
        }
    }

    std::vector<uct_iov_t> pieces(size_t max_iov) const
    {
        return pieces_of(buffer, 0, buffer.size() % 2 ? 1 : std::min<size_t>(max_iov, 64));
    }

    void atomic(size_t width, uct_atomic_op_t opcode, uint64_t value, uint64_t compare,
                void *result)
    {
        auto *wide = static_cast<uint64_t *>(result);
        auto *narrow = static_cast<uint32_t *>(result);
        const uint64_t to = at(8);
        Completion done;
        complete(done, [&] {
            if (!result)
                return width == 8 ? uct_ep_atomic64_post(a->ep, opcode, value, to, key.rkey)
                                  : uct_ep_atomic32_post(a->ep, opcode, value, to, key.rkey);
            if (opcode == UCT_ATOMIC_OP_CSWAP)
                return width == 8
                           ? uct_ep_atomic_cswap64(a->ep, compare, value, to, key.rkey, wide, &done)
                           : uct_ep_atomic_cswap32(a->ep, compare, value, to, key.rkey, narrow,
                                                   &done);
            return width == 8
                       ? uct_ep_atomic64_fetch(a->ep, opcode, value, wide, to, key.rkey, &done)
                       : uct_ep_atomic32_fetch(a->ep, opcode, value, narrow, to, key.rkey, &done);
        });
        flush();
    }

    uct_md_attr_t domain{};
    uct_allocated_memory_t memory{};
    uct_rkey_bundle_t key{};
    char *data = nullptr;
    Bytes buffer;
};

TEST_P(Rma, PutShort)
{
    check_puts(0, a->attr.cap.put.max_short, [&] {
        retry([&] { return uct_ep_put_short(a->ep, &buffer[0], buffer.size(), at(3), key.rkey); });
    });
}

TEST_P(Rma, PutBcopy)
{
    check_puts(0, a->attr.cap.put.max_bcopy, [&] {
        EXPECT_EQ(
            retry([&] { return uct_ep_put_bcopy(a->ep, pack_bytes, &buffer, at(3), key.rkey); }),
            ssize_t(buffer.size()));
    });
}

TEST_P(Rma, GetBcopy)
{
    auto unpack = [](void *bytes, const void *source, size_t length) {
        *static_cast<Bytes *>(bytes) = bytes_at(source, length);
    };
    check_gets(0, a->attr.cap.get.max_bcopy, [&] {
        Completion done;
        complete(done, [&] {
            return uct_ep_get_bcopy(a->ep, unpack, &buffer, buffer.size(), at(3), key.rkey, &done);
        });
    });
}

// Words are little-endian, so 32 bits are the first half.
TEST_P(Rma, EveryAdvertisedAtomic)
{
    Random random(1);
    for (int i = 0; i < 24 * UCT_ATOMIC_OP_LAST; i++) {
        const auto opcode = uct_atomic_op_t(i / 24);
        const size_t width = i % 2 ? 4 : 8;
        const bool fetch = i % 4 < 2;
        const auto &offered = width == 4 ? a->attr.cap.atomic32 : a->attr.cap.atomic64;
        if (!((fetch ? offered.fop_flags : offered.op_flags) & UCS_BIT(opcode)))
            continue;
        SCOPED_TRACE(testing::Message()
                     << width << " bytes, opcode " << opcode << ", fetch " << fetch);
        const uint64_t old = random.next(), value = random.next(), compare = old + (i % 8 < 4);
        const uint64_t outcomes[] = {old + value, old & value, old | value,
                                     old ^ value, value,       old == compare ? value : old};
        uint64_t result = 0;
        (blank(8) + bytes_at(&old, width) + blank(8)).copy(data, size);
        atomic(width, opcode, value, compare, fetch ? &result : nullptr);
        expect_same(bytes_at(data, width + 16),
                    blank(8) + bytes_at(&outcomes[opcode], width) + blank(8));
        EXPECT_EQ(result, !fetch ? 0 : width == 4 ? uint32_t(old) : old);
    }
}

TEST_P(Rma, AFenceOrdersAPutBeforeAMessage)
{
    retry([&] { return uct_ep_put_short(a->ep, "payload", 7, at(0), key.rkey); });
    must(uct_ep_fence(a->ep, 0));
    retry([&] { return uct_ep_am_short(a->ep, id, 0, "", 0); });
    next_message();
    expect_same(bytes_at(data, 7), "payload");
}

TEST_P(Rma, AKeyGivesAPointerWhereTheDomainSaysSo)
{
    void *pointer = nullptr;
    ucs_status_t status = uct_rkey_ptr(GetParam().component, &key, at(100), &pointer);
    if (!(domain.cap.flags & UCT_MD_FLAG_RKEY_PTR))
        return expect_error(status);
    must(status);
    *static_cast<char *>(pointer) = 'p';
    EXPECT_EQ(data[100], 'p');
}

TEST_P(Rma, AdviceKeepsTheContents)
{
    data[0] = 'k';
    ucs_status_t status = uct_md_mem_advise(b->md, memory.memh, data, size, UCT_MADV_WILLNEED);
    EXPECT_TRUE(status == UCS_OK ||
                (status == UCS_ERR_UNSUPPORTED && !(domain.cap.flags & UCT_MD_FLAG_ADVISE)));
    EXPECT_EQ(data[0], 'k');
}

TEST_P(Rma, AGarbageKeyIsRefused)
{
    uct_rkey_bundle_t garbage{};
    expect_error(uct_rkey_unpack(GetParam().component, pattern(KiB).data(), &garbage));
}

INSTANTIATE_TEST_SUITE_P(Uct, Rma,
                         resources_with(UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_GET_BCOPY),
                         resource_name);

class DirectRma : public Rma
{
};

TEST_P(DirectRma, PutZcopy)
{
    const auto &limits = a->attr.cap.put;
    check_puts(limits.min_zcopy, limits.max_zcopy, [&] {
        std::vector<uct_iov_t> iov = pieces(limits.max_iov);
        Completion done;
        complete(done, [&] {
            return uct_ep_put_zcopy(a->ep, iov.data(), iov.size(), at(3), key.rkey, &done);
        });
    });
}

TEST_P(DirectRma, GetShort)
{
    if (!(a->attr.cap.flags & UCT_IFACE_FLAG_GET_SHORT))
        return expect_error(uct_ep_get_short(a->ep, data, 1, at(3), key.rkey));
    check_gets(0, a->attr.cap.get.max_short, [&] {
        retry([&] { return uct_ep_get_short(a->ep, &buffer[0], buffer.size(), at(3), key.rkey); });
    });
}

TEST_P(DirectRma, GetZcopy)
{
    const auto &limits = a->attr.cap.get;
    check_gets(limits.min_zcopy, limits.max_zcopy, [&] {
        std::vector<uct_iov_t> iov = pieces(limits.max_iov);
        Completion done;
        complete(done, [&] {
            return uct_ep_get_zcopy(a->ep, iov.data(), iov.size(), at(3), key.rkey, &done);
        });
    });
}

INSTANTIATE_TEST_SUITE_P(Uct, DirectRma,
                         resources_with(UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_PUT_ZCOPY |
                                        UCT_IFACE_FLAG_GET_ZCOPY),
                         resource_name);

class ZcopyRma : public Rma
{
};

TEST_P(ZcopyRma, AGetThatOutlivesItsEndpointCompletesOnlyWithItsData)
{
    retry([&] { return uct_ep_put_short(a->ep, "", 0, at(0), key.rkey); });
    flush();
    pattern(MiB).copy(data, MiB);
    buffer = blank(MiB);
    std::vector<uct_iov_t> iov = pieces(1);
    Completion done;
    ssize_t status =
        retry([&] { return uct_ep_get_zcopy(a->ep, iov.data(), 1, at(0), key.rkey, &done); });
    uct_ep_destroy(a->ep);
    a->eps.pop_back();
    wait_until([&] { return status == UCS_OK || done.calls > 0; });
    EXPECT_EQ(done.status, UCS_OK);
    expect_same(buffer, pattern(MiB));
}

INSTANTIATE_TEST_SUITE_P(Uct, ZcopyRma, resources_with(UCT_IFACE_FLAG_GET_ZCOPY), resource_name);

} // namespace
