noinst_LTLIBRARIES += src/tools/perf/libperf.la
src_tools_perf_libperf_la_LIBADD = src/uct/cuda/libdriver.la -lm
src_tools_perf_libperf_la_SOURCES = \
    src/tools/perf/cuda.c \
    src/tools/perf/cuda.h \
    src/tools/perf/json.c \
    src/tools/perf/memory.c \
    src/tools/perf/memory.h \
    src/tools/perf/meter.c \
    src/tools/perf/meter.h \
    src/tools/perf/params.c \
    src/tools/perf/params.h \
    src/tools/perf/report.c \
    src/tools/perf/report.h \
    src/tools/perf/rte.c \
    src/tools/perf/rte.h \
    src/tools/perf/rte_socket.c \
    src/tools/perf/run.c \
    src/tools/perf/run.h \
    src/tools/perf/ucp.h \
    src/tools/perf/ucp_loops.c \
    src/tools/perf/ucp_setup.c \
    src/tools/perf/ucp_slots.c \
    src/tools/perf/uct.h \
    src/tools/perf/uct_loops.c \
    src/tools/perf/uct_setup.c

bin_PROGRAMS += src/tools/perf/ucx_perftest
man_MANS += docs/man/ucx_perftest.1
src_tools_perf_ucx_perftest_SOURCES = \
    src/tools/perf/batch.c \
    src/tools/perf/main.c \
    src/tools/perf/options.c \
    src/tools/perf/options.h \
    src/tools/perf/usage.c
src_tools_perf_ucx_perftest_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
src_tools_perf_ucx_perftest_LDFLAGS = $(tool_run_path)
src_tools_perf_ucx_perftest_LDADD = src/tools/perf/libperf.la $(TOOL_LIBS) $(MPI_LIBS)
if HAVE_MPI
src_tools_perf_ucx_perftest_SOURCES += src/tools/perf/rte_mpi.c
endif
