/* A send queue as every transport has it: what is posted, and what its requests hold. */
#ifndef UCT_IB_QUEUE_H
#define UCT_IB_QUEUE_H

#include <uct/ib/device.h>
#include <uct/ib/frame.h>

#define UCT_IB_QUEUE_LENGTH 128
#define UCT_IB_SIGNAL_EVERY 60
#define UCT_IB_SPARE_SLOTS  4    /* for the library's own requests */
#define UCT_IB_MAX_POSTED   3072 /* on all queues; a failure completes each, so the CQ has room */
#define UCT_IB_MAX_INLINE   128

typedef struct uct_ib_iface uct_ib_iface_t;
typedef struct uct_ib_link uct_ib_link_t;

/* A registered buffer for sending, or for what a device fetches. */
typedef struct uct_ib_bounce {
    _Alignas(UCS_SYS_CACHE_LINE_SIZE) char data[UCT_IB_FRAME_SIZE];
    struct uct_ib_bounce *next;
    uint32_t key;
} uct_ib_bounce_t;

typedef struct uct_ib_bounces {
    struct uct_ib_chunk *chunks;
    uct_ib_bounce_t *free;
    unsigned num_free;
} uct_ib_bounces_t;

/* One request to a device. */
typedef struct uct_ib_work {
    enum ibv_wr_opcode opcode; /* a send, write or read; or for any atomic, a fetch-and-add */
    unsigned flags;            /* enum ibv_send_flags */
    uint32_t immediate;        /* in the wire's byte order */
    uint32_t key;
    uint64_t address;
    struct ibv_sge data;
    const uct_device_op_t *atomic;

    /* For devices that match tags: what a send starts with, if it is not a frame. */
    const void *head;
    size_t head_length;

    /* What the request holds until it completes. */
    uct_ib_bounce_t *bounce;
    uct_device_op_t *op;
} uct_ib_work_t;

/* A request that will bring a completion. */
typedef struct {
    uint64_t number;
    uct_ib_bounce_t *bounce;
    uct_device_op_t *op;
} uct_ib_signal_t;

/* Only the interface's owner touches one that is in use. */
typedef struct uct_ib_queue {
    uct_ib_link_t *link; /* NULL while a DC initiator is free */
    uint16_t position;   /* of the next request, in the units by which the device names it */
    uint16_t own_from;   /* where the library's own requests start, after the client's last */
    uint32_t qpn;

    /* Counts of requests, which only grow. */
    uint64_t posted;
    uint64_t completed;
    uint64_t signalled; /* up to the last that will bring a completion */
    uint64_t worked;    /* up to the last that was the client's */

    int signals_next;
    unsigned signals_added;
    unsigned signals_taken;
    UT_hash_handle hh;
    uct_ib_signal_t signals[UCT_IB_QUEUE_LENGTH];
} uct_ib_queue_t;

/* Adds some. Sets errno and returns 0 on failure. */
int uct_ib_bounces_grow(uct_ib_bounces_t *bounces, uct_ib_device_t *device);
void uct_ib_bounces_cleanup(uct_ib_bounces_t *bounces);

static inline void uct_ib_bounce_put(uct_ib_bounces_t *bounces, uct_ib_bounce_t *bounce)
{
    bounce->next = bounces->free;
    bounces->free = bounce;
    bounces->num_free++;
}

/* Lets completions find it by its qpn. Sets errno and returns 0 on failure. */
int uct_ib_queue_list(uct_ib_iface_t *iface, uct_ib_queue_t *queue);
uct_ib_queue_t *uct_ib_queue_find(uct_ib_iface_t *iface, uint32_t qpn);

/* For a completion, which stands for all the requests before it too. */
void uct_ib_queue_complete(uct_ib_iface_t *iface, uct_ib_queue_t *queue);
void uct_ib_queue_fail(uct_ib_queue_t *queue, uint16_t position, enum ibv_wc_status status,
                       unsigned vendor_code);

/* Ends what is left with a status. Only a queue pair that is gone has let go of the memory. */
void uct_ib_queue_free(uct_ib_iface_t *iface, uct_ib_queue_t *queue, ucs_status_t status);

#endif
