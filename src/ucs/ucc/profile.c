#include <ucs/ucc/ucc.h>

#include <ucs/debug/assert.h>
#include <ucs/debug/log.h>

const char *ucs_profile_mode_names[] = {"accum", "log", NULL};

ucs_status_t ucs_profile_init(unsigned mode, const char *file_name, size_t max_file_size,
                              ucs_profile_context_t **context_p)
{
    (void)max_file_size;
    *context_p = NULL;
    if (mode == 0) {
        return UCS_OK;
    }
    ucs_warn("profile '%s' will not be written: Tern has no profiler; unset UCC_PROFILE_MODE, and "
             "use perf or UCX_STATS_DEST",
             file_name ?: "");
    return UCS_ERR_UNSUPPORTED;
}

void ucs_profile_cleanup(ucs_profile_context_t *context)
{
    ucs_assert(!context);
}
