/* UCP's records. In the input, each is a word with its id and length, and then whole words. */
#include "fuzz.h"
#include "victim.h"

#include <ucp/proto/wire.h>

#define RECORD(id, words) ((id) | (words)*8 << 8)

/* Words that stand for what a peer is told, and could not guess. The low bits are added. */
#define KEY     0x4b4b000000000000ul
#define ADDRESS 0x4141000000000000ul
#define REQUEST 0x5252000000000000ul
#define LOW     0xfffful

#define OFFER_WORDS (sizeof(ucp_offer_t) / 8)

static void seed(unsigned id, const uint64_t *words, size_t count)
{
    uint64_t input[32] = {RECORD(id, count)};

    memcpy(input + 1, words, count * 8);
    input[count + 1] = RECORD(UCT_LINK_ID_PAYLOAD, 2);
    add_seed(input, (count + ((id & UCP_FORM_LONG) ? 4 : 1)) * 8);
}

void set_up(void)
{
    static const uint64_t headers[UCP_KIND_LAST][8] = {
        [UCP_KIND_SYNC] = {7, 1},
        [UCP_KIND_AM_REPLY] = {1 | 5ul << 32},
        [UCP_KIND_PUT] = {KEY, ADDRESS},
        [UCP_KIND_DATA] = {REQUEST + VICTIM_GET},
        [UCP_KIND_GET] = {KEY, ADDRESS, 1, 100},
        [UCP_KIND_ATOMIC] = {KEY, ADDRESS + 8, 1, 8ul << 32},
        [UCP_KIND_PULL] = {REQUEST + VICTIM_OFFER, 1, 50},
        [UCP_KIND_ANSWER] = {REQUEST + VICTIM_SYNC},
        [UCP_KIND_ACK] = {1}};

    setenv("UCX_UNEXPECTED_LIMIT", "1k", 1);
    for (unsigned kind = 0; kind < UCP_KIND_LAST; kind++) {
        uint64_t words[24] = {16};
        size_t count = ucp_header_size(kind) / 8 + 1;

        seed(kind, memcpy(words + 1, headers[kind], sizeof(*headers)), count);
        if (kind <= UCP_KIND_DATA) {
            seed(kind | UCP_FORM_LONG, words, 1 + count);
        }
        if (kind <= UCP_KIND_AM_REPLY) {
            memcpy(words + OFFER_WORDS, headers[kind], sizeof(*headers));
            seed(kind | UCP_FORM_OFFER, words, OFFER_WORDS + count);
        }
    }
}

/* Requests that the victim makes later follow its first ones. */
static uint64_t expand(const victim_t *victim, uint64_t word)
{
    uint64_t low = word & LOW;

    switch (word & ~LOW) {
    case KEY:
        return victim->key + low;
    case ADDRESS:
        return victim->address + (int16_t)low;
    case REQUEST:
        return low < VICTIM_REQUESTS ? victim->requests[low]
                                     : victim->requests[0] + low * (UCS_BIT(32) + 1);
    default:
        return word;
    }
}

void try_input(const uint8_t *data, size_t size)
{
    const victim_t *victim = victim_open();

    for (size_t at = 0; at + 8 <= size;) {
        unsigned id = data[at] & UCT_LINK_ID_PAYLOAD;
        size_t length = data[at + 1];
        uint64_t words[32] = {0};

        at += 8;
        for (size_t i = 0; i * 8 < length && at + 8 <= size; i++, at += 8) {
            memcpy(&words[i], data + at, 8);
            words[i] = expand(victim, words[i]);
        }
        victim_write_record(id, words, length);
    }
    victim_close();
}
