/*
 * Connecting two queue pairs: REQUEST, ANSWER, READY. The first two are repeated until the next
 * comes, and a repeated ANSWER gets another READY. When both ends call at once, the one with the
 * higher id answers. BYE ends a link sooner than time-outs would, and is not repeated; it also
 * answers any packet about a link that is not there.
 */
#include <uct/ib/iface.h>

#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

#define FIRST_REPEAT (10 * UCS_NSEC_PER_MSEC)
#define LAST_REPEAT  UCS_NSEC_PER_SEC
#define MIN_PATIENCE (2 * UCS_NSEC_PER_SEC)
#define PSN_MASK     0xffffff

static uct_ib_packet_t make_packet(const uct_ib_link_t *link, uct_ib_packet_type_t type)
{
    const uct_ib_iface_t *iface = uct_ib_iface(link);

    return (uct_ib_packet_t){.type = type,

                             .from = iface->super.id,
                             .to = link->super.remote_id,
                             .from_serial = link->serial,
                             .to_serial = link->remote_serial,
                             .end = link->own,
                             .psn = link->connection.send_psn,
                             .ece = type == UCT_IB_PACKET_REQUEST ? iface->ece.offer
                                                                  : link->connection.ece,
                             .contact = uct_ib_iface_contact(iface)};
}

static void say(uct_ib_link_t *link, uct_ib_packet_type_t type)
{
    uct_ib_packet_t packet = make_packet(link, type);

    uct_ib_datagram_send(uct_ib_iface(link), &link->remote, &packet, &link->route);
    if (link->state >= UCT_IB_LINK_UP) {
        uct_ib_route_drop(&link->route);
    }
}

/* Waits half as long as it has so far, and so backs off. */
static void say_again(uct_ib_link_t *link)
{
    say(link, link->state == UCT_IB_LINK_CALLING ? UCT_IB_PACKET_REQUEST : UCT_IB_PACKET_ANSWER);

    ucs_time_t now = ucs_get_time();
    link->repeat_at = now + ucs_min(FIRST_REPEAT + (now - link->began_at) / 2, LAST_REPEAT);
}

static void begin(uct_ib_link_t *link, uct_ib_link_state_t state)
{
    uct_ib_iface_t *iface = uct_ib_iface(link);

    uct_ib_link_set_state(link, state);
    ucs_list_add_tail(&iface->connecting, &link->in_connecting);
    link->began_at = ucs_get_time();
    say_again(link);
    if (!ucs_async_timer_is_armed(&iface->repeat_timer)) {
        ucs_async_timer_arm(&iface->repeat_timer, FIRST_REPEAT);
    }
}

void uct_ib_handshake_repeat(void *arg)
{
    uct_ib_iface_t *iface = arg;
    ucs_time_t now = ucs_get_time();
    uct_ib_link_t *link, *next;

    ucs_list_for_each_safe(link, next, &iface->connecting, in_connecting) {
        if (now - link->began_at > ucs_max(iface->keepalive, MIN_PATIENCE)) {
            uct_ib_link_break(link, UCS_ERR_UNREACHABLE,
                              "it does not answer; check that it still runs, and choose ports that "
                              "reach each other with UCX_NET_DEVICES and UCX_IB_GID_INDEX");
        } else if (now >= link->repeat_at) {
            say_again(link);
        }
    }
    if (!ucs_list_is_empty(&iface->connecting)) {
        ucs_async_timer_arm(&iface->repeat_timer, FIRST_REPEAT);
    }
}

static int create_qp(uct_ib_link_t *link)
{
    link->connection.send_psn = ucs_random_u64() & PSN_MASK;
    return uct_ib_link_check(link, uct_ib_iface(link)->ops->create(link), "create a queue pair");
}

static int connect_qp(uct_ib_link_t *link, const uct_ib_packet_t *packet)
{
    uct_ib_iface_t *iface = uct_ib_iface(link);
    uct_ib_connection_t *connection = &link->connection;

    link->remote = packet->contact;
    link->remote_serial = packet->from_serial;
    link->peer = packet->end;
    link->credits = link->peer.window;
    link->header = link->peer.handle << UCT_IB_FRAME_HANDLE_SHIFT;

    uct_ib_path_find(&iface->port, &link->remote.port, &connection->path);
    connection->remote_qpn = link->peer.qpn;
    connection->receive_psn = packet->psn & PSN_MASK;
    connection->reads = ucs_min(link->own.reads, link->peer.reads);
    connection->patience = iface->patience;
    connection->ece = uct_ib_ece_agree(iface->ece.offer, packet->ece);
    return uct_ib_link_check(link, iface->ops->connect(link), "connect a queue pair");
}

void uct_ib_connect(uct_link_t *base)
{
    uct_ib_link_t *link = (uct_ib_link_t *)base;

    ucs_async_block(base->iface->async);
    if (link->state == UCT_IB_LINK_IDLE && create_qp(link)) {
        uct_ib_packet_t own = make_packet(link, UCT_IB_PACKET_REQUEST);

        if (base->remote_id != base->iface->id) {
            begin(link, UCT_IB_LINK_CALLING);
        } else if (connect_qp(link, &own)) {
            uct_ib_link_set_state(link, UCT_IB_LINK_UP);
        }
    }
    ucs_async_unblock(base->iface->async);
}

void uct_ib_handshake_remind(uct_ib_link_t *link)
{
    say(link, UCT_IB_PACKET_READY);
}

void uct_ib_handshake_hang_up(uct_ib_link_t *link)
{
    if (link->remote_serial != 0 && !link->peer_knows) {
        link->peer_knows = 1;
        say(link, UCT_IB_PACKET_BYE);
    }
}

/* Speaks for a link or an interface that is not here, or no longer. */
static void turn_away(uct_ib_iface_t *iface, const uct_ib_packet_t *packet)
{
    uct_ib_packet_t bye = {.type = UCT_IB_PACKET_BYE,
                           .from = packet->to,
                           .to = packet->from,
                           .to_serial = packet->from_serial,
                           .contact = uct_ib_iface_contact(iface)};
    struct ibv_ah *route = NULL;

    uct_ib_datagram_send(iface, &packet->contact, &bye, &route);
    uct_ib_route_drop(&route);
}

static void on_request(uct_ib_iface_t *iface, uct_ib_link_t *link, const uct_ib_packet_t *packet)
{
    if (link == NULL && (link = uct_ib_link_new(iface, packet->from, &packet->contact)) == NULL) {
        return;
    }
    if (link->state == UCT_IB_LINK_IDLE ||
        (link->state == UCT_IB_LINK_CALLING && iface->super.id > packet->from)) {
        link->remote_serial = packet->from_serial;
        if ((link->state == UCT_IB_LINK_CALLING || create_qp(link)) && connect_qp(link, packet)) {
            begin(link, UCT_IB_LINK_ANSWERED);
        }
    } else if (link->state != UCT_IB_LINK_CALLING && packet->from_serial > link->remote_serial) {
        /* The peer has begun anew. It is answered once progress has ended the old link. */
        link->peer_knows = 1;
        uct_ib_link_break(link, UCS_ERR_CONNECTION_RESET, NULL);
    }
}

static void on_answer(uct_ib_link_t *link, const uct_ib_packet_t *packet)
{
    if (link->state == UCT_IB_LINK_CALLING && connect_qp(link, packet)) {
        uct_ib_link_set_state(link, UCT_IB_LINK_UP);
    }
    if (link->state == UCT_IB_LINK_UP && link->remote_serial == packet->from_serial) {
        say(link, UCT_IB_PACKET_READY);
    } else {
        turn_away(uct_ib_iface(link), packet);
    }
}

static void on_bye(uct_ib_link_t *link, const uct_ib_packet_t *packet)
{
    if (link->state == UCT_IB_LINK_CALLING) {
        uct_ib_link_break(link, UCS_ERR_UNREACHABLE,
                          "it has ended, or could not connect; see its own messages");
    } else if (packet->from_serial == 0 || packet->from_serial == link->remote_serial) {
        link->peer_knows = 1;
        uct_ib_link_break(link, UCS_ERR_CONNECTION_RESET, NULL);
    }
}

void uct_ib_handshake_receive(uct_ib_iface_t *iface, const uct_ib_packet_t *packet)
{
    int is_ours = packet->to == iface->super.id;
    uct_ib_link_t *link =
        is_ours ? (uct_ib_link_t *)uct_link_find(&iface->super, packet->from) : NULL;
    int is_current = link != NULL && packet->to_serial == link->serial;

    if (uct_ib_contact_check(iface, &packet->contact) != NULL) {
        return;
    }
    if (packet->type == UCT_IB_PACKET_REQUEST && is_ours) {
        on_request(iface, link, packet);
    } else if (packet->type == UCT_IB_PACKET_ANSWER && is_current) {
        on_answer(link, packet);
    } else if (packet->type == UCT_IB_PACKET_READY && is_current) {
        if (link->state == UCT_IB_LINK_ANSWERED) {
            uct_ib_link_set_state(link, UCT_IB_LINK_UP);
        }
    } else if (packet->type == UCT_IB_PACKET_BYE && is_current) {
        on_bye(link, packet);
    } else if (packet->type >= UCT_IB_PACKET_REQUEST && packet->type <= UCT_IB_PACKET_READY) {
        turn_away(iface, packet);
    }
}
