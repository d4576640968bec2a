/* A busy worker, whose TCP peer is a bare socket. */
#ifndef FUZZ_VICTIM_H
#define FUZZ_VICTIM_H

#include "../faults/node.h"

#define VICTIM_WINDOW 4096

/* The ids of its requests that wait for the peer. */
enum {
    VICTIM_SYNC,
    VICTIM_OFFER,
    VICTIM_GET,
    VICTIM_FETCH,
    VICTIM_REQUESTS
};

typedef struct {
    ucs_status_t error; /* of its endpoint */
    uint64_t key;
    uint64_t address;
    uint64_t requests[VICTIM_REQUESTS];
} victim_t;

/* It has receives for the tags 0 to 2 and for a stream, and handlers 0 and 1. */
const victim_t *victim_open(void);

/* Each lets it take what was written. */
void victim_write(const void *data, size_t length);
void victim_write_record(unsigned id, const void *data, size_t length);

/* Receives what it has kept, and hangs up. Every request must then have ended, and once. */
void victim_close(void);

#endif
