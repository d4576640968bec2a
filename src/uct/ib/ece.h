/* Enhanced connection establishment: the one policy, for every transport and way to make a QP. */
#ifndef UCT_IB_ECE_H
#define UCT_IB_ECE_H

#include <uct/ib/port.h>

/* Something that a device may be given. Without options, it is given nothing. */
typedef struct uct_ib_ece {
    uint32_t vendor;
    uint32_t options;
} uct_ib_ece_t;

typedef struct uct_ib_ece_policy {
    uct_ib_ece_t device_default;
    uct_ib_ece_t offer; /* what the user wants, and this device accepts */
} uct_ib_ece_policy_t;

/* cq is any, for a queue pair that is made to ask the device. */
ucs_status_t uct_ib_ece_choose(const uct_ib_port_t *port, struct ibv_cq *cq,
                               uct_ib_ece_setting_t setting, uct_ib_ece_policy_t *policy);

/* What both offers have. */
uct_ib_ece_t uct_ib_ece_agree(uct_ib_ece_t own, uct_ib_ece_t remote);

#endif
