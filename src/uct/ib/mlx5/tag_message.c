/* Tagged messages on the wire: sending them, and those that met no posted receive. */
#include <uct/ib/mlx5/cq.h>
#include <uct/ib/mlx5/tag.h>

#include <ucs/debug/log.h>
#include <ucs/sys/copy.h>

#include <netinet/ip.h>
#include <stdlib.h>

#define COOKIE_TRIES 8

_Static_assert(UCT_TAG_COOKIE_SHIFT <= UCT_IB_FRAME_HANDLE_SHIFT, "a name must fit a cookie");

/* A rendezvous that the peer's device may yet carry out. Its id is its cookie and its operation's
 * key. */
typedef struct uct_mlx5_offer {
    uint32_t id;
    uct_device_op_t *data;
    uct_ib_link_t *link;
    __be64 tag;
    int is_done;
    UT_hash_handle hh;
} offer_t;

typedef struct {
    uint32_t qpn;
    uint32_t remote_qpn;
    uint32_t lid;
    uint8_t gid[16];
} source_t;

/* The packets of a message so far. Those of different senders come mixed. */
typedef struct uct_mlx5_assembly {
    source_t source;
    int is_unexpected;
    char *data;
    size_t length;
    size_t capacity;
    UT_hash_handle hh;
} assembly_t;

typedef struct {
    struct ibv_tmh tmh;
    struct ibv_rvh rvh;
    uct_mlx5_ravh_t ravh;
    char room[UCT_TAG_INLINE_SIZE - sizeof(struct ibv_tmh) - sizeof(struct ibv_rvh) -
              sizeof(uct_mlx5_ravh_t)];
} head_t;

static offer_t *find_offer(const uct_mlx5_tags_t *tags, uint32_t id)
{
    offer_t *offer;

    HASH_FIND(hh, tags->offers, &id, sizeof(id), offer);
    return offer;
}

/* Different peers may have given us the same name, so the rest of it must tell all theirs apart. */
static int choose_cookie(uct_mlx5_tags_t *tags, const uct_ib_link_t *link, uint32_t *cookie_p)
{
    for (unsigned tries = 0; tries < COOKIE_TRIES; tries++) {
        *cookie_p = link->peer.handle << UCT_TAG_COOKIE_SHIFT |
                    (++tags->last_offer & UCS_MASK(UCT_TAG_COOKIE_SHIFT));
        if (find_offer(tags, *cookie_p) == NULL) {
            return 1;
        }
    }
    return 0;
}

static ucs_status_t post_rendezvous(uct_ib_link_t *link, const uct_tagged_t *message,
                                    uct_device_op_t *data)
{
    uct_mlx5_iface_t *iface = uct_mlx5_iface(link);
    size_t size = uct_mlx5_rendezvous_size(iface);
    uint32_t id;

    if (!message->is_named) {
        id = ++iface->tags->last_offer;
    } else if (!choose_cookie(iface->tags, link, &id)) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    offer_t *offer = malloc(sizeof(*offer));
    if (offer != NULL) {
        *offer = (offer_t){
            .id = data->key = id, .data = data, .link = link, .tag = htobe64(message->tag)};
        HASH_ADD(hh, iface->tags->offers, id, sizeof(offer->id), offer);
    }
    if (offer == NULL || offer->hh.tbl == NULL) {
        free(offer);
        return UCS_ERR_NO_MEMORY;
    }

    head_t head = {
        .tmh = {.opcode = IBV_TMH_RNDV, .app_ctx = offer->id, .tag = htobe64(message->tag)},
        .rvh = {htobe64((uintptr_t)data->local),
                htobe32(data->length ? data->registration->remote_key : 0), htobe32(data->length)},
        .ravh = {.sl_dct = htobe32(iface->dc.target.number),
                 .dc_access_key = htobe64(iface->site.dc_key)}};
    if (message->header_length > 0) {
        memcpy((char *)&head + size, message->header, message->header_length);
    }
    uct_ib_post_work(link, &(uct_ib_work_t){.opcode = IBV_WR_SEND,
                                            .head = &head,
                                            .head_length = size + message->header_length});
    return UCS_OK;
}

static ucs_status_t post_eager(uct_ib_link_t *link, const uct_tagged_t *message,
                               uct_device_op_t *data)
{
    uint64_t immediate = message->kind == UCT_TAG_EAGER ? message->immediate : 0;
    struct ibv_tmh head = {
        .opcode = IBV_TMH_EAGER, .app_ctx = (uint32_t)immediate, .tag = htobe64(message->tag)};
    uct_ib_work_t work = {.opcode = immediate != 0 || message->kind == UCT_TAG_REQUEST
                                        ? IBV_WR_SEND_WITH_IMM
                                        : IBV_WR_SEND,
                          .immediate = immediate >> 32,
                          .head = &head,
                          .head_length = sizeof(head)};

    if (data->length > UCT_IB_FRAME_SIZE && !link->peer.takes_long_sends) {
        ucs_error("%s: the peer takes eager messages of at most %lu bytes, not %zu; see its "
                  "UCX_RC_TM_MP_SRQ_ENABLE",
                  uct_ib_iface(link)->port.name, UCT_IB_FRAME_SIZE, data->length);
        return UCS_ERR_INVALID_PARAM;
    }
    if (data->registration == NULL) {
        uct_ib_work_copy_in(uct_ib_iface(link), &work, NULL, 0, data->local, data->length);
    } else {
        work.data =
            (struct ibv_sge){(uintptr_t)data->local, data->length, data->registration->local_key};
        work.op = data;
    }
    uct_ib_post_work(link, &work);
    return UCS_OK;
}

ucs_status_t uct_mlx5_tag_send(uct_link_t *base, const uct_tagged_t *message, uct_device_op_t *data)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;
    ucs_status_t status = UCS_ERR_NO_RESOURCE;

    ucs_async_block(base->iface->async);
    if (uct_ib_admit(link, 0)) {
        status = (message->kind == UCT_TAG_RENDEZVOUS ? post_rendezvous : post_eager)(link, message,
                                                                                      data);
        link->credits -= status == UCS_OK && message->is_named;
    }
    ucs_async_unblock(base->iface->async);
    return status;
}

uct_device_op_t *uct_mlx5_tag_find_offer(uct_base_iface_t *iface, uint32_t cookie)
{
    const offer_t *offer = find_offer(((uct_mlx5_iface_t *)iface)->tags, cookie);

    return offer ? offer->data : NULL;
}

void uct_mlx5_tag_withdraw(uct_base_iface_t *iface, uct_device_op_t *data)
{
    uct_mlx5_tags_t *tags = ((uct_mlx5_iface_t *)iface)->tags;
    offer_t *offer = find_offer(tags, data->key);

    if (offer != NULL && offer->data == data) {
        HASH_DEL(tags->offers, offer);
        free(offer);
    }
}

static void finish_offer(offer_t *offer, ucs_status_t status)
{
    if (offer != NULL && !offer->is_done) {
        offer->is_done = 1;
        offer->data->done(offer->data, status, NULL);
    }
}

/* A callback may withdraw others, so each search starts afresh. */
void uct_mlx5_tag_fail_offers(uct_ib_link_t *link)
{
    uct_mlx5_tags_t *tags = uct_mlx5_iface(link)->tags;

    for (offer_t *offer = tags->offers; offer != NULL;) {
        if (offer->link != link || offer->is_done) {
            offer = offer->hh.next;
            continue;
        }
        finish_offer(offer, link->status);
        offer = tags->offers;
    }
}

static void deliver_unexpected(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe, head_t *head,
                               size_t length)
{
    uct_mlx5_tags_t *tags = iface->tags;
    size_t size =
        head->tmh.opcode == IBV_TMH_RNDV ? uct_mlx5_rendezvous_size(iface) : sizeof(head->tmh);
    uct_tag_t tag = be64toh(head->tmh.tag);
    char *data = (char *)head + size;
    void *context = NULL;

    if (length < size || iface->super.is_stopped) {
        return;
    }
    if (head->tmh.opcode == IBV_TMH_RNDV) {
        uct_device_key_t key = {UCT_DEVICE_KEY_MAGIC, be32toh(head->rvh.rkey)};

        tags->on_rendezvous(tags->rendezvous_arg, 0, tag, data, length - size,
                            be64toh(head->rvh.va), be32toh(head->rvh.len), &key);
    } else if (uct_mlx5_tag_is_request(cqe, &head->tmh)) {
        tags->on_rendezvous(tags->rendezvous_arg, 0, tag, data, length - size, 0, 0, NULL);
    } else {
        tags->on_eager(tags->eager_arg, data, length - size, UCT_CB_PARAM_FLAG_FIRST, tag,
                       uct_mlx5_tag_immediate(cqe, &head->tmh), &context);
    }
}

static void deliver(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe, char *data,
                    size_t length)
{
    head_t *head = (head_t *)data;
    if (cqe->app_op == UCT_MLX5_CQE_TM_UNEXPECTED) {
        deliver_unexpected(iface, cqe, head, length);
        uct_mlx5_tag_count_unexpected(iface);
    } else if (length >= UCT_MLX5_NO_TAG_SIZE && head->tmh.opcode == IBV_TMH_NO_TAG) {
        uct_ib_receive(&iface->super, cqe->imm_inval_pkey, data + UCT_MLX5_NO_TAG_SIZE,
                       length - UCT_MLX5_NO_TAG_SIZE);
    } else if (length >= sizeof(head->tmh) && head->tmh.opcode == IBV_TMH_FIN) {
        offer_t *offer = find_offer(iface->tags, head->tmh.app_ctx);

        finish_offer(offer != NULL && offer->tag == head->tmh.tag ? offer : NULL, UCS_OK);
    }
}

/* A DC target serves many senders. Their GRH lies at the end of the CQE's data. */
static source_t source_of(const uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe)
{
    const struct ibv_grh *grh = (const struct ibv_grh *)cqe - 1;
    const struct iphdr *ip = (const struct iphdr *)cqe - 1;
    source_t source = {.qpn = uct_mlx5_cqe_qpn(cqe)};

    if (iface->super.kind & UCT_IB_KIND_DC) {
        source.remote_qpn = be32toh(cqe->flags_rqpn) & UCT_MLX5_NUMBER_MASK;
        if (!(be32toh(cqe->flags_rqpn) & UCT_MLX5_CQE_GRH_IN_CQE)) {
            source.lid = cqe->slid;
        } else if (uct_ib_address_is_ipv4(&iface->super.port.address)) {
            memcpy(source.gid, &ip->saddr, sizeof(ip->saddr));
        } else {
            memcpy(source.gid, &grh->sgid, sizeof(grh->sgid));
        }
    }
    return source;
}

static void free_assembly(assembly_t *assembly)
{
    free(assembly->data);
    free(assembly);
}

/* The device counted an unexpected message at its first packet, even if no last one came. */
static void drop(uct_mlx5_iface_t *iface, assembly_t *assembly)
{
    HASH_DEL(iface->tags->assemblies, assembly);
    if (assembly->is_unexpected && !iface->super.is_stopped) {
        uct_mlx5_tag_count_unexpected(iface);
    }
    free_assembly(assembly);
}

void uct_mlx5_tag_drop_assemblies(uct_mlx5_iface_t *iface, uint32_t qpn)
{
    assembly_t *assembly, *next;

    HASH_ITER(hh, iface->tags->assemblies, assembly, next) {
        if (qpn == 0 || assembly->source.qpn == qpn) {
            drop(iface, assembly);
        }
    }
}

static assembly_t *find_assembly(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe,
                                 int is_first)
{
    source_t source = source_of(iface, cqe);
    assembly_t *assembly;

    HASH_FIND(hh, iface->tags->assemblies, &source, sizeof(source), assembly);
    if (!is_first) {
        return assembly;
    }
    if (assembly != NULL) {
        drop(iface, assembly);
    }
    if ((assembly = calloc(1, sizeof(*assembly))) == NULL) {
        return NULL;
    }
    assembly->source = source;
    assembly->is_unexpected = cqe->app_op == UCT_MLX5_CQE_TM_UNEXPECTED;
    HASH_ADD(hh, iface->tags->assemblies, source, sizeof(source), assembly);
    if (assembly->hh.tbl == NULL) {
        free(assembly);
        return NULL;
    }
    return assembly;
}

static int append(assembly_t *assembly, const void *data, size_t length)
{
    if (assembly->length + length > assembly->capacity) {
        size_t capacity = 2 * assembly->capacity + length + UCT_IB_FRAME_SIZE;
        char *larger = realloc(assembly->data, capacity);

        if (larger == NULL) {
            return 0;
        }
        assembly->data = larger;
        assembly->capacity = capacity;
    }
    ucs_copy(assembly->data + assembly->length, data, length);
    assembly->length += length;
    return 1;
}

/* A packet does not tell its link, so if one cannot be kept, all of them must end. */
static void assemble(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe, const void *data,
                     uint32_t count)
{
    assembly_t *assembly = find_assembly(iface, cqe, count & UCT_MLX5_CQE_PACKET_FIRST);

    if (assembly == NULL && !(count & UCT_MLX5_CQE_PACKET_FIRST)) {
        return;
    }
    if (assembly == NULL || !append(assembly, data, count & UCT_MLX5_CQE_PACKET_LENGTH)) {
        for (uct_link_t *link = iface->super.super.links; link != NULL; link = link->hh.next) {
            uct_ib_link_refuse_record((uct_ib_link_t *)link);
        }
        uct_mlx5_tag_drop_assemblies(iface, 0);
    } else if (count & UCT_MLX5_CQE_PACKET_LAST) {
        HASH_DEL(iface->tags->assemblies, assembly);
        deliver(iface, cqe, assembly->data, assembly->length);
        free_assembly(assembly);
    }
}

void uct_mlx5_tag_free_packet(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe)
{
    unsigned packets = iface->site.packets;

    if (packets == 0 || ++iface->tags->packets_seen[be16toh(cqe->wqe_counter)] % packets == 0) {
        uct_mlx5_receive_again(iface, cqe->wqe_counter);
    }
}

void uct_mlx5_tag_on_packet(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    const uint32_t whole = UCT_MLX5_CQE_PACKET_FIRST | UCT_MLX5_CQE_PACKET_LAST;
    unsigned packets = iface->site.packets, index = be16toh(cqe->wqe_counter);
    uint32_t count = be32toh(cqe->byte_cnt);
    char *data = uct_mlx5_cqe_data(cqe);
    __be16 packet;

    uct_mlx5_tag_free_packet(iface, cqe);
    if (packets == 0) {
        deliver(iface, cqe, data ? data : uct_mlx5_receive_buffer(iface, index), count);
        return;
    }
    memcpy(&packet, (char *)cqe + UCT_MLX5_CQE_STRIDE_INDEX_OFFSET, sizeof(packet));
    data = data ? data : uct_mlx5_receive_buffer(iface, (size_t)index * packets + be16toh(packet));
    if (count & UCT_MLX5_CQE_PACKET_FILLER) {
        return;
    }
    if ((count & whole) == whole) {
        deliver(iface, cqe, data, count & UCT_MLX5_CQE_PACKET_LENGTH);
    } else {
        assemble(iface, cqe, data, count);
    }
}
