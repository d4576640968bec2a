/*
 * Handing WQEs to the device. A lone one goes with its doorbell, by BlueFlame. After the first few
 * of a burst, the doorbell is rung once a microsecond. What is held then is rung by the next
 * progress, or else by the service thread.
 */
#ifndef UCT_IB_MLX5_RING_H
#define UCT_IB_MLX5_RING_H

#include <uct/ib/mlx5/barrier.h>
#include <uct/ib/mlx5/mlx5.h>

#include <ucs/sys/math.h>
#include <ucs/time/ticks.h>

/* These return 0 on failure. */
int uct_mlx5_rings_init(uct_mlx5_iface_t *iface);
int uct_mlx5_ring_create(uct_mlx5_iface_t *iface, uct_mlx5_ring_t *ring, const uct_mlx5_way_t *way,
                         uct_mlx5_kind_t kind, unsigned blocks);
void uct_mlx5_ring_destroy(uct_mlx5_ring_t *ring);

/* With the async context held. */
void uct_mlx5_rings_release(uct_mlx5_iface_t *iface);

/* Both return UCS_OK, so that a send can end with them. */
ucs_status_t uct_mlx5_ring_in_burst(uct_mlx5_ring_t *ring, uint64_t since);
ucs_status_t uct_mlx5_ring_blueflame(uct_mlx5_ring_t *ring, const char *wqe, size_t blocks);

/* Posts a WQE that was put together elsewhere. Its control segment lacks only index and size. */
void uct_mlx5_ring_copy(uct_mlx5_ring_t *ring, uint16_t *position, const void *wqe, size_t size);

static UCS_F_ALWAYS_INLINE char *uct_mlx5_ring_at(const uct_mlx5_ring_t *ring, uint32_t position)
{
    return ring->qp.buffer + (size_t)(position & (ring->qp.length - 1)) * MLX5_SEND_WQE_BB;
}

/* A CPU may copy a block in any order, or twice, unless it is told each store. */
static UCS_F_ALWAYS_INLINE void uct_mlx5_copy_block(char *uar, const char *block)
{
    typedef uint64_t piece_t __attribute__((vector_size(16), may_alias));
    volatile piece_t *to = (volatile piece_t *)uar;
    const piece_t *from = (const piece_t *)block;

    to[0] = from[0];
    to[1] = from[1];
    to[2] = from[2];
    to[3] = from[3];
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_mlx5_ring_done(uct_mlx5_ring_t *ring, char *address)
{
    uct_mlx5_doorbell_t *doorbell = ring->qp.doorbell;

    uct_mlx5_flush_stores();
    doorbell->address = (char *)((uintptr_t)address ^ doorbell->blueflame);
    ring->burst = 0;
    ring->rung_at = ucs_ticks();
    return UCS_OK;
}

/* Posts the WQE that is in place at *position, but for its first 8 bytes. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_mlx5_ring_post(uct_mlx5_ring_t *ring,
                                                           uint16_t *position, char *wqe,
                                                           uint32_t opcode, size_t size)
{
    uint32_t index = *position, segments = ucs_div_round_up(size, UCT_MLX5_SEG_SIZE);
    uint32_t blocks = ucs_div_round_up(size, MLX5_SEND_WQE_BB);
    uint64_t start =
        htobe64(((uint64_t)index << 32 | ring->qp.number) << 8 | (uint64_t)opcode << 32 | segments);

    memcpy(wqe, &start, sizeof(start));
    *position = index + blocks;
    uct_mlx5_before_record();
    ring->qp.record[MLX5_SND_DBR] = htobe32((uint16_t)(index + blocks));

    /* Before the clock is read: if that says it is held, the timer is yet to fire and will see it.
     */
    atomic_store_explicit(&ring->latest, start, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t since = ucs_ticks() - ring->rung_at;
    if (since < ring->iface->burst_ticks || !ucs_list_is_empty(&ring->iface->held)) {
        return since < ring->hold_for ? UCS_OK : uct_mlx5_ring_in_burst(ring, since);
    }
    if (blocks > 1 || ucs_unlikely(ring->qp.doorbell->blueflame == 0)) {
        return uct_mlx5_ring_blueflame(ring, wqe, blocks);
    }

    char *address = ring->qp.doorbell->address;
    uct_mlx5_flush_stores();
    uct_mlx5_copy_block(address, wqe);
    return uct_mlx5_ring_done(ring, address);
}

#endif
