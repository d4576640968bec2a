/* ucx_info --explain: the transport that a peer would get, and why not each of the others. */
#include <tools/info/workers.h>

#include <ucp/wireup/survey.h>

#include <string.h>

/* The peer is really on this host, so what depends on its being elsewhere is added here. */
static const char *obstacle_between_hosts(const ucp_route_t *route)
{
    if (route->resource == NULL) {
        return route->obstacle;
    }
    if (route->resource->transport->device_type != UCT_DEVICE_TYPE_NET) {
        return "it does not leave this host";
    }
    return strcmp(route->resource->devices, "lo") == 0
               ? "its only device is loopback; see ip address and UCX_NET_DEVICES"
               : route->obstacle;
}

/* The library itself makes the choice. The strings belong to the context. */
static ucp_transport_entry_t connect_to(ucp_worker_h worker, const ucp_address_t *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_transport_entry_t chosen = {"", ""};
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {&chosen, 1, sizeof(chosen)}};
    ucp_ep_h ep;

    if (ucp_ep_create(worker, &params, &ep) == UCS_OK) {
        ucp_ep_query(ep, &attr);
    }
    return chosen;
}

static void print_route(const ucp_route_t *route, const ucp_transport_entry_t *chosen)
{
    const char *devices = route->resource ? route->resource->devices : "";
    bool is_chosen = strcmp(route->transport, chosen->transport_name) == 0 &&
                     strcmp(devices, chosen->device_name) == 0;
    char name[128];

    snprintf(name, sizeof(name), "%s%s%s", route->transport, *devices ? "/" : "", devices);
    if (route->obstacle != NULL) {
        printf("  %-20s no: %s\n", name, route->obstacle);
    } else {
        printf("  %-20s %s\n", name,
               is_chosen ? "chosen" : "would work, but is not the first choice");
    }
}

static void explain_peer(ucp_worker_h worker, ucp_worker_h peer, info_peer_t place,
                         info_needs_t *needs)
{
    ucp_address_t *address = info_peer_address(peer, place);
    ucp_route_t routes[UCP_MAX_ROUTES];
    unsigned count = ucp_address_survey(worker, address, routes);
    bool is_reachable = false;

    for (unsigned i = 0; i < count; i++) {
        if (place == INFO_PEER_INTER) {
            routes[i].obstacle = obstacle_between_hosts(&routes[i]);
        }
        is_reachable |= routes[i].obstacle == NULL;
    }

    ucp_transport_entry_t chosen =
        is_reachable ? connect_to(worker, address) : (ucp_transport_entry_t){"", ""};
    needs->tcp |= strcmp(chosen.transport_name, "tcp") == 0;
    printf("A process on %s: %s\n",
           place == INFO_PEER_INTER ? "another host that is set up like this one" : "this host",
           *chosen.transport_name ? chosen.transport_name : "unreachable");
    for (unsigned i = 0; i < count; i++) {
        print_route(&routes[i], &chosen);
    }
    ucp_worker_release_address(peer, address);
}

static ucs_status_t explain_peers(ucp_context_h context, info_needs_t *needs)
{
    const ucp_worker_params_t params = {0};
    ucp_worker_h worker, peer;
    ucs_status_t status = ucp_worker_create(context, &params, &worker);

    if (status != UCS_OK) {
        return status;
    }
    if ((status = ucp_worker_create(context, &params, &peer)) == UCS_OK) {
        explain_peer(worker, peer, INFO_PEER_INTRA, needs);
        explain_peer(worker, peer, INFO_PEER_INTER, needs);
        ucp_worker_destroy(peer);
    }
    ucp_worker_destroy(worker);
    return status;
}

void info_explain(const info_ucp_options_t *options)
{
    info_needs_t needs = {.num_eps = options->num_eps, .rdma = uct_module_ib_absence() == NULL};
    ucp_context_h context;

    info_explain_settings();
    fflush(stdout);

    ucs_status_t status = info_create_context(options, &context);
    if (status == UCS_OK) {
        status = explain_peers(context, &needs);
        ucp_cleanup(context);
    }
    /* A limit may well be why that failed. */
    info_explain_limits(&needs);
    cli_require(status, "start UCP, for the reason above");
}
