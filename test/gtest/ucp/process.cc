// Peers in other processes, which exit or are killed.
#include "fixture.h"

#include <csignal>
#include <unistd.h>

namespace
{

// The child is forked after the parent has used the library, as a launcher's children are.
class Process : public UcpTest
{
public:
    void SetUp() override
    {
        options.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        UcpTest::SetUp();
        transfer(*a, *b);
    }

    // In the child, `a` is a new peer with an endpoint to the parent's `b`.
    void fork_sender(Child &child, Call<void> body)
    {
        const Bytes address = b->address;
        child.run([&] {
            forget_peers();
            a = &add_sender();
            a->connect(address);
            body();
        });
    }

    // A device sends only for a process that lives, so its sender must close or destroy first.
    void leave(bool by_closing)
    {
        if (GetParam().is_rdma() && by_closing)
            wait(close(*a, a->link()));
        else if (GetParam().is_rdma())
            a->destroy();
    }

    // The child takes one message, then does nothing more. `a` gets an endpoint to it.
    void fork_receiver(Child &child)
    {
        child.run([&] {
            forget_peers();
            b = &add_receiver();
            Region region(*b, Region::User, 8);
            const uint64_t address = region.at(0);
            child.tell(b->address);
            child.tell(bytes_at(&address, 8) + region.key);
            finish(recv(*b, nothing, 0));
            settle();
            child.tell("idle");
            child.hear();
        });
        a->connect(child.hear());
        remote_word = child.hear();
        finish(send(*a, nothing, 0));
        wait_until([&] { return child.has_spoken(); });
        child.hear();
    }

    void kill_a_busy_peer(ucp_err_handling_mode_t mode)
    {
        options.err_mode = mode;
        restart();
        Child child;
        fork_receiver(child);
        uint64_t address = 0, result = 0, one = 1;
        memcpy(&address, &remote_word[0], 8);
        ucp_rkey_h rkey = nullptr;
        must(ucp_ep_rkey_unpack(a->ep(), &remote_word[8], &rkey));
        Bytes got = blank(8);
        Op &adding = atomic(UCP_ATOMIC_OP_ADD, {&one, 8}, &result, address, rkey);
        Op &reading = recv_stream(*a, got, 0);
        std::vector<Op *> sends = begin_sends(data);
        settle();
        child.kill();
        for (Op *sending : sends)
            wait(*sending);
        for (Op *failed : {sends[0], sends[1], sends[2], sends.back(), &adding, &reading})
            expect_error(wait(*failed), failed->origin);
        wait_until([&] { return a->link().errors == 1; });
        expect_error(wait(send(*a, nothing, 1)));
        expect_error(wait(get(got, address, rkey)));
        ucp_rkey_destroy(rkey);
        wait(close(*a, a->link(), mode == UCP_ERR_HANDLING_MODE_PEER ? force : 0));
        a->connect(b->address);
        transfer(*a, *b);
    }

    const Bytes data = pattern(2 * MiB);
    // The address of a word in the receiving child, then its key.
    Bytes remote_word;
};

TEST_P(Process, AKilledPeerFailsEverythingOutstanding)
{
    kill_a_busy_peer(UCP_ERR_HANDLING_MODE_PEER);
}

TEST_P(Process, AKilledPeerFailsEverythingOutstandingWithoutAnErrorMode)
{
    kill_a_busy_peer(UCP_ERR_HANDLING_MODE_NONE);
}

TEST_P(Process, AnIdleEndpointLearnsOfTheDeath)
{
    Child child;
    fork_receiver(child);
    child.kill();
    wait_until([&] { return a->link().errors == 1; });
}

TEST_P(Process, AWorkerThatSeldomProgressesLearnsOfTheDeath)
{
    Child child;
    fork_receiver(child);
    child.kill();
    // Fewer calls than any count of polls that might start a search for dead peers.
    for (int calls = 0; calls < 25 && a->link().errors == 0; calls++) {
        usleep(calls * calls * 5000);
        a->progress();
    }
    EXPECT_EQ(a->link().errors, 1u);
}

TEST_P(Process, ADeathEndsAFlushingCloseAndAWorkerFlush)
{
    Child child;
    fork_receiver(child);
    std::vector<Op *> sends = begin_sends(data);
    Op &flushing = op();
    flushing.start(ucp_worker_flush_nbx(a->worker(), &flushing.param));
    Op &closing = close(*a, a->link());
    child.kill();
    wait(closing);
    wait(flushing);
    for (Op *sending : sends)
        wait(*sending);
    expect_error(sends[0]->status);
}

TEST_P(Process, AWorkerFlushReportsAFetchThatADeathEndedBeforeIt)
{
    Child child;
    fork_receiver(child);
    uint64_t address = 0, result = 0, one = 1;
    memcpy(&address, &remote_word[0], 8);
    ucp_rkey_h rkey = nullptr;
    must(ucp_ep_rkey_unpack(a->ep(), &remote_word[8], &rkey));
    Op &fetching = atomic(UCP_ATOMIC_OP_ADD, {&one, 8}, &result, address, rkey);
    child.kill();
    expect_error(wait(fetching));
    Op &flushing = op();
    expect_error(wait(flushing.start(ucp_worker_flush_nbx(a->worker(), &flushing.param))));
    ucp_rkey_destroy(rkey);
}

TEST_P(Process, ADeathWakesASleeper)
{
    options.context.features |= UCP_FEATURE_WAKEUP;
    restart();
    Child child;
    fork_receiver(child);
    Op &sending = send_sync(*a, nothing, 1);
    int fd = -1;
    must(ucp_worker_get_efd(a->worker(), &fd));
    auto sleep = [&] {
        if (a->progress() || ucp_worker_arm(a->worker()) != UCS_OK)
            return 1U;
        child.kill();
        if (!readable(fd, deadline_ms))
            fail("the sleeper was not woken");
        return 1U;
    };
    poll_until(sleep, [&] { return sending.done; });
    expect_error(wait(sending));
}

TEST_P(Process, TheErrorHandlerMayCloseItsEndpoint)
{
    Child child;
    fork_receiver(child);
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_handler.arg = this;
    params.err_handler.cb = [](void *arg, ucp_ep_h, ucs_status_t) {
        auto *test = static_cast<Process *>(arg);
        test->close(*test->a, test->a->link(), force);
    };
    must(wait(ucp_ep_modify_nb(a->ep(), &params)));
    Op &sending = send_sync(*a, nothing, 1);
    child.kill();
    expect_error(wait(sending));
    wait_until([&] { return a->link().ep == nullptr; });
    settle();
}

TEST_P(Process, CompletedSendsArriveThoughTheSenderExits)
{
    const size_t sizes[] = {8, 2 * MiB, 0, 70000, 9000, 1000, 8, 8, 8};
    Child child;
    fork_sender(child, [&] {
        for (size_t size : sizes)
            send(*a, {&data[0], size}, 1);
        finish_all();
        leave(true);
    });
    for (size_t size : sizes) {
        Bytes got = blank(size);
        finish(recv(*b, got, 1));
        expect_same(got, data.substr(0, size));
    }
    child.join();
}

TEST_P(Process, MessagesArriveFromASenderThatExitedBeforeTheReceiverLooked)
{
    Child child;
    fork_sender(child, [&] {
        for (size_t i = 0; i < 20; i++)
            send(*a, {&data[i], 8}, 1);
        finish_all();
        leave(true);
    });
    child.join();
    for (size_t i = 0; i < 20; i++) {
        Bytes got = blank(8);
        finish(recv(*b, got, 1));
        expect_same(got, data.substr(i, 8));
    }
}

// A socket closed with unread data sends a reset, which can destroy data still on its way.
TEST_P(Process, CompletedSendsArriveThoughTheSenderExitsWithUnreadMessages)
{
    set_env("UCX_RNDV_THRESH", "inf");
    Child child;
    fork_sender(child, [&] {
        child.tell(a->address);
        finish(recv(*a, nothing, 0));
        finish(send(*a, data, 1));
        leave(false);
    });
    b->connect(child.hear());
    finish(send(*b, nothing, 0));
    Bytes got = blank(data.size());
    Op &receiving = recv(*b, got, 1);
    std::vector<Op *> chatter;
    auto read_slowly = [&] {
        chatter.push_back(&send(*b, nothing, 2));
        usleep(200);
        return b->progress();
    };
    poll_until(read_slowly, [&] { return receiving.done; });
    finish(receiving);
    expect_same(got, data);
    child.join();
    for (Op *sending : chatter)
        wait(*sending);
}

TEST_P(Process, AReceiveEndsThoughItsRendezvousSenderWasKilled)
{
    Child child;
    fork_sender(child, [&] { wait(send(*a, data, 1)); });
    wait_for_arrival(*b, 1);
    child.kill();
    Bytes got = blank(data.size());
    expect_error(wait(recv(*b, got, 1)));
    transfer(*a, *b, MiB);
}

TEST_P(Process, ASenderThatDiesInMidWriteBlocksNobodyElse)
{
    set_env("UCX_RNDV_THRESH", "inf");
    static size_t size;
    ucp_generic_dt_ops_t ops{};
    ops.start_pack = [](void *context, const void *, size_t) { return context; };
    ops.packed_size = [](void *) { return size; };
    ops.pack = [](void *, size_t offset, void *dest, size_t room) {
        memset(dest, 'x', std::min(room, size - offset));
        if (offset + room >= size)
            raise(SIGKILL);
        return room;
    };
    for (size_t next : {size_t(100), 8 * MiB}) {
        size = next;
        Bytes got = blank(size);
        Op &receiving = recv(*b, got, 1);
        Child child;
        fork_sender(child, [&] {
            ucp_datatype_t type = 0;
            must(ucp_dt_create_generic(&ops, &size, &type));
            finish(send_sync(*a, nothing, 0));
            wait(send(*a, {&size, 1, type}, 1));
        });
        finish(recv(*b, nothing, 0));
        wait_until([&] { return child.has_spoken(); });
        child.join(SIGKILL);
        for (int i = 0; i < 300; i++)
            transfer(*a, *b, 4 * KiB);
        if (!receiving.done)
            ucp_request_cancel(b->worker(), receiving.request);
        expect_error(wait(receiving));
    }
}

TEST_P(Process, RemoteAccessReachesAnotherAddressSpace)
{
    Region allocated(*b, Region::Allocated, data.size()), user(*b, Region::User, data.size());
    Child child;
    fork_sender(child, [&] {
        for (Region *region : {&allocated, &user}) {
            ucp_rkey_h rkey = region->unpack(a->ep());
            Bytes got = blank(data.size());
            uint64_t zero = 0, old = 0;
            put(data, region->at(0), rkey);
            finish(flush(*a));
            finish(get(got, region->at(0), rkey));
            finish(atomic(UCP_ATOMIC_OP_SWAP, {&zero, 8}, &old, region->at(0), rkey));
            expect_same(got, data);
            expect_same(bytes_at(&old, 8), data.substr(0, 8));
        }
    });
    wait_until([&] { return child.has_spoken(); });
    child.join();
    expect_same(allocated.bytes(), Bytes(8, 0) + data.substr(8));
    expect_same(user.bytes(), allocated.bytes());
}

TEST_P(Process, AChildThatExitsLeavesItsParentsEndpointsAlone)
{
    Child child;
    child.run([] {});
    child.join();
    settle();
    transfer(*a, *b, MiB);
    EXPECT_EQ(a->link().errors, 0U);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Process, two_worker_paths(), path_name);

} // namespace
