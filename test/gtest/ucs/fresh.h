// Settings, the log and statistics are set up once in a process, so each case gets its own.
#ifndef TEST_UCS_FRESH_H
#define TEST_UCS_FRESH_H

#include "../common/util.h"

// Gives a test an empty folder, as its home and current one, and no UCX variables.
class Fresh : public testing::Test
{
protected:
    void SetUp() override;
    void TearDown() override;
    // Runs `body` in a new process, and returns what that printed.
    std::string run(Call<void> body) const;
    // `path` is within the folder.
    void write(const std::string &path, const std::string &text) const;

    std::string folder;
};

// That `output` is one line, which contains `part`.
void expect_message(const std::string &output, const std::string &part, Where where = Where());

#endif
