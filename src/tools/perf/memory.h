/* Test buffers, the allocator of each memory type, and the patterns that verify payloads. */
#ifndef PERF_MEMORY_H
#define PERF_MEMORY_H

#include <tools/perf/params.h>

#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

typedef struct perf_buffer perf_buffer_t;

typedef struct {
    ucs_memory_type_t type;
    const char *(*start)(void); /* may be NULL; returns NULL, or why it cannot */
    void *(*copy)(void *to, const void *from, size_t length); /* either may be host memory */
} perf_allocator_t;

/* Room for one message; when verifying, a ring of slots, so that each in flight has its own. */
struct perf_buffer {
    const perf_params_t *params;
    const perf_allocator_t *allocator;
    char *base;
    size_t slot_size;
    size_t num_slots;
    bool scattered; /* a message lies in one piece for each size of -s */
    ucp_mem_h ucp_memh;
    uct_allocated_memory_t uct_memory;
};

/* Whether this build has the memory types, and this machine the room. */
bool perf_memory_check(const perf_params_t *params, perf_refusal_t *refusal);

/* Lays the buffer out. */
void perf_buffer_init(perf_buffer_t *buffer, const perf_params_t *params, ucs_memory_type_t type,
                      bool scattered);

/* Zeroed. The library allocates, so that a peer reaches the memory in the fastest way it has. */
ucs_status_t perf_buffer_alloc_ucp(perf_buffer_t *buffer, ucp_context_h context);
ucs_status_t perf_buffer_alloc_uct(perf_buffer_t *buffer, uct_iface_h iface);

static inline bool perf_buffer_is_host(const perf_buffer_t *buffer)
{
    return buffer->allocator->type == UCS_MEMORY_TYPE_HOST;
}

/* Where message number sn lies. */
static inline size_t perf_buffer_offset(const perf_buffer_t *buffer, uint64_t sn)
{
    return sn % buffer->num_slots * buffer->slot_size;
}

/* How far the piece after this one starts from it. */
static inline size_t perf_buffer_step(const perf_buffer_t *buffer, size_t piece)
{
    const perf_params_t *params = buffer->params;

    return buffer->scattered && params->stride ? params->stride : params->sizes[piece];
}

/* Writes the pattern of a seed to the slot of message sn, or checks that it is there. */
void perf_buffer_fill(const perf_buffer_t *buffer, uint64_t sn, uint64_t seed);
void perf_buffer_verify(const perf_buffer_t *buffer, uint64_t sn, uint64_t seed);

/* Each bit of a pattern depends on the seed and on the position. */
void perf_pattern_fill(void *data, size_t length, uint64_t seed, size_t offset);

/* The number of leading bytes that are right. */
size_t perf_pattern_match(const void *data, size_t length, uint64_t seed, size_t offset);

/* These end the process on a difference. */
void perf_pattern_verify(const void *data, size_t length, uint64_t seed, size_t offset);
void perf_value_verify(const char *name, uint64_t value, uint64_t expected);
void perf_operand_verify(const perf_buffer_t *buffer, const void *operand, uint64_t expected);

#endif
