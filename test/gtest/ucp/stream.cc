// Byte streams between two endpoints.
#include "fixture.h"

namespace
{

constexpr uint32_t wait_all = UCP_STREAM_RECV_FLAG_WAITALL;

class Stream : public UcpTest
{
public:
    void SetUp() override
    {
        UcpTest::SetUp();
        if (a != b)
            b->connect(a->address);
    }

    // The next piece that the library holds, which the caller releases.
    View borrow()
    {
        size_t length = 0;
        void *data = nullptr;
        wait_until([&] { return data || (data = ucp_stream_recv_data_nb(b->ep(), &length)); });
        require(UCS_PTR_IS_PTR(data) && length > 0);
        return {data, length};
    }

    std::vector<ucp_stream_poll_ep_t> poll(size_t limit)
    {
        std::vector<ucp_stream_poll_ep_t> ready(limit);
        ssize_t count = ucp_stream_worker_poll(b->worker(), ready.data(), limit, 0);
        require(count >= 0 && size_t(count) <= limit);
        ready.resize(count);
        return ready;
    }
};

TEST_P(Stream, EverySizeArrives)
{
    for (size_t size : sizes_up_to(2 * MiB)) {
        SCOPED_TRACE(size);
        Bytes sent = pattern(size, size), got = blank(size);
        if (size % 2)
            finish(send_stream(*a, sent));
        Op *receiving = size ? &recv_stream(*b, got, wait_all) : nullptr;
        if (size % 2 == 0)
            send_stream(*a, sent);
        finish_all();
        EXPECT_EQ(receiving ? receiving->length : 0, size);
        expect_same(got, sent);
    }
}

TEST_P(Stream, AnyCutsGiveTheSameBytes)
{
    Random random(3);
    const Bytes sent = pattern(6 * MiB);
    Bytes got = blank(sent.size());
    auto cut = [&](size_t at) {
        return std::min(sent.size() - at, 1 + random.below(200000 >> random.below(16)));
    };
    for (size_t at = 0, size; at < sent.size(); at += size)
        send_stream(*a, {&sent[at], size = cut(at)});
    for (size_t at = 0; at < sent.size();) {
        size_t room = cut(at), form = random.below(3);
        if (form == 0) {
            View piece = borrow();
            require(piece.count <= sent.size() - at);
            memcpy(&got[at], piece.buffer, piece.count);
            ucp_stream_data_release(b->ep(), piece.buffer);
            at += piece.count;
            continue;
        }
        Op &receiving = recv_stream(*b, {&got[at], room}, form == 1 ? wait_all : 0);
        finish(receiving);
        require(receiving.length <= room && receiving.length >= (form == 1 ? room : 1));
        at += receiving.length;
    }
    finish_all();
    expect_same(got, sent);
}

TEST_P(Stream, PostedReceivesFillInOrder)
{
    Bytes sent = pattern(100000), got = blank(100000);
    for (size_t at = 0; at < got.size(); at += 1000)
        recv_stream(*b, {&got[at], 1000}, wait_all);
    send_stream(*a, {&sent[0], 1500});
    send_stream(*a, {&sent[1500], 98500});
    finish_all();
    expect_same(got, sent);
}

TEST_P(Stream, OnlyWaitAllWaitsForMore)
{
    Bytes got = blank(10);
    Op &some = recv_stream(*b, got, 0);
    send_stream(*a, nothing);
    settle();
    EXPECT_FALSE(some.done) << "an empty send is no data";
    send_stream(*a, {"abc", 3});
    finish(some);
    EXPECT_EQ(some.length, 3U);

    Op &all = recv_stream(*b, got, wait_all);
    finish(send_stream(*a, {"012345678", 9}));
    settle();
    EXPECT_FALSE(all.done);
    send_stream(*a, {"9", 1});
    finish_all();
    expect_same(got, "0123456789");
}

TEST_P(Stream, AReceiveEndsOnAWholeElement)
{
    Bytes got = blank(16);
    Op &receiving = recv_stream(*b, {&got[0], 4, ucp_dt_make_contig(4)}, 0);
    finish(send_stream(*a, {"abc", 3}));
    settle();
    EXPECT_FALSE(receiving.done);
    send_stream(*a, {"defgh", 5});
    finish_all();
    EXPECT_EQ(receiving.length, 8U);
    expect_same(got, "abcdefgh" + blank(8));
}

TEST_P(Stream, BorrowedDataBlocksNothing)
{
    const Bytes sent = pattern(flood_bytes / 2);
    std::vector<View> pieces;
    for (size_t at = 0; at < sent.size(); at += 8 * KiB)
        send_stream(*a, {&sent[at], 8 * KiB});
    for (size_t size = 0; size < sent.size(); size += pieces.back().count)
        pieces.push_back(borrow());
    transfer(*a, *b, MiB);
    Bytes got;
    for (View piece : pieces) {
        got += bytes_at(piece.buffer, piece.count);
        ucp_stream_data_release(b->ep(), piece.buffer);
    }
    finish_all();
    expect_same(got, sent);
}

TEST_P(Stream, TheOldCallsWork)
{
    static size_t reported;
    auto on_receive = [](void *, ucs_status_t, size_t length) { reported = length; };
    Bytes sent = pattern(70000), got = blank(70000);
    size_t length = 0;
    void *receiving = ucp_stream_recv_nb(b->ep(), &got[0], 17500, ucp_dt_make_contig(4), on_receive,
                                         &length, wait_all);
    require(UCS_PTR_IS_PTR(receiving));
    EXPECT_EQ(ucp_stream_recv_request_test(receiving, &length), UCS_INPROGRESS);
    must(wait(ucp_stream_send_nb(
        a->ep(), &sent[0], 70000, ucp_dt_make_contig(1), [](void *, ucs_status_t) {}, 0)));
    wait_until([&] { return ucp_stream_recv_request_test(receiving, &length) != UCS_INPROGRESS; });
    must(wait(receiving));
    EXPECT_EQ(length, 70000U);
    EXPECT_EQ(reported, 70000U);
    expect_same(got, sent);
}

TEST_P(Stream, ClosingEndsPostedReceives)
{
    Bytes got = blank(8);
    Op &receiving = recv_stream(*b, got, wait_all);
    finish(send_stream(*a, {"abc", 3}));
    settle();
    finish(close(*b, b->link()));
    expect_error(wait(receiving));
}

TEST_P(Stream, ClosingDiscardsUnreadData)
{
    finish(send_stream(*a, {"abc", 3}));
    transfer(*a, *b);
    finish(close(*b, b->link()));
    EXPECT_TRUE(poll(4).empty());
}

INSTANTIATE_TEST_SUITE_P(Ucp, Stream, all_paths(), path_name);

class StreamPairs : public Stream
{
};

TEST_P(StreamPairs, BothDirectionsFlowAtOnce)
{
    Bytes forth = pattern(8 * MiB, 1), back = pattern(8 * MiB, 2), at_a = blank(8 * MiB),
          at_b = blank(8 * MiB);
    send_stream(*a, forth);
    send_stream(*b, back);
    recv_stream(*a, at_a, wait_all);
    recv_stream(*b, at_b, wait_all);
    finish_all();
    expect_same(at_a, back);
    expect_same(at_b, forth);
}

TEST_P(StreamPairs, EndpointsPairUpInOrderOfCreationEvenAfterTheDataCame)
{
    const Bytes words[] = {"first", "other", "third"};
    Bytes got[] = {blank(5), blank(5), blank(5)};
    for (size_t i = 0; i < 3; i++) {
        if (i > 0)
            a->connect(b->address);
        finish(send_stream(*a, words[i]));
    }
    settle();
    for (size_t i = 0; i < 3; i++) {
        if (i > 0)
            b->connect(a->address);
        finish(recv_stream(*b, got[i], wait_all));
        expect_same(got[i], words[i]);
    }
}

TEST_P(StreamPairs, PollNamesEachEndpointWithDataOnce)
{
    char names[] = "xyz";
    EXPECT_TRUE(poll(4).empty());
    for (size_t i = 0; i < 3; i++) {
        Peer &sender = add_sender();
        sender.connect(b->address);
        ucp_ep_params_t params{};
        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_USER_DATA;
        params.address = reinterpret_cast<const ucp_address_t *>(sender.address.data());
        params.user_data = &names[i];
        must(b->create_ep(params));
        send_stream(sender, {&names[i], 1});
        send_stream(sender, {&names[i], 1});
        transfer(sender, *b);
    }
    std::vector<ucp_stream_poll_ep_t> ready = poll(2), rest = poll(2);
    ASSERT_EQ(ready.size(), 2U);
    ASSERT_EQ(rest.size(), 1U);
    ready.push_back(rest[0]);
    for (const ucp_stream_poll_ep_t &entry : ready) {
        Bytes got = blank(2);
        Op &o = op(Op::DataRecv).flags(wait_all);
        finish(o.start(ucp_stream_recv_nbx(entry.ep, &got[0], 2, &o.length, &o.param)));
        expect_same(got, Bytes(2, *static_cast<char *>(entry.user_data)));
    }
    EXPECT_TRUE(poll(4).empty());
    finish_all();
}

INSTANTIATE_TEST_SUITE_P(Ucp, StreamPairs, two_worker_paths(), path_name);

} // namespace
