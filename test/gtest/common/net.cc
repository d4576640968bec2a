#include "net.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>

static int namespaces[3] = {-1, -1, -1};
static thread_local int current = -1;

static void ip(const std::string &commands)
{
    FILE *batch = popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w");
    if (!batch || fputs(commands.c_str(), batch) < 0 || pclose(batch) != 0)
        fail("ip, from iproute2, could not do:\n" + commands);
}

static void create_host(Host host)
{
    if (unshare(CLONE_NEWNET) != 0)
        fail(std::string("cannot create a network namespace: ") + strerror(errno));
    current = int(host);
    namespaces[current] = open("/proc/thread-self/ns/net", O_RDONLY);
    ip("link set lo up\n");
}

void isolate_network()
{
    uid_t user = geteuid();
    gid_t group = getegid();
    if (user != 0) {
        if (unshare(CLONE_NEWUSER) != 0)
            fail("the suite needs root, or user namespaces, to build its private network");
        std::ofstream("/proc/self/setgroups") << "deny";
        std::ofstream("/proc/self/uid_map") << "0 " + std::to_string(user) + " 1";
        std::ofstream("/proc/self/gid_map") << "0 " + std::to_string(group) + " 1";
    }
    // A garbled key or address must not be able to name a segment of some other program.
    require(unshare(CLONE_NEWIPC) == 0);
    create_host(Host::Home);
}

void create_veth_hosts()
{
    if (namespaces[int(Host::Right)] >= 0)
        return;
    // The bridge comes first, so that a library which takes devices in order meets it first.
    for (Host host : {Host::Left, Host::Right}) {
        create_host(host);
        ip("link add docker0 type bridge\n"
           "address add 172.17.0.1/16 dev docker0\n"
           "link set docker0 up\n");
    }
    ip("link add eth0 type veth peer name eth0 netns /proc/self/fd/" +
       std::to_string(namespaces[int(Host::Left)]) + "\n");
    for (Host host : {Host::Left, Host::Right}) {
        enter(host);
        ip(std::string("address add ") + ip_of(host, AF_INET) + "/24 dev eth0\naddress add " +
           ip_of(host, AF_INET6) + "/64 dev eth0 nodad\nlink set eth0 up\n");
    }
    // The kernel takes up to a second to report the carrier.
    for (Host host : {Host::Left, Host::Right}) {
        enter(host);
        poll_until([] { return 0U; },
                   [] {
                       return system("PATH=$PATH:/usr/sbin:/sbin ip link show eth0 |"
                                     "grep -q 'state UP'") == 0;
                   });
    }
    enter(Host::Home);
}

void enter(Host host)
{
    if (current != int(host))
        require(setns(namespaces[int(host)], CLONE_NEWNET) == 0);
    current = int(host);
}

const char *ip_of(Host host, int family)
{
    static const char *const addresses[3][2] = {
        {"127.0.0.1", "::1"}, {"10.77.0.1", "fd77::1"}, {"10.77.0.2", "fd77::2"}};
    return addresses[int(host)][family == AF_INET6];
}

SocketAddress::SocketAddress(const char *ip, uint16_t port)
{
    auto *v4 = reinterpret_cast<sockaddr_in *>(&storage);
    auto *v6 = reinterpret_cast<sockaddr_in6 *>(&storage);
    if (inet_pton(AF_INET, ip, &v4->sin_addr) == 1) {
        v4->sin_family = AF_INET;
        v4->sin_port = htons(port);
    } else {
        require(inet_pton(AF_INET6, ip, &v6->sin6_addr) == 1);
        v6->sin6_family = AF_INET6;
        v6->sin6_port = htons(port);
    }
}

ucs_sock_addr_t SocketAddress::ucs() const
{
    socklen_t size = storage.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    return {reinterpret_cast<const sockaddr *>(&storage), size};
}

std::string SocketAddress::ip() const
{
    const void *raw = &reinterpret_cast<const sockaddr_in6 *>(&storage)->sin6_addr;
    if (storage.ss_family == AF_INET)
        raw = &reinterpret_cast<const sockaddr_in *>(&storage)->sin_addr;
    char text[INET6_ADDRSTRLEN] = "no address";
    inet_ntop(storage.ss_family, raw, text, sizeof(text));
    return text;
}

uint16_t SocketAddress::port() const
{
    // Both families keep it in the same place.
    return ntohs(reinterpret_cast<const sockaddr_in *>(&storage)->sin_port);
}

std::vector<SocketAddress> listening_ports()
{
    std::vector<SocketAddress> ports;
    for (int fd = 0; fd < 1024; fd++) {
        int listening = 0;
        sockaddr_storage bound{};
        socklen_t flag_size = sizeof(listening), size = sizeof(bound);
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &flag_size) != 0 || !listening ||
            getsockname(fd, reinterpret_cast<sockaddr *>(&bound), &size) != 0 ||
            bound.ss_family == AF_UNIX)
            continue;
        SocketAddress address(bound);
        if (address.ip() == "0.0.0.0" || address.ip() == "::")
            address = SocketAddress(ip_of(Host::Home, bound.ss_family), address.port());
        ports.push_back(address);
    }
    return ports;
}

Stranger::Stranger(const SocketAddress &address, const Bytes &greeting)
    : fd(socket(address.storage.ss_family, SOCK_STREAM, 0))
{
    require(connect(fd, address.ucs().addr, address.ucs().addrlen) == 0);
    if (!greeting.empty())
        require(send(fd, greeting.data(), greeting.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0);
}

Stranger::~Stranger()
{
    close(fd);
}

bool Stranger::dropped() const
{
    char reply[KiB];
    return readable(fd, 0) && recv(fd, reply, sizeof(reply), 0) <= 0;
}

std::vector<Bytes> strange_greetings()
{
    return {"GET /healthz HTTP/1.1\r\nHost: localhost\r\nUser-Agent: kube-probe/1.30\r\n"
            "Accept: */*\r\nConnection: close\r\n\r\n",
            pattern(4 * KiB), Bytes(4 * KiB, 0), Bytes(4 * KiB, '\xff')};
}
