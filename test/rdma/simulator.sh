# shellcheck shell=bash disable=SC2154 # tier.sh sets job, and each tier sets link.
# Checks that run on mlx5sim, for any RDMA transport.

alone=(ucx_perftest -l -t tag_lat -n 2 -w 0)

# usage: simulate [OPTION...] -- COMMAND...
simulate() {
    timeout -k 2 300 mlx5sim --link "$link" --trace trace "$@"
}

on_simulator() {
    simulate -- "$job" "$@"
}

# It breaks no rule, and each device is closed with nothing left on it.
cleanly() {
    simulate "$@" && ! grep -E '^(refuse|unsupported)|^close.* leaked=[1-9]' trace
}

measures() {
    cleanly -- "$job" perftest "$@"
}

# usage: prints PATTERN [OPTION...] -- COMMAND...
prints() {
    simulate "${@:2}" >out && grep -E "$1" out
}

# usage: refuses PATTERN [OPTION...] -- COMMAND...
# One message, and an ordinary failure.
refuses() {
    local status=0
    simulate --quiet "${@:2}" >out 2>&1 || status=$?
    cat out
    ((status == 1)) && [[ $(grep -c 'UCX  *ERROR' out) == 1 ]] && grep -qE "$1" out
}

# Neither side of a failed job crashed or hung. The job itself ends the server, by SIGTERM.
failed_in_order() {
    cat out
    ! grep 'failed with status' out | grep -vE 'status 1$|server .* 143$'
}

# usage: loses_its_peer PATTERN OPTION...
loses_its_peer() {
    ! UCX_RC_TIMEOUT=10ms UCX_KEEPALIVE_INTERVAL=1s simulate "${@:2}" -- "$job" perftest \
        -t tag_lat -e >out && failed_in_order && grep -E "$1" out
}

# Each command of a worker's life fails in turn, with neither a crash nor a leak.
fails_cleanly() {
    local commands n status
    simulate -- "${alone[@]}" || return
    commands=$(sed -n 's/^counters.* commands=\([0-9]*\).*/\1/p' trace)
    ((commands > 20 && commands < 200)) || return
    for ((n = 1; n <= commands; n++)); do
        status=0
        simulate --fail-command "$n" -- "${alone[@]}" >out 2>&1 || status=$?
        if ((status > 1)) || grep '^close by=call.* leaked=[1-9]' trace; then
            echo "command $n: status $status: $(cat out)"
            return 1
        fi
    done
}
