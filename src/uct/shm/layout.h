/*
 * An interface's inbox: one shared segment with a header and a slot for each sender. Pages become
 * resident only when a sender writes to them.
 *
 * A slot holds a ring with one writer and one reader, so neither needs a locked instruction, and a
 * writer that dies harms no other. Each record starts with a stamp, stored last, that counts the
 * ring's records; the reader waits for the next one to appear. The count starts at a random 64-bit
 * number, so old payload does not pass for a stamp, and nobody has to clear or read a line before
 * writing it. The writer alone decides where the ring wraps, and keeps it short except while
 * it is busy.
 *
 * The reader polls only the rings that were lately active. The writer of any other rings the
 * doorbell in the header.
 */
#ifndef UCT_SHM_LAYOUT_H
#define UCT_SHM_LAYOUT_H

#include <uct/base/link.h>

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#define UCT_SHM_MAGIC       0x014d4853u /* "SHM" and a version */
#define UCT_SHM_SLOTS       1024
#define UCT_SHM_SLOT_WORDS  (UCT_SHM_SLOTS / 64)
#define UCT_SHM_SLOT_SIZE   (1024 * 1024ul)
#define UCT_SHM_HEADER_SIZE (64 * 1024ul) /* whole pages on every platform */
#define UCT_SHM_INBOX_SIZE  (UCT_SHM_HEADER_SIZE + UCT_SHM_SLOTS * UCT_SHM_SLOT_SIZE)
#define UCT_SHM_RING_SIZE   (UCT_SHM_SLOT_SIZE - sizeof(uct_shm_slot_t))
#define UCT_SHM_ALIGN       UCS_SYS_CACHE_LINE_SIZE
#define UCT_SHM_ID_WRAP     0xff

/* In the doorbell, beside a bit for each word of `rung`: some peer has gone. */
#define UCT_SHM_DOORBELL_DEPARTURE UCS_BIT(63)

/* What a sleeping interface waits for. */
enum {
    UCT_SHM_AWAITS_RECORD = 1,
    UCT_SHM_AWAITS_ROOM = 2,
    UCT_SHM_AWAITS_ANY = UCT_SHM_AWAITS_RECORD | UCT_SHM_AWAITS_ROOM /* higher bits count sleeps */
};

typedef struct uct_shm_header {
    uint32_t magic;
    int32_t pid;
    uint64_t id;
    uint64_t pid_namespace;
    uint64_t own_address; /* of this header in its owner, to test cross-memory attach on */
    atomic_bool may_sleep;

    /* Robust, and held by the owner's service thread, so that the kernel marks it at death. */
    pthread_mutex_t life;

    alignas(UCS_SYS_CACHE_LINE_SIZE) atomic_uint awaits;
    alignas(UCS_SYS_CACHE_LINE_SIZE) _Atomic uint64_t doorbell;
    _Atomic uint64_t rung[UCT_SHM_SLOT_WORDS];

    alignas(UCS_SYS_CACHE_LINE_SIZE) atomic_uint next_slot;
    _Atomic uint64_t claimed[UCT_SHM_SLOT_WORDS];
} uct_shm_header_t;

/* What a writer must do after a record. */
enum {
    UCT_SHM_RING_COLD,   /* ring the doorbell */
    UCT_SHM_RING_POLLED, /* nothing */
    UCT_SHM_RING_DOZING, /* it is polled, but the reader may be asleep */
    UCT_SHM_RING_CLOSED  /* give up */
};

typedef struct uct_shm_slot {
    /* Seldom written. */
    uint64_t writer_id;
    uint64_t first_stamp;
    int32_t writer_inbox;
    atomic_bool writer_closed;
    atomic_uint state;
    atomic_uint limit; /* how much of the ring the writer uses */

    /* The reader's offset in the ring. It lags by less than a sixteenth of the limit. */
    alignas(2 * UCS_SYS_CACHE_LINE_SIZE) atomic_uint tail;
    alignas(2 * UCS_SYS_CACHE_LINE_SIZE) char board[UCT_LINK_BOARD_SIZE];
    alignas(2 * UCS_SYS_CACHE_LINE_SIZE) char ring[];
} uct_shm_slot_t;

typedef struct uct_shm_record {
    _Atomic uint64_t stamp;
    uint32_t length;
    uint16_t gap; /* before the data, so that a long payload starts a cache line */
    uint16_t id;
} uct_shm_record_t;

static inline uct_shm_record_t *uct_shm_record(uct_shm_slot_t *slot, size_t offset)
{
    return (uct_shm_record_t *)(slot->ring + offset);
}

static inline size_t uct_shm_record_size(size_t length)
{
    return (sizeof(uct_shm_record_t) + length + UCT_SHM_ALIGN - 1) & -(size_t)UCT_SHM_ALIGN;
}

static inline size_t uct_shm_slot_offset(unsigned index)
{
    return UCT_SHM_HEADER_SIZE + index * UCT_SHM_SLOT_SIZE;
}

#endif
