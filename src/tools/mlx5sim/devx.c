/* Firmware commands, as DEVX passes them through. */
#include "command.h"

enum method {
    GENERAL,
    CREATE,
    MODIFY,
    QUERY
};

struct mailbox {
    struct context *context;
    struct object *object; /* that the command names, or that it created */
    size_t in_size;
    uint8_t in[UINT16_MAX], out[ifc_query_hca_cap_out_bytes];
};

/* In every command and reply, an object's number lies where a QP's does. */
#define NUMBER_FIELD ifc_create_qp_out_qpn

static int query_capabilities(struct mailbox *box)
{
    return capabilities_fill(box->context->device, get(box->in, ifc_mbox_in_op_mod) >> 1,
                             at(box->out, ifc_query_hca_cap_out_capability))
               ? 0
               : EOPNOTSUPP;
}

static int query_lag(struct mailbox *box)
{
    set(at(box->out, ifc_query_lag_out_ctx), ifc_lagc_lag_state, fabric.bond);
    return 0;
}

static bool place_buffer(struct mailbox *box, struct placement *place, uint32_t id, uint64_t offset,
                         uint64_t size)
{
    place->buffer = umem_address(box->context, id, offset, size, &place->buffer_umem);
    return place->buffer != 0;
}

static bool place_record(struct mailbox *box, struct placement *place, uint32_t id, uint64_t offset)
{
    place->record = umem_address(box->context, id, offset, 2 * sizeof(__be32), &place->record_umem);
    if (place->record % sizeof(__be32) != 0) {
        refuse(box->context, RULE_QUEUE_MEMORY, "a doorbell record is not aligned");
        return false;
    }
    return place->record != 0;
}

/* Only keys that join other keys; a program registers memory through verbs. */
static int create_mkey(struct mailbox *box)
{
    const void *mkc = at(box->in, ifc_create_mkey_in_memory_key_mkey_entry);
    unsigned mode = get(mkc, ifc_mkc_access_mode_4_2) << 2 | get(mkc, ifc_mkc_access_mode_1_0);
    uint64_t count = get(box->in, ifc_create_mkey_in_translations_octword_actual_size);
    struct object *pd = object_find(box->context, KIND_PD, get(mkc, ifc_mkc_pd));

    if (pd == NULL) {
        return EINVAL;
    }
    if ((mode != UCT_MLX5_ACCESS_MODE_KLM && mode != UCT_MLX5_ACCESS_MODE_KSM) ||
        get(mkc, ifc_mkc_free) || count == 0) {
        return EOPNOTSUPP;
    }
    if (ifc_create_mkey_in_bytes + count * ifc_klm_bytes > box->in_size) {
        return refuse(box->context, RULE_COMMAND_SIZE, "%zu bytes do not hold %" PRIu64 " pieces",
                      box->in_size, count);
    }

    struct mkey *mkey = mkey_create(box->context, pd, count);
    mkey->key |= get(mkc, ifc_mkc_mkey_7_0);
    mkey->rights = (get(mkc, ifc_mkc_lw) ? IBV_ACCESS_LOCAL_WRITE : 0) |
                   (get(mkc, ifc_mkc_rr) ? IBV_ACCESS_REMOTE_READ : 0) |
                   (get(mkc, ifc_mkc_rw) ? IBV_ACCESS_REMOTE_WRITE : 0) |
                   (get(mkc, ifc_mkc_a) ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    mkey->start = get(mkc, ifc_mkc_start_addr);
    mkey->length = get(mkc, ifc_mkc_len);
    for (unsigned i = 0; i < count; i++) {
        const void *klm = box->in + ifc_create_mkey_in_bytes + i * ifc_klm_bytes;

        mkey->pieces[i] = (struct mkey_piece){get(klm, ifc_klm_mkey), get(klm, ifc_klm_address),
                                              mode == UCT_MLX5_ACCESS_MODE_KSM
                                                  ? 1ULL << get(mkc, ifc_mkc_log_page_size)
                                                  : get(klm, ifc_klm_byte_count)};
    }
    box->object = &mkey->object;
    return 0;
}

static int create_cq(struct mailbox *box)
{
    const void *cqc = at(box->in, ifc_create_cq_in_cq_context);
    struct placement place;
    struct cq *cq;

    if (!place_buffer(box, &place, get(box->in, ifc_create_cq_in_cq_umem_id),
                      get(box->in, ifc_create_cq_in_cq_umem_offset), cq_buffer_size(cqc)) ||
        !place_record(box, &place, get(cqc, ifc_cqc_dbr_umem_id), get(cqc, ifc_cqc_dbr_addr)) ||
        cq_create(box->context, cqc, &place, &cq) != 0) {
        return EINVAL;
    }
    box->object = &cq->object;
    return 0;
}

static int create_qp(struct mailbox *box)
{
    const void *qpc = at(box->in, ifc_create_qp_in_qpc);
    uint32_t trigger = get(box->in, ifc_create_qp_in_ece), ece = box->context->device->ece;
    struct placement place;
    struct qp *qp;

    if (trigger != 0 && ece == 0) {
        return refuse(box->context, RULE_ECE, "a new QP asks for ECE options");
    }
    if (!place_buffer(box, &place, get(box->in, ifc_create_qp_in_wq_umem_id),
                      get(box->in, ifc_create_qp_in_wq_umem_offset), qp_buffer_size(qpc)) ||
        !place_record(box, &place, get(qpc, ifc_qpc_dbr_umem_id), get(qpc, ifc_qpc_dbr_addr)) ||
        qp_create(box->context, qpc, &place, &qp) != 0) {
        return EINVAL;
    }
    set(box->out, ifc_create_qp_out_ece, trigger ? ece : 0);
    box->object = &qp->object;
    return 0;
}

static int create_dct(struct mailbox *box)
{
    struct qp *dct;

    if (dct_create(box->context, at(box->in, ifc_create_dct_in_dct_context_entry), &dct) != 0) {
        return EINVAL;
    }
    if (dct_start(dct, "devx", fabric.roce) != 0) {
        object_destroy(&dct->object);
        return EINVAL;
    }
    /* UCX writes its ECE options here, one word after where the kernel does. */
    __be32 beyond;
    memcpy(&beyond, (char *)at(box->in, ifc_create_dct_in_dct_context_entry) + ifc_dctc_bytes,
           sizeof(beyond));
    if (beyond != 0) {
        trace(box->context, "reserved", "layout=dctc offset=%#x value=0x%08x qpn=%#x",
              ifc_dctc_bytes * 8, be32toh(beyond), dct->object.number);
    }
    set(box->out, ifc_create_dct_out_ece, dct->ece);
    box->object = &dct->object;
    return 0;
}

static int create_shared_queue(struct mailbox *box, const void *xrqc)
{
    const void *wq = at(xrqc, ifc_xrqc_wq);
    struct placement place;
    struct srq *srq;

    if (!place_buffer(box, &place, get(wq, ifc_wq_wq_umem_id), get(wq, ifc_wq_wq_umem_offset),
                      srq_buffer_size(wq)) ||
        !place_record(box, &place, get(wq, ifc_wq_dbr_umem_id), get(wq, ifc_wq_dbr_addr)) ||
        srq_create(box->context, xrqc, &place, &srq) != 0) {
        return EINVAL;
    }
    box->object = &srq->object;
    return 0;
}

static int create_xrq(struct mailbox *box)
{
    return create_shared_queue(box, at(box->in, ifc_create_xrq_in_xrq_context));
}

static int create_rmp(struct mailbox *box)
{
    const void *rmpc = at(box->in, ifc_create_rmp_in_ctx);
    uint8_t xrqc[ifc_xrqc_bytes] = {0};

    if (get(rmpc, ifc_rmpc_state) != UCT_MLX5_RMP_STATE_READY ||
        get(rmpc, ifc_rmpc_basic_cyclic_rcv_wqe)) {
        return refuse(box->context, RULE_FIELD,
                      "an RMP is created ready, and its WQEs begin with a header");
    }
    memcpy(at(xrqc, ifc_xrqc_wq), at(rmpc, ifc_rmpc_wq), ifc_wq_bytes);
    return create_shared_queue(box, xrqc);
}

static int modify_qp(struct mailbox *box)
{
    struct qp *qp = (struct qp *)box->object;
    int error = qp_modify(qp, box->in, "devx");

    set(box->out, ifc_init2rtr_qp_out_ece, error ? 0 : qp->ece);
    return error;
}

static int drain_dct(struct mailbox *box)
{
    struct qp *dct = (struct qp *)box->object;

    if (dct->type != QP_DCT || dct->state != UCT_MLX5_QP_RTR) {
        return refuse(box->context, RULE_QP_STATE, "%#x is no active DCT", dct->object.number);
    }
    dct->state = UCT_MLX5_QP_ERR;
    set(dct->dctc, ifc_dctc_state, UCT_MLX5_DCT_STATE_DRAINED);
    qp_release_completions(dct);
    event_raise(&dct->object, UCT_MLX5_EVENT_DCT_DRAINED);
    return 0;
}

static int set_dc_parameters(struct mailbox *box)
{
    struct srq *srq = (struct srq *)box->object;

    if (!get(srq->xrqc, ifc_xrqc_dc)) {
        return refuse(box->context, RULE_FIELD, "XRQ %#x was not created for DC",
                      srq->object.number);
    }
    srq->has_dc_parameters = true;
    srq->dc_timeout = get(box->in, ifc_set_xrq_dc_params_entry_in_ack_timeout);
    trace_layout(box->object, "modify", "set_xrq_dc_params_entry_in", box->in);
    return 0;
}

static int query_qp(struct mailbox *box)
{
    const struct qp *qp = (struct qp *)box->object;
    void *qpc = memcpy(at(box->out, ifc_query_qp_out_qpc), qp->qpc, sizeof(qp->qpc));

    set(qpc, ifc_qpc_state, qp->state);
    set(qpc, ifc_qpc_hw_sq_wqebb_counter, qp->sq_next);
    set(qpc, ifc_qpc_sw_sq_wqebb_counter, qp->sq_posted);
    set(box->out, ifc_query_qp_out_ece, qp->ece);
    return 0;
}

static int query_dct(struct mailbox *box)
{
    const struct qp *dct = (struct qp *)box->object;

    set(memcpy(at(box->out, ifc_query_dct_out_dct_context_entry), dct->dctc, sizeof(dct->dctc)),
        ifc_dctc_ece, dct->ece);
    return 0;
}

enum {
    SHORT = ifc_qp_2err_in_bytes, /* the least that any command or reply has */
    CHANGE = ifc_init2rtr_qp_in_bytes,
};

static const struct operation {
    unsigned opcode;
    enum method method;
    const char *name;
    enum kind kind;
    unsigned in_size;
    int (*run)(struct mailbox *box);
} operations[] = {
    {UCT_MLX5_CMD_QUERY_HCA_CAP, GENERAL, "query_hca_cap", 0, SHORT, query_capabilities},
    {UCT_MLX5_CMD_QUERY_LAG, GENERAL, "query_lag", 0, SHORT, query_lag},
    {UCT_MLX5_CMD_CREATE_MKEY, CREATE, "create_mkey", 0, ifc_create_mkey_in_bytes, create_mkey},
    {UCT_MLX5_CMD_CREATE_CQ, CREATE, "create_cq", 0, ifc_create_cq_in_bytes, create_cq},
    {UCT_MLX5_CMD_CREATE_QP, CREATE, "create_qp", 0, ifc_create_qp_in_bytes, create_qp},
    {UCT_MLX5_CMD_CREATE_DCT, CREATE, "create_dct", 0, ifc_create_dct_in_bytes, create_dct},
    {UCT_MLX5_CMD_CREATE_XRQ, CREATE, "create_xrq", 0, ifc_create_xrq_in_bytes, create_xrq},
    {UCT_MLX5_CMD_CREATE_RMP, CREATE, "create_rmp", 0, ifc_create_rmp_in_bytes, create_rmp},
    {UCT_MLX5_CMD_RST2INIT_QP, MODIFY, "rst2init_qp", KIND_QP, CHANGE, modify_qp},
    {UCT_MLX5_CMD_INIT2INIT_QP, MODIFY, "init2init_qp", KIND_QP, CHANGE, modify_qp},
    {UCT_MLX5_CMD_INIT2RTR_QP, MODIFY, "init2rtr_qp", KIND_QP, CHANGE, modify_qp},
    {UCT_MLX5_CMD_RTR2RTS_QP, MODIFY, "rtr2rts_qp", KIND_QP, CHANGE, modify_qp},
    {UCT_MLX5_CMD_RTS2RTS_QP, MODIFY, "rts2rts_qp", KIND_QP, CHANGE, modify_qp},
    {UCT_MLX5_CMD_SQERR2RTS_QP, MODIFY, "sqerr2rts_qp", KIND_QP, CHANGE, modify_qp},
    {UCT_MLX5_CMD_2ERR_QP, MODIFY, "2err_qp", KIND_QP, SHORT, modify_qp},
    {UCT_MLX5_CMD_2RST_QP, MODIFY, "2rst_qp", KIND_QP, SHORT, modify_qp},
    {UCT_MLX5_CMD_DRAIN_DCT, MODIFY, "drain_dct", KIND_QP, SHORT, drain_dct},
    {UCT_MLX5_CMD_SET_XRQ_DC_PARAMS_ENTRY, MODIFY, "set_xrq_dc_params_entry", KIND_SRQ,
     ifc_set_xrq_dc_params_entry_in_bytes, set_dc_parameters},
    {UCT_MLX5_CMD_QUERY_QP, QUERY, "query_qp", KIND_QP, SHORT, query_qp},
    {UCT_MLX5_CMD_QUERY_DCT, QUERY, "query_dct", KIND_QP, SHORT, query_dct},
};

static int operate(struct command *command, struct mailbox *box, enum method method,
                   size_t out_size)
{
    unsigned opcode = get(box->in, ifc_mbox_in_opcode);
    const struct operation *operation = NULL;

    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (operations[i].opcode == opcode && operations[i].method == method) {
            operation = &operations[i];
        }
    }
    if (operation == NULL) {
        trace(box->context, "unsupported", "via=devx opcode=%#x", opcode);
        return EOPNOTSUPP;
    }
    command->name = operation->name;
    if (box->in_size < operation->in_size || out_size < SHORT) {
        return refuse(box->context, RULE_COMMAND_SIZE, "%s has %zu bytes of %u, and a reply of %zu",
                      operation->name, box->in_size, operation->in_size, out_size);
    }
    if (operation->kind != 0 && (box->object == NULL || box->object->kind != operation->kind ||
                                 box->object->number != get(box->in, NUMBER_FIELD))) {
        return refuse(box->context, RULE_OBJECT, "%s names %s %#" PRIx64 " on another's handle",
                      operation->name, kind_name(operation->kind), get(box->in, NUMBER_FIELD));
    }
    return command->doomed ? ENOMEM : operation->run(box);
}

static unsigned status_of(int error)
{
    switch (last_refusal) {
    case RULE_NONE:
        return error == ENOMEM ? UCT_MLX5_STATUS_NO_RESOURCES : UCT_MLX5_STATUS_BAD_OPCODE;
    case RULE_OBJECT:
        return UCT_MLX5_STATUS_BAD_RESOURCE;
    case RULE_QP_STATE:
        return UCT_MLX5_STATUS_BAD_QP_STATE;
    case RULE_COMMAND_SIZE:
        return UCT_MLX5_STATUS_BAD_INPUT_LENGTH;
    default:
        return UCT_MLX5_STATUS_BAD_PARAMETER;
    }
}

/* The methods number their attributes alike: a handle unless it is GENERAL, the command, the reply.
 */
static int execute(struct command *command, enum method method)
{
    static struct mailbox box;
    const unsigned handle = MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE;
    unsigned in = handle + (method != GENERAL), out = in + 1;

    last_refusal = RULE_NONE;
    box.context = command->context;
    box.object = method >= MODIFY ? command_object(command, handle) : NULL;
    box.in_size = command_size(command, in);
    command_in(command, in, box.in, MAX(box.in_size, SHORT));
    memset(box.out, 0, sizeof(box.out));

    int error = operate(command, &box, method, command_size(command, out));
    if (error != 0) {
        set(box.out, ifc_mbox_out_status, status_of(error));
        set(box.out, ifc_mbox_out_syndrome, SIM_SYNDROME_BASE + last_refusal);
    } else if (method == CREATE && box.object != NULL) {
        set(box.out, NUMBER_FIELD, box.object->number);
        command_out_handle(command, handle, box.object);
    }
    command_out(command, out, box.out, sizeof(box.out));
    return error ? EREMOTEIO : 0;
}

int devx_general(struct command *command)
{
    return execute(command, GENERAL);
}

int devx_create(struct command *command)
{
    return execute(command, CREATE);
}

int devx_modify(struct command *command)
{
    return execute(command, MODIFY);
}

int devx_query(struct command *command)
{
    return execute(command, QUERY);
}
