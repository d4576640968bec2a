dist_bin_SCRIPTS += src/tools/run/tern-run
