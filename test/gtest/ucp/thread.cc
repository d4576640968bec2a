// Thread modes, wake-ups from another thread, and the calls that block.
#include "fixture.h"

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

namespace
{

const ucp_request_param_t plain{};

// Runs `body` once in each of `count` threads, and passes each its number.
template <typename F> void in_threads(size_t count, const F &body)
{
    std::vector<std::thread> threads;
    threads.reserve(count);
    for (size_t i = 0; i < count; i++) {
        threads.emplace_back([&body, i] {
            try {
                body(i);
            } catch (const testing::AssertionException &) {
                return; // Reported where it was thrown.
            }
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    require(!testing::Test::HasFailure());
}

// The fixture's own list of operations is for one thread.
void complete(void *request, Call<unsigned> step, Where where = Where())
{
    if (!UCS_PTR_IS_PTR(request))
        return must(UCS_PTR_RAW_STATUS(request), where);
    poll_until(
        step, [&] { return ucp_request_check_status(request) != UCS_INPROGRESS; }, where);
    must(ucp_request_check_status(request), where);
    ucp_request_free(request);
}

size_t size_of_round(size_t round)
{
    return round % 10 ? round * 20 : 200000;
}

class Threads : public UcpTest
{
public:
    void SetUp() override
    {
        options.worker.thread_mode = UCS_THREAD_MODE_MULTI;
        UcpTest::SetUp();
    }

    void complete(void *request, Where where = Where())
    {
        ::complete(
            request, [&] { return progress(); }, where);
    }

    void exchange(ucp_ep_h ep, ucp_tag_t tag, size_t size)
    {
        Bytes sent = pattern(size, tag), got = blank(size);
        enter(a->host);
        void *sending = ucp_tag_send_nbx(ep, &sent[0], size, tag, &plain);
        complete(ucp_tag_recv_nbx(b->worker(), &got[0], size, tag, exact, &plain));
        complete(sending);
        expect_same(got, sent);
    }

    // Runs `body` while another thread progresses `b`.
    void while_served(Call<void> body)
    {
        std::atomic<bool> over(false);
        in_threads(2, [&](size_t me) {
            if (me == 0)
                return poll_until([&] { return b->progress(); }, [&] { return over.load(); });
            body();
            over = true;
        });
    }
};

// Within a host and over RDMA, the owner's threads take no part in most accesses.
class UnmappingThreads : public Threads
{
};

TEST_P(UnmappingThreads, AnAccessThatIsBeingServedEndsFirst)
{
    const size_t size = 512 * KiB;
    Bytes data = pattern(size), got = blank(size);

    for (size_t round = 0; round < 60; round++) {
        Region region(*b, Region::Allocated, size);
        ucp_rkey_h rkey = region.unpack(a->ep());
        std::atomic<bool> is_served(false), is_refused(false);
        auto access = [&] {
            void *request = round % 2
                                ? ucp_get_nbx(a->ep(), &got[0], size, region.at(0), rkey, &plain)
                                : ucp_put_nbx(a->ep(), &data[0], size, region.at(0), rkey, &plain);
            return wait(request) == UCS_OK && wait(ucp_ep_flush_nbx(a->ep(), &plain)) == UCS_OK;
        };
        ucp_mem_h memh = std::exchange(region.memh, nullptr);

        output_of([&] {
            in_threads(2, [&](size_t me) {
                if (me == 0) {
                    poll_until([] { return 0U; }, [&] { return is_served.load(); });
                    usleep(round * 10);
                    return must(ucp_mem_unmap(b->context(), memh));
                }
                poll_until([&] { return is_served = access(); }, [&] { return is_served.load(); });
                poll_until([&] { return is_refused = !access(); },
                           [&] { return is_refused.load(); });
            });
        });
        transfer(*a, *b);
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, UnmappingThreads, paths("tcp"), path_name);

TEST_P(Threads, EachModeIsGrantedAndReported)
{
    for (auto mode : {UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_SERIALIZED, UCS_THREAD_MODE_MULTI}) {
        options.worker.thread_mode = mode;
        ucp_worker_attr_t attr{};
        attr.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE;
        must(ucp_worker_query(add_sender().worker(), &attr));
        EXPECT_EQ(attr.thread_mode, mode);
    }
}

TEST_P(Threads, ShareAnEndpointForTags)
{
    in_threads(4, [&](size_t me) {
        for (size_t round = 0; round < 60; round++)
            exchange(a->ep(), me, size_of_round(round));
    });
}

TEST_P(Threads, ShareAnEndpointForRemoteAccessAndActiveMessages)
{
    unsigned heard = 0;
    set_am_handler(*b, 1, count_am, &heard);
    for (Region::Kind kind : kinds) {
        Region region(*b, kind, 5 * KiB);
        region.write(Bytes(8, 0));
        ucp_rkey_h rkey = region.unpack(a->ep());
        in_threads(4, [&](size_t me) {
            for (size_t round = 0; round < 25; round++) {
                Bytes sent = pattern(KiB, round), got = blank(KiB);
                const uint64_t mine = region.at((me + 1) * KiB);
                complete(ucp_put_nbx(a->ep(), &sent[0], KiB, mine, rkey, &plain));
                must(ucp_atomic_post(a->ep(), UCP_ATOMIC_POST_OP_ADD, 1, 8, region.at(0), rkey));
                complete(ucp_am_send_nbx(a->ep(), 1, nullptr, 0, &sent[0], 8, &plain));
                complete(me % 2 ? ucp_ep_flush_nbx(a->ep(), &plain)
                                : ucp_worker_flush_nbx(a->worker(), &plain));
                complete(ucp_get_nbx(a->ep(), &got[0], KiB, mine, rkey, &plain));
                expect_same(got, sent);
            }
        });
        EXPECT_EQ(region.bytes()[0], 100);
    }
    wait_until([&] { return heard == 200; });
}

TEST_P(Threads, CreateAndCloseEndpointsAtOnce)
{
    in_threads(4, [&](size_t me) {
        for (size_t round = 0; round < 8; round++) {
            ucp_ep_params_t params{};
            params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
            params.address = reinterpret_cast<const ucp_address_t *>(b->address.data());
            ucp_ep_h ep = nullptr;
            must(ucp_ep_create(a->worker(), &params, &ep));
            exchange(ep, me, size_of_round(round));
            enter(a->host);
            complete(ucp_ep_close_nbx(ep, &plain));
        }
    });
}

TEST_P(Threads, CallbacksMayCallTheWorker)
{
    auto forward = [](void *arg, const void *, size_t, void *, size_t,
                      const ucp_am_recv_param_t *param) {
        void *request = ucp_tag_send_nbx(param->reply_ep, nullptr, 0, 1, &plain);
        if (UCS_PTR_IS_PTR(request))
            ucp_request_free(request);
        ++*static_cast<unsigned *>(arg);
        return UCS_OK;
    };
    unsigned heard = 0;
    set_am_handler(*b, 1, forward, &heard);
    ucp_request_param_t reply{};
    reply.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    reply.flags = UCP_AM_SEND_FLAG_REPLY;
    in_threads(3, [&](size_t) {
        for (int round = 0; round < 50; round++) {
            complete(ucp_am_send_nbx(a->ep(), 1, nullptr, 0, nullptr, 0, &reply));
            complete(ucp_tag_recv_nbx(a->worker(), nullptr, 0, 1, exact, &plain));
        }
    });
    EXPECT_EQ(heard, 150U);
}

TEST_P(Threads, TakeTurnsOnASerializedWorker)
{
    options.worker.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    restart();
    std::mutex turn;
    in_threads(3, [&](size_t me) {
        for (size_t round = 0; round < 20; round++) {
            std::lock_guard<std::mutex> hold(turn);
            exchange(a->ep(), me, size_of_round(round));
        }
    });
}

TEST_P(Threads, ShareAContextWithAWorkerEach)
{
    options.context.field_mask |= UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    options.context.mt_workers_shared = 1;
    restart();
    in_threads(3, [&](size_t me) {
        ucp_worker_params_t single{};
        ucp_worker_h worker = nullptr;
        must(ucp_worker_create(a->context(), &single, &worker));
        for (size_t round = 0; round < 20; round++) {
            Region region(*a, kinds[(me + round) % 2], 4 * KiB);
            EXPECT_FALSE(region.key.empty());
            ucp_worker_progress(worker);
        }
        ucp_worker_destroy(worker);
    });
    transfer(*a, *b);
}

TEST_P(Threads, TheBlockingCallsWork)
{
    for (Region::Kind kind : kinds) {
        Region region(*b, kind, MiB);
        ucp_rkey_h rkey = region.unpack(a->ep());
        Bytes sent = Bytes(16, 0) + pattern(MiB - 16), got = blank(MiB);
        uint64_t wide[4] = {};
        uint32_t narrow[4] = {};
        while_served([&] {
            ucp_ep_h ep = a->ep();
            must(ucp_put(ep, &sent[0], MiB, region.at(0), rkey));
            must(ucp_ep_flush(ep));
            must(ucp_get(ep, &got[0], MiB, region.at(0), rkey));
            must(ucp_atomic_add64(ep, 1, region.at(0), rkey));
            must(ucp_atomic_add32(ep, 1, region.at(8), rkey));
            must(ucp_worker_flush(a->worker()));
            must(ucp_atomic_fadd64(ep, 2, region.at(0), rkey, &wide[0]));
            must(ucp_atomic_swap64(ep, 7, region.at(0), rkey, &wide[1]));
            must(ucp_atomic_cswap64(ep, 7, 9, region.at(0), rkey, &wide[2]));
            must(ucp_atomic_cswap64(ep, 7, 5, region.at(0), rkey, &wide[3]));
            must(ucp_atomic_fadd32(ep, 2, region.at(8), rkey, &narrow[0]));
            must(ucp_atomic_swap32(ep, 7, region.at(8), rkey, &narrow[1]));
            must(ucp_atomic_cswap32(ep, 7, 9, region.at(8), rkey, &narrow[2]));
            must(ucp_atomic_cswap32(ep, 7, 5, region.at(8), rkey, &narrow[3]));
        });
        expect_same(got, sent);
        const uint32_t wanted[] = {1, 3, 7, 9};
        for (size_t i = 0; i < 4; i++) {
            EXPECT_EQ(wide[i], wanted[i]);
            EXPECT_EQ(narrow[i], wanted[i]);
        }
    }
    Op &receiving = recv(*b, nothing, 1);
    send(*a, nothing, 1);
    while_served([&] { ucp_ep_destroy(a->ep()); });
    a->link().ep = nullptr;
    finish(receiving);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Threads, all_paths(), path_name);

class SleepingThreads : public UcpTest
{
public:
    void SetUp() override
    {
        options.context.features |= UCP_FEATURE_WAKEUP;
        options.worker.thread_mode = UCS_THREAD_MODE_SERIALIZED;
        UcpTest::SetUp();
    }

    static unsigned progress_or_sleep(Peer &peer)
    {
        int fd = -1;
        must(ucp_worker_get_efd(peer.worker(), &fd));
        if (!peer.progress() && ucp_worker_arm(peer.worker()) == UCS_OK &&
            !readable(fd, deadline_ms / 2))
            fail("a wake-up was lost");
        return 1;
    }
};

TEST_P(SleepingThreads, LoseNoWakeUpInAPingPong)
{
    b->connect(a->address);
    transfer(*a, *b);
    transfer(*b, *a);
    in_threads(2, [&](size_t me) {
        Peer &peer = me ? *b : *a;
        Bytes data = blank(200000);
        for (size_t turn = 0; turn < 1000; turn++) {
            size_t size = turn % 99 == 1 ? data.size() : 8;
            complete(turn % 2 == me
                         ? ucp_tag_send_nbx(peer.ep(), &data[0], size, turn, &plain)
                         : ucp_tag_recv_nbx(peer.worker(), &data[0], size, turn, exact, &plain),
                     [&] { return progress_or_sleep(peer); });
        }
    });
}

TEST_P(SleepingThreads, WaitReturnsForAMessageAndForASignal)
{
    transfer(*a, *b);
    Op &receiving = recv(*b, nothing, 1);
    std::atomic<int> stage(0);
    in_threads(2, [&](size_t me) {
        if (me == 0) {
            auto step = [&] { return b->progress() || ucp_worker_wait(b->worker()) == UCS_OK; };
            poll_until(step, [&] { return receiving.done; });
            stage = 1;
            return poll_until(step, [&] { return stage == 2; });
        }
        usleep(2000);
        complete(ucp_tag_send_nbx(a->ep(), nullptr, 0, 1, &plain), [&] { return a->progress(); });
        poll_until([] { return 0U; }, [&] { return stage == 1; });
        usleep(2000);
        stage = 2;
        must(ucp_worker_signal(b->worker()));
    });
    finish_all();
}

TEST_P(SleepingThreads, WaitMemReturnsOnceTheWordIsWritten)
{
    Region region(*b, Region::Allocated, 8);
    memset(region.data, 0, 8);
    ucp_rkey_h rkey = region.unpack(a->ep());
    transfer(*a, *b);
    in_threads(2, [&](size_t me) {
        if (me == 0)
            return must(ucp_atomic_post(a->ep(), UCP_ATOMIC_POST_OP_ADD, 1, 8, region.at(0), rkey));
        auto *word = reinterpret_cast<uint64_t *>(region.data);
        poll_until(
            [&] {
                ucp_worker_wait_mem(b->worker(), word);
                return b->progress();
            },
            [&] { return __atomic_load_n(word, __ATOMIC_ACQUIRE) == 1; });
    });
    finish(flush(*a));
}

INSTANTIATE_TEST_SUITE_P(Ucp, SleepingThreads, two_worker_paths(), path_name);

} // namespace
