/* A position in a user's data of any datatype, seen as packed bytes. */
#ifndef UCP_DT_ITER_H
#define UCP_DT_ITER_H

#include <ucp/api/ucp.h>
#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>

typedef struct ucp_dt_generic {
    ucp_generic_dt_ops_t ops;
    void *context;
} ucp_dt_generic_t;

typedef struct ucp_dt_iter {
    char *buffer;  /* the data, the IOV entry in hand, or a generic type's state */
    size_t length; /* packed */
    size_t offset;
    union {
        size_t entry_offset;
        const ucp_dt_generic_t *generic;
    };
    uint8_t type;        /* enum ucp_dt_type */
    ucs_status_t status; /* the first failure of a generic type */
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

/* Leaves an iterator that can be finished, even if it fails. */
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

static UCS_F_ALWAYS_INLINE void ucp_dt_iter_finish(ucp_dt_iter_t *iter)
{
    if (ucs_unlikely(iter->type == UCP_DATATYPE_GENERIC)) {
        iter->type = UCP_DATATYPE_CONTIG;
        iter->generic->ops.finish(iter->buffer);
    }
}

static UCS_F_ALWAYS_INLINE size_t ucp_dt_iter_left(const ucp_dt_iter_t *iter)
{
    return iter->length - iter->offset;
}

/* The plain memory at the position, and how much of it; NULL for a generic type or at the end. */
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

#endif
