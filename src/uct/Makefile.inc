lib_LTLIBRARIES += src/uct/libuct.la
EXTRA_DIST += src/uct/libuct.map
public_header_files += uct/api/tl.h uct/api/uct.h uct/api/uct_def.h uct/api/version.h

src_uct_libuct_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/uct/libuct.map
src_uct_libuct_la_LIBADD = src/ucs/libucs.la
EXTRA_src_uct_libuct_la_DEPENDENCIES = src/uct/libuct.map

src_uct_libuct_la_SOURCES = \
    src/uct/base/alloc.c \
    src/uct/base/cm.c \
    src/uct/base/cm.h \
    src/uct/base/component.c \
    src/uct/base/config.c \
    src/uct/base/device.h \
    src/uct/base/ep.c \
    src/uct/base/ep.h \
    src/uct/base/ep_am.c \
    src/uct/base/ep_device.c \
    src/uct/base/ep_rma.c \
    src/uct/base/ep_tag.c \
    src/uct/base/gpu.c \
    src/uct/base/gpu.h \
    src/uct/base/iface.c \
    src/uct/base/iface.h \
    src/uct/base/link.c \
    src/uct/base/link.h \
    src/uct/base/md.c \
    src/uct/base/md.h \
    src/uct/base/module.c \
    src/uct/base/region.c \
    src/uct/base/region.h \
    src/uct/base/rkey.c \
    src/uct/base/segment.c \
    src/uct/base/segment.h \
    src/uct/base/tag.h \
    src/uct/base/transport.h \
    src/uct/base/worker.c \
    src/uct/self/self.c \
    src/uct/shm/copy.c \
    src/uct/shm/iface.c \
    src/uct/shm/layout.h \
    src/uct/shm/link.c \
    src/uct/shm/progress.c \
    src/uct/shm/send.c \
    src/uct/shm/shm.h \
    src/uct/shm/wakeup.c

include src/uct/tcp/Makefile.inc
include src/uct/ib/Makefile.inc
include src/uct/cuda/Makefile.inc
