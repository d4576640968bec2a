// The suites' own network. Nothing in it has a route to the outside.
#ifndef TEST_COMMON_NET_H
#define TEST_COMMON_NET_H

#include "util.h"

#include <sys/socket.h>
#include <ucs/config/types.h>

// Network namespaces. Home has only loopback. Left and Right are joined by a veth pair, and
// each also has a bridge with the address 172.17.0.1, which leads nowhere.
enum class Host {
    Home,
    Left,
    Right
};

// Moves the process into a new Home, and a new IPC namespace. Call it while there is one thread.
void isolate_network();
void create_veth_hosts();
// Moves the calling thread.
void enter(Host host);
const char *ip_of(Host host, int family);

struct SocketAddress {
    SocketAddress(const char *ip, uint16_t port);
    explicit SocketAddress(const sockaddr_storage &from) : storage(from)
    {
    }
    ucs_sock_addr_t ucs() const;
    std::string ip() const;
    uint16_t port() const;
    sockaddr_storage storage{};
};

// The TCP ports on which this process listens.
std::vector<SocketAddress> listening_ports();

// A plain TCP client that does not speak the library's protocol.
class Stranger
{
public:
    Stranger(const SocketAddress &address, const Bytes &greeting);
    Stranger(const Stranger &) = delete;
    ~Stranger();
    bool dropped() const;

private:
    int fd;
};

// What health checks, port scanners and confused clients say.
std::vector<Bytes> strange_greetings();

#endif
