/* Opening an interface: which objects are made in which way, and how large they are. */
#include <uct/ib/mlx5/ring.h>
#include <uct/ib/mlx5/tag.h>

#include <ucs/debug/log.h>

#include <errno.h>
#include <stdlib.h>

#define MIN_RECEIVES 64
#define MAX_RECEIVES 16384

typedef struct {
    const uct_mlx5_way_t *cq, *srq, *receiver, *sender;
} ways_t;

static const uct_mlx5_flavour_t *flavour_of(const uct_mlx5_iface_t *iface)
{
    return (const uct_mlx5_flavour_t *)iface->super.ops;
}

static const uct_mlx5_way_t *way_if(int is_devx)
{
    return is_devx ? &uct_mlx5_by_devx : &uct_mlx5_by_verbs;
}

/* Verbs cannot name an object that DEVX made. */
static ways_t choose_ways(const uct_mlx5_flavour_t *flavour, unsigned long objects)
{
    unsigned long srq = flavour->srq | flavour->receiver;
    unsigned long cq = UCT_MLX5_DEVX_CQ | srq | flavour->sender;

    return (ways_t){way_if((objects & cq) == cq), way_if((objects & srq) == srq),
                    way_if(objects & flavour->receiver), way_if(objects & flavour->sender)};
}

static int open_ways(uct_mlx5_site_t *site, const ways_t *ways)
{
    int uses_devx = ways->sender == &uct_mlx5_by_devx || ways->receiver == &uct_mlx5_by_devx;
    int uses_verbs = ways->sender == &uct_mlx5_by_verbs || ways->receiver == &uct_mlx5_by_verbs;

    return (!uses_devx || uct_mlx5_by_devx.open(site)) &&
           (!uses_verbs || uct_mlx5_by_verbs.open(site));
}

static unsigned round_up_to_pow2(size_t value)
{
    return 1u << (64 - __builtin_clzll(value - 1));
}

static int create_queues(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config,
                         const ways_t *ways)
{
    uct_mlx5_site_t *site = &iface->site;
    uct_ib_device_t *device = iface->super.port.device;
    size_t buffers = ucs_max(site->packets, 1u);
    size_t wanted = uct_ib_receive_queue_length(device, &config->super) * UCT_IB_FRAME_SIZE /
                    ucs_max(buffers * site->receive_size, UCT_IB_FRAME_SIZE);
    unsigned length =
        round_up_to_pow2(ucs_min(ucs_max(wanted, (size_t)MIN_RECEIVES), (size_t)MAX_RECEIVES));

    iface->super.cq_length = round_up_to_pow2(length * buffers + UCT_IB_MAX_POSTED +
                                              uct_mlx5_tags_completions(site->num_tags));
    if (!uct_ib_buffer_alloc(device, length * buffers * site->receive_size, 0, &iface->receives) ||
        !uct_mlx5_create(site, &site->cq, ways->cq, UCT_MLX5_CQ, iface->super.cq_length) ||
        !uct_ib_iface_watch(&iface->super, site->cq_fd) ||
        !uct_mlx5_create(site, &site->srq, ways->srq, UCT_MLX5_SRQ, length)) {
        return 0;
    }
    uct_mlx5_poll_init(iface);
    return 1;
}

static int build(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config,
                 const uct_iface_params_t *params, unsigned long devx_objects)
{
    const uct_mlx5_flavour_t *flavour = flavour_of(iface);
    ways_t ways = choose_ways(flavour, devx_objects);
    uct_mlx5_site_t *site = &iface->site;

    iface->queue_way = ways.sender;
    *site = (uct_mlx5_site_t){.port = &iface->super.port,
                              .has_ece = iface->super.ece.device_default.options != 0,
                              .model = iface->super.datagrams.qp,
                              .receive_size = UCT_IB_FRAME_SIZE};
    iface->super.kind = flavour->kind;
    if (!uct_mlx5_rings_init(iface) || !open_ways(site, &ways)) {
        return 0;
    }
    uct_mlx5_tags_plan(iface, config, params, ways.srq);
    iface->super.link_ops = site->num_tags ? flavour->tag_link_ops : flavour->ops.link_ops;
    if (flavour->kind == UCT_IB_KIND_DC) {
        /* A key of its own keeps out what was meant for an earlier target with the same number. */
        site->dc_key = site->num_tags ? UCT_MLX5_TAG_DC_KEY : iface->super.super.id | 1;
    }
    return create_queues(iface, config, &ways) && flavour->start(iface, config, ways.receiver) &&
           (site->num_tags == 0 || uct_mlx5_tags_open(iface, params, ways.receiver));
}

void uct_mlx5_close(uct_ib_iface_t *base)
{
    uct_mlx5_iface_t *iface = (uct_mlx5_iface_t *)base;
    uct_mlx5_site_t *site = &iface->site;

    if (site->port == NULL) {
        return;
    }
    uct_mlx5_tags_close(iface);
    flavour_of(iface)->stop(iface);
    uct_mlx5_destroy(&site->srq);
    uct_mlx5_destroy(&site->cq);
    uct_mlx5_by_devx.close(site);
    uct_mlx5_by_verbs.close(site);
    uct_ib_buffer_free(&iface->receives);
    ucs_async_timer_cleanup(&iface->held_timer);
    memset(site, 0, sizeof(*iface) - offsetof(uct_mlx5_iface_t, site));
}

ucs_status_t uct_mlx5_open(uct_ib_iface_t *base, const void *options,
                           const uct_iface_params_t *params)
{
    uct_mlx5_iface_t *iface = (uct_mlx5_iface_t *)base;
    const uct_mlx5_config_t *config = options;
    const char *name = base->port.name;

    if (config->devx.use != UCS_NO) {
        unsigned long objects = config->devx.objects;

        if (build(iface, config, params, objects & UCT_MLX5_DEVX_ALL ? ~0ul : objects)) {
            return UCS_OK;
        }
        if (config->devx.use == UCS_YES && !uct_ib_is_memlock_error(errno)) {
            ucs_error("%s: cannot create its queues through DEVX: %s; set UCX_IB_MLX5_DEVX to try",
                      name, uct_ib_strerror(errno));
            return UCS_ERR_UNSUPPORTED;
        }
        if (config->devx.use == UCS_YES) {
            return uct_ib_fail(name, "create its queues through DEVX");
        }
        ucs_diag("%s: going on without DEVX: %s", name, uct_ib_strerror(errno));
        uct_mlx5_close(base);
    }
    return build(iface, config, params, 0) ? UCS_OK
                                           : uct_ib_fail(name, "create its queues and buffers");
}

int uct_mlx5_drives(uct_md_h md)
{
    return mlx5dv_is_supported(uct_ib_device(md)->context->device);
}

void uct_mlx5_query(const uct_base_iface_t *base, uct_iface_attr_t *attr)
{
    uct_ib_query(base, attr);
    if (attr->cap.flags & UCT_IFACE_FLAG_ATOMIC_DEVICE) {
        attr->cap.atomic32.op_flags = attr->cap.atomic64.op_flags =
            UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) | UCS_BIT(UCT_ATOMIC_OP_OR) |
            UCS_BIT(UCT_ATOMIC_OP_XOR);
        attr->cap.atomic32.fop_flags = attr->cap.atomic64.fop_flags = UCS_MASK(UCT_ATOMIC_OP_LAST);
    }
    attr->overhead = 40e-9;
    uct_mlx5_tags_query((const uct_mlx5_iface_t *)base, attr);
}

void uct_mlx5_describe(const uct_base_iface_t *base, const uct_link_t *link, FILE *stream)
{
    const uct_mlx5_iface_t *iface = (const uct_mlx5_iface_t *)base;

    uct_ib_describe(base, link, stream);
    if (link == NULL) {
        fprintf(stream, "#%21s: send queues by %s, SRQ by %s, CQ by %s\n", "objects",
                iface->queue_way->name, iface->site.srq.way->name, iface->site.cq.way->name);
    }
}

uct_ib_connection_t uct_mlx5_loop(const uct_mlx5_iface_t *iface)
{
    const uct_ib_iface_t *base = &iface->super;
    uct_ib_connection_t loop = {.reads = 1, .patience = base->patience, .ece = base->ece.offer};

    uct_ib_path_find(&base->port, &base->port.address, &loop.path);
    return loop;
}

uct_ib_queue_t *uct_mlx5_queue_create(uct_mlx5_iface_t *iface, uct_mlx5_kind_t kind)
{
    uct_mlx5_queue_t *queue = calloc(1, sizeof(*queue));

    if (queue == NULL) {
        return NULL;
    }
    int worked =
        uct_mlx5_ring_create(iface, &queue->ring, iface->queue_way, kind, UCT_MLX5_QUEUE_BLOCKS);
    queue->super.qpn = queue->ring.qp.number;
    if (!worked || !uct_ib_queue_list(&iface->super, &queue->super)) {
        uct_mlx5_queue_discard(&queue->super);
        return NULL;
    }
    return &queue->super;
}

void uct_mlx5_queue_destroy(uct_ib_queue_t *queue)
{
    uct_mlx5_ring_t *ring = &uct_mlx5_queue(queue)->ring;

    uct_mlx5_ring_destroy(ring);
    if (queue->posted > 0) {
        uct_mlx5_poll_forget(ring->iface, queue->qpn);
    }
}

void uct_mlx5_queue_discard(uct_ib_queue_t *queue)
{
    int error = errno;

    uct_mlx5_queue_destroy(queue);
    uct_ib_queue_free(&uct_mlx5_queue(queue)->ring.iface->super, queue, UCS_ERR_CANCELED);
    errno = error;
}

void uct_mlx5_halt(uct_ib_link_t *link)
{
    uct_mlx5_object_t *qp = &uct_mlx5_queue(link->queue)->ring.qp;

    qp->way->halt(qp);
}
