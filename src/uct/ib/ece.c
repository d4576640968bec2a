#include <uct/ib/ece.h>

#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <uct/ib/qp.h>

/* A ConnectX's options are a version in the top bits, and a bit for each feature. */
#define VERSION_MASK 0xf0000000u

/* A device tells what it accepts only by taking a queue pair to RTR, so one connects to itself. */
static ucs_status_t try_options(const uct_ib_port_t *port, struct ibv_qp *qp, uct_ib_ece_t *ece)
{
    uct_ib_connection_t loop = {.remote_qpn = qp->qp_num, .reads = 1, .ece = *ece};

    uct_ib_path_find(port, &port->address, &loop.path);
    if (!uct_ib_qp_to_rtr(qp, &loop, UCT_IB_RC_TO_RTR)) {
        ucs_error("%s refuses the ECE options 0x%08x: %m; set UCX_RC_ECE to auto or 0", port->name,
                  ece->options);
        return UCS_ERR_INVALID_PARAM;
    }
    *ece = loop.ece;
    return UCS_OK;
}

ucs_status_t uct_ib_ece_choose(const uct_ib_port_t *port, struct ibv_cq *cq,
                               uct_ib_ece_setting_t setting, uct_ib_ece_policy_t *policy)
{
    struct ibv_qp_init_attr init = {.send_cq = cq,
                                    .recv_cq = cq,
                                    .cap = {.max_send_wr = 1, .max_recv_wr = 1},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = uct_ib_qp_create(port, port->device->pd, &init);
    int is_most = setting.parsed == UCS_ULUNITS_INF;
    ucs_status_t status = UCS_OK;

    if (qp == NULL) {
        return uct_ib_fail(port->name, "create a queue pair");
    }
    *policy = (uct_ib_ece_policy_t){.device_default = uct_ib_qp_query_ece(qp)};

    if (setting.parsed == UCS_ULUNITS_AUTO) {
        /* The default is reported to all but stop the traffic of a bond. */
        policy->offer = port->is_bond ? policy->offer : policy->device_default;
    } else if (policy->device_default.options != 0 && setting.parsed != 0) {
        policy->offer = (uct_ib_ece_t){policy->device_default.vendor,
                                       is_most ? UINT32_MAX : (uint32_t)setting.parsed};
        status = try_options(port, qp, &policy->offer);
    } else if (setting.parsed != 0 && !is_most) {
        ucs_error("%s has no ECE, so it cannot apply UCX_RC_ECE=0x%lx; set that to auto or 0",
                  port->name, setting.parsed);
        status = UCS_ERR_UNSUPPORTED;
    }
    ibv_destroy_qp(qp);
    return status;
}

uct_ib_ece_t uct_ib_ece_agree(uct_ib_ece_t own, uct_ib_ece_t remote)
{
    if (own.vendor != remote.vendor || own.options == 0 || remote.options == 0) {
        return (uct_ib_ece_t){0, 0};
    }
    uint32_t version = ucs_min(own.options & VERSION_MASK, remote.options & VERSION_MASK);
    return (uct_ib_ece_t){own.vendor, version | (own.options & remote.options & ~VERSION_MASK)};
}
