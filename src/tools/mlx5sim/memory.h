/* The programs' memory, and the keys that guard it. */
#ifndef MLX5SIM_MEMORY_H
#define MLX5SIM_MEMORY_H

#include "fabric.h"

#include <sys/uio.h>

struct umem {
    struct object object;
    uint64_t address, length;
};

struct mkey_piece {
    uint32_t key;
    uint64_t address, length;
};

struct mkey {
    struct object object;
    uint32_t key, pd;
    unsigned rights; /* IBV_ACCESS_* */
    uint64_t start, length;
    uint64_t address;     /* of a direct key's memory */
    unsigned piece_count; /* an indirect key joins pieces of other keys */
    struct mkey_piece pieces[];
};

/* Bytes scattered over one process, or over our own memory if context is NULL. */
struct buffer {
    struct context *context;
    uint64_t length;
    unsigned count;
    struct iovec spans[80];
};

/* A rule that was broken, kept until it is known whether and to whom to report it. */
struct violation {
    enum rule rule;
    char text[160];
};

/* Fills in the violation, and returns false. */
bool violate(struct violation *violation, enum rule rule, const char *format, ...) PRINTF_LIKE(3);

bool memory_read(struct context *context, uint64_t address, void *data, size_t length);
bool memory_write(struct context *context, uint64_t address, const void *data, size_t length);
/* Writes the last `tail` bytes after the others, for those who poll on them. */
bool memory_publish(struct context *context, uint64_t address, const void *data, size_t length,
                    size_t tail);
int memory_register(struct context *context, uint64_t address, uint64_t length, unsigned rights);

/* The address of a range of a UMEM, or 0 after a refusal. */
uint64_t umem_address(struct context *context, uint32_t id, uint64_t offset, uint64_t length,
                      struct object **umem);

struct mkey *mkey_create(struct context *context, struct object *pd, unsigned piece_count);
const char *right_name(unsigned rights);

void buffer_init(struct buffer *buffer, struct context *context);
void buffer_init_local(struct buffer *buffer, void *data, size_t length);
bool buffer_add(struct buffer *buffer, uint64_t address, uint64_t length);
/* Adds the memory behind a key, if a queue of this protection domain may use it so. */
bool buffer_add_keyed(struct buffer *buffer, uint32_t pd, uint32_t key, uint64_t address,
                      uint64_t length, unsigned rights, struct violation *violation);
/* The same for a data segment, whose count of 0 stands for 2 GiB, up to `limit` bytes of it. */
bool buffer_add_segment(struct buffer *buffer, uint32_t pd, const struct mlx5_wqe_data_seg *segment,
                        uint64_t limit, unsigned rights, struct violation *violation);
bool buffer_read(const struct buffer *buffer, uint64_t offset, void *data, size_t length);
bool buffer_write(const struct buffer *buffer, uint64_t offset, const void *data, size_t length);
/* Returns NULL, or the buffer that could not be reached. */
const struct buffer *buffer_copy(const struct buffer *to, uint64_t to_offset,
                                 const struct buffer *from, uint64_t from_offset, uint64_t length);

#endif
