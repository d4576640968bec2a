/* What progress does besides completions: resuming, probing and ending links. */
#include <uct/ib/iface.h>

#include <ucs/debug/log.h>
#include <ucs/time/time.h>

#include <sched.h>
#include <unistd.h>

/* How long a closing interface waits for its sends, which a peer without buffers may hold up. */
#define LINGER (5 * UCS_NSEC_PER_SEC)

static void end_operations(uct_ib_link_t *link)
{
    uct_ib_iface_t *iface = uct_ib_iface(link);
    uct_ib_queue_t *queue = link->queue;

    if (!link->has_ended) {
        link->has_ended = 1;
        uct_ib_link_revoke(link);
        link->queue = NULL;
        iface->ops->destroy(link, queue);
    }
    if (queue != NULL) {
        uct_ib_queue_free(iface, queue, link->status);
    }
    while (!ucs_list_is_empty(&link->backlog)) {
        uct_device_op_t *op = ucs_list_extract_head(&link->backlog, uct_device_op_t, in_queue);

        op->done(op, link->status, NULL);
    }
}

static void free_link(uct_ib_link_t *link)
{
    end_operations(link);
    uct_ib_link_free(link);
}

/* What has arrived comes first. And verbs drops the completions of a queue pair that it destroys.
 */
static void end_link(uct_ib_iface_t *iface, uct_ib_link_t *link)
{
    uct_ib_link_revoke(link);
    if (link->queue != NULL) {
        iface->ops->halt(link);
    }
    for (unsigned left = iface->cq_length, count; (count = iface->ops->poll(iface)) && count < left;
         left -= count) {
    }
    end_operations(link);
    if (link->is_orphan) {
        free_link(link);
    } else if (!iface->is_stopped) {
        uct_link_fail(&link->super, link->status, link->reason);
    }
}

void uct_ib_link_destroy(uct_link_t *base)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;
    ucs_async_context_t *async = base->iface->async;

    ucs_async_block(async);
    uct_ib_link_break(link, UCS_ERR_CANCELED, NULL);
    if (link->has_ended || uct_ib_iface(link)->is_stopped) {
        free_link(link);
    } else {
        link->is_orphan = link->is_deaf = 1;
        link->usual_header = UCT_IB_NO_HEADER;
    }
    ucs_async_unblock(async);
}

/* The peer's device answers a probe, so a process that is only stopped stays connected. */
static void probe(uct_ib_link_t *link)
{
    uct_ib_link_revoke(link);
    if (!link->has_posted) {
        link->wants_probe = 1;
        uct_ib_link_make_due(link);
        /* A DC target answers for every link, even one that it has ended. */
        if (link->remote.kind & UCT_IB_KIND_DC) {
            uct_ib_handshake_remind(link);
        }
    }
    link->has_posted = 0;
    uct_ib_iface_arm_probes(uct_ib_iface(link));
}

static void visit_links(uct_ib_iface_t *iface)
{
    int has_failed = atomic_load(&iface->port.device->has_failed);

    for (uct_link_t *base = iface->super.links; base && (has_failed || iface->are_probes_due);
         base = base->hh.next) {
        uct_ib_link_t *link = (uct_ib_link_t *)base;

        if (has_failed) {
            uct_ib_link_break(link, UCS_ERR_IO_ERROR, "this device has failed; see dmesg");
        } else if (link->state == UCT_IB_LINK_UP) {
            probe(link);
        }
    }
    iface->are_probes_due = 0;
}

/* The flag is cleared before the device is looked at, so that no failure is missed. */
unsigned uct_ib_serve_due(uct_ib_iface_t *iface)
{
    UCS_LIST_HEAD(due);
    unsigned count = 0;

    atomic_store(&iface->has_due, 0);
    visit_links(iface);
    ucs_list_splice_tail(&due, &iface->due);
    for (; !ucs_list_is_empty(&due); count++) {
        uct_ib_link_t *link = ucs_list_head(&due, uct_ib_link_t, in_due);

        ucs_list_del_init(&link->in_due);
        if (link->state == UCT_IB_LINK_BROKEN) {
            end_link(iface, link);
        } else if (uct_ib_resume(link) && !iface->is_stopped) {
            link->refused = 0;
            iface->super.client->writable(&link->super);
        }
    }
    return count;
}

static int is_sending(uct_base_iface_t *iface)
{
    int result = 0;

    ucs_async_block(iface->async);
    for (uct_link_t *link = iface->links; link != NULL; link = link->hh.next) {
        ((uct_ib_link_t *)link)->usual_header = UCT_IB_NO_HEADER;
        result |= uct_ib_is_connected(link) && !uct_ib_settle(link);
    }
    ucs_async_unblock(iface->async);
    return result;
}

void uct_ib_stop(uct_base_iface_t *base)
{
    uct_ib_iface_t *iface = (uct_ib_iface_t *)base;
    ucs_time_t deadline = ucs_time_deadline(LINGER);

    if (iface->is_stopped || iface->pid != getpid()) {
        return;
    }
    iface->is_stopped = 1;
    while (is_sending(base) && ucs_get_time() < deadline) {
        if (base->transport->progress(iface) == 0) {
            sched_yield();
        }
    }
    if (is_sending(base)) {
        ucs_warn("%s: closing with sends that a peer has not taken, which may be lost; flush or "
                 "close endpoints first, while their peers progress",
                 iface->port.name);
    }

    ucs_async_block(base->async);
    for (uct_link_t *link = base->links; link != NULL; link = link->hh.next) {
        uct_ib_link_break((uct_ib_link_t *)link, UCS_ERR_CANCELED, NULL);
    }
    uct_ib_serve_due(iface);
    if (iface->ops->deafen != NULL) {
        iface->ops->deafen(iface);
    }
    ucs_async_unblock(base->async);
}
