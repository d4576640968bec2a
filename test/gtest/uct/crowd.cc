// An interface with very many endpoints.
#include "fixture.h"

#include <malloc.h>

namespace
{

class Crowd : public UctTest
{
};

TEST_P(Crowd, AnEndpointIsSmall)
{
    const size_t count = 100000;
    const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
    a->eps.reserve(count + 2);
    const size_t before = allocated();
    // Each is to an interface of its own, as far as the address tells.
    for (uint32_t i = 0; i < count; i++)
        a->connect(b->device_address, bytes_at(&i, sizeof(i)) + b->iface_address.substr(sizeof(i)));
    const size_t each = (allocated() - before) / count;
    printf("%zu bytes for each UCT endpoint\n", each);
    EXPECT_LT(each, 256U);

    a->connect(b->device_address, b->iface_address);
    retry([&] { return uct_ep_am_short(a->ep, id, 0, "last", 4); });
    expect_text(next_message(), "last");
}

std::vector<Resource> dc_resources()
{
    std::vector<Resource> chosen;
    for (const Resource &resource : resources())
        if (std::string(resource.tl.tl_name) == "dc_mlx5")
            chosen.push_back(resource);
    return chosen;
}

INSTANTIATE_TEST_SUITE_P(Uct, Crowd, testing::ValuesIn(dc_resources()), resource_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Crowd);

} // namespace
