/* Memory keys and UMEMs: which addresses the device may touch, and how. */
#include "memory.h"

enum {
    MAX_INDIRECTION = 4
};

struct access {
    struct buffer *buffer;
    uint32_t pd;
    struct violation *violation;
};

uint64_t umem_address(struct context *context, uint32_t id, uint64_t offset, uint64_t length,
                      struct object **object)
{
    struct umem *umem = object_find(context, KIND_UMEM, id);

    if (umem == NULL) {
        return 0;
    }
    if (offset > umem->length || length > umem->length - offset) {
        refuse(context, RULE_QUEUE_MEMORY,
               "%" PRIu64 " bytes at offset %" PRIu64 " do not fit UMEM %#x of %" PRIu64 " bytes",
               length, offset, id, umem->length);
        return 0;
    }
    *object = &umem->object;
    return umem->address + offset;
}

static void mkey_finish(struct object *object)
{
    const struct mkey *mkey = (struct mkey *)object;

    object->context->registered_bytes -= mkey->piece_count ? 0 : mkey->length;
}

struct mkey *mkey_create(struct context *context, struct object *pd, unsigned piece_count)
{
    struct mkey *mkey =
        object_create(context, KIND_MKEY, sizeof(*mkey) + piece_count * sizeof(mkey->pieces[0]));

    object_use(&mkey->object, pd);
    mkey->object.finish = mkey_finish;
    mkey->key = mkey->object.number << 8;
    mkey->pd = pd->number;
    mkey->piece_count = piece_count;
    return mkey;
}

const char *right_name(unsigned rights)
{
    return rights & IBV_ACCESS_REMOTE_ATOMIC  ? "remote atomics"
           : rights & IBV_ACCESS_REMOTE_WRITE ? "remote writes"
           : rights & IBV_ACCESS_REMOTE_READ  ? "remote reads"
                                              : "local writes";
}

static const struct mkey *check(const struct access *access, uint32_t key, uint64_t address,
                                uint64_t length, unsigned rights)
{
    const struct mkey *mkey = object_on(access->buffer->context->device, KIND_MKEY, key >> 8);

    if (mkey == NULL || mkey->key != key) {
        violate(access->violation, RULE_KEY, "key %#x does not exist", key);
    } else if (mkey->pd != access->pd) {
        violate(access->violation, RULE_KEY, "key %#x is of PD %#x, and the queue of PD %#x", key,
                mkey->pd, access->pd);
    } else if (rights & ~mkey->rights) {
        violate(access->violation, RULE_RIGHTS, "key %#x does not allow %s", key,
                right_name(rights));
    } else if (address < mkey->start || length > mkey->length ||
               address - mkey->start > mkey->length - length) {
        violate(access->violation, RULE_BOUNDS,
                "%" PRIu64 " bytes at %#" PRIx64 " leave key %#x, which has %" PRIu64
                " bytes at %#" PRIx64,
                length, address, key, mkey->length, mkey->start);
    } else {
        return mkey;
    }
    return NULL;
}

static bool translate(const struct access *access, uint32_t key, uint64_t address, uint64_t length,
                      unsigned rights, unsigned depth)
{
    const struct mkey *mkey = check(access, key, address, length, rights);

    if (mkey == NULL) {
        return false;
    }
    uint64_t offset = address - mkey->start;
    if (mkey->piece_count == 0) {
        return buffer_add(access->buffer, mkey->address + offset, length) ||
               violate(access->violation, RULE_WQE_SIZE, "a message has too many pieces");
    }
    if (depth == MAX_INDIRECTION) {
        return violate(access->violation, RULE_KEY, "key %#x is nested too deeply", key);
    }

    /* The outer key holds the remote rights. Its pieces need only be writable. */
    rights = rights & ~IBV_ACCESS_REMOTE_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
    for (unsigned i = 0; i < mkey->piece_count && length > 0; i++) {
        const struct mkey_piece *piece = &mkey->pieces[i];
        uint64_t skip = MIN(offset, piece->length), take = MIN(length, piece->length - skip);

        if (take > 0 &&
            !translate(access, piece->key, piece->address + skip, take, rights, depth + 1)) {
            return false;
        }
        offset -= skip;
        length -= take;
    }
    return length == 0 ||
           violate(access->violation, RULE_BOUNDS, "key %#x is longer than its pieces", key);
}

bool buffer_add_keyed(struct buffer *buffer, uint32_t pd, uint32_t key, uint64_t address,
                      uint64_t length, unsigned rights, struct violation *violation)
{
    return length == 0 ||
           translate(&(struct access){buffer, pd, violation}, key, address, length, rights, 0);
}

bool buffer_add_segment(struct buffer *buffer, uint32_t pd, const struct mlx5_wqe_data_seg *segment,
                        uint64_t limit, unsigned rights, struct violation *violation)
{
    uint64_t length = segment->byte_count ? be32toh(segment->byte_count) : 1ULL << 31;

    return buffer_add_keyed(buffer, pd, be32toh(segment->lkey), be64toh(segment->addr),
                            MIN(length, limit), rights, violation);
}
