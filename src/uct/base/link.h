/*
 * A link is an ordered, reliable, two-way channel of records between two interfaces, and is all
 * that a transport implements. UCT's public endpoints are one client of links, and UCP is another.
 *
 * Two interfaces have at most one link, whichever of them opened it. It lasts until it fails or its
 * interface closes. Calls on a link never run the client's callbacks; only progress does.
 */
#ifndef UCT_BASE_LINK_H
#define UCT_BASE_LINK_H

#include <uct/base/region.h>

/* Leaves hh.tbl NULL instead of ending the process. */
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct uct_base_iface uct_base_iface_t;
typedef struct uct_link uct_link_t;

/* A record's id, and what may be added to it when sending. */
enum {
    /*
     * Plain bytes that continue the record before. A transport may deliver them cut up anyhow, and
     * may put them where the client's place() says. Higher ids are the transport's own.
     */
    UCT_LINK_ID_PAYLOAD = 0x7f,
    UCT_LINK_ID_MASK = 0xff,
    UCT_LINK_MORE = 0x100, /* may wait for the next send, or the next progress */
    UCT_LINK_NOW = 0x200   /* refuse it unless it can start to leave at once */
};

/* Every link takes a record of this size, and offers a board of this size or none. */
#define UCT_LINK_MAX_RECORD (33 * 1024ul)
#define UCT_LINK_BOARD_SIZE (4 * UCS_SYS_CACHE_LINE_SIZE)

typedef enum {
    UCT_COPY_READ,
    UCT_COPY_WRITE
} uct_copy_direction_t;

typedef struct uct_link_ops {
    /*
     * Sends header and payload as one record, and keeps no pointer to either. Returns UCS_OK if it
     * will arrive with no further call (a device needs the process to live on), UCS_INPROGRESS if
     * it is only staged, and UCS_ERR_NO_RESOURCE if it was not taken. Either of the last two is
     * followed by writable() or failed(). There is no other result: a broken link shows in
     * progress. A client that sends megabytes while records wait for it is refused until it
     * progresses, so that a peer can always tell it to stop.
     */
    ucs_status_t (*send)(uct_link_t *link, unsigned id, const void *header, size_t header_length,
                         const void *payload, size_t length);

    /* The same in two steps. Room is 8-byte aligned, or NULL when refused; commit must follow. */
    void *(*reserve)(uct_link_t *link, size_t max_length);
    ucs_status_t (*commit)(uct_link_t *link, unsigned id, size_t length);

    /* Starts to connect, as the first send would, so that either end learns if the other dies. */
    void (*connect)(uct_link_t *link);

    void (*destroy)(uct_link_t *link);

    /* The next three are NULL unless the peer is on this host. */

    /* Whether the peer lives at this moment. */
    int (*is_alive)(uct_link_t *link);

    /* Copies from or to the peer's memory at once. UCS_ERR_UNSUPPORTED if that is not allowed. */
    ucs_status_t (*copy)(uct_link_t *link, void *local, const uct_region_t *remote, size_t length,
                         uct_copy_direction_t direction);

    /* Maps the peer's memory, or returns UCS_ERR_UNSUPPORTED. The mapping may outlive the link. */
    ucs_status_t (*map)(uct_link_t *link, const uct_region_t *remote, size_t length,
                        uct_mapping_t *mapping);

    int never_stages; /* set only by a link that has no device */

    const struct uct_device_ops *device; /* NULL unless a device reaches the peer's memory */
} uct_link_ops_t;

/* Callbacks may send, and open other links. */
typedef struct uct_link_client {
    /*
     * data is 8-byte aligned, unless it is payload, and lasts for the call. A nonzero result asks
     * that later records wait for the next progress, which a transport may ignore.
     */
    int (*receive)(uct_link_t *link, unsigned id, void *data, size_t length);

    /*
     * Where the next payload bytes belong, and how many, or NULL. The answer holds until the next
     * callback; bytes that were put there are still reported to receive(), with that address.
     */
    void *(*place)(uct_link_t *link, size_t *length);

    /* Nothing is staged any more, and there is room for the record that was last refused. */
    void (*writable)(uct_link_t *link);

    /*
     * Comes after every record that arrived, and the link is freed on return. reason names the peer
     * and the cause, or is NULL if the peer merely went away.
     */
    void (*failed)(uct_link_t *link, ucs_status_t status, const char *reason);
} uct_link_client_t;

struct uct_link {
    const uct_link_ops_t *ops;
    uct_base_iface_t *iface;
    void *owner;    /* the client's; NULL at first */
    int is_refused; /* the client's too; 0 at first */

    /*
     * Zeroed memory that both ends see, for the client to lay out: one end's board_out is the
     * other's board_in. On links that have them, they are set by the first record each way.
     */
    void *board_in;
    void *board_out;

    int is_distant;         /* within a host: the two ends seem to share no cache just now */
    uint32_t remote_domain; /* with a device: the id of the memory domain whose keys work here */

    uint64_t remote_id;
    UT_hash_handle hh;
};

/* An interface's addresses. Lengths are SIZE_MAX when the caller did not give them. */
typedef struct uct_link_address {
    uint64_t id;
    const void *device;
    size_t device_length;
    const void *iface; /* what follows the id in a public address; NULL to ask about the device */
    size_t iface_length;
} uct_link_address_t;

/* Finds the link to an interface that is reachable, or makes it. */
ucs_status_t uct_link_open(uct_base_iface_t *iface, const uct_link_address_t *address,
                           uct_link_t **link_p);

/* For transports. The table of links is guarded by the worker's async context. */
uct_link_t *uct_link_find(uct_base_iface_t *iface, uint64_t remote_id);
ucs_status_t uct_link_add(uct_link_t *link, const uct_link_ops_t *ops, uct_base_iface_t *iface,
                          uint64_t remote_id);

/* From progress only: takes the link from the table, tells the client, and destroys it. */
void uct_link_fail(uct_link_t *link, ucs_status_t status, const char *reason);

/* Takes the link from the table and destroys it, without a word to the client. */
void uct_link_close(uct_link_t *link);

#endif
