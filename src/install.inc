# No installed file names the prefix, so that an installation can be moved.

# The path from one folder to another.
relative = $(shell realpath -ms --relative-to='$(1)' '$(2)')

# Libtool writes no run path for a folder that it takes for the system's.
LIBTOOL = LT_SYS_LIBRARY_PATH='$(libdir):' @LIBTOOL@

EXTRA_DIST += $(public_header_files:%=src/%) src/ucx-config.cmake.in

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ucx.pc ucx-uct.pc ucx-ucs.pc
cmakedir = $(libdir)/cmake/ucx
cmake_DATA = ucx-config.cmake
dist_cmake_DATA = src/ucx-config-version.cmake
CLEANFILES = $(pkgconfig_DATA) $(cmake_DATA)

ucx.pc: pc_libs = -lucp
ucx.pc: pc_requires = ucx-uct, ucx-ucs
ucx-uct.pc: pc_libs = -luct
ucx-uct.pc: pc_requires = ucx-ucs
ucx-ucs.pc: pc_libs = -lucs -lucm

$(pkgconfig_DATA): Makefile
	$(AM_V_GEN)printf '%s\n' \
	    "prefix=\$${pcfiledir}/$(call relative,$(pkgconfigdir),$(prefix))" \
	    'libdir=$${pcfiledir}/..' \
	    "includedir=\$${pcfiledir}/$(call relative,$(pkgconfigdir),$(includedir))" \
	    'Name: $(@:.pc=)' 'Description: Tern $(PACKAGE_VERSION), with the interface of UCX' \
	    'Version: 1.22.0' 'Requires: $(pc_requires)' 'Cflags: -I$${includedir}' \
	    'Libs: -L$${libdir} $(pc_libs)' >$@

ucx-config.cmake: src/ucx-config.cmake.in Makefile
	$(AM_V_GEN)sed 's|%includedir%|$(call relative,$(libdir),$(includedir))|' $< >$@

# Libtool's own files hold absolute paths. Without them, it cannot uninstall the libraries.
libraries = $(addprefix $(libdir)/,$(basename $(notdir $(lib_LTLIBRARIES))))
sim_libraries = $(addprefix $(mlx5simdir)/,$(basename $(notdir $(mlx5sim_LTLIBRARIES))))

install-exec-hook:
	rm -f $(libraries:%="$(DESTDIR)%.la")

install-data-hook:
	rm -f $(sim_libraries:%="$(DESTDIR)%.la")

install-data-local:
	for file in $(public_header_files); do \
	    $(MKDIR_P) "$(DESTDIR)$(includedir)/$${file%/*}" && \
	    $(INSTALL_HEADER) "$(srcdir)/src/$$file" "$(DESTDIR)$(includedir)/$$file" || exit; \
	done

uninstall-local:
	for file in $(public_header_files); do rm -f "$(DESTDIR)$(includedir)/$$file"; done
	rm -f $(patsubst %,"$(DESTDIR)%".so*,$(libraries) $(sim_libraries))
