#include <ucs/ucc/ucc.h>

#include <ucs/debug/assert.h>

#include <stdlib.h>

ucs_class_t void_class = {.name = "void"};

void *ucs_class_malloc(ucs_class_t *cls)
{
    return malloc(cls->size);
}

void ucs_class_free(void *obj)
{
    free(obj);
}

void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *obj, int limit)
{
    int level = 0;

    for (const ucs_class_t *ancestor = cls; ancestor; ancestor = ancestor->superclass) {
        level++;
    }
    for (; cls; cls = cls->superclass, level--) {
        if (cls->cleanup && (limit < 0 || level <= limit)) {
            cls->cleanup(obj);
        }
    }
}

void ucs_class_check_new_func_result(ucs_status_t status, void *obj)
{
    ucs_assert(status == UCS_OK || !obj);
}
