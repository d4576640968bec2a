# shellcheck shell=bash disable=SC2154 # The variables are those of ./run.
# Building for a runtime, launching on it, and checking what a job left behind.

export OMPI_CC=gcc OSHMEM_CC=gcc MPICH_CC=gcc
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
job_seconds=${TERN_JOB_SECONDS:-120}

# usage: tool RUNTIME NAME
tool() {
    case $1-$2 in
    openmpi4-osh*) echo "/usr/bin/$2" ;;
    *4-*) echo "/usr/bin/$2.${1%4}" ;;
    *) echo "$("$root/contrib/conda-env" "${1%5}")/bin/$2" ;;
    esac
}

# usage: program RUNTIME mpi|shmem
# Prints the path of a checking program, which it builds on first use.
program() {
    local path=$work/$1-$2 compiler=oshcc sources=(shmem.c)
    [[ $2 == shmem ]] || compiler=mpicc sources=(mpi.c p2p.c collectives.c windows.c threads.c)
    compiler=$(tool "$1" "$compiler")
    [[ -x $path ]] || "$compiler" -std=gnu11 -O1 -Wall -Wextra -Werror -pthread -o "$path" \
        -Wl,-rpath,"${compiler%/bin/*}/lib" "${sources[@]/#/$here/}" >&2
    echo "$path"
}

# usage: launcher RUNTIME LAYOUT [NAME]
# Sets `launch` to the command that starts the ranks. A layout is shm, tcp, hosts or rdma (the
# transport UCX_TLS), and a count.
launcher() {
    local ranks=${2//[a-z]/} list
    launch=("$(tool "$1" "${3:-mpirun}")" -n "$ranks")
    printf -v list "%s:$(((ranks + 2) / 3))," "${hosts[@]}"
    case $1-$2 in
    openmpi4-hosts*) launch+=(--mca plm_rsh_agent "$here/agent" --mca plm_rsh_no_tree_spawn 1) ;;&
    openmpi5-hosts*)
        launch+=(--prtemca plm_ssh_agent "$here/agent" --prtemca plm_ssh_no_tree_spawn 1)
        ;;&
    openmpi?-hosts*) launch+=(--host "${list%,}") ;;&
    openmpi*) launch+=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1) ;;
    mpich?-hosts*)
        launch+=(-launcher ssh -launcher-exec "$here/agent" -iface bridge0 -hosts "${list%,}")
        ;;
    esac
}

# usage: swap_mpi RUNTIME
# Debian's binaries run on conda-forge's newer runtimes too, which keep their ABI.
swap_mpi() {
    # shellcheck disable=SC2016 # For each rank to expand.
    [[ $1 == *4 ]] || traced=(sh -c 'LD_PRELOAD=$LD_PRELOAD:$0/lib/libmpi.so exec "$@"'
        "$("$root/contrib/conda-env" "${1%5}")" "${traced[@]}")
}

fail() {
    echo "$*"
    return 1
}

# Runs a job whose ranks start with `traced`, and keeps its output.
job() {
    rm -f loaded.* stats.*
    timeout -k 3 "$job_seconds" "$@" >output 2>&1 </dev/null || {
        local status=$?
        cat output
        fail "exit status $status (124 is a hang): $*"
    }
    # Open MPI's launcher reports a harmless race with its own ssh child.
    sed -i '/plm:.sh: Warning: setpgid/d' output
}

expect_output() {
    grep -qE "$1" "${2:-output}" || fail "${2:-output} lacks '$1': $(tail -n 30 "${2:-output}")"
}

expect_only() {
    diff <(echo "$1") output || fail "the job printed more or less than '$1'"
}

# No message from Tern, and none of its System V segments on any host.
expect_no_traces() {
    local host
    if grep -E ' UCX +[A-Z]+ ' output; then
        fail "Tern printed a message"
    fi
    for host in $$ "${holders[@]}"; do
        if nsenter --target "$host" --ipc tail -n +2 /proc/sysvipc/shm | grep .; then
            fail "System V segments were left behind"
        fi
    done
}

# usage: expect_mapped RANKS
expect_mapped() {
    local loaded
    loaded=$(sed -n 's|.*calling init: \(.*/libuc[pst]\.so.*\)|\1|p' loaded.* | sort | uniq -c)
    if grep -vF " $prefix/lib/" <<<"$loaded" ||
        (($(awk '/libucp/ {n = $1} END {print n + 0}' <<<"$loaded") < $1)); then
        fail "not every rank mapped only our libraries: $loaded"
    fi
}

# usage: expect_carried TRANSPORT RANKS
expect_carried() {
    local senders
    senders=$(grep -lsE " $1 .*_bytes=[1-9]" stats.* | wc -l) || true
    ((senders == $2)) || fail "$senders of $2 ranks sent data over $1: $(cat stats.* 2>&1)"
}

# usage: run_on_tern LAYOUT COMMAND...
# Starts COMMAND with `launch`, and checks that Tern carried its data on the layout's transport.
run_on_tern() {
    local ranks=${1//[a-z]/} transport=${1//[0-9]/} settings=()
    shift
    [[ $transport != tcp ]] || settings=("UCX_TLS=tcp,self")
    [[ $transport != rdma ]] || settings=("UCX_TLS=$UCX_TLS,self") transport=$UCX_TLS
    job env "${settings[@]}" OMPI_MCA_osc=ucx UCX_STATS_DEST="file:$PWD/stats.%p" \
        "$prefix/bin/tern-run" --report "${launch[@]}" "${traced[@]}" "$@"
    expect_mapped "$ranks"
    expect_carried "${transport/hosts/tcp}" "$ranks"
    expect_no_traces
}
