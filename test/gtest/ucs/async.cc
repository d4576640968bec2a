#include <ucs/async/async.h>
#include <ucs/time/time.h>

#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <fcntl.h>
#include <functional>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace
{

constexpr ucs_time_t MSEC = UCS_NSEC_PER_MSEC;
constexpr ucs_time_t HOUR = 3600 * UCS_NSEC_PER_SEC;

bool eventually(const std::function<bool()> &condition)
{
    for (int i = 0; i < 100000 && !condition(); i++) {
        usleep(100);
    }
    return condition();
}

// An eventfd whose handler drains it, runs `action`, and counts.
struct Source {
    int fd = eventfd(0, EFD_NONBLOCK);
    std::atomic<int> calls{0};
    std::function<void()> action;

    explicit Source(
        ucs_async_context_t *async, std::function<void()> action = [] {})
        : action(std::move(action))
    {
        EXPECT_EQ(UCS_OK, ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, fd,
                                                      UCS_EVENT_SET_EVREAD, handle, this, async));
    }

    ~Source()
    {
        ucs_async_remove_handler(fd, 1);
        close(fd);
    }

    static void handle(int fd, ucs_event_set_types_t, void *arg)
    {
        auto *self = static_cast<Source *>(arg);
        eventfd_t value;

        if (eventfd_read(fd, &value) == 0) {
            self->action();
            self->calls++;
        }
    }

    void signal() const
    {
        eventfd_write(fd, 1);
    }

    bool reaches(int count) const
    {
        return eventually([&] { return calls >= count; });
    }
};

// Returns once the service thread has seen every event that happened before.
void settle()
{
    Source marker(nullptr);

    for (int round = 1; round <= 2; round++) {
        marker.signal();
        EXPECT_TRUE(marker.reaches(round));
    }
}

void count_call(void *arg)
{
    ++*static_cast<std::atomic<int> *>(arg);
}

void count_event(int, ucs_event_set_types_t, void *arg)
{
    count_call(arg);
}

class AsyncThread : public testing::Test
{
protected:
    ucs_async_context_t async;
    std::atomic<int> count{0};

    void SetUp() override
    {
        ASSERT_EQ(UCS_OK, ucs_async_context_init(&async, UCS_ASYNC_MODE_THREAD));
    }

    void TearDown() override
    {
        ucs_async_context_cleanup(&async);
    }
};

TEST_F(AsyncThread, EveryModeRunsHandlersWithTheContextBlocked)
{
    for (int mode = 0; mode < UCS_ASYNC_MODE_LAST; mode++) {
        ucs_async_context_t *context;
        ASSERT_EQ(UCS_OK, ucs_async_context_create(ucs_async_mode_t(mode), &context));
        {
            Source source(context, [&] { EXPECT_TRUE(ucs_async_is_blocked(context)); });
            source.signal();
            EXPECT_TRUE(source.reaches(1));
        }
        ucs_async_context_destroy(context);
    }
}

TEST_F(AsyncThread, MissedEventRunsAfterTheLastUnblock)
{
    Source source(&async);

    ucs_async_block(&async);
    ucs_async_block(&async);
    source.signal();
    settle();
    ucs_async_unblock(&async);
    settle();
    EXPECT_EQ(0, source.calls);
    ucs_async_unblock(&async);
    EXPECT_TRUE(source.reaches(1));
    source.signal();
    EXPECT_TRUE(source.reaches(2));
}

TEST_F(AsyncThread, BlockingAgainAtOnceLetsTheMissedHandlerGoFirst)
{
    Source source(&async);

    ucs_async_block(&async);
    source.signal();
    settle();
    ucs_async_unblock(&async);
    ucs_async_block(&async);
    EXPECT_EQ(1, source.calls);
    ucs_async_unblock(&async);
}

TEST_F(AsyncThread, ServiceSleepsWhileAHungUpDescriptorWaits)
{
    auto read_cpu_time = [](void *time) {
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, static_cast<timespec *>(time));
    };
    auto on_hangup = [](int fd, ucs_event_set_types_t events, void *arg) {
        EXPECT_TRUE(events & UCS_EVENT_SET_EVERR);
        EXPECT_EQ(UCS_OK, ucs_async_remove_handler(fd, 1));
        count_call(arg);
    };
    timespec before, after;
    int ends[2];

    ASSERT_EQ(0, pipe(ends));
    ucs_async_block(&async);
    ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, ends[0], UCS_EVENT_SET_EVREAD, on_hangup,
                                &count, &async);
    close(ends[1]);
    ucs_async_call(read_cpu_time, &before);
    usleep(100000);
    ucs_async_call(read_cpu_time, &after);
    ucs_async_unblock(&async);

    EXPECT_LT((after.tv_sec - before.tv_sec) * 1e3 + (after.tv_nsec - before.tv_nsec) / 1e6, 20);
    EXPECT_TRUE(eventually([&] { return count == 1; }));
    close(ends[0]);
}

TEST_F(AsyncThread, HandlerRemovedWhileMissedNeverRuns)
{
    Source source(&async);

    ucs_async_block(&async);
    source.signal();
    settle();
    EXPECT_EQ(UCS_OK, ucs_async_remove_handler(source.fd, 1));
    ucs_async_unblock(&async);
    settle();
    EXPECT_EQ(0, source.calls);
    EXPECT_TRUE(ucs_async_try_block(&async));
    ucs_async_unblock(&async);
}

TEST_F(AsyncThread, SyncRemovalWaitsForTheCallInProgress)
{
    Source source(nullptr, [&] {
        count++;
        usleep(20000);
    });

    source.signal();
    ASSERT_TRUE(eventually([&] { return count == 1; }));
    EXPECT_EQ(UCS_OK, ucs_async_remove_handler(source.fd, 1));
    EXPECT_EQ(1, source.calls);
}

TEST_F(AsyncThread, HandlerMayDestroyItsContext)
{
    ucs_async_context_t *context;
    ASSERT_EQ(UCS_OK, ucs_async_context_create(UCS_ASYNC_MODE_THREAD, &context));
    Source source(context, [&] {
        EXPECT_EQ(UCS_OK, ucs_async_remove_handler(source.fd, 1));
        ucs_async_context_destroy(context);
    });

    source.signal();
    EXPECT_TRUE(source.reaches(1));
}

TEST_F(AsyncThread, HandlerMayBlockAContextThatIsBeingHandedOver)
{
    Source missed(&async);
    Source other(nullptr, [&] {
        count++;
        ucs_async_block(&async);
        ucs_async_unblock(&async);
    });

    ucs_async_block(&async);
    missed.signal();
    settle();
    other.signal();
    EXPECT_TRUE(eventually([&] { return count == 1; }));
    ucs_async_unblock(&async);
    EXPECT_TRUE(other.reaches(1));
    EXPECT_TRUE(missed.reaches(1));
}

TEST_F(AsyncThread, ModifyMutesAndRestoresAHandler)
{
    Source source(&async);

    EXPECT_EQ(UCS_OK, ucs_async_modify_handler(source.fd, 0));
    source.signal();
    settle();
    EXPECT_EQ(0, source.calls);
    EXPECT_EQ(UCS_OK, ucs_async_modify_handler(source.fd, UCS_EVENT_SET_EVREAD));
    EXPECT_TRUE(source.reaches(1));
}

TEST_F(AsyncThread, BadArgumentsAreRefused)
{
    const auto mode = UCS_ASYNC_MODE_THREAD;
    ucs_async_context_t *context;
    Source source(nullptr);
    int id;

    EXPECT_EQ(UCS_ERR_ALREADY_EXISTS,
              ucs_async_set_event_handler(mode, source.fd, 1, count_event, &count, nullptr));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              ucs_async_set_event_handler(mode, -1, 1, count_event, &count, nullptr));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              ucs_async_add_timer(mode, 0, count_event, &count, nullptr, &id));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_async_context_create(UCS_ASYNC_MODE_LAST, &context));
    EXPECT_EQ(UCS_ERR_NO_ELEM, ucs_async_remove_handler(-1, 1));
    EXPECT_EQ(UCS_ERR_NO_ELEM, ucs_async_modify_handler(-1, 0));
}

TEST_F(AsyncThread, ThreadsAndHandlersExcludeEachOther)
{
    constexpr int ROUNDS = 20000;
    int unguarded = 0;
    Source source(&async, [&] { unguarded++; });
    auto work = [&] {
        for (int i = 0; i < ROUNDS; i++) {
            ucs_async_block(&async);
            int seen = unguarded;
            if (i % 200 == 0) {
                source.signal();
                usleep(10);
            }
            unguarded = seen + 1;
            ucs_async_unblock(&async);
        }
    };
    std::thread threads[] = {std::thread(work), std::thread(work), std::thread(work)};

    for (auto &thread : threads) {
        thread.join();
    }
    ucs_async_remove_handler(source.fd, 1);
    EXPECT_GT(source.calls, 0);
    EXPECT_EQ(3 * ROUNDS + source.calls, unguarded);
}

TEST_F(AsyncThread, TryBlockFailsOnlyForOtherThreads)
{
    ASSERT_TRUE(ucs_async_try_block(&async));
    ASSERT_TRUE(ucs_async_try_block(&async));
    ucs_async_unblock(&async);
    std::thread([&] { EXPECT_FALSE(ucs_async_try_block(&async)); }).join();
    ucs_async_unblock(&async);
    EXPECT_FALSE(ucs_async_is_blocked(&async));
}

TEST_F(AsyncThread, PeriodicTimerTicksUntilRemoved)
{
    int id;

    ASSERT_EQ(UCS_OK,
              ucs_async_add_timer(UCS_ASYNC_MODE_THREAD, MSEC, count_event, &count, &async, &id));
    EXPECT_TRUE(eventually([&] { return count >= 3; }));
    EXPECT_EQ(UCS_OK, ucs_async_remove_handler(id, 1));
    EXPECT_EQ(-1, fcntl(id, F_GETFD));
}

TEST_F(AsyncThread, OneShotTimerFollowsItsLatestDeadline)
{
    ucs_async_timer_t timer;
    ASSERT_EQ(UCS_OK, ucs_async_timer_init(&timer, count_call, &count, &async));

    ucs_async_timer_arm(&timer, HOUR);
    ucs_async_timer_arm(&timer, MSEC);
    EXPECT_TRUE(eventually([&] { return count == 1; }));
    EXPECT_FALSE(ucs_async_timer_is_armed(&timer));

    ucs_time_t start = ucs_get_time();
    ucs_async_block(&async);
    ucs_async_timer_arm(&timer, MSEC);
    ucs_async_timer_arm(&timer, 20 * MSEC);
    ucs_async_unblock(&async);
    EXPECT_TRUE(eventually([&] { return count == 2; }));
    EXPECT_GE(ucs_get_time() - start, 20 * MSEC);
    ucs_async_timer_cleanup(&timer);
}

TEST_F(AsyncThread, OneShotTimerCanBeCancelledAfterItsExpiry)
{
    ucs_async_timer_t timer;
    ASSERT_EQ(UCS_OK, ucs_async_timer_init(&timer, count_call, &count, &async));

    ucs_async_block(&async);
    ucs_async_timer_arm(&timer, 0);
    usleep(1000);
    settle();
    ucs_async_timer_cancel(&timer);
    ucs_async_unblock(&async);
    settle();
    EXPECT_EQ(0, count);
    ucs_async_timer_arm(&timer, 0);
    EXPECT_TRUE(eventually([&] { return count == 1; }));
    ucs_async_timer_cleanup(&timer);
}

TEST_F(AsyncThread, CallsShareOneThreadThatTakesNoSignals)
{
    auto identify = [](void *tid) {
        sigset_t blocked;
        pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
        EXPECT_TRUE(sigismember(&blocked, SIGINT));
        *static_cast<pid_t *>(tid) = gettid();
    };
    pid_t direct = 0, nested = 0;
    Source source(&async, [&] { EXPECT_EQ(UCS_OK, ucs_async_call(identify, &nested)); });

    EXPECT_EQ(UCS_OK, ucs_async_call(identify, &direct));
    source.signal();
    ASSERT_TRUE(source.reaches(1));
    EXPECT_NE(gettid(), direct);
    EXPECT_EQ(direct, nested);
}

// Not an AsyncThread test, since TSan cannot follow a child that starts threads.
TEST(Async, ForkedChildStartsAfreshAndLeavesTheParentAlone)
{
    Source inherited(nullptr);
    settle();

    pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
        bool forgot = ucs_async_remove_handler(inherited.fd, 1) == UCS_ERR_NO_ELEM;
        Source own(nullptr);
        own.signal();
        _exit(forgot && own.reaches(1) ? 0 : 1);
    }

    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(0, status);
    inherited.signal();
    EXPECT_TRUE(inherited.reaches(1));
}

} // namespace
