#!/usr/bin/env bash
# Tests the plugin in conda-forge's whisper.cpp, whose ggml 0.9.5 is the oldest that Sinter serves.
# usage: whisper.sh BUILD
# shellcheck disable=SC2317 # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/../tally.sh"

export SINTER_DEVICES=cpu
# What the host's own CPU back end hears, which takes it a minute. "To clears" is whisper-tiny's mistake for "declares".
words="The New York Times from July 21, 1969. This isn't just newsprint in ink. This is the moment when humanity's oldest
    dream became front-page reality. Men walk on moon to clears the bold headline across America's newspaper record. For
    over a century, the New York Times has documented our nation's most pivotal moments, but rarely has any story matched
    the cosmic significance of this one."

words_alone() {
    tr -cs '[:alnum:]' ' ' | tr '[:upper:]' '[:lower:]' | xargs
}

# usage: transcribes OPTION...     The profile shows that the products were Sinter's.
transcribes() {
    SINTER_LOG=info "$build/sinter" run "--profile=$scratch/profile.txt" "$host/bin/whisper-cli" -m "$model" -t 1 -nt \
        -f "$source/tools/mtmd/test-2.mp3" "$@" 2>"$scratch/said" >"$scratch/heard" || { tail "$scratch/said" && return 1; }
    same "$(words_alone <"$scratch/heard")" "$(words_alone <<<"$words")" &&
        grep -q MUL_MAT "$scratch/profile.txt" && ! grep -E 'sinter: (declined|ggml)' "$scratch/said"
}

# Of the last transcription, whose 90 steps each had a graph of their own.
steps_share_plans() {
    [[ $(grep -cE 'planned [0-9]{3,} nodes' "$scratch/said") -lt 20 ]]
}

an_older_host_is_refused() {
    as_release 0.9.4 "$host/bin/whisper-cli" --help | grep 'no devices: .*ggml 0.9.4 is too old'
}

# An untested release has its ops compared with Sinter's.
no_op_has_another_meaning() {
    local said
    said=$(as_release 0.9.6 "$host/bin/whisper-cli" --help)
    [[ $said == *"has not been tested"* ]] && ! grep -E 'other results|cannot be checked|is declined' <<<"$said" &&
        grep -rq 'keeps for itself' "$scratch/cache"
}

if ! host=$(find_whisper); then
    skip whisper.cpp "$(tail -n 1 "$work/setup.log")"
    finish
fi
check "slices, ops and transfers" passes_host_tests -DGGML_0_9=5 -isystem "$host/include" -L"$host/lib" \
    "-Wl,-rpath,$host/lib" -lggml -lggml-base
check "an older host is refused" an_older_host_is_refused
check "no op has another meaning" no_op_has_another_meaning
# llama.cpp's source has a recording.
if model=$(find_whisper_model) && source=$(find_source "$current_package"); then
    check "it transcribes with a beam search" transcribes
    check "its steps share plans" steps_share_plans
    check "and greedily, without flash attention" transcribes -bs 1 -nfa
else
    skip "speech" "$(tail -n 1 "$work/setup.log")"
fi
finish
