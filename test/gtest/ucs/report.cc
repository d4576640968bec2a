// The log, statistics, and the strings that they are made of.
#include "fresh.h"

#include <ucs/async/async_fwd.h>
#include <ucs/debug/log.h>
#include <ucs/stats/stats.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <atomic>
#include <csignal>
#include <optional>
#include <sys/eventfd.h>
#include <unistd.h>

namespace
{

TEST(String, CopiesAndAppendsOnlyWhatFits)
{
    char text[8] = "";
    EXPECT_STREQ("abc", ucs_strncpy_safe(text, "abcdef", 4));
    EXPECT_STREQ("abc", ucs_strncpy_safe(text, "x", 0));
    ucs_string_append(text, sizeof(text), "%d", 123456);
    EXPECT_STREQ("abc1234", text);
    ucs_string_append(text, sizeof(text), "more");
    EXPECT_STREQ("abc1234", text);
    EXPECT_STREQ("a b", ucs_string_trim(ucs_strncpy_safe(text, "\t a b\r\n", sizeof(text))));
}

TEST(String, SuggestsOnlyNearWords)
{
    const char *const words[] = {"tcp", "self", "rc_verbs", "rc_mlx5"};
    const std::pair<const char *, const char *> cases[] = {
        {"tpc", "tcp"},         {"SELFF", "self"}, {"rcverb", "rc_verbs"},
        {"rc_mlx4", "rc_mlx5"}, {"cuda", nullptr}, {"", nullptr}};
    for (const auto &[typed, meant] : cases)
        EXPECT_STREQ(meant, ucs_string_closest(typed, words, std::size(words))) << typed;
    std::string huge(10000, 'x');
    EXPECT_EQ(SIZE_MAX, ucs_string_typos(huge.c_str(), huge.c_str()));
}

TEST(String, SizesSurviveBeingWrittenAndRead)
{
    Random random(1);
    char text[32];
    size_t back;
    for (int round = 0; round < 2000; round++) {
        size_t size = random.next() >> random.below(64) << random.below(64);
        must(ucs_str_to_memunits(ucs_memunits_to_str(size, text, sizeof(text)), &back));
        ASSERT_EQ(size, back) << text;
    }
    EXPECT_STREQ("1K..inf", ucs_memunits_range_str(1024, UCS_MEMUNITS_INF, text, sizeof(text)));
    EXPECT_STREQ("1025", ucs_memunits_range_str(1025, 1025, text, sizeof(text)));
    for (const char *bad : {"", "k", "-1", "1.5", "8kk", "16E", "1,024"})
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, ucs_str_to_memunits(bad, &back)) << bad;
}

using Log = Fresh;

TEST_F(Log, WritesDownToTheChosenLevel)
{
    auto body = [] {
        int evaluated = 0;
        ucs_debug("first %d", ++evaluated);
        ucs_warn("evaluated %d", evaluated);
    };
    expect_message(run(body), "UCX  WARN  evaluated 0");
    set_env("UCX_LOG_LEVEL", "Debug");
    expect_text(run(body), "DEBUG first 1");
    set_env("UCX_LOG_LEVEL", "error");
    EXPECT_EQ("", run(body));
}

TEST_F(Log, AMisspeltLevelGivesOneSuggestion)
{
    set_env("UCX_LOG_LEVEL", "debugg");
    expect_message(run([] {
                       ucs_info("hidden");
                       ucs_info("hidden");
                   }),
                   "UCX_LOG_LEVEL='debugg' is invalid (did you mean 'debug'?)");
}

TEST_F(Log, AMessageIsOneBoundedLineAndKeepsErrno)
{
    std::string output = run([] {
        errno = ENOENT;
        ucs_error("%m, %s%s", "a\nb\033", std::string(9000, 'x').c_str());
        EXPECT_EQ(ENOENT, errno);
    });
    expect_message(output, "No such file or directory, a b x");
    expect_text(output, "x...\n");
    EXPECT_LE(output.size(), 4096U);
}

TEST_F(Log, GoesToTheNamedFileOrSaysWhyNot)
{
    set_env("UCX_LOG_FILE", "%h-%p-%s.log");
    EXPECT_EQ("", run([] {
                  ucs_warn("filed");
                  std::string name = ucs_get_host_name() + ("-" + std::to_string(getpid()));
                  expect_message(read_file(name + "-%s.log"), "filed");
              }));
    set_env("UCX_LOG_FILE", "missing/log");
    std::string output = run([] { ucs_warn("not lost"); });
    expect_text(output, "UCX_LOG_FILE: cannot open 'missing/log': No such file");
    expect_text(output, "not lost");
}

const char *const counter_names[] = {"sent", "lost"};
const ucs_stats_class_t worker_class = {"worker", 2, counter_names};
const ucs_stats_class_t lane_class = {"lane", 1, counter_names};

class Stats : public Fresh
{
protected:
    void SetUp() override
    {
        Fresh::SetUp();
        set_env("UCX_STATS_DEST", "stdout");
    }

    ucs_stats_node_t *create(const char *name = "w")
    {
        return ucs_stats_node_create(&worker_class, nullptr, counters, "%s", name);
    }

    // A report of a small tree, with HOST and PID in place of the real ones.
    std::string report(const char *format)
    {
        set_env("UCX_STATS_FORMAT", format);
        std::string text = run([&] {
            ucs_stats_node_create(&lane_class, create("w\"%n"), &counters[1], "idle");
            counters[0] = UINT64_MAX;
            ucs_stats_dump();
            write("pid", std::to_string(getpid()));
        });
        std::string host = ucs_get_host_name(), pid = read_file(folder + "/pid");
        size_t at = text.find(host, format == std::string("json") ? strlen("{\"host\"") : 0);
        text.replace(at, host.size(), "HOST");
        return text.replace(text.find(pid), pid.size(), "PID");
    }

    static void await_reports(size_t count)
    {
        poll_until([] { return 0U; }, [&] { return count_lines(read_file("report")) >= count; });
    }

    uint64_t counters[2] = {};
};

TEST_F(Stats, AreOffByDefault)
{
    unsetenv("UCX_STATS_DEST");
    EXPECT_EQ("", run([&] {
                  EXPECT_EQ(nullptr, create());
                  ucs_stats_node_destroy(nullptr);
                  ucs_stats_dump();
              }));
}

TEST_F(Stats, ComeInThreeFormats)
{
    EXPECT_EQ("HOST:PID:\n  worker w\"%n:\n    sent: 18446744073709551615\n    lost: 0\n"
              "    lane idle:\n      sent: 0\n",
              report("text"));
    EXPECT_EQ(R"({"host":"HOST","pid":PID,"children":[{"class":"worker","name":"w\u0022%n",)"
              R"("counters":{"sent":18446744073709551615,"lost":0},"children":[{"class":"lane",)"
              R"("name":"idle","counters":{"sent":0},"children":[]}]}]})"
              "\n",
              report("json"));
    EXPECT_EQ("HOST:PID w\"%n sent=18446744073709551615\n", report("Summary"));
}

TEST_F(Stats, DestroyedNodesOfOneNameAreAddedUp)
{
    std::string text = run([&] {
        for (counters[0] = 1; counters[0] <= 100; counters[0]++) {
            ucs_stats_node_t *worker = create();
            ucs_stats_node_destroy(ucs_stats_node_create(&lane_class, worker, counters, "tcp"));
            ucs_stats_node_destroy(worker);
        }
        ucs_stats_dump();
    });
    EXPECT_EQ("  worker w:\n    sent: 5050\n    lost: 0\n    lane tcp:\n      sent: 5050\n",
              text.substr(text.find('\n') + 1));
}

TEST_F(Stats, ExitReportsOnceThoughAChildExitsToo)
{
    set_env("UCX_STATS_FORMAT", "summary");
    expect_message(run([&] {
                       create();
                       counters[1] = 3;
                       Child child;
                       child.run([] { exit(0); });
                       child.join();
                       exit(0);
                   }),
                   " w lost=3\n");
}

// Keeps the service thread out of ASan's allocator, whose locks a forked child would inherit.
class ParkedServiceThread
{
public:
    ParkedServiceThread()
    {
        require(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, fd, UCS_EVENT_SET_EVREAD, park,
                                            this, nullptr) == UCS_OK);
        poll_until([] { return 0U; }, [&] { return is_parked.load(); });
    }

    ~ParkedServiceThread()
    {
        may_leave = true;
        ucs_async_remove_handler(fd, 1);
        close(fd);
    }

private:
    static void park(int, ucs_event_set_types_t, void *arg)
    {
        auto *self = static_cast<ParkedServiceThread *>(arg);
        self->is_parked = true;
        for (int i = 0; i < 100000 && !self->may_leave; i++)
            usleep(100);
    }

    const int fd = eventfd(1, 0);
    std::atomic<bool> is_parked{false}, may_leave{false};
};

TEST_F(Stats, AForkedChildReportsItsOwnCounts)
{
    set_env("UCX_STATS_DEST", "file:report");
    set_env("UCX_STATS_FORMAT", "summary");
    for (const char *trigger : {"exit", "timer:1ms", "signal:USR1"}) {
        set_env("UCX_STATS_TRIGGER", trigger);
        write("report", "");
        EXPECT_EQ("", run([&] {
                      ucs_stats_node_t *inherited = create("parent");
                      std::optional<ParkedServiceThread> parked;
                      if (trigger[0] != 'e')
                          parked.emplace();
                      Child child;
                      child.run([&] {
                          counters[0] = 7;
                          create("child");
                          ucs_stats_node_destroy(inherited);
                          if (trigger[0] == 's')
                              raise(SIGUSR1);
                          if (trigger[0] == 'e')
                              exit(0);
                          await_reports(1);
                          _exit(0); // LSan cannot run in the child of a process with threads.
                      });
                      parked.reset();
                      child.join();
                  }));
        expect_text(read_file(folder + "/report"), " child sent=7\n");
        EXPECT_EQ(std::string::npos, read_file(folder + "/report").find("parent"));
    }
}

TEST_F(Stats, EachSignalGivesAReportFromTheServiceThread)
{
    set_env("UCX_STATS_DEST", "file:report");
    set_env("UCX_STATS_FORMAT", "json");
    set_env("UCX_STATS_TRIGGER", "signal:USR1");
    EXPECT_EQ("", run([&] {
                  create();
                  for (size_t count = 1; count <= 3; count++) {
                      raise(SIGUSR1);
                      await_reports(count);
                  }
              }));
    EXPECT_EQ(3U, count_lines(read_file(folder + "/report")));
}

TEST_F(Stats, ATimerRepeatsTheReportFromTheServiceThread)
{
    set_env("UCX_STATS_DEST", "file:report");
    set_env("UCX_STATS_FORMAT", "summary");
    set_env("UCX_STATS_TRIGGER", "timer:2ms");
    EXPECT_EQ("", run([&] {
                  counters[0] = 4;
                  create();
                  await_reports(3);
              }));
    expect_text(read_file(folder + "/report"), " w sent=4\n");
}

TEST_F(Stats, BadSettingsGiveOneMessage)
{
    for (const char *trigger : {"never", "timer:0", "timer:soon", "signal:KILL", "signal:"}) {
        set_env("UCX_STATS_TRIGGER", trigger);
        expect_message(run([&] { create(); }), "UCX_STATS_TRIGGER: cannot use");
    }
    set_env("UCX_STATS_DEST", "udp:localhost");
    expect_message(run([&] { EXPECT_EQ(nullptr, create()); }), "UCX_STATS_DEST: 'udp:localhost'");
}

} // namespace
