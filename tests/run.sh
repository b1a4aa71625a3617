#!/usr/bin/env bash
# Runs every test program, one to a core, and adds up their last lines.
# A back end that this machine lacks is skipped by name. With CI set, only a missing NVIDIA card or toolkit is forgiven.
# usage: run.sh BUILD [--full] [JOB...]    a job is a name in the report, or a pattern such as 'vulkan*'
set -uo pipefail
cd "$(dirname "$0")/.." || exit

build=$1
full=()
[[ ${2:-} != --full ]] || full=(--full)
wanted=("${@:2+${#full[@]}}") known=() started=()
logs=$build/test-logs
ops=$build/test-backend-ops
lowest_limits=(--wide-index --max-threads 64 --shared-bytes 16384 --subgroup 0)
configured_ops=MUL_MAT,MUL_MAT_ID,CONV_2D,FLASH_ATTN_EXT,LLAMA_LAYER
summary='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped( by design)?)?$'
# Each commit takes other samples, so that all cases have their turn. A failure's log gives the command that repeats it.
turn=$((16#$(git rev-parse --verify -q HEAD 2>/dev/null | cut -c 1-7 | grep . || echo 0)))
sample=()
[[ -z ${CI:-} || ${#full[@]} != 0 ]] || sample=(--sample "$turn")
# Otherwise PoCL compiles each kernel again at its first launch.
export POCL_WORK_GROUP_SPECIALIZATION=${POCL_WORK_GROUP_SPECIALIZATION:-0}
rm -rf "$logs" && mkdir -p "$logs" || exit

# A program that crashes, or exits with a failure that it did not count, is one failure.
run_and_report() {
    local name=$1 log=$logs/$1.log start=$SECONDS status=0 passed=0 failed=1 skipped=0 by_design=
    # The others give way to the two longest jobs.
    [[ $name == opencl || $name == llama-1.0-judges ]] || renice -n 10 "$BASHPID" >/dev/null
    "${@:2}" >"$log" 2>&1 </dev/null || status=$?
    if [[ $(tail -n 1 "$log") =~ $summary ]]; then
        passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]} skipped=${BASH_REMATCH[4]:-0} by_design=${BASH_REMATCH[5]}
    fi
    if [[ -n ${CI:-} && -z $by_design ]]; then
        failed=$((failed + skipped)) skipped=0
    fi
    ((status == 0 || failed > 0)) || failed=1
    echo "$passed $failed $skipped" >"$logs/$name.count"
    if [[ $failed != 0 || ($skipped != 0 && -z $by_design) ]]; then
        grep -v ': OK' "$log" | tail -n 60 | sed 's/^/    /'
    fi
    printf '%-30s %5d ok %3d wrong %3d skipped %5d s\n' "$name" "$passed" "$failed" "$skipped" $((SECONDS - start))
}

is_wanted() {
    local pattern
    for pattern in "${wanted[@]:-*}"; do
        # shellcheck disable=SC2053 # it is a pattern
        [[ $1 != $pattern ]] || return 0
    done
    return 1
}

start() {
    known+=("$1")
    is_wanted "$1" || return 0
    started+=("$1")
    while (($(jobs -pr | wc -l) >= $(nproc))); do
        wait -n
    done
    run_and_report "$@" &
}

one_in() {
    echo "$((turn % $1 + 1))/$1"
}

absent() {
    echo "$1"
    echo "0 passed, 0 failed, 1 skipped"
}

expect() {
    if "$@"; then echo "1 passed, 0 failed"; else echo "0 passed, 1 failed"; fi
}

example_prints_its_answer() {
    [[ $("$build/rms_norm_mul" cpu) == "cpu: 0.632456 2.529822" ]]
}

mistakes_fail() {
    ! "$ops" -b abacus && ! "$ops" -b cpu -o NO_SUCH_OP && ! "$ops" -b cpu -p no_such_parameter &&
        ! "$ops" no_such_mode && ! "$ops" --shard 3/2
}

no_name_is_dropped() {
    local whole slow said
    whole=$("$ops" --list -o ADD | grep -m 1 ,)
    slow=$(comm -13 <("$ops" --list -o ADD | sort) <("$ops" --list --full -o ADD | sort) | head -n 1)
    ! said=$("$ops" -b cpu -o "$whole,TYPO,NEG" 2>&1) && [[ $said == "no case matches 'TYPO'"* ]] &&
        ! said=$("$ops" -b cpu -o "NEG,$slow" 2>&1) && [[ $said == *"without --full" ]] &&
        diff <("$ops" --list --full -o "$whole,$slow" | sort) <(printf '%s\n' "$whole" "$slow" | sort)
}

other_modes_run() {
    "$ops" perf -b cpu -o SILU | grep 'GB/s=' && "$ops" support -b cpu -o SILU --output csv | grep '^cpu,"SILU(.*,OK,'
}

# Each case must have a name of its own, or a failure could not be repeated.
shards_divide_distinct_cases() {
    diff <("$ops" --full --list | sort -u) <(for i in 1 2 3; do "$ops" --full --list --shard $i/3; done | sort)
}

ops_manual_is_current() {
    "$ops" support --output markdown | diff - docs/ops.md
}

on_stand_ins() {
    LD_LIBRARY_PATH=$build/stand-ins/driver:$build/stand-ins/13000 SINTER_CACHE_DIR=$logs/stand-in-cache "$@"
}

# With the wheel's compiler, which takes a quarter less time than starting glslc. Vulkan's other jobs use glslc.
with_shaderc() {
    local prefix copy=$logs/shaderc/bin/${1##*/}
    if ! prefix=$(packaging/shaderc.sh "$build"); then
        "$@"
        return
    fi
    mkdir -p "${copy%/*}" && ln -s "$prefix/lib" "$logs/shaderc/lib" && cp "$1" "$copy" && "$copy" "${@:2}"
}

script() {
    FULL=${#full[@]} "$1" "$build" "${@:2}"
}

# This one builds llama.cpp, which makes it the longest.
start llama-1.0-judges script tests/plugin/judges.sh
devices=$("$ops" support -o NEG)
for back_end in opencl vulkan cuda; do
    if reason=$(grep "^$back_end .*SKIPPED" <<<"$devices"); then
        CI=$([[ $back_end == cuda ]] || echo "${CI:-}") start "$back_end" absent "$reason"
        continue
    fi
    # PoCL takes over eight minutes to compile the whole suite, whose portable kernels all run on Vulkan too.
    share=$([[ $back_end == opencl && -n ${CI:-} && ${#full[@]} == 0 ]] && one_in 13 || echo 1/1)
    compiler=$([[ $back_end == vulkan ]] && echo with_shaderc || echo env)
    start "$back_end" "$compiler" "$ops" -b "$back_end" --shard "$share" "${full[@]}"
    if ((${#full[@]})); then
        start "$back_end-lowest-limits" "$ops" -b "$back_end" "${lowest_limits[@]}"
        [[ $back_end == cuda ]] || start "$back_end-no-features" "$ops" -b "$back_end" --no-features
        start "$back_end-narrow-subgroup" "$ops" -b "$back_end" --subgroup 4 --cores 132
        for candidate in 1 2 3 4 5 6; do
            SINTER_CONFIG="candidate=$candidate splits=$candidate" \
                start "$back_end-candidate-$candidate" "$ops" -b "$back_end" -o "$configured_ops"
        done
        [[ $back_end != cuda ]] || SINTER_CONFIG=cublas start cuda-cublas "$ops" -b cuda
        start "$back_end-fuzz" "$build/test-fuzz" -b "${back_end}0" --count 100
        start "$back_end-fuzz-lowest-limits" "$build/test-fuzz" -b "${back_end}0" --first 101 --count 50 --lowest-limits
        start "$back_end-processes" "$build/test-processes" "${back_end}0"
        start "$back_end-calls" "$build/test-calls" "${back_end}0"
    else
        # Other limits mean other kernels, and PoCL compiles four times as slowly as the rest.
        share=$(one_in "$([[ $back_end == opencl ]] && echo 59 || echo 17)")
        start "$back_end-lowest-limits" "$ops" -b "$back_end" "${lowest_limits[@]}" --cores 132 --shard "$share"
        [[ $back_end == opencl ]] || SINTER_CONFIG="candidate=$((turn % 5 + 1)) splits=2" \
            start "$back_end-candidate" "$ops" -b "$back_end" -o "$configured_ops" --shard "$(one_in 7)"
        start "$back_end-fuzz" "$build/test-fuzz" -b "${back_end}0" --count 3 --fused-only
    fi
done
if [[ $(uname -m) == x86_64 && $(command -v clang x86_64-w64-mingw32-gcc wine | wc -l) == 3 ]]; then
    start windows env -u MAKEFLAGS make -s BUILD="$build/short" CFLAGS='-O0 -Werror' test-windows-short
else
    CI='' start windows absent "it needs x86-64, clang, mingw-w64 and Wine (scripts/setup.sh --windows-short)"
fi
start vulkan-matrices script tests/vulkan_matrices.sh
start cuda-compile "$build/test-cuda_compile" "${full[@]}" "${sample[@]}"
start emulator "$build/test-emulator" "${sample[@]}"
start emulator-cublas on_stand_ins "$build/test-emulator" --cublas
start plugin script tests/plugin/run.sh
start cpu "$ops" -b cpu "${full[@]}"
# Each is tried where a better one hides it.
for variant in portable $(grep -m 1 -ow avx2 /proc/cpuinfo) $(grep -qw amx_bf16 /proc/cpuinfo && echo avx512); do
    start "cpu-$variant" env SINTER_CPU_VARIANT="$variant" "$ops" -b cpu
done
for program in configs models cpu_threads reference harness rewrites backend drivers api misuse calls; do
    start "$program" "$build/test-$program"
done
start contests "$build/test-contests"
start cpu-fuzz "$build/test-fuzz" --count $((${#full[@]} ? 100000 : 2000))
if ((${#full[@]})); then
    for candidate in 1 2 3 4 5 6; do
        SINTER_CONFIG="candidate=$candidate splits=$candidate" start "emulator-candidate-$candidate" "$build/test-emulator"
    done
    start fuzz-plans "$build/test-fuzz" --count 500000 --plans-only
    for checker in threads oclgrind validation; do
        start "$checker" tests/checkers.sh "$build" "$checker"
    done
fi
start install script tests/install.sh
start python script tests/python/run.sh
start start-up tests/start_up.sh "$build"
start tools script tests/tools/run.sh
start cuda-faults on_stand_ins "$build/test-cuda_faults"
start processes on_stand_ins "$build/test-processes" cpu cuda0
start stalls on_stand_ins "$build/test-stalls"
start generate script tests/generate.sh
start classify script tests/classify.sh
start whisper script tests/plugin/whisper.sh
start layouts script tests/plugin/layouts.sh
start llama-1.0-plugin script tests/plugin/run.sh 1.0
start compare script tests/compare.sh
start vulkan-spills script tests/vulkan_spills.sh
start spills "$build/test-models" --spills sm_86 llama-8b
if ((${#full[@]})); then
    for card in sm_61 sm_75 sm_86 sm_90 sm_120; do
        start "spills-$card" "$build/test-models" --spills "$card"
    done
    start embedding script tests/embedding.sh
    start diffusion script tests/python/diffusion.sh
fi
nvidia_headers=${CUDA_HOME:-/usr/local/cuda}/include
if [[ -f $nvidia_headers/cuda.h && -x $build/test-api-c++ ]]; then
    start cuda-declarations expect "${CXX:-c++}" -std=c++17 -fsyntax-only -I. -isystem "$nvidia_headers" \
        tests/stand_ins/against_headers.cc
else
    CI='' start cuda-declarations absent "there is no CUDA toolkit, or no C++ compiler"
fi
if [[ -x $build/test-api-c++ ]]; then
    start api-c++ "$build/test-api-c++"
else
    start api-c++ absent "there is no C++ compiler"
fi
for check in example_prints_its_answer mistakes_fail no_name_is_dropped other_modes_run \
    shards_divide_distinct_cases ops_manual_is_current; do
    start "${check//_/-}" expect "$check"
done
wait

for pattern in "${wanted[@]}"; do
    if ! compgen -W "${started[*]}" -X "!$pattern" >/dev/null; then
        echo "there is no job '$pattern'; the jobs are: ${known[*]}" >&2
        exit 2
    fi
done
awk '{ passed += $1; failed += $2; skipped += $3 }
     END { if (skipped) print skipped " skipped, as named above"
           print passed " passed, " failed " failed"; exit failed > 0 }' "$logs"/*.count
