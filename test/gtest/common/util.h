// What both contract suites share: checks, deadlines, payloads and child processes.
#ifndef TEST_COMMON_UTIL_H
#define TEST_COMMON_UTIL_H

#include <gtest/gtest.h>
#include <sys/types.h>
#include <ucs/type/status.h>

#include <string>
#include <vector>

using Bytes = std::string;

constexpr size_t KiB = 1024;
constexpr size_t MiB = KiB * KiB;

// As a default argument, makes a helper report its caller's line.
struct Where {
    explicit Where(const char *file = __builtin_FILE(), int line = __builtin_LINE())
        : file(file), line(line)
    {
    }
    const char *file;
    int line;
};

// A borrowed lambda. Far cheaper to compile than std::function.
template <typename Result> class Call
{
public:
    template <typename F>
    Call(const F &f)
        : object(&f), invoke([](const void *p) -> Result { return (*static_cast<const F *>(p))(); })
    {
    }
    Result operator()() const
    {
        return invoke(object);
    }

private:
    const void *object;
    Result (*invoke)(const void *);
};

void PrintTo(ucs_status_t status, std::ostream *stream);

// These end the test on failure, from any depth. Keep them out of the library's callbacks.
[[noreturn]] void fail(const std::string &why, Where where = Where());
void must(ucs_status_t status, Where where = Where());
void require(bool condition, Where where = Where());

// These record a failure and go on.
void expect_error(ucs_status_t status, Where where = Where());
void expect_same(const Bytes &got, const Bytes &wanted, Where where = Where());
void expect_text(const std::string &text, const std::string &part, Where where = Where());

// Repeats `step`, which returns how much work it did, until `done`. Gives up the core when idle.
void poll_until(Call<unsigned> step, Call<bool> done, Where where = Where());
// Repeats `step` long enough for anything that is under way to happen.
void poll_a_while(Call<unsigned> step);
bool readable(int fd, int timeout_ms);
constexpr int deadline_ms = 10000;

Bytes pattern(size_t size, uint64_t seed = 0);
Bytes blank(size_t size);
Bytes bytes_at(const void *data, size_t size);
// 0, and each power of two up to `limit` with its two neighbours.
std::vector<size_t> sizes_up_to(size_t limit);

class Random
{
public:
    explicit Random(uint64_t seed) : state(seed)
    {
    }
    uint64_t next();
    size_t below(size_t limit);

private:
    uint64_t state;
};

// Sets a variable until the end of the running test.
void set_env(const char *name, const char *value);
void restore_env();
// With TERN_MIXED_DEVX set, has the next end made by verbs if it is a receiver, or else by DEVX.
void choose_devx_for(bool is_receiver);
// True if the variable has the value. Otherwise runs this test in a new process where it has.
bool rerun_with(const char *name, const char *value);

// What `body` writes to standard output and error.
std::string output_of(Call<void> body);

// Collects what a print call writes.
class Printed
{
public:
    Printed();
    ~Printed();
    std::string text();
    FILE *stream;

private:
    char *buffer = nullptr;
    size_t size = 0;
};

// Open descriptors, a line each. Without `all`, leaves out the kinds that a service thread keeps.
std::string descriptors(bool all);
size_t count_lines(const std::string &text);
std::string read_file(const std::string &path);
size_t count_threads();
extern size_t threads_before_main;

// A forked process, and a line to it that both sides use. It is killed with its owner.
class Child
{
public:
    Child() = default;
    Child(const Child &) = delete;
    ~Child();
    // The child runs `body` and exits at once, cleaning nothing up.
    void run(Call<void> body);
    void tell(const Bytes &message) const;
    Bytes hear(Where where = Where()) const;
    bool has_spoken() const;
    void kill();
    // Waits for the end, by success or by the given signal.
    void join(int signal = 0, Where where = Where());

private:
    pid_t pid = 0;
    int line = -1;
};

#endif
