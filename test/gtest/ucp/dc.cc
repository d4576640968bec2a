// What DC adds: peers share a few initiators, and a large job prefers it.
#include "fixture.h"

#include <malloc.h>
#include <unistd.h>

namespace
{

class Dc : public UcpTest
{
public:
    // Gives `a` an endpoint to each of `count` new peers, in its links after the first.
    std::vector<Peer *> meet(const char *initiators, size_t count)
    {
        std::vector<Peer *> others;
        set_env("UCX_DC_MLX5_NUM_DCI", initiators);
        restart();
        while (others.size() < count) {
            others.push_back(&add_receiver());
            eps.push_back(a->connect(others.back()->address).ep);
            transfer(*a, *others.back());
        }
        return others;
    }

    Op &send_to(size_t peer, View data)
    {
        Op &o = op();
        return o.start(ucp_tag_send_nbx(eps[peer], o.input(data), data.count, 1, &o.param));
    }

    std::vector<ucp_ep_h> eps;
};

TEST_P(Dc, MorePeersThanInitiatorsKeepTheirOrder)
{
    const size_t messages = 700;
    const std::vector<Peer *> others = meet("2", 7);
    std::vector<Bytes> sent, got;
    Random random(7);
    sent.reserve(others.size() * messages);
    got.reserve(sent.capacity());
    while (sent.size() < sent.capacity()) {
        size_t peer = random.below(others.size()), size = random.below(100) ? 8 : 100 * KiB;
        recv(*others[peer], got.emplace_back(blank(size)), 1);
        send_to(peer, sent.emplace_back(pattern(size, sent.size())));
        if (random.below(16) == 0)
            progress();
    }
    finish_all();
    EXPECT_TRUE(got == sent);
}

TEST_P(Dc, ABusyPeerDoesNotKeepTheOnlyInitiator)
{
    const std::vector<Peer *> others = meet("1", 2);
    const Bytes word = pattern(8);
    Bytes got = blank(8);
    std::vector<Op *> flood;
    flood.reserve(3000);
    while (flood.size() < 3000)
        flood.push_back(&send_to(0, word));
    send_to(1, word);
    finish(recv(*others[1], got, 1));
    EXPECT_FALSE(flood[1000]->done);
    finish_all();
}

TEST_P(Dc, APeersFailureHarmsNoOtherOnItsInitiator)
{
    const std::vector<Peer *> others = meet("1", 2);
    const Bytes word = pattern(8);
    for (int round = 0; round < 3; round++) {
        Peer &victim = add_receiver();
        Region region(victim, Region::User, KiB);
        Link &link = a->connect(victim.address);
        ucp_rkey_h rkey = region.unpack(link.ep);
        const uint64_t address = region.at(0);
        std::vector<Bytes> got(40, blank(8));
        transfer(*a, victim);
        region.unmap();

        for (size_t i = 0; i < got.size(); i++) {
            if (i == got.size() / 2)
                put(word, address, rkey).judged = true;
            recv(*others[i % 2], got[i], 1);
            send_to(i % 2, word);
        }
        wait_until([&] { return link.errors > 0; });
        finish_all();
        EXPECT_EQ(got, std::vector<Bytes>(got.size(), word));
    }
    size_t failed = 0;
    for (const Link &link : a->links)
        failed += link.errors;
    EXPECT_EQ(failed, 3U);
}

// Finding each one out takes an initiator all its retries, which here is longer than the deadline.
TEST_P(Dc, ProbesOfDeadPeersDoNotHoldUpALiveOne)
{
    set_env("UCX_RC_TIMEOUT", "5s");
    set_env("UCX_KEEPALIVE_INTERVAL", "1s");
    std::list<Child> children(3);
    for (Child &child : children)
        child.run([&] {
            forget_peers();
            child.tell(add_receiver().address);
            child.hear();
        });
    meet("2", 0);
    for (Child &child : children) {
        a->connect(child.hear());
        finish(send(*a, nothing, 1));
    }
    a->connect(b->address);
    const auto exchange_for_a_while = [&] {
        for (int i = 0; i < 15; i++) {
            transfer(*a, *b);
            usleep(100000);
        }
    };
    exchange_for_a_while();
    children.clear();
    exchange_for_a_while();
    for (Link &link : a->links)
        wait(close(*a, link, force));
}

TEST_P(Dc, IsChosenForManyEndpoints)
{
    set_env("UCX_TLS", "rc_x,dc_x");
    options.context.field_mask |= UCP_PARAM_FIELD_ESTIMATED_NUM_EPS;
    for (auto [count, transport] : {std::pair(2, "rc_mlx5 "), std::pair(1000, "dc_mlx5 ")}) {
        options.context.estimated_num_eps = count;
        restart();
        transfer(*a, *b, MiB);
        EXPECT_EQ(transports_of(a->ep()), transport);
    }

    // Both ends choose alike, though only one expects a crowd.
    set_env("UCX_NUM_EPS", "2");
    Peer &few = add_sender();
    few.connect(b->address);
    b->connect(few.address);
    transfer(few, *b);
    transfer(*b, few);
    EXPECT_EQ(transports_of(few.ep()), transports_of(b->ep()));
}

TEST_P(Dc, AnEndpointIsSmall)
{
    const size_t count = 100000;
    const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t *>(b->address.data());
    eps.resize(count);
    const size_t before = allocated();
    for (ucp_ep_h &ep : eps)
        must(ucp_ep_create(a->worker(), &params, &ep));
    const size_t each = (allocated() - before) / count;
    printf("%zu bytes for each UCP endpoint\n", each);
    EXPECT_LT(each, 256U);

    Bytes word = pattern(8), got = blank(8);
    send_to(count - 1, word);
    finish(recv(*b, got, 1));
    expect_same(got, word);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Dc, paths("dc_x"), path_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Dc);

} // namespace
