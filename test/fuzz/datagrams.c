/*
 * The RDMA handshake, and frames on the link that it makes; on mlx5sim. The first byte chooses the
 * transport and who calls. Each step is then a byte for its type, and the damage to a packet.
 */
#include "fuzz.h"

#include <ucp/core/worker.h>
#include <uct/ib/iface.h>

#define TRANSPORTS 3
#define STEP       (1 + sizeof(uct_ib_packet_t))

enum {
    REQUEST,
    ANSWER,
    READY,
    BYE,
    FRAME,
    TYPES
};

static node_t victims[TRANSPORTS], others[TRANSPORTS];

static uct_ib_iface_t *iface_of(const node_t *node)
{
    return (uct_ib_iface_t *)node->worker->lanes[0].iface;
}

void set_up(void)
{
    static const char *const names[TRANSPORTS] = {"rc_verbs", "rc_x", "dc_x"};

    for (int i = 0; i < TRANSPORTS; i++) {
        char answering[1 + 3 * STEP] = {i, REQUEST, [1 + STEP] = READY, [1 + 2 * STEP] = FRAME};
        char calling[1 + 3 * STEP] = {TRANSPORTS + i, ANSWER, [1 + STEP] = FRAME,
                                      [1 + 2 * STEP] = BYE};

        victims[i] = node_open(names[i], UCP_FEATURE_TAG);
        others[i] = node_open(NULL, UCP_FEATURE_TAG);
        add_seed(answering, sizeof(answering));
        add_seed(calling, sizeof(calling));
    }
}

static void take_step(uct_ib_iface_t *iface, const uct_ib_packet_t *genuine, const uint8_t *step)
{
    blob_t sample = blob_of(genuine, sizeof(*genuine));
    uct_ib_link_t *link = (uct_ib_link_t *)iface->super.links;
    uct_ib_packet_t packet;

    memcpy(&packet, damage(&sample, step + 1, sizeof(packet)).bytes, sizeof(packet));
    if (step[0] % TYPES != FRAME) {
        packet.type += step[0] % TYPES;
        packet.to_serial ^= iface->serial;
        uct_ib_handshake_receive(iface, &packet);
    } else if (link != NULL && link->state >= UCT_IB_LINK_ANSWERED) {
        uint32_t header = link->own.handle << UCT_IB_FRAME_HANDLE_SHIFT;

        memcpy(&packet, step + 1, sizeof(packet));
        uct_ib_receive(iface, header ^ packet.type, &packet.from,
                       packet.psn % (sizeof(packet) - offsetof(uct_ib_packet_t, from)));
    }
}

static void use_and_end_links(uct_ib_iface_t *iface)
{
    static const char data[UCT_LINK_MAX_RECORD];

    for (uct_link_t *link = iface->super.links; link != NULL; link = link->hh.next) {
        link->ops->send(link, 0, data, sizeof(uint64_t), data, sizeof(uint64_t));
        link->ops->send(link, 0, NULL, 0, data, sizeof(data));
        uct_ib_link_break((uct_ib_link_t *)link, UCS_ERR_CANCELED, NULL);
    }
}

static bool has_links(uct_ib_iface_t *iface)
{
    ucs_async_block(iface->super.async);
    bool result = iface->handles.count > 0;
    ucs_async_unblock(iface->super.async);
    return result;
}

void try_input(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return;
    }

    const node_t *victim = &victims[data[0] % TRANSPORTS];
    uct_ib_iface_t *iface = iface_of(victim), *other = iface_of(&others[data[0] % TRANSPORTS]);
    uct_ib_packet_t genuine = {.type = UCT_IB_PACKET_REQUEST,
                               .from = 2, /* no worker's, so that the other turns us away */
                               .to = iface->super.id,
                               .from_serial = 1,
                               .end = {.qpn = 0xabcd, .window = other->window, .reads = 1},
                               .ece = other->ece.offer,
                               .contact = uct_ib_iface_contact(other)};
    ucp_tag_recv_info_t info;

    ucs_async_block(iface->super.async);
    if (data[0] / TRANSPORTS % 2) {
        uct_ib_connect(&uct_ib_link_new(iface, genuine.from, &genuine.contact)->super);
    }
    for (size_t at = 1; at + STEP <= size && at < 8 * STEP; at += STEP) {
        take_step(iface, &genuine, data + at);
    }
    use_and_end_links(iface);
    ucs_async_unblock(iface->super.async);

    for (double since = now(); has_links(iface);) {
        keep_waiting(since);
    }
    while (ucp_tag_probe_nb(victim->worker, 0, 0, 0, &info) != NULL) {
        complete(ucp_tag_recv_nbx(victim->worker, NULL, 0, 0, 0, &plain));
    }
}
