#include <uct/base/region.h>

#include <ucs/debug/log.h>
#include <uct/base/segment.h>

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Another process's segment, mapped once however many keys and links use it. */
struct uct_attachment {
    uct_segment_t segment;
    unsigned users;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *allocations; /* uct_segment_t, by address range */
static void *attachments; /* uct_attachment_t, by id */
static atomic_size_t num_allocations;
static uct_region_watcher_t watcher;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

static int compare_ranges(const void *left, const void *right)
{
    const uct_segment_t *a = left, *b = right;

    if ((uintptr_t)a->address + a->length <= (uintptr_t)b->address) {
        return -1;
    }
    return (uintptr_t)b->address + b->length <= (uintptr_t)a->address;
}

static int compare_ids(const void *left, const void *right)
{
    const uct_attachment_t *a = left, *b = right;

    return (a->segment.id > b->segment.id) - (a->segment.id < b->segment.id);
}

static uct_segment_t *find_allocation(const void *address)
{
    uct_segment_t key = {.address = (void *)address, .length = 1};
    uct_segment_t **node = tfind(&key, &allocations, compare_ranges);

    return node ? *node : NULL;
}

ucs_status_t uct_region_alloc(size_t length, void **address_p)
{
    uct_segment_t range = {.address = *address_p, .length = length};
    uct_segment_t *segment = malloc(sizeof(*segment));
    ucs_status_t status;

    if (segment == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    lock();
    if (*address_p != NULL && tfind(&range, &allocations, compare_ranges) != NULL) {
        status = UCS_ERR_ALREADY_EXISTS;
    } else if ((status = uct_segment_create(length, *address_p, 0, segment)) != UCS_OK) {
        ucs_diag("cannot make a shared segment of %zu bytes: %m", length);
    } else if (tsearch(segment, &allocations, compare_ranges) == NULL) {
        uct_segment_detach(segment);
        status = UCS_ERR_NO_MEMORY;
    } else {
        num_allocations++;
        *address_p = segment->address;
    }
    unlock();

    if (status != UCS_OK) {
        free(segment);
    }
    return status;
}

void uct_region_free(void *address)
{
    lock();
    uct_segment_t *segment = find_allocation(address);
    if (segment != NULL) {
        tdelete(segment, &allocations, compare_ranges);
        num_allocations--;
        if (watcher != NULL) {
            watcher(segment->address, segment->length);
        }
        /* Peers may stay attached for long, which must not keep the pages. */
        if (uct_segment_is_mine(segment)) {
            madvise(segment->address, segment->length, MADV_REMOVE);
        }
        uct_segment_detach(segment);
        free(segment);
    }
    unlock();
}

uct_region_t uct_region_describe(const void *address, size_t length)
{
    uct_region_t region = {(uintptr_t)address, 0, UCT_REGION_PRIVATE};

    if (atomic_load_explicit(&num_allocations, memory_order_relaxed) == 0) {
        return region;
    }

    lock();
    const uct_segment_t *segment = find_allocation(address);
    if (segment != NULL) {
        size_t offset = UCS_PTR_BYTE_DIFF(segment->address, address);
        if (length <= segment->length - offset) {
            region.segment = segment->id;
            region.segment_offset = offset;
        }
    }
    unlock();
    return region;
}

int uct_region_watch(const void *address, size_t length, uct_region_watcher_t on_free)
{
    lock();
    watcher = on_free;
    unlock();
    return uct_region_describe(address, length).segment != UCT_REGION_PRIVATE;
}

static uct_attachment_t *attach(int id)
{
    uct_attachment_t key = {.segment.id = id};
    uct_attachment_t **node = tfind(&key, &attachments, compare_ids);

    if (node != NULL) {
        (*node)->users++;
        return *node;
    }

    uct_attachment_t *attachment = calloc(1, sizeof(*attachment));
    if (attachment == NULL) {
        return NULL;
    }
    if (uct_segment_attach(id, &attachment->segment) != UCS_OK ||
        tsearch(attachment, &attachments, compare_ids) == NULL) {
        uct_segment_detach(&attachment->segment);
        free(attachment);
        return NULL;
    }
    attachment->users = 1;
    return attachment;
}

ucs_status_t uct_region_map(const uct_region_t *region, size_t length, uct_mapping_t *mapping)
{
    *mapping = (uct_mapping_t){NULL, NULL};
    if (region->segment == UCT_REGION_PRIVATE) {
        return UCS_ERR_UNSUPPORTED;
    }

    lock();
    mapping->attachment = attach((int)region->segment);
    unlock();

    mapping->address = uct_region_locate(mapping, region, length);
    if (mapping->address == NULL) {
        uct_region_unmap(mapping);
        mapping->attachment = NULL;
        return UCS_ERR_UNSUPPORTED;
    }
    return UCS_OK;
}

void uct_region_unmap(const uct_mapping_t *mapping)
{
    uct_attachment_t *attachment = mapping->attachment;

    if (attachment == NULL) {
        return;
    }
    lock();
    if (--attachment->users == 0) {
        tdelete(attachment, &attachments, compare_ids);
        uct_segment_detach(&attachment->segment);
        free(attachment);
    }
    unlock();
}

void *uct_region_locate(const uct_mapping_t *mapping, const uct_region_t *region, size_t length)
{
    if (mapping->attachment == NULL) {
        return NULL;
    }

    const uct_segment_t *segment = &mapping->attachment->segment;
    if (segment->id != region->segment || region->segment_offset > segment->length ||
        length > segment->length - region->segment_offset) {
        return NULL;
    }
    return (char *)segment->address + region->segment_offset;
}
