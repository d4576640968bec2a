/* Objects made by verbs, whose memory libmlx5 then shows. */
#include <uct/ib/mlx5/objects.h>

#include <errno.h>

/* libmlx5 sizes a send queue for requests of at least this many blocks. */
#define BLOCKS_IN_REQUEST 4

static struct ibv_context *context_of(const uct_mlx5_site_t *site)
{
    return site->port->device->context;
}

/* A thread domain has a doorbell that nothing else rings. Without BlueFlame there is none. */
static int open_site(uct_mlx5_site_t *site)
{
    struct ibv_parent_domain_init_attr parent = {.pd = site->port->device->pd};

    parent.td = site->verbs.thread_domain =
        ibv_alloc_td(context_of(site), &(struct ibv_td_init_attr){0});
    return parent.td == NULL ||
           (site->verbs.pd = ibv_alloc_parent_domain(context_of(site), &parent)) != NULL;
}

static void close_site(uct_mlx5_site_t *site)
{
    if (site->verbs.channel != NULL) {
        ibv_destroy_comp_channel(site->verbs.channel);
    }
    if (site->verbs.pd != NULL) {
        ibv_dealloc_pd(site->verbs.pd);
    }
    if (site->verbs.thread_domain != NULL) {
        ibv_dealloc_td(site->verbs.thread_domain);
    }
}

static int reveal(struct mlx5dv_obj objects, uint64_t which)
{
    errno = mlx5dv_init_obj(&objects, which);
    return errno == 0;
}

static int create_cq(uct_mlx5_site_t *site, uct_mlx5_object_t *cq)
{
    struct ibv_cq_init_attr_ex init = {.cqe = cq->length - 1};
    struct mlx5dv_cq_init_attr wide = {.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
                                       .cqe_size = sizeof(uct_mlx5_cq_entry_t)};
    struct mlx5dv_cq shown = {0};

    if (!(init.channel = site->verbs.channel = uct_ib_channel_create(site->port)) ||
        !(cq->handle = ibv_cq_ex_to_cq(mlx5dv_create_cq(context_of(site), &init, &wide))) ||
        !reveal((struct mlx5dv_obj){.cq = {cq->handle, &shown}}, MLX5DV_OBJ_CQ)) {
        return 0;
    }
    cq->length = shown.cqe_cnt;
    cq->buffer = shown.buf;
    cq->record = shown.dbrec;
    cq->number = shown.cqn;
    site->cq_uar = shown.cq_uar;
    site->cq_fd = site->verbs.channel->fd;
    return 1;
}

static unsigned take_events(uct_mlx5_site_t *site)
{
    return uct_ib_cq_take_events(site->cq.handle);
}

/* The buffer may be longer than asked for; the WQEs that are used are linked to each other. */
static int create_srq(uct_mlx5_site_t *site, uct_mlx5_object_t *srq)
{
    struct ibv_srq_init_attr_ex init = {.attr = {.max_wr = srq->length - 1, .max_sge = 1},
                                        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                                        .srq_type = IBV_SRQT_BASIC,
                                        .pd = site->port->device->pd};
    struct mlx5dv_srq shown = {.comp_mask = MLX5DV_SRQ_MASK_SRQN};

    if (site->num_tags > 0) {
        init.comp_mask |= IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_TM;
        init.srq_type = IBV_SRQT_TM;
        init.cq = site->cq.handle;
        init.tm_cap = (struct ibv_tm_cap){site->num_tags, 1};
    }
    if (!(srq->handle = ibv_create_srq_ex(context_of(site), &init)) ||
        !reveal((struct mlx5dv_obj){.srq = {srq->handle, &shown}}, MLX5DV_OBJ_SRQ)) {
        return 0;
    }
    srq->buffer = shown.buf;
    srq->record = shown.dbrec;
    srq->number = shown.srqn;
    site->srq_stride = shown.stride;
    return 1;
}

static struct ibv_qp *create_dc(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq,
                                unsigned requests, uint64_t key)
{
    struct ibv_qp_init_attr_ex init = {.send_cq = cq,
                                       .recv_cq = cq,
                                       .srq = srq,
                                       .cap = {.max_send_wr = requests, .max_send_sge = !srq},
                                       .qp_type = IBV_QPT_DRIVER,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = pd};
    struct mlx5dv_qp_init_attr dc = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
                                     .dc_init_attr = {srq ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI,
                                                      {.dct_access_key = srq ? key : 0}}};

    return mlx5dv_create_qp(pd->context, &init, &dc);
}

/* A want of memory says nothing of the device, and is better reported by an interface. */
static int can_create_dc(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq)
{
    struct ibv_qp *qp = create_dc(pd, cq, srq, srq == NULL, 1);

    if (qp == NULL) {
        return uct_ib_is_memlock_error(errno);
    }
    ibv_destroy_qp(qp);
    return 1;
}

/* Some bonds have initiators, but no targets. */
int uct_mlx5_try_dc(const uct_ib_device_t *device)
{
    struct ibv_srq_init_attr init = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_cq *cq = ibv_create_cq(device->context, 1, NULL, NULL, 0);
    struct ibv_srq *srq = cq ? ibv_create_srq(device->pd, &init) : NULL;
    int has_dc = srq ? can_create_dc(device->pd, cq, NULL) && can_create_dc(device->pd, cq, srq)
                     : uct_ib_is_memlock_error(errno);

    if (srq != NULL) {
        ibv_destroy_srq(srq);
    }
    if (cq != NULL) {
        ibv_destroy_cq(cq);
    }
    return has_dc;
}

static int reveal_send_queue(uct_mlx5_site_t *site, uct_mlx5_object_t *qp)
{
    struct mlx5dv_qp shown = {0};

    if (!reveal((struct mlx5dv_obj){.qp = {qp->handle, &shown}}, MLX5DV_OBJ_QP)) {
        return 0;
    }
    if (shown.sq.wqe_cnt < qp->length) {
        errno = EOVERFLOW;
        return 0;
    }
    qp->length = shown.sq.wqe_cnt;
    qp->buffer = shown.sq.buf;
    qp->record = shown.dbrec;
    /* One that others may ring too is safe only for a single store. */
    qp->doorbell = site->verbs.pd ? &site->verbs.doorbell : &qp->shared_doorbell;
    if (qp->doorbell->address == NULL) {
        *qp->doorbell = (uct_mlx5_doorbell_t){shown.bf.reg, site->verbs.pd ? shown.bf.size : 0};
    }
    return 1;
}

static int create_qp(uct_mlx5_site_t *site, uct_mlx5_object_t *qp)
{
    unsigned requests = qp->length / BLOCKS_IN_REQUEST;
    int is_target = qp->kind == UCT_MLX5_DCT;
    struct ibv_pd *pd = site->verbs.pd ? site->verbs.pd : site->port->device->pd;
    struct ibv_qp_init_attr init = {.send_cq = site->cq.handle,
                                    .recv_cq = site->cq.handle,
                                    .srq = site->srq.handle,
                                    .cap = {.max_send_wr = requests, .max_send_sge = requests > 0},
                                    .qp_type = IBV_QPT_RC};

    if (qp->kind == UCT_MLX5_RC) {
        qp->handle = uct_ib_qp_create(site->port, pd, &init);
    } else {
        qp->handle =
            create_dc(pd, init.send_cq, is_target ? init.srq : NULL, requests, site->dc_key);
    }
    if (qp->handle == NULL ||
        (qp->kind != UCT_MLX5_RC &&
         !uct_ib_qp_to_init(qp->handle, site->port, is_target ? IBV_QP_ACCESS_FLAGS : 0))) {
        return 0;
    }
    qp->number = ((struct ibv_qp *)qp->handle)->qp_num;
    return requests == 0 || reveal_send_queue(site, qp);
}

static int create(uct_mlx5_site_t *site, uct_mlx5_object_t *object)
{
    return (object->kind == UCT_MLX5_CQ    ? create_cq
            : object->kind == UCT_MLX5_SRQ ? create_srq
                                           : create_qp)(site, object);
}

static int connect_qp(uct_mlx5_site_t *site UCS_V_UNUSED, uct_mlx5_object_t *object,
                      uct_ib_connection_t *connection)
{
    static const int masks[] = {[UCT_MLX5_RC] = UCT_IB_RC_TO_RTR,
                                [UCT_MLX5_DCI] = 0,
                                [UCT_MLX5_DCT] = IBV_QP_MIN_RNR_TIMER};
    struct ibv_qp *qp = object->handle;

    if (!uct_ib_qp_to_rtr(qp, connection, masks[object->kind])) {
        return 0;
    }
    object->number = qp->qp_num;
    return object->kind == UCT_MLX5_DCT || uct_ib_qp_to_rts(qp, connection);
}

static void halt(uct_mlx5_object_t *qp)
{
    uct_ib_qp_move(qp->handle, IBV_QPS_ERR, 0);
}

static void destroy(uct_mlx5_object_t *object)
{
    if (object->handle == NULL) {
        return;
    }
    if (object->kind == UCT_MLX5_CQ) {
        ibv_destroy_cq(object->handle);
    } else if (object->kind == UCT_MLX5_SRQ) {
        ibv_destroy_srq(object->handle);
    } else {
        ibv_destroy_qp(object->handle);
    }
}

int uct_mlx5_find_address(const uct_ib_port_t *port, const uct_ib_path_t *path,
                          struct mlx5_wqe_av *address)
{
    struct ibv_ah *route = ibv_create_ah(port->device->pd, (struct ibv_ah_attr *)&path->route);
    struct mlx5dv_ah shown = {0};

    if (route == NULL) {
        return 0;
    }
    int worked = reveal((struct mlx5dv_obj){.ah = {route, &shown}}, MLX5DV_OBJ_AH);
    if (worked) {
        *address = *shown.av;
    }
    ibv_destroy_ah(route);
    return worked;
}

const uct_mlx5_way_t uct_mlx5_by_verbs = {"verbs",    open_site, close_site, create,
                                          connect_qp, halt,      destroy,    take_events};
