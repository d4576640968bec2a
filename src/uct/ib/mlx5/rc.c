/*
 * rc_mlx5: each link has its own queue pair. A device that carries out rendezvous sends on a queue
 * pair that software does not, so with tag matching there are two, each facing the other kind.
 */
#include <uct/ib/mlx5/tag.h>

static uct_mlx5_object_t *tag_qp(uct_ib_link_t *link)
{
    return &((uct_mlx5_link_t *)link)->tag_qp;
}

static int create(uct_ib_link_t *link)
{
    uct_mlx5_iface_t *iface = uct_mlx5_iface(link);

    if ((iface->tags != NULL &&
         !uct_mlx5_create(&iface->site, tag_qp(link), iface->queue_way, UCT_MLX5_RC, 0)) ||
        (link->queue = uct_mlx5_queue_create(iface, UCT_MLX5_RC)) == NULL) {
        return 0;
    }
    link->queue->link = link;
    link->own.qpn = link->queue->qpn;
    link->own.tag_qpn = tag_qp(link)->number;
    link->own.takes_long_sends = iface->site.packets > 0;
    return 1;
}

static int connect_qp(uct_ib_link_t *link)
{
    uct_mlx5_iface_t *iface = uct_mlx5_iface(link);

    if (iface->tags != NULL) {
        uct_ib_connection_t other = link->connection;

        link->connection.remote_qpn = link->peer.tag_qpn;
        if (!iface->queue_way->connect(&iface->site, tag_qp(link), &other)) {
            return 0;
        }
    }
    return iface->queue_way->connect(&iface->site, &uct_mlx5_queue(link->queue)->ring.qp,
                                     &link->connection);
}

static void halt(uct_ib_link_t *link)
{
    uct_mlx5_halt(link);
    if (tag_qp(link)->handle != NULL) {
        tag_qp(link)->way->halt(tag_qp(link));
    }
}

static void destroy(uct_ib_link_t *link, uct_ib_queue_t *queue)
{
    uct_mlx5_destroy(tag_qp(link));
    if (queue != NULL) {
        uct_mlx5_queue_destroy(queue);
    }
    uct_mlx5_tags_end_link(link);
}

/* A way that refuses queue pairs must show now, while another can still be chosen. */
static int start(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config UCS_V_UNUSED,
                 const uct_mlx5_way_t *way)
{
    uct_ib_queue_t *trial;

    if (way == &uct_mlx5_by_verbs) {
        return 1;
    }
    if ((trial = uct_mlx5_queue_create(iface, UCT_MLX5_RC)) != NULL) {
        uct_mlx5_queue_discard(trial);
    }
    return trial != NULL;
}

static void stop(uct_mlx5_iface_t *iface UCS_V_UNUSED)
{
}

static const uct_mlx5_flavour_t flavour = {.ops = {.link_ops = &uct_mlx5_rc_link_ops,
                                                   .link_size = sizeof(uct_mlx5_link_t),
                                                   .open = uct_mlx5_open,
                                                   .close = uct_mlx5_close,
                                                   .create = create,
                                                   .connect = connect_qp,
                                                   .halt = halt,
                                                   .destroy = destroy,
                                                   .post = uct_mlx5_post,
                                                   .poll = uct_mlx5_poll},
                                           .tag_link_ops = &uct_mlx5_rc_tag_link_ops,
                                           .sender = UCT_MLX5_DEVX_RC_QP,
                                           .receiver = UCT_MLX5_DEVX_RC_QP,
                                           .srq = UCT_MLX5_DEVX_RC_SRQ,
                                           .start = start,
                                           .stop = stop};

static ucs_status_t open_iface(uct_base_iface_t *iface, const char *port, const void *config,
                               const uct_iface_params_t *params)
{
    return uct_ib_iface_open(iface, &flavour.ops, port, config, params);
}

const uct_transport_t uct_rc_mlx5_transport = {UCT_IB_TRANSPORT_COMMON,
                                               .name = "rc_mlx5",
                                               .aliases =
                                                   (const char *const[]){"rc_x", "rc", "ib", NULL},
                                               .protocol = "rc",
                                               .config = &uct_rc_mlx5_config_table,
                                               .drives = uct_mlx5_drives,
                                               .iface_size = sizeof(uct_mlx5_iface_t),
                                               .open = open_iface,
                                               .query = uct_mlx5_query,
                                               .describe = uct_mlx5_describe,
                                               .progress = uct_mlx5_progress,
                                               .event_arm = uct_mlx5_event_arm};
