/* The RDMA transports are a module beside this library, so that the rest needs no rdma-core. */
#include <uct/base/transport.h>

#include <ucs/debug/log.h>

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

static uct_component_h ib_component;

static int has_rdma_device(void)
{
    DIR *folder = opendir("/sys/class/infiniband");
    const struct dirent *entry = NULL;

    if (folder != NULL) {
        while ((entry = readdir(folder)) != NULL && entry->d_name[0] == '.') {
        }
        closedir(folder);
    }
    return entry != NULL;
}

static void load_ib(void)
{
    char path[PATH_MAX];
    Dl_info self;

    if (!has_rdma_device() || dladdr(&ib_component, &self) == 0) {
        return;
    }
    const char *slash = strrchr(self.dli_fname, '/');
    snprintf(path, sizeof(path), "%.*slibtern_ib.so", slash ? (int)(slash + 1 - self.dli_fname) : 0,
             self.dli_fname);

    void *module = dlopen(path, RTLD_NOW);
    if (module == NULL) {
        ucs_diag("going on without RDMA: %s", dlerror());
        return;
    }
    ib_component = dlsym(module, "uct_ib_component");
}

uct_component_h uct_module_ib(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_ib);
    return ib_component;
}
