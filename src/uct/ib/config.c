#include <uct/ib/config.h>

#include <uct/base/transport.h>

static const char *mtu_names[] = {"default", "512", "1024", "2048", "4096", NULL};

static ucs_config_field_t path_fields[] = {
    {"GID_INDEX", "auto", "Which of a port's GIDs to use. auto prefers RoCE v2, and then IPv4.",
     offsetof(uct_ib_path_config_t, gid_index), UCS_CONFIG_TYPE_ULUNITS},
    {"SL", "auto", "The service level, up to 15; auto is 0.", offsetof(uct_ib_path_config_t, sl),
     UCS_CONFIG_TYPE_ULUNITS},
    {"TRAFFIC_CLASS", "auto",
     "The traffic class of paths with a global route; auto is 106 on RoCE v2, or else 0.",
     offsetof(uct_ib_path_config_t, traffic_class), UCS_CONFIG_TYPE_ULUNITS},
    {"HOP_LIMIT", "255", "The hop limit of paths with a global route.",
     offsetof(uct_ib_path_config_t, hop_limit), UCS_CONFIG_TYPE_UINT},
    {"IS_GLOBAL", "n", "Use a global route on InfiniBand too, as RoCE always does.",
     offsetof(uct_ib_path_config_t, is_global), UCS_CONFIG_TYPE_BOOL},
    {"PKEY", "auto", "The partition; auto is the first of which the port is a full member.",
     offsetof(uct_ib_path_config_t, pkey), UCS_CONFIG_TYPE_HEX},
    {"PATH_MTU", "default", "The largest packet; default is the smaller of the two ports' MTUs.",
     offsetof(uct_ib_path_config_t, mtu), UCS_CONFIG_TYPE_ENUM(mtu_names)},
    {NULL}};

static ucs_config_field_t rc_fields[] = {
    {"IB_", "", NULL, offsetof(uct_ib_config_t, path), UCS_CONFIG_TYPE_TABLE(path_fields)},
    {"", "", NULL, offsetof(uct_ib_config_t, keepalive),
     UCS_CONFIG_TYPE_TABLE(uct_keepalive_fields)},
    {"ECE", "auto",
     "The ECE options to offer a peer, such as congestion control: auto for the device's\n"
     "default (none on a RoCE bond), inf for all that it has, a number, or 0 for none.",
     offsetof(uct_ib_config_t, ece.parsed), UCS_CONFIG_TYPE_HEX32},
    {"TIMEOUT", "1s", "How long the device waits before it sends a packet again.",
     offsetof(uct_ib_config_t, timeout), UCS_CONFIG_TYPE_TIME},
    {"RETRY_COUNT", "6",
     "How often it does so before the connection fails; at most 7, which Soft-RoCE\n"
     "takes to mean for ever.",
     offsetof(uct_ib_config_t, retry_count), UCS_CONFIG_TYPE_UINT},
    {"RNR_TIMEOUT", "1ms", "How long a sender waits when the receiver has no buffer.",
     offsetof(uct_ib_config_t, rnr_timeout), UCS_CONFIG_TYPE_TIME},
    {"RNR_RETRY_COUNT", "7", "How often it does so before the connection fails; 7 is for ever.",
     offsetof(uct_ib_config_t, rnr_retry_count), UCS_CONFIG_TYPE_UINT},
    {"RX_QUEUE_LEN", "512", "Receive buffers of 8 KiB, which all peers of a port share.",
     offsetof(uct_ib_config_t, rx_queue_length), UCS_CONFIG_TYPE_UINT},
    {NULL}};

static const char *object_names[] = {"rcqp", "rcsrq", "dct", "dcsrq", "dci", "cq", "auto", NULL};

static ucs_config_field_t devx_fields[] = {
    {"DEVX", "try",
     "Create queues by firmware commands. Where those are absent or refused, try goes on\n"
     "with verbs, and yes fails.",
     offsetof(uct_mlx5_devx_config_t, use), UCS_CONFIG_TYPE_TERNARY},
    {"DEVX_OBJECTS", "rcqp,rcsrq,dct,dcsrq,dci,cq",
     "Which to create so; auto is all. One that verbs creates needs its SRQ and CQ from verbs too.",
     offsetof(uct_mlx5_devx_config_t, objects), UCS_CONFIG_TYPE_BITMAP(object_names)},
    {NULL}};

static ucs_config_field_t tag_fields[] = {

    {"TM_ENABLE", "n", "Have the device match tags. Both ends must agree on this.",
     offsetof(uct_mlx5_config_t, matches_tags), UCS_CONFIG_TYPE_BOOL},
    {"TM_LIST_SIZE", "1024", "How many receives it then holds; at most 4095.",
     offsetof(uct_mlx5_config_t, num_tags), UCS_CONFIG_TYPE_UINT},
    {"TM_MP_SRQ_ENABLE", "try",
     "Take unexpected eager messages of any length, a packet at a time. It needs DEVX.",
     offsetof(uct_mlx5_config_t, splits_packets), UCS_CONFIG_TYPE_TERNARY},
    {NULL}};

static ucs_config_field_t rc_verbs_fields[] = {
    {"RC_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(rc_fields)}, {NULL}};

static ucs_config_field_t dc_mlx5_fields[] = {
    {"NUM_DCI", "32", "The most initiators that a worker's peers share on each port.",
     offsetof(uct_mlx5_config_t, num_initiators), UCS_CONFIG_TYPE_UINT},
    /* rc_mlx5 has all that follows. */
    {"RC_", "", NULL, offsetof(uct_mlx5_config_t, super), UCS_CONFIG_TYPE_TABLE(rc_fields)},
    {"RC_", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(tag_fields)},
    {"IB_MLX5_", "", NULL, offsetof(uct_mlx5_config_t, devx), UCS_CONFIG_TYPE_TABLE(devx_fields)},
    {NULL}};

static ucs_config_field_t cache_fields[] = {
    {"RCACHE_MAX_REGIONS", "1024", "How many idle registrations each device keeps; 0 for none.",
     offsetof(uct_ib_cache_config_t, max_regions), UCS_CONFIG_TYPE_ULUNITS},
    {"RCACHE_MAX_SIZE", "4g", "How much memory they may pin.",
     offsetof(uct_ib_cache_config_t, max_size), UCS_CONFIG_TYPE_MEMUNITS},
    {"IB_GPU_DIRECT_RDMA", "try",
     "Let devices reach GPU memory, which needs nvidia_peermem. Memory that cannot be\n"
     "registered is staged through the host: silently with try, after a warning with yes.",
     offsetof(uct_ib_cache_config_t, gpu_direct), UCS_CONFIG_TYPE_TERNARY},
    {NULL}};

ucs_config_global_list_entry_t uct_rc_verbs_config_table = {.name = "rc_verbs transport",
                                                            .prefix = "RC_VERBS_",
                                                            .table = rc_verbs_fields,
                                                            .size = sizeof(uct_ib_config_t)};

ucs_config_global_list_entry_t uct_rc_mlx5_config_table = {.name = "rc_mlx5 transport",
                                                           .prefix = "RC_MLX5_",
                                                           .table = dc_mlx5_fields + 1,
                                                           .size = sizeof(uct_mlx5_config_t)};

ucs_config_global_list_entry_t uct_dc_mlx5_config_table = {.name = "dc_mlx5 transport",
                                                           .prefix = "DC_MLX5_",
                                                           .table = dc_mlx5_fields,
                                                           .size = sizeof(uct_mlx5_config_t)};

ucs_config_global_list_entry_t uct_ib_cache_config_table = {.name = "Memory registration",
                                                            .prefix = "",
                                                            .table = cache_fields,
                                                            .size = sizeof(uct_ib_cache_config_t)};

/* Listed by themselves as well, under the names that set them for both transports. */
static ucs_config_global_list_entry_t devx_table = {.name = "mlx5 devices",
                                                    .prefix = "IB_MLX5_",
                                                    .table = devx_fields,
                                                    .size = sizeof(uct_mlx5_devx_config_t)};

__attribute__((constructor)) static void register_settings(void)
{
    ucs_config_register(&uct_rc_verbs_config_table);
    ucs_config_register(&uct_rc_mlx5_config_table);
    ucs_config_register(&uct_dc_mlx5_config_table);
    ucs_config_register(&devx_table);
    ucs_config_register(&uct_ib_cache_config_table);
}
