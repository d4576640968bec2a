/* Frames that are not of the usual kind, and the table in which every frame finds its link. */
#include <uct/ib/iface.h>

#include <stdlib.h>

#define FIRST_SLOTS 16

int uct_ib_handles_grow(uct_ib_handles_t *handles)
{
    size_t old_size = handles->links ? handles->mask + 1ul : 0;
    size_t size = old_size ? 2 * old_size : FIRST_SLOTS;
    uct_ib_link_t **links = size <= UCT_IB_MAX_HANDLE + 1ul ? calloc(size, sizeof(void *)) : NULL;

    if (links == NULL) {
        return 0;
    }
    for (size_t i = 0; i < old_size; i++) {
        if (handles->links[i] != NULL) {
            links[handles->links[i]->own.handle & (size - 1)] = handles->links[i];
        }
    }
    free(handles->links);
    handles->links = links;
    handles->mask = size - 1;
    return 1;
}

/* Handles go round, so that a late frame for a link that has ended finds no other. */
int uct_ib_handles_add(uct_ib_handles_t *handles, uct_ib_link_t *link)
{
    if (handles->count > handles->mask / 2 && !uct_ib_handles_grow(handles)) {
        return 0;
    }
    do {
        handles->last = (handles->last + 1) & UCT_IB_MAX_HANDLE;
    } while (handles->links[handles->last & handles->mask] != NULL);
    link->own.handle = handles->last;
    handles->links[handles->last & handles->mask] = link;
    handles->count++;
    return 1;
}

void uct_ib_handles_remove(uct_ib_handles_t *handles, const uct_ib_link_t *link)
{
    handles->links[link->own.handle & handles->mask] = NULL;
    handles->count--;
}

void uct_ib_link_refuse_record(uct_ib_link_t *link)
{
    link->is_deaf = 1;
    link->usual_header = UCT_IB_NO_HEADER;
    uct_ib_link_break(link, UCS_ERR_NO_MEMORY, "there is no room for its record");
}

static void assemble(uct_ib_link_t *link, uint32_t header, const void *data, size_t length)
{
    if (link->partial_length + length > UCT_LINK_MAX_RECORD ||
        (link->partial == NULL && (link->partial = malloc(UCT_LINK_MAX_RECORD)) == NULL)) {
        uct_ib_link_refuse_record(link);
        return;
    }
    memcpy(link->partial + link->partial_length, data, length);
    link->partial_length += length;
    if (!(header & UCT_IB_FRAME_CONTINUES)) {
        link->super.iface->client->receive(&link->super, header & UCT_IB_FRAME_ID, link->partial,
                                           link->partial_length);
        free(link->partial);
        link->partial = NULL;
        link->partial_length = 0;
    }
}

int uct_ib_receive_other(uct_ib_iface_t *iface, uint32_t header, void *data, size_t length)
{
    uct_ib_link_t *link = uct_ib_handles_find(&iface->handles, header >> UCT_IB_FRAME_HANDLE_SHIFT);

    if (link == NULL) {
        return 0;
    }
    if (link->state == UCT_IB_LINK_ANSWERED) {
        uct_ib_link_set_state(link, UCT_IB_LINK_UP);
    }
    if (header & UCT_IB_FRAME_CREDITS) {
        link->credits += link->peer.window / 2;
        if (link->refused > 0) {
            uct_ib_link_make_due(link);
        }
        return 0;
    }

    uct_ib_link_owe(iface, link);
    link->usual_header = UCT_IB_NO_HEADER;
    if (link->is_deaf || iface->is_stopped) {
        return 0;
    }
    if ((header & UCT_IB_FRAME_CONTINUES) || link->partial != NULL) {
        assemble(link, header, data, length);
        return 0;
    }
    link->usual_header = header & ~UCT_IB_FRAME_ID;
    return iface->super.client->receive(&link->super, header & UCT_IB_FRAME_ID, data, length);
}
