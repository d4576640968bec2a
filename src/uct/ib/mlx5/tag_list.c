/*
 * The device's list of posted receives.
 *
 * A new receive may belong to an unexpected message that is still in the CQ. So every command says
 * how many of those the client has seen, and the device holds new entries until that is all of
 * them. An entry that such a message matches in software is thus still held, and safe to remove.
 */
#include <uct/ib/mlx5/cq.h>
#include <uct/ib/mlx5/ring.h>
#include <uct/ib/mlx5/tag.h>

#include <sched.h>

#define MAX_UNREPORTED  0x4000 /* the counts have 16 bits */
#define RECALL_PATIENCE (10 * UCS_NSEC_PER_SEC)

typedef struct {
    struct mlx5_wqe_ctrl_seg control;
    struct mlx5_wqe_tm_seg operation;
    struct mlx5_wqe_data_seg buffer; /* for an append */
} command_t;

static uct_mlx5_tag_entry_t **under_way(const uct_mlx5_tags_t *tags, unsigned number)
{
    return &tags->under_way[number & (tags->commands.qp.length - 1)];
}

static void submit(uct_mlx5_tags_t *tags, command_t *command, uct_mlx5_tag_entry_t *entry)
{
    command->control.opmod_idx_opcode = htobe32(MLX5_OPCODE_TAG_MATCHING);
    command->operation.flags = UCT_MLX5_TM_FLAG_SIGNAL | UCT_MLX5_TM_FLAG_COUNT;
    command->operation.sw_cnt = htobe16(tags->unexpected);
    tags->reported = tags->unexpected;
    *under_way(tags, tags->commands_posted++) = entry;
    if (entry != NULL) {
        entry->holders++;
    }
    uct_mlx5_ring_copy(&tags->commands, &tags->position, command,
                       command->operation.opcode == UCT_MLX5_TM_APPEND
                           ? sizeof(*command)
                           : offsetof(command_t, buffer));
}

static void put(uct_mlx5_tags_t *tags, uct_mlx5_tag_entry_t *entry)
{
    if (--entry->holders == 0) {
        tags->last_free = tags->last_free->next_free = entry;
    }
}

static void report_if_due(uct_mlx5_tags_t *tags)
{
    uint16_t unreported = tags->unexpected - tags->reported;

    if (tags->commands_done == tags->commands_posted &&
        unreported >= (tags->is_behind ? 1 : MAX_UNREPORTED)) {
        submit(tags, &(command_t){.operation.opcode = UCT_MLX5_TM_NOP}, NULL);
    }
}

void uct_mlx5_tag_count_unexpected(uct_mlx5_iface_t *iface)
{
    iface->tags->unexpected++;
    report_if_due(iface->tags);
}

int uct_mlx5_tag_list_is_full(const uct_base_iface_t *iface)
{
    const uct_mlx5_tags_t *tags = ((const uct_mlx5_iface_t *)iface)->tags;

    return tags->first_free == tags->last_free;
}

void uct_mlx5_tag_post(uct_base_iface_t *iface, uct_tag_t tag, uct_tag_t mask, void *buffer,
                       size_t length, const uct_registration_t *registration,
                       uct_tag_context_t *context)
{
    uct_mlx5_tags_t *tags = ((uct_mlx5_iface_t *)iface)->tags;
    uct_mlx5_tag_entry_t *entry = tags->first_free;

    tags->first_free = entry->next_free;
    *entry = (uct_mlx5_tag_entry_t){.context = context, .buffer = buffer, .holders = 1};
    *uct_tag_private(context) = (uct_tag_private_t){.entry = entry - tags->entries};

    command_t command = {.operation = {.opcode = UCT_MLX5_TM_APPEND,
                                       .index = htobe16(tags->first_free - tags->entries),
                                       .append_tag = htobe64(tag & mask),
                                       .append_mask = htobe64(mask)}};
    mlx5dv_set_data_seg(&command.buffer, length,
                        length ? registration->local_key : MLX5_INVALID_LKEY, (uintptr_t)buffer);
    entry->header.tag = htobe64(tag);
    submit(tags, &command, entry);
}

static uct_mlx5_tag_entry_t *entry_of(const uct_mlx5_tags_t *tags, uct_tag_context_t *context)
{
    return &tags->entries[uct_tag_private(context)->entry];
}

void uct_mlx5_tag_cancel(uct_base_iface_t *iface, uct_tag_context_t *context, int force)
{
    uct_mlx5_tags_t *tags = ((uct_mlx5_iface_t *)iface)->tags;
    uct_mlx5_tag_entry_t *entry = entry_of(tags, context);

    if (entry->context != context) {
        return;
    }
    entry->context = force ? NULL : context;
    if (!entry->is_cancelled && entry->qpn == 0) {
        entry->is_cancelled = 1;
        submit(tags,
               &(command_t){.operation = {.opcode = UCT_MLX5_TM_REMOVE,
                                          .index = htobe16(entry - tags->entries)}},
               entry);
    }
}

static int has_removed(const struct mlx5_cqe64 *cqe)
{
    return cqe->app_op == UCT_MLX5_CQE_TM_REMOVE &&
           (be32toh(cqe->tm_cqe.success) & MLX5_TMC_SUCCESS);
}

/* Looks ahead in the CQ, so that nothing is delivered meanwhile. NULL if the device is dead. */
static const struct mlx5_cqe64 *await_last_command(uct_mlx5_iface_t *iface)
{
    unsigned left = iface->tags->commands_posted - iface->tags->commands_done;
    ucs_time_t deadline = ucs_time_deadline(RECALL_PATIENCE);

    for (uint32_t count = iface->consumed;
         !atomic_load(&iface->super.port.device->has_failed) && ucs_get_time() < deadline;) {
        const struct mlx5_cqe64 *cqe = uct_mlx5_cq_peek(iface, count);

        if (cqe == NULL) {
            sched_yield();
        } else if (count++, cqe->op_own >> 4 == MLX5_CQE_NO_PACKET && --left == 0) {
            return cqe;
        }
    }
    uct_ib_fail_ifaces(iface->super.port.device);
    return NULL;
}

int uct_mlx5_tag_recall(uct_base_iface_t *base, uct_tag_context_t *context)
{
    uct_mlx5_iface_t *iface = (uct_mlx5_iface_t *)base;
    uct_mlx5_tag_entry_t *entry = entry_of(iface->tags, context);

    if (entry->context != context || entry->is_cancelled || entry->qpn != 0) {
        return 0;
    }
    uct_mlx5_tag_cancel(base, context, 0);
    ucs_async_block(base->async);
    uct_mlx5_rings_release(iface);
    ucs_async_unblock(base->async);

    const struct mlx5_cqe64 *cqe = await_last_command(iface);
    if (cqe != NULL && !has_removed(cqe)) {
        return 0;
    }
    entry->context = NULL;
    return 1;
}

/* Takes the entry from the device's list, and returns who is to be told. */
static uct_tag_context_t *end(uct_mlx5_iface_t *iface, uct_mlx5_tag_entry_t *entry)
{
    uct_tag_context_t *context = iface->super.is_stopped ? NULL : entry->context;

    entry->context = NULL;
    entry->qpn = 0;
    put(iface->tags, entry);
    return context;
}

static void fail(uct_mlx5_iface_t *iface, uct_mlx5_tag_entry_t *entry, ucs_status_t status)
{
    uct_tag_t tag = be64toh(entry->header.tag);
    uct_tag_context_t *context = end(iface, entry);

    if (context != NULL) {
        context->completed_cb(context, tag, 0, 0, NULL, status);
    }
}

void uct_mlx5_tag_on_command(uct_mlx5_iface_t *iface, const struct mlx5_cqe64 *cqe)
{
    uct_mlx5_tags_t *tags = iface->tags;
    uct_mlx5_tag_entry_t *entry = *under_way(tags, tags->commands_done++);

    tags->is_behind = be16toh(cqe->tm_cqe.hw_phase_cnt) != tags->reported;
    if (entry != NULL) {
        put(tags, entry);
        if (has_removed(cqe)) {
            fail(iface, entry, UCS_ERR_CANCELED);
        }
    }
    report_if_due(tags);
}

/* The device has put as much of the request in the buffer as fits. */
static void decline_rendezvous(const uct_mlx5_iface_t *iface, uct_tag_context_t *context,
                               uct_tag_t tag, const char *request, size_t length, unsigned flags)
{
    size_t skipped = uct_mlx5_rendezvous_size(iface);
    struct ibv_rvh source;

    if (length < skipped) {
        context->completed_cb(context, tag, 0, 0, NULL, UCS_ERR_MESSAGE_TRUNCATED);
        return;
    }
    memcpy(&source, request + sizeof(struct ibv_tmh), sizeof(source));
    uct_tag_private(context)->offered = be32toh(source.len);
    context->rndv_cb(context, tag, request + skipped, length - skipped, UCS_ERR_MESSAGE_TRUNCATED,
                     flags);
}

static void deliver(uct_mlx5_iface_t *iface, uct_mlx5_tag_entry_t *entry, struct mlx5_cqe64 *cqe)
{
    struct ibv_tmh header = entry->header;
    void *inline_data = uct_mlx5_cqe_data(cqe), *data = inline_data ? inline_data : entry->buffer;
    unsigned length = be32toh(cqe->byte_cnt), flags = inline_data ? UCT_TAG_RECV_CB_INLINE_DATA : 0;
    uct_tag_t tag = be64toh(header.tag);
    int is_declined = entry->is_declined;
    uct_tag_context_t *context = end(iface, entry);

    if (context == NULL) {
        return;
    }
    if (is_declined) {
        decline_rendezvous(iface, context, tag, data, length, flags);
    } else if (uct_mlx5_tag_is_request(cqe, &header)) {
        context->rndv_cb(context, tag, data, length, UCS_OK, flags);
    } else {
        context->completed_cb(context, tag, uct_mlx5_tag_immediate(cqe, &header), length,
                              inline_data, UCS_OK);
    }
}

/* A message of one packet brings one completion. Another brings one for its match, and one later.
 */
void uct_mlx5_tag_on_match(uct_mlx5_iface_t *iface, struct mlx5_cqe64 *cqe)
{
    uct_mlx5_tag_entry_t *entry = &iface->tags->entries[be16toh(cqe->app_info)];

    if (entry->qpn == 0) {
        entry->qpn = uct_mlx5_cqe_qpn(cqe);
        entry->header = cqe->tmh;
        if (entry->context != NULL && !iface->super.is_stopped) {
            uct_tag_private(entry->context)->is_rendezvous = cqe->tmh.opcode == IBV_TMH_RNDV;
            uct_tag_private(entry->context)->cookie = cqe->tmh.app_ctx;
            entry->context->tag_consumed_cb(entry->context);
        }
    }
    entry->is_declined |= cqe->app_op == UCT_MLX5_CQE_TM_CONSUMED_SW_RNDV ||
                          cqe->app_op == UCT_MLX5_CQE_TM_CONSUMED_MSG_SW_RNDV;
    if (cqe->app_op == UCT_MLX5_CQE_TM_CANCELED) {
        fail(iface, entry, UCS_ERR_CONNECTION_RESET);
    } else if (cqe->app_op != UCT_MLX5_CQE_TM_CONSUMED &&
               cqe->app_op != UCT_MLX5_CQE_TM_CONSUMED_SW_RNDV) {
        deliver(iface, entry, cqe);
    }
}

static int is_about_to_end(const uct_mlx5_iface_t *iface, unsigned index)
{
    const struct mlx5_cqe64 *cqe;

    for (uint32_t count = iface->consumed; (cqe = uct_mlx5_cq_peek(iface, count)); count++) {
        if (cqe->app == UCT_MLX5_CQE_APP_TM && be16toh(cqe->app_info) == index &&
            (cqe->app_op == UCT_MLX5_CQE_TM_EXPECTED || cqe->app_op == UCT_MLX5_CQE_TM_CANCELED)) {
            return 1;
        }
    }
    return 0;
}

void uct_mlx5_tag_abandon_matches(uct_mlx5_iface_t *iface, uint32_t qpn, ucs_status_t status)
{
    for (unsigned i = 0; i <= iface->site.num_tags; i++) {
        if (iface->tags->entries[i].qpn == qpn && !is_about_to_end(iface, i)) {
            fail(iface, &iface->tags->entries[i], status);
        }
    }
}
