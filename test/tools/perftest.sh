# shellcheck shell=bash
# The cases for ucx_perftest.
: "${prefix:?}" "${here:?}"

# usage: await PATTERN FILE
await() {
    for _ in {1..1000}; do
        grep -qE -- "$1" "$2" && return
        sleep 0.005
    done
    return 1
}

start_server() {
    : >server
    timeout 10 ucx_perftest "$@" >server 2>&1 &
    server=$!
    await '^Waiting for connection' server
}

# Runs a client and a server, which is told nothing. Both must end with the given status.
pair() {
    start_server
    run ucx_perftest -n 100 -w 10 "${@:2}" 127.0.0.1
    local client=$?
    wait "$server"
    (($? == $1 && client == $1))
}

final_row='^Final: +100( +[0-9]+\.[0-9]{3}){3}( +[0-9]+\.[0-9]{2}){2}( +[1-9][0-9]*){2}$'

measures() {
    pair 0 -V "$@" && grep -qE "$final_row" out && [[ ! -s err ]] && ! grep -qE 'WARN|ERROR' out server
}

pair_prints() {
    pair 0 "${@:2}" && grep -qE -- "$1" out
}

both_refuse() {
    pair 1 "${@:2}" && grep -qE -- "$1" err && grep -qE -- "$1" server
}

alone=(ucx_perftest -l -n 100 -w 10)
both=(ucx_perftest --local -n 100 -w 10)
two_sided=(tag_lat tag_bw tag_sync_lat tag_sync_bw stream_lat stream_bw ucp_am_lat ucp_am_bw)
rma=(ucp_put_lat ucp_put_bw ucp_get)
atomics=(ucp_add ucp_fadd ucp_swap ucp_cswap)
threads_row='^Final: +100 +[0-9.]+ +[0-9.]+ +[1-9][0-9]*$'

for UCX_TLS in shm tcp; do
    export UCX_TLS
    for name in "${two_sided[@]}" "${rma[@]}"; do
        check measures -t "$name"
        check measures -t "$name" -s 70001
    done
    for name in "${atomics[@]}"; do
        check measures -t "$name"
        check measures -t "$name" -s 4 -O 8
    done
    for name in tag_lat tag_bw stream_bw ucp_am_lat ucp_put_lat ucp_get ucp_fadd; do
        check measures -t "$name" -E sleep
    done
    for name in tag_bw stream_lat ucp_am_bw; do
        check measures -t "$name" -D iov,iov -s 3,0,20k:2 -i 24k
        check pair_prints "$threads_row" -t "$name" -V -T 2 -M multi
    done
    check measures -t tag_bw -s 600k -O 4 -z -B
    check measures -t ucp_am_bw -s 600k -O 4 -D contig,iov
    check measures -t tag_lat -s 0 -e -I -M serialized
    check measures -t tag_bw -U -C -D iov,contig -s 1:16
    check measures -t stream_bw -r recv_data -s 5000
    check measures -t ucp_am_bw -H 24 -y -s 100
    check pair_prints "$threads_row" -t ucp_put_bw -V -T 2 -e
done
unset UCX_TLS

for name in "${two_sided[@]}" "${rma[@]}" "${atomics[@]}"; do
    check prints "$final_row" "${alone[@]}" -V -t "$name"
done
for name in am_lat am_bw; do
    for layout in short shortiov bcopy zcopy; do
        check measures -t "$name" -D "$layout" -x shm -s 16,24 -i 64
        check measures -t "$name" -D "$layout" -x tcp -d lo -s 16,24 -W 5
    done
    check prints "$final_row" "${alone[@]}" -V -t "$name" -x self
done
for name in put_lat put_bw get get_bw; do
    check measures -t "$name"
    check measures -t "$name" -x posix -d memory -D bcopy -s 1000 -o
    check measures -t "$name" -x cma -D zcopy -s 3000,5000 -i 8k
    check prints "$final_row" "${alone[@]}" -V -t "$name" -x self
done
for name in add_lat add_mr fadd swap cswap; do
    check measures -t "$name" -x sysv
    check measures -t "$name" -x mm -s 4 -A thread_mutex
done
check measures -t ucp_put_bw -o

# usage: same_flags ADDRESS OPTION...
same_flags() {
    local address=$1
    shift
    start_server "$@"
    run ucx_perftest "$@" "$address" && wait "$server" && grep -qE "$final_row" out &&
        grep -q '^| Test:         am latency  *|$' server
}
check same_flags 127.0.0.1 -n 100 -t ucp_am_lat
check same_flags ::1 -n 100 -t ucp_am_lat -6 -p 20000

table_is_straight() {
    run "${alone[@]}" -t ucp_am_lat -R 99.5 && grep -q '| 99.5%ile |' out &&
        [[ $(grep '^[+|]' out | awk '{print length}' | sort -u) == 108 ]]
}
check table_is_straight

# Latency, bandwidth and rate are three views of one time.
csv_adds_up() {
    pair 0 -v -s 1m -t "$1" -n 20 &&
        [[ $(head -n 1 out) == iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr ]] &&
        awk -F , 'function near(a, b) {return a > 0.95 * b && a < 1.05 * b}
                  NR == 2 && NF == 8 && $1 == 20 && $2 > 0 && near($4 * $8, 1e6) && near($6, $8) {ok = 1}
                  END {exit !(ok && NR == 2)}' out
}
check csv_adds_up tag_lat
check csv_adds_up ucp_am_bw
check prints '^ +100 ' "${alone[@]}" -t tag_bw -f
check prints '^Final: +1,234 ' "${alone[@]}" -t tag_bw -N -n 1234
check prints '^Final: .*[0-9]  self/memory$' "${alone[@]}" -t tag_bw -X
check prints '^Final: .*[0-9]  tcp/lo$' "${both[@]}" -t am_bw -x tcp -X
check prints '^\[thread 0\] +[1-9]' "${alone[@]}" -t tag_bw -n 0 --time 1.3
check prints "$final_row" "${alone[@]}" -t TAG_BW -c "$(awk -F '[\t,-]' '/^Cpus_allowed_list/ {print $2}' /proc/self/status)"
check prints 'ucp_am_bw - UCP' ucx_perftest -h

printf '\xef\xbb\xbf# sizes\r\n\r\n  small\t-s 8 # bytes\r\n"a,b" -s 1k' >sizes
printf 'tag -t tag_bw\ngpu -t tag_bw -m rocm\nam -t ucp_am_lat\n' >tests
batches_combine() {
    pair 0 -b sizes -b tests -v && grep -q '^sizes,tests,iterations,' out &&
        [[ $(sed '1d; s/, 100,.*//' out | xargs -d '\n') == 'small,tag small,am """a,b""",tag """a,b""",am' ]] &&
        grep -q 'small/gpu: memory type rocm' err && grep -q '2 of 6 tests' err
}
check batches_combine
check prints '^\+small-{9}\+' "${alone[@]}" -t tag_bw -b sizes
check prints '^small +100 ' "${alone[@]}" -t tag_bw -b sizes -f
printf 'good -t tag_bw\nbad -s x\n' >typo
printf -- '-t tag_bw\n' >nameless
printf 'a\0 \0' >wide
check refuses "typo line 2: -s 'x'" "${alone[@]}" -b typo
check refuses 'name before' "${alone[@]}" -b nameless
check refuses 'UTF-8' "${alone[@]}" -b wide
check refuses 'holds no test' "${alone[@]}" -b /dev/null
check refuses 'No such file' "${alone[@]}" -b missing
check refuses 'small names no test' "${alone[@]}" -b sizes

check prints "$final_row" "${both[@]}" -V -t tag_lat
UCX_TLS=tcp check prints "$final_row" "${both[@]}" -V -t ucp_get -s 70001
check refuses 'self/memory cannot reach' "${both[@]}" -t am_lat -x self
check refuses 'leave out the server' "${both[@]}" -t tag_lat 127.0.0.1
printf 'a --json\n' >whole
check refuses 'whole line 1: .*whole run' "${both[@]}" -b whole

# usage: sweeps 'SIZE...' OPTION...
sweeps() {
    run "${both[@]}" -V --time 0 "${@:2}" &&
        [[ $(awk -F '[ ,]+' '$2 == 100 {print $1}' out | xargs) == "$1" ]]
}
check sweeps '0 1 2 4 5' -t tag_lat --sweep 0:5
check sweeps '65536 131072' -t ucp_put_bw --sweep 64k:128k -v
check sweeps '4 8' -t ucp_fadd --sweep 2:16
check sweeps 'tag/8 tag/16 am/8 am/16' -b tests --sweep 8:16
check prints '^1048576 +[1-9]' ucx_perftest -l -t tag_bw --sweep 1m:1m -n 0
check prints '^Final: +100( +[0-9.]+){9}$' "${both[@]}" -t tag_lat --tails
check prints ',overall_mr,p99_lat,p99_9_lat$' "${both[@]}" -t tag_lat --tails -v

# usage: json_holds EXPRESSION COMMAND...; in the expression, `rows` is the list of objects.
json_holds() {
    run "${@:2}" && python3 -c "import json; rows = list(map(json.loads, open('out'))); assert $1"
}
check json_holds '[(r["test"], r["size"]) for r in rows] == [("tag_bw", 8), ("tag_bw", 16)]' \
    "${alone[@]}" -t tag_bw --sweep 8:16 --json
check json_holds '[r["name"] for r in rows] == ["small", "\"a,b\""] and rows[0]["transport"] == "shm/memory"' \
    "${both[@]}" -t tag_bw -b sizes --json
check json_holds 'abs(rows[0]["usec"]["mean"] * rows[0]["bytes_per_second"] / 1024e6 - 1) < 0.01' \
    "${both[@]}" -t tag_lat -s 1k --json

# On a clock that the test sets, 1 of 50 round trips takes 200 us, 1 of 500 takes 2,000, the rest 20.
tails_are_exact() {
    "${CC:-cc}" -D_GNU_SOURCE -shared -fPIC "$here/clock.c" -o clock.so &&
        json_holds 'all(abs(rows[0]["usec"][k] / v - 1) < 0.005
                        for k, v in {"p50": 10, "p99": 100, "p99_9": 1000}.items())' \
            env LD_PRELOAD=./clock.so "${both[@]}" -t tag_lat -n 5000 -w 0 --json
}
check tails_are_exact

while IFS='|' read -r pattern options; do
    read -ra words <<<"$options"
    check refuses "$pattern" "${alone[@]}" -t tag_lat "${words[@]}"
done <<'END'
-t 'tag'.*tag_lat|-t tag
-n '-5'|-n -5
-n '1x'|-n 1x
-s 'inf'|-s inf
-s ''|-s 8,,8
at most 1024 entries|-s 1:1000,1:1000
buffers need|-s 1t
-R 'nan'|-R nan
-T '0'|-T 0
-p '70000'|-p 70000
CPU 1023|-c 1023
-E 'nap'.*sleep|-E nap
-m 'flash'|-m flash
memory type rocm|-m host,rocm
unknown option -j|-j
unknown option --fast|--fast
-s needs a value|-s
-a is for .*GPU|-a cuda
GPU|-T 2:2
-K is for .*MAD|-K mlx5_0:1
-g is for .*daemon|--daemon-local 127.0.0.1
leave out the server|127.0.0.1
--local in two|--local
first and the last size|--sweep 8
--sweep 'big'|--sweep 8:big
smaller size first|--sweep 1m:8
leave out -s|--sweep 8:64 -s 8
choose one|-v --json
stride|-s 64 -i 32
4 or 8 bytes|-t ucp_add -s 16
at least 1 byte|-t ucp_get -s 0
lower -H|-t ucp_am_lat -H 16m
UCP tests only|-t am_lat -T 2
no bcopy form|-t fadd -D bcopy
header of 8 bytes|-t am_lat -s 4
several devices|-t am_lat
no device matches -x 'rc'|-t am_lat -x rc
change -s or -D|-t am_lat -x shm -s 64m
END
check refuses 'choose a test' ucx_perftest 127.0.0.1
check refuses 'choose a test' ucx_perftest --local --sweep 8:64
check refuses 'cannot connect to 127.0.0.1:13337' ucx_perftest -t tag_lat 127.0.0.1
check both_refuse 'tcp/lo lacks put short' -t put_lat -x tcp
check both_refuse 'tcp/lo lacks this 64-bit atomic' -t fadd -x tcp
check both_refuse 'self/memory cannot reach' -t am_lat -x self
check both_refuse 'memory type rocm' -t tag_lat -m rocm

corruption_is_found() {
    "${CC:-cc}" -D_GNU_SOURCE -shared -fPIC -I"$prefix/include" "$here/corrupt.c" -o corrupt.so &&
        refuses 'byte 299 of message 49 ' env LD_PRELOAD=./corrupt.so "${alone[@]}" -t tag_bw -s 300 -V
}
check corruption_is_found

stranger_is_dropped() {
    start_server
    printf 'GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n' 2>/dev/null >/dev/tcp/127.0.0.1/13337
    await 'dropped 127.0.0.1.*still waiting' server &&
        refuses 'port 13337.*-p' ucx_perftest &&
        prints "$final_row" ucx_perftest -t tag_lat -n 100 -w 10 127.0.0.1
    local status=$?
    wait "$server" && ((status == 0))
}
check stranger_is_dropped

# A client that returns the server's greeting, and then sends nonsense.
parameters_are_checked() {
    local socket greeting
    start_server
    exec {socket}<>/dev/tcp/127.0.0.1/13337 || return
    read -r -t 5 greeting <&"$socket"
    printf '%s\n%10000s' "$greeting" '' >&"$socket"
    await "parameter 'test' is out of range" server
    local status=$?
    exec {socket}>&-
    wait "$server"
    (($? == 1 && status == 0))
}
check parameters_are_checked

# usage: survivor_ends client|server OPTION...; names the side to kill.
survivor_ends() {
    local client victim survivor log
    start_server
    timeout 10 ucx_perftest -n 0 "${@:2}" 127.0.0.1 >out 2>err &
    client=$!
    victim=$client survivor=$server log=server
    [[ $1 == client ]] || victim=$server survivor=$client log=err
    await 'Window size' server && sleep 0.1
    kill "$victim"
    wait "$victim"
    wait "$survivor"
    (($? == 1)) && grep -q '^ucx_perftest: ' "$log"
}
check survivor_ends client -t tag_lat -E sleep
check survivor_ends server -t ucp_put_bw
UCX_TLS=tcp check survivor_ends server -t ucp_am_lat -e
