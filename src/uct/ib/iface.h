/*
 * What every RDMA interface has: a port, the handshake that connects its links, and their states.
 * The service thread runs the handshake, so all of this is guarded by the async context.
 */
#ifndef UCT_IB_IFACE_H
#define UCT_IB_IFACE_H

#include <uct/base/iface.h>
#include <uct/ib/credits.h>
#include <uct/ib/qp.h>

#include <stdatomic.h>

typedef struct uct_ib_iface uct_ib_iface_t;

/* Where an interface takes datagrams. The part after the port is its interface address. */
typedef struct uct_ib_contact {
    uct_ib_address_t port;
    uint32_t qpn;
    uint32_t domain;
} UCS_S_PACKED uct_ib_contact_t;

typedef enum {
    UCT_IB_LINK_IDLE,
    UCT_IB_LINK_CALLING,  /* has sent a request */
    UCT_IB_LINK_ANSWERED, /* can receive, but the peer may not yet */
    UCT_IB_LINK_UP,
    UCT_IB_LINK_BROKEN /* until progress has told the client */
} uct_ib_link_state_t;

typedef struct uct_ib_link {
    uct_link_t super;
    uct_ib_link_state_t state;
    uct_ib_contact_t remote;
    uint32_t serial; /* tells it from earlier links between the same two interfaces */
    uint32_t remote_serial;
    uint32_t qpn;
    uct_ib_connection_t connection;
    uct_ib_credits_t credits;
    uint64_t beacon_address;
    uint32_t beacon_key;

    struct ibv_ah *route; /* for the datagrams, while connecting */
    ucs_time_t began_at;
    ucs_time_t repeat_at;
    ucs_list_link_t in_connecting;
    ucs_list_link_t in_due;

    int peer_knows; /* that the link has ended */
    ucs_status_t status;
    char *reason;
} uct_ib_link_t;

/* What a transport does for the handshake. Failures return 0, with errno set. */
typedef struct uct_ib_iface_ops {
    const uct_link_ops_t *link_ops;
    size_t link_size;                   /* it starts with a uct_ib_link_t, and is zero after that */
    void (*init)(uct_ib_link_t *link);  /* readies that part */
    int (*create)(uct_ib_link_t *link); /* makes the queue pair, and sets qpn */
    int (*connect)(uct_ib_link_t *link); /* applies link->connection */
    void (*probe)(uct_ib_link_t *link);  /* makes the device find out whether the peer is there */
} uct_ib_iface_ops_t;

typedef enum {
    UCT_IB_PACKET_REQUEST = 0x01485401, /* with "TH" and a version */
    UCT_IB_PACKET_ANSWER,
    UCT_IB_PACKET_READY,
    UCT_IB_PACKET_BYE
} uct_ib_packet_type_t;

typedef struct uct_ib_packet {
    uint32_t type;
    uint32_t qpn;
    uint64_t from;
    uint64_t to;
    uint32_t from_serial;
    uint32_t to_serial; /* 0 while it is not known */
    uint64_t beacon_address;
    uint32_t beacon_key;
    uint32_t psn;
    uct_ib_ece_t ece; /* offered by a request, accepted in an answer */
    uct_ib_contact_t contact;
    uint8_t window;
    uint8_t reads;
} uct_ib_packet_t;

typedef struct uct_ib_datagrams {
    struct ibv_qp *qp;
    struct ibv_cq *send_cq;
    struct ibv_cq *receive_cq;
    uct_ib_buffer_t memory;
    int is_watched;
} uct_ib_datagrams_t;

struct uct_ib_iface {
    uct_base_iface_t super;
    const uct_ib_iface_ops_t *ops;
    uct_ib_port_t port;
    uct_ib_ece_policy_t ece;
    uct_ib_patience_t patience;
    unsigned window; /* that each peer gets */
    ucs_time_t keepalive;
    uct_ib_buffer_t beacon;
    pid_t pid;
    ucs_list_link_t in_device;

    uct_ib_datagrams_t datagrams;
    uint32_t serial;
    ucs_list_link_t connecting;
    ucs_async_timer_t repeat_timer;
    ucs_async_timer_t probe_timer;

    ucs_list_link_t due; /* links that progress must look at */
    atomic_int has_due;
    int wake_fd;  /* for changes that bring no completion */
    int event_fd; /* watches that, and what the transport adds */
};

static inline uct_ib_iface_t *uct_ib_iface(const uct_ib_link_t *link)
{
    return (uct_ib_iface_t *)link->super.iface;
}

/* iface.c. Cleanup also undoes an init that failed, and closes the links. */
ucs_status_t uct_ib_iface_init(uct_ib_iface_t *iface, const uct_ib_iface_ops_t *ops,
                               const char *port, const uct_ib_config_t *config);
void uct_ib_iface_cleanup(uct_ib_iface_t *iface);
/* Returns 0 on failure. */
int uct_ib_iface_watch(uct_ib_iface_t *iface, int fd);
/* Forgets earlier wake-ups. Returns 0 if links are due. */
int uct_ib_iface_may_sleep(uct_ib_iface_t *iface);
/* For any thread. The progress of each interface then breaks its links, present and future. */
void uct_ib_fail_ifaces(uct_ib_device_t *device);
/* Moves the links that are due to a list. */
void uct_ib_iface_take_due(uct_ib_iface_t *iface, ucs_list_link_t *due);
uct_ib_contact_t uct_ib_iface_contact(const uct_ib_iface_t *iface);

uct_ib_link_t *uct_ib_link_new(uct_ib_iface_t *iface, uint64_t id, const uct_ib_contact_t *remote);
void uct_ib_link_free(uct_ib_link_t *link);
void uct_ib_link_make_due(uct_ib_link_t *link);
void uct_ib_link_set_state(uct_ib_link_t *link, uct_ib_link_state_t state);
/* cause may be NULL, for a peer that merely went away. Only the first break counts. */
void uct_ib_link_break(uct_ib_link_t *link, ucs_status_t status, const char *cause);

/* These are the like-named members of uct_transport_t, uct_link_ops_t and uct_device_ops_t. */
void uct_ib_query(const uct_base_iface_t *iface, uct_iface_attr_t *attr);
void uct_ib_describe(const uct_base_iface_t *iface, const uct_link_t *link, FILE *stream);
void uct_ib_get_address(const uct_base_iface_t *iface, void *device, void *address);
const char *uct_ib_why_unreachable(const uct_base_iface_t *iface,
                                   const uct_link_address_t *address);
ucs_status_t uct_ib_link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p);
ucs_status_t uct_ib_event_fd(uct_base_iface_t *iface, int *fd_p);
void uct_ib_connect(uct_link_t *link);
int uct_ib_is_connected(uct_link_t *link);
uint64_t *uct_ib_beacon(uct_link_t *link);

/* handshake.c */
void uct_ib_handshake_receive(uct_ib_iface_t *iface, const uct_ib_packet_t *packet);
void uct_ib_handshake_repeat(void *iface);
void uct_ib_handshake_hang_up(uct_ib_link_t *link);

/* datagram.c. Closing also undoes an open that failed. */
ucs_status_t uct_ib_datagrams_open(uct_ib_iface_t *iface);
void uct_ib_datagrams_close(uct_ib_iface_t *iface);
/* Creates *route_p if it is NULL, which on RoCE may wait for the kernel to find a neighbour. */
void uct_ib_datagram_send(uct_ib_iface_t *iface, const uct_ib_contact_t *to,
                          const uct_ib_packet_t *packet, struct ibv_ah **route_p);
void uct_ib_route_drop(struct ibv_ah **route_p);

#endif
