#!/usr/bin/env bash
# Tests `sinter run`, `warm`, `tune`, `explain` and `bench`, and the variables that explain, profile and check inside a host.
# usage: run.sh BUILD        FULL=1 adds OpenCL, and LLAMA_PREFIX a real llama.cpp
# shellcheck disable=SC2317 # functions are called through check
set -uo pipefail
build=$(realpath "$1")
reports=(python3 "$(realpath "$(dirname "$0")")/reports.py")
sinter=$build/sinter
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
unset SINTER_{DEVICES,EXPLAIN,PROFILE,TRACE,CHECK,FUSION,EXPERTS} GGML_BACKEND_PATH {LLAMA,WHISPER}_ARG_DEVICE
unset "${!LLAMA_ARG_@}" MTMD_BACKEND_DEVICE OMP_WAIT_POLICY
export XDG_CONFIG_HOME=$work/config
passed=0 failed=0 skipped=0
# shellcheck disable=SC2016 # the name must reach the program as it is written
name=$'"]; <b>&lt;\\N %s%n $(x)\n\xc3\xa9 \xff\\'
stand_ins=(LD_LIBRARY_PATH="$build/stand-ins/driver:$build/stand-ins/13000" SINTER_CACHE_DIR="$work/stand-in-cache")

check() {
    : >out 2>err
    if "${@:2}"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "$1: FAIL"
        tail -n 8 out err | sed 's/^/    /'
    fi
}

# usage: gives STATUS OUT ERR [VARIABLE=VALUE...] COMMAND...     An empty pattern means an empty stream.
gives() {
    local status=0
    env "${@:4}" >out 2>err || status=$?
    ((status == $1)) && matches "$2" out && matches "$3" err
}

matches() {
    if [[ $1 ]]; then grep -Eq -- "$1" "$2"; else [[ ! -s $2 ]]; fi
}

# usage: inspected DEVICE ERR VARIABLE=VALUE...     The results must be those of a plain run, bit for bit.
inspected() {
    gives 0 . "$2" "${@:3}" "$build/test-tools-host" "$1" "$name" && cmp -s out "$1.plain"
}

profiles() {
    inspected "$1" "" SINTER_PROFILE=table.json SINTER_TRACE=trace.json &&
        "${reports[@]}" profile table.json trace.json "$name"
}

inside_a_host() {
    check "$1: silent unless asked" gives 0 . "" "$build/test-tools-host" "$1" "$name"
    cp out "$1.plain"
    check "$1: profile and trace" profiles "$1"
    check "$1: check" inspected "$1" 'check: 0 of 15 groups differ' SINTER_CHECK=1
    check "$1: check once" inspected "$1" 'check: 0 of 5 groups differ' SINTER_CHECK=once
}

# Every quoted string must be closed, and the name must not have made a statement of its own.
graphviz_keeps_names() {
    inspected cpu "" SINTER_EXPLAIN=plan.dot && grep -Fq '&#38;lt;\\N' plan.dot &&
        [[ $(sed -E 's/"([^"\\]|\\.)*"//g' plan.dot | grep -Ecx '  g[0-4]( -> g[1-4])? \[label=\];') == 9 ]] &&
        { ! command -v dot >/dev/null || dot -Tsvg plan.dot >out; }
}

words_are_switches() {
    local word
    for word in 0 off False NO; do
        inspected cpu "" SINTER_{EXPLAIN,PROFILE,TRACE,CHECK,LOG}=$word && [[ ! -e $word ]] &&
            gives 0 . 'fusion is off' SINTER_FUSION=$word SINTER_EXPLAIN=1 "$build/test-tools-host" cpu x || return 1
    done
    for word in 1 on True YES; do
        inspected cpu 'total ms' SINTER_PROFILE=$word && [[ ! -e $word ]] &&
            inspected cpu 'planned .* as 5 groups' SINTER_{LOG,FUSION}=$word || return 1
    done
}

outputs() {
    check "a table" inspected cpu " 6 .* mat-vec: MUL_MAT 'layer-\*'$" SINTER_PROFILE=1
    check "an explanation" inspected cpu 'not fused with group 0: its input is not' SINTER_EXPLAIN=1
    check "a name stays on its line" inspected cpu "\(x\)\\\\x0a.* \\\\xff" SINTER_EXPLAIN=1
    check "an explanation in JSON" inspected cpu "" SINTER_EXPLAIN=plan.json
    check "its contents" "${reports[@]}" explanation plan.json "$name"
    check "an explanation in Graphviz" graphviz_keeps_names
    check "words for on and off" words_are_switches
    check "an empty value is none" inspected cpu "" SINTER_{EXPLAIN,PROFILE,TRACE,CHECK,LOG,FUSION}=
    check "a bad path" inspected cpu 'SINTER_TRACE: cannot write no/trace' SINTER_TRACE=no/trace
    check "a full disk" inspected cpu 'incomplete: No space' SINTER_TRACE=/dev/full
}

# The stand-in's kernels take a millisecond each by its clock, and all compute the wrong thing.
on_the_cuda_stand_in() {
    local host=("$build/test-tools-host" cuda0 "$name")
    check "cuda: profile" gives 0 . "" "${stand_ins[@]}" SINTER_PROFILE=table.json SINTER_TRACE=trace.json "${host[@]}"
    check "cuda: its times" "${reports[@]}" profile table.json trace.json "$name" 1000
    check "cuda: check" gives 0 . "first difference: cuda0, group 0: MUL_MAT 'layer-0'" "${stand_ins[@]}" \
        SINTER_CHECK=once "${host[@]}"
    export STAND_IN_NAME='=card, "<&>"'
    # The stand-in for cuBLASLt would really compute the large product that finds the card's ceiling.
    check "bench times no wrong result" gives 1 FAILED '1 of 1 cases failed' "${stand_ins[@]}" SINTER_CUBLAS=0 \
        "$sinter" bench -b cuda0 -o RMS_NORM_MUL --csv --svg chart.svg
    cp out table.csv
    check "a card's name stays text" "${reports[@]}" wrong_bench table.csv chart.svg
    unset STAND_IN_NAME
    check "a group's source" gives 0 'sinter_kernel' "" "${stand_ins[@]}" "$sinter" explain -b cuda0 --source 0 CHAIN
    check "a group's configuration" gives 0 'candidate 0 of .*: matvec type=q4_K m=2048 n=1 k=2048 batch=1: quantised .*threads=512' \
        "" "${stand_ins[@]}" "$sinter" explain -b cuda0 MUL_MAT_ADD
    check "a forced configuration" gives 0 '"config": "matvec .* threads=256 ' "" \
        "${stand_ins[@]}" "$sinter" explain -b cuda0 --json --config 'Matvec: threads = 256' MUL_MAT_ADD
    check "a malformed configuration" gives 1 "" "SINTER_CONFIG: a configuration has no field 'tile'" \
        "${stand_ins[@]}" "$sinter" explain -b cuda0 --config tile=64 MUL_MAT_ADD
    check "no such group" gives 1 "" 'are 0 to 0' "${stand_ins[@]}" "$sinter" explain -b cuda0 --source 1 CHAIN
}

# usage: miscompiled SED_SCRIPT FIRST     Exactly one group must differ in each run, though later ones read its result.
miscompiled() {
    mkdir -p bin && rm -rf wrong-cache
    printf '#!/bin/bash\nsed %q | %q "$@"\n' "$1" "$(command -v glslc)" >bin/glslc && chmod +x bin/glslc
    gives 0 . "first difference: vulkan0, $2" PATH="$work/bin:$PATH" SINTER_CACHE_DIR=wrong-cache SINTER_CHECK=1 \
        "$build/test-tools-host" vulkan0 act && grep -q 'check: 3 of 15 groups differ' err
}

wrong_kernels() {
    check "a wrong activation is named" miscompiled 's/expf(-(x))/expf(-(2.0f * x))/' "group 2: SILU 'act'"
    check "a wrong row of a large cache is named" miscompiled 's/ tanhf(x)/ 0.9f * tanhf(x)/' "group 3: SET_ROWS 'cache'"
}

as_people_type() {
    local name
    for name in CPU SINTER_CPU sinter_cpu $' Cpu\r'; do
        check "the device '$name'" gives 0 '^cpu: 0.632456' "" env SINTER_DEVICES="$name" "$build/rms_norm_mul" "$name"
    done
    check "a suite's names" gives 0 '^1 passed, 0 failed' "" "$build/test-backend-ops" --device SINTER_CPU -o neg --shard 1/99
    check "a benchmark's names" gives 0 'MAT_VEC.w=q4_K' "" "$sinter" bench --list -o 'chain, mat_vec' -p Q4_k
    check "--device" gives 0 'launch of' "" "${stand_ins[@]}" "$sinter" explain --device Sinter_CUDA0 chain
    check "a variant" gives 0 '^cpu: 0.632456' "" env SINTER_CPU_VARIANT=Portable "$build/rms_norm_mul" cpu
    check "an unknown variant" gives 1 "" 'not one of amx, avx512, avx2' \
        env SINTER_CPU_VARIANT=avx3 SINTER_DEVICES=cpu,vulkan "$build/rms_norm_mul"
    check "a quiet level" test -z "$(SINTER_LOG=Error "$build/rms_norm_mul" cpu 2>&1 >/dev/null)"
    check "an unknown value" gives 0 '^cpu' "SINTER_FUSION is 'of', .*: 0 off false no" \
        env SINTER_FUSION=of "$build/rms_norm_mul" cpu
}

explain_command() {
    check "explain" gives 0 '19 nodes in 5 groups' "" "$sinter" explain LLAMA_LAYER
    check "a model of shared layers" gives 0 '608 nodes in 160 groups' "" "$sinter" explain -p layers=32 PLAN
    check "explain unfused" gives 0 'not fused with group 0: fusion is off' "" "$sinter" explain --unfused CHAIN
    check "explain in Graphviz" gives 0 'g0 -> g1 \[label="' "" "$sinter" explain --dot LLAMA_LAYER
    check "explain the benchmarks" gives 0 . "" "$sinter" explain --json "$("$sinter" bench --list | paste -sd,)"
    cp out cases.json
    check "each is JSON" gives 0 . "" python3 -m json.tool --json-lines cases.json
    check "explain no case" gives 1 "" 'no case matches' "$sinter" explain NO_SUCH_OP
    check "the CPU has no source" gives 1 "" 'no generated source' "$sinter" explain -b cpu --source 0 CHAIN
}

# usage: refuses_to_compare CONTENTS ERR
refuses_to_compare() {
    printf %s "$1" >old.json && gives 1 "" "$2" "$sinter" bench -b cpu --compare old.json
}

bench_command() {
    local case='RMS_NORM_MUL(width=2048,tokens=1)'
    echo '[{"us": 2e0, "note": "\"", "case": "'"$case"'", "device": "cpu"}, {"device": "cpu", "case": "x", "us": 9}]' >old.json
    check "bench" gives 0 . '^\[1/1\] cpu: RMS_NORM_MUL' \
        "$sinter" bench -b cpu -o "$case" --json --svg chart.svg --compare old.json --progress
    cp out new.json
    check "its figures" "${reports[@]}" bench new.json chart.svg
    check "Markdown, against its own JSON" gives 0 '^\| RMS_NORM_MUL.* \| +[-+][0-9]+% \|$' "" \
        "$sinter" bench -b cpu -o "$case" --markdown --compare new.json
    check "names are distinct" test -z "$("$sinter" bench --full --list | sort | uniq -d)"
    check "a truncated file" refuses_to_compare "$(head -c 300 new.json)" 'cut short'
    check "a foreign file" refuses_to_compare '{"a": [1]}' 'holds no times'
    check "a deep file" refuses_to_compare "$(printf '[%.0s' {1..99})" 'too deeply'
    check "a bad chart path" gives 1 "" 'cannot write no/chart' "$sinter" bench -b cpu --svg no/chart
    check "bench no case" gives 1 "" 'no case matches' "$sinter" bench -b cpu -o NO_SUCH_OP
    check "one mistaken name among others" gives 1 "" "no case matches 'CHIAN'" "$sinter" bench --list -o "$case,CHIAN,DIT"
    check "each name is sought in the full list if need be" test "$("$sinter" bench --list -o PLAN,RMS_NORM_MUL | xargs)" = \
        "$case PLAN(nodes=10000) PLAN(nodes=100000) PLAN(layers=32,width=4096,tokens=8)"
    check "a bad pattern" gives 1 "" 'not a regular expression' "$sinter" bench -p '('
    check "a bad device" gives 1 "" "no device 'abacus'" "$sinter" bench -b cpu,abacus
    ((${FULL:-0} == 0)) || check "every method" gives 0 PLAN "" "$sinter" bench -b cpu -o HOST,PLAN
}

dry_run_repeats() {
    gives 0 . running "$sinter" run --dry-run ./sd-cli "$name" "it's" "" && sh out >again &&
        gives 0 . running "$sinter" run ./sd-cli "$name" "it's" "" && cmp -s out again
}

# usage: says_only ERR [VARIABLE=VALUE...] COMMAND...
says_only() {
    gives 0 . "$@" && (($(wc -l <err) == 1))
}

idle_threads() {
    local dry=("$sinter" run --dry-run) passive='^OMP_WAIT_POLICY=passive '
    check "a host's threads sleep beside the CPU device" gives 0 "$passive" "" "${dry[@]}" ./llama-cli -dev SINTER_CPU
    check "also if a variable names it" gives 0 "$passive" "" LLAMA_ARG_DEVICE=SINTER_CPU "${dry[@]}" ./llama-cli
    check "or nothing does" gives 0 "$passive" running DEVICES=1SINTER_CPU "${dry[@]}" ./whisper-cli
    check "or the host is unknown" gives 0 "$passive" 'not a known host' "${dry[@]}" ./other -b SINTER_CPU
    check "but not for a prompt" gives 0 '^GGML_BACKEND_PATH=' running "${dry[@]}" ./llama-cli -p SINTER_CPU
    check "nor against the user's choice" gives 0 '^OMP_WAIT_POLICY=active ' "" OMP_WAIT_POLICY=active \
        "${dry[@]}" ./llama-cli -dev SINTER_CPU
}

experts() {
    local dry=("$sinter" run --dry-run)
    check "a card's run takes the host's experts" gives 0 ' SINTER_EXPERTS=1 ' "" "${dry[@]}" ./llama-cli -dev SINTER_CUDA0
    check "unless the user declines" gives 0 ' SINTER_EXPERTS=0 ' "" SINTER_EXPERTS=0 \
        "${dry[@]}" ./llama-cli -dev SINTER_CUDA0
}

subcommands() {
    local word run=("$sinter" run)
    for word in serve server cli client completion complete batched-bench fit-params perplexity yet-to-come; do
        check "llama $word" gives 0 "^<$word><--device><SINTER_CUDA0,SINTER_CUDA1><-m>$" running "${run[@]}" ./llama $word -m
    done
    check "a mistaken subcommand" gives 1 "" 'llama srve --list-devices. did not load' -u DEVICES "${run[@]}" ./llama srve
    check "llama bench" gives 0 '^<bench><--device><SINTER_CUDA0/SINTER_CUDA1>$' running "${run[@]}" ./llama bench
    check "llama under another name" gives 0 '^<serve><--device>' running "${run[@]}" --host llama ./other serve
    check "a script's own argument" gives 0 '^<--device><[^>]*><a.gguf>$' running "${run[@]}" --host llama ./other a.gguf
    check "an older program named llama" gives 0 '^<--device><[^>]*><-m>$' running "${run[@]}" ./llama -m
    for word in quantize download get update version --version licenses credits help --help; do
        check "llama $word needs no device" gives 0 "^<$word><x>$" "" "${run[@]}" ./llama $word x
    done
    check "nor does llama alone" gives 0 '^$' "" "${run[@]}" ./llama
    check "nor llama-quantize" gives 0 '^<serve>$' "" "${run[@]}" ./llama-quantize serve
    check "nor a server's client" gives 0 '^<cli><--server-base><x>$' "" "${run[@]}" ./llama cli --server-base x
    check "llama-simple takes no flag" gives 0 '^<-m>$' 'has no flag for devices' "${run[@]}" ./llama-simple -m
    check "RPC servers would go unused" gives 0 . 'RPC servers are used only if' "${run[@]}" ./llama cli --rpc x
}

integrated_gpus() {
    local run=("$sinter" run) mixed='2SINTER_VULKAN0 1SINTER_VULKAN1'
    check "an integrated GPU gets no layers beside a card" says_only 'on SINTER_VULKAN1$' DEVICES="$mixed" \
        "${run[@]}" -b vulkan ./llama-cli
    check "unless it is named" says_only 'on SINTER_VULKAN0,SINTER_VULKAN1$' DEVICES="$mixed" \
        "${run[@]}" -b vulkan0,vulkan1 ./llama-cli
    check "or the card is not Sinter's" says_only 'on SINTER_VULKAN0$' DEVICES='1CUDA0 2SINTER_VULKAN0' "${run[@]}" ./llama-cli
    check "whisper.cpp gets the card" gives 0 '^<--device><1>' running DEVICES="$mixed" HELP=--device "${run[@]}" ./whisper-cli
}

# usage: would_run AFTER_THE_PLUGIN [VARIABLE=VALUE...] -- ARGUMENTS...     A, B and AB stand for Sinter's devices.
would_run() {
    local expected=$1 variables=()
    while shift && [[ $1 != -- ]]; do variables+=("$1"); done
    env "${variables[@]}" "$sinter" run --dry-run ./llama "${@:2}" >out 2>err &&
        [[ $(sed 's/^GGML_BACKEND_PATH=[^ ]* //; s/SINTER_EXPERTS=1 //; s/SINTER_CUDA0/A/g; s/SINTER_CUDA1/B/g; s/A,B/AB/g' \
            out) == "$expected" ]]
}

other_models() {
    local vision=MTMD_BACKEND_DEVICE old=$'HELP=\n--device-draft X\n-x follows' flag
    local new=$'HELP=\n--device-draft X (default:\n   follows --device)\n--mmproj-device X follows --device'
    check "a draft is placed" would_run "$vision=A ./llama cli --device AB -md d --device-draft AB" "$old" -- cli -md d
    check "also if a variable names it" would_run "$vision=A ./llama cli --device AB --device-draft AB" "$old" \
        LLAMA_ARG_SPEC_DRAFT_MODEL=d -- cli
    check "or its flag has an underscore" would_run "$vision=A ./llama cli --device AB --model_draft d --device-draft AB" \
        "$old" -- cli --model_draft d
    check "both follow the user's device" would_run "$vision=B ./llama cli -dev B -md d --device-draft B" "$old" \
        -- cli -dev SINTER_CUDA1 -md d
    check "but not off Sinter" would_run "./llama cli -dev none -md d" "$old" -- cli -dev none -md d
    check "the user's draft device" would_run "$vision=A ./llama cli --device AB -md d -devd none" "$old" \
        -- cli -md d -devd none
    check "a host that places both itself" would_run "./llama cli --device AB -md d" "$new" -- cli -md d
    check "a program without drafts" would_run "$vision=A ./llama cli --device AB -md d" -- cli -md d
    check "the user's encoder variable" would_run "$vision=CUDA0 ./llama cli --device AB" $vision=CUDA0 -- cli
    for flag in '-mmdev none' --no-mmproj-offload; do
        # shellcheck disable=SC2086 # a flag and its value
        check "the user's $flag" would_run "./llama cli --device AB $flag" -- cli $flag
    done
    check "an encoder kept off by variable" would_run "./llama cli --device AB" LLAMA_ARG_MMPROJ_OFFLOAD=off -- cli

    printf '[one]\nmodel-draft = d\n' >a.ini
    check "a router's presets may choose otherwise" would_run "LLAMA_ARG_DEVICE=AB ./llama serve --models-preset a.ini" \
        "$new" -- serve --models-preset a.ini
    check "an older router's drafts" would_run "LLAMA_ARG_DEVICE=AB $vision=A ./llama serve --device-draft AB" "$old" \
        LLAMA_ARG_MODELS_PRESET=a.ini -- serve
    echo 'devd = none' >>a.ini
    check "a preset's draft device" would_run "LLAMA_ARG_DEVICE=AB $vision=A ./llama serve" "$old" \
        LLAMA_ARG_MODELS_PRESET=a.ini -- serve

    mkdir -p config/llama.cpp
    printf '; device = none\n[*]\n dev=SINTER_CUDA1 # b\nmmproj-offload = false\n[one]\ndevice = none' >config/llama.cpp/config.ini
    check "the user's configuration" would_run "./llama cli --device B" -- cli
    echo 'device = CUDA0' >config/llama.cpp/config.ini
    check "one that is not Sinter's" gives 0 '^<cli>$' "'CUDA0', which is not" "$sinter" run ./llama cli
    rm -r config
}

# usage: signalled SIGNAL STATUS SCRIPT     The script says when it is ready, with its process's id.
# A signal that this shell ignores, as under nohup, would never end the program.
signalled() {
    local status=0 checker program
    mkfifo ready
    env --default-signal "$sinter" run --check sh -c "$3"'; echo $$ >ready; while :; do sleep 0.1; done' >out 2>err &
    checker=$!
    read -r program <ready && rm ready && kill "-$1" "$checker"
    wait "$checker" 2>>err || status=$?
    for _ in {1..50}; do
        grep -qs '^State:.[^Z]' "/proc/$program/status" || return $((status != $2))
        sleep 0.1
    done
    kill "$program" && false
}

checked_runs() {
    local run=(TMPDIR="$work/temporary" "$sinter" run --check=once) program=$build/test-tools-host status
    mkdir temporary
    check "a sound run passes" gives 0 . 'check: 0 of' "${run[@]}" "$program" cpu x
    check "a fault fails it" gives 1 . 'results that differ' "${stand_ins[@]}" "${run[@]}" "$program" cuda0 x
    # shellcheck disable=SC2016 # for the inner shell
    for status in 0 7; do
        check "a child's fault, and status $status" gives $((status ? status : 1)) . 'results that differ' \
            "${stand_ins[@]}" "${run[@]}" sh -c '"$0" cuda0 x; exit "$1"' "$program" $status
    done
    check "a checked program that is missing" gives 1 "" 'cannot run ./none: No such' "${run[@]}" ./none
    check "nothing is left behind" rmdir temporary
    check "a signal is passed on" signalled TERM 9 'trap "exit 9" TERM'
    check "and ends the run as it ends the program" signalled HUP 129 :
    TMPDIR=$work check "a killed run takes the program with it" signalled KILL 137 :
}

# usage: is_idle WHY ARGUMENTS...     The line may follow the program's end, so a pipe waits for it.
is_idle() {
    mkdir idle && IDLE=1 TMPDIR=$work/idle "$sinter" run "${@:2}" 2>&1 >out | cat >err && rmdir idle &&
        (($(grep -c 'computed nothing' err) == 1)) && matches "computed nothing on Sinter: $1" err
}

idle_programs() {
    check "a host that computes nothing" is_idle 'it never loaded the plugin' ./llama-cli
    check "another program that computes nothing" is_idle 'it never loaded the plugin' true
    check "Python is a known host" says_only 'python3 computed nothing' "$sinter" run python3 -c 'print(1)'
    check "another program's exit status" gives 7 . 'not a known host' "$sinter" run ./other fail
    check "a host keeps the command's process id" keeps_process_id
}

# shellcheck disable=SC2016 # for the inner shells
keeps_process_id() {
    printf '#!/bin/sh\necho $$\n' >llama-id && chmod +x llama-id &&
        sh -c 'echo $$; exec "$0" run ./llama-id -dev SINTER_CPU' "$sinter" 2>&1 | grep -x '[0-9]*' >out &&
        [[ $(uniq -c out) =~ ^\ +2\ [0-9]+$ ]]
}

run_command() {
    local program run=("$sinter" run)
    for program in llama llama-{cli,bench,quantize,simple} sd-cli whisper-cli other; do
        ln -s "$build/test-tools-ggml" "$program"
    done
    export DEVICES='1CUDA0 3BLAS 2Vulkan0 0CPU 1SINTER_CUDA0 1SINTER_CUDA1'
    check "llama.cpp" gives 0 '^<--device><SINTER_CUDA0,SINTER_CUDA1><-m><a b><--help>$' running \
        "${run[@]}" ./llama-cli -m 'a b' --help
    check "llama-bench" gives 0 '^<--device><SINTER_CUDA0/SINTER_CUDA1>$' running "${run[@]}" ./llama-bench
    check "stable-diffusion.cpp" gives 0 '^<--backend><SINTER_CUDA0>$' running "${run[@]}" ./sd-cli
    check "whisper.cpp counts GPUs" gives 0 '^<--device><2><a.wav>' 'on SINTER_CUDA0$' HELP=--device \
        "${run[@]}" ./whisper-cli a.wav
    check "whisper.cpp with no flag" gives 1 "" 'has no --device flag' "${run[@]}" ./whisper-cli
    check "whisper.cpp needs no flag" gives 0 '^<a.wav>$' running DEVICES=1SINTER_CPU "${run[@]}" ./whisper-cli a.wav
    check "the user's number" gives 0 '^<-dev><3>' 'on SINTER_CUDA1$' HELP=--device "${run[@]}" ./whisper-cli -dev 3
    check "the user's other number" gives 0 '^<-dev><1>$' 'not one of' "${run[@]}" ./whisper-cli -dev 1
    check "the user's device" gives 0 '^<-dev><SINTER_CUDA1>$' "" "${run[@]}" ./llama-cli -dev SINTER_CUDA1
    check "the user's variable" gives 0 '^<-m>$' "'CUDA0', which is not" LLAMA_ARG_DEVICE=CUDA0 "${run[@]}" ./llama-cli -m
    check "no layers" gives 0 . 'off GPUs' "${run[@]}" ./llama-cli -ngl 0
    check "no layers, by variable" gives 0 . 'off GPUs' LLAMA_ARG_N_GPU_LAYERS=0 "${run[@]}" ./llama-cli
    check "a device left out" gives 0 . 'sinter: cuda2 is left out: why$' HELP='sinter: cuda2 is left out: why' \
        "${run[@]}" ./llama-cli
    check "a GPU that only the host can use" gives 0 . 'has a GPU, but' DEVICES='1CUDA0 1SINTER_CPU' "${run[@]}" ./llama-cli
    check "unless the CPU was asked for" says_only 'on SINTER_CPU$' DEVICES='1CUDA0 1SINTER_CPU' "${run[@]}" -b cpu ./llama-cli
    check "a back end that is offered" says_only 'on SINTER_CUDA0,' "${run[@]}" -b cuda ./llama-cli
    check "one device of two is missing" gives 0 . "no device 'abacus'" "${run[@]}" -b cuda0,abacus ./llama-cli
    check "the only device is missing" gives 1 "" "no device 'gpu': names are like cpu" DEVICES=0CPU "${run[@]}" -b GPU ./llama-cli
    check "the program's exit status" gives 7 . running "${run[@]}" ./llama-cli fail
    check "a host that ignores the plugin" gives 1 "" 'GGML_BACKEND_DL' -u DEVICES "${run[@]}" ./sd-cli
    check "a host that gets no device" gives 1 "" 'sinter: a reason' DEVICES=1CUDA0 HELP='sinter: a reason' "${run[@]}" ./llama-cli
    printf '#!/bin/sh\nkill $$\n' >llama-crash && chmod +x llama-crash
    check "a host that crashes" gives 1 "" 'ended by a signal \(Terminated\)' "${run[@]}" ./llama-crash
    check "an unknown program" gives 0 '^<-x>$' 'not a known host' "${run[@]}" ./other -x
    check "a named host" gives 0 '^<--backend>' running "${run[@]}" --host sd ./other
    check "no such program" gives 1 "" 'cannot run llama-none: No such' "${run[@]}" llama-none
    check "a dry run is a shell command" dry_run_repeats
    check "a dry run in JSON" gives 0 . running "${run[@]}" --check=once --json ./sd-cli '"\ é'
    cp out command.json
    check "its contents" "${reports[@]}" dry_run command.json --backend SINTER_CUDA0 '"\ é'
    mkdir -p prefix/{bin,lib} && cp "$sinter" prefix/bin && ln -s prefix/bin/sinter linked
    check "no plugin" gives 1 "" 'libggml-sinter.so is not in' ./linked run ./llama-cli
    cp "$build/libggml-sinter.so" prefix/lib
    check "an installed plugin" gives 0 '=/.*/prefix/lib/libggml-sinter.so ' running ./linked run --dry-run ./llama-cli
    idle_threads
    experts
    idle_programs
    subcommands
    integrated_gpus
    other_models
    unset DEVICES
    for program in ${LLAMA_PREFIX:+completion bench}; do
        check "the real llama-$program" gives 0 '--device SINTER_CPU$' running \
            "${run[@]}" -b cpu --dry-run "$LLAMA_PREFIX/bin/llama-$program"
    done
}

# usage: has_ended FILE     The file holds a process's id.
has_ended() {
    for _ in {1..50}; do
        grep -qs '^State:.[^Z]' "/proc/$(<"$1")/status" || return 0
        sleep 0.1
    done
    kill "$(<"$1")" && false
}

an_interrupted_warming_fails() {
    local status=0 warmer
    mkfifo ready
    # shellcheck disable=SC2016 # for the inner shell
    env "$@" --host llama ./script-server -dev SINTER_CUDA0 'sleep 60 & echo $! >left; echo >ready; wait' >out 2>err &
    warmer=$!
    read -r <ready && rm ready && kill "$warmer"
    wait "$warmer" || status=$?
    ((status == 1)) && matches 'stopped by a signal' err && has_ended left
}

# tests/plugin/warm.py tries it on a real server.
# shellcheck disable=SC2016 # for the inner shells
warm_command() {
    local warm=(TMPDIR="$work/temporary" SINTER_CACHE_DIR="$work/warm-cache" "$sinter" warm) card=(-dev SINTER_CUDA0)
    local dry=(DEVICES=1SINTER_CUDA0 "${warm[@]}" --dry-run) ran='echo "sinter: warm: a graph ran"'
    mkdir temporary
    printf '#!/bin/sh\neval "$3"\n' >script-server && chmod +x script-server
    check "a server listens on a socket file" gives 0 "SINTER_WARM=1 .* --port 80 --host $work/temporary/.*\\.sock " . \
        "${dry[@]}" ./llama serve --port 80
    check "whose path must be short" gives 0 ' --host /tmp/sinter-' . DEVICES=1SINTER_CUDA0 TMPDIR="/$(printf %099d 0)" \
        "$sinter" warm --dry-run ./llama serve
    check "and without TLS" gives 0 "--ssl-key-file ''$" . LLAMA_ARG_SSL_KEY_FILE=key "${dry[@]}" ./llama serve
    check "a chat is cut short" gives 0 '-n 99 --prompt .* --predict 4 .*--single-turn$' . "${dry[@]}" ./llama-cli -n 99
    check "but keeps its prompt" gives 0 "all' --predict" . "${dry[@]}" ./llama completion -p 'a prompt longer than all'
    check "a benchmark runs once" gives 0 '--repetitions 1$' . "${dry[@]}" ./llama bench -r 5
    check "no image is overwritten" gives 0 "-o a.png --steps 2 --output $work/temporary/" . "${dry[@]}" ./sd-cli -o a.png
    check "a run's diagnostics are left out" gives 0 '^GGML_BACKEND_PATH=' . "${dry[@]}" --check --profile ./llama-cli
    check "another server is refused" gives 1 "" 'would wait for requests' "${dry[@]}" --host sd ./script-server --backend X
    check "so is a command without a model" gives 1 "" 'runs no model' "${warm[@]}" ./llama quantize
    check "kernels are counted" gives 0 '"compiled": 2,' . "${stand_ins[@]:0:1}" "${warm[@]}" --json \
        sh -c "$ran"'; "$0" explain -b cuda0 --source 0 CHAIN' "$sinter"
    check "a program that computes nothing" gives 1 "" 'computed nothing on Sinter' "${warm[@]}" ./llama-cli "${card[@]}"
    check "a program that fails" gives 1 "" 'sh ended with status 7' "${warm[@]}" sh -c "$ran; exit 7"
    check "its last words" gives 1 "" '^    why$' "${warm[@]}" sh -c "$ran; printf why; exit 7"
    check "a server that fails" gives 1 "" 'ended by a signal' "${warm[@]}" --host llama ./script-server "${card[@]}" 'kill $$'
    check "a program that is missing" gives 1 "" 'cannot run ./none: No such' "${warm[@]}" ./none
    check "a cache that cannot be written" gives 1 "" 'cannot write to /dev/null/x' SINTER_CACHE_DIR=/dev/null/x "$sinter" warm true
    check "a kernel that cannot be saved" gives 1 "" 'could not be saved' "${stand_ins[@]:0:1}" "${warm[@]}" \
        sh -c "$ran"'; SINTER_CACHE_DIR=/dev/null/x "$0" explain -b cuda0 --source 0 CHAIN' "$sinter"
    check "a program's children end too" gives 0 '^compiled: 0' . "${warm[@]}" sh -c "$ran"'; sleep 60 & echo $! >left'
    check "they have ended" has_ended left
    check "an interruption" an_interrupted_warming_fails "${warm[@]}"
    check "warming leaves no files" rmdir temporary
}

# usage: problems_stand_for_themselves TUNE...
problems_stand_for_themselves() {
    local problems
    gives 0 '^experts type=q4_K' "" "$@" --list && mapfile -t problems <out && cp out listed &&
        gives 0 . "" "$@" --list "${problems[@]}" && cmp -s out listed
}

# tests/contests.c judges the choice of winners, by a scripted clock. The stand-in's results are all wrong.
# shellcheck disable=SC2016 # for the inner shell
tune_command() {
    local card=("${stand_ins[0]}" SINTER_CACHE_DIR="$work/tune-cache" TMPDIR="$work/temporary" "$sinter") file
    local tune=("${card[@]}" tune -b cuda0) problem='matvec type=q4_K m=2048 n=1 k=2048 batch=1'
    mkdir temporary
    check "the CPU has nothing to tune" gives 1 "" 'CPU has nothing to tune' "$sinter" tune -b cpu
    check "nor has a chain" gives 1 "" 'no product or attention' "${tune[@]}" -o CHAIN
    check "a case's problems" gives 0 "^\[\"$problem\"\]$" "" "${tune[@]}" --list --json -o MUL_MAT_ADD
    check "common models' problems" problems_stand_for_themselves "${tune[@]}"
    check "a problem is rounded" gives 0 '^gemm type=f16 m=64 n=128 k=64 batch=1$' "" "${tune[@]}" --list 'gemm type=f16 m=64 n=99 k=64'
    check "an impossible problem" gives 1 "" 'q4_K' "${tune[@]}" 'gemm type=q4_K m=64 n=8 k=100'
    check "a problem that is too large" gives 1 'skipped: it needs' 'every problem was skipped' \
        "${tune[@]}" 'matvec type=f16 m=4000000 n=1 k=65536'
    check "a program's problems" gives 0 '^matvec type=' . "${tune[@]}" --list \
        sh -c 'echo "sinter: warm: a graph ran"; "$0" cuda0 x' "$build/test-tools-host"
    check "a program that fails is not tuned" gives 1 "" 'sh ended with status 7' "${tune[@]}" sh -c 'exit 7'
    check "tuning leaves no files" rmdir temporary
    check "tuning needs a cache" gives 1 "" 'cannot write to /dev/null/x' SINTER_CACHE_DIR=/dev/null/x "$sinter" tune
    check "a wrong default is not timed" gives 1 '"FAILED", "reason": "the default' '1 of 1 problems failed' \
        SINTER_CONFIG=malformed SINTER_DEVICES=cuda "${tune[@]}" --json "$problem"
    file=$(python3 -c 'import json; print(json.load(open("out"))["devices"][0]["file"])')
    printf '# a card\n%s: threads=256\n' "$problem" >"$file" && chmod 600 "$file"
    check "a later process takes a winner" gives 0 'threads=256 ' "" "${card[@]}" explain -b cuda0 MUL_MAT_ADD
    check "unless SINTER_CONFIG names another" gives 0 'threads=1024 ' "" SINTER_CONFIG=threads=1024 \
        "${card[@]}" explain -b cuda0 MUL_MAT_ADD
    check "the cache shows it" gives 0 "\"$problem\": \"threads=256\"" "" "${card[@]}" cache --json
    truncate -s -2 "$file"
    check "a damaged file is passed over" gives 0 'candidate 0 of' "" "${card[@]}" explain -b cuda0 MUL_MAT_ADD
    check "and the cache says so" gives 0 'passed_over: it is cut short' "" "${card[@]}" cache
    check "clearing the cache" gives 0 '^kernels: 0' "" "${card[@]}" cache clear
    check "deletes the winners" test ! -e "$file"
}

a_real_contest() {
    gives 0 '"status": "ok"' '^\[1/1\] vulkan0: gemm' SINTER_CACHE_DIR=contest-cache \
        "$sinter" tune -b vulkan0 --json --progress 'gemm type=f16 m=32 n=8 k=32' &&
        python3 -m json.tool out >/dev/null && ! grep -q rejected out && (($(grep -c '"us"' out) > 1))
}

# usage: mistaken REASON COMMAND ARGUMENTS...
mistaken() {
    check "mistaken: ${*:2}" gives 2 "" "^sinter $2: .*$1" "$sinter" "${@:2}"
}

mistakes() {
    mistaken 'name a program' run --profile
    mistaken "no kind of host 'lama'" run --host lama true
    mistaken "only 'once', not 'twice'" run --check=twice true
    mistaken 'write --check=once$' run --check once true
    mistaken 'write --profile=a.json$' run --profile a.json true
    mistaken "unexpected 'CHAIN'" bench CHAIN
    mistaken "unexpected 'cpu'" doctor cpu
    mistaken "it has no k" tune 'gemm type=f16 m=8 n=8'
    mistaken "n must be from 1" tune 'gemm type=f16 m=8 n=0 k=8'
    mistaken "'gem' is not" tune 'gem type=f16 m=8 n=8 k=8'
    mistaken 'in quotes' tune 'gemm type=f16 m=8 n=8 k=8' gemm
    mistaken 'in quotes' tune gemm type=f16 m=8 n=8 k=8
    mistaken "no kind of host 'lama'" tune --host lama true
    mistaken 'name a case' explain
    mistaken 'with commas' explain CHAIN DIT
    mistaken 'run --explain' explain model.gguf
    mistaken "number, not 'first'" explain --source first CHAIN
    mistaken 'no Graphviz' explain --source 0 --dot CHAIN
    check "no such command" gives 2 "" "^sinter: there is no command 'walk'" "$sinter" help walk
}

check "help" gives 0 '^usage: sinter COMMAND' "" "$sinter" help
for command in run compare warm tune bench explain doctor; do
    check "help $command" gives 0 "^usage: sinter $command " "" "$sinter" help "$command"
    check "$command --help" gives 0 "^usage: sinter $command " "" "$sinter" "$command" --help
    check "$command with a mistake" gives 2 "" "^sinter $command: .*--wrong" "$sinter" "$command" --wrong
done
mistakes
inside_a_host cpu
outputs
for device in vulkan0 $( ((${FULL:-0} == 0)) || echo opencl0); do
    if SINTER_DEVICES=$device "$sinter" doctor >out; then
        inside_a_host "$device"
        [[ $device != vulkan0 ]] || wrong_kernels
        [[ $device != vulkan0 ]] || check "a real contest" a_real_contest
    else
        echo "$device: SKIPPED: it does not work here" && skipped=$((skipped + 1))
    fi
done
on_the_cuda_stand_in
explain_command
as_people_type
bench_command
run_command
checked_runs
warm_command
tune_command
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
