// Tagged messages: sizes, arrival order, truncation, probes and back-pressure.
#include "fixture.h"

#include <sys/mman.h>

namespace
{

class Tag : public UcpTest
{
public:
    void pass(size_t size, size_t room, bool expected, bool sync = false)
    {
        SCOPED_TRACE(testing::Message() << size << " bytes into " << room
                                        << (expected ? ", expected" : ", unexpected"));
        const ucp_tag_t tag = 0xfedc000000000000 + size;
        Bytes sent = pattern(size, size), got = blank(room + 16);
        View into(got.data(), room);
        Op *receiving = expected ? &recv(*b, into, 0, 0) : nullptr;
        Op &sending = sync ? send_sync(*a, sent, tag) : send(*a, sent, tag);
        if (!receiving) {
            wait_for_arrival(*b, tag);
            receiving = &recv(*b, into, 0, 0);
        }
        EXPECT_EQ(wait(*receiving), size > room ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK);
        finish(sending);
        // An error returned by the call itself comes with no description.
        if (!receiving->immediate || size <= room) {
            EXPECT_EQ(receiving->info.sender_tag, tag);
            EXPECT_EQ(receiving->info.length, size);
        }
        if (size > room)
            expect_same(got.substr(room), blank(16));
        else
            expect_same(got, sent.append(blank(room + 16 - size)));
        require(!HasFailure());
    }

    void sweep(size_t limit)
    {
        for (size_t size : sizes_up_to(limit))
            for (bool expected : {true, false})
                pass(size, size, expected);
    }

    void truncate()
    {
        for (size_t size : typical_sizes)
            for (size_t room : {size_t(0), size / 2, size ? size - 1 : 0})
                for (bool expected : {true, false})
                    pass(size, room, expected);
        pass(8, 0, true, true);
        pass(MiB, 100, false, true);
        transfer(*a, *b);
    }

    // Sends everything before the receiver moves, then checks the order of matching.
    void flood(size_t count, size_t largest, bool expected)
    {
        Random random(count);
        std::vector<Bytes> sent(count), got(count);
        for (size_t i = 0; i < count; i++) {
            sent[i] = pattern(random.below((largest >> random.below(16)) + 1), i);
            got[i] = blank(sent[i].size());
            if (expected)
                recv(*b, got[i], 0, 0);
        }
        for (size_t i = 0; i < count; i++) {
            if (random.below(20) == 0)
                send_sync(*a, sent[i], i);
            else
                send(*a, sent[i], i);
        }
        for (size_t i = 0; i < count && !expected; i++)
            ASSERT_EQ(wait(recv(*b, got[i], 0, 0)), UCS_OK) << "message " << i;
        finish_all();
        for (size_t i = 0; i < count && !HasFailure(); i++)
            expect_same(got[i], sent[i]);
    }

    void set_threshold(const char *threshold)
    {
        set_env("UCX_RNDV_THRESH", threshold);
        restart();
    }
};

TEST_P(Tag, EverySizeArrives)
{
    sweep(4 * MiB);
}

TEST_P(Tag, EverySizeArrivesByRendezvous)
{
    set_threshold("0");
    sweep(256 * KiB);
    truncate();
}

TEST_P(Tag, EverySizeArrivesEagerly)
{
    set_threshold("inf");
    sweep(2 * MiB);
    truncate();
}

TEST_P(Tag, EverySmallSizeArrives)
{
    for (size_t size = 0; size < 600; size++)
        pass(size, size, size % 3 != 0);
}

TEST_P(Tag, ALargerBufferKeepsItsTail)
{
    for (size_t size : typical_sizes)
        for (bool expected : {true, false})
            pass(size, 2 * size + 100, expected);
}

TEST_P(Tag, TruncationReportsTagAndFullLength)
{
    truncate();
}

TEST_P(Tag, EmptyMessagesNeedNoBuffer)
{
    Op &receiving = recv(*b, {nullptr, 0}, 3);
    finish(send(*a, {nullptr, 0}, 3));
    finish(receiving);
    EXPECT_EQ(receiving.info.length, 0U);
}

TEST_P(Tag, UnalignedBuffers)
{
    for (size_t size : typical_sizes) {
        Bytes sent = pattern(size + 3), got = blank(size + 5);
        recv(*b, {&got[5], size}, 1);
        send(*a, {&sent[3], size}, 1);
        finish_all();
        expect_same(got, blank(5) + sent.substr(3));
    }
}

TEST_P(Tag, SyncSendsArrive)
{
    for (size_t size : typical_sizes)
        for (bool expected : {true, false})
            pass(size, size, expected, true);
}

TEST_P(Tag, SyncSendWaitsForTheMatch)
{
    for (size_t size : typical_sizes) {
        Bytes sent = pattern(size), got = blank(size);
        Op &sending = send_sync(*a, sent, 1);
        wait_for_arrival(*b, 1);
        settle();
        EXPECT_FALSE(sending.done) << size << " bytes";
        recv(*b, got, 1);
        finish_all();
        expect_same(got, sent);
    }
}

TEST_P(Tag, TheThresholdDecidesWhetherASendWaitsForItsReceive)
{
    set_threshold("4k");
    Bytes small = pattern(2 * KiB), large = pattern(8 * KiB), got = blank(8 * KiB);
    Op &eager = send(*a, small, 1), &rendezvous = send(*a, large, 2);
    finish(eager);
    settle();
    EXPECT_FALSE(rendezvous.done);
    finish(recv(*b, got, 1));
    recv(*b, got, 2);
    finish_all();

    set_threshold("inf");
    large = pattern(MiB);
    got = blank(MiB);
    finish(send(*a, large, 3));
    finish(recv(*b, got, 3));
    expect_same(got, large);
}

TEST_P(Tag, TheBufferIsFreeOnceTheSendCompletes)
{
    for (size_t size : typical_sizes) {
        Bytes sent = pattern(size), got = blank(size);
        Op &receiving = recv(*b, got, 1);
        finish(send(*a, sent, 1));
        blank(size).copy(sent.data(), size);
        finish(receiving);
        expect_same(got, pattern(size));
    }
}

TEST_P(Tag, ANullBufferOrAnUnremovedMessageIsRefused)
{
    const ucp_request_param_t param{};
    ucp_tag_recv_info_t info{};
    Bytes sent = pattern(8), got = blank(8);
    send(*a, sent, 1);
    wait_for_arrival(*b, 1);

    ucp_tag_message_h message = ucp_tag_probe_nb(b->worker(), 1, exact, 0, &info);
    for (void *result : {ucp_tag_msg_recv_nbx(b->worker(), got.data(), 8, message, &param),
                         ucp_tag_recv_nbx(b->worker(), nullptr, 8, 1, exact, &param),
                         ucp_tag_send_nbx(a->ep(), nullptr, 8, 1, &param)})
        EXPECT_EQ(UCS_PTR_STATUS(result), UCS_ERR_INVALID_PARAM);
    recv(*b, got, 1);
    finish_all();
    expect_same(got, sent);
}

TEST_P(Tag, AProbeLeavesTheMessage)
{
    ucp_tag_recv_info_t info{};
    for (size_t size : typical_sizes) {
        Bytes sent = pattern(size), got = blank(size);
        EXPECT_EQ(ucp_tag_probe_nb(b->worker(), 0, 0, 0, &info), nullptr);
        send(*a, sent, 0x1234);
        wait_for_arrival(*b, 0x1234);
        EXPECT_EQ(ucp_tag_probe_nb(b->worker(), 0x1235, exact, 1, &info), nullptr);
        EXPECT_NE(ucp_tag_probe_nb(b->worker(), 0x12ff, 0xff00, 0, &info), nullptr);
        EXPECT_EQ(info.sender_tag, 0x1234U);
        EXPECT_EQ(info.length, size);
        recv(*b, got, 0x1234);
        finish_all();
        expect_same(got, sent);
    }
}

TEST_P(Tag, ARemovedMessageGoesOnlyToItsHandle)
{
    for (size_t size : typical_sizes) {
        for (size_t room : {size, size / 2}) {
            SCOPED_TRACE(testing::Message() << size << " bytes into " << room);
            Bytes first = pattern(size), second = pattern(8, 1), got = blank(room),
                  other = blank(8);
            ucp_tag_recv_info_t info{};
            send_sync(*a, first, 5);
            wait_for_arrival(*b, 5);
            ucp_tag_message_h message = ucp_tag_probe_nb(b->worker(), 5, exact, 1, &info);
            require(message);
            send(*a, second, 5);
            finish(recv(*b, other, 5));
            expect_same(other, second);

            Op &o = op(Op::TagRecv).attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
            o.start(ucp_tag_msg_recv_nbx(b->worker(), got.data(), room, message, &o.param));
            EXPECT_EQ(wait(o), room < size ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK);
            EXPECT_EQ(o.info.length, size);
            EXPECT_EQ(o.info.sender_tag, 5U);
            finish_all();
            if (room == size)
                expect_same(got, first);
        }
    }
}

TEST_P(Tag, AReceiveMatchesAHalfArrivedMessage)
{
    set_threshold("inf");
    transfer(*a, *b);
    Bytes sent = pattern(flood_bytes), got = blank(flood_bytes);
    send(*a, sent, 1);
    b->progress();
    recv(*b, got, 1);
    finish_all();
    expect_same(got, sent);
}

TEST_P(Tag, OrderHoldsUnderBackPressureWhenExpected)
{
    transfer(*a, *b);
    flood(1500, 256 * KiB, true);
}

TEST_P(Tag, OrderHoldsUnderBackPressureWhenUnexpected)
{
    transfer(*a, *b);
    flood(1500, 256 * KiB, false);
}

TEST_P(Tag, OrderHoldsWhileConnecting)
{
    flood(300, 256 * KiB, false);
}

TEST_P(Tag, OrderHoldsAmongManyTinyMessages)
{
    transfer(*a, *b);
    flood(20000, 256, true);
}

TEST_P(Tag, OrderHoldsAmongEagerFragments)
{
    set_threshold("inf");
    flood(400, MiB, true);
}

TEST_P(Tag, ANewSendDoesNotOvertakeQueuedOnes)
{
    const size_t count = 3000;
    Bytes sent = pattern(4 * KiB), got = blank(4 * KiB);
    transfer(*a, *b);
    for (size_t i = 0; i < count; i++) {
        send(*a, {sent.data(), i % 2 ? 8 : sent.size()}, i);
        // The receiver makes room while the sender still has a queue.
        if (i > count / 2 && i % 50 == 0)
            b->progress();
    }
    for (size_t i = 0; i < count; i++) {
        Op &receiving = recv(*b, got, 0, 0);
        finish(receiving);
        ASSERT_EQ(receiving.info.sender_tag, i);
    }
    finish_all();
}

TEST_P(Tag, BothSidesConnectAndSendAtOnce)
{
    b->connect(a->address);
    std::list<Bytes> buffers;
    for (size_t size : typical_sizes) {
        const Bytes &sent = buffers.emplace_back(pattern(size, size));
        send(*a, sent, 1);
        send(*b, sent, 2);
    }
    for (const Bytes &sent : buffers) {
        Bytes at_a = blank(sent.size()), at_b = blank(sent.size());
        Op &first = recv(*b, at_b, 1), &second = recv(*a, at_a, 2);
        finish(first);
        finish(second);
        expect_same(at_a, sent);
        expect_same(at_b, sent);
    }
    finish_all();
}

TEST_P(Tag, CallbacksMaySendAndReceive)
{
    struct Chain {
        Tag *test;
        uint64_t value = 0;
        unsigned received = 0;
        void step()
        {
            ucp_request_param_t param{};
            param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
            param.user_data = this;
            param.cb.recv = [](void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                               void *arg) {
                auto *chain = static_cast<Chain *>(arg);
                EXPECT_EQ(status, UCS_OK);
                EXPECT_EQ(info->sender_tag, chain->received);
                ucp_request_free(request);
                if (++chain->received < 100)
                    chain->step();
            };
            EXPECT_TRUE(
                UCS_PTR_IS_PTR(ucp_tag_recv_nbx(test->b->worker(), &value, 8, 0, 0, &param)));
            test->send(*test->a, test->nothing, received);
        }
    } chain{this};
    transfer(*a, *b);
    chain.step();
    wait_until([&] { return chain.received == 100; });
    finish_all();
}

INSTANTIATE_TEST_SUITE_P(Ucp, Tag, all_paths(), path_name);

class TagSenders : public UcpTest
{
};

TEST_P(TagSenders, AHundredWorkersReachOneEachInOrder)
{
    const size_t senders = 100, sizes[] = {8, 20000, 0, 300, 100000, 16};
    const size_t each = std::size(sizes);
    std::vector<Bytes> sent(senders * each);
    for (size_t s = 0; s < senders; s++) {
        Peer &sender = add_sender();
        sender.connect(b->address);
        for (size_t i = 0; i < each; i++) {
            sent[s * each + i] = pattern(sizes[i], s * each + i);
            send(sender, sent[s * each + i], s * each + i);
        }
    }
    std::vector<size_t> next(senders);
    Bytes got = blank(100000);
    for (size_t i = 0; i < sent.size(); i++) {
        Op &receiving = recv(*b, got, 0, 0);
        finish(receiving);
        ucp_tag_t tag = receiving.info.sender_tag;
        ASSERT_EQ(tag % each, next.at(tag / each)++) << "sender " << tag / each;
        expect_same(got.substr(0, receiving.info.length), sent[tag]);
    }
    finish_all();
}

TEST_P(TagSenders, FragmentsOfSeveralSendersDoNotMix)
{
    set_env("UCX_RNDV_THRESH", "inf");
    restart();
    std::vector<Bytes> sent(4), got(4, blank(3 * MiB));
    for (size_t s = 0; s < 4; s++) {
        // The last is a second endpoint of a worker that is already sending.
        Peer &sender = s == 0 || s == 3 ? *a : add_sender();
        sender.connect(b->address);
        sent[s] = pattern(3 * MiB, s);
        send(sender, sent[s], s);
        if (s % 2)
            recv(*b, got[s], s);
    }
    finish_all();
    recv(*b, got[0], 0);
    recv(*b, got[2], 2);
    finish_all();
    for (size_t s = 0; s < 4; s++)
        expect_same(got[s], sent[s]);
}

TEST_P(TagSenders, AStalledReceiverHoldsUpNoOther)
{
    transfer(*a, *b);
    b->paused = true;
    Bytes sent = pattern(4 * KiB), got = blank(4 * KiB);
    const size_t count = flood_bytes / sent.size();
    for (size_t i = 0; i < count; i++)
        send(*a, sent, 1);
    Peer &other = add_receiver();
    a->connect(other.address);
    for (size_t size : typical_sizes)
        transfer(*a, other, size);
    b->paused = false;
    for (size_t i = 0; i < count; i++)
        finish(recv(*b, got, 1));
    finish_all();
}

TEST_P(TagSenders, ASenderThatWasQuietIsHeardAgain)
{
    Peer &busy = add_sender();
    busy.connect(b->address);
    for (int round = 0; round < 3; round++) {
        transfer(*a, *b);
        for (int i = 0; i < 300; i++)
            transfer(busy, *b);
        for (int i = 0; i < 20000; i++)
            b->progress();
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, TagSenders, two_worker_paths(), path_name);

// Address space in which every MiB is the same memory, but for the last few.
class Sparse
{
public:
    static constexpr size_t repeated = 2046 * MiB, size = repeated + 4 * MiB + 5;
    Sparse()
    {
        const int rw = PROT_READ | PROT_WRITE, fd = memfd_create("sparse", 0);
        data = static_cast<char *>(
            mmap(nullptr, size, rw, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
        require(data != MAP_FAILED && ftruncate(fd, MiB) == 0);
        for (size_t at = 0; at < repeated; at += MiB)
            require(mmap(data + at, MiB, rw, MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) !=
                    MAP_FAILED);
        close(fd);
    }
    ~Sparse()
    {
        munmap(data, size);
    }
    char *data;
};

class TagHuge : public UcpTest
{
};

TEST_P(TagHuge, AMessagePast2GiBArrives)
{
    Sparse sent, got;
    const Bytes body = pattern(MiB, 1), tail = pattern(Sparse::size - Sparse::repeated, 2);
    body.copy(sent.data, body.size());
    tail.copy(sent.data + Sparse::repeated, tail.size());
    Op &receiving = recv(*b, {got.data, Sparse::size}, 1);
    send(*a, {sent.data, Sparse::size}, 1);
    finish_all();
    EXPECT_EQ(receiving.info.length, Sparse::size);
    expect_same(bytes_at(got.data, MiB), body);
    expect_same(bytes_at(got.data + Sparse::repeated, tail.size()), tail);
}

INSTANTIATE_TEST_SUITE_P(Ucp, TagHuge, paths("shm tcp"), path_name);

} // namespace
