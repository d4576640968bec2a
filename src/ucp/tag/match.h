/*
 * Posted receives and unexpected messages. Each queue is a plain list, whose head usually matches.
 * Once a search has to go deep, or the list grows long, it also gets an index for each mask in use,
 * until it next is empty. Without memory for an index, the list still gives the right answer.
 */
#ifndef UCP_TAG_MATCH_H
#define UCP_TAG_MATCH_H

#include <ucp/tag/index.h>

#include <stdint.h>

#define UCP_TAG_UNEXPECTED_INDEXES 8

typedef struct {
    ucs_list_link_t link;
    uint64_t tag;
    uint64_t mask;
    uint64_t order; /* while indexed */
    ucs_list_link_t node;
} ucp_tag_posted_t;

typedef struct ucp_tag_nodes ucp_tag_nodes_t;

typedef struct {
    ucs_list_link_t link;
    uint64_t tag;
    ucp_tag_nodes_t *nodes; /* while indexed */
} ucp_tag_arrived_t;

typedef struct {
    ucs_list_link_t list;
    size_t length;
    ucp_tag_index_t *indexes; /* NULL while it is only a list */
    unsigned num_indexes;
    uint64_t counter; /* orders receives; for messages, picks the index to give up */
} ucp_tag_queue_t;

#define UCP_TAG_LONG_QUEUE 1024

void ucp_tag_posted_index(ucp_tag_queue_t *queue, ucp_tag_posted_t *posted);
void ucp_tag_posted_unindex(ucp_tag_queue_t *queue, ucp_tag_posted_t *posted);
ucp_tag_posted_t *ucp_tag_posted_search(ucp_tag_queue_t *queue, uint64_t tag);

void ucp_tag_arrived_index(ucp_tag_queue_t *queue, ucp_tag_arrived_t *arrived);
void ucp_tag_arrived_unindex(ucp_tag_queue_t *queue, ucp_tag_arrived_t *arrived);
ucp_tag_arrived_t *ucp_tag_arrived_search(ucp_tag_queue_t *queue, uint64_t tag, uint64_t mask);

static UCS_F_ALWAYS_INLINE int ucp_tag_matches(uint64_t tag, uint64_t wanted, uint64_t mask)
{
    return ((tag ^ wanted) & mask) == 0;
}

/* Whether the next receive, once appended, must be given to ucp_tag_posted_index(). */
static UCS_F_ALWAYS_INLINE int ucp_tag_posted_needs_index(const ucp_tag_queue_t *queue)
{
    return queue->length == UCP_TAG_LONG_QUEUE || queue->indexes != NULL;
}

static UCS_F_ALWAYS_INLINE void ucp_tag_posted_append(ucp_tag_queue_t *queue,
                                                      ucp_tag_posted_t *posted)
{
    ucs_list_add_tail(&queue->list, &posted->link);
    queue->length++;
}

static UCS_F_ALWAYS_INLINE void ucp_tag_posted_remove(ucp_tag_queue_t *queue,
                                                      ucp_tag_posted_t *posted)
{
    int is_indexed = queue->indexes != NULL;

    ucs_list_del(&posted->link);
    queue->length--;
    if (ucs_unlikely(is_indexed)) {
        ucp_tag_posted_unindex(queue, posted);
    }
}

/* The oldest receive that takes this tag, or NULL. */
static UCS_F_ALWAYS_INLINE ucp_tag_posted_t *ucp_tag_posted_find(ucp_tag_queue_t *queue,
                                                                 uint64_t tag)
{
    if (queue->length == 0) {
        return NULL;
    }

    ucp_tag_posted_t *first = ucs_list_head(&queue->list, ucp_tag_posted_t, link);
    return ucs_likely(ucp_tag_matches(tag, first->tag, first->mask))
               ? first
               : ucp_tag_posted_search(queue, tag);
}

static UCS_F_ALWAYS_INLINE void ucp_tag_arrived_add(ucp_tag_queue_t *queue,
                                                    ucp_tag_arrived_t *arrived)
{
    ucs_list_add_tail(&queue->list, &arrived->link);
    queue->length++;
    arrived->nodes = NULL;
    if (ucs_unlikely(queue->indexes != NULL)) {
        ucp_tag_arrived_index(queue, arrived);
    }
}

static UCS_F_ALWAYS_INLINE void ucp_tag_arrived_remove(ucp_tag_queue_t *queue,
                                                       ucp_tag_arrived_t *arrived)
{
    ucs_list_del(&arrived->link);
    queue->length--;
    if (ucs_unlikely(queue->indexes != NULL)) {
        ucp_tag_arrived_unindex(queue, arrived);
    }
}

/* The oldest message that a receive would take, or NULL. */
static UCS_F_ALWAYS_INLINE ucp_tag_arrived_t *ucp_tag_arrived_find(ucp_tag_queue_t *queue,
                                                                   uint64_t tag, uint64_t mask)
{
    if (queue->length == 0) {
        return NULL;
    }

    ucp_tag_arrived_t *first = ucs_list_head(&queue->list, ucp_tag_arrived_t, link);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a message leaves the list before it is freed
    return ucp_tag_matches(first->tag, tag, mask) ? first
                                                  : ucp_tag_arrived_search(queue, tag, mask);
}

#endif
