#include <uct/base/cm.h>

ucs_status_t uct_cm_open(uct_component_h component, uct_worker_h worker,
                         const uct_cm_config_t *config UCS_V_UNUSED, uct_cm_h *cm_p)
{
    return component->cm_open ? component->cm_open(worker, cm_p) : UCS_ERR_UNSUPPORTED;
}

void uct_cm_close(uct_cm_h cm)
{
    cm->ops->close(cm);
}

ucs_status_t uct_cm_query(uct_cm_h cm, uct_cm_attr_t *attr)
{
    if (attr->field_mask & UCT_CM_ATTR_FIELD_MAX_CONN_PRIV) {
        attr->max_conn_priv = cm->max_private_data;
    }
    return UCS_OK;
}

ucs_status_t uct_listener_create(uct_cm_h cm, const struct sockaddr *address, socklen_t length,
                                 const uct_listener_params_t *params, uct_listener_h *listener_p)
{
    return cm->ops->listener_create(cm, address, length, params, listener_p);
}

void uct_listener_destroy(uct_listener_h listener)
{
    listener->cm->ops->listener_destroy(listener);
}

ucs_status_t uct_listener_reject(uct_listener_h listener, uct_conn_request_h request)
{
    return listener->cm->ops->listener_reject(listener, request);
}

ucs_status_t uct_listener_query(uct_listener_h listener, uct_listener_attr_t *attr)
{
    if (attr->field_mask & UCT_LISTENER_ATTR_FIELD_SOCKADDR) {
        return listener->cm->ops->listener_address(listener, &attr->sockaddr);
    }
    return UCS_OK;
}

ucs_status_t uct_ep_connect(uct_ep_h ep, const uct_ep_connect_params_t *params)
{
    return ep->iface->ops.ep_connect(ep, params);
}

ucs_status_t uct_ep_disconnect(uct_ep_h ep, unsigned flags)
{
    return ep->iface->ops.ep_disconnect(ep, flags);
}

ucs_status_t uct_cm_client_ep_conn_notify(uct_ep_h ep)
{
    return ep->iface->ops.cm_ep_conn_notify(ep);
}
