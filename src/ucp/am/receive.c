/*
 * Active messages reach their handlers. Data is shown where it lies in the link, unless it came in
 * pieces or the handler may keep it; then it is in a descriptor, followed by the headers.
 */
#include <ucp/am/am.h>

#include <ucp/core/desc.h>
#include <ucp/proto/rendezvous.h>

struct ucp_am_handler {
    ucp_am_recv_callback_t cb;
    ucp_am_callback_t older_cb;
    void *arg;
    unsigned flags;
};

/* Kept after a descriptor's data, with the user's header after it. */
typedef struct {
    ucp_am_header_t header;
    uint64_t kind;
} envelope_t;

static ucs_status_t set_handler(ucp_worker_t *worker, unsigned id, const ucp_am_handler_t *handler)
{
    if (!(worker->features & UCP_FEATURE_AM)) {
        return ucp_refuse_feature(UCP_FEATURE_AM);
    }
    if (id > UCP_AM_MAX_ID) {
        return ucp_refuse("an active message has an id up to %u, not %u", UCP_AM_MAX_ID, id);
    }

    ucp_worker_lock(worker);
    if (id >= worker->num_am_handlers) {
        ucp_am_handler_t *handlers = reallocarray(worker->am_handlers, id + 1, sizeof(*handlers));
        if (handlers == NULL) {
            ucp_worker_unlock(worker);
            return UCS_ERR_NO_MEMORY;
        }
        memset(handlers + worker->num_am_handlers, 0,
               (id + 1 - worker->num_am_handlers) * sizeof(*handlers));
        worker->am_handlers = handlers;
        worker->num_am_handlers = id + 1;
    }
    worker->am_handlers[id] = *handler;
    ucp_worker_unlock(worker);
    return UCS_OK;
}

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param)
{
    uint64_t needed = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB;

    if ((param->field_mask & needed) != needed) {
        return ucp_refuse("an active message's handler needs an id and a callback");
    }
    return set_handler(
        worker, param->id,
        &(ucp_am_handler_t){.cb = param->cb,
                            .arg = UCP_PARAM(param, UCP_AM_HANDLER_PARAM_FIELD_ARG, arg, NULL),
                            .flags = UCP_PARAM(param, UCP_AM_HANDLER_PARAM_FIELD_FLAGS, flags, 0)});
}

ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb,
                                       void *arg, uint32_t flags)
{
    return set_handler(worker, id, &(ucp_am_handler_t){.older_cb = cb, .arg = arg, .flags = flags});
}

static UCS_F_ALWAYS_INLINE const ucp_am_handler_t *find_handler(const ucp_worker_t *worker,
                                                                unsigned id)
{
    static const ucp_am_handler_t none;

    return ucs_likely(id < worker->num_am_handlers) ? &worker->am_handlers[id] : &none;
}

static UCS_F_NOINLINE ucp_ep_t *reply_ep(ucp_peer_t *peer, uint64_t connection)
{
    ucp_ep_t *ep = ucp_ep_find(peer, connection);

    if (ep == NULL && (ep = ucp_ep_new(peer, connection)) == NULL) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
    }
    return ep;
}

static UCS_F_ALWAYS_INLINE ucs_status_t call(ucp_peer_t *peer, ucp_kind_t kind,
                                             const ucp_am_header_t *header, const void *user_header,
                                             void *data, size_t length, uint64_t attributes)
{
    const ucp_am_handler_t *handler = find_handler(peer->worker, header->id);
    ucp_am_recv_param_t param = {attributes, NULL};

    if (kind == UCP_KIND_AM_REPLY) {
        param.recv_attr |= UCP_AM_RECV_ATTR_FIELD_REPLY_EP;
        param.reply_ep = reply_ep(peer, header->connection);
        if (param.reply_ep == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }

    if (ucs_likely(handler->cb != NULL)) {
        return handler->cb(handler->arg, header->user_length ? user_header : NULL,
                           header->user_length, data, length, &param);
    }
    if (handler->older_cb != NULL && !(attributes & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        return handler->older_cb(handler->arg, data, length, param.reply_ep,
                                 attributes ? UCP_CB_PARAM_FLAG_DATA : 0);
    }
    ucs_warn("dropped an active message with id %u, which has no handler%s", header->id,
             handler->older_cb ? " for rendezvous; use ucp_worker_set_am_recv_handler" : "");
    return UCS_ERR_INVALID_PARAM;
}

static size_t stored_size(const ucp_desc_t *desc)
{
    return desc->flags & UCP_DESC_OFFER ? sizeof(ucp_offer_t) : desc->length;
}

static envelope_t *envelope_of(ucp_desc_t *desc)
{
    return UCS_PTR_BYTE_OFFSET(desc + 1, ucs_align_up_pow2(stored_size(desc), sizeof(uint64_t)));
}

/* Frees a descriptor that is in no list, or has its handler's caller do so. */
static void dispose(ucp_desc_t *desc)
{
    if (desc->flags & UCP_DESC_IN_HANDLER) {
        desc->flags |= UCP_DESC_TAKEN;
    } else {
        ucp_desc_free(desc);
    }
}

static void decline(ucp_desc_t *desc, ucs_status_t status)
{
    ucs_list_del(&desc->link);
    if (desc->flags & UCP_DESC_OFFER) {
        ucp_send_answer(desc->peer, ((const ucp_offer_t *)(desc + 1))->request, status);
    }
    dispose(desc);
}

static void deliver(ucp_peer_t *peer, void *target, ucs_status_t status)
{
    ucp_desc_t *desc = target;
    const envelope_t *envelope = envelope_of(desc);

    ucs_list_add_tail(&peer->worker->held_descs, &desc->link);
    if (status == UCS_OK) {
        desc->flags |= UCP_DESC_IN_HANDLER;
        status = call(peer, envelope->kind, &envelope->header, envelope + 1, desc + 1, desc->length,
                      desc->flags & UCP_DESC_OFFER ? UCP_AM_RECV_ATTR_FLAG_RNDV
                                                   : UCP_AM_RECV_ATTR_FLAG_DATA);
        desc->flags &= ~UCP_DESC_IN_HANDLER;
    }
    if (desc->flags & UCP_DESC_TAKEN) {
        ucp_desc_free(desc);
    } else if (status != UCS_INPROGRESS) {
        decline(desc, status);
    }
}

static const ucp_sink_t desc_sink = {.finish = deliver};

static UCS_F_NOINLINE void store(ucp_peer_t *peer, const ucp_message_t *message, const void *data,
                                 size_t length)
{
    const ucp_am_header_t *header = message->header;
    size_t size = message->offer ? sizeof(ucp_offer_t) : length;
    size_t extra = sizeof(uint64_t) + sizeof(envelope_t) + header->user_length;
    ucp_desc_t *desc = size > SIZE_MAX - extra
                           ? NULL
                           : ucp_desc_new(peer->worker, size + extra, peer->worker->am_alignment);

    if (desc == NULL) {
        ucp_peer_reject(peer, UCS_ERR_NO_MEMORY);
        return;
    }
    desc->length = length;
    if (message->offer != NULL) {
        desc->flags = UCP_DESC_OFFER;
        desc->peer = ucp_peer_hold(peer);
    }

    envelope_t *envelope = envelope_of(desc);
    envelope->kind = message->kind;
    memcpy(&envelope->header, header, ucp_header_size(message->kind));
    ucs_copy(envelope + 1, message->data, header->user_length);

    if (message->form == UCP_FORM_LONG) {
        ucp_inflow_to_memory(&peer->inflow, &desc_sink, desc, desc + 1);
    } else {
        ucs_copy(desc + 1, message->offer ? (const void *)message->offer : data, size);
        deliver(peer, desc, UCS_OK);
    }
}

static UCS_F_ALWAYS_INLINE void on_message(ucp_peer_t *peer, const ucp_message_t message)
{
    const ucp_am_header_t *header = message.header;
    size_t user_size = ucs_align_up_pow2((size_t)header->user_length, sizeof(uint64_t));
    const ucp_worker_t *worker = peer->worker;

    if (ucs_unlikely(user_size > message.size)) {
        ucp_peer_reject(peer, UCS_ERR_IO_ERROR);
        return;
    }

    void *data = (char *)message.data + user_size;
    if (message.form != UCP_FORM_WHOLE ||
        (find_handler(worker, header->id)->flags & UCP_AM_FLAG_PERSISTENT_DATA) ||
        ((uintptr_t)data & (worker->am_alignment - 1)) != 0) {
        ucp_message_t kept = message; /* so that the other branch need not have it in memory */

        store(peer, &kept, data,
              message.form == UCP_FORM_WHOLE ? message.size - user_size : message.length);
    } else {
        call(peer, message.kind, header, message.data, data, message.size - user_size, 0);
    }
}

void ucp_am_on_message(ucp_peer_t *peer, const ucp_message_t *message)
{
    on_message(peer, *message);
}

int ucp_am_on_whole(ucp_peer_t *peer, void *record, size_t size)
{
    on_message(peer,
               (ucp_message_t){UCP_KIND_AM, UCP_FORM_WHOLE, record,
                               (char *)record + ucp_header_size(UCP_KIND_AM), size, size, NULL});
    return 0;
}

void ucp_am_data_release(ucp_worker_h worker, void *data)
{
    ucp_worker_lock(worker);
    decline((ucp_desc_t *)data - 1, UCS_OK);
    ucp_worker_unlock(worker);
}

static ucs_status_ptr_t receive_data(ucp_worker_t *worker, ucp_desc_t *desc, void *buffer,
                                     size_t count, const ucp_request_param_t *param)
{
    if (desc->flags & UCP_DESC_TAKEN) {
        return ucp_refuse_ptr("this active message's data was already received or released");
    }

    ucp_request_t *req = ucp_request_for(worker, param, UCP_REQUEST_AM_RECV, buffer, count);
    if (UCS_PTR_IS_ERR(req)) {
        decline(desc, UCS_PTR_RAW_STATUS(req));
        return req;
    }

    /* A count of 0 is the usual way to say that the data is not wanted. */
    int is_offer = desc->flags & UCP_DESC_OFFER;
    int is_unwanted = count == 0 && is_offer;
    req->info.length = is_unwanted ? 0 : desc->length;
    if (is_unwanted) {
        ucp_rendezvous_answer(desc->peer, req, ((const ucp_offer_t *)(desc + 1))->request);
    } else if (is_offer) {
        ucp_rendezvous_accept(desc->peer, (const ucp_offer_t *)(desc + 1), req);
    } else {
        ucp_dt_iter_unpack(&req->iter, desc + 1, desc->length);
        ucp_request_complete(req, ucp_request_received(req));
    }
    ucs_list_del(&desc->link);
    dispose(desc);

    /* MPICH crashes if a rendezvous finishes within this call. */
    if (is_offer && req->status != UCS_INPROGRESS &&
        !(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        ucp_request_postpone(req);
    }
    if (req->status != UCS_INPROGRESS && (param->op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO)) {
        *param->recv_info.length = req->info.length;
    }
    return ucp_request_result(req, param);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data, void *buffer, size_t count,
                                      const ucp_request_param_t *param)
{
    if (!(worker->features & UCP_FEATURE_AM)) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_AM));
    }
    if (data == NULL) {
        return ucp_refuse_ptr("ucp_am_recv_data_nbx needs the descriptor that a handler was given");
    }
    ucp_worker_lock(worker);
    return ucp_worker_leave(worker,
                            receive_data(worker, (ucp_desc_t *)data - 1, buffer, count, param));
}
