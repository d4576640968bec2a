/* The rules that the device enforces. docs/mlx5sim.md gives the source of each. */
#ifndef MLX5SIM_RULES_H
#define MLX5SIM_RULES_H

// clang-format off
#define SIM_RULES(X) \
    X(OBJECT, "object", "a command names only live objects of its own context") \
    X(BUSY, "busy", "an object outlives those that use it") \
    X(COMMAND_SIZE, "command-size", "a command and its reply have room for their layouts") \
    X(FIELD, "field", "each field holds a value that the device supports") \
    X(MEMORY, "memory", "registered memory is mapped, and writable if the device may write it") \
    X(QUEUE_MEMORY, "queue-memory", "a queue and its doorbell record lie inside their UMEMs") \
    X(QP_STATE, "qp-state", "a QP changes state only along the specified arcs") \
    X(QP_FIELDS, "qp-fields", "a state change has its required attributes, and no foreign one") \
    X(MTU, "mtu", "a path's MTU fits the port and agrees with the peer, and a datagram fits it") \
    X(ADDRESS, "address", "a path leads to a port of the fabric, and the peer's path leads back") \
    X(GRH_FIELDS, "grh-fields", "an InfiniBand path without a GRH has no global-route fields") \
    X(ROCE_PATH, "roce-path", "a RoCE path has a GRH, and on RoCE v2 a UDP port from 0xc000") \
    X(ECE, "ece", "only a device with ECE is given ECE options") \
    X(KEY, "key", "a memory key is live, and of the queue's protection domain") \
    X(BOUNDS, "bounds", "an access lies inside its key's range") \
    X(RIGHTS, "rights", "the key and the target QP both allow an access") \
    X(ATOMIC, "atomic", "an atomic is aligned, and of a kind that the target's mode allows") \
    X(SQ_STATE, "sq-state", "sends are posted only to a QP that is ready to send") \
    X(SQ_OVERRUN, "sq-overrun", "a send slot is used again only after a completion frees it") \
    X(RQ_OVERRUN, "rq-overrun", "no more receives are posted than the queue holds") \
    X(CQ_OVERRUN, "cq-overrun", "a CQ has room for each completion") \
    X(WQE_SIZE, "wqe-size", "a WQE holds its segments, and is posted whole") \
    X(WQE_OWNER, "wqe-owner", "a WQE carries its QP's number and its own index") \
    X(WQE_OPCODE, "wqe-opcode", "a WQE's opcode suits its QP") \
    X(DOORBELL, "doorbell", "the doorbell register is rung after the record is written") \
    X(DOORBELL_RECORD, "doorbell-record", "the record is written before the register is rung") \
    X(LENGTH, "length", "a message fits its receive buffer, and the QP's largest size") \
    X(RNR, "rnr", "a receive is posted before the sender's RNR retries run out") \
    X(PEER, "peer", "the peer is ready to receive before the sender's retries run out") \
    X(PSN, "psn", "the sender's packet sequence number is the one that the peer expects") \
    X(QKEY, "qkey", "a datagram carries its target's Q_Key") \
    X(DC_KEY, "dc-key", "a DC request carries its target's access key") \
    X(TAG_LIST, "tag-list", "a tag list operation names a usable entry and a possible count") \
    X(TAG_HEADER, "tag-header", "a tagged message has whole headers, within the size limit")

#define SIM_RULE_CONSTANT(constant, name, statement) RULE_##constant,
enum rule {
    RULE_NONE,
    SIM_RULES(SIM_RULE_CONSTANT)
    RULE_COUNT
};
// clang-format on

/* A refused DEVX command's syndrome is this plus its rule; an error CQE's vendor syndrome is the
 * rule alone. */
#define SIM_SYNDROME_BASE 0x51d000

#endif
