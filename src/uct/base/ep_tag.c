/* The public tag calls, for an interface whose device matches tags. */
#include <uct/base/ep.h>

#include <ucs/debug/log.h>
#include <uct/base/tag.h>

#include <stdlib.h>

/* A zero-copy send. A rendezvous is known to its caller by this. */
typedef struct {
    uct_device_op_t op;
    uct_completion_t *completion;
    uct_iface_h iface;
} transfer_t;

static const uct_tag_ops_t *ops_of(uct_iface_h iface)
{
    return uct_base_iface(iface)->tags;
}

static int fits(const char *what, size_t length, size_t limit)
{
    if (length > limit) {
        ucs_error("%s has at most %zu bytes, not %zu", what, limit, length);
    }
    return length <= limit;
}

/* Takes one registered piece, or none. */
static int describe(const uct_iov_t *iov, size_t count, size_t limit, uct_device_op_t *data)
{
    *data = (uct_device_op_t){.length = count ? uct_iov_length(iov) : 0};
    if (count > 1 || (data->length > 0 && iov->memh == UCT_MEM_HANDLE_NULL)) {
        ucs_error("a zero-copy tag operation has one piece, of registered memory");
        return 0;
    }
    if (data->length > 0) {
        data->local = iov->buffer;
        data->registration = iov->memh;
    }
    return fits("a zero-copy tag operation", data->length, limit);
}

static ucs_status_t send_tagged(uct_ep_h tl_ep, const uct_tagged_t *message, uct_device_op_t *data)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);
    ucs_status_t status = uct_ep_check_channel(ep);

    if (status == UCS_OK) {
        status = ops_of(tl_ep->iface)->send(ep->channel->link, message, data);
        ep->channel->blocked = status == UCS_ERR_NO_RESOURCE;
    }
    return status;
}

static ucs_status_t send_copy(uct_ep_h ep, const uct_tagged_t *message, const void *data,
                              size_t length)
{
    return fits("a tagged message that is copied", length, UCT_DEVICE_MAX_COPY)
               ? send_tagged(ep, message,
                             &(uct_device_op_t){.local = (void *)data, .length = length})
               : UCS_ERR_INVALID_PARAM;
}

static ucs_status_t eager_short(uct_ep_h ep, uct_tag_t tag, const void *data, size_t length)
{
    return send_copy(ep, &(uct_tagged_t){UCT_TAG_EAGER, .tag = tag}, data, length);
}

static ssize_t eager_bcopy(uct_ep_h ep, uct_tag_t tag, uint64_t immediate, uct_pack_callback_t pack,
                           void *arg, unsigned flags UCS_V_UNUSED)
{
    char *room;
    ucs_status_t status = uct_ep_reserve(uct_base_ep(ep), UCT_DEVICE_MAX_COPY, &room);

    if (status != UCS_OK) {
        return status;
    }
    size_t length = pack(room, arg);
    status =
        send_copy(ep, &(uct_tagged_t){UCT_TAG_EAGER, tag, .immediate = immediate}, room, length);
    return status == UCS_OK ? (ssize_t)length : status;
}

static ucs_status_t rndv_request(uct_ep_h ep, uct_tag_t tag, const void *header, unsigned length,
                                 unsigned flags UCS_V_UNUSED)
{
    return send_copy(ep, &(uct_tagged_t){UCT_TAG_REQUEST, .tag = tag}, header, length);
}

static void on_done(uct_device_op_t *op, ucs_status_t status, const void *fetched UCS_V_UNUSED)
{
    uct_completion_t *completion = ((transfer_t *)op)->completion;
    uct_iface_h iface = ((transfer_t *)op)->iface;

    ops_of(iface)->withdraw(uct_base_iface(iface), op);
    free(op);
    if (completion != NULL) {
        uct_completion_finish(completion, status);
    }
}

static ucs_status_ptr_t start(uct_ep_h ep, const uct_tagged_t *message, const uct_device_op_t *data,
                              uct_completion_t *completion)
{
    transfer_t *transfer = malloc(sizeof(*transfer));
    ucs_status_t status = UCS_ERR_NO_MEMORY;

    if (transfer != NULL) {
        *transfer = (transfer_t){*data, completion, ep->iface};
        transfer->op.done = on_done;
        status = send_tagged(ep, message, &transfer->op);
    }
    if (status != UCS_OK) {
        free(transfer);
        return UCS_STATUS_PTR(status);
    }
    return transfer;
}

static ucs_status_t eager_zcopy(uct_ep_h ep, uct_tag_t tag, uint64_t immediate,
                                const uct_iov_t *iov, size_t count, unsigned flags UCS_V_UNUSED,
                                uct_completion_t *completion)
{
    uct_tagged_t message = {UCT_TAG_EAGER, tag, .immediate = immediate};
    uct_device_op_t data;

    if (!describe(iov, count, ops_of(ep->iface)->max_length, &data)) {
        return UCS_ERR_INVALID_PARAM;
    }
    return data.length == 0 ? send_tagged(ep, &message, &data)
                            : UCS_PTR_STATUS(start(ep, &message, &data, completion));
}

static ucs_status_ptr_t rndv_zcopy(uct_ep_h ep, uct_tag_t tag, const void *header,
                                   unsigned header_length, const uct_iov_t *iov, size_t count,
                                   unsigned flags UCS_V_UNUSED, uct_completion_t *completion)
{
    const uct_tag_ops_t *ops = ops_of(ep->iface);
    uct_device_op_t data;

    return describe(iov, count, ops->max_length, &data) &&
                   fits("the header of a rendezvous", header_length, ops->max_header)
               ? start(ep, &(uct_tagged_t){UCT_TAG_RENDEZVOUS, tag, 0, header, header_length, 0},
                       &data, completion)
               : UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
}

static ucs_status_t rndv_cancel(uct_ep_h ep, void *transfer)
{
    ops_of(ep->iface)->withdraw(uct_base_iface(ep->iface), transfer);
    free(transfer);
    return UCS_OK;
}

static ucs_status_t recv_zcopy(uct_iface_h iface, uct_tag_t tag, uct_tag_t mask,
                               const uct_iov_t *iov, size_t count, uct_tag_context_t *context)
{
    uct_device_op_t data;

    if (!describe(iov, count, ops_of(iface)->max_length, &data)) {
        return UCS_ERR_INVALID_PARAM;
    }
    if (ops_of(iface)->is_full(uct_base_iface(iface))) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }
    ops_of(iface)->post(uct_base_iface(iface), tag, mask, data.local, data.length,
                        data.registration, context);
    return UCS_OK;
}

static ucs_status_t recv_cancel(uct_iface_h iface, uct_tag_context_t *context, int force)
{
    ops_of(iface)->cancel(uct_base_iface(iface), context, force);
    return UCS_OK;
}

void uct_ep_set_tag_ops(uct_iface_ops_t *ops)
{
    ops->ep_tag_eager_short = eager_short;
    ops->ep_tag_eager_bcopy = eager_bcopy;
    ops->ep_tag_eager_zcopy = eager_zcopy;
    ops->ep_tag_rndv_zcopy = rndv_zcopy;
    ops->ep_tag_rndv_cancel = rndv_cancel;
    ops->ep_tag_rndv_request = rndv_request;
    ops->iface_tag_recv_zcopy = recv_zcopy;
    ops->iface_tag_recv_cancel = recv_cancel;
}
