#include <uct/base/segment.h>

#include <ucs/sys/math.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

uint64_t uct_segment_domain(void)
{
    return ucs_get_system_id() ^ ucs_sys_namespace_id("ipc");
}

ucs_status_t uct_segment_create(size_t length, void *address, int shm_flags, uct_segment_t *segment)
{
    int id = shmget(IPC_PRIVATE, length, IPC_CREAT | 0600 | shm_flags);
    if (id < 0) {
        return UCS_ERR_NO_MEMORY;
    }

    address = shmat(id, address, address ? SHM_REMAP : 0);
    int error = errno;
    /* Linux lets others attach to a removed segment for as long as it has a user. */
    shmctl(id, IPC_RMID, NULL);
    if (address == MAP_FAILED) {
        errno = error;
        return UCS_ERR_NO_MEMORY;
    }

    *segment =
        (uct_segment_t){address, ucs_align_up_pow2(length, ucs_get_page_size()), id, getpid()};
    return UCS_OK;
}

ucs_status_t uct_segment_attach(int id, uct_segment_t *segment)
{
    struct shmid_ds info;
    void *address = shmctl(id, IPC_STAT, &info) == 0 ? shmat(id, NULL, 0) : MAP_FAILED;

    if (address == MAP_FAILED) {
        return UCS_ERR_SHMEM_SEGMENT;
    }
    *segment =
        (uct_segment_t){address, ucs_align_up_pow2(info.shm_segsz, ucs_get_page_size()), id, 0};
    return UCS_OK;
}

int uct_segment_is_mine(const uct_segment_t *segment)
{
    return segment->creator == getpid();
}

int uct_segment_is_foreign(int id)
{
    struct shmid_ds info;

    return shmctl(id, IPC_STAT, &info) == 0 ? info.shm_perm.uid != geteuid() : errno == EACCES;
}

void uct_segment_narrow(uct_segment_t *segment, size_t offset, size_t length)
{
    char *start = (char *)segment->address + offset;

    if (offset > 0) {
        munmap(segment->address, offset);
    }
    if (offset + length < segment->length) {
        munmap(start + length, segment->length - offset - length);
    }
    segment->address = start;
    segment->length = length;
}

void uct_segment_detach(uct_segment_t *segment)
{
    /* Unlike shmdt, this works on a narrowed segment. */
    if (segment->address != NULL) {
        munmap(segment->address, segment->length);
        segment->address = NULL;
    }
}
