// Senders that get further ahead of their receiver than UCX_UNEXPECTED_LIMIT.
#include "fixture.h"

namespace
{

constexpr uint32_t wait_all = UCP_STREAM_RECV_FLAG_WAITALL;
constexpr size_t size = 5000;

class Backlog : public UcpTest
{
public:
    void SetUp() override
    {
        set_env("UCX_UNEXPECTED_LIMIT", "32k");
        UcpTest::SetUp();
        b->connect(a->address);
        transfer(*a, *b);
    }

    // Sends until one stays unfinished, although a later message has made the round trip.
    Op &flood(bool is_stream)
    {
        for (;;) {
            require(sent.size() < 100);
            sent.push_back(pattern(size, sent.size()));
            Op &last = is_stream ? send_stream(*a, sent.back()) : send(*a, sent.back(), flood_tag);
            transfer(*a, *b);
            transfer(*b, *a);
            if (!last.done) {
                settle();
                if (!last.done) {
                    EXPECT_GT(sent.size() * size, 32 * KiB);
                    return last;
                }
            }
        }
    }

    void drain(bool is_stream)
    {
        for (; !sent.empty(); sent.pop_front()) {
            Bytes got = blank(size);
            finish(is_stream ? recv_stream(*b, got, wait_all) : recv(*b, got, flood_tag));
            expect_same(got, sent.front());
            kept.push_back(std::move(sent.front()));
        }
    }

    Op &flush_worker()
    {
        Op &o = op();
        return o.start(ucp_worker_flush_nbx(a->worker(), &o.param));
    }

    static constexpr ucp_tag_t flood_tag = 0xf100d;
    std::list<Bytes> sent, kept;
};

TEST_P(Backlog, HeldSendsKeepTheirOrderAndTheHoldEnds)
{
    for (bool is_stream : {false, true, false, true}) {
        flood(is_stream);
        drain(is_stream);
        finish_all();
        transfer(*b, *a);
    }
}

TEST_P(Backlog, AnotherStreamGoesOn)
{
    Op &held = flood(true);
    Link &forth = a->connect(b->address), &back = b->connect(a->address);
    Bytes data = pattern(size, 1000), got = blank(size);

    require(a->ep() == forth.ep && b->ep() == back.ep);
    Op &receiving = recv_stream(*b, got, wait_all);
    finish(send_stream(*a, data));
    finish(receiving);
    expect_same(got, data);
    EXPECT_FALSE(held.done);
    finish(close(*a, a->links.front(), force));
    EXPECT_EQ(wait(held), UCS_ERR_CANCELED);
}

TEST_P(Backlog, AFlushWaitsForAHeldStream)
{
    flood(true);
    Op &flushing = flush(*a);
    settle();
    EXPECT_FALSE(flushing.done);
    drain(true);
    finish_all();
}

TEST_P(Backlog, FlushesAndACloseWaitForHeldTaggedSends)
{
    Op &held = flood(false);
    Op *waiting[] = {&flush_worker(), &flush(*a), &close(*a, a->link())};

    settle();
    for (const Op *o : waiting) {
        EXPECT_FALSE(o->done);
    }
    Bytes got = blank(size);
    for (; sent.size() > 1; kept.splice(kept.end(), sent, sent.begin())) {
        finish(recv(*b, got, flood_tag));
    }
    Op &last = recv(*b, got, flood_tag);
    finish(*waiting[2]);
    EXPECT_TRUE(held.done);
    finish_all();
    finish(last);
    expect_same(got, sent.front());
}

TEST_P(Backlog, AFlushWaitsForNoLaterSendNorAnyLargeOne)
{
    Bytes large = blank(4 * MiB), later = blank(8), got = blank(4 * MiB);

    flood(false);
    send(*a, large, 1);
    Op &flushing = flush(*a);
    send(*a, later, 2);
    drain(false);
    finish(flushing);
    finish(recv(*b, got, 1));
    finish(recv(*b, got, 2));
    finish_all();
}

TEST_P(Backlog, AnIdleEndpointFlushesAndClosesBesideAHeldOne)
{
    Op &streamed = flood(true);
    Op &tagged = flood(false);
    Link &idle = a->connect(b->address);

    finish(flush(*a));
    finish(close(*a, idle));
    EXPECT_FALSE(streamed.done || tagged.done);

    Op &flushing = flush_worker();
    settle();
    EXPECT_FALSE(flushing.done);
    finish(close(*a, a->links.front(), force));
    finish(flushing);
    EXPECT_EQ(wait(streamed), UCS_ERR_CANCELED);
    EXPECT_EQ(wait(tagged), UCS_ERR_CANCELED);
}

TEST_P(Backlog, OneLongStreamSendIsHeldPartWay)
{
    Bytes data = pattern(24 * MiB, 1), tail = pattern(8, 2), got = blank(data.size());
    Op &sending = send_stream(*a, data);

    send_stream(*a, tail);
    transfer(*a, *b);
    settle();
    EXPECT_FALSE(sending.done);

    finish(recv_stream(*b, got, wait_all));
    expect_same(got, data);
    got = blank(tail.size());
    finish(recv_stream(*b, got, wait_all));
    expect_same(got, tail);
    finish_all();
}

TEST_P(Backlog, ClosingSendsAHeldStream)
{
    Op &held = flood(true);
    finish(close(*a, a->link()));
    finish(held);
    drain(true);
}

TEST_P(Backlog, AReceiverThatClosesReleasesItsSender)
{
    Op &held = flood(true);
    finish(close(*b, b->link()));
    finish(held);
}

TEST_P(Backlog, AReceiverThatEndsFailsWhatIsHeld)
{
    Op &tagged = flood(false);
    Op &streamed = flood(true);
    output_of([&] {
        b->destroy();
        expect_error(wait(tagged));
        expect_error(wait(streamed));
    });
}

INSTANTIATE_TEST_SUITE_P(Ucp, Backlog, two_worker_paths(), path_name);

} // namespace
