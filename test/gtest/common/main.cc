#include "net.h"

#include <sys/resource.h>
#include <unistd.h>

size_t threads_before_main;

namespace
{

class Guard : public testing::EmptyTestEventListener
{
    // The alarm ends a run that hangs inside the library, where no deadline is checked.
    void OnTestStart(const testing::TestInfo &) override
    {
        alarm(6 * deadline_ms / 1000);
    }
    void OnTestEnd(const testing::TestInfo &) override
    {
        alarm(0);
        restore_env();
    }
};

} // namespace

int main(int argc, char **argv)
try {
    threads_before_main = count_threads();
    // Before googletest asks which transports there are.
    isolate_network();

    // One process stands in for a hundred.
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    testing::InitGoogleTest(&argc, argv);
    testing::UnitTest::GetInstance()->listeners().Append(new Guard);
    return RUN_ALL_TESTS();
} catch (const std::exception &error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
}
