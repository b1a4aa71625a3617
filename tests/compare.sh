#!/usr/bin/env bash
# Tests `sinter compare` and `sinter doctor PROGRAM`: on a scripted llama.cpp, and in llama.cpp 1.0.
# usage: compare.sh BUILD        FULL=1 adds the older llama.cpp, and a device that really is wrong
# shellcheck disable=SC2317,SC2016  # the tests are called through `check`, and SPOIL is for another shell
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

unset OMP_WAIT_POLICY "${!LLAMA_ARG_@}"
mkdir "$scratch"/{scripted,temporary,empty}
export TMPDIR=$scratch/temporary CALLS=$scratch/calls LISTER=$build/test-tools-ggml
ln -s "$PWD/tests/tools/scripted_llama.sh" "$scratch/scripted/llama"
tiny=$scratch/tiny.gguf out=$scratch/out
echo GGUF >"$tiny"

# usage: gives STATUS PATTERN... -- COMMAND...     Each pattern must match a line of its output or errors.
gives() {
    local expected=$1 patterns=() status=0 pattern
    while shift && [[ $1 != -- ]]; do patterns+=("$1"); done
    : >"$CALLS"
    "${@:2}" >"$out" 2>"$scratch/errors" || status=$?
    cat "$scratch/errors" "$out"
    for pattern in "${patterns[@]}"; do
        cat "$out" "$scratch/errors" | grep -aE -- "$pattern" >/dev/null || { echo "no line matches $pattern" && return 1; }
    done
    same "$status" "$expected" && [[ -z $(ls -A "$TMPDIR") ]]
}

scripted() {
    DEVICES=${DEVICES-1CUDA0 1SINTER_CUDA0} "$build/sinter" compare --llama "$scratch/scripted" "$@"
}

# usage: with VARIABLE=VALUE COMMAND...
with() {
    export "${1?}"
    "${@:2}"
}

# usage: json_has EXPRESSION     The report is `r`.
json_has() {
    python3 -c 'import json, sys; r = json.load(open(sys.argv[1])); sys.exit(not eval(f"({sys.argv[2]})"))' "$out" "$1"
}

json_is_right() {
    gives 0 -- scripted --json "$tiny" && json_has 'r["cpu"] == "a \"n_gen\": 7 | <b>" and r["model"] == "tiny.gguf"
        and r["tokens_per_second"]["Prompt of 512"] == {"speed_up": 2, "host_flash_attention": False,
            "host": {"median": 150, "least": 140, "most": 200, "runs": 9},
            "sinter": {"median": 300, "least": 290, "most": 350, "runs": 9}}
        and r["predictions"]["generation"] == {"kl_divergence": 0.0012, "same_top_percent": 96.8}
        and r["gpu_memory_mib"] == {"host": 2800, "sinter": 3000} and r["peak_ram_mib"]["sinter"] > 0'
}

runs_in_order() {
    gives 0 -- scripted --rounds 2 --users 0 "$tiny" && same "$(sed 's/ -m .*//' "$CALLS" | paste -sd,)" \
        "perplexity,plugin perplexity,plugin perplexity,plugin warm bench,bench,bench,plugin bench,bench,bench,plugin bench"
}

only_our_cpu_gets_resting_threads() {
    DEVICES=1SINTER_CPU gives 0 'CPU back end has: SSE3 AVX2$' -- scripted "$tiny" &&
        same "$(grep -c passive "$CALLS")" "$(grep -c SINTER_CPU "$CALLS")" && ! grep warm.bench "$CALLS"
}

# usage: chooses DEVICES OURS THEIRS OPTIONS...
chooses() {
    DEVICES=$1 gives 0 "^Sinter runs on: $2$" "^The host runs on: $3$" -- scripted --rounds 1 "${@:4}" "$tiny"
}

passes_flags_on() {
    chooses '1CUDA0 1CUDA1 1SINTER_CUDA0 1SINTER_CUDA1' SINTER_CUDA0,SINTER_CUDA1 CUDA0,CUDA1 &&
        grep -q '^bench .* -dev CUDA0/CUDA1 -ngl 999 ' "$CALLS" && grep -q '^perplexity .* -dev CUDA0,CUDA1 ' "$CALLS" &&
        gives 0 '^Flags: -ngl 3 -ctk q8_0$' -- scripted "$tiny" -- -ngl 3 -ctk q8_0 &&
        ! grep -v ' -ngl 3 -ctk q8_0 ' "$CALLS" && ! grep 999 "$CALLS"
}

# usage: times_nothing DIVERGENCE
times_nothing() {
    SPOIL='[[ $words != *"-ub 1 "* ]] || divergence='$1 gives 1 'Predictions: DIFFER' 'nothing was timed' -- scripted "$tiny" &&
        ! grep bench "$CALLS"
}

names_declined_ops() {
    SPOIL='echo "sinter: declined FOO: FOO($RANDOM): too odd"; echo "sinter: declined BAR: new"' \
        gives 0 -- scripted --json "$tiny" && json_has 'r["left_to_host"] == ["FOO: too odd", "BAR: new"]'
}

takes_an_awkward_name() {
    local model="$scratch/é, <i>|.gguf"
    cp "$tiny" "$model" &&
        SPOIL='[[ $3 != *,* && $(<"$3") == GGUF ]] || exit 3' gives 0 '^- Model: é, ' -- scripted --markdown "$model" &&
        ! grep -F '<i>|' "$out" && [[ -f $model ]]
}

test_scripted() {
    check "the figures, against the host's faster attention" gives 0 'Predictions: agree' 'Left to the host: nothing' \
        '^Prompt of 512, tokens/s +150.0 \(140.0 to 200.0\) +300.0 \(290.0 to 350.0\) +2.00$' \
        '^Generation of 128 at depth 4096, tokens/s +30.0 .* 3.00$' '^Generation for 8 users, .* 250.0 .* 500.0 .* 2.00$' \
        '^GPU memory in use, MiB +2800 +3000$' '^sinter: \[23/23\] timing' -- scripted "$tiny"
    check "in Markdown" gives 0 '^\|---\|' '^\| Prompt of 512, tokens/s \| 150.0 .* \| 2.00 \|$' -- scripted --markdown "$tiny"
    check "in JSON" json_is_right
    check "it checks, warms, and then takes turns" runs_in_order
    check "the host's threads wait as usual" only_our_cpu_gets_resting_threads
    check "the host's first back end is its best" chooses '1CUDA0 1Vulkan0 1Vulkan1 1SINTER_CUDA0 1SINTER_CUDA1' 'SINTER_.*' CUDA0
    check "but not an integrated GPU" chooses '2Vulkan0 1Vulkan1 1SINTER_CUDA0 2SINTER_VULKAN0' SINTER_CUDA0 Vulkan1
    check "a GPU counts though Sinter cannot use it" chooses '1CUDA0 1SINTER_CPU' SINTER_CPU CUDA0
    check "unless the CPU was asked for" chooses '1CUDA0 1SINTER_CPU' SINTER_CPU CPU -b CPU
    check "a device as people type it" chooses '1CUDA0 1Vulkan0 1SINTER_CUDA0' SINTER_CUDA0 Vulkan0 --against ' vulkan'
    check "an unknown one" gives 1 "no GPU 'metal' of its own; it has CUDA0,CPU$" -- scripted --against metal "$tiny"
    check "devices and flags reach each program" passes_flags_on
    check "a wrong device is not timed" times_nothing 0.031
    check "nor one that gives NaN" times_nothing -nan
    check "an op left to the host is named once" names_declined_ops
    check "the host may need flash attention" with SPOIL='[[ $words != *" -fa 0 "* ]] || exit 1' \
        gives 0 '^Prompt .* 3.00$' -- scripted "$tiny"
    check "any other failure is shown" with SPOIL='[[ $words != *SINTER*-npl* ]] || { echo why; exit 4; }' \
        gives 1 '^    why$' 'warming SINTER_CUDA0: .* status 4$' -- scripted "$tiny"
    check "as is output without figures" with SPOIL='exit 0' gives 1 'printed no rates' -- scripted --no-check "$tiny"
    check "an interruption leaves no files" with SPOIL='[[ $words != *" -fa 0 "* ]] || { kill $PPID; sleep 9; }' \
        gives 1 'stopped by a signal' -- scripted "$tiny"
    check "a model's name may have a comma" takes_an_awkward_name
    check "a host that gets no device" with DEVICES=1CUDA0 gives 1 'got no device from Sinter' -- scripted "$tiny"
    check "no llama.cpp" gives 1 'not on PATH' -- env PATH="$scratch/empty" "$build/sinter" compare "$tiny"
    check "no model" gives 1 'cannot read none.gguf: No such' -- scripted none.gguf
    check "a folder" gives 1 'Is a directory' -- scripted "$scratch"
    check "another file" gives 1 'not a GGUF file' -- scripted README.md
    check "a bad list" gives 2 "not '1,,2'" -- scripted -p 1,,2 "$tiny"
    check "a flag that is the comparison's" gives 2 'fa is set by the comparison' -- scripted "$tiny" -- -fa 0
}

doctor() {
    SINTER_DEVICES=cpu "$build/sinter" doctor "$@"
}

# usage: doctor_on_python SOURCE     The source is that of a package.
doctor_on_python() {
    mkdir -p "$scratch/packages" && echo "$1" >"$scratch/packages/_pywhispercpp.py" &&
        python3 -m venv --without-pip "$scratch/venv" && PYTHONPATH=$scratch/packages doctor "$scratch/venv/bin/python"
}

test_doctor() {
    check "the doctor says that it tried no host" gives 0 'untried: name a program' -- doctor
    check "a host that gets no device is unhealthy" with DEVICES=1CUDA0 gives 1 'works: false' '^healthy: false' \
        '^problem: .* got no device' -- doctor "$scratch/scripted/llama"
    check "as is one that loads no plugin" gives 1 '^problem: .*did not load the plugin' -- doctor --host sd true
    check "and one that is missing" gives 1 '^problem: cannot run ./none' -- doctor ./none
    check "a Python package that cannot be served" gives 1 '^  pywhispercpp:' 'Unavailable: .* linked statically' -- \
        doctor_on_python '__file__ = "libm.so.6"'
    check "one that is broken" gives 1 '^      OSError: no such library$' -- doctor_on_python 'raise OSError("no such library")'
    check "a Python without any" gives 1 'has none of llama-cpp-python' -- doctor "$scratch/venv/bin/python"
}

real() {
    "$build/sinter" compare -b cpu -t 1 -p 8 -n 2 -r 1 --rounds 1 --users 2 "$@" "$model"
}

# usage: times_a_right_device FOLDER GGML
times_a_right_device() {
    local figures='( +[0-9.]+ \([0-9.]+ to [0-9.]+\)){2} +[0-9.]+$'
    PATH=$1:$PATH gives 0 "^ggml: $2" '^Predictions: agree' '^Left to the host: nothing' '^Peak RAM, MiB +[0-9]+ +[0-9]+$' \
        "^Prompt of 8, tokens/s$figures" "^Generation of 2, tokens/s$figures" "^Generation for 2 users, tokens/s$figures" -- real
}

# A host that turns positions at another rate, only when it is decoding on Sinter.
refuses_a_wrong_device() {
    mkdir "$scratch/wrong" && ln -s "$host/bin/llama" "$scratch/wrong" && cat >"$scratch/wrong/llama-perplexity" <<END
#!/bin/sh
case "\$*" in *SINTER_CPU*"-ub 1 "*) set -- "\$@" --rope-freq-base 10000 ;; esac
exec "$host/bin/llama-perplexity" "\$@"
END
    chmod +x "$scratch/wrong/llama-perplexity"
    gives 1 'nothing was timed' -- real --llama "$scratch/wrong" --json &&
        json_has 'r["predictions"]["prompt"]["kl_divergence"] < 0.03 < r["predictions"]["generation"]["kl_divergence"]'
}

test_scripted
test_doctor
if ! host=$(find_current_host) || ! model=$(find_model q4_k_m "$host"); then
    skip "llama.cpp 1.0" "$(tail -n 1 "$work/setup.log")"
    finish
fi
for program in llama llama-server; do
    check "the doctor examines $program" gives 0 'ggml: 1\.0\.' 'devices: SINTER_CPU$' 'works: true' -- doctor "$host/bin/$program"
done
check "a right device is timed" times_a_right_device "$host/bin" '1\.0\.'
if [[ ${FULL:-} == 1 ]]; then
    check "a wrong device is not" refuses_a_wrong_device
    check "so is one in the older llama.cpp" times_a_right_device "$(find_host)/bin" '[0-9]'
fi
finish
