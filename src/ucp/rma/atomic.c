/* The initiator's side of atomics. Whoever applies one, it is the CPU's instruction. */
#include <ucp/rma/rma.h>

#include <ucs/sys/atomic.h>

#define BOTH_RIGHTS (UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE)

static const uint8_t operations[UCP_ATOMIC_OP_LAST] = {
    [UCP_ATOMIC_OP_ADD] = UCS_ATOMIC_ADD,     [UCP_ATOMIC_OP_SWAP] = UCS_ATOMIC_SWAP,
    [UCP_ATOMIC_OP_CSWAP] = UCS_ATOMIC_CSWAP, [UCP_ATOMIC_OP_AND] = UCS_ATOMIC_AND,
    [UCP_ATOMIC_OP_OR] = UCS_ATOMIC_OR,       [UCP_ATOMIC_OP_XOR] = UCS_ATOMIC_XOR};

static UCS_F_NOINLINE ucs_status_ptr_t send_atomic(ucp_ep_t *ep, ucp_rma_header_t header,
                                                   void *reply, const ucp_request_param_t *param)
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
        req->info.length = header.size;
        ucp_dt_iter_init_bytes(&req->iter, reply, header.size);
    }
    req->send.header.rma = header;
    return ucp_send_request(ep, req, UCP_KIND_ATOMIC, param);
}

/* A compare-and-swap expects what is in buffer, and stores what is in reply. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t apply(ucp_ep_t *ep, ucp_atomic_op_t opcode,
                                                  const void *buffer, size_t size, uint64_t address,
                                                  const ucp_rkey_t *rkey,
                                                  const ucp_request_param_t *param)
{
    void *reply = param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER ? param->reply_buffer : NULL;
    uint64_t feature = size == sizeof(uint32_t) ? UCP_FEATURE_AMO32 : UCP_FEATURE_AMO64;
    int is_cswap = opcode == UCP_ATOMIC_OP_CSWAP;

    if (ucs_unlikely(!(ep->worker->features & feature))) {
        return UCS_STATUS_PTR(ucp_refuse_feature(feature));
    }
    if (ucs_unlikely(opcode >= UCP_ATOMIC_OP_LAST || address % size != 0 ||
                     (reply == NULL && (is_cswap || opcode == UCP_ATOMIC_OP_SWAP)))) {
        return ucp_refuse_ptr(
            "atomic operation %u at 0x%lx: it needs a known operation, an aligned "
            "address, and for a swap a reply buffer",
            opcode, address);
    }
    ucs_status_t status =
        rkey ? ucp_window_check(&rkey->window, address, size,
                                reply ? BOTH_RIGHTS : UCP_MEM_MAP_PROT_REMOTE_WRITE)
             : UCS_ERR_INVALID_PARAM;
    if (ucs_unlikely(status != UCS_OK)) {
        return ucp_rma_refuse(status, rkey, address, size);
    }

    uint64_t expected = ucs_word_load(buffer, size);
    uint64_t value = is_cswap ? ucs_word_load(reply, size) : expected;
    if (rkey->mapping.address == NULL || !ucp_rma_may_bypass(ep)) {
        return send_atomic(ep,
                           (ucp_rma_header_t){.key = rkey->window.key,
                                              .address = address,
                                              .op = operations[opcode],
                                              .size = size,
                                              .value = value,
                                              .expected = expected},
                           reply, param);
    }

    ucp_lane_count(ep->peer->lane, UCP_PROTOCOL_ATOMIC, size);
    uint64_t old =
        ucs_atomic_apply(operations[opcode], ucp_rkey_local(rkey, address), size, value, expected);
    if (reply != NULL) {
        ucs_word_store(reply, size, old);
    }
    return ucp_request_needless(ep->worker, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t address, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    ucp_datatype_t datatype = ucp_param_datatype(param);
    ucp_worker_t *worker = ep->worker;
    ucs_status_ptr_t result;

    ucp_worker_lock(worker);
    if (ucs_likely(count == 1 && datatype == ucp_dt_make_contig(sizeof(uint64_t)))) {
        result = apply(ep, opcode, buffer, sizeof(uint64_t), address, rkey, param);
    } else if (count == 1 && datatype == ucp_dt_make_contig(sizeof(uint32_t))) {
        result = apply(ep, opcode, buffer, sizeof(uint32_t), address, rkey, param);
    } else {
        result = ucp_refuse_ptr("an atomic works on one contiguous element of 4 or 8 bytes");
    }
    return ucp_worker_leave(worker, result);
}
