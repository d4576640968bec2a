lib_LTLIBRARIES += src/ucp/libucp.la
EXTRA_DIST += src/ucp/libucp.map
public_header_files += ucp/api/ucp.h ucp/api/ucp_compat.h ucp/api/ucp_def.h ucp/api/ucp_version.h

src_ucp_libucp_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/ucp/libucp.map
src_ucp_libucp_la_LIBADD = src/uct/libuct.la src/ucs/libucs.la
EXTRA_src_ucp_libucp_la_DEPENDENCIES = src/ucp/libucp.map

src_ucp_libucp_la_SOURCES = \
    src/ucp/am/am.h \
    src/ucp/am/receive.c \
    src/ucp/am/send.c \
    src/ucp/core/close.c \
    src/ucp/core/compat.c \
    src/ucp/core/config.c \
    src/ucp/core/context.c \
    src/ucp/core/context.h \
    src/ucp/core/desc.c \
    src/ucp/core/desc.h \
    src/ucp/core/ep.c \
    src/ucp/core/ep.h \
    src/ucp/core/filter.c \
    src/ucp/core/filter.h \
    src/ucp/core/ids.c \
    src/ucp/core/ids.h \
    src/ucp/core/info.c \
    src/ucp/core/peer.c \
    src/ucp/core/peer.h \
    src/ucp/core/progress.c \
    src/ucp/core/protocols.c \
    src/ucp/core/protocols.h \
    src/ucp/core/request.c \
    src/ucp/core/request.h \
    src/ucp/core/resources.c \
    src/ucp/core/wakeup.c \
    src/ucp/core/worker.c \
    src/ucp/core/worker.h \
    src/ucp/dt/detect.c \
    src/ucp/dt/iter.c \
    src/ucp/dt/iter.h \
    src/ucp/dt/stage.c \
    src/ucp/dt/stage.h \
    src/ucp/proto/backlog.c \
    src/ucp/proto/backlog.h \
    src/ucp/proto/copy.c \
    src/ucp/proto/inflow.c \
    src/ucp/proto/inflow.h \
    src/ucp/proto/rails.c \
    src/ucp/proto/rails.h \
    src/ucp/proto/receive.c \
    src/ucp/proto/rendezvous.c \
    src/ucp/proto/rendezvous.h \
    src/ucp/proto/send.c \
    src/ucp/proto/send.h \
    src/ucp/proto/wire.h \
    src/ucp/rma/atomic.c \
    src/ucp/rma/device.c \
    src/ucp/rma/flush.c \
    src/ucp/rma/memory.c \
    src/ucp/rma/memory.h \
    src/ucp/rma/put_get.c \
    src/ucp/rma/rkey.c \
    src/ucp/rma/rma.h \
    src/ucp/rma/target.c \
    src/ucp/stream/stream.c \
    src/ucp/stream/stream.h \
    src/ucp/tag/index.c \
    src/ucp/tag/index.h \
    src/ucp/tag/match.c \
    src/ucp/tag/match.h \
    src/ucp/tag/offload.c \
    src/ucp/tag/offload.h \
    src/ucp/tag/offload_slot.c \
    src/ucp/tag/offload_wire.c \
    src/ucp/tag/receive.c \
    src/ucp/tag/send.c \
    src/ucp/tag/tag.h \
    src/ucp/wireup/address.c \
    src/ucp/wireup/cm.c \
    src/ucp/wireup/dial.c \
    src/ucp/wireup/listener.c \
    src/ucp/wireup/survey.h \
    src/ucp/wireup/wireup.h
