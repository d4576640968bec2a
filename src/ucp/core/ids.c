#include <ucp/core/ids.h>

#include <stdlib.h>

uint64_t ucp_ids_add(ucp_ids_t *ids, void *object, uint32_t salt)
{
    uint32_t index = ids->first_free ? ids->first_free : UCP_IDS_FIRST_CHUNK + ids->used;
    ucp_id_entry_t *entry = ucp_ids_entry(ids, index);

    if (entry == NULL) {
        unsigned number = ucp_ids_chunk(index);

        entry = number < UCP_IDS_CHUNKS ? calloc(index, sizeof(*entry)) : NULL;
        if (entry == NULL) {
            return UCP_ID_NONE;
        }
        ids->chunks[number] = entry;
    }

    if (ids->first_free) {
        ids->first_free = entry->next_free;
    } else {
        ids->used++;
    }

    uint64_t id = (uint64_t)salt << 32 | index;
    entry->object = object;
    atomic_store_explicit(&entry->id, id, memory_order_release);
    return id;
}

void ucp_ids_remove(ucp_ids_t *ids, uint64_t id)
{
    ucp_id_entry_t *entry = ucp_ids_entry(ids, id);

    atomic_store_explicit(&entry->id, UCP_ID_NONE, memory_order_relaxed);
    entry->next_free = ids->first_free;
    ids->first_free = id;
}

void ucp_ids_cleanup(ucp_ids_t *ids)
{
    for (unsigned i = 0; i < UCP_IDS_CHUNKS; i++) {
        free(ids->chunks[i]);
    }
}
