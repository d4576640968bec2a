/* The transport from an interface to itself: records wait in a buffer for the next progress. */
#include <uct/base/iface.h>

#include <ucs/sys/copy.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>
#include <sys/eventfd.h>

#define BUFFER_SIZE (2 * UCT_LINK_MAX_RECORD)

typedef struct {
    uint32_t id;
    uint32_t length;
} record_t;

typedef struct {
    uct_link_t super;
    char *filling; /* the other buffer is being delivered, or is empty */
    size_t used;
    int refused;
    uint64_t buffers[2][BUFFER_SIZE / sizeof(uint64_t)];
} self_link_t;

typedef struct {
    uct_base_iface_t super;
    int event_fd;
    int armed;
} self_iface_t;

static size_t record_size(size_t length)
{
    return sizeof(record_t) + ucs_align_up_pow2(length, sizeof(uint64_t));
}

static void *link_reserve(uct_link_t *super, size_t length)
{
    self_link_t *link = (self_link_t *)super;

    if (link->used + record_size(length) > BUFFER_SIZE) {
        link->refused = 1;
        return NULL;
    }
    return link->filling + link->used + sizeof(record_t);
}

static ucs_status_t link_commit(uct_link_t *super, unsigned id, size_t length)
{
    self_link_t *link = (self_link_t *)super;
    self_iface_t *iface = (self_iface_t *)super->iface;

    if (ucs_unlikely(iface->armed)) {
        iface->armed = 0;
        eventfd_write(iface->event_fd, 1);
    }
    *(record_t *)(link->filling + link->used) = (record_t){id & UCT_LINK_ID_MASK, length};
    link->used += record_size(length);
    return UCS_OK;
}

static ucs_status_t link_send(uct_link_t *link, unsigned id, const void *header,
                              size_t header_length, const void *payload, size_t length)
{
    char *room = link_reserve(link, header_length + length);

    if (room == NULL) {
        return UCS_ERR_NO_RESOURCE;
    }
    ucs_copy(room, header, header_length);
    ucs_copy(room + header_length, payload, length);
    return link_commit(link, id, header_length + length);
}

static void link_connect(uct_link_t *link UCS_V_UNUSED)
{
}

static void link_destroy(uct_link_t *link)
{
    free(link);
}

static int link_is_alive(uct_link_t *link UCS_V_UNUSED)
{
    return 1;
}

static ucs_status_t link_copy(uct_link_t *link UCS_V_UNUSED, void *local,
                              const uct_region_t *remote, size_t length,
                              uct_copy_direction_t direction)
{
    void *other = (void *)remote->address;

    memmove(direction == UCT_COPY_READ ? local : other, direction == UCT_COPY_READ ? other : local,
            length);
    return UCS_OK;
}

static ucs_status_t link_map(uct_link_t *link UCS_V_UNUSED, const uct_region_t *remote,
                             size_t length UCS_V_UNUSED, uct_mapping_t *mapping)
{
    *mapping = (uct_mapping_t){(void *)remote->address, NULL};
    return UCS_OK;
}

static const uct_link_ops_t link_ops = {link_send,    link_reserve, link_commit,
                                        link_connect, link_destroy, link_is_alive,
                                        link_copy,    link_map,     .never_stages = 0};

static ucs_status_t link_create(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p)
{
    self_link_t *link = malloc(sizeof(*link));

    if (link == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    memset(link, 0, offsetof(self_link_t, buffers));
    link->filling = (char *)link->buffers[0];

    ucs_status_t status = uct_link_add(&link->super, &link_ops, iface, address->id);
    if (status != UCS_OK) {
        free(link);
        return status;
    }
    *link_p = &link->super;
    return UCS_OK;
}

static UCS_F_NOINLINE unsigned deliver(self_link_t *link)
{
    const uct_link_client_t *client = link->super.iface->client;
    char *next = link->filling, *end = next + link->used;
    unsigned count = 0;
    int refused = link->refused;

    link->filling = (char *)link->buffers[next == (char *)link->buffers[0]];
    link->used = 0;
    link->refused = 0;
    if (refused) {
        client->writable(&link->super);
    }
    for (; next < end; count++) {
        record_t *record = (record_t *)next;

        next += record_size(record->length);
        client->receive(&link->super, record->id, record + 1, record->length);
    }
    return count;
}

static int has_work(const uct_base_iface_t *iface)
{
    return iface->links != NULL && ((const self_link_t *)iface->links)->used > 0;
}

static unsigned progress(void *arg)
{
    uct_base_iface_t *iface = arg;

    return has_work(iface) ? deliver((self_link_t *)iface->links) : 0;
}

static ucs_status_t event_fd(uct_base_iface_t *super, int *fd_p)
{
    self_iface_t *iface = (self_iface_t *)super;

    if (iface->event_fd < 0) {
        iface->event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    }
    *fd_p = iface->event_fd;
    return *fd_p < 0 ? UCS_ERR_IO_ERROR : UCS_OK;
}

static ucs_status_t event_arm(uct_base_iface_t *super, unsigned events UCS_V_UNUSED)
{
    self_iface_t *iface = (self_iface_t *)super;
    eventfd_t count;
    int fd;
    ucs_status_t status = has_work(super) ? UCS_ERR_BUSY : event_fd(super, &fd);

    if (status == UCS_OK && !iface->armed) {
        eventfd_read(fd, &count);
        iface->armed = 1;
    }
    return status;
}

static ucs_status_t open_iface(uct_base_iface_t *iface, const char *device UCS_V_UNUSED,
                               const void *config UCS_V_UNUSED,
                               const uct_iface_params_t *params UCS_V_UNUSED)
{
    ((self_iface_t *)iface)->event_fd = -1;
    return UCS_OK;
}

static void close_iface(uct_base_iface_t *iface)
{
    if (iface->links != NULL) {
        uct_link_close(iface->links);
    }
    ucs_close_fd(&((self_iface_t *)iface)->event_fd);
}

static void query(const uct_base_iface_t *iface UCS_V_UNUSED, uct_iface_attr_t *attr)
{
    attr->cap.event_flags =
        UCT_IFACE_FLAG_EVENT_SEND_COMP | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    attr->overhead = 5e-9;
    attr->bandwidth.dedicated = 20e9;
}

/* The id says it all. */
static void get_address(const uct_base_iface_t *iface UCS_V_UNUSED, void *device UCS_V_UNUSED,
                        void *address UCS_V_UNUSED)
{
}

static const char *why_unreachable(const uct_base_iface_t *iface, const uct_link_address_t *address)
{
    return address->iface == NULL || address->id == iface->id ? NULL : "it is another worker";
}

static const uct_transport_t transport = {.name = "self",
                                          .device_type = UCT_DEVICE_TYPE_SELF,
                                          .limits = {.whole = 8 * UCS_KBYTE,
                                                     .fragment = 8 * UCS_KBYTE,
                                                     .rendezvous = 8 * UCS_KBYTE + 1,
                                                     .rendezvous_am = 8 * UCS_KBYTE + 1},
                                          .query_devices = uct_transport_query_memory,
                                          .iface_size = sizeof(self_iface_t),
                                          .open = open_iface,
                                          .close = close_iface,
                                          .query = query,
                                          .get_address = get_address,
                                          .why_unreachable = why_unreachable,
                                          .link_create = link_create,
                                          .progress = progress,
                                          .is_idle_without_links = 1,
                                          .event_fd = event_fd,
                                          .event_arm = event_arm};

struct uct_component uct_self_component = {.name = "self",
                                           .transports =
                                               (const uct_transport_t *const[]){&transport, NULL},
                                           .shares_memory = 1};
