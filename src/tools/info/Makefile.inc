bin_PROGRAMS += src/tools/info/ucx_info
man_MANS += docs/man/ucx_info.1
src_tools_info_ucx_info_SOURCES = \
    src/tools/info/explain.c \
    src/tools/info/info.h \
    src/tools/info/limits.c \
    src/tools/info/main.c \
    src/tools/info/origins.c \
    src/tools/info/protocols.c \
    src/tools/info/system.c \
    src/tools/info/transports.c \
    src/tools/info/workers.c \
    src/tools/info/workers.h
src_tools_info_ucx_info_LDFLAGS = $(tool_run_path)
src_tools_info_ucx_info_LDADD = $(TOOL_LIBS) $(NUMA_LIBS)

# The macros of config.h, as the rows of a table of strings.
src/tools/info/system.$(OBJEXT): src/tools/info/build_config.h
src/tools/info/build_config.h: config.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	sed -n 's/["\\]/\\&/g; s/^#define \([^ ]*\) *\(.*\)/{"\1", "\2"},/p' config.h >$@
mostlyclean-local:
	rm -f src/tools/info/build_config.h
