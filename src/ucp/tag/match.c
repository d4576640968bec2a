#include <ucp/tag/match.h>

#include <stdlib.h>

#define SHORT_SEARCH  32
#define SPARE_INDEXES 8 /* emptied indexes of receives are kept while there are no more */

/* An unexpected message is in every index, since any receive may want it. */
struct ucp_tag_nodes {
    ucs_list_link_t in_index[UCP_TAG_UNEXPECTED_INDEXES];
    ucp_tag_arrived_t *arrived;
};

static void drop_indexes(ucp_tag_queue_t *queue)
{
    for (unsigned i = 0; i < queue->num_indexes; i++) {
        ucp_tag_index_clear(&queue->indexes[i]);
    }
    free(queue->indexes);
    queue->indexes = NULL;
    queue->num_indexes = 0;
}

static ucp_tag_index_t *find_index(const ucp_tag_queue_t *queue, uint64_t mask)
{
    for (unsigned i = 0; i < queue->num_indexes; i++) {
        if (queue->indexes[i].mask == mask) {
            return &queue->indexes[i];
        }
    }
    return NULL;
}

static ucp_tag_index_t *add_index(ucp_tag_queue_t *queue, uint64_t mask)
{
    ucp_tag_index_t *indexes =
        reallocarray(queue->indexes, queue->num_indexes + 1, sizeof(*indexes));

    if (indexes == NULL) {
        return NULL;
    }
    queue->indexes = indexes;
    indexes[queue->num_indexes] = (ucp_tag_index_t){.mask = mask};
    return &indexes[queue->num_indexes++];
}

static int index_posted(ucp_tag_queue_t *queue, ucp_tag_posted_t *posted)
{
    ucp_tag_index_t *index = find_index(queue, posted->mask);

    posted->order = queue->counter++;
    if ((index == NULL && (index = add_index(queue, posted->mask)) == NULL) ||
        !ucp_tag_index_add(index, posted->tag, &posted->node)) {
        drop_indexes(queue);
        return 0;
    }
    return 1;
}

static void index_all_posted(ucp_tag_queue_t *queue)
{
    ucp_tag_posted_t *posted;

    ucs_list_for_each(posted, &queue->list, link) {
        if (!index_posted(queue, posted)) {
            return;
        }
    }
}

void ucp_tag_posted_index(ucp_tag_queue_t *queue, ucp_tag_posted_t *posted)
{
    if (queue->num_indexes == 0) {
        index_all_posted(queue);
    } else {
        index_posted(queue, posted);
    }
}

void ucp_tag_posted_unindex(ucp_tag_queue_t *queue, ucp_tag_posted_t *posted)
{
    ucp_tag_index_t *index = find_index(queue, posted->mask);

    ucp_tag_index_remove(index, posted->tag, &posted->node);
    if (queue->length == 0) {
        drop_indexes(queue);
    } else if (index->num_keys == 0 && queue->num_indexes > SPARE_INDEXES) {
        ucp_tag_index_clear(index);
        *index = queue->indexes[--queue->num_indexes];
    }
}

ucp_tag_posted_t *ucp_tag_posted_search(ucp_tag_queue_t *queue, uint64_t tag)
{
    ucp_tag_posted_t *best = NULL;

    if (queue->num_indexes == 0) {
        size_t depth = 0;

        ucs_list_for_each(best, &queue->list, link) {
            if (ucp_tag_matches(tag, best->tag, best->mask)) {
                break;
            }
            depth++;
        }
        if (depth > SHORT_SEARCH) {
            index_all_posted(queue);
        }
        return best;
    }

    for (unsigned i = 0; i < queue->num_indexes; i++) {
        ucs_list_link_t *node = ucp_tag_index_oldest(&queue->indexes[i], tag);
        ucp_tag_posted_t *posted = node ? ucs_container_of(node, ucp_tag_posted_t, node) : NULL;

        if (posted != NULL && (best == NULL || posted->order < best->order)) {
            best = posted;
        }
    }
    return best;
}

static void drop_arrived_indexes(ucp_tag_queue_t *queue)
{
    ucp_tag_arrived_t *arrived;

    ucs_list_for_each(arrived, &queue->list, link) {
        free(arrived->nodes);
        arrived->nodes = NULL;
    }
    drop_indexes(queue);
}

static int index_arrived(ucp_tag_queue_t *queue, size_t number, ucp_tag_arrived_t *arrived)
{
    if (arrived->nodes == NULL && (arrived->nodes = malloc(sizeof(*arrived->nodes))) != NULL) {
        arrived->nodes->arrived = arrived;
    }
    if (arrived->nodes == NULL || !ucp_tag_index_add(&queue->indexes[number], arrived->tag,
                                                     &arrived->nodes->in_index[number])) {
        drop_arrived_indexes(queue);
        return 0;
    }
    return 1;
}

void ucp_tag_arrived_index(ucp_tag_queue_t *queue, ucp_tag_arrived_t *arrived)
{
    for (unsigned i = 0; i < queue->num_indexes; i++) {
        index_arrived(queue, i, arrived);
    }
}

void ucp_tag_arrived_unindex(ucp_tag_queue_t *queue, ucp_tag_arrived_t *arrived)
{
    for (unsigned i = 0; i < queue->num_indexes; i++) {
        ucp_tag_index_remove(&queue->indexes[i], arrived->tag, &arrived->nodes->in_index[i]);
    }
    free(arrived->nodes);
    if (queue->length == 0) {
        drop_indexes(queue);
    }
}

static void index_all_arrived(ucp_tag_queue_t *queue, uint64_t mask)
{
    ucp_tag_arrived_t *arrived;
    ucp_tag_index_t *index;

    if (queue->num_indexes == UCP_TAG_UNEXPECTED_INDEXES) {
        index = &queue->indexes[queue->counter++ % UCP_TAG_UNEXPECTED_INDEXES];
        index->mask = mask;
        ucp_tag_index_clear(index);
    } else if ((index = add_index(queue, mask)) == NULL) {
        return;
    }
    ucs_list_for_each(arrived, &queue->list, link) {
        if (!index_arrived(queue, index - queue->indexes, arrived)) {
            return;
        }
    }
}

ucp_tag_arrived_t *ucp_tag_arrived_search(ucp_tag_queue_t *queue, uint64_t tag, uint64_t mask)
{
    const ucp_tag_index_t *index = find_index(queue, mask);
    ucp_tag_arrived_t *arrived;
    size_t depth = 0;

    if (index != NULL) {
        ucs_list_link_t *node = ucp_tag_index_oldest(index, tag);
        return node ? ((ucp_tag_nodes_t *)(node - (index - queue->indexes)))->arrived : NULL;
    }

    ucs_list_for_each(arrived, &queue->list, link) {
        if (ucp_tag_matches(arrived->tag, tag, mask)) {
            break;
        }
        depth++;
    }
    if (depth > SHORT_SEARCH) {
        index_all_arrived(queue, mask);
    }
    return arrived;
}
