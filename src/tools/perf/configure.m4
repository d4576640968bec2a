AC_ARG_WITH([mpi],
            [AS_HELP_STRING([--with-mpi@<:@=PREFIX@:>@],
                            [let mpirun start ucx_perftest; uses PREFIX/bin/mpicc, or $MPICC])],
            [], [with_mpi=no])
AC_ARG_VAR([MPICC], [the MPI compiler wrapper for --with-mpi (mpicc)])
AS_IF([test "x$with_mpi" != xno], [
    AS_IF([test "x$with_mpi" = xyes], [: "${MPICC:=mpicc}"], [MPICC=$with_mpi/bin/mpicc])
    AS_IF([mpi_command=$("$MPICC" -show)], [],
          [AC_MSG_ERROR([cannot run $MPICC; install MPI, or leave out --with-mpi])])
    # -idirafter, since MPI's folder may hold UCX's headers too.
    for word in $mpi_command; do
        AS_CASE([$word],
                [-I*], [MPI_CPPFLAGS="$MPI_CPPFLAGS -idirafter ${word@%:@-I}"],
                [-L*|-l*|-Wl,*], [MPI_LIBS="$MPI_LIBS $word"])
    done
    AC_DEFINE([HAVE_MPI], [1], [mpirun can start ucx_perftest])
])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
AM_CONDITIONAL([HAVE_MPI], [test "x$with_mpi" != xno])
