// Put, get, atomics, flush and fence.
#include "fixture.h"

namespace
{

class Rma : public UcpTest
{
};

TEST_P(Rma, EverySizeIsPutAndGot)
{
    for (Region::Kind kind : kinds) {
        Region region(*b, kind, 2 * MiB + 32);
        ucp_rkey_h rkey = region.unpack(a->ep());
        for (size_t size : sizes_up_to(2 * MiB)) {
            SCOPED_TRACE(testing::Message() << size << " bytes of " << name_of(kind));
            const size_t offset = size % 11;
            Bytes sent = pattern(size, size), got = blank(size + 8);
            region.write(blank(offset + size + 8));
            finish(put(sent, region.at(offset), rkey));
            // The source is the caller's again, though the data may still be on its way.
            sent.assign(size, '!');
            finish(flush(*a));
            sent = pattern(size, size).append(blank(8));
            expect_same(load(region.data, offset + size + 8), blank(offset) + sent);
            finish(get({&got[0], size}, region.at(offset), rkey));
            expect_same(got, sent);
            require(!HasFailure());
        }
    }
}

TEST_P(Rma, AFlushCoversEverythingBeforeIt)
{
    const size_t count = 1500, slot = 5000;
    const Bytes content = pattern(count * slot);
    for (Region::Kind kind : kinds) {
        SCOPED_TRACE(name_of(kind));
        Region region(*b, kind, content.size());
        ucp_rkey_h rkey = region.unpack(a->ep());
        for (size_t at = 0; at < content.size(); at += slot)
            require(ucp_put_nbi(a->ep(), &content[at], slot, region.at(at), rkey) >= 0);
        finish(flush(*a));
        expect_same(region.bytes(), content);

        Bytes got = blank(content.size());
        for (size_t at = 0; at < content.size(); at += slot)
            require(ucp_get_nbi(a->ep(), &got[at], slot, region.at(at), rkey) >= 0);
        finish(flush(*a));
        expect_same(got, content);
    }
}

TEST_P(Rma, AWorkerFlushCoversEveryEndpoint)
{
    const Bytes content = pattern(300000);
    std::list<Region> regions;
    for (size_t i = 0; i < 4; i++) {
        Peer &target = a == b ? *b : add_receiver();
        a->connect(target.address);
        Region &region = regions.emplace_back(target, kinds[i % 2], content.size());
        put(content, region.at(0), region.unpack(a->ep()));
    }
    Op &o = op();
    finish(o.start(ucp_worker_flush_nbx(a->worker(), &o.param)));
    for (const Region &region : regions)
        expect_same(region.bytes(), content);
    finish_all();
}

TEST_P(Rma, AFenceOrdersLargeBeforeSmall)
{
    for (Region::Kind kind : kinds) {
        SCOPED_TRACE(name_of(kind));
        Region region(*b, kind, MiB);
        ucp_rkey_h rkey = region.unpack(a->ep());
        const Bytes ones(MiB, 1);
        uint64_t word = 100, increment = 5, fetched = 0, got = 0, last = 0;
        put(ones, region.at(0), rkey);
        must(ucp_worker_fence(a->worker()));
        put({&word, 8}, region.at(MiB - 8), rkey);
        must(ucp_worker_fence(a->worker()));
        atomic(UCP_ATOMIC_OP_ADD, {&increment, 8}, &fetched, region.at(MiB - 8), rkey);
        must(ucp_worker_fence(a->worker()));
        get({&got, 8}, region.at(MiB - 8), rkey);
        flush(*a);
        finish_all();
        memcpy(&last, load(region.data + MiB - 8, 8).data(), 8);
        EXPECT_EQ(fetched, 100U);
        EXPECT_EQ(got, 105U);
        EXPECT_EQ(last, 105U);
    }
}

TEST_P(Rma, AGetDoesNotSeeAWriteThatComesAfterAFence)
{
    Region region(*b, Region::User, flood_bytes);
    ucp_rkey_h rkey = region.unpack(a->ep());
    const uint64_t last = region.at(flood_bytes - 8), one = 1;
    const Bytes initial = region.bytes();
    Bytes all = pattern(flood_bytes), word = pattern(8);
    get(all, region.at(0), rkey);
    get(word, last, rkey);
    must(ucp_worker_fence(a->worker()));
    put({&one, 8}, last, rkey);
    flush(*a);
    finish_all();
    expect_same(all, initial);
    expect_same(word, initial.substr(flood_bytes - 8));
    expect_same(load(region.data + flood_bytes - 8, 8), bytes_at(&one, 8));
}

TEST_P(Rma, APutLandsWithoutAFlush)
{
    for (Region::Kind kind : kinds) {
        Region region(*b, kind, 8);
        finish(put({"12345678", 8}, region.at(0), region.unpack(a->ep())));
        poll_until([&] { return b->progress(); }, [&] { return region.bytes() == "12345678"; });
        finish(flush(*a));
    }
}

TEST_P(Rma, TheOldNonBlockingCallsWork)
{
    static unsigned callbacks;
    auto count = [](void *, ucs_status_t status) { callbacks += status == UCS_OK; };
    auto complete = [&](void *request, Where where = Where()) {
        must(wait(request, where), where);
        EXPECT_EQ(callbacks, request ? 1U : 0U) << "line " << where.line;
        callbacks = 0;
    };
    for (Region::Kind kind : kinds) {
        Bytes sent = pattern(70000), got = blank(70000);
        Region region(*b, kind, sent.size());
        ucp_rkey_h rkey = region.unpack(a->ep());
        complete(ucp_put_nb(a->ep(), &sent[0], sent.size(), region.at(0), rkey, count));
        complete(ucp_ep_flush_nb(a->ep(), 0, count));
        complete(ucp_get_nb(a->ep(), &got[0], got.size(), region.at(0), rkey, count));
        complete(ucp_worker_flush_nb(a->worker(), 0, count));
        expect_same(got, sent);
    }
}

uint64_t apply(ucp_atomic_op_t opcode, uint64_t old, uint64_t operand, uint64_t swap)
{
    switch (opcode) {
    case UCP_ATOMIC_OP_ADD:
        return old + operand;
    case UCP_ATOMIC_OP_AND:
        return old & operand;
    case UCP_ATOMIC_OP_OR:
        return old | operand;
    case UCP_ATOMIC_OP_XOR:
        return old ^ operand;
    case UCP_ATOMIC_OP_SWAP:
        return operand;
    default:
        return old == operand ? swap : old;
    }
}

class Atomic : public UcpTest
{
public:
    // One operation on random values. Words are little-endian, so 32 bits are the first half.
    void check(Region &region, ucp_rkey_h rkey, size_t width, ucp_atomic_op_t opcode, bool fetch)
    {
        SCOPED_TRACE(testing::Message() << width << " bytes, opcode " << opcode << ", fetch "
                                        << fetch << ", old API " << old_api);
        const uint64_t mask = width == 4 ? UINT32_MAX : UINT64_MAX;
        const uint64_t old = random.next() & mask, swap = random.next();
        const uint64_t operand = random.below(2) ? old : random.next() & mask;
        const uint64_t wanted = apply(opcode, old, operand, swap), address = region.at(8 + width);
        uint64_t result = swap;
        region.write(blank(8 + width) + bytes_at(&old, width) + blank(8));
        if (old_api)
            issue_old(opcode, operand, fetch ? &result : nullptr, width, address, rkey);
        else
            finish(atomic(opcode, {&operand, width}, fetch ? &result : nullptr, address, rkey));
        EXPECT_EQ(result, fetch ? (swap & ~mask) | old : swap);
        finish(flush(*a));
        expect_same(region.bytes().substr(0, 16 + 2 * width),
                    blank(8 + width) + bytes_at(&wanted, width) + blank(8));
    }

    void issue_old(ucp_atomic_op_t opcode, uint64_t operand, void *result, size_t width,
                   uint64_t address, ucp_rkey_h rkey)
    {
        // The fetching opcodes are numbered like the new ones; the others leave out the swaps.
        auto post = ucp_atomic_post_op_t(opcode == UCP_ATOMIC_OP_ADD ? 0 : opcode - 2);
        if (result)
            must(wait(ucp_atomic_fetch_nb(a->ep(), ucp_atomic_fetch_op_t(opcode), operand, result,
                                          width, address, rkey, [](void *, ucs_status_t) {})));
        else
            must(ucp_atomic_post(a->ep(), post, operand, width, address, rkey));
    }

    void check_all()
    {
        for (Region::Kind kind : kinds) {
            SCOPED_TRACE(name_of(kind));
            Region region(*b, kind, 32);
            ucp_rkey_h rkey = region.unpack(a->ep());
            for (int i = 0; i < 12 * UCP_ATOMIC_OP_LAST && !HasFailure(); i++) {
                auto opcode = ucp_atomic_op_t(i / 12);
                check(region, rkey, i % 2 ? 4 : 8, opcode, true);
                if (opcode != UCP_ATOMIC_OP_SWAP && opcode != UCP_ATOMIC_OP_CSWAP)
                    check(region, rkey, i % 2 ? 4 : 8, opcode, false);
            }
        }
    }

    Random random{1};
    bool old_api = false;
};

TEST_P(Atomic, EveryKindOfBothWidths)
{
    check_all();
}

TEST_P(Atomic, EveryKindThroughTheOldCalls)
{
    old_api = true;
    check_all();
}

TEST_P(Atomic, ManyInFlightFromSeveralWorkersEachGetTheirOwnTicket)
{
    const uint64_t one = 1, each = 1000;
    Peer *senders[] = {a, a == b ? a : &add_sender()};
    senders[1]->connect(b->address);
    for (Region::Kind kind : kinds) {
        Region region(*b, kind, 16);
        region.write(Bytes(16, 0));
        std::vector<uint64_t> tickets(2 * each);
        for (size_t s = 0; s < 2; s++) {
            a = senders[s];
            ucp_rkey_h rkey = region.unpack(a->ep());
            for (size_t i = 0; i < each; i++) {
                atomic(UCP_ATOMIC_OP_ADD, {&one, 8}, &tickets[s * each + i], region.at(0), rkey);
                must(ucp_atomic_post(a->ep(), UCP_ATOMIC_POST_OP_ADD, 3, 8, region.at(8), rkey));
            }
            flush(*a);
        }
        finish_all();
        Bytes taken(2 * each, 'n');
        for (uint64_t ticket : tickets)
            taken.at(ticket) = 'y';
        expect_same(taken, Bytes(2 * each, 'y'));
        const uint64_t totals[] = {2 * each, 6 * each};
        expect_same(region.bytes(), bytes_at(totals, 16));
    }
}

TEST_P(Atomic, RefusesBadOperands)
{
    Region region(*b, Region::Allocated, 64);
    ucp_rkey_h rkey = region.unpack(a->ep());
    uint64_t operand[2] = {1, 1}, result[2] = {};
    expect_error(wait(atomic(UCP_ATOMIC_OP_ADD, {operand, 2}, result, region.at(0), rkey)));
    expect_error(wait(atomic(UCP_ATOMIC_OP_ADD, {operand, 16}, result, region.at(0), rkey)));
    expect_error(wait(atomic(UCP_ATOMIC_OP_ADD, {operand, 8}, result, region.at(4), rkey)));
    expect_error(wait(atomic(UCP_ATOMIC_OP_LAST, {operand, 8}, result, region.at(0), rkey)));
    expect_error(wait(atomic(UCP_ATOMIC_OP_CSWAP, {operand, 8}, nullptr, region.at(0), rkey)));
    wait(flush(*a));
    expect_same(region.bytes(), blank(64));
}

INSTANTIATE_TEST_SUITE_P(Ucp, Rma, all_paths(), path_name);
INSTANTIATE_TEST_SUITE_P(Ucp, Atomic, all_paths(), path_name);

} // namespace
