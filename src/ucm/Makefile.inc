lib_LTLIBRARIES += src/ucm/libucm.la
EXTRA_DIST += src/ucm/libucm.map
public_header_files += ucm/api/ucm.h

src_ucm_libucm_la_SOURCES = src/ucm/event.c src/ucm/event.h
src_ucm_libucm_la_LDFLAGS = $(LIBRARY_LDFLAGS) -Wl,--version-script=$(srcdir)/src/ucm/libucm.map
src_ucm_libucm_la_LIBADD = src/ucs/libucs.la
EXTRA_src_ucm_libucm_la_DEPENDENCIES = src/ucm/libucm.map
