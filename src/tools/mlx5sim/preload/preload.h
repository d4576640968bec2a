/* The library that mlx5sim preloads. It only leads a program to the launcher, and starts no thread.
 */
#ifndef MLX5SIM_PRELOAD_H
#define MLX5SIM_PRELOAD_H

#include <rdma/rdma_user_ioctl_cmds.h>

#define EXPORTED __attribute__((visibility("default")))

/* The function that one of ours hides, looked up once. */
void *preload_next(void *_Atomic *cache, const char *name);

/* The fabric's folder, or NULL outside a fabric. */
const char *preload_root(void);

/* Takes note of an open /dev/infiniband/uverbsN. Returns fd, or closes it and returns -1. */
int device_file_add(int fd, unsigned device);

/* Follows each command under --count-doorbells, to have the stores to new UAR pages counted. */
void trap_doorbells(const struct ib_uverbs_ioctl_hdr *command);

#endif
