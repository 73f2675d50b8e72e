#!/bin/bash
# The live checks of libweft that take too long for `make test`.
#   library_sweep.sh [FIRST [LAST [N]]]  every algorithm on 1 to 17 ranks, with all collectives,
#                                        types, operations and counts, or a seeded one in N of them
#   library_sweep.sh huge                an all-reduce of 2^32 + 15 elements; needs 9 GiB
set -euo pipefail
build=$(cd "$(dirname "$0")/../../build" && pwd)
dir=$(mktemp -d)
trap '"$build/weft" down --dir "$dir" >/dev/null 2>&1; rm -rf "$dir"' EXIT

# Usage: check SPEC RANKS ALGORITHMS SCENARIO...
check() {
    local fabric=$1:$2 reports=$(($2 * ($# - 3))) algo output

    "$build/weft" up "$fabric" --rate unlimited --dir "$dir" >/dev/null 2>&1
    for algo in $3; do
        output=$(WEFT_ALGO=$algo "$build/weft" exec --dir "$dir" all -- \
            "$build/tests/programs/library/library-rank" "${@:4}")
        if [[ $(grep -cx ok <<<"$output") -ne $reports ]]; then
            echo "$fabric $algo FAILED: $output"
            exit 1
        fi
        echo "$fabric $algo: exact"
    done
    "$build/weft" down --dir "$dir" >/dev/null 2>&1
}

if [[ ${1:-} == huge ]]; then
    check ring 2 ring huge
    exit
fi
for ((ranks = ${1:-1}; ranks <= ${2:-17}; ranks++)); do
    check topoopt "$ranks" 'ring multiring tree bfb auto' "matrix=${3:-1}" same-bits alltoallv
done
