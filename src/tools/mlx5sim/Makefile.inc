if HAVE_MLX5
bin_PROGRAMS += src/tools/mlx5sim/mlx5sim
man_MANS += docs/man/mlx5sim.1
src_tools_mlx5sim_mlx5sim_SOURCES = \
	src/tools/mlx5sim/capabilities.c \
	src/tools/mlx5sim/command.c \
	src/tools/mlx5sim/command.h \
	src/tools/mlx5sim/cq.c \
	src/tools/mlx5sim/devx.c \
	src/tools/mlx5sim/doorbell.c \
	src/tools/mlx5sim/event.c \
	src/tools/mlx5sim/fabric.h \
	src/tools/mlx5sim/faults.c \
	src/tools/mlx5sim/main.c \
	src/tools/mlx5sim/memory.c \
	src/tools/mlx5sim/memory.h \
	src/tools/mlx5sim/message.h \
	src/tools/mlx5sim/mkey.c \
	src/tools/mlx5sim/object.c \
	src/tools/mlx5sim/options.c \
	src/tools/mlx5sim/port.c \
	src/tools/mlx5sim/protocol.c \
	src/tools/mlx5sim/protocol.h \
	src/tools/mlx5sim/qp.c \
	src/tools/mlx5sim/qp_state.c \
	src/tools/mlx5sim/queue.h \
	src/tools/mlx5sim/receive.c \
	src/tools/mlx5sim/rendezvous.c \
	src/tools/mlx5sim/report.c \
	src/tools/mlx5sim/respond.c \
	src/tools/mlx5sim/rules.h \
	src/tools/mlx5sim/send.c \
	src/tools/mlx5sim/server.c \
	src/tools/mlx5sim/srq.c \
	src/tools/mlx5sim/sysfs.c \
	src/tools/mlx5sim/tag.c \
	src/tools/mlx5sim/transport.c \
	src/tools/mlx5sim/verbs.c \
	src/tools/mlx5sim/verbs_qp.c \
	src/tools/mlx5sim/wqe.c \
	src/uct/ib/mlx5/ifc.h \
	src/uct/ib/mlx5/ifc_fields.h \
	src/uct/ib/mlx5/wqe.h
src_tools_mlx5sim_mlx5sim_CPPFLAGS = $(AM_CPPFLAGS) \
	-DSIM_LIBRARY_FROM_BINDIR="\"$(call relative,$(bindir),$(mlx5simdir))/libmlx5sim.so\""

mlx5simdir = $(libdir)/mlx5sim
mlx5sim_LTLIBRARIES = src/tools/mlx5sim/libmlx5sim.la
src_tools_mlx5sim_libmlx5sim_la_SOURCES = \
	src/tools/mlx5sim/preload/device_file.c \
	src/tools/mlx5sim/preload/paths.c \
	src/tools/mlx5sim/preload/preload.h \
	src/tools/mlx5sim/preload/trap.c \
	src/tools/mlx5sim/protocol.c \
	src/tools/mlx5sim/protocol.h
src_tools_mlx5sim_libmlx5sim_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
src_tools_mlx5sim_libmlx5sim_la_LDFLAGS = -module -avoid-version -Wl,-z,defs

# It is loaded into every program, and most have no sanitizer's runtime.
$(mlx5sim_LTLIBRARIES): override CFLAGS := $(filter-out -fsanitize%,$(CFLAGS))
$(mlx5sim_LTLIBRARIES): override LDFLAGS := $(filter-out -fsanitize%,$(LDFLAGS))
endif
