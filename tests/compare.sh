#!/usr/bin/env bash
# Tests that bench/compare.py times a right device, and refuses to time a wrong one.
# usage: compare.sh BUILD
# shellcheck disable=SC2317  # the tests are called through `check`
set -uo pipefail
# shellcheck source=tests/tally.sh
source "$(dirname "$0")/tally.sh"

compare() {
    bench/compare.py --plugin "$build/libggml-sinter.so" -p 8 -n 2 -r 1 --rounds 1 "$@" "$model" SINTER_CPU CPU 2>&1
}

prints_a_table() {
    local said figure='[0-9.]+ \([0-9.]+ to [0-9.]+\)'
    said=$(compare --llama "$1")
    echo "$said"
    [[ $(grep -cE "^\| (pp8|tg2) \| $figure \| $figure \| [0-9.]+ \|$" <<<"$said") == 2 && $said == *"| CPU, ggml 1.0."* ]]
}

# A host that turns positions at another rate, only when it is decoding on Sinter.
refuses_a_wrong_device() {
    local said
    cat >"$scratch/llama-perplexity" <<END
#!/bin/sh
case "\$*" in *SINTER_CPU*"-ub 1") set -- "\$@" --rope-freq-base 10000 ;; esac
exec "$host/bin/llama-perplexity" "\$@"
END
    chmod +x "$scratch/llama-perplexity"
    ! said=$(compare --llama "$scratch") && echo "$said" && [[ $said == *"nothing was timed: decode KL divergence"* ]]
}

if ! host=$(find_current_host) || ! model=$(find_model q4_k_m "$host"); then
    skip "comparing" "$(tail -n 1 "$work/setup.log")"
    finish
fi
check "a right device is timed" prints_a_table "$host/bin"
mkdir "$scratch/alone" && ln -s "$host/bin/llama" "$scratch/alone"
check "also where there is only the one program" prints_a_table "$scratch/alone"
check "a wrong device is not" refuses_a_wrong_device
finish
