#include "fresh.h"

#include <filesystem>
#include <fstream>
#include <unistd.h>

void Fresh::SetUp()
{
    folder = testing::TempDir() + "tern-XXXXXX";
    require(mkdtemp(folder.data()) != nullptr);
    set_env("HOME", folder.c_str());
    for (char **variable = environ; *variable;) {
        std::string name(*variable, strcspn(*variable, "="));
        if (name.find("UCX_") == std::string::npos)
            variable++;
        else
            unsetenv(name.c_str());
    }
}

void Fresh::TearDown()
{
    std::filesystem::remove_all(folder);
}

std::string Fresh::run(Call<void> body) const
{
    return output_of([&] {
        Child child;
        child.run([&] {
            require(chdir(folder.c_str()) == 0);
            body();
        });
        child.join();
    });
}

void Fresh::write(const std::string &path, const std::string &text) const
{
    std::filesystem::path file = folder + "/" + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
}

void expect_message(const std::string &output, const std::string &part, Where where)
{
    expect_text(output, part, where);
    if (count_lines(output) != 1)
        ADD_FAILURE_AT(where.file, where.line) << "expected one line, and got:\n" << output;
}
