/*
 * dc_mlx5: one target receives for all links, and they share a few initiators. A link keeps one
 * until another needs it, and gives it up only when all that it posted has completed. So its
 * requests keep their order, and a failure, which ruins the initiator, harms no other link.
 *
 * A request to a dead peer keeps its initiator for seconds. Probes find many such peers at once, so
 * they have a pool of their own.
 */
#include <uct/ib/mlx5/tag.h>

#include <ucs/sys/math.h>

#include <stdlib.h>

#define TURN           32 /* requests that a link may post while others wait */
#define MAX_INITIATORS 1024
#define READS_BY_VERBS 4 /* verbs does not tell the limit for DC, which may be below RC's */

static uct_ib_queue_t *add_initiator(uct_mlx5_iface_t *iface, uct_mlx5_pool_t *pool)
{
    uct_ib_connection_t connection = iface->dc.connection;
    uct_ib_queue_t *queue = uct_mlx5_queue_create(iface, UCT_MLX5_DCI);

    if (queue == NULL) {
        return NULL;
    }
    if (!iface->queue_way->connect(&iface->site, &uct_mlx5_queue(queue)->ring.qp, &connection)) {
        uct_mlx5_queue_discard(queue);
        return NULL;
    }
    uct_mlx5_queue(queue)->pool = pool;
    pool->initiators[pool->count++] = queue;
    return queue;
}

static int is_idle(uct_ib_queue_t *queue)
{
    if (queue->link != NULL) {
        uct_ib_link_revoke(queue->link);
    }
    return queue->posted == queue->completed;
}

/* Its first request asks for a completion, since many links send only one. */
static void give(uct_ib_queue_t *queue, uct_ib_link_t *link)
{
    uct_ib_link_t *last = queue->link;

    if (last != NULL) {
        last->queue = NULL;
        if (uct_ib_link_is_waiting(last)) {
            uct_ib_link_make_due(last);
        }
    }
    ucs_list_del_init(&link->in_waiting);
    link->queue = queue;
    queue->link = link;
    queue->signals_next = 1;
    uct_mlx5_queue(queue)->turn_ends = queue->posted + TURN;
}

/* A link that is due has yet to use what it was given, or to learn that it must give way. */
static int can_be_taken(uct_ib_queue_t *queue)
{
    return is_idle(queue) && (queue->link == NULL || (queue->link->state == UCT_IB_LINK_UP &&
                                                      ucs_list_is_empty(&queue->link->in_due)));
}

/* The pool grows before it takes from a link, which then would have to take from another. */
static uct_ib_queue_t *find_free(uct_mlx5_pool_t *pool, uct_ib_link_t *link)
{
    uct_ib_queue_t *queue;

    if (pool->count > 0 && pool->initiators[0]->link == NULL) {
        return pool->initiators[0];
    }
    if (pool->count < pool->limit) {
        queue = add_initiator(uct_mlx5_iface(link), pool);
        if (queue != NULL || pool->count == 0) {
            uct_ib_link_check(link, queue != NULL, "create a DC initiator");
            return queue;
        }
        pool->limit = pool->count;
    }
    for (unsigned i = 0; i < pool->count; i++) {
        queue = pool->initiators[pool->next++ % pool->count];
        if (can_be_taken(queue)) {
            return queue;
        }
    }
    return NULL;
}

static void hand_over(uct_mlx5_pool_t *pool)
{
    while (pool->waiting != NULL && !ucs_list_is_empty(pool->waiting)) {
        uct_ib_link_t *link = ucs_list_head(pool->waiting, uct_ib_link_t, in_waiting);
        uct_ib_queue_t *queue = link->state == UCT_IB_LINK_UP ? find_free(pool, link) : NULL;

        if (queue != NULL) {
            give(queue, link);
            uct_ib_link_make_due(link);
        } else if (link->state == UCT_IB_LINK_UP) {
            return;
        }
        ucs_list_del_init(&link->in_waiting);
    }
}

void uct_mlx5_dc_hand_over(uct_mlx5_iface_t *iface)
{
    hand_over(&iface->dc.pools[0]);
    hand_over(&iface->dc.pools[1]);
}

/* From now on every request asks for a completion; those that are under way may not have. */
static void hurry_all(const uct_mlx5_pool_t *pool)
{
    for (unsigned i = 0; i < pool->count; i++) {
        uct_ib_queue_t *queue = pool->initiators[i];

        if (!is_idle(queue) && queue->signalled < queue->posted) {
            uct_ib_post_nothing(queue->link, 1);
        }
    }
}

/* Whether the link has more to post than a probe. */
static int has_work(const uct_ib_link_t *link)
{
    return !link->is_probing || link->refused > 0 || !ucs_list_is_empty(&link->backlog) ||
           link->owed >= uct_ib_iface(link)->window / 2;
}

static int take_turn(uct_ib_link_t *link)
{
    int only_probes = !has_work(link);
    uct_mlx5_pool_t *pool = &uct_mlx5_iface(link)->dc.pools[only_probes];
    uct_ib_queue_t *queue = link->queue;

    if (queue != NULL && only_probes && uct_mlx5_queue(queue)->pool != pool && is_idle(queue)) {
        queue->link = NULL;
        link->queue = NULL;
    } else if (queue != NULL) {
        queue->signals_next |= only_probes;
        return ucs_list_is_empty(uct_mlx5_queue(queue)->pool->waiting) ||
               queue->posted < uct_mlx5_queue(queue)->turn_ends;
    }
    if (ucs_list_is_empty(pool->waiting)) {
        if ((queue = find_free(pool, link)) != NULL) {
            give(queue, link);
            return 1;
        }
        hurry_all(pool);
    }
    if (ucs_list_is_empty(&link->in_waiting) || ((uct_mlx5_link_t *)link)->awaited != pool) {
        ucs_list_del(&link->in_waiting);
        ucs_list_add_tail(pool->waiting, &link->in_waiting);
        ((uct_mlx5_link_t *)link)->awaited = pool;
    }
    return 0;
}

static int create(uct_ib_link_t *link)
{
    const uct_mlx5_iface_t *iface = uct_mlx5_iface(link);

    link->own.qpn = iface->dc.target.number;
    link->own.dc_key = iface->site.dc_key;
    link->own.takes_long_sends = iface->site.packets > 0;
    return 1;
}

static int connect_link(uct_ib_link_t *link)
{
    struct mlx5_wqe_av *address = &((uct_mlx5_link_t *)link)->address;
    const uct_ib_path_t *path = &link->connection.path;

    if (!uct_mlx5_find_address(&uct_ib_iface(link)->port, path, address)) {
        return 0;
    }
    address->key.dc_key = htobe64(link->peer.dc_key);
    address->dqp_dct =
        htobe32((link->peer.qpn & UCT_MLX5_NUMBER_MASK) |
                (uct_mlx5_iface(link)->address_size == sizeof(*address) ? MLX5_EXTENDED_UD_AV : 0));
    return 1;
}

/* Another is made in its place when one is next needed. */
static void destroy(uct_ib_link_t *link, uct_ib_queue_t *queue)
{
    uct_mlx5_pool_t *pool = queue ? uct_mlx5_queue(queue)->pool : NULL;

    ucs_list_del_init(&link->in_waiting);
    for (unsigned i = 0; pool != NULL && i < pool->count; i++) {
        if (pool->initiators[i] == queue) {
            pool->initiators[i] = pool->initiators[--pool->count];
            uct_mlx5_queue_destroy(queue);
        }
    }
    uct_mlx5_tags_end_link(link);
}

/* Neither kind faces one peer, so each gets the whole offer, and the devices agree as they meet. */
static int start(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config,
                 const uct_mlx5_way_t *way)
{
    uct_mlx5_site_t *site = &iface->site;
    uct_ib_connection_t connection = uct_mlx5_loop(iface);
    unsigned log_reads =
        uct_mlx5_ifc_get(site->devx.capabilities, ifc_cmd_hca_cap_log_max_ra_req_dc);

    connection.reads = site->devx.uar ? 1u << ucs_min(log_reads, 4u) : READS_BY_VERBS;
    iface->dc.connection = connection;
    for (unsigned i = 0; i < ucs_static_array_size(iface->dc.pools); i++) {
        uct_mlx5_pool_t *pool = &iface->dc.pools[i];

        pool->limit = ucs_min(ucs_max(config->num_initiators, 1u), (unsigned)MAX_INITIATORS);
        pool->waiting = &iface->super.waiting[i];
        if ((pool->initiators = calloc(pool->limit, sizeof(void *))) == NULL) {
            return 0;
        }
    }

    /* Verbs does not tell whether the short form is allowed, so there it is assumed. */
    int is_compact = !connection.path.route.is_global &&
                     (!site->devx.uar || uct_mlx5_ifc_get(site->devx.capabilities,
                                                          ifc_cmd_hca_cap_compact_address_vector));
    iface->address_size = is_compact ? UCT_MLX5_AV_COMPACT_SIZE : sizeof(struct mlx5_wqe_av);
    return uct_mlx5_create(site, &iface->dc.target, way, UCT_MLX5_DCT, 0) &&
           way->connect(site, &iface->dc.target, &connection) &&
           add_initiator(iface, iface->dc.pools) != NULL;
}

static void deafen(uct_ib_iface_t *iface)
{
    uct_mlx5_destroy(&((uct_mlx5_iface_t *)iface)->dc.target);
}

static void stop(uct_mlx5_iface_t *iface)
{
    for (unsigned i = 0; i < ucs_static_array_size(iface->dc.pools); i++) {
        uct_mlx5_pool_t *pool = &iface->dc.pools[i];

        while (pool->count > 0) {
            uct_mlx5_queue_discard(pool->initiators[--pool->count]);
        }
        free(pool->initiators);
    }
    deafen(&iface->super);
}

static const uct_mlx5_flavour_t flavour = {.ops = {.link_ops = &uct_mlx5_dc_link_ops,
                                                   .link_size = sizeof(uct_mlx5_link_t),
                                                   .open = uct_mlx5_open,
                                                   .close = uct_mlx5_close,
                                                   .deafen = deafen,
                                                   .create = create,
                                                   .connect = connect_link,
                                                   .halt = uct_mlx5_halt,
                                                   .destroy = destroy,
                                                   .take_turn = take_turn,
                                                   .post = uct_mlx5_post,
                                                   .poll = uct_mlx5_poll},
                                           .tag_link_ops = &uct_mlx5_dc_tag_link_ops,
                                           .kind = UCT_IB_KIND_DC,
                                           .sender = UCT_MLX5_DEVX_DCI,
                                           .receiver = UCT_MLX5_DEVX_DCT,
                                           .srq = UCT_MLX5_DEVX_DC_SRQ,
                                           .start = start,
                                           .stop = stop};

static ucs_status_t open_iface(uct_base_iface_t *iface, const char *port, const void *config,
                               const uct_iface_params_t *params)
{
    return uct_ib_iface_open(iface, &flavour.ops, port, config, params);
}

static int drives(uct_md_h md)
{
    uct_ib_device_t *device = uct_ib_device(md);

    if (device->has_dc == 0) {
        device->has_dc = uct_mlx5_drives(md) && uct_mlx5_try_dc(device) ? 1 : -1;
    }
    return device->has_dc > 0;
}

const uct_transport_t uct_dc_mlx5_transport = {UCT_IB_TRANSPORT_COMMON,
                                               .name = "dc_mlx5",
                                               .aliases =
                                                   (const char *const[]){"dc_x", "dc", "ib", NULL},
                                               .config = &uct_dc_mlx5_config_table,
                                               .suits_crowds = 1,
                                               .drives = drives,
                                               .iface_size = sizeof(uct_mlx5_iface_t),
                                               .open = open_iface,
                                               .query = uct_mlx5_query,
                                               .describe = uct_mlx5_describe,
                                               .progress = uct_mlx5_progress,
                                               .event_arm = uct_mlx5_event_arm};
