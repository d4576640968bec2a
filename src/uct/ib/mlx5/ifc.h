/* The interface of a ConnectX device: its commands here, and its queue entries in wqe.h.
 *
 * A field is a constant ifc_LAYOUT_FIELD, and a layout's size is ifc_LAYOUT_bytes:
 *
 *     uint8_t in[ifc_create_qp_in_bytes] = {0};
 *     uct_mlx5_ifc_set(in, ifc_mbox_in_opcode, UCT_MLX5_CMD_CREATE_QP);
 *     uct_mlx5_ifc_set(uct_mlx5_ifc_at(in, ifc_create_qp_in_qpc), ifc_qpc_pd, pdn);
 */
#ifndef UCT_IB_MLX5_IFC_H
#define UCT_IB_MLX5_IFC_H

#include <uct/ib/mlx5/ifc_fields.h>
#include <uct/ib/mlx5/wqe.h>

#include <stdint.h>

#define UCT_MLX5_IFC_FIELD(layout, field, offset, width)                                           \
    ifc_##layout##_##field = ((offset) << 16 | (width)),
#define UCT_MLX5_IFC_SIZE(layout, bits) ifc_##layout##_bytes = (bits) / 8,

// clang-format off
typedef enum {
    UCT_MLX5_KERNEL_FIELDS(UCT_MLX5_IFC_FIELD) UCT_MLX5_USER_FIELDS(UCT_MLX5_IFC_FIELD)

    /* Every command and every reply begins alike. */
    ifc_mbox_in_opcode = ifc_create_qp_in_opcode,
    ifc_mbox_in_op_mod = ifc_create_qp_in_op_mod,
    ifc_mbox_out_status = ifc_create_qp_out_status,
    ifc_mbox_out_syndrome = ifc_create_qp_out_syndrome,
} uct_mlx5_field_t;

enum {
    UCT_MLX5_KERNEL_LAYOUTS(UCT_MLX5_IFC_SIZE) UCT_MLX5_USER_LAYOUTS(UCT_MLX5_IFC_SIZE)
};
// clang-format on

static inline unsigned uct_mlx5_ifc_offset(uct_mlx5_field_t field)
{
    return (unsigned)field >> 16;
}

static inline unsigned uct_mlx5_ifc_width(uct_mlx5_field_t field)
{
    return (unsigned)field & 0xffff;
}

/* For a field that is a layout itself, or a string of bytes. */
static inline void *uct_mlx5_ifc_at(const void *layout, uct_mlx5_field_t field)
{
    return (uint8_t *)layout + uct_mlx5_ifc_offset(field) / 8;
}

static inline uint64_t uct_mlx5_ifc_get(const void *layout, uct_mlx5_field_t field)
{
    unsigned first = uct_mlx5_ifc_offset(field), end = first + uct_mlx5_ifc_width(field);
    uint64_t value = 0;

    for (unsigned byte = first / 8; byte * 8 < end; byte++) {
        value = value << 8 | ((const uint8_t *)layout)[byte];
    }
    return value >> (-end % 8) & UINT64_MAX >> (64 - (end - first));
}

/* Bits of the value that do not fit are dropped. */
static inline void uct_mlx5_ifc_set(void *layout, uct_mlx5_field_t field, uint64_t value)
{
    unsigned first = uct_mlx5_ifc_offset(field), end = first + uct_mlx5_ifc_width(field);
    uint64_t mask = UINT64_MAX >> (64 - (end - first)) << (-end % 8);
    uint8_t *byte = (uint8_t *)layout + (end - 1) / 8;

    for (value <<= -end % 8; mask != 0; mask >>= 8, value >>= 8, byte--) {
        *byte = (uint8_t)((*byte & ~mask) | (value & mask));
    }
}

enum {
    UCT_MLX5_CMD_QUERY_HCA_CAP = 0x100,
    UCT_MLX5_CMD_CREATE_MKEY = 0x200,
    UCT_MLX5_CMD_CREATE_CQ = 0x400,
    UCT_MLX5_CMD_CREATE_QP = 0x500,
    UCT_MLX5_CMD_RST2INIT_QP = 0x502,
    UCT_MLX5_CMD_INIT2RTR_QP = 0x503,
    UCT_MLX5_CMD_RTR2RTS_QP = 0x504,
    UCT_MLX5_CMD_RTS2RTS_QP = 0x505,
    UCT_MLX5_CMD_SQERR2RTS_QP = 0x506,
    UCT_MLX5_CMD_2ERR_QP = 0x507,
    UCT_MLX5_CMD_2RST_QP = 0x50a,
    UCT_MLX5_CMD_QUERY_QP = 0x50b,
    UCT_MLX5_CMD_INIT2INIT_QP = 0x50e,
    UCT_MLX5_CMD_CREATE_DCT = 0x710,
    UCT_MLX5_CMD_DRAIN_DCT = 0x712,
    UCT_MLX5_CMD_QUERY_DCT = 0x713,
    UCT_MLX5_CMD_CREATE_XRQ = 0x717,
    UCT_MLX5_CMD_SET_XRQ_DC_PARAMS_ENTRY = 0x726,
    UCT_MLX5_CMD_QUERY_LAG = 0x842,
    UCT_MLX5_CMD_CREATE_RMP = 0x90c,
};

/* mbox_out.status */
enum {
    UCT_MLX5_STATUS_INTERNAL_ERROR = 0x1,
    UCT_MLX5_STATUS_BAD_OPCODE = 0x2,
    UCT_MLX5_STATUS_BAD_PARAMETER = 0x3,
    UCT_MLX5_STATUS_BAD_RESOURCE = 0x5,
    UCT_MLX5_STATUS_RESOURCE_BUSY = 0x6,
    UCT_MLX5_STATUS_NO_RESOURCES = 0xf,
    UCT_MLX5_STATUS_BAD_QP_STATE = 0x10,
    UCT_MLX5_STATUS_BAD_INPUT_LENGTH = 0x50,
};

/* The op_mod of QUERY_HCA_CAP is page << 1 | UCT_MLX5_CAP_CURRENT. */
enum {
    UCT_MLX5_CAP_CURRENT = 1,
    UCT_MLX5_CAP_PAGE_GENERAL = 0x0,
    UCT_MLX5_CAP_PAGE_ATOMIC = 0x3,
    UCT_MLX5_CAP_PAGE_ROCE = 0x4,
    UCT_MLX5_CAP_PAGE_GENERAL_2 = 0x20,
};

/* qpc.state */
enum {
    UCT_MLX5_QP_RST = 0,
    UCT_MLX5_QP_INIT = 1,
    UCT_MLX5_QP_RTR = 2,
    UCT_MLX5_QP_RTS = 3,
    UCT_MLX5_QP_SQER = 4,
    UCT_MLX5_QP_ERR = 6,
};

/* opt_param_mask: the optional fields that a state change sets. */
enum {
    UCT_MLX5_OPT_RRE = 1 << 1,
    UCT_MLX5_OPT_RAE = 1 << 2,
    UCT_MLX5_OPT_RWE = 1 << 3,
    UCT_MLX5_OPT_PKEY_INDEX = 1 << 4,
    UCT_MLX5_OPT_Q_KEY = 1 << 5,
    UCT_MLX5_OPT_RNR_TIMEOUT = 1 << 6,
    UCT_MLX5_OPT_LAG_TX_AFFINITY = 1 << 15,
};

/* Values of other fields, each named after its field. */
enum {
    UCT_MLX5_ST_RC = 0,
    UCT_MLX5_ST_UD = 2,
    UCT_MLX5_ST_DCI = 5,
    UCT_MLX5_PM_STATE_MIGRATED = 3,
    UCT_MLX5_RQ_TYPE_OWN = 0,
    UCT_MLX5_RQ_TYPE_SHARED = 1,
    UCT_MLX5_RQ_TYPE_NONE = 3,
    UCT_MLX5_CS_REQ_32 = 0x11,
    UCT_MLX5_CS_REQ_64 = 0x22,
    UCT_MLX5_CS_RES_32 = 1,
    UCT_MLX5_CS_RES_64 = 2,
    UCT_MLX5_ATOMIC_MODE_IB = 1,
    UCT_MLX5_ATOMIC_MODE_8B = 3, /* the masked operations too */
    UCT_MLX5_OFFLOAD_RNDV = 1,
    UCT_MLX5_TOPOLOGY_TAG_MATCHING = 1,
    UCT_MLX5_WQ_TYPE_CYCLIC = 1 << 0, /* otherwise a linked list */
    UCT_MLX5_WQ_TYPE_STRIDING = 1 << 1,
    UCT_MLX5_RMP_STATE_READY = 1,
    UCT_MLX5_DCT_STATE_DRAINED = 2,
    UCT_MLX5_ACCESS_MODE_KLM = 2,
    UCT_MLX5_ACCESS_MODE_KSM = 3,
    UCT_MLX5_ECE_TRIGGER = 0x10000000, /* in create_qp_in, asks for the device's options */
    UCT_MLX5_UDP_SPORT_MIN = 0xc000,
};

/* What a DEVX event channel can subscribe to. */
enum {
    UCT_MLX5_EVENT_COMPLETION = 0x0,
    UCT_MLX5_EVENT_COMM_ESTABLISHED = 0x2,
    UCT_MLX5_EVENT_CQ_ERROR = 0x4,
    UCT_MLX5_EVENT_WQ_FATAL = 0x5,
    UCT_MLX5_EVENT_WQ_INVALID_REQUEST = 0x10,
    UCT_MLX5_EVENT_WQ_ACCESS_ERROR = 0x11,
    UCT_MLX5_EVENT_SRQ_LAST_WQE = 0x13,
    UCT_MLX5_EVENT_SRQ_LIMIT = 0x14,
    UCT_MLX5_EVENT_DCT_DRAINED = 0x1c,
};

#endif
