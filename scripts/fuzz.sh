#!/bin/sh
# Usage: fuzz.sh SECONDS [TARGET..]   Runs fuzzers that `make fuzz` built, each for that long.
# build/fuzz/work/TARGET keeps the corpus for the next run, the log, and any input that failed.
set -eu
cd "$(dirname "$0")/.."
seconds=$1
shift
# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(basename -s .c tests/fuzz/*.c)

stored=../compatibility/0.1.0
seeds_of() {
    case $1 in
    trace) echo torch_save/*.pt tbe/offsets.pt $stored/tbe/*.gz ;;
    safetensors) echo seeds/safetensors/* $stored/checkpoints/*.safetensors ;;
    tbe_config) echo tbe/*.json tbe/*.yaml $stored/tbe/*.json $stored/tbe/*.yaml ;;
    device_file) echo seeds/device_file/* $stored/devices/calibrated.json ;;
    results) echo $stored/results/* ;;
    *) echo seeds/"$1"/* ;;
    esac
}

# A small file may state a huge size, and then the allocation should fail and not end the run.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=256
# jansson finds a key by its hash, which gives libFuzzer no hint, so it gets the sources' words.
words=$PWD/build/fuzz/words
{
    grep -rohE '"[A-Za-z0-9_.-]{2,40}"' --include='*.c' --include='*.def' app cli lib/ops
    sed -n 's/^BR_DEFINE_KEY(\([^,]*\),.*/"\1"/p' lib/results/keys.def
} | sort -u >"$words"
status=0
for target in "$@"; do
    [ -f "tests/fuzz/$target.c" ] || { echo "fuzz.sh: tests/fuzz has no $target.c" >&2 && exit 2; }
    work=$PWD/build/fuzz/work/$target
    mkdir -p "$work/corpus"
    # shellcheck disable=SC2046
    (cd tests/data && cp $(seeds_of "$target") "$work/corpus")
    if (cd "$work" && "../../tests/fuzz/fuzz_$target" corpus -max_total_time="$seconds" \
        -dict="$words" -max_len=32768 -timeout=20 -malloc_limit_mb=2000000000 >log 2>&1); then
        echo "$target: $(tail -n 1 "$work/log")"
    else
        echo "$target FAILED; see $work/log"
        status=1
    fi
done
exit $status
