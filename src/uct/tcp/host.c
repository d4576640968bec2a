#include <uct/tcp/host.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#define IPV4_SIZE   sizeof(struct in_addr)
#define IPV4_OFFSET (sizeof(uct_tcp_ip_t) - IPV4_SIZE)

typedef enum {
    RANK_NEIGHBOUR,
    RANK_ROUTED,
    RANK_OURS_TOO, /* such as a bridge that every host has */
    RANK_LOOPBACK
} rank_t;

static uct_tcp_ip_t ip_from_bytes(const void *bytes, size_t size)
{
    uct_tcp_ip_t ip = {.s6_addr = {[10] = 0xff, 0xff}};

    memcpy(ip.s6_addr + sizeof(ip) - size, bytes, size);
    return ip;
}

uct_tcp_ip_t uct_tcp_ip_of(const struct sockaddr *address)
{
    return ip_from_bytes(ucs_sockaddr_get_inet_addr(address),
                         address->sa_family == AF_INET ? IPV4_SIZE : sizeof(uct_tcp_ip_t));
}

int uct_tcp_ip_is_loopback(const uct_tcp_ip_t *ip)
{
    return IN6_IS_ADDR_V4MAPPED(ip) ? ip->s6_addr[IPV4_OFFSET] == IN_LOOPBACKNET
                                    : IN6_IS_ADDR_LOOPBACK(ip);
}

struct sockaddr_storage uct_tcp_ip_to_sockaddr(const uct_tcp_ip_t *ip, uint16_t port)
{
    union {
        struct sockaddr_storage any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};

    if (IN6_IS_ADDR_V4MAPPED(ip)) {
        address.v4 = (struct sockaddr_in){
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {ip->s6_addr32[3]}};
    } else {
        address.v6 = (struct sockaddr_in6){
            .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = *ip};
    }
    return address.any;
}

static int is_usable(const struct ifaddrs *entry)
{
    if (!(entry->ifa_flags & IFF_UP) || entry->ifa_addr == NULL || entry->ifa_netmask == NULL ||
        !ucs_sockaddr_is_known_af(entry->ifa_addr)) {
        return 0;
    }

    uct_tcp_ip_t ip = uct_tcp_ip_of(entry->ifa_addr);
    return !IN6_IS_ADDR_LINKLOCAL(&ip);
}

ucs_status_t uct_tcp_host_read(uct_tcp_host_t *host)
{
    struct ifaddrs *list;
    size_t total = 1;

    *host = (uct_tcp_host_t){.stack = ucs_get_system_id() ^ ucs_sys_namespace_id("net")};
    if (getifaddrs(&list) != 0) {
        ucs_error("tcp: cannot list the network devices: %m; leave tcp out of UCX_TLS");
        return ucs_status_from_errno(errno);
    }
    for (const struct ifaddrs *entry = list; entry != NULL; entry = entry->ifa_next) {
        total += is_usable(entry);
    }

    host->ips = calloc(total, sizeof(*host->ips));
    for (const struct ifaddrs *entry = list; entry && host->ips; entry = entry->ifa_next) {
        if (is_usable(entry)) {
            uct_tcp_local_ip_t *local = &host->ips[host->count++];

            local->ip = uct_tcp_ip_of(entry->ifa_addr);
            local->mask = uct_tcp_ip_of(entry->ifa_netmask);
            ucs_strncpy_safe(local->device, entry->ifa_name, sizeof(local->device));
            *strchrnul(local->device, ':') = '\0'; /* an address's label, as in eth0:1 */
        }
    }
    freeifaddrs(list);
    return host->ips != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}

ucs_status_t uct_tcp_host_select(uct_tcp_host_t *host, const char *devices)
{
    for (const char *name = devices; name != NULL;) {
        size_t length = strcspn(name, ",");
        int found = 0;

        for (uct_tcp_local_ip_t *local = host->ips; local < host->ips + host->count; local++) {
            if (strlen(local->device) == length && memcmp(local->device, name, length) == 0) {
                local->selected = found = 1;
            }
        }
        if (!found) {
            ucs_error("tcp: device '%.*s' is missing, down or has no address; ucx_info -d lists "
                      "the usable ones",
                      (int)length, name);
            return UCS_ERR_NO_DEVICE;
        }
        name = name[length] == ',' ? name + length + 1 : NULL;
    }
    return UCS_OK;
}

static const uct_tcp_local_ip_t *find(const uct_tcp_host_t *host, const uct_tcp_ip_t *ip)
{
    for (unsigned i = 0; i < host->count; i++) {
        if (IN6_ARE_ADDR_EQUAL(&host->ips[i].ip, ip)) {
            return &host->ips[i];
        }
    }
    return NULL;
}

const uct_tcp_local_ip_t *uct_tcp_host_find_socket(const uct_tcp_host_t *host, int fd)
{
    struct sockaddr_storage address = {.ss_family = AF_INET};

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    uct_tcp_ip_t ip = uct_tcp_ip_of((struct sockaddr *)&address);
    return find(host, &ip);
}

static uint8_t pack_family(const uct_tcp_host_t *host, size_t size, char *buffer, size_t *length)
{
    uint8_t count = 0;

    for (const uct_tcp_local_ip_t *local = host->ips; local < host->ips + host->count; local++) {
        if (local->selected && IN6_IS_ADDR_V4MAPPED(&local->ip) == (size == IPV4_SIZE) &&
            *length + size <= UCT_TCP_MAX_DEVICE_ADDRESS) {
            memcpy(buffer + *length, local->ip.s6_addr + sizeof(local->ip) - size, size);
            *length += size;
            count++;
        }
    }
    return count;
}

size_t uct_tcp_host_pack(const uct_tcp_host_t *host, void *buffer)
{
    uct_tcp_device_address_t *header = buffer;
    size_t length = sizeof(*header);

    header->stack = host->stack;
    header->num_ipv4 = pack_family(host, IPV4_SIZE, buffer, &length);
    header->num_ipv6 = pack_family(host, sizeof(uct_tcp_ip_t), buffer, &length);
    return length;
}

/* Returns the number of addresses, which is 0 for a malformed device address. */
static unsigned unpack(const uct_tcp_device_address_t *header, size_t length, uct_tcp_ip_t *ips)
{
    if (header == NULL || length < sizeof(*header) ||
        sizeof(*header) + header->num_ipv4 * IPV4_SIZE + header->num_ipv6 * sizeof(*ips) >
            (length < UCT_TCP_MAX_DEVICE_ADDRESS ? length : UCT_TCP_MAX_DEVICE_ADDRESS)) {
        return 0;
    }

    const char *bytes = (const char *)(header + 1);
    unsigned count = header->num_ipv4 + header->num_ipv6;
    for (unsigned i = 0; i < count; i++) {
        size_t size = i < header->num_ipv4 ? IPV4_SIZE : sizeof(*ips);

        ips[i] = ip_from_bytes(bytes, size);
        bytes += size;
    }
    return count;
}

static int is_neighbour(const uct_tcp_local_ip_t *local, const uct_tcp_ip_t *ip)
{
    uint32_t difference = IN6_IS_ADDR_V4MAPPED(ip) != IN6_IS_ADDR_V4MAPPED(&local->ip);

    for (unsigned i = 0; i < ucs_static_array_size(ip->s6_addr32); i++) {
        difference |= (ip->s6_addr32[i] ^ local->ip.s6_addr32[i]) & local->mask.s6_addr32[i];
    }
    return difference == 0;
}

static rank_t rank_of(const uct_tcp_host_t *host, const uct_tcp_ip_t *ip)
{
    if (uct_tcp_ip_is_loopback(ip)) {
        return RANK_LOOPBACK;
    }
    if (find(host, ip) != NULL) {
        return RANK_OURS_TOO;
    }
    for (unsigned i = 0; i < host->count; i++) {
        if (host->ips[i].selected && is_neighbour(&host->ips[i], ip)) {
            return RANK_NEIGHBOUR;
        }
    }
    return RANK_ROUTED;
}

static int can_leave(const uct_tcp_host_t *host)
{
    for (unsigned i = 0; i < host->count; i++) {
        if (host->ips[i].selected && !uct_tcp_ip_is_loopback(&host->ips[i].ip)) {
            return 1;
        }
    }
    return 0;
}

const char *uct_tcp_host_route(const uct_tcp_host_t *host, const void *device, size_t length,
                               uct_tcp_routes_t *routes)
{
    const uct_tcp_device_address_t *header = device;
    uct_tcp_ip_t ips[UCT_TCP_MAX_DEVICE_ADDRESS / IPV4_SIZE];
    rank_t ranks[ucs_static_array_size(ips)];
    unsigned count = unpack(header, length, ips);

    if (count == 0) {
        return "its device address is malformed";
    }

    /* Clones of a running machine have one identity, but each has addresses of its own. */
    *routes = (uct_tcp_routes_t){.is_local = header->stack == host->stack};
    for (unsigned i = 0; i < count; i++) {
        ranks[i] = rank_of(host, &ips[i]);
        routes->is_local &= ranks[i] >= RANK_OURS_TOO;
    }
    for (unsigned i = 0; i < count && routes->is_local; i++) {
        if (ranks[i] == RANK_LOOPBACK) {
            routes->ips[routes->count++] = ips[i];
            return NULL;
        }
    }
    if (!routes->is_local && !can_leave(host)) {
        return "it is on another host or network namespace, and only loopback is selected here";
    }

    for (rank_t rank = RANK_NEIGHBOUR; rank < RANK_LOOPBACK; rank++) {
        for (unsigned i = 0; i < count && routes->count < UCT_TCP_MAX_ROUTES; i++) {
            if (ranks[i] == rank) {
                routes->ips[routes->count++] = ips[i];
            }
        }
    }
    return routes->count ? NULL : "it has only loopback, on another host or network namespace";
}

ucs_status_t uct_tcp_query_devices(uct_tl_resource_desc_t **devices_p, unsigned *count_p)
{
    uct_tcp_host_t host;
    ucs_status_t status = uct_tcp_host_read(&host);

    if (status != UCS_OK) {
        return status;
    }

    uct_tl_resource_desc_t *devices = calloc(host.count + 1, sizeof(*devices));
    *count_p = 0;
    for (unsigned i = 0; i < host.count && devices != NULL; i++) {
        unsigned slot = 0;

        while (slot < *count_p && strcmp(devices[slot].dev_name, host.ips[i].device) != 0) {
            slot++;
        }
        ucs_strncpy_safe(devices[slot].dev_name, host.ips[i].device, UCT_DEVICE_NAME_MAX);
        *count_p += slot == *count_p;
    }
    free(host.ips);
    *devices_p = devices;
    return devices != NULL ? UCS_OK : UCS_ERR_NO_MEMORY;
}
