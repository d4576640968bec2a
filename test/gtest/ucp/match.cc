// Which receive gets which message.
#include "fixture.h"

namespace
{

class Match : public UcpTest
{
public:
    // Messages of one endpoint are matched in order, so this one shows that the rest were seen.
    void drain()
    {
        send(*a, nothing, marker);
        finish(recv(*b, nothing, marker));
    }
    static constexpr ucp_tag_t marker = ucp_tag_t(1) << 62;
};

// Does each step on the library and on two plain lists, and compares. The result is the same
// whether a message is under way or has arrived, so every step races with those that are.
class Model
{
public:
    Model(Match &test, uint64_t seed) : test(test), random(seed), rarity(seed < 3 ? 1 : 30)
    {
        for (size_t i = 0; i < 3 + seed * 5; i++)
            masks.push_back(random.next());
    }

    void step(size_t send_share)
    {
        size_t choice = random.below(100);
        if (choice < send_share)
            return send();
        if (random.below(4) == 0)
            test.progress();
        if (choice < 80)
            post(random_tag(), random_mask());
        else if (choice < 92)
            probe(choice % 2);
        else if (!posted.empty())
            cancel(std::next(posted.begin(), random.below(posted.size())));
    }

    void finish()
    {
        test.drain();
        while (!posted.empty())
            cancel(posted.begin());
        while (!unexpected.empty())
            post(0, 0);
        for (Receive &receive : matched) {
            const size_t room = receive.data.size();
            ASSERT_EQ(test.wait(*receive.op),
                      receive.wanted->data.size() > room ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK);
            ASSERT_EQ(receive.op->info.sender_tag, receive.wanted->tag);
            expect_same(receive.data.substr(0, receive.op->info.length),
                        receive.wanted->data.substr(0, room));
        }
        test.finish_all();
    }

private:
    struct Message {
        ucp_tag_t tag;
        Bytes data;
    };
    struct Receive {
        ucp_tag_t tag, mask;
        Bytes data;
        Op *op;
        const Message *wanted;
    };
    using Receives = std::list<Receive>;
    using Queue = std::list<const Message *>;
    static constexpr size_t largest = 40000;

    // Few bits vary, so that matches are common.
    ucp_tag_t random_tag()
    {
        return random.next() & 0x8000010000010003;
    }

    // No mask lets the marker through. A wildcard keeps receives from a device, so some runs have
    // few.
    ucp_tag_t random_mask()
    {
        return random.below(rarity) ? exact : masks[random.below(masks.size())] | Match::marker;
    }

    Queue::iterator find(ucp_tag_t tag, ucp_tag_t mask)
    {
        auto it = unexpected.begin();
        while (it != unexpected.end() && (((*it)->tag ^ tag) & mask))
            ++it;
        return it;
    }

    void send()
    {
        size_t size = random.below(10) ? 8 + random.below(50) : 1 + random.below(largest);
        messages.push_back({random_tag(), pattern(size, messages.size())});
        test.send(*test.a, messages.back().data, messages.back().tag);
        const Message *message = &messages.back();
        auto it = posted.begin();
        while (it != posted.end() && ((it->tag ^ message->tag) & it->mask))
            ++it;
        if (it == posted.end()) {
            unexpected.push_back(message);
        } else {
            it->wanted = message;
            matched.splice(matched.end(), posted, it);
        }
    }

    void post(ucp_tag_t tag, ucp_tag_t mask)
    {
        auto found = find(tag, mask);
        Receives &list = found == unexpected.end() ? posted : matched;
        const size_t size = random.below(4) ? largest : size_t(60) << random.below(7);
        Receive &receive = list.emplace_back(Receive{tag, mask, blank(size), nullptr, nullptr});
        receive.op = &test.recv(*test.b, receive.data, tag, mask);
        if (found != unexpected.end()) {
            receive.wanted = *found;
            unexpected.erase(found);
        }
    }

    void probe(bool remove)
    {
        ucp_tag_t tag = random_tag(), mask = random_mask();
        ucp_tag_recv_info_t info{};
        ucp_tag_message_h handle = nullptr;
        auto found = find(tag, mask);
        test.wait_until([&] {
            handle = handle ? handle : ucp_tag_probe_nb(test.b->worker(), tag, mask, remove, &info);
            return handle || found == unexpected.end();
        });
        ASSERT_EQ(handle != nullptr, found != unexpected.end());
        if (!handle)
            return;
        ASSERT_EQ(info.sender_tag, (*found)->tag);
        ASSERT_EQ(info.length, (*found)->data.size());
        if (!remove)
            return;
        Op &o = test.op(Op::TagRecv).attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        Receive &receive = matched.emplace_back(Receive{tag, mask, blank(largest), &o, *found});
        o.start(ucp_tag_msg_recv_nbx(test.b->worker(), o.output(receive.data), largest, handle,
                                     &o.param));
        unexpected.erase(found);
    }

    void cancel(Receives::iterator receive)
    {
        if (receive->op->done)
            fail("a receive completed that no message should have matched");
        ucp_request_cancel(test.b->worker(), receive->op->request);
        EXPECT_EQ(test.wait(*receive->op), UCS_ERR_CANCELED);
        posted.erase(receive);
    }

    Match &test;
    Random random;
    const size_t rarity;
    std::vector<ucp_tag_t> masks = {0, exact, exact, 0xffffffff, ~ucp_tag_t(0xffffffff)};
    std::list<Message> messages;
    Queue unexpected;
    Receives posted, matched;
};

TEST_P(Match, AgreesWithTheReferenceModel)
{
    for (uint64_t seed = 0; seed < 6 && !HasFailure(); seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        options.context.field_mask |= UCP_PARAM_FIELD_TAG_SENDER_MASK;
        options.context.tag_sender_mask = seed % 2 ? 0xffffff0000 : 0;
        restart();
        Model model(*this, seed);
        // Each queue in turn grows long.
        for (size_t i = 0; i < 900 && !HasFailure(); i++)
            model.step(i / 150 % 2 ? 15 : 65);
        if (!HasFailure())
            model.finish();
    }
}

TEST_P(Match, EveryTagBitCounts)
{
    for (int bit = 0; bit < 64; bit++)
        send(*a, nothing, ucp_tag_t(1) << bit);
    for (int bit = 63; bit >= 0; bit--) {
        const ucp_tag_t tag = ucp_tag_t(1) << bit;
        Op &receiving = recv(*b, nothing, exact, tag);
        finish(receiving);
        EXPECT_EQ(receiving.info.sender_tag, tag);
    }
    finish_all();
}

TEST_P(Match, TheOldestReceiveWinsWhateverItsMask)
{
    const ucp_tag_t masks[] = {0xff, exact, 0, exact, 0xff00, 0, 0xff};
    uint64_t sent[7] = {0, 1, 2, 3, 4, 5, 6}, got[7] = {};
    for (size_t i = 0; i < 7; i++)
        recv(*b, {&got[i], 8}, 0x1234, masks[i]);
    for (uint64_t &value : sent)
        send(*a, {&value, 8}, 0x1234);
    finish_all();
    expect_same(bytes_at(got, sizeof(got)), bytes_at(sent, sizeof(sent)));
}

TEST_P(Match, ACancelledReceiveTakesNothing)
{
    Bytes sent = pattern(8), cancelled = blank(8), got = blank(8);
    Op &first = recv(*b, cancelled, 1);
    recv(*b, got, 1);
    ucp_request_cancel(b->worker(), first.request);
    EXPECT_TRUE(first.done) << "the callback must run inside ucp_request_cancel";
    EXPECT_EQ(wait(first), UCS_ERR_CANCELED);
    send(*a, sent, 1);
    finish_all();
    expect_same(got, sent);
    expect_same(cancelled, blank(8));
}

TEST_P(Match, CancellingAMatchedReceiveLosesNoMessage)
{
    Bytes sent = pattern(4 * MiB), got = blank(4 * MiB);
    send(*a, sent, 1);
    wait_for_arrival(*b, 1);
    Op &receiving = recv(*b, got, 1);
    if (!receiving.done)
        ucp_request_cancel(b->worker(), receiving.request);
    finish_all();
    expect_same(got, sent);
}

TEST_P(Match, CancellingASendEndsItOnce)
{
    Bytes sent = pattern(MiB), got = blank(MiB);
    Op &sending = send_sync(*a, sent, 1);
    wait_for_arrival(*b, 1);
    ucp_request_cancel(a->worker(), sending.request);
    // The message has been announced, so it is too late to take it back.
    recv(*b, got, 1);
    finish_all();
    expect_same(got, sent);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Match, all_paths(), path_name);

// Matching from the far end of a long queue. A linear search would not make the deadline.
class DeepQueue : public Match
{
public:
    static constexpr size_t depth = 100000;
    static ucp_tag_t mask_of(size_t i)
    {
        return i % 2 ? exact : marker | 0xffffffff;
    }
};

TEST_P(DeepQueue, OfReceives)
{
    std::vector<uint64_t> sent(depth), got(depth);
    for (size_t i = 0; i < depth; i++)
        recv(*b, {&got[i], 8}, i, mask_of(i));
    for (size_t i = depth; i-- > 0;) {
        sent[i] = i + 1;
        send(*a, {&sent[i], 8}, i);
    }
    drain();
    finish_all();
    EXPECT_TRUE(got == sent);
}

TEST_P(DeepQueue, OfMessages)
{
    std::vector<uint64_t> sent(depth), got(depth);
    for (size_t i = 0; i < depth; i++) {
        sent[i] = i + 1;
        send(*a, {&sent[i], 8}, i);
    }
    drain();
    size_t left = depth;
    poll_until(
        [&] {
            left--;
            return unsigned(recv(*b, {&got[left], 8}, left, mask_of(left)).done);
        },
        [&] { return left == 0; });
    finish_all();
    EXPECT_TRUE(got == sent);
}

INSTANTIATE_TEST_SUITE_P(Ucp, DeepQueue, paths("shm"), path_name);

} // namespace
