/* ucx_info -d. Scripts look for UCX's labels, so these keep its spelling and indentation. */
#include <tools/common/devices.h>
#include <tools/info/info.h>

#include <ucs/sys/string.h>
#include <uct/base/gpu.h>
#include <uct/base/iface.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MEGABYTE    1048576.0
#define NANOSECONDS 1e9

typedef struct {
    uint64_t flag;
    const char *name;
} flag_name_t;

static void print_label(const char *label)
{
    printf("#%21s: ", label);
}

static void print_limit(const char *label, size_t limit, size_t max_iov)
{
    char text[32];

    print_label(label);
    if (limit == SIZE_MAX) {
        printf("unlimited");
    } else {
        ucs_memunits_to_str(limit, text, sizeof(text));
        printf("<= %s", text);
    }
    if (max_iov > 0) {
        printf(", up to %zu iov", max_iov);
    }
    putchar('\n');
}

static void print_flags(const char *label, uint64_t flags, const flag_name_t *names, size_t count)
{
    const char *separator = "";

    print_label(label);
    for (size_t i = 0; i < count; i++) {
        if (flags & names[i].flag) {
            printf("%s%s", separator, names[i].name);
            separator = ", ";
        }
    }
    puts(*separator ? "" : "none");
}

static void print_bytes(const char *label, size_t bytes)
{
    print_label(label);
    printf("%zu bytes\n", bytes);
}

static void print_memory_types(uint64_t types)
{
    flag_name_t names[UCS_MEMORY_TYPE_LAST];

    for (unsigned i = 0; i < UCS_MEMORY_TYPE_LAST; i++) {
        names[i] = (flag_name_t){UCS_BIT(i), ucs_memory_type_names[i]};
    }
    print_flags("memory types", types, names, UCS_MEMORY_TYPE_LAST);
}

static void print_md(const device_t *device, const uct_md_attr_t *attr)
{
    printf("#\n# Memory domain: %s\n#     Component: %s\n", device->md.md_name,
           attr->component_name);
    if (attr->cap.flags & UCT_MD_FLAG_ALLOC) {
        print_limit("allocate", attr->cap.max_alloc, 0);
    }
    if (attr->cap.flags & UCT_MD_FLAG_REG) {
        print_limit("register", attr->cap.max_reg, 0);
    }
    if (attr->cap.flags & UCT_MD_FLAG_NEED_RKEY) {
        print_bytes("remote key", attr->rkey_packed_size);
    }
    if (attr->cap.flags & UCT_MD_FLAG_RKEY_PTR) {
        puts("#           rkey_ptr is supported");
    }
    print_memory_types(attr->cap.reg_mem_types | attr->cap.alloc_mem_types |
                       attr->cap.access_mem_types);
}

static void print_operations(const uct_iface_attr_t *attr)
{
    const struct {
        uint64_t flag;
        const char *name;
        size_t limit, max_iov;
    } rows[] = {
        {UCT_IFACE_FLAG_PUT_SHORT, "put_short", attr->cap.put.max_short, 0},
        {UCT_IFACE_FLAG_PUT_BCOPY, "put_bcopy", attr->cap.put.max_bcopy, 0},
        {UCT_IFACE_FLAG_PUT_ZCOPY, "put_zcopy", attr->cap.put.max_zcopy, attr->cap.put.max_iov},
        {UCT_IFACE_FLAG_GET_SHORT, "get_short", attr->cap.get.max_short, 0},
        {UCT_IFACE_FLAG_GET_BCOPY, "get_bcopy", attr->cap.get.max_bcopy, 0},
        {UCT_IFACE_FLAG_GET_ZCOPY, "get_zcopy", attr->cap.get.max_zcopy, attr->cap.get.max_iov},
        {UCT_IFACE_FLAG_AM_SHORT, "am_short", attr->cap.am.max_short, 0},
        {UCT_IFACE_FLAG_AM_BCOPY, "am_bcopy", attr->cap.am.max_bcopy, 0},
        {UCT_IFACE_FLAG_AM_ZCOPY, "am_zcopy", attr->cap.am.max_zcopy, attr->cap.am.max_iov},
        {UCT_IFACE_FLAG_AM_ZCOPY, "am header", attr->cap.am.max_hdr, 0},
        {UCT_IFACE_FLAG_TAG_EAGER_SHORT, "tag_eager_short", attr->cap.tag.eager.max_short, 0},
        {UCT_IFACE_FLAG_TAG_EAGER_BCOPY, "tag_eager_bcopy", attr->cap.tag.eager.max_bcopy, 0},
        {UCT_IFACE_FLAG_TAG_EAGER_ZCOPY, "tag_eager_zcopy", attr->cap.tag.eager.max_zcopy,
         attr->cap.tag.eager.max_iov},
        {UCT_IFACE_FLAG_TAG_RNDV_ZCOPY, "tag_rndv_zcopy", attr->cap.tag.rndv.max_zcopy,
         attr->cap.tag.rndv.max_iov},
    };

    for (size_t i = 0; i < CLI_COUNT(rows); i++) {
        if (attr->cap.flags & rows[i].flag) {
            print_limit(rows[i].name, rows[i].limit, rows[i].max_iov);
        }
    }
}

static void print_atomics(const char *prefix, uint64_t narrow, uint64_t wide)
{
    static const char *const names[] = {
        [UCT_ATOMIC_OP_ADD] = "add",   [UCT_ATOMIC_OP_AND] = "and",
        [UCT_ATOMIC_OP_OR] = "or",     [UCT_ATOMIC_OP_XOR] = "xor",
        [UCT_ATOMIC_OP_SWAP] = "swap", [UCT_ATOMIC_OP_CSWAP] = "cswap"};

    for (unsigned op = 0; op < CLI_COUNT(names); op++) {
        bool has32 = narrow & UCS_BIT(op), has64 = wide & UCS_BIT(op);
        char label[32];

        if (has32 || has64) {
            snprintf(label, sizeof(label), "atomic_%s%s", op < UCT_ATOMIC_OP_SWAP ? prefix : "",
                     names[op]);
            print_label(label);
            printf("%s bit\n", has32 && has64 ? "32, 64" : has32 ? "32" : "64");
        }
    }
}

static void print_capabilities(const uct_iface_attr_t *attr)
{
    static const flag_name_t connections[] = {{UCT_IFACE_FLAG_CONNECT_TO_EP, "to ep"},
                                              {UCT_IFACE_FLAG_CONNECT_TO_IFACE, "to iface"}};
    static const flag_name_t errors[] = {{UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE, "peer failure"},
                                         {UCT_IFACE_FLAG_EP_CHECK, "ep_check"},
                                         {UCT_IFACE_FLAG_EP_KEEPALIVE, "keepalive"}};

    puts("#      capabilities:");
    print_label("bandwidth");
    printf("%.2f/ppn + %.2f MB/sec\n", attr->bandwidth.shared / MEGABYTE,
           attr->bandwidth.dedicated / MEGABYTE);
    print_label("latency");
    printf("%.0f nsec\n", attr->latency.c * NANOSECONDS);
    print_label("overhead");
    printf("%.0f nsec\n", attr->overhead * NANOSECONDS);
    print_operations(attr);
    print_atomics("", attr->cap.atomic32.op_flags, attr->cap.atomic64.op_flags);
    print_atomics("f", attr->cap.atomic32.fop_flags, attr->cap.atomic64.fop_flags);
    print_flags("connection", attr->cap.flags, connections, CLI_COUNT(connections));
    print_label("device priority");
    printf("%u\n", attr->priority);
    print_bytes("device address", attr->device_addr_len);
    if (attr->cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE) {
        print_bytes("iface address", attr->iface_addr_len);
    }
    if (attr->cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP) {
        print_bytes("ep address", attr->ep_addr_len);
    }
    print_flags("error handling", attr->cap.flags, errors, CLI_COUNT(errors));
}

static void print_device(const device_t *device, bool with_md)
{
    device_handles_t handles;
    ucs_status_t status =
        device_open(device, UCS_ASYNC_MODE_THREAD_SPINLOCK, UCS_THREAD_MODE_SINGLE, &handles);

    if (with_md && handles.md) {
        print_md(device, &handles.md_attr);
    }
    printf("#\n#      Transport: %s\n#         Device: %s\n#           Type: %s\n#\n",
           device->tl.tl_name, device->tl.dev_name, uct_device_type_names[device->tl.dev_type]);
    if (status == UCS_OK) {
        print_capabilities(&handles.attr);
        uct_iface_describe(handles.iface, NULL, stdout);
    } else {
        printf("#      < cannot open the interface: %s >\n", ucs_status_string(status));
    }
    puts("#");
    device_close(&handles);
}

/* It is no transport that UCT can open, but this is where scripts look for CUDA support. */
static void print_gpu_support(void)
{
    puts("#\n# Memory domain: cuda_cpy\n#     Component: cuda_cpy");
    print_memory_types(uct_gpu_types());
    puts(
        "#\n#      Transport: cuda_copy\n#         Device: cuda\n#           Type: accelerator\n#");
}

void info_print_devices(const char *transport)
{
    unsigned count;
    device_t *devices = device_list(transport, &count);

    if (count == 0) {
        cli_fatal("no device has the transport '%s'; -d without -t lists them all", transport);
    }
    for (unsigned i = 0; i < count; i++) {
        print_device(&devices[i],
                     i == 0 || strcmp(devices[i].md.md_name, devices[i - 1].md.md_name) != 0);
    }
    free(devices);
    if (*transport == '\0' && uct_gpu_types() != 0) {
        print_gpu_support();
    }
}
