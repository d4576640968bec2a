#include <tools/info/workers.h>

ucs_status_t info_create_context(const info_ucp_options_t *options, ucp_context_h *context_p)
{
    static const char *const transports[] = {
        [INFO_DEVICES_SHM] = "shm", [INFO_DEVICES_NET] = "^shm,self", [INFO_DEVICES_SELF] = "self"};
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_PPN | UCP_PARAM_FIELD_NAME,
        .features = options->features ? options->features : UCP_FEATURE_TAG,
        .estimated_num_eps = options->num_eps,
        .estimated_num_ppn = options->num_ppn,
        .name = "ucx_info",
    };
    ucp_config_t *config;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);

    if (status != UCS_OK) {
        return status;
    }
    if (options->devices != INFO_DEVICES_ALL) {
        cli_require(ucp_config_modify(config, "TLS", transports[options->devices]), "apply -D");
    }
    status = ucp_init(&params, config, context_p);
    ucp_config_release(config);
    return status;
}

ucp_address_t *info_peer_address(ucp_worker_h peer, info_peer_t place)
{
    ucp_worker_attr_t attr = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = place == INFO_PEER_INTER ? UCP_WORKER_ADDRESS_FLAG_NET_ONLY : 0,
    };

    cli_require(ucp_worker_query(peer, &attr), "get the peer's address");
    return attr.address;
}
