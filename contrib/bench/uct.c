/* Active messages through UCT, on the first interface of the kind that has them. */
#include "cases.h"
#include "peer.h"

#include <uct/api/uct.h>

#include <err.h>

#define AM_ID 1

static uct_worker_h worker;
static uct_iface_h iface;
static uct_iface_attr_t attr;
static uct_ep_h ep;
static const loop_t *current;
static uint64_t expected, step;

static void progress(void)
{
    uct_worker_progress(worker);
}

static bool try_resource(uct_md_h md, const uct_tl_resource_desc_t *resource, const char *transport)
{
    uct_iface_params_t params = {.field_mask =
                                     UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
                                 .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device = {resource->tl_name, resource->dev_name}};
    uct_iface_config_t *config;

    if (strcmp(transport, "shm") == 0 ? resource->dev_type != UCT_DEVICE_TYPE_SHM
                                      : strcmp(resource->tl_name, transport) != 0) {
        return false;
    }
    peer_require(uct_md_iface_config_read(md, resource->tl_name, NULL, NULL, &config),
                 "read settings");
    peer_require(uct_iface_open(md, worker, &params, config, &iface), "open an interface");
    peer_require(uct_iface_query(iface, &attr), "query an interface");
    uct_config_release(config);
    return attr.cap.flags & UCT_IFACE_FLAG_AM_SHORT;
}

static bool try_component(uct_component_h component, const char *transport)
{
    uct_component_attr_t domains = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    uct_md_resource_desc_t name;
    uct_tl_resource_desc_t *resources;
    uct_md_config_t *config;
    unsigned count;
    uct_md_h md;

    if (uct_component_query(component, &domains) != UCS_OK || domains.md_resource_count != 1) {
        return false;
    }
    domains = (uct_component_attr_t){.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES,
                                     .md_resources = &name};
    peer_require(uct_component_query(component, &domains), "list memory domains");
    peer_require(uct_md_config_read(component, NULL, NULL, &config), "read settings");
    peer_require(uct_md_open(component, name.md_name, config, &md), "open a memory domain");
    peer_require(uct_md_query_tl_resources(md, &resources, &count), "list transports");
    return count > 0 && try_resource(md, resources, transport);
}

static ucs_status_t on_message(void *argument, void *data, size_t length, unsigned flags)
{
    (void)argument;
    (void)flags;
    loop_check(current, memcpy(current->in + loop_offset(current, expected), data, length),
               expected);
    expected += step;
    return UCS_OK;
}

static void connect_pair(const char *transport)
{
    char addresses[2][PAIR_NOTE_SIZE / 2];
    uct_component_h *components;
    ucs_async_context_t *async;
    unsigned count;

    peer_require(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async),
                 "create a context");
    peer_require(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker), "create a worker");
    peer_require(uct_query_components(&components, &count), "list components");
    for (; count == 0 || !try_component(*components, transport); components++, count--) {
        if (count == 0) {
            errx(1, "no UCT interface serves %s", transport);
        }
    }
    peer_require(uct_iface_set_am_handler(iface, AM_ID, on_message, NULL, 0), "set a handler");
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    peer_require(uct_iface_get_device_address(iface, (void *)addresses[0]), "get an address");
    peer_require(uct_iface_get_address(iface, (void *)addresses[1]), "get an address");

    const char *theirs = pair_trade(addresses, sizeof(addresses));
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface = iface,
                              .dev_addr = (const void *)theirs,
                              .iface_addr = (const void *)(theirs + sizeof(addresses[0]))};
    peer_require(uct_ep_create(&params, &ep), "create an endpoint");
}

static void prepare_bw(const loop_t *loop, const char *transport)
{
    if (ep == NULL) {
        connect_pair(transport);
    }
    pair_progress = progress;
    current = loop;
    expected = loop->first;
    step = 1;
}

static void prepare_lat(const loop_t *loop, const char *transport)
{
    prepare_bw(loop, transport);
    expected += !pair_rank;
    step = 2;
}

static size_t pack(void *dest, void *buffer)
{
    memcpy(dest, buffer, current->size);
    return current->size;
}

/* Both libraries take 64 bytes as a short message, whose first word is its header. */
static void send_one(const loop_t *loop, uint64_t number)
{
    char *buffer = loop_fill(loop, loop->out + loop_offset(loop, number), number);
    ssize_t result;

    while ((result = loop->size <= 64
                         ? uct_ep_am_short(ep, AM_ID, number, buffer + sizeof(number),
                                           loop->size - sizeof(number))
                         : uct_ep_am_bcopy(ep, AM_ID, pack, buffer, 0)) == UCS_ERR_NO_RESOURCE) {
        progress();
    }
    if (result < 0) {
        peer_require((ucs_status_t)result, "send");
    }
}

static void am_lat(const loop_t *loop)
{
    for (uint64_t n = loop->first; n < loop->end; n++) {
        if ((int)(n & 1) == pair_rank) {
            send_one(loop, n);
        }
        while ((int)(n & 1) != pair_rank && expected <= n) {
            progress();
        }
    }
}

static void am_bw(const loop_t *loop)
{
    for (uint64_t n = loop->first; pair_rank == 0 && n < loop->end; n++) {
        send_one(loop, n);
    }
    while (pair_rank == 1 && expected < loop->end) {
        progress();
    }
}

const loop_case_t uct_cases[] = {
    {"uct-am/lat", prepare_lat, am_lat},
    {"uct-am/bw", prepare_bw, am_bw},
    {NULL, NULL, NULL},
};
