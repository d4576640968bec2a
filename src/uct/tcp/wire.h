/*
 * What travels on a TCP connection, in the host's byte order: a dialog of a few messages, and then,
 * between interfaces, frames.
 *
 * Of two interfaces, the one with the lower id chooses the connection, and says CHOSEN on just one.
 * That settles both simultaneous connects and attempts at several addresses:
 *
 *     the lower id calls:    HELLO ->   <- OFFER    CHOSEN ->
 *     the higher id calls:   HELLO ->   <- CHOSEN
 *
 * Connection managers say:   REQUEST ->   <- PENDING   <- ACCEPT or REJECT   NOTIFY ->
 */
#ifndef UCT_TCP_WIRE_H
#define UCT_TCP_WIRE_H

#include <ucs/sys/compiler_def.h>

#define UCT_TCP_MAGIC       0x6e726554u
#define UCT_TCP_VERSION     1
#define UCT_TCP_MAX_BODY    2048
#define UCT_TCP_MAX_PAYLOAD (4ul << 20)
#define UCT_TCP_ID_FILLER   0xf0 /* a frame that only shifts what follows */

typedef enum {
    UCT_TCP_HELLO,
    UCT_TCP_OFFER,
    UCT_TCP_CHOSEN,
    UCT_TCP_TAKEN, /* the two have a connection already */
    UCT_TCP_REQUEST,
    UCT_TCP_PENDING,
    UCT_TCP_ACCEPT,
    UCT_TCP_REJECT,
    UCT_TCP_NOTIFY,
    /* Events of a dialog that are not messages. */
    UCT_TCP_CONNECTED,
    UCT_TCP_ENDED
} uct_tcp_event_t;

typedef struct uct_tcp_message {
    uint32_t magic;
    uint8_t version;
    uint8_t type;
    uint16_t length;
    UCS_V_ALIGNED(8) char body[UCT_TCP_MAX_BODY];
} uct_tcp_message_t;

/* The body of the messages between interfaces. */
typedef struct uct_tcp_identity {
    uint64_t from;
    uint64_t to;
    uint64_t secret; /* the called side's token from the caller, and its proof in return */
} uct_tcp_identity_t;

/* Precedes each record, which is padded to a multiple of 8 bytes. */
typedef struct uct_tcp_frame {
    uint32_t length;
    uint32_t id;
} uct_tcp_frame_t;

typedef struct uct_tcp_iface_address {
    uint64_t token;
    uint64_t proof; /* never sent by a caller, so that a wrong host cannot echo it */
    uint16_t port;
} UCS_S_PACKED uct_tcp_iface_address_t;

/* Followed by the IPv4 addresses, and then the IPv6 ones. */
typedef struct uct_tcp_device_address {
    uint64_t stack; /* the kernel and its network namespace */
    uint8_t num_ipv4;
    uint8_t num_ipv6;
} UCS_S_PACKED uct_tcp_device_address_t;

static inline size_t uct_tcp_padding(size_t length)
{
    return -length & 7;
}

#endif
