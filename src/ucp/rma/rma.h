/*
 * Remote memory access. Mapped memory is reached by loads and stores, other memory on this host by
 * the link's copy if it is large, memory that has a device's key by that device, and all else by
 * messages that the owner checks.
 *
 * Messages that write are not answered one by one. The target counts them, and reports its count
 * unasked, so that a flush never needs a target that has stopped progressing after serving them.
 */
#ifndef UCP_RMA_RMA_H
#define UCP_RMA_RMA_H

#include <ucp/proto/send.h>
#include <ucp/rma/memory.h>

/* From these sizes it pays to have the kernel copy, and to offer the target a share of a memcpy. */
#define UCP_MIN_KERNEL_COPY (16 * UCS_KBYTE)
#define UCP_MIN_SHARED_COPY (64 * UCS_KBYTE)

/* The initiator. */

/* Says why an access was refused before it left, and returns the call's result. */
ucs_status_ptr_t ucp_rma_refuse(ucs_status_t status, const ucp_rkey_t *rkey, uint64_t address,
                                size_t length) __attribute__((cold));

/* Whether an access may bypass the link's queue, and so overtake what is in it. */
int ucp_rma_pass_fence(ucp_peer_t *peer);

static UCS_F_ALWAYS_INLINE int ucp_rma_may_bypass(const ucp_ep_t *ep)
{
    return ucs_likely(ep->status == UCS_OK) &&
           (ucs_likely(!ep->peer->is_fenced) || ucp_rma_pass_fence(ep->peer));
}

/* Whether an access needs no lock, request or refusal, and nothing must go before it. */
static UCS_F_ALWAYS_INLINE int ucp_rma_is_free(const ucp_ep_t *ep, uint64_t feature,
                                               const ucp_rkey_t *rkey, uint64_t address,
                                               size_t length, unsigned rights,
                                               const ucp_request_param_t *param)
{
    return (ep->worker->unlocked_features & feature) && ep->status == UCS_OK &&
           !ep->peer->is_fenced && !(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) &&
           ucp_window_check(&rkey->window, address, length, rights) == UCS_OK;
}

static UCS_F_ALWAYS_INLINE int ucp_rkey_is_mapped(const ucp_rkey_t *rkey)
{
    return rkey != NULL && rkey->mapping.address != NULL;
}

/* Whether it needs nothing but its loads and stores. */
static UCS_F_ALWAYS_INLINE int ucp_rma_is_plain(const ucp_ep_t *ep, uint64_t feature,
                                                const ucp_rkey_t *rkey, uint64_t address,
                                                size_t length, unsigned rights,
                                                const ucp_request_param_t *param)
{
    return ucp_rkey_is_mapped(rkey) &&
           ucp_rma_is_free(ep, feature, rkey, address, length, rights, param);
}

static UCS_F_ALWAYS_INLINE void *ucp_rkey_local(const ucp_rkey_t *rkey, uint64_t address)
{
    return (char *)rkey->mapping.address + (address - rkey->window.address);
}

/* Sends a put or a non-fetching atomic with no request. Returns 0 if the link did not take it. */
int ucp_rma_write_direct(ucp_ep_t *ep, ucp_kind_t kind, const ucp_rma_header_t *header,
                         const void *data, size_t length);

/* Counts a request whose first record has just been sent. */
void ucp_rma_note_sent(ucp_peer_t *peer, ucp_request_t *req);

/* Does the gets that their targets have left waiting. */
unsigned ucp_rma_take_over(ucp_worker_t *worker);

/* By a device, for a peer whose link has one. */

/* Starts a checked, contiguous put or get, and gives the call's result or UCP_SEND_DECLINED. */
ucs_status_ptr_t ucp_device_access(ucp_peer_t *peer, const ucp_rkey_t *rkey, uct_device_op_t *op,
                                   ucs_memory_type_t local_type, const ucp_request_param_t *param);

/* Sees that peer->unconfirmed will leave the list of reads. */
void ucp_device_confirm(ucp_peer_t *peer);

/* Makes records that are posted, and would die with this process, count as unconfirmed. */
void ucp_device_await_sends(ucp_peer_t *peer);

/* The result of a forced close, which ends when the device has let go of the user's buffers. */
ucs_status_ptr_t ucp_device_drain(ucp_peer_t *peer, const ucp_request_param_t *param);

/* Orders the device's operations. Returns whether that is enough, as no message is outstanding. */
int ucp_device_fence(ucp_peer_t *peer);

/* The target. */

void ucp_rma_on_put(ucp_peer_t *peer, const ucp_message_t *message);
void ucp_rma_on_get(ucp_peer_t *peer, const ucp_message_t *message);
void ucp_rma_on_atomic(ucp_peer_t *peer, const ucp_message_t *message);
void ucp_rma_on_fence(ucp_peer_t *peer, const ucp_message_t *message);
void ucp_rma_send_acks(ucp_worker_t *worker);

/* Flushing. */

/* Queues a flush behind all that was issued to the peer. ep and parent may be NULL. */
void ucp_flush_start(ucp_peer_t *peer, ucp_request_t *req, ucp_ep_t *ep, ucp_request_t *parent);
/* For a flush that has reached the head of the queue. */
void ucp_flush_await(ucp_peer_t *peer, ucp_request_t *req);
/* For a send that gives up its place in the queue: later flushes wait for its end. */
void ucp_flush_defer(ucp_peer_t *peer, ucp_request_t *send);
/* At that end, before its callback and after it. */
void ucp_flush_discount(ucp_peer_t *peer, const ucp_request_t *send);
void ucp_flush_release_held(ucp_peer_t *peer);
void ucp_flush_end(ucp_request_t *req, ucs_status_t status);
void ucp_flush_complete_ready(ucp_peer_t *peer);
void ucp_flush_on_ack(ucp_peer_t *peer, const ucp_message_t *message);
int ucp_flush_writes_are_served(ucp_peer_t *peer, uint64_t count);

static UCS_F_ALWAYS_INLINE void ucp_flush_check(ucp_peer_t *peer)
{
    if (!ucs_list_is_empty(&peer->flushes)) {
        ucp_flush_complete_ready(peer);
    }
}

#endif
