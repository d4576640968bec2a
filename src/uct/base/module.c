/* Modules lie beside this library, and load only where their hardware is. */
#include <uct/base/transport.h>

#include <ucs/debug/log.h>

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <string.h>

static _Atomic uct_component_h ib_component;
static _Thread_local char ib_absence[256] = "this host has no RDMA device";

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

/* A failure is not remembered, since it may be only that descriptors have run out. */
uct_component_h uct_module_ib(void)
{
    if (ib_component == NULL && has_rdma_device()) {
        uct_component_h component = uct_module_symbol("libtern_ib.so", "uct_ib_component");

        if (component != NULL) {
            ib_component = component;
        } else {
            ucs_strncpy_safe(ib_absence, dlerror(), sizeof(ib_absence));
            ucs_diag("going on without RDMA: %s", ib_absence);
        }
    }
    return ib_component;
}

const char *uct_module_ib_absence(void)
{
    return uct_module_ib() ? NULL : ib_absence;
}
