/* The sections that ucx_info prints. */
#ifndef INFO_H
#define INFO_H

#include <tools/common/cli.h>

/* What -D keeps. */
typedef enum {
    INFO_DEVICES_ALL,
    INFO_DEVICES_SHM,
    INFO_DEVICES_NET,
    INFO_DEVICES_SELF
} info_devices_t;

/* Where -P puts the peer. */
typedef enum {
    INFO_PEER_SELF,
    INFO_PEER_INTRA,
    INFO_PEER_INTER
} info_peer_t;

typedef struct {
    bool context;
    bool worker;
    bool endpoint;
    char *memory; /* SIZE[,TYPE], or NULL */
    uint64_t features;
    bool error_handling;
    size_t num_eps;
    size_t num_ppn;
    info_devices_t devices;
    info_peer_t peer;
} info_ucp_options_t;

/* What the limits have to allow for. */
typedef struct {
    size_t num_eps;
    bool rdma;
    bool tcp;
} info_needs_t;

void info_explain(const info_ucp_options_t *options);
void info_explain_settings(void);
void info_explain_limits(const info_needs_t *needs);
void info_print_version(void);
void info_print_build(void);
void info_print_system(void);
void info_print_devices(const char *transport);
void info_print_ucp(const info_ucp_options_t *options);

#endif
