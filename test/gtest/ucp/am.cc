// Active messages.
#include "fixture.h"

namespace
{

constexpr unsigned id = 7;
constexpr uint64_t holdable = UCP_AM_RECV_ATTR_FLAG_DATA | UCP_AM_RECV_ATTR_FLAG_RNDV;

struct Arrival {
    Bytes header, data;
    void *descriptor;
    size_t length;
    ucp_am_recv_param_t param;
    Op *fetch;
    bool rendezvous() const
    {
        return param.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    }
};

class Am : public UcpTest
{
public:
    void SetUp() override
    {
        UcpTest::SetUp();
        listen();
    }

    void listen(uint32_t flags = UCP_AM_FLAG_WHOLE_MSG)
    {
        set_am_handler(*b, id, handle, this, flags);
    }

    static ucs_status_t handle(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
    {
        Am *test = static_cast<Am *>(arg);
        Arrival &arrival = test->inbox.emplace_back(
            Arrival{bytes_at(header, header_length), "", data, length, *param, nullptr});
        EXPECT_NE(param->recv_attr & holdable, holdable);
        if (test->policy == Keep)
            return param->recv_attr & holdable ? UCS_INPROGRESS : UCS_OK;
        if (test->policy == Drop)
            return test->verdict;
        if (!arrival.rendezvous()) {
            arrival.data = bytes_at(data, length);
            return UCS_OK;
        }
        test->fetch(arrival);
        return test->verdict;
    }

    void fetch(Arrival &arrival)
    {
        arrival.data = blank(arrival.length);
        Op &o = op(Op::DataRecv);
        arrival.fetch = &o.start(ucp_am_recv_data_nbx(
            b->worker(), arrival.descriptor, o.output(arrival.data), arrival.length, &o.param));
    }

    // The oldest arrival, once whatever its handler began has ended.
    Arrival take(Where where = Where())
    {
        wait_until([&] { return !inbox.empty(); }, where);
        if (Op *fetching = inbox.front().fetch) {
            finish(*fetching, where);
            EXPECT_EQ(fetching->length, inbox.front().length);
        }
        Arrival arrival = std::move(inbox.front());
        inbox.pop_front();
        return arrival;
    }

    Arrival pass(size_t header_size, size_t size, uint32_t flags = 0)
    {
        SCOPED_TRACE(testing::Message()
                     << "header " << header_size << ", data " << size << ", flags " << flags);
        Bytes header = pattern(header_size, 1), sent = pattern(size, size);
        finish(send_am(*a, id, header, sent, flags));
        Arrival arrival = take();
        expect_same(arrival.header, header);
        expect_same(arrival.data, sent);
        require(!HasFailure());
        return arrival;
    }

    size_t max_header()
    {
        ucp_worker_attr_t attr{};
        attr.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER;
        must(ucp_worker_query(a->worker(), &attr));
        return attr.max_am_header;
    }

    enum {
        Receive,
        Keep,
        Drop
    } policy = Receive;
    ucs_status_t verdict = UCS_OK;
    std::list<Arrival> inbox;
};

TEST_P(Am, EverySizeArrives)
{
    for (size_t size : sizes_up_to(2 * MiB))
        pass(size % 2 ? 0 : 24, size);
}

TEST_P(Am, EverySizeArrivesWholeWhenEager)
{
    for (size_t size : sizes_up_to(MiB))
        EXPECT_FALSE(pass(size % 5, size, UCP_AM_SEND_FLAG_EAGER).rendezvous()) << size;
}

TEST_P(Am, EverySizeArrivesByRendezvous)
{
    // A handler that has begun the receive may return either status.
    for (size_t size : sizes_up_to(MiB)) {
        verdict = size % 2 ? UCS_OK : UCS_INPROGRESS;
        EXPECT_TRUE(pass(size % 5, size, UCP_AM_SEND_FLAG_RNDV).rendezvous() || !size) << size;
    }
}

TEST_P(Am, TheThresholdChoosesTheProtocol)
{
    set_env("UCX_RNDV_THRESH", "2k");
    restart();
    listen();
    EXPECT_FALSE(pass(8, KiB).rendezvous());
    EXPECT_TRUE(pass(8, 4 * KiB).rendezvous());
}

TEST_P(Am, HeadersUpToTheStatedLimitArrive)
{
    const size_t limit = max_header();
    ASSERT_GE(limit, 256U);
    for (size_t header : {size_t(1), size_t(9), size_t(255), limit - 1, limit})
        for (size_t size : {0, 8, 9000, 32768, 300000})
            for (uint32_t flags : {0, +UCP_AM_SEND_FLAG_EAGER, +UCP_AM_SEND_FLAG_RNDV})
                pass(header, size, flags | (size == 8 ? UCP_AM_SEND_FLAG_REPLY : 0));
}

TEST_P(Am, AHeaderPastTheLimitIsRefused)
{
    Bytes header = pattern(max_header() + MiB);
    expect_error(wait(send_am(*a, id, header, nothing)));
    pass(8, 8);
}

TEST_P(Am, ACopiedHeaderMayChangeAtOnce)
{
    const size_t count = 2000;
    Bytes header, sent = pattern(300000);
    for (size_t i = 0; i < count; i++) {
        header = pattern(40, i);
        send_am(*a, id, header, {sent.data(), i % 200 ? 4 * KiB : sent.size()},
                UCP_AM_SEND_FLAG_COPY_HEADER);
    }
    header = blank(40);
    for (size_t i = 0; i < count && !HasFailure(); i++)
        expect_same(take().header, pattern(40, i));
    finish_all();
}

TEST_P(Am, HandlersRunInOrderUnderBackPressure)
{
    pass(0, 0);
    Random random(1);
    std::vector<Bytes> sent(1000);
    for (size_t i = 0; i < sent.size(); i++) {
        sent[i] = pattern(random.below(256 * KiB >> random.below(16)), i);
        send_am(*a, id, nothing, sent[i], i % 3 ? 0 : UCP_AM_SEND_FLAG_EAGER);
    }
    for (size_t i = 0; i < sent.size() && !HasFailure(); i++)
        expect_same(take().data, sent[i]);
    finish_all();
}

TEST_P(Am, EachIdHasItsOwnHandler)
{
    const unsigned ids[] = {0, 1, 31, 32, 1000, 65535};
    unsigned counts[6] = {};
    for (unsigned i = 0; i < 6; i++)
        set_am_handler(*b, ids[i], count_am, &counts[i]);
    for (unsigned i = 0; i < 6; i++)
        for (unsigned n = 0; n <= i; n++)
            send_am(*a, ids[i], nothing, nothing);
    pass(0, 0);
    for (unsigned i = 0; i < 6; i++)
        EXPECT_EQ(counts[i], i + 1) << "id " << ids[i];
    finish_all();
}

TEST_P(Am, AMessageWithoutAHandlerIsDropped)
{
    unsigned count = 0;
    set_am_handler(*b, 3, count_am, &count);
    set_am_handler(*b, 3, nullptr, nullptr);
    for (unsigned unheard : {3, 5000}) {
        for (size_t size : {8, 300000}) {
            Bytes sent = pattern(size);
            finish(send_am(*a, unheard, nothing, sent, UCP_AM_SEND_FLAG_EAGER));
            wait(send_am(*a, unheard, nothing, sent, UCP_AM_SEND_FLAG_RNDV));
        }
    }
    pass(8, 8);
    EXPECT_EQ(count, 0U);
}

TEST_P(Am, TheReplyEndpointLeadsBack)
{
    EXPECT_FALSE(pass(8, 8).param.recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP);
    unsigned replies = 0, wanted = 0;
    set_am_handler(*a, 2, count_am, &replies);
    ucp_ep_h first = nullptr;
    for (size_t size : typical_sizes) {
        Arrival arrival = pass(8, size, UCP_AM_SEND_FLAG_REPLY);
        require(arrival.param.recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP);
        first = first ? first : arrival.param.reply_ep;
        EXPECT_EQ(arrival.param.reply_ep, first);
        enter(b->host);
        Op &o = op();
        finish(o.start(ucp_am_send_nbx(first, 2, nullptr, 0, "reply", 5, &o.param)));
        wanted++;
        wait_until([&] { return replies == wanted; });
    }
}

TEST_P(Am, AHandlerMayReplyUnderBackPressure)
{
    auto echo = [](void *arg, const void *, size_t, void *, size_t,
                   const ucp_am_recv_param_t *param) {
        static const Bytes reply = pattern(4 * KiB);
        Op &o = static_cast<Am *>(arg)->op().flags(UCP_AM_SEND_FLAG_EAGER);
        o.start(
            ucp_am_send_nbx(param->reply_ep, 2, nullptr, 0, reply.data(), reply.size(), &o.param));
        return UCS_OK;
    };
    unsigned replies = 0;
    set_am_handler(*b, 1, echo, this);
    set_am_handler(*a, 2, count_am, &replies);
    for (int i = 0; i < 2000; i++)
        send_am(*a, 1, nothing, nothing, UCP_AM_SEND_FLAG_REPLY);
    wait_until([&] { return replies == 2000; });
    finish_all();
}

// Far more is kept than any ring holds, and messages still flow.
TEST_P(Am, KeptDataStaysIntactAndBlocksNothing)
{
    policy = Keep;
    listen(UCP_AM_FLAG_PERSISTENT_DATA);
    const size_t count = 3000;
    auto payload = [](size_t i) { return pattern(i % 100 ? 1 + i * 2 : 200000, i); };
    for (size_t i = 0; i < count; i++) {
        Bytes sent = payload(i);
        finish(send_am(*a, id, nothing, sent, UCP_AM_SEND_FLAG_EAGER));
    }
    wait_until([&] { return inbox.size() == count; });
    transfer(*a, *b, MiB);
    for (size_t i = 0; i < count && !HasFailure(); i++) {
        Arrival arrival = take();
        require(arrival.param.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA);
        expect_same(bytes_at(arrival.descriptor, arrival.length), payload(i));
        ucp_am_data_release(b->worker(), arrival.descriptor);
    }
}

TEST_P(Am, KeepableDataNeedNotBeKept)
{
    listen(UCP_AM_FLAG_PERSISTENT_DATA);
    for (size_t size : {8, 9000, 300000})
        EXPECT_TRUE(pass(8, size, UCP_AM_SEND_FLAG_EAGER).param.recv_attr &
                    UCP_AM_RECV_ATTR_FLAG_DATA);
}

TEST_P(Am, KeepableDataMayBeReceivedInsideTheHandler)
{
    auto receive = [](void *arg, const void *, size_t, void *data, size_t length,
                      const ucp_am_recv_param_t *param) {
        Am *test = static_cast<Am *>(arg);
        test->fetch(test->inbox.emplace_back(Arrival{"", "", data, length, *param, nullptr}));
        return UCS_INPROGRESS;
    };
    set_am_handler(*b, id, receive, this, UCP_AM_FLAG_PERSISTENT_DATA);
    for (size_t size : {8, 9000, 300000})
        pass(0, size, UCP_AM_SEND_FLAG_EAGER);
}

TEST_P(Am, RendezvousMayBeDeferredAndTakenInAnyOrder)
{
    policy = Keep;
    const Bytes sent[] = {pattern(8, 1), pattern(9000, 2), pattern(1200000, 3)};
    std::vector<Op *> sends;
    for (const Bytes &message : sent)
        sends.push_back(&send_am(*a, id, nothing, message, UCP_AM_SEND_FLAG_RNDV));
    wait_until([&] { return inbox.size() == 3; });
    settle();
    for (size_t i = 3; i-- > 0; inbox.pop_back()) {
        EXPECT_FALSE(sends[i]->done);
        fetch(inbox.back());
        finish(*inbox.back().fetch);
        finish(*sends[i]);
        expect_same(inbox.back().data, sent[i]);
    }
}

TEST_P(Am, ADroppedRendezvousCompletesItsSend)
{
    Bytes sent = pattern(300000);
    policy = Drop;
    for (ucs_status_t status : {UCS_OK, UCS_ERR_REJECTED}) {
        verdict = status;
        EXPECT_EQ(wait(send_am(*a, id, nothing, sent, UCP_AM_SEND_FLAG_RNDV)), status);
        EXPECT_EQ(take().length, sent.size());
    }
    policy = Keep;
    Op &sending = send_am(*a, id, nothing, sent, UCP_AM_SEND_FLAG_RNDV);
    void *descriptor = take().descriptor;
    ucp_am_data_release(b->worker(), descriptor);
    finish(sending);
}

// MPICH relies on this.
TEST_P(Am, RendezvousNeverFinishesInsideTheReceive)
{
    policy = Keep;
    Bytes sent = pattern(300000), got = blank(300000);
    Op &sending = send_am(*a, id, nothing, sent, UCP_AM_SEND_FLAG_RNDV);
    void *descriptor = take().descriptor;
    Op &o = op(Op::DataRecv);
    o.start(ucp_am_recv_data_nbx(b->worker(), descriptor, &got[0], got.size(), &o.param));
    EXPECT_FALSE(o.done);
    finish(o);
    EXPECT_EQ(o.length, sent.size());
    finish(sending);
    expect_same(got, sent);
}

TEST_P(Am, RendezvousIntoTooSmallABufferWritesNoFurther)
{
    policy = Keep;
    Bytes sent = pattern(300000), got = blank(300000);
    Op &sending = send_am(*a, id, nothing, sent, UCP_AM_SEND_FLAG_RNDV);
    void *descriptor = take().descriptor;
    Op &o = op(Op::DataRecv);
    expect_error(
        wait(o.start(ucp_am_recv_data_nbx(b->worker(), descriptor, &got[0], 100, &o.param))));
    wait(sending);
    expect_same(got.substr(100), blank(got.size() - 100));
}

TEST_P(Am, DataIsAlignedAsTheWorkerAsked)
{
    for (size_t alignment : {8, 64, 1024}) {
        options.worker.field_mask |= UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
        options.worker.am_alignment = alignment;
        restart();
        for (uint32_t flags : {UCP_AM_FLAG_WHOLE_MSG, UCP_AM_FLAG_PERSISTENT_DATA}) {
            listen(flags);
            for (size_t size : {1, 100, 9000, 70000}) {
                Arrival arrival = pass(size % 7, size, UCP_AM_SEND_FLAG_EAGER);
                if (arrival.param.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA) {
                    EXPECT_EQ(uintptr_t(arrival.descriptor) % alignment, 0U) << size << " bytes";
                }
            }
        }
    }
}

TEST_P(Am, TheOldCallsDeliverWholeMessages)
{
    auto handler = [](void *arg, void *data, size_t length, ucp_ep_h reply_ep, unsigned flags) {
        static_cast<Am *>(arg)->inbox.push_back(
            {"", bytes_at(data, length), data, length, {flags, reply_ep}, nullptr});
        return flags & UCP_CB_PARAM_FLAG_DATA ? UCS_INPROGRESS : UCS_OK;
    };
    must(ucp_worker_set_am_handler(b->worker(), 9, handler, this, UCP_AM_FLAG_WHOLE_MSG));
    for (size_t size : typical_sizes) {
        for (unsigned flags : {0, +UCP_AM_SEND_REPLY}) {
            SCOPED_TRACE(testing::Message() << size << " bytes, flags " << flags);
            Bytes sent = pattern(size);
            must(wait(ucp_am_send_nb(
                a->ep(), 9, sent.data(), size, ucp_dt_make_contig(1), [](void *, ucs_status_t) {},
                flags)));
            Arrival arrival = take();
            expect_same(arrival.data, sent);
            EXPECT_EQ(arrival.param.reply_ep != nullptr, flags != 0);
            if (arrival.param.recv_attr & UCP_CB_PARAM_FLAG_DATA) {
                expect_same(bytes_at(arrival.descriptor, size), sent);
                ucp_am_data_release(b->worker(), arrival.descriptor);
            }
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, Am, all_paths(), path_name);

} // namespace
