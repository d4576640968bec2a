// The policy of tag offload, seen in its counters. They are checked against mlx5sim's trace, if
// TERN_TRACE names that. The tests exist where UCX_RC_TM_ENABLE and UCX_STATS_DEST=file:... are
// set.
#include "fixture.h"

#include <ucs/stats/stats.h>

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <sstream>

namespace
{

using Counts = std::map<std::string, long>;

constexpr size_t small = 100, middle = 2 * KiB, forcing = 8 * KiB, large = 100 * KiB;
constexpr ucp_tag_t sender_bits = 0xff00, any_tag = sender_bits, any_sender = ~sender_bits;

// What has been added to a file since the last call.
class Tail
{
public:
    explicit Tail(const char *path) : file(path ? path : "", std::ios::ate)
    {
    }
    std::istringstream read()
    {
        std::string line, text;
        for (file.clear(); getline(file, line);)
            text += line + "\n";
        return std::istringstream(text);
    }

private:
    std::ifstream file;
};

// Summed over all the workers so far.
Counts read_counters()
{
    Tail report(getenv("UCX_STATS_DEST") + strlen("file:"));
    Counts counts;
    std::string name, value;
    ucs_stats_dump();
    std::istringstream words = report.read();
    for (; words >> value; name = value)
        if (isdigit(value[0]) && name.back() == ':' && name.find("_bytes") == std::string::npos &&
            name.find("_messages") == std::string::npos)
            counts[name.substr(0, name.size() - 1)] += stol(value);
    return counts;
}

class Offload : public UcpTest
{
public:
    void SetUp() override
    {
        options.context.field_mask |= UCP_PARAM_FIELD_TAG_SENDER_MASK;
        options.context.tag_sender_mask = sender_bits;
        // The first worker opens the file of counters, which must not be taken for a leak.
        UcpTest::SetUp();
        stop();
        UcpTest::SetUp();
        first = last = read_counters();
    }

    void TearDown() override
    {
        if (!HasFailure() && is_trace_exact && getenv("TERN_TRACE"))
            agree_with_the_device();
        UcpTest::TearDown();
    }

    // Exactly these counters have grown since the last call.
    void expect(const Counts &wanted, Where where = Where())
    {
        testing::ScopedTrace here(where.file, where.line, "expected here");
        Counts now = read_counters(), grown;
        for (const auto &[name, value] : now)
            if (value != last[name])
                grown[name] = value - last[name];
        EXPECT_EQ(grown, wanted);
        last = now;
    }

    // A message that no device can have matched.
    void activate(Peer &from, ucp_tag_t sender = 0)
    {
        Bytes &got = buffers.emplace_back(blank(middle));
        send(from, buffers.emplace_back(pattern(middle)), sender | 0xff);
        wait_for_arrival(*b, sender | 0xff);
        finish(recv(*b, got, sender | 0xff));
        last = read_counters();
    }

    Op &post(size_t size, ucp_tag_t tag, ucp_tag_t mask = exact)
    {
        Bytes &buffer = buffers.emplace_back(blank(size));
        Op &receiving = recv(*b, buffer, tag, mask);
        destinations[&receiving] = &buffer;
        return receiving;
    }

    Op &post_pieces(ucp_tag_t tag)
    {
        Bytes &buffer = buffers.emplace_back(blank(large));
        Op &receiving = recv(*b, pieces_of(buffer), tag);
        destinations[&receiving] = &buffer;
        return receiving;
    }

    View pieces_of(Bytes &buffer)
    {
        auto &iov = pieces.emplace_back();
        iov = {{&buffer[0], 1}, {&buffer[1], buffer.size() - 1}};
        return {iov.data(), 2, ucp_dt_make_iov()};
    }

    // Lets the device take what has been posted, so that it is the one to match.
    void await_device()
    {
        count_trace();
        const long posted = read_counters()["posted"] - first["posted"];
        wait_until([&] { return !getenv("TERN_TRACE") || count_trace()["append"] == posted; });
        settle();
    }

    void expect_data(Op &receiving, const Bytes &sent, Where where = Where())
    {
        finish(receiving, where);
        EXPECT_EQ(receiving.info.length, sent.size());
        expect_same(*destinations[&receiving],
                    sent + blank(destinations[&receiving]->size() - sent.size()), where);
    }

    // Sends a message, which must go to this receive.
    void feed(Op &receiving, size_t size, ucp_tag_t tag, Peer *from = nullptr,
              Where where = Where())
    {
        const Bytes &sent = buffers.emplace_back(pattern(size, buffers.size()));
        await_device();
        finish(send(from ? *from : *a, sent, tag), where);
        expect_data(receiving, sent, where);
    }

    void cancel(Op &receiving)
    {
        ucp_request_cancel(b->worker(), receiving.request);
        EXPECT_TRUE(receiving.done);
        EXPECT_EQ(wait(receiving), UCS_ERR_CANCELED);
    }

    void restart_with(const char *name, const char *value)
    {
        set_env(name, value);
        restart();
    }

    // A new `b` that shared memory reaches too, and a sender that has only that.
    Peer &add_neighbour()
    {
        set_env("UCX_TLS", (std::string("shm,") + GetParam().tls).c_str());
        b = &add_receiver();
        a->connect(b->address);
        Peer &neighbour = add_sender();
        neighbour.connect(b->address);
        return neighbour;
    }

    Counts &count_trace()
    {
        std::istringstream lines = trace.read();
        for (std::string line; getline(lines, line);)
            if (line.rfind("tag_", 0) == 0 && line.find("found=0") == std::string::npos)
                traced[line.substr(4, line.find(' ') - 4)]++;
            else if (line.rfind("layout name=xrqc", 0) == 0)
                traced["xrq"]++;
            else if (line.rfind("rnr ", 0) == 0)
                traced["rnr"]++;
        return traced;
    }

    std::list<Bytes> buffers;
    std::map<const Op *, Bytes *> destinations;
    bool is_trace_exact = true; // Not if messages are lost, or still under way at the end.

private:
    void agree_with_the_device()
    {
        settle();
        Counts counts = read_counters();
        for (auto &[name, value] : counts)
            value -= first[name];
        wait_until([&] { return count_trace()["remove"] >= counts["cancelled"]; });
        EXPECT_EQ(traced["append"], counts["posted"]);
        EXPECT_EQ(traced["match"], counts["matched"] + counts["matched_sw_rndv"]);
        EXPECT_EQ(traced["remove"], counts["cancelled"]);
        EXPECT_EQ(traced["unexpected"], counts["unexpected_eager"] + counts["unexpected_rndv"] +
                                            counts["unexpected_sw_rndv"]);
    }

    std::list<std::vector<ucp_dt_iov_t>> pieces;
    Tail trace{getenv("TERN_TRACE")};
    Counts first, last, traced;
};

TEST_P(Offload, StartsWithAMessageOfTheThreshold)
{
    feed(post(middle, 1), KiB - 1, 1);
    expect({{"held_no_interface", 1}, {"unexpected_eager", 1}});
    feed(post(middle, 1), KiB, 1);
    expect({{"held_no_interface", 1}, {"unexpected_eager", 1}});
    for (size_t size : {size_t(0), size_t(8), size_t(65), forcing, forcing + 1, large}) {
        feed(post(large, 1), size, 1);
        feed(post(std::max(size, KiB), 1), size, 1);
        expect({{"posted", 2}, {"matched", 2}});
    }
}

TEST_P(Offload, ASmallReceiveHoldsBackOnlyItsTag)
{
    activate(*a);
    Op &first = post(small, 1);
    expect({});
    Op &second = post(middle, 1), &other = post(middle, 2), &wide = post(middle, 3, any_tag);
    expect({{"held_software_pending", 2}, {"posted", 1}});
    feed(first, small, 1);
    feed(second, middle, 1);
    feed(other, middle, 2);
    feed(wide, middle, 4);
    expect({{"unexpected_eager", 3}, {"matched", 1}});

    cancel(post(small, 1));
    feed(post(middle, 1), middle, 1);
    feed(post(middle, 3, any_tag), middle, 4);
    expect({{"posted", 2}, {"matched", 2}});
}

TEST_P(Offload, AWildcardInSoftwareHoldsBackAll)
{
    activate(*a);
    Op &wildcard = post(middle, 1, any_sender);
    expect({{"held_wildcard", 1}});
    Op &later = post(large, 2);
    expect({{"held_software_pending", 1}});
    cancel(wildcard);
    cancel(later);

    Op &small_wildcard = post(small, 1, any_tag), &next = post(middle, 2);
    expect({{"held_software_pending", 1}});
    feed(small_wildcard, small, 2);
    feed(next, middle, 2);
    feed(post(middle, 2), middle, 2);
    expect({{"unexpected_eager", 2}, {"posted", 1}, {"matched", 1}});
}

TEST_P(Offload, ALargeReceivePushesTheSmallOnes)
{
    activate(*a);
    std::vector<Op *> line = {&post(small, 1), &post(0, 1), &post(forcing - 1, 1)};
    expect({{"held_software_pending", 1}});
    line.push_back(&post(forcing, 1));
    expect({{"posted", 4}});
    for (Op *receiving : line)
        feed(*receiving, destinations[receiving]->size(), 1);
    expect({{"matched", 4}});
}

TEST_P(Offload, NothingIsPushedPastAReceiveThatMustStay)
{
    activate(*a);
    for (const char *cause : {"held_non_contiguous", "held_wildcard"}) {
        std::vector<Op *> line = {&post(small, 1)};
        Op &obstacle = cause[5] == 'n' ? post_pieces(1) : post(large, 1, any_sender);
        line.push_back(&post(forcing, 1));
        expect({{cause, 1}, {"held_software_pending", 1}});
        cancel(obstacle);
        line.push_back(&post(forcing, 1));
        expect({{"posted", 3}});
        for (Op *receiving : line)
            feed(*receiving, small, 1);
        expect({{"matched", 3}});
    }
}

TEST_P(Offload, WhatADeviceCannotTakeStaysInSoftware)
{
    restart_with("UCX_RC_TM_LIST_SIZE", "4");
    activate(*a);
    feed(post_pieces(1), large, 1);
    expect({{"held_non_contiguous", 1}, {"unexpected_rndv", 1}});

    void *closed = mmap(nullptr, large, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cancel(recv(*b, {closed, large}, 1));
    expect({{"held_registration", 1}});
    munmap(closed, large);

    std::vector<Op *> line(6);
    for (Op *&receiving : line)
        receiving = &post(middle, 1);
    expect({{"posted", 4}, {"held_list_full", 1}, {"held_software_pending", 1}});
    for (Op *receiving : line)
        feed(*receiving, middle, 1);
    expect({{"matched", 4}, {"unexpected_eager", 2}});
}

// Only with a bounce buffer does the user's stay as it was until progress.
TEST_P(Offload, SmallReceivesBounceAndALargeOneNeedsNoCall)
{
    restart_with("UCX_TM_MAX_BB_SIZE", "20k");
    activate(*a);
    for (size_t size : {20 * KiB - 1, 20 * KiB, 4 * MiB}) {
        const Bytes &sent = buffers.emplace_back(pattern(size, size));
        Op &receiving = post(size, 1);
        await_device();
        b->paused = true;
        finish(send(*a, sent, 1));
        expect_same(*destinations[&receiving], size < 20 * KiB ? blank(size) : sent);
        b->paused = false;
        expect_data(receiving, sent);
    }
    expect({{"posted", 3}, {"matched", 3}});
}

TEST_P(Offload, ALongerMessageIsTruncated)
{
    activate(*a);
    for (auto [room, size] : {std::pair(KiB, forcing), {KiB, large}, {forcing, large}}) {
        const Bytes &sent = buffers.emplace_back(pattern(size));
        Op &receiving = post(room, 1);
        await_device();
        finish(send(*a, sent, 1));
        EXPECT_EQ(wait(receiving), UCS_ERR_MESSAGE_TRUNCATED);
        EXPECT_EQ(receiving.info.length, size);
        expect_same(*destinations[&receiving], sent.substr(0, room));
    }
    expect({{"posted", 3}, {"matched", 1}, {"matched_sw_rndv", 2}});
}

TEST_P(Offload, CancelWinsOrLosesARaceCleanly)
{
    activate(*a);
    cancel(post(large, 1));
    expect({{"posted", 1}, {"cancelled", 1}});

    Op &late = post(large, 1);
    const Bytes whole = pattern(large);
    await_device();
    b->paused = true;
    finish(send(*a, whole, 1));
    ucp_request_cancel(b->worker(), late.request);
    b->paused = false;
    expect_data(late, whole);
    expect({{"posted", 1}, {"matched", 1}});

    for (unsigned round = 0; round < 100; round++) {
        const Bytes &sent = buffers.emplace_back(pattern(round % 2 ? large : 8, round));
        Op &one = post(large, 1), &two = post(large, 1);
        send(*a, sent, 1);
        usleep(round);
        ucp_request_cancel(b->worker(), one.request);
        const bool is_cancelled = wait(one) == UCS_ERR_CANCELED;
        expect_data(is_cancelled ? two : one, sent);
        if (is_cancelled)
            expect_same(*destinations[&one], blank(large));
        else
            cancel(two);
    }
    finish_all();
}

TEST_P(Offload, AnotherTransportsMessageTakesItsReceiveBack)
{
    Peer &neighbour = add_neighbour();
    EXPECT_EQ(transports_of(neighbour.ep()), "shm ");
    activate(*a);
    Op &one = post(large, 1), &two = post(large, 1);
    feed(one, small, 1, &neighbour);
    expect({{"posted", 2}, {"cancelled", 1}});
    feed(two, large, 1);
    expect({{"matched", 1}});
}

TEST_P(Offload, WithSeveralInterfacesEachSenderIsLearnt)
{
    Peer &neighbour = add_neighbour();
    activate(*a, 0x100);
    Op &early = post(large, 0x101);
    activate(neighbour, 0x200);
    activate(*a, 0x100);
    Op &behind = post(large, 0x101);
    expect({{"held_software_pending", 1}});
    feed(early, middle, 0x101);
    feed(behind, middle, 0x101);
    expect({{"unexpected_eager", 2}});

    for (ucp_tag_t rest : {ucp_tag_t(1), ucp_tag_t(0x77) << 40})
        feed(post(large, 0x100 | rest), large, 0x100 | rest);
    expect({{"posted", 2}, {"matched", 2}});
    feed(post(large, 0x201), large, 0x201, &neighbour);
    expect({{"held_no_interface", 1}});
    feed(post(large, 0x301), small, 0x301);
    feed(post(large, 0x301), middle, 0x301);
    expect({{"held_no_interface", 2}, {"unexpected_eager", 2}});
    feed(post(large, 0x302), middle, 0x302);
    expect({{"posted", 1}, {"matched", 1}});
}

TEST_P(Offload, TwoInterfacesEachMatchForTheirSenders)
{
    set_env("UCX_TLS", "rc_x,dc_x");
    b = &add_receiver();
    std::map<ucp_tag_t, Peer *> senders;
    for (auto [bits, transport] : {std::pair(0x100, "rc_x"), {0x200, "dc_x"}}) {
        set_env("UCX_TLS", transport);
        (senders[bits] = &add_sender())->connect(b->address);
    }
    for (int round = 0; round < 2; round++)
        for (auto [bits, sender] : senders)
            activate(*sender, bits);
    for (auto [bits, sender] : senders)
        feed(post(large, bits | 1), large, bits | 1, sender);
    expect({{"posted", 2}, {"matched", 2}});
}

TEST_P(Offload, ARendezvousMayBeEmpty)
{
    set_env("UCX_RNDV_THRESH", "0");
    restart_with("UCX_TM_THRESH", "0");
    feed(post(0, 1), 0, 1);
    expect({{"held_no_interface", 1}, {"unexpected_rndv", 1}});
    for (size_t size : {0, 1}) {
        feed(post(size, 1), size, 1);
        expect({{"posted", 1}, {"matched", 1}});
        const Bytes &sent = buffers.emplace_back(pattern(size));
        send(*a, sent, 1);
        wait_for_arrival(*b, 1);
        expect_data(post(size, 1), sent);
        expect({{"unexpected_rndv", 1}});
    }
    finish_all();
}

TEST_P(Offload, SoftwareRendezvousIsExpectedOrNot)
{
    Bytes sent = pattern(large);
    for (bool by_setting : {false, true}) {
        restart_with("UCX_TM_SW_RNDV", by_setting ? "y" : "n");
        activate(*a);
        const View data = by_setting ? View(sent) : pieces_of(sent);
        Op &receiving = post(large, 1);
        await_device();
        send(*a, data, 1);
        expect_data(receiving, sent);
        expect({{"posted", 1}, {"matched_sw_rndv", 1}});

        send(*a, data, 1);
        wait_for_arrival(*b, 1);
        expect_data(post(large, 1), sent);
        expect({{"unexpected_sw_rndv", 1}});
        finish_all();
    }
}

TEST_P(Offload, ASynchronousSendEndsOnlyWithItsMatch)
{
    activate(*a);
    for (size_t size : {size_t(0), small, large}) {
        const Bytes &sent = buffers.emplace_back(pattern(size));
        Op &receiving = post(large, 1);
        await_device();
        finish(send_sync(*a, sent, 1));
        expect_data(receiving, sent);

        Op &sending = send_sync(*a, sent, 1);
        wait_for_arrival(*b, 1);
        settle();
        EXPECT_FALSE(sending.done);
        expect_data(post(large, 1), sent);
        finish(sending);
        expect({{"posted", 1}, {"matched", 1}, {"unexpected_rndv", 1}});
    }
}

// The other half of the buffer has a receive, whose registration must not keep the key alive.
TEST_P(Offload, AWithdrawnOfferCannotBeReadByTheDevice)
{
    set_env("UCX_RC_TM_MP_SRQ_ENABLE", "n");
    restart_with("UCX_RC_RX_QUEUE_LEN", "64");
    Bytes both = pattern(2 * large);
    b->connect(a->address);
    transfer(*b, *a, middle);
    send(*a, both, 1);
    finish(post(both.size(), 1));
    finish_all();
    Op &other = recv(*a, {&both[large], large}, 2), &receiving = post(large, 1);
    await_device();

    // Others use up the receive queue, so that the offer waits behind a message.
    std::vector<Peer *> crowd(8);
    for (Peer *&sender : crowd) {
        (sender = &add_sender())->connect(b->address);
        transfer(*sender, *b);
    }
    b->paused = true;
    for (int i = 0; i < 96; i++)
        finish(send(*crowd[i % 8], nothing, 3));
    wait_until([&] { return !getenv("TERN_TRACE") || count_trace()["rnr"] > 0; });
    settle();
    finish(send(*a, nothing, 3));
    Op &sending = send(*a, {&both[0], large}, 1);
    wait(close(*a, a->link(), force));
    EXPECT_EQ(wait(sending), UCS_ERR_CANCELED);
    memset(&both[0], '!', large);

    b->paused = false;
    expect_error(wait(receiving));
    ucp_request_cancel(a->worker(), other.request);
    wait(other);
    is_trace_exact = false;
}

// The device's read is the second request from now, and its word to the sender the third.
TEST_P(Offload, BothEndsFinishThoughTheDeviceFails)
{
    for (int nth = 2; nth <= 3 && getenv("TERN_TRACE"); nth++) {
        const Bytes &sent = buffers.emplace_back(pattern(large));
        restart();
        activate(*a);
        Op &receiving = post(large, 1);
        await_device();
        require(
            system(("mlx5sim --control --exhaust-retries " + std::to_string(nth) + " >/dev/null")
                       .c_str()) == 0);
        const ucs_status_t status = wait(send(*a, sent, 1));
        if (wait(receiving) == UCS_OK)
            expect_same(*destinations[&receiving], sent);
        else
            expect_error(status);
    }
    is_trace_exact = false;
}

TEST_P(Offload, ADestroyedWorkersDeviceWritesNoMore)
{
    static Bytes seen, *target;
    const Bytes sent = pattern(16 * MiB);
    Bytes got = blank(sent.size());
    activate(*a);
    target = &got;
    Op &receiving = op(Op::TagRecv), &bystander = post(large, 2);
    static void *doomed;
    static ucp_worker_h worker;
    doomed = bystander.request;
    worker = b->worker();
    receiving.param.cb.recv = [](void *request, ucs_status_t status, const ucp_tag_recv_info_t *,
                                 void *op) {
        seen = *target;
        ucp_request_cancel(worker, doomed);
        static_cast<Op *>(op)->called_back(request, status);
    };
    receiving.start(ucp_tag_recv_nbx(worker, &got[0], got.size(), 1, exact, &receiving.param));
    await_device();
    Op &sending = send(*a, sent, 1);
    wait_until([&] { return !getenv("TERN_TRACE") || count_trace()["match"] > 0; });
    b->destroy();
    receiving.done = bystander.done = true;
    wait(sending);
    EXPECT_TRUE(seen.empty() || seen == got);
    Peer &next = add_receiver();
    a->connect(next.address);
    transfer(*a, next);
    is_trace_exact = false;
}

TEST_P(Offload, AFloodToASleeperHoldsUpNobodyElse)
{
    restart_with("UCX_DC_MLX5_NUM_DCI", "1");
    const Bytes word = pattern(forcing);
    transfer(*a, *b);
    b->paused = true;
    for (int i = 0; i < 2000; i++)
        send(*a, word, 1);
    settle();
    Peer &other = add_receiver();
    a->connect(other.address);
    transfer(*a, other);
    b->paused = false;
    finish_all();
    is_trace_exact = false;
}

TEST_P(Offload, NeighboursAndPeersWithoutItUseAnotherLane)
{
    set_env("UCX_TLS", (std::string("self,tcp,") + GetParam().tls).c_str());
    restart();
    a->connect(a->address);
    EXPECT_EQ(transports_of(a->ep()), "self ");
    transfer(*a, *a, large);

    set_env("UCX_RC_TM_ENABLE", "n");
    Peer &plain = add_receiver();
    a->connect(plain.address);
    EXPECT_EQ(transports_of(a->ep()), "tcp ");
    transfer(*a, plain, large);

    set_env("UCX_TLS", GetParam().tls);
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(a->address.data());
    expect_text(output_of([&] { EXPECT_EQ(add_sender().create_ep(params), UCS_ERR_UNREACHABLE); }),
                "only one end offloads tags");
    EXPECT_EQ(count_trace()["unexpected"], 0);
}

TEST_P(Offload, NeedsTheTagFeature)
{
    const long lists = count_trace()["xrq"];
    add_receiver();
    const long with_feature = count_trace()["xrq"];
    options.context.features = UCP_FEATURE_AM;
    add_receiver();
    EXPECT_EQ(with_feature > lists, getenv("TERN_TRACE") != nullptr);
    EXPECT_EQ(count_trace()["xrq"], with_feature);
}

// TERN_GPU_DIRECT says whether the device can register the GPU's memory.
class GpuOffload : public Offload
{
};

TEST_P(GpuOffload, ABufferGoesToTheDeviceOnlyIfThatCanFillIt)
{
    const bool is_direct = getenv("TERN_GPU_DIRECT") == std::string("y");
    set_env("UCX_TM_THRESH", "0");
    for (const char *in_software : {"n", "y"}) {
        restart_with("UCX_TM_SW_RNDV", in_software);
        activate(*a);
        for (auto [room, size] :
             {std::pair<size_t, size_t>(64, 64), {middle, middle}, {large, 8}, {large, large}}) {
            const Bytes sent = pattern(size, room);
            const bool is_software = size == large && *in_software == 'y';
            GpuBuffer buffer(blank(room));
            Op &receiving = recv(*b, {buffer.data, room}, 1);
            await_device();
            finish(send(*a, sent, 1));
            finish(receiving);
            expect_same(buffer.bytes(), sent + blank(room - size));
            if (is_direct && room > 64)
                expect({{"posted", 1}, {is_software ? "matched_sw_rndv" : "matched", 1}});
            else
                expect({{"held_registration", 1},
                        {is_software     ? "unexpected_sw_rndv"
                         : size == large ? "unexpected_rndv"
                                         : "unexpected_eager",
                         1}});
        }
    }
}

bool is_counted()
{
    return getenv("UCX_RC_TM_ENABLE") && getenv("UCX_STATS_DEST");
}

INSTANTIATE_TEST_SUITE_P(Ucp, Offload, paths(is_counted() ? "rc_x dc_x" : ""), path_name);
INSTANTIATE_TEST_SUITE_P(Ucp, GpuOffload,
                         paths(is_counted() && getenv("TERN_GPU_DIRECT") ? "rc_x dc_x" : ""),
                         path_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Offload);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(GpuOffload);

} // namespace
