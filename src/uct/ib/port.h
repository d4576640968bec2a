/* A port as the settings configure it, its address, and the path to another. */
#ifndef UCT_IB_PORT_H
#define UCT_IB_PORT_H

#include <uct/ib/device.h>

#define UCT_IB_PORT_REMEDY "check its cable, its switch and the subnet manager or IP address"

typedef enum {
    UCT_IB_NETWORK_INFINIBAND = 0xb1, /* not small numbers, so that few stray bytes are one */
    UCT_IB_NETWORK_ROCE_V1,
    UCT_IB_NETWORK_ROCE_V2
} uct_ib_network_t;

typedef struct uct_ib_address {
    uint8_t network;
    uint8_t mtu : 7; /* enum ibv_mtu */
    uint8_t wants_grh : 1;
    uint16_t lid;
    uint16_t pkey;
    uint8_t gid[16];
} UCS_S_PACKED uct_ib_address_t;

typedef struct uct_ib_port {
    uct_ib_device_t *device;
    char name[UCT_DEVICE_NAME_MAX];
    uint8_t number;
    uint8_t gid_index;
    uint16_t pkey_index;
    uint8_t sl;
    uint8_t traffic_class;
    uint8_t hop_limit;
    int is_bond;
    size_t max_message;
    double bandwidth;
    uct_ib_address_t address;
} uct_ib_port_t;

typedef struct uct_ib_path {
    struct ibv_ah_attr route; /* its grh is all zero unless is_global is set */
    enum ibv_mtu mtu;
} uct_ib_path_t;

int uct_ib_port_is_active(const uct_ib_device_t *device, unsigned number);

/* name is as in mlx5_0:1. */
ucs_status_t uct_ib_port_init(uct_ib_port_t *port, uct_ib_device_t *device, const char *name,
                              const uct_ib_path_config_t *config);

/* Returns why there is no path, or NULL. Both ends come to the same answer. */
const char *uct_ib_path_find(const uct_ib_port_t *port, const uct_ib_address_t *remote,
                             uct_ib_path_t *path);

int uct_ib_address_is_ipv4(const uct_ib_address_t *address);

/* As in "LID 17" or "GID ::ffff:10.0.0.1". Returns text. */
#define UCT_IB_ADDRESS_TEXT 56
char *uct_ib_address_text(const uct_ib_address_t *address, char text[UCT_IB_ADDRESS_TEXT]);

#endif
