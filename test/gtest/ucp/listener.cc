// Connecting by socket address, and what else may knock on a port.
#include "fixture.h"

namespace
{

constexpr uint64_t client_id = 0x1122334455667788;

class Listener : public UcpTest
{
public:
    void SetUp() override
    {
        options.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        options.worker.field_mask |= UCP_WORKER_PARAM_FIELD_CLIENT_ID;
        options.worker.client_id = client_id;
        prepare();
        a = &add_sender();
        b = &add_receiver();
    }

    void TearDown() override
    {
        if (!HasFailure())
            stop_listening();
        UcpTest::TearDown();
    }

    ucs_status_t try_listen(const SocketAddress &at, ucp_listener_h *result)
    {
        ucp_listener_params_t params{};
        params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                            (automatic ? UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER
                                       : UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
        params.sockaddr = at.ucs();
        params.conn_handler = {[](ucp_conn_request_h request, void *arg) {
                                   static_cast<Listener *>(arg)->requests.push_back(request);
                               },
                               this};
        params.accept_handler = {
            [](ucp_ep_h ep, void *arg) { static_cast<Peer *>(arg)->links.push_back({ep}); }, b};
        return ucp_listener_create(b->worker(), &params, result);
    }

    // Returns the address at which `a` finds the listener.
    SocketAddress listen(int family = AF_INET, bool wildcard = false, uint16_t port = 0)
    {
        const char *ip = ip_of(b->host, family), *any = family == AF_INET ? "0.0.0.0" : "::";
        must(try_listen({wildcard ? any : ip, port}, &listener));
        ucp_listener_attr_t attr{};
        attr.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
        must(ucp_listener_query(listener, &attr));
        SocketAddress bound(attr.sockaddr);
        EXPECT_EQ(bound.ip(), wildcard ? any : ip);
        EXPECT_TRUE(port ? bound.port() == port : bound.port() != 0);
        return {ip, bound.port()};
    }

    void stop_listening()
    {
        enter(b->host);
        if (listener)
            ucp_listener_destroy(listener);
        listener = nullptr;
    }

    static Link &dial(Peer &client, const SocketAddress &server)
    {
        ucp_ep_params_t params{};
        params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
        params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID;
        params.sockaddr = server.ucs();
        must(client.create_ep(params));
        return client.link();
    }

    ucp_conn_request_h next_request(Where where = Where())
    {
        wait_until([&] { return !requests.empty(); }, where);
        ucp_conn_request_h request = requests.front();
        requests.pop_front();
        enter(b->host);
        return request;
    }

    ucs_status_t accept(ucp_conn_request_h request)
    {
        ucp_ep_params_t params{};
        params.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
        params.conn_request = request;
        return b->create_ep(params);
    }

    void join(const SocketAddress &server)
    {
        dial(*a, server);
        must(accept(next_request()));
        transfer(*a, *b);
        transfer(*b, *a);
    }

    static std::string ends_of(ucp_ep_h ep, bool local_first)
    {
        ucp_ep_attr_t attr{};
        attr.field_mask = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
        must(ucp_ep_query(ep, &attr));
        std::string local = text(SocketAddress(attr.local_sockaddr));
        std::string remote = text(SocketAddress(attr.remote_sockaddr));
        return local_first ? local + " " + remote : remote + " " + local;
    }

    static std::string text(const SocketAddress &address)
    {
        return address.ip() + ":" + std::to_string(address.port());
    }

    bool automatic = false;
    ucp_listener_h listener = nullptr;
    std::list<ucp_conn_request_h> requests;
};

TEST_P(Listener, ConnectsOverBothFamiliesAndReportsBothEnds)
{
    for (int form = 0; form < 4; form++) {
        const int family = form < 2 ? AF_INET : AF_INET6;
        SocketAddress server = listen(family, form % 2);
        SCOPED_TRACE(text(server) + (form % 2 ? ", listening on all addresses" : ""));
        dial(*a, server);
        ucp_conn_request_h request = next_request();
        ucp_conn_request_attr_t attr{};
        attr.field_mask =
            UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR | UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID;
        must(ucp_conn_request_query(request, &attr));
        SocketAddress client(attr.client_address);
        EXPECT_EQ(attr.client_id, client_id);
        EXPECT_EQ(client.ip(), ip_of(a->host, family));
        must(accept(request));
        transfer(*a, *b);
        transfer(*b, *a);
        EXPECT_EQ(ends_of(a->ep(), true), text(client) + " " + text(server));
        EXPECT_EQ(ends_of(b->ep(), false), text(client) + " " + text(server));
        stop_listening();
    }
}

TEST_P(Listener, TheConnectionCarriesEverythingOnTheBestTransport)
{
    join(listen());
    stop_listening();
    for (size_t size : typical_sizes) {
        transfer(*a, *b, size);
        transfer(*b, *a, size);
    }
    Bytes sent = pattern(70000), got = blank(70000);
    Region region(*b, Region::User, sent.size());
    put(sent, region.at(0), region.unpack(a->ep()));
    flush(*a);
    send_stream(*b, sent);
    recv_stream(*a, got, UCP_STREAM_RECV_FLAG_WAITALL);
    finish_all();
    expect_same(got, sent);
    expect_same(region.bytes(), sent);
    for (Peer *peer : {a, b})
        expect_text(transports_of(peer->ep()), std::string(GetParam().tls) == "tcp,shm"
                                                   ? "shm "
                                                   : GetParam().tls + std::string(" "));
}

TEST_P(Listener, TheReplyEndpointIsTheAcceptedOne)
{
    join(listen());
    ucp_ep_h reply_ep = nullptr;
    auto note = [](void *arg, const void *, size_t, void *, size_t,
                   const ucp_am_recv_param_t *param) {
        *static_cast<ucp_ep_h *>(arg) = param->reply_ep;
        return UCS_OK;
    };
    for (Peer *to : {a, b}) {
        reply_ep = nullptr;
        set_am_handler(*to, 1, note, &reply_ep);
        finish(send_am(to == a ? *b : *a, 1, nothing, nothing, UCP_AM_SEND_FLAG_REPLY));
        wait_until([&] { return reply_ep != nullptr; });
        EXPECT_EQ(reply_ep, to->ep());
    }
}

TEST_P(Listener, SendsMadeBeforeTheAcceptKeepTheirOrder)
{
    dial(*a, listen());
    const Bytes sent = pattern(MiB);
    Bytes got = blank(MiB);
    for (size_t i = 0; i < 200; i++) {
        if (i == 100)
            must(accept(next_request()));
        if (i > 100)
            progress();
        send(*a, {&sent[0], i % 50 ? i : MiB}, i);
    }
    for (size_t i = 0; i < 200; i++) {
        Op &receiving = recv(*b, got, 0, 0);
        finish(receiving);
        ASSERT_EQ(receiving.info.sender_tag, i);
    }
    finish_all();
}

TEST_P(Listener, TheOldAcceptHandlerGetsAnEndpoint)
{
    automatic = true;
    options.err_mode = UCP_ERR_HANDLING_MODE_NONE;
    a = &add_sender();
    dial(*a, listen());
    wait_until([&] { return !b->links.empty(); });
    transfer(*b, *a);
    transfer(*a, *b);
}

TEST_P(Listener, ManyClientsEachGetTheirOwnStream)
{
    SocketAddress server = listen();
    const Bytes names = "abcdefghijklmnopqrstuvwxyz";
    for (const char &name : names) {
        dial(*a, server);
        send_stream(*a, {&name, 1});
    }
    Bytes got = blank(names.size()), echoed = got;
    for (char &name : got) {
        must(accept(next_request()));
        finish(recv_stream(*b, {&name, 1}, 0));
        send_stream(*b, {&name, 1});
    }
    char *next = echoed.data();
    enter(a->host);
    for (const Link &link : a->links) {
        Op &o = op(Op::DataRecv);
        o.start(ucp_stream_recv_nbx(link.ep, next++, 1, &o.length, &o.param));
    }
    finish_all();
    expect_same(echoed, names);
}

TEST_P(Listener, ARejectedClientIsToldSo)
{
    SocketAddress server = listen();
    Link &link = dial(*a, server);
    Op &sending = send_sync(*a, nothing, 1);
    must(ucp_listener_reject(listener, next_request()));
    wait_until([&] { return link.errors == 1; });
    EXPECT_EQ(link.error, UCS_ERR_REJECTED);
    EXPECT_EQ(wait(sending), UCS_ERR_REJECTED);
    join(server);
}

TEST_P(Listener, ARefusedConnectionReachesTheHandler)
{
    SocketAddress server = listen();
    stop_listening();
    Link &link = dial(*a, server);
    Op &sending = send(*a, nothing, 1);
    wait_until([&] { return link.errors == 1; });
    expect_error(wait(sending));
}

TEST_P(Listener, ARefusalNamesTheAddressAndTheCause)
{
    SocketAddress server = listen();
    stop_listening();
    std::string said = output_of([&] {
        Link &link = dial(*a, server);
        wait_until([&] { return link.errors == 1; });
    });
    expect_text(said, text(server));
    expect_text(said, "nothing listens");
}

TEST_P(Listener, APortIsBusyWhileItListensAndFreeAtOnceAfter)
{
    SocketAddress server = listen();
    ucp_listener_h second = nullptr;
    EXPECT_EQ(try_listen(server, &second), UCS_ERR_BUSY);
    join(server);
    wait(close(*b, b->link(), force));
    stop_listening();
    join(listen(AF_INET, false, server.port()));
}

TEST_P(Listener, RefusesBadParameters)
{
    ucp_listener_params_t params{};
    ucp_listener_h unused = nullptr;
    EXPECT_EQ(ucp_listener_create(b->worker(), &params, &unused), UCS_ERR_INVALID_PARAM);
    SocketAddress foreign("10.77.0.99", 0), no_family(sockaddr_storage{});
    expect_error(try_listen(foreign, &unused));
    expect_error(try_listen(no_family, &unused));
}

TEST_P(Listener, EitherSideLearnsThatTheOtherClosed)
{
    SocketAddress server = listen();
    for (int form = 0; form < 4; form++) {
        SCOPED_TRACE(form);
        join(server);
        Peer &leaving = form % 2 ? *a : *b, &staying = form % 2 ? *b : *a;
        Bytes got = blank(4);
        finish(send(leaving, {"last", 4}, 1));
        if (form < 2)
            finish(close(leaving, leaving.link()));
        finish(recv(staying, got, 1));
        if (form >= 2)
            wait(close(leaving, leaving.link(), force));
        wait_until([&] { return staying.link().errors == 1; });
        EXPECT_EQ(staying.link().error, UCS_ERR_CONNECTION_RESET);
        expect_same(got, "last");
    }
}

TEST_P(Listener, AFlushingCloseLosesNothingThoughTheOtherSideClosesToo)
{
    join(listen());
    // The sends must be eager.
    const Bytes sent = pattern((getenv("UCX_RC_TM_ENABLE") ? 8 : 32) * KiB);
    std::list<Bytes> got;
    std::vector<Op *> sends;
    for (size_t size = 0; size < flood_bytes; size += sent.size())
        sends.push_back(&send(*a, sent, 1));
    Op &closing = close(*a, a->link());
    close(*b, b->link());
    finish(closing);
    for (Op *sending : sends) {
        finish(*sending);
        finish(recv(*b, got.emplace_back(blank(sent.size())), 1));
        expect_same(got.back(), sent);
    }
    finish_all();
}

TEST_P(Listener, SendsThatArrivedSucceedThoughTheReceiverThenCloses)
{
    join(listen());
    a->paused = true;
    for (int i = 0; i < 30; i++)
        send(*a, nothing, 1);
    for (int i = 0; i < 30; i++)
        finish(recv(*b, nothing, 1));
    finish(close(*b, b->link()));
    a->paused = false;
    finish_all();
}

TEST_P(Listener, AServerMaySendAndCloseBeforeItsClientLooks)
{
    const Bytes sent = pattern(100);
    Bytes got = blank(100);
    dial(*a, listen());
    a->paused = true;
    must(accept(next_request()));
    send_stream(*b, sent);
    finish(close(*b, b->link()));
    a->paused = false;
    finish(recv_stream(*a, got, UCP_STREAM_RECV_FLAG_WAITALL));
    expect_same(got, sent);
    finish_all();
}

TEST_P(Listener, AClientMayGiveUpBeforeTheAccept)
{
    SocketAddress server = listen();
    dial(*a, server);
    Op &sending = send_sync(*a, nothing, 1);
    ucp_conn_request_h request = next_request();
    wait(close(*a, a->link(), force));
    EXPECT_EQ(wait(sending), UCS_ERR_CANCELED);
    settle();
    if (accept(request) == UCS_OK)
        wait_until([&] { return b->link().errors == 1; });
    join(server);
}

TEST_P(Listener, DestroyingItTurnsAwayWaitingClients)
{
    Link &link = dial(*a, listen());
    b->paused = true;
    settle();
    stop_listening();
    b->paused = false;
    wait_until([&] { return link.errors == 1; });
    EXPECT_TRUE(requests.empty());
}

TEST_P(Listener, AClientWakesASleepingServer)
{
    options.context.features |= UCP_FEATURE_WAKEUP;
    b = &add_receiver();
    SocketAddress server = listen();
    int fd = -1;
    must(ucp_worker_get_efd(b->worker(), &fd));
    settle();
    must(ucp_worker_arm(b->worker()));
    dial(*a, server);
    auto serve_if_woken = [&] {
        if (readable(fd, 0))
            poll_until([&] { return b->progress(); },
                       [&] { return !b->progress() && ucp_worker_arm(b->worker()) == UCS_OK; });
        return a->progress();
    };
    poll_until(serve_if_woken, [&] { return !requests.empty(); });
    must(accept(next_request()));
    transfer(*a, *b);
}

TEST_P(Listener, StrangersAreDroppedAndNeverReported)
{
    SocketAddress server = listen();
    enter(a->host);
    Stranger idle(server, ""), halting(server, "x");
    for (const Bytes &greeting : strange_greetings()) {
        SCOPED_TRACE(testing::PrintToString(greeting.substr(0, 8)));
        enter(a->host);
        Stranger stranger(server, greeting);
        wait_until([&] { return stranger.dropped(); });
    }
    EXPECT_TRUE(requests.empty());
    join(server);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Listener, paths("tcp veth tcp_and_shm rc"), path_name);

class WorkerPort : public UcpTest
{
};

TEST_P(WorkerPort, StrangersAreDroppedAndDisturbNobody)
{
    transfer(*a, *b);
    std::vector<SocketAddress> ports = listening_ports();
    ASSERT_FALSE(ports.empty());
    std::list<Stranger> idle;
    for (const SocketAddress &port : ports) {
        idle.emplace_back(port, "");
        idle.emplace_back(port, "x");
        for (const Bytes &greeting : strange_greetings()) {
            SCOPED_TRACE(testing::PrintToString(greeting.substr(0, 8)));
            Stranger stranger(port, greeting);
            wait_until([&] { return stranger.dropped(); });
        }
    }
    transfer(*a, *b, MiB);
    Peer &late = add_sender();
    late.connect(b->address);
    transfer(late, *b);
    EXPECT_EQ(a->link().errors, 0U);
}

TEST_P(WorkerPort, StaysInTheGivenRange)
{
    set_env("UCX_TCP_PORT_RANGE", "7100-7109");
    restart();
    transfer(*a, *b);
    std::vector<SocketAddress> ports = listening_ports();
    ASSERT_FALSE(ports.empty());
    for (const SocketAddress &port : ports)
        EXPECT_EQ(port.port() / 10, 710) << port.port();
}

TEST_P(WorkerPort, AnOldAddressDoesNotReachThePortsNextOwner)
{
    set_env("UCX_TCP_PORT_RANGE", "7200-7200");
    Peer &gone = add_receiver();
    gone.destroy();
    Peer &successor = add_receiver();
    a->connect(gone.address);
    expect_error(wait(send_sync(*a, nothing, 1)));
    ucp_tag_recv_info_t info{};
    EXPECT_EQ(ucp_tag_probe_nb(successor.worker(), 0, 0, 0, &info), nullptr);
}

TEST_P(WorkerPort, SimultaneousConnectsEndAsOneConnection)
{
    stop();
    a = &add_sender();
    b = &add_receiver();
    const size_t before = count_lines(descriptors(false));
    a->connect(b->address);
    b->connect(a->address);
    send(*a, nothing, 1);
    send(*b, nothing, 2);
    recv(*b, nothing, 1);
    recv(*a, nothing, 2);
    finish_all();
    wait_until([&] { return count_lines(descriptors(false)) <= before + 2; });
    transfer(*a, *b, MiB);
    transfer(*b, *a, MiB);
}

INSTANTIATE_TEST_SUITE_P(Ucp, WorkerPort, paths("tcp"), path_name);

} // namespace
