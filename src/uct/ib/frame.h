/*
 * A record travels as frames that each fit a receive buffer. A sender has a window of frames, so
 * that it alone cannot empty the queue that all the receiver's peers share. Several can: the
 * devices then retry.
 */
#ifndef UCT_IB_FRAME_H
#define UCT_IB_FRAME_H

#include <uct/base/device.h>

#define UCT_IB_FRAME_SIZE UCT_DEVICE_MAX_COPY
#define UCT_IB_MIN_WINDOW 16 /* frames; half of it is above the largest record's */
#define UCT_IB_MAX_WINDOW 128

/* A frame's header is its immediate data: the record's id, these, and the receiver's link. */
enum {
    UCT_IB_FRAME_ID = 0x7f,
    UCT_IB_FRAME_CREDITS = 0x80,    /* only gives half a window back, and costs none of it */
    UCT_IB_FRAME_CONTINUES = 0x100, /* the next frame has more of this record */
    UCT_IB_FRAME_HANDLE_SHIFT = 9,
    UCT_IB_MAX_HANDLE = UINT32_MAX >> UCT_IB_FRAME_HANDLE_SHIFT
};

#endif
