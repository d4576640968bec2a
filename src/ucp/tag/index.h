/* A hash table from masked tags to queues, so that a match costs the same at any depth. */
#ifndef UCP_TAG_INDEX_H
#define UCP_TAG_INDEX_H

#include <ucs/datastruct/list.h>

typedef struct {
    uint64_t key;
    ucs_list_link_t *oldest; /* in a ring of nodes with no head; NULL in an empty bucket */
} ucp_tag_bucket_t;

/* Zeroed, apart from the mask, when empty. */
typedef struct {
    uint64_t mask;
    size_t num_keys;
    size_t capacity;
    ucp_tag_bucket_t *buckets;
} ucp_tag_index_t;

/* Returns 0 if there is no memory. */
int ucp_tag_index_add(ucp_tag_index_t *index, uint64_t tag, ucs_list_link_t *node);
void ucp_tag_index_remove(ucp_tag_index_t *index, uint64_t tag, ucs_list_link_t *node);
ucs_list_link_t *ucp_tag_index_oldest(const ucp_tag_index_t *index, uint64_t tag);
void ucp_tag_index_clear(ucp_tag_index_t *index);

#endif
