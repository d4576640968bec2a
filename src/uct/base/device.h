/* What a transport adds when its device reaches the peer's memory without the peer's help. */
#ifndef UCT_BASE_DEVICE_H
#define UCT_BASE_DEVICE_H

#include <ucs/datastruct/list.h>
#include <uct/api/uct.h>
#include <uct/base/link.h>

#define UCT_DEVICE_MAX_DOMAINS 32
#define UCT_DEVICE_MAX_PORTS   8
#define UCT_DEVICE_MAX_COPY    (8 * 1024ul + 256) /* in an operation that has no registration */

/* For borrow(): no other borrower gets the same keys meanwhile. */
#define UCT_DEVICE_BORROW_ALONE (1u << 31)

/* What uct_mem_h points to in a device's domain. */
typedef struct uct_registration {
    uct_md_h md;
    uint32_t local_key;
    uint32_t remote_key;
} uct_registration_t;

/* A remote key, packed. */
#define UCT_DEVICE_KEY_MAGIC 0x01445554u /* "TUD" and a version */

typedef struct {
    uint32_t magic;
    uint32_t key;
} uct_device_key_t;

/* For a component that has a memory domain for each device. Any thread may call these. */
typedef struct uct_domain_ops {
    /* Best first. Returns how many. */
    unsigned (*list)(uct_md_resource_desc_t names[UCT_DEVICE_MAX_DOMAINS]);
    ucs_status_t (*open)(const char *name, uct_md_h *md_p);
    void (*close)(uct_md_h md);
    void (*query_cpus)(uct_md_h md, ucs_cpu_set_t *cpus);

    /* Names the ports that work, and returns how many. Appends to notes what ails the others. */
    unsigned (*ports)(uct_md_h md, char names[UCT_DEVICE_MAX_PORTS][UCT_DEVICE_NAME_MAX],
                      char *notes, size_t notes_size);

    /* flags are uct_md_mem_flags. The keys die with release(). */
    ucs_status_t (*pin)(uct_md_h md, void *address, size_t length, unsigned flags,
                        uct_registration_t **registration_p);
    /* The same from a cache, so the keys may outlive release(). NULL, and no error, on failure. */
    uct_registration_t *(*borrow)(uct_md_h md, void *address, size_t length, unsigned flags);
    void (*release)(uct_registration_t *registration);
    /* Takes it from the cache, so that its keys die with the last release(). */
    void (*retire)(uct_registration_t *registration);
} uct_domain_ops_t;

typedef enum {
    UCT_DEVICE_WRITE,
    UCT_DEVICE_READ,
    UCT_DEVICE_ATOMIC, /* one that the interface reports, on 4 or 8 bytes; it always fetches */
    UCT_DEVICE_READ_BEACON,
    UCT_DEVICE_BARRIER /* does nothing, after all that went before it */
} uct_device_opcode_t;

typedef struct uct_device_op uct_device_op_t;

struct uct_device_op {
    uct_device_opcode_t opcode;
    uint32_t key;
    uint64_t address;
    size_t length;
    void *local;
    /* If NULL, a write's data is copied as it starts, and what is fetched goes to done() alone. */
    const uct_registration_t *registration;
    uct_atomic_op_t atomic;
    uint64_t operand;
    uint64_t expected;

    /*
     * Runs once, when the device has let go of the memory, and in the order of posting. A failure
     * is followed by the link's. May be NULL with UCT_LINK_NOW; the operation is then not kept.
     */
    void (*done)(uct_device_op_t *op, ucs_status_t status, const void *fetched);

    ucs_list_link_t in_queue; /* the transport's */
};

/* Operations and records start in the order of their calls. */
typedef struct uct_device_ops {
    /*
     * Returns UCS_OK, and keeps the operation until there is room for it, changing its addresses
     * and length. With UCT_LINK_NOW it may refuse instead, as send() does.
     */
    ucs_status_t (*post)(uct_link_t *link, uct_device_op_t *op, unsigned flags);

    /* The same with UCT_LINK_NOW, for a write of up to UCT_DEVICE_MAX_COPY that nobody waits for.
     */
    ucs_status_t (*write)(uct_link_t *link, const void *data, size_t length, uint64_t address,
                          uint32_t key);

    /* Whether all that was posted or sent has arrived. If not, progress will learn when it has. */
    int (*settle)(uct_link_t *link);

    /* What comes next takes effect after the reads and atomics so far. */
    void (*fence)(uct_link_t *link);

    int (*is_connected)(uct_link_t *link);

    /* An atomic word of the interface, for the client to set and for any of its peers to read. */
    uint64_t *(*beacon)(uct_link_t *link);
} uct_device_ops_t;

#endif
