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
