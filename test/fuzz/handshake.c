/*
 * What is said on a new TCP connection, with the library on either end, as a worker or as a
 * listener and its client. The first byte chooses. The library must hang up after we have.
 */
#include "fuzz.h"

#include <ucp/wireup/wireup.h>
#include <uct/tcp/tcp.h>

#include <errno.h>
#include <unistd.h>

enum {
    CALL_AS_LOWER,
    CALL_AS_HIGHER,
    CALL_LISTENER,
    ANSWER_AS_LOWER,
    ANSWER_AS_HIGHER,
    ANSWER_CLIENT,
    ROLES
};

#define LOWER  0ul
#define HIGHER UINT64_MAX

static node_t node, other;
static uct_tcp_iface_t *iface;
static struct sockaddr_in listener_port, own_port;
static int own_socket;
static blob_t samples[ROLES];
static ucp_ep_h ep;

static void say(int role, uct_tcp_event_t type, const void *body, size_t length)
{
    uct_tcp_message_t message = {UCT_TCP_MAGIC, UCT_TCP_VERSION, type, length, {0}};
    blob_t *sample = &samples[role];

    memcpy(message.body, body, length);
    length += offsetof(uct_tcp_message_t, body);
    memcpy(sample->bytes + sample->length, &message, length);
    sample->length += length;
}

static void introduce(int role, uct_tcp_event_t type, uint64_t id, uint64_t secret)
{
    say(role, type, &(uct_tcp_identity_t){id, iface->super.id, secret}, sizeof(uct_tcp_identity_t));
}

static void write_samples(void)
{
    blob_t greeting = {.length = sizeof(ucp_greeting_t) + other.address.length};

    introduce(CALL_AS_LOWER, UCT_TCP_HELLO, LOWER, iface->address.token);
    introduce(CALL_AS_LOWER, UCT_TCP_CHOSEN, LOWER, iface->address.token);
    introduce(CALL_AS_HIGHER, UCT_TCP_HELLO, HIGHER, iface->address.token);
    introduce(ANSWER_AS_LOWER, UCT_TCP_CHOSEN, LOWER, 0);
    introduce(ANSWER_AS_HIGHER, UCT_TCP_OFFER, HIGHER, 0);
    memcpy(greeting.bytes + sizeof(ucp_greeting_t), other.address.bytes, other.address.length);
    say(CALL_LISTENER, UCT_TCP_REQUEST, greeting.bytes, greeting.length);
    say(CALL_LISTENER, UCT_TCP_NOTIFY, "", 0);
    say(ANSWER_CLIENT, UCT_TCP_PENDING, "", 0);
    say(ANSWER_CLIENT, UCT_TCP_ACCEPT, other.address.bytes, other.address.length);
    for (int role = 0; role < ROLES; role++) {
        add_seed((char[sizeof(blob_t)]){role}, 1 + samples[role].length);
    }
}

static void close_ep(void)
{
    if (ep != NULL) {
        complete(ucp_ep_close_nbx(ep, &forced));
        ep = NULL;
    }
}

static void on_request(ucp_conn_request_h request, void *arg UCS_V_UNUSED)
{
    close_ep();
    ucp_ep_create(
        node.worker,
        &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request},
        &ep);
}

void set_up(void)
{
    ucp_listener_h listener;

    node = node_open("tcp", UCP_FEATURE_TAG);
    other = node_open(NULL, UCP_FEATURE_TAG);
    iface = (uct_tcp_iface_t *)node.worker->lanes[0].iface;
    CHECK_OK(node_try_listen(&node, (ucp_listener_conn_handler_t){on_request, NULL}, &listener_port,
                             &listener));
    own_port = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = listener_port.sin_addr};
    own_socket = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(own_socket, &own_port, sizeof(own_port)) == 0 && listen(own_socket, 8) == 0 &&
          getsockname(own_socket, &own_port, &(socklen_t){sizeof(own_port)}) == 0);
    write_samples();
}

static void make_worker_call(uint64_t id)
{
    char device[UCT_TCP_MAX_DEVICE_ADDRESS];
    uct_tcp_iface_address_t port = {.port = ntohs(own_port.sin_port)};
    uct_link_address_t address = {id, device, uct_tcp_host_pack(&iface->host, device), &port,
                                  sizeof(port)};
    uct_link_t *link;

    for (double since = now(); uct_link_find(&iface->super, id) != NULL;) {
        keep_waiting(since);
    }
    CHECK_OK(uct_link_open(&iface->super, &address, &link));
    link->ops->connect(link);
}

static int open_connection(int role)
{
    struct sockaddr_in port = listener_port;

    if (role <= CALL_LISTENER) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);

        port.sin_port = role == CALL_LISTENER ? port.sin_port : htons(iface->address.port);
        CHECK(TEMP_FAILURE_RETRY(connect(fd, &port, sizeof(port))) == 0 || errno == EISCONN);
        return fd;
    }
    if (role == ANSWER_CLIENT) {
        CHECK_OK(node_try_connect(&node, to_listener(&own_port), NULL, &ep));
    } else {
        make_worker_call(role == ANSWER_AS_LOWER ? LOWER : HIGHER);
    }
    return TEMP_FAILURE_RETRY(accept(own_socket, NULL, NULL));
}

void try_input(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return;
    }

    blob_t words = damage(&samples[data[0] % ROLES], data + 1, size - 1);
    int fd = open_connection(data[0] % ROLES);
    ssize_t count;

    send(fd, words.bytes, words.length, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    for (double since = now(); (count = recv(fd, &words, sizeof(words), MSG_DONTWAIT)) > 0 ||
                               (count < 0 && errno == EAGAIN);) {
        keep_waiting(since);
    }
    close(fd);
    progress();
    close_ep();
}
