#include "fresh.h"

#include <ucs/stats/stats.h>
#include <ucs/type/spinlock.h>
#include <ucs/ucc/ucc.h>

#include <malloc.h>

namespace
{

using Ucc = Fresh;

TEST_F(Ucc, DestructorsRunForTheLevelsThatWereBuilt)
{
    ucs_class_t base = {"base", 8, &void_class, nullptr,
                        [](void *self) { *static_cast<std::string *>(self) += "base "; }};
    ucs_class_t derived = {"derived", 64, &base, nullptr,
                           [](void *self) { *static_cast<std::string *>(self) += "derived "; }};
    for (auto [limit, expected] : {std::pair(-1, "derived base "), {2, "base "}, {1, ""}}) {
        std::string calls;
        ucs_class_call_cleanup_chain(&derived, &calls, limit);
        EXPECT_EQ(expected, calls) << limit;
    }

    void *object = ucs_class_malloc(&derived);
    EXPECT_GE(malloc_usable_size(object), derived.size);
    ucs_class_check_new_func_result(UCS_OK, object);
    ucs_class_free(object);
}

TEST_F(Ucc, CloningALogComponentLeavesItsFilter)
{
    ucs_log_component_config_t source = {UCS_LOG_LEVEL_INFO, "TL_UCP", "theirs"};
    ucs_log_component_config_t copy = {UCS_LOG_LEVEL_WARN, "", "mine"};
    must(ucs_config_clone_log_comp(&source, &copy, nullptr));
    EXPECT_EQ(UCS_LOG_LEVEL_INFO, copy.log_level);
    EXPECT_STREQ("TL_UCP", copy.name);
    EXPECT_STREQ("mine", copy.file_filter);
}

TEST_F(Ucc, AskingForAProfileIsRefusedWithAMessage)
{
    expect_message(run([] {
                       ucs_profile_context_t *context;
                       must(ucs_profile_init(0, "", 0, &context));
                       ucs_profile_cleanup(context);
                       EXPECT_EQ(UCS_ERR_UNSUPPORTED, ucs_profile_init(1, "ucc.prof", 0, &context));
                   }),
                   "'ucc.prof' will not be written");
}

TEST_F(Ucc, TrackedMemoryShowsInTheStatistics)
{
    set_env("UCX_STATS_DEST", "stdout");
    set_env("UCX_STATS_FORMAT", "summary");
    expect_message(run([] {
                       char first, second;
                       ucs_memtrack_allocated(&first, 100, "first");
                       ucs_memtrack_allocated(&second, 20, "second");
                       ucs_memtrack_allocated(nullptr, 3, "failed");
                       ucs_memtrack_releasing(&first);
                       ucs_memtrack_releasing(nullptr);
                       ucs_stats_dump();
                   }),
                   "allocations=2 allocated_bytes=120 releases=1");
}

TEST_F(Ucc, DestroyingAHeldLockWarns)
{
    expect_message(run([] {
                       ucs_recursive_spinlock_t lock;
                       must(ucs_recursive_spinlock_init(&lock, 0));
                       ucs_recursive_spin_lock(&lock);
                       ucs_recursive_spinlock_destroy(&lock);
                       ucs_recursive_spin_unlock(&lock);
                       ucs_recursive_spinlock_destroy(&lock);
                   }),
                   "destroyed while held");
}

} // namespace
