/* The RDMA settings. They are part of libuct, so that they are known on hosts without a device. */
#ifndef UCT_IB_CONFIG_H
#define UCT_IB_CONFIG_H

#include <ucs/config/parser.h>

/* An unsigned long may also be UCS_ULUNITS_AUTO or UCS_ULUNITS_INF. */
typedef struct uct_ib_path_config {
    unsigned long gid_index;
    unsigned long sl;
    unsigned long traffic_class;
    unsigned long pkey;
    unsigned hop_limit;
    unsigned mtu; /* 0 for the port's, or else 1 for 512 bytes, 2 for 1024 and so on */
    int is_global;
} uct_ib_path_config_t;

/* What the user asked for. Only uct_ib_ece_choose() turns it into something for a device. */
typedef struct {
    unsigned long parsed;
} uct_ib_ece_setting_t;

typedef struct uct_ib_config {
    uct_ib_path_config_t path;
    uct_ib_ece_setting_t ece;
    double timeout;
    unsigned retry_count;
    double rnr_timeout;
    unsigned rnr_retry_count;
    unsigned rx_queue_length;
    double keepalive;
} uct_ib_config_t;

enum {
    UCT_MLX5_DEVX_RC_QP = 1,
    UCT_MLX5_DEVX_RC_SRQ = 2,
    UCT_MLX5_DEVX_DCT = 4,
    UCT_MLX5_DEVX_DC_SRQ = 8,
    UCT_MLX5_DEVX_DCI = 16,
    UCT_MLX5_DEVX_CQ = 32,
    UCT_MLX5_DEVX_ALL = 64
};

typedef struct uct_mlx5_devx_config {
    ucs_ternary_auto_value_t use;
    unsigned long objects;
} uct_mlx5_devx_config_t;

typedef struct uct_mlx5_config {
    uct_ib_config_t super;
    uct_mlx5_devx_config_t devx;
    int matches_tags;
    unsigned num_tags;
    ucs_ternary_auto_value_t splits_packets;
    unsigned num_initiators; /* on DC */
} uct_mlx5_config_t;

typedef struct uct_ib_cache_config {
    unsigned long max_regions;
    size_t max_size;
    ucs_ternary_auto_value_t gpu_direct;
} uct_ib_cache_config_t;

extern ucs_config_global_list_entry_t uct_rc_verbs_config_table, uct_rc_mlx5_config_table,
    uct_dc_mlx5_config_table, uct_ib_cache_config_table;

#endif
