/* The version, the build and the machine. */
#include "config.h"

#include <tools/info/info.h>
#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <limits.h>
#include <numa.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

void info_print_version(void)
{
    Dl_info library = {.dli_fname = "unknown"};
    char path[PATH_MAX];

    dladdr((void *)ucs_status_string, &library);
    printf("# Library version: %s\n", ucp_get_version_string());
    printf("# Library path: %s\n", realpath(library.dli_fname, path) ?: library.dli_fname);
    printf("# API headers version: %d.%d.0\n", UCP_API_MAJOR, UCP_API_MINOR);
    printf("# Implementation: %s\n", PACKAGE_STRING);
    printf("# Configured with: %s\n", TERN_CONFIGURE_FLAGS);
}

void info_print_build(void)
{
    static const struct {
        const char *name;
        const char *value;
    } macros[] = {
#include "src/tools/info/build_config.h"
    };

    for (size_t i = 0; i < CLI_COUNT(macros); i++) {
        printf("#define %-25s %s\n", macros[i].name, macros[i].value);
    }
}

void info_print_system(void)
{
    long page_size = sysconf(_SC_PAGESIZE);
    struct utsname system;

    uname(&system);
    printf("# System: %s %s %s\n", system.sysname, system.release, system.machine);
    printf("# CPUs: %ld\n", sysconf(_SC_NPROCESSORS_ONLN));
    printf("# NUMA nodes: %d\n", numa_available() < 0 ? 1 : numa_num_configured_nodes());
    printf("# Memory: %ld MiB\n", sysconf(_SC_PHYS_PAGES) * page_size >> 20);
    printf("# Page size: %ld\n", page_size);
}
