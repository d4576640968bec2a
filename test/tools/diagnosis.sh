# shellcheck shell=bash
# The cases for ucx_info --explain, UCX_PROTO_INFO and the error for an unreachable peer.
: "${prefix:?}" "${here:?}"

# usage: explains PATTERN [LAUNCHER...]; the pattern spans lines, which end in @.
explains() {
    run "${@:2}" ucx_info --explain && tr '\n' @ <out | grep -qE -- "$1"
}

near='this host:' far='like this one:'
check explains 'All are at their defaults'
check explains "$near shm@ +self/memory +no: it is another worker@ +shm/memory +chosen@ +tcp/lo +would work"
check explains "$far unreachable@.*shm/memory +no: it does not leave.*tcp/lo +no: its only device is loopback"
check explains 'rdma +no: this host has no RDMA device|rc_verbs'
check explains "$near tcp@.* shm +no: UCX_TLS leaves it out" env UCX_TLS=^sm
check explains ' tcp +no: UCX_NET_DEVICES leaves out' env UCX_NET_DEVICES=^lo
if [[ -x $prefix/bin/mlx5sim ]]; then
    check explains "$far rc_mlx5@.*rc_verbs +no: better transports" mlx5sim
    check prints "$far dc_mlx5" mlx5sim ucx_info --explain -n 1000
    check explains 'locked memory +4M@ +problem: .*ulimit -l' prlimit --memlock=4194304 mlx5sim
fi

mkdir conf
printf 'UCX_TLS=tcp\nUCX_RNDV_THRESH=1k\nUCX_RNDV_THRESH=2k\nUCX_ZCOPY_THRESH=0\n' >conf/ucx.conf
origins_are_named() {
    run env HOME=conf UCX_CONFIG_DIR=conf UCX_TLS=shm UCX_TSL=x MPI_UCX_TLS=tcp ucx_info --explain &&
        [[ ! -s err ]] && sed -n "s|$(pwd -P)/conf/||g; /^  [A-Z_]*=/p" out | LC_ALL=C sort | diff - <(
            cat <<'END'
  MPI_UCX_TLS=tcp, from the environment: only for programs whose prefix is MPI
  UCX_CONFIG_DIR=conf, from the environment
  UCX_RNDV_THRESH=1k, from ucx.conf:2: no effect, as ucx.conf:3 overrides it
  UCX_RNDV_THRESH=2k, from ucx.conf:3
  UCX_TLS=shm, from the environment
  UCX_TLS=tcp, from ucx.conf:1: no effect, as the environment overrides it
  UCX_TSL=x, from the environment: no effect, as Tern has no such setting (did you mean UCX_TLS?)
  UCX_ZCOPY_THRESH=0, from ucx.conf:4: no effect, as Tern has no such setting
END
        )
}
check origins_are_named

bad_value_is_traced() {
    refuses "UCX_RNDV_THRESH='big' is invalid" env UCX_RNDV_THRESH=big ucx_info --explain &&
        grep -q 'UCX_RNDV_THRESH=big, from the environment' out && grep -q '^Limits' out
}
check bad_value_is_traced

"${CC:-cc}" "$here/deny_attach.c" -o deny_attach
check explains 'attach +Operation not permitted@ +problem: .*(seccomp|ptrace_scope)' ./deny_attach
check explains 'descriptors +200@ +problem: .*about 136; raise ulimit -n' prlimit --nofile=200 env UCX_TLS=tcp
check explains 'descriptors +200@ +address' prlimit --nofile=200
check explains 'shm +no: it failed to open.*address space +512M@ +problem: .*ulimit -v' prlimit --as=536870912

ip link add near type veth peer name far && ip address add 10.9.0.1/24 dev near &&
    ip link set near up && ip link set far up
check explains "$far tcp@"
ip link delete near

each_reason_is_given() {
    UCX_TLS=tcp start_server
    run env UCX_TLS=shm,self ucx_perftest -t tag_lat 127.0.0.1
    wait "${server:?}"
    grep -qE 'cannot reach worker [0-9a-f]+: self: .*; shm: the peer does not offer it;.* tcp: UCX_TLS leaves it out' err &&
        grep -qE 'tcp: the peer does not offer it;.* shm: UCX_TLS leaves it out' server
}
check each_reason_is_given

# usage: sends_by PROTOCOL TEST SIZE; as the statistics count it.
sends_by() {
    run env UCX_STATS_DEST=stderr UCX_STATS_FORMAT=summary ucx_perftest --local -n 10 -w 0 -t "$2" -s "$3" &&
        grep -qE "$1_bytes\W+$((10 * $3))\b" err
}

# usage: table_is_true OPERATION TEST
table_is_true() {
    local last_eager
    run env UCX_PROTO_INFO=y ucx_perftest --local -n 1 -w 0 -t "$2" &&
        last_eager=$(sed -n "s|.* tcp/lo: $1  *[0-9K]*\.\.\([0-9]*\)  *eager.*|\1|p" err | sort -n | tail -n 1) &&
        [[ $(grep -cE "tcp/lo: $1 +[0-9KM]+\.\.inf +rendezvous" err) == 2 ]] &&
        sends_by eager "$2" "$last_eager" && sends_by rendezvous "$2" $((last_eager + 1))
}
UCX_TLS=tcp check table_is_true tag tag_bw
UCX_TLS=tcp check table_is_true 'active message' ucp_am_bw
UCX_TLS=tcp UCX_RNDV_THRESH=1000 check table_is_true tag tag_bw
check prints '^#   put, get +16K\.\.inf +copied directly' ucx_info -e -u r -P intra
UCX_RNDV_THRESH=inf check prints '^#   tag +[0-9]+\.\.inf +eager' ucx_info -e -u t -P intra
