#!/usr/bin/env bash
# Runs tests under a tool that watches for what right answers can hide: races, stray accesses and misuse of an API.
# usage: checkers.sh BUILD threads|oclgrind|validation
set -uo pipefail
cd "$(dirname "$0")/.." || exit
build=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

skip() {
    echo "$1 is not installed"
    echo "0 passed, 0 failed, 1 skipped"
    exit
}

threads() {
    local programs=("$build"/threads/test-{api,processes,cpu_threads})
    make -s BUILD="$build/threads" BACK_ENDS=cuda SIMD_CFLAGS='-g0 -fno-sanitize=all' CFLAGS='-O1 -g -fsanitize=thread' \
        "${programs[@]}" || return
    export SINTER_DEVICES=cpu,cuda TSAN_OPTIONS='halt_on_error=1 die_after_fork=0 allocator_may_return_null=1'
    export LD_LIBRARY_PATH=$build/threads/stand-ins/driver:$build/threads/stand-ins/13000 SINTER_CACHE_DIR=$work
    SINTER_DEVICES=cpu "${programs[0]}" && "${programs[1]}" cpu cuda0 && "${programs[2]}"
}

# The oclgrind command preloads its library, which Sinter's own dlopen would bypass. So it is made the only driver.
under_oclgrind() {
    OCL_ICD_VENDORS=$(find /usr/lib -name liboclgrind-rt-icd.so -print -quit)
    [[ -n $OCL_ICD_VENDORS ]] || skip oclgrind
    export OCL_ICD_VENDORS SINTER_DEVICES=opencl SINTER_CACHE_DIR=$work
    # Optimising or inlining makes LLVM intrinsics that its interpreter lacks.
    export OCLGRIND_BUILD_OPTIONS='-cl-opt-disable -Dalways_inline=noinline'
    # Its compiler crashes on two threads at once, and Sinter compiles on one for each core that it may use.
    local core
    core=$(sed -n 's/^Cpus_allowed_list:[^0-9]*\([0-9]*\).*/\1/p' /proc/self/status)
    OCLGRIND_CHECK_API=1 OCLGRIND_DATA_RACES=1 OCLGRIND_LOG=$work/log \
        taskset -c "$core" "$build/test-fuzz" -b opencl0 --count 6 --fused-only || return
    head -n 40 "$work/log" && [[ ! -s $work/log ]]
}

validated() {
    local status=0
    "$@" >"$work/log" 2>&1 || status=$?
    tail -n 1 "$work/log"
    ! grep -m 10 -E 'Validation (Error|Warning)|SYNC-HAZARD' "$work/log" && ((status == 0))
}

under_validation() {
    compgen -G '/usr/share/vulkan/explicit_layer.d/*khronos_validation*' >/dev/null || skip vulkan-validationlayers
    export SINTER_DEVICES=vulkan VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
    export VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
    validated "$build/test-drivers" && validated "$build/test-api" &&
        validated "$build/test-fuzz" -b vulkan0 --count 25 --fused-only
}

case $2 in
threads) threads ;;
oclgrind) under_oclgrind ;;
validation) under_validation ;;
*) false ;;
esac || { echo "0 passed, 1 failed" && exit 1; }
echo "1 passed, 0 failed"
