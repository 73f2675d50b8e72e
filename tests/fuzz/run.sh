#!/bin/bash
# Builds the fuzzer into build-fuzz/, and runs targets from their seeds.
# Usage: run.sh [TARGET...] [LIBFUZZER_FLAG...]
# With no target it runs all. With no flag each makes a short run with a fixed seed; with flags,
# such as -max_total_time=180, it keeps a corpus in build-fuzz/ and carries on from that.
set -euo pipefail
cd "$(dirname "$0")/../.."
seeds=$PWD/tests/fuzz/seeds
build=$PWD/build-fuzz
targets=()
flags=()

for argument; do
    if [[ $argument == -* ]]; then flags+=("$argument"); else targets+=("$argument"); fi
done
[[ ${#targets[@]} -gt 0 ]] || mapfile -t targets < <(ls "$seeds")

if [[ ! -f $build/build.ninja ]]; then
    CC=clang CXX=clang++ meson setup "$build" -Doptimization=1 -Db_lundef=false \
        -Db_sanitize=address,undefined \
        -Dc_args='-fsanitize=fuzzer-no-link -fsanitize=float-cast-overflow -fno-sanitize-recover=all'
fi
ninja -C "$build" tests/fuzz/fuzz

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
export UBSAN_OPTIONS=print_stacktrace=1
export LSAN_OPTIONS=suppressions=$PWD/tests/fuzz/known-leaks.txt:print_suppressions=0
status=0
for target in "${targets[@]}"; do
    corpus=$build/corpus/$target
    [[ ${#flags[@]} -gt 0 ]] || corpus=$scratch/corpus/$target
    log=$build/$target.log
    mkdir -p "$corpus" "$scratch/$target"
    if env -C "$scratch/$target" "$build/tests/fuzz/fuzz" "--target=$target" -seed=1 -runs=3000 \
        -max_len=4096 -timeout=60 -reload=0 "-dict=$seeds/../words.dict" \
        "-artifact_prefix=$build/$target-" ${flags[0]+-seed=0 -runs=-1} "${flags[@]}" \
        "$corpus" "$seeds/$target" 2>"$log" && grep -q '^accepted: [1-9]' "$log"; then
        echo "$target: $(grep -E '^(Done|accepted)' "$log" | paste -sd ' ')"
    else
        tail -n 60 "$log"
        echo "$target: FAILED: see $log"
        status=1
    fi
done
exit "$status"
