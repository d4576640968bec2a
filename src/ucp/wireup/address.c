/* A worker's address: a header, then an entry for each lane. It may lie at any alignment. */
#include <ucp/wireup/wireup.h>

#include <ucp/proto/rails.h>
#include <ucp/wireup/survey.h>

#include <stdlib.h>

#define ADDRESS_MAGIC 0x01415054u /* "TPA" and a version */

typedef struct {
    uint32_t magic;
    uint16_t length;
    uint16_t length_inverted; /* so that a damaged length is not followed */
    uint16_t checksum;        /* of what follows */
    uint64_t id;
    uint8_t expects_crowd;
} UCS_S_PACKED header_t;

/* The two addresses follow it. */
typedef struct {
    uint16_t transport;
    uint8_t device_length;
    uint8_t iface_length;
} UCS_S_PACKED entry_t;

static uint16_t transport_code(const ucp_lane_t *lane)
{
    const char *name = uct_transport_protocol(lane->resource->transport);

    return ucp_checksum(name, strlen(name));
}

static uint16_t checksum(const header_t *header)
{
    return ucp_checksum((const char *)header + offsetof(header_t, id),
                        header->length - offsetof(header_t, id));
}

ucs_status_t ucp_address_pack(const ucp_worker_t *worker, unsigned flags, ucp_address_t **address_p,
                              size_t *length_p)
{
    char buffer[sizeof(header_t) + UCP_MAX_LANES * (sizeof(entry_t) + 2 * UCT_IFACE_MAX_ADDRESS)];
    size_t length = sizeof(header_t);

    for (unsigned i = 0; i < worker->num_lanes; i++) {
        const ucp_lane_t *lane = &worker->lanes[i];
        entry_t *entry = (entry_t *)(buffer + length);
        char *device = (char *)(entry + 1);
        uct_iface_attr_t attr;

        if ((flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY) &&
            lane->iface->transport->device_type != UCT_DEVICE_TYPE_NET) {
            continue;
        }
        uct_iface_query(&lane->iface->super, &attr);
        *entry = (entry_t){transport_code(lane), attr.device_addr_len,
                           attr.iface_addr_len - sizeof(worker->id)};
        lane->iface->transport->get_address(lane->iface, device, device + entry->device_length);
        length += sizeof(*entry) + entry->device_length + entry->iface_length;
    }

    header_t *header = (header_t *)buffer;
    *header =
        (header_t){ADDRESS_MAGIC, length, ~length, 0, worker->id, worker->context->expects_crowd};
    header->checksum = checksum(header);
    *address_p = malloc(length);
    if (*address_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    memcpy(*address_p, buffer, length);
    *length_p = length;
    return UCS_OK;
}

static ucs_status_t check(const header_t *header, size_t max_length)
{
    if (header == NULL || max_length < sizeof(*header) || header->magic != ADDRESS_MAGIC) {
        return ucp_refuse("the worker address is not from this version of Tern; it may be UCX's, "
                          "but both ends must run the same library");
    }
    if ((header->length ^ header->length_inverted) != UINT16_MAX ||
        header->length < sizeof(*header) || header->length > max_length ||
        header->checksum != checksum(header)) {
        return ucp_refuse("the worker address is damaged or cut short");
    }
    return UCS_OK;
}

/* Finds the worker's addresses on a lane's transport, and returns how many. */
static unsigned parse(const ucp_lane_t *lane, const header_t *header,
                      uct_link_address_t addresses[UCP_MAX_LANES])
{
    const char *end = (const char *)header + header->length;
    unsigned count = 0;

    for (const char *next = (const char *)(header + 1); end - next >= (ptrdiff_t)sizeof(entry_t);) {
        const entry_t *entry = (const entry_t *)next;
        const char *device = next + sizeof(*entry);

        if (entry->device_length + entry->iface_length > end - device) {
            break;
        }
        next = device + entry->device_length + entry->iface_length;
        if (entry->transport == transport_code(lane) && count < UCP_MAX_LANES) {
            addresses[count++] =
                (uct_link_address_t){header->id, device, entry->device_length,
                                     device + entry->device_length, entry->iface_length};
        }
    }
    return count;
}

static ucs_status_t open_peer(const ucp_rail_t *rails, unsigned count, ucp_peer_t **peer_p)
{
    uct_link_t *link;
    ucs_status_t status = uct_link_open(rails->lane->iface, &rails->address, &link);

    if (status != UCS_OK) {
        return status;
    }
    if ((*peer_p = ucp_peer_of(link)) == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    ucp_rails_keep(*peer_p, rails, link->ops->device ? count : 1);
    return UCS_OK;
}

/* Replaces RDMA rails with those of a transport that suits crowds, if one reaches the peer. */
static unsigned prefer_shared_queues(const header_t *header, ucp_rail_t *rails, unsigned count)
{
    const ucp_lane_t *first = rails->lane;
    const ucp_worker_t *worker = first->worker;
    uct_link_address_t addresses[UCP_MAX_LANES];

    for (const ucp_lane_t *lane = first; lane < worker->lanes + worker->num_lanes; lane++) {
        unsigned offered, matched;

        if (lane->iface->transport->suits_crowds &&
            lane->iface->md->component == first->iface->md->component &&
            (offered = parse(lane, header, addresses)) > 0 &&
            (matched = ucp_rails_match(lane, addresses, offered, rails)) > 0) {
            return matched;
        }
    }
    return count;
}

static const char *obstacle_of(const ucp_lane_t *lane, const header_t *header)
{
    uct_link_address_t addresses[UCP_MAX_LANES];
    const char *obstacle = "the peer does not offer it";

    for (unsigned i = parse(lane, header, addresses); i-- > 0 && obstacle != NULL;) {
        obstacle = lane->iface->transport->why_unreachable(lane->iface, &addresses[i]);
    }
    return obstacle;
}

unsigned ucp_address_survey(ucp_worker_h worker, const ucp_address_t *address,
                            ucp_route_t routes[UCP_MAX_ROUTES])
{
    const ucp_context_t *context = worker->context;
    unsigned count = worker->num_lanes, opened = 0;

    for (unsigned i = 0; i < context->num_resources; i++) {
        const ucp_resource_t *resource = &context->resources[i];
        const char *name = resource->transport->name;

        if (opened < worker->num_lanes && worker->lanes[opened].resource == resource) {
            routes[opened] = (ucp_route_t){
                name, resource, obstacle_of(&worker->lanes[opened], (const header_t *)address)};
            opened++;
        } else {
            routes[count++] = (ucp_route_t){name, NULL, "it failed to open"};
        }
    }
    for (unsigned i = 0; i < context->num_omissions; i++) {
        routes[count++] =
            (ucp_route_t){context->omissions[i].transport, NULL, context->omissions[i].reason};
    }
    return count;
}

/* Writes "; transport: obstacle" for each route that has one. */
static const char *list_obstacles(ucp_worker_t *worker, const ucp_address_t *address, char *text,
                                  size_t size)
{
    ucp_route_t routes[UCP_MAX_ROUTES];
    unsigned count = ucp_address_survey(worker, address, routes);

    text[0] = '\0';
    for (unsigned i = 0; i < count; i++) {
        if (routes[i].obstacle != NULL) {
            ucs_string_append(text, size, "; %s: %s", routes[i].transport, routes[i].obstacle);
        }
    }
    return text;
}

ucs_status_t ucp_address_connect(ucp_worker_t *worker, const ucp_address_t *packed,
                                 size_t max_length, ucp_peer_t **peer_p)
{
    const header_t *header = (const header_t *)packed;
    char text[2048];
    uct_link_address_t addresses[UCP_MAX_LANES];
    ucp_rail_t rails[UCP_MAX_LANES];
    ucs_status_t status = check(header, max_length);

    if (status != UCS_OK) {
        return status;
    }
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        ucp_lane_t *lane = &worker->lanes[i];
        unsigned offered = parse(lane, header, addresses), count;

        if (offered > 0 && (count = ucp_rails_match(lane, addresses, offered, rails)) > 0) {
            if (header->expects_crowd || worker->context->expects_crowd) {
                count = prefer_shared_queues(header, rails, count);
            }
            ucs_info("worker %016lx is reached by %s%s", header->id,
                     rails->lane->iface->transport->name,
                     list_obstacles(worker, packed, text, sizeof(text)));
            return open_peer(rails, count, peer_p);
        }
    }
    ucs_error("cannot reach worker %016lx:%s; ucx_info --explain at each end shows what it offers",
              header->id, list_obstacles(worker, packed, text, sizeof(text)) + strlen(";"));
    return UCS_ERR_UNREACHABLE;
}

ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr)
{
    ucs_status_t status = check((const header_t *)address, SIZE_MAX);

    if (status == UCS_OK && (attr->field_mask & UCP_WORKER_ADDRESS_ATTR_FIELD_UID)) {
        attr->worker_uid = ((const header_t *)address)->id;
    }
    return status;
}

ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address_p,
                                    size_t *length_p)
{
    return ucp_address_pack(worker, 0, address_p, length_p);
}

void ucp_worker_release_address(ucp_worker_h worker UCS_V_UNUSED, ucp_address_t *address)
{
    free(address);
}
