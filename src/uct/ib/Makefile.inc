src_uct_libuct_la_SOURCES += src/uct/ib/config.c src/uct/ib/config.h
EXTRA_DIST += src/uct/ib/module.map test/rdma test/softroce

if HAVE_MLX5
lib_LTLIBRARIES += src/uct/libtern_ib.la
src_uct_libtern_ib_la_LDFLAGS = -module -avoid-version -Wl,-z,defs \
    -Wl,--version-script=$(srcdir)/src/uct/ib/module.map
src_uct_libtern_ib_la_LIBADD = src/uct/libuct.la src/ucm/libucm.la src/ucs/libucs.la \
    -libverbs $(NUMA_LIBS)
src_uct_libtern_ib_la_SOURCES = \
    src/uct/ib/credits.h \
    src/uct/ib/datagram.c \
    src/uct/ib/device.c \
    src/uct/ib/device.h \
    src/uct/ib/ece.c \
    src/uct/ib/ece.h \
    src/uct/ib/handshake.c \
    src/uct/ib/iface.c \
    src/uct/ib/iface.h \
    src/uct/ib/memory.c \
    src/uct/ib/port.c \
    src/uct/ib/port.h \
    src/uct/ib/qp.c \
    src/uct/ib/qp.h \
    src/uct/ib/unmap.c \
    src/uct/ib/unmap.h \
    src/uct/ib/verbs/iface.c \
    src/uct/ib/verbs/progress.c \
    src/uct/ib/verbs/send.c \
    src/uct/ib/verbs/verbs.h
endif
