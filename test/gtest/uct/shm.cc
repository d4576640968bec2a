// What only shared memory has: slots, segments and the limits of a process.
#include "fixture.h"

#include <sys/resource.h>

#include <atomic>
#include <thread>

namespace
{

class Shm : public UctTest
{
public:
    void send(const Side &from)
    {
        retry([&] { return uct_ep_am_short(from.ep, id, 0, "", 0); });
    }

    // Until the end of the process, which is a child.
    static void limit(int resource, rlim_t value)
    {
        rlimit both = {value, value};
        require(setrlimit(resource, &both) == 0);
    }

    static void use_up_descriptors()
    {
        limit(RLIMIT_NOFILE, 0);
    }

    static void use_up_address_space()
    {
        limit(RLIMIT_AS, std::stoul(read_file("/proc/self/statm")) * getpagesize() + 64 * MiB);
    }
};

TEST_P(Shm, SlotsServeAnyNumberOfSendersInTurn)
{
    // These leave while the receiver polls, so that it frees their slots as early as it can.
    std::atomic<bool> stop = false;
    std::thread receiver([&] {
        for (time_t end = time(nullptr) + deadline_ms / 1000; !stop && time(nullptr) < end;)
            uct_worker_progress(b->worker);
    });
    for (int i = 0; i < 100; i++)
        Side(GetParam()).connect(b->device_address, b->iface_address);
    stop = true;
    receiver.join();

    for (int i = 0; i < 1100; i++) {
        Side sender(GetParam());
        sender.connect(b->device_address, b->iface_address);
        for (int round = 0; round < 2; round++) {
            send(sender);
            next_message();
            for (int poll = 0; poll < 256; poll++)
                progress();
        }
    }
}

TEST_P(Shm, ASenderWithNoDescriptorLeftWakesItsReceiver)
{
    int fd = -1;
    must(uct_iface_event_fd_get(b->iface, &fd));
    wait_until([&] { return uct_iface_event_arm(b->iface, UCT_EVENT_RECV) == UCS_OK; });
    Child child;
    child.run([&] {
        Side sender(GetParam());
        use_up_descriptors();
        sender.connect(b->device_address, b->iface_address);
        must(uct_ep_am_short(sender.ep, id, 0, "", 0));
        _exit(0);
    });
    child.join();
    EXPECT_TRUE(readable(fd, 0));
}

TEST_P(Shm, AnInboxThatCannotBeMappedIsNotTakenForADeadPeer)
{
    Child child;
    child.run([&] {
        Side side(GetParam());
        expect_text(output_of([&] {
                        use_up_address_space();
                        side.connect(b->device_address, b->iface_address);
                        poll_until([&] { return uct_worker_progress(side.worker); },
                                   [&] { return !side.failed.empty(); });
                    }),
                    "address space");
    });
    child.join();
}

TEST_P(Shm, AKeyFromAnotherIpcNamespaceGivesNoPointer)
{
    auto allocate_and_pack = [](const Side &side, uct_allocated_memory_t *memory) {
        uct_md_attr_t attr;
        must(uct_md_query(side.md, &attr));
        Bytes key = blank(attr.rkey_packed_size);
        must(uct_iface_mem_alloc(side.iface, KiB, UCT_MD_MEM_ACCESS_ALL, "", memory));
        must(uct_md_mkey_pack(side.md, memory->memh, &key[0]));
        return key;
    };
    // New namespaces number their segments alike.
    Child owner, other;
    uct_allocated_memory_t memory;
    owner.run([&] {
        require(unshare(CLONE_NEWIPC) == 0);
        owner.tell(allocate_and_pack(*a, &memory));
        owner.hear();
    });
    Bytes key = owner.hear();
    other.run([&] {
        require(unshare(CLONE_NEWIPC) == 0);
        allocate_and_pack(*a, &memory);
        uct_rkey_bundle_t bundle;
        EXPECT_EQ(uct_rkey_unpack(GetParam().component, key.data(), &bundle), UCS_ERR_UNREACHABLE);
    });
    other.join();
}

TEST_P(Shm, AChildCanAllocateThoughAnotherThreadWasDoingSo)
{
    auto allocate = [&] {
        uct_allocated_memory_t memory;
        must(uct_iface_mem_alloc(a->iface, KiB, UCT_MD_MEM_ACCESS_ALL, "", &memory));
        uct_iface_mem_free(&memory);
    };
    std::atomic<bool> stop = false;
    std::thread other([&] {
        for (int i = 0; i < 100000 && !stop; i++)
            allocate();
    });
    Child children[10];
    for (Child &child : children)
        child.run(allocate);
    stop = true;
    other.join();
    for (Child &child : children)
        child.join();
}

std::vector<Resource> shared_memory()
{
    std::vector<Resource> chosen;
    for (const Resource &resource : resources())
        if (resource.tl.dev_type == UCT_DEVICE_TYPE_SHM)
            chosen.push_back(resource);
    return chosen;
}

INSTANTIATE_TEST_SUITE_P(Uct, Shm, testing::ValuesIn(shared_memory()), resource_name);

} // namespace
