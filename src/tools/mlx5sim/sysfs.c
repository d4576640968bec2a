/* Writes the files by which libibverbs and its users find devices. */
#include "fabric.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

static void make_parents(char *path)
{
    for (char *slash = path + strlen(fabric.root); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static PRINTF_LIKE(3) void write_file(const char *folder, const char *name, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    snprintf(path, sizeof(path), "%s/%s/%s", fabric.root, folder, name);
    make_parents(path);
    FILE *file = fopen(path, "we");
    if (file == NULL) {
        die("cannot write %s: %m; choose another folder with TMPDIR", path);
    }
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fputc('\n', file);
    fclose(file);
}

static void write_link(const char *folder, const char *name, const char *target)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s/%s", fabric.root, folder, name);
    make_parents(path);
    if (symlink(target, path) != 0) {
        die("cannot create %s: %m; choose another folder with TMPDIR", path);
    }
}

/* Groups of four hexadecimal digits, as GUIDs and GIDs are shown. */
static void write_groups(const char *folder, const char *name, const void *bytes, size_t size)
{
    const uint8_t *byte = bytes;
    char text[48];

    for (size_t i = 0; i < size / 2; i++) {
        snprintf(text + i * 5, 6, "%02x%02x:", byte[2 * i], byte[2 * i + 1]);
    }
    write_file(folder, name, "%.*s", (int)(size / 2 * 5 - 1), text);
}

static void port_folder(const struct device *device, char folder[64])
{
    snprintf(folder, 64, "sys/class/infiniband/%s/ports/1", device->name);
}

void sysfs_update_port(const struct device *device)
{
    char folder[64];

    port_folder(device, folder);
    write_file(folder, "state", device->down ? "1: DOWN" : "4: ACTIVE");
    write_file(folder, "phys_state", device->down ? "3: Disabled" : "5: LinkUp");
}

static void write_port(const struct device *device)
{
    char folder[64], name[32];
    uint8_t gid[16];

    sysfs_update_port(device);
    port_folder(device, folder);
    write_file(folder, "link_layer", fabric.roce ? "Ethernet" : "InfiniBand");
    write_file(folder, "lid", "%#x", port_lid(device));
    write_file(folder, "rate", "100 Gb/sec (4X EDR)");
    write_file(folder, "pkeys/0", "0xffff");
    for (unsigned i = 0; i < port_gid_count(); i++) {
        port_gid(device, i, gid);
        snprintf(name, sizeof(name), "gids/%u", i);
        write_groups(folder, name, gid, sizeof(gid));
        snprintf(name, sizeof(name), "gid_attrs/types/%u", i);
        write_file(folder, name, port_gid_is_v2(i) ? "RoCE v2" : "IB/RoCE v1");
        if (fabric.roce) {
            snprintf(name, sizeof(name), "gid_attrs/ndevs/%u", i);
            write_file(folder, name, "lo");
        }
    }
}

static void write_pci_function(const char *folder)
{
    write_file(folder, "vendor", "%#x", VENDOR_ID);
    write_file(folder, "device", "%#x", PART_ID);
    write_file(folder, "modalias", "pci:v%08Xd%08Xsv%08Xsd00000001bc02sc07i00", VENDOR_ID, PART_ID,
               VENDOR_ID);
    write_file(folder, "numa_node", "-1");
    write_file(folder, "current_link_width", "16");
    write_file(folder, "current_link_speed", "16.0 GT/s PCIe");
}

static void write_device(const struct device *device)
{
    char pci[64], folder[96], link[112], uverbs[16];
    __be64 guid = htobe64(port_guid(device));

    snprintf(pci, sizeof(pci), "sys/devices/pci0000:d0/0000:%02x:00.0", 0xd1 + device->index);
    write_pci_function(pci);

    snprintf(folder, sizeof(folder), "%s/infiniband/%s", pci, device->name);
    snprintf(link, sizeof(link), "../../../%s", folder);
    write_link(folder, "device", "../..");
    write_link("sys/class/infiniband", device->name, link);
    write_file(folder, "node_type", "1: CA");
    write_file(folder, "board_id", "mlx5sim");
    write_groups(folder, "node_guid", &guid, sizeof(guid));
    write_groups(folder, "sys_image_guid", &guid, sizeof(guid));
    write_port(device);

    /* libibverbs wants a character device with the numbers that sysfs gives: /dev/null's. */
    snprintf(uverbs, sizeof(uverbs), "uverbs%u", device->index);
    write_link("dev/infiniband", uverbs, "/dev/null");
    snprintf(folder, sizeof(folder), "sys/class/infiniband_verbs/%s", uverbs);
    write_file(folder, "dev", "1:3");
    write_file(folder, "ibdev", "%s", device->name);
    write_file(folder, "abi_version", "1");
}

void sysfs_create(void)
{
    write_file("sys/class/infiniband_verbs", "abi_version", "6");
    for (unsigned i = 0; i < fabric.device_count; i++) {
        write_device(&fabric.devices[i]);
    }
    if (fabric.bond) {
        write_file("sys/class/net/lo/bonding", "mode", "802.3ad 4");
        write_file("sys/class/net/lo/bonding", "ad_num_ports", "2");
    }
}
