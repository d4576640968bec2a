/*
 * Mixed traffic between two nodes. In each round both do the same: pass a tagged, synchronous,
 * stream or active message, or put and get. All data that is said to have arrived is checked.
 */
#ifndef FAULTS_TALK_H
#define FAULTS_TALK_H

#include "node.h"

#define TALK_LARGEST (3 * MIB)

typedef struct {
    const node_t *node;
    uint32_t id; /* the same at both ends; it also seeds the choices */
    size_t largest;
    uint32_t round;
    ucp_ep_h ep;
    ucs_status_t error;
    window_t window;
    ucp_rkey_h rkey;
    uint64_t remote_address;
    unsigned active_due, active_arrived;
    char *sent, *received, *exposed;
} talk_t;

/* Must come before the other side can begin a round. */
void talk_open(talk_t *talk, const node_t *node, const blob_t *address, uint32_t id,
               size_t largest);

/* These return false if the peer has failed. */
bool talk_once(talk_t *talk);
bool talk_for(talk_t *talk, unsigned rounds);

/* Also drops what the peer sent and nothing received. */
void talk_close(talk_t *talk);

#endif
