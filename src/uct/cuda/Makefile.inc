EXTRA_DIST += src/uct/cuda/module.map

# The tools and tests call the driver too.
noinst_LTLIBRARIES += src/uct/cuda/libdriver.la
src_uct_cuda_libdriver_la_SOURCES = src/uct/cuda/driver.c src/uct/cuda/driver.h

lib_LTLIBRARIES += src/uct/libtern_cuda.la
src_uct_libtern_cuda_la_LDFLAGS = $(module_flags) \
    -Wl,--version-script=$(srcdir)/src/uct/cuda/module.map
src_uct_libtern_cuda_la_LIBADD = src/uct/cuda/libdriver.la src/ucs/libucs.la
src_uct_libtern_cuda_la_SOURCES = src/uct/cuda/copy.c
