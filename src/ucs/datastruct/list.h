#ifndef UCS_LIST_H_
#define UCS_LIST_H_

#include <ucs/sys/compiler_def.h>

#include <stddef.h>

/** A link of a circular, doubly linked list. The list's head is a link that belongs to no item. */
typedef struct ucs_list_link {
    struct ucs_list_link *prev;
    struct ucs_list_link *next;
} ucs_list_link_t;

#define UCS_LIST_INITIALIZER(_prev, _next)                                                         \
    {                                                                                              \
        (_prev), (_next)                                                                           \
    }
#define UCS_LIST_HEAD(_name) ucs_list_link_t _name = {&(_name), &(_name)}

static inline void ucs_list_head_init(ucs_list_link_t *head)
{
    head->next = head;
    head->prev = head;
}

static inline int ucs_list_is_empty(const ucs_list_link_t *head)
{
    return head == head->next;
}

static inline void ucs_list_join(ucs_list_link_t *left, ucs_list_link_t *right)
{
    left->next = right;
    right->prev = left;
}

static inline void ucs_list_insert_after(ucs_list_link_t *pos, ucs_list_link_t *link)
{
    ucs_list_join(link, pos->next);
    ucs_list_join(pos, link);
}

static inline void ucs_list_insert_before(ucs_list_link_t *pos, ucs_list_link_t *link)
{
    ucs_list_join(pos->prev, link);
    ucs_list_join(link, pos);
}

static inline void ucs_list_add_head(ucs_list_link_t *head, ucs_list_link_t *link)
{
    ucs_list_insert_after(head, link);
}

static inline void ucs_list_add_tail(ucs_list_link_t *head, ucs_list_link_t *link)
{
    ucs_list_insert_before(head, link);
}

static inline void ucs_list_del(ucs_list_link_t *link)
{
    ucs_list_join(link->prev, link->next);
}

/** Unlinks so that ucs_list_is_empty(link) is true, and a second unlink does no harm. */
static inline void ucs_list_del_init(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

/** Moves every item of @a from to the end of @a head, and leaves @a from empty. */
static inline void ucs_list_splice_tail(ucs_list_link_t *head, ucs_list_link_t *from)
{
    if (!ucs_list_is_empty(from)) {
        ucs_list_join(head->prev, from->next);
        ucs_list_join(from->prev, head);
        ucs_list_head_init(from);
    }
}

static inline unsigned long ucs_list_length(const ucs_list_link_t *head)
{
    unsigned long count = 0;
    const ucs_list_link_t *link;

    for (link = head->next; link != head; link = link->next) {
        count++;
    }
    return count;
}

/** The item that holds @a link at @a offset, or NULL if the link is the head. */
static inline void *ucs_list_item(const ucs_list_link_t *head, ucs_list_link_t *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

/* Neighbouring items of a link. The list must hold one. */
#define ucs_list_next(_link, _type, _member) ucs_container_of((_link)->next, _type, _member)
#define ucs_list_prev(_link, _type, _member) ucs_container_of((_link)->prev, _type, _member)
#define ucs_list_head(_head, _type, _member) ucs_list_next(_head, _type, _member)
#define ucs_list_tail(_head, _type, _member) ucs_list_prev(_head, _type, _member)

#define ucs_list_extract_head(_head, _type, _member)                                               \
    ({                                                                                             \
        ucs_list_link_t *_first = (_head)->next;                                                   \
        ucs_list_del(_first);                                                                      \
        ucs_container_of(_first, _type, _member);                                                  \
    })

#define UCS_LIST_ITEM(_item, _head, _link, _member)                                                \
    ((__typeof__(_item))ucs_list_item(_head, _link, offsetof(__typeof__(*(_item)), _member)))

/** Visits each item in order. @a _item is NULL after a walk that reached the end. */
#define ucs_list_for_each(_item, _head, _member)                                                   \
    for ((_item) = UCS_LIST_ITEM(_item, _head, (_head)->next, _member); (_item) != NULL;           \
         (_item) = UCS_LIST_ITEM(_item, _head, (_item)->_member.next, _member))

/** The same, but the body may unlink or free @a _item. */
#define ucs_list_for_each_safe(_item, _next, _head, _member)                                       \
    for ((_item) = UCS_LIST_ITEM(_item, _head, (_head)->next, _member);                            \
         (_item) != NULL &&                                                                        \
         ((_next) = UCS_LIST_ITEM(_item, _head, (_item)->_member.next, _member), 1);               \
         (_item) = (_next))

#endif
