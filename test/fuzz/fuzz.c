#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static const char *corpus;

/* The last argument is the corpus, unless it is an input to repeat. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    corpus = (*argv)[*argc - 1];
    setenv("UCX_LOG_FILE", "/dev/null", 0);
    setenv("UCX_NET_DEVICES", "lo,mlx5_0:1", 1);
    set_up();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_input(data, size);
    return 0;
}

void add_seed(const void *data, size_t size)
{
    static unsigned count;
    char path[4096];

    snprintf(path, sizeof(path), "%s/seed%u", corpus, count++);
    FILE *file = fopen(path, "w");
    if (file != NULL) {
        CHECK(fwrite(data, 1, size, file) == size && fclose(file) == 0);
    }
}

blob_t damage(const blob_t *sample, const uint8_t *data, size_t size)
{
    blob_t blob = {.length = size < sizeof(blob.bytes) ? size : sizeof(blob.bytes)};

    for (size_t i = 0; i < blob.length; i++) {
        blob.bytes[i] = sample->bytes[i] ^ data[i];
    }
    return blob;
}

const char *as_file(const void *data, size_t size)
{
    static char path[32];
    static int fd = -1;

    if (fd < 0) {
        fd = memfd_create("input", 0);
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    }
    CHECK(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return path;
}
