/* Opens, connects and closes a thread's UCP objects. */
#include <tools/perf/ucp.h>

#include <stdlib.h>
#include <string.h>

static bool succeeded(perf_thread_t *thread, ucs_status_t status, const char *action)
{
    return status == UCS_OK ||
           perf_refuse(thread->run->refusal, "cannot %s: %s", action, ucs_status_string(status));
}

static uint64_t features(const perf_run_t *run)
{
    uint64_t wakeup = run->params->flags & (PERF_WAKEUP | PERF_SLEEP) ? UCP_FEATURE_WAKEUP : 0;

    switch (run->test->op) {
    case PERF_OP_AM:
        return wakeup | UCP_FEATURE_AM;
    case PERF_OP_TAG:
    case PERF_OP_TAG_SYNC:
        return wakeup | UCP_FEATURE_TAG;
    case PERF_OP_STREAM:
        return wakeup | UCP_FEATURE_STREAM;
    case PERF_OP_PUT:
    case PERF_OP_GET:
        return wakeup | UCP_FEATURE_RMA;
    default:
        return wakeup | (perf_params_size(run->params) == sizeof(uint32_t) ? UCP_FEATURE_AMO32
                                                                           : UCP_FEATURE_AMO64);
    }
}

static ucs_status_t open_context(perf_ucp_t *ucp)
{
    const perf_run_t *run = ucp->thread->run;
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = features(run),
        .mt_workers_shared = run->params->threads > 1,
    };

    if (ucp->thread->index > 0) {
        ucp->context = ((perf_ucp_t *)run->threads[0].state)->context;
        return UCS_OK;
    }
    return ucp_init(&params, NULL, &ucp->context);
}

static ucs_status_t open_worker(perf_ucp_t *ucp)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = ucp->thread->run->params->thread_mode};
    ucp_address_t *address;
    size_t length;

    ucs_status_t status = ucp_worker_create(ucp->context, &params, &ucp->worker);
    if (status == UCS_OK) {
        cli_require(ucp_worker_get_address(ucp->worker, &address, &length), "get the address");
        memcpy(perf_thread_blob(ucp->thread, PERF_BLOB_ADDRESS, length), address, length);
        ucp_worker_release_address(ucp->worker, address);
    }
    return status;
}

static ucs_status_t alloc_buffer(perf_ucp_t *ucp, perf_buffer_t *buffer, ucs_memory_type_t type,
                                 uint32_t iov_flag)
{
    perf_buffer_init(buffer, ucp->thread->run->params, type, ucp->flags & iov_flag);
    return perf_buffer_alloc_ucp(buffer, ucp->context);
}

static ucs_status_t pack_key(perf_ucp_t *ucp)
{
    size_t length;
    void *key;

    if (!perf_op_is_one_sided(ucp->thread->run->test->op)) {
        return UCS_OK;
    }
    ucs_status_t status = ucp_rkey_pack(ucp->context, ucp->thread->recv.ucp_memh, &key, &length);
    if (status == UCS_OK) {
        memcpy(perf_thread_blob(ucp->thread, PERF_BLOB_KEY, length), key, length);
        ucp_rkey_buffer_release(key);
    }
    return status;
}

static bool make_header(perf_ucp_t *ucp)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    const perf_run_t *run = ucp->thread->run;

    if (run->test->op != PERF_OP_AM) {
        return true;
    }
    cli_require(ucp_worker_query(ucp->worker, &attr), "query the worker");
    if (run->params->header_size > attr.max_am_header) {
        return perf_refuse(run->refusal, "a header has at most %zu bytes; lower -H",
                           attr.max_am_header);
    }
    ucp->header_size = run->params->header_size;
    ucp->header = cli_calloc(ucp->header_size, 1);
    perf_pattern_fill(ucp->header, ucp->header_size, 0, 0);
    return true;
}

static bool open_thread(perf_thread_t *thread)
{
    const perf_params_t *params = thread->run->params;
    perf_ucp_t *ucp = cli_calloc(1, sizeof(*ucp));

    thread->state = ucp;
    ucp->thread = thread;
    ucp->flags = params->flags;
    ucp->window = params->window;
    ucp->size = perf_params_size(params);
    return succeeded(thread, open_context(ucp), "create a context") &&
           succeeded(thread, open_worker(ucp), "create a worker") && make_header(ucp) &&
           succeeded(thread, alloc_buffer(ucp, &thread->send, params->send_memory, PERF_SEND_IOV),
                     "allocate the send buffer") &&
           succeeded(thread, alloc_buffer(ucp, &thread->recv, params->recv_memory, PERF_RECV_IOV),
                     "allocate the receive buffer") &&
           succeeded(thread, pack_key(ucp), "pack a key") &&
           succeeded(thread, perf_ucp_prepare(ucp), "set a message handler");
}

static void on_peer_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    perf_run_t *run = arg;

    (void)ep;
    if (!atomic_load(&run->closing)) {
        cli_fatal("the connection to the peer failed: %s", ucs_status_string(status));
    }
}

static void name_transport(perf_thread_t *thread, ucp_ep_h ep)
{
    ucp_transport_entry_t entry;
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {&entry, 1, sizeof(entry)}};

    if (ucp_ep_query(ep, &attr) == UCS_OK && attr.transports.num_entries > 0) {
        snprintf(thread->transport, sizeof(thread->transport), "%s/%s", entry.transport_name,
                 entry.device_name);
    }
}

static bool connect_thread(perf_thread_t *thread)
{
    perf_ucp_t *ucp = thread->state;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = thread->peer_blobs[PERF_BLOB_ADDRESS],
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_peer_error, .arg = thread->run},
    };

    if (ucp->flags & PERF_ERROR_HANDLING) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }
    ucp->target = thread->peer_card.target;
    if (!succeeded(thread, ucp_ep_create(ucp->worker, &params, &ucp->ep), "reach the peer")) {
        return false;
    }
    name_transport(thread, ucp->ep);
    return !perf_op_is_one_sided(thread->run->test->op) ||
           succeeded(thread,
                     ucp_ep_rkey_unpack(ucp->ep, thread->peer_blobs[PERF_BLOB_KEY], &ucp->rkey),
                     "unpack the peer's key");
}

static unsigned progress(perf_thread_t *thread)
{
    return ucp_worker_progress(((perf_ucp_t *)thread->state)->worker);
}

static void destroy_key(perf_ucp_t *ucp)
{
    if (ucp->rkey) {
        ucp_rkey_destroy(ucp->rkey);
        ucp->rkey = NULL;
    }
}

static void disconnect_thread(perf_thread_t *thread)
{
    perf_ucp_t *ucp = thread->state;

    destroy_key(ucp);
    /* Everything has arrived, and the peer may close first, so the status says nothing new. */
    perf_ucp_wait(ucp, ucp_ep_close_nbx(ucp->ep, &(ucp_request_param_t){0}));
}

static void close_side(perf_ucp_t *ucp, perf_ucp_side_t *side, const perf_buffer_t *buffer)
{
    if (buffer->base) {
        ucp_mem_unmap(ucp->context, buffer->ucp_memh);
    }
    free(side->slots);
    free(side->iovs);
}

static void close_thread(perf_thread_t *thread)
{
    perf_ucp_t *ucp = thread->state;

    destroy_key(ucp);
    if (ucp->worker) {
        ucp_worker_destroy(ucp->worker);
    }
    close_side(ucp, &ucp->tx, &thread->send);
    close_side(ucp, &ucp->rx, &thread->recv);
    if (ucp->context && thread->index == 0) {
        ucp_cleanup(ucp->context);
    }
    free(ucp->header);
    free(ucp);
}

const perf_backend_t perf_ucp_backend = {
    .open = open_thread,
    .connect = connect_thread,
    .progress = progress,
    .flush = perf_ucp_flush,
    .loop = perf_ucp_loop,
    .disconnect = disconnect_thread,
    .close = close_thread,
};
