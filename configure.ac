AC_INIT([Tern], [0.1.0], [], [tern])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O2 -g}"
: "${CXXFLAGS=-O0 -g}"
AC_PROG_CC
AC_PROG_CXX
LT_INIT([disable-static])

AC_DEFINE_UNQUOTED([TERN_CONFIGURE_FLAGS], ["$(printf %s "$ac_configure_args" | sed 's/[["\\]]/\\&/g')"],
                   [The arguments given to configure])

AC_ARG_ENABLE([debug], [AS_HELP_STRING([--enable-debug], [check assertions at run time])])
AS_IF([test "x$enable_debug" = xyes], [AC_DEFINE([ENABLE_ASSERT], [1], [Check assertions])])

PKG_CHECK_MODULES([NUMA], [numa])
PKG_CHECK_MODULES([INIH], [inih])
AC_CHECK_HEADERS([uthash.h bsd/sys/queue.h], [],
                 [AC_MSG_ERROR([$ac_header is missing; run contrib/install-deps build])])
PKG_CHECK_MODULES([GTEST], [gtest], [], [AC_MSG_NOTICE([without googletest, make check fails])])

m4_include([src/tools/perf/configure.m4])

AC_ARG_WITH([verbs],
            [AS_HELP_STRING([--without-verbs], [build neither the RDMA transports nor mlx5sim])])
AS_IF([test "x$with_verbs" != xno], [
    AC_CHECK_HEADER([infiniband/mlx5dv.h],
                    [AC_CHECK_LIB([mlx5], [mlx5dv_modify_qp_lag_port], [have_mlx5=yes])])
    AS_IF([test "x$have_mlx5" = xyes], [],
          [test "x$with_verbs" = x],
          [AC_MSG_NOTICE([without rdma-core, the RDMA transports and mlx5sim are not built])],
          [AC_MSG_ERROR([rdma-core is missing or too old; run contrib/install-deps build])])
])
AM_CONDITIONAL([HAVE_MLX5], [test "x$have_mlx5" = xyes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
