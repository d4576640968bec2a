/* Put, get, atomics and flushing on public endpoints whose device does them. */
#include <uct/base/ep.h>

#include <ucs/debug/log.h>

#include <stdlib.h>
#include <string.h>

typedef struct {
    uct_device_op_t op;
    ucs_list_link_t in_ep;
    uct_completion_t *completion;
    uct_unpack_callback_t unpack;
    void *arg;
    uct_registration_t *borrowed;
} operation_t;

static void complete(operation_t *operation, ucs_status_t status)
{
    uct_completion_t *completion = operation->completion;

    ucs_list_del_init(&operation->in_ep);
    operation->completion = NULL;
    operation->unpack = NULL;
    if (completion != NULL) {
        uct_completion_finish(completion, status);
    }
}

static void discard(operation_t *operation)
{
    if (operation->borrowed != NULL) {
        uct_registration_release(operation->borrowed);
    }
    free(operation);
}

static void on_done(uct_device_op_t *op, ucs_status_t status, const void *fetched)
{
    operation_t *operation = ucs_container_of(op, operation_t, op);

    if (status == UCS_OK && operation->unpack != NULL) {
        operation->unpack(operation->arg, fetched, op->length);
    }
    complete(operation, status);
    discard(operation);
}

void uct_ep_cancel_operations(uct_base_ep_t *ep)
{
    int has_buffers = 0;

    while (!ucs_list_is_empty(&ep->operations)) {
        operation_t *operation = ucs_list_head(&ep->operations, operation_t, in_ep);

        has_buffers |= operation->op.registration != NULL;
        if (has_buffers && operation->unpack == NULL) {
            ucs_list_del_init(&operation->in_ep);
        } else {
            complete(operation, UCS_ERR_CANCELED);
        }
    }
}

static UCS_F_ALWAYS_INLINE ucs_status_t check_copy(uct_base_ep_t *ep, size_t length)
{
    if (ucs_unlikely(length > UCT_DEVICE_MAX_COPY)) {
        ucs_error("a short or copying access has at most %lu bytes, not %zu", UCT_DEVICE_MAX_COPY,
                  length);
        return UCS_ERR_INVALID_PARAM;
    }
    return uct_ep_check_channel(ep);
}

static ucs_status_t post(uct_ep_h tl_ep, uct_device_op_t *op)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);
    int is_barrier = op->opcode == UCT_DEVICE_BARRIER;
    ucs_status_t status = is_barrier ? UCS_OK : check_copy(ep, op->registration ? 0 : op->length);

    if (status != UCS_OK) {
        return status;
    }
    uct_link_t *link = ep->channel->link;
    status = link->ops->device->post(link, op, is_barrier ? 0 : UCT_LINK_NOW);
    ep->channel->blocked |= status != UCS_OK;
    return status;
}

static ucs_status_t start(uct_ep_h ep, const operation_t *model)
{
    operation_t *operation = malloc(sizeof(*operation));
    ucs_status_t status = UCS_ERR_NO_MEMORY;

    if (operation != NULL) {
        *operation = *model;
        operation->op.done = on_done;
        status = post(ep, &operation->op);
    }
    if (status != UCS_OK) {
        free(operation);
        return status;
    }
    ucs_list_add_tail(&uct_base_ep(ep)->operations, &operation->in_ep);
    return UCS_INPROGRESS;
}

static uct_device_op_t describe(uct_device_opcode_t opcode, const void *local, size_t length,
                                uint64_t address, uct_rkey_t rkey)
{
    return (uct_device_op_t){.opcode = opcode,
                             .key = (uint32_t)rkey,
                             .address = address,
                             .length = length,
                             .local = (void *)local};
}

static ucs_status_t put_short(uct_ep_h tl_ep, const void *buffer, unsigned length, uint64_t address,
                              uct_rkey_t rkey)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);
    ucs_status_t status = check_copy(ep, length);

    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }
    uct_link_t *link = ep->channel->link;
    status = link->ops->device->write(link, buffer, length, address, (uint32_t)rkey);
    ep->channel->blocked = status != UCS_OK;
    return status;
}

/* The room is only borrowed, so that pack() runs just when the write will be taken. */
static ssize_t put_bcopy(uct_ep_h ep, uct_pack_callback_t pack, void *arg, uint64_t address,
                         uct_rkey_t rkey)
{
    char *room;
    ucs_status_t status = uct_ep_reserve(uct_base_ep(ep), UCT_DEVICE_MAX_COPY, &room);

    if (status != UCS_OK) {
        return status;
    }
    size_t length = pack(room, arg);
    status = put_short(ep, room, length, address, rkey);
    return status == UCS_OK ? (ssize_t)length : status;
}

static ucs_status_t get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack, void *arg, size_t length,
                              uint64_t address, uct_rkey_t rkey, uct_completion_t *completion)
{
    return start(ep, &(operation_t){.op = describe(UCT_DEVICE_READ, NULL, length, address, rkey),
                                    .completion = completion,
                                    .unpack = unpack,
                                    .arg = arg});
}

static ucs_status_t zcopy(uct_ep_h ep, uct_device_opcode_t opcode, const uct_iov_t *iov,
                          size_t count, uint64_t address, uct_rkey_t rkey,
                          uct_completion_t *completion)
{
    uct_md_h md = uct_base_iface(ep->iface)->md;

    if (count > 1) {
        ucs_error("a zero-copy access by a device has one piece, not %zu", count);
        return UCS_ERR_INVALID_PARAM;
    }
    if (count == 0 || uct_iov_length(iov) == 0) {
        return UCS_OK;
    }

    operation_t model = {.op = describe(opcode, iov->buffer, uct_iov_length(iov), address, rkey),
                         .completion = completion};
    if (iov->memh == UCT_MEM_HANDLE_NULL) {
        model.borrowed =
            uct_registration_borrow(md, iov->buffer, model.op.length,
                                    opcode == UCT_DEVICE_READ ? UCT_MD_MEM_ACCESS_LOCAL_WRITE : 0);
        if (model.borrowed == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }
    model.op.registration = model.borrowed ? model.borrowed : iov->memh;

    ucs_status_t status = start(ep, &model);
    if (status != UCS_INPROGRESS && model.borrowed != NULL) {
        uct_registration_release(model.borrowed);
    }
    return status;
}

static ucs_status_t put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                              uct_rkey_t rkey, uct_completion_t *completion)
{
    return zcopy(ep, UCT_DEVICE_WRITE, iov, count, address, rkey, completion);
}

static ucs_status_t get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                              uct_rkey_t rkey, uct_completion_t *completion)
{
    return zcopy(ep, UCT_DEVICE_READ, iov, count, address, rkey, completion);
}

static void store(void *result, const void *fetched, size_t length)
{
    memcpy(result, fetched, length);
}

/* There is no result, and no completion, for one that is only posted. */
static ucs_status_t atomic(uct_ep_h ep, unsigned opcode, size_t size, uint64_t value,
                           uint64_t expected, void *result, uint64_t address, uct_rkey_t rkey,
                           uct_completion_t *completion)
{
    uct_device_op_t op = describe(UCT_DEVICE_ATOMIC, NULL, size, address, rkey);

    if (opcode >= UCT_ATOMIC_OP_LAST ||
        !(uct_base_iface(ep->iface)->atomics[size == sizeof(uint64_t)] & UCS_BIT(opcode))) {
        return UCS_ERR_UNSUPPORTED;
    }
    op.atomic = opcode;
    op.operand = value;
    op.expected = expected;
    return result == NULL
               ? post(ep, &op)
               : start(ep, &(operation_t){
                               .op = op, .completion = completion, .unpack = store, .arg = result});
}

static ucs_status_t post32(uct_ep_h ep, unsigned opcode, uint32_t value, uint64_t address,
                           uct_rkey_t rkey)
{
    return atomic(ep, opcode, sizeof(value), value, 0, NULL, address, rkey, NULL);
}

static ucs_status_t post64(uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t address,
                           uct_rkey_t rkey)
{
    return atomic(ep, opcode, sizeof(value), value, 0, NULL, address, rkey, NULL);
}

static ucs_status_t fetch32(uct_ep_h ep, unsigned opcode, uint32_t value, uint32_t *result,
                            uint64_t address, uct_rkey_t rkey, uct_completion_t *completion)
{
    return atomic(ep, opcode, sizeof(value), value, 0, result, address, rkey, completion);
}

static ucs_status_t fetch64(uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t *result,
                            uint64_t address, uct_rkey_t rkey, uct_completion_t *completion)
{
    return atomic(ep, opcode, sizeof(value), value, 0, result, address, rkey, completion);
}

static ucs_status_t cswap32(uct_ep_h ep, uint32_t compare, uint32_t swap, uint64_t address,
                            uct_rkey_t rkey, uint32_t *result, uct_completion_t *completion)
{
    return atomic(ep, UCT_ATOMIC_OP_CSWAP, sizeof(swap), swap, compare, result, address, rkey,
                  completion);
}

static ucs_status_t cswap64(uct_ep_h ep, uint64_t compare, uint64_t swap, uint64_t address,
                            uct_rkey_t rkey, uint64_t *result, uct_completion_t *completion)
{
    return atomic(ep, UCT_ATOMIC_OP_CSWAP, sizeof(swap), swap, compare, result, address, rkey,
                  completion);
}

/* What a device has begun cannot be called back, so a cancelling flush waits like any other. */
static ucs_status_t ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *completion)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);
    uct_channel_t *channel = ep->channel;
    int cancels = flags & UCT_FLUSH_FLAG_CANCEL;

    if (channel == NULL) {
        return cancels ? UCS_OK : ep->status;
    }
    if (!cancels && channel->blocked && !ucs_list_is_empty(&channel->pending)) {
        return UCS_ERR_NO_RESOURCE;
    }
    if (channel->link->ops->device->settle(channel->link)) {
        return UCS_OK;
    }
    return completion ? start(tl_ep, &(operation_t){.op.opcode = UCT_DEVICE_BARRIER,
                                                    .completion = completion})
                      : UCS_INPROGRESS;
}

static ucs_status_t iface_flush(uct_iface_h iface, unsigned flags UCS_V_UNUSED,
                                uct_completion_t *completion)
{
    ucs_status_t status = UCS_OK;
    uct_base_ep_t *ep;

    if (completion != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }
    ucs_list_for_each(ep, &uct_base_iface(iface)->eps, in_iface) {
        if (ep->channel != NULL && !ep->channel->link->ops->device->settle(ep->channel->link)) {
            status = UCS_INPROGRESS;
        }
    }
    return status;
}

static ucs_status_t ep_fence(uct_ep_h ep, unsigned flags UCS_V_UNUSED)
{
    const uct_channel_t *channel = uct_base_ep(ep)->channel;

    if (channel != NULL) {
        channel->link->ops->device->fence(channel->link);
    }
    return UCS_OK;
}

static ucs_status_t iface_fence(uct_iface_h iface, unsigned flags)
{
    uct_base_ep_t *ep;

    ucs_list_for_each(ep, &uct_base_iface(iface)->eps, in_iface) {
        ep_fence(&ep->super, flags);
    }
    return UCS_OK;
}

void uct_ep_set_device_ops(uct_iface_ops_t *ops)
{
    ops->ep_put_short = put_short;
    ops->ep_put_bcopy = put_bcopy;
    ops->ep_put_zcopy = put_zcopy;
    ops->ep_get_bcopy = get_bcopy;
    ops->ep_get_zcopy = get_zcopy;
    ops->ep_atomic32_post = post32;
    ops->ep_atomic32_fetch = fetch32;
    ops->ep_atomic_cswap32 = cswap32;
    ops->ep_atomic64_post = post64;
    ops->ep_atomic64_fetch = fetch64;
    ops->ep_atomic_cswap64 = cswap64;
    ops->ep_flush = ep_flush;
    ops->ep_fence = ep_fence;
    ops->iface_flush = iface_flush;
    ops->iface_fence = iface_fence;
}
