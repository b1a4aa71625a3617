#!/usr/bin/env bash
# Tests the plugin inside llama.cpp, against that host's own CPU back end. docs/internals/testing.md has the variables.
# usage: tests/plugin/run.sh BUILD_DIR [1.0]     in an installed llama.cpp, or in 1.0, which is built from source
# shellcheck disable=SC2317  # the tests are called through `check`
set -uo pipefail

if [[ ($# -ne 1 && ${*:2} != 1.0) || ! -f $1/libggml-sinter.so ]]; then
    echo "usage: $0 BUILD_DIR [1.0], where BUILD_DIR holds libggml-sinter.so" >&2
    exit 2
fi
here=$(dirname "$(realpath "$0")")
plugin=$(realpath "$1/libggml-sinter.so")
work=$(dirname "$plugin")/plugin-tests
current=${2:-}
files=$work${current:+/in-$current} # of this run alone
log=$files/test.log
passed=0 failed=0
layers=31 # of the test model, with its output
mkdir -p "$files"
# shellcheck source=tests/plugin/host.sh
source "$here/host.sh"
# shellcheck source=tests/plugin/splits.sh
source "$here/splits.sh"

unset SINTER_DEVICES SINTER_FUSION SINTER_LOG
export GGML_BACKEND_PATH=$plugin
# The kernels do not depend on the host, and software devices are slow, so one host tries them.
back_ends=cpu,cuda,opencl,vulkan
[[ -z $current || ${FULL:-} == 1 ]] || back_ends=cpu,cuda

pass() {
    passed=$((passed + 1))
    echo "ok    $*"
}

fail() {
    failed=$((failed + 1))
    echo "FAIL  $*"
}

skip() {
    if [[ ${CI:-} == 1 || ${CI:-} == true ]]; then fail "$*"; else echo "skip  $*"; fi
}

# check NAME COMMAND...: the command's last line of output is shown if it passes, and its errors too if it fails.
check() {
    local name=$1 output start=$SECONDS
    shift
    if output=$("$@" 2>"$log" </dev/null); then
        pass "$name${output:+: ${output##*$'\n'}} ($((SECONDS - start)) s)"
    else
        fail "$name"
        { grep -a 'sinter:' "$log" | tail -n 5; tail -n 5 "$log"; echo "$output"; } | cut -c 1-300 | sed 's/^/      /'
    fi
}

finish() {
    echo "$passed passed, $failed failed"
    exit $((failed > 0))
}

# The interface -------------------------------------------------------------------------------------------------------

compile() {
    local program=$1
    shift
    "${CC:-cc}" -std=c11 -D_GNU_SOURCE -O1 -Wall -Wextra -I"$here/../.." "$@" -o "$files/$program"
}

compile_for_host() {
    local link=(-isystem "$host/include" -L"$host/lib" "-Wl,-rpath,$host/lib,--allow-shlib-undefined")
    compile logits "$here/logits.c" "${link[@]}" -lllama -lggml -lggml-base -lm &&
        compile pipeline "$here/pipeline.c" "${link[@]}" -lggml -lggml-base -lm -ldl &&
        compile all-reduce "$here/all_reduce.c" "${link[@]}" -lggml -lggml-base -lm &&
        compile lost-device "$here/lost_device.c" "${link[@]}" -lggml -lggml-base -lm &&
        compile changed-host -rdynamic "$here/changed_host.c" "${link[@]}" -lggml -lggml-base -lm -ldl &&
        compile versus "$here/../../bench/ggml/versus.c" "${link[@]}" -lggml -lggml-base -lm &&
        compile host-tests "${host_test_sources[@]/#/$here/}" "${link[@]}" \
            -lggml -lggml-base -lm
}

exports_one_symbol() {
    [[ $(nm -D --defined-only "$plugin" | awk '{print $3}') == ggml_backend_init ]]
}

# strange_host DEVICES MESSAGE ARGUMENTS...: expects that many devices, and one line that matches, or none if empty.
strange_host() {
    local devices=$1 message=$2 said
    shift 2
    said=$(SINTER_DEVICES=cpu LD_LIBRARY_PATH=${host:-}/lib "$files/strange-host" "$plugin" "$@" 2>&1) || return 1
    echo "$said" >&2
    [[ -z $message && $said == "$devices devices" ]] ||
        [[ -n $message && $said == sinter:*"$message"*$'\n'"$devices devices" && $(wc -l <<<"$said") -eq 2 ]]
}

test_strange_hosts() {
    local copy=$files/libggml-copy.so part
    LC_ALL=C sed 's/libggml-base\.so\./libggml-copy.so./g' "$host/lib/libggml-base.so" >"$copy"
    check "a known host gets its device in silence" strange_host 1 "" none "$copy"
    check "an untested version is warned of" strange_host 1 "has not been tested" version "$copy"
    check "an old host is told so" strange_host 0 "too old" old "$copy"
    check "and a new one" strange_host 0 "too new" new "$copy"
    for part in tables tensors graphs; do
        check "a host with other $part is refused" strange_host 0 "another layout" "$part" "$copy"
    done
}

# Lines such as "SINTER_CPU: description (memory)".
list_devices() {
    "$host/bin/llama-completion" --list-devices 2>&1 | sed -n 's/^ *\(SINTER_[A-Z0-9]*: \)/\1/p'
}

is_software() {
    grep -qiE "^$1: .*(llvmpipe|lavapipe|swiftshader|pthread-|cpu-)" <<<"$all_devices"
}

offers_gpus_or_else_the_cpu() {
    local offered device
    offered=$(list_devices | cut -d: -f1 | xargs)
    echo "$offered"
    for device in $offered; do
        ! is_software "$device" || return 1
    done
    [[ $offered == SINTER_CPU || (-n $offered && $offered != *SINTER_CPU*) ]]
}

# The host's other programs log from a thread, and may exit before it has written.
a_missing_device_is_explained() {
    SINTER_DEVICES=cuda15 "$host/bin/llama-bench" --list-devices 2>&1 | grep -a 'sinter: no devices: '
}

on_stand_ins() {
    local folder=${plugin%/*}/stand-ins
    LD_LIBRARY_PATH=$folder/driver:$folder/13000 SINTER_CACHE_DIR=$files/stand-in-cache "$@"
}

a_failed_card_is_left_out() {
    local said
    said=$(STAND_IN_KERNELS=idle on_stand_ins "$host/bin/llama-bench" --list-devices 2>&1)
    [[ $said == *"cuda0 is left out: "*"probe kernel"* && $said == *SINTER_* && $said != *SINTER_CUDA0* ]]
}

# llama-cli mutes warnings.
a_census_keeps_the_reason() {
    local said
    said=$(SINTER_LIST_GPUS=1 STAND_IN_KERNELS=idle SINTER_DEVICES=cuda,cpu \
        on_stand_ins "$host/bin/llama-cli" --list-devices 2>&1)
    [[ $said == *"cuda0 is left out: "*"probe kernel"* ]]
}

each_refusal_is_logged_once() {
    local said
    said=$(SINTER_DEVICES=cpu SINTER_LOG=info "$files/host-tests" SINTER_CPU 2>&1)
    [[ $(grep -c 'declined MAP_CUSTOM1: ' <<<"$said") -eq 1 && $said == *"declined MUL_MAT: Sinter has no type f64"* ]]
}

test_interface() {
    local device=$1 line status count
    RANDOM_GRAPHS=$2 "$files/host-tests" "$device" >"$log" 2>&1
    status=$?
    grep -avE '^(ok|FAIL) ' "$log" | head -n 20
    while IFS= read -r line; do
        fail "$device: $line"
    done < <(sed -n 's/^FAIL //p' "$log")
    count=$(grep -c '^ok ' "$log")
    passed=$((passed + count))
    echo "ok    $device: $count tests of slices, ops and transfers"
    # 1 means failures that are counted already.
    [[ $status -eq 0 ]] || { [[ $status -eq 1 ]] && grep -q '^FAIL ' "$log"; } ||
        fail "$device: the tests ended with status $status"
}

# A real model --------------------------------------------------------------------------------------------------------

# writes_sense DEVICE MODEL OPTIONS...: two splits are the token embedding on the host and all the rest on the device.
writes_sense() {
    local device=$1 model=$2 text answer=Paris
    shift 2
    # Q4_0 costs so small a model its answer: the host's CPU, and an F32 run of the same weights, say this instead.
    [[ $model != *q4_0.gguf ]] || answer='the capital of'
    text=$("$host/bin/llama-completion" -dev "$device" -ngl 99 -m "$model" -c 256 -n 3 --temp 0 -no-cnv --no-warmup \
        -fit off -v -p "The capital of France is" "$@" 2>"$files/llama.log")
    grep -aE 'sinter:|splits = |Flash Attention| E ' "$files/llama.log" >&2
    echo "$text"
    [[ $text == "The capital of France is $answer"* ]] && grep -aqE 'graph.* splits = 2(,|$)' "$files/llama.log" &&
        ! grep -aq 'set to disabled' "$files/llama.log"
}

perplexity() {
    "$host/bin/llama-perplexity" -dev "$1" -ngl 99 -m "$2" -f "$files/text.txt" -c "$3" -b "$3" --chunks "$4" \
        --no-warmup -fit off 2>&1 | tee /dev/stderr | sed -n 's/.*Final estimate: PPL = \([0-9.]*\).*/\1/p'
}

# The host's CPU threads spin while they wait for each other, which takes minutes if other tests have the cores.
on_few_threads() {
    LLAMA_ARG_THREADS=$((($(nproc) + 1) / 2)) "$@"
}

# perplexity_agrees DEVICE MODEL CONTEXT CHUNKS
perplexity_agrees() {
    local ours theirs record
    record=$files/$(basename "$2" .gguf)-$3-$4.perplexity
    [[ $record -nt $files/text.txt ]] || on_few_threads perplexity none "${@:2}" >"$record"
    theirs=$(<"$record") && ours=$(perplexity "$@") || return 1
    echo "$ours against $theirs"
    awk -v a="$ours" -v b="$theirs" 'BEGIN { exit !(b > 1 && a >= b * 0.995 && a <= b * 1.005) }'
}

# From 32 tokens on, the host would hand its products to BLAS, and the peer would not be ggml's CPU back end.
record_logits() {
    "$files/logits" run "$@" 24
}

# The baseline is an F32 copy of the weights, and the peer is the host's CPU.
record_baselines() {
    "$host/bin/llama-quantize" --allow-requantize "$1" "$files/f32.gguf" F32 >&2 &&
        record_logits "$files/f32.gguf" exact "$files/exact.logits" && rm "$files/f32.gguf" &&
        record_logits "$1" CPU "$files/peer.logits"
}

# meets_logits_contract DEVICES MODEL
meets_logits_contract() {
    record_logits "$2" "$1" "$files/ours.logits" && "$files/logits" contract "$files"/{exact,ours,peer}.logits
}

sinter_serve() {
    local server=("$host/bin/llama-server")
    [[ -z $current ]] || server=("$host/bin/llama" serve)
    printf '%q ' "${plugin%/*}/sinter" run "${server[@]}"
}

# Asked for by number, ggml's Vulkan back end offers a software device, which a draft or an encoder would take unasked.
places_other_models() {
    local vision=
    [[ ${FULL:-} != 1 ]] || vision=$(find_vision_model) || { cat "$work/setup.log" >&2 && return 1; }
    SINTER_DEVICES=cpu GGML_VK_VISIBLE_DEVICES=0 \
        on_few_threads python3 "$here/other_models.py" "$(sinter_serve)" "$1" ${vision:+"$vision"}
}

# The stand-in's kernels compute nothing, but are planned, compiled and cached as a card's are.
a_warmed_server_compiles_nothing() {
    local folder=${plugin%/*}
    rm -rf "$files/warm-cache"
    on_stand_ins env SINTER_CACHE_DIR="$files/warm-cache" SINTER_DEVICES=cuda python3 "$here/warm.py" "$folder/sinter" 3 \
        "$host/bin/llama-server" -m "$1" -np 3 -kvu -c 1024 -ub 64 -t 1 -fit off | grep -v ' passed, '
}

test_model() {
    local device=$1 weights model kinds=(f16 q4_k_m) no_mmap=(--no-mmap)
    "$host/bin/llama-completion" --help | grep -e --no-mmap >/dev/null || no_mmap=(--load-mode none)
    [[ ${FULL:-} == 1 ]] && kinds+=(q8_0 q4_0)
    for weights in "${kinds[@]}"; do
        model=$(find_model "$weights" "$host")
        check "$device writes sense from $weights" writes_sense "$device" "$model"
        # Products with quantised weights round their inputs. It takes some 2,000 tokens to average that noise out.
        if [[ $weights == f16 ]]; then
            check "$device has the CPU's perplexity on f16" perplexity_agrees "$device" "$model" 128 2
        elif [[ ${FULL:-} == 1 ]]; then
            check "$device has the CPU's perplexity on $weights" perplexity_agrees "$device" "$model" 128 32
        fi
    done
    model=$(find_model q4_k_m "$host")
    check "$device writes sense without flash attention" writes_sense "$device" "$model" -fa off
    check "$device writes sense without mmap" writes_sense "$device" "$model" "${no_mmap[@]}"
    check "$device writes sense unfused" unfused writes_sense "$device" "$model"
    check "$device meets the logits contract" meets_logits_contract "$device" "$model"
    if [[ -n $current || ${FULL:-} == 1 ]] && ! is_software "$device"; then
        check "$device serves the right answers" \
            on_few_threads python3 "$here/server.py" "$(sinter_serve)" "$(find_model f16 "$host")" "$device"
    fi
}

unfused() {
    SINTER_FUSION=0 "$@"
}

# The run -------------------------------------------------------------------------------------------------------------

check "the plugin exports only ggml_backend_init" exports_one_symbol
check "the strange host compiles" compile strange-host -rdynamic "$here/strange_host.c" -ldl
check "a program without ggml is refused" strange_host 0 "has no ggml_" none

if ! host=$("find_${current:+current_}host"); then
    skip "everything in llama.cpp: $(tail -n 1 "$work/setup.log")"
    finish
fi
# A host looks for its loadable back ends beside the program.
for library in "$host"/bin/libggml-cpu*.so; do
    [[ ! -f $library ]] || ln -sf "$library" "$files"
done
check "the tests compile against the host" compile_for_host
test_strange_hosts
check "an untested host keeps the ops whose meaning it changed" env SINTER_DEVICES=cpu "$files/changed-host" "$plugin"

if quantised=$(find_model q4_k_m "$host"); then
    check "the host's CPU records the baseline logits" on_few_threads record_baselines "$quantised"
else
    skip "the real model: $(tail -n 1 "$work/setup.log")"
fi
all_devices=$(SINTER_DEVICES=$back_ends list_devices)
check "by default, real GPUs or else the CPU are offered" offers_gpus_or_else_the_cpu
check "a missing device is explained" a_missing_device_is_explained
if [[ -d ${plugin%/*}/stand-ins ]]; then
    check "a card that fails its probe is left out" a_failed_card_is_left_out
    check "a census says why a card is left out" a_census_keeps_the_reason
    for awaited in queue event; do
        check "a lost device is logged at its $awaited, and reads as NaN" \
            on_stand_ins env SINTER_DEVICES=cuda "$files/lost-device" "$plugin" "$awaited"
    done
    test_three_cards
    [[ -z $quantised ]] || check "--fit fills two small cards" fits_two_small_cards "$(find_model f16 "$host")"
    [[ -z $quantised || (-z $current && ${FULL:-} != 1) ]] ||
        check "a warmed server compiles nothing" a_warmed_server_compiles_nothing "$quantised"
else
    skip "failing cards: make test-programs builds their stand-ins"
fi
check "versus checks and times a product" env SINTER_DEVICES=cpu "$files/versus" SINTER_CPU SINTER_CPU '^q8_0 x1$'
check "each refusal is logged once" each_refusal_is_logged_once
for device in SINTER_CPU SINTER_OPENCL0 SINTER_VULKAN0; do
    name=${device//[0-9]/}
    [[ ${back_ends^^} != *${name#SINTER_}* ]] || grep -q "^$device: " <<<"$all_devices" ||
        skip "$device: the plugin does not offer it; SINTER_LOG=info says why"
done

# Each copy is cut into chunks at other places, so its tokens are judged in other contexts.
cat "$here"/../../tools/sample.txt{,,,,,,,,} >"$files/text.txt"
for device in $(cut -d: -f1 <<<"$all_devices" | xargs); do
    name=${device#SINTER_}
    export SINTER_DEVICES=${name,,}
    graphs=1
    [[ ${FULL:-} == 1 ]] && graphs=20
    [[ $device == SINTER_CPU ]] && graphs=5000
    test_interface "$device" "$graphs"
    if [[ -n $quantised ]] && { [[ ${FULL:-} == 1 ]] || ! is_software "$device"; }; then
        test_model "$device"
    fi
done
test_several_devices
[[ -z $quantised ]] || test_splits "$quantised"
[[ -z $quantised ]] || check "sinter run places the models beside the main one" places_other_models "$quantised"
finish
