/* The initiator's side of put and get. */
#include <ucp/rma/rma.h>

#include <ucp/proto/rendezvous.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

/* A small get is quicker by message, but only if its target is progressing. */
#define TARGET_PATIENCE (30 * UCS_NSEC_PER_USEC)
#define GETS_ALONE      128 /* before a slow target is tried again */

ucs_status_ptr_t ucp_rma_refuse(ucs_status_t status, const ucp_rkey_t *rkey, uint64_t address,
                                size_t length)
{
    if (rkey == NULL) {
        return ucp_refuse_ptr("a remote access needs a key");
    }
    ucs_error("cannot access %zu bytes at 0x%lx: the key %s 0x%lx to 0x%lx", length, address,
              status == UCS_ERR_REJECTED ? "gives no right to do so in" : "covers only",
              rkey->window.address, rkey->window.address + rkey->window.length);
    return UCS_STATUS_PTR(status);
}

static void note_write(ucp_peer_t *peer, ucp_kind_t kind, size_t length)
{
    peer->writes_sent++;
    ucp_lane_count(peer->lane, kind == UCP_KIND_PUT ? UCP_PROTOCOL_PUT : UCP_PROTOCOL_ATOMIC,
                   length);
    ucp_peer_unsettle(peer);
}

void ucp_rma_note_sent(ucp_peer_t *peer, ucp_request_t *req)
{
    int is_atomic = req->kind == UCP_KIND_ATOMIC;
    size_t length = is_atomic ? req->send.header.rma.size : req->iter.length;

    if (!(req->flags & UCP_REQUEST_AWAITS)) {
        note_write(peer, req->kind, length);
        return;
    }
    req->send.read_number = ++peer->reads_sent;
    ucp_lane_count(peer->lane, is_atomic ? UCP_PROTOCOL_ATOMIC : UCP_PROTOCOL_GET, length);
    ucp_peer_unsettle(peer);
    if (req->flags & UCP_REQUEST_TAKEOVER) {
        ucp_list_join_once(&peer->worker->slow_targets, &peer->in_slow_targets);
        ucp_worker_want_chores(peer->worker);
    }
}

/* Its buffer is free once it is staged, and only a flush promises that it has arrived. */
int ucp_rma_write_direct(ucp_ep_t *ep, ucp_kind_t kind, const ucp_rma_header_t *header,
                         const void *data, size_t length)
{
    ucp_peer_t *peer = ep->peer;

    if (ep->status != UCS_OK || peer->link == NULL || length > peer->lane->limits.whole ||
        !ucp_send_at_once(peer, kind, header, data, length)) {
        return 0;
    }
    note_write(peer, kind, kind == UCP_KIND_PUT ? length : header->size);
    return 1;
}

static void take_over(ucp_peer_t *peer)
{
    while (!peer->is_fenced && !ucs_list_is_empty(&peer->reads)) {
        ucp_request_t *req = ucs_list_head(&peer->reads, ucp_request_t, link);
        uct_region_t remote = {req->send.header.rma.address, 0, UCT_REGION_PRIVATE};

        if (!(req->flags & UCP_REQUEST_TAKEOVER) ||
            peer->link->ops->copy(peer->link, req->iter.buffer, &remote, req->iter.length,
                                  UCT_COPY_READ) != UCS_OK) {
            break;
        }
        peer->gets_alone = GETS_ALONE;
        ucp_peer_end_request(req, UCS_OK);
    }
    ucp_flush_check(peer);
}

unsigned ucp_rma_take_over(ucp_worker_t *worker)
{
    UCS_LIST_HEAD(targets);
    unsigned count = 0;

    ucs_list_splice_tail(&targets, &worker->slow_targets);
    while (!ucs_list_is_empty(&targets)) {
        ucp_peer_t *peer = ucs_list_head(&targets, ucp_peer_t, in_slow_targets);

        ucs_list_del_init(&peer->in_slow_targets);
        if (ucs_list_is_empty(&peer->reads)) {
            peer->patience_ends = 0;
            continue;
        }

        ucs_time_t now = ucs_get_time();
        peer->patience_ends = peer->patience_ends ? peer->patience_ends : now + TARGET_PATIENCE;
        if (now < peer->patience_ends) {
            ucs_list_add_tail(&worker->slow_targets, &peer->in_slow_targets);
            ucp_worker_want_chores(worker);
        } else {
            peer->patience_ends = 0;
            take_over(peer);
            count++;
        }
    }
    return count;
}

typedef struct {
    ucp_ep_t *ep;
    void *buffer;
    size_t count;
    uint64_t address;
    const ucp_rkey_t *rkey;
    uct_copy_direction_t direction;
} access_t;

static unsigned right_for(uct_copy_direction_t direction)
{
    return direction == UCT_COPY_READ ? UCP_MEM_MAP_PROT_REMOTE_READ
                                      : UCP_MEM_MAP_PROT_REMOTE_WRITE;
}

static UCS_F_ALWAYS_INLINE void count_access(ucp_peer_t *peer, uct_copy_direction_t direction,
                                             size_t length)
{
    ucp_lane_count(peer->lane, direction == UCT_COPY_READ ? UCP_PROTOCOL_GET : UCP_PROTOCOL_PUT,
                   length);
}

static UCS_F_ALWAYS_INLINE void copy_plain(const access_t *access, size_t length)
{
    void *remote = ucp_rkey_local(access->rkey, access->address);
    int is_read = access->direction == UCT_COPY_READ;

    count_access(access->ep->peer, access->direction, length);
    if (!is_read) {
        /* A put may be answered by a put, which progress does not see as work. */
        uct_iface_expect_reply(access->ep->peer->lane->iface);
        access->ep->worker->idle_since = 0;
        ucs_cpu_prefetch_for_write(remote);
        ucs_cpu_prefetch_for_write((char *)remote + length - 1);
    }
    ucs_copy(is_read ? access->buffer : remote, is_read ? remote : access->buffer, length);
}

/* Sends an access as a message that no forced close ends. */
static void send_unbound(const access_t *access, ucp_request_t *req, size_t length, ucp_kind_t kind)
{
    ucp_dt_iter_init_bytes(&req->iter, access->buffer, length);
    req->send.header.rma = (ucp_rma_header_t){.key = access->rkey->window.key,
                                              .address = access->address,
                                              .request = req->id,
                                              .length = length};
    ucp_send_start(access->ep->peer, req, kind);
}

/*
 * A get, even an empty one, is answered only once the target has left our buffer. If the copy
 * failed, `undone` is its length, and messages do it again.
 */
static ucs_status_ptr_t outlast_helper(const access_t *access, size_t undone,
                                       const ucp_request_param_t *param)
{
    ucp_peer_t *peer = access->ep->peer;
    int needs_put = undone > 0 && access->direction == UCT_COPY_WRITE;
    ucp_request_t *req = ucp_request_new(peer->worker, param, UCP_REQUEST_SEND), *put = NULL;

    if (req == NULL) {
        ucp_copy_await_straggler(peer);
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    ucp_send_bind(req, NULL);
    if (!ucp_send_name(req) ||
        (needs_put && (put = ucp_request_new(peer->worker, NULL, UCP_REQUEST_SEND)) == NULL)) {
        ucp_copy_await_straggler(peer);
        if (req->id != UCP_ID_NONE) {
            ucp_ids_remove(&peer->worker->request_ids, req->id);
        }
        return ucp_request_abandon(req, UCS_ERR_NO_MEMORY);
    }

    if (needs_put) {
        ucp_send_bind(put, NULL);
        send_unbound(access, put, undone, UCP_KIND_PUT);
    } else if (undone > 0) {
        peer->has_sent_gets = 1;
    }
    req->flags |= UCP_REQUEST_AWAITS;
    send_unbound(access, req, needs_put ? 0 : undone, UCP_KIND_GET);
    return ucp_request_result(req, param);
}

static ucs_status_ptr_t copy_within_host(const access_t *access, size_t length,
                                         const ucp_request_param_t *param)
{
    ucp_peer_t *peer = access->ep->peer;
    const ucp_rkey_t *rkey = access->rkey;
    int is_read = access->direction == UCT_COPY_READ;
    ucp_copy_t copy = {.local = access->buffer,
                       .remote =
                           uct_region_at(&rkey->region, access->address - rkey->window.address),
                       .length = length,
                       .direction = access->direction,
                       .key = rkey->window.key,
                       .wants_no_help = param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

    if (rkey->mapping.address != NULL && length < UCP_MIN_SHARED_COPY) {
        copy_plain(access, length);
        return ucp_request_needless(peer->worker, param);
    }
    if (length < UCP_MIN_KERNEL_COPY &&
        !(is_read && (peer->gets_alone || !ucs_list_is_empty(&peer->queue)))) {
        return UCP_SEND_DECLINED;
    }
    peer->gets_alone -= peer->gets_alone > 0;

    ucs_status_t status = ucp_copy_shared(peer, &copy);
    if (status < UCS_OK) {
        return status == UCP_COPY_FAILED_IN_USE ? outlast_helper(access, length, param)
                                                : UCP_SEND_DECLINED;
    }
    count_access(peer, access->direction, length);
    return status == UCS_OK ? ucp_request_needless(peer->worker, param)
                            : outlast_helper(access, 0, param);
}

static void copy_mapped(const access_t *access, ucp_request_t *req)
{
    char *remote = ucp_rkey_local(access->rkey, access->address);

    if (access->direction == UCT_COPY_READ) {
        ucp_dt_iter_unpack(&req->iter, remote, req->iter.length);
    } else {
        ucp_dt_iter_pack_all(&req->iter, remote);
    }
    count_access(access->ep->peer, access->direction, req->iter.length);
    ucp_request_complete(req, req->iter.status);
}

static ucs_status_ptr_t access_by_request(const access_t *access, const ucp_rma_header_t *header,
                                          int is_local, const ucp_request_param_t *param)
{
    int is_read = access->direction == UCT_COPY_READ;
    ucp_request_t *req =
        ucp_request_over(access->ep->worker, param, UCP_REQUEST_SEND, access->buffer, access->count,
                         is_read ? UCP_DT_UNPACK : UCP_DT_PACK);

    if (UCS_PTR_IS_ERR(req)) {
        return req;
    }
    size_t length = req->iter.length;
    if (length == 0) {
        ucp_request_complete(req, UCS_OK);
        return ucp_request_result(req, param);
    }
    ucs_status_t status = access->rkey ? ucp_window_check(&access->rkey->window, access->address,
                                                          length, right_for(access->direction))
                                       : UCS_ERR_INVALID_PARAM;
    if (status != UCS_OK) {
        ucp_request_abandon(req, status);
        return ucp_rma_refuse(status, access->rkey, access->address, length);
    }

    if (is_local && access->rkey->mapping.address != NULL) {
        copy_mapped(access, req);
        return ucp_request_result(req, param);
    }
    req->send.header.rma = *header;
    req->send.header.rma.length = length;
    if (is_read) {
        access->ep->peer->has_sent_gets = 1;
        req->flags |=
            UCP_REQUEST_AWAITS |
            (is_local && req->iter.type == UCP_DATATYPE_CONTIG ? UCP_REQUEST_TAKEOVER : 0);
    }
    return ucp_send_request(access->ep, req, is_read ? UCP_KIND_GET : UCP_KIND_PUT, param);
}

static ucs_status_ptr_t access_by_device(const access_t *access, size_t length,
                                         ucs_memory_type_t type, const ucp_request_param_t *param)
{
    ucp_peer_t *peer = access->ep->peer;
    uct_device_op_t op = {.opcode = access->direction == UCT_COPY_READ ? UCT_DEVICE_READ
                                                                       : UCT_DEVICE_WRITE,
                          .address = access->address,
                          .length = length,
                          .local = access->buffer};

    return peer->link != NULL && peer->link->ops->device != NULL && ucp_rma_may_bypass(access->ep)
               ? ucp_device_access(peer, access->rkey, &op, type, param)
               : UCP_SEND_DECLINED;
}

static ucs_status_ptr_t access_any(const access_t *access, const ucp_request_param_t *param)
{
    ucp_ep_t *ep = access->ep;
    const ucp_rkey_t *rkey = access->rkey;
    ucp_datatype_t datatype = ucp_param_datatype(param);
    size_t length = access->count * ucp_dt_element_size(datatype);
    ucp_rma_header_t header = {.key = rkey ? rkey->window.key : 0, .address = access->address};
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;

    if (!(ep->worker->features & UCP_FEATURE_RMA)) {
        return UCS_STATUS_PTR(ucp_refuse_feature(UCP_FEATURE_RMA));
    }
    if (ucs_unlikely(!ucp_param_is_host(param))) {
        ucs_status_t status =
            ucp_memory_type_check(ep->worker->context, ucp_param_memory_type(param));
        if (status != UCS_OK) {
            return UCS_STATUS_PTR(status);
        }
        type =
            ucp_memory_type_of(ep->worker->context, ucp_param_memory_type(param), access->buffer);
    }

    int is_local = ucp_rma_may_bypass(ep) && ep->peer->link != NULL &&
                   ep->peer->link->ops->copy != NULL && rkey != NULL && !rkey->is_on_gpu;
    if (ucp_dt_is_plain(datatype, access->buffer, access->count) && length > 0 && rkey != NULL &&
        ucp_window_check(&rkey->window, access->address, length, right_for(access->direction)) ==
            UCS_OK) {
        ucs_status_ptr_t result;

        if (rkey->num_device_keys > 0 &&
            (result = access_by_device(access, length, type, param)) != UCP_SEND_DECLINED) {
            return result;
        }
        if (type == UCS_MEMORY_TYPE_HOST && is_local &&
            (result = copy_within_host(access, length, param)) != UCP_SEND_DECLINED) {
            return result;
        }
        if (type == UCS_MEMORY_TYPE_HOST && access->direction == UCT_COPY_WRITE &&
            !(is_local && rkey->mapping.address != NULL) &&
            ucp_rma_write_direct(ep, UCP_KIND_PUT, &header, access->buffer, length)) {
            return ucp_request_needless(ep->worker, param);
        }
    }
    return access_by_request(access, &header, is_local, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t put_any(ucp_ep_t *ep, const void *buffer, size_t count,
                                               uint64_t address, const ucp_rkey_t *rkey,
                                               const ucp_request_param_t *param)
{
    ucp_worker_lock(ep->worker);
    return ucp_worker_leave(
        ep->worker,
        access_any(&(access_t){ep, (void *)buffer, count, address, rkey, UCT_COPY_WRITE}, param));
}

static UCS_F_NOINLINE ucs_status_ptr_t get_any(ucp_ep_t *ep, void *buffer, size_t count,
                                               uint64_t address, const ucp_rkey_t *rkey,
                                               const ucp_request_param_t *param)
{
    ucp_worker_lock(ep->worker);
    return ucp_worker_leave(
        ep->worker,
        access_any(&(access_t){ep, buffer, count, address, rkey, UCT_COPY_READ}, param));
}

static UCS_F_ALWAYS_INLINE int copy_if_plain(const access_t *access,
                                             const ucp_request_param_t *param)
{
    ucp_datatype_t datatype = ucp_param_datatype(param);
    size_t length = access->count * ucp_dt_element_size(datatype);

    if (ucs_unlikely(!ucp_dt_is_plain(datatype, access->buffer, access->count) ||
                     length >= UCP_MIN_SHARED_COPY || !ucp_param_is_host(param) ||
                     !ucp_rma_is_plain(access->ep, UCP_FEATURE_RMA, access->rkey, access->address,
                                       length, right_for(access->direction), param))) {
        return 0;
    }
    copy_plain(access, length);
    return 1;
}

/* Does an access that is only a short copy, and returns whether it was. */
static UCS_F_ALWAYS_INLINE int try_plain(const access_t *access, const ucp_request_param_t *param)
{
    static const ucp_request_param_t none;
    const uint32_t relevant =
        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;

    return ucs_likely(!(param->op_attr_mask & relevant)) ? copy_if_plain(access, &none)
                                                         : copy_if_plain(access, param);
}

/* A short put by a device, while an earlier one's marker still stands for it. */
static UCS_F_NOINLINE ucs_status_ptr_t put_unmapped(ucp_ep_t *ep, const void *buffer, size_t count,
                                                    uint64_t address, const ucp_rkey_t *rkey,
                                                    const ucp_request_param_t *param)
{
    ucp_datatype_t datatype = ucp_param_datatype(param);
    size_t length = count * ucp_dt_element_size(datatype);
    ucp_peer_t *peer = ep->peer;

    if (!ucp_dt_is_plain(datatype, buffer, count) || length > UCT_DEVICE_MAX_COPY ||
        !ucp_param_is_host(param) ||
        !ucp_rma_is_free(ep, UCP_FEATURE_RMA, rkey, address, length, UCP_MEM_MAP_PROT_REMOTE_WRITE,
                         param) ||
        peer->unconfirmed == NULL || rkey->usual.domain != peer->link->remote_domain) {
        return put_any(ep, buffer, count, address, rkey, param);
    }

    /* In memory, so that no register need be saved for the rare refusal. */
    volatile struct {
        ucp_ep_t *ep;
        const void *buffer;
        size_t count, length;
        uint64_t address;
        const ucp_rkey_t *rkey;
        const ucp_request_param_t *param;
    } call;
    call.ep = ep;
    call.buffer = buffer;
    call.count = count;
    call.length = length;
    call.address = address;
    call.rkey = rkey;
    call.param = param;

    if (ucs_unlikely(peer->link->ops->device->write(peer->link, buffer, length, address,
                                                    rkey->usual.key) != UCS_OK)) {
        return put_any(call.ep, call.buffer, call.count, call.address, call.rkey, call.param);
    }
    count_access(call.ep->peer, UCT_COPY_WRITE, call.length);
    return NULL;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t address,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    if (rkey != NULL && !ucp_rkey_is_mapped(rkey)) {
        return put_unmapped(ep, buffer, count, address, rkey, param);
    }
    return try_plain(&(access_t){ep, (void *)buffer, count, address, rkey, UCT_COPY_WRITE}, param)
               ? NULL
               : put_any(ep, buffer, count, address, rkey, param);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t address,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    return try_plain(&(access_t){ep, buffer, count, address, rkey, UCT_COPY_READ}, param)
               ? NULL
               : get_any(ep, buffer, count, address, rkey, param);
}
