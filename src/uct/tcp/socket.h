/* TCP sockets. A forked child gets none of them, or it would hide its parent's death. */
#ifndef UCT_TCP_SOCKET_H
#define UCT_TCP_SOCKET_H

#include <stddef.h>

/* Both return a nonblocking socket, or -1 with errno set. */
int uct_tcp_socket(int family);
int uct_tcp_socket_accept(int listener);

/* Closes the descriptor unless it is -1, and sets it to -1. */
void uct_tcp_socket_close(int *fd_p);

void uct_tcp_socket_set(int fd, int level, int option, int value);

/* Makes the kernel end an idle connection whose peer has been silent for about this long. */
void uct_tcp_socket_keep_alive(int fd, double seconds);

/* The same for one with data in flight. Not for a socket whose peer may leave it full. */
void uct_tcp_socket_limit_silence(int fd, double seconds);

/* Whether the peer has room for all that the kernel holds, and for this much more. */
int uct_tcp_socket_window_fits(int fd, size_t length);

#endif
