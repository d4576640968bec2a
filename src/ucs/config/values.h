/* The types that a setting can have. */
#ifndef UCS_CONFIG_VALUES_H
#define UCS_CONFIG_VALUES_H

#include <ucs/config/types.h>
#include <ucs/sys/string.h>

BEGIN_C_DECLS

#define UCS_CONFIG_ARRAY_MAX 128
#define UCS_CONFIG_FIELD_MAX 512 /* the largest sizeof of a field, other than a table */

typedef struct ucs_string_buffer ucs_string_buffer_t;

/* Gets trimmed text. Returns 1, or 0 for bad text, which leaves nothing to release. */
typedef int ucs_config_read_t(const char *text, void *dest, const void *arg);
typedef int ucs_config_write_t(char *buf, size_t max, const void *src, const void *arg);
typedef ucs_status_t ucs_config_clone_t(const void *src, void *dest, const void *arg);
typedef void ucs_config_release_t(void *value, const void *arg);
typedef void ucs_config_help_t(char *buf, size_t max, const void *arg);
typedef void ucs_config_doc_t(ucs_string_buffer_t *buffer, const void *arg);

typedef struct ucs_config_parser {
    ucs_config_read_t *read;
    ucs_config_write_t *write;
    ucs_config_clone_t *clone;
    ucs_config_release_t *release;
    ucs_config_help_t *help;
    ucs_config_doc_t *doc; /* only holds its place in the layout */
    const void *arg;
} ucs_config_parser_t;

typedef struct ucs_config_array {
    size_t elem_size;
    ucs_config_parser_t parser;
} ucs_config_array_t;

typedef struct ucs_range_spec {
    unsigned first;
    unsigned last;
} ucs_range_spec_t;

/* A scope that the text leaves out is UCS_MEMUNITS_AUTO. */
typedef struct {
    size_t intra; /* within a host */
    size_t inter; /* between hosts */
} ucs_config_scoped_size_t;

extern ucs_config_array_t ucs_config_array_string;

/* For a read function: gives the cause that the error message will name, and returns 0. */
int ucs_config_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

ucs_config_read_t ucs_config_sscanf_bool, ucs_config_sscanf_ternary, ucs_config_sscanf_ternary_auto,
    ucs_config_sscanf_on_off_auto, ucs_config_sscanf_int, ucs_config_sscanf_uint,
    ucs_config_sscanf_ulong, ucs_config_sscanf_ulunits, ucs_config_sscanf_hex32,
    ucs_config_sscanf_time, ucs_config_sscanf_memunits, ucs_config_sscanf_scoped_memunits,
    ucs_config_sscanf_range_spec, ucs_config_sscanf_signo, ucs_config_sscanf_string,
    ucs_config_sscanf_enum, ucs_config_sscanf_bitmap, ucs_config_sscanf_array,
    ucs_config_sscanf_allow_list, ucs_config_sscanf_table;

ucs_config_write_t ucs_config_sprintf_bool, ucs_config_sprintf_ternary_auto,
    ucs_config_sprintf_on_off_auto, ucs_config_sprintf_int, ucs_config_sprintf_uint,
    ucs_config_sprintf_ulong, ucs_config_sprintf_ulunits, ucs_config_sprintf_hex,
    ucs_config_sprintf_time, ucs_config_sprintf_memunits, ucs_config_sprintf_scoped_memunits,
    ucs_config_sprintf_range_spec, ucs_config_sprintf_signo, ucs_config_sprintf_string,
    ucs_config_sprintf_enum, ucs_config_sprintf_bitmap, ucs_config_sprintf_array,
    ucs_config_sprintf_allow_list;

ucs_config_clone_t ucs_config_clone_int, ucs_config_clone_uint, ucs_config_clone_ulong,
    ucs_config_clone_double, ucs_config_clone_scoped_memunits, ucs_config_clone_range_spec,
    ucs_config_clone_string, ucs_config_clone_array, ucs_config_clone_allow_list,
    ucs_config_clone_table;

ucs_config_release_t ucs_config_release_nop, ucs_config_release_string, ucs_config_release_array,
    ucs_config_release_allow_list, ucs_config_release_table;

ucs_config_help_t ucs_config_help_generic, ucs_config_help_enum, ucs_config_help_bitmap,
    ucs_config_help_array, ucs_config_help_allow_list, ucs_config_help_table;

#define UCS_CONFIG_TYPE(read, write, clone, release, help, arg)                                    \
    {                                                                                              \
        ucs_config_sscanf_##read, ucs_config_sprintf_##write, ucs_config_clone_##clone,            \
            ucs_config_release_##release, ucs_config_help_##help, NULL, arg                        \
    }

#define UCS_CONFIG_SCALAR(read, write, clone, syntax)                                              \
    UCS_CONFIG_TYPE(read, write, clone, nop, generic, syntax)

/* Above each type stands the C type of its field. */

/* int. UCS_CONFIG_SCALAR would expand the "bool" of <stdbool.h>. */
#define UCS_CONFIG_TYPE_BOOL UCS_CONFIG_TYPE(bool, bool, int, nop, generic, "<y|n>")
/* ucs_ternary_auto_value_t */
#define UCS_CONFIG_TYPE_TERNARY UCS_CONFIG_SCALAR(ternary, ternary_auto, int, "<yes|no|try>")
/* ucs_ternary_auto_value_t */
#define UCS_CONFIG_TYPE_TERNARY_AUTO                                                               \
    UCS_CONFIG_SCALAR(ternary_auto, ternary_auto, int, "<yes|no|try|auto>")
/* ucs_on_off_auto_value_t */
#define UCS_CONFIG_TYPE_ON_OFF_AUTO                                                                \
    UCS_CONFIG_SCALAR(on_off_auto, on_off_auto, int, "<on|off|auto>")
/* int */
#define UCS_CONFIG_TYPE_INT UCS_CONFIG_SCALAR(int, int, int, "integer")
/* unsigned; inf is UINT_MAX */
#define UCS_CONFIG_TYPE_UINT UCS_CONFIG_SCALAR(uint, uint, uint, "unsigned integer")
/* unsigned long */
#define UCS_CONFIG_TYPE_ULONG UCS_CONFIG_SCALAR(ulong, ulong, ulong, "unsigned long")
/* unsigned long, UCS_ULUNITS_INF or UCS_ULUNITS_AUTO */
#define UCS_CONFIG_TYPE_ULUNITS UCS_CONFIG_SCALAR(ulunits, ulunits, ulong, "<number>, inf or auto")
/* as ULUNITS, printed in hexadecimal */
#define UCS_CONFIG_TYPE_HEX                                                                        \
    UCS_CONFIG_SCALAR(ulunits, hex, ulong, "0x<digits>, <number>, inf or auto")
/* as HEX, but a number must fit 32 bits */
#define UCS_CONFIG_TYPE_HEX32                                                                      \
    UCS_CONFIG_SCALAR(hex32, hex, ulong, "32 bits as 0x<digits> or <number>, inf or auto")
/* double */
/* double, in seconds; inf is INFINITY */
#define UCS_CONFIG_TYPE_TIME                                                                       \
    UCS_CONFIG_SCALAR(time, time, double, "time: <number>[ns|us|ms|s|m|h] or inf")
/* size_t, UCS_MEMUNITS_INF or UCS_MEMUNITS_AUTO */
#define UCS_CONFIG_TYPE_MEMUNITS                                                                   \
    UCS_CONFIG_SCALAR(memunits, memunits, ulong, "size: <number>[b|k|m|g|t], inf or auto")
/* ucs_config_scoped_size_t */
#define UCS_CONFIG_TYPE_SCOPED_MEMUNITS                                                            \
    UCS_CONFIG_SCALAR(                                                                             \
        scoped_memunits, scoped_memunits, scoped_memunits,                                         \
        "<size> or intra:<size>,inter:<size>, each <number>[b|k|m|g|t], inf or auto")
/* ucs_range_spec_t */
#define UCS_CONFIG_TYPE_RANGE_SPEC                                                                 \
    UCS_CONFIG_SCALAR(range_spec, range_spec, range_spec, "<number> or <first>-<last>")
/* int */
#define UCS_CONFIG_TYPE_SIGNO UCS_CONFIG_SCALAR(signo, signo, int, "signal name or number")
/* unsigned, an index into names, which end with NULL */
#define UCS_CONFIG_TYPE_ENUM(names) UCS_CONFIG_TYPE(enum, enum, uint, nop, enum, names)
/* uint64_t, with a bit for each of names */
#define UCS_CONFIG_TYPE_BITMAP(names) UCS_CONFIG_TYPE(bitmap, bitmap, ulong, nop, bitmap, names)
/* char * */
#define UCS_CONFIG_TYPE_STRING UCS_CONFIG_TYPE(string, string, string, string, generic, "string")
/* UCS_CONFIG_ARRAY_FIELD, with elements as ucs_config_array_<name> describes them */
#define UCS_CONFIG_TYPE_ARRAY(name)                                                                \
    UCS_CONFIG_TYPE(array, array, array, array, array, &ucs_config_array_##name)
/* ucs_config_names_array_t */
#define UCS_CONFIG_TYPE_STRING_ARRAY UCS_CONFIG_TYPE_ARRAY(string)
/* ucs_config_allow_list_t; names are trimmed, and keep their case */
#define UCS_CONFIG_TYPE_ALLOW_LIST                                                                 \
    UCS_CONFIG_TYPE(allow_list, allow_list, allow_list, allow_list, allow_list,                    \
                    &ucs_config_array_string)
/* the options struct of another table */
#define UCS_CONFIG_TYPE_TABLE(fields)                                                              \
    {                                                                                              \
        ucs_config_sscanf_table, NULL, ucs_config_clone_table, ucs_config_release_table,           \
            ucs_config_help_table, NULL, fields                                                    \
    }

END_C_DECLS

#endif
