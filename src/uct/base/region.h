/* Memory that other processes on this host can map. */
#ifndef UCT_BASE_REGION_H
#define UCT_BASE_REGION_H

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

#define UCT_REGION_PRIVATE (-1)

/* How a peer finds a buffer. It travels in messages and keys. */
typedef struct uct_region {
    uint64_t address;
    uint64_t segment_offset;
    int64_t segment; /* or UCT_REGION_PRIVATE */
} uct_region_t;

typedef struct uct_attachment uct_attachment_t;

typedef struct uct_mapping {
    void *address;
    uct_attachment_t *attachment; /* NULL for this process's own memory */
} uct_mapping_t;

static inline uct_region_t uct_region_at(const uct_region_t *region, size_t offset)
{
    return (uct_region_t){region->address + offset, region->segment_offset + offset,
                          region->segment};
}

/* Zeroed, whole pages; at *address_p, in place of what was there, unless that is NULL. */
ucs_status_t uct_region_alloc(size_t length, void **address_p);
void uct_region_free(void *address);

/* Any buffer can be described; one within uct_region_alloc()'s memory can also be mapped. */
uct_region_t uct_region_describe(const void *address, size_t length);

/* Whether a range is in an allocation. The process's one watcher hears of each before it is freed.
 */
typedef void (*uct_region_watcher_t)(void *address, size_t length);
int uct_region_watch(const void *address, size_t length, uct_region_watcher_t on_free);

ucs_status_t uct_region_map(const uct_region_t *region, size_t length, uct_mapping_t *mapping);
void uct_region_unmap(const uct_mapping_t *mapping);

/* Where region lies in a mapping's segment, or NULL if it is in another or overruns it. */
void *uct_region_locate(const uct_mapping_t *mapping, const uct_region_t *region, size_t length);

#endif
