lib_LTLIBRARIES += src/ucs/libucs.la
EXTRA_DIST += src/ucs/libucs.map

src_ucs_libucs_la_CPPFLAGS = $(AM_CPPFLAGS) $(INIH_CFLAGS) $(NUMA_CFLAGS)
src_ucs_libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/ucs/libucs.map
# UCC's libucc_tl_ucp calls pow without linking libm, and counts on libucs to load it.
src_ucs_libucs_la_LDFLAGS += -Wl,--push-state,--no-as-needed,-lm,--pop-state
src_ucs_libucs_la_LIBADD = $(INIH_LIBS)
EXTRA_src_ucs_libucs_la_DEPENDENCIES = src/ucs/libucs.map

public_header_files += \
    ucs/async/async_fwd.h \
    ucs/config/parser.h \
    ucs/config/types.h \
    ucs/config/values.h \
    ucs/datastruct/callbackq.h \
    ucs/datastruct/callbackq_compat.h \
    ucs/datastruct/linear_func.h \
    ucs/datastruct/list.h \
    ucs/datastruct/mpool.h \
    ucs/debug/log.h \
    ucs/memory/memory_type.h \
    ucs/stats/stats_fwd.h \
    ucs/sys/compiler_def.h \
    ucs/sys/event_set.h \
    ucs/sys/math.h \
    ucs/sys/sock.h \
    ucs/sys/string.h \
    ucs/sys/topo/base/topo.h \
    ucs/time/time_def.h \
    ucs/type/cpu_set.h \
    ucs/type/spinlock.h \
    ucs/type/status.h \
    ucs/type/thread_mode.h

src_ucs_libucs_la_SOURCES = \
    src/ucs/async/async.h \
    src/ucs/async/context.c \
    src/ucs/async/handler.c \
    src/ucs/async/service.c \
    src/ucs/async/service.h \
    src/ucs/async/timer.c \
    src/ucs/config/file.c \
    src/ucs/config/global_opts.c \
    src/ucs/config/global_opts.h \
    src/ucs/config/internal.h \
    src/ucs/config/lists.c \
    src/ucs/config/numbers.c \
    src/ucs/config/parser.c \
    src/ucs/config/print.c \
    src/ucs/config/registry.c \
    src/ucs/config/table.c \
    src/ucs/config/words.c \
    src/ucs/datastruct/callbackq.c \
    src/ucs/datastruct/mpool.c \
    src/ucs/debug/assert.h \
    src/ucs/debug/log.c \
    src/ucs/memory/memory_type.c \
    src/ucs/memory/numa.c \
    src/ucs/memory/numa.h \
    src/ucs/stats/format.c \
    src/ucs/stats/node.h \
    src/ucs/stats/stats.c \
    src/ucs/stats/stats.h \
    src/ucs/sys/atomic.h \
    src/ucs/sys/copy.c \
    src/ucs/sys/copy.h \
    src/ucs/sys/sock.c \
    src/ucs/sys/string.c \
    src/ucs/sys/sys.c \
    src/ucs/sys/sys.h \
    src/ucs/time/ticks.h \
    src/ucs/time/time.h \
    src/ucs/type/status.c \
    src/ucs/ucc/class.c \
    src/ucs/ucc/config.c \
    src/ucs/ucc/memtrack.c \
    src/ucs/ucc/profile.c \
    src/ucs/ucc/spinlock.c \
    src/ucs/ucc/ucc.h
