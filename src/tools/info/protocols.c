/* ucx_info -m, -p, -w and -e: creates UCP objects and has them describe themselves. */
#include <tools/info/workers.h>

#include <stdio.h>
#include <string.h>
#include <time.h>

#define WAIT_SECONDS 10

typedef struct {
    ucp_worker_h near, far; /* the same, when the peer is the worker itself */
} workers_t;

static ucp_worker_h create_worker(ucp_context_h context)
{
    ucp_worker_h worker;

    cli_require(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker), "create a worker");
    return worker;
}

static void finish(const workers_t *workers, ucs_status_ptr_t request, const char *action)
{
    time_t deadline = time(NULL) + WAIT_SECONDS;

    if (!UCS_PTR_IS_PTR(request)) {
        cli_require(UCS_PTR_STATUS(request), action);
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        cli_require(time(NULL) > deadline ? UCS_ERR_TIMED_OUT : UCS_OK, action);
        ucp_worker_progress(workers->near);
        ucp_worker_progress(workers->far);
    }
    cli_require(ucp_request_check_status(request), action);
    ucp_request_free(request);
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)arg, (void)ep;
    cli_require(status, "keep the endpoint connected");
}

static void print_endpoint(ucp_context_h context, ucp_worker_h worker,
                           const info_ucp_options_t *options)
{
    workers_t workers = {worker, options->peer == INFO_PEER_SELF ? worker : create_worker(context)};
    ucp_address_t *address = info_peer_address(workers.far, options->peer);
    const ucp_request_param_t param = {0};
    ucp_ep_h ep;

    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = address,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler.cb = on_error};
    if (options->error_handling) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }
    cli_require(ucp_ep_create(worker, &params, &ep), "create an endpoint");
    ucp_worker_release_address(workers.far, address);

    finish(&workers, ucp_ep_flush_nbx(ep, &param), "connect the endpoint");
    ucp_ep_print_info(ep, stdout);
    finish(&workers, ucp_ep_close_nbx(ep, &param), "close the endpoint");
    if (workers.far != worker) {
        ucp_worker_destroy(workers.far);
    }
}

/* The library's call that prints it returns no status. */
static void check_memory(ucp_context_h context, const char *text)
{
    char size[64];
    const char *type = strchr(text, ',');
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

    snprintf(size, sizeof(size), "%.*s", (int)strcspn(text, ","), text);
    cli_size("-m", size);
    cli_require(ucp_context_query(context, &attr), "query the context");
    if (type && !(attr.memory_types & UCS_BIT(cli_memory_type("-m", type + 1)))) {
        cli_fatal("-m: memory type %s is not supported here; ucx_info -d lists those that are",
                  type + 1);
    }
}

void info_print_ucp(const info_ucp_options_t *options)
{
    ucp_context_h context;

    cli_require(info_create_context(options, &context), "create a context");
    if (options->memory) {
        check_memory(context, options->memory);
        ucp_mem_print_info(options->memory, context, stdout);
    }
    if (options->context) {
        ucp_context_print_info(context, stdout);
    }
    if (options->worker || options->endpoint) {
        ucp_worker_h worker = create_worker(context);

        if (options->worker) {
            ucp_worker_print_info(worker, stdout);
        }
        if (options->endpoint) {
            print_endpoint(context, worker, options);
        }
        ucp_worker_destroy(worker);
    }
    ucp_cleanup(context);
}
