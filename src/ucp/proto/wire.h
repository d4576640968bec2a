/*
 * What workers say to each other over a link. A record's id is a kind and a form:
 *
 *   whole:  header, data
 *   long:   length, header; the data follows in records of its own, with nothing between them
 *   offer:  ucp_offer_t, header; the data stays with the sender until the receiver asks
 *
 * Any other record in the middle of a long message cuts that message off. A pause does no harm to a
 * stream's, whose rest comes later as a new message.
 */
#ifndef UCP_PROTO_WIRE_H
#define UCP_PROTO_WIRE_H

#include <ucp/core/context.h>

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

typedef enum {
    UCP_KIND_TAG,      /* tag */
    UCP_KIND_SYNC,     /* tag, and the request to answer once it is received */
    UCP_KIND_AM,       /* ucp_am_header_t up to `connection`, and the user's header */
    UCP_KIND_AM_REPLY, /* ucp_am_header_t, and the user's header */
    UCP_KIND_STREAM,   /* connection */
    UCP_KIND_PUT,      /* key, address */
    UCP_KIND_DATA,     /* the request that asked for it */

    /* These are always whole, and carry no data. */
    UCP_KIND_GET,
    UCP_KIND_ATOMIC,
    UCP_KIND_PULL,
    UCP_KIND_ANSWER,
    UCP_KIND_MATCHED, /* the same, to a rendezvous that a device matched, by its cookie */
    UCP_KIND_HELP,
    UCP_KIND_ACK,
    UCP_KIND_CLOSE,
    UCP_KIND_HOLD,
    UCP_KIND_FENCE, /* has no header either */
    UCP_KIND_PAUSE, /* nor has this */
    UCP_KIND_LAST,

    UCP_KIND_FLUSH = UCP_KIND_LAST /* only holds a place in a send queue */
} ucp_kind_t;

enum {
    UCP_KIND_MASK = 0x1f,
    UCP_FORM_WHOLE = 0,
    UCP_FORM_LONG = 0x20,
    UCP_FORM_OFFER = 0x40,

    /* Like UCT_LINK_ID_PAYLOAD, but never cut: a generic datatype chose where it ends. */
    UCP_ID_PIECE = 0x7e
};

typedef struct {
    uint64_t length;
    uint64_t request;
    union {
        struct {
            uct_region_t source; /* address 0 unless it is contiguous */
            uint64_t epoch;      /* of the sender's board when the offer was made */
        };
        /* On a link that has a device. */
        struct {
            uint64_t address;
            uint32_t beacon;
            uint8_t count;                    /* of rails; the first is this link */
            uint8_t ranks[UCP_MAX_RAILS - 1]; /* of the receiver's lanes for the others */
            uint32_t keys[UCP_MAX_RAILS];
        } loan;
    };
} ucp_offer_t;

typedef struct {
    uint64_t tag;
    uint64_t request;
} ucp_tag_header_t;

/* The user's header is padded to 8 bytes. */
typedef struct {
    uint32_t id;
    uint32_t user_length;
    uint64_t connection;
} ucp_am_header_t;

#define UCP_AM_MAX_USER_HEADER   (16 * 1024ul)
#define UCP_AM_SHORT_USER_HEADER 256ul /* up to this, headers are put together on the stack */

/* A put has the first two. */
typedef struct {
    uint64_t key;
    uint64_t address;
    uint64_t request; /* UCP_ID_NONE for an atomic that fetches nothing */
    union {
        uint64_t length;
        struct {
            uint32_t op; /* ucs_atomic_op_t */
            uint32_t size;
            uint64_t value;
            uint64_t expected;
        };
    };
} ucp_rma_header_t;

/* Asks for an offer's data, to be sent as UCP_KIND_DATA. */
typedef struct {
    uint64_t offer;
    uint64_t request;
    uint64_t length;
} ucp_pull_t;

/* Ends a request that waits for its peer. */
typedef struct {
    uint64_t request;
    int64_t status;
} ucp_answer_t;

/* Invites the peer to share a copy. Its side is an offer, or else memory under a key. */
typedef struct {
    uint64_t offer;
    uint64_t key;
    uint64_t address;
    uct_region_t inviter;
    uint64_t length;
    uint64_t chunk;
    uint32_t generation;
    uint32_t direction; /* uct_copy_direction_t, as the helper sees it */
} ucp_help_t;

/* How far a target has got with a peer's puts and non-fetching atomics, counted from 1. */
typedef struct {
    uint64_t served;
    uint64_t refusal; /* the latest that it refused, shifted left 8, with the status below */
} ucp_ack_t;

typedef struct {
    uint64_t connection;
} ucp_close_t;

/* Starts or ends a hold on a stream, or on all tagged messages. */
typedef struct {
    uint64_t connection;
    uint64_t is_held;
} ucp_hold_t;

#define UCP_HOLD_TAGGED UINT64_MAX

/* A link's board. The end that has it as board_out is the inviter, the offerer and the initiator.
 */
typedef struct {
    _Atomic uint64_t claims;
    _Atomic uint32_t helped;
    _Atomic uint32_t invitation_seen;

    /* Goes up when offers are withdrawn, so that what was copied since cannot be trusted. */
    alignas(UCS_SYS_CACHE_LINE_SIZE) _Atomic uint64_t epoch;

    alignas(UCS_SYS_CACHE_LINE_SIZE) _Atomic uint64_t served;
    _Atomic uint64_t refusal;
    atomic_bool wants_ack;

    /* Robust, and held by the thread that helps, which can outlive its process's other threads. */
    alignas(UCS_SYS_CACHE_LINE_SIZE) pthread_mutex_t helping;
} ucp_board_t;

_Static_assert(sizeof(ucp_board_t) <= UCT_LINK_BOARD_SIZE, "the board is too small");

static UCS_F_ALWAYS_INLINE size_t ucp_header_size(ucp_kind_t kind)
{
    static const uint8_t sizes[UCP_KIND_LAST] = {
        [UCP_KIND_TAG] = offsetof(ucp_tag_header_t, request),
        [UCP_KIND_SYNC] = sizeof(ucp_tag_header_t),
        [UCP_KIND_AM] = offsetof(ucp_am_header_t, connection),
        [UCP_KIND_AM_REPLY] = sizeof(ucp_am_header_t),
        [UCP_KIND_STREAM] = sizeof(uint64_t),
        [UCP_KIND_PUT] = offsetof(ucp_rma_header_t, request),
        [UCP_KIND_DATA] = sizeof(uint64_t),
        [UCP_KIND_GET] = offsetof(ucp_rma_header_t, value),
        [UCP_KIND_ATOMIC] = sizeof(ucp_rma_header_t),
        [UCP_KIND_PULL] = sizeof(ucp_pull_t),
        [UCP_KIND_ANSWER] = sizeof(ucp_answer_t),
        [UCP_KIND_MATCHED] = sizeof(ucp_answer_t),
        [UCP_KIND_HELP] = sizeof(ucp_help_t),
        [UCP_KIND_ACK] = sizeof(ucp_ack_t),
        [UCP_KIND_CLOSE] = sizeof(ucp_close_t),
        [UCP_KIND_HOLD] = sizeof(ucp_hold_t)};

    return sizes[kind];
}

/* The header of any message that can wait in a send queue. */
typedef union {
    uint64_t word;
    ucp_tag_header_t tag;
    ucp_am_header_t am;
    ucp_rma_header_t rma;
    ucp_pull_t pull;
    ucp_answer_t answer;
    ucp_ack_t ack;
    ucp_close_t close;
    ucp_hold_t hold;
} ucp_header_t;

/* A status from a peer may be any number. */
static inline ucs_status_t ucp_wire_status(int64_t status)
{
    return status <= UCS_OK && status > UCS_ERR_LAST ? (ucs_status_t)status : UCS_ERR_IO_ERROR;
}

/* FNV-1a, folded; for addresses and keys, which users carry. */
static inline uint16_t ucp_checksum(const void *data, size_t length)
{
    uint32_t hash = 2166136261u;

    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ ((const uint8_t *)data)[i]) * 16777619u;
    }
    return hash ^ hash >> 16;
}

#endif
