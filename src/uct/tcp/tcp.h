/*
 * Links over TCP. The service thread makes connections, and sends what the owner leaves staged, so
 * those two jobs hold the async context. Receiving is the owner's alone, and takes no lock.
 */
#ifndef UCT_TCP_H
#define UCT_TCP_H

#include <ucs/time/ticks.h>
#include <uct/base/iface.h>
#include <uct/tcp/dialog.h>
#include <uct/tcp/host.h>

#include <stdatomic.h>

#define UCT_TCP_INBOX_SIZE  (128 * 1024ul)
#define UCT_TCP_REASON_SIZE 1024

typedef struct uct_tcp_config {
    ucs_range_spec_t ports;
    double keepalive;
} uct_tcp_config_t;

typedef enum {
    UCT_TCP_LINK_IDLE,
    UCT_TCP_LINK_DIALING,
    UCT_TCP_LINK_UNREACHED, /* until progress reports that, the peer's own call can still save it */
    UCT_TCP_LINK_UP,
    UCT_TCP_LINK_BROKEN /* sends nothing more, but what has arrived is still to be delivered */
} uct_tcp_link_state_t;

/* Frames that the socket has not taken yet. */
typedef struct uct_tcp_stage {
    char *data;
    size_t start;
    size_t end;
    size_t capacity;
} uct_tcp_stage_t;

typedef struct uct_tcp_dial uct_tcp_dial_t;

typedef struct uct_tcp_link {
    uct_link_t super;
    uct_tcp_link_state_t state;
    int error;            /* what broke it */
    uct_tcp_dial_t *dial; /* until it is up */
    uct_tcp_ip_t peer_ip;
    uint16_t peer_port;

    struct {
        int fd;
        uint8_t full;      /* refuses records until the stage has drained */
        uint8_t is_deaf;   /* or until the next progress */
        uint8_t owed;      /* writable() must follow */
        uint8_t urgent;    /* the stage has a record without UCT_LINK_MORE */
        uint8_t delegated; /* the service thread waits for room in the socket */
        uint8_t lowered;   /* and for nothing less than an empty one */
        uint64_t last_at;
        ssize_t unchecked;    /* bytes sent since asking whether the owner still listens, */
        uint64_t progress_at; /* which is the interface's at the last such check */
        uct_tcp_stage_t stage;
        ucs_list_link_t staged;
        ucs_list_link_t due;
    } tx;

    struct {
        int fd;          /* tx.fd, unless the link leads to its own interface */
        uint8_t bulk;    /* the last frame was a long payload, so the next may well be one too */
        uint8_t padding; /* what follows the payload */
        size_t payload;  /* what is left of a payload frame */
        void *partial;   /* the start of any other frame */
        size_t partial_length;
    } rx;
} uct_tcp_link_t;

typedef struct uct_tcp_iface {
    uct_base_iface_t super;

    /* Times are in ucs_ticks(). */
    atomic_uint num_live; /* links that are no longer idle */
    atomic_int has_work;  /* staged or due may not be empty */
    _Atomic uint64_t progress_at;
    uint64_t sent_at;
    uint64_t polled_at;
    uint64_t quiet_for; /* after polled_at, while a tight loop need look at no socket */
    uint64_t epoll_at;
    uint64_t active_until;
    uint64_t usec;
    uct_tcp_link_t *busiest; /* the last to receive */
    unsigned streak;         /* how many times in a row */
    atomic_int batching;     /* more records follow the one being delivered */
    int epoll_fd;
    char *inbox;

    ucs_list_link_t staged; /* links whose stage waits for progress, or for flush_timer */
    ucs_list_link_t due;    /* links that wait for progress to call writable() or failed() */
    ucs_async_timer_t flush_timer;
    uct_tcp_stage_t spare;
    char *reserved;
    int wake_fd;
    int armed;
    int woken;

    uct_tcp_agent_t agent;
    uct_tcp_acceptor_t acceptor;
    ucs_list_link_t offers; /* dialogs that wait for CHOSEN */
    uct_tcp_alarm_t watchdog;
    double keepalive;
    pid_t pid;
    uct_tcp_host_t host;
    uct_tcp_iface_address_t address;
} uct_tcp_iface_t;

extern ucs_config_global_list_entry_t uct_tcp_config_table;

static inline uct_tcp_iface_t *uct_tcp_iface(const uct_tcp_link_t *link)
{
    return (uct_tcp_iface_t *)link->super.iface;
}

/* connect.c; all with the async context held. */
ucs_status_t uct_tcp_link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                 uct_link_t **link_p);
void uct_tcp_dial_start(uct_tcp_link_t *link);
void uct_tcp_dial_explain(const uct_tcp_link_t *link, char *reason, size_t size);
void uct_tcp_dial_free(uct_tcp_link_t *link);
void uct_tcp_answer(uct_tcp_dialog_t *dialog, uct_tcp_event_t event);

/* link.c; the first five with the async context held. */
uct_tcp_link_t *uct_tcp_link_new(uct_tcp_iface_t *iface, uint64_t remote_id);
void uct_tcp_link_set_state(uct_tcp_link_t *link, uct_tcp_link_state_t state);
void uct_tcp_link_attach(uct_tcp_link_t *link, int tx_fd, int rx_fd);
void uct_tcp_link_break(uct_tcp_link_t *link, int error);
void uct_tcp_watchdog(void *iface);
/* Returns 0 or an errno value. */
int uct_tcp_link_watch(uct_tcp_link_t *link, int operation);
void uct_tcp_link_fail(uct_tcp_link_t *link, int error);
void uct_tcp_linger(uct_tcp_iface_t *iface);

/* send.c; the last four with the async context held. */
ucs_status_t uct_tcp_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                          const void *payload, size_t length);
void *uct_tcp_reserve(uct_link_t *link, size_t max_length);
ucs_status_t uct_tcp_commit(uct_link_t *link, unsigned id, size_t length);
/* Returns whether everything has left. */
int uct_tcp_flush(uct_tcp_link_t *link);
void uct_tcp_flush_or_delegate(uct_tcp_link_t *link);
void uct_tcp_flush_all(void *iface);
void uct_tcp_drop_stage(uct_tcp_link_t *link);

/* receive.c. Returns the number of reads that brought something, or -1 if the link is gone. */
int uct_tcp_receive(uct_tcp_link_t *link);

/* progress.c; uct_tcp_make_due() with the async context held. */
unsigned uct_tcp_progress(void *iface);
void uct_tcp_make_due(uct_tcp_link_t *link);
ucs_status_t uct_tcp_event_arm(uct_base_iface_t *iface, unsigned events);

#endif
