/* Finding a peer among its addresses, and the handshake that wire.h describes. */

#include <uct/tcp/tcp.h>

#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define STAGGER_TIME (100 * UCS_NSEC_PER_MSEC)
/* A peer that we cannot reach may be calling us at this moment. */
#define GRACE_TIME (500 * UCS_NSEC_PER_MSEC)

typedef struct {
    uct_tcp_ip_t ip;
    int fd; /* until the attempt starts */
    int error;
    uct_tcp_dialog_t *dialog;
} attempt_t;

struct uct_tcp_dial {
    uct_tcp_iface_address_t address;
    int is_local;
    ucs_time_t started_at;
    uct_tcp_alarm_t alarm;
    unsigned next;
    unsigned count;
    attempt_t attempts[];
};

static void step(void *arg);

ucs_status_t uct_tcp_link_create(uct_base_iface_t *base, const uct_link_address_t *address,
                                 uct_link_t **link_p)
{
    uct_tcp_iface_t *iface = (uct_tcp_iface_t *)base;
    uct_tcp_routes_t routes;

    if (uct_tcp_host_route(&iface->host, address->device, address->device_length, &routes)) {
        return UCS_ERR_UNREACHABLE;
    }

    uct_tcp_dial_t *dial = calloc(1, sizeof(*dial) + routes.count * sizeof(attempt_t));
    uct_tcp_link_t *link = dial != NULL ? uct_tcp_link_new(iface, address->id) : NULL;
    if (link == NULL) {
        free(dial);
        return UCS_ERR_NO_MEMORY;
    }

    memcpy(&dial->address, address->iface, sizeof(dial->address));
    dial->is_local = routes.is_local;
    dial->count = routes.count;
    for (unsigned i = 0; i < routes.count; i++) {
        dial->attempts[i] = (attempt_t){.ip = routes.ips[i], .fd = -1};
    }
    uct_tcp_alarm_init(&dial->alarm, step, link);
    link->dial = dial;
    *link_p = &link->super;
    return UCS_OK;
}

static void end_attempt(attempt_t *attempt, int error)
{
    if (attempt->dialog != NULL) {
        uct_tcp_dialog_close(attempt->dialog);
        attempt->dialog = NULL;
    }
    uct_tcp_socket_close(&attempt->fd);
    attempt->error = attempt->error ? attempt->error : error;
}

static void end_attempts(uct_tcp_dial_t *dial, int error)
{
    uct_tcp_alarm_cancel(&dial->alarm);
    for (unsigned i = 0; i < dial->count; i++) {
        end_attempt(&dial->attempts[i], error);
    }
}

void uct_tcp_dial_free(uct_tcp_link_t *link)
{
    if (link->dial != NULL) {
        end_attempts(link->dial, ECANCELED);
        free(link->dial);
        link->dial = NULL;
    }
}

static const char *describe(int error)
{
    switch (error) {
    case EPROTO:
        return "another program or worker answers";
    case ECONNRESET:
        return "what listens there hung up";
    case EISCONN:
        return "the peer still holds an earlier connection";
    default:
        return strerror(error);
    }
}

void uct_tcp_dial_explain(const uct_tcp_link_t *link, char *reason, size_t size)
{
    const uct_tcp_dial_t *dial = link->dial;
    const char *advice = "check that the peer is running, UCX_NET_DEVICES and any firewall";

    ucs_strncpy_safe(reason, "cannot connect to", size);
    for (unsigned i = 0; i < dial->count; i++) {
        const attempt_t *attempt = &dial->attempts[i];
        struct sockaddr_storage address = uct_tcp_ip_to_sockaddr(&attempt->ip, dial->address.port);
        char text[UCS_SOCKADDR_STRING_LEN];

        ucs_string_append(reason, size, "%s %s (%s)", i > 0 ? " or" : "",
                          ucs_sockaddr_str((struct sockaddr *)&address, text, sizeof(text)),
                          describe(attempt->error));
        advice = attempt->error == EMFILE ? "raise ulimit -n" : advice;
    }
    ucs_string_append(reason, size, "; %s", advice);
}

static void say(uct_tcp_dialog_t *dialog, uct_tcp_event_t type, const uct_tcp_iface_t *iface,
                uint64_t peer, uint64_t secret)
{
    uct_tcp_identity_t identity = {.from = iface->super.id, .to = peer, .secret = secret};

    uct_tcp_dialog_say(dialog, type, &identity, sizeof(identity));
}

/* Whether the last message is meant for this interface, and shows the secret. */
static int identify(const uct_tcp_dialog_t *dialog, const uct_tcp_iface_t *iface, uint64_t secret,
                    uint64_t *peer_p)
{
    uct_tcp_identity_t identity;

    memcpy(&identity, dialog->message.body, sizeof(identity));
    *peer_p = identity.from;
    return dialog->message.length == sizeof(identity) && identity.to == iface->super.id &&
           identity.secret == secret;
}

static void adopt(uct_tcp_link_t *link, uct_tcp_dialog_t *dialog)
{
    int error = dialog->error; /* of our last word, for which the peer would go on waiting */
    int fd = uct_tcp_dialog_release(dialog);

    if (error == 0) {
        uct_tcp_link_attach(link, fd, fd);
    } else {
        uct_tcp_socket_close(&fd);
        uct_tcp_link_break(link, error);
    }
}

/* Returns 0 if the answer gives us the connection, or else an errno value. */
static int judge_answer(const uct_tcp_link_t *link, const uct_tcp_dialog_t *dialog,
                        uct_tcp_event_t event)
{
    const uct_tcp_iface_t *iface = uct_tcp_iface(link);
    uint64_t peer;

    if (event == UCT_TCP_ENDED) {
        return dialog->error;
    }
    if (!identify(dialog, iface, link->dial->address.proof, &peer) ||
        peer != link->super.remote_id) {
        return EPROTO;
    }
    if (event == UCT_TCP_TAKEN) {
        return EISCONN;
    }
    return event == (iface->super.id < peer ? UCT_TCP_OFFER : UCT_TCP_CHOSEN) ? 0 : EPROTO;
}

static void on_answer(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    uct_tcp_link_t *link = dialog->owner;
    attempt_t *attempt = link->dial->attempts;
    int error = judge_answer(link, dialog, event);

    while (attempt->dialog != dialog) {
        attempt++;
    }
    if (error != 0) {
        end_attempt(attempt, error);
        step(link);
        return;
    }
    if (event == UCT_TCP_OFFER) {
        say(dialog, UCT_TCP_CHOSEN, uct_tcp_iface(link), link->super.remote_id,
            link->dial->address.token);
    }
    attempt->dialog = NULL;
    adopt(link, dialog);
}

static void start_attempt(uct_tcp_link_t *link, attempt_t *attempt)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);
    struct sockaddr_storage to = uct_tcp_ip_to_sockaddr(&attempt->ip, link->dial->address.port);

    attempt->dialog = uct_tcp_dialog_open(&iface->agent, attempt->fd, on_answer, link);
    attempt->fd = -1;
    if (attempt->dialog == NULL) {
        attempt->error = ENOMEM;
        return;
    }
    uct_tcp_dialog_connect(attempt->dialog, (struct sockaddr *)&to);
    say(attempt->dialog, UCT_TCP_HELLO, iface, link->super.remote_id, link->dial->address.token);
}

static int has_hope(const uct_tcp_link_t *link)
{
    uct_tcp_iface_t *iface = uct_tcp_iface(link);
    const uct_tcp_dial_t *dial = link->dial;
    ucs_time_t age = ucs_get_time() - dial->started_at;
    const uct_tcp_dialog_t *offer;
    uint64_t peer;

    for (unsigned i = 0; i < dial->count; i++) {
        if (dial->attempts[i].error == 0) {
            return 1;
        }
    }
    ucs_list_for_each(offer, &iface->offers, list) {
        if (identify(offer, iface, iface->address.token, &peer) && peer == link->super.remote_id) {
            return age < UCT_TCP_CONNECT_TIMEOUT;
        }
    }
    return !dial->is_local && age < GRACE_TIME;
}

/* Runs at the start, when an attempt fails, and when the last has had its head start. */
static void step(void *arg)
{
    uct_tcp_link_t *link = arg;
    uct_tcp_dial_t *dial = link->dial;

    while (dial->next < dial->count && dial->attempts[dial->next].fd < 0) {
        dial->next++;
    }
    if (dial->next < dial->count) {
        start_attempt(link, &dial->attempts[dial->next++]);
    }

    if (has_hope(link)) {
        uct_tcp_alarm_set(&uct_tcp_iface(link)->agent, &dial->alarm, STAGGER_TIME);
    } else {
        uct_tcp_alarm_cancel(&dial->alarm);
        uct_tcp_link_set_state(link, UCT_TCP_LINK_UNREACHED);
        uct_tcp_make_due(link);
    }
}

void uct_tcp_dial_start(uct_tcp_link_t *link)
{
    uct_tcp_dial_t *dial = link->dial;
    int is_self = link->super.remote_id == link->super.iface->id;
    int pair[2];

    uct_tcp_link_set_state(link, UCT_TCP_LINK_DIALING);
    if (is_self && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0) {
        uct_tcp_link_attach(link, pair[0], pair[1]);
        return;
    }

    /* All are made now, since the service thread may be in another network namespace. */
    for (attempt_t *attempt = dial->attempts; attempt < dial->attempts + dial->count; attempt++) {
        if (!is_self) {
            attempt->fd = uct_tcp_socket(IN6_IS_ADDR_V4MAPPED(&attempt->ip) ? AF_INET : AF_INET6);
        }
        attempt->error = attempt->fd < 0 ? errno : 0;
    }
    dial->started_at = ucs_get_time();
    step(link);
}

static int is_connected(const uct_tcp_link_t *link)
{
    return link != NULL && link->state >= UCT_TCP_LINK_UP;
}

/* The link that a caller's connection is for, or NULL if it cannot take one. */
static uct_tcp_link_t *link_for_caller(uct_tcp_iface_t *iface, uint64_t peer)
{
    uct_tcp_link_t *link = (uct_tcp_link_t *)uct_link_find(&iface->super, peer);

    if (link == NULL) {
        return uct_tcp_link_new(iface, peer);
    }
    return is_connected(link) ? NULL : link;
}

static void on_choice(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    uct_tcp_iface_t *iface = dialog->owner;
    uct_tcp_link_t *link = NULL;
    uint64_t peer;

    if (event == UCT_TCP_CHOSEN && identify(dialog, iface, iface->address.token, &peer) &&
        peer < iface->super.id) {
        link = link_for_caller(iface, peer);
    }
    if (link != NULL) {
        adopt(link, dialog);
    } else {
        uct_tcp_dialog_close(dialog);
    }
}

void uct_tcp_answer(uct_tcp_dialog_t *dialog, uct_tcp_event_t event)
{
    uct_tcp_iface_t *iface = ucs_container_of(dialog->owner, uct_tcp_iface_t, acceptor);
    const uct_tcp_local_ip_t *local = uct_tcp_host_find_socket(&iface->host, dialog->fd);
    uct_tcp_link_t *link;
    uint64_t peer;

    if (event != UCT_TCP_HELLO || !identify(dialog, iface, iface->address.token, &peer) ||
        peer == iface->super.id || local == NULL || !local->selected) {
        ucs_debug("tcp: port %u refused a caller that wants another worker or device",
                  iface->address.port);
        uct_tcp_dialog_say(dialog, UCT_TCP_REJECT, NULL, 0);
        uct_tcp_dialog_close(dialog);
    } else if (peer < iface->super.id &&
               !is_connected((uct_tcp_link_t *)uct_link_find(&iface->super, peer))) {
        dialog->cb = on_choice;
        dialog->owner = iface;
        ucs_list_add_tail(&iface->offers, &dialog->list);
        uct_tcp_alarm_set(&iface->agent, &dialog->alarm, UCT_TCP_CONNECT_TIMEOUT);
        say(dialog, UCT_TCP_OFFER, iface, peer, iface->address.proof);
    } else if ((link = link_for_caller(iface, peer)) != NULL) {
        say(dialog, UCT_TCP_CHOSEN, iface, peer, iface->address.proof);
        adopt(link, dialog);
    } else {
        say(dialog, UCT_TCP_TAKEN, iface, peer, iface->address.proof);
        uct_tcp_dialog_close(dialog);
    }
}
