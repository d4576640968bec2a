#include <ucs/ucc/ucc.h>

#include <string.h>

ucs_status_t ucs_config_clone_log_comp(const void *src, void *dest, const void *arg UCS_V_UNUSED)
{
    memcpy(dest, src, offsetof(ucs_log_component_config_t, file_filter));
    return UCS_OK;
}

void ucs_config_doc_nop(ucs_string_buffer_t *buffer UCS_V_UNUSED, const void *arg UCS_V_UNUSED)
{
}
