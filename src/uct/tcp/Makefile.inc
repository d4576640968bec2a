src_uct_libuct_la_SOURCES += \
    src/uct/tcp/acceptor.c \
    src/uct/tcp/cm.c \
    src/uct/tcp/cm.h \
    src/uct/tcp/cm_ep.c \
    src/uct/tcp/connect.c \
    src/uct/tcp/dialog.c \
    src/uct/tcp/dialog.h \
    src/uct/tcp/host.c \
    src/uct/tcp/host.h \
    src/uct/tcp/iface.c \
    src/uct/tcp/link.c \
    src/uct/tcp/progress.c \
    src/uct/tcp/receive.c \
    src/uct/tcp/send.c \
    src/uct/tcp/socket.c \
    src/uct/tcp/socket.h \
    src/uct/tcp/tcp.h \
    src/uct/tcp/wire.h
