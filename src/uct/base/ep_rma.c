/* Put, get and atomics on public endpoints, for links within a host. Each is done on return. */
#include <uct/base/ep.h>

#include <ucs/debug/log.h>
#include <ucs/sys/atomic.h>
#include <ucs/sys/copy.h>

_Static_assert((int)UCT_ATOMIC_OP_XOR == UCS_ATOMIC_XOR &&
                   (int)UCT_ATOMIC_OP_CSWAP == UCS_ATOMIC_CSWAP,
               "UCT's operations are passed on unchanged");

static UCS_F_ALWAYS_INLINE void *locate(uct_rkey_t rkey, uint64_t address, size_t length)
{
    return rkey == UCT_INVALID_RKEY
               ? NULL
               : uct_remote_key_locate((const uct_remote_key_t *)rkey, address, length);
}

static ucs_status_t copy_unmapped(uct_base_ep_t *ep, void *local, size_t length, uint64_t address,
                                  uct_rkey_t rkey, uct_copy_direction_t direction)
{
    const uct_remote_key_t *key = (const uct_remote_key_t *)rkey;
    uct_region_t remote = {address, 0, UCT_REGION_PRIVATE};

    if (length == 0 || ep->channel == NULL) {
        return ep->status;
    }
    if (rkey == UCT_INVALID_RKEY || !uct_remote_key_covers(key, address, length)) {
        ucs_error("%zu bytes at 0x%lx are outside the remote key's memory", length, address);
        return UCS_ERR_INVALID_PARAM;
    }
    uct_link_t *link = ep->channel->link;
    return link->ops->copy(link, local, &remote, length, direction);
}

static UCS_F_ALWAYS_INLINE ucs_status_t copy(uct_ep_h ep, void *local, size_t length,
                                             uint64_t address, uct_rkey_t rkey,
                                             uct_copy_direction_t direction)
{
    void *remote = locate(rkey, address, length);

    if (ucs_unlikely(remote == NULL)) {
        return copy_unmapped(uct_base_ep(ep), local, length, address, rkey, direction);
    }
    ucs_copy(direction == UCT_COPY_READ ? local : remote,
             direction == UCT_COPY_READ ? remote : local, length);
    return UCS_OK;
}

static ucs_status_t copy_iov(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                             uct_rkey_t rkey, uct_copy_direction_t direction)
{
    ucs_status_t status = UCS_OK;

    for (size_t i = 0; i < count && status == UCS_OK; address += uct_iov_length(&iov[i++])) {
        status = copy(ep, iov[i].buffer, uct_iov_length(&iov[i]), address, rkey, direction);
    }
    return status;
}

static ucs_status_t put_short(uct_ep_h ep, const void *buffer, unsigned length, uint64_t address,
                              uct_rkey_t rkey)
{
    return copy(ep, (void *)buffer, length, address, rkey, UCT_COPY_WRITE);
}

static ucs_status_t get_short(uct_ep_h ep, void *buffer, unsigned length, uint64_t address,
                              uct_rkey_t rkey)
{
    return copy(ep, buffer, length, address, rkey, UCT_COPY_READ);
}

static ucs_status_t put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                              uct_rkey_t rkey, uct_completion_t *completion UCS_V_UNUSED)
{
    return copy_iov(ep, iov, count, address, rkey, UCT_COPY_WRITE);
}

static ucs_status_t get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t count, uint64_t address,
                              uct_rkey_t rkey, uct_completion_t *completion UCS_V_UNUSED)
{
    return copy_iov(ep, iov, count, address, rkey, UCT_COPY_READ);
}

static ssize_t put_bcopy(uct_ep_h ep, uct_pack_callback_t pack, void *arg, uint64_t address,
                         uct_rkey_t rkey)
{
    uint64_t bounce[UCT_EP_MAX_BCOPY / sizeof(uint64_t)];
    void *remote = locate(rkey, address, 1);

    /* The length is not known beforehand; the caller answers for the end of the range. */
    if (ucs_likely(remote != NULL)) {
        return (ssize_t)pack(remote, arg);
    }
    size_t length = pack(bounce, arg);
    ucs_status_t status = put_short(ep, bounce, length, address, rkey);
    return status == UCS_OK ? (ssize_t)length : status;
}

static ucs_status_t get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack, void *arg, size_t length,
                              uint64_t address, uct_rkey_t rkey,
                              uct_completion_t *completion UCS_V_UNUSED)
{
    uint64_t bounce[UCT_EP_MAX_BCOPY / sizeof(uint64_t)];
    void *source = locate(rkey, address, length);

    if (ucs_unlikely(source == NULL)) {
        ucs_status_t status = length > sizeof(bounce)
                                  ? UCS_ERR_INVALID_PARAM
                                  : get_short(ep, bounce, length, address, rkey);
        if (status != UCS_OK) {
            return status;
        }
        source = bounce;
    }
    unpack(arg, source, length);
    return UCS_OK;
}

/* result is NULL, or has `size` bytes. */
static UCS_F_ALWAYS_INLINE ucs_status_t atomic(unsigned op, size_t size, uint64_t value,
                                               uint64_t expected, void *result, uint64_t address,
                                               uct_rkey_t rkey)
{
    void *word = locate(rkey, address, size);

    if (ucs_unlikely(word == NULL || address % size != 0 || op >= UCS_ATOMIC_LAST)) {
        ucs_error("atomic operation %u at 0x%lx needs an aligned word in memory that the peer got "
                  "from uct_mem_alloc",
                  op, address);
        return UCS_ERR_INVALID_PARAM;
    }

    uint64_t old = ucs_atomic_apply(op, word, size, value, expected);
    if (result != NULL) {
        ucs_word_store(result, size, old);
    }
    return UCS_OK;
}

static ucs_status_t post32(uct_ep_h ep UCS_V_UNUSED, unsigned op, uint32_t value, uint64_t address,
                           uct_rkey_t rkey)
{
    return atomic(op, sizeof(value), value, 0, NULL, address, rkey);
}

static ucs_status_t post64(uct_ep_h ep UCS_V_UNUSED, unsigned op, uint64_t value, uint64_t address,
                           uct_rkey_t rkey)
{
    return atomic(op, sizeof(value), value, 0, NULL, address, rkey);
}

static ucs_status_t fetch32(uct_ep_h ep UCS_V_UNUSED, unsigned op, uint32_t value, uint32_t *result,
                            uint64_t address, uct_rkey_t rkey,
                            uct_completion_t *completion UCS_V_UNUSED)
{
    return atomic(op, sizeof(value), value, 0, result, address, rkey);
}

static ucs_status_t fetch64(uct_ep_h ep UCS_V_UNUSED, unsigned op, uint64_t value, uint64_t *result,
                            uint64_t address, uct_rkey_t rkey,
                            uct_completion_t *completion UCS_V_UNUSED)
{
    return atomic(op, sizeof(value), value, 0, result, address, rkey);
}

static ucs_status_t cswap32(uct_ep_h ep UCS_V_UNUSED, uint32_t compare, uint32_t swap,
                            uint64_t address, uct_rkey_t rkey, uint32_t *result,
                            uct_completion_t *completion UCS_V_UNUSED)
{
    return atomic(UCS_ATOMIC_CSWAP, sizeof(swap), swap, compare, result, address, rkey);
}

static ucs_status_t cswap64(uct_ep_h ep UCS_V_UNUSED, uint64_t compare, uint64_t swap,
                            uint64_t address, uct_rkey_t rkey, uint64_t *result,
                            uct_completion_t *completion UCS_V_UNUSED)
{
    return atomic(UCS_ATOMIC_CSWAP, sizeof(swap), swap, compare, result, address, rkey);
}

void uct_ep_set_rma_ops(uct_iface_ops_t *ops)
{
    ops->ep_put_short = put_short;
    ops->ep_put_bcopy = put_bcopy;
    ops->ep_put_zcopy = put_zcopy;
    ops->ep_get_short = get_short;
    ops->ep_get_bcopy = get_bcopy;
    ops->ep_get_zcopy = get_zcopy;
    ops->ep_atomic32_post = post32;
    ops->ep_atomic64_post = post64;
    ops->ep_atomic32_fetch = fetch32;
    ops->ep_atomic64_fetch = fetch64;
    ops->ep_atomic_cswap32 = cswap32;
    ops->ep_atomic_cswap64 = cswap64;
}
