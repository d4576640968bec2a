#include <ucp/core/worker.h>

#include <ucp/core/desc.h>
#include <ucp/core/ep.h>
#include <ucp/proto/backlog.h>
#include <ucp/tag/offload.h>
#include <ucp/tag/tag.h>
#include <ucp/wireup/wireup.h>
#include <ucs/sys/sys.h>

#define MAX_AM_ALIGNMENT (1 * UCS_MBYTE)

static const char *const counter_names[2 * UCP_PROTOCOL_LAST] = {
    "eager_messages", "eager_bytes",  "rendezvous_messages", "rendezvous_bytes", "put_messages",
    "put_bytes",      "get_messages", "get_bytes",           "atomic_messages",  "atomic_bytes"};
static const ucs_stats_class_t worker_class = {"worker", 0, NULL};
static const ucs_stats_class_t lane_class = {"transport", 2 * UCP_PROTOCOL_LAST, counter_names};

ucs_status_t ucp_refuse_feature(uint64_t feature)
{
    static const char *const names[] = {"TAG", "RMA", "AMO32", "AMO64", "WAKEUP", "STREAM", "AM"};

    return ucp_refuse("this call needs UCP_FEATURE_%s, which was not given to ucp_init",
                      names[__builtin_ctzll(feature)]);
}

static ucs_status_t open_lane(ucp_worker_t *worker, const ucp_resource_t *resource,
                              const ucp_worker_params_t *worker_params)
{
    const uct_transport_t *transport = resource->transport;
    ucp_lane_t *lane = &worker->lanes[worker->num_lanes];
    uct_iface_owner_t owner = {&ucp_link_client, lane, worker->id};
    uct_iface_params_t params = {.field_mask =
                                     UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
                                 .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device = {transport->name, resource->devices}};
    uct_iface_h iface;

    if (worker_params->field_mask & UCP_WORKER_PARAM_FIELD_CPU_MASK) {
        params.field_mask |= UCT_IFACE_PARAM_FIELD_CPU_MASK;
        params.cpu_mask = worker_params->cpu_mask;
    }
    if (worker->features & UCP_FEATURE_TAG) {
        ucp_offload_set_callbacks(lane, &params);
    }
    ucs_status_t status =
        uct_iface_open_for(&owner, resource->md, worker->uct, &params, resource->config, &iface);
    if (status != UCS_OK) {
        return status;
    }

    size_t rendezvous = transport->device_type == UCT_DEVICE_TYPE_NET
                            ? worker->context->rendezvous.inter
                            : worker->context->rendezvous.intra;
    lane->limits = uct_base_iface(iface)->limits;
    if (rendezvous != UCS_MEMUNITS_AUTO) {
        lane->limits.rendezvous = lane->limits.rendezvous_am = lane->limits.rendezvous_distant =
            rendezvous;
    }
    lane->iface = uct_base_iface(iface);
    if (lane->iface->tags != NULL) {
        lane->limits.whole = ucs_min(lane->limits.whole, (size_t)UCP_OFFLOAD_MAX_EAGER);
        /* Only as a rendezvous can the device place a longer message. */
        lane->limits.rendezvous =
            rendezvous == UCS_MEMUNITS_AUTO ? lane->limits.whole + 1 : rendezvous;
    }
    lane->worker = worker;
    lane->resource = resource;
    lane->stats = ucs_stats_node_create(&lane_class, worker->stats, &lane->sent[0].messages, "%s",
                                        transport->name);
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    worker->num_lanes++;
    return UCS_OK;
}

/* A transport that fails has said why. Unless the user named it, the others may be enough. */
static ucs_status_t open_lanes(ucp_worker_t *worker, const ucp_worker_params_t *params)
{
    const ucp_context_t *context = worker->context;
    ucs_status_t failure = UCS_OK;

    for (unsigned i = 0; i < context->num_resources; i++) {
        ucs_status_t status = open_lane(worker, &context->resources[i], params);

        if (status != UCS_OK && context->resources[i].is_requested) {
            return status;
        }
        failure = status == UCS_OK ? failure : status;
    }
    return worker->num_lanes > 0 ? UCS_OK : failure;
}

static ucs_status_t read_params(ucp_worker_t *worker, const ucp_worker_params_t *params)
{
    size_t alignment = UCP_PARAM(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, am_alignment, 1);

    worker->thread_mode =
        UCP_PARAM(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, thread_mode, UCS_THREAD_MODE_SINGLE);
    if (worker->thread_mode >= UCS_THREAD_MODE_LAST) {
        return ucp_refuse("cannot create a worker: %d is not a thread mode", worker->thread_mode);
    }
    if (!ucs_is_pow2(alignment) || alignment > MAX_AM_ALIGNMENT) {
        return ucp_refuse("am_alignment is a power of two up to %llu, not %zu", MAX_AM_ALIGNMENT,
                          alignment);
    }
    worker->is_shared = worker->thread_mode == UCS_THREAD_MODE_MULTI;
    worker->unlocked_features = worker->is_shared ? 0 : worker->features;
    worker->guards_memory = worker->is_shared || worker->context->is_shared;
    worker->am_alignment = alignment;
    worker->client_id = UCP_PARAM(params, UCP_WORKER_PARAM_FIELD_CLIENT_ID, client_id, 0);
    ucp_set_name(worker->name, UCP_PARAM(params, UCP_WORKER_PARAM_FIELD_NAME, name, NULL), worker);
    return UCS_OK;
}

/* What cannot fail, so that a worker can be destroyed from any later point. */
static void init_empty(ucp_worker_t *worker, ucp_context_t *context)
{
    ucs_list_link_t *lists[] = {
        &worker->posted.list,   &worker->unexpected.list, &worker->peers,      &worker->unsettled,
        &worker->owed_acks,     &worker->slow_targets,    &worker->held_descs, &worker->postponed,
        &worker->ready_streams, &worker->cm_events,       &worker->listeners,  &worker->resting};

    for (size_t i = 0; i < ucs_static_array_size(lists); i++) {
        ucs_list_head_init(lists[i]);
    }
    worker->context = context;
    worker->features = context->features;
    worker->id = ucs_random_u64() | 1;
    worker->idle_countdown = worker->patience = UCP_WORKER_MAX_PATIENCE;
    worker->epoll_fd = worker->signal_fd = -1;
    worker->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    worker->stats = ucs_stats_node_create(&worker_class, NULL, NULL, "%s", "worker");
    ucs_async_context_init(&worker->async, UCS_ASYNC_MODE_THREAD);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    if (params == NULL) {
        return ucp_refuse("ucp_worker_create needs parameters");
    }

    ucp_worker_t *worker = calloc(1, sizeof(*worker));
    ucs_status_t status;

    if (worker == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    init_empty(worker, context);
    if ((status = read_params(worker, params)) != UCS_OK ||
        (status = ucp_request_pool_init(worker)) != UCS_OK ||
        (status = ucp_desc_pool_init(worker)) != UCS_OK ||
        (status = uct_worker_create(&worker->async, worker->thread_mode, &worker->uct)) != UCS_OK ||
        (status = open_lanes(worker, params)) != UCS_OK ||
        (status = ucp_offload_init(worker)) != UCS_OK ||
        (status = ucp_wakeup_init(worker, params)) != UCS_OK) {
        ucp_worker_destroy(worker);
        return status;
    }
    *worker_p = worker;
    return UCS_OK;
}

/* Outstanding sends complete as cancelled, but no error handler runs. */
static void end_peers(ucp_worker_t *worker)
{
    UCS_LIST_HEAD(ended);
    ucp_peer_t *peer;
    ucp_ep_t *ep;

    ucs_list_for_each(peer, &worker->peers, in_worker) {
        ucs_list_for_each(ep, &peer->eps, in_peer) {
            ep->err_handler.cb = NULL;
        }
    }
    while (!ucs_list_is_empty(&worker->peers)) {
        peer = ucp_peer_hold(ucs_list_extract_head(&worker->peers, ucp_peer_t, in_worker));
        ucs_list_add_tail(&ended, &peer->in_worker);

        /* The link itself is closed with its interface, which may have more to deliver. */
        uct_link_t *link = peer->link;
        ucp_peer_fail(peer, UCS_ERR_CANCELED, NULL);
        while (!ucs_list_is_empty(&peer->eps)) {
            ucp_ep_release(ucs_list_head(&peer->eps, ucp_ep_t, in_peer));
        }
        peer->holders -= link != NULL;
        ucp_peer_put(peer);
    }

    /* Their messages hold the last peers. */
    ucp_tag_cleanup(worker);
    ucp_desc_free_all(&worker->held_descs);
}

void ucp_worker_destroy(ucp_worker_h worker)
{
    /* No request may end while a device still has its buffer. */
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        if (worker->lanes[i].iface->transport->stop != NULL) {
            worker->lanes[i].iface->transport->stop(worker->lanes[i].iface);
        }
    }
    end_peers(worker);
    ucp_listeners_cleanup(worker);
    ucp_wakeup_cleanup(worker);
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        uct_iface_close(&worker->lanes[i].iface->super);
        ucs_stats_node_destroy(worker->lanes[i].stats);
    }
    ucp_offload_cleanup(worker);
    ucs_stats_node_destroy(worker->stats);
    if (worker->uct != NULL) {
        uct_worker_destroy(worker->uct);
    }
    if (worker->requests.data != NULL) {
        ucs_mpool_cleanup(&worker->requests, 0);
    }
    if (worker->small_descs.data != NULL) {
        ucs_mpool_cleanup(&worker->small_descs, 0);
    }
    ucp_backlog_drop_spares(worker);
    ucp_ids_cleanup(&worker->request_ids);
    ucs_async_context_cleanup(&worker->async);
    pthread_mutex_destroy(&worker->lock);
    free(worker->am_handlers);
    free(worker);
}

ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr)
{
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = worker->thread_mode;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER) {
        attr->max_am_header = worker->features & UCP_FEATURE_AM ? UCP_AM_MAX_USER_HEADER : 0;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_NAME) {
        ucs_strncpy_safe(attr->name, worker->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING) {
        attr->max_debug_string = 128;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_ADDRESS) {
        unsigned flags = UCP_PARAM(attr, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS, address_flags, 0);
        return ucp_address_pack(worker, flags, &attr->address, &attr->address_length);
    }
    return UCS_OK;
}
