/*
 * What only UCC and io_demo import. They are compiled against UCX's headers, which fix these names
 * and layouts. Nothing else in Tern uses them.
 */
#ifndef UCS_UCC_UCC_H
#define UCS_UCC_UCC_H

#include <ucs/config/values.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

typedef struct ucs_class {
    const char *name;
    size_t size;
    struct ucs_class *superclass;
    ucs_status_t (*init)(void *self, ...);
    void (*cleanup)(void *self);
} ucs_class_t;

/* The root of all classes. It has nothing to construct or destroy. */
extern ucs_class_t void_class;

void *ucs_class_malloc(ucs_class_t *cls);
void ucs_class_free(void *obj);

/* Runs the destructors from cls to the root. After a constructor has failed, limit is the number of
 * levels that were built, the root included, and only theirs run. Otherwise it is -1. */
void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *obj, int limit);

/* Asserts that a failed constructor gave no object. */
void ucs_class_check_new_func_result(ucs_status_t status, void *obj);

/* Copies the level and name of a ucs_log_component_config_t; another field owns the filter. */
ucs_config_clone_t ucs_config_clone_log_comp;

/* For a type that adds nothing to the description of its settings. */
ucs_config_doc_t ucs_config_doc_nop;

typedef struct ucs_profile_context ucs_profile_context_t;

extern const char *ucs_profile_mode_names[];

/* Tern records no profiles: any mode but 0 is refused with a message. */
ucs_status_t ucs_profile_init(unsigned mode, const char *file_name, size_t max_file_size,
                              ucs_profile_context_t **context_p);
void ucs_profile_cleanup(ucs_profile_context_t *context);

/* Count the caller's own allocations in the statistics, under "memtrack". NULL counts nothing. */
void ucs_memtrack_allocated(void *ptr, size_t size, const char *name);
void ucs_memtrack_releasing(void *ptr);

END_C_DECLS

#endif
