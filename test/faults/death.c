/* Peers that are killed. */
#include "trials.h"

#include <math.h>

#define STEADY  0ul
#define BY_NAME (EXACT << 32)

static char buffer[TALK_LARGEST];

/* The grandchild keeps all that it inherited until the trial hangs up. */
static void leave_a_grandchild(const child_t *child)
{
    if (fork() == 0) {
        tell(child, "", 1);
        _exit(recv(child->line, buffer, 1, 0) != 0);
    }
}

static double time_death(bool forks, bool sleeps, ucp_err_handling_mode_t mode)
{
    child_t child = spawn();
    node_t node = node_open(NULL, UCP_FEATURE_TAG | (sleeps ? UCP_FEATURE_WAKEUP : 0));
    blob_t address = trade_addresses(&child, &node);
    ucp_ep_h ep;

    if (child.pid == 0) {
        CHECK_OK(complete(ucp_tag_recv_nbx(node.worker, NULL, 0, 0, EXACT, &plain)));
        forks ? leave_a_grandchild(&child) : tell(&child, "", 1);
        hear(&child);
    }
    CHECK_OK(node_try_connect(&node, to_address(&address, mode), NULL, &ep));
    CHECK_OK(complete(ucp_tag_send_nbx(ep, NULL, 0, 0, &plain)));
    hear(&child);

    ucs_status_ptr_t request = ucp_tag_send_sync_nbx(ep, NULL, 0, 1, &plain);
    double since = now();
    CHECK(kill(child.pid, SIGKILL) == 0);
    alarm(PATIENCE);
    while (status_of(request) == UCS_INPROGRESS) {
        if (progress() == 0 && sleeps) {
            CHECK_OK(ucp_worker_wait(node.worker));
        }
    }
    alarm(0);
    double taken = now() - since;
    CHECK(complete(request) != UCS_OK);
    join(&child, true);
    node_close(&node);
    return taken;
}

/* what: alone, or forked for a peer that has a child of its own. */
void try_death(const char *what, unsigned count)
{
    double worst[2] = {0, 0};

    setenv("UCX_LOG_LEVEL", "fatal", 0);
    for (unsigned i = 0; i < 4 * count; i++) {
        worst[i % 2] = fmax(worst[i % 2], time_death(is(what, "forked"), i % 2, i / 2 % 2));
    }
    printf("at worst %.1f ms when polling and %.1f ms when asleep, in %u deaths\n", worst[0] * 1e3,
           worst[1] * 1e3, 4 * count);
}

static size_t size_of(ucp_tag_t tag)
{
    static const size_t sizes[] = {8, 100, 8, 3000, 8, 20000, 64, 8, 200000, 8, 500, MIB, 8};

    return sizes[tag % ucs_static_array_size(sizes)];
}

/* The first of each few is synchronous, so that the sender stays close to its receiver. */
static child_t start_sender(const blob_t *address, uint64_t name)
{
    child_t child = spawn();

    if (child.pid != 0) {
        return child;
    }

    node_t node = node_open(NULL, UCP_FEATURE_TAG);
    ucp_ep_h ep = node_connect(&node, address);
    for (ucp_tag_t tag = name << 32; (uint32_t)tag < UINT32_MAX; tag++) {
        fill(buffer, size_of(tag), tag);
        CHECK_OK(complete((tag % 64 ? ucp_tag_send_nbx : ucp_tag_send_sync_nbx)(
            ep, buffer, size_of(tag), tag, &plain)));
    }
    _exit(1);
}

/* Takes a sender's next message if it has begun to arrive. Only a dead sender's may be broken. */
static bool take(const node_t *node, ucp_tag_t *next, bool is_dead)
{
    ucp_tag_recv_info_t info;

    if (ucp_tag_probe_nb(node->worker, *next, BY_NAME, 0, &info) == NULL) {
        return false;
    }
    CHECK(info.sender_tag == *next && info.length == size_of(*next));
    ucs_status_t status =
        complete(ucp_tag_recv_nbx(node->worker, buffer, info.length, *next, EXACT, &plain));
    CHECK(status == UCS_OK ? is_filled(buffer, info.length, *next) : is_dead);
    ++*next;
    return true;
}

/* One sender goes on while others are killed at random moments. */
void try_kills(const char *what UCS_V_UNUSED, unsigned count)
{
    setenv("UCX_LOG_LEVEL", "fatal", 0);
    node_t node = node_open(NULL, UCP_FEATURE_TAG);
    child_t survivor = start_sender(&node.address, STEADY);
    ucp_tag_t steady = STEADY;

    for (uint64_t name = 1; name <= count; name++) {
        child_t victim = start_sender(&node.address, name);
        ucp_tag_t doomed = name << 32, last = doomed + 1 + random() % 40;

        for (double since = now(); doomed < last; keep_waiting(since)) {
            take(&node, &doomed, false);
            take(&node, &steady, false);
        }
        for (double end = now() + random() % 100 * 1e-6; now() < end;) {
            progress();
        }
        CHECK(kill(victim.pid, SIGKILL) == 0);

        /* More than the survivor can have sent before the kill. */
        last = steady + 70;
        for (double since = now(); steady < last; keep_waiting(since)) {
            take(&node, &doomed, true);
            take(&node, &steady, false);
        }
        join(&victim, true);
        while (progress() > 0 || take(&node, &doomed, true)) {
        }
    }
    murder(&survivor);
    node_close(&node);
    printf("0 stalls in %u kills; %lu messages of the other sender checked\n", count, steady);
}

/* A sender forces sends until one is refused, and exits. All that it was told had gone must arrive.
 */
void try_forced(const char *what UCS_V_UNUSED, unsigned size)
{
    const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    child_t child = spawn();
    node_t node = node_open(NULL, UCP_FEATURE_TAG);
    blob_t address = trade_addresses(&child, &node);
    ucp_ep_h ep = node_connect(&node, &address);
    uint64_t count = 0;

    if (child.pid == 0) {
        CHECK_OK(complete(ucp_tag_send_sync_nbx(ep, NULL, 0, EXACT, &plain)));
        CHECK(read(child.line, buffer, 1) == 1);
        for (; count < 100000; count++) {
            fill(buffer, size, count);
            if (ucp_tag_send_nbx(ep, buffer, size, count, &at_once) != NULL) {
                break;
            }
        }
        tell(&child, &count, sizeof(count));
        _exit(0);
    }
    CHECK_OK(complete(ucp_tag_recv_nbx(node.worker, NULL, 0, EXACT, EXACT, &plain)));
    CHECK_OK(complete(ucp_tag_send_nbx(ep, NULL, 0, 0, &plain))); /* which it leaves unread */
    tell(&child, "", 1);
    CHECK(read(child.line, &count, sizeof(count)) == sizeof(count) && count > 0 && count < 100000);
    join(&child, false);
    for (uint64_t i = 0; i < count; i++) {
        CHECK_OK(complete(ucp_tag_recv_nbx(node.worker, buffer, size, 0, 0, &plain)));
        CHECK(is_filled(buffer, size, i));
    }
    CHECK(ucp_tag_probe_nb(node.worker, 0, 0, 0, &(ucp_tag_recv_info_t){0}) == NULL);
    node_close(&node);
    printf("%lu were taken before one was refused, and just those arrived\n", count);
}

static size_t count_leftovers(void)
{
    return count_lines("/proc/sysvipc/shm") + count_lines("/proc/sysvipc/sem") +
           count_lines("/proc/net/unix") + count_entries("/dev/shm") + count_entries(".");
}

/* Both sides of a talk are killed. */
void try_leftovers(const char *what UCS_V_UNUSED, unsigned count)
{
    size_t before = count_leftovers();

    setenv("TERN_WAKEUP", "y", 1);
    setenv("UCX_LOG_LEVEL", "fatal", 0);
    for (unsigned i = 0; i < count; i++) {
        child_t outer = spawn();

        if (outer.pid == 0) {
            child_t inner = spawn();
            node_t node;
            talk_t talk;

            open_pair(&inner, &node, &talk, TALK_LARGEST);
            CHECK(talk_for(&talk, 5));
            tell(&outer, "", 1);
            talk_for(&talk, 1000000);
            pause();
        }
        hear(&outer);
        hear(&outer);
        CHECK(count_leftovers() > before);
        murder(&outer);
        for (double since = now(); count_leftovers() > before;) {
            keep_waiting(since);
        }
    }
    printf("no segment, file or named socket left by %u killed jobs\n", count);
}
