/* What a transport, and the component that holds it, declare about themselves. */
#ifndef UCT_BASE_TRANSPORT_H
#define UCT_BASE_TRANSPORT_H

#include <ucs/config/parser.h>
#include <ucs/sys/string.h>
#include <uct/api/uct.h>
#include <uct/base/device.h>

#include <strings.h>

/* What a link does best with messages of each size. */
typedef struct uct_link_limits {
    size_t whole;    /* the largest message that is fastest as one record */
    size_t fragment; /* the payload record for larger ones; may exceed UCT_LINK_MAX_RECORD */

    /* From these sizes, it pays to learn the destination first. */
    size_t rendezvous;
    size_t rendezvous_am;      /* an active message in fragments must be copied once more */
    size_t rendezvous_distant; /* any message, while the link is_distant */
} uct_link_limits_t;

typedef struct uct_transport {
    const char *name;
    const char *const *aliases; /* other names that select it; ends with NULL */
    const char *protocol;       /* shared by transports that connect to each other; or NULL */
    int suits_crowds;           /* its peers share its queues, which pays when there are many */
    uct_device_type_t device_type;
    ucs_config_global_list_entry_t *config;
    uct_link_limits_t limits;

    /* Whether it is still wanted when some of its aliases are excluded. NULL says yes. */
    int (*survives)(int (*is_excluded)(const void *list, const char *name), const void *list,
                    void *config);

    /* If not NULL: whether it works with a domain's device. */
    int (*drives)(uct_md_h md);

    /* Fills in dev_name alone, in a zeroed array from malloc. NULL if domains name the ports. */
    ucs_status_t (*query_devices)(uct_tl_resource_desc_t **devices_p, unsigned *count_p);

    /* The interface starts with a filled uct_base_iface_t, and is zero after that. */
    size_t iface_size;
    ucs_status_t (*open)(uct_base_iface_t *iface, const char *device, const void *config,
                         const uct_iface_params_t *params);
    /* If not NULL: lets what was sent leave, and ends the device's operations. Only close follows.
     */
    void (*stop)(uct_base_iface_t *iface);
    /* Ends the links too, with uct_link_close(). */
    void (*close)(uct_base_iface_t *iface);

    /* Adds address lengths (without the id), speeds, event flags and other flags of its own. */
    void (*query)(const uct_base_iface_t *iface, uct_iface_attr_t *attr);
    void (*get_address)(const uct_base_iface_t *iface, void *device, void *address);

    /* If not NULL: writes "label: value" lines for people, about a link or else the interface. */
    void (*describe)(const uct_base_iface_t *iface, const uct_link_t *link, FILE *stream);

    /* NULL if the address is reachable. Its bytes may be anything, and unaligned. */
    const char *(*why_unreachable)(const uct_base_iface_t *iface,
                                   const uct_link_address_t *address);

    /* Makes a link and calls uct_link_add(). Never waits for the peer. */
    ucs_status_t (*link_create)(uct_base_iface_t *iface, const uct_link_address_t *address,
                                uct_link_t **link_p);

    /* Takes the interface. It is never called from within itself. */
    ucs_callback_t progress;
    int is_idle_without_links; /* then progress need not run before the first one */

    ucs_status_t (*event_fd)(uct_base_iface_t *iface, int *fd_p);
    /* If not NULL: whether event_arm() would be busy, at the cost of a few loads. */
    int (*has_work)(uct_base_iface_t *iface);
    /* UCS_ERR_BUSY if progress has work now. */
    ucs_status_t (*event_arm)(uct_base_iface_t *iface, unsigned events);
} uct_transport_t;

struct uct_component {
    const char *name;                         /* without domains, its one domain has the same */
    const uct_transport_t *const *transports; /* ends with NULL */
    int shares_memory;                        /* its links can copy and map */
    const uct_domain_ops_t *domains;          /* NULL unless it has one for each device */

    /* NULL unless it connects by socket address. */
    ucs_status_t (*cm_open)(uct_worker_h worker, uct_cm_h *cm_p);
};

struct uct_md {
    uct_component_h component;
    uint32_t id; /* of a device's domain; random */
};

static inline uct_registration_t *uct_registration_borrow(uct_md_h md, void *address, size_t length,
                                                          unsigned flags)
{
    return md->component->domains->borrow(md, address, length, flags);
}

static inline void uct_registration_release(uct_registration_t *registration)
{
    registration->md->component->domains->release(registration);
}

extern struct uct_component uct_self_component, uct_shm_component, uct_tcp_component;

/* Loads a module from this library's folder. If NULL, dlerror() says why. */
void *uct_module_symbol(const char *file, const char *name);

/* NULL on a host without RDMA devices, or without rdma-core. */
uct_component_h uct_module_ib(void);

/* Why that is NULL, if it is. */
const char *uct_module_ib_absence(void);

/* A table for transports between hosts to include. Its options are one double. */
extern ucs_config_field_t uct_keepalive_fields[];

static inline int uct_transport_is_named(const uct_transport_t *transport, const char *name)
{
    return strcasecmp(transport->name, name) == 0 ||
           (transport->aliases != NULL && ucs_string_find(name, transport->aliases) >= 0);
}

static inline const char *uct_transport_protocol(const uct_transport_t *transport)
{
    return transport->protocol ? transport->protocol : transport->name;
}

static inline int uct_transport_drives(const uct_transport_t *transport, uct_md_h md)
{
    return transport->drives == NULL || transport->drives(md);
}

/* The component's first transport that has this name or alias, or NULL. */
const uct_transport_t *uct_transport_find(uct_component_h component, const char *name);

/* query_devices() for a transport that has one device, "memory". */
ucs_status_t uct_transport_query_memory(uct_tl_resource_desc_t **devices_p, unsigned *count_p);

/* Reads a table into options that the uct_config_* calls accept. NULL stands for an empty one. */
ucs_status_t uct_config_read(ucs_config_global_list_entry_t *table, const char *env_prefix,
                             const char *filename, void **config_p);

#endif
