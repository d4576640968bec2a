// What only a device does, or can get wrong.
#include "fixture.h"

#include <ucm/api/ucm.h>

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static thread_local unsigned registrations;

// The module's calls come here first, to be counted.
extern "C" __attribute__((visibility("default"))) void *
ibv_reg_mr_iova2(void *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
    static void *real =
        dlsym(RTLD_NEXT, __func__) ?: dlsym(dlopen("libibverbs.so.1", RTLD_NOW), __func__);
    registrations++;
    return reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(real)(pd, address, length, iova, access);
}

namespace
{

class Rdma : public UcpTest
{
public:
    static bool is_dc()
    {
        return std::string(GetParam().name) == "dc_x";
    }
};

TEST_P(Rdma, PutAndGetNeedNoCallByTheTarget)
{
    Region region(*b, Region::User, MiB);
    ucp_rkey_h rkey = region.unpack(a->ep());
    b->paused = true;
    for (size_t size : {size_t(8), size_t(5000), MiB}) {
        Bytes sent = pattern(size, size), got = blank(size);
        put(sent, region.at(0), rkey);
        must(ucp_worker_fence(a->worker()));
        get(got, region.at(0), rkey);
        finish(flush(*a));
        expect_same(got, sent);
        finish_all();
    }
}

TEST_P(Rdma, ALargeReceiveNeedsNoCallByTheSender)
{
    Bytes sent = pattern(MiB), got = blank(MiB);
    send(*a, sent, 1);
    wait_for_arrival(*b, 1);
    a->paused = true;
    finish(recv(*b, got, 1));
    a->paused = false;
    finish_all();
    expect_same(got, sent);
}

TEST_P(Rdma, AWithdrawnOfferIsNotTrustedAndHarmsNoOther)
{
    Bytes kept = pattern(MiB, 1), withdrawn = pattern(MiB, 2), got = blank(MiB);
    Link &other = a->link();
    send(*a, kept, 1);
    a->connect(b->address);
    Op &sending = send(*a, withdrawn, 2);
    wait_for_arrival(*b, 2);
    wait(close(*a, a->link(), force));
    EXPECT_EQ(wait(sending), UCS_ERR_CANCELED);
    memset(&withdrawn[0], '!', MiB);

    expect_error(wait(recv(*b, got, 2)));
    recv(*b, got, 1);
    finish_all();
    expect_same(got, kept);
    EXPECT_EQ(other.errors, 0U);
}

TEST_P(Rdma, AForcedCloseEndsAfterTheDevicesTransfers)
{
    Region region(*b, Region::User, MiB);
    Bytes got = blank(MiB);
    Op &getting = get(got, region.at(0), region.unpack(a->ep()));
    Op &closing = close(*a, a->link(), force);
    EXPECT_FALSE(closing.done);
    finish(closing);
    EXPECT_TRUE(getting.done);
}

TEST_P(Rdma, AFlushReportsAShortPutThatWasLostBeforeIt)
{
    const Bytes word = pattern(8);
    Region region(*b, Region::User, KiB);
    ucp_rkey_h rkey = region.unpack(a->ep());
    const uint64_t address = region.at(0);
    transfer(*a, *b);
    finish(flush(*a));
    region.unmap();

    Op &putting = put(word, address, rkey);
    ASSERT_TRUE(putting.immediate);
    finish(putting);
    wait_until([&] { return a->link().errors > 0; });
    const ucp_request_param_t param{};
    expect_error(wait(ucp_worker_flush_nbx(a->worker(), &param)));
}

TEST_P(Rdma, EveryPairConnectsAtOnce)
{
    const size_t count = 5;
    const Bytes words = pattern(8 * count);
    std::vector<Peer *> all;
    std::vector<Bytes> got(count, blank(8 * count));
    while (all.size() < count)
        all.push_back(&add_sender());
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j <= i; j++) {
            for (auto [from, to] : {std::pair(i, j), std::pair(j, i)}) {
                all[from]->connect(all[to]->address);
                send(*all[from], {&words[8 * from], 8}, from);
                recv(*all[to], {&got[to][8 * from], 8}, from);
            }
        }
    }
    finish_all();
    settle();
    for (size_t i = 0; i < count; i++) {
        expect_same(got[i], words);
        for (const Link &link : all[i]->links)
            EXPECT_EQ(link.errors, 0U);
    }
}

TEST_P(Rdma, SendersThatEmptyTheReceiveQueueLoseNothing)
{
    set_env("UCX_RC_RX_QUEUE_LEN", "32");
    restart();
    const Bytes words = pattern(8 * 100);
    std::vector<Bytes> got(4, blank(words.size()));
    b->paused = true;
    for (size_t tag = 0; tag < got.size(); tag++) {
        Peer &sender = add_sender();
        sender.connect(b->address);
        for (size_t at = 0; at < words.size(); at += 8) {
            Op &sending = send(sender, {&words[at], 8}, tag);
            recv(*b, {&got[tag][at], 8}, tag);
            if (at == 0)
                finish(sending);
        }
    }
    settle();
    b->paused = false;
    finish_all();
    for (const Bytes &message : got)
        expect_same(message, words);
}

// The tier that runs this knows the device, and so checks the value.
TEST_P(Rdma, AnEndpointShowsItsEce)
{
    transfer(*a, *b);
    Printed printed;
    ucp_ep_print_info(a->ep(), printed.stream);
    expect_text(printed.text(), is_dc() ? "offered ECE: " : "agreed ECE: ");
    fputs(printed.text().c_str(), stdout);
}

// Only a real kernel pins pages, so only there can a stale registration show.
class Remap : public UcpTest
{
public:
    static constexpr size_t size = 256 * KiB;
    bool is_cached = true;

    static char *map(void *at = nullptr, int fd = -1, size_t length = size)
    {
        int flags = (at ? MAP_FIXED : 0) | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
        void *memory = mmap(at, length, PROT_READ | PROT_WRITE, flags, fd, 0);
        require(memory != MAP_FAILED);
        return static_cast<char *>(memory);
    }

    // Uses the buffer as a source and as a destination, before and after `renew` each time.
    void check(char *buffer, Call<void> renew, size_t length = size)
    {
        for (uint64_t round = 0; round < 3; round++) {
            Bytes sent = pattern(length, round), got = blank(length);
            memcpy(buffer, &sent[0], length);
            unsigned before = 0;
            for (int use = 0; use < 2; use++) {
                before = registrations;
                send(*a, {buffer, length}, 1);
                recv(*b, got, 1);
                finish_all();
                expect_same(got, sent);
            }
            EXPECT_EQ(registrations == before, is_cached);

            sent = pattern(length, round + 10);
            send(*a, sent, 1);
            recv(*b, {buffer, length}, 1);
            finish_all();
            expect_same(bytes_at(buffer, length), sent);
            renew();
        }
    }
};

TEST_P(Remap, ByMunmap)
{
    char *buffer = map();
    check(buffer, [&] { require(munmap(buffer, size) == 0 && map(buffer)); });
    check(buffer, [&] { map(buffer + size / 2, -1, size / 4); });
    munmap(buffer, size);
}

TEST_P(Remap, ByMremap)
{
    const int flags = MREMAP_MAYMOVE | MREMAP_FIXED;
    char *buffer = map(), *away = map();
    check(buffer, [&] { require(mremap(buffer, size, size, flags, away) == away && map(buffer)); });
    check(buffer, [&] { require(mremap(map(), size, size, flags, buffer) == buffer); });
    munmap(buffer, size);
    munmap(away, size);
}

TEST_P(Remap, ByMadvise)
{
    char *buffer = map();
    check(buffer, [&] { require(madvise(buffer, size, MADV_DONTNEED) == 0); });
    munmap(buffer, size);
}

// The block has a mapping of its own, whose place the next one takes.
TEST_P(Remap, ByFree)
{
    const size_t block = 64 * MiB;
    char *buffer = static_cast<char *>(malloc(block));
    const auto address = uintptr_t(buffer);
    check(buffer, [&] {
        free(buffer);
        buffer = static_cast<char *>(malloc(block));
        require(uintptr_t(buffer) == address);
    });
    free(buffer);
}

TEST_P(Remap, ByTruncatingAFile)
{
    int fd = memfd_create("remap", 0);
    require(ftruncate(fd, size) == 0);
    char *buffer = map(nullptr, fd);
    is_cached = false;
    check(buffer, [&] { require(ftruncate(fd, 0) == 0 && ftruncate(fd, size) == 0); });
    munmap(buffer, size);
    ::close(fd);
}

TEST_P(Remap, ByUnmappingAllocatedSharedMemory)
{
    ucp_config_t *config;
    ucp_context_h context;
    must(ucp_config_read(nullptr, nullptr, &config));
    must(ucp_config_modify(config, "TLS", "shm"));
    must(ucp_init(&options.context, config, &context));
    ucp_config_release(config);

    ucp_mem_h memh;
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    params.address = map();
    params.length = size;
    params.flags = UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED;
    must(ucp_mem_map(context, &params, &memh));
    Bytes got = blank(size);
    check(static_cast<char *>(params.address), [&] {
        for (bool is_new : {false, true}) {
            const unsigned before = registrations;
            send(*a, {params.address, size}, 1);
            EXPECT_EQ(registrations > before, is_new);
            recv(*b, got, 1);
            finish_all();
            must(ucp_mem_unmap(context, memh));
            must(ucp_mem_map(context, &params, &memh));
        }
    });
    ucp_cleanup(context);
}

TEST_P(Remap, ByAFork)
{
    char *buffer = map();
    std::list<Child> children;
    check(buffer, [&] { children.emplace_back().run([&] { children.back().hear(); }); });
    munmap(buffer, size);
}

TEST_P(Remap, AsTheRuntimeReportsIt)
{
    Child child;
    child.run([&] {
        ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
        forget_peers();
        restart();
        char *buffer = map();
        check(buffer, [&] {
            ucm_vm_munmap(buffer, size);
            map(buffer);
        });
    });
    child.join();
}

// As in a container whose runtime forbids the call.
TEST_P(Remap, WithoutUserfaultfd)
{
    Child child;
    child.run([&] {
        sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        sock_fprog program = {std::size(rules), rules};
        require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
        forget_peers();
        restart();
        char *buffer = map();
        is_cached = false;
        check(buffer, [&] { map(buffer); });
    });
    child.join();
}

TEST_P(Remap, AMappingThatWasSentInPartCanStillMove)
{
    char *buffer = map();
    check(
        buffer + size / 4, [] {}, size / 2);
    void *grown = mremap(buffer, size, 64 * size, MREMAP_MAYMOVE);
    ASSERT_NE(grown, MAP_FAILED);
    munmap(grown, 64 * size);
}

TEST_P(Remap, ReadOnlyMemoryIsSent)
{
    Bytes sent = pattern(size), got = blank(size);
    char *buffer = map();
    memcpy(buffer, &sent[0], size);
    require(mprotect(buffer, size, PROT_READ) == 0);
    send(*a, {buffer, size}, 1);
    recv(*b, got, 1);
    finish_all();
    expect_same(got, sent);
    munmap(buffer, size);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Rdma, paths("rc"), path_name);
INSTANTIATE_TEST_SUITE_P(Ucp, Remap, paths("rc"), path_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Rdma);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Remap);

} // namespace
