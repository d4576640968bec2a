ACLOCAL_AMFLAGS = -I build-aux/m4

# Our src comes first, so that an installed UCX's headers are never used.
AM_CPPFLAGS = -I$(top_srcdir)/src -D_GNU_SOURCE
# Pairing stores in vector registers only lengthens the paths of short messages.
AM_CFLAGS = -std=gnu11 -Wall -Wextra $(WERROR) -pthread -fno-plt -fno-semantic-interposition \
    -fno-tree-slp-vectorize
# Clang takes the {NULL} that ends a table for a mistake.
AM_CFLAGS += -Wno-missing-field-initializers
AM_CXXFLAGS = -std=gnu++17 -Wall -Wextra $(WERROR) -pthread
# Each library finds the others beside it, and so never UCX's. The loader drops the slashes; they
# pad a string that it reads 16 bytes at a time, which valgrind would report in every program.
library_flags = -Wl,-z,defs -Wl,-rpath,'$$ORIGIN////////////////'
LIBRARY_LDFLAGS = $(library_flags) -version-info 0:0:0 -Wl,-Bsymbolic-functions
module_flags = $(library_flags) -module -avoid-version

lib_LTLIBRARIES =
noinst_LTLIBRARIES =
bin_PROGRAMS =
check_PROGRAMS =
dist_bin_SCRIPTS =
man_MANS =
EXTRA_DIST = .ci .clang-format .clang-tidy autogen.sh LICENSE README.md CHANGELOG.md
EXTRA_DIST += contrib docs examples
# Not all of test, which in a build folder holds objects.
EXTRA_DIST += $(filter-out test/gtest,$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/*)))
EXTRA_DIST += test/gtest/.clang-tidy
dist-hook:
	find "$(distdir)" -name __pycache__ -prune -exec rm -r {} +

# Paths under src, installed to the same paths under includedir.
public_header_files =

# In dependency order, which libtool needs when it installs.
include src/ucs/Makefile.inc
include src/ucm/Makefile.inc
include src/uct/Makefile.inc
include src/ucp/Makefile.inc
include src/tools/common/Makefile.inc
include src/tools/perf/Makefile.inc
include src/tools/info/Makefile.inc
include src/tools/run/Makefile.inc
include src/tools/mlx5sim/Makefile.inc
include src/install.inc
include test/gtest/Makefile.inc
