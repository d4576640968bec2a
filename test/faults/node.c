#include "node.h"

#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_NODES 8

const ucp_request_param_t plain,
    forced = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};

static ucp_worker_h workers[MAX_NODES];

void check_failed(const char *file, int line, const char *condition)
{
    fflush(stdout);
    fprintf(stderr, "%s:%d: process %d: false: %s (errno: %m)\n", file, line, getpid(), condition);
    abort();
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

blob_t blob_of(const void *bytes, size_t length)
{
    blob_t blob = {.length = length};

    CHECK(length <= sizeof(blob.bytes));
    memcpy(blob.bytes, bytes, length);
    return blob;
}

/* Passes each piece of the pattern to memcpy or memcmp. The period is prime. */
static bool visit_pattern(char *data, size_t length, uint64_t seed, bool writes)
{
    static char noise[65521];
    size_t from = seed * 7919 % sizeof(noise);

    for (size_t i = noise[0] ? sizeof(noise) : 0; i < sizeof(noise); i++) {
        noise[i] = (i + 1) * (i + 1) * 0x9e3779b97f4a7c15 >> 56;
    }
    for (size_t part; length > 0; data += part, length -= part, from = 0) {
        part = length < sizeof(noise) - from ? length : sizeof(noise) - from;
        if (writes) {
            memcpy(data, noise + from, part);
        } else if (memcmp(data, noise + from, part) != 0) {
            return false;
        }
    }
    return true;
}

void fill(void *data, size_t length, uint64_t seed)
{
    visit_pattern(data, length, seed, true);
}

bool is_filled(const void *data, size_t length, uint64_t seed)
{
    return visit_pattern((char *)data, length, seed, false);
}

size_t count_entries(const char *folder)
{
    DIR *dir = opendir(folder);
    size_t count = 0;

    CHECK(dir != NULL);
    for (const struct dirent *entry; (entry = readdir(dir)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    closedir(dir);
    return count;
}

size_t count_lines(const char *path)
{
    FILE *file = fopen(path, "r");
    size_t count = 0;

    CHECK(file != NULL);
    for (int c; (c = getc(file)) != EOF;) {
        count += c == '\n';
    }
    fclose(file);
    return count;
}

double read_figure(const char *path, const char *label)
{
    FILE *file = fopen(path, "r");
    char line[256];

    CHECK(file != NULL);
    do {
        CHECK(fgets(line, sizeof(line), file) != NULL);
    } while (strncmp(line, label, strlen(label)) != 0);
    fclose(file);
    return strtod(line + strlen(label), NULL);
}

static void replace_worker(ucp_worker_h old, ucp_worker_h new)
{
    unsigned i = 0;

    while (workers[i] != old) {
        CHECK(++i < MAX_NODES);
    }
    workers[i] = new;
}

ucs_status_t node_try_open(node_t *node, const char *transports, uint64_t features)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_address_t *address;
    ucs_status_t status;
    size_t length;

    *node = (node_t){0};
    if (transports != NULL) {
        setenv("UCX_TLS", transports, 1);
    }
    if ((status = ucp_init(&params, NULL, &node->context)) != UCS_OK ||
        (status = ucp_worker_create(node->context, &(ucp_worker_params_t){0}, &node->worker)) !=
            UCS_OK) {
        return status;
    }
    replace_worker(NULL, node->worker);
    if ((status = ucp_worker_get_address(node->worker, &address, &length)) == UCS_OK) {
        node->address = blob_of(address, length);
        ucp_worker_release_address(node->worker, address);
    }
    return status;
}

node_t node_open(const char *transports, uint64_t features)
{
    node_t node;

    CHECK_OK(node_try_open(&node, transports, features));
    return node;
}

void node_close(node_t *node)
{
    if (node->worker != NULL) {
        replace_worker(node->worker, NULL);
        ucp_worker_destroy(node->worker);
    }
    if (node->context != NULL) {
        ucp_cleanup(node->context);
    }
    *node = (node_t){0};
}

static void store_error(void *error, ucp_ep_h ep UCS_V_UNUSED, ucs_status_t status)
{
    CHECK(*(ucs_status_t *)error == UCS_OK && status < UCS_OK);
    *(ucs_status_t *)error = status;
}

ucs_status_t node_try_connect(const node_t *node, ucp_ep_params_t params, ucs_status_t *error,
                              ucp_ep_h *ep_p)
{
    if (error != NULL) {
        *error = UCS_OK;
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_handler = (ucp_err_handler_t){store_error, error};
    }
    return ucp_ep_create(node->worker, &params, ep_p);
}

ucp_ep_params_t to_address(const blob_t *address, ucp_err_handling_mode_t mode)
{
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                           UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                             .address = (const ucp_address_t *)address->bytes,
                             .err_mode = mode};
}

ucp_ep_params_t to_listener(const struct sockaddr_in *address)
{
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR,
                             .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                             .sockaddr = {(const struct sockaddr *)address, sizeof(*address)}};
}

ucp_ep_h node_connect(const node_t *node, const blob_t *address)
{
    ucp_ep_h ep;

    CHECK_OK(node_try_connect(node, to_address(address, UCP_ERR_HANDLING_MODE_NONE), NULL, &ep));
    return ep;
}

const char *transport_of(ucp_ep_h ep)
{
    ucp_transport_entry_t entry;
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {&entry, 1, sizeof(entry)}};

    CHECK(ucp_ep_query(ep, &attr) == UCS_OK && attr.transports.num_entries == 1);
    return entry.transport_name;
}

ucs_status_t node_try_listen(const node_t *node, ucp_listener_conn_handler_t handler,
                             struct sockaddr_in *address, ucp_listener_h *listener_p)
{
    ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                  UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                    .sockaddr = {(struct sockaddr *)address, sizeof(*address)},
                                    .conn_handler = handler};
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};

    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucs_status_t status = ucp_listener_create(node->worker, &params, listener_p);
    if (status == UCS_OK && (status = ucp_listener_query(*listener_p, &attr)) == UCS_OK) {
        memcpy(address, &attr.sockaddr, sizeof(*address));
    }
    return status;
}

ucs_status_t window_try_open(window_t *window, const node_t *node, void *data, size_t length)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = data,
                                   .length = length,
                                   .flags = data ? 0 : UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucs_status_t status;
    void *key;

    *window = (window_t){0};
    if ((status = ucp_mem_map(node->context, &params, &window->handle)) != UCS_OK ||
        (status = ucp_rkey_pack(node->context, window->handle, &key, &length)) != UCS_OK) {
        return status;
    }
    window->key = blob_of(key, length);
    ucp_rkey_buffer_release(key);
    CHECK_OK(ucp_mem_query(window->handle, &attr));
    window->data = attr.address;
    return UCS_OK;
}

void window_close(window_t *window, const node_t *node)
{
    if (window->handle != NULL) {
        CHECK_OK(ucp_mem_unmap(node->context, window->handle));
    }
    *window = (window_t){0};
}

unsigned progress(void)
{
    unsigned count = 0;

    for (unsigned i = 0; i < MAX_NODES; i++) {
        count += workers[i] ? ucp_worker_progress(workers[i]) : 0;
    }
    return count;
}

void forget_nodes(void)
{
    memset(workers, 0, sizeof(workers));
}

void keep_waiting(double since)
{
    static unsigned idle;

    idle = progress() ? 0 : idle + 1;
    if (idle % 256 == 255) {
        double waited = now() - since;

        CHECK(waited < PATIENCE);
        if (waited > 0.002) {
            usleep(waited > 0.2 ? 20000 : 200);
        }
    }
}

ucs_status_t status_of(ucs_status_ptr_t request)
{
    return UCS_PTR_IS_PTR(request) ? ucp_request_check_status(request)
                                   : UCS_PTR_RAW_STATUS(request);
}

ucs_status_t complete(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_RAW_STATUS(request);
    }

    double since = now();
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        keep_waiting(since);
    }
    ucp_request_free(request);
    return status;
}
