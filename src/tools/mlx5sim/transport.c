/* Takes a message across the fabric, and decides when to send it again. */
#include "message.h"

enum {
    PROBE_PERIOD_NS = 1000000,
    TIMEOUT_UNIT_NS = 4096,
    RNR_FOREVER = 7,
};

#define USE_OWN_QKEY 0x80000000U

uint32_t qp_mtu(const struct qp *qp)
{
    return 128U << get(qp->qpc, ifc_qpc_mtu);
}

/* Addresses the message to an RC QP's peer. Other kinds of QP overwrite that. */
void message_init(struct message *message, struct qp *from, struct retry *retry, unsigned opcode)
{
    memset(message, 0, offsetof(struct message, data));
    message->from = from;
    message->retry = retry;
    message->opcode = opcode;
    message->path = path_from_ads(at(from->qpc, ifc_qpc_primary_address_path));
    message->target = get(from->qpc, ifc_qpc_remote_qpn);
    buffer_init(&message->data, from->object.context);
}

/* Returns the QP that is listening at the message's address, or NULL. */
static struct qp *find_target(struct message *message, enum qp_type type)
{
    const struct device *own = message->from->object.context->device;
    const struct device *device = path_target(&message->path);
    struct violation *violation = &message->violation;

    if (device == NULL) {
        violate(violation, RULE_ADDRESS, "no port has the path's %s",
                fabric.roce         ? "MAC and GID, at its GID index"
                : message->path.grh ? "LID and GID"
                                    : "LID");
        return NULL;
    }

    struct qp *to = object_on(device, KIND_QP, message->target);
    if (own->down || device->down) {
        violate(violation, RULE_PEER, "the port of %s is down", (own->down ? own : device)->name);
    } else if (to == NULL || to->type != type || to->object.context->dead) {
        violate(violation, RULE_PEER, "%s has no QP %#x of this transport", device->name,
                message->target);
    } else if (to->state < UCT_MLX5_QP_RTR || to->state == UCT_MLX5_QP_ERR) {
        violate(violation, RULE_PEER, "its peer %#x is in %s", message->target,
                qp_state_name(to->state));
    } else {
        return to;
    }
    return NULL;
}

static bool rc_accepts(const struct qp *to, struct message *message)
{
    const struct qp *from = message->from;
    struct path back = path_from_ads(at(to->qpc, ifc_qpc_primary_address_path));
    unsigned sent = get(from->qpc, ifc_qpc_next_send_psn);
    unsigned expected = get(to->qpc, ifc_qpc_next_rcv_psn);

    if (get(to->qpc, ifc_qpc_remote_qpn) != from->object.number ||
        path_target(&back) != from->object.context->device) {
        return violate(&message->violation, RULE_ADDRESS, "its peer %#x is connected elsewhere",
                       to->object.number);
    }
    return sent == expected || violate(&message->violation, RULE_PSN,
                                       "it sends PSN %#x where %#x is expected", sent, expected);
}

static void count_bytes(const struct qp *to, const struct message *message)
{
    bool read = message->opcode == MLX5_OPCODE_RDMA_READ;

    (read ? to : message->from)->object.context->device->counters.tx_bytes += message->data.length;
    (read ? message->from : to)->object.context->device->counters.rx_bytes += message->data.length;
}

static int send_reliably(struct message *message)
{
    struct qp *from = message->from,
              *to = find_target(message, from->type == QP_RC ? QP_RC : QP_DCT);

    if (to == NULL || (to->type == QP_RC && !rc_accepts(to, message))) {
        return OUTCOME_NO_ANSWER;
    }
    if (to->type == QP_DCT && message->target_key != get(to->qpc, ifc_qpc_dc_access_key)) {
        violate(&message->violation, RULE_DC_KEY, "DCT %#x does not have the key %#" PRIx64,
                to->object.number, message->target_key);
        return OUTCOME_NO_ANSWER;
    }

    int outcome = respond(to, message);
    if (outcome == 0) {
        uint64_t psn = get(from->qpc, ifc_qpc_next_send_psn) +
                       MAX(howmany(message->data.length, qp_mtu(from)), 1);

        set(from->qpc, ifc_qpc_next_send_psn, psn);
        set(to->qpc, ifc_qpc_next_rcv_psn, psn);
        count_bytes(to, message);
    }
    return outcome;
}

/* A datagram's sender hears of no failure. Losing one to a peer that has gone breaks no rule. */
static void send_datagram(struct message *message)
{
    struct qp *from = message->from, *to = find_target(message, QP_UD);
    uint32_t qkey =
        message->target_key & USE_OWN_QKEY ? get(from->qpc, ifc_qpc_q_key) : message->target_key;

    if (to != NULL && qkey != get(to->qpc, ifc_qpc_q_key)) {
        violate(&message->violation, RULE_QKEY, "QP %#x does not have the Q_Key %#x",
                to->object.number, qkey);
    } else if (to != NULL && respond(to, message) == 0) {
        count_bytes(to, message);
        return;
    }
    if (message->violation.rule == RULE_PEER || message->violation.rule == RULE_RNR) {
        trace(from->object.context, "drop", "qpn=%#x why=\"%s\"", from->object.number,
              message->violation.text);
        message->violation.rule = RULE_NONE;
    }
}

static bool is_nth(uint64_t count, int64_t period)
{
    return period > 0 && count % period == 0;
}

int message_send(struct message *message)
{
    static uint64_t datagrams;
    struct qp *from = message->from;

    if (from->type != QP_UD) {
        if (!message->retry->begun && fault_strikes(&fabric.faults.exhaust_retries)) {
            trace(from->object.context, "fault", "kind=exhaust_retries qpn=%#x",
                  from->object.number);
            message->retry->give_up_at = fabric.now;
            return OUTCOME_NO_ANSWER;
        }
        return send_reliably(message);
    }
    if (is_nth(++datagrams, fabric.faults.drop_ud)) {
        trace(from->object.context, "fault", "kind=drop_ud qpn=%#x", from->object.number);
        return 0;
    }
    send_datagram(message);
    if (is_nth(datagrams, fabric.faults.repeat_ud)) {
        trace(from->object.context, "fault", "kind=repeat_ud qpn=%#x", from->object.number);
        send_datagram(message);
    }
    return 0;
}

/* The specification's table: 10, 20, 30, 40, 60, 80, 120 microseconds and so on; 0 is the longest.
 */
static uint64_t rnr_delay_ns(unsigned code)
{
    code = code ? code : 32;
    return code == 1 ? 10000 : (code % 2 ? 30000ULL : 20000ULL) << (code / 2 - 1);
}

/* We give up when hardware would, but try more often on the way. */
static bool await_answer(const struct qp *qp, struct retry *retry)
{
    unsigned timeout = get(at(qp->qpc, ifc_qpc_primary_address_path), ifc_ads_ack_timeout);
    uint64_t patience =
        ((uint64_t)TIMEOUT_UNIT_NS << timeout) * (get(qp->qpc, ifc_qpc_retry_count) + 1);

    if (retry->give_up_at == 0) {
        retry->give_up_at = timeout ? fabric.now + patience : UINT64_MAX;
    }
    retry->not_before = fabric.now + PROBE_PERIOD_NS;
    return fabric.now < retry->give_up_at;
}

static bool await_receive(const struct qp *qp, struct retry *retry, unsigned timer)
{
    unsigned limit = get(qp->qpc, ifc_qpc_rnr_retry);

    if (retry->rnr_count == 0) {
        trace(qp->object.context, "rnr", "qpn=%#x", qp->object.number);
    }
    retry->give_up_at = 0;
    retry->not_before = fabric.now + rnr_delay_ns(timer);
    return retry->rnr_count++ < limit || limit == RNR_FOREVER;
}

bool message_should_retry(struct message *message, int outcome)
{
    struct qp *from = message->from;

    message->retry->begun = true;
    if ((outcome == OUTCOME_NO_ANSWER && await_answer(from, message->retry)) ||
        (outcome == OUTCOME_NOT_READY && await_receive(from, message->retry, message->rnr_timer))) {
        return true;
    }
    if (message->violation.rule != RULE_NONE) {
        refuse(from->object.context, message->violation.rule, "QP %#x: %s", from->object.number,
               message->violation.text);
    }
    return false;
}
