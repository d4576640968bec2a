/* The layouts of WQEs and CQEs: those of rdma-core's headers, and what they leave out. */
#ifndef UCT_IB_MLX5_WQE_H
#define UCT_IB_MLX5_WQE_H

#include <infiniband/mlx5dv.h>
#include <infiniband/tm_types.h>

enum {
    UCT_MLX5_SEG_SIZE = 16,        /* the unit of a WQE's size */
    UCT_MLX5_AV_COMPACT_SIZE = 16, /* a DC address without MLX5_EXTENDED_UD_AV */
    UCT_MLX5_AV_GRH = 1 << 30,     /* in grh_gid_fl; InfiniBand only */
    UCT_MLX5_AV_GID_INDEX_SHIFT = 20,
    UCT_MLX5_UAR_DOORBELL = 0x800,   /* the first send doorbell of a UAR page */
    UCT_MLX5_BLUEFLAME_SIZE = 256,   /* each doorbell has two buffers of this size */
    UCT_MLX5_CQ_RECORD_CONSUMER = 0, /* the words of a CQ's doorbell record */
    UCT_MLX5_CQ_RECORD_ARM = 1,
    UCT_MLX5_CQ_ARM_SEQUENCE_SHIFT = 28,
};

/* The opmod of a masked atomic gives its size. Its operands are big-endian and of that size, padded
 * to a whole segment: swap, compare, swap mask and compare mask; or addend and field boundaries. */
enum {
    UCT_MLX5_OPMOD_ATOMIC_32 = 0x8,
    UCT_MLX5_OPMOD_ATOMIC_64 = 0x9,
};

/* mlx5_wqe_tm_seg: its opcode and flags */
enum {
    UCT_MLX5_TM_NOP = 0x00,
    UCT_MLX5_TM_APPEND = 0x10,
    UCT_MLX5_TM_REMOVE = 0x20,
    UCT_MLX5_TM_FLAG_COUNT = 1 << 6,
    UCT_MLX5_TM_FLAG_SIGNAL = 1 << 7,
};

/* mlx5_cqe64: app, and the values of app_op that go with it */
enum {
    UCT_MLX5_CQE_APP_TM = 1,
    UCT_MLX5_CQE_TM_CONSUMED = 0x1, /* matched; EXPECTED or CANCELED follows */
    UCT_MLX5_CQE_TM_EXPECTED = 0x2,
    UCT_MLX5_CQE_TM_UNEXPECTED = 0x3,
    UCT_MLX5_CQE_TM_NO_TAG = 0x4,
    UCT_MLX5_CQE_TM_APPEND = 0x5,
    UCT_MLX5_CQE_TM_REMOVE = 0x6,
    UCT_MLX5_CQE_TM_NOP = 0x7,
    UCT_MLX5_CQE_TM_CONSUMED_SW_RNDV = 0x9,
    UCT_MLX5_CQE_TM_CONSUMED_MSG = 0xa,
    UCT_MLX5_CQE_TM_CONSUMED_MSG_SW_RNDV = 0xb,
    UCT_MLX5_CQE_TM_CANCELED = 0xc,
};

enum {
    UCT_MLX5_CQE_SOLICITED = 1 << 1,    /* in op_own */
    UCT_MLX5_CQE_GRH_IN_DATA = 1 << 28, /* in flags_rqpn */
    UCT_MLX5_CQE_GRH_IN_CQE = 1 << 29,
    /* A striding queue gives a CQE for each packet, with these in byte_cnt. */
    UCT_MLX5_CQE_PACKET_LENGTH = 0xffff,
    UCT_MLX5_CQE_PACKET_FIRST = 1 << 29,
    UCT_MLX5_CQE_PACKET_LAST = 1 << 30,
    UCT_MLX5_CQE_STRIDE_INDEX_OFFSET = 20, /* of a big-endian 16-bit number */
};

#define UCT_MLX5_CQE_PACKET_FILLER 0x80000000u /* only uses a buffer up */

/* Follows ibv_rvh in a rendezvous request on DC: the target from which to read. */
typedef struct {
    __be32 sl_dct;
    __be32 reserved;
    __be64 dc_access_key;
} uct_mlx5_ravh_t;

#endif
