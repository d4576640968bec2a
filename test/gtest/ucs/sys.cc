#include <ucs/memory/numa.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/sys.h>
#include <ucs/time/time.h>

#include <gtest/gtest.h>

#include <cmath>
#include <unistd.h>

namespace
{

TEST(Time, ConversionsRoundAndSaturate)
{
    EXPECT_EQ(1500000000ul, ucs_time_from_sec(1.5));
    EXPECT_EQ(290ul, ucs_time_from_sec(0.29e-6));
    EXPECT_EQ(0ul, ucs_time_from_sec(-1));
    EXPECT_EQ(0ul, ucs_time_from_sec(NAN));
    EXPECT_EQ(UCS_TIME_INFINITY, ucs_time_from_sec(INFINITY));
    EXPECT_EQ(UCS_TIME_INFINITY, ucs_time_deadline(UCS_TIME_INFINITY - 1));
}

TEST(Time, CountsNanoseconds)
{
    ucs_time_t deadline = ucs_time_deadline(UCS_NSEC_PER_MSEC);

    usleep(1000);
    EXPECT_GE(ucs_get_time(), deadline);
}

TEST(Sockaddr, BothFamiliesAreReadAndPrinted)
{
    const std::string ips[] = {"0.0.0.0", "192.0.2.1", "::", "2001:db8::1", "::ffff:127.0.0.1"};

    for (const auto &ip : ips) {
        bool is_ip6 = ip.find(':') != std::string::npos;
        sockaddr_storage storage{};
        auto *addr = reinterpret_cast<sockaddr *>(&storage);
        char text[UCS_SOCKADDR_STRING_LEN];
        size_t size = 0;

        storage.ss_family = is_ip6 ? AF_INET6 : AF_INET;
        ASSERT_EQ(1, inet_pton(storage.ss_family, ip.c_str(),
                               const_cast<void *>(ucs_sockaddr_get_inet_addr(addr))));
        EXPECT_EQ(UCS_OK, ucs_sockaddr_set_port(addr, 0x1234));
        EXPECT_EQ(0x12, addr->sa_data[0]);
        EXPECT_EQ(ip + ":4660", ucs_sockaddr_str(addr, text, sizeof(text)));
        EXPECT_EQ(ip.substr(0, 2), ucs_sockaddr_str(addr, text, 3));
        EXPECT_EQ(UCS_OK, ucs_sockaddr_sizeof(addr, &size));
        EXPECT_EQ(is_ip6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in), size);
    }
}

TEST(Sockaddr, OtherFamiliesAreRefused)
{
    sockaddr addr = {AF_UNIX, {}};
    char text[UCS_SOCKADDR_STRING_LEN];
    size_t size;

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_sockaddr_sizeof(&addr, &size));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_sockaddr_set_port(&addr, 1));
    EXPECT_STREQ("<invalid address family>", ucs_sockaddr_str(&addr, text, sizeof(text)));
    EXPECT_STREQ("<null>", ucs_sockaddr_str(nullptr, text, sizeof(text)));
}

TEST(Sys, DescribesTheHost)
{
    char text[256];

    ASSERT_GT(ucs_sys_read_file("/proc/sys/kernel/hostname", text, sizeof(text)), 0);
    EXPECT_EQ(std::string(ucs_get_host_name()) + "\n", text);
    EXPECT_EQ(-1, ucs_sys_read_file("/proc/self/missing", text, sizeof(text)));
    EXPECT_STREQ("", text);
    EXPECT_EQ(size_t(sysconf(_SC_PAGESIZE)), ucs_get_page_size());
    EXPECT_NE(0u, ucs_get_system_id());

    ASSERT_GT(readlink("/proc/self/ns/net", text, sizeof(text)), 0);
    EXPECT_EQ(strtoull(text + strlen("net:["), nullptr, 10), ucs_sys_namespace_id("net"));
    EXPECT_EQ(0u, ucs_sys_namespace_id("missing"));
}

TEST(Sys, RandomNumbersUseEveryBit)
{
    uint64_t ones = 0, zeros = 0;

    for (int i = 0; i < 64; i++) {
        ones |= ucs_random_u64();
        zeros |= ~ucs_random_u64();
    }
    EXPECT_EQ(UINT64_MAX, ones & zeros);
}

TEST(Sys, ErrnoBecomesAStatus)
{
    EXPECT_EQ(UCS_OK, ucs_status_from_errno(0));
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ucs_status_from_errno(EPIPE));
    EXPECT_EQ(UCS_ERR_IO_ERROR, ucs_status_from_errno(EDOM));
}

TEST(Numa, NamesANodeOnlyWhereThereIsAChoice)
{
    char online[64];
    ucs_cpu_set_t cpus;

    ucs_sys_read_file("/sys/devices/system/node/online", online, sizeof(online));
    EXPECT_EQ(strpbrk(online, "-,") != nullptr, ucs_numa_node_of_current_cpu() >= 0);
    UCS_CPU_ZERO(&cpus);
    EXPECT_EQ(UCS_NUMA_NODE_UNDEFINED, ucs_numa_node_of_cpu_set(&cpus));
}

} // namespace
