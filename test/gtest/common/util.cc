#include "util.h"

#include <dirent.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <optional>

// Only in a coverage build, where _exit would lose a child's counts.
extern "C" __attribute__((weak)) void __gcov_dump();

void PrintTo(ucs_status_t status, std::ostream *stream)
{
    *stream << '"' << ucs_status_string(status) << '"';
}

void fail(const std::string &why, Where where)
{
    ADD_FAILURE_AT(where.file, where.line) << why;
    throw testing::AssertionException(testing::TestPartResult(
        testing::TestPartResult::kFatalFailure, where.file, where.line, why.c_str()));
}

void must(ucs_status_t status, Where where)
{
    if (status != UCS_OK)
        fail("the call returned " + testing::PrintToString(status), where);
}

void require(bool condition, Where where)
{
    if (!condition)
        fail(std::string("the condition is false; errno: ") + strerror(errno), where);
}

void expect_error(ucs_status_t status, Where where)
{
    if (!UCS_STATUS_IS_ERR(status))
        ADD_FAILURE_AT(where.file, where.line) << "no error, but " << ucs_status_string(status);
}

void expect_same(const Bytes &got, const Bytes &wanted, Where where)
{
    if (got == wanted)
        return;
    size_t at =
        std::mismatch(got.begin(), got.end(), wanted.begin(), wanted.end()).first - got.begin();
    ADD_FAILURE_AT(where.file, where.line)
        << got.size() << " bytes differ from the " << wanted.size() << " wanted, first at " << at
        << "\n     got " << testing::PrintToString(got.substr(at, 12)) << "\n  wanted "
        << testing::PrintToString(wanted.substr(at, 12));
}

void expect_text(const std::string &text, const std::string &part, Where where)
{
    if (text.find(part) == std::string::npos)
        ADD_FAILURE_AT(where.file, where.line) << "no \"" << part << "\" in:\n" << text;
}

static int64_t now_ms()
{
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void poll_until(Call<unsigned> step, Call<bool> done, Where where)
{
    int64_t end = now_ms() + deadline_ms;
    for (unsigned idle = 0; !done();) {
        idle = step() ? 0 : idle + 1;
        if (idle > 200)
            usleep(50);
        if (now_ms() > end && !done())
            fail("still waiting at the deadline", where);
    }
}

void poll_a_while(Call<unsigned> step)
{
    for (int nap = 0; nap < 20; nap++) {
        for (int i = 0; i < 50; i++)
            step();
        usleep(100);
    }
}

bool readable(int fd, int timeout_ms)
{
    pollfd entry = {fd, POLLIN, 0};
    return poll(&entry, 1, timeout_ms) == 1;
}

uint64_t Random::next()
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ (state >> 29);
}

size_t Random::below(size_t limit)
{
    return (next() >> 16) % limit;
}

Bytes pattern(size_t size, uint64_t seed)
{
    // The period is prime, so that a fragment in the wrong place never matches.
    static const Bytes period = [] {
        Bytes noise(131071, 0);
        Random random(1);
        for (char &byte : noise)
            byte = char(random.below(256));
        return noise;
    }();
    Bytes result;
    result.reserve(size);
    for (size_t from = seed * 7919 % period.size(); result.size() < size; from = 0)
        result.append(period, from, size - result.size());
    return result;
}

Bytes blank(size_t size)
{
    return Bytes(size, '.');
}

Bytes bytes_at(const void *data, size_t size)
{
    return size ? Bytes(static_cast<const char *>(data), size) : Bytes();
}

std::vector<size_t> sizes_up_to(size_t limit)
{
    std::vector<size_t> sizes = {0, 1, 2};
    for (size_t power = 4; power <= limit; power *= 2)
        sizes.insert(sizes.end(), {power - 1, power, power + 1});
    return sizes;
}

static std::vector<std::pair<std::string, std::optional<std::string>>> saved_env;

void set_env(const char *name, const char *value)
{
    const char *old = getenv(name);
    saved_env.emplace_back(name, old ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value, 1);
}

void choose_devx_for(bool is_receiver)
{
    if (getenv("TERN_MIXED_DEVX"))
        set_env("UCX_IB_MLX5_DEVX", is_receiver ? "no" : "yes");
}

void restore_env()
{
    for (; !saved_env.empty(); saved_env.pop_back()) {
        const auto &[name, value] = saved_env.back();
        if (value)
            setenv(name.c_str(), value->c_str(), 1);
        else
            unsetenv(name.c_str());
    }
}

bool rerun_with(const char *name, const char *value)
{
    const char *now = getenv(name);
    if (now && strcmp(now, value) == 0)
        return true;
    const testing::TestInfo *test = testing::UnitTest::GetInstance()->current_test_info();
    const std::string filter =
        std::string("--gtest_filter=") + test->test_suite_name() + "." + test->name();
    Child child;
    std::string said = output_of([&] {
        child.run([&] {
            setenv(name, value, 1);
            for (const char *inherited :
                 {"GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX", "GTEST_OUTPUT"})
                unsetenv(inherited);
            require(execl("/proc/self/exe", "rerun", filter.c_str(), nullptr) == 0);
        });
        child.join();
    });
    expect_text(said, "1 test.");
    return false;
}

std::string read_file(const std::string &path)
{
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

std::string output_of(Call<void> body)
{
    int file = memfd_create("output", 0), out = dup(1), err = dup(2);
    auto redirect = [](int new_out, int new_err) {
        fflush(nullptr);
        dup2(new_out, 1);
        dup2(new_err, 2);
    };
    auto collect = [&] {
        redirect(out, err);
        std::string text = read_file("/proc/self/fd/" + std::to_string(file));
        for (int fd : {file, out, err})
            close(fd);
        return text;
    };
    bool had_failed = testing::Test::HasFailure();
    redirect(file, file);
    try {
        body();
    } catch (...) {
        fputs(collect().c_str(), stdout);
        throw;
    }
    std::string text = collect();
    if (testing::Test::HasFailure() && !had_failed)
        fputs(text.c_str(), stdout);
    return text;
}

Printed::Printed()
{
    stream = open_memstream(&buffer, &size);
}

Printed::~Printed()
{
    fclose(stream);
    free(buffer);
}

std::string Printed::text()
{
    fflush(stream);
    return bytes_at(buffer, size);
}

static std::vector<std::string> entries_of(const std::string &folder)
{
    std::vector<std::string> paths;
    DIR *dir = opendir(folder.c_str());
    if (!dir)
        fail("cannot list " + folder);
    while (const dirent *entry = readdir(dir))
        if (entry->d_name[0] != '.')
            paths.push_back(folder + "/" + entry->d_name);
    closedir(dir);
    return paths;
}

std::string descriptors(bool all)
{
    std::string lines;
    for (const std::string &path : entries_of("/proc/self/fd")) {
        char target[256] = "";
        if (readlink(path.c_str(), target, sizeof(target) - 1) > 0 &&
            (all || !(strstr(target, "anon_inode:") || strstr(target, "pipe:"))))
            lines += path + " " + target + "\n";
    }
    return lines;
}

size_t count_lines(const std::string &text)
{
    return std::count(text.begin(), text.end(), '\n');
}

size_t count_threads()
{
    return entries_of("/proc/self/task").size();
}

Child::~Child()
{
    kill();
    if (line >= 0)
        close(line);
}

void Child::run(Call<void> body)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    fflush(nullptr);
    pid = fork();
    require(pid >= 0);
    line = ends[pid == 0];
    close(ends[pid != 0]);
    if (pid != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
        body();
    } catch (const std::exception &error) {
        ADD_FAILURE() << "the child gave up: " << error.what();
    }
    fflush(stdout);
    if (__gcov_dump != nullptr)
        __gcov_dump();
    _exit(testing::Test::HasFailure());
}

void Child::tell(const Bytes &message) const
{
    require(send(line, message.data(), message.size(), MSG_NOSIGNAL) == ssize_t(message.size()));
}

Bytes Child::hear(Where where) const
{
    char message[8 * KiB];
    ssize_t size = readable(line, deadline_ms) ? recv(line, message, sizeof(message), 0) : 0;
    if (size <= 0)
        fail("the other process said nothing", where);
    return bytes_at(message, size);
}

bool Child::has_spoken() const
{
    return readable(line, 0);
}

void Child::kill()
{
    if (pid > 0) {
        ::kill(pid, SIGKILL);
        waitpid(pid, nullptr, 0);
    }
    pid = 0;
}

void Child::join(int signal, Where where)
{
    int status = 0;
    poll_until([] { return 0U; }, [&] { return waitpid(pid, &status, WNOHANG) != 0; }, where);
    pid = 0;
    if (status != signal)
        fail("the child ended with wait status " + std::to_string(status), where);
}
