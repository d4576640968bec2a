/* The calls of ucp_compat.h, as thin wrappers over the _nbx calls. */
#include <ucp/core/ep.h>

/* The older callbacks take the same arguments as the newer, less the last. */
typedef void (*any_callback_t)(void);

static UCS_F_ALWAYS_INLINE ucp_request_param_t param_of(ucp_datatype_t datatype, any_callback_t cb,
                                                        uint32_t more_attributes)
{
    ucp_request_param_t param; /* the fields that the mask leaves out are never read */

    param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_CALLBACK | more_attributes;
    param.datatype = datatype;
    param.cb.send = (ucp_send_nbx_callback_t)cb;
    return param;
}

static UCS_F_ALWAYS_INLINE ucp_request_param_t bytes_param(ucp_send_callback_t cb)
{
    return param_of(ucp_dt_make_contig(1), (any_callback_t)cb, 0);
}

/* For the calls that return no request, and leave completion to a flush. */
static UCS_F_ALWAYS_INLINE ucs_status_t detach(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
    return UCS_PTR_STATUS(request);
}

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb)
{
    ucp_request_param_t param = param_of(datatype, (any_callback_t)cb, 0);

    return ucp_tag_send_nbx(ep, buffer, count, tag, &param);
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, void *request)
{
    ucp_request_param_t param = param_of(datatype, NULL, UCP_OP_ATTR_FIELD_REQUEST);

    param.request = request;
    ucs_status_ptr_t result = ucp_tag_send_nbx(ep, buffer, count, tag, &param);
    return UCS_PTR_STATUS(result);
}

ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                      ucp_datatype_t datatype, ucp_tag_t tag,
                                      ucp_send_callback_t cb)
{
    ucp_request_param_t param =
        param_of(datatype, (any_callback_t)cb, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_send_sync_nbx(ep, buffer, count, tag, &param);
}

ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                 ucp_tag_recv_callback_t cb)
{
    ucp_request_param_t param =
        param_of(datatype, (any_callback_t)cb, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
}

ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                              void *request)
{
    ucp_request_param_t param =
        param_of(datatype, NULL, UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    param.request = request;
    ucs_status_ptr_t result = ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
    return UCS_PTR_IS_ERR(result) ? UCS_PTR_RAW_STATUS(result) : UCS_OK;
}

ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_message_h message,
                                     ucp_tag_recv_callback_t cb)
{
    ucp_request_param_t param =
        param_of(datatype, (any_callback_t)cb, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_msg_recv_nbx(worker, buffer, count, message, &param);
}

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    ucp_request_param_t param = param_of(datatype, (any_callback_t)cb, UCP_OP_ATTR_FIELD_FLAGS);

    /* Handlers of this generation know nothing of rendezvous. */
    param.flags = flags | UCP_AM_SEND_FLAG_EAGER;
    return ucp_am_send_nbx(ep, id, NULL, 0, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb,
                                    unsigned flags UCS_V_UNUSED)
{
    ucp_request_param_t param = param_of(datatype, (any_callback_t)cb, 0);

    return ucp_stream_send_nbx(ep, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t *length_p, unsigned flags)
{
    ucp_request_param_t param = param_of(datatype, (any_callback_t)cb, UCP_OP_ATTR_FIELD_FLAGS);

    param.flags = flags;
    return ucp_stream_recv_nbx(ep, buffer, count, length_p, &param);
}

ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void *buffer, size_t length, uint64_t address,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    ucp_request_param_t param = bytes_param(cb);

    return ucp_put_nbx(ep, buffer, length, address, rkey, &param);
}

ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void *buffer, size_t length, uint64_t address,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    ucp_request_param_t param = bytes_param(cb);

    return ucp_get_nbx(ep, buffer, length, address, rkey, &param);
}

static const ucp_request_param_t no_param;

ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void *buffer, size_t length, uint64_t address,
                         ucp_rkey_h rkey)
{
    return detach(ucp_put_nbx(ep, buffer, length, address, rkey, &no_param));
}

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void *buffer, size_t length, uint64_t address,
                         ucp_rkey_h rkey)
{
    return detach(ucp_get_nbx(ep, buffer, length, address, rkey, &no_param));
}

ucs_status_t ucp_put(ucp_ep_h ep, const void *buffer, size_t length, uint64_t address,
                     ucp_rkey_h rkey)
{
    return ucp_worker_complete(ep->worker,
                               ucp_put_nbx(ep, buffer, length, address, rkey, &no_param));
}

ucs_status_t ucp_get(ucp_ep_h ep, void *buffer, size_t length, uint64_t address, ucp_rkey_h rkey)
{
    return ucp_worker_complete(ep->worker,
                               ucp_get_nbx(ep, buffer, length, address, rkey, &no_param));
}

/* result is NULL for an operation that fetches nothing. */
static UCS_F_ALWAYS_INLINE ucs_status_ptr_t atomic(ucp_ep_h ep, ucp_atomic_op_t opcode,
                                                   uint64_t value, void *result, size_t size,
                                                   uint64_t address, ucp_rkey_h rkey,
                                                   ucp_send_callback_t cb)
{
    ucp_request_param_t param =
        param_of(ucp_dt_make_contig(size), (any_callback_t)cb, UCP_OP_ATTR_FIELD_REPLY_BUFFER);
    uint32_t narrow = value;

    param.reply_buffer = result;
    return ucp_atomic_op_nbx(ep, opcode, size == sizeof(narrow) ? (void *)&narrow : &value, 1,
                             address, rkey, &param);
}

ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value, size_t size,
                             uint64_t address, ucp_rkey_h rkey)
{
    static const uint8_t ops[] = {UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR,
                                  UCP_ATOMIC_OP_XOR, UCP_ATOMIC_OP_LAST};
    ucs_status_t status =
        detach(atomic(ep, ops[ucs_min((unsigned)opcode, (unsigned)UCP_ATOMIC_POST_OP_LAST)], value,
                      NULL, size, address, rkey, NULL));

    return status == UCS_INPROGRESS ? UCS_OK : status;
}

ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
                                     void *result, size_t size, uint64_t address, ucp_rkey_h rkey,
                                     ucp_send_callback_t cb)
{
    static const uint8_t ops[] = {UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_SWAP, UCP_ATOMIC_OP_CSWAP,
                                  UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR,   UCP_ATOMIC_OP_XOR,
                                  UCP_ATOMIC_OP_LAST};

    return atomic(ep, ops[ucs_min((unsigned)opcode, (unsigned)UCP_ATOMIC_FETCH_OP_LAST)], value,
                  result, size, address, rkey, cb);
}

static ucs_status_t fetch(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value, void *result,
                          size_t size, uint64_t address, ucp_rkey_h rkey)
{
    return ucp_worker_complete(ep->worker,
                               atomic(ep, opcode, value, result, size, address, rkey, NULL));
}

ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t address, ucp_rkey_h rkey)
{
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof(add), address, rkey);
}

ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t address, ucp_rkey_h rkey)
{
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof(add), address, rkey);
}

ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t address, ucp_rkey_h rkey,
                               uint32_t *result)
{
    return fetch(ep, UCP_ATOMIC_OP_ADD, add, result, sizeof(add), address, rkey);
}

ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t address, ucp_rkey_h rkey,
                               uint64_t *result)
{
    return fetch(ep, UCP_ATOMIC_OP_ADD, add, result, sizeof(add), address, rkey);
}

ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t address, ucp_rkey_h rkey,
                               uint32_t *result)
{
    return fetch(ep, UCP_ATOMIC_OP_SWAP, swap, result, sizeof(swap), address, rkey);
}

ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t address, ucp_rkey_h rkey,
                               uint64_t *result)
{
    return fetch(ep, UCP_ATOMIC_OP_SWAP, swap, result, sizeof(swap), address, rkey);
}

ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t address,
                                ucp_rkey_h rkey, uint32_t *result)
{
    *result = swap;
    return fetch(ep, UCP_ATOMIC_OP_CSWAP, compare, result, sizeof(swap), address, rkey);
}

ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t address,
                                ucp_rkey_h rkey, uint64_t *result)
{
    *result = swap;
    return fetch(ep, UCP_ATOMIC_OP_CSWAP, compare, result, sizeof(swap), address, rkey);
}

ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned flags UCS_V_UNUSED, ucp_send_callback_t cb)
{
    ucp_request_param_t param = bytes_param(cb);

    return ucp_ep_flush_nbx(ep, &param);
}

ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned flags UCS_V_UNUSED,
                                     ucp_send_callback_t cb)
{
    ucp_request_param_t param = bytes_param(cb);

    return ucp_worker_flush_nbx(worker, &param);
}

ucs_status_t ucp_ep_flush(ucp_ep_h ep)
{
    return ucp_worker_complete(ep->worker, ucp_ep_flush_nbx(ep, &no_param));
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker)
{
    return ucp_worker_complete(worker, ucp_worker_flush_nbx(worker, &no_param));
}

ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags =
                                     mode == UCP_EP_CLOSE_MODE_FORCE ? UCP_EP_CLOSE_FLAG_FORCE : 0};

    return ucp_ep_close_nbx(ep, &param);
}

ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep)
{
    return ucp_ep_close_nbx(ep, &no_param);
}

void ucp_ep_destroy(ucp_ep_h ep)
{
    ucp_worker_t *worker = ep->worker;

    ucp_worker_complete(worker, ucp_disconnect_nb(ep));
}
