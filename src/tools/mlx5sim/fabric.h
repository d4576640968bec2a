/* The simulated fabric. It lives in the launcher, in one thread, and reaches the programs' memory
 * as a device would, from outside. So it has no locks, and no program can stall it. */
#ifndef MLX5SIM_FABRIC_H
#define MLX5SIM_FABRIC_H

#include "protocol.h"
#include "rules.h"

#include <uct/ib/mlx5/ifc.h>

#include <bsd/sys/queue.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n)  __attribute__((format(printf, n, (n) + 1)))

enum {
    LOG_MAX_QUEUE = 15,
    LOG_MAX_CQ = 22,
    LOG_MAX_MESSAGE = 30,
    LOG_MAX_READS = 4,
    LOG_MAX_TAGS = 7,
    MAX_SEND_WQE = 1008, /* 63 segments */
    MAX_RECEIVE_WQE = 512,
    MAX_RNDV_HEADER = 64,
    COMPLETION_VECTORS = 4,
    NUMBER_MASK = 0xffffff,
    VENDOR_ID = 0x15b3,
    PART_ID = 4123, /* ConnectX-6 */
};

/* Each kind has its own numbers. An object's handle is kind << 24 | number. */
enum kind {
    KIND_PD = 1,
    KIND_UAR,
    KIND_UMEM,
    KIND_MKEY,
    KIND_AH,
    KIND_CHANNEL,
    KIND_CQ,
    KIND_SRQ,
    KIND_QP,
    KIND_COUNT
};

struct device {
    char name[16];
    unsigned index;
    uint32_t ece; /* 0 without ECE */
    bool down;
    struct object *objects;
    uint32_t next_number[KIND_COUNT];
    struct {
        uint64_t commands, wqes, doorbells, cqes, tx_bytes, rx_bytes, tag_matches, refusals;
    } counters;
};

/* One open device of one process. */
struct context {
    LIST_ENTRY(context) link;
    int socket;
    pid_t pid;
    struct device *device; /* NULL until the library has named it */
    bool devx;
    bool dead; /* the process is gone, though its socket may not show it yet */
    uint32_t async_channel;
    uint64_t registered_bytes;
    uint8_t *uar_pages;
    bool uar_used[SIM_MAX_UARS];
    TAILQ_HEAD(object_list, object) objects; /* oldest first */
};

struct subscription {
    uint32_t channel;
    uint16_t event;
    uint64_t cookie;
};

/* The first member of every object. */
struct object {
    UT_hash_handle hh;
    TAILQ_ENTRY(object) link;
    struct context *context;
    enum kind kind;
    uint32_t number, handle;
    unsigned users;
    struct object *uses[8];
    void (*finish)(struct object *object);
    uint64_t user_handle; /* how verbs names it in events; 0 if DEVX created it */
    uint32_t async_events;
    struct subscription subscriptions[8];
    unsigned subscription_count;
};

struct fabric {
    bool roce, bond, no_devx, no_tag_matching, count_doorbells, quiet;
    uint64_t memlock;
    struct faults faults;
    const char *trace_path;
    FILE *trace;
    char root[96];
    unsigned device_count;
    struct device devices[MAX_DEVICES];
    LIST_HEAD(, context) contexts;
    uint64_t now; /* in nanoseconds, read once a turn */
};

extern struct fabric fabric;

static inline uint64_t get(const void *layout, uct_mlx5_field_t field)
{
    return uct_mlx5_ifc_get(layout, field);
}

static inline void set(void *layout, uct_mlx5_field_t field, uint64_t value)
{
    uct_mlx5_ifc_set(layout, field, value);
}

static inline void *at(const void *layout, uct_mlx5_field_t field)
{
    return uct_mlx5_ifc_at(layout, field);
}

/* options.c: fills in the fabric, and returns the command, or NULL for --control. */
char **options_parse(int argc, char **argv, struct faults *faults);

/* sysfs.c */
void sysfs_create(void);
void sysfs_update_port(const struct device *device);

/* server.c: runs the fabric until stop_fd is readable. */
void server_run(int listener_fd, int stop_fd);
void server_stop(int stop_fd);

/* faults.c */
void faults_apply(const struct faults *change);
bool fault_strikes(int64_t *countdown);
void faults_count_wqe(void);

/* report.c */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);
void *allocate(size_t size);
void trace(const struct context *context, const char *event, const char *format, ...)
    PRINTF_LIKE(3);
void trace_layout(const struct object *object, const char *step, const char *layout,
                  const void *bytes);
/* Reports a broken rule and returns the errno value for it. */
int refuse(struct context *context, enum rule rule, const char *format, ...) PRINTF_LIKE(3);
extern enum rule last_refusal;
void print_rules(void);
void print_counters(FILE *file);

/* object.c. Lookups by a context refuse what is not there. */
void *object_create(struct context *context, enum kind kind, size_t size);
void *object_on(const struct device *device, enum kind kind, uint32_t number);
void *object_find(struct context *context, enum kind kind, uint32_t number);
void *object_by_handle(struct context *context, enum kind kind, uint32_t handle);
void object_use(struct object *user, void *used);
int object_destroy(struct object *object);
unsigned object_destroy_all(struct context *context);
const char *kind_name(enum kind kind);

/* event.c */
enum channel_type {
    CHANNEL_VERBS,
    CHANNEL_DEVX,
    CHANNEL_DEVX_COOKIES
};
/* Returns the channel's number, or 0, and gives the end that the program will read. */
uint32_t channel_create(struct context *context, enum channel_type type, int *reader);
struct object *channel_by_fd(struct context *context, int fd);
void channel_write(struct context *context, uint32_t channel, const void *event, size_t size);
/* Takes back the unread events that begin with this name, and returns how many there were. */
unsigned channel_withdraw(struct context *context, uint32_t channel, uint64_t name, size_t size);
bool channels_progress(void);
void event_raise(struct object *object, unsigned event);
void event_port_change(struct device *device);
uint32_t event_count_delivered(struct object *object);

/* port.c */
struct path {
    bool grh;
    uint16_t lid;
    uint8_t gid_index, tclass, hop_limit, sl;
    uint32_t flow_label;
    uint8_t gid[16], mac[6];
};
uint16_t port_lid(const struct device *device);
uint64_t port_guid(const struct device *device);
unsigned port_gid_count(void);
bool port_gid_is_v2(unsigned index);
bool port_gid_is_ipv4(unsigned index);
void port_gid(const struct device *device, unsigned index, uint8_t gid[16]);
void port_mac(const struct device *device, uint8_t mac[6]);
enum ibv_mtu port_mtu(void);
struct device *port_by_gid(unsigned index, const uint8_t gid[16]);
struct path path_from_ads(const void *ads);
struct path path_from_av(const struct mlx5_wqe_av *av, bool extended);
struct path path_back_to(const struct device *sender, const struct path *path);
struct device *path_target(const struct path *path);
void path_write_grh(const struct device *sender, const struct path *path, size_t length,
                    uint8_t grh[40]);

#endif
