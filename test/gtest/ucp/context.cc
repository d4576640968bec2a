// Loading, settings, queries, printing, and bad input to the calls that create things.
#include "fixture.h"

#include <dlfcn.h>
#include <link.h>

#include <csignal>

namespace
{

TEST(Library, ReportsItsVersion)
{
    unsigned major = 0, minor = 0, release = 0;
    ucp_get_version(&major, &minor, &release);
    EXPECT_EQ(major * 100 + minor, 122U);
    EXPECT_EQ(ucp_get_version_string(), "1.22." + std::to_string(release));
    ucp_lib_attr_t attr = {UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL, UCS_THREAD_MODE_SINGLE};
    must(ucp_lib_query(&attr));
    EXPECT_EQ(attr.max_thread_level, UCS_THREAD_MODE_MULTI);
}

TEST(Library, LoadingStartsNothingAndHandlesNoSignal)
{
    EXPECT_EQ(threads_before_main, 1U);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action = {};
        Dl_info owner{};
        if (sigaction(signal, nullptr, &action) == 0 &&
            dladdr(reinterpret_cast<void *>(action.sa_handler), &owner)) {
            EXPECT_EQ(strstr(owner.dli_fname, "/libuc"), nullptr) << "signal " << signal;
        }
    }
}

TEST(Library, PatchesNoCodeOfLibc)
{
    auto compare = [](dl_phdr_info *object, size_t, void *) {
        if (!strstr(object->dlpi_name, "/libc.so"))
            return 0;
        const Bytes file = read_file(object->dlpi_name);
        for (const auto *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
             part++)
            if (part->p_type == PT_LOAD && (part->p_flags & PF_X))
                expect_same(bytes_at(reinterpret_cast<void *>(object->dlpi_addr + part->p_vaddr),
                                     part->p_filesz),
                            file.substr(part->p_offset, part->p_filesz));
        return 1;
    };
    EXPECT_EQ(dl_iterate_phdr(compare, nullptr), 1);
}

class Config : public testing::Test
{
public:
    void TearDown() override
    {
        if (config)
            ucp_config_release(config);
    }

    void read(const char *prefix = nullptr)
    {
        TearDown();
        config = nullptr;
        must(ucp_config_read(prefix, nullptr, &config));
    }

    std::string printed(int flags = UCS_CONFIG_PRINT_CONFIG)
    {
        Printed out;
        ucp_config_print(config, out.stream, "A 100%s title", ucs_config_print_flags_t(flags));
        return out.text();
    }

    // "transport/device " for each resource, read the way that Open MPI reads them.
    std::string resources()
    {
        ucp_context_h context = nullptr;
        must(ucp_init(&options.context, config, &context));
        Printed out;
        ucp_context_print_info(context, out.stream);
        ucp_cleanup(context);
        std::istringstream lines(out.text());
        std::string found;
        for (std::string line; std::getline(lines, line);) {
            char transport[64], device[64];
            EXPECT_LT(line.size(), 127U) << line;
            if (sscanf(line.c_str(), "# resource %*d : md %*d dev %*d flags -- %63[^/ ]/%63[^/ ]",
                       transport, device) == 2)
                found += std::string(transport) + "/" + device + " ";
        }
        return found;
    }

    Options options;
    ucp_config_t *config = nullptr;
};

TEST_F(Config, ResourceLinesNameWhatWasChosen)
{
    set_env("UCX_TLS", "tcp");
    read();
    EXPECT_EQ(resources(), "tcp/lo ");
    must(ucp_config_modify(config, "TLS", "^tcp"));
    expect_text(resources(), "self/");
    EXPECT_EQ(resources().find("tcp"), std::string::npos);
}

TEST_F(Config, APrefixedVariableGoesFirst)
{
    set_env("UCX_TLS", "self");
    set_env("MPI_UCX_TLS", "tcp");
    read("MPI");
    EXPECT_EQ(resources(), "tcp/lo ");
    read("OSHMEM");
    EXPECT_EQ(resources().substr(0, 5), "self/");
}

TEST_F(Config, TakesWhatUccSets)
{
    read();
    must(ucp_config_modify(config, "NET_DEVICES", "lo"));
    must(ucp_config_modify(config, "MEMTYPE_COPY_ENABLE", "n"));
    expect_text(printed(), "UCX_NET_DEVICES=lo\n");
    expect_text(resources(), "tcp/lo ");
}

TEST_F(Config, NetDevicesChoosesAmongInterfaces)
{
    create_veth_hosts();
    enter(Host::Left);
    set_env("UCX_TLS", "tcp");
    set_env("UCX_NET_DEVICES", "eth0");
    read();
    EXPECT_EQ(resources(), "tcp/eth0 ");
    enter(Host::Home);
}

TEST_F(Config, EveryNameForSharedMemoryWorks)
{
    read();
    for (const char *name : {"sm", "shm", "mm", "posix", "sysv", "cma"}) {
        must(ucp_config_modify(config, "TLS", name));
        EXPECT_NE(resources(), "") << name;
    }
}

TEST_F(Config, TakesListsAsPeopleTypeThem)
{
    for (const char *value : {"TCP", " tcp", "tcp, self"}) {
        set_env("UCX_TLS", value);
        read();
        expect_text(resources(), "tcp/lo ");
    }
    expect_text(resources(), "self/");
}

TEST_F(Config, PrintsTitleAndDocumentationOnRequest)
{
    read();
    expect_text(printed(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HEADER), "A 100%s title");
    EXPECT_GT(printed(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_DOC).size(), printed().size());
}

TEST_F(Config, ABadValueIsRefusedByNameAndChangesNothing)
{
    read();
    const std::string before = printed();
    expect_text(output_of([&] { expect_error(ucp_config_modify(config, "RNDV_THRESH", "soon")); }),
                "RNDV_THRESH");
    EXPECT_EQ(printed(), before);
    set_env("UCX_RNDV_THRESH", "-5");
    ucp_context_h context = nullptr;
    expect_text(output_of([&] { expect_error(ucp_init(&options.context, nullptr, &context)); }),
                "RNDV_THRESH");
}

TEST_F(Config, AMisspeltTransportIsRefusedWithASuggestion)
{
    for (const char *value : {"tpc", "^tpc"}) {
        set_env("UCX_TLS", value);
        ucp_context_h context = nullptr;
        std::string said =
            output_of([&] { expect_error(ucp_init(&options.context, nullptr, &context)); });
        expect_text(said, "tpc");
        expect_text(said, "tcp");
    }
}

TEST_F(Config, FeaturesAreRequired)
{
    ucp_context_h context = nullptr;
    options.context.field_mask = 0;
    EXPECT_EQ(ucp_init(&options.context, nullptr, &context), UCS_ERR_INVALID_PARAM);
}

// A struct as long as an older header made it, and full of rubbish. What follows it must not
// change.
class Short
{
public:
    Short(size_t size, uint64_t field_mask) : memory(size + 16, '\xa5'), size(size)
    {
        memcpy(&memory[0], &field_mask, sizeof(field_mask));
    }
    ~Short()
    {
        expect_same(memory.substr(size), Bytes(16, '\xa5'));
    }
    template <typename T> T *as()
    {
        return reinterpret_cast<T *>(&memory[0]);
    }

private:
    Bytes memory;
    size_t size;
};

class Context : public UcpTest
{
public:
    ucs_status_t try_connect(const Bytes &address)
    {
        ucp_ep_params_t params{};
        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        params.address = reinterpret_cast<const ucp_address_t *>(address.data());
        return a->create_ep(params);
    }

    static uint64_t uid_of(Bytes address)
    {
        ucp_worker_address_attr_t attr = {UCP_WORKER_ADDRESS_ATTR_FIELD_UID, 0};
        must(ucp_worker_address_query(reinterpret_cast<ucp_address_t *>(&address[0]), &attr));
        return attr.worker_uid;
    }
};

TEST_P(Context, ServesAClientBuiltAgainstShorterStructs)
{
    ucp_context_h context = nullptr;
    Short params(offsetof(ucp_params_t, request_size), UCP_PARAM_FIELD_FEATURES);
    params.as<ucp_params_t>()->features = UCP_FEATURE_TAG;
    enter(a->host);
    must(ucp_init_version(1, 13, params.as<ucp_params_t>(), nullptr, &context));
    Short attr(offsetof(ucp_context_attr_t, thread_mode), UCP_ATTR_FIELD_REQUEST_SIZE);
    must(ucp_context_query(context, attr.as<ucp_context_attr_t>()));
    EXPECT_LT(attr.as<ucp_context_attr_t>()->request_size, 4 * KiB);

    ucp_worker_h worker = nullptr;
    must(ucp_worker_create(context, Short(8, 0).as<ucp_worker_params_t>(), &worker));
    must(ucp_worker_query(worker,
                          Short(12, UCP_WORKER_ATTR_FIELD_THREAD_MODE).as<ucp_worker_attr_t>()));
    ucp_worker_destroy(worker);
    ucp_cleanup(context);

    Short ep(offsetof(ucp_ep_params_t, err_mode), UCP_EP_PARAM_FIELD_REMOTE_ADDRESS);
    ep.as<ucp_ep_params_t>()->address = reinterpret_cast<const ucp_address_t *>(b->address.data());
    must(ucp_ep_create(a->worker(), ep.as<ucp_ep_params_t>(), &a->links.emplace_back().ep));
    must(ucp_ep_query(a->ep(),
                      Short(8 + UCP_ENTITY_NAME_MAX, UCP_EP_ATTR_FIELD_NAME).as<ucp_ep_attr_t>()));
    transfer(*a, *b);

    ucp_mem_h memh = nullptr;
    Short map(offsetof(ucp_mem_map_params_t, flags),
              UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH);
    map.as<ucp_mem_map_params_t>()->address = &memh;
    map.as<ucp_mem_map_params_t>()->length = 8;
    must(ucp_mem_map(a->context(), map.as<ucp_mem_map_params_t>(), &memh));
    must(ucp_mem_query(memh, Short(16, UCP_MEM_ATTR_FIELD_ADDRESS).as<ucp_mem_attr_t>()));
    must(ucp_mem_unmap(a->context(), memh));
}

TEST_P(Context, NamesComeBackCutToFit)
{
    const std::string name = "100%s%n" + Bytes(60, 'n'),
                      cut = name.substr(0, UCP_ENTITY_NAME_MAX - 1);
    options.context.field_mask |= UCP_PARAM_FIELD_NAME;
    options.worker.field_mask |= UCP_WORKER_PARAM_FIELD_NAME;
    options.context.name = options.worker.name = name.c_str();
    restart();
    ucp_context_attr_t context{};
    context.field_mask = UCP_ATTR_FIELD_NAME | UCP_ATTR_FIELD_MEMORY_TYPES;
    must(ucp_context_query(a->context(), &context));
    EXPECT_EQ(context.name, cut);
    EXPECT_TRUE(context.memory_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
    ucp_worker_attr_t worker{};
    worker.field_mask = UCP_WORKER_ATTR_FIELD_NAME;
    must(ucp_worker_query(a->worker(), &worker));
    EXPECT_EQ(worker.name, cut);
}

TEST_P(Context, AnEndpointDescribesItself)
{
    ucp_ep_params_t params{};
    params.field_mask =
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_USER_DATA;
    params.address = reinterpret_cast<const ucp_address_t *>(b->address.data());
    params.name = "to b";
    params.user_data = this;
    must(a->create_ep(params));
    transfer(*a, *b);
    ucp_ep_attr_t attr{};
    attr.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA;
    must(ucp_ep_query(a->ep(), &attr));
    EXPECT_STREQ(attr.name, "to b");
    EXPECT_TRUE(attr.user_data == this);
    expect_text(transports_of(a->ep()), GetParam().tls);
    attr.field_mask = UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
    expect_error(ucp_ep_query(a->ep(), &attr));
}

TEST_P(Context, ALongerMessageIsEstimatedToTakeLonger)
{
    double previous = 0;
    for (size_t size : {size_t(8), MiB}) {
        ucp_ep_evaluate_perf_param_t param = {UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
        ucp_ep_evaluate_perf_attr_t attr = {UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME, 0};
        must(ucp_ep_evaluate_perf(a->ep(), &param, &attr));
        EXPECT_GT(attr.estimated_time, previous);
        previous = attr.estimated_time;
    }
}

TEST_P(Context, ThePrintCallsDescribeTheirObjects)
{
    transfer(*a, *b);
    Printed worker, ep, memory, nonsense;
    ucp_worker_print_info(a->worker(), worker.stream);
    ucp_ep_print_info(a->ep(), ep.stream);
    ucp_mem_print_info("1m", a->context(), memory.stream);
    ucp_mem_print_info("%s, nonsense", a->context(), nonsense.stream);
    expect_text(worker.text(), "UCP worker");
    expect_text(ep.text(), GetParam().tls);
    expect_text(memory.text(), "alloc");
}

TEST_P(Context, AnAddressIsSmallAndNamesItsWorker)
{
    ucp_address_t *address = nullptr;
    size_t length = 0;
    must(ucp_worker_get_address(b->worker(), &address, &length));
    Bytes copy = bytes_at(address, length);
    ucp_worker_release_address(b->worker(), address);
    EXPECT_LE(length, 4096U) << "MPICH has room for no more";
    EXPECT_EQ(uid_of(copy), uid_of(b->address));
    EXPECT_NE(uid_of(copy), uid_of(add_receiver().address));
    a->connect(copy);
    transfer(*a, *b);
}

TEST_P(Context, GarbageAddressesAreRefusedWithAMessage)
{
    for (const Bytes &garbage :
         {pattern(4 * KiB, 1), pattern(4 * KiB, 2), Bytes(4 * KiB, 0), Bytes(4 * KiB, '\xff')})
        expect_text(output_of([&] { expect_error(try_connect(garbage)); }), "address");
    expect_error(a->create_ep({}));
    transfer(*a, *b);
}

// The API gives no length, so an address cut short is one whose tail is something else. The
// private network keeps whatever such a tail spells from leading anywhere.
TEST_P(Context, TruncatedAddressesHarmNothing)
{
    output_of([&] {
        for (size_t kept = 1; kept < b->address.size(); kept += 3) {
            if (try_connect(b->address.substr(0, kept) + Bytes(4 * KiB, kept % 2 ? 0 : '\xff')) !=
                UCS_OK)
                continue;
            Op &sending = send(*a, nothing, 1);
            for (int i = 0; i < 20; i++)
                progress();
            wait(close(*a, a->link(), force));
            wait(sending);
        }
    });
    a->connect(b->address);
    transfer(*a, *b);
}

TEST_P(Context, APeerWithNoTransportInCommonIsUnreachable)
{
    set_env("UCX_TLS", std::string(GetParam().tls) == "tcp" ? "shm" : "tcp");
    EXPECT_EQ(try_connect(add_receiver().address), UCS_ERR_UNREACHABLE);
}

TEST_P(Context, FeaturesNotAskedForAreRefused)
{
    const ucs_status_t refused = UCS_ERR_INVALID_PARAM;
    Bytes data = blank(8);
    int fd = -1;
    options.context.features = UCP_FEATURE_TAG;
    restart();
    EXPECT_EQ(wait(send_am(*a, 1, nothing, data)), refused);
    EXPECT_EQ(wait(send_stream(*a, data)), refused);
    EXPECT_EQ(wait(recv_stream(*a, data, 0)), refused);
    EXPECT_EQ(ucp_worker_get_efd(a->worker(), &fd), refused);
    EXPECT_EQ(ucp_worker_arm(a->worker()), refused);
    EXPECT_EQ(ucp_worker_wait(a->worker()), refused);
    {
        Region region(*b, Region::User, 8);
        ucp_rkey_h rkey = region.unpack(a->ep());
        EXPECT_EQ(wait(put(data, region.at(0), rkey)), refused);
        EXPECT_EQ(wait(get(data, region.at(0), rkey)), refused);
        EXPECT_EQ(wait(atomic(UCP_ATOMIC_OP_ADD, data, nullptr, region.at(0), rkey)), refused);
    }
    transfer(*a, *b);

    options.context.features = UCP_FEATURE_AM;
    restart();
    EXPECT_EQ(wait(send(*a, data, 1)), refused);
    EXPECT_EQ(wait(send_sync(*a, data, 1)), refused);
    EXPECT_EQ(wait(recv(*b, data, 1)), refused);
}

TEST_P(Context, BadParametersAreRefused)
{
    Bytes data = blank(8);
    const View unknown_type(&data[0], 1, 5);
    expect_error(wait(send(*a, unknown_type, 1)));
    expect_error(wait(recv(*b, unknown_type, 1)));
    expect_error(wait(send_am(*a, 1 << 16, nothing, data)));
    ucp_am_handler_param_t no_id{};
    expect_error(ucp_worker_set_am_recv_handler(b->worker(), &no_id));

    ucp_worker_h worker = nullptr;
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode = UCS_THREAD_MODE_LAST;
    expect_error(ucp_worker_create(a->context(), &params, &worker));
    params.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    params.am_alignment = 24;
    expect_error(ucp_worker_create(a->context(), &params, &worker));
    transfer(*a, *b);
}

TEST_P(Context, MissingParametersAreRefused)
{
    ucp_worker_h worker = nullptr;
    ucp_ep_h ep = nullptr;
    ucp_listener_h listener = nullptr;
    ucp_mem_h memory = nullptr;
    expect_error(ucp_worker_create(a->context(), nullptr, &worker));
    expect_error(ucp_ep_create(a->worker(), nullptr, &ep));
    expect_error(ucp_listener_create(a->worker(), nullptr, &listener));
    expect_error(ucp_mem_map(a->context(), nullptr, &memory));
}

TEST_P(Context, AnEndpointKeepsItsErrorMode)
{
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    params.err_mode = options.err_mode;
    must(wait(ucp_ep_modify_nb(a->ep(), &params)));
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    expect_error(wait(ucp_ep_modify_nb(a->ep(), &params)));
}

INSTANTIATE_TEST_SUITE_P(Ucp, Context, paths("self shm tcp veth rc"), path_name);

class Choice : public UcpTest
{
};

TEST_P(Choice, SharedMemoryIsPreferredUnlessTheAddressIsForTheNetwork)
{
    transfer(*a, *b);
    expect_text(transports_of(a->ep()), "shm ");
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    attr.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    Peer &other = add_receiver();
    must(ucp_worker_query(other.worker(), &attr));
    EXPECT_LT(attr.address_length, other.address.size());
    a->connect(bytes_at(attr.address, attr.address_length));
    ucp_worker_release_address(other.worker(), attr.address);
    transfer(*a, other);
    expect_text(transports_of(a->ep()), "tcp ");
}

TEST_P(Choice, EachAddressOfOneWorkerGivesItsOwnEndpoint)
{
    ucp_ep_h first = a->ep();
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    attr.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    must(ucp_worker_query(b->worker(), &attr));
    a->connect(bytes_at(attr.address, attr.address_length));
    ucp_worker_release_address(b->worker(), attr.address);
    ASSERT_NE(a->ep(), first);
    expect_text(transports_of(a->ep()), "tcp ");
    transfer(*a, *b);
}

INSTANTIATE_TEST_SUITE_P(Ucp, Choice, paths("tcp_and_shm"), path_name);

} // namespace
