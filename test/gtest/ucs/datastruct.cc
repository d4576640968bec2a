#include <ucs/datastruct/callbackq.h>
#include <ucs/datastruct/list.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/type/spinlock.h>

#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <thread>
#include <vector>

namespace
{

TEST(List, KeepsOrderThroughSpliceAndRemoval)
{
    struct Item {
        int value;
        ucs_list_link_t link;
    } items[] = {{0, {}}, {1, {}}, {2, {}}, {3, {}}}, *item, *next;
    UCS_LIST_HEAD(list);
    UCS_LIST_HEAD(other);
    std::vector<int> seen;

    ucs_list_add_tail(&list, &items[1].link);
    ucs_list_add_head(&list, &items[0].link);
    ucs_list_add_tail(&other, &items[2].link);
    ucs_list_add_tail(&other, &items[3].link);
    ucs_list_splice_tail(&list, &other);
    EXPECT_TRUE(ucs_list_is_empty(&other));
    EXPECT_EQ(4u, ucs_list_length(&list));
    EXPECT_EQ(3, ucs_list_tail(&list, Item, link)->value);

    ucs_list_for_each_safe(item, next, &list, link) {
        if (item->value % 2 == 1) {
            ucs_list_del_init(&item->link);
        }
    }
    ucs_list_for_each(item, &list, link) {
        seen.push_back(item->value);
    }
    EXPECT_EQ(std::vector<int>({0, 2}), seen);
}

class Mpool : public testing::Test
{
protected:
    struct Tally {
        int inits, cleanups;
        size_t chunks, largest_chunk;
    };

    ucs_mpool_params_t params;
    ucs_mpool_t pool;
    Tally tally{};

    static Tally &tally_of(ucs_mpool_t *mp)
    {
        return **static_cast<Tally **>(ucs_mpool_priv(mp));
    }

    static ucs_status_t alloc_chunk(ucs_mpool_t *mp, size_t *size, void **chunk)
    {
        tally_of(mp).chunks++;
        tally_of(mp).largest_chunk = std::max(tally_of(mp).largest_chunk, *size);
        return ucs_mpool_hugetlb_malloc(mp, size, chunk);
    }

    void SetUp() override
    {
        ucs_mpool_params_reset(&params);
        params.elem_size = 40;
    }

    void init_with_tally()
    {
        static const ucs_mpool_ops_t ops = {
            alloc_chunk, ucs_mpool_hugetlb_free,
            [](ucs_mpool_t *mp, void *, void *) { tally_of(mp).inits++; },
            [](ucs_mpool_t *mp, void *) { tally_of(mp).cleanups++; }, nullptr};

        params.ops = &ops;
        params.priv_size = sizeof(Tally *);
        ASSERT_EQ(UCS_OK, ucs_mpool_init(&params, &pool));
        *static_cast<Tally **>(ucs_mpool_priv(&pool)) = &tally;
    }
};

TEST_F(Mpool, RandomShapesGiveAlignedObjectsThatDoNotOverlap)
{
    std::mt19937 random(1);

    for (int shape = 0; shape < 100; shape++) {
        params.elem_size = 1 + random() % 300;
        params.alignment = size_t(1) << random() % 11;
        params.align_offset = random() % params.elem_size / 8 * 8;
        ASSERT_EQ(UCS_OK, ucs_mpool_init(&params, &pool));

        std::vector<char *> objects;
        for (char i = 0; i < 60; i++) {
            objects.push_back(static_cast<char *>(ucs_mpool_get(&pool)));
            EXPECT_EQ(0u, uintptr_t(objects.back() + params.align_offset) % params.alignment);
            memset(objects.back(), i, params.elem_size);
        }
        for (char i = 0; i < 60; i++) {
            EXPECT_EQ(std::string(params.elem_size, i), std::string(objects[i], params.elem_size));
            EXPECT_EQ(&pool, ucs_mpool_obj_owner(objects[i]));
            ucs_mpool_put(objects[i]);
        }
        ucs_mpool_cleanup(&pool, 1);
    }
}

TEST_F(Mpool, ObjectsAreInitialisedOnceAndKeepTheirContents)
{
    init_with_tally();
    auto *object = static_cast<int *>(ucs_mpool_get_inline(&pool));
    int inits = tally.inits;

    *object = 42;
    ucs_mpool_put_inline(object);
    ASSERT_EQ(object, ucs_mpool_get_inline(&pool));
    EXPECT_EQ(42, *object);
    EXPECT_EQ(inits, tally.inits);
    ucs_mpool_put_inline(object);
    ucs_mpool_cleanup(&pool, 1);
    EXPECT_EQ(inits, tally.cleanups);
}

TEST_F(Mpool, ChunksGrowFromSmallUpToTheirLimit)
{
    params.max_chunk_size = 65536;
    init_with_tally();
    ASSERT_NE(nullptr, ucs_mpool_get(&pool));
    EXPECT_LT(tally.largest_chunk, 1024u);
    for (int i = 0; i < 5000; i++) {
        ASSERT_NE(nullptr, ucs_mpool_get(&pool));
    }
    EXPECT_LT(tally.chunks, 15u);
    EXPECT_LE(tally.largest_chunk, params.max_chunk_size);
    ucs_mpool_cleanup(&pool, 0);
    EXPECT_EQ(tally.inits - 5001, tally.cleanups);
}

TEST_F(Mpool, StopsAtMaxElemsEvenWithObjectsLargerThanAChunk)
{
    params.elem_size = 3 << 20;
    params.max_elems = 2;
    init_with_tally();
    void *first = ucs_mpool_get(&pool);

    ASSERT_NE(nullptr, ucs_mpool_get(&pool));
    EXPECT_TRUE(ucs_mpool_is_empty(&pool));
    EXPECT_EQ(nullptr, ucs_mpool_get(&pool));
    ucs_mpool_put(first);
    EXPECT_EQ(first, ucs_mpool_get(&pool));
    ucs_mpool_cleanup(&pool, 0);
}

TEST_F(Mpool, LeakCheckNamesThePool)
{
    params.name = "requests";
    ASSERT_EQ(UCS_OK, ucs_mpool_init(&params, &pool));
    ucs_mpool_get(&pool);
    ucs_mpool_get(&pool);

    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    ucs_mpool_cleanup(&pool, 1);
    std::string log = testing::internal::GetCapturedStdout();
    log += testing::internal::GetCapturedStderr();
    EXPECT_NE(std::string::npos, log.find("'requests': 2 objects")) << log;
}

TEST_F(Mpool, BadParametersAreRefused)
{
    std::vector<ucs_mpool_params_t> bad(5, params);

    bad[0].elem_size = 0;
    bad[1].elem_size = SIZE_MAX;
    bad[2].alignment = 24;
    bad[3].align_offset = 48;
    bad[4].grow_factor = 0.5;
    for (const auto &each : bad) {
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_mpool_init(&each, &pool));
    }
}

class Callbackq : public testing::Test
{
protected:
    using Action = std::function<void()>;
    ucs_callbackq_t queue;

    static unsigned count(void *counter)
    {
        ++*static_cast<int *>(counter);
        return 1;
    }

    static unsigned act(void *action)
    {
        (*static_cast<Action *>(action))();
        return 1;
    }

    void SetUp() override
    {
        ASSERT_EQ(UCS_OK, ucs_callbackq_init(&queue));
    }

    void TearDown() override
    {
        ucs_callbackq_cleanup(&queue);
    }
};

TEST_F(Callbackq, RandomChangesLeaveExactlyTheLiveCallbacks)
{
    std::mt19937 random(2);
    std::map<int, int> ids;
    int counters[20];

    for (int step = 0; step < 2000; step++) {
        int which = random() % (step < 1000 ? 20 : 6);
        bool safe = random() % 2;

        if (ids.count(which) == 0) {
            ids[which] = (safe ? ucs_callbackq_add_safe : ucs_callbackq_add)(&queue, count,
                                                                             &counters[which]);
        } else {
            ASSERT_EQ(&counters[which], (safe ? ucs_callbackq_remove_safe
                                              : ucs_callbackq_remove)(&queue, ids[which]));
            ids.erase(which);
        }
        for (bool settled : {false, true}) {
            memset(counters, 0, sizeof(counters));
            unsigned work = ucs_callbackq_dispatch(&queue);
            for (int i = 0; i < 20; i++) {
                ASSERT_EQ(ids.count(i) > 0, counters[i] > 0) << "step " << step;
            }
            ASSERT_TRUE(!settled || work == ids.size());
        }
    }
}

TEST_F(Callbackq, CallbackMayRemoveItselfAndOthers)
{
    for (int others : {1, 12}) {
        std::vector<int> ids;
        int runs = 0;
        Action remove_all = [&] {
            for (int id : ids) {
                EXPECT_NE(nullptr, ucs_callbackq_remove(&queue, id));
            }
        };

        for (int i = 0; i < others; i++) {
            ids.push_back(ucs_callbackq_add(&queue, count, &runs));
        }
        ids.push_back(ucs_callbackq_add(&queue, act, &remove_all));
        ids.push_back(ucs_callbackq_add(&queue, count, &runs));
        ucs_callbackq_dispatch(&queue);
        EXPECT_EQ(others, runs);
        EXPECT_EQ(nullptr, queue.fast_elems[0].cb);
    }
}

TEST_F(Callbackq, OneShotsRunOnceInOrderAndLeaveNothing)
{
    std::string order;
    Action first = [&] { order += 'a'; }, second = [&] { order += 'b'; };
    auto has_arg = [](const ucs_callbackq_elem_t *elem, void *arg) {
        return int(elem->arg == arg);
    };

    ucs_callbackq_add_oneshot(&queue, &order, act, &first);
    ucs_callbackq_add_oneshot(&queue, &order, act, &second);
    ucs_callbackq_add_oneshot(&queue, this, act, &second);
    ucs_callbackq_remove_oneshot(&queue, &order, has_arg, &second);
    EXPECT_EQ(2u, ucs_callbackq_dispatch(&queue));
    EXPECT_EQ("ab", order);
    EXPECT_EQ(nullptr, queue.fast_elems[0].cb);
}

TEST_F(Callbackq, OneShotThatAddsItselfWaitsForTheNextRound)
{
    Action again = [&] { ucs_callbackq_add_oneshot(&queue, nullptr, act, &again); };

    again();
    EXPECT_EQ(1u, ucs_callbackq_dispatch(&queue));
    EXPECT_EQ(1u, ucs_callbackq_dispatch(&queue));
}

TEST_F(Callbackq, AnotherThreadMayChangeItDuringDispatch)
{
    constexpr int ROUNDS = 5000;
    int oneshots = 0, ignored = 0;
    std::atomic<bool> done{false};
    std::thread changer([&] {
        for (int i = 0; i < ROUNDS; i++) {
            int id = ucs_callbackq_add_safe(&queue, count, &ignored);
            ucs_callbackq_add_oneshot(&queue, nullptr, count, &oneshots);
            EXPECT_EQ(&ignored, ucs_callbackq_remove_safe(&queue, id));
        }
        done = true;
    });

    for (int i = 0; i < 100000000 && !done; i++) {
        ucs_callbackq_dispatch(&queue);
    }
    changer.join();
    ucs_callbackq_dispatch(&queue);
    EXPECT_EQ(ROUNDS, oneshots);
    EXPECT_EQ(nullptr, queue.fast_elems[0].cb);
}

TEST(Spinlock, IsRecursiveAndExcludesOtherThreads)
{
    ucs_recursive_spinlock_t lock;
    int total = 0;
    auto work = [&] {
        for (int i = 0; i < 10000; i++) {
            ucs_recursive_spin_lock(&lock);
            ucs_recursive_spin_lock(&lock);
            ucs_recursive_spin_unlock(&lock);
            total++;
            ucs_recursive_spin_unlock(&lock);
        }
    };

    ASSERT_EQ(UCS_OK, ucs_recursive_spinlock_init(&lock, 0));
    std::thread other(work);
    work();
    other.join();
    EXPECT_EQ(20000, total);
    ucs_recursive_spinlock_destroy(&lock);
}

} // namespace
