/* A context with one worker, for tests that end at their first failure. */
#ifndef FAULTS_NODE_H
#define FAULTS_NODE_H

#include <ucp/api/ucp.h>

#include <stdbool.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_OK(call)   CHECK((call) == UCS_OK)

#define ALL_FEATURES                                                                               \
    (UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64)
#define EXACT               UINT64_MAX
#define PATIENCE            60.0 /* seconds, for anything that must happen */
#define LASTING_DESCRIPTORS 3    /* the service thread's, and one that watches for unmapping */
#define KIB                 1024ul
#define MIB                 (KIB * KIB)

typedef struct {
    size_t length;
    char bytes[1024];
} blob_t;

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    blob_t address;
} node_t;

/* Memory that peers may access. */
typedef struct {
    ucp_mem_h handle;
    char *data;
    blob_t key;
} window_t;

extern const ucp_request_param_t plain, forced;

void check_failed(const char *file, int line, const char *condition) __attribute__((noreturn));
double now(void);
blob_t blob_of(const void *bytes, size_t length);

/* Bytes that depend on their place and on the seed. */
void fill(void *data, size_t length, uint64_t seed);
bool is_filled(const void *data, size_t length, uint64_t seed);

size_t count_entries(const char *folder);
size_t count_lines(const char *path);
/* The number after a label in a file such as /proc/self/status. */
double read_figure(const char *path, const char *label);

/* transports is for UCX_TLS, or NULL. A node can be closed even if this fails. */
ucs_status_t node_try_open(node_t *node, const char *transports, uint64_t features);
node_t node_open(const char *transports, uint64_t features);
void node_close(node_t *node);

/* Unless `error` is NULL, the endpoint has an error handler, which stores its status there. */
ucs_status_t node_try_connect(const node_t *node, ucp_ep_params_t params, ucs_status_t *error,
                              ucp_ep_h *ep_p);
ucp_ep_params_t to_address(const blob_t *address, ucp_err_handling_mode_t mode);
ucp_ep_params_t to_listener(const struct sockaddr_in *address);
ucp_ep_h node_connect(const node_t *node, const blob_t *address);
const char *transport_of(ucp_ep_h ep);

/* Listens on a loopback port, which it stores. */
ucs_status_t node_try_listen(const node_t *node, ucp_listener_conn_handler_t handler,
                             struct sockaddr_in *address, ucp_listener_h *listener_p);

/* Maps `data`, or new memory if that is NULL. A window can be closed even if this fails. */
ucs_status_t window_try_open(window_t *window, const node_t *node, void *data, size_t length);
void window_close(window_t *window, const node_t *node);

/* Progresses every open node once. */
unsigned progress(void);
/* In a forked child, whose parent's nodes are not its own. */
void forget_nodes(void);
/* For loops that wait: progresses, naps if that is long in vain, and fails after PATIENCE. */
void keep_waiting(double since);
ucs_status_t status_of(ucs_status_ptr_t request);
/* Waits for what an _nbx call returned, and frees it. */
ucs_status_t complete(ucs_status_ptr_t request);

#endif
