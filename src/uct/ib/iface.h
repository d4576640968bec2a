/*
 * What every RDMA interface has: a port, the handshake that connects its links, and their flow of
 * frames and operations. The service thread runs the handshake, so the async context guards links'
 * states and lists. A transport adds the device's queues, through uct_ib_iface_ops_t.
 */
#ifndef UCT_IB_IFACE_H
#define UCT_IB_IFACE_H

#include <uct/base/iface.h>
#include <uct/ib/qp.h>
#include <uct/ib/queue.h>

#include <stdatomic.h>

#define UCT_IB_NO_HEADER UINT32_MAX

/* Only interfaces of one kind connect. */
enum {
    UCT_IB_KIND_DC = 1,
    UCT_IB_KIND_MATCHES_TAGS = 2
};

/* Where an interface takes datagrams. The part after the port is its interface address. */
typedef struct uct_ib_contact {
    uct_ib_address_t port;
    uint32_t qpn : 24;
    uint32_t kind : 8;
    uint32_t domain;
} UCS_S_PACKED uct_ib_contact_t;

/* What one end of a link tells the other. */
typedef struct uct_ib_end {
    uint64_t beacon_address;
    uint64_t dc_key;
    uint32_t beacon_key;
    uint32_t qpn;     /* of its queue pair, or its DC target */
    uint32_t tag_qpn; /* on RC with tag matching: of the one that receives */
    uint32_t handle;
    uint16_t window;
    uint16_t takes_long_sends; /* ones that do not fit a frame */
    uint32_t reads;
} uct_ib_end_t;

typedef enum {
    UCT_IB_LINK_IDLE,
    UCT_IB_LINK_CALLING,  /* has sent a request */
    UCT_IB_LINK_ANSWERED, /* can receive, but the peer may not yet */
    UCT_IB_LINK_UP,
    UCT_IB_LINK_BROKEN /* until progress has told the client */
} uct_ib_link_state_t;

struct uct_ib_link {
    uct_link_t super;
    uct_ib_queue_t *queue; /* on DC, only while it has an initiator */

    /* Short requests that the transport may post unasked. They are counted as posted already. */
    unsigned granted;
    unsigned credits;      /* frames that this end may send */
    unsigned owed;         /* frames that it has received, and not yet told the peer of */
    uint32_t header;       /* of its frames, but for the id */
    uint32_t usual_header; /* of frames that go straight to the client, or UCT_IB_NO_HEADER */
    unsigned refused;      /* the frames of the last refusal, until writable() */
    uint8_t needs_fence;
    uint8_t has_posted; /* since the last look for idle links */
    uint8_t wants_probe;
    uint8_t is_probing; /* while it asks for room for that alone */
    uint8_t is_deaf;
    uint8_t is_orphan;       /* the client has closed it */
    uint8_t has_ended;       /* the device has let go of it */
    ucs_list_link_t backlog; /* operations that wait for room; records wait behind them */
    ucs_list_link_t in_starved;
    ucs_list_link_t in_waiting;
    char *partial; /* the frames of a record so far */
    size_t partial_length;

    uct_ib_link_state_t state;
    uct_ib_contact_t remote;
    uint32_t serial; /* tells it from earlier links between the same two interfaces */
    uint32_t remote_serial;
    uct_ib_end_t own;
    uct_ib_end_t peer;
    uct_ib_connection_t connection;

    struct ibv_ah *route; /* for the datagrams, while connecting */
    ucs_time_t began_at;
    ucs_time_t repeat_at;
    ucs_list_link_t in_connecting;
    ucs_list_link_t in_due;

    int peer_knows; /* that the link has ended */
    ucs_status_t status;
    char *reason;
};

/* Those that return an int give 0 on failure, with errno set. */
typedef struct uct_ib_iface_ops {
    const uct_link_ops_t *link_ops;
    size_t link_size; /* it starts with a uct_ib_link_t, and is zero after that */

    /* Makes the interface's queues, or says why not. Closing also undoes an open that failed. */
    ucs_status_t (*open)(uct_ib_iface_t *iface, const void *config,
                         const uct_iface_params_t *params);
    void (*close)(uct_ib_iface_t *iface);
    /* NULL unless the device still reaches memory once every link has ended. Stops that. */
    void (*deafen)(uct_ib_iface_t *iface);

    int (*create)(uct_ib_link_t *link);  /* makes its queue, and adds to link->own */
    int (*connect)(uct_ib_link_t *link); /* applies link->connection and link->peer */
    void (*halt)(uct_ib_link_t *link);   /* makes its queue fail all that is posted */
    void (*destroy)(uct_ib_link_t *link, uct_ib_queue_t *queue); /* all but the queue's memory */

    /* NULL if links keep their queues. Whether it has one to post to; if not, it will be due. */
    int (*take_turn)(uct_ib_link_t *link);
    void (*post)(uct_ib_queue_t *queue, const uct_ib_work_t *work);
    /* Handles some completions, and returns how many. */
    unsigned (*poll)(uct_ib_iface_t *iface);
} uct_ib_iface_ops_t;

typedef enum {
    UCT_IB_PACKET_REQUEST = 0x02485401, /* with "TH" and a version */
    UCT_IB_PACKET_ANSWER,
    UCT_IB_PACKET_READY,
    UCT_IB_PACKET_BYE
} uct_ib_packet_type_t;

typedef struct uct_ib_packet {
    uint32_t type;
    uint32_t psn;
    uint64_t from;
    uint64_t to;
    uint32_t from_serial;
    uint32_t to_serial; /* 0 while it is not known */
    uct_ib_end_t end;
    uct_ib_ece_t ece; /* offered by a request, accepted in an answer */
    uct_ib_contact_t contact;
} uct_ib_packet_t;

typedef struct uct_ib_datagrams {
    struct ibv_qp *qp;
    struct ibv_cq *send_cq;
    struct ibv_cq *receive_cq;
    uct_ib_buffer_t memory;
    int is_watched;
} uct_ib_datagrams_t;

typedef struct uct_ib_handles {
    uct_ib_link_t **links; /* by the low bits of their handles */
    uint32_t mask;
    uint32_t count;
    uint32_t last;
} uct_ib_handles_t;

struct uct_ib_iface {
    uct_base_iface_t super;
    const uct_ib_iface_ops_t *ops;
    const uct_link_ops_t *link_ops; /* those of ops, unless open() chose others */
    atomic_int has_due;
    unsigned window; /* that each peer gets */
    uct_ib_handles_t handles;
    ucs_list_link_t due; /* links that progress must look at */

    uct_ib_queue_t *queues;
    unsigned outstanding;
    unsigned max_inline;
    unsigned cq_length;
    ucs_list_link_t starved;    /* links that wait for others' requests or buffers */
    ucs_list_link_t waiting[2]; /* links that wait for a queue, by is_probing */
    uct_ib_bounces_t bounces;
    char *reserved;

    uct_ib_port_t port;
    unsigned kind;
    uct_ib_ece_policy_t ece;
    uct_ib_patience_t patience;
    ucs_time_t keepalive;
    uct_ib_buffer_t beacon;
    pid_t pid;
    int is_stopped; /* the client hears of nothing but its operations' ends */
    ucs_list_link_t in_device;

    uct_ib_datagrams_t datagrams;
    uint32_t serial;
    ucs_list_link_t connecting;
    ucs_async_timer_t repeat_timer;
    ucs_async_timer_t probe_timer;
    int are_probes_due;

    int wake_fd;  /* for changes that bring no completion */
    int event_fd; /* watches that, and what the transport adds */
    uint64_t scratch[UCT_LINK_MAX_RECORD / sizeof(uint64_t)];
};

static inline uct_ib_iface_t *uct_ib_iface(const uct_ib_link_t *link)
{
    return (uct_ib_iface_t *)link->super.iface;
}

/* iface.c. The transport's settings start with a uct_ib_config_t. */
ucs_status_t uct_ib_iface_open(uct_base_iface_t *iface, const uct_ib_iface_ops_t *ops,
                               const char *port, const void *config,
                               const uct_iface_params_t *params);
/* Returns 0 on failure. */
int uct_ib_iface_watch(uct_ib_iface_t *iface, int fd);
/* Forgets earlier wake-ups. Returns 0 if links are due. */
int uct_ib_iface_may_sleep(uct_ib_iface_t *iface);
void uct_ib_iface_arm_probes(uct_ib_iface_t *iface);
/* For any thread. The progress of each interface then breaks its links, present and future. */
void uct_ib_fail_ifaces(uct_ib_device_t *device);
uct_ib_contact_t uct_ib_iface_contact(const uct_ib_iface_t *iface);
/* Returns why no link can be made to it, or NULL. */
const char *uct_ib_contact_check(const uct_ib_iface_t *iface, const uct_ib_contact_t *remote);

/* link.c */
uct_ib_link_t *uct_ib_link_new(uct_ib_iface_t *iface, uint64_t id, const uct_ib_contact_t *remote);
void uct_ib_link_free(uct_ib_link_t *link);
void uct_ib_link_make_due(uct_ib_link_t *link);
void uct_ib_link_set_state(uct_ib_link_t *link, uct_ib_link_state_t state);
/* cause may be NULL, for a peer that merely went away. Only the first break counts. */
void uct_ib_link_break(uct_ib_link_t *link, ucs_status_t status, const char *cause);
/* Passes on whether a step worked, and if not breaks the link with a cause from errno. */
int uct_ib_link_check(uct_ib_link_t *link, int worked, const char *what);

/* These are the like-named members of uct_transport_t, uct_link_ops_t and uct_device_ops_t. */
void uct_ib_stop(uct_base_iface_t *iface);
void uct_ib_close(uct_base_iface_t *iface);
void uct_ib_query(const uct_base_iface_t *iface, uct_iface_attr_t *attr);
void uct_ib_describe(const uct_base_iface_t *iface, const uct_link_t *link, FILE *stream);
void uct_ib_get_address(const uct_base_iface_t *iface, void *device, void *address);
const char *uct_ib_why_unreachable(const uct_base_iface_t *iface,
                                   const uct_link_address_t *address);
ucs_status_t uct_ib_link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p);
ucs_status_t uct_ib_event_fd(uct_base_iface_t *iface, int *fd_p);
ucs_status_t uct_ib_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                         const void *payload, size_t length);
void *uct_ib_reserve(uct_link_t *link, size_t max_length);
ucs_status_t uct_ib_commit(uct_link_t *link, unsigned id, size_t length);
void uct_ib_connect(uct_link_t *link);
void uct_ib_link_destroy(uct_link_t *link);
ucs_status_t uct_ib_post_op(uct_link_t *link, uct_device_op_t *op, unsigned flags);
ucs_status_t uct_ib_write(uct_link_t *link, const void *data, size_t length, uint64_t address,
                          uint32_t key);
int uct_ib_settle(uct_link_t *link);
void uct_ib_fence(uct_link_t *link);
int uct_ib_is_connected(uct_link_t *link);
uint64_t *uct_ib_beacon(uct_link_t *link);

// clang-format off
#define UCT_IB_TRANSPORT_COMMON \
    .device_type = UCT_DEVICE_TYPE_NET, \
    .limits = {.whole = 8 * 1024, .fragment = UCT_IB_FRAME_SIZE, \
               .rendezvous = 64 * 1024, .rendezvous_am = 64 * 1024}, \
    .stop = uct_ib_stop, .close = uct_ib_close,  \
    .get_address = uct_ib_get_address, .why_unreachable = uct_ib_why_unreachable, \
    .link_create = uct_ib_link_create, .is_idle_without_links = 1, .event_fd = uct_ib_event_fd

#define UCT_IB_LINK_COMMON \
    .reserve = uct_ib_reserve, .commit = uct_ib_commit, .connect = uct_ib_connect, \
    .destroy = uct_ib_link_destroy

#define UCT_IB_DEVICE_COMMON \
    .post = uct_ib_post_op, .settle = uct_ib_settle, .fence = uct_ib_fence, \
    .is_connected = uct_ib_is_connected, .beacon = uct_ib_beacon
// clang-format on

/* send.c; all with the async context held. */
/* Whether a record of this length can be posted now. If not, writable() will follow. */
int uct_ib_admit(uct_ib_link_t *link, size_t length);
/* Gives a request a copy of two spans, inline or in a buffer. */
void uct_ib_work_copy_in(uct_ib_iface_t *iface, uct_ib_work_t *work, const void *first,
                         size_t first_length, const void *second, size_t second_length);
void uct_ib_post_work(uct_ib_link_t *link, uct_ib_work_t *work);
void uct_ib_post_nothing(uct_ib_link_t *link, int is_signalled);
/* Posts what waits for room. Returns whether the last refusal would now be taken. */
int uct_ib_resume(uct_ib_link_t *link);

static inline int uct_ib_link_is_waiting(const uct_ib_link_t *link)
{
    return link->refused > 0 || !ucs_list_is_empty(&link->backlog) || link->wants_probe ||
           link->owed >= uct_ib_iface(link)->window / 2;
}

static inline int uct_ib_iface_has_waiting(const uct_ib_iface_t *iface)
{
    return !ucs_list_is_empty(&iface->waiting[0]) || !ucs_list_is_empty(&iface->waiting[1]);
}

/* Whether others are, or with so many more requests would be, too short of room for any to idle. */
static inline int uct_ib_iface_is_tight(const uct_ib_iface_t *iface, unsigned more)
{
    return iface->outstanding + more > UCT_IB_MAX_POSTED / 2 || uct_ib_iface_has_waiting(iface);
}

static inline void uct_ib_link_count_work(uct_ib_link_t *link, int requests)
{
    uct_ib_iface(link)->outstanding += requests;
    link->queue->worked = link->queue->posted += requests;
}

/* Just after a request of the client's: grants more that will need no decision. */
static inline void uct_ib_link_grant(uct_ib_link_t *link)
{
    const uct_ib_queue_t *queue = link->queue;
    int room = UCT_IB_QUEUE_LENGTH - UCT_IB_SPARE_SLOTS - (int)(queue->posted - queue->completed);
    int count = UCT_IB_SIGNAL_EVERY - 1 - (int)(queue->posted - queue->signalled);

    count = count < room ? count : room;
    if (count > 0 && !uct_ib_iface_is_tight(uct_ib_iface(link), count)) {
        link->granted = count;
        uct_ib_link_count_work(link, count);
    }
}

/* Must come before anything else that posts, or that reads the queue's counts. */
static inline void uct_ib_link_revoke(uct_ib_link_t *link)
{
    if (link->granted > 0) {
        uct_ib_link_count_work(link, -(int)link->granted);
        link->granted = 0;
    }
}

/* receive.c; all with the async context held. The first two return 0 if there is no memory. */
int uct_ib_handles_grow(uct_ib_handles_t *handles);
int uct_ib_handles_add(uct_ib_handles_t *handles, uct_ib_link_t *link);
void uct_ib_handles_remove(uct_ib_handles_t *handles, const uct_ib_link_t *link);
/* Breaks the link, and delivers nothing later. */
void uct_ib_link_refuse_record(uct_ib_link_t *link);
int uct_ib_receive_other(uct_ib_iface_t *iface, uint32_t header, void *data, size_t length);

static inline uct_ib_link_t *uct_ib_handles_find(const uct_ib_handles_t *handles, uint32_t handle)
{
    uct_ib_link_t *link = handles->links[handle & handles->mask];

    return link != NULL && link->own.handle == handle ? link : NULL;
}

static UCS_F_ALWAYS_INLINE void uct_ib_link_owe(const uct_ib_iface_t *iface, uct_ib_link_t *link)
{
    if (ucs_unlikely(++link->owed >= iface->window / 2)) {
        uct_ib_link_make_due(link);
    }
}

/* Hands a frame to its link. Returns whether the client would rather have the next one later. */
static UCS_F_ALWAYS_INLINE int uct_ib_receive(uct_ib_iface_t *iface, uint32_t header, void *data,
                                              size_t length)
{
    uct_ib_link_t *link =
        iface->handles.links[header >> UCT_IB_FRAME_HANDLE_SHIFT & iface->handles.mask];

    if (ucs_unlikely(link == NULL || (header & ~UCT_IB_FRAME_ID) != link->usual_header)) {
        return uct_ib_receive_other(iface, header, data, length);
    }
    uct_ib_link_owe(iface, link);
    return iface->super.client->receive(&link->super, header & UCT_IB_FRAME_ID, data, length);
}

/* progress.c; with the async context held. */
unsigned uct_ib_serve_due(uct_ib_iface_t *iface);

static inline int uct_ib_iface_has_due(const uct_ib_iface_t *iface)
{
    return atomic_load_explicit(&iface->has_due, memory_order_relaxed);
}

/* handshake.c */
void uct_ib_handshake_receive(uct_ib_iface_t *iface, const uct_ib_packet_t *packet);
void uct_ib_handshake_repeat(void *iface);
/* Has the peer say so if it no longer knows the link. */
void uct_ib_handshake_remind(uct_ib_link_t *link);
void uct_ib_handshake_hang_up(uct_ib_link_t *link);

/* datagram.c. Closing also undoes an open that failed. */
ucs_status_t uct_ib_datagrams_open(uct_ib_iface_t *iface);
void uct_ib_datagrams_close(uct_ib_iface_t *iface);
/* Creates *route_p if it is NULL, which on RoCE may wait for the kernel to find a neighbour. */
void uct_ib_datagram_send(uct_ib_iface_t *iface, const uct_ib_contact_t *to,
                          const uct_ib_packet_t *packet, struct ibv_ah **route_p);
void uct_ib_route_drop(struct ibv_ah **route_p);

#endif
