/* Ordering against a device, which C11's fences, meant for other CPUs, do not promise. */
#ifndef UCT_IB_MLX5_BARRIER_H
#define UCT_IB_MLX5_BARRIER_H

#include <stdatomic.h>

/* Earlier loads and stores to memory come before the doorbell record that announces them. */
static inline void uct_mlx5_before_record(void)
{
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_seq_cst);
#elif defined(__aarch64__)
    __asm__ volatile("dmb osh" ::: "memory");
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* The rest of a CQE, and its data, are read after its owner bit. */
static inline void uct_mlx5_after_owner(void)
{
#if defined(__aarch64__)
    __asm__ volatile("dmb oshld" ::: "memory");
#else
    atomic_thread_fence(memory_order_acquire);
#endif
}

/* On each side of a store to a UAR: records come before it, and it is not left to be combined. */
static inline void uct_mlx5_flush_stores(void)
{
#if defined(__x86_64__)
    __asm__ volatile("sfence" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dsb st" ::: "memory");
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

#endif
