#ifndef UCP_CORE_WORKER_H
#define UCP_CORE_WORKER_H

#include <ucp/core/context.h>
#include <ucp/tag/match.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/stats/stats.h>

/* Empty polls between two looks at the clock, while no other poller wants the core. */
#define UCP_WORKER_MAX_PATIENCE 128

typedef struct ucp_ep ucp_ep_t;
typedef struct ucp_peer ucp_peer_t;
typedef struct ucp_request ucp_request_t;
typedef struct ucp_am_handler ucp_am_handler_t;
typedef struct ucp_offload ucp_offload_t;

typedef enum {
    UCP_PROTOCOL_EAGER,
    UCP_PROTOCOL_RENDEZVOUS,
    UCP_PROTOCOL_PUT,
    UCP_PROTOCOL_GET,
    UCP_PROTOCOL_ATOMIC,
    UCP_PROTOCOL_LAST
} ucp_protocol_t;

/* One of a worker's interfaces, with the thresholds of all that go through it. */
typedef struct ucp_lane {
    uct_link_limits_t limits;
    struct {
        uint64_t messages;
        uint64_t bytes;
    } sent[UCP_PROTOCOL_LAST];
    uct_base_iface_t *iface;
    struct ucp_worker *worker;
    const ucp_resource_t *resource;
    ucs_stats_node_t *stats;
    int has_shown_protocols;
} ucp_lane_t;

typedef struct ucp_worker {
    uint64_t features;
    uint64_t unlocked_features; /* the same, or none if it is shared; fast paths test only this */
    int is_shared;              /* by threads, which then take the lock */
    int in_progress;
    int is_armed;
    unsigned idle_countdown;
    unsigned patience;
    ucs_time_t idle_since; /* 0 until the countdown first runs out */
    atomic_int has_chores;
    uct_worker_h uct;

    ucs_mpool_t requests;
    ucs_mpool_t small_descs;
    ucp_tag_queue_t posted;
    ucp_tag_queue_t unexpected;
    ucp_request_t *late_receive; /* takes an unexpected message, but not in the call that made it */
    ucp_offload_t *offload;      /* NULL unless a lane matches tags */
    ucp_am_handler_t *am_handlers;
    unsigned num_am_handlers;
    size_t am_alignment;

    ucp_ids_t request_ids;
    uint32_t request_generation;

    size_t backlog; /* bytes; see proto/backlog.h */
    size_t backlog_peak;
    void *spares[2]; /* large blocks that it had */
    int holds_senders;
    int guards_memory; /* another thread may unmap while this worker serves an access */

    ucp_ep_t *eps_by_connection;
    ucs_list_link_t peers;
    int has_rejected_peers;
    ucs_list_link_t unsettled;    /* peers that a flush may have to wait for */
    ucs_list_link_t owed_acks;    /* peers whose writes were served in this progress */
    ucs_list_link_t slow_targets; /* peers with gets that we could also do ourselves */
    ucs_list_link_t resting;      /* peers whose queue goes on in the next progress */
    ucs_list_link_t held_descs;   /* messages that the user holds */
    ucs_list_link_t postponed;    /* finished requests, each with its status in its iterator */
    ucs_list_link_t ready_streams;

    uct_cm_h cm;               /* opened on first use */
    ucs_list_link_t cm_events; /* under async */
    ucs_list_link_t listeners;
    uint64_t client_id;

    int epoll_fd;
    int owns_epoll_fd;
    int signal_fd;
    atomic_uint unwatched_waits; /* that will sleep at once */

    ucp_context_t *context;
    uint64_t id;
    ucs_thread_mode_t thread_mode;
    pthread_mutex_t lock; /* recursive, since callbacks make calls */
    ucs_async_context_t async;
    ucs_stats_node_t *stats;
    char name[UCP_ENTITY_NAME_MAX];
    unsigned num_lanes;
    ucp_lane_t lanes[UCP_MAX_LANES];
} ucp_worker_t;

static UCS_F_ALWAYS_INLINE void ucp_worker_lock(ucp_worker_t *worker)
{
    if (ucs_unlikely(worker->is_shared)) {
        pthread_mutex_lock(&worker->lock);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_worker_unlock(ucp_worker_t *worker)
{
    if (ucs_unlikely(worker->is_shared)) {
        pthread_mutex_unlock(&worker->lock);
    }
}

/* Unlocks, and passes a call's result on. */
static UCS_F_ALWAYS_INLINE void *ucp_worker_leave(ucp_worker_t *worker, void *result)
{
    ucp_worker_unlock(worker);
    return result;
}

static inline void ucp_worker_want_chores(ucp_worker_t *worker)
{
    atomic_store_explicit(&worker->has_chores, 1, memory_order_relaxed);
    /* Another thread may be asleep on the worker, and no link will wake it for this. */
    if (ucs_unlikely(worker->is_armed) && !worker->in_progress) {
        worker->is_armed = 0;
        ucp_worker_signal(worker);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_lane_count(ucp_lane_t *lane, ucp_protocol_t protocol,
                                               size_t bytes)
{
    lane->sent[protocol].messages++;
    lane->sent[protocol].bytes += bytes;
}

/* For a call whose feature was not given to ucp_init. */
ucs_status_t ucp_refuse_feature(uint64_t feature) __attribute__((cold));

ucs_status_t ucp_wakeup_init(ucp_worker_t *worker, const ucp_worker_params_t *params);
void ucp_wakeup_cleanup(ucp_worker_t *worker);

/* Progresses until the result of a nonblocking call is complete, and frees it. */
ucs_status_t ucp_worker_complete(ucp_worker_t *worker, ucs_status_ptr_t request);

#endif
