/* The addresses of each device's one port, and where a path leads.
 *
 * A RoCE port has the GID table of a real one: a link-local and an IPv4 address, each for RoCE v1
 * and v2. The IPv4 addresses are 127.0.1.x, on lo, so that route checks pass in any namespace. */
#include "fabric.h"

#include <netinet/ip.h>

uint16_t port_lid(const struct device *device)
{
    return fabric.roce ? 0 : 0x11 + device->index;
}

uint64_t port_guid(const struct device *device)
{
    return 0x0051d0fffe000001 + device->index;
}

void port_mac(const struct device *device, uint8_t mac[6])
{
    memcpy(mac, (uint8_t[]){0x02, 0x51, 0xd0, 0, 0, 1 + device->index}, 6);
}

enum ibv_mtu port_mtu(void)
{
    return fabric.roce ? IBV_MTU_1024 : IBV_MTU_4096;
}

unsigned port_gid_count(void)
{
    return fabric.roce ? 4 : 1;
}

bool port_gid_is_v2(unsigned index)
{
    return fabric.roce && index % 2 == 1;
}

bool port_gid_is_ipv4(unsigned index)
{
    return fabric.roce && index >= 2;
}

void port_gid(const struct device *device, unsigned index, uint8_t gid[16])
{
    bool ipv4 = port_gid_is_ipv4(index);
    __be64 halves[] = {htobe64(ipv4 ? 0 : 0xfe80000000000000),
                       htobe64(ipv4 ? 0xffff7f000101U + device->index : port_guid(device))};

    memcpy(gid, halves, sizeof(halves));
}

/* A packet arrives at the entry with the index that it left from: the same family and version. */
struct device *port_by_gid(unsigned index, const uint8_t gid[16])
{
    uint8_t own[16];

    for (unsigned i = 0; index < port_gid_count() && i < fabric.device_count; i++) {
        port_gid(&fabric.devices[i], index, own);
        if (memcmp(own, gid, sizeof(own)) == 0) {
            return &fabric.devices[i];
        }
    }
    return NULL;
}

struct path path_from_ads(const void *ads)
{
    struct path path = {.grh = fabric.roce || get(ads, ifc_ads_grh),
                        .lid = get(ads, ifc_ads_rlid),
                        .gid_index = get(ads, ifc_ads_src_addr_index),
                        .tclass = get(ads, ifc_ads_tclass),
                        .hop_limit = get(ads, ifc_ads_hop_limit),
                        .sl = get(ads, ifc_ads_sl),
                        .flow_label = get(ads, ifc_ads_flow_label)};

    memcpy(path.gid, at(ads, ifc_ads_rgid_rip), sizeof(path.gid));
    memcpy(path.mac, at(ads, ifc_ads_rmac_47_32), sizeof(path.mac));
    return path;
}

struct path path_from_av(const struct mlx5_wqe_av *av, bool extended)
{
    struct path path = {.lid = be16toh(av->rlid), .sl = av->stat_rate_sl & 0xf};
    uint32_t route = extended ? be32toh(av->grh_gid_fl) : 0;

    path.grh = extended && (fabric.roce || (route & UCT_MLX5_AV_GRH));
    if (path.grh) {
        path.gid_index = route >> UCT_MLX5_AV_GID_INDEX_SHIFT & 0xff;
        path.flow_label = route & ((1 << UCT_MLX5_AV_GID_INDEX_SHIFT) - 1);
        path.tclass = av->tclass;
        path.hop_limit = av->hop_limit;
        memcpy(path.gid, av->rgid, sizeof(path.gid));
        memcpy(path.mac, av->rmac, sizeof(path.mac));
    }
    return path;
}

struct path path_back_to(const struct device *sender, const struct path *path)
{
    struct path back = *path;

    back.lid = port_lid(sender);
    port_gid(sender, back.gid_index, back.gid);
    port_mac(sender, back.mac);
    return back;
}

struct device *path_target(const struct path *path)
{
    for (unsigned i = 0; i < fabric.device_count; i++) {
        struct device *device = &fabric.devices[i];
        uint8_t mac[6];

        port_mac(device, mac);
        if (fabric.roce ? memcmp(mac, path->mac, sizeof(mac)) == 0
                        : path->lid == port_lid(device)) {
            return !path->grh || port_by_gid(path->gid_index, path->gid) == device ? device : NULL;
        }
    }
    return NULL;
}

static void write_ipv4_header(const uint8_t source[16], const struct path *path, size_t length,
                              uint8_t *place)
{
    union {
        struct iphdr header;
        uint16_t words[sizeof(struct iphdr) / 2];
    } ip = {.header = {.version = 4,
                       .ihl = sizeof(struct iphdr) / 4,
                       .tos = path->tclass,
                       .tot_len = htobe16(length + sizeof(struct iphdr)),
                       .ttl = path->hop_limit,
                       .protocol = IPPROTO_UDP}};
    uint32_t sum = 0;

    memcpy(&ip.header.saddr, source + 12, 4);
    memcpy(&ip.header.daddr, path->gid + 12, 4);
    for (size_t i = 0; i < COUNT_OF(ip.words); i++) {
        sum += ip.words[i];
    }
    sum = (sum & 0xffff) + (sum >> 16);
    ip.header.check = ~(sum + (sum >> 16));
    memcpy(place, &ip, sizeof(ip));
}

/* The network header that a receiver is shown. An IPv4 header takes the last 20 of the 40 bytes. */
void path_write_grh(const struct device *sender, const struct path *path, size_t length,
                    uint8_t place[40])
{
    enum {
        NEXT_HEADER_IB = 0x1b
    };
    bool udp = port_gid_is_v2(path->gid_index);
    struct ibv_grh grh = {.version_tclass_flow =
                              htobe32(6U << 28 | path->tclass << 20 | path->flow_label),
                          .paylen = htobe16(length),
                          .next_hdr = udp ? IPPROTO_UDP : NEXT_HEADER_IB,
                          .hop_limit = path->hop_limit};

    port_gid(sender, path->gid_index, grh.sgid.raw);
    memcpy(grh.dgid.raw, path->gid, sizeof(path->gid));
    memcpy(place, &grh, sizeof(grh));
    if (udp && port_gid_is_ipv4(path->gid_index)) {
        memset(place, 0, sizeof(grh));
        write_ipv4_header(grh.sgid.raw, path, length, place + sizeof(grh) - sizeof(struct iphdr));
    }
}
