/* Describing contexts, workers, endpoints and memory, to people and to programs. */
#include <ucp/core/protocols.h>
#include <ucp/rma/memory.h>
#include <ucp/wireup/wireup.h>

#include <stdlib.h>

static void print_heading(FILE *stream, const char *kind, const char *name)
{
    fprintf(stream, "#\n# UCP %s%s%s\n#\n", kind, name ? " " : "", name ? name : "");
}

/* Open MPI parses the resource lines, so their form is UCX's. */
void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    unsigned line = 0;

    print_heading(stream, "context", NULL);
    for (unsigned i = 0; i < context->num_resources; i++) {
        const ucp_resource_t *resource = &context->resources[i];

        for (const char *device = resource->devices; *device != '\0'; line++) {
            int length = (int)strcspn(device, ",");

            fprintf(stream, "#      resource %-2u :  md %-2u dev %-2u flags -- %s/%.*s\n", line, i,
                    line, resource->transport->name, length, device);
            device += length + (device[length] == ',');
        }
    }
    fputs("#\n", stream);
}

void ucp_worker_print_info(ucp_worker_h worker, FILE *stream)
{
    ucp_address_t *address;
    size_t length;

    print_heading(stream, "worker", worker->name);
    if (ucp_address_pack(worker, 0, &address, &length) == UCS_OK) {
        fprintf(stream, "#                 address: %zu bytes\n", length);
        free(address);
    }
    for (unsigned i = 0; i < worker->num_lanes; i++) {
        const ucp_resource_t *resource = worker->lanes[i].resource;

        fprintf(stream, "#               transport: %s/%s\n", resource->transport->name,
                resource->devices);
    }
    fputs("#\n", stream);
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    ucp_worker_lock(ep->worker);
    const ucp_lane_t *lane = ep->peer->lane;
    print_heading(stream, "endpoint", ep->name);
    fprintf(stream, "#                  status: %s\n",
            lane || ep->status != UCS_OK ? ucs_status_string(ep->status) : "connecting");
    if (lane != NULL) {
        fprintf(stream,
                "#                    peer: %016lx\n"
                "#                 lane[0]: %s/%s\n",
                ep->peer->id, lane->resource->transport->name, lane->resource->devices);
        if (ep->peer->link != NULL) {
            uct_iface_describe(&lane->iface->super, ep->peer->link, stream);
            fputs("#\n", stream);
            ucp_protocols_print(ep->peer, stream);
        }
    }
    fputs("#\n", stream);
    ucp_worker_unlock(ep->worker);
}

/* The text is a size, which a comma and a memory type may follow. */
void ucp_mem_print_info(const char *text, ucp_context_h context, FILE *stream)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .flags = UCP_MEM_MAP_ALLOCATE};
    char size[64];
    ucp_mem_h memory;
    void *key;
    size_t key_size;

    ucs_strncpy_safe(size, text, sizeof(size));
    char *type = size + strcspn(size, ",");
    if (*type != '\0') {
        *type++ = '\0';
    }
    int found = *type ? ucs_string_find(ucs_string_trim(type), ucs_memory_type_names) : 0;
    if (ucs_str_to_memunits(size, &params.length) != UCS_OK || found < 0) {
        ucs_error("'%s' is not a size with an optional memory type, such as 1m or 1m,cuda", text);
        return;
    }
    params.memory_type = found;
    if (ucp_mem_map(context, &params, &memory) != UCS_OK) {
        return;
    }

    print_heading(stream, "memory allocation", NULL);
    fprintf(stream, "#  allocated %s at address %p, as %s memory\n",
            ucs_memunits_to_str(params.length, size, sizeof(size)), (void *)memory->window.address,
            memory->type != UCS_MEMORY_TYPE_HOST               ? ucs_memory_type_names[memory->type]
            : memory->allocation.method == UCT_ALLOC_METHOD_MD ? "shared"
                                                               : "private");
    if (ucp_rkey_pack(context, memory, &key, &key_size) == UCS_OK) {
        fprintf(stream, "#  rkey size: %zu\n", key_size);
        ucp_rkey_buffer_release(key);
    }
    fputs("#\n", stream);
    ucp_mem_unmap(context, memory);
}

static void list_transports(const ucp_lane_t *lane, ucp_transports_t *transports)
{
    transports->num_entries = ucs_min(transports->num_entries, lane ? 1u : 0u);
    if (transports->num_entries > 0) {
        ucp_transport_entry_t entry = {lane->resource->transport->name, lane->resource->devices};
        size_t known = ucs_min(transports->entry_size, sizeof(entry));

        memcpy(transports->entries, &entry, known - known % sizeof(const char *));
    }
}

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr)
{
    uint64_t sockets = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;

    if ((attr->field_mask & sockets) && ep->dial == NULL) {
        return UCS_ERR_NOT_CONNECTED;
    }

    ucp_worker_lock(ep->worker);
    if (attr->field_mask & UCP_EP_ATTR_FIELD_NAME) {
        ucp_set_name(attr->name, ep->name, ep);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR) {
        attr->local_sockaddr = ep->dial->local;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR) {
        attr->remote_sockaddr = ep->dial->remote;
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_TRANSPORTS) {
        list_transports(ep->peer->lane, &attr->transports);
    }
    if (attr->field_mask & UCP_EP_ATTR_FIELD_USER_DATA) {
        attr->user_data = ep->user_data;
    }
    ucp_worker_unlock(ep->worker);
    return UCS_OK;
}

ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr)
{
    uct_iface_attr_t iface;

    if (!(param->field_mask & UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE) ||
        !(attr->field_mask & UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME)) {
        return ucp_refuse("ucp_ep_evaluate_perf needs a message size, and gives only a time");
    }

    ucp_worker_lock(ep->worker);
    const ucp_lane_t *lane = ep->peer->lane;
    ucp_worker_unlock(ep->worker);
    if (lane == NULL) {
        return UCS_ERR_NOT_CONNECTED;
    }
    uct_iface_query(&lane->iface->super, &iface);
    attr->estimated_time =
        iface.latency.c + iface.overhead +
        (double)param->message_size / (iface.bandwidth.dedicated + iface.bandwidth.shared);
    return UCS_OK;
}
