#include <uct/base/iface.h>

#include <ucs/debug/log.h>

#include <stdlib.h>

/* A registered callback that removes itself when it runs. */
typedef struct {
    ucs_list_link_t link;
    uct_base_worker_t *worker;
    ucs_callback_t func;
    void *arg;
    int id;
} oneshot_t;

ucs_status_t uct_worker_create(ucs_async_context_t *async, ucs_thread_mode_t thread_mode,
                               uct_worker_h *worker_p)
{
    if (thread_mode >= UCS_THREAD_MODE_LAST) {
        ucs_error("cannot create a worker: %d is not a thread mode", thread_mode);
        return UCS_ERR_INVALID_PARAM;
    }

    uct_base_worker_t *worker = malloc(sizeof(*worker));
    if (worker == NULL || ucs_callbackq_init(&worker->super.progress_q) != UCS_OK) {
        free(worker);
        return UCS_ERR_NO_MEMORY;
    }
    ucs_async_context_init(&worker->own_async, UCS_ASYNC_MODE_THREAD);
    worker->async = async ? async : &worker->own_async;
    ucs_list_head_init(&worker->oneshots);
    *worker_p = &worker->super;
    return UCS_OK;
}

void uct_worker_destroy(uct_worker_h tl_worker)
{
    uct_base_worker_t *worker = (uct_base_worker_t *)tl_worker;
    oneshot_t *oneshot, *next;

    ucs_list_for_each_safe(oneshot, next, &worker->oneshots, link) {
        ucs_callbackq_remove(&tl_worker->progress_q, oneshot->id);
        free(oneshot);
    }
    ucs_callbackq_cleanup(&tl_worker->progress_q);
    ucs_async_context_cleanup(&worker->own_async);
    free(worker);
}

static void unregister(uct_base_worker_t *worker, int id)
{
    oneshot_t *oneshot;

    ucs_async_block(worker->async);
    ucs_callbackq_remove_safe(&worker->super.progress_q, id);
    ucs_list_for_each(oneshot, &worker->oneshots, link) {
        if (oneshot->id == id) {
            ucs_list_del(&oneshot->link);
            free(oneshot);
            break;
        }
    }
    ucs_async_unblock(worker->async);
}

static unsigned run_oneshot(void *arg)
{
    oneshot_t *registered = arg;

    /* Waits for the registering thread to store the id. */
    ucs_async_block(registered->worker->async);
    oneshot_t oneshot = *registered;
    unregister(oneshot.worker, oneshot.id);
    ucs_async_unblock(oneshot.worker->async);
    return oneshot.func(oneshot.arg);
}

void uct_worker_progress_register_safe(uct_worker_h tl_worker, ucs_callback_t func, void *arg,
                                       unsigned flags, uct_worker_cb_id_t *id_p)
{
    uct_base_worker_t *worker = (uct_base_worker_t *)tl_worker;

    if (*id_p != UCS_CALLBACKQ_ID_NULL) {
        return;
    }

    ucs_async_block(worker->async);
    if (flags & UCS_CALLBACKQ_FLAG_ONESHOT) {
        oneshot_t *oneshot = malloc(sizeof(*oneshot));
        if (oneshot != NULL) {
            *oneshot = (oneshot_t){.worker = worker, .func = func, .arg = arg};
            ucs_list_add_tail(&worker->oneshots, &oneshot->link);
            oneshot->id = ucs_callbackq_add_safe(&tl_worker->progress_q, run_oneshot, oneshot);
            *id_p = oneshot->id;
        }
    } else {
        *id_p = ucs_callbackq_add_safe(&tl_worker->progress_q, func, arg);
    }
    ucs_async_unblock(worker->async);
}

void uct_worker_progress_unregister_safe(uct_worker_h worker, uct_worker_cb_id_t *id_p)
{
    if (*id_p != UCS_CALLBACKQ_ID_NULL) {
        unregister((uct_base_worker_t *)worker, *id_p);
        *id_p = UCS_CALLBACKQ_ID_NULL;
    }
}
