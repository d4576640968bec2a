#include <ucs/sys/sock.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

_Static_assert(offsetof(struct sockaddr_in, sin_port) == offsetof(struct sockaddr_in6, sin6_port),
               "both families keep the port in one place");

int ucs_sockaddr_is_known_af(const struct sockaddr *addr)
{
    return addr != NULL && (addr->sa_family == AF_INET || addr->sa_family == AF_INET6);
}

ucs_status_t ucs_sockaddr_sizeof(const struct sockaddr *addr, size_t *size_p)
{
    if (!ucs_sockaddr_is_known_af(addr)) {
        return UCS_ERR_INVALID_PARAM;
    }
    *size_p = addr->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    return UCS_OK;
}

const void *ucs_sockaddr_get_inet_addr(const struct sockaddr *addr)
{
    if (!ucs_sockaddr_is_known_af(addr)) {
        return NULL;
    }
    return (const char *)addr + (addr->sa_family == AF_INET
                                     ? offsetof(struct sockaddr_in, sin_addr)
                                     : offsetof(struct sockaddr_in6, sin6_addr));
}

ucs_status_t ucs_sockaddr_get_port(const struct sockaddr *addr, uint16_t *port_p)
{
    if (!ucs_sockaddr_is_known_af(addr)) {
        return UCS_ERR_INVALID_PARAM;
    }
    memcpy(port_p, (const char *)addr + offsetof(struct sockaddr_in, sin_port), sizeof(*port_p));
    *port_p = ntohs(*port_p);
    return UCS_OK;
}

ucs_status_t ucs_sockaddr_set_port(struct sockaddr *addr, uint16_t port)
{
    if (!ucs_sockaddr_is_known_af(addr)) {
        return UCS_ERR_INVALID_PARAM;
    }
    port = htons(port);
    memcpy((char *)addr + offsetof(struct sockaddr_in, sin_port), &port, sizeof(port));
    return UCS_OK;
}

const char *ucs_sockaddr_str(const struct sockaddr *addr, char *str, size_t max_size)
{
    char ip[INET6_ADDRSTRLEN];
    uint16_t port;

    if (ucs_sockaddr_get_port(addr, &port) != UCS_OK) {
        snprintf(str, max_size, "%s", addr == NULL ? "<null>" : "<invalid address family>");
        return str;
    }
    inet_ntop(addr->sa_family, ucs_sockaddr_get_inet_addr(addr), ip, sizeof(ip));
    snprintf(str, max_size, "%s:%u", ip, port);
    return str;
}

void ucs_close_fd(int *fd_p)
{
    if (*fd_p >= 0) {
        close(*fd_p);
    }
    *fd_p = -1;
}
