#include <uct/ib/mlx5/ring.h>

#define BURST_USEC   1 /* less than any round trip, so that a reply is never held */
#define PROMPT_RINGS 2 /* after the first, before any WQE is held */
#define HOLD_LIMIT   (500 * UCS_NSEC_PER_USEC)
#define COVER_USEC   100 /* after arming, while the timer is surely far off, whatever a tick is */

/* While any ring is held the timer may come here too, so all who ring then take the async context.
 */
static void ring_latest(uct_mlx5_ring_t *ring)
{
    uct_mlx5_doorbell_t *doorbell = ring->qp.doorbell;

    ring->rung = atomic_load_explicit(&ring->latest, memory_order_acquire);
    uct_mlx5_flush_stores();
    *(volatile uint64_t *)doorbell->address = ring->rung;
    uct_mlx5_flush_stores();
    doorbell->address = (char *)((uintptr_t)doorbell->address ^ doorbell->blueflame);
}

static void ring_held(void *arg)
{
    uct_mlx5_iface_t *iface = arg;
    uct_mlx5_ring_t *ring;

    ucs_list_for_each(ring, &iface->held, in_held) {
        if (atomic_load_explicit(&ring->latest, memory_order_relaxed) != ring->rung) {
            ring_latest(ring);
        }
    }
}

static void stop_holding(uct_mlx5_ring_t *ring)
{
    ucs_list_del_init(&ring->in_held);
    ring->hold_for = 0;
}

void uct_mlx5_rings_release(uct_mlx5_iface_t *iface)
{
    ring_held(iface);
    while (!ucs_list_is_empty(&iface->held)) {
        stop_holding(ucs_list_head(&iface->held, uct_mlx5_ring_t, in_held));
    }
}

static int is_covered(const uct_mlx5_ring_t *ring)
{
    return ring->rung_at - ring->iface->covered_at < COVER_USEC * ucs_ticks_per_usec();
}

/* Arming puts the timer off, so what waited for it is rung first. */
static void hold(uct_mlx5_ring_t *ring)
{
    uct_mlx5_iface_t *iface = ring->iface;

    if (!is_covered(ring)) {
        uct_mlx5_rings_release(iface);
        iface->covered_at = ucs_ticks();
        ucs_async_timer_arm(&iface->held_timer, HOLD_LIMIT);
        ring->rung_at = ucs_ticks();
    }
    if (is_covered(ring)) {
        ring->hold_for = iface->burst_ticks;
        ucs_list_add_tail(&iface->held, &ring->in_held);
        atomic_store_explicit(&iface->super.has_due, 1, memory_order_relaxed);
    }
}

ucs_status_t uct_mlx5_ring_in_burst(uct_mlx5_ring_t *ring, uint64_t since)
{
    uct_mlx5_iface_t *iface = ring->iface;

    ucs_async_block(iface->super.super.async);
    ring_latest(ring);
    stop_holding(ring);
    ring->rung_at = ucs_ticks();
    ring->burst = since < 2 * iface->burst_ticks ? ring->burst + 1 : 0;
    if (ring->burst >= PROMPT_RINGS) {
        hold(ring);
    }
    ucs_async_unblock(iface->super.super.async);
    return UCS_OK;
}

ucs_status_t uct_mlx5_ring_blueflame(uct_mlx5_ring_t *ring, const char *wqe, size_t blocks)
{
    const char *end = ring->qp.buffer + (size_t)ring->qp.length * MLX5_SEND_WQE_BB;
    char *address = ring->qp.doorbell->address;

    uct_mlx5_flush_stores();
    if (blocks * MLX5_SEND_WQE_BB > ring->qp.doorbell->blueflame) {
        *(volatile uint64_t *)address = atomic_load_explicit(&ring->latest, memory_order_relaxed);
        blocks = 0;
    }
    for (size_t i = 0; i < blocks; i++) {
        uct_mlx5_copy_block(address + i * MLX5_SEND_WQE_BB, wqe);
        wqe = wqe + MLX5_SEND_WQE_BB == end ? ring->qp.buffer : wqe + MLX5_SEND_WQE_BB;
    }
    return uct_mlx5_ring_done(ring, address);
}

void uct_mlx5_ring_copy(uct_mlx5_ring_t *ring, uint16_t *position, const void *wqe, size_t size)
{
    const struct mlx5_wqe_ctrl_seg *control = wqe;

    for (size_t at = 0; at < size; at += MLX5_SEND_WQE_BB) {
        memcpy(uct_mlx5_ring_at(ring, *position + at / MLX5_SEND_WQE_BB), (const char *)wqe + at,
               MLX5_SEND_WQE_BB);
    }
    uct_mlx5_ring_post(ring, position, uct_mlx5_ring_at(ring, *position),
                       be32toh(control->opmod_idx_opcode), size);
}

int uct_mlx5_rings_init(uct_mlx5_iface_t *iface)
{
    iface->burst_ticks = BURST_USEC * ucs_ticks_per_usec();
    ucs_list_head_init(&iface->held);
    return ucs_async_timer_init(&iface->held_timer, ring_held, iface, iface->super.super.async) ==
           UCS_OK;
}

int uct_mlx5_ring_create(uct_mlx5_iface_t *iface, uct_mlx5_ring_t *ring, const uct_mlx5_way_t *way,
                         uct_mlx5_kind_t kind, unsigned blocks)
{
    ring->iface = iface;
    ucs_list_head_init(&ring->in_held);
    return uct_mlx5_create(&iface->site, &ring->qp, way, kind, blocks);
}

void uct_mlx5_ring_destroy(uct_mlx5_ring_t *ring)
{
    if (ring->hold_for > 0) {
        stop_holding(ring);
    }
    uct_mlx5_destroy(&ring->qp);
}
