#include <ucp/dt/iter.h>

#include <ucp/core/context.h>
#include <ucp/dt/stage.h>

#include <stdlib.h>

static ucp_dt_generic_t *generic_of(ucp_datatype_t datatype)
{
    return (ucp_dt_generic_t *)(datatype & ~(ucp_datatype_t)UCP_DATATYPE_CLASS_MASK);
}

ucs_status_t ucp_dt_iter_init_other(ucp_dt_iter_t *iter, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_dt_direction_t direction)
{
    unsigned type = datatype & UCP_DATATYPE_CLASS_MASK;
    const ucp_dt_generic_t *generic = generic_of(datatype);

    ucp_dt_iter_init_bytes(iter, buffer, 0);
    if (type == UCP_DATATYPE_IOV && (buffer != NULL || count == 0)) {
        for (size_t i = 0; i < count; i++) {
            iter->length += ((const ucp_dt_iov_t *)buffer)[i].length;
        }
        iter->entry_offset = 0;
    } else if (type == UCP_DATATYPE_GENERIC && generic != NULL) {
        iter->generic = generic;
        iter->buffer = direction == UCP_DT_PACK
                           ? generic->ops.start_pack(generic->context, buffer, count)
                           : generic->ops.start_unpack(generic->context, (void *)buffer, count);
        iter->length = generic->ops.packed_size(iter->buffer);
    } else if (type == UCP_DATATYPE_CONTIG) {
        return ucp_dt_element_size(datatype) == 0
                   ? UCS_OK
                   : ucp_refuse("the buffer of %zu elements is NULL", count);
    } else {
        return ucp_refuse("datatype 0x%lx is not contiguous, an IOV with entries, or generic",
                          datatype);
    }
    iter->type = type;
    return UCS_OK;
}

ucs_status_t ucp_dt_iter_finish_other(ucp_dt_iter_t *iter, ucs_status_t status)
{
    if (iter->type == UCP_DATATYPE_GENERIC) {
        iter->type = UCP_DATATYPE_CONTIG;
        iter->generic->ops.finish(iter->buffer);
        return status;
    }
    ucp_dt_stage_finish(iter);
    return status == UCS_OK ? iter->status : status;
}

void *ucp_dt_iter_span(ucp_dt_iter_t *iter, size_t *length_p)
{
    *length_p = ucp_dt_iter_left(iter);
    if (*length_p == 0 || iter->type == UCP_DATATYPE_GENERIC) {
        return NULL;
    }
    if (iter->type == UCP_DATATYPE_CONTIG) {
        return iter->buffer + iter->offset;
    }
    if (iter->type & UCP_DT_ON_GPU) {
        return ucp_dt_stage_span(iter, length_p);
    }

    ucp_dt_iov_t *entry = (ucp_dt_iov_t *)iter->buffer;
    for (; iter->entry_offset == entry->length; entry++) {
        iter->entry_offset = 0;
    }
    iter->buffer = (char *)entry;
    *length_p = ucs_min(*length_p, entry->length - iter->entry_offset);
    return (char *)entry->buffer + iter->entry_offset;
}

/* Returns how much a failure has left undone. */
static size_t copy_spans(ucp_dt_iter_t *iter, char *packed, size_t length,
                         ucp_dt_direction_t direction)
{
    void *span;

    for (size_t size; length > 0 && (span = ucp_dt_iter_span(iter, &size)) != NULL;
         length -= size, packed += size) {
        size = ucs_min(size, length);
        if (span != packed) {
            ucs_copy(direction == UCP_DT_PACK ? packed : span,
                     direction == UCP_DT_PACK ? span : packed, size);
        }
        ucp_dt_iter_skip(iter, size);
    }
    return length;
}

size_t ucp_dt_iter_pack(ucp_dt_iter_t *iter, void *dest, size_t max_length)
{
    size_t length = ucs_min(max_length, ucp_dt_iter_left(iter));

    if (iter->type != UCP_DATATYPE_GENERIC) {
        length -= copy_spans(iter, dest, length, UCP_DT_PACK);
    } else if (length > 0) {
        length = ucs_min(length, iter->generic->ops.pack(iter->buffer, iter->offset, dest, length));
        iter->offset += length;
        if (length == 0) {
            iter->status = ucp_refuse("a generic datatype packed %zu bytes of the %zu that it gave "
                                      "as its size",
                                      iter->offset, iter->length);
        }
    }
    return length;
}

ucs_status_t ucp_dt_iter_pack_all(ucp_dt_iter_t *iter, void *dest)
{
    while (ucp_dt_iter_left(iter) > 0 && iter->status == UCS_OK) {
        ucp_dt_iter_pack(iter, (char *)dest + iter->offset, SIZE_MAX);
    }
    return iter->status;
}

void ucp_dt_iter_unpack_other(ucp_dt_iter_t *iter, const void *data, size_t length)
{
    if (iter->type != UCP_DATATYPE_GENERIC) {
        length = copy_spans(iter, (char *)data, length, UCP_DT_UNPACK);
    } else if (length > 0 && iter->status == UCS_OK) {
        iter->status = iter->generic->ops.unpack(iter->buffer, iter->offset, data, length);
    }
    iter->offset += length;
}

ucs_status_t ucp_dt_copy_gpu(void *gpu, ucs_memory_type_t type, void *host, size_t length,
                             ucp_dt_direction_t direction)
{
    ucp_dt_iter_t iter;

    ucp_dt_iter_init_bytes(&iter, gpu, length);
    ucp_dt_iter_set_memory_type(&iter, type, direction);
    copy_spans(&iter, host, length, direction);
    return ucp_dt_iter_finish(&iter, UCS_OK);
}

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p)
{
    if (ops == NULL) {
        return ucp_refuse("a generic datatype needs its operations");
    }

    ucp_dt_generic_t *generic = malloc(sizeof(*generic));
    if (generic == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *generic = (ucp_dt_generic_t){*ops, context};
    *datatype_p = (uintptr_t)generic + UCP_DATATYPE_GENERIC;
    return UCS_OK; // NOLINT(clang-analyzer-unix.Malloc): the datatype holds it
}

void ucp_dt_destroy(ucp_datatype_t datatype)
{
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC) {
        free(generic_of(datatype));
    }
}

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr)
{
    const void *buffer = UCP_PARAM(attr, UCP_DATATYPE_ATTR_FIELD_BUFFER, buffer, NULL);
    size_t count = UCP_PARAM(attr, UCP_DATATYPE_ATTR_FIELD_COUNT, count, 1);
    ucp_dt_iter_t iter;

    if (!(attr->field_mask & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE)) {
        return UCS_OK;
    }
    if (!ucp_dt_is_contig(datatype) && buffer == NULL) {
        return ucp_refuse("the size of datatype 0x%lx cannot be known without a buffer", datatype);
    }

    if (ucp_dt_is_contig(datatype)) {
        attr->packed_size = count * ucp_dt_element_size(datatype);
        return UCS_OK;
    }

    ucs_status_t status = ucp_dt_iter_init(&iter, buffer, count, datatype, UCP_DT_PACK);
    if (status == UCS_OK) {
        attr->packed_size = iter.length;
        ucp_dt_iter_finish(&iter, UCS_OK);
    }
    return status;
}
