#include <ucp/core/worker.h>

#include <ucp/rma/rma.h>
#include <ucp/tag/tag.h>
#include <ucp/wireup/wireup.h>
#include <ucs/time/time.h>

#include <sched.h>

#define MIN_PATIENCE 16

/* A time, since polls differ a hundredfold in cost. Several must fit in YIELD_KEPT. */
#define LONG_SPIN (40 * UCS_NSEC_PER_USEC)

/* A yield that lasts this long ran someone else; one past the second ran a whole time slice. */
#define YIELD_TAKEN (2 * UCS_NSEC_PER_USEC)
#define YIELD_KEPT  (500 * UCS_NSEC_PER_USEC)

static void close_refused_links(uct_base_iface_t *iface)
{
    uct_link_t *link, *next;

    ucs_async_block(iface->async);
    HASH_ITER(hh, iface->links, link, next) {
        if (link->is_refused) {
            uct_link_close(link);
        }
    }
    ucs_async_unblock(iface->async);
}

static void close_rejected_peers(ucp_worker_t *worker)
{
    ucp_peer_t *peer;

    worker->has_rejected_peers = 0;
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        close_refused_links(worker->lanes[i].iface);
    }
    ucs_list_for_each(peer, &worker->peers, in_worker) {
        if (peer->rejection != UCS_OK && peer->status == UCS_OK) {
            /* Its callbacks may change the list, so any others wait for the next progress. */
            worker->has_rejected_peers = 1;
            ucp_worker_want_chores(worker);
            ucp_peer_close(peer, peer->rejection);
            return;
        }
    }
}

static UCS_F_NOINLINE unsigned do_chores(ucp_worker_t *worker)
{
    unsigned count = 0;

    atomic_store_explicit(&worker->has_chores, 0, memory_order_relaxed);
    if (worker->late_receive != NULL) {
        ucp_tag_match_late(worker);
        count++;
    }
    for (; !ucs_list_is_empty(&worker->postponed); count++) {
        ucp_request_t *req = ucs_list_head(&worker->postponed, ucp_request_t, link);

        ucs_list_del(&req->link);
        ucp_request_complete(req, req->iter.status);
    }
    ucp_rma_send_acks(worker);
    if (!ucs_list_is_empty(&worker->slow_targets)) {
        count += ucp_rma_take_over(worker);
    }
    if (!ucs_list_is_empty(&worker->resting)) {
        ucp_send_resume_resting(worker);
        count++;
    }
    if (worker->has_rejected_peers) {
        close_rejected_peers(worker);
        count++;
    }
    if (worker->cm != NULL) {
        count += ucp_cm_events_handle(worker);
    }
    return count;
}

/*
 * The peer that we wait for may need this core. If a yield goes to another poller, which soon gives
 * it back, we yield early; if it goes to work that keeps it, we spin for long. One that goes to
 * nobody says little, since the scheduler often ignores a yield.
 */
static UCS_F_NOINLINE void offer_core(ucp_worker_t *worker)
{
    ucs_time_t start = ucs_get_time();

    worker->idle_countdown = worker->patience;
    worker->idle_since = worker->idle_since ? worker->idle_since : start;
    if (worker->patience == UCP_WORKER_MAX_PATIENCE && start - worker->idle_since < LONG_SPIN) {
        return;
    }

    ucp_worker_unlock(worker);
    sched_yield();
    ucs_time_t away = ucs_get_time() - start;
    ucp_worker_lock(worker);

    if (away > YIELD_KEPT) {
        worker->patience = UCP_WORKER_MAX_PATIENCE;
    } else if (away > YIELD_TAKEN) {
        worker->patience = MIN_PATIENCE;
    } else if (worker->patience < UCP_WORKER_MAX_PATIENCE) {
        worker->patience += MIN_PATIENCE;
    }
    worker->idle_countdown = worker->patience;
    worker->idle_since = 0;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    unsigned count = 0;

    ucp_worker_lock(worker);
    if (ucs_likely(!worker->in_progress)) {
        worker->in_progress = 1;
        count = uct_worker_progress(worker->uct);
        if (ucs_unlikely(atomic_load_explicit(&worker->has_chores, memory_order_relaxed))) {
            count += do_chores(worker);
        }
        worker->in_progress = 0;

        if (count > 0) {
            worker->idle_countdown = worker->patience;
            worker->idle_since = 0;
        } else if (ucs_unlikely(--worker->idle_countdown == 0)) {
            offer_core(worker);
        }
    }
    ucp_worker_unlock(worker);
    return count;
}

ucs_status_t ucp_worker_complete(ucp_worker_t *worker, ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (!UCS_PTR_IS_PTR(request)) {
        return status;
    }

    ucp_worker_lock(worker);
    int is_callback = worker->in_progress;
    ucp_worker_unlock(worker);

    /* Nothing can progress under a callback, so there the operation is left to finish later. */
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS && !is_callback) {
        ucp_worker_progress(worker);
    }
    ucp_request_free(request);
    return status;
}
