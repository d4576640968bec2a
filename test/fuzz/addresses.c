/* Worker addresses. Most are given a right length and checksum, so that their parts are parsed. */
#include "fuzz.h"

#include <ucp/wireup/wireup.h>

#define LENGTH_AT   4
#define CHECKSUM_AT 8
#define BODY_AT     10

static node_t callers[4], callee;

void set_up(void)
{
    static const char *const transports[] = {"self,shm,tcp", "tcp", "rc", "dc"};

    callee = node_open("self,shm,rc,dc,tcp", UCP_FEATURE_TAG);
    for (size_t i = 0; i < ucs_static_array_size(callers); i++) {
        callers[i] = node_open(transports[i], UCP_FEATURE_TAG);
        add_seed((blob_t){.bytes[CHECKSUM_AT] = (char)(2 * i)}.bytes, callee.address.length);
    }
}

static void seal(blob_t *address)
{
    uint16_t fields[] = {address->length, ~address->length,
                         ucp_checksum(address->bytes + BODY_AT, address->length - BODY_AT)};

    memcpy(address->bytes + LENGTH_AT, fields, sizeof(fields));
}

void try_input(const uint8_t *data, size_t size)
{
    blob_t address = damage(&callee.address, data, size);
    size_t choice = size > CHECKSUM_AT ? data[CHECKSUM_AT] / 2 : 0;
    ucp_worker_h caller = callers[choice % ucs_static_array_size(callers)].worker;
    ucp_peer_t *peer;

    if (address.length > BODY_AT && data[CHECKSUM_AT] % 2 == 0) {
        seal(&address);
    }

    /* A listener passes the length on like this; a user's call cannot. */
    void *exact = memcpy(malloc(address.length + !size), address.bytes, address.length);
    ucs_status_t status = ucp_address_connect(caller, exact, address.length, &peer);
    free(exact);
    if (status == UCS_OK) {
        ucp_peer_hold(peer)->link->ops->connect(peer->link);
        progress();
        ucp_peer_close(peer, UCS_ERR_CANCELED);
        ucp_peer_put(peer);
    }
    progress();
}
