#include "talk.h"

#include <stdlib.h>
#include <string.h>

#define MAX_TALKS 8
#define ID_MASK   (EXACT << 32)

enum {
    TAGGED,
    SYNCHRONOUS,
    STREAM,
    ACTIVE,
    REMOTE_ACCESS,
    KINDS
};

typedef struct {
    uint64_t tag;
    char data[];
} landing_t;

static talk_t *talks[MAX_TALKS];

static ucp_tag_t tag_of(const talk_t *talk)
{
    return (uint64_t)talk->id << 32 | talk->round;
}

static void note_active(ucp_tag_t tag, const void *data, size_t length)
{
    CHECK(is_filled(data, length, tag));
    for (unsigned i = 0; i < MAX_TALKS; i++) {
        if (talks[i] != NULL && talks[i]->id == tag >> 32) {
            talks[i]->active_arrived++;
        }
    }
}

static void on_landed(void *request, ucs_status_t status, size_t length, void *arg)
{
    landing_t *landing = arg;

    if (status == UCS_OK) {
        note_active(landing->tag, landing->data, length);
    }
    free(landing);
    ucp_request_free(request);
}

static ucs_status_t on_active(void *worker, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *attr)
{
    CHECK(header_length == sizeof(ucp_tag_t));
    if (!(attr->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        note_active(*(const ucp_tag_t *)header, data, length);
        return UCS_OK;
    }

    landing_t *landing = malloc(sizeof(*landing) + length);
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.recv_am = on_landed,
                                 .user_data = landing};
    landing->tag = *(const ucp_tag_t *)header;
    CHECK(UCS_PTR_IS_PTR(ucp_am_recv_data_nbx(worker, data, landing->data, length, &param)));
    return UCS_OK;
}

static void replace_talk(const talk_t *old, talk_t *new)
{
    unsigned i = 0;

    while (talks[i] != old) {
        CHECK(++i < MAX_TALKS);
    }
    talks[i] = new;
}

void talk_open(talk_t *talk, const node_t *node, const blob_t *address, uint32_t id, size_t largest)
{
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .cb = on_active,
                                      .arg = node->worker};

    *talk = (talk_t){.node = node,
                     .id = id,
                     .largest = largest,
                     .sent = malloc(largest),
                     .received = malloc(largest),
                     .exposed = id % 2 ? malloc(largest) : NULL};
    replace_talk(NULL, talk);
    CHECK_OK(ucp_worker_set_am_recv_handler(node->worker, &handler));
    CHECK_OK(window_try_open(&talk->window, node, talk->exposed, largest));
    CHECK_OK(node_try_connect(node, to_address(address, id / 2 % 2), &talk->error, &talk->ep));
}

/* A tagged receive belongs to no peer, so a failure does not end it. */
static bool both_succeed(talk_t *talk, ucs_status_ptr_t send, ucs_status_ptr_t receive)
{
    for (double since = now(); status_of(receive) == UCS_INPROGRESS; keep_waiting(since)) {
        if (talk->error != UCS_OK) {
            ucp_request_cancel(talk->node->worker, receive);
        }
    }
    return (complete(send) == UCS_OK) + (complete(receive) == UCS_OK) == 2;
}

static bool swap(talk_t *talk, const void *ours, void *theirs, size_t size, bool is_synchronous)
{
    return both_succeed(
        talk,
        (is_synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(talk->ep, ours, size,
                                                                    tag_of(talk), &plain),
        ucp_tag_recv_nbx(talk->node->worker, theirs, size, tag_of(talk), EXACT, &plain));
}

static bool swap_keys(talk_t *talk)
{
    struct {
        uint64_t address;
        blob_t key;
    } ours = {(uintptr_t)talk->window.data, talk->window.key}, theirs;

    if (!swap(talk, &ours, &theirs, sizeof(ours), false)) {
        return false;
    }
    talk->remote_address = theirs.address;
    CHECK_OK(ucp_ep_rkey_unpack(talk->ep, theirs.key.bytes, &talk->rkey));
    return true;
}

static bool pass_stream(talk_t *talk, size_t size)
{
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_STREAM_RECV_FLAG_WAITALL};

    return both_succeed(talk, ucp_stream_send_nbx(talk->ep, talk->sent, size, &plain),
                        ucp_stream_recv_nbx(talk->ep, talk->received, size, &(size_t){0}, &all));
}

static bool pass_active(talk_t *talk, size_t size)
{
    ucp_tag_t tag = tag_of(talk);
    ucs_status_t status =
        complete(ucp_am_send_nbx(talk->ep, 0, &tag, sizeof(tag), talk->sent, size, &plain));

    talk->active_due++;
    for (double since = now(); talk->active_arrived < talk->active_due && talk->error == UCS_OK;) {
        keep_waiting(since);
    }
    return status == UCS_OK && talk->active_arrived >= talk->active_due;
}

/* The swap keeps each side's window open for as long as the other uses it. */
static bool put_and_get(talk_t *talk, size_t size)
{
    ucp_ep_h ep = talk->ep;
    uint64_t at = talk->remote_address;

    return complete(ucp_put_nbx(ep, talk->sent, size, at, talk->rkey, &plain)) == UCS_OK &&
           complete(ucp_ep_flush_nbx(ep, &plain)) == UCS_OK &&
           complete(ucp_get_nbx(ep, talk->received, size, at, talk->rkey, &plain)) == UCS_OK &&
           swap(talk, NULL, NULL, 0, false);
}

bool talk_once(talk_t *talk)
{
    if (talk->round == 0 && !swap_keys(talk)) {
        return false;
    }
    talk->round++;

    uint64_t dice = tag_of(talk) * 0x9e3779b97f4a7c15;
    dice = (dice ^ dice >> 31) * 0x9e3779b97f4a7c15 >> 8;
    unsigned kind = (talk->id + talk->round) % KINDS;
    size_t size = 1 + (dice >> 16) % talk->largest / (1ul << dice % 6 * 3);

    fill(talk->sent, size, tag_of(talk));
    memset(talk->received, 0, size);
    if (kind == ACTIVE) {
        return pass_active(talk, size);
    }

    bool has_arrived = kind == STREAM ? pass_stream(talk, size)
                       : kind == REMOTE_ACCESS
                           ? put_and_get(talk, size)
                           : swap(talk, talk->sent, talk->received, size, kind == SYNCHRONOUS);
    CHECK(!has_arrived || is_filled(talk->received, size, tag_of(talk)));
    return has_arrived;
}

bool talk_for(talk_t *talk, unsigned rounds)
{
    while (rounds > 0 && talk_once(talk)) {
        rounds--;
    }
    return rounds == 0;
}

void talk_close(talk_t *talk)
{
    ucp_worker_h worker = talk->node->worker;
    ucp_tag_recv_info_t info;

    ucp_rkey_destroy(talk->rkey);
    complete(ucp_ep_close_nbx(talk->ep, talk->error == UCS_OK ? &plain : &forced));
    while (ucp_tag_probe_nb(worker, tag_of(talk), ID_MASK, 0, &info) != NULL) {
        complete(ucp_tag_recv_nbx(worker, NULL, 0, tag_of(talk), ID_MASK, &plain));
    }
    window_close(&talk->window, talk->node);
    replace_talk(talk, NULL);
    free(talk->sent);
    free(talk->received);
    free(talk->exposed);
}
