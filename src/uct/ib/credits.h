/*
 * A record travels as frames that each fit a receive buffer. A sender has a window of frames, so
 * that it alone cannot empty the queue that all the receiver's peers share. Several can: the
 * devices then retry.
 */
#ifndef UCT_IB_CREDITS_H
#define UCT_IB_CREDITS_H

#include <uct/base/device.h>

#define UCT_IB_FRAME_SIZE UCT_DEVICE_MAX_COPY
#define UCT_IB_MIN_WINDOW 16 /* frames; well above the largest record's */
#define UCT_IB_MAX_WINDOW 128

/* A frame's header is its 32 bits of immediate data. The lowest 8 are the record's id. */
enum {
    UCT_IB_FRAME_CONTINUES = 0x100, /* the next frame has more of this record */
    UCT_IB_FRAME_EMPTY = 0x200,     /* only returns credits, and costs none */
    UCT_IB_FRAME_CREDITS_SHIFT = 16
};

typedef struct uct_ib_credits {
    unsigned left; /* frames that this end may send */
    unsigned owed; /* frames that it has received, and not yet told the peer of */
} uct_ib_credits_t;

/* Pays for a frame, and returns its header with all that is owed. */
static inline uint32_t uct_ib_credits_spend(uct_ib_credits_t *credits, uint32_t header)
{
    header |= credits->owed << UCT_IB_FRAME_CREDITS_SHIFT;
    credits->owed = 0;
    credits->left -= !(header & UCT_IB_FRAME_EMPTY);
    return header;
}

static inline void uct_ib_credits_receive(uct_ib_credits_t *credits, uint32_t header)
{
    credits->left += header >> UCT_IB_FRAME_CREDITS_SHIFT;
    credits->owed += !(header & UCT_IB_FRAME_EMPTY);
}

/* Whether they are worth a frame of their own. */
static inline int uct_ib_credits_are_due(const uct_ib_credits_t *credits, unsigned window)
{
    return credits->owed >= window / 2;
}

#endif
