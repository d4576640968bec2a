#include <uct/ib/port.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>

#define FULL_MEMBER           0x8000
#define PARTITION_MASK        0x7fff
#define ROCE_V2_TRAFFIC_CLASS 106 /* DSCP 26 with ECN, which switches commonly make lossless */
#define SUBNET_PREFIX_SIZE    8

int uct_ib_port_is_active(const uct_ib_device_t *device, unsigned number)
{
    struct ibv_port_attr attr;

    return ibv_query_port(device->context, number, &attr) == 0 && attr.state == IBV_PORT_ACTIVE;
}

static struct in6_addr as_ip(const uint8_t *gid)
{
    struct in6_addr ip;

    memcpy(&ip, gid, sizeof(ip));
    return ip;
}

static int is_ipv4(const uint8_t *gid)
{
    struct in6_addr ip = as_ip(gid);

    return IN6_IS_ADDR_V4MAPPED(&ip);
}

/* RoCE v2 before v1, then IPv4 before routable IPv6 before link-local. 0 for an empty entry. */
static int rank_gid(const struct ibv_gid_entry *entry)
{
    struct in6_addr ip = as_ip(entry->gid.raw);

    if (IN6_IS_ADDR_UNSPECIFIED(&ip)) {
        return 0;
    }
    return 1 + 3 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2) + is_ipv4(entry->gid.raw) +
           !IN6_IS_ADDR_LINKLOCAL(&ip);
}

static ucs_status_t choose_gid(uct_ib_port_t *port, const struct ibv_port_attr *attr,
                               unsigned long wanted)
{
    static atomic_flag has_told = ATOMIC_FLAG_INIT;
    int is_roce = attr->link_layer == IBV_LINK_LAYER_ETHERNET, best = 0;
    struct ibv_gid_entry entry;

    wanted = wanted == UCS_ULUNITS_AUTO && !is_roce ? 0 : wanted;
    for (unsigned i = 0; i < ucs_min((unsigned)attr->gid_tbl_len, UINT8_MAX + 1u); i++) {
        if ((wanted == UCS_ULUNITS_AUTO || wanted == i) &&
            ibv_query_gid_ex(port->device->context, port->number, i, &entry, 0) == 0 &&
            rank_gid(&entry) > best) {
            best = rank_gid(&entry);
            port->gid_index = i;
            port->address.network = !is_roce ? UCT_IB_NETWORK_INFINIBAND
                                    : entry.gid_type == IBV_GID_TYPE_ROCE_V2
                                        ? UCT_IB_NETWORK_ROCE_V2
                                        : UCT_IB_NETWORK_ROCE_V1;
            memcpy(port->address.gid, entry.gid.raw, sizeof(port->address.gid));
        }
    }
    if (best > 0) {
        return UCS_OK;
    }

    ucs_log_level_t level = uct_ib_error_once(&has_told);
    if (wanted == UCS_ULUNITS_AUTO) {
        ucs_log(level, "%s has no GID; give its network interface an IP address", port->name);
    } else {
        ucs_log(level,
                "%s has no GID at index %lu; set UCX_IB_GID_INDEX to auto, or to one that "
                "ibv_devinfo -v lists",
                port->name, wanted);
    }
    return UCS_ERR_INVALID_ADDR;
}

static ucs_status_t choose_pkey(uct_ib_port_t *port, const struct ibv_port_attr *attr,
                                unsigned long wanted)
{
    __be16 entry;

    for (unsigned i = 0; i < attr->pkey_tbl_len && !(port->address.pkey & FULL_MEMBER); i++) {
        if (ibv_query_pkey(port->device->context, port->number, (int)i, &entry) != 0) {
            continue;
        }
        unsigned partition = be16toh(entry) & PARTITION_MASK;
        if (partition != 0 &&
            (wanted == UCS_ULUNITS_AUTO || (wanted & ~(unsigned long)FULL_MEMBER) == partition)) {
            port->pkey_index = i;
            port->address.pkey = be16toh(entry);
        }
    }
    if (port->address.pkey == 0) {
        ucs_error("%s is in no partition that UCX_IB_PKEY allows; set that to auto, or ask the "
                  "subnet manager's owner",
                  port->name);
        return UCS_ERR_INVALID_PARAM;
    }
    return UCS_OK;
}

/* Returns 0 if the setting is too large. */
static int read_number(const char *name, unsigned long value, unsigned automatic, unsigned max,
                       uint8_t *result_p)
{
    value = value == UCS_ULUNITS_AUTO ? automatic : value;
    *result_p = value;
    if (value > max) {
        ucs_error("UCX_IB_%s is too large; keep it to %u or below", name, max);
    }
    return value <= max;
}

/* A VLAN hides the bond beneath it, but the driver then names the device after the bond. */
static int is_bond(const uct_ib_port_t *port)
{
    char interface[IF_NAMESIZE + 1], path[64], mode[32];

    uct_ib_sysfs_read(port->device->name, interface, sizeof(interface),
                      "ports/%u/gid_attrs/ndevs/%u", port->number, port->gid_index);
    snprintf(path, sizeof(path), "/sys/class/net/%s/bonding/mode", interface);
    return port->address.network != UCT_IB_NETWORK_INFINIBAND &&
           (ucs_sys_read_file(path, mode, sizeof(mode)) > 0 || strstr(port->name, "_bond_"));
}

static ucs_status_t query_active(uct_ib_port_t *port, struct ibv_port_attr *attr)
{
    char name[UCT_DEVICE_NAME_MAX];

    for (unsigned number = 1; number <= port->device->attr.phys_port_cnt; number++) {
        snprintf(name, sizeof(name), "%s:%u", port->device->name, number);
        port->number = strcmp(name, port->name) == 0 ? number : port->number;
    }
    if (port->number == 0) {
        ucs_error("%s has no port '%s'; see ucx_info -d", port->device->name, port->name);
        return UCS_ERR_NO_DEVICE;
    }
    if ((errno = ibv_query_port(port->device->context, port->number, attr)) != 0) {
        return uct_ib_fail(port->name, "query the port");
    }
    if (attr->state != IBV_PORT_ACTIVE) {
        ucs_error("%s is down; " UCT_IB_PORT_REMEDY, port->name);
        return UCS_ERR_NO_DEVICE;
    }
    return UCS_OK;
}

ucs_status_t uct_ib_port_init(uct_ib_port_t *port, uct_ib_device_t *device, const char *name,
                              const uct_ib_path_config_t *config)
{
    struct ibv_port_attr attr;
    ucs_status_t status;
    char rate[32];

    *port = (uct_ib_port_t){.device = device};
    ucs_strncpy_safe(port->name, name, sizeof(port->name));
    if ((status = query_active(port, &attr)) != UCS_OK ||
        (status = choose_gid(port, &attr, config->gid_index)) != UCS_OK ||
        (status = choose_pkey(port, &attr, config->pkey)) != UCS_OK) {
        return status;
    }

    unsigned class = port->address.network == UCT_IB_NETWORK_ROCE_V2 ? ROCE_V2_TRAFFIC_CLASS : 0;
    if (!read_number("SL", config->sl, 0, 15, &port->sl) ||
        !read_number("TRAFFIC_CLASS", config->traffic_class, class, 255, &port->traffic_class) ||
        !read_number("HOP_LIMIT", config->hop_limit, 0, 255, &port->hop_limit)) {
        return UCS_ERR_INVALID_PARAM;
    }

    port->address.lid = attr.lid;
    port->address.mtu = ucs_min((unsigned)attr.active_mtu,
                                config->mtu ? IBV_MTU_256 + config->mtu : (unsigned)IBV_MTU_4096);
    port->address.wants_grh = config->is_global || (attr.flags & IBV_QPF_GRH_REQUIRED) ||
                              port->address.network != UCT_IB_NETWORK_INFINIBAND;
    port->is_bond = is_bond(port);
    port->max_message = attr.max_msg_sz;
    uct_ib_sysfs_read(device->name, rate, sizeof(rate), "ports/%u/rate", port->number);
    port->bandwidth = ucs_max(strtod(rate, NULL), 1.0) * 1e9 / 8;
    return UCS_OK;
}

int uct_ib_address_is_ipv4(const uct_ib_address_t *address)
{
    return address->network == UCT_IB_NETWORK_ROCE_V2 && is_ipv4(address->gid);
}

static const char *why_no_path(const uct_ib_address_t *own, const uct_ib_address_t *remote)
{
    if (remote->network < UCT_IB_NETWORK_INFINIBAND || remote->network > UCT_IB_NETWORK_ROCE_V2 ||
        remote->mtu < IBV_MTU_256 || remote->mtu > IBV_MTU_4096) {
        return "its address is malformed";
    }
    if (remote->network != own->network) {
        return "its port has another link type or RoCE version";
    }
    if ((remote->pkey ^ own->pkey) & PARTITION_MASK ||
        !((remote->pkey | own->pkey) & FULL_MEMBER)) {
        return "its port is in another partition, or neither is a full member (UCX_IB_PKEY)";
    }
    if (uct_ib_address_is_ipv4(own) != uct_ib_address_is_ipv4(remote)) {
        return "its GID is of another IP version (UCX_IB_GID_INDEX)";
    }
    if (!own->wants_grh && !remote->wants_grh &&
        memcmp(own->gid, remote->gid, SUBNET_PREFIX_SIZE) != 0) {
        return "its port is on another subnet (UCX_IB_IS_GLOBAL)";
    }
    return NULL;
}

const char *uct_ib_path_find(const uct_ib_port_t *port, const uct_ib_address_t *remote,
                             uct_ib_path_t *path)
{
    const uct_ib_address_t *own = &port->address;

    *path = (uct_ib_path_t){.route = {.dlid = remote->lid,
                                      .sl = port->sl,
                                      .is_global = own->wants_grh || remote->wants_grh,
                                      .port_num = port->number},
                            .mtu = ucs_min((unsigned)own->mtu, (unsigned)remote->mtu)};
    if (path->route.is_global) {
        path->route.grh = (struct ibv_global_route){.sgid_index = port->gid_index,
                                                    .hop_limit = port->hop_limit,
                                                    .traffic_class = port->traffic_class};
        memcpy(path->route.grh.dgid.raw, remote->gid, sizeof(remote->gid));
    }
    return why_no_path(own, remote);
}

char *uct_ib_address_text(const uct_ib_address_t *address, char text[UCT_IB_ADDRESS_TEXT])
{
    char ip[INET6_ADDRSTRLEN];

    if (address->network == UCT_IB_NETWORK_INFINIBAND) {
        snprintf(text, UCT_IB_ADDRESS_TEXT, "LID %u", address->lid);
    } else {
        snprintf(text, UCT_IB_ADDRESS_TEXT, "GID %s",
                 inet_ntop(AF_INET6, address->gid, ip, sizeof(ip)));
    }
    return text;
}
