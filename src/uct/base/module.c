/* Modules lie beside this library, and load only where their hardware is. */
#include <uct/base/transport.h>

#include <ucs/debug/log.h>

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>

static uct_component_h ib_component;
static char ib_absence[256] = "this host has no RDMA device";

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

void *uct_module_symbol(const char *file, const char *name)
{
    char path[PATH_MAX];
    Dl_info self = {.dli_fname = ""};

    dladdr(&ib_component, &self);
    const char *slash = strrchr(self.dli_fname, '/');
    snprintf(path, sizeof(path), "%.*s%s", slash ? (int)(slash + 1 - self.dli_fname) : 0,
             self.dli_fname, file);

    void *module = dlopen(path, RTLD_NOW);
    return module ? dlsym(module, name) : NULL;
}

static void load_ib(void)
{
    if (has_rdma_device() &&
        (ib_component = uct_module_symbol("libtern_ib.so", "uct_ib_component")) == NULL) {
        ucs_strncpy_safe(ib_absence, dlerror(), sizeof(ib_absence));
        ucs_diag("going on without RDMA: %s", ib_absence);
    }
}

uct_component_h uct_module_ib(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_ib);
    return ib_component;
}

const char *uct_module_ib_absence(void)
{
    return uct_module_ib() ? NULL : ib_absence;
}
