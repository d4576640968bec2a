// The end of endpoints, and what a peer that stops calling cannot hold up.
#include "fixture.h"

namespace
{

class Close : public UcpTest
{
public:
    void SetUp() override
    {
        options.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        UcpTest::SetUp();
    }

    const Bytes data = pattern(2 * MiB);
};

TEST_P(Close, AFlushingCloseLosesNothing)
{
    for (bool connected : {false, true}) {
        a->connect(b->address);
        if (connected)
            transfer(*a, *b);
        std::list<Bytes> got;
        for (size_t i = 0; i < 600; i++) {
            size_t size = i % 200 ? 3000 : data.size();
            recv(*b, got.emplace_back(blank(size)), 1);
            send(*a, {&data[0], size}, 1);
        }
        finish(close(*a, a->link()));
        finish_all();
        for (const Bytes &message : got)
            expect_same(message, data.substr(0, message.size()));
    }
}

TEST_P(Close, AFlushingCloseCompletesPuts)
{
    Region region(*b, Region::User, data.size());
    put(data, region.at(0), region.unpack(a->ep()));
    finish(close(*a, a->link()));
    expect_same(region.bytes(), data);
    finish_all();
}

TEST_P(Close, MessagesOutliveTheirEndpoint)
{
    Bytes got = blank(1000);
    send(*a, {&data[0], 1000}, 1);
    finish(close(*a, a->link()));
    settle();
    recv(*b, got, 1);
    finish_all();
    expect_same(got, data.substr(0, 1000));
}

TEST_P(Close, AForcedCloseEndsEveryRequestOnce)
{
    for (bool connected : {false, true}) {
        SCOPED_TRACE(connected ? "connected" : "connecting");
        restart();
        if (connected)
            transfer(*a, *b);
        b->paused = a != b;
        std::vector<Op *> sends = begin_sends(data);
        wait(close(*a, a->link(), force));
        for (Op *sending : sends)
            wait(*sending);
        EXPECT_EQ(sends[0]->status, UCS_ERR_CANCELED);
        b->paused = false;
        settle();
        a->connect(b->address);
        transfer(*a, *b);
    }
}

TEST_P(Close, AReceiveEndsThoughItsSenderForcedAClose)
{
    Bytes got = blank(data.size());
    Op &sending = send(*a, data, 1);
    wait_for_arrival(*b, 1);
    wait(close(*a, a->link(), force));
    wait(sending);
    if (wait(recv(*b, got, 1)) == UCS_OK)
        expect_same(got, data);
}

TEST_P(Close, AForcedCloseAtAnyMomentEndsATransfer)
{
    for (int steps = 0; steps < 8; steps++) {
        SCOPED_TRACE(testing::Message() << "after " << steps << " rounds of progress");
        // With tag offload, the last round's close may yet end the connection.
        if (getenv("UCX_RC_TM_ENABLE"))
            restart();
        Region region(*b, Region::User, data.size());
        a->connect(b->address);
        transfer(*a, *b);
        Bytes got = blank(data.size()), fetched = blank(data.size());
        Op &receiving = recv(*b, got, steps), &sending = send(*a, data, steps);
        Op &getting = get(fetched, region.at(0), region.unpack(a->ep()));
        for (int i = 0; i < steps; i++)
            progress();
        wait(close(*a, a->link(), force));
        wait(sending);
        wait(getting);
        settle();
        if (!receiving.done)
            ucp_request_cancel(b->worker(), receiving.request);
        if (wait(receiving) == UCS_OK)
            expect_same(got, data);
    }
}

TEST_P(Close, OneOfSeveralEndpointsClosesAlone)
{
    transfer(*a, *b);
    Link &first = a->link();
    for (uint32_t flags : {0U, force}) {
        Link &older = flags ? a->link() : first;
        a->connect(b->address);
        transfer(*a, *b);
        wait(close(*a, older, flags));
        transfer(*a, *b, MiB);
        EXPECT_EQ(a->link().errors, 0U);
    }
}

// A close that looked at other endpoints' requests would be very slow here.
TEST_P(Close, VeryManyBusyEndpointsToOnePeerClose)
{
    transfer(*a, *b);
    std::vector<Op *> sends;
    for (int i = 0; i < 20000; i++) {
        a->connect(b->address);
        sends.push_back(&send_sync(*a, nothing, 1));
    }
    uint32_t flags = 0;
    for (Link &link : a->links)
        wait(close(*a, link, flags ^= force));
    ucp_tag_recv_info_t info{};
    wait_until([&] {
        while (ucp_tag_probe_nb(b->worker(), 1, exact, 0, &info))
            recv(*b, nothing, 1);
        return sends[sends.size() - 2]->done;
    });
    for (size_t i = 0; i < sends.size(); i++)
        ASSERT_EQ(wait(*sends[i]), i % 2 ? UCS_ERR_CANCELED : UCS_OK);
    settle();
}

TEST_P(Close, AClosingEndpointIsNotPolledForStreams)
{
    if (a != b)
        b->connect(a->address);
    send_stream(*b, {&data[0], 8});
    transfer(*b, *a);
    for (size_t size = 0; size < flood_bytes; size += 4 * KiB)
        send(*a, {&data[0], 4 * KiB}, 2);
    EXPECT_FALSE(close(*a, a->link()).done);
    ucp_stream_poll_ep_t ready;
    EXPECT_EQ(ucp_stream_worker_poll(a->worker(), &ready, 1, 0), 0);
    finish_all();
}

TEST_P(Close, TheOldCallsClose)
{
    for (int form = 0; form < 3; form++) {
        a->connect(b->address);
        transfer(*a, *b);
        ucp_ep_h ep = a->ep();
        a->link().ep = nullptr;
        ucs_status_t status = wait(form == 2 ? ucp_disconnect_nb(ep) : ucp_ep_close_nb(ep, form));
        EXPECT_TRUE(status == UCS_OK ||
                    (form == UCP_EP_CLOSE_MODE_FORCE && status == UCS_ERR_CANCELED));
    }
}

TEST_P(Close, AWorkerIsDestroyedWithEndpointsAndMessagesLeft)
{
    for (size_t size : {8, 3000})
        finish(send(*a, {&data[0], size}, size));
    finish(send_stream(*a, {&data[0], 100}));
    wait_for_arrival(*b, 3000);
    b->destroy();
    a->destroy();
}

TEST_P(Close, NothingGrowsOverManyLifetimes)
{
    auto live = [&](int lifetimes) {
        for (int i = 0; i < lifetimes; i++) {
            restart();
            transfer(*a, *b, 100000);
            Region region(*b, Region::Allocated, 4 * KiB);
            put({"x", 1}, region.at(0), region.unpack(a->ep()));
            finish(flush(*a));
        }
        stop();
        std::string held = descriptors(true), line;
        std::istringstream maps(read_file("/proc/self/maps"));
        while (std::getline(maps, line))
            held += line.find(" rw-s ") != std::string::npos ? line + "\n" : "";
        return held;
    };
    std::string before = live(1), after = live(4);
    EXPECT_LE(count_lines(after), count_lines(before)) << before << "became\n" << after;
}

TEST_P(Close, ClosedEndpointsGiveBackTheirDescriptors)
{
    transfer(*a, *b);
    const size_t before = count_lines(descriptors(true));
    for (int i = 0; i < 40; i++) {
        a->connect(b->address);
        transfer(*a, *b);
        wait(close(*a, a->link(), i % 2 ? force : 0));
    }
    wait_until([&] { return count_lines(descriptors(true)) < before + 10; });
}

INSTANTIATE_TEST_SUITE_P(Ucp, Close, all_paths(), path_name);

class SilentPeer : public UcpTest
{
};

TEST_P(SilentPeer, AFirstSmallMessageDoesNotWaitForTheReceiver)
{
    Bytes sent = pattern(8), got = blank(8);
    b->paused = true;
    finish(send(*a, sent, 1));
    b->paused = false;
    a->paused = true;
    finish(recv(*b, got, 1));
    expect_same(got, sent);
}

TEST_P(SilentPeer, ClosingAnIdleEndpointDoesNotWaitForThePeer)
{
    for (int used = 0; used < 3; used++) {
        SCOPED_TRACE(testing::Message() << "directions used: " << used);
        restart();
        if (used > 0)
            transfer(*a, *b, 100000);
        if (used > 1) {
            b->connect(a->address);
            transfer(*b, *a);
        }
        b->paused = true;
        finish(close(*a, a->link()));
    }
}

TEST_P(SilentPeer, ACompletedSendNeedsNoFurtherCall)
{
    for (const char *threshold : {"auto", "inf"}) {
        set_env("UCX_RNDV_THRESH", threshold);
        restart();
        for (size_t size : {size_t(8), size_t(9000), size_t(70000), 8 * MiB}) {
            SCOPED_TRACE(testing::Message() << size << " bytes, threshold " << threshold);
            Bytes sent = pattern(size), got = blank(size);
            Op &receiving = recv(*b, got, 1), &sending = send(*a, sent, 1);
            poll_until([&] { return a->progress() + (sending.done ? 0 : b->progress()); },
                       [&] { return sending.done; });
            a->paused = true;
            finish(receiving);
            a->paused = false;
            expect_same(got, sent);
        }
    }
}

TEST_P(SilentPeer, ABurstIsNotHeldForTheSendersNextCall)
{
    transfer(*a, *b);
    for (uint32_t hint : {0, +UCP_OP_ATTR_FLAG_MULTI_SEND}) {
        a->paused = true;
        for (ucp_tag_t tag = 0; tag < 30; tag++) {
            Op &o = op().attr(hint);
            o.start(ucp_tag_send_nbx(a->ep(), nullptr, 0, tag, &o.param));
        }
        for (ucp_tag_t tag = 0; tag < 30; tag++)
            finish(recv(*b, nothing, tag));
        a->paused = false;
        finish_all();
    }
}

TEST_P(SilentPeer, ACallerThatPollsSeldomGetsAWaitingMessageOnItsNextCall)
{
    Peer &other = add_sender();
    other.connect(b->address);
    for (Peer *sender : {a, &other, a}) {
        transfer(*a, *b);
        transfer(other, *b);
        for (int i = 0; i < 5000; i++)
            b->progress();
        Op &receiving = recv(*b, nothing, 1), &sending = send(*sender, nothing, 1);
        poll_until([&] { return sender->progress(); }, [&] { return sending.done; });
        usleep(20000);
        b->progress();
        EXPECT_TRUE(receiving.done);
        finish_all();
    }
}

TEST_P(SilentPeer, ADestroyedWorkerFailsItsPeersEndpoints)
{
    transfer(*a, *b);
    Op &sending = send_sync(*a, nothing, 1);
    wait_for_arrival(*b, 1);
    b->destroy();
    expect_error(wait(sending));
    wait_until([&] { return a->link().errors == 1; });
}

TEST_P(SilentPeer, SendsThatArrivedSucceedThoughTheReceiverThenEnds)
{
    transfer(*a, *b);
    a->paused = true;
    for (int i = 0; i < 30; i++)
        send(*a, nothing, 1);
    for (int i = 0; i < 30; i++)
        finish(recv(*b, nothing, 1));
    b->destroy();
    a->paused = false;
    finish_all();
}

TEST_P(SilentPeer, AWorkerThatIsAlreadyGoneIsReported)
{
    Peer &gone = add_receiver();
    gone.destroy();
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(gone.address.data());
    // Either the creation says so, or the handler does.
    if (a->create_ep(params) == UCS_OK) {
        expect_error(wait(send_sync(*a, nothing, 1)));
        wait_until([&] { return a->link().errors == 1; });
    }
    a->connect(b->address);
    transfer(*a, *b);
}

INSTANTIATE_TEST_SUITE_P(Ucp, SilentPeer, two_worker_paths(), path_name);

} // namespace
