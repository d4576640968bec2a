/* A command from libibverbs or libmlx5: the part of the simulator that stands in for the kernel. */
#ifndef MLX5SIM_COMMAND_H
#define MLX5SIM_COMMAND_H

#include "queue.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

struct command {
    struct context *context;
    uint64_t address; /* of the ioctl's header */
    struct ib_uverbs_attr attributes[16];
    unsigned count;
    const char *name; /* of a DEVX command, for the trace */
    bool doomed;      /* by --fail-command */
    bool extended;    /* a verbs command in its newer form */
    uint32_t subject; /* the number of the object, for the trace */
    struct reply *reply;
    int *fd;
};

/* Each returns an errno value. */
struct handler {
    unsigned id;
    const char *name;
    int (*run)(struct command *command);
};

static inline unsigned log2_up(uint64_t value)
{
    return value <= 1 ? 0 : 64 - __builtin_clzll(value - 1);
}

/* command.c. An input that is absent or short reads as zeros; an output is cut or padded to fit. */
void command_execute(struct context *context, uint64_t address, struct reply *reply, int *fd);
const struct ib_uverbs_attr *command_attribute(const struct command *command, unsigned id);
size_t command_size(const struct command *command, unsigned id);
uint64_t command_value(const struct command *command, unsigned id);
void command_in(const struct command *command, unsigned id, void *data, size_t size);
void command_out(const struct command *command, unsigned id, const void *data, size_t size);
void command_out_handle(struct command *command, unsigned id, const struct object *object);
/* Creates a channel, and has its descriptor stored at this address. Returns its number, or 0. */
uint32_t command_out_channel(struct command *command, enum channel_type type, uint64_t address,
                             size_t size);
uint64_t command_value_address(const struct command *command, unsigned id);
struct object *command_object(struct command *command, unsigned id);
/* Takes the older form of a command. The extended one is the same without its first 8 bytes. */
void verbs_in(const struct command *command, void *core, size_t size);
void verbs_out(const struct command *command, const void *core, size_t size, const void *driver,
               size_t driver_size);
void *verbs_object(struct command *command, enum kind kind, uint32_t handle);

/* capabilities.c */
int verbs_get_context(struct command *command);
int verbs_query_device(struct command *command);
int verbs_query_port(struct command *command);
/* Returns false for a page that the device does not have. */
bool capabilities_fill(const struct device *device, unsigned page, void *capabilities);

/* verbs.c; the table ends with an empty entry */
extern const struct handler verbs_handlers[];
int verbs_resolve_mac(struct context *context, unsigned gid_index, const uint8_t gid[16],
                      uint8_t mac[6]);

/* verbs_qp.c */
int verbs_create_qp(struct command *command);
int verbs_modify_qp(struct command *command);
int verbs_query_qp(struct command *command);

/* devx.c */
int devx_general(struct command *command);
int devx_create(struct command *command);
int devx_modify(struct command *command);
int devx_query(struct command *command);

#endif
