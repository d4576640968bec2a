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

/* Opens a file in the folder of the library that holds the address. */
static void *open_beside(const void *address, const char *file)
{
    char path[PATH_MAX];
    Dl_info holder = {.dli_fname = ""};

    dladdr(address, &holder);
    const char *slash = strrchr(holder.dli_fname, '/');
    snprintf(path, sizeof(path), "%.*s%s", slash ? (int)(slash + 1 - holder.dli_fname) : 0,
             holder.dli_fname, file);
    return dlopen(path, RTLD_NOW);
}

void *uct_module_symbol(const char *file, const char *name)
{
    void *module = open_beside(&ib_component, file);

    return module ? dlsym(module, name) : NULL;
}

/* libmlx5 works only with the libibverbs of its release, and the program may have brought its own.
 */
static void load_matching_mlx5(void)
{
    void *verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);

    if (verbs != NULL) {
        open_beside(dlsym(verbs, "ibv_query_qp"), "libmlx5.so.1");
        dlclose(verbs);
    }
}

/* A failure is not remembered, since it may be only that descriptors have run out. */
uct_component_h uct_module_ib(void)
{
    if (ib_component == NULL && has_rdma_device()) {
        load_matching_mlx5();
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
