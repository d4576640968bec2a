/* Finds out where a user's buffer lives. */
#include <ucp/dt/iter.h>

#include <ucp/core/context.h>

ucs_status_t ucp_memory_type_check(const ucp_context_t *context, ucs_memory_type_t type)
{
    int is_known = (unsigned)type < UCS_MEMORY_TYPE_LAST;

    if (type == UCS_MEMORY_TYPE_UNKNOWN || (is_known && (context->memory_types & UCS_BIT(type)))) {
        return UCS_OK;
    }
    if (is_known && (uct_gpu_types() & UCS_BIT(type))) {
        ucs_error("cannot use %s memory: UCX_TLS leaves out cuda_copy",
                  ucs_memory_type_names[type]);
        return UCS_ERR_UNSUPPORTED;
    }
    return uct_gpu_refuse(type);
}

/* Only the word "host" is taken on trust, since a copy must ask the driver in any case. */
ucs_memory_type_t ucp_memory_type_of(const ucp_context_t *context, ucs_memory_type_t hint,
                                     const void *buffer)
{
    return hint == UCS_MEMORY_TYPE_HOST || context->memory_types == UCS_BIT(UCS_MEMORY_TYPE_HOST)
               ? UCS_MEMORY_TYPE_HOST
               : uct_gpu_query(buffer).type;
}

ucs_status_t ucp_dt_iter_detect(ucp_dt_iter_t *iter, const ucp_context_t *context,
                                ucs_memory_type_t hint, ucp_dt_direction_t direction)
{
    ucs_status_t status = ucp_memory_type_check(context, hint);
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
    ucp_dt_iter_t cursor = *iter;
    const void *span;
    size_t size;

    /* Every entry of an IOV is looked up, since that also readies it for copying. */
    while (status == UCS_OK && (span = ucp_dt_iter_span(&cursor, &size)) != NULL) {
        type = ucp_memory_type_of(context, hint, span) ?: type;
        ucp_dt_iter_skip(&cursor, size);
    }
    ucp_dt_iter_set_memory_type(iter, type, direction);
    return status;
}
