#include <uct/base/ep.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sys.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MAX_AM_ALIGNMENT 4096

static ucs_status_t query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_base_iface_t *iface = uct_base_iface(tl_iface);

    *attr = (uct_iface_attr_t){.cap.am = {.max_short = UCT_LINK_MAX_RECORD,
                                          .max_bcopy = UCT_EP_MAX_BCOPY,
                                          .max_zcopy = UCT_LINK_MAX_RECORD,
                                          .opt_zcopy_align = 1,
                                          .align_mtu = 1,
                                          .max_hdr = UCT_EP_MAX_BCOPY,
                                          .max_iov = UCT_EP_MAX_IOV},
                               .cap.flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                                            UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PENDING |
                                            UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                                            UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_EP_CHECK |
                                            UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE,
                               .max_num_eps = SIZE_MAX,
                               .dev_num_paths = 1,
                               .ctl_device = UCS_SYS_DEVICE_ID_UNKNOWN};

    if (iface->md->component->shares_memory) {
        uint64_t posted = UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) |
                          UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR);

        attr->cap.put.max_short = attr->cap.get.max_short = UINT_MAX;
        attr->cap.put.max_bcopy = attr->cap.get.max_bcopy = UCT_EP_MAX_BCOPY;
        attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = SIZE_MAX;
        attr->cap.put.opt_zcopy_align = attr->cap.get.opt_zcopy_align = 1;
        attr->cap.put.align_mtu = attr->cap.get.align_mtu = 1;
        attr->cap.put.max_iov = attr->cap.get.max_iov = UCT_EP_MAX_IOV;
        attr->cap.atomic32.op_flags = attr->cap.atomic64.op_flags = posted;
        attr->cap.atomic32.fop_flags = attr->cap.atomic64.fop_flags = UCS_MASK(UCT_ATOMIC_OP_LAST);
        attr->cap.flags |= UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                           UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_SHORT |
                           UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                           UCT_IFACE_FLAG_ATOMIC_CPU;
    }

    iface->transport->query(iface, attr);
    attr->iface_addr_len += sizeof(iface->id);
    return UCS_OK;
}

/* A transport writes both addresses together, so the one that is not wanted goes to scratch. */
static ucs_status_t get_device_address(uct_iface_h tl_iface, uct_device_addr_t *address)
{
    uct_base_iface_t *iface = uct_base_iface(tl_iface);
    uint64_t scratch[UCT_IFACE_MAX_ADDRESS / sizeof(uint64_t)];

    iface->transport->get_address(iface, address, scratch);
    return UCS_OK;
}

static ucs_status_t get_address(uct_iface_h tl_iface, uct_iface_addr_t *address)
{
    uct_base_iface_t *iface = uct_base_iface(tl_iface);
    uint64_t scratch[UCT_IFACE_MAX_ADDRESS / sizeof(uint64_t)];

    memcpy(address, &iface->id, sizeof(iface->id));
    iface->transport->get_address(iface, scratch, (char *)address + sizeof(iface->id));
    return UCS_OK;
}

uct_link_address_t uct_iface_parse_address(const uct_device_addr_t *device,
                                           const uct_iface_addr_t *address)
{
    uct_link_address_t parsed = {0, device, device ? SIZE_MAX : 0, NULL, 0};

    if (address != NULL) {
        memcpy(&parsed.id, address, sizeof(parsed.id));
        parsed.iface = (const char *)address + sizeof(parsed.id);
        parsed.iface_length = SIZE_MAX;
    }
    return parsed;
}

static int is_reachable(uct_iface_h tl_iface, const uct_device_addr_t *device,
                        const uct_iface_addr_t *address)
{
    uct_base_iface_t *iface = uct_base_iface(tl_iface);
    uct_link_address_t parsed = uct_iface_parse_address(device, address);

    return iface->transport->why_unreachable(iface, &parsed) == NULL;
}

void uct_iface_update_progress(uct_base_iface_t *iface)
{
    ucs_callbackq_t *queue = &iface->worker->progress_q;
    int is_wanted = iface->progress_flags != 0 && (iface->links != NULL || iface->tags != NULL ||
                                                   !iface->transport->is_idle_without_links);

    if (is_wanted && iface->progress_id == UCS_CALLBACKQ_ID_NULL) {
        iface->progress_id = ucs_callbackq_add_safe(queue, iface->transport->progress, iface);
    } else if (!is_wanted && iface->progress_id != UCS_CALLBACKQ_ID_NULL) {
        ucs_callbackq_remove_safe(queue, iface->progress_id);
        iface->progress_id = UCS_CALLBACKQ_ID_NULL;
    }
}

static void set_progress(uct_base_iface_t *iface, unsigned flags)
{
    ucs_async_block(iface->async);
    iface->progress_flags = flags & (UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    uct_iface_update_progress(iface);
    ucs_async_unblock(iface->async);
}

static void progress_enable(uct_iface_h iface, unsigned flags)
{
    set_progress(uct_base_iface(iface), uct_base_iface(iface)->progress_flags | flags);
}

static void progress_disable(uct_iface_h iface, unsigned flags)
{
    set_progress(uct_base_iface(iface), uct_base_iface(iface)->progress_flags & ~flags);
}

static unsigned progress(uct_iface_h iface)
{
    return uct_base_iface(iface)->transport->progress(iface);
}

static ucs_status_t event_fd_get(uct_iface_h iface, int *fd_p)
{
    return uct_base_iface(iface)->transport->event_fd(uct_base_iface(iface), fd_p);
}

static ucs_status_t event_arm(uct_iface_h iface, unsigned events)
{
    return uct_base_iface(iface)->transport->event_arm(uct_base_iface(iface), events);
}

static void close_iface(uct_iface_h tl_iface)
{
    uct_base_iface_t *iface = uct_base_iface(tl_iface);

    set_progress(iface, 0);
    if (iface->client == &uct_ep_client) {
        uct_ep_destroy_all(iface);
    }
    iface->transport->close(iface);
    free(iface);
}

static ucs_status_t unsupported(void)
{
    return UCS_ERR_UNSUPPORTED;
}

static ssize_t unsupported_wide(void)
{
    return UCS_ERR_UNSUPPORTED;
}

/* Callers inline the table, so an operation that is not offered must still be a function. */
static void set_ops(uct_iface_ops_t *ops, uct_component_h component)
{
    void (*entry)(void) = (void (*)(void))unsupported;

    for (size_t offset = 0; offset < sizeof(*ops); offset += sizeof(entry)) {
        memcpy((char *)ops + offset, &entry, sizeof(entry));
    }
    entry = (void (*)(void))unsupported_wide;
    ops->ep_put_bcopy = (uct_ep_put_bcopy_func_t)entry;
    ops->ep_tag_eager_bcopy = (uct_ep_tag_eager_bcopy_func_t)entry;
    ops->ep_tag_rndv_zcopy = (uct_ep_tag_rndv_zcopy_func_t)entry;

    ops->iface_query = query;
    ops->iface_get_device_address = get_device_address;
    ops->iface_get_address = get_address;
    ops->iface_is_reachable = is_reachable;
    ops->iface_progress_enable = progress_enable;
    ops->iface_progress_disable = progress_disable;
    ops->iface_progress = progress;
    ops->iface_event_fd_get = event_fd_get;
    ops->iface_event_arm = event_arm;
    ops->iface_close = close_iface;
    uct_ep_set_ops(ops);
    uct_ep_set_am_ops(ops);
    if (component->shares_memory) {
        uct_ep_set_rma_ops(ops);
    } else if (component->domains != NULL) {
        uct_ep_set_device_ops(ops);
    }
}

static ucs_status_t find_transport(uct_md_h md, const uct_iface_params_t *params,
                                   const uct_transport_t **transport_p)
{
    uint64_t needed = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE;

    if ((params->field_mask & needed) != needed ||
        !(params->open_mode & UCT_IFACE_OPEN_MODE_DEVICE) || params->mode.device.tl_name == NULL ||
        params->mode.device.dev_name == NULL) {
        ucs_error("an interface opens in device mode, with a transport and a device name");
        return UCS_ERR_INVALID_PARAM;
    }

    const char *device = params->mode.device.dev_name;
    *transport_p = uct_transport_find(md->component, params->mode.device.tl_name);
    if (*transport_p == NULL || ((*transport_p)->query_devices == uct_transport_query_memory &&
                                 strcmp(device, "memory") != 0)) {
        ucs_error("memory domain %s has no %s/%s; see ucx_info -d", md->component->name,
                  params->mode.device.tl_name, device);
        return UCS_ERR_NO_DEVICE;
    }
    return UCS_OK;
}

ucs_status_t uct_iface_open_for(const uct_iface_owner_t *owner, uct_md_h md, uct_worker_h worker,
                                const uct_iface_params_t *params, const void *config,
                                uct_iface_h *iface_p)
{
    const uct_transport_t *transport;
    ucs_status_t status = find_transport(md, params, &transport);

    if (status != UCS_OK) {
        return status;
    }
    uct_base_iface_t *iface = calloc(1, transport->iface_size);
    if (iface == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    set_ops(&iface->super.ops, md->component);
    iface->transport = transport;
    iface->limits = transport->limits;
    iface->md = md;
    iface->worker = worker;
    iface->async = uct_worker_async(worker);
    iface->id = owner->id;
    iface->progress_id = UCS_CALLBACKQ_ID_NULL;
    iface->client = owner->client;
    iface->client_arg = owner->arg;
    ucs_list_head_init(&iface->eps);
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) {
        iface->err_handler = params->err_handler;
    }
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) {
        iface->err_handler_arg = params->err_handler_arg;
    }

    status = transport->open(iface, params->mode.device.dev_name, config, params);
    if (status != UCS_OK) {
        free(iface);
        return status;
    }
    *iface_p = &iface->super;
    return UCS_OK;
}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface_p)
{
    uct_iface_owner_t owner = {&uct_ep_client, NULL, ucs_random_u64()};
    size_t alignment =
        params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT ? params->am_alignment : 1;

    if (config == NULL) {
        ucs_error("an interface needs its settings, from uct_md_iface_config_read");
        return UCS_ERR_INVALID_PARAM;
    }
    if (alignment - 1 >= MAX_AM_ALIGNMENT || (alignment & (alignment - 1))) {
        ucs_error("am_alignment is a power of two up to %d, not %zu", MAX_AM_ALIGNMENT, alignment);
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_status_t status = uct_iface_open_for(&owner, md, worker, params, config, iface_p);
    if (status != UCS_OK) {
        return status;
    }

    uct_base_iface_t *iface = uct_base_iface(*iface_p);
    uct_iface_attr_t attr;
    query(*iface_p, &attr);
    iface->atomics[0] = attr.cap.atomic32.fop_flags;
    iface->atomics[1] = attr.cap.atomic64.fop_flags;
    iface->am_align_mask = alignment - 1;
    iface->am_align_offset =
        params->field_mask & UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET ? params->am_align_offset : 0;
    if (iface->tags != NULL) {
        uct_ep_set_tag_ops(&iface->super.ops);
    }
    return UCS_OK;
}

void uct_iface_close(uct_iface_h iface)
{
    iface->ops.iface_close(iface);
}

ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *attr)
{
    return iface->ops.iface_query(iface, attr);
}

void uct_iface_describe(uct_iface_h tl_iface, const uct_link_t *link, FILE *stream)
{
    const uct_base_iface_t *iface = uct_base_iface(tl_iface);

    if (iface->transport->describe != NULL) {
        iface->transport->describe(iface, link, stream);
    }
}

ucs_status_t uct_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *address)
{
    return iface->ops.iface_get_device_address(iface, address);
}

ucs_status_t uct_iface_get_address(uct_iface_h iface, uct_iface_addr_t *address)
{
    return iface->ops.iface_get_address(iface, address);
}

int uct_iface_is_reachable(uct_iface_h iface, const uct_device_addr_t *device,
                           const uct_iface_addr_t *address)
{
    return iface->ops.iface_is_reachable(iface, device, address);
}

ucs_status_t uct_iface_event_fd_get(uct_iface_h iface, int *fd_p)
{
    return iface->ops.iface_event_fd_get(iface, fd_p);
}

ucs_status_t uct_iface_event_arm(uct_iface_h iface, unsigned events)
{
    return iface->ops.iface_event_arm(iface, events);
}

ucs_status_t uct_iface_accept(uct_iface_h iface, uct_conn_request_h request)
{
    return iface->ops.iface_accept(iface, request);
}

ucs_status_t uct_iface_reject(uct_iface_h iface, uct_conn_request_h request)
{
    return iface->ops.iface_reject(iface, request);
}
