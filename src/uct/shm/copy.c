/* Copying straight between two processes: through a mapping, or by cross-memory attach. */
#include <uct/shm/shm.h>

#include <ucs/debug/log.h>
#include <ucs/sys/copy.h>

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

static void *find_mapping(uct_shm_link_t *link, const uct_region_t *remote, size_t length)
{
    uct_mapping_t mapping;

    for (unsigned i = 0; i < UCT_SHM_CACHED_MAPPINGS; i++) {
        void *address = uct_region_locate(&link->mappings[i], remote, length);
        if (address != NULL) {
            return address;
        }
    }
    if (uct_region_map(remote, length, &mapping) != UCS_OK) {
        return NULL;
    }

    uct_mapping_t *oldest = &link->mappings[link->next_mapping++ % UCT_SHM_CACHED_MAPPINGS];
    uct_region_unmap(oldest);
    *oldest = mapping;
    return mapping.address;
}

static ucs_status_t copy_by_kernel(pid_t pid, void *local, uint64_t remote, size_t length,
                                   uct_copy_direction_t direction)
{
    for (size_t done = 0; done < length;) {
        struct iovec here = {(char *)local + done, length - done};
        struct iovec there = {(void *)(remote + done), length - done};
        ssize_t copied = direction == UCT_COPY_READ
                             ? process_vm_readv(pid, &here, 1, &there, 1, 0)
                             : process_vm_writev(pid, &here, 1, &there, 1, 0);

        if (copied <= 0) {
            return errno == EPERM || errno == ENOSYS ? UCS_ERR_UNSUPPORTED : UCS_ERR_IO_ERROR;
        }
        done += copied;
    }
    return UCS_OK;
}

/* Reading back the peer's id proves both the permission and that the pid is the peer's. */
static int test_cross_memory(const uct_shm_link_t *link)
{
    const uct_shm_header_t *peer = uct_shm_peer(link);
    uint64_t id = 0;

    if (peer->pid_namespace != uct_shm_iface(link)->header->pid_namespace) {
        ucs_diag("shm: no cross-memory attach to pid %d, which is in another PID namespace",
                 peer->pid);
        return 0;
    }
    if (copy_by_kernel(peer->pid, &id, peer->own_address + offsetof(uct_shm_header_t, id),
                       sizeof(id), UCT_COPY_READ) != UCS_OK) {
        ucs_diag("shm: no cross-memory attach to pid %d: %m", peer->pid);
    }
    return id == link->super.remote_id;
}

ucs_status_t uct_shm_copy(uct_link_t *super, void *local, const uct_region_t *remote, size_t length,
                          uct_copy_direction_t direction)
{
    uct_shm_link_t *link = (uct_shm_link_t *)super;

    if (!uct_shm_peer_is_alive(link)) {
        return UCS_ERR_CONNECTION_RESET;
    }

    void *mapped =
        remote->segment == UCT_REGION_PRIVATE ? NULL : find_mapping(link, remote, length);
    if (mapped != NULL) {
        ucs_copy(direction == UCT_COPY_READ ? local : mapped,
                 direction == UCT_COPY_READ ? mapped : local, length);
        return UCS_OK;
    }

    if (link->cross_memory == UCS_TRY) {
        link->cross_memory = test_cross_memory(link) ? UCS_YES : UCS_NO;
    }
    if (link->cross_memory == UCS_NO) {
        return UCS_ERR_UNSUPPORTED;
    }

    ucs_status_t status =
        copy_by_kernel(uct_shm_peer(link)->pid, local, remote->address, length, direction);
    if (status == UCS_ERR_UNSUPPORTED) {
        link->cross_memory = UCS_NO;
    }
    return status;
}
