dist_bin_SCRIPTS += src/tools/run/tern-run
man_MANS += docs/man/tern-run.1
