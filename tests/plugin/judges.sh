#!/usr/bin/env bash
# Runs llama.cpp 1.0's own test programs on SINTER_CPU. FULL=1 adds ggml's whole suite, and the ops that changed in
# ggml 1.0 on Sinter's other devices.
# usage: judges.sh BUILD
# shellcheck disable=SC2317 # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/../tally.sh"

export GGML_BACKEND_PATH=$build/libggml-sinter.so SINTER_DEVICES=cpu OMP_WAIT_POLICY=passive GGML_NO_BACKTRACE=1

# The ops that are new or mean something else since ggml 0.21, and then the new forms of the others.
changed='^(ADD_ID|ADD_RMS_NORM_MUL|CLAMP|CONV_TRANSPOSE_2D|DIAG|DSV4_\w+|MUL_MAT_(HADAMARD|PREC_\w+|\w*W4A\d)|SCALE'
changed+='|SOFTPLUS|SUM|SWIGLU_(CLAMP|OAI)|TOP_K_MASK|TRI)\('
changed+='|e4m3|skip=1|dup=1|truncate=0|n_kv_max=[1-9]|n_cells=|prec=bf16|type_b=bf16'
# Some of the test's tiny models rotate more dimensions than their heads have.
unreal_shapes='the rotated dimensions must lie within a head'

# usage: shows_its_count NAME COMMAND...
shows_its_count() {
    check "$@"
    tail -n 1 "$scratch/log" | sed 's/^/    /'
}

architectures_pass() {
    SINTER_LOG=info "$host/bin/test-llama-archs" -b SINTER_CPU -s 1 >"$scratch/architectures" 2>&1
    local status=$?
    grep -av '^sinter: ' "$scratch/architectures" | grep -aE 'FAIL|ASSERT|error|^Summary'
    ((status == 0)) && grep -aq '^Summary: all [0-9]* test' "$scratch/architectures"
}

nothing_is_left_to_the_host() {
    grep -aq '^Summary' "$scratch/architectures" &&
        ! grep -ao 'sinter: declined .*' "$scratch/architectures" | grep -avE "$unreal_shapes"
}

# These two succeed in silence when there is no device to test.
scheduler_passes() {
    "$host/bin/test-backend-sched" -v >"$scratch/scheduler" 2>&1
    local status=$?
    grep -aE 'FAIL|tests passed' "$scratch/scheduler" && ((status == 0)) && grep -aq SINTER_CPU "$scratch/scheduler"
}

transfers_pass() {
    "$host/bin/test-backend-tensor" | tee /dev/stderr | grep -a '^SINTER_CPU PASSED' >/dev/null
}

# usage: samples cpu|gpu TEST
samples() {
    "$host/bin/test-backend-sampler" --model "$model" --device "$1" --test "$2"
}

test_samplers() {
    local names name
    names=$(samples gpu none 2>&1 | sed -n 's/^  \(test_[a-z_]*\)$/\1/p')
    check "the samplers' tests are listed" test -n "$names"
    for name in $names; do
        # It expects a bias of 10 to decide the token, and this model is surer than that.
        if [[ $name == test_logit_bias ]] && ! (samples cpu "$name") >/dev/null 2>&1; then
            skip_by_design "test-backend-sampler: $name" "the host's CPU fails it too with this model"
        else
            check "test-backend-sampler: $name" samples gpu "$name"
        fi
    done
}

suite() {
    "$here/ggml_suite.py" "$host/bin/test-backend-ops" "$@"
}

if ! host=$(find_current_host); then
    skip "llama.cpp 1.0" "$(tail -n 1 "$work/setup.log")"
    finish
fi
shows_its_count test-llama-archs architectures_pass
check "no architecture leaves an op to the host" nothing_is_left_to_the_host
shows_its_count test-backend-sched scheduler_passes
check test-backend-tensor transfers_pass
if model=$(find_model q4_k_m "$host"); then
    test_samplers
else
    skip test-backend-sampler "$(tail -n 1 "$work/setup.log")"
fi
if [[ ${FULL:-} != 1 ]]; then
    shows_its_count "test-backend-ops, on what changed" suite SINTER_CPU -p "$changed"
    finish
fi
shows_its_count test-backend-ops suite SINTER_CPU
for device in cuda0 vulkan0 opencl0; do
    export SINTER_DEVICES=$device
    if "$build/sinter" doctor >/dev/null; then
        shows_its_count "test-backend-ops on $device, on what changed" suite "SINTER_${device^^}" -p "$changed"
    elif [[ $device == cuda0 ]]; then
        skip_by_design "test-backend-ops on $device" "there is no NVIDIA card"
    else
        skip "test-backend-ops on $device" "it does not work here"
    fi
done
finish
