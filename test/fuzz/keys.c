/* Remote keys. Over TCP each is also used, and its owner must keep the access to the window. */
#include "fuzz.h"

#include <ucp/proto/wire.h>
#include <ucp/rma/memory.h>

#define CHECKSUM_AT 4
#define BODY_AT     6
#define WINDOW      256

static node_t far_user, near_user, owner;
static ucp_ep_h far, near;
static window_t private, shared;

void set_up(void)
{
    owner = node_open("shm,tcp", ALL_FEATURES);
    near_user = node_open("shm", ALL_FEATURES);
    far_user = node_open("tcp", ALL_FEATURES);
    near = node_connect(&near_user, &owner.address);
    far = node_connect(&far_user, &owner.address);
    CHECK_OK(window_try_open(&private, &owner, malloc(WINDOW), WINDOW));
    CHECK_OK(window_try_open(&shared, &owner, NULL, WINDOW));
    add_seed((blob_t){0}.bytes, private.key.length);
}

/* The devices' keys follow the rest, with a checksum of their own. */
static ucp_rkey_h unpack(ucp_ep_h ep, const blob_t *sample, const uint8_t *data, size_t size)
{
    blob_t key = damage(sample, data, size);
    char *devices = key.bytes + sample->length;
    size_t count = (uint8_t)key.bytes[BODY_AT + 1] >> 3;
    uint16_t sums[] = {ucp_checksum(key.bytes + BODY_AT, sample->length - BODY_AT),
                       ucp_checksum(devices + sizeof(*sums), count * sizeof(ucp_device_key_t))};
    ucp_rkey_h rkey;

    if (size > CHECKSUM_AT && data[CHECKSUM_AT] % 2 == 0) {
        memcpy(key.bytes + CHECKSUM_AT, &sums[0], sizeof(*sums));
        memcpy(devices, &sums[1], sizeof(*sums));
    }
    return ucp_ep_rkey_unpack(ep, key.bytes, &rkey) == UCS_OK ? rkey : NULL;
}

static void access_both_ends(ucp_rkey_h rkey)
{
    uint64_t word = 1, old;
    ucp_request_param_t fetching = {.op_attr_mask =
                                        UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                    .datatype = ucp_dt_make_contig(sizeof(word)),
                                    .reply_buffer = &old};

    for (int is_last = 0; is_last < 2; is_last++) {
        uint64_t at = rkey->window.address + is_last * (rkey->window.length - sizeof(word));
        bool is_inside = at - (uintptr_t) private.data <= WINDOW - sizeof(word);

        complete(ucp_put_nbx(far, &word, sizeof(word), at, rkey, &plain));
        complete(ucp_atomic_op_nbx(far, UCP_ATOMIC_OP_ADD, &word, 1, at, rkey, &fetching));
        CHECK(complete(ucp_get_nbx(far, &old, sizeof(old), at, rkey, &plain)) != UCS_OK ||
              is_inside);
    }
    complete(ucp_ep_flush_nbx(far, &plain));
}

void try_input(const uint8_t *data, size_t size)
{
    ucp_rkey_h rkey = unpack(far, &private.key, data, size);
    void *pointer;

    if (rkey != NULL) {
        access_both_ends(rkey);
        ucp_rkey_destroy(rkey);
    }

    /* Whatever is mapped must be there to its last byte. */
    rkey = unpack(near, &shared.key, data, size);
    if (rkey != NULL) {
        if (ucp_rkey_ptr(rkey, rkey->window.address + rkey->window.length - 1, &pointer) ==
            UCS_OK) {
            (void)*(volatile char *)pointer;
        }
        ucp_rkey_destroy(rkey);
    }
}
