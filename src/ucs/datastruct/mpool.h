#ifndef UCS_MPOOL_H_
#define UCS_MPOOL_H_

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

BEGIN_C_DECLS

/*
 * A pool of equal objects for one thread at a time. It takes memory in chunks and keeps it until
 * cleanup. Each object follows a one-word header, and keeps its contents from one use to the next.
 */
typedef struct ucs_mpool ucs_mpool_t;
struct ucs_string_buffer;

/** The header of an object. */
typedef union ucs_mpool_elem {
    union ucs_mpool_elem *next; /**< While free */
    ucs_mpool_t *mpool;         /**< While in use */
} ucs_mpool_elem_t;

typedef struct ucs_mpool_chunk {
    struct ucs_mpool_chunk *next;
    void *elems;
    unsigned num_elems;
} ucs_mpool_chunk_t;

/** Allocates *size_p bytes or more, and stores how many. */
typedef ucs_status_t (*ucs_mpool_chunk_alloc_func_t)(ucs_mpool_t *mp, size_t *size_p,
                                                     void **chunk_p);
typedef void (*ucs_mpool_chunk_release_func_t)(ucs_mpool_t *mp, void *chunk);
typedef void (*ucs_mpool_obj_init_func_t)(ucs_mpool_t *mp, void *obj, void *chunk);
typedef void (*ucs_mpool_obj_cleanup_func_t)(ucs_mpool_t *mp, void *obj);
typedef void (*ucs_mpool_obj_str_func_t)(ucs_mpool_t *mp, void *obj,
                                         struct ucs_string_buffer *strb);

/** Any of these may be NULL. Without the first two, chunks come from malloc. */
typedef struct ucs_mpool_ops {
    ucs_mpool_chunk_alloc_func_t chunk_alloc;
    ucs_mpool_chunk_release_func_t chunk_release;
    ucs_mpool_obj_init_func_t obj_init;       /**< Once for each object of a new chunk */
    ucs_mpool_obj_cleanup_func_t obj_cleanup; /**< For each free object, at the pool's cleanup */
    ucs_mpool_obj_str_func_t obj_str;         /**< Never called */
} ucs_mpool_ops_t;

typedef struct ucs_mpool_data {
    size_t elem_size; /**< Counts the header, as align_offset does */
    size_t alignment;
    size_t align_offset;
    double grow_factor;
    size_t max_chunk_size;
    unsigned elems_per_chunk; /**< Of the next chunk */
    unsigned quota;           /**< Objects that may still be created */
    int malloc_safe;
    ucs_mpool_elem_t *tail;
    ucs_mpool_chunk_t *chunks;
    const ucs_mpool_ops_t *ops;
    char *name;
} ucs_mpool_data_t;

/** Must stay at one address while it has objects in use. */
struct ucs_mpool {
    ucs_mpool_elem_t *freelist;
    ucs_mpool_data_t *data;
};

typedef struct ucs_mpool_params {
    size_t priv_size;           /**< Bytes behind ucs_mpool_priv() */
    size_t elem_size;           /**< Bytes in an object */
    size_t align_offset;        /**< The byte of an object that is aligned */
    size_t alignment;           /**< A power of two; 64 by default */
    int malloc_safe;            /**< Nonzero keeps the pool from logging as it grows */
    unsigned elems_per_chunk;   /**< Objects in the first chunk; 8 by default */
    size_t max_chunk_size;      /**< 1 MiB by default, though a chunk always fits one object */
    unsigned max_elems;         /**< UINT_MAX, the default, sets no limit */
    double grow_factor;         /**< Each chunk over the one before; 2 by default */
    const ucs_mpool_ops_t *ops; /**< Outlives the pool, or is NULL */
    const char *name;
} ucs_mpool_params_t;

/** Fills in the defaults, after which only elem_size must be set. */
void ucs_mpool_params_reset(ucs_mpool_params_t *params);

/** Allocates no chunk yet. */
ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *mp);

/** Frees every chunk. With @a leak_check, warns if objects were still in use. */
void ucs_mpool_cleanup(ucs_mpool_t *mp, int leak_check);

void *ucs_mpool_priv(ucs_mpool_t *mp);

/** Whether all of max_elems are in use. */
int ucs_mpool_is_empty(ucs_mpool_t *mp);

/** Returns NULL when memory or max_elems runs out. */
void *ucs_mpool_get(ucs_mpool_t *mp);
void ucs_mpool_put(void *obj);

/** Adds a chunk of @a num_elems objects, as far as max_elems and memory allow. */
void ucs_mpool_grow(ucs_mpool_t *mp, unsigned num_elems);

/** The slow half of ucs_mpool_get_inline(). */
void *ucs_mpool_get_grow(ucs_mpool_t *mp);

ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p);
void ucs_mpool_chunk_free(ucs_mpool_t *mp, void *chunk);

/** Like the pair above, but a chunk of 2 MiB or more asks for transparent huge pages. */
ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p);
void ucs_mpool_hugetlb_free(ucs_mpool_t *mp, void *chunk);

/* Lets ASan catch the use of a free object, except where obj_init gave it lasting state. */
static inline void ucs_mpool_poison(ucs_mpool_t *mp, void *obj, int is_free)
{
#ifdef __SANITIZE_ADDRESS__
    size_t size = mp->data->elem_size - sizeof(ucs_mpool_elem_t);

    if (!is_free) {
        ASAN_UNPOISON_MEMORY_REGION(obj, size);
    } else if (mp->data->ops->obj_init == NULL) {
        ASAN_POISON_MEMORY_REGION(obj, size);
    }
#else
    (void)mp, (void)obj, (void)is_free;
#endif
}

/** The pool of an object that is in use. */
static inline ucs_mpool_t *ucs_mpool_obj_owner(void *obj)
{
    return ((ucs_mpool_elem_t *)obj)[-1].mpool;
}

static inline void *ucs_mpool_get_inline(ucs_mpool_t *mp)
{
    ucs_mpool_elem_t *header = mp->freelist;

    if (ucs_unlikely(header == NULL)) {
        return ucs_mpool_get_grow(mp);
    }
    mp->freelist = header->next;
    header->mpool = mp;
    ucs_mpool_poison(mp, header + 1, 0);
    return header + 1;
}

static inline void ucs_mpool_put_inline(void *obj)
{
    ucs_mpool_elem_t *header = (ucs_mpool_elem_t *)obj - 1;
    ucs_mpool_t *mp = header->mpool;

    header->next = mp->freelist;
    mp->freelist = header;
    ucs_mpool_poison(mp, obj, 1);
}

END_C_DECLS

#endif
