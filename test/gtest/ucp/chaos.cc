// Seeded random calls of every kind, also from callbacks, among closes and a worker's end.
#include "fixture.h"

#include <utility>

namespace
{

class Chaos : public UcpTest
{
public:
    void run(uint64_t seed)
    {
        random = Random(seed);
        options.err_mode = seed % 2 ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE;
        restart();
        current = this;
        set_am_handler(*b, 1, handle, nullptr);
        Region target(*b, seed % 4 < 2 ? Region::User : Region::Allocated, data.size());
        target.write(data);
        rkey = target.unpack(a->ep());
        address = target.at(0);
        for (budget = 300; budget > 0;) {
            act();
            for (size_t rounds = random.below(3); rounds > 0; rounds--)
                (random.below(2) ? a : b)->progress();
        }
        wind_up(target, seed % 3 == 0 && a != b);
    }

private:
    struct Started {
        Op *op;
        Bytes buffer;
        bool is_tag_receive;
    };

    void wind_up(Region &target, bool ends_receiver)
    {
        for (Started &each : started)
            if (each.is_tag_receive && !each.op->done)
                ucp_request_cancel(b->worker(), each.op->request);
        if (ends_receiver) {
            target.unmap();
            b->destroy();
        }
        for (Link &link : a->links)
            if (link.ep)
                wait(close(*a, link, force));
        // Only a receive can end a send whose endpoint was closed with a flush.
        ucp_tag_recv_info_t info{};
        for (Started &each : started)
            wait_until([&] {
                while (!ends_receiver && ucp_tag_probe_nb(b->worker(), 0, 0, 0, &info))
                    recv(*b, nothing, 0, 0);
                return each.op->done;
            });
        settle();
        for (Started &each : started)
            if (each.op->status == UCS_OK) {
                size_t length = each.is_tag_receive ? each.op->info.length : each.buffer.size();
                expect_same(each.buffer.substr(0, length), data.substr(0, length));
            }
        started.clear();
    }

    static ucs_status_t handle(void *, const void *, size_t, void *payload, size_t length,
                               const ucp_am_recv_param_t *param)
    {
        if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
            expect_same(bytes_at(payload, length), current->data.substr(0, length));
        } else if (current->budget > 0) {
            Op &o = current->op(Op::DataRecv);
            Bytes &got = current->started.emplace_back(Started{&o, blank(length), false}).buffer;
            o.start(ucp_am_recv_data_nbx(current->b->worker(), payload, &got[0], length, &o.param));
        }
        return UCS_OK;
    }

    Link &any_link()
    {
        Link &link =
            *std::next(a->links.rbegin(), long(random.below(std::min<size_t>(3, a->links.size()))));
        return link.ep ? link : a->connect(b->address);
    }

    void act()
    {
        if (budget == 0)
            return;
        budget--;
        const size_t size = typical_sizes[random.below(std::size(typical_sizes))];
        const size_t choice = random.below(14);
        if (choice >= 11) {
            Started &each = started.emplace_back(Started{nullptr, blank(size), true});
            each.op = &recv(*b, each.buffer, 1);
            return;
        }
        Op &o = op();
        o.param.cb.send = [](void *request, ucs_status_t status, void *op) {
            static_cast<Op *>(op)->called_back(request, status);
            if (current->random.below(2))
                current->act();
        };
        Bytes &got = started.emplace_back(Started{&o, blank(choice ? 0 : size), false}).buffer;
        o.start(call(choice, any_link(), size, got, o));
    }

    // Puts write what the region already holds, so every read has one right answer.
    ucs_status_ptr_t call(size_t choice, Link &link, size_t size, Bytes &got, Op &o)
    {
        switch (choice) {
        case 0:
            return ucp_get_nbx(link.ep, &got[0], size, address, rkey, &o.param);
        case 1:
            return ucp_put_nbx(link.ep, &data[0], size, address, rkey, &o.param);
        case 2:
        case 3:
            return ucp_tag_send_nbx(link.ep, &data[0], size, 1, &o.param);
        case 4:
            return ucp_tag_send_sync_nbx(link.ep, &data[0], size, 1, &o.param);
        case 5:
            o.flags(UCP_AM_SEND_FLAG_COPY_HEADER | UCP_AM_SEND_FLAG_REPLY);
            return ucp_am_send_nbx(link.ep, 1, &data[0], 300, &data[0], size, &o.param);
        case 6:
            return ucp_stream_send_nbx(link.ep, &data[0], size, &o.param);
        case 7:
            return ucp_ep_flush_nbx(link.ep, &o.param);
        case 8:
            return ucp_worker_flush_nbx(a->worker(), &o.param);
        case 9:
            return UCS_STATUS_PTR(ucp_worker_fence(a->worker()));
        default:
            o.flags(random.below(2) ? force : 0);
            return ucp_ep_close_nbx(std::exchange(link.ep, nullptr), &o.param);
        }
    }

    static inline Chaos *current;
    const Bytes data = pattern(1200000);
    Random random{0};
    unsigned budget = 0;
    ucp_rkey_h rkey = nullptr;
    uint64_t address = 0;
    std::list<Started> started;
};

TEST_P(Chaos, EveryRequestEndsOnceAndWhatSucceedsIsRight)
{
    for (uint64_t seed = 0; seed < 6 && !HasFailure(); seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        run(seed);
    }
}

INSTANTIATE_TEST_SUITE_P(Ucp, Chaos, paths("self shm shm_nocma tcp rc"), path_name);

} // namespace
