/* The initiator's side of atomics. Whoever applies one, it is the CPU's instruction. */
#include <ucp/rma/rma.h>

#include <ucs/sys/atomic.h>

#define BOTH_RIGHTS (UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE)

static const uint8_t operations[UCP_ATOMIC_OP_LAST] = {
    [UCP_ATOMIC_OP_ADD] = UCS_ATOMIC_ADD,     [UCP_ATOMIC_OP_SWAP] = UCS_ATOMIC_SWAP,
    [UCP_ATOMIC_OP_CSWAP] = UCS_ATOMIC_CSWAP, [UCP_ATOMIC_OP_AND] = UCS_ATOMIC_AND,
    [UCP_ATOMIC_OP_OR] = UCS_ATOMIC_OR,       [UCP_ATOMIC_OP_XOR] = UCS_ATOMIC_XOR};

static ucs_status_ptr_t send_atomic(ucp_ep_t *ep, ucp_rma_header_t header, void *reply,
                                    ucs_memory_type_t reply_type, const ucp_request_param_t *param)
{
    if (reply == NULL && ucp_rma_write_direct(ep, UCP_KIND_ATOMIC, &header, NULL, 0)) {
        return ucp_request_needless(ep->worker, param);
    }

    ucp_request_t *req = ucp_request_new(ep->worker, param, UCP_REQUEST_SEND);
    if (req == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    if (reply != NULL) {
        req->flags |= UCP_REQUEST_AWAITS;
        ucp_dt_iter_init_bytes(&req->iter, reply, header.size);
        ucp_dt_iter_set_memory_type(&req->iter, reply_type, UCP_DT_UNPACK);
    }
    req->send.header.rma = header;
    return ucp_send_request(ep, req, UCP_KIND_ATOMIC, param);
}

typedef struct {
    ucp_atomic_op_t opcode;
    const void *operand;
    void *reply;
    size_t size;
    uint64_t address;
} atomic_t;

static UCS_F_ALWAYS_INLINE void *reply_of(const ucp_request_param_t *param)
{
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER ? param->reply_buffer : NULL;
}

static UCS_F_ALWAYS_INLINE int is_well_formed(const atomic_t *atomic)
{
    return atomic->opcode < UCP_ATOMIC_OP_LAST && atomic->address % atomic->size == 0 &&
           (atomic->reply != NULL ||
            (atomic->opcode != UCP_ATOMIC_OP_CSWAP && atomic->opcode != UCP_ATOMIC_OP_SWAP));
}

/* A compare-and-swap expects its operand, and stores what is in the reply buffer. */
static UCS_F_ALWAYS_INLINE uint64_t value_of(const atomic_t *atomic)
{
    return ucs_word_load(atomic->opcode == UCP_ATOMIC_OP_CSWAP ? atomic->reply : atomic->operand,
                         atomic->size);
}

static UCS_F_ALWAYS_INLINE void apply(ucp_ep_t *ep, const atomic_t *atomic, const ucp_rkey_t *rkey)
{
    uint64_t old = ucs_atomic_apply(operations[atomic->opcode],
                                    ucp_rkey_local(rkey, atomic->address), atomic->size,
                                    value_of(atomic), ucs_word_load(atomic->operand, atomic->size));

    if (atomic->reply != NULL) {
        ucs_word_store(atomic->reply, atomic->size, old);
    }
    ucp_lane_count(ep->peer->lane, UCP_PROTOCOL_ATOMIC, atomic->size);
}

static UCS_F_ALWAYS_INLINE ucp_rma_header_t header_of(const atomic_t *atomic,
                                                      const ucp_rkey_t *rkey)
{
    return (ucp_rma_header_t){.key = rkey->window.key,
                              .address = atomic->address,
                              .op = operations[atomic->opcode],
                              .size = atomic->size,
                              .value = value_of(atomic),
                              .expected = ucs_word_load(atomic->operand, atomic->size)};
}

/* Works on copies of the user's words. The caller's hint is about the operand alone. */
static UCS_F_NOINLINE ucs_status_ptr_t start_from_any_memory(ucp_ep_t *ep, atomic_t atomic,
                                                             const ucp_rkey_t *rkey,
                                                             const ucp_request_param_t *param)
{
    const ucp_context_t *context = ep->worker->context;
    ucs_memory_type_t hint = ucp_param_memory_type(param);
    void *reply = atomic.reply;
    ucs_memory_type_t reply_type =
        reply ? ucp_memory_type_of(context, UCS_MEMORY_TYPE_UNKNOWN, reply) : UCS_MEMORY_TYPE_HOST;
    size_t size = ucs_min(atomic.size, sizeof(uint64_t));
    uint64_t operand = 0, word = 0;
    ucs_status_t status = ucp_memory_type_check(context, hint);

    if (status == UCS_OK) {
        status = ucp_dt_read(&operand, atomic.operand,
                             ucp_memory_type_of(context, hint, atomic.operand), size);
    }
    if (status == UCS_OK && atomic.opcode == UCP_ATOMIC_OP_CSWAP) {
        status = ucp_dt_read(&word, reply, reply_type, size);
    }
    if (status != UCS_OK) {
        return UCS_STATUS_PTR(status);
    }

    atomic.operand = &operand;
    atomic.reply = &word;
    if (rkey->mapping.address == NULL || !ucp_rma_may_bypass(ep)) {
        return send_atomic(ep, header_of(&atomic, rkey), reply, reply_type, param);
    }
    apply(ep, &atomic, rkey);
    status = reply ? ucp_dt_write(reply, reply_type, &word, size) : UCS_OK;
    return status == UCS_OK ? ucp_request_needless(ep->worker, param) : UCS_STATUS_PTR(status);
}

static UCS_F_ALWAYS_INLINE int is_in_host_memory(const ucp_request_param_t *param)
{
    return ucs_likely(!uct_gpu_may_be_in_use() &&
                      !(param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE));
}

static ucs_status_ptr_t start(ucp_ep_t *ep, const atomic_t *atomic, const ucp_rkey_t *rkey,
                              const ucp_request_param_t *param)
{
    uint64_t feature = atomic->size == sizeof(uint32_t) ? UCP_FEATURE_AMO32 : UCP_FEATURE_AMO64;

    if (!(ep->worker->features & feature)) {
        return UCS_STATUS_PTR(ucp_refuse_feature(feature));
    }
    if (!is_well_formed(atomic)) {
        return ucp_refuse_ptr(
            "atomic operation %u at 0x%lx: it needs a known operation, an aligned "
            "address, and for a swap a reply buffer",
            atomic->opcode, atomic->address);
    }
    ucs_status_t status =
        rkey ? ucp_window_check(&rkey->window, atomic->address, atomic->size,
                                atomic->reply ? BOTH_RIGHTS : UCP_MEM_MAP_PROT_REMOTE_WRITE)
             : UCS_ERR_INVALID_PARAM;
    if (status != UCS_OK) {
        return ucp_rma_refuse(status, rkey, atomic->address, atomic->size);
    }

    if (!is_in_host_memory(param)) {
        return start_from_any_memory(ep, *atomic, rkey, param);
    }
    if (rkey->mapping.address != NULL && ucp_rma_may_bypass(ep)) {
        apply(ep, atomic, rkey);
        return ucp_request_needless(ep->worker, param);
    }
    return send_atomic(ep, header_of(atomic, rkey), atomic->reply, UCS_MEMORY_TYPE_HOST, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t atomic_any(ucp_ep_t *ep, ucp_atomic_op_t opcode,
                                                  const void *buffer, size_t count,
                                                  uint64_t address, const ucp_rkey_t *rkey,
                                                  const ucp_request_param_t *param)
{
    ucp_datatype_t datatype = ucp_param_datatype(param);
    atomic_t atomic = {opcode, buffer, reply_of(param), ucp_dt_element_size(datatype), address};

    if (count != 1 || !ucp_dt_is_contig(datatype) ||
        (atomic.size != sizeof(uint32_t) && atomic.size != sizeof(uint64_t))) {
        return ucp_refuse_ptr("an atomic works on one contiguous element of 4 or 8 bytes");
    }
    ucp_worker_lock(ep->worker);
    return ucp_worker_leave(ep->worker, start(ep, &atomic, rkey, param));
}

/* A locked instruction waits for every store before it, so this path makes none. */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t address, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    atomic_t atomic = {opcode, buffer, reply_of(param), sizeof(uint64_t), address};

    if (ucs_unlikely(count != 1 ||
                     ucp_param_datatype(param) != ucp_dt_make_contig(sizeof(uint64_t)) ||
                     !is_well_formed(&atomic) || !is_in_host_memory(param) ||
                     !ucp_rma_is_plain(ep, UCP_FEATURE_AMO64, rkey, address, sizeof(uint64_t),
                                       BOTH_RIGHTS, param))) {
        return atomic_any(ep, opcode, buffer, count, address, rkey, param);
    }
    apply(ep, &atomic, rkey);
    return NULL;
}
