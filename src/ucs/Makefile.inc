lib_LTLIBRARIES += src/ucs/libucs.la
EXTRA_DIST += src/ucs/libucs.map

src_ucs_libucs_la_CPPFLAGS = $(AM_CPPFLAGS) $(INIH_CFLAGS) $(NUMA_CFLAGS)
src_ucs_libucs_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/ucs/libucs.map
src_ucs_libucs_la_LIBADD = $(INIH_LIBS)
EXTRA_src_ucs_libucs_la_DEPENDENCIES = src/ucs/libucs.map

public_header_files += \
    ucs/async/async_fwd.h \
    ucs/datastruct/callbackq.h \
    ucs/datastruct/callbackq_compat.h \
    ucs/datastruct/list.h \
    ucs/datastruct/mpool.h \
    ucs/sys/event_set.h \
    ucs/sys/sock.h \
    ucs/time/time_def.h \
    ucs/type/spinlock.h

src_ucs_libucs_la_SOURCES = \
    src/ucs/async/async.h \
    src/ucs/async/context.c \
    src/ucs/async/handler.c \
    src/ucs/async/service.c \
    src/ucs/async/service.h \
    src/ucs/async/timer.c \
    src/ucs/datastruct/callbackq.c \
    src/ucs/datastruct/mpool.c \
    src/ucs/memory/numa.c \
    src/ucs/memory/numa.h \
    src/ucs/sys/atomic.h \
    src/ucs/sys/copy.h \
    src/ucs/sys/sock.c \
    src/ucs/sys/sys.c \
    src/ucs/sys/sys.h \
    src/ucs/time/time.h
