EXTRA_DIST += $(public_header_files:%=src/%)

# The files find their prefix from where they lie, so that an installation can be moved.
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = ucx.pc ucx-uct.pc ucx-ucs.pc
CLEANFILES = $(pkgconfig_DATA)

ucx.pc: pc_libs = -lucp
ucx.pc: pc_requires = ucx-uct, ucx-ucs
ucx-uct.pc: pc_libs = -luct
ucx-uct.pc: pc_requires = ucx-ucs
ucx-ucs.pc: pc_libs = -lucs -lucm

$(pkgconfig_DATA): Makefile
	$(AM_V_GEN)printf '%s\n' \
	    "prefix=\$${pcfiledir}/$$(realpath -ms --relative-to='$(pkgconfigdir)' '$(prefix)')" \
	    'libdir=$${pcfiledir}/..' \
	    "includedir=\$${pcfiledir}/$$(realpath -ms --relative-to='$(pkgconfigdir)' '$(includedir)')" \
	    'Name: $(@:.pc=)' 'Description: Tern $(PACKAGE_VERSION), with the interface of UCX' \
	    'Version: 1.22.0' 'Requires: $(pc_requires)' 'Cflags: -I$${includedir}' \
	    'Libs: -L$${libdir} $(pc_libs)' >$@

install-data-local:
	for file in $(public_header_files); do \
	    $(MKDIR_P) "$(DESTDIR)$(includedir)/$${file%/*}" && \
	    $(INSTALL_HEADER) "$(srcdir)/src/$$file" "$(DESTDIR)$(includedir)/$$file" || exit; \
	done

uninstall-local:
	for file in $(public_header_files); do rm -f "$(DESTDIR)$(includedir)/$$file"; done
