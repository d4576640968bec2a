/*
 * The queues of a ConnectX device, and the two ways to make them: DEVX commands, or verbs. Both
 * take the same descriptions, and give the same plain memory to the data path.
 */
#ifndef UCT_IB_MLX5_OBJECTS_H
#define UCT_IB_MLX5_OBJECTS_H

#include <uct/ib/mlx5/ifc.h>
#include <uct/ib/qp.h>

typedef struct uct_mlx5_way uct_mlx5_way_t;

/* The wide form, so that a short message comes within its completion. */
typedef struct {
    char data[64];
    struct mlx5_cqe64 cqe;
} uct_mlx5_cq_entry_t;

typedef enum {
    UCT_MLX5_CQ,
    UCT_MLX5_SRQ,
    UCT_MLX5_RC,
    UCT_MLX5_DCI,
    UCT_MLX5_DCT
} uct_mlx5_kind_t;

/* A UAR's send register. */
typedef struct uct_mlx5_doorbell {
    char *address;
    size_t blueflame; /* the size of each of its two buffers, or 0 if it has none */
} uct_mlx5_doorbell_t;

typedef struct uct_mlx5_object {
    /* The description. */
    const uct_mlx5_way_t *way;
    uct_mlx5_kind_t kind;
    unsigned length; /* in entries or blocks, a power of two; verbs may raise it */

    char *buffer;
    __be32 *record;
    uint32_t number;
    uct_mlx5_doorbell_t *doorbell;
    uct_mlx5_doorbell_t shared_doorbell; /* for that to point to, if the site has none */

    void *handle; /* of verbs or of DEVX; NULL until it exists */
    struct mlx5dv_devx_umem *umem;
    size_t mapped;
} uct_mlx5_object_t;

/* An interface's CQ and shared receive queue, which all its other objects use. */
typedef struct uct_mlx5_site {
    const uct_ib_port_t *port;
    uint64_t dc_key; /* 0 on RC */
    int has_ece;
    struct ibv_qp *model; /* that the kernel has set up on this port */

    uct_mlx5_object_t cq;
    char *cq_uar;
    int cq_fd;

    uct_mlx5_object_t srq;
    size_t srq_stride;
    unsigned num_tags;   /* that it matches, or 0 */
    unsigned packets;    /* to each of its WQEs, or 0 if a WQE takes a message */
    size_t receive_size; /* of each packet's or message's buffer */

    struct {
        struct mlx5dv_devx_uar *uar;
        struct mlx5dv_devx_event_channel *channel;
        struct mlx5dv_devx_event_channel *errors;
        uct_mlx5_doorbell_t doorbell;
        uint32_t pd;
        unsigned counter_set;
        unsigned bond_ports; /* among which queue pairs take turns, or 0 */
        unsigned last_bond_port;
        uint8_t capabilities[ifc_cmd_hca_cap_bytes];
    } devx;
    struct {
        struct ibv_td *thread_domain;
        struct ibv_pd *pd;
        struct ibv_comp_channel *channel;
        uct_mlx5_doorbell_t doorbell;
    } verbs;
} uct_mlx5_site_t;

/* Those that return an int give 0 on failure, with errno set. What failed is still destroyed. */
struct uct_mlx5_way {
    const char *name;
    int (*open)(uct_mlx5_site_t *site);
    void (*close)(uct_mlx5_site_t *site);

    int (*create)(uct_mlx5_site_t *site, uct_mlx5_object_t *object);
    /* Takes a queue pair to RTS, or starts a DC target, which only then has a number. */
    int (*connect)(uct_mlx5_site_t *site, uct_mlx5_object_t *qp, uct_ib_connection_t *connection);
    void (*halt)(uct_mlx5_object_t *qp);
    void (*destroy)(uct_mlx5_object_t *object);

    /* Takes the CQ's events, and returns how many. */
    unsigned (*take_events)(uct_mlx5_site_t *site);
};

extern const uct_mlx5_way_t uct_mlx5_by_devx, uct_mlx5_by_verbs;

/* Whether the device makes DC queues, which some virtual functions and RoCE ports do not. */
int uct_mlx5_try_dc(const uct_ib_device_t *device);

/* A path as WQEs have it. On RoCE the kernel must first find the neighbour's MAC address. */
int uct_mlx5_find_address(const uct_ib_port_t *port, const uct_ib_path_t *path,
                          struct mlx5_wqe_av *address);

static inline int uct_mlx5_create(uct_mlx5_site_t *site, uct_mlx5_object_t *object,
                                  const uct_mlx5_way_t *way, uct_mlx5_kind_t kind, unsigned length)
{
    *object = (uct_mlx5_object_t){way, kind, .length = length};
    return way->create(site, object);
}

/* Takes one that was never created, too. */
static inline void uct_mlx5_destroy(uct_mlx5_object_t *object)
{
    if (object->way != NULL) {
        object->way->destroy(object);
        object->way = NULL;
    }
}

#endif
