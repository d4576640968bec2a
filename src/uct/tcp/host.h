/* This host's IP addresses, and which of a peer's to try. */
#ifndef UCT_TCP_HOST_H
#define UCT_TCP_HOST_H

#include <uct/base/transport.h>
#include <uct/tcp/wire.h>

#include <net/if.h>
#include <netinet/in.h>

#define UCT_TCP_MAX_DEVICE_ADDRESS 255
#define UCT_TCP_MAX_ROUTES         8

/* IPv4 addresses are held in their IPv4-mapped form. */
typedef struct in6_addr uct_tcp_ip_t;

typedef struct uct_tcp_local_ip {
    uct_tcp_ip_t ip;
    uct_tcp_ip_t mask;
    char device[IF_NAMESIZE];
    int selected;
} uct_tcp_local_ip_t;

typedef struct uct_tcp_host {
    uint64_t stack;
    unsigned count;
    uct_tcp_local_ip_t *ips;
} uct_tcp_host_t;

/* The addresses at which to look for a peer, the likeliest first. */
typedef struct uct_tcp_routes {
    int is_local;
    unsigned count;
    uct_tcp_ip_t ips[UCT_TCP_MAX_ROUTES];
} uct_tcp_routes_t;

uct_tcp_ip_t uct_tcp_ip_of(const struct sockaddr *address);
int uct_tcp_ip_is_loopback(const uct_tcp_ip_t *ip);
struct sockaddr_storage uct_tcp_ip_to_sockaddr(const uct_tcp_ip_t *ip, uint16_t port);

/* Reads the calling thread's network namespace, with nothing selected. free() host->ips. */
ucs_status_t uct_tcp_host_read(uct_tcp_host_t *host);

/* Takes device names with commas between. */
ucs_status_t uct_tcp_host_select(uct_tcp_host_t *host, const char *devices);

/* The entry that has the socket's own address, or NULL. */
const uct_tcp_local_ip_t *uct_tcp_host_find_socket(const uct_tcp_host_t *host, int fd);

/* Writes a device address with as many of the selected addresses as fit, and gives its length. */
size_t uct_tcp_host_pack(const uct_tcp_host_t *host, void *buffer);

/* Returns why there is no route to a device address, or NULL. */
const char *uct_tcp_host_route(const uct_tcp_host_t *host, const void *device, size_t length,
                               uct_tcp_routes_t *routes);

ucs_status_t uct_tcp_query_devices(uct_tl_resource_desc_t **devices_p, unsigned *count_p);

#endif
