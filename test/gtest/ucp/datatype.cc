// Contiguous, IOV and generic datatypes, under every kind of message.
#include "fixture.h"

namespace
{

enum Shape {
    Contig,
    Words,
    Iov,
    Generic,
    // Packs whole elements only, and so less than it is offered, as MPI's convertors do.
    Elements
};
const Shape shapes[] = {Contig, Words, Iov, Generic, Elements};
const char *const shape_names[] = {"bytes", "words", "iov", "generic", "generic elements"};

// Bytes held in one of the shapes. For generic types the API's buffer is this object.
class Data
{
public:
    Data(Shape shape, const Bytes &initial) : content(initial), shape(shape)
    {
        if (shape == Iov)
            split();
        if (shape >= Generic)
            must(ucp_dt_create_generic(&ops, this, &type));
    }
    Data(const Data &) = delete;
    ~Data()
    {
        if (testing::Test::HasFailure())
            return;
        EXPECT_EQ(finished, started) << "each pack or unpack is finished once";
        if (shape >= Generic)
            ucp_dt_destroy(type);
    }

    View view()
    {
        if (shape == Iov)
            return {iov.data(), iov.size(), ucp_dt_make_iov()};
        if (shape >= Generic)
            return {this, generic_count, type};
        size_t element = shape == Words ? 4 : 1;
        return {content.data(), content.size() / element, ucp_dt_make_contig(element)};
    }

    Bytes bytes() const
    {
        Bytes gathered;
        for (const Bytes &piece : pieces)
            gathered += piece;
        return shape == Iov ? gathered : content;
    }

    static constexpr size_t generic_count = 3;
    Bytes content;
    unsigned started = 0, finished = 0;
    ucs_status_t unpack_status = UCS_OK;

private:
    // Uneven pieces, more than a system call or a NIC takes at once, with empty ones around.
    void split()
    {
        Random random(content.size() + uint8_t(content[0]));
        iov.push_back({nullptr, 0});
        for (size_t at = 0; at < content.size(); at += pieces.back().size()) {
            size_t limit =
                pieces.size() < 1100 && content.size() > 100 * KiB ? 16 : content.size() / 6;
            pieces.push_back(content.substr(at, random.below(4) ? random.below(limit + 2) : 0));
            iov.push_back({pieces.back().data(), pieces.back().size()});
        }
        iov.push_back({nullptr, 0});
    }

    static void *start(void *context, const void *buffer, size_t count)
    {
        EXPECT_EQ(buffer, context);
        EXPECT_EQ(count, generic_count);
        static_cast<Data *>(context)->started++;
        return new Data *(static_cast<Data *>(context));
    }

    static Data &of(void *state)
    {
        return **static_cast<Data **>(state);
    }

    static size_t pack(void *state, size_t offset, void *dest, size_t room)
    {
        const Data &data = of(state);
        if (data.shape == Elements && room < data.content.size() - offset)
            room -= room % 12;
        return data.content.copy(static_cast<char *>(dest), room, offset);
    }

    static ucs_status_t unpack(void *state, size_t offset, const void *source, size_t length)
    {
        Data &data = of(state);
        if (offset + length > data.content.size())
            ADD_FAILURE() << "unpacking up to " << offset + length << " of " << data.content.size();
        else if (length)
            memcpy(&data.content[offset], source, length);
        return data.unpack_status;
    }

    static const ucp_generic_dt_ops_t ops;

    Shape shape;
    ucp_datatype_t type = 0;
    std::list<Bytes> pieces;
    std::vector<ucp_dt_iov_t> iov;
};

const ucp_generic_dt_ops_t Data::ops = {
    start,
    [](void *context, void *buffer, size_t count) { return start(context, buffer, count); },
    [](void *state) { return of(state).content.size(); },
    pack,
    unpack,
    [](void *state) {
        of(state).finished++;
        delete static_cast<Data **>(state);
    }};

class Datatype : public UcpTest
{
public:
    using Mover = void (Datatype::*)(Data &, Data &, size_t);

    void every_pairing(Mover move)
    {
        for (size_t size : {0, 8, 1000, 9000, 150000}) {
            for (Shape from : shapes) {
                for (Shape to : shapes) {
                    SCOPED_TRACE(testing::Message() << size << " bytes, " << shape_names[from]
                                                    << " to " << shape_names[to]);
                    Data sent(from, pattern(size, size)), got(to, blank(size));
                    (this->*move)(sent, got, size);
                    finish_all();
                    expect_same(got.bytes(), sent.content);
                    require(!HasFailure());
                }
            }
        }
    }

    void expected(Data &sent, Data &got, size_t size)
    {
        Op &receiving = recv(*b, got.view(), 1);
        send(*a, sent.view(), 1);
        finish(receiving);
        EXPECT_EQ(receiving.info.length, size);
    }

    void unexpected(Data &sent, Data &got, size_t size)
    {
        if (size == 1000)
            send_sync(*a, sent.view(), 1);
        else
            send(*a, sent.view(), 1);
        wait_for_arrival(*b, 1);
        Op &receiving = recv(*b, got.view(), 1);
        finish(receiving);
        EXPECT_EQ(receiving.info.length, size);
    }

    void stream(Data &sent, Data &got, size_t size)
    {
        send_stream(*a, sent.view());
        if (size > 0)
            recv_stream(*b, got.view(), UCP_STREAM_RECV_FLAG_WAITALL);
    }

    void active(Data &sent, Data &got, size_t size)
    {
        void *descriptor = nullptr;
        auto keep = [](void *arg, const void *, size_t, void *data, size_t,
                       const ucp_am_recv_param_t *) {
            *static_cast<void **>(arg) = data;
            return UCS_INPROGRESS;
        };
        if (size == 0)
            return;
        set_am_handler(*b, 1, keep, &descriptor, UCP_AM_FLAG_PERSISTENT_DATA);
        send_am(*a, 1, nothing, sent.view(), am_flags);
        wait_until([&] { return descriptor != nullptr; });
        View into = got.view();
        Op &o = op(Op::DataRecv);
        finish(o.start(
            ucp_am_recv_data_nbx(b->worker(), descriptor, o.output(into), into.count, &o.param)));
        EXPECT_EQ(o.length, size);
    }

    void tag_pairings(const char *threshold)
    {
        set_env("UCX_RNDV_THRESH", threshold);
        restart();
        every_pairing(&Datatype::expected);
        every_pairing(&Datatype::unexpected);
    }

    uint32_t am_flags = 0;
};

TEST_P(Datatype, EveryPairingByTag)
{
    tag_pairings("auto");
}

TEST_P(Datatype, EveryPairingByTagRendezvous)
{
    tag_pairings("0");
}

TEST_P(Datatype, EveryPairingByTagEagerly)
{
    tag_pairings("inf");
}

TEST_P(Datatype, EveryPairingByActiveMessage)
{
    for (uint32_t flags : {UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV}) {
        SCOPED_TRACE(flags == UCP_AM_SEND_FLAG_EAGER ? "eager" : "rendezvous");
        am_flags = flags;
        every_pairing(&Datatype::active);
    }
}

TEST_P(Datatype, EveryPairingByStream)
{
    if (a != b)
        b->connect(a->address);
    every_pairing(&Datatype::stream);
}

TEST_P(Datatype, LargeMessagesInEveryShape)
{
    for (Shape shape : shapes) {
        SCOPED_TRACE(shape_names[shape]);
        Data sent(shape, pattern(3 * MiB)), middle(Contig, blank(3 * MiB)),
            got(shape, blank(3 * MiB));
        expected(sent, middle, 3 * MiB);
        unexpected(middle, got, 3 * MiB);
        finish_all();
        expect_same(got.bytes(), sent.content);
    }
}

TEST_P(Datatype, EveryShapeTruncatesAndTakesAShorterMessage)
{
    for (size_t size : {16, 9000, 150000}) {
        for (Shape shape : shapes) {
            SCOPED_TRACE(testing::Message() << size << " bytes into " << shape_names[shape]);
            Bytes sent = pattern(size);
            Data small(shape, blank(size - 4)), large(shape, blank(size + 40));
            Op &cut = recv(*b, small.view(), 1);
            recv(*b, large.view(), 1);
            send(*a, sent, 1);
            send(*a, sent, 1);
            EXPECT_EQ(wait(cut), UCS_ERR_MESSAGE_TRUNCATED);
            EXPECT_EQ(cut.info.length, size);
            finish_all();
            expect_same(large.bytes(), sent + blank(40));
        }
    }
}

TEST_P(Datatype, TruncationWithinAnElementDoesNotFailTheSender)
{
    Data sent(Elements, pattern(3 * MiB));
    Bytes got = blank(3 * MiB - 4);
    Op &cut = recv(*b, got, 1);
    finish(send(*a, sent.view(), 1));
    EXPECT_EQ(wait(cut), UCS_ERR_MESSAGE_TRUNCATED);
}

TEST_P(Datatype, AnIovOfNoEntriesIsAnEmptyMessage)
{
    Op &receiving = recv(*b, {nullptr, 0, ucp_dt_make_iov()}, 1);
    send(*a, {nullptr, 0, ucp_dt_make_iov()}, 1);
    finish_all();
    EXPECT_EQ(receiving.info.length, 0U);
}

TEST_P(Datatype, QueuedSendsResumeWhereTheyStopped)
{
    set_env("UCX_RNDV_THRESH", "inf");
    restart();
    transfer(*a, *b);
    std::list<Data> sent;
    for (size_t i = 0; i < 300; i++)
        send(*a, sent.emplace_back(shapes[i % 5], pattern(i * 300, i)).view(), 1);
    for (const Data &message : sent) {
        Bytes got = blank(message.content.size());
        finish(recv(*b, got, 1));
        expect_same(got, message.content);
    }
    finish_all();
}

TEST_P(Datatype, AFailedUnpackFailsOnlyItsReceive)
{
    for (size_t size : {8, 9000, 1200000}) {
        SCOPED_TRACE(size);
        Bytes sent = pattern(size);
        Data got(Generic, blank(size));
        got.unpack_status = UCS_ERR_IO_ERROR;
        Op &receiving = recv(*b, got.view(), 1);
        wait(send(*a, sent, 1));
        EXPECT_EQ(wait(receiving), UCS_ERR_IO_ERROR);
        transfer(*a, *b);
    }
}

TEST_P(Datatype, ACancelledReceiveFinishesItsUnpack)
{
    Data got(Generic, blank(100));
    Op &receiving = recv(*b, got.view(), 1);
    ucp_request_cancel(b->worker(), receiving.request);
    EXPECT_EQ(wait(receiving), UCS_ERR_CANCELED);
    EXPECT_EQ(got.finished, got.started);
}

TEST_P(Datatype, PutGathersAndGetScatters)
{
    for (Region::Kind kind : {Region::Allocated, Region::User}) {
        for (size_t size : {8, 9000, 150000}) {
            for (Shape shape : {Words, Iov}) {
                SCOPED_TRACE(testing::Message() << size << " bytes of " << shape_names[shape]);
                Region region(*b, kind, size);
                ucp_rkey_h rkey = region.unpack(a->ep());
                Data sent(shape, pattern(size)), got(shape, blank(size));
                finish(put(sent.view(), region.at(0), rkey));
                finish(flush(*a));
                expect_same(region.bytes(), sent.content);
                finish(get(got.view(), region.at(0), rkey));
                expect_same(got.bytes(), sent.content);
            }
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, Datatype, all_paths(), path_name);

constexpr uint64_t with_buffer = UCP_DATATYPE_ATTR_FIELD_BUFFER;
constexpr uint64_t with_count = UCP_DATATYPE_ATTR_FIELD_COUNT;

// The packed size, or the negative status. Fields outside `fields` are filled in all the same.
ssize_t query(View view, uint64_t fields)
{
    ucp_datatype_attr_t attr = {UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE | fields, 12345, view.buffer,
                                view.count};
    ucs_status_t status = ucp_dt_query(view.type, &attr);
    return status == UCS_OK ? ssize_t(attr.packed_size) : ssize_t(status);
}

TEST(DatatypeQuery, ContiguousIsElementSizeTimesCount)
{
    EXPECT_EQ(query({nullptr, 7, ucp_dt_make_contig(12)}, 0), 12);
    EXPECT_EQ(query({nullptr, 7, ucp_dt_make_contig(12)}, with_count), 84);
    EXPECT_EQ(query({nullptr, 0, ucp_dt_make_contig(12)}, with_count), 0);
    EXPECT_EQ(query({nullptr, 1024 * MiB, ucp_dt_make_contig(8)}, with_count), 8192 * ssize_t(MiB));
}

TEST(DatatypeQuery, IovIsTheSumOfItsEntries)
{
    char byte = 0;
    ucp_dt_iov_t iov[] = {{&byte, 5}, {nullptr, 0}, {&byte, 100}};
    EXPECT_EQ(query({iov, 3, ucp_dt_make_iov()}, with_buffer | with_count), 105);
    EXPECT_EQ(query({iov, 3, ucp_dt_make_iov()}, with_buffer), 5);
    EXPECT_EQ(query({iov, 0, ucp_dt_make_iov()}, with_buffer | with_count), 0);
}

TEST(DatatypeQuery, GenericIsAskedEachTime)
{
    Data data(Generic, "");
    for (ssize_t size : {100, 0, 7}) {
        data.content = blank(size);
        EXPECT_EQ(query(data.view(), with_buffer | with_count), size);
    }
    EXPECT_EQ(data.started, 3U);
}

TEST(DatatypeQuery, RefusesWhatItCannotMeasure)
{
    Data generic(Generic, "abc"), iov(Iov, "abc");
    for (View view : {generic.view(), iov.view()}) {
        EXPECT_EQ(query(view, with_count), UCS_ERR_INVALID_PARAM);
        view.buffer = nullptr;
        EXPECT_EQ(query(view, with_buffer | with_count), UCS_ERR_INVALID_PARAM);
    }
    for (ucp_datatype_t type : {ucp_datatype_t(UCP_DATATYPE_GENERIC), ucp_datatype_t(5)})
        EXPECT_EQ(query({&generic, 1, type}, with_buffer), UCS_ERR_INVALID_PARAM);
    EXPECT_EQ(generic.started, 0U);
}

} // namespace
