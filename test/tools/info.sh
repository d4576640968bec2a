# shellcheck shell=bash
# The cases for ucx_info, and for settings as people type them.
: "${prefix:?}"

check prints '^# Library version: 1\.22\.0$' ucx_info -v
check prints "^# Library path: $prefix/lib/libucs\.so\.0" ucx_info -v
check prints 'Tern' ucx_info -v
check prints '^#define PACKAGE_NAME +"Tern"$' ucx_info -b
check prints "^# Page size: $(getconf PAGESIZE)$" ucx_info -s
check prints '^Usage' ucx_info -h

# usage: lists 'TRANSPORT...' OPTION...
lists() {
    prints '^# Memory domain: ' ucx_info -d "${@:2}" && grep -qE '^# +am_bcopy: <= [0-9]' out &&
        [[ $(awk '$2 == "Transport:" {print $3}' out | grep -xE 'self|shm|tcp' | sort -u | xargs) == "$1" ]]
}
check lists 'self shm tcp'
check lists tcp -t tcp
check lists shm -t posix
check prints '^# +atomic_cswap: 32, 64 bit$' ucx_info -d -t shm

check prints '^UCX_TLS=all$' ucx_info -c
check prints '^# syntax: ' ucx_info -f
check prints '^# *UCX_TLS=all$' ucx_info -c -C
check prints '^UCX_LOG_LEVEL=' ucx_info -c -a
only_filtered() {
    prints RNDV_THRESH ucx_info -c -F RNDV && ! grep -v RNDV out
}
check only_filtered

check prints 'UCP context' ucx_info -p -u tmsrawe -n 100 -N 4
check prints 'UCP worker' ucx_info -w -u t
check prints 'UCP memory' ucx_info -m 1m,host -u r

# usage: uses TRANSPORT OPTION...
uses() {
    prints 'UCP endpoint' ucx_info -e -u t "${@:2}" && grep -qE "lane.*\b$1\b" out
}
check uses self
check uses shm -P intra -u e
check uses tcp -P inter
check uses shm -D shm
check uses tcp -D net
UCX_TLS=TCP check uses tcp
UCX_TLS=' tcp' check uses tcp
UCX_TLS='tcp, self' check uses self
UCX_TLS='tcp, self' check uses tcp -P intra

check refuses 'choose what to show' ucx_info
check refuses 'unknown option -j' ucx_info -j
check refuses 'lacks .* -y' ucx_info -y
check refuses 'add -u' ucx_info -e
check refuses "feature 'q'" ucx_info -e -u tq
check refuses "-P 'moon'" ucx_info -e -u t -P moon
check refuses "-m 'lots'" ucx_info -u t -m lots
check refuses "transport 'ud'" ucx_info -d -t ud

endpoint=(ucx_info -e -u t)
check refuses 'tpc.*tcp' env 'UCX_TLS=^tpc' "${endpoint[@]}"
check refuses 'UCX_TLS.*\^.*first' env 'UCX_TLS=tcp,^sm' "${endpoint[@]}"
check refuses UCX_RNDV_THRESH env UCX_RNDV_THRESH=-5 "${endpoint[@]}"
check refuses UCX_RNDV_THRESH env UCX_RNDV_THRESH=-5 ucx_info -c

# usage: warns PATTERN SETTING...; the endpoint works, with exactly one message.
warns() {
    run env "${@:2}" "${endpoint[@]}" && grep -q 'UCP endpoint' out &&
        [[ $(cat out err | grep -cE 'WARN|ERROR') == 1 ]] && grep -qE -- "$1" out err
}
check warns 'rc.*ud.*cuda_ipc' UCX_TLS=rc,ud,sm,self,cuda_ipc
check warns 'debugg.*(debug|DEBUG)' UCX_LOG_LEVEL=debugg
check warns 'UCX_TSL.*UCX_TLS' UCX_TSL=tcp
check warns 'UCX_MM_ERROR_HANDLING.*UCX_ZCOPY_X|UCX_ZCOPY_X.*UCX_MM_ERROR_HANDLING' \
    UCX_MM_ERROR_HANDLING=y UCX_ZCOPY_X=1
unused_is_silent() {
    UCX_MM_ERROR_HANDLING=y UCX_WARN_UNUSED_ENV_VARS=n uses self && ! grep -q WARN out
}
check unused_is_silent

# usage: reads NAME TYPED SHOWN
reads() {
    prints "^$1=$3\$" env "$1=$2" ucx_info -c
}
check reads UCX_RNDV_THRESH 8KiB '(intra:8K,inter:)?8K'
check reads UCX_RNDV_THRESH '8k ' '(intra:8K,inter:)?8K'
check reads UCX_RNDV_THRESH 1.5M '(intra:1536K,inter:)?1536K'
check reads UCX_RNDV_THRESH intra:8k,inter:auto intra:8K,inter:auto
check reads UCX_KEEPALIVE_INTERVAL 5sec "5000000\.00us"
check prints '^UCX_RC_VERBS_ECE=0x30000002$' env UCX_RC_ECE=0x30000002 ucx_info -c
check reads UCX_MAX_RNDV_RAILS 3 3
