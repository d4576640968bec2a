#include <ucp/tag/index.h>

#include <stdlib.h>

#define FIRST_CAPACITY 16

/* Multiplying carries every bit upward, so the top bits depend on any field of a tag. */
static size_t home(const ucp_tag_index_t *index, uint64_t key)
{
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15ull >> (__builtin_clzll(index->capacity) + 1);
}

/* The key's bucket, or the empty one where it belongs. */
static ucp_tag_bucket_t *probe(const ucp_tag_index_t *index, uint64_t key)
{
    size_t i = home(index, key);

    while (index->buckets[i].oldest != NULL && index->buckets[i].key != key) {
        i = (i + 1) & (index->capacity - 1);
    }
    return &index->buckets[i];
}

static int grow(ucp_tag_index_t *index)
{
    ucp_tag_index_t bigger = *index;

    bigger.capacity = index->capacity ? 2 * index->capacity : FIRST_CAPACITY;
    bigger.buckets = calloc(bigger.capacity, sizeof(*bigger.buckets));
    if (bigger.buckets == NULL) {
        return 0;
    }
    for (size_t i = 0; i < index->capacity; i++) {
        if (index->buckets[i].oldest != NULL) {
            *probe(&bigger, index->buckets[i].key) = index->buckets[i];
        }
    }
    free(index->buckets);
    *index = bigger;
    return 1;
}

int ucp_tag_index_add(ucp_tag_index_t *index, uint64_t tag, ucs_list_link_t *node)
{
    if (2 * index->num_keys >= index->capacity && !grow(index)) {
        return 0;
    }

    ucp_tag_bucket_t *bucket = probe(index, tag & index->mask);
    if (bucket->oldest != NULL) {
        ucs_list_insert_before(bucket->oldest, node);
        return 1;
    }
    ucs_list_head_init(node);
    *bucket = (ucp_tag_bucket_t){tag & index->mask, node};
    index->num_keys++;
    return 1;
}

/* Moves later keys back into the hole, so that no probe stops short of its key. */
static void vacate(ucp_tag_index_t *index, size_t hole)
{
    size_t wrap = index->capacity - 1;

    for (size_t i = (hole + 1) & wrap; index->buckets[i].oldest != NULL; i = (i + 1) & wrap) {
        if (((i - home(index, index->buckets[i].key)) & wrap) >= ((i - hole) & wrap)) {
            index->buckets[hole] = index->buckets[i];
            hole = i;
        }
    }
    index->buckets[hole].oldest = NULL;
    index->num_keys--;
}

void ucp_tag_index_remove(ucp_tag_index_t *index, uint64_t tag, ucs_list_link_t *node)
{
    ucp_tag_bucket_t *bucket = probe(index, tag & index->mask);

    if (ucs_list_is_empty(node)) {
        vacate(index, bucket - index->buckets);
        return;
    }
    if (bucket->oldest == node) {
        bucket->oldest = node->next;
    }
    ucs_list_del(node);
}

ucs_list_link_t *ucp_tag_index_oldest(const ucp_tag_index_t *index, uint64_t tag)
{
    return index->num_keys ? probe(index, tag & index->mask)->oldest : NULL;
}

void ucp_tag_index_clear(ucp_tag_index_t *index)
{
    free(index->buckets);
    *index = (ucp_tag_index_t){.mask = index->mask};
}
