# shellcheck shell=bash
# Builds and runs the trials, in the current folder and against TERN_PREFIX.

compile_trials() {
    cc -std=gnu11 -O1 -g -Wall -Wextra -Werror -D_GNU_SOURCE -I"$TERN_PREFIX/include" -o faults \
        "$(dirname "${BASH_SOURCE[0]}")"/*.c -L"$TERN_PREFIX/lib" -Wl,-rpath,"$TERN_PREFIX/lib" \
        -lucp -lucs -lm
}

container=()

# usage: [FABRIC=OPTIONS] trial TRANSPORTS TRIAL WHAT COUNT
# RDMA runs on mlx5sim.
trial() {
    local fabric=() options
    read -ra options <<<"${FABRIC-}"
    [[ $1 != [rd]c_* ]] || fabric=("$TERN_PREFIX/bin/mlx5sim" "${options[@]}" --)
    UCX_TLS=$1 isolated "${container[@]}" "${fabric[@]}" ../faults "${@:2}"
}

# usage: in_container SHM_SIZE trial...
# As under Docker's defaults: its own mounts and processes, a small /dev/shm, and no capability.
in_container() {
    local container=(unshare -mpf --kill-child --mount-proc bash -c
        "mount -t tmpfs -o size=$1 shm /dev/shm && setpriv --bounding-set -all \"\$@\"" -)
    "${@:2}"
}
