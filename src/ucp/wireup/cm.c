/* A worker's connection manager, and the hand-over of its events from the service thread. */
#include <ucp/wireup/wireup.h>

#include <sys/eventfd.h>

ucs_status_t ucp_cm_open(ucp_worker_t *worker)
{
    if (worker->cm != NULL) {
        return UCS_OK;
    }
    if (worker->context->cm_component == NULL) {
        ucs_error("no transport here connects by socket address");
        return UCS_ERR_UNSUPPORTED;
    }
    return uct_cm_open(worker->context->cm_component, worker->uct, NULL, &worker->cm);
}

void ucp_cm_event_post(ucp_worker_t *worker, ucp_cm_event_t *event)
{
    ucp_list_join_once(&worker->cm_events, &event->link);
    atomic_store(&worker->has_chores, 1);
    if (worker->signal_fd >= 0) {
        eventfd_write(worker->signal_fd, 1);
    }
}

static ucp_cm_event_t *take_event(ucp_worker_t *worker)
{
    ucp_cm_event_t *event = NULL;

    ucs_async_block(&worker->async);
    if (!ucs_list_is_empty(&worker->cm_events)) {
        event = ucs_list_head(&worker->cm_events, ucp_cm_event_t, link);
        ucs_list_del_init(&event->link);
    }
    ucs_async_unblock(&worker->async);
    return event;
}

unsigned ucp_cm_events_handle(ucp_worker_t *worker)
{
    unsigned count = 0;

    for (ucp_cm_event_t *event; (event = take_event(worker)) != NULL; count++) {
        event->handle(event);
    }
    return count;
}
