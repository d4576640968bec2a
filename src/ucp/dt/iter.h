/* A position in a user's data of any datatype, seen as packed bytes. */
#ifndef UCP_DT_ITER_H
#define UCP_DT_ITER_H

#include <ucp/api/ucp.h>
#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>
#include <uct/base/gpu.h>

typedef struct ucp_dt_generic {
    ucp_generic_dt_ops_t ops;
    void *context;
} ucp_dt_generic_t;

/* Added to the type of an iterator whose data, or some of it, the CPU must not touch. */
#define UCP_DT_ON_GPU UCS_BIT(UCP_DATATYPE_SHIFT)

typedef struct ucp_dt_stage ucp_dt_stage_t;

typedef struct ucp_dt_iter {
    char *buffer;  /* the data, the IOV entry in hand, or a generic type's state */
    size_t length; /* packed */
    size_t offset;
    union {
        size_t entry_offset;
        const ucp_dt_generic_t *generic;
        ucp_dt_stage_t *stage;
    };
    uint8_t type;        /* enum ucp_dt_type, and UCP_DT_ON_GPU */
    ucs_status_t status; /* the first failure of a generic type or of the GPU */
    uint8_t memory_type; /* these two only with UCP_DT_ON_GPU */
    uint8_t direction;
} ucp_dt_iter_t;

typedef enum {
    UCP_DT_PACK,
    UCP_DT_UNPACK
} ucp_dt_direction_t;

static UCS_F_ALWAYS_INLINE ucp_datatype_t ucp_param_datatype(const ucp_request_param_t *param)
{
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE ? param->datatype
                                                            : ucp_dt_make_contig(1);
}

static UCS_F_ALWAYS_INLINE ucs_memory_type_t ucp_param_memory_type(const ucp_request_param_t *param)
{
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE ? param->memory_type
                                                               : UCS_MEMORY_TYPE_UNKNOWN;
}

/* Whether a call's buffer is known to be in host memory without asking. */
static UCS_F_ALWAYS_INLINE int ucp_param_is_host(const ucp_request_param_t *param)
{
    return ucs_likely(!(param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) &&
                      !uct_gpu_may_be_in_use()) ||
           ucp_param_memory_type(param) == UCS_MEMORY_TYPE_HOST;
}

/* Refuses, by name, a type that the context lacks. UCS_MEMORY_TYPE_UNKNOWN passes. */
ucs_status_t ucp_memory_type_check(const struct ucp_context *context, ucs_memory_type_t type);

/* The hint has passed that check. */
ucs_memory_type_t ucp_memory_type_of(const struct ucp_context *context, ucs_memory_type_t hint,
                                     const void *buffer);

static UCS_F_ALWAYS_INLINE int ucp_dt_is_contig(ucp_datatype_t datatype)
{
    return (datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG;
}

/* Contiguous, and with somewhere for its bytes to be. */
static UCS_F_ALWAYS_INLINE int ucp_dt_is_plain(ucp_datatype_t datatype, const void *buffer,
                                               size_t count)
{
    return ucp_dt_is_contig(datatype) && (ucs_likely(buffer != NULL) || count == 0);
}

static UCS_F_ALWAYS_INLINE size_t ucp_dt_element_size(ucp_datatype_t datatype)
{
    return datatype >> UCP_DATATYPE_SHIFT;
}

static UCS_F_ALWAYS_INLINE void ucp_dt_iter_init_bytes(ucp_dt_iter_t *iter, const void *buffer,
                                                       size_t length)
{
    iter->buffer = (char *)buffer;
    iter->length = length;
    iter->offset = 0;
    iter->type = UCP_DATATYPE_CONTIG;
    iter->status = UCS_OK;
}

ucs_status_t ucp_dt_iter_init_other(ucp_dt_iter_t *iter, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_dt_direction_t direction);

/* For host memory. Leaves an iterator that can be finished, even if it fails. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_dt_iter_init(ucp_dt_iter_t *iter, const void *buffer,
                                                         size_t count, ucp_datatype_t datatype,
                                                         ucp_dt_direction_t direction)
{
    if (ucs_unlikely(!ucp_dt_is_plain(datatype, buffer, count))) {
        return ucp_dt_iter_init_other(iter, buffer, count, datatype, direction);
    }
    ucp_dt_iter_init_bytes(iter, buffer, count * ucp_dt_element_size(datatype));
    return UCS_OK;
}

/* For a new iterator. */
static UCS_F_ALWAYS_INLINE void ucp_dt_iter_set_memory_type(ucp_dt_iter_t *iter,
                                                            ucs_memory_type_t type,
                                                            ucp_dt_direction_t direction)
{
    if (ucs_unlikely(type != UCS_MEMORY_TYPE_HOST)) {
        iter->type |= UCP_DT_ON_GPU;
        iter->stage = NULL;
        iter->memory_type = type;
        iter->direction = direction;
    }
}

ucs_status_t ucp_dt_iter_detect(ucp_dt_iter_t *iter, const struct ucp_context *context,
                                ucs_memory_type_t hint, ucp_dt_direction_t direction);

static inline ucs_memory_type_t ucp_dt_iter_memory_type(const ucp_dt_iter_t *iter)
{
    return iter->type & UCP_DT_ON_GPU ? iter->memory_type : UCS_MEMORY_TYPE_HOST;
}

/* Whether all its data is at iter->buffer. The bare type UCP_DATATYPE_CONTIG also says "host". */
static inline int ucp_dt_iter_is_contig(const ucp_dt_iter_t *iter)
{
    return ucp_dt_is_contig(iter->type);
}

ucs_status_t ucp_dt_iter_finish_other(ucp_dt_iter_t *iter, ucs_status_t status);

/* Data reaches a GPU only now. Returns the status, or the failure that takes its place. */
static UCS_F_ALWAYS_INLINE ucs_status_t ucp_dt_iter_finish(ucp_dt_iter_t *iter, ucs_status_t status)
{
    return ucs_unlikely(iter->type >= UCP_DATATYPE_GENERIC) ? ucp_dt_iter_finish_other(iter, status)
                                                            : status;
}

static UCS_F_ALWAYS_INLINE size_t ucp_dt_iter_left(const ucp_dt_iter_t *iter)
{
    return iter->length - iter->offset;
}

/* Host memory for the position, and how much; NULL for a generic type, a failure or the end. */
void *ucp_dt_iter_span(ucp_dt_iter_t *iter, size_t *length_p);

/* Moves on within that span. */
static inline void ucp_dt_iter_skip(ucp_dt_iter_t *iter, size_t length)
{
    iter->offset += length;
    if (iter->type == UCP_DATATYPE_IOV) {
        iter->entry_offset += length;
    }
}

/* Returns how many bytes it packed. A generic type may stop short; at 0, it has failed. */
size_t ucp_dt_iter_pack(ucp_dt_iter_t *iter, void *dest, size_t max_length);
ucs_status_t ucp_dt_iter_pack_all(ucp_dt_iter_t *iter, void *dest);

void ucp_dt_iter_unpack_other(ucp_dt_iter_t *iter, const void *data, size_t length);

/* Takes what fits, and returns how much that was. Data that is already in place is not copied. */
static UCS_F_ALWAYS_INLINE size_t ucp_dt_iter_unpack(ucp_dt_iter_t *iter, const void *data,
                                                     size_t length)
{
    length = ucs_min(length, ucp_dt_iter_left(iter));
    if (ucs_unlikely(iter->type != UCP_DATATYPE_CONTIG)) {
        ucp_dt_iter_unpack_other(iter, data, length);
        return length;
    }

    void *dest = UCS_PTR_BYTE_OFFSET(iter->buffer, iter->offset);
    if (dest != data) {
        ucs_copy(dest, data, length);
    }
    iter->offset += length;
    return length;
}

ucs_status_t ucp_dt_copy_gpu(void *gpu, ucs_memory_type_t type, void *host, size_t length,
                             ucp_dt_direction_t direction);

/* These two copy all at once, from or to memory of any type. */

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_dt_read(void *dest, const void *source,
                                                    ucs_memory_type_t type, size_t length)
{
    if (ucs_unlikely(type != UCS_MEMORY_TYPE_HOST)) {
        return ucp_dt_copy_gpu((void *)source, type, dest, length, UCP_DT_PACK);
    }
    ucs_copy(dest, source, length);
    return UCS_OK;
}

static UCS_F_ALWAYS_INLINE ucs_status_t ucp_dt_write(void *dest, ucs_memory_type_t type,
                                                     const void *source, size_t length)
{
    if (ucs_unlikely(type != UCS_MEMORY_TYPE_HOST)) {
        return ucp_dt_copy_gpu(dest, type, (void *)source, length, UCP_DT_UNPACK);
    }
    ucs_copy(dest, source, length);
    return UCS_OK;
}

#endif
