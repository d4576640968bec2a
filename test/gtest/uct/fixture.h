// Two interfaces of one transport, in one thread.
#ifndef TEST_UCT_FIXTURE_H
#define TEST_UCT_FIXTURE_H

#include "../common/net.h"

#include <uct/api/uct.h>

#include <list>

struct Resource {
    uct_component_h component;
    std::string md_name;
    uct_tl_resource_desc_t tl;
    uct_iface_attr_t attr;
};
void PrintTo(const Resource &resource, std::ostream *stream);

// Every transport and device that the library lists.
const std::vector<Resource> &resources();
// For INSTANTIATE_TEST_SUITE_P: those that have all of these capabilities.
// With `events`, only those that join two interfaces.
testing::internal::ParamGenerator<Resource> resources_with(uint64_t flags, uint64_t events = 0);
std::string resource_name(const testing::TestParamInfo<Resource> &info);
uct_md_h open_md(uct_component_h component, const std::string &name);

struct Tagged {
    uct_tag_t tag = 0;
    uint64_t immediate = 0;
    Bytes data{}, header{};
    // Of a rendezvous.
    uint64_t address = 0;
    size_t length = 0;
    Bytes key{};
};

// A worker with one interface.
class Side
{
public:
    explicit Side(const Resource &resource, size_t headroom = 0, bool takes_tags = true);
    Side(const Side &) = delete;
    ~Side();
    ucs_status_t try_connect(const Bytes &device, const Bytes &address, uct_ep_h *result) const;
    // Sets `ep`. The endpoint lasts as long as this object.
    void connect(const Bytes &device, const Bytes &address);

    ucs_async_context_t *async = nullptr;
    uct_worker_h worker = nullptr;
    uct_md_h md = nullptr;
    uct_iface_h iface = nullptr;
    uct_iface_attr_t attr{};
    Bytes device_address, iface_address;
    uct_ep_h ep = nullptr;
    std::vector<uct_ep_h> eps, failed;
    std::list<Tagged> unexpected;
};

// Counts its calls, of which there must be at most one.
struct Completion : uct_completion_t {
    explicit Completion(int operations = 1);
    unsigned calls = 0;
};

// `a` has an endpoint to `b`, whose messages of `id` land in `inbox`. On self they are one side.
class UctTest : public testing::TestWithParam<Resource>
{
public:
    static constexpr uint8_t id = 5;
    static constexpr size_t headroom = 24;

    void SetUp() override;
    void TearDown() override;
    Side &add_side();
    unsigned progress();
    void wait_until(Call<bool> done, Where where = Where());
    // Repeats a call, which returns a status or a length, while there is no room for it.
    ssize_t retry(Call<ssize_t> call, Where where = Where());
    // The same for a call that takes `completion`, which it then waits for.
    void complete(Completion &completion, Call<ssize_t> call, Where where = Where());
    void flush(Where where = Where());
    Bytes next_message(Where where = Where());

    Side *a = nullptr;
    Side *b = nullptr;
    std::list<Bytes> inbox;

protected:
    std::list<Side> sides;

private:
    std::string descriptors_before;
};

size_t pack_bytes(void *dest, void *bytes);
// `bytes` from `offset` on, in `count` pieces.
std::vector<uct_iov_t> pieces_of(const Bytes &bytes, size_t offset, size_t count);
// Sizes within the limits, and both limits unless the upper is very large.
std::vector<size_t> sizes_between(size_t low, size_t high);

#endif
