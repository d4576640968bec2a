// What only TCP has: addresses, the handshake and frames. Links are driven directly, so that a
// test can choose the ids, and see where payload lands and why a link failed.
#include "../common/net.h"

extern "C" {
#include <uct/base/iface.h>
#include <uct/tcp/wire.h>
}

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

namespace
{

constexpr unsigned record_id = 5;

template <typename T> Bytes bytes_of(const T &value)
{
    return bytes_at(&value, sizeof(value));
}

Bytes message(uct_tcp_event_t type, const Bytes &body)
{
    uct_tcp_message_t head = {
        UCT_TCP_MAGIC, UCT_TCP_VERSION, uint8_t(type), uint16_t(body.size()), {}};
    return bytes_at(&head, offsetof(uct_tcp_message_t, body)) + body;
}

Bytes frame(uint32_t id, const Bytes &body)
{
    return bytes_of(uct_tcp_frame_t{uint32_t(body.size()), id}) + body +
           Bytes(uct_tcp_padding(body.size()), 0);
}

// The device address of another host that has these IPv4 addresses.
Bytes host_at(const std::vector<const char *> &ips)
{
    Bytes device = bytes_of(uct_tcp_device_address_t{1, uint8_t(ips.size()), 0});
    for (const char *ip : ips)
        device += bytes_of(inet_addr(ip));
    return device;
}

size_t open_sockets()
{
    size_t count = 0;
    for (int fd = 0, type = 0; fd < 1024; fd++) {
        socklen_t size = sizeof(type);
        count += getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0;
    }
    return count;
}

struct Node {
    explicit Node(uint64_t id, Host host = Host::Home, const char *devices = "lo")
        : id(id), host(host)
    {
        if (host != Host::Home)
            create_veth_hosts();
        must(ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &async));
        must(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
        enter(host);
        status = open(devices);
        enter(Host::Home);
    }
    Node(const Node &) = delete;
    ~Node()
    {
        close();
        uct_md_close(md);
        uct_worker_destroy(worker);
        ucs_async_context_destroy(async);
    }

    ucs_status_t open(const char *devices)
    {
        static const uct_link_client_t client = {on_receive, on_place, on_writable, on_failed};
        uct_iface_owner_t owner = {&client, this, id};
        uct_iface_params_t params{};
        uct_iface_config_t *config;
        uct_iface_attr_t attr;

        open_md();
        params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE;
        params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
        params.mode.device = {"tcp", devices};
        must(uct_md_iface_config_read(md, "tcp", nullptr, nullptr, &config));
        ucs_status_t result = uct_iface_open_for(&owner, md, worker, &params, config, &iface);
        uct_config_release(config);
        if (result == UCS_OK) {
            must(uct_iface_query(iface, &attr));
            device.resize(attr.device_addr_len);
            uct_base_iface(iface)->transport->get_address(uct_base_iface(iface), &device[0],
                                                          &address);
        }
        return result;
    }
    void open_md()
    {
        uct_component_h *components;
        uct_md_config_t *config;
        unsigned count;

        must(uct_query_components(&components, &count));
        for (unsigned i = 0; i < count; i++) {
            if (strcmp(components[i]->name, "tcp") == 0) {
                must(uct_md_config_read(components[i], nullptr, nullptr, &config));
                must(uct_md_open(components[i], "tcp", config, &md));
                uct_config_release(config);
            }
        }
        uct_release_component_list(components);
    }
    void close()
    {
        if (iface != nullptr)
            uct_iface_close(iface);
        iface = nullptr;
    }

    // `at` replaces the peer's device address.
    uct_link_t *link_to(const Node &peer, const Bytes &at = "") const
    {
        const Bytes &place = at.empty() ? peer.device : at;
        uct_link_address_t to = {peer.id, place.data(), place.size(), &peer.address,
                                 sizeof(peer.address)};
        uct_link_t *link;
        must(uct_link_open(uct_base_iface(iface), &to, &link));
        return link;
    }
    ucs_status_t send(uct_link_t *link, const Bytes &data, unsigned flags = record_id)
    {
        enter(host);
        ucs_status_t result = link->ops->send(link, flags, nullptr, 0, data.data(), data.size());
        enter(Host::Home);
        unsettled |= result != UCS_OK;
        return result;
    }
    unsigned progress() const
    {
        return iface != nullptr ? uct_base_iface(iface)->transport->progress(iface) : 0;
    }
    void wait(Call<bool> done, Where where = Where()) const
    {
        poll_until([&] { return progress(); }, done, where);
    }
    void wait_records(size_t count, Where where = Where()) const
    {
        wait([&] { return records.size() >= count; }, where);
    }
    // Sends until the link has refused for a while, and returns the bytes taken.
    size_t fill(uct_link_t *link)
    {
        size_t total = 0;
        for (Bytes block = pattern(MiB); total < 256 * MiB; total += MiB) {
            poll_a_while([&] { return progress(); });
            if (send(link, block, UCT_LINK_ID_PAYLOAD) == UCS_ERR_NO_RESOURCE)
                break;
        }
        return total;
    }

    static Node &of(uct_link_t *link)
    {
        return *static_cast<Node *>(link->iface->client_arg);
    }
    static int on_receive(uct_link_t *link, unsigned id, void *data, size_t length)
    {
        Node &node = of(link);
        if (id == UCT_LINK_ID_PAYLOAD) {
            node.placed += data == node.room.data() ? length : 0;
            node.payload += bytes_at(data, length);
        } else {
            EXPECT_EQ(uintptr_t(data) % 8, 0U);
            node.records.push_back(bytes_at(data, length));
        }
        return 0;
    }
    static void *on_place(uct_link_t *link, size_t *length)
    {
        *length = of(link).room.size();
        return *length > 0 ? &of(link).room[0] : nullptr;
    }
    static void on_writable(uct_link_t *link)
    {
        of(link).unsettled = false;
    }
    static void on_failed(uct_link_t *link, ucs_status_t status, const char *reason)
    {
        of(link).failures++;
        of(link).status = status;
        of(link).reason = reason != nullptr ? reason : "";
    }

    uint64_t id;
    Host host;
    ucs_async_context_t *async = nullptr;
    uct_worker_h worker = nullptr;
    uct_md_h md = nullptr;
    uct_iface_h iface = nullptr;
    Bytes device;
    uct_tcp_iface_address_t address{};
    std::vector<Bytes> records;
    Bytes payload, room, reason;
    size_t placed = 0, failures = 0;
    bool unsettled = false;
    ucs_status_t status;
};

// A plain socket that has been through the handshake with a node at Home.
struct RawPeer {
    explicit RawPeer(const Node &node) : fd(socket(AF_INET, SOCK_STREAM, 0))
    {
        static uint64_t id = 1000;
        SocketAddress to("127.0.0.1", node.address.port);
        int on = 1;

        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        require(connect(fd, to.ucs().addr, to.ucs().addrlen) == 0);
        write(message(UCT_TCP_HELLO,
                      bytes_of(uct_tcp_identity_t{++id, node.id, node.address.token})));
        Bytes wanted =
            message(UCT_TCP_CHOSEN, bytes_of(uct_tcp_identity_t{node.id, id, node.address.proof}));
        Bytes answer = blank(wanted.size());
        require(readable(fd, deadline_ms) && recv(fd, &answer[0], answer.size(), 0) > 0);
        expect_same(answer, wanted);
    }
    RawPeer(const RawPeer &) = delete;
    ~RawPeer()
    {
        close(fd);
    }
    void write(const Bytes &data) const
    {
        require(send(fd, data.data(), data.size(), MSG_NOSIGNAL) == ssize_t(data.size()));
    }
    int fd;
};

// Both send before either calls progress.
void expect_exchange(Node &a, uct_link_t *to_b, Node &b, uct_link_t *to_a)
{
    std::vector<Bytes> sent = {"one", pattern(9 * KiB), ""};

    for (const Bytes &record : sent) {
        EXPECT_NE(a.send(to_b, record), UCS_ERR_NO_RESOURCE);
        EXPECT_NE(b.send(to_a, record), UCS_ERR_NO_RESOURCE);
    }
    poll_until([&] { return a.progress() + b.progress(); },
               [&] { return a.records.size() + b.records.size() >= 2 * sent.size(); });
    EXPECT_TRUE(a.records == sent && b.records == sent);
    EXPECT_EQ(a.failures + b.failures, 0U);
}

void route(Host host, const std::string &command)
{
    enter(host);
    int result = system(("PATH=$PATH:/usr/sbin:/sbin ip route " + command).c_str());
    enter(Host::Home);
    require(result == 0);
}

TEST(Tcp, SimultaneousConnectsEndAsOneConnection)
{
    for (uint64_t round = 0; round < 40; round++) {
        Node a(round % 2 ? 1 : 3), b(2);
        size_t before = open_sockets();
        uct_link_t *to_b = a.link_to(b), *to_a = b.link_to(a);

        // In half of the rounds, neither can answer until both have called.
        if (round % 4 < 2) {
            ucs_async_block(a.async);
            ucs_async_block(b.async);
            to_b->ops->connect(to_b);
            to_a->ops->connect(to_a);
            ucs_async_unblock(a.async);
            ucs_async_unblock(b.async);
        }
        expect_exchange(a, to_b, b, to_a);
        a.wait([&] { return open_sockets() == before + 2; });
    }
}

TEST(Tcp, EveryoneCallsEveryone)
{
    std::vector<std::unique_ptr<Node>> nodes(40);
    Random random(1);

    for (auto &node : nodes)
        node = std::make_unique<Node>(random.next());
    for (auto &from : nodes) {
        for (auto &to : nodes)
            from->send(from->link_to(*to), "hello");
    }
    for (auto &node : nodes) {
        node->wait_records(nodes.size());
        EXPECT_EQ(node->failures, 0U);
    }
}

TEST(Tcp, ConnectsWhenOnlyOneDirectionIsRoutable)
{
    // The first has no route, and nothing answers at the second.
    for (const char *nowhere : {"10.78.0.2", "10.77.0.99"}) {
        for (uint64_t id : {1, 3}) {
            Node a(id, Host::Left, "eth0"), b(2, Host::Right, "eth0");
            expect_exchange(a, a.link_to(b, host_at({nowhere})), b, b.link_to(a));
        }
    }
}

TEST(Tcp, GoesOnFromABlackHoledAddress)
{
    Node a(1, Host::Left, "eth0"), b(2, Host::Right, "eth0");
    size_t before = open_sockets();

    a.send(a.link_to(b, host_at({"10.77.0.98", "10.77.0.99", "10.77.0.2"})), "hello");
    b.wait_records(1);
    a.wait([&] { return open_sockets() == before + 2; });
}

TEST(Tcp, GoesOnFromAWrongWorker)
{
    Node a(1, Host::Right, "eth0");
    set_env("UCX_TCP_PORT_RANGE", "7000");
    Node wrong(2, Host::Left, "eth0"), right(2, Host::Right, "docker0");

    a.send(a.link_to(right, host_at({"10.77.0.1", "172.17.0.1"})), "hello");
    right.wait_records(1);
    poll_a_while([&] { return wrong.progress(); });
    EXPECT_EQ(wrong.records.size() + wrong.failures, 0U);
}

TEST(Tcp, ReachesAnIpv6Address)
{
    Node a(1, Host::Left, "eth0"), b(2, Host::Right, "eth0");
    in6_addr ip;

    inet_pton(AF_INET6, ip_of(Host::Right, AF_INET6), &ip);
    a.send(a.link_to(b, bytes_of(uct_tcp_device_address_t{1, 0, 1}) + bytes_of(ip)), "hello");
    b.wait_records(1);
}

TEST(Tcp, BothEndsMustShowTheirSecret)
{
    for (bool spoil_token : {true, false}) {
        Node a(1), b(2);
        b.address.token += spoil_token;
        b.address.proof += !spoil_token;

        a.send(a.link_to(b), "secret");
        a.wait([&] { return a.failures > 0; });
        EXPECT_EQ(a.status, UCS_ERR_UNREACHABLE);
        expect_text(a.reason, "127.0.0.1:" + std::to_string(b.address.port) + " (another");
        poll_a_while([&] { return b.progress(); });
        EXPECT_EQ(b.records.size() + b.failures, 0U);
    }
}

TEST(Tcp, NamesEachAddressThatFailed)
{
    Node a(1, Host::Left, "eth0"), b(2, Host::Right, "docker0");
    std::string port = ":" + std::to_string(b.address.port);

    // The peer's port is open on eth0, but it did not select that device.
    a.send(a.link_to(b, host_at({"172.17.0.1", "10.78.0.2", "10.77.0.2"})), "hello");
    a.wait([&] { return a.failures > 0; });
    expect_text(a.reason, "10.77.0.2" + port + " (another program or worker answers) or 10.78.0.2" +
                              port + " (Network is unreachable) or 172.17.0.1" + port +
                              " (Connection refused)");
}

TEST(Tcp, RefusesAddressesThatCannotWork)
{
    Node home(1), left(2, Host::Left, "eth0");
    auto reaches = [](const Node &node, const Bytes &device) {
        uct_link_address_t to = {9, device.data(), device.size(), nullptr, 0};
        uct_base_iface_t *base = uct_base_iface(node.iface);
        return base->transport->why_unreachable(base, &to) == nullptr;
    };

    EXPECT_FALSE(reaches(home, left.device));
    EXPECT_FALSE(reaches(left, home.device));
    EXPECT_FALSE(reaches(left, Bytes(300, '\xff')));
    for (size_t length = 0; length <= left.device.size(); length++)
        EXPECT_EQ(reaches(left, left.device.substr(0, length)), length == left.device.size());
}

TEST(Tcp, ABadFrameClosesItsLinkAlone)
{
    Node node(1);
    RawPeer good(node);

    for (uct_tcp_frame_t bad : {uct_tcp_frame_t{UCT_LINK_MAX_RECORD + 1, record_id},
                                {UINT32_MAX, record_id},
                                {UCT_TCP_MAX_PAYLOAD + 1, UCT_LINK_ID_PAYLOAD},
                                {8, UCT_LINK_ID_PAYLOAD + 1}}) {
        RawPeer peer(node);
        node.records.clear();
        node.failures = 0;
        peer.write(frame(record_id, "before") + bytes_of(bad) + frame(record_id, "after"));
        node.wait([&] { return node.failures > 0; });
        expect_text(node.reason, "malformed or oversized");
        EXPECT_TRUE(readable(peer.fd, deadline_ms));

        good.write(frame(record_id, "good"));
        node.wait_records(2);
        EXPECT_TRUE(node.records == (std::vector<Bytes>{"before", "good"}));
        EXPECT_EQ(node.failures, 1U);
    }
}

TEST(Tcp, FramesSurviveBeingCutAnywhere)
{
    for (uint64_t seed = 0; seed < 12; seed++) {
        Random random(seed);
        Node node(1);
        RawPeer peer(node), other(node);
        std::vector<Bytes> records;
        Bytes stream, payload;

        node.room.resize(seed % 3 == 0 ? 0 : seed % 3 == 1 ? 1001 : MiB);
        for (int i = 0; i < 60; i++) {
            bool is_payload = random.below(2);
            size_t limit = random.below(2) ? 20 : is_payload ? 200 * KiB : UCT_LINK_MAX_RECORD;
            Bytes body = pattern(random.below(limit + 1), random.next());
            stream += frame(is_payload ? unsigned(UCT_LINK_ID_PAYLOAD) : record_id, body);
            if (is_payload)
                payload += body;
            else
                records.push_back(body);
        }
        for (size_t at = 0, length; at < stream.size(); at += length) {
            length = 1 + random.below(random.below(4) ? 12 : 30 * KiB);
            peer.write(stream.substr(at, length));
            other.write(frame(UCT_LINK_ID_PAYLOAD, "")); // overwrites what the links share
            node.wait([&] { return node.progress() == 0; });
        }
        node.wait([&] {
            return node.payload.size() >= payload.size() && node.records.size() >= records.size();
        });
        EXPECT_TRUE(node.records == records);
        expect_same(node.payload, payload);
        EXPECT_GE(node.placed, node.room.size() == MiB ? payload.size() / 2 : 0);
    }
}

TEST(Tcp, WhatArrivedIsDeliveredAfterASendFails)
{
    Node a(1), b(2);
    uct_link_t *to_b = a.link_to(b);

    b.send(b.link_to(a), "last words");
    b.close();
    poll_until([] { return 0U; }, [&] { return a.send(to_b, "x") == UCS_ERR_NO_RESOURCE; });
    a.wait([&] { return a.failures > 0; });
    EXPECT_TRUE(a.records == std::vector<Bytes>{"last words"});
    EXPECT_EQ(a.reason, "");
}

TEST(Tcp, StagedRecordsLeaveWithoutTheirSender)
{
    Node a(1), b(2);
    uct_link_t *link = a.link_to(b);

    EXPECT_EQ(a.send(link, "early", record_id | UCT_LINK_NOW), UCS_ERR_NO_RESOURCE);
    a.wait([&] { return !a.unsettled; });
    EXPECT_EQ(a.send(link, "alone"), UCS_OK);
    EXPECT_EQ(a.send(link, "held", record_id | UCT_LINK_MORE), UCS_INPROGRESS);
    b.wait_records(2);

    size_t total = a.fill(link);
    b.wait([&] { return b.payload.size() >= total; });
    a.wait([&] { return !a.unsettled; });
}

TEST(Tcp, ClosingDeliversWhatWasTakenDespiteUnreadInput)
{
    Node a(1), b(2);
    size_t total = a.fill(a.link_to(b));

    b.send(b.link_to(a), "never read");
    std::thread reader([&] { EXPECT_NO_THROW(b.wait([&] { return b.failures > 0; })); });
    a.close();
    reader.join();
    EXPECT_EQ(b.payload.size(), total);
}

TEST(Tcp, ABusyLinkHidesNothing)
{
    Node node(1);
    RawPeer busy(node), other(node);
    int fd;

    must(uct_iface_event_fd_get(node.iface, &fd));
    for (int round = 0; round < 4; round++) {
        for (size_t count = 1; count <= 20; count++) {
            busy.write(frame(record_id, "again"));
            node.wait_records(count);
        }
        node.records.clear();

        must(round < 2 ? UCS_OK : uct_iface_event_arm(node.iface, UCT_EVENT_RECV));
        (round % 2 ? busy : other).write(frame(record_id, "news"));
        EXPECT_TRUE(round < 2 || readable(fd, deadline_ms));
        usleep(10000); // a caller that polls seldom needs just one call
        node.progress();
        EXPECT_EQ(node.records.size(), 1U);
        node.records.clear();
    }
}

TEST(Tcp, ALinkToItself)
{
    Node node(1);
    uct_link_t *link = node.link_to(node);
    Bytes block = pattern(MiB + 3);

    EXPECT_EQ(node.send(link, "me"), UCS_OK);
    EXPECT_NE(node.send(link, block, UCT_LINK_ID_PAYLOAD), UCS_ERR_NO_RESOURCE);
    node.wait([&] { return node.payload.size() >= block.size(); });
    expect_same(node.payload, block);
    EXPECT_TRUE(node.records == std::vector<Bytes>{"me"});
}

TEST(Tcp, ACrowdOfIdleStrangersKeepsNobodyOut)
{
    Node a(1), b(2);
    SocketAddress port("127.0.0.1", b.address.port);
    std::vector<std::unique_ptr<Stranger>> crowd(200);
    size_t before = open_sockets();

    for (auto &stranger : crowd)
        stranger = std::make_unique<Stranger>(port, "");
    a.send(a.link_to(b), "hello");
    b.wait_records(1);
    EXPECT_TRUE(crowd.front()->dropped());
    EXPECT_LE(open_sockets(), before + crowd.size() + 128 + 2);
    EXPECT_EQ(b.failures, 0U);
}

TEST(Tcp, ACallerWaitsWhileDescriptorsRunOut)
{
    Node a(1), b(2), c(3);
    uct_link_t *link = a.link_to(b);
    rlimit saved{};

    getrlimit(RLIMIT_NOFILE, &saved);
    std::string log = output_of([&] {
        rlimit none = {0, saved.rlim_max};
        ucs_async_block(b.async);
        a.send(link, "hello");
        setrlimit(RLIMIT_NOFILE, &none);
        c.send(c.link_to(b), "hello");
        ucs_async_unblock(b.async);
        usleep(100000);
        setrlimit(RLIMIT_NOFILE, &saved);
        b.wait_records(1);
    });
    EXPECT_LE(count_lines(log), 1U);
    c.wait([&] { return c.failures > 0; });
    expect_text(c.reason, "ulimit -n");
}

TEST(Tcp, SilenceFailsALinkButAPeerThatDoesNotReadDoesNot)
{
    set_env("UCX_KEEPALIVE_INTERVAL", "1s");
    Node flooder(1), deaf(2);
    Node idle(3, Host::Left, "eth0"), busy(4, Host::Left, "eth0"), far(5, Host::Right, "eth0");
    size_t total = flooder.fill(flooder.link_to(deaf));

    idle.send(idle.link_to(far), "hello");
    busy.send(busy.link_to(far), "hello");
    far.wait_records(2);
    route(Host::Right, "add blackhole 10.77.0.1");
    busy.send(busy.link_to(far), "lost");
    poll_until([&] { return idle.progress() + busy.progress() + flooder.progress(); },
               [&] { return idle.failures > 0 && busy.failures > 0; });
    route(Host::Right, "del blackhole 10.77.0.1");
    for (const Node *node : {&idle, &busy}) {
        EXPECT_EQ(node->status, UCS_ERR_ENDPOINT_TIMEOUT);
        expect_text(node->reason, "10.77.0.2:");
    }

    deaf.wait([&] { return deaf.payload.size() >= total; });
    EXPECT_EQ(flooder.failures + deaf.failures, 0U);
}

TEST(Tcp, KeepsToThePortRange)
{
    set_env("UCX_TCP_PORT_RANGE", "7100-7101");
    Node a(1), b(2);

    EXPECT_EQ(a.address.port + 0, 7100);
    EXPECT_EQ(b.address.port + 0, 7101);
    expect_text(output_of([] { EXPECT_EQ(Node(3).status, UCS_ERR_BUSY); }), "UCX_TCP_PORT_RANGE");

    set_env("UCX_TCP_PORT_RANGE", "65000-70000");
    expect_text(output_of([] { EXPECT_EQ(Node(3).status, UCS_ERR_INVALID_PARAM); }), "70000");
}

TEST(Tcp, NamesAMissingDevice)
{
    expect_text(
        output_of([] { EXPECT_EQ(Node(1, Host::Home, "lo,eth7").status, UCS_ERR_NO_DEVICE); }),
        "'eth7'");
}

} // namespace
