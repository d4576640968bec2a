// Requests as MPI libraries use them, and the tag calls of ucp_compat.h.
#include "fixture.h"

namespace
{

const ucp_datatype_t byte_type = ucp_dt_make_contig(1);

// The user's area of a request.
struct Area {
    uint64_t magic;
    unsigned uses;
    char rest[180];
};
constexpr uint64_t magic = 0x600dc0ffee;

// The old callbacks carry no argument of the caller's.
struct Seen {
    unsigned inits, cleanups, sends, receives;
    ucs_status_t status;
    ucp_tag_recv_info_t info;
} seen;

void on_send(void *, ucs_status_t status)
{
    EXPECT_EQ(status, UCS_OK);
    seen.sends++;
}

void on_receive(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    EXPECT_EQ(static_cast<Area *>(request)->magic, magic);
    seen.receives++;
    seen.status = status;
    if (status != UCS_ERR_CANCELED)
        seen.info = *info;
}

// Memory of the caller's, full of rubbish, with the library's part before the request pointer.
class External
{
public:
    explicit External(Peer &peer)
    {
        ucp_context_attr_t attr{};
        attr.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
        must(ucp_context_query(peer.context(), &attr));
        memory = pattern(attr.request_size) + blank(16);
        request = &memory[attr.request_size];
        param.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST;
        param.request = request;
    }
    ~External()
    {
        expect_same(bytes_at(request, 16), blank(16));
    }
    bool done() const
    {
        return ucp_request_check_status(request) != UCS_INPROGRESS;
    }
    void *request;
    ucp_request_param_t param{};

private:
    Bytes memory;
};

class Request : public UcpTest
{
public:
    void SetUp() override
    {
        seen = {};
        options.context.field_mask |= UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT |
                                      UCP_PARAM_FIELD_REQUEST_CLEANUP;
        options.context.request_size = sizeof(Area);
        options.context.request_init = [](void *request) {
            *static_cast<Area *>(request) = {magic, 0, {}};
            seen.inits++;
        };
        options.context.request_cleanup = [](void *request) {
            EXPECT_EQ(static_cast<Area *>(request)->magic, magic);
            seen.cleanups++;
        };
        UcpTest::SetUp();
    }

    void *old_recv(Bytes &into, ucp_tag_t tag, Where where = Where())
    {
        void *request =
            ucp_tag_recv_nb(b->worker(), &into[0], into.size(), byte_type, tag, exact, on_receive);
        require(UCS_PTR_IS_PTR(request), where);
        return request;
    }

    void arrive(const Bytes &message, ucp_tag_t tag)
    {
        send(*a, message, tag);
        wait_for_arrival(*b, tag);
    }

    Bytes sent = pattern(100), got = blank(100);
};

TEST_P(Request, InitRunsOncePerPooledRequestAndTheAreaSurvivesReuse)
{
    unsigned most_uses = 0;
    for (int i = 0; i < 3000; i++) {
        auto *area = static_cast<Area *>(old_recv(got, 1));
        ASSERT_EQ(area->magic, magic);
        ASSERT_EQ(uintptr_t(area) % 8, 0U);
        most_uses = std::max(most_uses, ++area->uses);
        memset(area->rest, i, sizeof(area->rest));
        finish(send(*a, sent, 1));
        must(wait(area));
    }
    EXPECT_GT(most_uses, 1U);
    EXPECT_LT(seen.inits, 3000U);
    stop();
    EXPECT_EQ(seen.cleanups, seen.inits);
}

TEST_P(Request, AllocGivesAnInitialisedRequestOrNone)
{
    auto *area = static_cast<Area *>(ucp_request_alloc(a->worker()));
    if (area) {
        EXPECT_EQ(area->magic, magic);
        ucp_request_free(area);
    }
    stop();
    EXPECT_EQ(seen.cleanups, seen.inits);
}

TEST_P(Request, ReleaseInFlightKeepsTheCallback)
{
    ucp_request_release(old_recv(got, 1));
    void *sending = ucp_tag_send_sync_nb(a->ep(), sent.data(), 100, byte_type, 1, on_send);
    require(UCS_PTR_IS_PTR(sending));
    ucp_request_release(sending);
    wait_until([] { return seen.sends == 1 && seen.receives == 1; });
    expect_same(got, sent);
}

TEST_P(Request, FreeInFlightSilencesTheCallbackButNotTheTransfer)
{
    void *sending = ucp_tag_send_sync_nb(a->ep(), sent.data(), 100, byte_type, 1, on_send);
    require(UCS_PTR_IS_PTR(sending));
    ucp_request_free(sending);
    finish(recv(*b, got, 1));
    expect_same(got, sent);

    got = blank(100);
    ucp_request_free(old_recv(got, 2));
    finish(send_sync(*a, sent, 2));
    transfer(*a, *b);
    expect_same(got, sent);
    EXPECT_EQ(seen.sends + seen.receives, 0U);
}

TEST_P(Request, AnExternalReceiveIsFilledInEvenWhenImmediate)
{
    for (size_t size : typical_sizes) {
        for (bool expected : {true, false}) {
            SCOPED_TRACE(testing::Message() << size << " bytes, expected " << expected);
            sent = pattern(size);
            got = blank(size);
            External external(*b);
            if (!expected)
                arrive(sent, 9);
            void *result = ucp_tag_recv_nbx(b->worker(), &got[0], size, 0, 0, &external.param);
            EXPECT_TRUE(result == external.request || (!expected && !result));
            if (expected)
                send(*a, sent, 9);
            wait_until([&] { return external.done(); });
            ucp_tag_recv_info_t info{};
            EXPECT_EQ(ucp_request_test(external.request, &info), UCS_OK);
            EXPECT_EQ(info.sender_tag, 9U);
            EXPECT_EQ(info.length, size);
            finish_all();
            expect_same(got, sent);
        }
    }
}

TEST_P(Request, AnExternalReceiveReportsTruncationAndCancel)
{
    External cut(*b), cancelled(*b);
    ucp_tag_recv_info_t info{};
    arrive(sent, 9);
    ucp_tag_recv_nbx(b->worker(), &got[0], 10, 9, exact, &cut.param);
    wait_until([&] { return cut.done(); });
    EXPECT_EQ(ucp_tag_recv_request_test(cut.request, &info), UCS_ERR_MESSAGE_TRUNCATED);
    EXPECT_EQ(info.length, 100U);

    ucp_tag_recv_nbx(b->worker(), &got[0], 10, 9, exact, &cancelled.param);
    EXPECT_EQ(ucp_tag_recv_request_test(cancelled.request, &info), UCS_INPROGRESS);
    ucp_request_cancel(b->worker(), cancelled.request);
    EXPECT_EQ(ucp_request_check_status(cancelled.request), UCS_ERR_CANCELED);
    finish_all();
}

TEST_P(Request, TheNbrCallsUseTheCallersMemory)
{
    for (size_t size : typical_sizes) {
        for (bool expected : {true, false}) {
            SCOPED_TRACE(testing::Message() << size << " bytes, expected " << expected);
            sent = pattern(size);
            got = blank(size);
            External out(*a), in(*b);
            auto post = [&] {
                must(ucp_tag_recv_nbr(b->worker(), &got[0], size, byte_type, 4, exact, in.request));
            };
            if (expected)
                post();
            ucs_status_t status =
                ucp_tag_send_nbr(a->ep(), &sent[0], size, byte_type, 4, out.request);
            require(status == UCS_OK || status == UCS_INPROGRESS);
            if (!expected) {
                wait_for_arrival(*b, 4);
                post();
            }
            wait_until([&] { return in.done() && (status == UCS_OK || out.done()); });
            EXPECT_EQ(ucp_request_check_status(in.request), UCS_OK);
            expect_same(got, sent);
        }
    }
}

TEST_P(Request, NoImmediateCompletionCallsBackInsideTheReceive)
{
    arrive(sent, 1);
    Op &o = op(Op::TagRecv).attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    void *request = ucp_tag_recv_nbx(b->worker(), &got[0], 100, 1, exact, &o.param);
    require(UCS_PTR_IS_PTR(request));
    EXPECT_TRUE(o.done);
    EXPECT_EQ(ucp_request_check_status(request), UCS_OK);
    o.start(request);
    EXPECT_EQ(o.info.length, 100U);
    finish_all();
}

// MPICH is ready for this receive's callback only once the call has returned.
TEST_P(Request, MpichAnySourceIsCalledBackLateButInOrder)
{
    auto post = [&](Bytes &into) -> Op & {
        Op &o = op(Op::TagRecv).attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        o.param.op_attr_mask &= ~UCP_OP_ATTR_FIELD_RECV_INFO;
        o.start(ucp_tag_recv_nbx(b->worker(), &into[0], 100, 1, 0xffff0000ffffffff, &o.param));
        EXPECT_FALSE(o.done);
        return o;
    };
    for (ucp_tag_t source = 0; source < 4; source++)
        arrive(sent, source << 32 | 1);

    Op &cancelled = post(got);
    ucp_request_cancel(b->worker(), cancelled.request);
    EXPECT_EQ(wait(cancelled), UCS_ERR_CANCELED);

    Op *ops[] = {&post(got), &post(got), nullptr};
    ucp_tag_recv_info_t info;
    require(ucp_tag_probe_nb(b->worker(), 0, 0, 0, &info) != nullptr);
    EXPECT_EQ(info.sender_tag >> 32, 2U);
    ops[2] = &post(got);
    for (ucp_tag_t source = 0; source < 3; source++) {
        finish(*ops[source]);
        EXPECT_EQ(ops[source]->info.sender_tag >> 32, source);
    }
    expect_same(got, sent);
    finish(post(got));
}

TEST_P(Request, NoImmediateCompletionGivesEverySendACallback)
{
    unsigned heard = 0;
    set_am_handler(*b, 1, count_am, &heard);
    transfer(*a, *b);
    Op *ops[4];
    for (Op *&o : ops)
        o = &op().attr(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    ops[0]->start(ucp_tag_send_nbx(a->ep(), &sent[0], 8, 1, &ops[0]->param));
    ops[1]->start(ucp_am_send_nbx(a->ep(), 1, nullptr, 0, &sent[0], 8, &ops[1]->param));
    Region region(*b, Region::Allocated, 64);
    ucp_rkey_h rkey = region.unpack(a->ep());
    ops[2]->start(ucp_put_nbx(a->ep(), &sent[0], 8, region.at(0), rkey, &ops[2]->param));
    ops[3]->start(ucp_get_nbx(a->ep(), &got[8], 8, region.at(8), rkey, &ops[3]->param));
    recv(*b, {&got[0], 8}, 1);
    flush(*a);
    finish_all();
    wait_until([&] { return heard == 1; });
    for (size_t i = 0; i < 4; i++)
        EXPECT_FALSE(ops[i]->immediate) << "operation " << i;
}

TEST_P(Request, ForcedImmediateSendsGoWholeOrNotAtAll)
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    set_env("UCX_RNDV_THRESH", "64k");
    restart();
    transfer(*a, *b);
    Bytes large = pattern(MiB);
    EXPECT_EQ(UCS_PTR_RAW_STATUS(ucp_tag_send_nbx(a->ep(), &large[0], MiB, 1, &param)),
              UCS_ERR_NO_RESOURCE);
    size_t accepted = 0;
    for (int i = 0; i < 5000; i++) {
        ucs_status_t status =
            UCS_PTR_RAW_STATUS(ucp_tag_send_nbx(a->ep(), &sent[0], 8, accepted, &param));
        require(status == UCS_OK || status == UCS_ERR_NO_RESOURCE);
        accepted += status == UCS_OK;
    }
    EXPECT_GT(accepted, 0U);
    send(*a, nothing, accepted);
    for (size_t i = 0; i <= accepted; i++) {
        Op &receiving = recv(*b, got, 0, 0);
        finish(receiving);
        ASSERT_EQ(receiving.info.sender_tag, i);
        ASSERT_EQ(receiving.info.length, i < accepted ? 8U : 0U);
    }
    finish_all();
}

TEST_P(Request, HintsChangeNothingThatArrives)
{
    for (uint32_t hint : {UCP_OP_ATTR_FLAG_MULTI_SEND, UCP_OP_ATTR_FLAG_FAST_CMPL,
                          UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCP_OP_ATTR_FIELD_MEMH}) {
        for (size_t size : {8, 9000, 300000}) {
            Region source(*a, Region::User, size);
            source.write(pattern(size));
            got = blank(size);
            Op &o = op().attr(hint);
            o.param.memory_type = memory_of(Side::Far);
            o.param.memh = source.memh;
            o.start(ucp_tag_send_nbx(a->ep(), source.data, size, 1, &o.param));
            recv(*b, got, 1);
            finish_all();
            expect_same(got, source.bytes());
        }
    }
}

// Clients built against 1.13 have a shorter struct, and none clears the fields that it omits.
TEST_P(Request, FieldsOutsideTheMaskAreIgnored)
{
    for (size_t size : typical_sizes) {
        sent = pattern(size);
        got = blank(size);
        std::vector<char> rubbish(offsetof(ucp_request_param_t, memh), '\xa5');
        auto *param = reinterpret_cast<ucp_request_param_t *>(rubbish.data());
        param->op_attr_mask = 0;
        void *receiving = ucp_tag_recv_nbx(b->worker(), &got[0], size, 1, exact, param);
        must(wait(ucp_tag_send_nbx(a->ep(), &sent[0], size, 1, param)));
        must(wait(receiving));
        must(wait(ucp_ep_flush_nbx(a->ep(), param)));
        must(wait(ucp_worker_flush_nbx(a->worker(), param)));
        expect_same(got, sent);
    }
}

TEST_P(Request, TheOldTagCallsCallBackForEachRequest)
{
    for (size_t size : typical_sizes) {
        SCOPED_TRACE(size);
        seen.sends = seen.receives = 0;
        sent = pattern(size);
        got = blank(size);
        void *receiving = old_recv(got, 3);
        EXPECT_FALSE(ucp_request_is_completed(receiving));
        void *sending = ucp_tag_send_nb(a->ep(), &sent[0], size, byte_type, 3, on_send);
        wait_until([&] { return ucp_request_is_completed(receiving) != 0; });
        must(wait(sending));
        must(wait(receiving));
        EXPECT_EQ(seen.sends, sending ? 1U : 0U);
        EXPECT_EQ(seen.receives, 1U);
        EXPECT_EQ(seen.info.length, size);
        expect_same(got, sent);
    }
}

TEST_P(Request, TheOldReceivesReturnARequestForAMessageAlreadyThere)
{
    arrive(sent, 1);
    void *request = old_recv(got, 1);
    EXPECT_EQ(seen.receives, 1U);
    must(wait(request));

    arrive(sent, 2);
    ucp_tag_recv_info_t info{};
    ucp_tag_message_h message = ucp_tag_probe_nb(b->worker(), 2, exact, 1, &info);
    request = ucp_tag_msg_recv_nb(b->worker(), &got[0], 10, byte_type, message, on_receive);
    require(UCS_PTR_IS_PTR(request));
    EXPECT_EQ(wait(request), UCS_ERR_MESSAGE_TRUNCATED);
    EXPECT_EQ(seen.status, UCS_ERR_MESSAGE_TRUNCATED);
    EXPECT_EQ(seen.info.sender_tag, 2U);
    EXPECT_EQ(seen.info.length, 100U);
    finish_all();
}

TEST_P(Request, CancelCallsBackOnceBeforeItReturns)
{
    void *request = old_recv(got, 1);
    for (int i = 0; i < 2; i++) {
        ucp_request_cancel(b->worker(), request);
        EXPECT_EQ(seen.receives, 1U);
        EXPECT_EQ(seen.status, UCS_ERR_CANCELED);
    }
    EXPECT_EQ(wait(request), UCS_ERR_CANCELED);
}

TEST_P(Request, QueryDescribesARequest)
{
    void *request = old_recv(got, 1);
    char text[9] = "........";
    ucp_request_attr_t attr = {UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE |
                                   UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                   UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
                               text, 6, UCS_OK, UCS_MEMORY_TYPE_LAST};
    must(ucp_request_query(request, &attr));
    EXPECT_EQ(attr.status, UCS_INPROGRESS);
    EXPECT_EQ(attr.mem_type, UCS_MEMORY_TYPE_HOST);
    EXPECT_LT(strlen(text), 6U);
    EXPECT_STREQ(text + 6, "..");
    ucp_request_cancel(b->worker(), request);
    must(ucp_request_query(request, &attr));
    EXPECT_EQ(attr.status, UCS_ERR_CANCELED);
    ucp_request_free(request);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Request, all_paths(), path_name);

} // namespace
