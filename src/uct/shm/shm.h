#ifndef UCT_SHM_SHM_H
#define UCT_SHM_SHM_H

#include <uct/base/iface.h>
#include <uct/base/segment.h>
#include <uct/shm/layout.h>

#define UCT_SHM_CACHED_MAPPINGS 4
#define UCT_SHM_MIN_TIMED_COPY  2048
#define UCT_SHM_FIRST_LIMIT     (4096 - sizeof(uct_shm_slot_t))
#define UCT_SHM_RING_BUDGET     (8ul << 20) /* by which a writer's rings may grow for speed alone */

typedef struct uct_shm_link {
    uct_link_t super;

    /* Our ring in the peer's inbox, claimed at the first send. */
    struct {
        uct_shm_slot_t *slot;
        uint32_t head;
        uint32_t last_size;
        uint32_t end; /* records fit up to here without another look at the tail */
        uint64_t stamp;
        uint32_t limit;  /* how much of the ring is in use */
        uint32_t wanted; /* the room that a blocked link waits for */
        unsigned bulk_copies;
        int votes; /* for going past the cache */
        ucs_time_t cached_cost;
        ucs_time_t wrapped_at;
        size_t unpolled;     /* bytes of laps that ended */
        unsigned polls;      /* since the interface had polled this often */
        uint64_t idle_stamp; /* the next stamp, as it was at idle_since */
        ucs_time_t idle_since;
        int has_grown; /* and still has pages to give back */
        unsigned index;
        uct_segment_t segment;
    } tx;

    /* The peer's ring in our inbox, found at its first record. */
    struct {
        uct_shm_slot_t *slot;
        uint32_t tail;
        uint32_t return_at; /* the tail that is next worth telling the writer */
        uint64_t stamp;
        uint64_t dry_stamp;     /* the stamp that was awaited when the ring last ran dry */
        uint64_t unanswered;    /* records since we last sent one, */
        uint64_t answer_stamp;  /* which had this stamp */
        ucs_time_t rests_until; /* or 0 */
        uint64_t idle_stamp;    /* the stamp that was awaited at idle_since */
        unsigned idle_since;
        unsigned index;
    } rx;

    ucs_list_link_t in_polled;
    ucs_list_link_t in_blocked;
    ucs_list_link_t in_sweep;

    uct_segment_t peer; /* its header; not attached if it had already gone */
    ucs_status_t error; /* a fault on our side, for progress to report */
    const char *reason;

    ucs_ternary_auto_value_t cross_memory; /* UCS_TRY until tested */
    uct_mapping_t mappings[UCT_SHM_CACHED_MAPPINGS];
    unsigned next_mapping;
} uct_shm_link_t;

typedef struct uct_shm_iface {
    uct_base_iface_t super;
    uct_shm_header_t *header;
    unsigned polls;
    unsigned num_polled;
    ucs_list_link_t polled;
    ucs_list_link_t blocked;
    ucs_list_link_t sweep; /* every link, next to be looked at first */
    size_t ring_bytes;     /* by which our rings have grown */

    uct_segment_t inbox;
    uint64_t host;    /* uct_segment_domain() */
    uint64_t network; /* the network namespace, which wake-ups cannot leave */
    int cross_memory;
    int has_quick_copies; /* so that no link is ever distant */

    int wakeup_fd;
    int waker_fd;
    ucs_async_timer_t watch; /* looks for dead peers */
} uct_shm_iface_t;

static inline uct_shm_iface_t *uct_shm_iface(const uct_shm_link_t *link)
{
    return (uct_shm_iface_t *)link->super.iface;
}

static inline uct_shm_header_t *uct_shm_peer(const uct_shm_link_t *link)
{
    return link->peer.address;
}

static inline int uct_shm_peer_is_alive(const uct_shm_link_t *link)
{
    const uct_shm_header_t *peer = uct_shm_peer(link);

    return peer != NULL && uct_life_is_held(&peer->life);
}

/* link.c */
ucs_status_t uct_shm_link_create(uct_shm_iface_t *iface, uint64_t id, int inbox,
                                 uct_shm_link_t **link_p);
/* Claims a slot in the peer's inbox. Returns 0 after noting the failure for progress. */
int uct_shm_link_claim(uct_shm_link_t *link);
void uct_shm_link_break(uct_shm_link_t *link, ucs_status_t status, const char *reason);

/* send.c */
ucs_status_t uct_shm_send(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                          const void *payload, size_t length);
void *uct_shm_reserve(uct_link_t *link, size_t length);
ucs_status_t uct_shm_commit(uct_link_t *link, unsigned id, size_t length);
void uct_shm_ring_doorbell(uct_shm_link_t *link);
/* Moves tx.end so that `size` bytes of ring fit, if that can be done now. */
int uct_shm_make_room(uct_shm_link_t *link, size_t size);
/* Gives back the pages of a grown ring, once it has been unused for a while. */
void uct_shm_shrink_if_idle(uct_shm_link_t *link);

/* progress.c */
unsigned uct_shm_progress(void *arg);
int uct_shm_has_record(const uct_shm_link_t *link);

/* copy.c */
ucs_status_t uct_shm_copy(uct_link_t *link, void *local, const uct_region_t *remote, size_t length,
                          uct_copy_direction_t direction);

/* wakeup.c */
ucs_status_t uct_shm_event_fd(uct_base_iface_t *iface, int *fd_p);
int uct_shm_has_work(uct_base_iface_t *iface);
ucs_status_t uct_shm_event_arm(uct_base_iface_t *iface, unsigned events);
ucs_status_t uct_shm_wakeup_init(uct_shm_iface_t *iface);
void uct_shm_wakeup_cleanup(uct_shm_iface_t *iface);
/* Makes sure that the next progress after a peer's death, or a sleeper, learns of it. */
void uct_shm_watch_links(uct_shm_iface_t *iface);
/* Wakes the peer if it sleeps for one of `causes`. The caller has fenced what it wrote. */
void uct_shm_wake(uct_shm_link_t *link, unsigned causes);

#endif
