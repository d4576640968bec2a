/* Reads and writes the memory of other processes. */
#include "memory.h"

#include <stdarg.h>

enum {
    COPY_CHUNK = 128 << 10, /* stays in the cache between its read and its write */
    CACHE_LINE = 64,
};

bool violate(struct violation *violation, enum rule rule, const char *format, ...)
{
    va_list arguments;

    violation->rule = rule;
    va_start(arguments, format);
    vsnprintf(violation->text, sizeof(violation->text), format, arguments);
    va_end(arguments);
    return false;
}

static bool transfer(struct context *context, bool write, const struct iovec *remote,
                     unsigned count, void *data, size_t length)
{
    struct iovec local = {data, length};

    if (length == 0 || context->dead) {
        return length == 0;
    }
    ssize_t done = write ? process_vm_writev(context->pid, &local, 1, remote, count, 0)
                         : process_vm_readv(context->pid, &local, 1, remote, count, 0);
    if (done < 0 && errno == EPERM) {
        fprintf(stderr,
                "mlx5sim: cannot reach the memory of pid %d: not permitted; allow "
                "process_vm_readv, and run programs that are dumpable and not set-user-ID\n",
                context->pid);
    }
    context->dead = done < 0 && (errno == ESRCH || errno == EPERM);
    return done == (ssize_t)length;
}

bool memory_read(struct context *context, uint64_t address, void *data, size_t length)
{
    return transfer(context, false, &(struct iovec){(void *)address, length}, 1, data, length);
}

bool memory_write(struct context *context, uint64_t address, const void *data, size_t length)
{
    return memory_publish(context, address, data, length, 0);
}

/* The kernel copies one span after the other, and between two it takes and drops the process's
 * memory-map lock, which orders their stores. */
bool memory_publish(struct context *context, uint64_t address, const void *data, size_t length,
                    size_t tail)
{
    struct iovec spans[] = {{(void *)address, length - tail},
                            {(void *)(address + length - tail), tail}};

    return transfer(context, true, spans, tail ? 2 : 1, (void *)data, length);
}

static bool is_mapped(pid_t pid, uint64_t address, uint64_t end, bool writable)
{
    char path[32], *line = NULL, *rest;
    size_t size;

    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (maps == NULL) {
        return false;
    }
    while (address < end && getline(&line, &size, maps) > 0 &&
           strtoull(line, &rest, 16) <= address) {
        uint64_t stop = strtoull(rest + 1, &rest, 16);

        if (stop > address && (writable ? rest[2] == 'w' : rest[1] == 'r')) {
            address = stop;
        }
    }
    free(line);
    fclose(maps);
    return address >= end;
}

/* Checks a range as pinning it would, and charges it against --memlock. */
int memory_register(struct context *context, uint64_t address, uint64_t length, unsigned rights)
{
    bool writable = rights & IBV_ACCESS_LOCAL_WRITE;
    const struct context *other;
    uint64_t total = length;

    if ((rights & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) && !writable) {
        return refuse(context, RULE_FIELD,
                      "remote writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
    }
    if (length == 0 || address + length < address) {
        return refuse(context, RULE_FIELD, "cannot register %" PRIu64 " bytes at %#" PRIx64, length,
                      address);
    }
    LIST_FOREACH(other, &fabric.contexts, link) {
        total += other->pid == context->pid ? other->registered_bytes : 0;
    }
    if (total > fabric.memlock) {
        return ENOMEM;
    }
    if (!is_mapped(context->pid, address, address + length, writable)) {
        return refuse(context, RULE_MEMORY, "%" PRIu64 " bytes at %#" PRIx64 " are not all %s",
                      length, address, writable ? "writable" : "readable");
    }
    context->registered_bytes += length;
    return 0;
}

void buffer_init(struct buffer *buffer, struct context *context)
{
    buffer->context = context;
    buffer->length = 0;
    buffer->count = 0;
}

void buffer_init_local(struct buffer *buffer, void *data, size_t length)
{
    buffer_init(buffer, NULL);
    buffer_add(buffer, (uintptr_t)data, length);
}

bool buffer_add(struct buffer *buffer, uint64_t address, uint64_t length)
{
    if (buffer->count == COUNT_OF(buffer->spans)) {
        return false;
    }
    buffer->spans[buffer->count] = (struct iovec){(void *)address, length};
    buffer->count += length > 0;
    buffer->length += length;
    return true;
}

static unsigned slice(const struct buffer *buffer, uint64_t offset, size_t length,
                      struct iovec *spans)
{
    unsigned count = 0;

    for (unsigned i = 0; i < buffer->count && length > 0; i++) {
        size_t skip = MIN(offset, buffer->spans[i].iov_len);
        size_t take = MIN(length, buffer->spans[i].iov_len - skip);

        spans[count] = (struct iovec){(char *)buffer->spans[i].iov_base + skip, take};
        count += take > 0;
        offset -= skip;
        length -= take;
    }
    return count;
}

bool buffer_read(const struct buffer *buffer, uint64_t offset, void *data, size_t length)
{
    struct iovec spans[COUNT_OF(buffer->spans)];
    unsigned count = slice(buffer, offset, length, spans);

    if (buffer->context != NULL) {
        return transfer(buffer->context, false, spans, count, data, length);
    }
    for (unsigned i = 0; i < count; i++) {
        data = mempcpy(data, spans[i].iov_base, spans[i].iov_len);
    }
    return true;
}

/* Programs poll on the last byte of an RDMA write, so its cache line is written last. */
bool buffer_write(const struct buffer *buffer, uint64_t offset, const void *data, size_t length)
{
    struct iovec spans[COUNT_OF(buffer->spans) + 1];
    unsigned count = slice(buffer, offset, length, spans);

    if (buffer->context == NULL) {
        for (unsigned i = 0; i < count; data = (const char *)data + spans[i++].iov_len) {
            memcpy(spans[i].iov_base, data, spans[i].iov_len);
        }
        return true;
    }
    if (count > 0) {
        struct iovec *last = &spans[count - 1];
        char *end = (char *)last->iov_base + last->iov_len;
        size_t tail = ((uintptr_t)end - 1) % CACHE_LINE + 1;

        if (tail < last->iov_len) {
            last->iov_len -= tail;
            spans[count++] = (struct iovec){end - tail, tail};
        }
    }
    return transfer(buffer->context, true, spans, count, (void *)data, length);
}

const struct buffer *buffer_copy(const struct buffer *to, uint64_t to_offset,
                                 const struct buffer *from, uint64_t from_offset, uint64_t length)
{
    static char chunk[COPY_CHUNK];

    for (uint64_t done = 0; done < length; done += sizeof(chunk)) {
        size_t size = MIN(sizeof(chunk), length - done);

        if (!buffer_read(from, from_offset + done, chunk, size)) {
            return from;
        }
        if (!buffer_write(to, to_offset + done, chunk, size)) {
            return to;
        }
    }
    return NULL;
}
