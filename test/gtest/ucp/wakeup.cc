// Sleeping on a worker's descriptor, in one thread. thread.cc has the races.
#include "fixture.h"

#include <poll.h>
#include <sys/epoll.h>

namespace
{

class Wakeup : public UcpTest
{
public:
    void SetUp() override
    {
        options.context.features |= UCP_FEATURE_WAKEUP;
        UcpTest::SetUp();
    }

    static int efd(Peer &peer)
    {
        int fd = -1;
        must(ucp_worker_get_efd(peer.worker(), &fd));
        return fd;
    }

    static void arm(Peer &peer, Where where = Where())
    {
        bool armed = false;
        poll_until([&] { return peer.progress(); },
                   [&] {
                       return armed = armed ||
                                      (!peer.progress() && ucp_worker_arm(peer.worker()) == UCS_OK);
                   },
                   where);
    }

    // Runs both peers as event loops do: one that has armed is not called until it is woken.
    void sleep_until(Call<bool> done, Where where = Where())
    {
        Peer *peers[] = {a, b};
        pollfd fds[] = {{efd(*a), POLLIN, POLLIN}, {efd(*b), POLLIN, POLLIN}};
        const size_t count = a == b ? 1 : 2;
        auto step = [&] {
            for (size_t i = 0; i < count; i++)
                if (fds[i].revents)
                    arm(*peers[i], where);
            if (!done() && poll(fds, count, deadline_ms / 2) <= 0)
                fail("a wake-up was lost: all sleep, with work unfinished", where);
            return 1U;
        };
        poll_until(step, done, where);
    }
};

TEST_P(Wakeup, AnIdleWorkerSleepsUntilSignalled)
{
    transfer(*a, *b);
    for (int round = 0; round < 3; round++) {
        settle();
        arm(*b);
        EXPECT_FALSE(readable(efd(*b), 2));
        must(ucp_worker_signal(b->worker()));
        EXPECT_TRUE(readable(efd(*b), deadline_ms));
    }
}

// As when one thread sleeps on the worker, and another makes the call.
TEST_P(Wakeup, WorkThatACallLeavesToProgressWakesTheWorker)
{
    Bytes sent = pattern(8), got = blank(8);
    void *kept = nullptr;
    set_am_handler(
        *b, 1,
        [](void *arg, const void *, size_t, void *data, size_t, const ucp_am_recv_param_t *) {
            *static_cast<void **>(arg) = data;
            return UCS_INPROGRESS;
        },
        &kept);
    send_am(*a, 1, nothing, sent, UCP_AM_SEND_FLAG_RNDV);
    wait_until([&] { return kept != nullptr; });
    settle();
    arm(*b);
    Op &o = op(Op::DataRecv);
    o.start(ucp_am_recv_data_nbx(b->worker(), kept, got.data(), got.size(), &o.param));
    poll_until([&] { return a == b ? 0 : a->progress(); }, [&] { return readable(efd(*b), 0); });
    finish_all();
    expect_same(got, sent);
}

TEST_P(Wakeup, AnEarlierSignalIsNotLost)
{
    must(ucp_worker_signal(b->worker()));
    must(ucp_worker_signal(b->worker()));
    EXPECT_EQ(ucp_worker_arm(b->worker()), UCS_ERR_BUSY);
    arm(*b);
    must(ucp_worker_signal(b->worker()));
    must(ucp_worker_wait(b->worker()));
}

TEST_P(Wakeup, SleepersPassMessagesOfEverySize)
{
    for (size_t size : typical_sizes) {
        for (bool sync : {false, true}) {
            SCOPED_TRACE(testing::Message() << size << " bytes, sync " << sync);
            Bytes sent = pattern(size), got = blank(size);
            Op &receiving = recv(*b, got, 1);
            arm(*b);
            Op &sending = sync ? send_sync(*a, sent, 1) : send(*a, sent, 1);
            sleep_until([&] { return sending.done && receiving.done; });
            finish_all();
            expect_same(got, sent);
        }
    }
}

TEST_P(Wakeup, ASenderUnderBackPressureIsWokenByRoom)
{
    Bytes sent = pattern(4 * KiB), got = blank(4 * KiB);
    Op *sending = nullptr, *receiving = nullptr;
    for (size_t size = 0; size < flood_bytes; size += sent.size()) {
        receiving = &recv(*b, got, 1);
        sending = &send(*a, sent, 1);
    }
    sleep_until([&] { return sending->done && receiving->done; });
    finish_all();
}

TEST_P(Wakeup, SleepersServeRemoteAccessAndClose)
{
    Bytes sent = pattern(MiB), got = blank(MiB);
    {
        Region region(*b, Region::User, MiB + 8);
        ucp_rkey_h rkey = region.unpack(a->ep());
        uint64_t one = 1, old = 0;
        put(sent, region.at(0), rkey);
        atomic(UCP_ATOMIC_OP_ADD, {&one, 8}, &old, region.at(MiB), rkey);
        Op &flushing = flush(*a);
        sleep_until([&] { return flushing.done; });
        Op &getting = get(got, region.at(0), rkey);
        sleep_until([&] { return getting.done; });
        finish_all();
    }
    expect_same(got, sent);
    Op &closing = close(*a, a->link());
    sleep_until([&] { return closing.done; });
    finish_all();
}

INSTANTIATE_TEST_SUITE_P(Ucp, Wakeup, all_paths(), path_name);

class WakeupByPeer : public Wakeup
{
};

TEST_P(WakeupByPeer, AMessageWakesTheReceiverEveryTime)
{
    for (int round = 0; round < 100; round++) {
        arm(*b);
        Op &sending = send(*a, nothing, 1);
        poll_until([&] { return a->progress(); }, [&] { return readable(efd(*b), 0); });
        finish(recv(*b, nothing, 1));
        finish(sending);
    }
}

TEST_P(WakeupByPeer, AWorkerDoesNotSleepOnAMessageThatCameBeforeItArmed)
{
    transfer(*a, *b);
    for (int round = 0; round < 20; round++) {
        Op &receiving = recv(*b, nothing, 1), &sending = send(*a, nothing, 1);
        poll_until([&] { return a->progress(); }, [&] { return sending.done; });
        ucs_status_t status = ucp_worker_arm(b->worker());
        EXPECT_TRUE(status == UCS_ERR_BUSY || (status == UCS_OK && readable(efd(*b), deadline_ms)));
        finish(receiving);
    }
    finish_all();
}

TEST_P(WakeupByPeer, TheCallersEpollSetGetsTheEvents)
{
    int set = epoll_create1(0);
    options.worker.field_mask |= UCP_WORKER_PARAM_FIELD_EVENT_FD |
                                 UCP_WORKER_PARAM_FIELD_USER_DATA | UCP_WORKER_PARAM_FIELD_EVENTS;
    options.worker.event_fd = set;
    options.worker.user_data = &set;
    options.worker.events = UCP_WAKEUP_RX | UCP_WAKEUP_TX;
    Peer &sleeper = add_receiver();
    a->connect(sleeper.address);
    transfer(*a, sleeper);
    settle();
    arm(sleeper);
    send(*a, nothing, 1);
    epoll_event event{};
    poll_until([&] { return a->progress(); }, [&] { return epoll_wait(set, &event, 1, 0) == 1; });
    EXPECT_TRUE(event.data.ptr == &set);
    recv(sleeper, nothing, 1);
    finish_all();
    stop();
    EXPECT_EQ(::close(set), 0) << "the set is the caller's to close";
}

TEST_P(WakeupByPeer, ASleeperHearsASenderThatNeverSleeps)
{
    options.context.features &= ~UCP_FEATURE_WAKEUP;
    Peer &sender = add_sender();
    sender.connect(b->address);
    transfer(sender, *b);
    settle();
    arm(*b);
    send(sender, nothing, 1);
    poll_until([&] { return sender.progress(); }, [&] { return readable(efd(*b), 0); });
    recv(*b, nothing, 1);
    finish_all();
}

INSTANTIATE_TEST_SUITE_P(Ucp, WakeupByPeer, two_worker_paths(), path_name);

} // namespace
