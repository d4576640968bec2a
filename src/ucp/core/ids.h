/*
 * Names for objects that a peer refers to, so that no pointer crosses the wire. An id is an index
 * and a salt; a stale or invented one finds nothing. Entries never move, so a lookup needs no lock.
 */
#ifndef UCP_CORE_IDS_H
#define UCP_CORE_IDS_H

#include <ucs/sys/compiler_def.h>

#include <stdatomic.h>

#define UCP_ID_NONE         0
#define UCP_IDS_FIRST_CHUNK 64u
#define UCP_IDS_CHUNKS      24 /* each twice the one before */

typedef struct {
    _Atomic uint64_t id;
    union {
        void *object;
        uint32_t next_free;
    };
} ucp_id_entry_t;

/* Zeroed when empty. Indexes start at UCP_IDS_FIRST_CHUNK, so their top bit names the chunk. */
typedef struct {
    ucp_id_entry_t *_Atomic chunks[UCP_IDS_CHUNKS];
    uint32_t used;
    uint32_t first_free;
} ucp_ids_t;

static inline unsigned ucp_ids_chunk(uint32_t index)
{
    return __builtin_clz(UCP_IDS_FIRST_CHUNK) - __builtin_clz(index | 1);
}

static inline ucp_id_entry_t *ucp_ids_entry(ucp_ids_t *ids, uint32_t index)
{
    unsigned number = ucp_ids_chunk(index);
    ucp_id_entry_t *chunk = number < UCP_IDS_CHUNKS ? ids->chunks[number] : NULL;

    return chunk ? &chunk[index - (UCP_IDS_FIRST_CHUNK << number)] : NULL;
}

static inline void *ucp_ids_find(ucp_ids_t *ids, uint64_t id)
{
    ucp_id_entry_t *entry = ucp_ids_entry(ids, id);

    /* Pairs with the store in ucp_ids_add(). */
    return entry && atomic_load_explicit(&entry->id, memory_order_acquire) == id ? entry->object
                                                                                 : NULL;
}

/* Returns UCP_ID_NONE if there is no memory. */
uint64_t ucp_ids_add(ucp_ids_t *ids, void *object, uint32_t salt);
void ucp_ids_remove(ucp_ids_t *ids, uint64_t id);
void ucp_ids_cleanup(ucp_ids_t *ids);

#endif
