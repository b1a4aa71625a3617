#!/usr/bin/env bash
# Tests examples/generate.c against llama.cpp's CPU back end, and on files that it must refuse.
# FULL=1 adds a prompt of several batches, and every other device.
# usage: generate.sh BUILD
# shellcheck disable=SC2317  # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

header_bytes=3000000
awkward=$'It\'s 12345.6, I\'LL say:  naïve café—日本語 😀 \n\n\tx\t(y)  42 \r\n<|im_start|>user\n<s> a</s>...\n  '

# writes_what_llama_does DEVICE PROMPT TOKENS
writes_what_llama_does() {
    local theirs
    theirs=$("$host/bin/llama-completion" -dev none -m "$model" -c 1024 -n "$3" --temp 0 -no-cnv --no-warmup -fit off \
        -p "$2" 2>/dev/null) && [[ $theirs == "$2"?* ]] &&
        same "$("$build/generate" -d "$1" -n "$3" "$model" "$2")" "${theirs% \[end of text\]}"
}

cuts_as_llama_does() {
    local text
    text=$(<tools/sample.txt)$awkward
    same "$("$build/generate" --ids -n 0 "$1" "$text")" \
        "$("$host/bin/llama-tokenize" -m "$1" --ids --log-disable --no-escape -p "$text" | tr -d '[],')"
}

# altered SED_SCRIPT: the model's header with an edit that keeps its length, and zeros for weights.
altered() {
    head -c "$header_bytes" "$model" | LC_ALL=C sed "$1" >"$scratch/altered.gguf"
    truncate -r "$model" "$scratch/altered.gguf"
    echo "$scratch/altered.gguf"
}

# refuses MESSAGE ARGUMENTS...: with that one line, and no output.
refuses() {
    local said status=0
    said=$("$build/generate" -d cpu "${@:2}" 2>&1) || status=$?
    echo "status $status: $said"
    [[ $status == 1 && $said == "generate: "*"$1"* && $said != *$'\n'* ]]
}

refuses_each_truncation() {
    local size cut=$scratch/cut.gguf
    mv "$(altered '')" "$cut"
    for size in $(($(wc -c <"$model") - 1)) "$header_bytes" 1000000 100000 1000 100 24 23 8 4; do
        truncate -s "$size" "$cut"
        refuses truncated "$cut" Hello || return 1
    done
}

refuses_a_nan() {
    { head -c "$header_bytes" "$model" && tr '\0' '\377' </dev/zero | head -c 100000; } >"$scratch/nan.gguf"
    truncate -r "$model" "$scratch/nan.gguf"
    ! "$build/generate" -d cpu -n 1 "$scratch/nan.gguf" Hello 2>"$scratch/said" && grep "not a number" "$scratch/said"
}

reports_a_full_disk() {
    ! "$build/generate" -n 0 "$model" Hello >/dev/full 2>"$scratch/said" && grep "No space" "$scratch/said"
}

: >"$scratch/empty"
check "a mistaken count" refuses "number of tokens, not '-1'" -n -1 "$scratch/missing" Hello
check "a missing file" refuses "No such file" "$scratch/missing" Hello
for file in "$scratch/empty" "$scratch" README.md; do
    check "not GGUF: ${file##*/}" refuses "is not a GGUF file" "$file" Hello
done
if ! host=$(find_host) || ! model=$(find_model f16 "$host"); then
    skip "the real model" "$(tail -n 1 "$work/setup.log")"
    finish
fi

check "greedy tokens are llama.cpp's" writes_what_llama_does cpu "The capital of France is" 24
if [[ ${FULL:-} == 1 ]]; then
    check "so they are after a long prompt" writes_what_llama_does cpu "$(cat tools/sample.txt{,} | head -c 3400)" 48
    for device in cuda0 vulkan0 opencl0; do
        if said=$("$build/rms_norm_mul" "$device" 2>&1); then
            check "so they are on $device" writes_what_llama_does "$device" "The capital of France is" 4
        elif [[ $device == cuda0 ]]; then
            echo "$device: SKIPPED, $said" # not counted, as CI has no card
        else
            skip "$device" "$said"
        fi
    done
fi

python3 "$here/vocabulary.py" tools/sample.txt "$scratch/pieces.gguf"
check "SentencePiece tokens are llama.cpp's" cuts_as_llama_does "$scratch/pieces.gguf"
check "SmolLM's tokens are llama.cpp's" cuts_as_llama_does "$model"
check "Llama 3's tokens are llama.cpp's" cuts_as_llama_does "$(altered 's/smollm/llama3/')"

check "a truncated file" refuses_each_truncation
check "another version" refuses "GGUF version 9" "$(altered '1s/^GGUF./GGUF\x09/')" Hello
check "an absurd count" refuses "lists more than it holds" "$(altered '1s/^\(GGUF.\{11\}\)./\1\x7f/')" Hello
check "another architecture" refuses "architecture is 'mamba'" "$(altered '1s/llama/mamba/')" Hello
check "another tokenizer" refuses "tokenizer is 'bert'" "$(altered 's/\x00gpt2/\x00bert/')" Hello
check "another word rule" refuses "rule 'falcon'" "$(altered 's/smollm/falcon/')" Hello
check "a missing setting" refuses "no setting 'llama.block_count'" "$(altered 's/block_count/clock_count/')" Hello
check "a missing tensor" refuses "no tensor 'blk.0.ffn_up.weight'" "$(altered 's/blk.0.ffn_up/blk.0.ffn_no/')" Hello
check "a tensor left over" refuses "not part of a plain Llama" "$(altered 's/\(block_count....\)./\1\x01/')" Hello
check "a tensor of another shape" refuses "'blk.0.ffn_gate.weight' is not [576, 1537]" \
    "$(altered 's/\(feed_forward_length....\)./\1\x01/')" Hello
check "weights that are not numbers" refuses_a_nan
check "an empty prompt" refuses "prompt is empty" "$model" ""
check "too many tokens, asked for last" refuses "exceed the model's context" "$model" Hello -n 9000
check "a prompt that starts with a dash" same "$("$build/generate" -n 0 -- "$model" -x)" -x
check "a full disk" reports_a_full_disk
check "a missing device" refuses abacus0 -d abacus0 "$model" Hello
finish
