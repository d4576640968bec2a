/*
 * A thread that unmaps watched memory sleeps until its event is read, perhaps inside free() with
 * the allocator locked. So events have a thread of their own, and neither it nor any holder of the
 * lock allocates or frees.
 */
#include <uct/ib/unmap.h>

#include <ucm/event.h>
#include <ucs/debug/log.h>
#include <ucs/sys/math.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>
#include <uct/base/region.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOG_LENGTH 256
#define MAX_KNOWN  16
#define EVERYTHING ((uct_ib_range_t){0, UINTPTR_MAX})

static struct {
    pthread_mutex_t lock;
    uct_ib_range_t log[LOG_LENGTH];
    uint64_t count;
    uct_ib_range_t known[MAX_KNOWN]; /* mappings that are watched whole */
    unsigned next_known;
    pthread_once_t started;
    int is_subscribed;
    int fd;
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER, .started = PTHREAD_ONCE_INIT, .fd = -1};

static void lock(void)
{
    pthread_mutex_lock(&watch.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&watch.lock);
}

static void note(uct_ib_range_t range)
{
    watch.log[watch.count++ % LOG_LENGTH] = range;
    for (unsigned i = 0; i < MAX_KNOWN; i++) {
        if (uct_ib_range_overlaps(watch.known[i], range)) {
            watch.known[i] = (uct_ib_range_t){0, 0};
        }
    }
}

static void on_gone(void *address, size_t length)
{
    uintptr_t start = (uintptr_t)address;

    lock();
    note((uct_ib_range_t){start, ucs_align_up_pow2(start + length, ucs_get_page_size())});
    unlock();
}

static void on_reported(ucm_event_type_t type UCS_V_UNUSED, ucm_event_t *event,
                        void *arg UCS_V_UNUSED)
{
    on_gone(event->vm_unmapped.address, event->vm_unmapped.size);
}

/* Reading wakes the thread that unmapped, so the lock is taken first: it then finds its notice. */
static void *read_events(void *arg UCS_V_UNUSED)
{
    struct pollfd ready = {.fd = watch.fd, .events = POLLIN};
    struct uffd_msg event;

    while ((poll(&ready, 1, -1) >= 0 || errno == EINTR) && !(ready.revents & POLLNVAL)) {
        lock();
        if (read(watch.fd, &event, sizeof(event)) == sizeof(event)) {
            note(event.event == UFFD_EVENT_REMAP
                     ? (uct_ib_range_t){event.arg.remap.from,
                                        event.arg.remap.from + event.arg.remap.len}
                     : (uct_ib_range_t){event.arg.remove.start, event.arg.remove.end});
        }
        unlock();
    }
    return NULL;
}

static void start_reader(void)
{
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    sigset_t all, old;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    watch.fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (watch.fd < 0 || ioctl(watch.fd, UFFDIO_API, &api) != 0 ||
        (errno = pthread_create(&thread, NULL, read_events, NULL)) != 0) {
        ucs_diag("registrations are not cached, as userfaultfd failed: %m");
        ucs_close_fd(&watch.fd);
    } else {
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* Before Linux 5.12, a parent that writes after a fork moves away from the pages that it pinned. */
static void after_fork(void)
{
    lock();
    note(EVERYTHING);
    unlock();
}

static void after_fork_in_child(void)
{
    watch.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    watch.started = (pthread_once_t)PTHREAD_ONCE_INIT;
    ucs_close_fd(&watch.fd);
    after_fork();
}

__attribute__((constructor)) static void subscribe(void)
{
    pthread_atfork(NULL, after_fork, after_fork_in_child);
    watch.is_subscribed = ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_FLAG_NO_INSTALL,
                                                0, on_reported, NULL) == UCS_OK;
}

/* Widens a range to whole mappings. Fails for those of files, whose pages can change unannounced.
 */
static int find_anonymous(uct_ib_range_t *range)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t reached = range->start;
    char *line = NULL, *rest;
    size_t size = 0;

    while (maps != NULL && reached < range->end && getline(&line, &size, maps) > 0) {
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

        if (end <= reached) {
            continue;
        }
        if (start > reached || strncmp(rest + strlen(" rwx"), "p 00000000 00:00 0 ", 19) != 0) {
            break;
        }
        range->start = ucs_min(range->start, start);
        reached = end;
    }
    free(line);
    if (maps != NULL) {
        fclose(maps);
    }

    int is_covered = reached >= range->end;
    range->end = reached;
    return is_covered;
}

/* Watching a part would split a mapping, and the program's mremap() of it would then fail. */
int uct_ib_unmap_watch(uct_ib_range_t range)
{
    int is_known = 0;

    if (uct_region_watch((void *)range.start, range.end - range.start, on_gone) ||
        (watch.is_subscribed && ucm_test_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK)) {
        return 1;
    }
    pthread_once(&watch.started, start_reader);
    range.start = ucs_align_down_pow2(range.start, ucs_get_page_size());
    range.end = ucs_align_up_pow2(range.end, ucs_get_page_size());

    lock();
    for (unsigned i = 0; i < MAX_KNOWN; i++) {
        is_known |= uct_ib_range_covers(watch.known[i], range);
    }
    unlock();
    if (watch.fd < 0 || (!is_known && !find_anonymous(&range))) {
        return 0;
    }

    /* No page is ever write-protected, so this mode brings events and no faults. */
    struct uffdio_register request = {.range = {range.start, range.end - range.start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    if (ioctl(watch.fd, UFFDIO_REGISTER, &request) != 0) {
        return 0;
    }
    if (!is_known) {
        lock();
        watch.known[watch.next_known++ % MAX_KNOWN] = range;
        unlock();
    }
    return 1;
}

/*
 * Another thread can map an address anew before the event of its unmapping is sent. The kernel
 * refuses this request with EAGAIN throughout such a change, and otherwise as empty.
 */
int uct_ib_unmap_is_under_way(void)
{
    return watch.fd >= 0 &&
           ioctl(watch.fd, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){.mode = 0}) != 0 &&
           errno == EAGAIN;
}

int uct_ib_unmap_next(uint64_t *seen_p, uct_ib_range_t *range_p)
{
    lock();
    uint64_t unread = watch.count - *seen_p;
    if (unread > LOG_LENGTH) {
        *range_p = EVERYTHING;
        *seen_p = watch.count;
    } else if (unread > 0) {
        *range_p = watch.log[(*seen_p)++ % LOG_LENGTH];
    }
    unlock();
    return unread > 0;
}
