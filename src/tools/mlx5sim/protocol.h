/* What the preloaded library and the launcher say to each other, over one socket for each open
 * device. Like a kernel, the launcher fetches a command's arguments from the caller's memory. */
#ifndef MLX5SIM_PROTOCOL_H
#define MLX5SIM_PROTOCOL_H

#include <stddef.h>
#include <stdint.h>

#define SIM_ENV_ROOT       "MLX5SIM_ROOT" /* the fabric's folder, with sys/, dev/ and the socket */
#define SIM_ENV_TRAP       "MLX5SIM_TRAP_DOORBELLS"
#define SIM_SOCKET_NAME    "fabric"
#define SIM_UAR_FILE       "mlx5sim-uar"
#define SIM_MAX_UARS       1024 /* for each open device */
#define SIM_UAR_SIZE       4096
#define SIM_UAR_RING_COUNT 0x400 /* an unused word of the page, where the library counts rings */

enum {
    MAX_DEVICES = 16
};

/* A negative value leaves a fault as it is, and 0 turns it off. */
struct faults {
    int64_t fail_command;
    int64_t exhaust_retries;
    int64_t delay_us;
    int64_t drop_ud;
    int64_t repeat_ud;
    int64_t port_after[MAX_DEVICES]; /* WQEs until port_down takes effect; 0 is at once */
    uint32_t port_down;              /* a bit for each device */
    uint32_t port_up;
};

enum request_kind {
    REQUEST_OPEN,  /* argument: the device's index. Brings the file of UAR pages. */
    REQUEST_IOCTL, /* argument: the address of an ib_uverbs_ioctl_hdr */
    REQUEST_CLOSE,
    REQUEST_CONTROL, /* sets faults. Brings a file with the counters. */
};

struct request {
    uint64_t kind;
    uint64_t argument;
    struct faults faults;
};

struct reply {
    int64_t error;
    uint64_t fd_address; /* where the caller expects the number of a descriptor that came along */
    uint64_t fd_size;
};

/* Each returns -1 on failure. A descriptor of -1 is none. */
int protocol_connect(const char *root);
int protocol_listen(const char *root);
int protocol_reply(int socket, const struct reply *reply, int fd);
int protocol_call(int socket, const struct request *request, struct reply *reply, int *fd);

#endif
