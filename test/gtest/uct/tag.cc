// The tag calls, on interfaces whose device matches.
#include "fixture.h"

namespace
{

struct Receive : uct_tag_context_t {
    explicit Receive(size_t size) : uct_tag_context_t{}, buffer(blank(size))
    {
        tag_consumed_cb = [](uct_tag_context_t *self) { of(self).is_consumed = true; };
        completed_cb = [](uct_tag_context_t *self, uct_tag_t tag, uint64_t immediate, size_t length,
                          void *data, ucs_status_t status) {
            of(self).got = {tag, immediate, bytes_at(data ? data : &of(self).buffer[0], length)};
            of(self).end(status);
        };
        rndv_cb = [](uct_tag_context_t *self, uct_tag_t tag, const void *header, unsigned length,
                     ucs_status_t status, unsigned) {
            of(self).got = {tag, 0, "", bytes_at(header, length)};
            of(self).end(status);
        };
    }
    static Receive &of(uct_tag_context_t *self)
    {
        return *static_cast<Receive *>(self);
    }
    void end(ucs_status_t result)
    {
        EXPECT_EQ(status, UCS_INPROGRESS);
        EXPECT_EQ(is_consumed, result != UCS_ERR_CANCELED);
        status = result;
    }

    Bytes buffer;
    Tagged got;
    bool is_consumed = false;
    ucs_status_t status = UCS_INPROGRESS;
};

class Tag : public UctTest
{
public:
    void TearDown() override
    {
        for (auto [md, memh] : registered)
            EXPECT_EQ(uct_md_mem_dereg(md, memh), UCS_OK);
        UctTest::TearDown();
    }

    uct_iov_t lend(Side &side, const Bytes &bytes)
    {
        uct_iov_t iov{const_cast<char *>(bytes.data()), bytes.size(), nullptr, 0, 1};
        if (!bytes.empty()) {
            must(uct_md_mem_reg(side.md, iov.buffer, iov.length,
                                UCT_MD_MEM_ACCESS_RMA | UCT_MD_MEM_ACCESS_LOCAL_WRITE, &iov.memh));
            registered.emplace_back(side.md, iov.memh);
        }
        return iov;
    }

    ucs_status_t try_post(size_t size, uct_tag_t tag, uct_tag_t mask)
    {
        const uct_iov_t iov = lend(*b, receives.emplace_back(size).buffer);
        return uct_iface_tag_recv_zcopy(b->iface, tag, mask, &iov, 1, &receives.back());
    }

    // The device takes commands in order, so a cancel that has ended shows that it has this one.
    Receive &post(size_t size, uct_tag_t tag, uct_tag_t mask = ~0ULL)
    {
        must(try_post(size, tag, mask));
        Receive &posted = receives.back();
        for (int round = 0; round < 2; round++) {
            must(try_post(0, 0xdead, ~0ULL));
            cancel(receives.back());
        }
        return posted;
    }

    void cancel(Receive &receive)
    {
        must(uct_iface_tag_recv_cancel(b->iface, &receive, 0));
        EXPECT_EQ(wait(receive), UCS_ERR_CANCELED);
    }

    ucs_status_t wait(Receive &receive)
    {
        wait_until([&] { return receive.status != UCS_INPROGRESS; });
        return receive.status;
    }

    Tagged next_unexpected()
    {
        wait_until([&] { return !b->unexpected.empty(); });
        Tagged first = b->unexpected.front();
        b->unexpected.pop_front();
        return first;
    }

    // `send` sends `message`, first to a receive and then to none.
    void check(const Tagged &message, Call<void> send)
    {
        Receive &receive = post(std::max(message.data.size(), KiB), 0x1200, 0xff00);
        send();
        must(wait(receive));
        send();
        for (const Tagged &got : {receive.got, next_unexpected()}) {
            EXPECT_EQ(got.tag, message.tag);
            EXPECT_EQ(got.immediate, message.immediate);
            expect_same(got.data, message.data);
            expect_same(got.header, message.header);
        }
    }

    void *offer(const Bytes &header, const Bytes &data, Completion &completion)
    {
        const uct_iov_t iov = lend(*a, data);
        void *handle = nullptr;
        retry([&] {
            handle = uct_ep_tag_rndv_zcopy(a->ep, tag, header.data(), header.size(), &iov, 1, 0,
                                           &completion);
            return UCS_PTR_IS_ERR(handle) ? UCS_PTR_STATUS(handle) : UCS_OK;
        });
        return handle;
    }

    static constexpr uct_tag_t tag = 0x8000000000001234;
    std::list<Receive> receives;

private:
    std::vector<std::pair<uct_md_h, uct_mem_h>> registered;
};

TEST_P(Tag, EagerMessagesOfEveryKindAndSize)
{
    const auto &limits = a->attr.cap.tag.eager;
    for (size_t size :
         {size_t(0), size_t(1), size_t(64), size_t(65), size_t(4097), limits.max_short}) {
        Bytes data = pattern(size, size);
        check({tag, 0, data}, [&] {
            retry([&] { return uct_ep_tag_eager_short(a->ep, tag, data.data(), size); });
        });
        for (uint64_t immediate : {0ULL, 1ULL, 0x8000000000000000ULL})
            check({tag, immediate, data}, [&] {
                retry([&] {
                    return uct_ep_tag_eager_bcopy(a->ep, tag, immediate, pack_bytes, &data, 0);
                });
            });
    }
    for (size_t size : {size_t(1), std::min(limits.max_zcopy, 300 * KiB + 1)}) {
        const Bytes data = pattern(size, size);
        const uct_iov_t iov = lend(*a, data);
        check({tag, 7, data}, [&] {
            Completion completion;
            complete(completion, [&] {
                return uct_ep_tag_eager_zcopy(a->ep, tag, 7, &iov, 1, 0, &completion);
            });
        });
    }
}

TEST_P(Tag, ARequestCarriesItsHeader)
{
    const Bytes header = pattern(40);
    check({tag, 0, "", header}, [&] {
        retry([&] { return uct_ep_tag_rndv_request(a->ep, tag, header.data(), header.size(), 0); });
    });
}

TEST_P(Tag, ARendezvousIsReadByTheDeviceOrByTheUser)
{
    ASSERT_TRUE(a->attr.cap.flags & UCT_IFACE_FLAG_TAG_RNDV_ZCOPY);
    const Bytes header = pattern(a->attr.cap.tag.rndv.max_hdr), data = pattern(MiB);
    Completion matched, missed, read;
    Receive &receive = post(MiB, tag);
    offer(header, data, matched);
    must(wait(receive));
    expect_same(receive.got.data, data);
    wait_until([&] { return matched.calls > 0; });
    must(matched.status);

    void *handle = offer(header, data, missed);
    const Tagged request = next_unexpected();
    const Bytes got = blank(request.length);
    const uct_iov_t iov = lend(*b, got);
    uct_rkey_bundle_t key;
    expect_same(request.header, header);
    must(uct_rkey_unpack(GetParam().component, request.key.data(), &key));
    b->connect(a->device_address, a->iface_address);
    complete(read,
             [&] { return uct_ep_get_zcopy(b->ep, &iov, 1, request.address, key.rkey, &read); });
    expect_same(got, data);
    must(uct_rkey_release(GetParam().component, &key));
    must(uct_ep_tag_rndv_cancel(a->ep, handle));
    EXPECT_EQ(missed.calls, 0U);
}

TEST_P(Tag, TheListIsBoundedAndItsEntriesComeBack)
{
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < b->attr.cap.tag.recv.max_outstanding; i++)
            must(try_post(8, i, ~0ULL));
        EXPECT_EQ(try_post(8, 0, 0), UCS_ERR_EXCEEDS_LIMIT);
        receives.pop_back();
        for (; !receives.empty(); receives.pop_back())
            cancel(receives.back());
    }
}

TEST_P(Tag, AnOwnerWithoutCallbacksGetsNoMatching)
{
    const Side plain(GetParam(), 0, false);
    EXPECT_FALSE(plain.attr.cap.flags &
                 (UCT_IFACE_FLAG_TAG_EAGER_SHORT | UCT_IFACE_FLAG_TAG_EAGER_BCOPY |
                  UCT_IFACE_FLAG_TAG_EAGER_ZCOPY | UCT_IFACE_FLAG_TAG_RNDV_ZCOPY));
    EXPECT_EQ(plain.attr.cap.tag.recv.max_outstanding, 0U);
}

INSTANTIATE_TEST_SUITE_P(Uct, Tag, resources_with(UCT_IFACE_FLAG_TAG_EAGER_BCOPY), resource_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Tag);

} // namespace
