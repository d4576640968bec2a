# shellcheck shell=bash
# Three hosts on a bridge, each with its own network, name, IPC and /dev/shm.
hosts=(10.77.0.1 10.77.0.2 10.77.0.3)
holders=()

# usage: hosts_start DIRECTORY
hosts_start() {
    local host pid
    export TERN_HOSTS=$1
    ip link add bridge0 type bridge
    ip address add 10.77.0.254/24 dev bridge0
    ip link set bridge0 up
    for host in "${hosts[@]}"; do
        # The holder prints its pid once it is inside its namespaces.
        read -r pid < <(exec unshare --net --uts --ipc --mount sh -c \
            "hostname host${host##*.} && mount -t tmpfs shm /dev/shm && echo \$\$ && exec sleep 7200" \
            2>/dev/null)
        holders+=("$pid")
        echo "$pid" >"$TERN_HOSTS/$host"
        ip link add "port${host##*.}" master bridge0 up type veth peer name eth0 netns "$pid"
        nsenter --target "$pid" --net sh -c \
            "ip link set lo up && ip address add $host/24 dev eth0 && ip link set eth0 up"
    done
}

hosts_stop() {
    ((${#holders[@]} == 0)) || kill "${holders[@]}"
}
