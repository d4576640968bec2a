/* The RDMA module is linked into these programs, so the library is made to look there. */
#include <dlfcn.h>
#include <stddef.h>

void *open_own_program(const char *path __attribute__((unused)), int flags)
{
    return dlopen(NULL, flags);
}
