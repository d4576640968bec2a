/* Many to one, and all to all. Each rank drives several workers, since there are only two cores. */
#include "cases.h"
#include "window.h"

#define WORKERS 4

static ucp_worker_h workers[WORKERS];
static ucp_ep_h eps[WORKERS][WORKERS]; /* from one of ours to one of theirs */

static void progress_all(void)
{
    for (int i = 0; i < WORKERS; i++) {
        ucp_worker_progress(workers[i]);
    }
}

static void prepare(const loop_t *loop, const char *transport)
{
    connect_pair(loop, transport);
    for (int i = 0; i < WORKERS && workers[i] == NULL; i++) {
        workers[i] = peer_create_worker();
    }
    pair_progress = progress_all;
    for (int i = 0; i < WORKERS * WORKERS && eps[i / WORKERS][i % WORKERS] == NULL; i++) {
        eps[i / WORKERS][i % WORKERS] = peer_trade_ep(workers[i / WORKERS], workers[i % WORKERS]);
    }
}

static void await(ucs_status_ptr_t request, int num_workers)
{
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS) {
        for (int i = 0; i < num_workers; i++) {
            ucp_worker_progress(workers[i]);
        }
    }
    peer_wait(request);
}

/* A window's messages go from each sender in turn, and then to the next receiver. */
static void exchange(const loop_t *loop, bool sends, bool receives, int receivers)
{
    ucs_status_ptr_t sent[LOOP_MAX_WINDOW] = {NULL}, received[LOOP_MAX_WINDOW] = {NULL};

    for (uint64_t start = loop->first; start < loop->end; start += loop->window) {
        uint64_t end = loop_window_end(loop, start);

        for (uint64_t n = start; receives && n < end; n++) {
            received[n - start] =
                ucp_tag_recv_nbx(workers[n / WORKERS % receivers], loop->in + loop_offset(loop, n),
                                 loop->size, n % WORKERS, UINT64_MAX, &single);
        }
        for (uint64_t n = start; sends && n < end; n++) {
            sent[n - start] = ucp_tag_send_nbx(eps[n % WORKERS][n / WORKERS % receivers],
                                               loop_fill(loop, loop->out + loop_offset(loop, n), n),
                                               loop->size, n % WORKERS, &single);
        }
        for (uint64_t n = start; n < end; n++) {
            await(sent[n - start], WORKERS);
            if (receives) {
                await(received[n - start], receivers);
                loop_check(loop, loop->in + loop_offset(loop, n), n);
            }
        }
    }
}

static void many_to_one(const loop_t *loop)
{
    exchange(loop, pair_rank == 0, pair_rank == 1, 1);
}

static void all_to_all(const loop_t *loop)
{
    exchange(loop, true, true, WORKERS);
}

const loop_case_t crowd_cases[] = {
    {"tag/to-one", prepare, many_to_one},
    {"tag/to-all", prepare, all_to_all},
    {NULL, NULL, NULL},
};
