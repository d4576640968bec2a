noinst_LTLIBRARIES += src/tools/common/libtools.la
src_tools_common_libtools_la_SOURCES = \
    src/tools/common/cli.c \
    src/tools/common/cli.h \
    src/tools/common/devices.c \
    src/tools/common/devices.h
TOOL_LIBS = src/tools/common/libtools.la src/ucp/libucp.la src/uct/libuct.la src/ucs/libucs.la
tool_run_path = -Wl,-rpath,'$$ORIGIN'/$(call relative,$(bindir),$(libdir))
