/* The life of a public endpoint: creation, pending requests, flushing and failure. */
#include <uct/base/ep.h>

#include <ucs/debug/log.h>
#include <uct/base/cm.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Kept in a pending request's private area. */
typedef struct {
    ucs_list_link_t link;
    uct_base_ep_t *ep;
} pending_t;

typedef struct {
    ucs_list_link_t link;
    uct_base_ep_t *ep;
    uct_completion_t *completion;
} flush_t;

static uct_pending_req_t *request_of(pending_t *pending)
{
    return ucs_container_of(pending, uct_pending_req_t, priv);
}

static uct_channel_t *channel_of(uct_link_t *link)
{
    uct_channel_t *channel = link->owner;

    if (channel == NULL && (channel = calloc(1, sizeof(*channel))) != NULL) {
        channel->link = link;
        ucs_list_head_init(&channel->eps);
        ucs_list_head_init(&channel->pending);
        ucs_list_head_init(&channel->flushes);
        link->owner = channel;
    }
    return channel;
}

static ucs_callbackq_t *progress_queue(const uct_channel_t *channel)
{
    return &channel->link->iface->worker->progress_q;
}

static void free_channel(uct_channel_t *channel)
{
    if (channel != NULL) {
        ucs_callbackq_remove_oneshot(progress_queue(channel), channel, NULL, NULL);
        free(channel);
    }
}

static ucs_status_t check_params(const uct_ep_params_t *params)
{
    uint64_t needed = UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    uct_base_iface_t *iface = uct_base_iface(params->iface);

    if ((params->field_mask & needed) != needed || params->iface_addr == NULL) {
        ucs_error("%s: an endpoint needs the peer's device and interface addresses",
                  iface->transport->name);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_link_address_t address = uct_iface_parse_address(params->dev_addr, params->iface_addr);
    const char *reason = iface->transport->why_unreachable(iface, &address);
    if (reason != NULL) {
        ucs_error("%s: cannot reach the peer: %s", iface->transport->name, reason);
        return UCS_ERR_UNREACHABLE;
    }
    return UCS_OK;
}

static ucs_status_t attach(uct_base_ep_t *ep, const void *device, const void *iface_address)
{
    uct_link_address_t address = uct_iface_parse_address(device, iface_address);
    uct_link_t *link;
    ucs_status_t status = uct_link_open(uct_base_iface(ep->super.iface), &address, &link);

    if (status != UCS_OK || (ep->channel = channel_of(link)) == NULL) {
        return status != UCS_OK ? status : UCS_ERR_NO_MEMORY;
    }
    ucs_list_add_tail(&ep->channel->eps, &ep->in_channel);
    link->ops->connect(link);
    return UCS_OK;
}

ucs_status_t uct_ep_wake(uct_base_ep_t *ep)
{
    uct_iface_attr_t attr;

    if (ep->status != UCS_OK) {
        return ep->status;
    }
    uct_iface_query(ep->super.iface, &attr);
    return attach(ep, ep->address + attr.iface_addr_len, ep->address);
}

/* In a crowd most are never used, so one is only an address until its first send or check. */
static ucs_status_t ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_base_iface_t *iface = uct_base_iface(params->iface);
    int is_dormant = iface->transport->suits_crowds;
    ucs_status_t status = check_params(params);
    uct_iface_attr_t attr = {0};

    if (status != UCS_OK) {
        return status;
    }
    if (is_dormant) {
        uct_iface_query(params->iface, &attr);
    }

    uct_base_ep_t *ep = calloc(1, sizeof(*ep) + attr.iface_addr_len + attr.device_addr_len);
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ep->super.iface = params->iface;
    ucs_list_head_init(&ep->in_channel);
    ucs_list_head_init(&ep->stranded);
    ucs_list_head_init(&ep->operations);
    if (is_dormant) {
        memcpy(ep->address, params->iface_addr, attr.iface_addr_len);
        memcpy(ep->address + attr.iface_addr_len, params->dev_addr, attr.device_addr_len);
    } else if ((status = attach(ep, params->dev_addr, params->iface_addr)) != UCS_OK) {
        free(ep);
        return status;
    }
    ucs_list_add_tail(&iface->eps, &ep->in_iface);
    *ep_p = &ep->super;
    return UCS_OK;
}

/* Takes the flushes of one endpoint, or of all, before any callback can add or remove one. */
static void complete_flushes(uct_channel_t *channel, const uct_base_ep_t *ep, ucs_status_t status)
{
    UCS_LIST_HEAD(done);
    flush_t *flush, *next;

    ucs_list_for_each_safe(flush, next, &channel->flushes, link) {
        if (ep == NULL || flush->ep == ep) {
            ucs_list_del(&flush->link);
            ucs_list_add_tail(&done, &flush->link);
        }
    }
    ucs_list_for_each_safe(flush, next, &done, link) {
        uct_completion_t *completion = flush->completion;

        free(flush);
        uct_completion_finish(completion, status);
    }
}

static void strand_pending(uct_channel_t *channel, const uct_base_ep_t *ep)
{
    pending_t *pending, *next;

    ucs_list_for_each_safe(pending, next, &channel->pending, link) {
        if (ep == NULL || pending->ep == ep) {
            ucs_list_del(&pending->link);
            ucs_list_add_tail(&pending->ep->stranded, &pending->link);
        }
    }
}

static void ep_pending_purge(uct_ep_h tl_ep, uct_pending_purge_callback_t cb, void *arg)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);

    if (ep->channel != NULL) {
        strand_pending(ep->channel, ep);
    }
    while (!ucs_list_is_empty(&ep->stranded)) {
        pending_t *pending = ucs_list_extract_head(&ep->stranded, pending_t, link);
        if (cb != NULL) {
            cb(request_of(pending), arg);
        }
    }
}

static void ep_destroy(uct_ep_h tl_ep)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);

    ep_pending_purge(tl_ep, NULL, NULL);
    uct_ep_cancel_operations(ep);
    if (ep->channel != NULL) {
        complete_flushes(ep->channel, ep, UCS_ERR_CANCELED);
    }
    ucs_list_del(&ep->in_channel);
    ucs_list_del(&ep->in_iface);
    free(ep);
}

void uct_ep_destroy_all(uct_base_iface_t *iface)
{
    uct_base_ep_t *ep, *next;

    ucs_list_for_each_safe(ep, next, &iface->eps, in_iface) {
        ep_destroy(&ep->super);
    }
    ucs_async_block(iface->async);
    for (uct_link_t *link = iface->links; link != NULL; link = link->hh.next) {
        free_channel(link->owner);
        link->owner = NULL;
    }
    ucs_async_unblock(iface->async);
}

static ucs_status_t ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *request,
                                   unsigned flags UCS_V_UNUSED)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);
    pending_t *pending = (pending_t *)request->priv;

    if (ep->channel == NULL || !ep->channel->blocked) {
        return UCS_ERR_BUSY;
    }
    pending->ep = ep;
    ucs_list_add_tail(&ep->channel->pending, &pending->link);
    return UCS_OK;
}

static unsigned run_pending(void *arg)
{
    uct_channel_t *channel = arg;
    unsigned count = 0;

    channel->blocked = 0;
    while (!channel->blocked && !ucs_list_is_empty(&channel->pending)) {
        pending_t *pending = ucs_list_extract_head(&channel->pending, pending_t, link);
        uct_pending_req_t *request = request_of(pending);

        /* Unlinked first, since a request that succeeds may be gone on return. */
        ucs_status_t status = request->func(request);
        if (status != UCS_OK) {
            ucs_list_add_head(&channel->pending, &pending->link);
        }
        if (!UCS_STATUS_IS_ERR(status)) {
            count++;
        } else if (!channel->blocked) {
            /* It waits for something other than this link, so no writable() will come. */
            channel->blocked = 1;
            ucs_callbackq_add_oneshot(progress_queue(channel), channel, run_pending, channel);
        }
    }
    return count;
}

static void on_writable(uct_link_t *link)
{
    uct_channel_t *channel = link->owner;

    /* Still blocked meanwhile, so that these callbacks cannot overtake the pending requests. */
    channel->staged = 0;
    complete_flushes(channel, NULL, UCS_OK);
    run_pending(channel);
}

static void on_failed(uct_link_t *link, ucs_status_t status, const char *reason)
{
    uct_base_iface_t *iface = link->iface;
    uct_channel_t *channel = link->owner;
    uct_base_ep_t *ep;

    if (reason != NULL) {
        ucs_error("%s: %s", iface->transport->name, reason);
    }
    if (channel == NULL) {
        return;
    }

    strand_pending(channel, NULL);
    ucs_list_for_each(ep, &channel->eps, in_channel) {
        ep->channel = NULL;
        ep->status = status;
    }
    complete_flushes(channel, NULL, status);
    while (!ucs_list_is_empty(&channel->eps)) {
        ep = ucs_list_head(&channel->eps, uct_base_ep_t, in_channel);
        ucs_list_del_init(&ep->in_channel);
        if (iface->err_handler != NULL) {
            iface->err_handler(iface->err_handler_arg, &ep->super, status);
        }
    }
    free_channel(channel);
}

const uct_link_client_t uct_ep_client = {
    .receive = uct_ep_receive_am, .writable = on_writable, .failed = on_failed};

static ucs_status_t ep_fence(uct_ep_h ep UCS_V_UNUSED, unsigned flags UCS_V_UNUSED)
{
    atomic_thread_fence(memory_order_release);
    return UCS_OK;
}

static ucs_status_t iface_fence(uct_iface_h iface UCS_V_UNUSED, unsigned flags)
{
    return ep_fence(NULL, flags);
}

static ucs_status_t ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *completion)
{
    uct_base_ep_t *ep = uct_base_ep(tl_ep);
    uct_channel_t *channel = ep->channel;

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        if (channel != NULL) {
            complete_flushes(channel, ep, UCS_ERR_CANCELED);
        }
        return UCS_OK;
    }
    if (channel == NULL) {
        return ep->status;
    }
    if (channel->blocked && !ucs_list_is_empty(&channel->pending)) {
        return UCS_ERR_NO_RESOURCE;
    }
    if (!channel->staged) {
        return ep_fence(tl_ep, 0);
    }

    if (completion != NULL) {
        flush_t *flush = malloc(sizeof(*flush));
        if (flush == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
        *flush = (flush_t){.ep = ep, .completion = completion};
        ucs_list_add_tail(&channel->flushes, &flush->link);
    }
    return UCS_INPROGRESS;
}

static ucs_status_t iface_flush(uct_iface_h iface, unsigned flags UCS_V_UNUSED,
                                uct_completion_t *completion)
{
    uct_base_ep_t *ep;

    if (completion != NULL) {
        return UCS_ERR_UNSUPPORTED;
    }
    ucs_list_for_each(ep, &uct_base_iface(iface)->eps, in_iface) {
        if (ep->channel != NULL && ep->channel->staged) {
            return UCS_INPROGRESS;
        }
    }
    return iface_fence(iface, 0);
}

/* Links watch their peers anyway, so there is nothing more to start. */
static ucs_status_t ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *completion UCS_V_UNUSED)
{
    return flags != 0                 ? UCS_ERR_INVALID_PARAM
           : uct_base_ep(ep)->channel ? UCS_OK
                                      : uct_ep_wake(uct_base_ep(ep));
}

void uct_ep_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_create = ep_create;
    ops->ep_destroy = ep_destroy;
    ops->ep_pending_add = ep_pending_add;
    ops->ep_pending_purge = ep_pending_purge;
    ops->ep_flush = ep_flush;
    ops->ep_fence = ep_fence;
    ops->ep_check = ep_check;
    ops->iface_flush = iface_flush;
    ops->iface_fence = iface_fence;
}

ucs_status_t uct_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    if (params->field_mask & UCT_EP_PARAM_FIELD_IFACE) {
        return params->iface->ops.ep_create(params, ep_p);
    }
    if (params->field_mask & UCT_EP_PARAM_FIELD_CM) {
        return params->cm->ops->ep_create(params, ep_p);
    }
    ucs_error("an endpoint needs an interface or a connection manager");
    return UCS_ERR_INVALID_PARAM;
}

void uct_ep_destroy(uct_ep_h ep)
{
    ep->iface->ops.ep_destroy(ep);
}

ucs_status_t uct_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *completion)
{
    uct_ep_check_func_t check = ep->iface->ops.ep_check;

    return check ? check(ep, flags, completion) : UCS_ERR_UNSUPPORTED;
}

/* No transport has UCT_IFACE_FLAG_CONNECT_TO_EP, which these two are for. */
ucs_status_t uct_ep_get_address(uct_ep_h ep UCS_V_UNUSED, uct_ep_addr_t *address UCS_V_UNUSED)
{
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_ep_connect_to_ep(uct_ep_h ep UCS_V_UNUSED,
                                  const uct_device_addr_t *device UCS_V_UNUSED,
                                  const uct_ep_addr_t *address UCS_V_UNUSED)
{
    return UCS_ERR_UNSUPPORTED;
}
