# shellcheck shell=bash
# What the tiers on the simulator and on Soft-RoCE share.

# usage: begin_tier PREFIX [ARGUMENT...]
# Enters a new folder, and private network and IPC namespaces unless TERN_PREFIX is set.
# TERN_BUILD is PREFIX/../release unless it is set.
begin_tier() {
    local unshare=-in
    if [[ ! -f ${1-}/lib/libtern_ib.so ]]; then
        echo "usage: $0 PREFIX, with Tern installed in PREFIX and built with libibverbs-dev" >&2
        exit 2
    fi
    if [[ ! -v TERN_PREFIX ]]; then
        ((EUID == 0)) || unshare=-rin
        # shellcheck disable=SC2016 # For the inner shell to expand.
        TERN_PREFIX=$(realpath "$1") exec unshare "$unshare" \
            sh -c 'ip link set lo up && exec "$@"' - "$0" "$@"
    fi
    job=$(realpath "$(dirname "$0")/../rdma/job")
    TERN_BUILD=$(realpath "${TERN_BUILD:-$TERN_PREFIX/../release}")
    TERN_WORK=$(mktemp -d)
    export TERN_BUILD TERN_WORK PATH=$TERN_PREFIX/bin:$PATH
    trap 'rm -rf "$TERN_WORK"' EXIT
    cd "$TERN_WORK" || exit
    "$job" compile >/dev/null
}

passed=0 failed=0

# usage: check COMMAND...
# TERN_ONLY, a pattern, picks among the commands.
check() {
    local start=$SECONDS name="${link-} ${variant-} ${*/#"$job"/job}"
    [[ $name =~ ${TERN_ONLY-} ]] || return 0
    if "$@" >log 2>&1 </dev/null; then
        passed=$((passed + 1))
        ((SECONDS - start < 2)) || echo "ok $name: $((SECONDS - start)) s $(grep '^\[  PASSED' log)"
    else
        failed=$((failed + 1))
        echo "FAILED: $name"
        grep -avE '^\[ +(OK|RUN)|^\[-+\]|^$' log | tail -n 30 || true
    fi
}

end_tier() {
    echo "$1: $passed passed, $failed failed"
    ((failed == 0 && passed > 0))
}
