# shellcheck shell=bash
# What the tiers `faults` and `fuzz` share.

# usage: enter_tier PREFIX [ARGUMENT...]
# Runs the script again in private namespaces, and there enters a new folder.
enter_tier() {
    if [[ ! -f ${1-}/lib/libucp.so ]]; then
        echo "usage: $0 PREFIX, with Tern installed in PREFIX" >&2
        exit 2
    fi
    if [[ ! -v TERN_PREFIX ]]; then
        local unshare=-in
        ((EUID == 0)) || unshare=-rin
        TERN_PREFIX=$(realpath "$1") exec unshare "$unshare" "$0" "$@"
    fi
    ip link set lo up
    TERN_BUILD=$(realpath -m "${TERN_BUILD:-$TERN_PREFIX/../release}")
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
}

# usage: isolated COMMAND...
# In network and IPC namespaces of its own, where it can count sockets and segments.
isolated() {
    timeout -k 2 "$(count 100 1500)" unshare -in bash -c 'ip link set lo up && exec "$@"' - "$@"
}

# usage: check COMMAND...
# Runs it in a new folder. Shows the last line of a command that passes, which has its figure.
# TERN_ONLY, a pattern, picks among the commands.
check() {
    [[ $* =~ ${TERN_ONLY-} ]] || return 0
    local folder start=$SECONDS
    folder=$(mktemp -d -p "$work")
    if (cd "$folder" && "$@") >"$folder.log" 2>&1 </dev/null; then
        touch "$folder.passed"
        echo "$* ($((SECONDS - start)) s): $(tail -n 1 "$folder.log" | sed 's/.* UCX  *//')"
    else
        printf 'FAILED: %s\n%s\n' "$*" "$(tail -n 25 "$folder.log")"
    fi
}

# usage: count SHORT LONG
count() {
    [[ -v TERN_LONG ]] && echo "$2" || echo "$1"
}

end_tier() {
    local passed failed
    wait
    passed=$(find "$work" -maxdepth 1 -name '*.passed' | wc -l)
    failed=$(($(find "$work" -maxdepth 1 -name 'tmp.*.log' | wc -l) - passed))
    echo "$1: $passed passed, $failed failed"
    ((failed == 0 && passed > 0))
}
