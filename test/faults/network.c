/* TCP between two new network namespaces, whose only link is a relay that harms packets. */
#include "trials.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define DELAY        0.002 /* seconds, and up to as much again */
#define LOSS_PERCENT 2
#define IN_FLIGHT    256

typedef struct {
    double due;
    int to;
    ssize_t length; /* 0 if the place is free */
    char bytes[9000];
} packet_t;

static _Atomic double *cut_until;

/* Moves the caller to a new host. Returns that host's end of the wire. */
static int new_host(unsigned number, int *host_p)
{
    struct ifreq device = {.ifr_name = "wire", .ifr_flags = IFF_TUN | IFF_NO_PI};
    char command[256];

    CHECK(unshare(CLONE_NEWNET) == 0);
    *host_p = open("/proc/thread-self/ns/net", O_RDONLY);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    CHECK(fd >= 0 && "this test needs /dev/net/tun");
    CHECK(ioctl(fd, TUNSETIFF, &device) == 0);
    snprintf(command, sizeof(command),
             "ip address add 10.77.0.%u/24 dev wire && ip link set wire mtu 9000 up", number);
    CHECK(system(command) == 0);
    return fd;
}

static void relay(const int ends[2], bool is_rough)
{
    static packet_t packets[IN_FLIGHT];
    struct pollfd fds[] = {{ends[0], POLLIN, 0}, {ends[1], POLLIN, 0}};

    for (double end = now() + 5 * PATIENCE; now() < end; poll(fds, 2, 1)) {
        double time = now();
        bool is_dry[2] = {false, false};

        for (unsigned i = 0; i < IN_FLIGHT; i++) {
            packet_t *packet = &packets[i];

            if (packet->length <= 0 && !is_dry[i % 2]) {
                packet->length = read(ends[i % 2], packet->bytes, sizeof(packet->bytes));
                packet->to = ends[!(i % 2)];
                packet->due = time + is_rough * DELAY * (1 + drand48());
                is_dry[i % 2] = packet->length <= 0;
            }
            if (packet->length > 0 && packet->due <= time) {
                if (time > *cut_until && !(is_rough && random() % 100 < LOSS_PERCENT)) {
                    CHECK(write(packet->to, packet->bytes, packet->length) == packet->length);
                }
                packet->length = 0;
            }
        }
    }
    _exit(1);
}

static void cut_for_good(const child_t *child, talk_t *talk, bool is_clogged)
{
    static char data[MIB];

    /* The child stops reading, so the kernel comes to probe a closed window. */
    if (is_clogged && child->pid == 0) {
        CHECK(read(child->line, data, 1) == 1);
    } else if (is_clogged) {
        for (unsigned i = 0; i < 32; i++) {
            ucp_request_free(ucp_stream_send_nbx(
                talk->ep, data, sizeof(data),
                &(ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL}));
        }
        for (double since = now(); now() - since < 1;) {
            keep_waiting(since);
        }
    }

    double since = now();
    if (child->pid != 0) {
        *cut_until = since + 5 * PATIENCE;
    }
    CHECK(!talk_for(talk, 1000000));
    for (; talk->error == UCS_OK; keep_waiting(since)) {
    }
    if (child->pid != 0) {
        printf("an error after %.1f s\n", now() - since);
        is_clogged ? tell(child, "", 1) : (void)0;
    }
}

/* what: rough (loss, delay and reordering), healed (a short cut), cut, or clogged and then cut. */
void try_network(const char *what, unsigned rounds)
{
    int hosts[2], ends[] = {new_host(1, &hosts[0]), new_host(2, &hosts[1])};
    node_t node;
    talk_t talk;

    cut_until = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    child_t wire = spawn();
    if (wire.pid == 0) {
        relay(ends, is(what, "rough"));
    }
    child_t child = spawn();
    CHECK(setns(hosts[child.pid == 0], CLONE_NEWNET) == 0);
    open_pair(&child, &node, &talk, 300 * KIB);
    CHECK(talk_for(&talk, rounds));
    meet(&child);

    if (is(what, "cut") || is(what, "clogged")) {
        cut_for_good(&child, &talk, is(what, "clogged"));
    } else {
        *cut_until = is(what, "healed") ? now() + 0.5 : 0;
        CHECK(talk_for(&talk, rounds));
        child.pid ? (void)printf("%u rounds of right data\n", talk.round) : (void)0;
    }
    close_pair(&child, &node, &talk);
    murder(&wire);
}
