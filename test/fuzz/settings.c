/* ucx.conf, and a value of each type. What a type prints, it must read back. */
#include "fuzz.h"

#include <ucs/config/parser.h>

typedef char value_t[UCS_CONFIG_FIELD_MAX] __attribute__((aligned(16)));

static const char *colours[] = {"red", "green", "dark_blue", NULL};

static const ucs_config_parser_t types[] = {UCS_CONFIG_TYPE_BOOL,
                                            UCS_CONFIG_TYPE_TERNARY,
                                            UCS_CONFIG_TYPE_TERNARY_AUTO,
                                            UCS_CONFIG_TYPE_ON_OFF_AUTO,
                                            UCS_CONFIG_TYPE_INT,
                                            UCS_CONFIG_TYPE_UINT,
                                            UCS_CONFIG_TYPE_ULONG,
                                            UCS_CONFIG_TYPE_ULUNITS,
                                            UCS_CONFIG_TYPE_HEX,
                                            UCS_CONFIG_TYPE_HEX32,
                                            UCS_CONFIG_TYPE_TIME,
                                            UCS_CONFIG_TYPE_MEMUNITS,
                                            UCS_CONFIG_TYPE_SCOPED_MEMUNITS,
                                            UCS_CONFIG_TYPE_RANGE_SPEC,
                                            UCS_CONFIG_TYPE_SIGNO,
                                            UCS_CONFIG_TYPE_ENUM(colours),
                                            UCS_CONFIG_TYPE_BITMAP(colours),
                                            UCS_CONFIG_TYPE_STRING,
                                            UCS_CONFIG_TYPE_STRING_ARRAY,
                                            UCS_CONFIG_TYPE_ALLOW_LIST};

void set_up(void)
{
    static const char *const seeds[] = {
        "[a]\nUCX_TLS = ^shm, tcp # b\nexport UCX_RNDV_THRESH=\"intra:8k,inter:auto\"\r\n",
        "\xef\xbb\xbfUCX_TCP_PORT_RANGE=1-2\nUCX_IB_SL=0x1\n[b]\nCPU model = c\n",
        "RNDV_*=1.5 MiB",
        "20ms",
        "5000-5100",
        "SIGUSR1",
        "red,green",
        "-1e3",
        "inf",
        "yes"};

    for (size_t i = 0; i < ucs_static_array_size(seeds); i++) {
        add_seed(seeds[i], strlen(seeds[i]));
    }
}

static void try_type(const ucs_config_parser_t *type, const char *text)
{
    static char printed[65536];
    value_t value, copy;

    if (!type->read(text, value, type->arg)) {
        return;
    }
    CHECK_OK(type->clone(value, copy, type->arg));
    type->release(value, type->arg);
    CHECK(type->write(printed, sizeof(printed), copy, type->arg));
    type->release(copy, type->arg);
    CHECK(type->read(printed, value, type->arg));
    type->release(value, type->arg);
}

void try_input(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), *value = strchr(text, '=');
    ucp_config_t *config;

    for (size_t i = 0; i < ucs_static_array_size(types); i++) {
        try_type(&types[i], ucs_string_trim(text));
    }
    if (ucp_config_read(NULL, as_file(data, size), &config) == UCS_OK) {
        if (value != NULL) {
            *value = '\0';
            ucp_config_modify(config, text, value + 1);
        }
        ucp_config_release(config);
    }
    free(text);
}
