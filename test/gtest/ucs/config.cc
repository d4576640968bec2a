#include "fresh.h"

#include <ucs/config/parser.h>

namespace
{

struct Ib {
    unsigned retries;
    unsigned long ece;
};

struct Rc {
    Ib ib;
    int tm_enable;
};

struct Options {
    ucs_config_allow_list_t tls;
    ucs_config_scoped_size_t thresh;
    unsigned rails;
    double interval;
    ucs_range_spec_t ports;
    ucs_ternary_auto_value_t huge;
    uint64_t modes;
    int signo;
    char *label;
    Rc rc;
};

const char *const mode_names[] = {"read", "write", "atomic", nullptr};

ucs_config_field_t ib_fields[] = {
    {"RETRIES", "7", "How often.\nA second line.", offsetof(Ib, retries), UCS_CONFIG_TYPE_UINT},
    {"ECE", "0", "", offsetof(Ib, ece), UCS_CONFIG_TYPE_HEX32},
    {}};

ucs_config_field_t rc_fields[] = {
    {"IB_", "RETRIES=5", nullptr, offsetof(Rc, ib), UCS_CONFIG_TYPE_TABLE(ib_fields)},
    {"TM_ENABLE", "n", "", offsetof(Rc, tm_enable), UCS_CONFIG_TYPE_BOOL},
    {}};

ucs_config_field_t fields[] = {
    {"TLS", "all", "", offsetof(Options, tls), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"RNDV_THRESH", "auto", "", offsetof(Options, thresh), UCS_CONFIG_TYPE_SCOPED_MEMUNITS},
    {"MAX_RNDV_RAILS", "1", "", offsetof(Options, rails), UCS_CONFIG_TYPE_UINT},
    {"MAX_RNDV_LANES", nullptr, "", offsetof(Options, rails), UCS_CONFIG_TYPE_UINT},
    {"KEEPALIVE_INTERVAL", "20s", "", offsetof(Options, interval), UCS_CONFIG_TYPE_TIME},
    {"PORTS", "0", "", offsetof(Options, ports), UCS_CONFIG_TYPE_RANGE_SPEC},
    {"HUGE", "try", "", offsetof(Options, huge), UCS_CONFIG_TYPE_TERNARY},
    {"MODES", "", "", offsetof(Options, modes), UCS_CONFIG_TYPE_BITMAP(mode_names)},
    {"SIGNAL", "0", "", offsetof(Options, signo), UCS_CONFIG_TYPE_SIGNO},
    {"LABEL", "", "", offsetof(Options, label), UCS_CONFIG_TYPE_STRING},
    {"RC_", "", nullptr, offsetof(Options, rc), UCS_CONFIG_TYPE_TABLE(rc_fields)},
    {}};

ucs_config_global_list_entry_t table = {"Test", nullptr, fields, sizeof(Options), {}, 0};

struct Settings : Options {
    explicit Settings(const char *prefix = "UCX_") : Options()
    {
        must(ucs_config_parser_fill_opts(this, &table, prefix, 0));
    }
    ~Settings()
    {
        ucs_config_parser_release_opts(this, fields);
    }
    ucs_status_t set(const char *name, const std::string &value)
    {
        return ucs_config_parser_set_value(this, fields, nullptr, name, value.c_str());
    }
    std::string get(const char *name)
    {
        char text[4096];
        must(ucs_config_parser_get_value(this, fields, name, text, sizeof(text)));
        return text;
    }
    std::string print(int flags, const char *filter = nullptr) const
    {
        Printed printed;
        ucs_config_parser_print_opts(printed.stream, "Title", this, fields, nullptr, "UCX_",
                                     ucs_config_print_flags_t(flags), filter);
        return printed.text();
    }
};

struct Case {
    const char *name, *value, *result;
};

void set_variable(const Case &setting)
{
    set_env((std::string("UCX_") + setting.name).c_str(), setting.value);
}

void warn_unused()
{
    ucs_config_register(&table);
    ucs_config_parser_warn_unused_env_vars_once("UCX_");
    ucs_config_parser_warn_unused_env_vars_once("UCX_");
}

using Config = Fresh;

TEST_F(Config, TakesValuesAsPeopleTypeThem)
{
    // Whether a transport exists is for UCP to say, which ignores case.
    const Case cases[] = {{"TLS", "TCP", "TCP"},
                          {"TLS", " tcp", "tcp"},
                          {"TLS", "tcp, self", "tcp,self"},
                          {"TLS", "^tpc", "^tpc"},
                          {"TLS", "rc,ud,sm,self,cuda_ipc", "rc,ud,sm,self,cuda_ipc"},
                          {"TLS", "\"tcp,,self,\"\r", "tcp,self"},
                          {"TLS", "ALL", "all"},
                          {"RNDV_THRESH", "8KiB", "8K"},
                          {"RNDV_THRESH", "8k ", "8K"},
                          {"RNDV_THRESH", "1.5M", "1536K"},
                          {"RNDV_THRESH", "intra:8k,inter:auto", "intra:8K,inter:auto"},
                          {"RNDV_THRESH", "INF, Intra: 1 kb", "intra:1K,inter:inf"},
                          {"MAX_RNDV_RAILS", "010", "10"},
                          {"MAX_RNDV_RAILS", "inf", "inf"},
                          {"KEEPALIVE_INTERVAL", "5sec", "5000000.00us"},
                          {"KEEPALIVE_INTERVAL", "1.5 MS", "1500.00us"},
                          {"KEEPALIVE_INTERVAL", "2", "2000000.00us"},
                          {"RC_TM_ENABLE", "true", "y"},
                          {"RC_TM_ENABLE", "OFF", "n"},
                          {"RC_ECE", "0x30000002", "0x30000002"},
                          {"PORTS", "5000 - 5010", "5000-5010"},
                          {"HUGE", "Yes", "y"},
                          {"MODES", "Atomic, read", "read,atomic"},
                          {"SIGNAL", "usr1", "SIGUSR1"},
                          {"LABEL", "%s%n", "%s%n"}};
    for (const Case &setting : cases) {
        SCOPED_TRACE(setting.value);
        EXPECT_EQ("", run([&] {
                      set_variable(setting);
                      EXPECT_EQ(setting.result, Settings().get(setting.name));
                  }));
    }
}

TEST_F(Config, RefusesABadValueOnceWithItsNameAndCause)
{
    const Case cases[] = {{"TLS", "tcp,^sm", "^ negates a whole list and stands first"},
                          {"TLS", "all,tcp", "'all' stands alone"},
                          {"RNDV_THRESH", "-5", "negative"},
                          {"RNDV_THRESH", "1,5M", "two sizes"},
                          {"RNDV_THRESH", "near:1k", "neither intra nor inter"},
                          {"RNDV_THRESH", "99999999T", "expected <size>"},
                          {"MAX_RNDV_RAILS", "2x", "expected unsigned integer"},
                          {"MAX_RNDV_RAILS", "4294967296", "outside 0..4294967295"},
                          {"MAX_RNDV_RAILS", "", "empty"},
                          {"KEEPALIVE_INTERVAL", "5 days", "not a unit of time"},
                          {"RC_TM_ENABLE", "%n", "<y|n>"},
                          {"RC_ECE", "0x130000002", "more than 32 bits"},
                          {"PORTS", "9-1", "ends before it starts"},
                          {"MODES", "read,wirte", "did you mean 'write'"}};
    for (const Case &setting : cases) {
        std::string output = run([&] {
            Options options;
            set_variable(setting);
            for (int i = 0; i < 2; i++)
                EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                          ucs_config_parser_fill_opts(&options, &table, "UCX_", 0));
        });
        expect_message(output, std::string("UCX_") + setting.name + "='" + setting.value + "'");
        expect_text(output, setting.result);
    }
}

TEST_F(Config, FieldsHoldTheValues)
{
    set_env("UCX_RNDV_THRESH", "intra:1.5M,inter:auto");
    set_env("UCX_KEEPALIVE_INTERVAL", "5sec");
    set_env("UCX_MAX_RNDV_LANES", "3");
    set_env("UCX_TLS", "^a,b");
    run([] {
        Settings settings;
        EXPECT_EQ(1572864U, settings.thresh.intra);
        EXPECT_EQ(UCS_MEMUNITS_AUTO, settings.thresh.inter);
        EXPECT_EQ(5.0, settings.interval);
        EXPECT_EQ(3U, settings.rails);
        EXPECT_EQ(UCS_CONFIG_ALLOW_LIST_NEGATE, settings.tls.mode);
        ASSERT_EQ(2U, settings.tls.array.count);
        EXPECT_STREQ("b", settings.tls.array.names[1]);
    });
}

TEST_F(Config, TheMostSpecificNameWins)
{
    ucs_config_field_t mlx5_fields[] = {{"RC_", "", nullptr, 0, UCS_CONFIG_TYPE_TABLE(rc_fields)},
                                        {}};
    ucs_config_global_list_entry_t mlx5 = {"mlx5", "RC_MLX5_", mlx5_fields, sizeof(Rc), {}, 0};
    run([&] {
        auto retries = [&](const char *prefix) {
            Rc rc;
            must(ucs_config_parser_fill_opts(&rc, &mlx5, prefix, 0));
            return rc.ib.retries;
        };
        unsigned value = 5;
        EXPECT_EQ(value, retries("MPI_UCX_")) << "the outer table's default";
        for (const char *name :
             {"UCX_IB_RETRIES", "UCX_RC_RETRIES", "UCX_RC_MLX5_RETRIES", "MPI_UCX_IB_RETRIES"}) {
            set_env(name, std::to_string(++value).c_str());
            EXPECT_EQ(value, retries("MPI_UCX_")) << name;
        }
        EXPECT_EQ(value - 1, retries("UCX_"));
    });
}

TEST_F(Config, AChangeIsWholeOrNothingAndACloneKeepsTheOldValue)
{
    expect_message(run([] {
                       Settings settings;
                       Options copy;
                       must(settings.set("TLS", "a,b"));
                       must(ucs_config_parser_clone_opts(&settings, &copy, fields));
                       must(settings.set("T?S", "c"));
                       EXPECT_EQ(UCS_ERR_NO_ELEM, settings.set("NONE", "1"));
                       EXPECT_EQ(UCS_ERR_INVALID_PARAM, settings.set("TLS", "d,^e"));
                       EXPECT_EQ("c", settings.get("TLS"));
                       EXPECT_STREQ("b", copy.tls.array.names[1]);
                       ucs_config_parser_release_opts(&copy, fields);
                   }),
                   "TLS='d,^e'");
}

TEST_F(Config, RandomTextIsRefusedOrPrintsAsWhatItMeans)
{
    const char *const pieces[] = {"0",  "1", "9999999999", ".",   "-",    ",",   " ",     "^",
                                  "0x", "k", "ms",         "inf", "auto", "all", "intra:"};
    set_env("UCX_LOG_LEVEL", "fatal");
    run([&] {
        Settings settings;
        Random random(1);
        unsigned accepted = 0;
        for (int round = 0; round < 5000; round++) {
            const char *name = fields[random.below(std::size(fields) - 2)].name;
            std::string text;
            for (size_t count = random.below(5); count > 0; count--)
                text += pieces[random.below(std::size(pieces))];
            if (settings.set(name, text) != UCS_OK)
                continue;
            accepted++;
            std::string printed = settings.get(name);
            ASSERT_EQ(UCS_OK, settings.set(name, printed)) << name << "=" << text;
            ASSERT_EQ(printed, settings.get(name)) << name << "=" << text;
        }
        EXPECT_GT(accepted, 500U);
    });
}

TEST_F(Config, OneWarningListsUnknownNames)
{
    set_env("UCX_TSL", "tcp");
    set_env("UCX_MM_ERROR_HANDLING", "y");
    set_env("UCX_IB_RETRIES", "1");
    std::string output = run([] { warn_unused(); });
    expect_message(output, "UCX_TSL (did you mean UCX_TLS?)");
    expect_text(output, "UCX_MM_ERROR_HANDLING");
    EXPECT_EQ(std::string::npos, output.find("RETRIES"));

    set_env("UCX_WARN_UNUSED_ENV_VARS", "n");
    EXPECT_EQ("", run([] { warn_unused(); }));
}

TEST_F(Config, PrintsWhatTheFlagsAskFor)
{
    set_env("UCX_RC_ECE", "16");
    run([] {
        const int values = UCS_CONFIG_PRINT_CONFIG;
        Settings settings;
        EXPECT_EQ("UCX_RC_RETRIES=5\n", settings.print(values, "RETRIES"));
        EXPECT_EQ("#\n# Title\n#\n\n", settings.print(UCS_CONFIG_PRINT_HEADER));
        EXPECT_EQ("", settings.print(values | UCS_CONFIG_PRINT_HEADER, "LANES"));
        EXPECT_EQ("UCX_MAX_RNDV_LANES=1\n",
                  settings.print(values | UCS_CONFIG_PRINT_HIDDEN, "LANES"));
        EXPECT_EQ("# UCX_RC_RETRIES=5\nUCX_RC_ECE=0x10\n# UCX_RC_TM_ENABLE=n\n",
                  settings.print(values | UCS_CONFIG_PRINT_COMMENT_DEFAULT, "RC_"));
        EXPECT_EQ("#\n# How often.\n# A second line.\n#\n# syntax:    unsigned integer\n"
                  "# inherits:  UCX_IB_RETRIES\n#\nUCX_RC_RETRIES=5\n\n",
                  settings.print(values | UCS_CONFIG_PRINT_DOC, "RETRIES"));
    });
}

using ConfigFile = Fresh;

TEST_F(ConfigFile, ReadsBackWhatWasPrinted)
{
    auto print = [] { fputs(Settings().print(~UCS_CONFIG_PRINT_COMMENT_DEFAULT).c_str(), stdout); };
    std::string printed = run([&] {
        set_env("UCX_TLS", "^a,b");
        set_env("UCX_RNDV_THRESH", "intra:1k");
        print();
    });
    expect_text(printed, "UCX_TLS=^a,b");
    write("ucx.conf", printed);
    EXPECT_EQ(printed, run(print));
}

TEST_F(ConfigFile, TakesFilesAsPeopleSaveThem)
{
    for (const char *text :
         {"UCX_TLS=a,b\nUCX_PORTS=7", "\xef\xbb\xbfUCX_TLS=a,b\r\n\r\nUCX_PORTS=7\r\n",
          "# mine\n[all]\n  ucx_tls = a, b ; why\n\tUCX_PORTS=7 # why\n",
          "export UCX_TLS='a,b'\nexport UCX_PORTS=\"7\"\n",
          "UCX_TLS=c\nUCX_TLS=a,b\n[x]\nCPU model=x\nUCX_TLS=d\n[y]\nUCX_PORTS=7\n"}) {
        SCOPED_TRACE(text);
        write("ucx.conf", text);
        EXPECT_EQ("", run([] {
                      Settings settings;
                      EXPECT_EQ("a,b", settings.get("TLS"));
                      EXPECT_EQ("7", settings.get("PORTS"));
                      warn_unused();
                  }));
    }
}

TEST_F(ConfigFile, AProblemIsReportedOnceWithItsLine)
{
    const std::pair<std::string, const char *> cases[] = {
        {"\nUCX_PORTS=x\n", "ucx.conf:2: UCX_PORTS='x' is invalid"},
        {"\n\nUCX_TLS tcp\n", "ucx.conf:3: ignored: expected NAME=value"},
        {"# old Mac\rUCX_TLS=tcp\r", "ucx.conf:1: not a line of text"},
        {"TLS=tcp\n", "ucx.conf:1 (did you mean UCX_TLS?)"},
        {"UCX_LABEL=" + std::string(300, 'x') + "\n", "ucx.conf:1: ignored: longer than"},
        {std::string("\xff\xfeU\0C\0X\0\n\0", 10), "ucx.conf:1: not a line of text"}};
    for (const auto &[text, message] : cases) {
        write("ucx.conf", text);
        expect_message(run([] {
                           Options options;
                           must(ucs_config_parser_fill_opts(&options, &table, "UCX_", 1));
                           ucs_config_parser_release_opts(&options, fields);
                           warn_unused();
                       }),
                       message);
    }
}

TEST_F(ConfigFile, NearerPlacesWin)
{
    set_env("HOME", (folder + "/home").c_str());
    set_env("UCX_CONFIG_DIR", (folder + "/named").c_str());
    for (const std::string place : {"home", "named", "."}) {
        write(place + "/ucx.conf", "UCX_LABEL=" + place);
        run([&] { EXPECT_EQ(place, Settings().get("LABEL")); });
    }
    set_env("UCX_LABEL", "environment");
    run([] { EXPECT_STREQ("environment", Settings().label); });
}

TEST_F(ConfigFile, ANamedFileYieldsToTheEnvironment)
{
    write("job.conf", "MPI_UCX_PORTS=2\nUCX_PORTS=1\nUCX_TLS=a\nOTHER_UCX_HUGE=y\n");
    set_env("UCX_TLS", "b");
    EXPECT_EQ("PORTS=1;PORTS=2;", run([] {
                  auto show = [](void *, const char *name, const char *value) {
                      printf("%s=%s;", name, value);
                      return UCS_OK;
                  };
                  ucs_config_register(&table);
                  must(ucs_config_read_file("job.conf", "MPI_UCX_", show, nullptr));
                  must(ucs_config_read_file("missing.conf", "UCX_", show, nullptr));
              }));
}

} // namespace
