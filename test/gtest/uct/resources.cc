// What the library lists, and its settings, memory and workers.
#include "fixture.h"

namespace
{

constexpr uint64_t messages = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                              UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PENDING |
                              UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_CB_SYNC;
constexpr uint64_t remote_memory = UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY |
                                   UCT_IFACE_FLAG_PUT_ZCOPY | UCT_IFACE_FLAG_GET_SHORT |
                                   UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                                   UCT_IFACE_FLAG_ATOMIC_CPU;
constexpr uint64_t liveness = UCT_IFACE_FLAG_EP_CHECK | UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
constexpr uint64_t events =
    UCT_IFACE_FLAG_EVENT_FD | UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_SEND_COMP;

const Resource &named(const std::string &name)
{
    for (const Resource &resource : resources())
        if (resource.tl.tl_name == name)
            return resource;
    fail("the library lists no transport named " + name);
}

// The other tests run where a flag is set, so a missing flag must fail here.
void expect_transport(const char *name, uct_device_type_t type, uint64_t flags,
                      uint64_t event_flags)
{
    SCOPED_TRACE(name);
    const auto &cap = named(name).attr.cap;
    EXPECT_EQ(named(name).tl.dev_type, type);
    EXPECT_EQ(flags & ~cap.flags, 0U);
    EXPECT_EQ(event_flags & ~cap.event_flags, 0U);
    for (const auto &atomics : {cap.atomic32, cap.atomic64}) {
        EXPECT_EQ(atomics.op_flags, flags & remote_memory ? UCS_MASK(UCT_ATOMIC_OP_SWAP) : 0);
        EXPECT_EQ(atomics.fop_flags, flags & remote_memory ? UCS_MASK(UCT_ATOMIC_OP_LAST) : 0);
    }
}

TEST(Listing, HasSelfSharedMemoryAndTcp)
{
    expect_transport("self", UCT_DEVICE_TYPE_SELF, messages | remote_memory, 0);
    expect_transport("shm", UCT_DEVICE_TYPE_SHM, messages | remote_memory | liveness, events);
    expect_transport("tcp", UCT_DEVICE_TYPE_NET, messages | liveness, events);
}

TEST(Listing, NamesEveryConstant)
{
    for (int type = 0; type < UCT_DEVICE_TYPE_LAST; type++)
        EXPECT_GT(strlen(uct_device_type_names[type]), 0U);
    EXPECT_STREQ(uct_alloc_method_names[UCT_ALLOC_METHOD_THP], "thp");
    EXPECT_STREQ(uct_alloc_method_names[UCT_ALLOC_METHOD_HUGE], "huge");
}

TEST(Listing, SettingsAreReadChangedAndRefused)
{
    set_env("UCX_TCP_PORT_RANGE", "7000-7009");
    set_env("APP_UCX_TCP_PORT_RANGE", "8000-8009");
    Side side(named("tcp"));
    char value[64] = "";
    for (const char *prefix : {static_cast<const char *>(nullptr), "APP"}) {
        uct_iface_config_t *config = nullptr;
        must(uct_md_iface_config_read(side.md, "tcp", prefix, nullptr, &config));
        must(uct_config_get(config, "PORT_RANGE", value, sizeof(value)));
        EXPECT_STREQ(value, prefix ? "8000-8009" : "7000-7009");
        must(uct_config_modify(config, "TCP_PORT_RANGE", "9000-9001"));
        expect_error(uct_config_modify(config, "TCP_PORT_RANGE", "many"));
        must(uct_config_get(config, "PORT_RANGE", value, sizeof(value)));
        EXPECT_STREQ(value, "9000-9001");
        EXPECT_EQ(uct_config_modify(config, "NO_SUCH", "1"), UCS_ERR_NO_ELEM);
        expect_error(uct_config_get(config, "NO_SUCH", value, sizeof(value)));
        uct_config_release(config);
    }
}

TEST(Listing, TcpHasAConnectionManager)
{
    uct_component_h component = named("tcp").component;
    uct_component_attr_t attr{};
    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME | UCT_COMPONENT_ATTR_FIELD_FLAGS;
    must(uct_component_query(component, &attr));
    EXPECT_STREQ(attr.name, "tcp");
    EXPECT_TRUE(attr.flags & UCT_COMPONENT_FLAG_CM);

    Side side(named("tcp"));
    uct_cm_config_t *config = nullptr;
    uct_cm_h cm = nullptr;
    must(uct_cm_config_read(component, nullptr, nullptr, &config));
    must(uct_cm_open(component, side.worker, config, &cm));
    uct_cm_attr_t limits = {UCT_CM_ATTR_FIELD_MAX_CONN_PRIV, 0};
    must(uct_cm_query(cm, &limits));
    EXPECT_GE(limits.max_conn_priv, 256U);
    uct_cm_close(cm);
    expect_error(uct_cm_open(named("self").component, side.worker, config, &cm));
    uct_config_release(config);
}

TEST(Allocation, EachPlainMethodGivesUsableMemory)
{
    // Huge pages may be absent, and then the next method serves.
    for (auto first : {UCT_ALLOC_METHOD_HEAP, UCT_ALLOC_METHOD_MMAP, UCT_ALLOC_METHOD_THP,
                       UCT_ALLOC_METHOD_HUGE}) {
        const uct_alloc_method_t methods[] = {first, UCT_ALLOC_METHOD_MMAP};
        uct_mem_alloc_params_t params{};
        uct_allocated_memory_t memory{};
        must(uct_mem_alloc(3 * MiB + 1, methods, 2, &params, &memory));
        ASSERT_GT(memory.length, 3 * MiB);
        EXPECT_TRUE(memory.method == first ||
                    (first != UCT_ALLOC_METHOD_HEAP && memory.method == methods[1]));
        EXPECT_EQ(memory.mem_type, UCS_MEMORY_TYPE_HOST);
        memset(memory.address, 1, memory.length);
        must(uct_mem_free(&memory));
        expect_error(uct_mem_alloc(0, methods, 2, &params, &memory));
        expect_error(uct_mem_alloc(1, methods, 0, &params, &memory));
    }
}

class Interface : public UctTest
{
};

TEST_P(Interface, DescribesItself)
{
    EXPECT_GT(a->attr.bandwidth.dedicated + a->attr.bandwidth.shared, 0);
    EXPECT_GE(a->attr.latency.c, 0);
    EXPECT_GT(a->attr.max_num_eps, 0U);
    uct_md_attr_t domain{};
    must(uct_md_query(a->md, &domain));
    EXPECT_GT(strlen(domain.component_name), 0U);
    EXPECT_TRUE(domain.cap.access_mem_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
}

TEST_P(Interface, AnIdleOneIsFlushed)
{
    flush();
    EXPECT_EQ(uct_iface_flush(a->iface, 0, nullptr), UCS_OK);
    EXPECT_EQ(uct_ep_flush(a->ep, UCT_FLUSH_FLAG_CANCEL, nullptr), UCS_OK);
}

TEST_P(Interface, AllocatesMemory)
{
    uct_allocated_memory_t memory{};
    must(uct_iface_mem_alloc(a->iface, 5000, UCT_MD_MEM_ACCESS_ALL, "test", &memory));
    ASSERT_GE(memory.length, 5000U);
    memset(memory.address, 1, memory.length);
    uct_iface_mem_free(&memory);
}

TEST_P(Interface, RegistersMemoryIfItsDomainSaysSo)
{
    uct_md_attr_t domain{};
    must(uct_md_query(a->md, &domain));
    Bytes data = blank(5000);
    uct_mem_h memh = nullptr;
    ucs_status_t status =
        uct_md_mem_reg(a->md, &data[0], data.size(), UCT_MD_MEM_ACCESS_ALL, &memh);
    ASSERT_EQ(status, domain.cap.flags & UCT_MD_FLAG_REG ? UCS_OK : UCS_ERR_UNSUPPORTED);
    if (status != UCS_OK)
        return;
    Bytes key = blank(domain.rkey_packed_size + 8);
    must(uct_md_mkey_pack(a->md, memh, &key[0]));
    expect_same(key.substr(domain.rkey_packed_size), blank(8));
    must(uct_md_mem_dereg(a->md, memh));
}

TEST_P(Interface, NeverTakesHostMemoryForAnythingElse)
{
    ucs_memory_type_t type = UCS_MEMORY_TYPE_LAST;
    ucs_status_t status = uct_md_detect_memory_type(a->md, &type, sizeof(type), &type);
    EXPECT_TRUE(status == UCS_OK ? type == UCS_MEMORY_TYPE_HOST : status == UCS_ERR_UNSUPPORTED);
    uct_md_mem_attr_t attr{};
    attr.field_mask = UCT_MD_MEM_ATTR_FIELD_MEM_TYPE;
    attr.mem_type = UCS_MEMORY_TYPE_LAST;
    status = uct_md_mem_query(a->md, &type, sizeof(type), &attr);
    EXPECT_TRUE(status == UCS_OK ? attr.mem_type == UCS_MEMORY_TYPE_HOST
                                 : status == UCS_ERR_UNSUPPORTED);
}

TEST_P(Interface, RefusesUnknownNamesAndMissingParameters)
{
    uct_iface_config_t *config = nullptr;
    expect_error(uct_md_iface_config_read(a->md, "nothing", nullptr, nullptr, &config));
    must(uct_md_iface_config_read(a->md, GetParam().tl.tl_name, nullptr, nullptr, &config));
    uct_iface_h iface = nullptr;
    uct_iface_params_t params{};
    expect_error(uct_iface_open(a->md, a->worker, &params, config, &iface));
    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE;
    params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device = {"nothing", GetParam().tl.dev_name};
    expect_error(uct_iface_open(a->md, a->worker, &params, config, &iface));
    uct_config_release(config);
    uct_ep_params_t no_iface{};
    uct_ep_h ep = nullptr;
    expect_error(uct_ep_create(&no_iface, &ep));
}

TEST_P(Interface, AlignsMessagesAsAsked)
{
    uct_iface_config_t *config = nullptr;
    must(uct_md_iface_config_read(a->md, GetParam().tl.tl_name, nullptr, nullptr, &config));
    uct_iface_params_t params{};
    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT | UCT_IFACE_PARAM_FIELD_AM_ALIGN_OFFSET;
    params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device = {GetParam().tl.tl_name, GetParam().tl.dev_name};
    params.am_align_offset = 12;
    Side &side = add_side();
    uct_iface_close(side.iface);
    for (size_t bad : {size_t(0), size_t(48), MiB}) {
        params.am_alignment = bad;
        expect_error(uct_iface_open(side.md, side.worker, &params, config, &side.iface));
    }
    params.am_alignment = 256;
    must(uct_iface_open(side.md, side.worker, &params, config, &side.iface));
    uct_config_release(config);
    uct_iface_progress_enable(side.iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    must(uct_iface_get_address(side.iface,
                               reinterpret_cast<uct_iface_addr_t *>(&side.iface_address[0])));
    side.connect(side.device_address, side.iface_address);

    auto record = [](void *test, void *data, size_t length, unsigned) {
        EXPECT_EQ((uintptr_t(data) + 12) % 256, 0U);
        static_cast<UctTest *>(test)->inbox.push_back(bytes_at(data, length));
        return UCS_OK;
    };
    must(uct_iface_set_am_handler(side.iface, id, record, this, 0));
    for (size_t size : sizes_between(0, side.attr.cap.am.max_bcopy)) {
        Bytes sent = pattern(size);
        retry([&] { return uct_ep_am_bcopy(side.ep, id, pack_bytes, &sent, 0); });
        expect_same(next_message(), sent);
    }
}

TEST_P(Interface, AGarbageAddressLeadsNowhere)
{
    uct_ep_h ep = nullptr;
    if (a->try_connect(pattern(KiB, 1), pattern(KiB, 2), &ep) != UCS_OK)
        return;
    a->eps.push_back(ep);
    wait_until([&] {
        return !a->failed.empty() || uct_ep_am_short(ep, id, 0, "", 0) < UCS_ERR_NO_RESOURCE;
    });
    EXPECT_TRUE(inbox.empty());
}

TEST_P(Interface, RefusesWaysOfConnectingThatItDoesNotOffer)
{
    SocketAddress address(ip_of(Host::Home, AF_INET), 0);
    ucs_sock_addr_t socket_address = address.ucs();
    EXPECT_FALSE(uct_md_is_sockaddr_accessible(a->md, &socket_address, UCT_SOCKADDR_ACC_LOCAL));
    expect_error(uct_iface_accept(a->iface, nullptr));
    expect_error(uct_iface_reject(a->iface, nullptr));
    expect_error(uct_ep_disconnect(a->ep, 0));
    if (a->attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP)
        return;
    Bytes room = blank(KiB);
    auto *ep_address = reinterpret_cast<uct_ep_addr_t *>(&room[0]);
    expect_error(uct_ep_get_address(a->ep, ep_address));
    expect_error(uct_ep_connect_to_ep(
        a->ep, reinterpret_cast<uct_device_addr_t *>(&b->device_address[0]), ep_address));
}

TEST_P(Interface, ItsWorkerRunsARegisteredCallbackUntilItIsRemoved)
{
    unsigned calls = 0;
    auto count = [](void *counter) { return ++*static_cast<unsigned *>(counter); };
    uct_worker_cb_id_t callback = UCS_CALLBACKQ_ID_NULL;
    // The second call finds the id set, and does nothing.
    for (int i = 0; i < 2; i++)
        uct_worker_progress_register_safe(a->worker, count, &calls, 0, &callback);
    wait_until([&] { return calls >= 3; });
    for (int i = 0; i < 2; i++)
        uct_worker_progress_unregister_safe(a->worker, &callback);
    EXPECT_EQ(callback, UCS_CALLBACKQ_ID_NULL);
    progress();
    calls = 0;
    progress();
    EXPECT_EQ(calls, 0U);
}

INSTANTIATE_TEST_SUITE_P(Uct, Interface, resources_with(0), resource_name);

} // namespace
