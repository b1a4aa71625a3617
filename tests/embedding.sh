#!/usr/bin/env bash
# Tests llama-embedding with all-MiniLM-L6-v2 on each device that the plugin offers, against the host's CPU back end.
# usage: [DEVICES=cpu,vulkan] embedding.sh BUILD
# shellcheck disable=SC2317  # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

export GGML_BACKEND_PATH=$build/libggml-sinter.so SINTER_DEVICES=${DEVICES:-cpu,cuda,opencl,vulkan}
model=${MODEL_DIR:-$work/models}/minilm-f16.gguf
sentences=$'A cat sleeps on the warm windowsill.\nThe kitten is napping in the sun.\nInterest rates rose again in March.'

# One unit vector a line.
embed() {
    SINTER_LOG=info "$host/bin/llama-embedding" -dev "$1" -ngl 99 -m "$model" -p "$sentences" --no-warmup -fit off \
        --embd-output-format raw "${@:2}" 2>"$scratch/said"
}

agrees() {
    embed none "${@:2}" >"$scratch/theirs" && embed "$@" >"$scratch/ours" && ! grep 'sinter: declined' "$scratch/said" &&
        grep -q 'sinter: .*plan' "$scratch/said" && paste -d ' ' "$scratch"/{ours,theirs} | awk '
            NF == 768 { cosine = 0; for (i = 1; i <= 384; i++) cosine += $i * $(i + 384)
                        printf "cosine %.7f\n", cosine; near += cosine >= 0.9999 && cosine < 1.0001 }
            END { exit near != 3 }'
}

if ! host=$(find_host) || ! alone model make_once "$model" with_packages "$here/convert_bert.py" "$model.part"; then
    skip "embeddings" "$(tail -n 1 "$work/setup.log")"
    finish
fi
devices=$("$host/bin/llama-embedding" --list-devices 2>&1 | sed -n 's/^ *\(SINTER_[A-Z0-9]*\): .*/\1/p')
check "the plugin offers a device" test -n "$devices"
for device in $devices; do
    for flash in on off; do
        check "$device agrees, with flash attention $flash" agrees "$device" -fa "$flash"
        grep '^cosine' "$scratch/log" | sort | head -n 1
    done
done
finish
