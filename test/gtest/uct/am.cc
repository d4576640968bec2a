// Active messages, and the pending queues, events and failures that come with them.
#include "fixture.h"

namespace
{

constexpr uint64_t am_flags =
    UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_PENDING;

class Am : public UctTest
{
public:
    void send(Side &from, Bytes message, uint8_t to = id, Where where = Where())
    {
        EXPECT_EQ(
            retry([&] { return uct_ep_am_bcopy(from.ep, to, pack_bytes, &message, 0); }, where),
            ssize_t(message.size()));
    }

    void pass(Where where = Where())
    {
        send(*a, "hello", id, where);
        expect_same(next_message(where), "hello", where);
    }
};

TEST_P(Am, ShortOfEverySize)
{
    for (size_t size : sizes_between(8, a->attr.cap.am.max_short)) {
        Bytes sent = pattern(size, size);
        uint64_t header = 0;
        memcpy(&header, &sent[0], 8);
        retry([&] { return uct_ep_am_short(a->ep, id, header, &sent[8], size - 8); });
        sent.assign(size, '!');
        expect_same(next_message(), pattern(size, size));
    }
}

TEST_P(Am, ShortIovOfEverySize)
{
    for (size_t size : sizes_between(0, a->attr.cap.am.max_short)) {
        Bytes sent = pattern(size, size);
        std::vector<uct_iov_t> iov = pieces_of(sent, 0, 1 + size % 3);
        retry([&] { return uct_ep_am_short_iov(a->ep, id, iov.data(), iov.size()); });
        expect_same(next_message(), sent);
    }
}

TEST_P(Am, BcopyOfEverySize)
{
    for (size_t size : sizes_between(0, a->attr.cap.am.max_bcopy)) {
        send(*a, pattern(size, size));
        expect_same(next_message(), pattern(size, size));
    }
}

TEST_P(Am, RefusesWhatIsPastItsLimits)
{
    Bytes sent = pattern(a->attr.cap.am.max_short + 1);
    std::vector<uct_iov_t> iov = pieces_of(sent, 0, 1);
    pass();
    EXPECT_EQ(uct_ep_am_short(a->ep, id, 0, &sent[8], sent.size() - 8), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(uct_ep_am_short_iov(a->ep, id, iov.data(), 1), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(uct_ep_am_short(a->ep, UCT_AM_ID_MAX, 0, "", 0), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(uct_iface_set_am_handler(b->iface, UCT_AM_ID_MAX, nullptr, nullptr, 0),
              UCS_ERR_INVALID_PARAM);
    pass();
}

TEST_P(Am, EachIdHasItsOwnHandlerUntilItIsRemoved)
{
    unsigned counts[UCT_AM_ID_MAX] = {};
    auto count = [](void *counter, void *, size_t, unsigned) {
        ++*static_cast<unsigned *>(counter);
        return UCS_OK;
    };
    for (uint8_t other = 0; other < UCT_AM_ID_MAX; other++) {
        if (other == id)
            continue;
        must(uct_iface_set_am_handler(b->iface, other, count, &counts[other], 0));
        send(*a, "", other);
        pass();
        EXPECT_EQ(counts[other], 1U);
    }
    must(uct_iface_set_am_handler(b->iface, 0, nullptr, nullptr, 0));
    send(*a, "", 0);
    pass();
    EXPECT_EQ(counts[0], 1U);
}

TEST_P(Am, OrderHoldsAcrossFormsAndFences)
{
    const size_t count = 3000;
    auto message = [&](size_t i) {
        const auto &limits = a->attr.cap.am;
        return pattern(i * 37 % (i % 2 ? limits.max_short : std::min(limits.max_bcopy, 8 * KiB)),
                       i);
    };
    for (size_t i = 0; i < count; i++) {
        Bytes sent = message(i);
        std::vector<uct_iov_t> iov = pieces_of(sent, 0, 1);
        if (i % 2)
            retry([&] { return uct_ep_am_short_iov(a->ep, id, iov.data(), 1); });
        else
            send(*a, sent);
        if (i % 500 == 0)
            must(i % 1000 ? uct_ep_fence(a->ep, 0) : uct_iface_fence(a->iface, 0));
    }
    wait_until([&] { return uct_iface_flush(a->iface, 0, nullptr) == UCS_OK; });
    for (size_t i = 0; i < count && !HasFailure(); i++)
        expect_same(next_message(), message(i));
}

// Data may be kept only when it is offered as a descriptor; then it holds up no later message.
TEST_P(Am, KeptDescriptorsStayIntact)
{
    struct Kept {
        std::vector<char *> descriptors;
        std::vector<Bytes> copies;
    } kept;
    auto keep = [](void *arg, void *data, size_t length, unsigned flags) {
        auto *list = static_cast<Kept *>(arg);
        char *descriptor =
            flags & UCT_CB_PARAM_FLAG_DESC ? static_cast<char *>(data) - headroom : nullptr;
        list->copies.push_back(bytes_at(data, length));
        list->descriptors.push_back(descriptor);
        if (descriptor)
            memset(descriptor, 'h', headroom);
        return descriptor ? UCS_INPROGRESS : UCS_OK;
    };
    must(uct_iface_set_am_handler(b->iface, 1, keep, &kept, 0));
    for (size_t i = 0; i < 2000; i++)
        send(*a, pattern(i, i), 1);
    pass();
    ASSERT_EQ(kept.copies.size(), 2000U);
    for (size_t i = 0; i < 2000; i++) {
        expect_same(kept.copies[i], pattern(i, i));
        if (char *descriptor = kept.descriptors[i]) {
            expect_same(bytes_at(descriptor, headroom + i), Bytes(headroom, 'h') + pattern(i, i));
            uct_iface_release_desc(descriptor);
        }
    }
}

TEST_P(Am, AFlushedMessageOutlivesItsEndpoint)
{
    send(*a, "last");
    flush();
    uct_ep_destroy(a->ep);
    a->eps.clear();
    expect_same(next_message(), "last");
    a->connect(b->device_address, b->iface_address);
    pass();
}

TEST_P(Am, ATracerSeesBothEndsUntilItIsRemoved)
{
    // Tracers run only at this level, which is read once in a process.
    if (!rerun_with("UCX_LOG_LEVEL", "data"))
        return;
    std::string trace;
    auto tracer = [](void *arg, uct_am_trace_type_t type, uint8_t traced, const void *data,
                     size_t length, char *text, size_t room) {
        EXPECT_EQ(traced, id);
        snprintf(text, room, "traced");
        *static_cast<std::string *>(arg) +=
            (type == UCT_AM_TRACE_TYPE_SEND ? ">" : "<") + bytes_at(data, length);
    };
    pass();
    for (Side *side : {a, b})
        must(uct_iface_set_am_tracer(side->iface, tracer, &trace));
    pass();
    for (Side *side : {a, b})
        must(uct_iface_set_am_tracer(side->iface, nullptr, nullptr));
    pass();
    EXPECT_EQ(trace, ">hello<hello");
}

TEST_P(Am, ArmingMayComeBeforeAskingForTheDescriptor)
{
    int fd = -1;
    pass();
    wait_until([&] { return uct_iface_event_arm(b->iface, UCT_EVENT_RECV) == UCS_OK; });
    must(uct_iface_event_fd_get(b->iface, &fd));
    send(*a, "wake");
    EXPECT_TRUE(readable(fd, deadline_ms));
}

TEST_P(Am, AnEndpointWithRoomRefusesToQueue)
{
    uct_pending_req_t request{};
    pass();
    flush();
    EXPECT_EQ(uct_ep_pending_add(a->ep, &request, 0), UCS_ERR_BUSY);
}

INSTANTIATE_TEST_SUITE_P(Uct, Am, resources_with(am_flags), resource_name);

class AmZcopy : public Am
{
};

TEST_P(AmZcopy, OfEverySizeWithHeadersAndPieces)
{
    const auto &limits = a->attr.cap.am;
    for (size_t size : sizes_between(limits.min_zcopy, limits.max_zcopy)) {
        for (size_t header : {size_t(0), std::min(limits.max_hdr, size - limits.min_zcopy)}) {
            Bytes sent = pattern(size, size);
            std::vector<uct_iov_t> iov =
                pieces_of(sent, header, size % 2 ? 1 : std::min<size_t>(limits.max_iov, 64));
            Completion done;
            complete(done, [&] {
                return uct_ep_am_zcopy(a->ep, id, &sent[0], header, iov.data(), iov.size(), 0,
                                       &done);
            });
            sent.assign(size, '!');
            expect_same(next_message(), pattern(size, size));
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Uct, AmZcopy, resources_with(UCT_IFACE_FLAG_AM_ZCOPY), resource_name);

// A queued send of its own number.
struct Queued : uct_pending_req_t {
    Queued(uct_ep_h ep, uint64_t number) : uct_pending_req_t{}, ep(ep), number(number)
    {
        func = [](uct_pending_req_t *self) {
            auto *queued = static_cast<Queued *>(self);
            EXPECT_FALSE(queued->sent || queued->purged);
            ucs_status_t status = uct_ep_am_short(queued->ep, UctTest::id, queued->number, "", 0);
            queued->sent = status == UCS_OK;
            return status;
        };
    }
    uct_ep_h ep;
    uint64_t number;
    bool sent = false, purged = false;
};

// For transports between two interfaces, where a receiver can fall behind.
class Remote : public Am
{
public:
    // Sends numbered messages, with no progress anywhere, until `count` have had to be queued.
    void fill(size_t count)
    {
        const Bytes padding = blank(std::min(a->attr.cap.am.max_short - 8, 4 * KiB));
        for (; queue.size() < count; numbered++) {
            require(numbered < 1000000);
            ucs_status_t status = uct_ep_am_short(a->ep, id, numbered, &padding[0], padding.size());
            if (status == UCS_OK && queue.empty())
                continue;
            ASSERT_EQ(status, UCS_ERR_NO_RESOURCE) << "with " << queue.size() << " queued";
            // Room may appear between the two calls.
            status = uct_ep_pending_add(a->ep, &queue.emplace_back(a->ep, numbered), 0);
            if (status == UCS_ERR_BUSY && queue.size() == 1) {
                queue.clear();
                numbered--;
            } else {
                must(status);
            }
        }
    }

    void expect_numbers(uint64_t count)
    {
        for (uint64_t i = 0; i < count && !HasFailure(); i++)
            expect_same(next_message().substr(0, 8), bytes_at(&i, 8));
    }

    void purge()
    {
        uct_ep_pending_purge(
            a->ep,
            [](uct_pending_req_t *request, void *) {
                static_cast<Queued *>(request)->purged = true;
            },
            nullptr);
    }

    static int event_fd(const Side &side)
    {
        int fd = -1;
        must(uct_iface_event_fd_get(side.iface, &fd));
        return fd;
    }

    static void arm(const Side &side, unsigned events)
    {
        ucs_status_t status = UCS_ERR_BUSY;
        poll_until([&] { return uct_worker_progress(side.worker); },
                   [&] {
                       return !uct_worker_progress(side.worker) &&
                              (status = uct_iface_event_arm(side.iface, events)) != UCS_ERR_BUSY;
                   });
        must(status);
    }

    // The child takes one message, then does nothing more. `a` gets an endpoint to it.
    void fork_receiver(Child &child)
    {
        child.run([&] {
            Side side(GetParam());
            bool heard = false;
            auto note = [](void *flag, void *, size_t, unsigned) {
                *static_cast<bool *>(flag) = true;
                return UCS_OK;
            };
            must(uct_iface_set_am_handler(side.iface, id, note, &heard, 0));
            child.tell(side.device_address + side.iface_address);
            poll_until([&] { return uct_worker_progress(side.worker); }, [&] { return heard; });
            child.tell("idle");
            child.hear();
        });
        Bytes both = child.hear();
        a->connect(both.substr(0, a->attr.device_addr_len), both.substr(a->attr.device_addr_len));
        send(*a, "");
        wait_until([&] { return child.has_spoken(); });
    }

    std::list<Queued> queue;
    uint64_t numbered = 0;
};

TEST_P(Remote, PendingSendsGoInOrderAndAreNotOvertaken)
{
    pass();
    fill(100);
    retry([&] { return uct_ep_am_short(a->ep, id, numbered, "", 0); });
    expect_numbers(numbered + 1);
}

TEST_P(Remote, AFlushWaitsForPendingSends)
{
    pass();
    fill(10);
    flush();
    EXPECT_TRUE(queue.back().sent);
    expect_numbers(numbered);
}

TEST_P(Remote, PurgedRequestsAreHandedBackAndNeverRun)
{
    pass();
    fill(10);
    purge();
    for (const Queued &queued : queue)
        EXPECT_TRUE(queued.purged);
    expect_numbers(numbered - 10);
    pass();
}

TEST_P(Remote, APendingRequestMayWaitForSomethingElse)
{
    static unsigned turns;
    pass();
    fill(1);
    uct_pending_req_t waiting{};
    turns = 0;
    waiting.func = [](uct_pending_req_t *) { return ++turns < 50 ? UCS_ERR_NO_RESOURCE : UCS_OK; };
    must(uct_ep_pending_add(a->ep, &waiting, 0));
    wait_until([&] { return turns > 0; });
    ASSERT_LT(turns, 50U) << "it was retried without end inside one progress";
    EXPECT_EQ(uct_ep_am_short(a->ep, id, 0, "", 0), UCS_ERR_NO_RESOURCE);
    wait_until([&] { return turns == 50; });
    expect_numbers(numbered);
    pass();
}

// Sizes creep up, so that a young connection meets each at many offsets in its buffers.
TEST_P(Remote, SeededStreamsFromAnotherProcessArriveIntact)
{
    const size_t streams = 12, count = 1000;
    auto message = [&](size_t stream, size_t i) {
        Random random(stream * count + i);
        size_t most = (a->attr.cap.am.max_short >> stream % 6) * (i + 1) / count;
        return pattern(random.below(3) ? random.below(most + 1) >> random.below(8) : most, i);
    };
    Child child;
    child.run([&] {
        for (size_t stream = 0; stream < streams; stream++) {
            Side side(GetParam());
            auto step = [&] { return uct_worker_progress(side.worker); };
            side.connect(b->device_address, b->iface_address);
            for (size_t i = 0; i < count; i++) {
                Bytes sent = message(stream, i);
                std::vector<uct_iov_t> iov = pieces_of(sent, 0, 1 + i % 2);
                ucs_status_t status = UCS_ERR_NO_RESOURCE;
                poll_until(step, [&] {
                    if (status == UCS_ERR_NO_RESOURCE)
                        status = uct_ep_am_short_iov(side.ep, id, iov.data(), iov.size());
                    return status != UCS_ERR_NO_RESOURCE;
                });
                must(status);
            }
            poll_until(step, [&] { return child.has_spoken(); });
            child.hear();
        }
    });
    for (size_t stream = 0; stream < streams; stream++) {
        for (size_t i = 0; i < count && !HasFailure(); i++)
            expect_same(next_message(), message(stream, i));
        child.tell("next");
    }
    child.join();
}

TEST_P(Remote, ManySendersEachKeepTheirOrder)
{
    std::vector<Side *> senders(20);
    for (Side *&sender : senders) {
        sender = &add_side();
        sender->connect(b->device_address, b->iface_address);
    }
    for (char round = 0; round < 50; round++)
        for (char s = 0; s < 20; s++)
            send(*senders[s], {s, round});
    Bytes next(20, 0);
    for (int i = 0; i < 20 * 50; i++) {
        Bytes message = next_message();
        ASSERT_EQ(message.at(1), next.at(message[0])++);
    }
}

TEST_P(Remote, DisabledProgressDeliversNothingUnlessCalledDirectly)
{
    pass();
    uct_iface_progress_disable(b->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    send(*a, "waiting");
    poll_a_while([&] { return progress(); });
    EXPECT_TRUE(inbox.empty());
    poll_until([&] { return uct_iface_progress(b->iface); }, [&] { return !inbox.empty(); });
}

TEST_P(Remote, AMessageWakesAnArmedReceiver)
{
    for (int round = 0; round < 10; round++) {
        pass();
        poll_a_while([&] { return progress(); });
        arm(*b, UCT_EVENT_RECV);
        EXPECT_FALSE(readable(event_fd(*b), 0));
        send(*a, "wake");
        poll_until([&] { return uct_worker_progress(a->worker); },
                   [&] { return readable(event_fd(*b), 0); });
        expect_same(next_message(), "wake");
    }
}

// As when one thread sleeps, and another has progressed for a while.
TEST_P(Remote, ProgressAfterArmingLosesNoWakeUp)
{
    pass();
    arm(*b, UCT_EVENT_RECV);
    for (int i = 0; i < 30; i++)
        pass();
    send(*a, "wake");
    poll_until([&] { return uct_worker_progress(a->worker); },
               [&] { return readable(event_fd(*b), 0); });
}

TEST_P(Remote, AnUnreadMessageKeepsTheReceiverAwake)
{
    pass();
    send(*a, "early");
    poll_a_while([&] { return uct_worker_progress(a->worker); });
    ucs_status_t status = uct_iface_event_arm(b->iface, UCT_EVENT_RECV);
    EXPECT_TRUE(status == UCS_ERR_BUSY ||
                (status == UCS_OK && readable(event_fd(*b), deadline_ms)));
    expect_same(next_message(), "early");
}

TEST_P(Remote, RoomWakesAnArmedSender)
{
    pass();
    fill(1);
    arm(*a, UCT_EVENT_SEND_COMP);
    poll_until(
        [&] {
            if (readable(event_fd(*a), 0))
                arm(*a, UCT_EVENT_SEND_COMP);
            return uct_worker_progress(b->worker);
        },
        [&] { return queue.back().sent; });
    expect_numbers(numbered);
}

TEST_P(Remote, CheckingFindsADeadPeerAndOnlyThat)
{
    uct_ep_h healthy = a->ep;
    pass();
    Child child;
    fork_receiver(child);
    auto check = [&] {
        for (uct_ep_h ep : a->eps)
            if (a->failed.empty() || ep == healthy)
                uct_ep_check(ep, 0, nullptr);
        usleep(10);
        return progress();
    };
    Completion checked;
    complete(checked, [&] { return uct_ep_check(a->ep, 0, &checked); });
    poll_a_while([&] { return progress(); });
    EXPECT_TRUE(a->failed.empty());
    child.kill();
    poll_until(check, [&] { return !a->failed.empty(); });
    poll_a_while([&] { return progress(); });
    EXPECT_EQ(a->failed, std::vector<uct_ep_h>{a->ep});
    a->ep = healthy;
    pass();
}

TEST_P(Remote, ADeathWakesOneThatWasArmedBeforeItConnected)
{
    Child child;
    child.run([&] {
        Side side(GetParam());
        child.tell(side.device_address + side.iface_address);
        child.hear();
    });
    Bytes both = child.hear();
    Side &side = add_side();
    arm(side, UCT_EVENT_RECV);
    side.connect(both.substr(0, a->attr.device_addr_len), both.substr(a->attr.device_addr_len));
    // A DC endpoint is watched only once it is used.
    if (std::string(GetParam().tl.tl_name) == "dc_mlx5")
        must(uct_ep_check(side.ep, 0, nullptr));
    child.kill();
    EXPECT_TRUE(readable(event_fd(side), deadline_ms));
}

TEST_P(Remote, ABlockedSenderLearnsOfTheDeath)
{
    Child child;
    fork_receiver(child);
    fill(3);
    child.kill();
    wait_until([&] { return !a->failed.empty(); });
    purge();
    for (const Queued &queued : queue)
        EXPECT_NE(queued.sent, queued.purged);
    expect_error(uct_ep_am_short(a->ep, id, 0, "", 0));
}

INSTANTIATE_TEST_SUITE_P(Uct, Remote,
                         resources_with(am_flags | UCT_IFACE_FLAG_EP_CHECK,
                                        UCT_IFACE_FLAG_EVENT_FD),
                         resource_name);

} // namespace
