#ifndef UCS_SOCKET_H
#define UCS_SOCKET_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <arpa/inet.h>
#include <stdint.h>
#include <sys/socket.h>

BEGIN_C_DECLS

/** Enough for any result of ucs_sockaddr_str(). */
#define UCS_SOCKADDR_STRING_LEN 60

/* These take IPv4 and IPv6 addresses. Other families give UCS_ERR_INVALID_PARAM, NULL or 0. */
int ucs_sockaddr_is_known_af(const struct sockaddr *addr);
ucs_status_t ucs_sockaddr_sizeof(const struct sockaddr *addr, size_t *size_p);
const void *ucs_sockaddr_get_inet_addr(const struct sockaddr *addr);

/* Ports are in host byte order. */
ucs_status_t ucs_sockaddr_get_port(const struct sockaddr *addr, uint16_t *port_p);
ucs_status_t ucs_sockaddr_set_port(struct sockaddr *addr, uint16_t port);

/** Writes "address:port", or why it cannot, cut to @a max_size. Returns @a str. */
const char *ucs_sockaddr_str(const struct sockaddr *addr, char *str, size_t max_size);

/** Closes the descriptor unless it is -1, and sets it to -1. */
void ucs_close_fd(int *fd_p);

END_C_DECLS

#endif
