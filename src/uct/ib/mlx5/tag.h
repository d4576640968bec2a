/* Tag matching by the device: tag_list.c has the posted receives, and tag_message.c the wire. */
#ifndef UCT_IB_MLX5_TAG_H
#define UCT_IB_MLX5_TAG_H

#include <uct/base/tag.h>
#include <uct/ib/mlx5/mlx5.h>

/* The device reads every message's first byte, so a frame starts with this many that say no tag. */
#define UCT_MLX5_NO_TAG_SIZE 8

/* The device is given one key for all the targets that it reads from, so all must have it. */
#define UCT_MLX5_TAG_DC_KEY 0x7465726e74616773ull

typedef struct uct_mlx5_tag_entry {
    uct_tag_context_t *context; /* NULL once its owner is to hear no more */
    struct uct_mlx5_tag_entry *next_free;
    void *buffer;
    struct ibv_tmh header; /* of the message that matched */
    uint32_t qpn;          /* on which that came; 0 until then */
    unsigned holders;      /* the device's list, and each command for it that is under way */
    int is_cancelled;
    int is_declined; /* a rendezvous that the device leaves to software */
} uct_mlx5_tag_entry_t;

struct uct_mlx5_tags {
    uct_tag_ops_t ops;
    uct_mlx5_ring_t commands;
    uint16_t position;
    uct_mlx5_tag_entry_t **under_way; /* for each command; NULL for one that only counts */
    unsigned commands_posted;
    unsigned commands_done;

    /* An append fills the entry that the one before it named, so the last free one stays free. */
    uct_mlx5_tag_entry_t *entries;
    uct_mlx5_tag_entry_t *first_free;
    uct_mlx5_tag_entry_t *last_free;

    uint16_t unexpected; /* messages that the client has seen */
    uint16_t reported;   /* the count of them in the last command */
    int is_behind;       /* the device may be holding entries until it hears a later count */

    struct uct_mlx5_offer *offers;
    uint32_t last_offer;
    struct uct_mlx5_assembly *assemblies;
    uint8_t *packets_seen; /* in each receive WQE */

    uct_tag_unexp_eager_cb_t on_eager;
    void *eager_arg;
    uct_tag_unexp_rndv_cb_t on_rendezvous;
    void *rendezvous_arg;
};

/* An append, a match, its data and a removal for each entry, and a count. */
static inline unsigned uct_mlx5_tags_completions(unsigned num_tags)
{
    return num_tags ? 4 * num_tags + 1 : 0;
}

/* tag.c. The first decides whether there is matching, and shapes the site's SRQ for it. */
void uct_mlx5_tags_plan(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config,
                        const uct_iface_params_t *params, const uct_mlx5_way_t *srq_way);
int uct_mlx5_tags_open(uct_mlx5_iface_t *iface, const uct_iface_params_t *params,
                       const uct_mlx5_way_t *way);
void uct_mlx5_tags_close(uct_mlx5_iface_t *iface);
void uct_mlx5_tags_query(const uct_mlx5_iface_t *iface, uct_iface_attr_t *attr);
/* For every completion but those of links' sends. */
void uct_mlx5_tags_on_completion(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe);
/* Once its queue pairs are gone. */
void uct_mlx5_tags_end_link(uct_ib_link_t *link);

/* tag_list.c */
int uct_mlx5_tag_list_is_full(const uct_base_iface_t *iface);
void uct_mlx5_tag_post(uct_base_iface_t *iface, uct_tag_t tag, uct_tag_t mask, void *buffer,
                       size_t length, const uct_registration_t *registration,
                       uct_tag_context_t *context);
void uct_mlx5_tag_cancel(uct_base_iface_t *iface, uct_tag_context_t *context, int force);
int uct_mlx5_tag_recall(uct_base_iface_t *iface, uct_tag_context_t *context);
void uct_mlx5_tag_on_command(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe);
void uct_mlx5_tag_on_match(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe);
void uct_mlx5_tag_count_unexpected(uct_mlx5_iface_t *iface);
/* Fails the receives whose data was to come on a queue pair that is gone. */
void uct_mlx5_tag_abandon_matches(uct_mlx5_iface_t *iface, uint32_t qpn, ucs_status_t status);

/* tag_message.c */
ucs_status_t uct_mlx5_tag_send(uct_link_t *link, const uct_tagged_t *message,
                               uct_device_op_t *data);
void uct_mlx5_tag_withdraw(uct_base_iface_t *iface, uct_device_op_t *data);
uct_device_op_t *uct_mlx5_tag_find_offer(uct_base_iface_t *iface, uint32_t cookie);
void uct_mlx5_tag_fail_offers(uct_ib_link_t *link);
/* For what came to a buffer of the SRQ. */
void uct_mlx5_tag_free_packet(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe);
void uct_mlx5_tag_on_packet(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe);
/* Drops the messages that came in part on a queue pair, or with 0 on any. */
void uct_mlx5_tag_drop_assemblies(uct_mlx5_iface_t *iface, uint32_t qpn);

/* Of a rendezvous request, before the client's header. */
static inline size_t uct_mlx5_rendezvous_size(const uct_mlx5_iface_t *iface)
{
    return sizeof(struct ibv_tmh) + sizeof(struct ibv_rvh) +
           (iface->super.kind & UCT_IB_KIND_DC ? sizeof(uct_mlx5_ravh_t) : 0);
}

/* An eager message has half its immediate data in its header, and is sent plain if that is all 0.
 */
static inline uint64_t uct_mlx5_tag_immediate(const struct mlx5_cqe64 *cqe,
                                              const struct ibv_tmh *header)
{
    return cqe->op_own >> 4 == MLX5_CQE_RESP_SEND_IMM
               ? (uint64_t)cqe->imm_inval_pkey << 32 | header->app_ctx
               : 0;
}

/* That leaves immediate data of 0 to mark a request for a rendezvous in software. */
static inline int uct_mlx5_tag_is_request(const struct mlx5_cqe64 *cqe,
                                          const struct ibv_tmh *header)
{
    return cqe->op_own >> 4 == MLX5_CQE_RESP_SEND_IMM && uct_mlx5_tag_immediate(cqe, header) == 0;
}

#endif
