/* Numbers the objects of a device, and keeps each alive while others use it. */
#include "fabric.h"

/* The kinds start far apart, so that a number of the wrong kind is not found by luck. Every device
 * starts alike, as real ones do. */
static const struct {
    const char *name;
    uint32_t first, last;
} kinds[KIND_COUNT] = {
    [KIND_PD] = {"pd", 0x10, NUMBER_MASK},
    [KIND_UAR] = {"uar", 0x8000, UINT16_MAX},
    [KIND_UMEM] = {"umem", 0x20000, NUMBER_MASK},
    [KIND_MKEY] = {"mkey", 0x30000, NUMBER_MASK},
    [KIND_AH] = {"ah", 0x40000, NUMBER_MASK},
    [KIND_CHANNEL] = {"channel", 0x50000, NUMBER_MASK},
    [KIND_CQ] = {"cq", 0x60000, NUMBER_MASK},
    [KIND_SRQ] = {"srq", 0x70000, NUMBER_MASK},
    [KIND_QP] = {"qp", 0x1000, NUMBER_MASK - 1},
};

const char *kind_name(enum kind kind)
{
    return kinds[kind].name;
}

void *object_on(const struct device *device, enum kind kind, uint32_t number)
{
    uint32_t handle = kind << 24 | number;
    struct object *object;

    HASH_FIND(hh, device->objects, &handle, sizeof(handle), object);
    return number <= NUMBER_MASK ? object : NULL;
}

/* Numbers go round, so that a stale one stays unknown for long. */
static uint32_t free_number(struct device *device, enum kind kind)
{
    uint32_t range = kinds[kind].last - kinds[kind].first + 1;

    for (uint32_t tries = 0; tries < range; tries++) {
        uint32_t number = kinds[kind].first + device->next_number[kind]++ % range;

        if (object_on(device, kind, number) == NULL) {
            return number;
        }
    }
    die("%s: all %u %s numbers are taken; use more devices", device->name, range, kind_name(kind));
}

void *object_create(struct context *context, enum kind kind, size_t size)
{
    struct object *object = allocate(size);

    object->context = context;
    object->kind = kind;
    object->number = free_number(context->device, kind);
    object->handle = kind << 24 | object->number;
    HASH_ADD(hh, context->device->objects, handle, sizeof(object->handle), object);
    TAILQ_INSERT_TAIL(&context->objects, object, link);
    return object;
}

void *object_find(struct context *context, enum kind kind, uint32_t number)
{
    struct object *object = object_on(context->device, kind, number);

    if (object == NULL || object->context != context) {
        refuse(context, RULE_OBJECT, "this context has no %s %#x", kind_name(kind), number);
        return NULL;
    }
    return object;
}

void *object_by_handle(struct context *context, enum kind kind, uint32_t handle)
{
    return object_find(context, kind, handle ^ kind << 24);
}

void object_use(struct object *user, void *used)
{
    for (size_t i = 0; used != NULL && i < COUNT_OF(user->uses); i++) {
        if (user->uses[i] == NULL) {
            user->uses[i] = used;
            user->uses[i]->users++;
            return;
        }
    }
}

static void release(struct object *object)
{
    if (object->finish != NULL) {
        object->finish(object);
    }
    for (size_t i = 0; i < COUNT_OF(object->uses) && object->uses[i] != NULL; i++) {
        object->uses[i]->users--;
    }
    HASH_DEL(object->context->device->objects, object);
    TAILQ_REMOVE(&object->context->objects, object, link);
    free(object);
}

/* Takes NULL from a failed lookup. */
int object_destroy(struct object *object)
{
    if (object == NULL) {
        return EINVAL;
    }
    if (object->users > 0) {
        return refuse(object->context, RULE_BUSY, "%s %#x is still in use", kind_name(object->kind),
                      object->number);
    }
    release(object);
    return 0;
}

/* Newest first, since an object uses only older ones. Returns how many the program left behind;
 * it has no command to destroy a channel, and libmlx5 keeps UARs to itself. */
unsigned object_destroy_all(struct context *context)
{
    struct object *object = TAILQ_LAST(&context->objects, object_list);
    unsigned leaked = 0;

    while (object != NULL) {
        struct object *older = TAILQ_PREV(object, object_list, link);

        leaked += object->kind != KIND_CHANNEL && object->kind != KIND_UAR;
        release(object);
        object = older;
    }
    return leaked;
}
