/* The bytes of a TCP connection after its handshake. The first says where they are cut. */
#include "fuzz.h"
#include "victim.h"

#include <ucp/proto/wire.h>
#include <uct/tcp/wire.h>

#define FRAME(id, length) ((uint64_t)(id) << 32 | (length))

void set_up(void)
{
    static const uint64_t seed[] = {13,
                                    FRAME(UCP_KIND_TAG, 11),
                                    0,
                                    0x616263,
                                    FRAME(UCT_TCP_ID_FILLER, 8),
                                    0,
                                    FRAME(UCP_KIND_TAG | UCP_FORM_LONG, 16),
                                    21,
                                    1,
                                    FRAME(UCT_LINK_ID_PAYLOAD, 21),
                                    1,
                                    2,
                                    3,
                                    FRAME(UCP_KIND_STREAM | UCP_FORM_LONG, 16),
                                    70000,
                                    0,
                                    FRAME(UCT_LINK_ID_PAYLOAD, 70000),
                                    1,
                                    2,
                                    3};

    add_seed(seed, sizeof(seed));
}

void try_input(const uint8_t *data, size_t size)
{
    victim_open();
    for (size_t at = sizeof(uint64_t), part; at < size; at += part) {
        part = data[0] > 0 && data[0] < size - at ? data[0] : size - at;
        victim_write(data + at, part);
    }
    victim_close();
}
