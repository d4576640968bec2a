/* Chooses a device that can do the test, and opens, connects and closes it. */
#include <tools/perf/uct.h>

#include <stdlib.h>
#include <string.h>

#define NAMES_SIZE 384

/* What an interface offers for one operation and layout. */
typedef struct {
    const char *name;
    uint64_t flag;
    size_t min, max;
    size_t max_pieces;
} form_t;

static form_t find_form(const uct_iface_attr_t *attr, perf_op_t op, perf_layout_t layout)
{
    const form_t am[] = {
        {"am", UCT_IFACE_FLAG_AM_SHORT, 0, attr->cap.am.max_short, SIZE_MAX},
        {"am", UCT_IFACE_FLAG_AM_SHORT, 0, attr->cap.am.max_short, SIZE_MAX},
        {"am", UCT_IFACE_FLAG_AM_BCOPY, 0, attr->cap.am.max_bcopy, SIZE_MAX},
        {"am", UCT_IFACE_FLAG_AM_ZCOPY, attr->cap.am.min_zcopy, attr->cap.am.max_zcopy,
         attr->cap.am.max_iov},
    };
    const form_t put[] = {
        {"put", UCT_IFACE_FLAG_PUT_SHORT, 0, attr->cap.put.max_short, SIZE_MAX},
        [PERF_LAYOUT_BCOPY] = {"put", UCT_IFACE_FLAG_PUT_BCOPY, 0, attr->cap.put.max_bcopy,
                               SIZE_MAX},
        {"put", UCT_IFACE_FLAG_PUT_ZCOPY, attr->cap.put.min_zcopy, attr->cap.put.max_zcopy,
         attr->cap.put.max_iov},
    };
    const form_t get[] = {
        {"get", UCT_IFACE_FLAG_GET_SHORT, 0, attr->cap.get.max_short, SIZE_MAX},
        [PERF_LAYOUT_BCOPY] = {"get", UCT_IFACE_FLAG_GET_BCOPY, 0, attr->cap.get.max_bcopy,
                               SIZE_MAX},
        {"get", UCT_IFACE_FLAG_GET_ZCOPY, attr->cap.get.min_zcopy, attr->cap.get.max_zcopy,
         attr->cap.get.max_iov},
    };

    return op == PERF_OP_AM ? am[layout] : op == PERF_OP_PUT ? put[layout] : get[layout];
}

static bool has_atomic(const uct_iface_attr_t *attr, perf_op_t op, size_t size)
{
    bool wide = size == sizeof(uint64_t);
    uint64_t posting = wide ? attr->cap.atomic64.op_flags : attr->cap.atomic32.op_flags;
    uint64_t fetching = wide ? attr->cap.atomic64.fop_flags : attr->cap.atomic32.fop_flags;
    uct_atomic_op_t code = op == PERF_OP_SWAP    ? UCT_ATOMIC_OP_SWAP
                           : op == PERF_OP_CSWAP ? UCT_ATOMIC_OP_CSWAP
                                                 : UCT_ATOMIC_OP_ADD;

    return (op == PERF_OP_ADD ? posting : fetching) & UCS_BIT(code);
}

static bool check_capabilities(const perf_uct_t *uct, const char *name)
{
    const uct_iface_attr_t *attr = &uct->handles.attr;
    const perf_run_t *run = uct->thread->run;
    const perf_params_t *params = run->params;
    const char *layout = perf_layout_names[params->layout];
    perf_op_t op = run->test->op;

    if (perf_op_is_atomic(op)) {
        return has_atomic(attr, op, uct->size) ||
               perf_refuse(run->refusal, "%s lacks this %zu-bit atomic operation; try the UCP test",
                           name, uct->size * 8);
    }

    form_t form = find_form(attr, op, params->layout);
    if (!(attr->cap.flags & form.flag)) {
        return perf_refuse(run->refusal, "%s lacks %s %s; ucx_info -d shows what it has", name,
                           form.name, layout);
    }
    if (uct->size < form.min || uct->size > form.max) {
        return perf_refuse(run->refusal, "%s takes %zu to %zu bytes by %s %s; change -s or -D",
                           name, form.min, form.max, form.name, layout);
    }
    if (params->num_sizes > form.max_pieces) {
        return perf_refuse(run->refusal, "%s takes at most %zu pieces by %s %s; shorten -s", name,
                           form.max_pieces, form.name, layout);
    }
    if (form.flag == UCT_IFACE_FLAG_AM_ZCOPY && params->header_size > attr->cap.am.max_hdr) {
        return perf_refuse(run->refusal, "%s takes a header of at most %zu bytes; lower -H", name,
                           attr->cap.am.max_hdr);
    }
    return true;
}

/* Leaves the device open, whatever the answer. */
static bool try_device(perf_uct_t *uct, const device_t *device)
{
    const perf_run_t *run = uct->thread->run;
    char *name = uct->thread->transport;

    snprintf(name, sizeof(uct->thread->transport), "%s/%s", device->tl.tl_name,
             device->tl.dev_name);
    device_close(&uct->handles);
    uct->device = *device;
    ucs_status_t status =
        device_open(device, run->params->async_mode, run->params->thread_mode, &uct->handles);
    if (status != UCS_OK) {
        return perf_refuse(run->refusal, "cannot open %s: %s", name, ucs_status_string(status));
    }
    return check_capabilities(uct, name);
}

static bool is_candidate(const perf_run_t *run, const device_t *device)
{
    const perf_params_t *params = run->params;

    return (!params->device[0] || strcasecmp(params->device, device->tl.dev_name) == 0) &&
           (device->tl.dev_type != UCT_DEVICE_TYPE_SELF || params->transport[0] ||
            run->rte->role == PERF_LOOPBACK);
}

static bool choose_device(perf_uct_t *uct)
{
    const perf_run_t *run = uct->thread->run;
    const perf_params_t *params = run->params;
    unsigned count, candidates = 0, fitting = 0, last = 0;
    device_t *devices = device_list(params->transport, &count);
    char names[NAMES_SIZE] = "";

    for (unsigned i = 0; i < count; i++) {
        if (!is_candidate(run, &devices[i])) {
            continue;
        }
        candidates++;
        if (try_device(uct, &devices[i])) {
            size_t used = strlen(names);
            snprintf(names + used, sizeof(names) - used, "%s-x %s -d %s", fitting++ ? ", " : "",
                     devices[i].tl.tl_name, devices[i].tl.dev_name);
            last = i;
        }
    }

    if (candidates == 0) {
        perf_refuse(run->refusal, "no device matches -x '%s' -d '%s'; ucx_info -d lists them",
                    params->transport, params->device);
    } else if (fitting > 1) {
        perf_refuse(run->refusal, "several devices fit; choose one of %s", names);
    } else if (fitting == 1 && (candidates == 1 || try_device(uct, &devices[last]))) {
        *run->refusal = (perf_refusal_t){0};
    }
    free(devices);
    return !run->refusal->text[0];
}

static bool alloc_buffer(perf_uct_t *uct, perf_buffer_t *buffer, ucs_memory_type_t type,
                         bool scattered)
{
    const perf_run_t *run = uct->thread->run;

    perf_buffer_init(buffer, run->params, type, scattered);
    ucs_status_t status = perf_buffer_alloc_uct(buffer, uct->handles.iface);
    return status == UCS_OK ||
           perf_refuse(run->refusal, "cannot allocate a buffer: %s", ucs_status_string(status));
}

static void write_blobs(perf_uct_t *uct)
{
    perf_thread_t *thread = uct->thread;
    const uct_iface_attr_t *attr = &uct->handles.attr;
    size_t key_length = uct->handles.md_attr.rkey_packed_size;
    uct_iface_h iface = uct->handles.iface;

    cli_require(uct_iface_get_device_address(
                    iface, perf_thread_blob(thread, PERF_BLOB_DEVICE, attr->device_addr_len)),
                "get the device's address");
    if (attr->cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE) {
        cli_require(uct_iface_get_address(
                        iface, perf_thread_blob(thread, PERF_BLOB_ADDRESS, attr->iface_addr_len)),
                    "get the interface's address");
    } else {
        uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = iface};

        cli_require(uct_ep_create(&params, &uct->ep), "create an endpoint");
        cli_require(uct_ep_get_address(
                        uct->ep, perf_thread_blob(thread, PERF_BLOB_ADDRESS, attr->ep_addr_len)),
                    "get the endpoint's address");
    }
    if (perf_op_is_one_sided(thread->run->test->op) && key_length > 0) {
        cli_require(uct_md_mkey_pack(uct->handles.md, thread->recv.uct_memory.memh,
                                     perf_thread_blob(thread, PERF_BLOB_KEY, key_length)),
                    "pack a key");
    }
}

static bool open_thread(perf_thread_t *thread)
{
    const perf_params_t *params = thread->run->params;
    bool scattered = params->layout == PERF_LAYOUT_ZCOPY || params->layout == PERF_LAYOUT_SHORT_IOV;
    perf_uct_t *uct = cli_calloc(1, sizeof(*uct));

    thread->state = uct;
    uct->thread = thread;
    uct->flags = params->flags;
    uct->window = (int)params->window;
    uct->size = perf_params_size(params);
    uct->key.rkey = UCT_INVALID_RKEY;
    if (!choose_device(uct) || !alloc_buffer(uct, &thread->send, params->send_memory, scattered) ||
        !alloc_buffer(uct, &thread->recv, params->recv_memory, false)) {
        return false;
    }

    uct->worker = uct->handles.worker;
    perf_uct_prepare(uct);
    write_blobs(uct);
    uct_iface_progress_enable(uct->handles.iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    return true;
}

static ucs_status_t connect_ep(perf_uct_t *uct)
{
    const perf_thread_t *thread = uct->thread;
    uct_ep_params_t params = {
        .field_mask =
            UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = uct->handles.iface,
        .dev_addr = thread->peer_blobs[PERF_BLOB_DEVICE],
        .iface_addr = thread->peer_blobs[PERF_BLOB_ADDRESS],
    };

    if (thread->peer_card.lengths[PERF_BLOB_ADDRESS] != thread->card.lengths[PERF_BLOB_ADDRESS]) {
        return UCS_ERR_INVALID_ADDR;
    }
    if (uct->ep) {
        return uct_ep_connect_to_ep(uct->ep, params.dev_addr,
                                    thread->peer_blobs[PERF_BLOB_ADDRESS]);
    }
    if (!uct_iface_is_reachable(params.iface, params.dev_addr, params.iface_addr)) {
        return UCS_ERR_UNREACHABLE;
    }
    return uct_ep_create(&params, &uct->ep);
}

static bool connect_thread(perf_thread_t *thread)
{
    perf_uct_t *uct = thread->state;

    ucs_status_t status = connect_ep(uct);
    if (status == UCS_OK && thread->peer_card.lengths[PERF_BLOB_KEY] > 0) {
        status =
            uct_rkey_unpack(uct->device.component, thread->peer_blobs[PERF_BLOB_KEY], &uct->key);
        uct->has_key = status == UCS_OK;
    }
    uct->target = thread->peer_card.target;
    return status == UCS_OK ||
           perf_refuse(thread->run->refusal,
                       "%s/%s cannot reach the peer: %s; try another -x, or -l",
                       uct->device.tl.tl_name, uct->device.tl.dev_name, ucs_status_string(status));
}

static unsigned progress(perf_thread_t *thread)
{
    return uct_worker_progress(((perf_uct_t *)thread->state)->worker);
}

static void close_thread(perf_thread_t *thread)
{
    perf_uct_t *uct = thread->state;

    if (uct->has_key) {
        uct_rkey_release(uct->device.component, &uct->key);
    }
    if (uct->ep) {
        uct_ep_destroy(uct->ep);
    }
    if (thread->send.base) {
        uct_iface_mem_free(&thread->send.uct_memory);
    }
    if (thread->recv.base) {
        uct_iface_mem_free(&thread->recv.uct_memory);
    }
    device_close(&uct->handles);
    free(uct);
}

/* The endpoint outlives the last call of progress, which would see the peer's end go as a failure.
 */
const perf_backend_t perf_uct_backend = {
    .open = open_thread,
    .connect = connect_thread,
    .progress = progress,
    .flush = perf_uct_flush,
    .loop = perf_uct_loop,
    .disconnect = perf_uct_flush,
    .close = close_thread,
};
