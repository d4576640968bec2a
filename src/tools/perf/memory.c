#include <tools/perf/memory.h>

#include <tools/perf/cuda.h>

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Slots never share a cache line, or a pair that is prefetched together. */
#define SLOT_ALIGNMENT 128

static size_t buffer_length(const perf_buffer_t *buffer)
{
    return buffer->slot_size * buffer->num_slots;
}

static void clear(const perf_buffer_t *buffer)
{
    static const char zeros[65536];

    for (size_t done = 0; done < buffer_length(buffer); done += sizeof(zeros)) {
        buffer->allocator->copy(buffer->base + done, zeros,
                                MIN(sizeof(zeros), buffer_length(buffer) - done));
    }
}

ucs_status_t perf_buffer_alloc_ucp(perf_buffer_t *buffer, ucp_context_h context)
{
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .length = buffer_length(buffer),
        .flags = UCP_MEM_MAP_ALLOCATE |
                 (buffer->params->flags & PERF_MAP_NONBLOCK ? UCP_MEM_MAP_NONBLOCK : 0),
        .memory_type = buffer->allocator->type,
    };
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};

    ucs_status_t status = ucp_mem_map(context, &params, &buffer->ucp_memh);
    if (status == UCS_OK) {
        cli_require(ucp_mem_query(buffer->ucp_memh, &attr), "query the test's memory");
        buffer->base = attr.address;
        clear(buffer);
    }
    return status;
}

ucs_status_t perf_buffer_alloc_uct(perf_buffer_t *buffer, uct_iface_h iface)
{
    unsigned flags = UCT_MD_MEM_ACCESS_ALL |
                     (buffer->params->flags & PERF_MAP_NONBLOCK ? UCT_MD_MEM_FLAG_NONBLOCK : 0);

    ucs_status_t status =
        uct_iface_mem_alloc(iface, buffer_length(buffer), flags, "perftest", &buffer->uct_memory);
    if (status == UCS_OK) {
        buffer->base = buffer->uct_memory.address;
        clear(buffer);
    }
    return status;
}

static const perf_allocator_t allocators[] = {
    {UCS_MEMORY_TYPE_HOST, NULL, memcpy},
    {UCS_MEMORY_TYPE_CUDA, perf_cuda_start, perf_cuda_copy},
    {UCS_MEMORY_TYPE_CUDA_MANAGED, perf_cuda_start, perf_cuda_copy},
};

static const perf_allocator_t *find_allocator(ucs_memory_type_t type)
{
    for (size_t i = 0; i < CLI_COUNT(allocators); i++) {
        if (allocators[i].type == type) {
            return &allocators[i];
        }
    }
    return NULL;
}

void perf_buffer_init(perf_buffer_t *buffer, const perf_params_t *params, ucs_memory_type_t type,
                      bool scattered)
{
    size_t extent = MAX(perf_params_size(params), params->stride * params->num_sizes);

    /* Twice the window: a send may complete, and the next arrive, before its receive completes. */
    *buffer = (perf_buffer_t){
        .params = params,
        .allocator = find_allocator(type),
        .slot_size = roundup(MAX(extent, 1), SLOT_ALIGNMENT),
        .num_slots = params->flags & PERF_VERIFY ? 2 * params->window : 1,
        .scattered = scattered,
    };
}

/* NULL if it can be used. */
static const char *why_unusable(const perf_allocator_t *allocator, const perf_params_t *params)
{
    if (allocator == NULL) {
        return "use -m host, cuda or cuda-managed";
    }
    if (allocator->type != UCS_MEMORY_TYPE_HOST && perf_tests[params->test].api == PERF_UCT) {
        return "UCT's tests take host memory";
    }
    return allocator->start ? allocator->start() : NULL;
}

bool perf_memory_check(const perf_params_t *params, perf_refusal_t *refusal)
{
    const ucs_memory_type_t types[] = {params->send_memory, params->recv_memory};
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double needed = (double)params->header_size;

    for (size_t i = 0; i < CLI_COUNT(types); i++) {
        perf_buffer_t buffer;

        perf_buffer_init(&buffer, params, types[i], false);
        const char *reason = why_unusable(buffer.allocator, params);
        if (reason != NULL) {
            return perf_refuse(refusal, "memory type %s is not supported: %s",
                               ucs_memory_type_names[types[i]], reason);
        }
        if (types[i] != UCS_MEMORY_TYPE_CUDA) {
            needed += (double)buffer.slot_size * (double)buffer.num_slots * params->threads;
        }
    }
    if (needed > installed) {
        return perf_refuse(refusal, "the buffers need %.0f MiB of the machine's %.0f; lower -s%s",
                           needed / (1 << 20), installed / (1 << 20),
                           params->flags & PERF_VERIFY ? " or -O" : "");
    }
    return true;
}

static uint8_t pattern_byte(uint64_t seed, size_t offset)
{
    uint64_t x = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15) + offset;

    return ((x ^ (x >> 29)) * UINT64_C(0xbf58476d1ce4e5b9)) >> 56;
}

void perf_pattern_fill(void *data, size_t length, uint64_t seed, size_t offset)
{
    for (size_t i = 0; i < length; i++) {
        ((uint8_t *)data)[i] = pattern_byte(seed, offset + i);
    }
}

size_t perf_pattern_match(const void *data, size_t length, uint64_t seed, size_t offset)
{
    size_t i = 0;

    while (i < length && ((const uint8_t *)data)[i] == pattern_byte(seed, offset + i)) {
        i++;
    }
    return i;
}

void perf_pattern_verify(const void *data, size_t length, uint64_t seed, size_t offset)
{
    size_t i = perf_pattern_match(data, length, seed, offset);

    if (i < length) {
        cli_fatal("verification failed: byte %zu of message %" PRIu64 " is 0x%02x, not 0x%02x",
                  offset + i, seed, ((const uint8_t *)data)[i], pattern_byte(seed, offset + i));
    }
}

void perf_value_verify(const char *name, uint64_t value, uint64_t expected)
{
    if (value != expected) {
        cli_fatal("verification failed: %s is %" PRIu64 ", not %" PRIu64, name, value, expected);
    }
}

void perf_operand_verify(const perf_buffer_t *buffer, const void *operand, uint64_t expected)
{
    size_t size = perf_params_size(buffer->params);
    uint64_t value = 0;

    buffer->allocator->copy(&value, operand, size);
    perf_value_verify("the atomic counter", value,
                      size == sizeof(uint32_t) ? (uint32_t)expected : expected);
}

/* Works through a chunk of host memory, so as to serve every memory type. */
static void visit(const perf_buffer_t *buffer, uint64_t sn, uint64_t seed, bool fill)
{
    const perf_params_t *params = buffer->params;
    char *piece = buffer->base + perf_buffer_offset(buffer, sn);
    char chunk[16384];
    size_t offset = 0;

    for (size_t i = 0; i < params->num_sizes; i++) {
        for (size_t done = 0; done < params->sizes[i]; done += sizeof(chunk)) {
            size_t length = MIN(sizeof(chunk), params->sizes[i] - done);

            if (fill) {
                perf_pattern_fill(chunk, length, seed, offset);
                buffer->allocator->copy(piece + done, chunk, length);
            } else {
                buffer->allocator->copy(chunk, piece + done, length);
                perf_pattern_verify(chunk, length, seed, offset);
            }
            offset += length;
        }
        piece += perf_buffer_step(buffer, i);
    }
}

void perf_buffer_fill(const perf_buffer_t *buffer, uint64_t sn, uint64_t seed)
{
    visit(buffer, sn, seed, true);
}

void perf_buffer_verify(const perf_buffer_t *buffer, uint64_t sn, uint64_t seed)
{
    visit(buffer, sn, seed, false);
}
