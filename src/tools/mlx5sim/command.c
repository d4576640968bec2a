/* Decodes an ioctl, finds its handler, and answers the methods that have no firmware command. */
#include "command.h"

#include <unistd.h>

#define METHOD(object, method) ((unsigned)(object) << 16 | (method))

const struct ib_uverbs_attr *command_attribute(const struct command *command, unsigned id)
{
    for (unsigned i = 0; i < command->count; i++) {
        if (command->attributes[i].attr_id == id) {
            return &command->attributes[i];
        }
    }
    return NULL;
}

size_t command_size(const struct command *command, unsigned id)
{
    const struct ib_uverbs_attr *attribute = command_attribute(command, id);

    return attribute ? attribute->len : 0;
}

uint64_t command_value(const struct command *command, unsigned id)
{
    const struct ib_uverbs_attr *attribute = command_attribute(command, id);

    return attribute ? attribute->data : 0;
}

uint64_t command_value_address(const struct command *command, unsigned id)
{
    const struct ib_uverbs_attr *attribute = command_attribute(command, id);

    return attribute ? command->address + sizeof(struct ib_uverbs_ioctl_hdr) +
                           ((const char *)&attribute->data - (const char *)command->attributes)
                     : 0;
}

/* An input of up to 8 bytes lies in the attribute itself. */
void command_in(const struct command *command, unsigned id, void *data, size_t size)
{
    size_t given = command_size(command, id);
    uint64_t value = command_value(command, id);

    memset(data, 0, size);
    if (given <= sizeof(value)) {
        memcpy(data, &value, MIN(size, given));
    } else {
        memory_read(command->context, value, data, MIN(size, given));
    }
}

void command_out(const struct command *command, unsigned id, const void *data, size_t size)
{
    static uint8_t padded[UINT16_MAX];
    size_t room = command_size(command, id);

    memset(padded, 0, room);
    if (size > 0) {
        memcpy(padded, data, MIN(size, room));
    }
    memory_write(command->context, command_value(command, id), padded, room);
}

void command_out_handle(struct command *command, unsigned id, const struct object *object)
{
    command->subject = object->number;
    memory_write(command->context, command_value_address(command, id), &(uint64_t){object->handle},
                 sizeof(uint64_t));
}

uint32_t command_out_channel(struct command *command, enum channel_type type, uint64_t address,
                             size_t size)
{
    command->reply->fd_address = address;
    command->reply->fd_size = address ? size : 0;
    command->subject = channel_create(command->context, type, command->fd);
    return command->subject;
}

void verbs_in(const struct command *command, void *core, size_t size)
{
    size_t skip = command->extended ? sizeof(uint64_t) : 0;

    command_in(command, UVERBS_ATTR_CORE_IN, (char *)core + skip, size - skip);
}

void verbs_out(const struct command *command, const void *core, size_t size, const void *driver,
               size_t driver_size)
{
    command_out(command, UVERBS_ATTR_CORE_OUT, core, size);
    command_out(command, UVERBS_ATTR_UHW_OUT, driver, driver_size);
}

void *verbs_object(struct command *command, enum kind kind, uint32_t handle)
{
    command->subject = handle & NUMBER_MASK;
    return object_by_handle(command->context, kind, handle);
}

static int alloc_uar(struct command *command)
{
    struct uar *uar = uar_create(command->context);
    uint32_t length = getpagesize();

    if (uar == NULL) {
        return ENOMEM;
    }
    command_out(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET,
                &(uint64_t){(uint64_t)uar->index * length}, sizeof(uint64_t));
    command_out(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length, sizeof(length));
    command_out(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &uar->object.number, sizeof(uint32_t));
    command_out_handle(command, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, &uar->object);
    return 0;
}

static void umem_finish(struct object *object)
{
    object->context->registered_bytes -= ((struct umem *)object)->length;
}

static int register_umem(struct command *command)
{
    uint64_t address = command_value(command, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
    uint64_t length = command_value(command, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
    uint32_t access;

    command_in(command, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, &access, sizeof(access));
    int error = memory_register(command->context, address, length, access);
    if (error != 0) {
        return error;
    }

    struct umem *umem = object_create(command->context, KIND_UMEM, sizeof(*umem));
    umem->object.finish = umem_finish;
    umem->address = address;
    umem->length = length;
    command_out(command, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, &umem->object.number, sizeof(uint32_t));
    command_out_handle(command, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, &umem->object);
    return 0;
}

struct object *command_object(struct command *command, unsigned id)
{
    uint32_t handle = command_value(command, id);
    enum kind kind = handle >> 24;

    return verbs_object(command, kind >= KIND_PD && kind < KIND_COUNT ? kind : KIND_PD, handle);
}

/* libmlx5 does this as it closes the device, also when the program has left queues behind. */
static int destroy_uar(struct command *command)
{
    struct object *uar = command_object(command, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);

    return uar != NULL && uar->users > 0 ? 0 : object_destroy(uar);
}

/* UMEMs and DEVX objects give their handle the same attribute. */
static int destroy(struct command *command)
{
    return object_destroy(command_object(command, MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE));
}

static int query_eqn(struct command *command)
{
    uint32_t vector;

    command_in(command, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC, &vector, sizeof(vector));
    if (vector >= COMPLETION_VECTORS) {
        return refuse(command->context, RULE_FIELD, "there is no completion vector %u", vector);
    }
    command_out(command, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, &(uint32_t){vector + 1},
                sizeof(uint32_t));
    return 0;
}

static int create_event_channel(struct command *command)
{
    uint64_t place = command_value_address(command, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE);
    uint32_t flags;

    command_in(command, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS, &flags, sizeof(flags));
    bool brief = flags & MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA;
    return command_out_channel(command, brief ? CHANNEL_DEVX_COOKIES : CHANNEL_DEVX, place,
                               sizeof(int64_t))
               ? 0
               : EMFILE;
}

/* Only an object's events go to a DEVX channel; a port's come through verbs. */
static int subscribe(struct command *command)
{
    if (command_attribute(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE) == NULL) {
        return EOPNOTSUPP;
    }

    struct object *channel = channel_by_fd(
        command->context, command_value(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE));
    struct object *object = command_object(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE);
    uint16_t events[COUNT_OF(object->subscriptions)];
    size_t count =
        command_size(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST) / sizeof(events[0]);

    if (channel == NULL || object == NULL) {
        return EINVAL;
    }
    if (command_attribute(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM) != NULL ||
        object->subscription_count + count > COUNT_OF(events)) {
        return EOPNOTSUPP;
    }
    command_in(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, events, sizeof(events));
    for (size_t i = 0; i < count; i++) {
        object->subscriptions[object->subscription_count++] =
            (struct subscription){channel->number, events[i],
                                  command_value(command, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE)};
    }
    return 0;
}

static const struct handler methods[] = {
    {METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC), "alloc_uar", alloc_uar},
    {METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY), "destroy_uar", destroy_uar},
    {0},
};

static const struct handler devx_methods[] = {
    {METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER), "devx_general", devx_general},
    {METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN), "query_eqn", query_eqn},
    {METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT), "subscribe", subscribe},
    {METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE), "devx_create", devx_create},
    {METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY), "devx_modify", devx_modify},
    {METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY), "devx_query", devx_query},
    {METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY), "destroy_devx", destroy},
    {METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG), "reg_umem", register_umem},
    {METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG), "destroy_umem", destroy},
    {METHOD(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC),
     "create_event_channel", create_event_channel},
    {0},
};

static const struct handler *find_handler(const struct handler *table, unsigned id)
{
    while (table->run != NULL && table->id != id) {
        table++;
    }
    return table->run ? table : NULL;
}

/* A destroy is never made to fail, so that a program can always clean up after the fault. */
static int run(struct command *command, const struct handler *handler, const char *via)
{
    bool destroys = strncmp(handler->name, "destroy", strlen("destroy")) == 0;

    command->context->device->counters.commands++;
    command->doomed = !destroys && fault_strikes(&fabric.faults.fail_command);
    if (command->doomed) {
        trace(command->context, "fault", "kind=fail_command name=%s", handler->name);
    }

    /* A firmware command fails with a status, which its handler must write. */
    bool firmware = strncmp(handler->name, "devx", strlen("devx")) == 0;
    int error = command->doomed && !firmware ? ENOMEM : handler->run(command);
    trace(command->context, "command", "name=%s via=%s number=%#x result=%s",
          command->name ? command->name : handler->name, via, command->subject,
          error ? strerrorname_np(error) : "ok");
    return error;
}

/* libibverbs tries the newer methods first. Told that they are absent, it sends the older verbs
 * commands, each wrapped in INVOKE_WRITE. */
static int dispatch(struct command *command, unsigned method)
{
    const struct handler *handler = find_handler(devx_methods, method);

    if (handler != NULL) {
        return command->context->devx ? run(command, handler, "devx") : EOPNOTSUPP;
    }
    if (method != METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)) {
        handler = find_handler(methods, method);
        return handler ? run(command, handler, "verbs") : EPROTONOSUPPORT;
    }
    if (command_attribute(command, UVERBS_ATTR_CORE_IN) == NULL) {
        return ENOSPC; /* how libibverbs learns that INVOKE_WRITE exists */
    }

    uint32_t id = command_value(command, UVERBS_ATTR_WRITE_CMD);
    command->extended = id & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    handler = find_handler(verbs_handlers, id & IB_USER_VERBS_CMD_COMMAND_MASK);
    if (handler == NULL) {
        trace(command->context, "unsupported", "via=verbs opcode=%#x", id);
        return EOPNOTSUPP;
    }
    return run(command, handler, "verbs");
}

void command_execute(struct context *context, uint64_t address, struct reply *reply, int *fd)
{
    struct command command = {.context = context, .address = address, .reply = reply, .fd = fd};
    struct ib_uverbs_ioctl_hdr header;

    if (!memory_read(context, address, &header, sizeof(header))) {
        reply->error = EFAULT;
    } else if (header.num_attrs > COUNT_OF(command.attributes)) {
        reply->error = EPROTONOSUPPORT;
    } else {
        command.count = header.num_attrs;
        reply->error = memory_read(context, address + sizeof(header), command.attributes,
                                   command.count * sizeof(command.attributes[0]))
                           ? dispatch(&command, METHOD(header.object_id, header.method_id))
                           : EFAULT;
    }
}
