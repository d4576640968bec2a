#include "fixture.h"

void PrintTo(const Resource &resource, std::ostream *stream)
{
    *stream << resource.tl.tl_name << "/" << resource.tl.dev_name;
}

uct_md_h open_md(uct_component_h component, const std::string &name)
{
    uct_md_config_t *config = nullptr;
    uct_md_h md = nullptr;
    must(uct_md_config_read(component, nullptr, nullptr, &config));
    must(uct_md_open(component, name.c_str(), config, &md));
    uct_config_release(config);
    return md;
}

static void add_resources(uct_component_h component, const char *md_name,
                          std::vector<Resource> &list)
{
    uct_md_h md = open_md(component, md_name);
    uct_tl_resource_desc_t *found = nullptr;
    unsigned count = 0;
    must(uct_md_query_tl_resources(md, &found, &count));
    for (unsigned i = 0; i < count; i++) {
        list.push_back({component, md_name, found[i], {}});
        list.back().attr = Side(list.back()).attr;
    }
    uct_release_tl_resource_list(found);
    uct_md_close(md);
}

const std::vector<Resource> &resources()
{
    static std::vector<Resource> list;
    if (!list.empty())
        return list;
    uct_component_h *components = nullptr;
    unsigned count = 0;
    must(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t attr{};
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
        must(uct_component_query(components[i], &attr));
        std::vector<uct_md_resource_desc_t> domains(attr.md_resource_count);
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
        attr.md_resources = domains.data();
        must(uct_component_query(components[i], &attr));
        for (const uct_md_resource_desc_t &domain : domains)
            add_resources(components[i], domain.md_name, list);
    }
    uct_release_component_list(components);
    return list;
}

testing::internal::ParamGenerator<Resource> resources_with(uint64_t flags, uint64_t events)
{
    std::vector<Resource> chosen;
    for (const Resource &resource : resources())
        if (!(flags & ~resource.attr.cap.flags) && !(events & ~resource.attr.cap.event_flags) &&
            !(events && resource.tl.dev_type == UCT_DEVICE_TYPE_SELF))
            chosen.push_back(resource);
    return testing::ValuesIn(chosen);
}

std::string resource_name(const testing::TestParamInfo<Resource> &info)
{
    std::string name = testing::PrintToString(info.param);
    for (char &letter : name)
        letter = isalnum(letter) ? letter : '_';
    return name;
}

static void take_tags(Side &side, uct_iface_params_t &params)
{
    params.field_mask |= UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_CB |
                         UCT_IFACE_PARAM_FIELD_HW_TM_EAGER_ARG |
                         UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_CB | UCT_IFACE_PARAM_FIELD_HW_TM_RNDV_ARG;
    params.eager_arg = params.rndv_arg = &side;
    params.eager_cb = [](void *arg, void *data, size_t length, unsigned, uct_tag_t tag,
                         uint64_t immediate, void **) {
        static_cast<Side *>(arg)->unexpected.push_back({tag, immediate, bytes_at(data, length)});
        return UCS_OK;
    };
    params.rndv_cb = [](void *arg, unsigned, uct_tag_t tag, const void *header,
                        unsigned header_length, uint64_t address, size_t length, const void *key) {
        Side &owner = *static_cast<Side *>(arg);
        uct_md_attr_t domain;
        EXPECT_EQ(uct_md_query(owner.md, &domain), UCS_OK);
        owner.unexpected.push_back({tag, 0, "", bytes_at(header, header_length), address, length,
                                    key ? bytes_at(key, domain.rkey_packed_size) : ""});
        return UCS_OK;
    };
}

Side::Side(const Resource &resource, size_t headroom, bool takes_tags)
    : md(open_md(resource.component, resource.md_name))
{
    must(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async));
    must(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
    uct_iface_params_t params{};
    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_RX_HEADROOM | UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
    params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device = {resource.tl.tl_name, resource.tl.dev_name};
    params.rx_headroom = headroom;
    params.err_handler_arg = this;
    params.err_handler = [](void *side, uct_ep_h ep, ucs_status_t status) {
        expect_error(status);
        static_cast<Side *>(side)->failed.push_back(ep);
        return UCS_OK;
    };
    if (takes_tags)
        take_tags(*this, params);
    uct_iface_config_t *config = nullptr;
    must(uct_md_iface_config_read(md, resource.tl.tl_name, nullptr, nullptr, &config));
    must(uct_iface_open(md, worker, &params, config, &iface));
    uct_config_release(config);
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    must(uct_iface_query(iface, &attr));
    device_address.resize(attr.device_addr_len);
    iface_address.resize(attr.iface_addr_len);
    must(uct_iface_get_device_address(iface,
                                      reinterpret_cast<uct_device_addr_t *>(&device_address[0])));
    must(uct_iface_get_address(iface, reinterpret_cast<uct_iface_addr_t *>(&iface_address[0])));
}

Side::~Side()
{
    // After a failure the library may still point into the test's stack, so it is called no more.
    if (testing::Test::HasFailure())
        return;
    for (uct_ep_h created : eps)
        uct_ep_destroy(created);
    uct_iface_close(iface);
    uct_md_close(md);
    uct_worker_destroy(worker);
    ucs_async_context_destroy(async);
}

ucs_status_t Side::try_connect(const Bytes &device, const Bytes &address, uct_ep_h *result) const
{
    uct_ep_params_t params{};
    params.field_mask =
        UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface = iface;
    params.dev_addr = reinterpret_cast<const uct_device_addr_t *>(device.data());
    params.iface_addr = reinterpret_cast<const uct_iface_addr_t *>(address.data());
    if (!uct_iface_is_reachable(iface, params.dev_addr, params.iface_addr))
        return UCS_ERR_UNREACHABLE;
    return uct_ep_create(&params, result);
}

void Side::connect(const Bytes &device, const Bytes &address)
{
    must(try_connect(device, address, &ep));
    eps.push_back(ep);
}

Completion::Completion(int operations) : uct_completion_t{nullptr, operations, UCS_OK}
{
    func = [](uct_completion_t *self) {
        EXPECT_EQ(self->count, 0);
        EXPECT_EQ(++static_cast<Completion *>(self)->calls, 1U);
    };
}

void UctTest::SetUp()
{
    descriptors_before = descriptors(false);
    a = &add_side();
    b = GetParam().tl.dev_type == UCT_DEVICE_TYPE_SELF ? a : &add_side();
    auto record = [](void *test, void *data, size_t length, unsigned) {
        static_cast<UctTest *>(test)->inbox.push_back(bytes_at(data, length));
        return UCS_OK;
    };
    if (b->attr.cap.flags & UCT_IFACE_FLAG_AM_SHORT)
        must(uct_iface_set_am_handler(b->iface, id, record, this, 0));
    a->connect(b->device_address, b->iface_address);
}

void UctTest::TearDown()
{
    sides.clear();
    std::string now = descriptors(false);
    if (!HasFailure()) {
        EXPECT_LE(count_lines(now), count_lines(descriptors_before)) << "descriptors leaked:\n"
                                                                     << now;
    }
}

Side &UctTest::add_side()
{
    choose_devx_for(sides.size() == 1);
    return sides.emplace_back(GetParam(), headroom);
}

unsigned UctTest::progress()
{
    unsigned events = 0;
    for (const Side &side : sides)
        events += uct_worker_progress(side.worker);
    return events;
}

void UctTest::wait_until(Call<bool> done, Where where)
{
    poll_until([&] { return progress(); }, done, where);
}

ssize_t UctTest::retry(Call<ssize_t> call, Where where)
{
    ssize_t result = UCS_ERR_NO_RESOURCE;
    wait_until(
        [&] { return result != UCS_ERR_NO_RESOURCE || (result = call()) != UCS_ERR_NO_RESOURCE; },
        where);
    if (result < 0)
        must(ucs_status_t(result), where);
    return result;
}

void UctTest::complete(Completion &completion, Call<ssize_t> call, Where where)
{
    if (retry(call, where) == UCS_OK)
        return require(completion.calls == 0 && completion.count == 1, where);
    wait_until([&] { return completion.calls > 0; }, where);
    must(completion.status, where);
}

void UctTest::flush(Where where)
{
    Completion done;
    complete(
        done, [&] { return uct_ep_flush(a->ep, UCT_FLUSH_FLAG_LOCAL, &done); }, where);
}

Bytes UctTest::next_message(Where where)
{
    wait_until([&] { return !inbox.empty(); }, where);
    Bytes message = std::move(inbox.front());
    inbox.pop_front();
    return message;
}

size_t pack_bytes(void *dest, void *bytes)
{
    return static_cast<Bytes *>(bytes)->copy(static_cast<char *>(dest), Bytes::npos);
}

std::vector<uct_iov_t> pieces_of(const Bytes &bytes, size_t offset, size_t count)
{
    std::vector<uct_iov_t> pieces;
    for (; count > 0; count--) {
        size_t length = (bytes.size() - offset) / count;
        pieces.push_back({const_cast<char *>(&bytes[offset]), length, UCT_MEM_HANDLE_NULL, 0, 1});
        offset += length;
    }
    return pieces;
}

std::vector<size_t> sizes_between(size_t low, size_t high)
{
    high = std::min(high, MiB);
    std::vector<size_t> sizes = {low, high};
    for (size_t size : sizes_up_to(high))
        if (size > low && size < high)
            sizes.push_back(size);
    return sizes;
}
