/* The UD queue pair that carries the handshake. Any packet may be lost. */
#include <uct/ib/iface.h>

#include <ucs/debug/log.h>
#include <ucs/time/time.h>

#include <errno.h>
#include <sched.h>

#define NUM_RECEIVES 256
#define NUM_SENDS    16
#define SEND_WAIT    (500 * UCS_NSEC_PER_MSEC)

typedef struct {
    struct ibv_grh grh;
    uct_ib_packet_t packet;
} slot_t;

static int post_receive(uct_ib_datagrams_t *datagrams, slot_t *slot)
{
    struct ibv_sge piece = {(uintptr_t)slot, sizeof(*slot), datagrams->memory.mr->lkey};
    struct ibv_recv_wr wr = {.wr_id = (uintptr_t)slot, .sg_list = &piece, .num_sge = 1}, *bad;

    errno = ibv_post_recv(datagrams->qp, &wr, &bad);
    return errno == 0;
}

/* No more can be waiting than there are slots, and later ones bring another event. */
static void on_readable(int fd UCS_V_UNUSED, ucs_event_set_types_t events UCS_V_UNUSED, void *arg)
{
    uct_ib_iface_t *iface = arg;
    uct_ib_datagrams_t *datagrams = &iface->datagrams;
    struct ibv_wc wc;

    uct_ib_cq_rearm(datagrams->receive_cq);
    for (unsigned i = 0; i < NUM_RECEIVES && ibv_poll_cq(datagrams->receive_cq, 1, &wc) == 1; i++) {
        slot_t *slot = (slot_t *)wc.wr_id;

        if (wc.status == IBV_WC_SUCCESS) {
            if (wc.byte_len == sizeof(*slot)) {
                uct_ib_handshake_receive(iface, &slot->packet);
            }
            post_receive(datagrams, slot);
        }
    }
}

static int create_queues(uct_ib_iface_t *iface)
{
    uct_ib_datagrams_t *datagrams = &iface->datagrams;
    uct_ib_device_t *device = iface->port.device;
    struct ibv_qp_init_attr init = {
        .cap = {NUM_SENDS, NUM_RECEIVES, 1, 1, 0}, .qp_type = IBV_QPT_UD, .sq_sig_all = 1};

    /* The last slot is for sending. */
    if (!uct_ib_buffer_alloc(device, (NUM_RECEIVES + 1) * sizeof(slot_t), 0, &datagrams->memory) ||
        !(init.recv_cq = datagrams->receive_cq = uct_ib_cq_create(&iface->port, NUM_RECEIVES)) ||
        !(init.send_cq = datagrams->send_cq =
              ibv_create_cq(device->context, NUM_SENDS, NULL, NULL, 0)) ||
        !(datagrams->qp = uct_ib_qp_create(&iface->port, device->pd, &init))) {
        return 0;
    }
    for (unsigned i = 0; i < NUM_RECEIVES; i++) {
        if (!post_receive(datagrams, (slot_t *)datagrams->memory.data + i)) {
            return 0;
        }
    }
    uct_ib_cq_rearm(datagrams->receive_cq);
    return uct_ib_qp_move(datagrams->qp, IBV_QPS_RTR, 0) &&
           uct_ib_qp_move(datagrams->qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

ucs_status_t uct_ib_datagrams_open(uct_ib_iface_t *iface)
{
    if (!create_queues(iface)) {
        return uct_ib_fail(iface->port.name, "create the handshake's queues");
    }

    ucs_status_t status =
        ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, iface->datagrams.receive_cq->channel->fd,
                                    UCS_EVENT_SET_EVREAD, on_readable, iface, iface->super.async);
    iface->datagrams.is_watched = status == UCS_OK;
    return status;
}

void uct_ib_datagrams_close(uct_ib_iface_t *iface)
{
    uct_ib_datagrams_t *datagrams = &iface->datagrams;

    if (datagrams->is_watched) {
        ucs_async_remove_handler(datagrams->receive_cq->channel->fd, 1);
    }
    if (datagrams->qp != NULL) {
        ibv_destroy_qp(datagrams->qp);
    }
    if (datagrams->send_cq != NULL) {
        ibv_destroy_cq(datagrams->send_cq);
    }
    uct_ib_cq_destroy(datagrams->receive_cq);
    uct_ib_buffer_free(&datagrams->memory);
}

/* Waits for the device, not for the peer, so that the route and the buffer are free on return. */
void uct_ib_datagram_send(uct_ib_iface_t *iface, const uct_ib_contact_t *to,
                          const uct_ib_packet_t *packet, struct ibv_ah **route_p)
{
    uct_ib_datagrams_t *datagrams = &iface->datagrams;
    slot_t *slot = (slot_t *)datagrams->memory.data + NUM_RECEIVES;
    struct ibv_sge piece = {(uintptr_t)&slot->packet, sizeof(*packet), datagrams->memory.mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &piece,
                             .num_sge = 1,
                             .opcode = IBV_WR_SEND,
                             .wr.ud = {NULL, to->qpn, UCT_IB_QKEY}};
    struct ibv_send_wr *bad;
    struct ibv_wc wc = {0};
    uct_ib_path_t path;

    if (*route_p == NULL && uct_ib_path_find(&iface->port, &to->port, &path) == NULL) {
        *route_p = ibv_create_ah(iface->port.device->pd, &path.route);
    }
    if ((wr.wr.ud.ah = *route_p) == NULL) {
        return;
    }
    slot->packet = *packet;
    wr.wr_id = ucs_time_deadline(SEND_WAIT);
    if (ibv_post_send(datagrams->qp, &wr, &bad) == 0) {
        while (ibv_poll_cq(datagrams->send_cq, 1, &wc) >= 0 && wc.wr_id != wr.wr_id &&
               ucs_get_time() < wr.wr_id) {
            sched_yield();
        }
    }
}

void uct_ib_route_drop(struct ibv_ah **route_p)
{
    if (*route_p != NULL) {
        ibv_destroy_ah(*route_p);
        *route_p = NULL;
    }
}
