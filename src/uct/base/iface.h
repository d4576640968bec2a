#ifndef UCT_BASE_IFACE_H
#define UCT_BASE_IFACE_H

#include <ucs/async/async.h>
#include <uct/base/transport.h>

/* The most bytes in a device address, and in an interface address. */
#define UCT_IFACE_MAX_ADDRESS 256

typedef struct uct_base_worker {
    uct_worker_t super;
    ucs_async_context_t *async;
    ucs_async_context_t own_async; /* for a caller that gave none */
    ucs_list_link_t oneshots;
} uct_base_worker_t;

typedef struct uct_am_handler {
    uct_am_callback_t cb;
    void *arg;
} uct_am_handler_t;

struct uct_base_iface {
    uct_iface_t super;
    const uct_transport_t *transport;
    uct_link_limits_t limits; /* the transport's, unless open() knows better */
    uct_md_h md;
    uct_worker_h worker;
    ucs_async_context_t *async;
    uint64_t id; /* random; what peers know this interface by */
    uct_link_t *links;
    const uct_link_client_t *client;
    void *client_arg;
    const struct uct_tag_ops *tags; /* NULL unless its device matches tags */
    unsigned pauses;                /* left to make, in polls of memory that find nothing */
    int progress_id;
    unsigned progress_flags;

    /* For public endpoints. */
    uct_am_handler_t handlers[UCT_AM_ID_MAX];
    uint64_t atomics[2]; /* the operations that it has on 32 and 64 bits */
    size_t am_align_mask;
    size_t am_align_offset;
    uct_am_tracer_t tracer;
    void *tracer_arg;
    uct_error_handler_t err_handler;
    void *err_handler_arg;
    ucs_list_link_t eps;
};

static inline uct_base_iface_t *uct_base_iface(uct_iface_h iface)
{
    return (uct_base_iface_t *)iface;
}

/*
 * A CPU leaves a tight loop of loads slowly, so while a peer's store is likely to come soon, each
 * poll pauses on a speculation barrier. Later ones do not: an idle progress should cost little.
 */
static inline void uct_iface_expect_reply(uct_base_iface_t *iface)
{
    iface->pauses = 256;
}

static inline ucs_async_context_t *uct_worker_async(uct_worker_h worker)
{
    return ((uct_base_worker_t *)worker)->async;
}

/* Who an interface's links serve, and the id that it goes by. */
typedef struct uct_iface_owner {
    const uct_link_client_t *client;
    void *arg;
    uint64_t id;
} uct_iface_owner_t;

/* uct_iface_open() for a client other than public endpoints. */
ucs_status_t uct_iface_open_for(const uct_iface_owner_t *owner, uct_md_h md, uct_worker_h worker,
                                const uct_iface_params_t *params, const void *config,
                                uct_iface_h *iface_p);

/* Adds the interface to its worker's progress, or takes it out. With the async context held. */
void uct_iface_update_progress(uct_base_iface_t *iface);

/* Writes what a transport has to add, for people, about a link or else the interface. */
void uct_iface_describe(uct_iface_h iface, const uct_link_t *link, FILE *stream);

/* Splits public addresses, of unknown lengths, for a transport. */
uct_link_address_t uct_iface_parse_address(const uct_device_addr_t *device,
                                           const uct_iface_addr_t *address);

#endif
