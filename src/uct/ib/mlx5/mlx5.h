/*
 * rc_mlx5 and dc_mlx5, which write WQEs and read CQEs themselves. They differ only in how a link
 * gets its send queue, and in the address that a DC request carries.
 */
#ifndef UCT_IB_MLX5_MLX5_H
#define UCT_IB_MLX5_MLX5_H

#include <uct/ib/iface.h>
#include <uct/ib/mlx5/objects.h>

#define UCT_MLX5_MAX_BLOCKS   4 /* in a WQE */
#define UCT_MLX5_QUEUE_BLOCKS (UCT_IB_QUEUE_LENGTH * UCT_MLX5_MAX_BLOCKS)
#define UCT_MLX5_NUMBER_MASK  0xffffffu

typedef struct uct_mlx5_iface uct_mlx5_iface_t;
typedef struct uct_mlx5_tags uct_mlx5_tags_t;

/* A queue pair's ring of WQEs, and the pace of its doorbell. */
typedef struct uct_mlx5_ring {
    uct_mlx5_object_t qp;
    uct_mlx5_iface_t *iface;
    uint64_t rung_at;
    uint64_t hold_for; /* after which, in ticks, no WQE rings; 0 unless it is in the held list */
    unsigned burst;    /* rings so far */
    _Atomic uint64_t latest; /* the start of the last WQE */
    uint64_t rung;           /* and of the last that was rung, while it is held */
    ucs_list_link_t in_held;
} uct_mlx5_ring_t;

/* DC initiators that links share. */
typedef struct uct_mlx5_pool {
    uct_ib_queue_t **initiators;
    unsigned count;
    unsigned limit;
    unsigned next; /* to be looked at for a link that needs one */
    ucs_list_link_t *waiting;
} uct_mlx5_pool_t;

typedef struct uct_mlx5_queue {
    uct_ib_queue_t super;
    uct_mlx5_ring_t ring;
    uct_mlx5_pool_t *pool; /* on DC */
    uint64_t turn_ends;    /* on DC: the count of posts from which its link must give way */
} uct_mlx5_queue_t;

typedef struct uct_mlx5_link {
    uct_ib_link_t super;
    union {
        struct { /* on DC */
            struct mlx5_wqe_av address;
            const uct_mlx5_pool_t *awaited; /* while it is in a list of those that wait */
        };
        uct_mlx5_object_t tag_qp; /* on RC with tag matching */
    };
} uct_mlx5_link_t;

struct uct_mlx5_iface {
    uct_ib_iface_t super;
    uct_mlx5_site_t site;
    uint32_t consumed; /* CQEs */
    uint32_t events;

    uct_ib_buffer_t receives;
    uint16_t receives_posted;
    uint16_t receives_tail; /* the one WQE that is not posted, which ends the device's list */

    uint64_t burst_ticks;
    uint64_t covered_at; /* when the timer was last armed */
    ucs_list_link_t held;
    ucs_async_timer_t held_timer;

    const uct_mlx5_way_t *queue_way;
    size_t address_size; /* in each WQE */
    uct_mlx5_tags_t *tags;

    struct {
        uct_mlx5_object_t target;
        uct_ib_connection_t connection;
        uct_mlx5_pool_t pools[2]; /* by is_probing */
    } dc;
};

static inline uct_mlx5_iface_t *uct_mlx5_iface(const uct_ib_link_t *link)
{
    return (uct_mlx5_iface_t *)link->super.iface;
}

static inline uct_mlx5_queue_t *uct_mlx5_queue(uct_ib_queue_t *queue)
{
    return (uct_mlx5_queue_t *)queue;
}

/* What RC and DC each add to an interface. */
typedef struct uct_mlx5_flavour {
    uct_ib_iface_ops_t ops;
    const uct_link_ops_t *tag_link_ops;
    unsigned kind;
    unsigned long sender, receiver, srq; /* their bits in UCX_IB_MLX5_DEVX_OBJECTS */
    /* Returns 0 on failure. Stopping also undoes a start that failed, or never was. */
    int (*start)(uct_mlx5_iface_t *iface, const uct_mlx5_config_t *config,
                 const uct_mlx5_way_t *receiver);
    void (*stop)(uct_mlx5_iface_t *iface);
} uct_mlx5_flavour_t;

/* iface.c */
ucs_status_t uct_mlx5_open(uct_ib_iface_t *iface, const void *config,
                           const uct_iface_params_t *params);
void uct_mlx5_close(uct_ib_iface_t *iface);
int uct_mlx5_drives(uct_md_h md);
void uct_mlx5_query(const uct_base_iface_t *iface, uct_iface_attr_t *attr);
void uct_mlx5_describe(const uct_base_iface_t *iface, const uct_link_t *link, FILE *stream);
/* A connection to this same port. */
uct_ib_connection_t uct_mlx5_loop(const uct_mlx5_iface_t *iface);
/* NULL on failure. A queue's memory stays, for uct_ib_queue_free(). */
uct_ib_queue_t *uct_mlx5_queue_create(uct_mlx5_iface_t *iface, uct_mlx5_kind_t kind);
void uct_mlx5_queue_destroy(uct_ib_queue_t *queue);
/* Does both, for one that has posted nothing, and keeps errno. */
void uct_mlx5_queue_discard(uct_ib_queue_t *queue);
void uct_mlx5_halt(uct_ib_link_t *link);

/* dc.c: gives idle initiators to the links that wait. */
void uct_mlx5_dc_hand_over(uct_mlx5_iface_t *iface);

/* send.c */
extern const uct_link_ops_t uct_mlx5_rc_link_ops, uct_mlx5_dc_link_ops;
extern const uct_link_ops_t uct_mlx5_rc_tag_link_ops, uct_mlx5_dc_tag_link_ops;
void uct_mlx5_post(uct_ib_queue_t *queue, const uct_ib_work_t *work);

/* poll.c */
unsigned uct_mlx5_poll(uct_ib_iface_t *iface);
unsigned uct_mlx5_progress(void *iface);
ucs_status_t uct_mlx5_event_arm(uct_base_iface_t *iface, unsigned events);
/* Posts every receive, and marks every CQE as the device's. */
void uct_mlx5_poll_init(uct_mlx5_iface_t *iface);
/* Lets no later queue pair of this number get the completions of one that is gone. */
void uct_mlx5_poll_forget(uct_mlx5_iface_t *iface, uint32_t qpn);

#endif
