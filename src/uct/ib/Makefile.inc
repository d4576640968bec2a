src_uct_libuct_la_SOURCES += src/uct/ib/config.c src/uct/ib/config.h
EXTRA_DIST += src/uct/ib/module.map

if HAVE_MLX5
lib_LTLIBRARIES += src/uct/libtern_ib.la
src_uct_libtern_ib_la_LDFLAGS = $(module_flags) \
    -Wl,--version-script=$(srcdir)/src/uct/ib/module.map
src_uct_libtern_ib_la_LIBADD = src/uct/libuct.la src/ucm/libucm.la src/ucs/libucs.la \
    -lmlx5 -libverbs $(NUMA_LIBS)
src_uct_libtern_ib_la_SOURCES = \
    src/uct/ib/datagram.c \
    src/uct/ib/device.c \
    src/uct/ib/device.h \
    src/uct/ib/ece.c \
    src/uct/ib/ece.h \
    src/uct/ib/frame.h \
    src/uct/ib/handshake.c \
    src/uct/ib/iface.c \
    src/uct/ib/iface.h \
    src/uct/ib/link.c \
    src/uct/ib/memory.c \
    src/uct/ib/mlx5/barrier.h \
    src/uct/ib/mlx5/by_devx.c \
    src/uct/ib/mlx5/by_verbs.c \
    src/uct/ib/mlx5/cq.h \
    src/uct/ib/mlx5/dc.c \
    src/uct/ib/mlx5/iface.c \
    src/uct/ib/mlx5/ifc.h \
    src/uct/ib/mlx5/ifc_fields.h \
    src/uct/ib/mlx5/mlx5.h \
    src/uct/ib/mlx5/objects.h \
    src/uct/ib/mlx5/poll.c \
    src/uct/ib/mlx5/rc.c \
    src/uct/ib/mlx5/ring.c \
    src/uct/ib/mlx5/ring.h \
    src/uct/ib/mlx5/send.c \
    src/uct/ib/mlx5/tag.c \
    src/uct/ib/mlx5/tag.h \
    src/uct/ib/mlx5/tag_list.c \
    src/uct/ib/mlx5/tag_message.c \
    src/uct/ib/mlx5/wqe.h \
    src/uct/ib/port.c \
    src/uct/ib/port.h \
    src/uct/ib/progress.c \
    src/uct/ib/qp.c \
    src/uct/ib/qp.h \
    src/uct/ib/queue.c \
    src/uct/ib/queue.h \
    src/uct/ib/receive.c \
    src/uct/ib/send.c \
    src/uct/ib/unmap.c \
    src/uct/ib/unmap.h \
    src/uct/ib/verbs/rc.c
endif
